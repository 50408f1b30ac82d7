import type { Acknowledgment } from "aws-cdk-lib";

function wildcards(reason: string): Acknowledgment {
  return { id: "AwsSolutions-IAM5", reason };
}

/** The cdk-nag findings that are accepted, by the template's logical id. */
export const ACKNOWLEDGEMENTS: Record<string, Acknowledgment> = {
  IntakeRole: wildcards("Three reads of any stack. ListStacks takes no resource."),
  SweeperRole: wildcards("Reads, and the hub's key through SNS. Anything may hold a resource, and EC2's Describe calls take no resource."),
  SweepPolicy: wildcards(
    "Leftovers have no ids known in advance. Each right is bound to a resource type, and to a tag or name where IAM allows.",
  ),
  RetryPolicy: wildcards("A failed stack's contents are not known in advance. Only CloudFormation can use these rights."),
  StackSetExecutionRole: wildcards("Bound to the forwarder's own stacks, rules and alarms, whose names have generated parts, but for three reads."),
  ForwardingDeadLetterQueue: {
    id: "AwsSolutions-SQS3",
    reason: "It is a dead-letter queue itself, of EventBridge targets, which the rule does not recognise.",
  },
  TrailBucket: {
    id: "AwsSolutions-S1",
    reason: "The trail exists to feed EventBridge, and its files have digests. Access logs would need a second bucket.",
  },
};
