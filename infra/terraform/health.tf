resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = local.alarms

  region              = each.value.Region
  alarm_name          = each.value.Name
  alarm_description   = each.value.AlarmDescription
  namespace           = each.value.Namespace
  metric_name         = each.value.MetricName
  dimensions          = { for dimension in each.value.Dimensions : dimension.Name => dimension.Value }
  statistic           = each.value.Statistic
  period              = each.value.Period
  evaluation_periods  = each.value.EvaluationPeriods
  comparison_operator = each.value.ComparisonOperator
  threshold           = each.value.Threshold
  treat_missing_data  = each.value.TreatMissingData
  alarm_actions       = each.value.AlarmActions
  tags                = var.tags

  depends_on = [aws_sns_topic_policy.this]
}

resource "aws_cloudwatch_dashboard" "this" {
  for_each = local.dashboards

  dashboard_name = each.value.Name
  dashboard_body = each.value.DashboardBody

  depends_on = [aws_cloudwatch_metric_alarm.this]
}
