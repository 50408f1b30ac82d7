resource "aws_cloudwatch_event_bus" "this" {
  for_each = local.buses

  name = each.value.Name
  tags = var.tags
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each = local.rules

  region              = each.value.Region
  name                = each.value.Name
  description         = lookup(each.value, "Description", null)
  event_bus_name      = lookup(each.value, "EventBusName", "default")
  event_pattern       = try(jsonencode(each.value.EventPattern), null)
  schedule_expression = lookup(each.value, "ScheduleExpression", null)
  tags                = var.tags

  depends_on = [aws_cloudwatch_event_bus.this]
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = { for key, rule in local.rules : key => one(rule.Targets) }

  region         = aws_cloudwatch_event_rule.this[each.key].region
  rule           = aws_cloudwatch_event_rule.this[each.key].name
  event_bus_name = aws_cloudwatch_event_rule.this[each.key].event_bus_name
  target_id      = each.value.Id
  arn            = each.value.Arn
  role_arn       = lookup(each.value, "RoleArn", null)

  dead_letter_config {
    arn = each.value.DeadLetterConfig.Arn
  }

  depends_on = [aws_iam_role_policy.this, aws_lambda_permission.this, aws_sqs_queue_policy.this]
}
