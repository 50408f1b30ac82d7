# `make test` runs these with the variable binaries set. ../../tests/test_terraform.py compares the plan with the template.

mock_provider "aws" {
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws", dns_suffix = "amazonaws.com" }
  }
  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }
  mock_data "aws_regions" {
    defaults = { names = ["af-south-1", "eu-west-1", "us-east-1"] }
  }
}

variables {
  mode = "fix"
}

run "report_mode_has_no_right_to_change_anything" {
  command = plan

  variables {
    mode = "report"
  }

  assert {
    condition     = length(aws_iam_policy.this) == 0 && length(aws_iam_role_policy_attachment.this) == 0
    error_message = "A policy that changes the account exists in report mode."
  }
}

run "an_opt_in_region_forwards_without_a_second_provider" {
  command = plan

  variables {
    regions = ["af-south-1"]
  }

  assert {
    condition     = aws_cloudwatch_event_target.this["af-south-1/stack_failed_rule"].region == "af-south-1"
    error_message = "The forwarder is not in its own region."
  }
}

run "the_chat_topic_can_be_had_with_no_channel" {
  command = plan

  variables {
    create_chat_topic = true
  }

  assert {
    condition     = contains(keys(aws_sns_topic.this), "chat_topic") && length(aws_chatbot_slack_channel_configuration.this) == 0
    error_message = "The chat topic is missing, or a channel came with it."
  }
}

run "bad_settings_are_refused" {
  command = plan

  variables {
    mode                 = "dry"
    regions              = ["Ireland"]
    stack_name_pattern   = ["a b"]
    cluster_name_pattern = []
    slack_channel        = "#ops"
    log_retention_days   = 45
  }

  expect_failures = [
    var.mode,
    var.regions,
    var.stack_name_pattern,
    var.cluster_name_pattern,
    var.slack_channel,
    var.log_retention_days,
  ]
}

run "a_missing_zip_is_refused" {
  command = plan

  variables {
    binaries = "nowhere"
  }

  expect_failures = [var.binaries]
}

run "the_own_region_is_refused" {
  command = plan

  variables {
    regions = ["eu-west-1"]
  }

  expect_failures = [data.aws_region.this]
}

run "a_region_that_is_not_enabled_is_refused" {
  command = plan

  variables {
    regions = ["me-south-1"]
  }

  expect_failures = [data.aws_regions.enabled]
}
