resource "aws_kms_key" "this" {
  for_each = local.keys

  description             = each.value.Description
  enable_key_rotation     = each.value.EnableKeyRotation
  deletion_window_in_days = each.value.PendingWindowInDays
  policy                  = jsonencode(each.value.KeyPolicy)
  tags                    = var.tags
}

resource "aws_sns_topic" "this" {
  for_each = local.topics

  region            = each.value.Region
  name              = each.value.Name
  display_name      = lookup(each.value, "DisplayName", null)
  kms_master_key_id = lookup(each.value, "KmsMasterKeyId", null)
  tags              = var.tags
}

resource "aws_sns_topic_policy" "this" {
  for_each = local.topic_policies

  arn    = one(each.value.Topics)
  policy = jsonencode(each.value.PolicyDocument)

  depends_on = [aws_sns_topic.this]
}

resource "aws_sns_topic_subscription" "this" {
  for_each = local.subscriptions

  region    = each.value.Region
  topic_arn = each.value.TopicArn
  protocol  = each.value.Protocol
  endpoint  = each.value.Endpoint

  depends_on = [aws_sns_topic.this, aws_sqs_queue_policy.this]
}

resource "aws_chatbot_slack_channel_configuration" "this" {
  for_each = local.slack_channels

  configuration_name    = each.value.Name
  slack_team_id         = each.value.SlackWorkspaceId
  slack_channel_id      = each.value.SlackChannelId
  iam_role_arn          = each.value.IamRoleArn
  guardrail_policy_arns = each.value.GuardrailPolicies
  sns_topic_arns        = each.value.SnsTopicArns
  tags                  = var.tags

  depends_on = [aws_iam_role.this, aws_sns_topic.this]
}

resource "aws_chatbot_teams_channel_configuration" "this" {
  for_each = local.teams_channels

  configuration_name    = each.value.Name
  tenant_id             = each.value.TeamsTenantId
  team_id               = each.value.TeamId
  channel_id            = each.value.TeamsChannelId
  iam_role_arn          = each.value.IamRoleArn
  guardrail_policy_arns = each.value.GuardrailPolicies
  sns_topic_arns        = each.value.SnsTopicArns
  tags                  = var.tags

  depends_on = [aws_iam_role.this, aws_sns_topic.this]
}
