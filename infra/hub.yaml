# The part of the hub that is its own. infra/derive/cloudformation.py adds, from template.yaml, the janitor's
# parameters and the resources for mail and chat, and hands the parameters on to the StackSets.
AWSTemplateFormatVersion: "2010-09-09"
Description: The eks-janitor hub puts a janitor in each account of an organisation, and gathers their notices.

Parameters:
  OrganizationalUnits:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: &unit ^(r-[0-9a-z]{4,32}|ou-[0-9a-z]{4,32}-[0-9a-z]{8,32})?$
    ConstraintDescription: &units must be ids of OUs or of the root separated by commas, such as ou-ab12-cd34ef56
    Description: The OUs whose accounts get a janitor that follows Mode. With no OU, only the hub itself is made.
  FixOrganizationalUnits:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: *unit
    ConstraintDescription: *units
    Description: More OUs, whose accounts get a janitor in fix mode. An account that joins one later follows Mode.
  Mode:
    Type: String
    Default: report
    AllowedValues: [fix, report]
    Description: In report mode a janitor only plans and notifies, and its role has no right to change anything.
  OrganizationId:
    Type: String
    AllowedPattern: ^o-[a-z0-9]{10,32}$
    ConstraintDescription: must be the organisation's id, such as o-ab12cd34ef
    Description: The organisation whose accounts may read the code and send to the hub.
  ManagementAccountId:
    Type: String
    AllowedPattern: ^[0-9]{12}$
    ConstraintDescription: must be an account id of 12 digits
    Description: The organisation's management account. Any other account deploys as a delegated administrator.

Conditions:
  HasUnits: !Not [!Equals [!Join ["", !Ref OrganizationalUnits], ""]]
  HasFixUnits: !Not [!Equals [!Join ["", !Ref FixOrganizationalUnits], ""]]
  HasMembers: !Or [!Condition HasUnits, !Condition HasFixUnits]
  HasForwarders: !And [!Condition HasMembers, !Condition HasRegions]
  IsManagementAccount: !Equals [!Ref ManagementAccountId, !Ref AWS::AccountId]

Resources:
  # ---- Code ----

  # CloudFormation cannot delete a bucket that is not empty, so it outlives the stack, under a generated name.
  CodeBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      # With a KMS key, every account would need a grant on that too.
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      VersioningConfiguration: {Status: Enabled}

  CodeBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref CodeBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt CodeBucket.Arn, !Sub "${CodeBucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}
          - Sid: LetOrganizationRead
            Effect: Allow
            Principal: "*"
            Action: s3:GetObject
            Resource: !Sub ${CodeBucket.Arn}/*
            Condition: &fromOrganization
              StringEquals: {aws:PrincipalOrgID: !Ref OrganizationId}

  # ---- Reports ----
  # The names are fixed, so that a janitor needs only the hub's account id.

  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: eks-janitor-hub
      Policy:
        Version: "2012-10-17"
        Statement:
          - Sid: TakeReportsAndAlarms
            Effect: Allow
            Principal: "*"
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/eks-janitor-hub
            Condition: *fromOrganization

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: eks-janitor-hub
      DisplayName: eks-janitor
      KmsMasterKeyId: !GetAtt TopicKey.Arn

  ChatTopic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: eks-janitor-hub-chat
      KmsMasterKeyId: !GetAtt TopicKey.Arn

  TopicKey:
    Type: AWS::KMS::Key
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: Encrypts the notices and alarms of the organisation's janitors.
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
          - Sid: EncryptNotices
            Effect: Allow
            Principal: {AWS: "*"}
            Action: [kms:Decrypt, "kms:GenerateDataKey*"]
            Resource: "*"
            Condition:
              StringEquals:
                aws:PrincipalOrgID: !Ref OrganizationId
                kms:ViaService: !Sub sns.${AWS::Region}.amazonaws.com
          - Sid: EncryptAlarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: [kms:Decrypt, "kms:GenerateDataKey*"]
            Resource: "*"
            Condition:
              StringEqualsIfExists: {aws:SourceOrgID: !Ref OrganizationId}

  # The derivation gives ChatTopic the same policy.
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
          - Sid: TakeNotices
            Effect: Allow
            Principal: {AWS: "*"}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition: *fromOrganization
          - Sid: TakeAlarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition:
              StringEquals: {aws:SourceOrgID: !Ref OrganizationId}

  # ---- History ----

  # `eks-janitor history --organization` finds this by its name. It goes with the stack, since that name would
  # otherwise block a later install. It keeps a report for as long as a janitor's own table does.
  ReportLog:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: /aws/events/eks-janitor-hub
      RetentionInDays: 90

  # EventBridge takes no role for a log group.
  ReportLogPolicy:
    Type: AWS::Logs::ResourcePolicy
    Properties:
      PolicyName: eks-janitor-hub
      PolicyDocument: !Sub |
        {"Version": "2012-10-17", "Statement": [{
          "Sid": "TakeReports",
          "Effect": "Allow",
          "Principal": {"Service": ["delivery.logs.amazonaws.com", "events.amazonaws.com"]},
          "Action": ["logs:CreateLogStream", "logs:PutLogEvents"],
          "Resource": "${ReportLog.Arn}",
          "Condition": {"StringEqualsIfExists": {"aws:SourceAccount": "${AWS::AccountId}"}}}]}

  # The whole event is kept. Its `account` is set by EventBridge, whereas a sender can write anything in the detail.
  ReportsRule:
    Type: AWS::Events::Rule
    DependsOn: ReportLogPolicy
    Properties:
      Name: eks-janitor-hub-reports
      Description: Keeps every account's reports.
      EventBusName: !Ref Bus
      EventPattern:
        source: [eks-janitor]
        detail-type: [Cleanup Finished]
      Targets:
        # Not the group's Arn attribute, which ends in :* and so names its streams.
        - Id: log
          Arn: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${ReportLog}

  ReportsLostAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: ReportsRule
    Properties:
      AlarmDescription: A report did not reach the hub's log group. Check the CloudWatch Logs resource policy eks-janitor-hub.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions: [{Name: EventBusName, Value: !Ref Bus}, {Name: RuleName, Value: eks-janitor-hub-reports}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic, !Ref ChatTopic]

  # The queries are fixed and their results are tables, so what an account sends is only ever shown as a cell's text.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region} # Dashboards are global.
      DashboardBody: !Sub
        - |
          {"start": "-P90D", "widgets": [
            {"type": "log", "width": 24, "height": 9, "properties": {
              "title": "Stuck now: targets whose latest report leaves something in the way",
              "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReportLog}' | ${NameTargets} | ${Stuck}"}},
            {"type": "log", "width": 8, "height": 9, "properties": {
              "title": "Outcomes by account",
              "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReportLog}' | ${Outcomes}"}},
            {"type": "log", "width": 8, "height": 9, "properties": {
              "title": "Things removed, or that would have been",
              "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReportLog}' | ${NameTargets} | ${Things}"}},
            {"type": "log", "width": 8, "height": 9, "properties": {
              "title": "Monthly cost stopped, and billed when last reported (USD, estimated)",
              "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReportLog}' | ${NameTargets} | ${Money}"}}]}
        # A target has an id, or a name, or as a nodegroup both a cluster and a name. A cluster's name is reused
        # from one VPC to the next.
        - NameTargets: >-
            fields concat(detail.region, ' ', detail.target.kind, ' ',
            coalesce(detail.target.id, detail.target.name, concat(detail.target.id.cluster, '/', detail.target.id.name)),
            ' ', coalesce(detail.target.vpc, '')) as target
          # In report mode every outcome is `planned`, so there the counts say whether anything is in the way.
          Stuck: >-
            fields detail.counts.wouldRemove + detail.counts.waiting + detail.counts.kept
            + ispresent(detail.stillFailed) as found
            | stats latest(detail.outcome) as outcome, latest(found) as inTheWay, latest(detail.finishedAt) as reported,
            latest(detail.headline) as headline by account, target
            | filter outcome in ['blocked', 'gave-up'] or (outcome = 'planned' and inTheWay > 0)
            | sort reported desc
          Outcomes: >-
            stats count(*) as reports by account, detail.outcome
            | sort account asc
          # A removal is reported once, but a plan and a bill are repeated in each report on the same target.
          Things: >-
            stats sum(detail.counts.removed) as targetRemoved,
            latest(detail.counts.wouldRemove) as targetWouldRemove by account, target
            | stats sum(targetRemoved) as removed, sum(targetWouldRemove) as wouldRemove by account
            | sort account asc
          # Logs Insights finds only an event's first 200 fields by itself, and the cost comes after the items.
          Money: >-
            fields jsonParse(@message) as event
            | fields coalesce(event.detail.monthlyCost.stoppedUsd, 0) as stopped,
            coalesce(event.detail.monthlyCost.billedUsd, 0) as billed
            | stats sum(stopped) as targetStopped, latest(billed) as targetBilled by account, target
            | stats sum(targetStopped) as stoppedUsd, sum(targetBilled) as billedUsd by account
            | sort account asc

  # ---- The accounts ----

  # The eks-janitor command finds a member's stack by this StackSet's name.
  Members:
    Type: AWS::CloudFormation::StackSet
    Condition: HasMembers
    DependsOn: [CodeBucketPolicy, ReportsRule, TopicPolicy, ChatTopicPolicy]
    Properties:
      StackSetName: eks-janitor-member
      Description: One eks-janitor in each account.
      TemplateURL: !Sub https://${CodeBucket}.s3.${AWS::Region}.${AWS::URLSuffix}/${CodePrefix}member.json
      PermissionModel: SERVICE_MANAGED
      CallAs: &callAs !If [IsManagementAccount, SELF, DELEGATED_ADMIN]
      Capabilities: [CAPABILITY_IAM]
      AutoDeployment: {Enabled: true, RetainStacksOnAccountRemoval: false}
      ManagedExecution: {Active: true}
      # A quarter of the accounts at a time, and no more after the first failure.
      OperationPreferences: &pace
        ConcurrencyMode: SOFT_FAILURE_TOLERANCE
        FailureToleranceCount: 0
        MaxConcurrentPercentage: 25
        RegionConcurrencyType: PARALLEL
      Parameters:
        - {ParameterKey: CodeBucket, ParameterValue: !Ref CodeBucket}
        - {ParameterKey: HubAccountId, ParameterValue: !Ref AWS::AccountId}
      # Both groups override Mode: an override stays until another replaces it, so an OU could not go back to report.
      StackInstancesGroup:
        - !If
          - HasUnits
          - DeploymentTargets: {OrganizationalUnitIds: !Ref OrganizationalUnits}
            Regions: [!Ref AWS::Region]
            ParameterOverrides: [{ParameterKey: Mode, ParameterValue: !Ref Mode}]
          - !Ref AWS::NoValue
        - !If
          - HasFixUnits
          - DeploymentTargets: {OrganizationalUnitIds: !Ref FixOrganizationalUnits}
            Regions: [!Ref AWS::Region]
            ParameterOverrides: [{ParameterKey: Mode, ParameterValue: fix}]
          - !Ref AWS::NoValue

  # A StackSet's template may not hold a StackSet, so the other regions get one of their own.
  Forwarders:
    Type: AWS::CloudFormation::StackSet
    Condition: HasForwarders
    Properties:
      StackSetName: eks-janitor-regions
      Description: Forwards each account's deletion events to its own eks-janitor.
      TemplateURL: !Sub https://${CodeBucket}.s3.${AWS::Region}.${AWS::URLSuffix}/${CodePrefix}member-forwarder.json
      PermissionModel: SERVICE_MANAGED
      CallAs: *callAs
      Capabilities: [CAPABILITY_IAM]
      AutoDeployment:
        Enabled: true
        RetainStacksOnAccountRemoval: false
        DependsOn:
          - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${ManagementAccountId}:stackset/${Members}
      ManagedExecution: {Active: true}
      OperationPreferences: *pace
      Parameters:
        - {ParameterKey: HomeRegion, ParameterValue: !Ref AWS::Region}
      StackInstancesGroup:
        - !If
          - HasUnits
          - DeploymentTargets: {OrganizationalUnitIds: !Ref OrganizationalUnits}
            Regions: !Ref Regions
          - !Ref AWS::NoValue
        - !If
          - HasFixUnits
          - DeploymentTargets: {OrganizationalUnitIds: !Ref FixOrganizationalUnits}
            Regions: !Ref Regions
          - !Ref AWS::NoValue

Outputs:
  CodeBucketName:
    Description: Holds the release, for every account to read.
    Value: !Ref CodeBucket
  BusArn:
    Description: Gets every account's Cleanup Finished events, and the changes of its alarms.
    Value: !GetAtt Bus.Arn
  TopicArn:
    Description: Gets every account's notices, as text, and its alarms.
    Value: !Ref Topic
  ChatTopicArn:
    Description: Gets every account's notices, in Amazon Q Developer's format, and its alarms.
    Value: !Ref ChatTopic
