use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Tags;
use crate::Time;
use crate::model::{ClusterNameBuf, StackIdBuf};

pub const DELETE_IN_PROGRESS: &str = "DELETE_IN_PROGRESS";
pub const DELETE_FAILED: &str = "DELETE_FAILED";
pub const DELETE_COMPLETE: &str = "DELETE_COMPLETE";
pub const DELETE_SKIPPED: &str = "DELETE_SKIPPED";
pub const ROLLBACK_FAILED: &str = "ROLLBACK_FAILED";

/// CloudFormation's names for the types that the janitor understands.
pub mod resource_type {
    pub const GROUP: &str = "AWS::EC2::SecurityGroup";
    pub const SUBNET: &str = "AWS::EC2::Subnet";
    pub const VPC: &str = "AWS::EC2::VPC";
    pub const ATTACHMENT: &str = "AWS::EC2::VPCGatewayAttachment";
    pub const GATEWAY: &str = "AWS::EC2::InternetGateway";
    pub const ADDRESS: &str = "AWS::EC2::EIP";
    pub const CLUSTER: &str = "AWS::EKS::Cluster";
    pub const CDK_CLUSTER: &str = "Custom::AWSCDK-EKS-Cluster";
    pub const NODEGROUP: &str = "AWS::EKS::Nodegroup";
    pub const ROLE: &str = "AWS::IAM::Role";
    pub const PROFILE: &str = "AWS::IAM::InstanceProfile";
    pub const SCALING_GROUP: &str = "AWS::AutoScaling::AutoScalingGroup";
    pub const RANGE: &str = "AWS::EC2::VPCCidrBlock";
    pub const SUBNET_RANGE: &str = "AWS::EC2::SubnetCidrBlock";
    pub const INGRESS: &str = "AWS::EC2::SecurityGroupIngress";
    pub const EGRESS: &str = "AWS::EC2::SecurityGroupEgress";
    pub const INTERFACE: &str = "AWS::EC2::NetworkInterface";
    pub const PLACEMENT_GROUP: &str = "AWS::EC2::PlacementGroup";
    pub const ACCESS_ENTRY: &str = "AWS::EKS::AccessEntry";
    pub const ADDON: &str = "AWS::EKS::Addon";
    pub const FARGATE_PROFILE: &str = "AWS::EKS::FargateProfile";
    pub const CDK_FARGATE_PROFILE: &str = "Custom::AWSCDK-EKS-FargateProfile";
    pub const MANAGED_POLICY: &str = "AWS::IAM::ManagedPolicy";
    pub const OIDC_PROVIDER: &str = "AWS::IAM::OIDCProvider";
    pub const CDK_OIDC_PROVIDER: &str = "Custom::AWSCDKOpenIdConnectProvider";
    pub const FUNCTION: &str = "AWS::Lambda::Function";
    pub const EVENT_RULE: &str = "AWS::Events::Rule";
    pub const TRUST_ANCHOR: &str = "AWS::RolesAnywhere::TrustAnchor";
    pub const STACK: &str = "AWS::CloudFormation::Stack";

    /// CDK's older construct makes its cluster through a custom resource.
    pub const CLUSTERS: [&str; 2] = [CLUSTER, CDK_CLUSTER];

    /// The start of their deletion is a trigger.
    pub const TRIGGERS: [&str; 7] = [GROUP, SUBNET, VPC, ATTACHMENT, NODEGROUP, CLUSTER, CDK_CLUSTER];
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub id: StackIdBuf,
    pub name: String,
    pub status: String,
    pub reason: String,
    /// Set for a nested stack.
    pub root: Option<StackIdBuf>,
    pub protected: bool,
    pub deletion_began: Option<Time>,
    /// The role with which CloudFormation deletes it. With none, it uses the caller's rights.
    #[serde(default)]
    pub service_role: Option<String>,
    pub tags: Tags,
}

impl Stack {
    pub fn is_being_deleted(&self) -> bool {
        self.status == DELETE_IN_PROGRESS || self.status == DELETE_FAILED
    }

    /// Whether its creation failed, so that all anybody can do with it is to delete it.
    pub fn is_rolled_back(&self) -> bool {
        ["ROLLBACK_COMPLETE", ROLLBACK_FAILED, "CREATE_FAILED"].contains(&self.status.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StackResource {
    pub logical_id: String,
    /// The physical id. Empty if the resource was never made.
    pub id: String,
    /// CloudFormation's type name.
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub changed_at: Option<Time>,
}

impl StackResource {
    pub fn is_cluster(&self) -> bool {
        resource_type::CLUSTERS.contains(&self.kind.as_str())
    }

    pub fn has_failed(&self) -> bool {
        self.status == DELETE_FAILED
    }

    /// CloudFormation has begun on it, or failed on it.
    pub fn is_begun(&self) -> bool {
        self.status == DELETE_IN_PROGRESS || self.has_failed()
    }

    /// A retry would try to delete it.
    pub fn remains(&self) -> bool {
        self.status != DELETE_COMPLETE && self.status != DELETE_SKIPPED
    }
}

/// A stack as CloudFormation lists it, for 90 days after its deletion too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StackSummary {
    pub id: StackIdBuf,
    pub status: String,
    /// When it was last created, updated or deleted.
    pub changed_at: Option<Time>,
}

/// What only a stack's template says of its resources, by logical id.
pub type Template = BTreeMap<String, Declaration>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    /// Its `DeletionPolicy` leaves it behind.
    pub retained: bool,
    /// A function with a `VpcConfig`.
    pub in_vpc: bool,
    /// A managed policy with `Roles`, whose attachments are therefore the stack's.
    pub lists_roles: bool,
}

/// A stack's resource whose tags only a call for that one resource shows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResourceName {
    /// CloudFormation's type name.
    pub kind: String,
    /// Set for what belongs to a cluster: an access entry, an add-on or a Fargate profile.
    pub cluster: Option<ClusterNameBuf>,
    /// Its name or ARN.
    pub name: String,
    /// The id of its stack, whose partition, region and account are its own too.
    pub stack: StackIdBuf,
}
