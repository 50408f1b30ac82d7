# Written from ../template.yaml by `make generate`. Change that file, not this one.

locals {
  fixes                   = var.mode == "fix"
  retries                 = alltrue([local.fixes, tostring(var.retry) == "true"])
  has_stack_name_pattern  = join(",", var.stack_name_pattern) != ""
  terminates_orphan_nodes = tostring(var.terminate_orphan_nodes) == "true"
  has_regions             = join("", var.regions) != ""
  has_hub                 = var.hub_account_id != ""
  forwards                = anytrue([local.has_regions, local.has_hub])
  has_channel             = anytrue([var.slack_channel != "", var.teams_channel != ""])
  has_chat                = anytrue([local.has_channel, tostring(var.create_chat_topic) == "true"])
  has_email               = var.notification_email != ""
  has_boundary            = var.permissions_boundary != ""
  creates_trail           = tostring(var.create_trail) == "true"
  has_slack               = var.slack_channel != ""
  has_teams               = var.teams_channel != ""
}

locals {
  functions = merge(
    {
      intake_function = {
        Name          = "${var.name}-intake"
        Region        = local.region
        Description   = "Turns events into jobs. Cannot delete anything."
        Runtime       = "provided.al2023"
        Handler       = "bootstrap"
        Architectures = [var.architecture]
        MemorySize    = 128
        Timeout       = 60
        Role          = "arn:${local.partition}:iam::${local.account}:role/${var.name}-intake"
        LoggingConfig = { LogGroup = "${var.name}-intake" }
        Environment = {
          Variables = {
            JANITOR_TABLE        = "${var.name}-jobs"
            JANITOR_QUEUE_URL    = "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-queue"
            JANITOR_ACCOUNT      = local.account
            JANITOR_REGIONS      = join(",", var.regions)
            JANITOR_SWEEPER_ROLE = "${var.name}-sweeper"
            JANITOR_DEPLOYMENT   = var.name
          }
        }
        Code = "intake"
        DeadLetterConfig = {
          TargetArn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
        }
      }
    },
    {
      sweeper_function = {
        Name          = "${var.name}-sweeper"
        Region        = local.region
        Description   = "Takes one look at one job, and removes what is provably dead."
        Runtime       = "provided.al2023"
        Handler       = "bootstrap"
        Architectures = [var.architecture]
        MemorySize    = 128
        Timeout       = 90
        Role          = "arn:${local.partition}:iam::${local.account}:role/${var.name}-sweeper"
        LoggingConfig = { LogGroup = "${var.name}-sweeper" }
        RecursiveLoop = "Allow"
        Environment = {
          Variables = {
            JANITOR_TABLE                     = "${var.name}-jobs"
            JANITOR_QUEUE_URL                 = "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-queue"
            JANITOR_ACCOUNT                   = local.account
            JANITOR_REGIONS                   = join(",", var.regions)
            JANITOR_TOPIC_ARN                 = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic"
            JANITOR_CHAT_TOPIC_ARN            = local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null
            JANITOR_HUB_TOPIC_ARN             = local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null
            JANITOR_HUB_CHAT_TOPIC_ARN        = local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null
            JANITOR_TOPIC_NOTICES             = var.topic_notices
            JANITOR_CHAT_NOTICES              = var.chat_notices
            JANITOR_MODE                      = var.mode
            JANITOR_STACK_NAME_PATTERN        = replace(join(",", var.stack_name_pattern), " ", "")
            JANITOR_CLUSTER_NAME_PATTERN      = replace(join(",", var.cluster_name_pattern), " ", "")
            JANITOR_ROLE_NAME_PATTERN         = replace(join(",", var.role_name_pattern), " ", "")
            JANITOR_RETRY                     = tostring(var.retry)
            JANITOR_TERMINATE_ORPHAN_NODES    = tostring(var.terminate_orphan_nodes)
            JANITOR_REMOVE_UNOWNED_INTERFACES = tostring(var.remove_unowned_interfaces)
            JANITOR_DEPLOYMENT                = var.name
          }
        }
        Code = "sweeper"
      }
    },
  )
}

locals {
  event_sources = merge(
    {
      sweeper_source = {
        Name                  = "${var.name}-sweeper-source"
        Region                = local.region
        FunctionName          = "${var.name}-sweeper"
        EventSourceArn        = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-queue"
        BatchSize             = 1
        FunctionResponseTypes = ["ReportBatchItemFailures"]
        ScalingConfig         = { MaximumConcurrency = 5 }
      }
    },
  )
}

locals {
  log_groups = merge(
    {
      intake_logs = {
        Name            = "${var.name}-intake"
        Region          = local.region
        RetentionInDays = var.log_retention_days
      }
    },
    {
      sweeper_logs = {
        Name            = "${var.name}-sweeper"
        Region          = local.region
        RetentionInDays = var.log_retention_days
      }
    },
  )
}

locals {
  roles = merge(
    {
      intake_role = {
        Name                = "${var.name}-intake"
        Region              = local.region
        PermissionsBoundary = local.has_boundary ? var.permissions_boundary : null
        AssumeRolePolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "TrustLambda"
              Effect    = "Allow"
              Principal = { Service = "lambda.amazonaws.com" }
              Action    = "sts:AssumeRole"
            },
          ]
        }
        Policies = [
          {
            PolicyName = "intake"
            PolicyDocument = {
              Version = "2012-10-17"
              Statement = [
                {
                  Sid      = "WriteLogs"
                  Effect   = "Allow"
                  Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
                  Resource = "arn:${local.partition}:logs:${local.region}:${local.account}:log-group:${var.name}-intake:*"
                },
                {
                  Sid      = "OpenJobs"
                  Effect   = "Allow"
                  Action   = ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:Query"]
                  Resource = "arn:${local.partition}:dynamodb:${local.region}:${local.account}:table/${var.name}-jobs"
                },
                {
                  Sid    = "SendJobsAndDeadLetters"
                  Effect = "Allow"
                  Action = "sqs:SendMessage"
                  Resource = [
                    "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-queue",
                    "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue",
                  ]
                },
                {
                  Sid    = "FindStacks"
                  Effect = "Allow"
                  Action = [
                    "cloudformation:DescribeStacks",
                    "cloudformation:ListStackResources",
                    "cloudformation:ListStacks",
                  ]
                  Resource = "*"
                },
                {
                  Sid       = "NeverLeaveCoveredRegions"
                  Effect    = "Deny"
                  NotAction = "iam:*"
                  Resource  = "*"
                  Condition = {
                    StringNotEquals = {
                      "aws:RequestedRegion" = local.has_regions ? split(",", join(",", [local.region, join(",", var.regions)])) : [local.region]
                    }
                  }
                },
              ]
            }
          },
        ]
      }
    },
    {
      sweeper_role = {
        Name                = "${var.name}-sweeper"
        Region              = local.region
        PermissionsBoundary = local.has_boundary ? var.permissions_boundary : null
        AssumeRolePolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "TrustLambda"
              Effect    = "Allow"
              Principal = { Service = "lambda.amazonaws.com" }
              Action    = "sts:AssumeRole"
            },
          ]
        }
        ManagedPolicyArns = local.fixes ? [for item in [
          "arn:${local.partition}:iam::${local.account}:policy/${var.name}-sweep",
          local.retries ? "arn:${local.partition}:iam::${local.account}:policy/${var.name}-retry" : null,
        ] : item if item != null] : null
        Policies = [
          {
            PolicyName = "plumbing"
            PolicyDocument = {
              Version = "2012-10-17"
              Statement = [for item in [
                {
                  Sid      = "WriteLogs"
                  Effect   = "Allow"
                  Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
                  Resource = "arn:${local.partition}:logs:${local.region}:${local.account}:log-group:${var.name}-sweeper:*"
                },
                {
                  Sid      = "KeepJobs"
                  Effect   = "Allow"
                  Action   = ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:Query"]
                  Resource = "arn:${local.partition}:dynamodb:${local.region}:${local.account}:table/${var.name}-jobs"
                },
                {
                  Sid    = "UseQueue"
                  Effect = "Allow"
                  Action = [
                    "sqs:ChangeMessageVisibility",
                    "sqs:DeleteMessage",
                    "sqs:GetQueueAttributes",
                    "sqs:ReceiveMessage",
                    "sqs:SendMessage",
                  ]
                  Resource = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-queue"
                },
                {
                  Sid    = "SendNotices"
                  Effect = "Allow"
                  Action = "sns:Publish"
                  Resource = [for item in [
                    "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
                    local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
                    local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
                    local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
                  ] : item if item != null]
                },
                local.has_hub ? {
                  Sid       = "EncryptNoticesForHub"
                  Effect    = "Allow"
                  Action    = ["kms:Decrypt", "kms:GenerateDataKey"]
                  Resource  = "arn:${local.partition}:kms:${local.region}:${var.hub_account_id}:key/*"
                  Condition = { StringEquals = { "kms:ViaService" = "sns.${local.region}.amazonaws.com" } }
                } : null,
                {
                  Sid      = "AnnounceOutcomes"
                  Effect   = "Allow"
                  Action   = "events:PutEvents"
                  Resource = "arn:${local.partition}:events:${local.region}:${local.account}:event-bus/default"
                  Condition = {
                    "ForAllValues:StringEquals" = {
                      "events:source"      = "eks-janitor"
                      "events:detail-type" = "Cleanup Finished"
                    }
                  }
                },
              ] : item if item != null]
            }
          },
          {
            PolicyName = "encryption"
            PolicyDocument = {
              Version = "2012-10-17"
              Statement = [
                {
                  Sid      = "EncryptNotices"
                  Effect   = "Allow"
                  Action   = ["kms:Decrypt", "kms:GenerateDataKey"]
                  Resource = aws_kms_key.this["topic_key"].arn
                },
              ]
            }
          },
          {
            PolicyName = "reads"
            PolicyDocument = {
              Version = "2012-10-17"
              Statement = [
                {
                  Sid    = "ReadAccount"
                  Effect = "Allow"
                  Action = [
                    "autoscaling:DescribeAutoScalingGroups",
                    "autoscaling:DescribeTags",
                    "cloudformation:DescribeStackResources",
                    "cloudformation:DescribeStacks",
                    "cloudformation:GetTemplate",
                    "cloudformation:ListStackResources",
                    "cloudformation:ListStacks",
                    "ec2:DescribeAddresses",
                    "ec2:DescribeEgressOnlyInternetGateways",
                    "ec2:DescribeInstanceAttribute",
                    "ec2:DescribeInstances",
                    "ec2:DescribeInternetGateways",
                    "ec2:DescribeLaunchTemplates",
                    "ec2:DescribeNatGateways",
                    "ec2:DescribeNetworkAcls",
                    "ec2:DescribeNetworkInterfaces",
                    "ec2:DescribePlacementGroups",
                    "ec2:DescribeRouteTables",
                    "ec2:DescribeSecurityGroupRules",
                    "ec2:DescribeSecurityGroups",
                    "ec2:DescribeSnapshots",
                    "ec2:DescribeSubnets",
                    "ec2:DescribeTags",
                    "ec2:DescribeTransitGatewayVpcAttachments",
                    "ec2:DescribeVolumes",
                    "ec2:DescribeVpcEndpoints",
                    "ec2:DescribeVpcPeeringConnections",
                    "ec2:DescribeVpcs",
                    "ec2:DescribeVpnGateways",
                    "eks:DescribeAccessEntry",
                    "eks:DescribeAddon",
                    "eks:DescribeCluster",
                    "eks:DescribeFargateProfile",
                    "eks:DescribeNodegroup",
                    "eks:ListCapabilities",
                    "eks:ListClusters",
                    "eks:ListFargateProfiles",
                    "eks:ListNodegroups",
                    "elasticloadbalancing:DescribeInstanceHealth",
                    "elasticloadbalancing:DescribeListeners",
                    "elasticloadbalancing:DescribeLoadBalancerAttributes",
                    "elasticloadbalancing:DescribeLoadBalancers",
                    "elasticloadbalancing:DescribeRules",
                    "elasticloadbalancing:DescribeTags",
                    "elasticloadbalancing:DescribeTargetGroups",
                    "elasticloadbalancing:DescribeTargetHealth",
                    "iam:GetInstanceProfile",
                    "iam:GetOpenIDConnectProvider",
                    "iam:GetRole",
                    "iam:ListAttachedRolePolicies",
                    "iam:ListInstanceProfiles",
                    "iam:ListInstanceProfilesForRole",
                    "iam:ListOpenIDConnectProviders",
                    "iam:ListRolePolicies",
                    "lambda:ListTags",
                    "logs:DescribeLogGroups",
                    "rds:DescribeDBInstances",
                    "tag:GetResources",
                  ]
                  Resource = "*"
                },
              ]
            }
          },
          {
            PolicyName = "guardrails"
            PolicyDocument = {
              Version = "2012-10-17"
              Statement = [
                {
                  Sid    = "NeverChangeWhatIsKept"
                  Effect = "Deny"
                  Action = [
                    "autoscaling:Delete*",
                    "autoscaling:Update*",
                    "cloudformation:Delete*",
                    "ec2:Create*",
                    "ec2:Delete*",
                    "ec2:Detach*",
                    "ec2:Disassociate*",
                    "ec2:Release*",
                    "ec2:Revoke*",
                    "ec2:Terminate*",
                    "eks:Delete*",
                    "elasticloadbalancing:Delete*",
                    "iam:Delete*",
                    "iam:Detach*",
                    "iam:Remove*",
                    "iam:Tag*",
                    "iam:Untag*",
                  ]
                  Resource  = "*"
                  Condition = { Null = { "aws:ResourceTag/eks-janitor/keep" = "false" } }
                },
                {
                  Sid       = "NeverLeaveCoveredRegions"
                  Effect    = "Deny"
                  NotAction = "iam:*"
                  Resource  = "*"
                  Condition = {
                    StringNotEquals = {
                      "aws:RequestedRegion" = local.has_regions ? split(",", join(",", [local.region, join(",", var.regions)])) : [local.region]
                    }
                  }
                },
              ]
            }
          },
        ]
      }
    },
    { for key, value in {
      chat_role = {
        Name                = "${var.name}-chat"
        Region              = local.region
        PermissionsBoundary = local.has_boundary ? var.permissions_boundary : null
        AssumeRolePolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "TrustChat"
              Effect    = "Allow"
              Principal = { Service = "chatbot.amazonaws.com" }
              Action    = "sts:AssumeRole"
            },
          ]
        }
      }
    } : key => value if local.has_channel },
    { for key, value in {
      forwarder_role = {
        Name                = "${var.name}-forwarder"
        Region              = local.region
        PermissionsBoundary = local.has_boundary ? var.permissions_boundary : null
        AssumeRolePolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "TrustEventBridge"
              Effect    = "Allow"
              Principal = { Service = "events.amazonaws.com" }
              Action    = "sts:AssumeRole"
              Condition = { StringEquals = { "aws:SourceAccount" = local.account } }
            },
          ]
        }
        Policies = [
          {
            PolicyName = "forward"
            PolicyDocument = {
              Version = "2012-10-17"
              Statement = [
                {
                  Sid      = "ForwardEvents"
                  Effect   = "Allow"
                  Action   = "events:PutEvents"
                  Resource = "arn:${local.partition}:events:${local.region}:${local.account}:event-bus/${var.name}-forwarded"
                },
              ]
            }
          },
        ]
      }
    } : key => value if local.has_regions },
    { for key, value in {
      hub_role = {
        Name                = "${var.name}-hub"
        Region              = local.region
        PermissionsBoundary = local.has_boundary ? var.permissions_boundary : null
        AssumeRolePolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "TrustEventBridge"
              Effect    = "Allow"
              Principal = { Service = "events.amazonaws.com" }
              Action    = "sts:AssumeRole"
              Condition = { StringEquals = { "aws:SourceAccount" = local.account } }
            },
          ]
        }
        Policies = [
          {
            PolicyName = "report"
            PolicyDocument = {
              Version = "2012-10-17"
              Statement = [
                {
                  Sid      = "ReportToHub"
                  Effect   = "Allow"
                  Action   = "events:PutEvents"
                  Resource = "arn:${local.partition}:events:${local.region}:${var.hub_account_id}:event-bus/eks-janitor-hub"
                },
              ]
            }
          },
        ]
      }
    } : key => value if local.has_hub },
  )
}

locals {
  policies = merge(
    { for key, value in {
      sweep_policy = {
        Name        = "${var.name}-sweep"
        Region      = local.region
        Description = "What the eks-janitor sweeper may change by its own calls."
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [for item in [
            {
              Sid      = "DeleteInterfaces"
              Effect   = "Allow"
              Action   = "ec2:DeleteNetworkInterface"
              Resource = "arn:${local.partition}:ec2:*:${local.account}:network-interface/*"
            },
            {
              Sid    = "DetachInterfaces"
              Effect = "Allow"
              Action = "ec2:DetachNetworkInterface"
              Resource = [
                "arn:${local.partition}:ec2:*:${local.account}:instance/*",
                "arn:${local.partition}:ec2:*:${local.account}:network-interface/*",
              ]
            },
            {
              Sid    = "DeleteGroupsAndRules"
              Effect = "Allow"
              Action = [
                "ec2:DeleteSecurityGroup",
                "ec2:RevokeSecurityGroupEgress",
                "ec2:RevokeSecurityGroupIngress",
              ]
              Resource = "arn:${local.partition}:ec2:*:${local.account}:security-group/*"
            },
            {
              Sid       = "DeleteGuardDutyEndpoints"
              Effect    = "Allow"
              Action    = "ec2:DeleteVpcEndpoints"
              Resource  = "arn:${local.partition}:ec2:*:${local.account}:vpc-endpoint/*"
              Condition = { Null = { "aws:ResourceTag/GuardDutyManaged" = "false" } }
            },
            {
              Sid       = "DeleteServiceBalancers"
              Effect    = "Allow"
              Action    = ["elasticloadbalancing:DeleteLoadBalancer", "elasticloadbalancing:DeleteTargetGroup"]
              Resource  = "arn:${local.partition}:elasticloadbalancing:*:${local.account}:*"
              Condition = { Null = { "aws:ResourceTag/kubernetes.io/service-name" = "false" } }
            },
            {
              Sid       = "DeleteIngressBalancers"
              Effect    = "Allow"
              Action    = ["elasticloadbalancing:DeleteLoadBalancer", "elasticloadbalancing:DeleteTargetGroup"]
              Resource  = "arn:${local.partition}:elasticloadbalancing:*:${local.account}:*"
              Condition = { Null = { "aws:ResourceTag/kubernetes.io/ingress-name" = "false" } }
            },
            {
              Sid       = "DeleteControllerBalancers"
              Effect    = "Allow"
              Action    = ["elasticloadbalancing:DeleteLoadBalancer", "elasticloadbalancing:DeleteTargetGroup"]
              Resource  = "arn:${local.partition}:elasticloadbalancing:*:${local.account}:*"
              Condition = { Null = { "aws:ResourceTag/elbv2.k8s.aws/cluster" = "false" } }
            },
            {
              Sid       = "DeleteControllerV1Balancers"
              Effect    = "Allow"
              Action    = ["elasticloadbalancing:DeleteLoadBalancer", "elasticloadbalancing:DeleteTargetGroup"]
              Resource  = "arn:${local.partition}:elasticloadbalancing:*:${local.account}:*"
              Condition = { Null = { "aws:ResourceTag/ingress.k8s.aws/cluster" = "false" } }
            },
            {
              Sid       = "DeleteAutoModeBalancers"
              Effect    = "Allow"
              Action    = ["elasticloadbalancing:DeleteLoadBalancer", "elasticloadbalancing:DeleteTargetGroup"]
              Resource  = "arn:${local.partition}:elasticloadbalancing:*:${local.account}:*"
              Condition = { Null = { "aws:ResourceTag/eks:eks-cluster-name" = "false" } }
            },
            local.terminates_orphan_nodes ? {
              Sid       = "TerminateKarpenterNodes"
              Effect    = "Allow"
              Action    = "ec2:TerminateInstances"
              Resource  = "arn:${local.partition}:ec2:*:${local.account}:instance/*"
              Condition = { Null = { "aws:ResourceTag/karpenter.sh/nodepool" = "false" } }
            } : null,
            local.terminates_orphan_nodes ? {
              Sid       = "TerminateKarpenterAlphaNodes"
              Effect    = "Allow"
              Action    = "ec2:TerminateInstances"
              Resource  = "arn:${local.partition}:ec2:*:${local.account}:instance/*"
              Condition = { Null = { "aws:ResourceTag/karpenter.sh/provisioner-name" = "false" } }
            } : null,
            {
              Sid       = "DetachNodeRolePolicies"
              Effect    = "Allow"
              Action    = "iam:DetachRolePolicy"
              Resource  = split(",", "arn:*:iam::*:role/${join(",arn:*:iam::*:role/", split(",", replace(join(",", var.role_name_pattern), " ", "")))},arn:*:iam::*:role/*/${join(",arn:*:iam::*:role/*/", split(",", replace(join(",", var.role_name_pattern), " ", "")))}")
              Condition = { StringEqualsIfExists = { "aws:ResourceAccount" = local.account } }
            },
            {
              Sid      = "EmptyInstanceProfiles"
              Effect   = "Allow"
              Action   = "iam:RemoveRoleFromInstanceProfile"
              Resource = "arn:${local.partition}:iam::${local.account}:instance-profile/*"
            },
            local.retries ? {
              Sid       = "RetryNodegroups"
              Effect    = "Allow"
              Action    = "eks:DeleteNodegroup"
              Resource  = split(",", "arn:*:eks:*:*:nodegroup/${join("/*/*,arn:*:eks:*:*:nodegroup/", split(",", replace(join(",", var.cluster_name_pattern), " ", "")))}/*/*")
              Condition = { StringEqualsIfExists = { "aws:ResourceAccount" = local.account } }
            } : null,
            local.retries ? {
              Sid       = "RetryStacks"
              Effect    = "Allow"
              Action    = "cloudformation:DeleteStack"
              Resource  = local.has_stack_name_pattern ? split(",", "arn:*:cloudformation:*:*:stack/${join("/*,arn:*:cloudformation:*:*:stack/", split(",", replace(join(",", var.stack_name_pattern), " ", "")))}/*") : ["arn:*:cloudformation:*:*:stack/eksctl-*/*"]
              Condition = { StringEqualsIfExists = { "aws:ResourceAccount" = local.account } }
            } : null,
          ] : item if item != null]
        }
      }
    } : key => value if local.fixes },
    { for key, value in {
      retry_policy = {
        Name        = "${var.name}-retry"
        Region      = local.region
        Description = "What CloudFormation may do with the eks-janitor sweeper's rights, in a stack that has no service role."
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid    = "DeleteStackContentsViaCloudFormation"
              Effect = "Allow"
              Action = [
                "autoscaling:DeleteAutoScalingGroup",
                "autoscaling:UpdateAutoScalingGroup",
                "ec2:CreateTags",
                "ec2:DeleteEgressOnlyInternetGateway",
                "ec2:DeleteInternetGateway",
                "ec2:DeleteLaunchTemplate",
                "ec2:DeleteNatGateway",
                "ec2:DeletePlacementGroup",
                "ec2:DeleteRoute",
                "ec2:DeleteRouteTable",
                "ec2:DeleteSecurityGroup",
                "ec2:DeleteSubnet",
                "ec2:DeleteTags",
                "ec2:DeleteTransitGatewayVpcAttachment",
                "ec2:DeleteVpc",
                "ec2:DeleteVpcEndpoints",
                "ec2:DetachInternetGateway",
                "ec2:DetachVpnGateway",
                "ec2:DisassociateAddress",
                "ec2:DisassociateRouteTable",
                "ec2:DisassociateSubnetCidrBlock",
                "ec2:DisassociateVpcCidrBlock",
                "ec2:ReleaseAddress",
                "ec2:RevokeSecurityGroupEgress",
                "ec2:RevokeSecurityGroupIngress",
                "eks:DeleteAccessEntry",
                "iam:DeleteGroupPolicy",
                "iam:DeleteInstanceProfile",
                "iam:DeleteRole",
                "iam:DeleteRolePolicy",
                "iam:DeleteUserPolicy",
                "iam:DetachRolePolicy",
                "iam:RemoveRoleFromInstanceProfile",
                "iam:TagRole",
                "iam:UntagRole",
                "vpce:AllowMultiRegion",
              ]
              Resource  = "*"
              Condition = { "ForAnyValue:StringEquals" = { "aws:CalledVia" = "cloudformation.amazonaws.com" } }
            },
            {
              Sid      = "DeleteClustersViaCloudFormation"
              Effect   = "Allow"
              Action   = "eks:DeleteCluster"
              Resource = split(",", "arn:*:eks:*:*:cluster/${join(",arn:*:eks:*:*:cluster/", split(",", replace(join(",", var.cluster_name_pattern), " ", "")))}")
              Condition = {
                "ForAnyValue:StringEquals" = { "aws:CalledVia" = "cloudformation.amazonaws.com" }
                StringEqualsIfExists       = { "aws:ResourceAccount" = local.account }
              }
            },
            {
              Sid       = "DeleteNestedStacksViaCloudFormation"
              Effect    = "Allow"
              Action    = "cloudformation:DeleteStack"
              Resource  = "arn:${local.partition}:cloudformation:*:${local.account}:stack/*"
              Condition = { "ForAnyValue:StringEquals" = { "aws:CalledVia" = "cloudformation.amazonaws.com" } }
            },
            {
              Sid    = "ReadStackContentsViaCloudFormation"
              Effect = "Allow"
              Action = [
                "autoscaling:Describe*",
                "ec2:DescribeAddresses",
                "ec2:DescribeLaunchTemplates",
                "ec2:DescribeNatGateways",
                "ec2:DescribePlacementGroups",
                "eks:DescribeAccessEntry",
              ]
              Resource  = "*"
              Condition = { "ForAnyValue:StringEquals" = { "aws:CalledVia" = "cloudformation.amazonaws.com" } }
            },
          ]
        }
      }
    } : key => value if local.retries },
  )
}

locals {
  tables = merge(
    {
      table = {
        Name        = "${var.name}-jobs"
        Region      = local.region
        BillingMode = "PAY_PER_REQUEST"
        AttributeDefinitions = [
          {
            AttributeName = "pk"
            AttributeType = "S"
          },
          {
            AttributeName = "sk"
            AttributeType = "S"
          },
        ]
        KeySchema = [
          {
            AttributeName = "pk"
            KeyType       = "HASH"
          },
          {
            AttributeName = "sk"
            KeyType       = "RANGE"
          },
        ]
        TimeToLiveSpecification = {
          AttributeName = "expires"
          Enabled       = true
        }
        PointInTimeRecoverySpecification = { PointInTimeRecoveryEnabled = true }
      }
    },
  )
}

locals {
  queues = merge(
    {
      queue = {
        Name                   = "${var.name}-queue"
        Region                 = local.region
        SqsManagedSseEnabled   = true
        MessageRetentionPeriod = 345600
        VisibilityTimeout      = 540
        RedrivePolicy = {
          deadLetterTargetArn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-sweeper-dead-letter-queue"
          maxReceiveCount     = 8
        }
      }
    },
    {
      sweeper_dead_letter_queue = {
        Name                   = "${var.name}-sweeper-dead-letter-queue"
        Region                 = local.region
        SqsManagedSseEnabled   = true
        MessageRetentionPeriod = 1209600
      }
    },
    {
      intake_dead_letter_queue = {
        Name                   = "${var.name}-intake-dead-letter-queue"
        Region                 = local.region
        SqsManagedSseEnabled   = true
        MessageRetentionPeriod = 1209600
      }
    },
    { for key, value in {
      forwarding_dead_letter_queue = {
        Name                   = "${var.name}-forwarding-dead-letter-queue"
        Region                 = local.region
        SqsManagedSseEnabled   = true
        MessageRetentionPeriod = 1209600
      }
    } : key => value if local.forwards },
    { for region in var.regions : "${region}/dead_letter_queue" => {
      Name                   = "${var.name}-forwarder-dead-letters"
      Region                 = region
      SqsManagedSseEnabled   = true
      MessageRetentionPeriod = 1209600
    } },
  )
}

locals {
  queue_policies = merge(
    {
      queue_policy = {
        Name   = "${var.name}-queue"
        Region = local.region
        Queues = ["https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-queue"]
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "RequireTls"
              Effect    = "Deny"
              Principal = "*"
              Action    = "sqs:*"
              Resource  = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-queue"
              Condition = { Bool = { "aws:SecureTransport" = "false" } }
            },
          ]
        }
      }
    },
    {
      sweeper_dead_letter_queue_policy = {
        Name   = "${var.name}-sweeper-dead-letter-queue"
        Region = local.region
        Queues = [
          "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-sweeper-dead-letter-queue",
        ]
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "RequireTls"
              Effect    = "Deny"
              Principal = "*"
              Action    = "sqs:*"
              Resource  = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-sweeper-dead-letter-queue"
              Condition = { Bool = { "aws:SecureTransport" = "false" } }
            },
          ]
        }
      }
    },
    {
      intake_dead_letter_queue_policy = {
        Name   = "${var.name}-intake-dead-letter-queue"
        Region = local.region
        Queues = [
          "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-intake-dead-letter-queue",
        ]
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "RequireTls"
              Effect    = "Deny"
              Principal = "*"
              Action    = "sqs:*"
              Resource  = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
              Condition = { Bool = { "aws:SecureTransport" = "false" } }
            },
            {
              Sid       = "TakeUndeliveredEvents"
              Effect    = "Allow"
              Principal = { Service = "events.amazonaws.com" }
              Action    = "sqs:SendMessage"
              Resource  = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
              Condition = {
                ArnEquals = {
                  "aws:SourceArn" = [for item in [
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-stack-failed",
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-resource-deleting",
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-eks-deleting",
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-delete-refused",
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-request",
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-patrol",
                    local.has_regions ? "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-forwarded/${var.name}-forwarded" : null,
                  ] : item if item != null]
                }
              }
            },
          ]
        }
      }
    },
    { for key, value in {
      forwarding_dead_letter_queue_policy = {
        Name   = "${var.name}-forwarding-dead-letter-queue"
        Region = local.region
        Queues = [
          "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-forwarding-dead-letter-queue",
        ]
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [for item in [
            {
              Sid       = "RequireTls"
              Effect    = "Deny"
              Principal = "*"
              Action    = "sqs:*"
              Resource  = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-forwarding-dead-letter-queue"
              Condition = { Bool = { "aws:SecureTransport" = "false" } }
            },
            local.has_hub ? {
              Sid       = "TakeUndeliveredReports"
              Effect    = "Allow"
              Principal = { Service = "events.amazonaws.com" }
              Action    = "sqs:SendMessage"
              Resource  = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-forwarding-dead-letter-queue"
              Condition = {
                ArnEquals = {
                  "aws:SourceArn" = [
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-hub-reports",
                    "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-hub-alarms",
                  ]
                }
              }
            } : null,
            local.has_regions ? {
              Sid       = "TakeOtherRegionsAlarms"
              Effect    = "Allow"
              Principal = "*"
              Action    = "sqs:SendMessage"
              Resource  = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-forwarding-dead-letter-queue"
              Condition = {
                StringEquals = { "aws:SourceAccount" = local.account }
                ArnLike = {
                  "aws:SourceArn" = "arn:${local.partition}:sns:*:${local.account}:${var.name}-forwarder-alarms"
                }
              }
            } : null,
          ] : item if item != null]
        }
      }
    } : key => value if local.forwards },
    { for region in var.regions : "${region}/dead_letter_queue_policy" => {
      Name   = "${var.name}-dead-letter-queue"
      Region = region
      Queues = [
        "https://sqs.${region}.${local.dns_suffix}/${local.account}/${var.name}-forwarder-dead-letters",
      ]
      PolicyDocument = {
        Version = "2012-10-17"
        Statement = [
          {
            Sid       = "RequireTls"
            Effect    = "Deny"
            Principal = "*"
            Action    = "sqs:*"
            Resource  = "arn:${local.partition}:sqs:${region}:${local.account}:${var.name}-forwarder-dead-letters"
            Condition = { Bool = { "aws:SecureTransport" = "false" } }
          },
          {
            Sid       = "TakeUndeliveredEvents"
            Effect    = "Allow"
            Principal = { Service = "events.amazonaws.com" }
            Action    = "sqs:SendMessage"
            Resource  = "arn:${local.partition}:sqs:${region}:${local.account}:${var.name}-forwarder-dead-letters"
            Condition = {
              ArnLike = {
                "aws:SourceArn" = "arn:${local.partition}:events:${region}:${local.account}:rule/${var.name}-forwarder-*"
              }
            }
          },
        ]
      }
    } },
  )
}

locals {
  topics = merge(
    {
      topic = {
        Name           = "${var.name}-topic"
        Region         = local.region
        DisplayName    = "eks-janitor"
        KmsMasterKeyId = aws_kms_key.this["topic_key"].key_id
      }
    },
    { for key, value in {
      chat_topic = {
        Name           = "${var.name}-chat-topic"
        Region         = local.region
        KmsMasterKeyId = aws_kms_key.this["topic_key"].key_id
      }
    } : key => value if local.has_chat },
    { for region in var.regions : "${region}/alarm_topic" => {
      Name   = "${var.name}-forwarder-alarms"
      Region = region
    } },
  )
}

locals {
  keys = merge(
    {
      topic_key = {
        Name                = "${var.name}-topic-key"
        Region              = local.region
        Description         = "Encrypts eks-janitor's notices and alarms."
        EnableKeyRotation   = true
        PendingWindowInDays = 7
        KeyPolicy = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "DeferToIam"
              Effect    = "Allow"
              Principal = { AWS = "arn:${local.partition}:iam::${local.account}:root" }
              Action    = "kms:*"
              Resource  = "*"
            },
            {
              Sid       = "EncryptAlarms"
              Effect    = "Allow"
              Principal = { Service = "cloudwatch.amazonaws.com" }
              Action    = ["kms:Decrypt", "kms:GenerateDataKey*"]
              Resource  = "*"
              Condition = { StringEqualsIfExists = { "aws:SourceAccount" = local.account } }
            },
          ]
        }
      }
    },
  )
}

locals {
  topic_policies = merge(
    {
      topic_policy = {
        Name   = "${var.name}-topic"
        Region = local.region
        Topics = ["arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic"]
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "RequireTls"
              Effect    = "Deny"
              Principal = "*"
              Action    = "sns:Publish"
              Resource  = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic"
              Condition = { Bool = { "aws:SecureTransport" = "false" } }
            },
            {
              Sid       = "TakeAlarms"
              Effect    = "Allow"
              Principal = { Service = "cloudwatch.amazonaws.com" }
              Action    = "sns:Publish"
              Resource  = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic"
              Condition = { StringEquals = { "aws:SourceAccount" = local.account } }
            },
          ]
        }
      }
    },
    { for key, value in {
      chat_topic_policy = {
        Name   = "${var.name}-chat-topic"
        Region = local.region
        Topics = ["arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic"]
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "RequireTls"
              Effect    = "Deny"
              Principal = "*"
              Action    = "sns:Publish"
              Resource  = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic"
              Condition = { Bool = { "aws:SecureTransport" = "false" } }
            },
            {
              Sid       = "TakeAlarms"
              Effect    = "Allow"
              Principal = { Service = "cloudwatch.amazonaws.com" }
              Action    = "sns:Publish"
              Resource  = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic"
              Condition = { StringEquals = { "aws:SourceAccount" = local.account } }
            },
          ]
        }
      }
    } : key => value if local.has_chat },
  )
}

locals {
  subscriptions = merge(
    { for key, value in {
      email_subscription = {
        Name     = "${var.name}-email-subscription"
        Region   = local.region
        TopicArn = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic"
        Protocol = "email"
        Endpoint = var.notification_email
      }
    } : key => value if local.has_email },
    { for region in var.regions : "${region}/alarm_subscription" => {
      Name     = "${var.name}-alarm-subscription"
      Region   = region
      TopicArn = "arn:${local.partition}:sns:${region}:${local.account}:${var.name}-forwarder-alarms"
      Protocol = "sqs"
      Endpoint = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-forwarding-dead-letter-queue"
    } },
  )
}

locals {
  rules = merge(
    {
      stack_failed_rule = {
        Name        = "${var.name}-stack-failed"
        Region      = local.region
        Description = "A stack failed to delete."
        EventPattern = {
          source        = ["aws.cloudformation"]
          "detail-type" = ["CloudFormation Stack Status Change"]
          detail        = { "status-details" = { status = ["DELETE_FAILED"] } }
        }
        Targets = [
          {
            Id  = "intake"
            Arn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
            }
          },
        ]
      }
    },
    {
      resource_deleting_rule = {
        Name        = "${var.name}-resource-deleting"
        Region      = local.region
        Description = "CloudFormation began to delete a cluster, or a resource that leftovers can hold."
        EventPattern = {
          source        = ["aws.cloudformation"]
          "detail-type" = ["CloudFormation Resource Status Change"]
          detail = {
            "resource-type" = [
              "AWS::EC2::SecurityGroup",
              "AWS::EC2::Subnet",
              "AWS::EC2::VPC",
              "AWS::EC2::VPCGatewayAttachment",
              "AWS::EKS::Cluster",
              "AWS::EKS::Nodegroup",
              "Custom::AWSCDK-EKS-Cluster",
            ]
            "status-details" = { status = ["DELETE_IN_PROGRESS"] }
          }
        }
        Targets = [
          {
            Id  = "intake"
            Arn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
            }
          },
        ]
      }
    },
    {
      eks_deleting_rule = {
        Name        = "${var.name}-eks-deleting"
        Region      = local.region
        Description = "EKS began to delete a cluster or a nodegroup, or refused to delete a cluster that is in use."
        EventPattern = {
          source        = ["aws.eks"]
          "detail-type" = ["AWS API Call via CloudTrail"]
          detail = {
            "$or" = [
              {
                eventName = ["DeleteCluster", "DeleteNodegroup"]
                errorCode = [{ exists = false }]
              },
              {
                eventName    = ["DeleteCluster"]
                errorCode    = ["ResourceInUseException"]
                userIdentity = { invokedBy = [{ exists = false }, { "anything-but" = ["cloudformation.amazonaws.com"] }] }
              },
            ]
          }
        }
        Targets = [
          {
            Id  = "intake"
            Arn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
            }
          },
        ]
      }
    },
    {
      delete_refused_rule = {
        Name        = "${var.name}-delete-refused"
        Region      = local.region
        Description = "EC2 refused a deletion because something depends on the resource."
        EventPattern = {
          source        = ["aws.ec2"]
          "detail-type" = ["AWS API Call via CloudTrail"]
          detail = {
            eventName = ["DeleteSecurityGroup", "DeleteSubnet", "DeleteVpc", "DetachInternetGateway"]
            errorCode = ["Client.DependencyViolation", "DependencyViolation"]
            userIdentity = {
              invokedBy = [
                { exists = false },
                { "anything-but" = ["cloudformation.amazonaws.com", "eks.amazonaws.com"] },
              ]
            }
          }
        }
        Targets = [
          {
            Id  = "intake"
            Arn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
            }
          },
        ]
      }
    },
    {
      request_rule = {
        Name        = "${var.name}-request"
        Region      = local.region
        Description = "Somebody asked for a cleanup."
        EventPattern = {
          source        = ["eks-janitor"]
          "detail-type" = ["Cleanup Requested"]
        }
        Targets = [
          {
            Id  = "intake"
            Arn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
            }
          },
        ]
      }
    },
    {
      patrol_rule = {
        Name               = "${var.name}-patrol"
        Region             = local.region
        Description        = "Looks for failed stacks whose events were lost."
        ScheduleExpression = "rate(1 hour)"
        Targets = [
          {
            Id  = "intake"
            Arn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
            }
          },
        ]
      }
    },
    { for key, value in {
      forwarded_rule = {
        Name         = "${var.name}-forwarded"
        Region       = local.region
        Description  = "Takes the events that the other regions forward."
        EventBusName = "${var.name}-forwarded"
        EventPattern = {
          account = [local.account]
          region  = var.regions
          source  = ["aws.cloudformation", "aws.ec2", "aws.eks", "eks-janitor"]
        }
        Targets = [
          {
            Id  = "intake"
            Arn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-intake-dead-letter-queue"
            }
          },
        ]
      }
    } : key => value if local.has_regions },
    { for key, value in {
      hub_reports_rule = {
        Name        = "${var.name}-hub-reports"
        Region      = local.region
        Description = "Sends each report to the hub."
        EventPattern = {
          source        = ["eks-janitor"]
          "detail-type" = ["Cleanup Finished"]
        }
        Targets = [
          {
            Id      = "hub"
            Arn     = "arn:${local.partition}:events:${local.region}:${var.hub_account_id}:event-bus/eks-janitor-hub"
            RoleArn = "arn:${local.partition}:iam::${local.account}:role/${var.name}-hub"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-forwarding-dead-letter-queue"
            }
          },
        ]
      }
    } : key => value if local.has_hub },
    { for key, value in {
      hub_alarms_rule = {
        Name        = "${var.name}-hub-alarms"
        Region      = local.region
        Description = "Sends each change of the janitor's alarms to the hub."
        EventPattern = {
          source        = ["aws.cloudwatch"]
          "detail-type" = ["CloudWatch Alarm State Change"]
          resources = [
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-intake-dead-letters",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-sweeper-dead-letters",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-intake-errors",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-sweeper-errors",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-looks-failing",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-patrol-failed",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-notice-failed",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-queue-stalled",
            "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-forwarding-failed",
          ]
        }
        Targets = [
          {
            Id      = "hub"
            Arn     = "arn:${local.partition}:events:${local.region}:${var.hub_account_id}:event-bus/eks-janitor-hub"
            RoleArn = "arn:${local.partition}:iam::${local.account}:role/${var.name}-hub"
            DeadLetterConfig = {
              Arn = "arn:${local.partition}:sqs:${local.region}:${local.account}:${var.name}-forwarding-dead-letter-queue"
            }
          },
        ]
      }
    } : key => value if local.has_hub },
    { for region in var.regions : "${region}/stack_failed_rule" => {
      Name   = "${var.name}-forwarder-stack"
      Region = region
      EventPattern = {
        source        = ["aws.cloudformation"]
        "detail-type" = ["CloudFormation Stack Status Change"]
        detail        = { "status-details" = { status = ["DELETE_FAILED"] } }
      }
      Targets = [
        {
          Id      = "home"
          Arn     = "arn:${local.partition}:events:${local.region}:${local.account}:event-bus/${var.name}-forwarded"
          RoleArn = "arn:${local.partition}:iam::${local.account}:role/${var.name}-forwarder"
          DeadLetterConfig = {
            Arn = "arn:${local.partition}:sqs:${region}:${local.account}:${var.name}-forwarder-dead-letters"
          }
        },
      ]
    } },
    { for region in var.regions : "${region}/resource_deleting_rule" => {
      Name   = "${var.name}-forwarder-resource"
      Region = region
      EventPattern = {
        source        = ["aws.cloudformation"]
        "detail-type" = ["CloudFormation Resource Status Change"]
        detail = {
          "resource-type" = [
            "AWS::EC2::SecurityGroup",
            "AWS::EC2::Subnet",
            "AWS::EC2::VPC",
            "AWS::EC2::VPCGatewayAttachment",
            "AWS::EKS::Cluster",
            "AWS::EKS::Nodegroup",
            "Custom::AWSCDK-EKS-Cluster",
          ]
          "status-details" = { status = ["DELETE_IN_PROGRESS"] }
        }
      }
      Targets = [
        {
          Id      = "home"
          Arn     = "arn:${local.partition}:events:${local.region}:${local.account}:event-bus/${var.name}-forwarded"
          RoleArn = "arn:${local.partition}:iam::${local.account}:role/${var.name}-forwarder"
          DeadLetterConfig = {
            Arn = "arn:${local.partition}:sqs:${region}:${local.account}:${var.name}-forwarder-dead-letters"
          }
        },
      ]
    } },
    { for region in var.regions : "${region}/eks_deleting_rule" => {
      Name   = "${var.name}-forwarder-eks"
      Region = region
      EventPattern = {
        source        = ["aws.eks"]
        "detail-type" = ["AWS API Call via CloudTrail"]
        detail = {
          "$or" = [
            {
              eventName = ["DeleteCluster", "DeleteNodegroup"]
              errorCode = [{ exists = false }]
            },
            {
              eventName    = ["DeleteCluster"]
              errorCode    = ["ResourceInUseException"]
              userIdentity = { invokedBy = [{ exists = false }, { "anything-but" = ["cloudformation.amazonaws.com"] }] }
            },
          ]
        }
      }
      Targets = [
        {
          Id      = "home"
          Arn     = "arn:${local.partition}:events:${local.region}:${local.account}:event-bus/${var.name}-forwarded"
          RoleArn = "arn:${local.partition}:iam::${local.account}:role/${var.name}-forwarder"
          DeadLetterConfig = {
            Arn = "arn:${local.partition}:sqs:${region}:${local.account}:${var.name}-forwarder-dead-letters"
          }
        },
      ]
    } },
    { for region in var.regions : "${region}/delete_refused_rule" => {
      Name   = "${var.name}-forwarder-ec2"
      Region = region
      EventPattern = {
        source        = ["aws.ec2"]
        "detail-type" = ["AWS API Call via CloudTrail"]
        detail = {
          eventName = ["DeleteSecurityGroup", "DeleteSubnet", "DeleteVpc", "DetachInternetGateway"]
          errorCode = ["Client.DependencyViolation", "DependencyViolation"]
          userIdentity = {
            invokedBy = [
              { exists = false },
              { "anything-but" = ["cloudformation.amazonaws.com", "eks.amazonaws.com"] },
            ]
          }
        }
      }
      Targets = [
        {
          Id      = "home"
          Arn     = "arn:${local.partition}:events:${local.region}:${local.account}:event-bus/${var.name}-forwarded"
          RoleArn = "arn:${local.partition}:iam::${local.account}:role/${var.name}-forwarder"
          DeadLetterConfig = {
            Arn = "arn:${local.partition}:sqs:${region}:${local.account}:${var.name}-forwarder-dead-letters"
          }
        },
      ]
    } },
    { for region in var.regions : "${region}/request_rule" => {
      Name   = "${var.name}-forwarder-request"
      Region = region
      EventPattern = {
        source        = ["eks-janitor"]
        "detail-type" = ["Cleanup Requested"]
      }
      Targets = [
        {
          Id      = "home"
          Arn     = "arn:${local.partition}:events:${local.region}:${local.account}:event-bus/${var.name}-forwarded"
          RoleArn = "arn:${local.partition}:iam::${local.account}:role/${var.name}-forwarder"
          DeadLetterConfig = {
            Arn = "arn:${local.partition}:sqs:${region}:${local.account}:${var.name}-forwarder-dead-letters"
          }
        },
      ]
    } },
  )
}

locals {
  permissions = merge(
    {
      stack_failed_permission = {
        Name         = "${var.name}-stack-failed-permission"
        Region       = local.region
        Action       = "lambda:InvokeFunction"
        FunctionName = "${var.name}-intake"
        Principal    = "events.amazonaws.com"
        SourceArn    = "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-stack-failed"
      }
    },
    {
      resource_deleting_permission = {
        Name         = "${var.name}-resource-deleting-permission"
        Region       = local.region
        Action       = "lambda:InvokeFunction"
        FunctionName = "${var.name}-intake"
        Principal    = "events.amazonaws.com"
        SourceArn    = "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-resource-deleting"
      }
    },
    {
      eks_deleting_permission = {
        Name         = "${var.name}-eks-deleting-permission"
        Region       = local.region
        Action       = "lambda:InvokeFunction"
        FunctionName = "${var.name}-intake"
        Principal    = "events.amazonaws.com"
        SourceArn    = "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-eks-deleting"
      }
    },
    {
      delete_refused_permission = {
        Name         = "${var.name}-delete-refused-permission"
        Region       = local.region
        Action       = "lambda:InvokeFunction"
        FunctionName = "${var.name}-intake"
        Principal    = "events.amazonaws.com"
        SourceArn    = "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-delete-refused"
      }
    },
    {
      request_permission = {
        Name         = "${var.name}-request-permission"
        Region       = local.region
        Action       = "lambda:InvokeFunction"
        FunctionName = "${var.name}-intake"
        Principal    = "events.amazonaws.com"
        SourceArn    = "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-request"
      }
    },
    {
      patrol_permission = {
        Name         = "${var.name}-patrol-permission"
        Region       = local.region
        Action       = "lambda:InvokeFunction"
        FunctionName = "${var.name}-intake"
        Principal    = "events.amazonaws.com"
        SourceArn    = "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-patrol"
      }
    },
    { for key, value in {
      forwarded_permission = {
        Name         = "${var.name}-forwarded-permission"
        Region       = local.region
        Action       = "lambda:InvokeFunction"
        FunctionName = "${var.name}-intake"
        Principal    = "events.amazonaws.com"
        SourceArn    = "arn:${local.partition}:events:${local.region}:${local.account}:rule/${var.name}-forwarded/${var.name}-forwarded"
      }
    } : key => value if local.has_regions },
  )
}

locals {
  buses = merge(
    { for key, value in {
      forwarded_event_bus = {
        Name   = "${var.name}-forwarded"
        Region = local.region
      }
    } : key => value if local.has_regions },
  )
}

locals {
  trails = merge(
    { for key, value in {
      trail = {
        Name                       = "${var.name}-trail"
        Region                     = local.region
        S3BucketName               = "${var.name}-trail-${local.account}-${local.region}"
        IsLogging                  = true
        IsMultiRegionTrail         = true
        IncludeGlobalServiceEvents = true
        EnableLogFileValidation    = true
        EventSelectors = [
          {
            IncludeManagementEvents = true
            ReadWriteType           = "WriteOnly"
          },
        ]
      }
    } : key => value if local.creates_trail },
  )
}

locals {
  buckets = merge(
    { for key, value in {
      trail_bucket = {
        Name   = "${var.name}-trail-${local.account}-${local.region}"
        Region = local.region
        BucketEncryption = {
          ServerSideEncryptionConfiguration = [{ ServerSideEncryptionByDefault = { SSEAlgorithm = "AES256" } }]
        }
        PublicAccessBlockConfiguration = {
          BlockPublicAcls       = true
          BlockPublicPolicy     = true
          IgnorePublicAcls      = true
          RestrictPublicBuckets = true
        }
        LifecycleConfiguration = {
          Rules = [
            {
              Status           = "Enabled"
              ExpirationInDays = var.log_retention_days
            },
          ]
        }
      }
    } : key => value if local.creates_trail },
  )
}

locals {
  bucket_policies = merge(
    { for key, value in {
      trail_bucket_policy = {
        Name   = "${var.name}-trail-bucket"
        Region = local.region
        Bucket = "${var.name}-trail-${local.account}-${local.region}"
        PolicyDocument = {
          Version = "2012-10-17"
          Statement = [
            {
              Sid       = "RequireTls"
              Effect    = "Deny"
              Principal = "*"
              Action    = "s3:*"
              Resource = [
                "arn:${local.partition}:s3:::${var.name}-trail-${local.account}-${local.region}",
                "arn:${local.partition}:s3:::${var.name}-trail-${local.account}-${local.region}/*",
              ]
              Condition = { Bool = { "aws:SecureTransport" = "false" } }
            },
            {
              Sid       = "LetTrailCheckBucket"
              Effect    = "Allow"
              Principal = { Service = "cloudtrail.amazonaws.com" }
              Action    = "s3:GetBucketAcl"
              Resource  = "arn:${local.partition}:s3:::${var.name}-trail-${local.account}-${local.region}"
              Condition = {
                StringEquals = {
                  "aws:SourceArn" = "arn:${local.partition}:cloudtrail:${local.region}:${local.account}:trail/${var.name}-trail"
                }
              }
            },
            {
              Sid       = "LetTrailWrite"
              Effect    = "Allow"
              Principal = { Service = "cloudtrail.amazonaws.com" }
              Action    = "s3:PutObject"
              Resource  = "arn:${local.partition}:s3:::${var.name}-trail-${local.account}-${local.region}/AWSLogs/${local.account}/*"
              Condition = {
                StringEquals = {
                  "s3:x-amz-acl"  = "bucket-owner-full-control"
                  "aws:SourceArn" = "arn:${local.partition}:cloudtrail:${local.region}:${local.account}:trail/${var.name}-trail"
                }
              }
            },
          ]
        }
      }
    } : key => value if local.creates_trail },
  )
}

locals {
  alarms = merge(
    {
      intake_dead_letters_alarm = {
        Name             = "${var.name}-intake-dead-letters"
        Region           = local.region
        AlarmDescription = "An event never became a job. It is in the intake's dead-letter queue."
        Namespace        = "AWS/SQS"
        MetricName       = "ApproximateNumberOfMessagesVisible"
        Dimensions = [
          {
            Name  = "QueueName"
            Value = "${var.name}-intake-dead-letter-queue"
          },
        ]
        Statistic          = "Maximum"
        Period             = 300
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    {
      sweeper_dead_letters_alarm = {
        Name             = "${var.name}-sweeper-dead-letters"
        Region           = local.region
        AlarmDescription = "A job's look failed eight times. Its message is in the sweeper's dead-letter queue."
        Namespace        = "AWS/SQS"
        MetricName       = "ApproximateNumberOfMessagesVisible"
        Dimensions = [
          {
            Name  = "QueueName"
            Value = "${var.name}-sweeper-dead-letter-queue"
          },
        ]
        Statistic          = "Maximum"
        Period             = 300
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    {
      intake_errors_alarm = {
        Name             = "${var.name}-intake-errors"
        Region           = local.region
        AlarmDescription = "The intake failed, crashed or timed out. Its log has the cause."
        Namespace        = "AWS/Lambda"
        MetricName       = "Errors"
        Dimensions = [
          {
            Name  = "FunctionName"
            Value = "${var.name}-intake"
          },
        ]
        Statistic          = "Sum"
        Period             = 300
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    {
      sweeper_errors_alarm = {
        Name             = "${var.name}-sweeper-errors"
        Region           = local.region
        AlarmDescription = "The sweeper crashed or timed out. Its log has the cause."
        Namespace        = "AWS/Lambda"
        MetricName       = "Errors"
        Dimensions = [
          {
            Name  = "FunctionName"
            Value = "${var.name}-sweeper"
          },
        ]
        Statistic          = "Sum"
        Period             = 300
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    {
      looks_failing_alarm = {
        Name             = "${var.name}-looks-failing"
        Region           = local.region
        AlarmDescription = "The sweeper's looks keep failing. Its log has the cause."
        Namespace        = "EksJanitor"
        MetricName       = "LookFailed"
        Dimensions = [
          {
            Name  = "Deployment"
            Value = var.name
          },
        ]
        Statistic          = "Sum"
        Period             = 1800
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 3
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    {
      patrol_failed_alarm = {
        Name             = "${var.name}-patrol-failed"
        Region           = local.region
        AlarmDescription = "The hourly patrol could not read a region or a stack. The intake's log has the cause."
        Namespace        = "EksJanitor"
        MetricName       = "PatrolFailed"
        Dimensions = [
          {
            Name  = "Deployment"
            Value = var.name
          },
        ]
        Statistic          = "Sum"
        Period             = 7200
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    {
      notice_failed_alarm = {
        Name             = "${var.name}-notice-failed"
        Region           = local.region
        AlarmDescription = "A notice did not reach chat or the hub, or its event was refused. The sweeper's log has the cause."
        Namespace        = "EksJanitor"
        MetricName       = "NoticeFailed"
        Dimensions = [
          {
            Name  = "Deployment"
            Value = var.name
          },
        ]
        Statistic          = "Sum"
        Period             = 3600
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    {
      queue_stalled_alarm = {
        Name             = "${var.name}-queue-stalled"
        Region           = local.region
        AlarmDescription = "A job has waited half an hour for the sweeper, which may be throttled or disconnected."
        Namespace        = "AWS/SQS"
        MetricName       = "ApproximateAgeOfOldestMessage"
        Dimensions = [
          {
            Name  = "QueueName"
            Value = "${var.name}-queue"
          },
        ]
        Statistic          = "Maximum"
        Period             = 300
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1800
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    },
    { for key, value in {
      forwarding_failed_alarm = {
        Name             = "${var.name}-forwarding-failed"
        Region           = local.region
        AlarmDescription = "Another region's event did not reach the janitor, or a report the hub. Run eks-janitor doctor."
        Namespace        = "AWS/SQS"
        MetricName       = "ApproximateNumberOfMessagesVisible"
        Dimensions = [
          {
            Name  = "QueueName"
            Value = "${var.name}-forwarding-dead-letter-queue"
          },
        ]
        Statistic          = "Maximum"
        Period             = 300
        EvaluationPeriods  = 1
        ComparisonOperator = "GreaterThanOrEqualToThreshold"
        Threshold          = 1
        TreatMissingData   = "notBreaching"
        AlarmActions = [for item in [
          "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic",
          local.has_chat ? "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub" : null,
          local.has_hub ? "arn:${local.partition}:sns:${local.region}:${var.hub_account_id}:eks-janitor-hub-chat" : null,
        ] : item if item != null]
      }
    } : key => value if local.forwards },
    { for region in var.regions : "${region}/dead_letters_alarm" => {
      Name             = "${var.name}-forwarder-dead-letters"
      Region           = region
      AlarmDescription = "An event of this region did not reach eks-janitor. It is in the queue of this name."
      Namespace        = "AWS/SQS"
      MetricName       = "ApproximateNumberOfMessagesVisible"
      Dimensions = [
        {
          Name  = "QueueName"
          Value = "${var.name}-forwarder-dead-letters"
        },
      ]
      Statistic          = "Maximum"
      Period             = 300
      EvaluationPeriods  = 1
      ComparisonOperator = "GreaterThanOrEqualToThreshold"
      Threshold          = 1
      TreatMissingData   = "notBreaching"
      AlarmActions       = ["arn:${local.partition}:sns:${region}:${local.account}:${var.name}-forwarder-alarms"]
    } },
  )
}

locals {
  dashboards = merge(
    {
      dashboard = {
        Name          = "${var.name}-${local.region}"
        Region        = local.region
        DashboardBody = <<-EOT
{"start": "-P7D", "widgets": [
  {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Health", "alarms": [
    "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-intake-dead-letters", "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-sweeper-dead-letters",
    "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-intake-errors", "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-sweeper-errors", "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-looks-failing",
    "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-patrol-failed", "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-notice-failed", "arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-queue-stalled"${local.forwards ? ", \"arn:${local.partition}:cloudwatch:${local.region}:${local.account}:alarm:${var.name}-forwarding-failed\"" : ""}]}},
  {"type": "metric", "width": 12, "height": 6, "properties": {
    "title": "Jobs", "region": "${local.region}", "stat": "Sum", "period": 3600, "metrics": [
      ["EksJanitor", "Resolved", "Deployment", "${var.name}"],
      ["EksJanitor", "Blocked", "Deployment", "${var.name}"],
      ["EksJanitor", "GaveUp", "Deployment", "${var.name}"],
      ["EksJanitor", "Retried", "Deployment", "${var.name}"]]}},
  {"type": "metric", "width": 12, "height": 6, "properties": {
    "title": "Removed by kind, and kept", "region": "${local.region}", "stat": "Sum", "period": 3600, "metrics": [
      [{"id": "removed", "expression": "SEARCH('{EksJanitor,Deployment,Kind} MetricName=\"Removed\" Deployment=\"${var.name}\"', 'Sum', 3600)"}],
      ["EksJanitor", "Kept", "Deployment", "${var.name}"]]}},
  {"type": "metric", "width": 12, "height": 6, "properties": {
    "title": "Seconds to resolve", "region": "${local.region}", "period": 3600, "metrics": [
      ["EksJanitor", "TimeToResolve", "Deployment", "${var.name}", {"stat": "p50"}],
      ["EksJanitor", "TimeToResolve", "Deployment", "${var.name}", {"stat": "Maximum"}]]}},
  {"type": "metric", "width": 12, "height": 6, "properties": {
    "title": "Invocations and failures", "region": "${local.region}", "stat": "Sum", "period": 3600, "metrics": [
      ["AWS/Lambda", "Invocations", "FunctionName", "${var.name}-intake"],
      ["AWS/Lambda", "Invocations", "FunctionName", "${var.name}-sweeper"],
      ["AWS/Lambda", "Errors", "FunctionName", "${var.name}-intake"],
      ["AWS/Lambda", "Errors", "FunctionName", "${var.name}-sweeper"],
      ["EksJanitor", "LookFailed", "Deployment", "${var.name}"],
      ["EksJanitor", "PatrolFailed", "Deployment", "${var.name}"]]}},
  {"type": "metric", "width": 12, "height": 6, "properties": {
    "title": "Monthly cost stopped (USD, estimated)", "region": "${local.region}", "stat": "Sum",
    "view": "singleValue", "setPeriodToTimeRange": true, "metrics": [
      ["EksJanitor", "MonthlyCostStopped", "Deployment", "${var.name}"]]}}]}
EOT
      }
    },
  )
}

locals {
  slack_channels = merge(
    { for key, value in {
      slack_configuration = {
        Name              = "${var.name}-slack"
        Region            = local.region
        SlackWorkspaceId  = element(split("/", var.slack_channel), 0)
        SlackChannelId    = element(split("/", var.slack_channel), 1)
        IamRoleArn        = "arn:${local.partition}:iam::${local.account}:role/${var.name}-chat"
        GuardrailPolicies = ["arn:${local.partition}:iam::aws:policy/AWSDenyAll"]
        SnsTopicArns      = ["arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic"]
      }
    } : key => value if local.has_slack },
  )
}

locals {
  teams_channels = merge(
    { for key, value in {
      teams_configuration = {
        Name              = "${var.name}-teams"
        Region            = local.region
        TeamsTenantId     = element(split("/", var.teams_channel), 0)
        TeamId            = element(split("/", var.teams_channel), 1)
        TeamsChannelId    = element(split("/", var.teams_channel), 2)
        IamRoleArn        = "arn:${local.partition}:iam::${local.account}:role/${var.name}-chat"
        GuardrailPolicies = ["arn:${local.partition}:iam::aws:policy/AWSDenyAll"]
        SnsTopicArns      = ["arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic"]
      }
    } : key => value if local.has_teams },
  )
}

locals {
  outputs = merge(
    { TableName = "${var.name}-jobs" },
    { QueueUrl = "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-queue" },
    { TopicArn = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-topic" },
    { SweeperDeadLetterQueueUrl = "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-sweeper-dead-letter-queue" },
    { IntakeDeadLetterQueueUrl = "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-intake-dead-letter-queue" },
    { IntakeFunctionArn = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-intake" },
    { Mode = var.mode },
    { StackNamePattern = local.has_stack_name_pattern ? replace(join(",", var.stack_name_pattern), " ", "") : "*" },
    { ClusterNamePattern = replace(join(",", var.cluster_name_pattern), " ", "") },
    { RoleNamePattern = replace(join(",", var.role_name_pattern), " ", "") },
    { for key, value in { OtherRegions = join(",", var.regions) } : key => value if local.has_regions },
    { for key, value in { ForwardedEventBusName = "${var.name}-forwarded" } : key => value if local.has_regions },
    { for key, value in { ForwarderPrefix = "${var.name}-forwarder" } : key => value if local.has_regions },
    { for key, value in { ForwardingDeadLetterQueueUrl = "https://sqs.${local.region}.${local.dns_suffix}/${local.account}/${var.name}-forwarding-dead-letter-queue" } : key => value if local.forwards },
    { for key, value in { ChatTopicArn = "arn:${local.partition}:sns:${local.region}:${local.account}:${var.name}-chat-topic" } : key => value if local.has_chat },
    { for key, value in { HubBusArn = "arn:${local.partition}:events:${local.region}:${var.hub_account_id}:event-bus/eks-janitor-hub" } : key => value if local.has_hub },
  )
}
