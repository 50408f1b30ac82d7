//! What the code needs of a deployment. A test writes it to `infra/contract.json`, and the template's tests read that.

use janitor_core::reads;

/// Each of the changes in `cloud/change.rs`.
const CHANGES: &[&str] = &[
    "ec2:DeleteNetworkInterface",
    "ec2:DetachNetworkInterface",
    "elasticloadbalancing:DeleteLoadBalancer",
    "elasticloadbalancing:DeleteTargetGroup",
    "ec2:RevokeSecurityGroupIngress",
    "ec2:RevokeSecurityGroupEgress",
    "ec2:DeleteSecurityGroup",
    "ec2:DeleteVpcEndpoints",
    "ec2:TerminateInstances",
    "iam:DetachRolePolicy",
    "iam:RemoveRoleFromInstanceProfile",
    "cloudformation:DeleteStack",
    "eks:DeleteNodegroup",
];

/// What the functions call on the janitor's own table, queue, topic and bus.
const OWN_SERVICES: &[&str] = &[
    "dynamodb:GetItem",
    "dynamodb:PutItem",
    "dynamodb:Query",
    "sqs:SendMessage",
    "sqs:ChangeMessageVisibility",
    "sns:Publish",
    "events:PutEvents",
];

/// What every command calls to sign in and to find a deployed janitor's records, beside the reads.
const SIGNING_IN: &[&str] = &["sts:GetCallerIdentity", "iam:ListRoles", "dynamodb:GetItem", "dynamodb:Query"];

/// What only `doctor`, `history` and `--older-than` call.
const INSPECTING: &[&str] = &[
    "dynamodb:Scan",
    "logs:FilterLogEvents",
    "cloudtrail:LookupEvents",
    "cloudtrail:DescribeTrails",
    "cloudtrail:GetTrailStatus",
    "cloudtrail:GetEventSelectors",
    "cloudwatch:GetMetricStatistics",
    "events:DescribeRule",
    "events:ListTargetsByRule",
    "sns:ListSubscriptionsByTopic",
    "sqs:GetQueueUrl",
    "sqs:GetQueueAttributes",
];

/// All that the functions write.
pub(crate) const METRICS: &[&str] = &[
    "Removed",
    "Retried",
    "Kept",
    "Resolved",
    "Blocked",
    "GaveUp",
    "TimeToResolve",
    "MonthlyCostStopped",
    "LookFailed",
    "NoticeFailed",
    "PatrolFailed",
];

pub(crate) fn is_listed(action: &str) -> bool {
    [reads::ACTIONS, CHANGES, OWN_SERVICES, SIGNING_IN, INSPECTING].iter().any(|list| list.contains(&action))
}

#[cfg(test)]
mod tests;
