use serde::{Deserialize, Serialize};

use super::Tags;
use crate::Time;

pub const DELETE_IN_PROGRESS: &str = "DELETE_IN_PROGRESS";
pub const DELETE_FAILED: &str = "DELETE_FAILED";
pub const DELETE_COMPLETE: &str = "DELETE_COMPLETE";
pub const DELETE_SKIPPED: &str = "DELETE_SKIPPED";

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
    pub const STACK: &str = "AWS::CloudFormation::Stack";

    /// The start of their deletion is a trigger.
    pub const TRIGGERS: [&str; 5] = [GROUP, SUBNET, VPC, ATTACHMENT, NODEGROUP];
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub id: String,
    pub name: String,
    pub status: String,
    pub reason: String,
    /// Set for a nested stack.
    pub root: Option<String>,
    pub protected: bool,
    pub deletion_began: Option<Time>,
    pub tags: Tags,
}

impl Stack {
    pub fn is_being_deleted(&self) -> bool {
        self.status == DELETE_IN_PROGRESS || self.status == DELETE_FAILED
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
