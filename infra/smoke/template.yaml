AWSTemplateFormatVersion: "2010-09-09"
Description: A throwaway network for the eks-janitor smoke test. Nothing in it is billed.

Resources:
  Vpc:
    Type: AWS::EC2::VPC
    # These two are deleted last, so that the retry also tries its rights on them.
    DependsOn: [Role, LaunchTemplate]
    Properties:
      CidrBlock: 10.255.255.0/28

  Subnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.255.255.0/28

  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Held by the planted interface.
      VpcId: !Ref Vpc

  LaunchTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData: {InstanceType: t3.nano}

  Role:
    Type: AWS::IAM::Role
    Properties:
      Description: Has no rights.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ec2.amazonaws.com}
            Action: sts:AssumeRole

Outputs:
  SubnetId:
    Value: !Ref Subnet
  GroupId:
    Value: !GetAtt Group.GroupId
