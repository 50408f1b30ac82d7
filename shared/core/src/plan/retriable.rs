//! The resource types that a retry may delete, none of which contains data, and how the gate finds the vetoes on each.

use crate::model::resource_type::*;

/// How the tags and the VPC of a type of resource are looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Vpc,
    Subnet,
    Group,
    Rule,
    Gateway,
    Attachment,
    /// Any other EC2 resource in a VPC.
    InVpc,
    /// An EC2 resource that is not in a VPC.
    Ec2,
    ScalingGroup,
    Cluster,
    Nodegroup,
    /// An access entry, add-on or Fargate profile.
    ClusterPart,
    Role,
    Profile,
    Function,
    /// A resource outside EC2 that has tags and no VPC.
    Tagged,
    /// CDK's custom resource that restores the default security group's open rules when it is deleted.
    DefaultGroupHook,
    /// The resource has no tags and no VPC. Nested stacks are here too, because their resources are checked one by one.
    Nothing,
}

/// The types in eksctl's stacks. The template grants the sweeper the right to delete these and no others.
const OF_EKSCTL: [(&str, Lookup); 27] = [
    (VPC, Lookup::Vpc),
    (SUBNET, Lookup::Subnet),
    (GROUP, Lookup::Group),
    (GATEWAY, Lookup::Gateway),
    (ATTACHMENT, Lookup::Attachment),
    (CLUSTER, Lookup::Cluster),
    (NODEGROUP, Lookup::Nodegroup),
    (SCALING_GROUP, Lookup::ScalingGroup),
    (ROLE, Lookup::Role),
    (PROFILE, Lookup::Profile),
    (STACK, Lookup::Nothing),
    (INGRESS, Lookup::Rule),
    (EGRESS, Lookup::Rule),
    ("AWS::EC2::RouteTable", Lookup::InVpc),
    ("AWS::EC2::Route", Lookup::InVpc),
    ("AWS::EC2::SubnetRouteTableAssociation", Lookup::InVpc),
    ("AWS::EC2::NatGateway", Lookup::InVpc),
    (ADDRESS, Lookup::InVpc),
    ("AWS::EC2::VPCEndpoint", Lookup::InVpc),
    (RANGE, Lookup::InVpc),
    (SUBNET_RANGE, Lookup::InVpc),
    ("AWS::EC2::EgressOnlyInternetGateway", Lookup::InVpc),
    ("AWS::EC2::TransitGatewayAttachment", Lookup::InVpc),
    ("AWS::EC2::LaunchTemplate", Lookup::Ec2),
    (PLACEMENT_GROUP, Lookup::Tagged),
    (ACCESS_ENTRY, Lookup::ClusterPart),
    ("AWS::IAM::Policy", Lookup::Nothing),
];

/// The types that CDK's EKS constructs add. The sweeper has no right to delete these, so the stack needs a service
/// role. Manifests and charts are left out, because deleting one can delete a volume.
const WITH_SERVICE_ROLE: &[(&str, Lookup)] = &[
    (CDK_CLUSTER, Lookup::Cluster),
    (CDK_FARGATE_PROFILE, Lookup::ClusterPart),
    (FARGATE_PROFILE, Lookup::ClusterPart),
    (ADDON, Lookup::ClusterPart),
    ("Custom::AWSCDK-EKS-KubernetesPatch", Lookup::Nothing),
    ("Custom::AWSCDKCfnJson", Lookup::Nothing),
    ("Custom::VpcRestrictDefaultSG", Lookup::DefaultGroupHook),
    ("AWS::CDK::Metadata", Lookup::Nothing),
    (FUNCTION, Lookup::Function),
    ("AWS::Lambda::LayerVersion", Lookup::Nothing),
    ("AWS::StepFunctions::StateMachine", Lookup::Tagged),
    (OIDC_PROVIDER, Lookup::Tagged),
    (CDK_OIDC_PROVIDER, Lookup::Tagged),
    (EVENT_RULE, Lookup::Tagged),
    (TRUST_ANCHOR, Lookup::Tagged),
];

/// The types that a retry may delete with the sweeper's own rights.
pub const RETRIABLE_TYPES: [&str; OF_EKSCTL.len()] = {
    let (mut names, mut position) = ([""; OF_EKSCTL.len()], 0);
    while position < names.len() {
        names[position] = OF_EKSCTL[position].0;
        position += 1;
    }
    names
};

/// Returns `None` for a type that no retry may delete.
pub(super) fn lookup(kind: &str, has_service_role: bool) -> Option<Lookup> {
    let mut listed = OF_EKSCTL.iter().chain(WITH_SERVICE_ROLE.iter().filter(|_| has_service_role));
    listed.find(|(name, _)| *name == kind).map(|(_, lookup)| *lookup)
}
