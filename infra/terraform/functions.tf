locals {
  zips = {
    for key, function in local.functions :
    key => "${coalesce(var.binaries, "${path.module}/functions")}/${function.Code}-${var.architecture}.zip"
  }
}

resource "aws_cloudwatch_log_group" "this" {
  for_each = local.log_groups

  name              = each.value.Name
  retention_in_days = each.value.RetentionInDays
  tags              = var.tags
}

resource "aws_lambda_function" "this" {
  for_each = local.functions

  function_name    = each.value.Name
  description      = each.value.Description
  filename         = local.zips[each.key]
  source_code_hash = filebase64sha256(local.zips[each.key])
  runtime          = each.value.Runtime
  handler          = each.value.Handler
  architectures    = each.value.Architectures
  memory_size      = each.value.MemorySize
  timeout          = each.value.Timeout
  role             = each.value.Role
  tags             = var.tags

  environment {
    variables = { for name, value in each.value.Environment.Variables : name => value if value != null }
  }

  logging_config {
    log_format = "Text"
    log_group  = each.value.LoggingConfig.LogGroup
  }

  dynamic "dead_letter_config" {
    for_each = try([each.value.DeadLetterConfig], [])

    content {
      target_arn = dead_letter_config.value.TargetArn
    }
  }

  depends_on = [
    aws_cloudwatch_log_group.this,
    aws_dynamodb_table.this,
    aws_iam_role_policy.this,
    aws_iam_role_policy_attachment.this,
    aws_sns_topic.this,
    aws_sqs_queue.this,
  ]
}

resource "aws_lambda_function_recursion_config" "this" {
  for_each = { for key, function in local.functions : key => function if can(function.RecursiveLoop) }

  function_name  = aws_lambda_function.this[each.key].function_name
  recursive_loop = each.value.RecursiveLoop
}

resource "aws_lambda_event_source_mapping" "this" {
  for_each = local.event_sources

  function_name           = each.value.FunctionName
  event_source_arn        = each.value.EventSourceArn
  batch_size              = each.value.BatchSize
  function_response_types = each.value.FunctionResponseTypes
  tags                    = var.tags

  scaling_config {
    maximum_concurrency = each.value.ScalingConfig.MaximumConcurrency
  }

  depends_on = [aws_lambda_function.this]
}

resource "aws_lambda_permission" "this" {
  for_each = local.permissions

  statement_id  = each.value.Name
  function_name = each.value.FunctionName
  action        = each.value.Action
  principal     = each.value.Principal
  source_arn    = each.value.SourceArn

  depends_on = [aws_lambda_function.this]
}
