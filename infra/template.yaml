# The one source of a deployment. The CDK construct, the release's templates and the Terraform module are derived from
# it. After a change, run `make generate`.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: eks-janitor removes what is provably dead and in the way of an EKS or CloudFormation deletion.

Parameters:
  Mode:
    Type: String
    AllowedValues: [fix, report]
    Description: In report mode the janitor only plans and notifies, and its role has no right to change anything.
  Regions:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^([a-z]{2,4}(-[a-z]+)+-[0-9]+)?$
    ConstraintDescription: must be region names separated by commas, such as us-east-1,eu-west-2
    Description: Other regions to cover, separated by commas. The region of this stack is always covered.
  OptInRegions:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^([a-z]{2,4}(-[a-z]+)+-[0-9]+)?$
    ConstraintDescription: must be region names separated by commas, such as af-south-1,eu-south-2
    Description: Those of Regions that an account must opt in to. StackSets has a principal of its own in each.
  # The limits on the patterns keep the policies that name them within IAM's size limit.
  StackNamePattern:
    Type: String
    Default: ""
    AllowedPattern: ^( *[A-Za-z0-9*?-]+ *(, *[A-Za-z0-9*?-]+ *){0,9})?$
    MaxLength: 256
    ConstraintDescription: must be up to 10 stack names (256 characters) separated by commas, in which * and ? are wildcards
    Description: The stacks that the janitor may help and retry. Names separated by commas, with * and ? as wildcards. Left empty, it clears the way of any stack and retries only eksctl-*.
  ClusterNamePattern:
    Type: String
    Default: "*"
    AllowedPattern: ^ *[A-Za-z0-9_*?-]+ *(, *[A-Za-z0-9_*?-]+ *){0,9}$
    MaxLength: 256
    ConstraintDescription: must be up to 10 cluster names (256 characters) separated by commas, in which * and ? are wildcards
    Description: The clusters that the janitor may help. Names separated by commas, with * and ? as wildcards.
  RoleNamePattern:
    Type: String
    Default: eksctl-*
    AllowedPattern: ^ *[A-Za-z0-9_+=.@*?-]+ *(, *[A-Za-z0-9_+=.@*?-]+ *){0,9}$
    MaxLength: 256
    ConstraintDescription: must be up to 10 role names (256 characters, no paths) separated by commas, in which * and ? are wildcards
    Description: The node roles that the janitor may free of policies. Names separated by commas, with * and ? as wildcards.
  Retry:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Delete a failed stack or nodegroup again once its way is clear. Without this, no role has the right to.
  TerminateOrphanNodes:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Terminate the Karpenter instances of a dead cluster.
  RemoveUnownedInterfaces:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Delete a detached network interface of unknown make when it holds a resource that is being deleted.
  NotificationEmail:
    Type: String
    Default: ""
    AllowedPattern: ^([^@\s,]+@[^@\s,]+)?$
    ConstraintDescription: must be one email address, or empty
    Description: An address to subscribe to notices and alarms.
  TopicNotices:
    Type: String
    Default: all
    AllowedValues: [all, needs-person]
    Description: The notices that mail and the topic's other subscribers get. Alarms always go.
  SlackChannel:
    Type: String
    Default: ""
    AllowedPattern: ^(T[0-9A-Z]+/[0-9A-Z]+)?$
    ConstraintDescription: must be a workspace id and a channel id, such as T0123ABCD/C0456EFGH, or empty
    Description: A Slack channel for notices and alarms, as WORKSPACE_ID/CHANNEL_ID. Authorise the workspace in Amazon Q Developer first.
  TeamsChannel:
    Type: String
    Default: ""
    AllowedPattern: ^([0-9A-Fa-f-]{36}/[0-9A-Fa-f-]{36}/[A-Za-z0-9_=+.-]*%3[Aa][A-Za-z0-9_=+.-]*%40[A-Za-z0-9_=+.-]*)?$
    ConstraintDescription: must be TENANT_ID/TEAM_ID/CHANNEL_ID, with the channel id as its link has it (19%3A...%40thread.tacv2), or empty
    Description: A Teams channel for notices and alarms, as TENANT_ID/TEAM_ID/CHANNEL_ID. Authorise the team in Amazon Q Developer first.
  CreateChatTopic:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Create the chat topic even with no channel set, for an Amazon Q Developer configuration of your own to subscribe to.
  ChatNotices:
    Type: String
    Default: needs-person
    AllowedValues: [all, needs-person]
    Description: The notices that chat gets. Alarms always go.
  HubAccountId:
    Type: String
    Default: ""
    AllowedPattern: ^([0-9]{12})?$
    ConstraintDescription: must be an account id of 12 digits, or empty
    Description: The account whose eks-janitor hub, in this region, also gets the notices, reports and alarms.
  PermissionsBoundary:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/.+)?$
    ConstraintDescription: must be the ARN of a managed policy, or empty
    Description: The ARN of a policy to set as the permissions boundary of every role in this stack.
  CreateTrail:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Create a CloudTrail trail. Without any trail, the janitor does not hear of EKS and EC2 calls.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: The architecture that the two binaries were built for.
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How long to keep the functions' logs and, with CreateTrail, the trail's files.

Rules:
  RegionsAreOtherRegions:
    Assertions:
      - Assert:
          Fn::Not:
            - Fn::Contains: [!Ref Regions, !Ref AWS::Region]
        AssertDescription: Regions must not name the region of this stack, which is always covered.
  # AWS closed this list in 2019: every later region is opt-in. So this also catches a mistyped name.
  OptInRegionsAreNamed:
    RuleCondition:
      Fn::Contains: [!Ref OptInRegions, ""]
    Assertions:
      - Assert:
          Fn::EachMemberIn:
            - !Ref Regions
            - ["", ap-northeast-1, ap-northeast-2, ap-northeast-3, ap-south-1, ap-southeast-1, ap-southeast-2,
               ca-central-1, cn-north-1, cn-northwest-1, eu-central-1, eu-north-1, eu-west-1, eu-west-2, eu-west-3,
               sa-east-1, us-east-1, us-east-2, us-gov-east-1, us-gov-west-1, us-west-1, us-west-2]
        AssertDescription: Regions has a mistyped name, or an opt-in region, which OptInRegions must name too.

Conditions:
  Fixes: !Equals [!Ref Mode, fix]
  Retries: !And [!Condition Fixes, !Equals [!Ref Retry, "true"]]
  HasStackNamePattern: !Not [!Equals [!Ref StackNamePattern, ""]]
  TerminatesOrphanNodes: !Equals [!Ref TerminateOrphanNodes, "true"]
  HasRegions: !Not [!Equals [!Join ["", !Ref Regions], ""]]
  HasOptInRegions: !Not [!Equals [!Join ["", !Ref OptInRegions], ""]]
  HasHub: !Not [!Equals [!Ref HubAccountId, ""]]
  Forwards: !Or [!Condition HasRegions, !Condition HasHub]
  HasChannel: !Or [!Not [!Equals [!Ref SlackChannel, ""]], !Not [!Equals [!Ref TeamsChannel, ""]]]
  HasChat: !Or [!Condition HasChannel, !Equals [!Ref CreateChatTopic, "true"]]
  HasEmail: !Not [!Equals [!Ref NotificationEmail, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  CreatesTrail: !Equals [!Ref CreateTrail, "true"]

Resources:
  # ---- Functions ----
  # No Globals, Events or Policies: the other forms of this template turn these two into plain Lambda functions.

  IntakeFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Turns events into jobs. Cannot delete anything.
      CodeUri: ../target/lambda/intake
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 128
      Timeout: 60
      Role: !GetAtt IntakeRole.Arn
      LoggingConfig: {LogGroup: !Ref IntakeLogs}
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt IntakeDeadLetterQueue.Arn}
      Environment:
        Variables:
          JANITOR_TABLE: !Ref Table
          JANITOR_QUEUE_URL: !Ref Queue
          JANITOR_ACCOUNT: !Ref AWS::AccountId
          JANITOR_REGIONS: !Join [",", !Ref Regions]
          JANITOR_SWEEPER_ROLE: !Ref SweeperRole
          JANITOR_DEPLOYMENT: !Ref AWS::StackName

  SweeperFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Takes one look at one job, and removes what is provably dead.
      CodeUri: ../target/lambda/sweeper
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 128
      Timeout: 90
      Role: !GetAtt SweeperRole.Arn
      LoggingConfig: {LogGroup: !Ref SweeperLogs}
      # A job waits by sending itself a message, and Lambda would cut that chain after about 16 hops.
      RecursiveLoop: Allow
      Environment:
        Variables:
          JANITOR_TABLE: !Ref Table
          JANITOR_QUEUE_URL: !Ref Queue
          JANITOR_ACCOUNT: !Ref AWS::AccountId
          JANITOR_REGIONS: !Join [",", !Ref Regions]
          JANITOR_TOPIC_ARN: !Ref Topic
          JANITOR_CHAT_TOPIC_ARN: !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
          JANITOR_HUB_TOPIC_ARN: !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
          JANITOR_HUB_CHAT_TOPIC_ARN: !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]
          JANITOR_TOPIC_NOTICES: !Ref TopicNotices
          JANITOR_CHAT_NOTICES: !Ref ChatNotices
          JANITOR_MODE: !Ref Mode
          JANITOR_STACK_NAME_PATTERN: !Join ["", !Split [" ", !Ref StackNamePattern]]
          JANITOR_CLUSTER_NAME_PATTERN: !Join ["", !Split [" ", !Ref ClusterNamePattern]]
          JANITOR_ROLE_NAME_PATTERN: !Join ["", !Split [" ", !Ref RoleNamePattern]]
          JANITOR_RETRY: !Ref Retry
          JANITOR_TERMINATE_ORPHAN_NODES: !Ref TerminateOrphanNodes
          JANITOR_REMOVE_UNOWNED_INTERFACES: !Ref RemoveUnownedInterfaces
          JANITOR_DEPLOYMENT: !Ref AWS::StackName

  SweeperSource:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref SweeperFunction
      EventSourceArn: !GetAtt Queue.Arn
      BatchSize: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: {MaximumConcurrency: 5}

  # The log groups outlive the stack. Their names are generated, so that a later install does not collide with them.
  IntakeLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  SweeperLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # ---- Rights ----

  IntakeRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrustLambda
            Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: intake
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IntakeLogs.Arn
              - Sid: OpenJobs
                Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Sid: SendJobsAndDeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt Queue.Arn, !GetAtt IntakeDeadLetterQueue.Arn]
              - Sid: FindStacks
                Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:ListStackResources, cloudformation:ListStacks]
                Resource: "*"
              # IAM is left out because it is global: its calls go to one region, which need not be covered.
              - &coveredRegionsOnly
                Sid: NeverLeaveCoveredRegions
                Effect: Deny
                NotAction: iam:*
                Resource: "*"
                Condition:
                  StringNotEquals:
                    aws:RequestedRegion: !If
                      - HasRegions
                      - !Split [",", !Join [",", [!Ref AWS::Region, !Join [",", !Ref Regions]]]]
                      - [!Ref AWS::Region]

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrustLambda
            Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      # Every right to change the account is in these two policies.
      ManagedPolicyArns: !If [Fixes, [!Ref SweepPolicy, !If [Retries, !Ref RetryPolicy, !Ref AWS::NoValue]], !Ref AWS::NoValue]
      Policies:
        - PolicyName: plumbing
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweeperLogs.Arn
              - Sid: KeepJobs
                Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Sid: UseQueue
                Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                  - sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Sid: SendNotices
                Effect: Allow
                Action: sns:Publish
                Resource:
                  - !Ref Topic
                  - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
                  - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
                  - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]
              - !If
                - HasHub
                - Sid: EncryptNoticesForHub
                  Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:${HubAccountId}:key/*
                  Condition:
                    StringEquals: {kms:ViaService: !Sub "sns.${AWS::Region}.amazonaws.com"}
                - !Ref AWS::NoValue
              - Sid: AnnounceOutcomes
                Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
                Condition:
                  ForAllValues:StringEquals: {events:source: eks-janitor, events:detail-type: Cleanup Finished}
        # Apart, because the key's ARN is the only one that a Terraform plan cannot know, and it would hide the rest.
        - PolicyName: encryption
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: EncryptNotices
                Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !GetAtt TopicKey.Arn
        - PolicyName: reads
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadAccount
                Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeTags
                  - cloudformation:DescribeStackResources
                  - cloudformation:DescribeStacks
                  - cloudformation:GetTemplate
                  - cloudformation:ListStackResources
                  - cloudformation:ListStacks
                  - ec2:DescribeAddresses
                  - ec2:DescribeEgressOnlyInternetGateways
                  - ec2:DescribeInstanceAttribute
                  - ec2:DescribeInstances
                  - ec2:DescribeInternetGateways
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribeNatGateways
                  - ec2:DescribeNetworkAcls
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribePlacementGroups
                  - ec2:DescribeRouteTables
                  - ec2:DescribeSecurityGroupRules
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSnapshots
                  - ec2:DescribeSubnets
                  - ec2:DescribeTags
                  - ec2:DescribeTransitGatewayVpcAttachments
                  - ec2:DescribeVolumes
                  - ec2:DescribeVpcEndpoints
                  - ec2:DescribeVpcPeeringConnections
                  - ec2:DescribeVpcs
                  - ec2:DescribeVpnGateways
                  - eks:DescribeAccessEntry
                  - eks:DescribeAddon
                  - eks:DescribeCluster
                  - eks:DescribeFargateProfile
                  - eks:DescribeNodegroup
                  - eks:ListCapabilities
                  - eks:ListClusters
                  - eks:ListFargateProfiles
                  - eks:ListNodegroups
                  - elasticloadbalancing:DescribeInstanceHealth
                  - elasticloadbalancing:DescribeListeners
                  - elasticloadbalancing:DescribeLoadBalancerAttributes
                  - elasticloadbalancing:DescribeLoadBalancers
                  - elasticloadbalancing:DescribeRules
                  - elasticloadbalancing:DescribeTags
                  - elasticloadbalancing:DescribeTargetGroups
                  - elasticloadbalancing:DescribeTargetHealth
                  - iam:GetInstanceProfile
                  - iam:GetOpenIDConnectProvider
                  - iam:GetRole
                  - iam:ListAttachedRolePolicies
                  - iam:ListInstanceProfiles
                  - iam:ListInstanceProfilesForRole
                  - iam:ListOpenIDConnectProviders
                  - iam:ListRolePolicies
                  - lambda:ListTags
                  - logs:DescribeLogGroups
                  - rds:DescribeDBInstances
                  - tag:GetResources
                Resource: "*"
        - PolicyName: guardrails
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Changes only: kept things must stay readable, and this stack must work if it is tagged itself.
              - Sid: NeverChangeWhatIsKept
                Effect: Deny
                Action:
                  - autoscaling:Delete*
                  - autoscaling:Update*
                  - cloudformation:Delete*
                  - ec2:Create*
                  - ec2:Delete*
                  - ec2:Detach*
                  - ec2:Disassociate*
                  - ec2:Release*
                  - ec2:Revoke*
                  - ec2:Terminate*
                  - eks:Delete*
                  - elasticloadbalancing:Delete*
                  - iam:Delete*
                  - iam:Detach*
                  - iam:Remove*
                  - iam:Tag*
                  - iam:Untag*
                Resource: "*"
                Condition:
                  "Null": {aws:ResourceTag/eks-janitor/keep: "false"}
              - *coveredRegionsOnly

  SweepPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Fixes
    Properties:
      Description: What the eks-janitor sweeper may change by its own calls.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Old CNI leaks have no tags, and IAM has no key for an interface's description or status.
          - Sid: DeleteInterfaces
            Effect: Allow
            Action: ec2:DeleteNetworkInterface
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*
          - Sid: DetachInterfaces
            Effect: Allow
            Action: ec2:DetachNetworkInterface
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*
          # k8s-elb-* groups have no fixed tag key, and a rule that names a doomed group can be in any group.
          - Sid: DeleteGroupsAndRules
            Effect: Allow
            Action: [ec2:DeleteSecurityGroup, ec2:RevokeSecurityGroupEgress, ec2:RevokeSecurityGroupIngress]
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:security-group/*
          - Sid: DeleteGuardDutyEndpoints
            Effect: Allow
            Action: ec2:DeleteVpcEndpoints
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:vpc-endpoint/*
            Condition:
              "Null": {aws:ResourceTag/GuardDutyManaged: "false"}
          # One statement per tag key, because the conditions of a statement must all hold.
          - Sid: DeleteServiceBalancers
            Effect: Allow
            Action: [elasticloadbalancing:DeleteLoadBalancer, elasticloadbalancing:DeleteTargetGroup]
            Resource: !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:*
            Condition:
              "Null": {aws:ResourceTag/kubernetes.io/service-name: "false"}
          - Sid: DeleteIngressBalancers
            Effect: Allow
            Action: [elasticloadbalancing:DeleteLoadBalancer, elasticloadbalancing:DeleteTargetGroup]
            Resource: !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:*
            Condition:
              "Null": {aws:ResourceTag/kubernetes.io/ingress-name: "false"}
          - Sid: DeleteControllerBalancers
            Effect: Allow
            Action: [elasticloadbalancing:DeleteLoadBalancer, elasticloadbalancing:DeleteTargetGroup]
            Resource: !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:*
            Condition:
              "Null": {aws:ResourceTag/elbv2.k8s.aws/cluster: "false"}
          - Sid: DeleteControllerV1Balancers
            Effect: Allow
            Action: [elasticloadbalancing:DeleteLoadBalancer, elasticloadbalancing:DeleteTargetGroup]
            Resource: !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:*
            Condition:
              "Null": {aws:ResourceTag/ingress.k8s.aws/cluster: "false"}
          - Sid: DeleteAutoModeBalancers
            Effect: Allow
            Action: [elasticloadbalancing:DeleteLoadBalancer, elasticloadbalancing:DeleteTargetGroup]
            Resource: !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:*
            Condition:
              "Null": {aws:ResourceTag/eks:eks-cluster-name: "false"}
          - !If
            - TerminatesOrphanNodes
            - Sid: TerminateKarpenterNodes
              Effect: Allow
              Action: ec2:TerminateInstances
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              Condition:
                "Null": {aws:ResourceTag/karpenter.sh/nodepool: "false"}
            - !Ref AWS::NoValue
          - !If
            - TerminatesOrphanNodes
            - Sid: TerminateKarpenterAlphaNodes
              Effect: Allow
              Action: ec2:TerminateInstances
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              Condition:
                "Null": {aws:ResourceTag/karpenter.sh/provisioner-name: "false"}
            - !Ref AWS::NoValue
          # Join and Split turn a list of names into a list of ARNs. Join's delimiter must be a literal, so these ARNs
          # cannot name the account, and a condition does.
          - Sid: DetachNodeRolePolicies
            Effect: Allow
            Action: iam:DetachRolePolicy
            Resource: !Split
              - ","
              - !Sub
                - arn:*:iam::*:role/${Names},arn:*:iam::*:role/*/${NamesUnderPaths}
                - Names: !Join [",arn:*:iam::*:role/", !Split [",", !Join ["", !Split [" ", !Ref RoleNamePattern]]]]
                  NamesUnderPaths: !Join [",arn:*:iam::*:role/*/", !Split [",", !Join ["", !Split [" ", !Ref RoleNamePattern]]]]
            Condition:
              StringEqualsIfExists: {aws:ResourceAccount: !Ref AWS::AccountId}
          # IAM checks this call against the profile, whose name says nothing about the role.
          - Sid: EmptyInstanceProfiles
            Effect: Allow
            Action: iam:RemoveRoleFromInstanceProfile
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*
          - !If
            - Retries
            - Sid: RetryNodegroups
              Effect: Allow
              Action: eks:DeleteNodegroup
              Resource: !Split
                - ","
                - !Sub
                  - arn:*:eks:*:*:nodegroup/${Names}/*/*
                  - Names: !Join ["/*/*,arn:*:eks:*:*:nodegroup/", !Split [",", !Join ["", !Split [" ", !Ref ClusterNamePattern]]]]
              Condition:
                StringEqualsIfExists: {aws:ResourceAccount: !Ref AWS::AccountId}
            - !Ref AWS::NoValue
          - !If
            - Retries
            - Sid: RetryStacks
              Effect: Allow
              Action: cloudformation:DeleteStack
              # DeleteStack borrows a stack's service role, so by default only eksctl's stacks are retried.
              Resource: !If
                - HasStackNamePattern
                - !Split
                  - ","
                  - !Sub
                    - arn:*:cloudformation:*:*:stack/${Names}/*
                    - Names: !Join ["/*,arn:*:cloudformation:*:*:stack/", !Split [",", !Join ["", !Split [" ", !Ref StackNamePattern]]]]
                - ["arn:*:cloudformation:*:*:stack/eksctl-*/*"]
              Condition:
                StringEqualsIfExists: {aws:ResourceAccount: !Ref AWS::AccountId}
            - !Ref AWS::NoValue

  RetryPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Retries
    Properties:
      Description: What CloudFormation may do with the eks-janitor sweeper's rights, in a stack that has no service role.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # The rights that the delete handlers declare, less those that IAM's reference does not have.
          - Sid: DeleteStackContentsViaCloudFormation
            Effect: Allow
            Action:
              - autoscaling:DeleteAutoScalingGroup
              - autoscaling:UpdateAutoScalingGroup
              - ec2:CreateTags
              - ec2:DeleteEgressOnlyInternetGateway
              - ec2:DeleteInternetGateway
              - ec2:DeleteLaunchTemplate
              - ec2:DeleteNatGateway
              - ec2:DeletePlacementGroup
              - ec2:DeleteRoute
              - ec2:DeleteRouteTable
              - ec2:DeleteSecurityGroup
              - ec2:DeleteSubnet
              - ec2:DeleteTags
              - ec2:DeleteTransitGatewayVpcAttachment
              - ec2:DeleteVpc
              - ec2:DeleteVpcEndpoints
              - ec2:DetachInternetGateway
              - ec2:DetachVpnGateway
              - ec2:DisassociateAddress
              - ec2:DisassociateRouteTable
              - ec2:DisassociateSubnetCidrBlock
              - ec2:DisassociateVpcCidrBlock
              - ec2:ReleaseAddress
              - ec2:RevokeSecurityGroupEgress
              - ec2:RevokeSecurityGroupIngress
              - eks:DeleteAccessEntry
              - iam:DeleteGroupPolicy
              - iam:DeleteInstanceProfile
              - iam:DeleteRole
              - iam:DeleteRolePolicy
              - iam:DeleteUserPolicy
              - iam:DetachRolePolicy
              - iam:RemoveRoleFromInstanceProfile
              - iam:TagRole
              - iam:UntagRole
              - vpce:AllowMultiRegion
            Resource: "*"
            Condition:
              ForAnyValue:StringEquals: {aws:CalledVia: cloudformation.amazonaws.com}
          # A stack's nodegroups need no statement here: RetryNodegroups covers them.
          - Sid: DeleteClustersViaCloudFormation
            Effect: Allow
            Action: eks:DeleteCluster
            Resource: !Split
              - ","
              - !Sub
                - arn:*:eks:*:*:cluster/${Names}
                - Names: !Join [",arn:*:eks:*:*:cluster/", !Split [",", !Join ["", !Split [" ", !Ref ClusterNamePattern]]]]
            Condition:
              ForAnyValue:StringEquals: {aws:CalledVia: cloudformation.amazonaws.com}
              StringEqualsIfExists: {aws:ResourceAccount: !Ref AWS::AccountId}
          # CloudFormation names nested stacks, so they may fall outside the pattern that their root matches.
          - Sid: DeleteNestedStacksViaCloudFormation
            Effect: Allow
            Action: cloudformation:DeleteStack
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
            Condition:
              ForAnyValue:StringEquals: {aws:CalledVia: cloudformation.amazonaws.com}
          - Sid: ReadStackContentsViaCloudFormation
            Effect: Allow
            Action:
              - autoscaling:Describe*
              - ec2:DescribeAddresses
              - ec2:DescribeLaunchTemplates
              - ec2:DescribeNatGateways
              - ec2:DescribePlacementGroups
              - eks:DescribeAccessEntry
            Resource: "*"
            Condition:
              ForAnyValue:StringEquals: {aws:CalledVia: cloudformation.amazonaws.com}

  # ---- Jobs ----

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # The queues use SQS's own encryption, because EventBridge cannot deliver through the aws/sqs key.
  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 345600
      VisibilityTimeout: 540 # Six times the sweeper's timeout, as Lambda advises.
      RedrivePolicy: {deadLetterTargetArn: !GetAtt SweeperDeadLetterQueue.Arn, maxReceiveCount: 8}

  SweeperDeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  IntakeDeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Queue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  SweeperDeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref SweeperDeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt SweeperDeadLetterQueue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  IntakeDeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref IntakeDeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt IntakeDeadLetterQueue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}
          - Sid: TakeUndeliveredEvents
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt IntakeDeadLetterQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt StackFailedRule.Arn
                  - !GetAtt ResourceDeletingRule.Arn
                  - !GetAtt EksDeletingRule.Arn
                  - !GetAtt DeleteRefusedRule.Arn
                  - !GetAtt RequestRule.Arn
                  - !GetAtt PatrolRule.Arn
                  - !If [HasRegions, !GetAtt ForwardedRule.Arn, !Ref AWS::NoValue]

  # ---- Notices ----

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: eks-janitor
      KmsMasterKeyId: !Ref TopicKey

  # CloudWatch cannot publish through the aws/sns key, whose policy cannot be changed.
  TopicKey:
    Type: AWS::KMS::Key
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: Encrypts eks-janitor's notices and alarms.
      EnableKeyRotation: true
      PendingWindowInDays: 7
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Sid: DeferToIam
            Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"
          - Sid: EncryptAlarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: [kms:Decrypt, "kms:GenerateDataKey*"]
            Resource: "*"
            Condition:
              StringEqualsIfExists: {aws:SourceAccount: !Ref AWS::AccountId}

  TopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref Topic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sns:Publish
            Resource: !Ref Topic
            Condition:
              Bool: {aws:SecureTransport: "false"}
          - Sid: TakeAlarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

  EmailSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref Topic
      Protocol: email
      Endpoint: !Ref NotificationEmail

  # ---- Chat ----

  # Amazon Q Developer shows only its own JSON format, which the other topic's subscribers must not get.
  ChatTopic:
    Type: AWS::SNS::Topic
    Condition: HasChat
    Properties:
      KmsMasterKeyId: !Ref TopicKey

  ChatTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Condition: HasChat
    Properties:
      Topics: [!Ref ChatTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sns:Publish
            Resource: !Ref ChatTopic
            Condition:
              Bool: {aws:SecureTransport: "false"}
          - Sid: TakeAlarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref ChatTopic
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

  # A channel must have a role. This one has no rights, so nobody can run a command from the channel.
  ChatRole:
    Type: AWS::IAM::Role
    Condition: HasChannel
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrustChat
            Effect: Allow
            Principal: {Service: chatbot.amazonaws.com}
            Action: sts:AssumeRole

  Channels:
    Type: AWS::CloudFormation::Stack
    Condition: HasChannel
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      TemplateURL: channels.yaml
      Parameters:
        SlackChannel: !Ref SlackChannel
        SlackName: !Sub ${AWS::StackName}-slack
        TeamsChannel: !Ref TeamsChannel
        TeamsName: !Sub ${AWS::StackName}-teams
        RoleArn: !GetAtt ChatRole.Arn
        TopicArn: !Ref ChatTopic

  # ---- Triggers ----
  # Forwarder repeats these patterns for the other regions, and a test holds the two copies equal.

  StackFailedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A stack failed to delete.
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Stack Status Change]
        detail:
          status-details:
            status: [DELETE_FAILED]
      Targets:
        - Id: intake
          Arn: !GetAtt IntakeFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt IntakeDeadLetterQueue.Arn}

  StackFailedPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref IntakeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt StackFailedRule.Arn

  ResourceDeletingRule:
    Type: AWS::Events::Rule
    Properties:
      Description: CloudFormation began to delete a cluster, or a resource that leftovers can hold.
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Resource Status Change]
        detail:
          resource-type:
            - AWS::EC2::SecurityGroup
            - AWS::EC2::Subnet
            - AWS::EC2::VPC
            - AWS::EC2::VPCGatewayAttachment
            - AWS::EKS::Cluster
            - AWS::EKS::Nodegroup
            - Custom::AWSCDK-EKS-Cluster
          status-details:
            status: [DELETE_IN_PROGRESS]
      Targets:
        - Id: intake
          Arn: !GetAtt IntakeFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt IntakeDeadLetterQueue.Arn}

  ResourceDeletingPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref IntakeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ResourceDeletingRule.Arn

  EksDeletingRule:
    Type: AWS::Events::Rule
    Properties:
      Description: EKS began to delete a cluster or a nodegroup, or refused to delete a cluster that is in use.
      EventPattern:
        source: [aws.eks]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          $or:
            - eventName: [DeleteCluster, DeleteNodegroup]
              errorCode: [{exists: false}]
            - eventName: [DeleteCluster]
              errorCode: [ResourceInUseException]
              userIdentity:
                invokedBy:
                  - exists: false
                  - anything-but: [cloudformation.amazonaws.com]
      Targets:
        - Id: intake
          Arn: !GetAtt IntakeFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt IntakeDeadLetterQueue.Arn}

  EksDeletingPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref IntakeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt EksDeletingRule.Arn

  DeleteRefusedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: EC2 refused a deletion because something depends on the resource.
      EventPattern:
        source: [aws.ec2]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventName: [DeleteSecurityGroup, DeleteSubnet, DeleteVpc, DetachInternetGateway]
          errorCode: [Client.DependencyViolation, DependencyViolation]
          userIdentity:
            invokedBy:
              - exists: false
              - anything-but: [cloudformation.amazonaws.com, eks.amazonaws.com]
      Targets:
        - Id: intake
          Arn: !GetAtt IntakeFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt IntakeDeadLetterQueue.Arn}

  DeleteRefusedPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref IntakeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt DeleteRefusedRule.Arn

  RequestRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Somebody asked for a cleanup.
      EventPattern:
        source: [eks-janitor]
        detail-type: [Cleanup Requested]
      Targets:
        - Id: intake
          Arn: !GetAtt IntakeFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt IntakeDeadLetterQueue.Arn}

  RequestPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref IntakeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt RequestRule.Arn

  PatrolRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Looks for failed stacks whose events were lost.
      ScheduleExpression: rate(1 hour)
      Targets:
        - Id: intake
          Arn: !GetAtt IntakeFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt IntakeDeadLetterQueue.Arn}

  PatrolPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref IntakeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt PatrolRule.Arn

  # ---- Other regions ----

  # A bus of its own keeps other regions' events away from the account's other rules.
  ForwardedEventBus:
    Type: AWS::Events::EventBus
    Condition: HasRegions
    Properties:
      Name: !Sub ${AWS::StackName}-forwarded

  ForwardedRule:
    Type: AWS::Events::Rule
    Condition: HasRegions
    Properties:
      Description: Takes the events that the other regions forward.
      EventBusName: !Ref ForwardedEventBus
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: !Ref Regions
        source: [aws.cloudformation, aws.ec2, aws.eks, eks-janitor]
      Targets:
        - Id: intake
          Arn: !GetAtt IntakeFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt IntakeDeadLetterQueue.Arn}

  ForwardedPermission:
    Type: AWS::Lambda::Permission
    Condition: HasRegions
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref IntakeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ForwardedRule.Arn

  ForwarderRole:
    Type: AWS::IAM::Role
    Condition: HasRegions
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrustEventBridge
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ForwardEvents
                Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt ForwardedEventBus.Arn

  StackSetAdministrationRole:
    Type: AWS::IAM::Role
    Condition: HasRegions
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrustStackSets
            Effect: Allow
            Principal:
              Service: !If
                - HasOptInRegions
                - !Split
                  - ","
                  - !Sub
                    - cloudformation.amazonaws.com,cloudformation.${Names}.amazonaws.com
                    - Names: !Join [".amazonaws.com,cloudformation.", !Ref OptInRegions]
                - cloudformation.amazonaws.com
            Action: sts:AssumeRole
            Condition:
              StringEqualsIfExists: {aws:SourceAccount: !Ref AWS::AccountId}

  # Apart from its role, because the two StackSet roles name each other.
  StackSetAdministrationPolicy:
    Type: AWS::IAM::Policy
    Condition: HasRegions
    Properties:
      PolicyName: administer
      Roles: [!Ref StackSetAdministrationRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: AssumeExecutionRole
            Effect: Allow
            Action: sts:AssumeRole
            Resource: !GetAtt StackSetExecutionRole.Arn

  StackSetExecutionRole:
    Type: AWS::IAM::Role
    Condition: HasRegions
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrustAdministrationRole
            Effect: Allow
            Principal: {AWS: !GetAtt StackSetAdministrationRole.Arn}
            Action: sts:AssumeRole
      # Not confined to Regions: an update must still be able to clean up a region that was just taken off the list.
      Policies:
        - PolicyName: execute
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ManageForwarderStacks
                Effect: Allow
                Action: cloudformation:*
                Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/StackSet-${AWS::StackName}-forwarder-*
              # StackSets makes these calls without naming a stack.
              - Sid: FindStacks
                Effect: Allow
                Action:
                  - cloudformation:DescribeStackDriftDetectionStatus
                  - cloudformation:DescribeStacks
                  - cloudformation:ListStacks
                Resource: "*"
              - Sid: ManageForwarderRules
                Effect: Allow
                Action:
                  - events:DeleteRule
                  - events:DescribeRule
                  - events:ListTagsForResource
                  - events:ListTargetsByRule
                  - events:PutRule
                  - events:PutTargets
                  - events:RemoveTargets
                  - events:TagResource
                  - events:UntagResource
                Resource: !Sub
                  - arn:${AWS::Partition}:events:*:${AWS::AccountId}:rule/eks-janitor-${InstallId}-*
                  - InstallId: !Select [2, !Split ["/", !Ref AWS::StackId]]
              - Sid: ManageForwarderAlarms
                Effect: Allow
                Action: ["cloudwatch:*", "sns:*", "sqs:*"]
                Resource:
                  - !Sub
                    - arn:${AWS::Partition}:cloudwatch:*:${AWS::AccountId}:alarm:eks-janitor-${InstallId}-*
                    - InstallId: !Select [2, !Split ["/", !Ref AWS::StackId]]
                  - !Sub
                    - arn:${AWS::Partition}:sns:*:${AWS::AccountId}:eks-janitor-${InstallId}-*
                    - InstallId: !Select [2, !Split ["/", !Ref AWS::StackId]]
                  - !Sub
                    - arn:${AWS::Partition}:sqs:*:${AWS::AccountId}:eks-janitor-${InstallId}-*
                    - InstallId: !Select [2, !Split ["/", !Ref AWS::StackId]]
              - Sid: PassForwarderRole
                Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt ForwarderRole.Arn

  Forwarder:
    Type: AWS::CloudFormation::StackSet
    Condition: HasRegions
    DependsOn: [StackSetAdministrationPolicy, ForwardingDeadLetterQueuePolicy]
    Properties:
      StackSetName: !Sub ${AWS::StackName}-forwarder
      Description: Forwards deletion events to eks-janitor.
      PermissionModel: SELF_MANAGED
      AdministrationRoleARN: !GetAtt StackSetAdministrationRole.Arn
      ExecutionRoleName: !Ref StackSetExecutionRole
      OperationPreferences: {RegionConcurrencyType: PARALLEL}
      StackInstancesGroup:
        - DeploymentTargets: {Accounts: [!Ref AWS::AccountId]}
          Regions: !Ref Regions
      Parameters:
        - {ParameterKey: BusArn, ParameterValue: !GetAtt ForwardedEventBus.Arn}
        - {ParameterKey: RoleArn, ParameterValue: !GetAtt ForwarderRole.Arn}
        - {ParameterKey: HomeQueueArn, ParameterValue: !GetAtt ForwardingDeadLetterQueue.Arn}
        - {ParameterKey: InstallId, ParameterValue: !Select [2, !Split ["/", !Ref AWS::StackId]]}
      TemplateBody: |
        AWSTemplateFormatVersion: "2010-09-09"
        Description: Forwards deletion events to eks-janitor.
        Parameters:
          BusArn: {Type: String}
          RoleArn: {Type: String}
          HomeQueueArn: {Type: String}
          InstallId: {Type: String}
        Resources:
          StackFailedRule:
            Type: AWS::Events::Rule
            Properties:
              Name: {"Fn::Sub": "eks-janitor-${InstallId}-stack"}
              EventPattern:
                source: [aws.cloudformation]
                detail-type: [CloudFormation Stack Status Change]
                detail:
                  status-details:
                    status: [DELETE_FAILED]
              Targets:
                - Id: home
                  Arn: {Ref: BusArn}
                  RoleArn: {Ref: RoleArn}
                  DeadLetterConfig: {Arn: {"Fn::GetAtt": [DeadLetterQueue, Arn]}}
          ResourceDeletingRule:
            Type: AWS::Events::Rule
            Properties:
              Name: {"Fn::Sub": "eks-janitor-${InstallId}-resource"}
              EventPattern:
                source: [aws.cloudformation]
                detail-type: [CloudFormation Resource Status Change]
                detail:
                  resource-type:
                    - AWS::EC2::SecurityGroup
                    - AWS::EC2::Subnet
                    - AWS::EC2::VPC
                    - AWS::EC2::VPCGatewayAttachment
                    - AWS::EKS::Cluster
                    - AWS::EKS::Nodegroup
                    - Custom::AWSCDK-EKS-Cluster
                  status-details:
                    status: [DELETE_IN_PROGRESS]
              Targets:
                - Id: home
                  Arn: {Ref: BusArn}
                  RoleArn: {Ref: RoleArn}
                  DeadLetterConfig: {Arn: {"Fn::GetAtt": [DeadLetterQueue, Arn]}}
          EksDeletingRule:
            Type: AWS::Events::Rule
            Properties:
              Name: {"Fn::Sub": "eks-janitor-${InstallId}-eks"}
              EventPattern:
                source: [aws.eks]
                detail-type: [AWS API Call via CloudTrail]
                detail:
                  $or:
                    - eventName: [DeleteCluster, DeleteNodegroup]
                      errorCode: [{exists: false}]
                    - eventName: [DeleteCluster]
                      errorCode: [ResourceInUseException]
                      userIdentity:
                        invokedBy:
                          - exists: false
                          - anything-but: [cloudformation.amazonaws.com]
              Targets:
                - Id: home
                  Arn: {Ref: BusArn}
                  RoleArn: {Ref: RoleArn}
                  DeadLetterConfig: {Arn: {"Fn::GetAtt": [DeadLetterQueue, Arn]}}
          DeleteRefusedRule:
            Type: AWS::Events::Rule
            Properties:
              Name: {"Fn::Sub": "eks-janitor-${InstallId}-ec2"}
              EventPattern:
                source: [aws.ec2]
                detail-type: [AWS API Call via CloudTrail]
                detail:
                  eventName: [DeleteSecurityGroup, DeleteSubnet, DeleteVpc, DetachInternetGateway]
                  errorCode: [Client.DependencyViolation, DependencyViolation]
                  userIdentity:
                    invokedBy:
                      - exists: false
                      - anything-but: [cloudformation.amazonaws.com, eks.amazonaws.com]
              Targets:
                - Id: home
                  Arn: {Ref: BusArn}
                  RoleArn: {Ref: RoleArn}
                  DeadLetterConfig: {Arn: {"Fn::GetAtt": [DeadLetterQueue, Arn]}}
          RequestRule:
            Type: AWS::Events::Rule
            Properties:
              Name: {"Fn::Sub": "eks-janitor-${InstallId}-request"}
              EventPattern:
                source: [eks-janitor]
                detail-type: [Cleanup Requested]
              Targets:
                - Id: home
                  Arn: {Ref: BusArn}
                  RoleArn: {Ref: RoleArn}
                  DeadLetterConfig: {Arn: {"Fn::GetAtt": [DeadLetterQueue, Arn]}}
          DeadLetterQueue:
            Type: AWS::SQS::Queue
            DeletionPolicy: Delete
            UpdateReplacePolicy: Delete
            Properties:
              QueueName: {"Fn::Sub": "eks-janitor-${InstallId}-dead-letters"}
              SqsManagedSseEnabled: true
              MessageRetentionPeriod: 1209600
          DeadLetterQueuePolicy:
            Type: AWS::SQS::QueuePolicy
            Properties:
              Queues: [{Ref: DeadLetterQueue}]
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Sid: RequireTls
                    Effect: Deny
                    Principal: "*"
                    Action: sqs:*
                    Resource: {"Fn::GetAtt": [DeadLetterQueue, Arn]}
                    Condition:
                      Bool: {aws:SecureTransport: "false"}
                  - Sid: TakeUndeliveredEvents
                    Effect: Allow
                    Principal: {Service: events.amazonaws.com}
                    Action: sqs:SendMessage
                    Resource: {"Fn::GetAtt": [DeadLetterQueue, Arn]}
                    Condition:
                      ArnLike:
                        aws:SourceArn:
                          Fn::Sub: arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/eks-janitor-${InstallId}-*
          DeadLettersAlarm:
            Type: AWS::CloudWatch::Alarm
            Properties:
              AlarmName: {"Fn::Sub": "eks-janitor-${InstallId}-dead-letters"}
              AlarmDescription: An event of this region did not reach eks-janitor. It is in the queue of this name.
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: {"Fn::GetAtt": [DeadLetterQueue, QueueName]}}]
              Statistic: Maximum
              Period: 300
              EvaluationPeriods: 1
              ComparisonOperator: GreaterThanOrEqualToThreshold
              Threshold: 1
              TreatMissingData: notBreaching
              AlarmActions: [{Ref: AlarmTopic}]
          # An alarm can notify only its own region, and the rules' way home is the thing that is broken. So it
          # goes by SNS to a queue at home, which has an alarm too. It holds nothing secret, and so has no key.
          AlarmTopic:
            Type: AWS::SNS::Topic
            Properties:
              TopicName: {"Fn::Sub": "eks-janitor-${InstallId}-alarms"}
          AlarmSubscription:
            Type: AWS::SNS::Subscription
            Properties:
              TopicArn: {Ref: AlarmTopic}
              Protocol: sqs
              Endpoint: {Ref: HomeQueueArn}

  # ---- The organisation's hub ----
  # Only events that arise in this region are sent on: EventBridge drops an event at its second hop.

  HubRole:
    Type: AWS::IAM::Role
    Condition: HasHub
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TrustEventBridge
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: report
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReportToHub
                Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${HubAccountId}:event-bus/eks-janitor-hub

  HubReportsRule:
    Type: AWS::Events::Rule
    Condition: HasHub
    Properties:
      Description: Sends each report to the hub.
      EventPattern:
        source: [eks-janitor]
        detail-type: [Cleanup Finished]
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${HubAccountId}:event-bus/eks-janitor-hub
          RoleArn: !GetAtt HubRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetterQueue.Arn}

  HubAlarmsRule:
    Type: AWS::Events::Rule
    Condition: HasHub
    Properties:
      Description: Sends each change of the janitor's alarms to the hub.
      EventPattern:
        source: [aws.cloudwatch]
        detail-type: [CloudWatch Alarm State Change]
        resources:
          - !GetAtt IntakeDeadLettersAlarm.Arn
          - !GetAtt SweeperDeadLettersAlarm.Arn
          - !GetAtt IntakeErrorsAlarm.Arn
          - !GetAtt SweeperErrorsAlarm.Arn
          - !GetAtt LooksFailingAlarm.Arn
          - !GetAtt PatrolFailedAlarm.Arn
          - !GetAtt NoticeFailedAlarm.Arn
          - !GetAtt QueueStalledAlarm.Arn
          - !GetAtt ForwardingFailedAlarm.Arn
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${HubAccountId}:event-bus/eks-janitor-hub
          RoleArn: !GetAtt HubRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetterQueue.Arn}

  # Holds what did not reach the hub, and the other regions' alarms.
  ForwardingDeadLetterQueue:
    Type: AWS::SQS::Queue
    Condition: Forwards
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  ForwardingDeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: Forwards
    Properties:
      Queues: [!Ref ForwardingDeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt ForwardingDeadLetterQueue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}
          - !If
            - HasHub
            - Sid: TakeUndeliveredReports
              Effect: Allow
              Principal: {Service: events.amazonaws.com}
              Action: sqs:SendMessage
              Resource: !GetAtt ForwardingDeadLetterQueue.Arn
              Condition:
                ArnEquals: {aws:SourceArn: [!GetAtt HubReportsRule.Arn, !GetAtt HubAlarmsRule.Arn]}
            - !Ref AWS::NoValue
          # The sender is known by its topic, because SNS has another principal in each opt-in region.
          - !If
            - HasRegions
            - Sid: TakeOtherRegionsAlarms
              Effect: Allow
              Principal: "*"
              Action: sqs:SendMessage
              Resource: !GetAtt ForwardingDeadLetterQueue.Arn
              Condition:
                StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
                ArnLike:
                  aws:SourceArn: !Sub
                    - arn:${AWS::Partition}:sns:*:${AWS::AccountId}:eks-janitor-${InstallId}-alarms
                    - InstallId: !Select [2, !Split ["/", !Ref AWS::StackId]]
            - !Ref AWS::NoValue

  # ---- Trail ----

  Trail:
    Type: AWS::CloudTrail::Trail
    Condition: CreatesTrail
    DependsOn: TrailBucketPolicy
    Properties:
      TrailName: !Sub ${AWS::StackName}-trail
      S3BucketName: !Ref TrailBucket
      IsLogging: true
      IsMultiRegionTrail: true
      IncludeGlobalServiceEvents: true
      EnableLogFileValidation: true
      EventSelectors: [{IncludeManagementEvents: true, ReadWriteType: WriteOnly}]

  # Outlives the stack, under a generated name, like the log groups. It outlives a failed first deployment too:
  # CloudTrail writes to it at once, and a rollback would fail on a bucket that is not empty.
  TrailBucket:
    Type: AWS::S3::Bucket
    Condition: CreatesTrail
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules: [{Status: Enabled, ExpirationInDays: !Ref LogRetentionDays}]

  TrailBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: CreatesTrail
    Properties:
      Bucket: !Ref TrailBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt TrailBucket.Arn, !Sub "${TrailBucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}
          - Sid: LetTrailCheckBucket
            Effect: Allow
            Principal: {Service: cloudtrail.amazonaws.com}
            Action: s3:GetBucketAcl
            Resource: !GetAtt TrailBucket.Arn
            Condition:
              StringEquals:
                aws:SourceArn: !Sub arn:${AWS::Partition}:cloudtrail:${AWS::Region}:${AWS::AccountId}:trail/${AWS::StackName}-trail
          - Sid: LetTrailWrite
            Effect: Allow
            Principal: {Service: cloudtrail.amazonaws.com}
            Action: s3:PutObject
            Resource: !Sub ${TrailBucket.Arn}/AWSLogs/${AWS::AccountId}/*
            Condition:
              StringEquals:
                s3:x-amz-acl: bucket-owner-full-control
                aws:SourceArn: !Sub arn:${AWS::Partition}:cloudtrail:${AWS::Region}:${AWS::AccountId}:trail/${AWS::StackName}-trail

  # ---- Health ----

  IntakeDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event never became a job. It is in the intake's dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt IntakeDeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  SweeperDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A job's look failed eight times. Its message is in the sweeper's dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt SweeperDeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  IntakeErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The intake failed, crashed or timed out. Its log has the cause.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref IntakeFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  SweeperErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweeper crashed or timed out. Its log has the cause.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SweeperFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  LooksFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweeper's looks keep failing. Its log has the cause.
      Namespace: EksJanitor
      MetricName: LookFailed
      Dimensions: [{Name: Deployment, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 1800
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  PatrolFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The hourly patrol could not read a region or a stack. The intake's log has the cause.
      Namespace: EksJanitor
      MetricName: PatrolFailed
      Dimensions: [{Name: Deployment, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 7200 # Two patrols, so that a lasting failure is one alarm and not one an hour.
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  NoticeFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A notice did not reach chat or the hub, or its event was refused. The sweeper's log has the cause.
      Namespace: EksJanitor
      MetricName: NoticeFailed
      Dimensions: [{Name: Deployment, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  QueueStalledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A job has waited half an hour for the sweeper, which may be throttled or disconnected.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt Queue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1800
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  ForwardingFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Forwards
    Properties:
      AlarmDescription: Another region's event did not reach the janitor, or a report the hub. Run eks-janitor doctor.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt ForwardingDeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !Ref Topic
        - !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub", !Ref AWS::NoValue]
        - !If [HasHub, !Sub "arn:${AWS::Partition}:sns:${AWS::Region}:${HubAccountId}:eks-janitor-hub-chat", !Ref AWS::NoValue]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region} # Dashboards are global.
      DashboardBody: !Sub
        - |
          {"start": "-P7D", "widgets": [
            {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Health", "alarms": [
              "${Alarm}:${IntakeDeadLettersAlarm}", "${Alarm}:${SweeperDeadLettersAlarm}",
              "${Alarm}:${IntakeErrorsAlarm}", "${Alarm}:${SweeperErrorsAlarm}", "${Alarm}:${LooksFailingAlarm}",
              "${Alarm}:${PatrolFailedAlarm}", "${Alarm}:${NoticeFailedAlarm}", "${Alarm}:${QueueStalledAlarm}"${MoreAlarms}]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Jobs", "region": "${AWS::Region}", "stat": "Sum", "period": 3600, "metrics": [
                ["EksJanitor", "Resolved", "Deployment", "${AWS::StackName}"],
                ["EksJanitor", "Blocked", "Deployment", "${AWS::StackName}"],
                ["EksJanitor", "GaveUp", "Deployment", "${AWS::StackName}"],
                ["EksJanitor", "Retried", "Deployment", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Removed by kind, and kept", "region": "${AWS::Region}", "stat": "Sum", "period": 3600, "metrics": [
                [{"id": "removed", "expression": "SEARCH('{EksJanitor,Deployment,Kind} MetricName=\"Removed\" Deployment=\"${AWS::StackName}\"', 'Sum', 3600)"}],
                ["EksJanitor", "Kept", "Deployment", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Seconds to resolve", "region": "${AWS::Region}", "period": 3600, "metrics": [
                ["EksJanitor", "TimeToResolve", "Deployment", "${AWS::StackName}", {"stat": "p50"}],
                ["EksJanitor", "TimeToResolve", "Deployment", "${AWS::StackName}", {"stat": "Maximum"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Invocations and failures", "region": "${AWS::Region}", "stat": "Sum", "period": 3600, "metrics": [
                ["AWS/Lambda", "Invocations", "FunctionName", "${IntakeFunction}"],
                ["AWS/Lambda", "Invocations", "FunctionName", "${SweeperFunction}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${IntakeFunction}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${SweeperFunction}"],
                ["EksJanitor", "LookFailed", "Deployment", "${AWS::StackName}"],
                ["EksJanitor", "PatrolFailed", "Deployment", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Monthly cost stopped (USD, estimated)", "region": "${AWS::Region}", "stat": "Sum",
              "view": "singleValue", "setPeriodToTimeRange": true, "metrics": [
                ["EksJanitor", "MonthlyCostStopped", "Deployment", "${AWS::StackName}"]]}}]}
        - MoreAlarms: !If [Forwards, !Sub ', "${ForwardingFailedAlarm.Arn}"', ""]
          # moto, on which the installer is tested, cannot get an alarm's Arn.
          Alarm: !Sub arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm

# The eks-janitor command finds the deployment by these keys.
Outputs:
  TableName:
    Description: The table of jobs and their journals.
    Value: !Ref Table
  QueueUrl:
    Description: The sweeper's queue.
    Value: !Ref Queue
  TopicArn:
    Description: The topic for notices and alarms.
    Value: !Ref Topic
  SweeperDeadLetterQueueUrl:
    Description: Messages that the sweeper failed on.
    Value: !Ref SweeperDeadLetterQueue
  IntakeDeadLetterQueueUrl:
    Description: Events that never became a job.
    Value: !Ref IntakeDeadLetterQueue
  IntakeFunctionArn:
    Description: The target of every rule.
    Value: !GetAtt IntakeFunction.Arn
  Mode:
    Description: Whether the janitor fixes or only reports.
    Value: !Ref Mode
  StackNamePattern:
    Description: The stacks that the janitor may help.
    Value: !If [HasStackNamePattern, !Join ["", !Split [" ", !Ref StackNamePattern]], "*"]
  ClusterNamePattern:
    Description: The clusters that the janitor may help.
    Value: !Join ["", !Split [" ", !Ref ClusterNamePattern]]
  RoleNamePattern:
    Description: The node roles that the janitor may change.
    Value: !Join ["", !Split [" ", !Ref RoleNamePattern]]
  OtherRegions:
    Condition: HasRegions
    Description: The other regions that are covered.
    Value: !Join [",", !Ref Regions]
  ForwardedEventBusName:
    Condition: HasRegions
    Description: The bus that the other regions forward to.
    Value: !Ref ForwardedEventBus
  ForwarderStackSetName:
    Condition: HasRegions
    Description: The StackSet that holds the other regions' rules.
    Value: !Sub ${AWS::StackName}-forwarder
  ForwarderPrefix:
    Condition: HasRegions
    Description: How the names of the other regions' rules, queue and alarm begin.
    Value: !Sub
      - eks-janitor-${InstallId}
      - InstallId: !Select [2, !Split ["/", !Ref AWS::StackId]]
  ForwardingDeadLetterQueueUrl:
    Condition: Forwards
    Description: Reports that did not reach the hub, and the other regions' alarms.
    Value: !Ref ForwardingDeadLetterQueue
  ChatTopicArn:
    Condition: HasChat
    Description: The topic for notices in Amazon Q Developer's format, and alarms.
    Value: !Ref ChatTopic
  HubBusArn:
    Condition: HasHub
    Description: The hub's bus, which gets the reports and alarms.
    Value: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${HubAccountId}:event-bus/eks-janitor-hub
