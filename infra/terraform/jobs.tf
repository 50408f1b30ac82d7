resource "aws_dynamodb_table" "this" {
  for_each = local.tables

  name         = each.value.Name
  billing_mode = each.value.BillingMode
  hash_key     = one([for key in each.value.KeySchema : key.AttributeName if key.KeyType == "HASH"])
  range_key    = one([for key in each.value.KeySchema : key.AttributeName if key.KeyType == "RANGE"])
  tags         = var.tags

  dynamic "attribute" {
    for_each = each.value.AttributeDefinitions

    content {
      name = attribute.value.AttributeName
      type = attribute.value.AttributeType
    }
  }

  ttl {
    attribute_name = each.value.TimeToLiveSpecification.AttributeName
    enabled        = each.value.TimeToLiveSpecification.Enabled
  }

  point_in_time_recovery {
    enabled = each.value.PointInTimeRecoverySpecification.PointInTimeRecoveryEnabled
  }
}

# There is no stack for the eks-janitor command to ask, so it reads the outputs here.
resource "aws_dynamodb_table_item" "deployment" {
  table_name = aws_dynamodb_table.this["table"].name
  hash_key   = aws_dynamodb_table.this["table"].hash_key
  range_key  = aws_dynamodb_table.this["table"].range_key

  item = jsonencode({
    for key, value in merge(local.outputs, {
      pk = "deployment"
      sk = "-"
      Rules = join(",", [
        for rule in local.rules : "${lookup(rule, "EventBusName", "default")}|${rule.Name}" if rule.Region == local.region
      ])
    }) : key => { S = value }
  })

  depends_on = [aws_cloudwatch_event_target.this]
}

resource "aws_sqs_queue" "this" {
  for_each = local.queues

  region                     = each.value.Region
  name                       = each.value.Name
  sqs_managed_sse_enabled    = each.value.SqsManagedSseEnabled
  message_retention_seconds  = each.value.MessageRetentionPeriod
  visibility_timeout_seconds = lookup(each.value, "VisibilityTimeout", null)
  tags                       = var.tags
}

resource "aws_sqs_queue_redrive_policy" "this" {
  for_each = { for key, queue in local.queues : key => queue if can(queue.RedrivePolicy) }

  queue_url      = aws_sqs_queue.this[each.key].url
  redrive_policy = jsonencode(each.value.RedrivePolicy)
}

resource "aws_sqs_queue_policy" "this" {
  for_each = local.queue_policies

  region    = each.value.Region
  queue_url = one(each.value.Queues)
  policy    = jsonencode(each.value.PolicyDocument)

  # One change of a queue's attributes at a time: the provider waits until it reads its own back.
  depends_on = [aws_sqs_queue.this, aws_sqs_queue_redrive_policy.this]
}
