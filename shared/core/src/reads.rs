//! Every question that the janitor can ask AWS, in one table.
//!
//! A row gives a method of the port, the inventory's table of the same name, the code that fills that, and the IAM
//! actions that the template must grant. It starts with how the question is put, which is a method of [`Round`].

use std::borrow::Borrow;
use std::slice::from_ref as one;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::error::CloudResult;
use crate::model::*;
use crate::table::{Round, Table};

macro_rules! key {
    (batched, $query:ty) => {
        <<$query as ToOwned>::Owned as IntoIterator>::Item
    };
    ($how:ident, $query:ty) => {
        <$query as ToOwned>::Owned
    };
    ($how:ident) => {
        ()
    };
}

macro_rules! ask {
    ($round:ident.batched($table:expr, $cloud:ident.$name:ident($query:ty), $keys_of:expr)) => {
        $round.batched($table, async |keys| $cloud.$name(keys).await, $keys_of)
    };
    ($round:ident.$how:ident($table:expr, $cloud:ident.$name:ident($query:ty))) => {
        $round.$how($table, async |key| $cloud.$name(Borrow::<$query>::borrow(key)).await)
    };
    ($round:ident.$how:ident($table:expr, $cloud:ident.$name:ident())) => {
        $round.$how($table, async |()| $cloud.$name().await)
    };
}

macro_rules! reads {
    ($($(#[$tier_doc:meta])* $tier:ident {$(
        $(#[$doc:meta])*
        $how:ident $name:ident($($key:ident: &$query:ty)?) -> $answer:ty $(, by $keys_of:expr)?; [$($action:literal),+]
    )+})+) => {
        /// One region of the account.
        ///
        /// A listing is whole or an error, never short, and includes what EC2 hides by default. A look-up leaves out
        /// what does not exist, and is given from one to [`MAX_IDS`] ids. A `vpc` of `None` means the whole region.
        #[async_trait(?Send)]
        pub trait Reads {
            $($($(#[$doc])* async fn $name(&self $(, $key: &$query)?) -> CloudResult<$answer>;)+)+
        }

        /// All that those reads may call. Some are there more than once.
        pub const ACTIONS: &[&str] = &[$($($($action,)+)+)+];

        $(
            $(#[$tier_doc])*
            #[derive(Clone, Debug, Default, Serialize, Deserialize)]
            #[serde(default)]
            pub struct $tier {
                $(pub $name: Table<key!($how $(, $query)?), $answer>,)+
            }

            impl $tier {
                /// Answers every question that is on a wish list.
                pub(crate) async fn fill(&mut self, cloud: &dyn Reads, round: &mut Round<'_>) -> CloudResult<()> {
                    $(ask!(round.$how(&mut self.$name, cloud.$name($($query)?) $(, $keys_of)?)).await?;)+
                    Ok(())
                }
            }
        )+
    };
}

reads! {
    /// What is being deleted, and what is only ever named.
    Subjects {
        /// A deleted stack is found by id only.
        each stack(name_or_id: &StackId) -> Option<Stack>; ["cloudformation:DescribeStacks"]
        /// Every stack that is not deleted.
        each all_stacks() -> Vec<Stack>; ["cloudformation:DescribeStacks"]
        forgettable stack_resources(stack: &StackId) -> Vec<StackResource>; ["cloudformation:ListStackResources"]
        forgettable template(stack: &StackId) -> Template; ["cloudformation:GetTemplate"]
        /// A stack that has a resource with this physical id, of any type. If several have, CloudFormation picks one.
        each stack_listing(region_and_id: &(String, String)) -> Option<StackIdBuf>; ["cloudformation:DescribeStackResources"]
        /// The stack that has a resource of this type and physical id.
        each stack_owning(type_and_id: &(String, String)) -> Option<StackIdBuf>; ["cloudformation:DescribeStackResources"]
        each stack_summaries() -> Vec<StackSummary>; ["cloudformation:ListStacks"]
        each nodegroup(id: &NodegroupId) -> Option<Nodegroup>; ["eks:DescribeNodegroup"]
        batched groups(ids: &[String]) -> Vec<SecurityGroup>, by |it| one(&it.id); ["ec2:DescribeSecurityGroups"]
        batched rules(ids: &[String]) -> Vec<SecurityGroupRule>, by |it| one(&it.id); ["ec2:DescribeSecurityGroupRules"]
        batched interfaces(ids: &[String]) -> Vec<Interface>, by |it| one(&it.id); ["ec2:DescribeNetworkInterfaces"]
        batched gateways(ids: &[String]) -> Vec<Gateway>, by |it| one(&it.id); ["ec2:DescribeInternetGateways"]
        batched subnets(ids: &[String]) -> Vec<Subnet>, by |it| one(&it.id); ["ec2:DescribeSubnets"]
        each subnets_in(vpc: &VpcId) -> Vec<Subnet>; ["ec2:DescribeSubnets"]
        /// Those that lie in one of a VPC's address ranges.
        each subnets_in_range(association: &str) -> Vec<Subnet>; ["ec2:DescribeVpcs", "ec2:DescribeSubnets"]
        /// The ids of the NAT gateways that are in no subnet, and so have no interface to show them.
        each regional_nat_gateways_in(vpc: &VpcId) -> Vec<String>; ["ec2:DescribeNatGateways"]
        /// Without the main route table and the default network ACL, which go with the VPC.
        each components_in(vpc: &VpcId) -> Vec<VpcComponent>; [
            "ec2:DescribeRouteTables", "ec2:DescribeNetworkAcls", "ec2:DescribeInternetGateways",
            "ec2:DescribeEgressOnlyInternetGateways", "ec2:DescribeVpnGateways", "ec2:DescribeVpcPeeringConnections",
            "ec2:DescribeTransitGatewayVpcAttachments"
        ]
        /// Those of the region's NAT gateways and VPC endpoints.
        optional billed_interfaces() -> Vec<Interface>; ["ec2:DescribeNetworkInterfaces"]
        /// `None` if there is no instance profile of this name.
        each profile_arn(name: &str) -> Option<String>; ["iam:GetInstanceProfile"]
        each enabled_regions() -> Vec<String>; ["ec2:DescribeRegions"]
        optional databases() -> Vec<Database>; ["rds:DescribeDBInstances"]
        optional capability_names(cluster: &ClusterName) -> Vec<String>; ["eks:ListCapabilities"]
        /// What is reported and never removed. The answer may hold more than was selected.
        optional remnants(which: &(RemnantKind, Selection)) -> Vec<Remnant>; [
            "ec2:DescribeVolumes", "ec2:DescribeSnapshots", "ec2:DescribeAddresses", "ec2:DescribeLaunchTemplates",
            "logs:DescribeLogGroups", "iam:ListInstanceProfiles", "iam:GetInstanceProfile",
            "iam:ListOpenIDConnectProviders", "iam:GetOpenIDConnectProvider"
        ]
    }

    /// What might be removed.
    Candidates {
        /// Every group with a tag that names a cluster.
        each cluster_groups() -> Vec<SecurityGroup>; ["ec2:DescribeSecurityGroups"]
        batched groups_in(vpcs: &[VpcIdBuf]) -> Vec<SecurityGroup>, by |it| one(&it.vpc); ["ec2:DescribeSecurityGroups"]
        batched rules_in(groups: &[String]) -> Vec<SecurityGroupRule>, by |it| one(&it.group);
            ["ec2:DescribeSecurityGroupRules"]
        /// Collected by an [`InterfaceListing`].
        batched interfaces_in(vpcs: &[VpcIdBuf]) -> Vec<Interface>, by |it| one(&it.vpc); ["ec2:DescribeNetworkInterfaces"]
        batched interfaces_using(groups: &[String]) -> Vec<Interface>, by |it| &it.groups; ["ec2:DescribeNetworkInterfaces"]
        batched interfaces_on(instances: &[String]) -> Vec<Interface>,
            by |interface| interface.attachment.as_ref().map_or(&[], |it| it.instance.as_slice()); ["ec2:DescribeNetworkInterfaces"]
        each detached_interfaces() -> Vec<Interface>; ["ec2:DescribeNetworkInterfaces"]
        each endpoints_in(vpc: &VpcId) -> Vec<Endpoint>; ["ec2:DescribeVpcEndpoints"]
        each classic_balancers_in(vpc: &Option<VpcIdBuf>) -> Vec<Balancer>;
            ["elasticloadbalancing:DescribeLoadBalancers", "elasticloadbalancing:DescribeTags"]
        each v2_balancers_in(vpc: &Option<VpcIdBuf>) -> Vec<Balancer>;
            ["elasticloadbalancing:DescribeLoadBalancers", "elasticloadbalancing:DescribeTags"]
        /// Also, without their tags, those that are in use and in no VPC, as groups of Lambda targets are.
        each target_groups_in(vpc: &Option<VpcIdBuf>) -> Vec<TargetGroup>;
            ["elasticloadbalancing:DescribeTargetGroups", "elasticloadbalancing:DescribeTags"]
        each role(name: &str) -> Option<Role>;
            ["iam:GetRole", "iam:ListAttachedRolePolicies", "iam:ListRolePolicies", "iam:ListInstanceProfilesForRole"]
    }

    /// What takes one call for each balancer or target group. ELB allows few, so none is asked twice in one look.
    Balancing {
        /// Of a classic balancer, by name, or of any other, by ARN.
        paced balancer_attributes(id: &str) -> Attributes; ["elasticloadbalancing:DescribeLoadBalancerAttributes"]
        /// Of a balancer that is not classic.
        paced listeners(arn: &str) -> Vec<Listener>; ["elasticloadbalancing:DescribeListeners"]
        /// Without the default rule, which is the listener's own default action.
        paced listener_rules(listener: &str) -> Vec<serde_json::Value>; ["elasticloadbalancing:DescribeRules"]
        /// Of a classic balancer, by name, or of a target group, by ARN.
        paced targets(id: &str) -> Vec<LbTarget>;
            ["elasticloadbalancing:DescribeTargetHealth", "elasticloadbalancing:DescribeInstanceHealth"]
    }

    /// The evidence for keeping a candidate. All of it is read after the last candidate.
    Owners {
        /// Terminated ones too, for as long as EC2 remembers them.
        batched instances(ids: &[String]) -> Vec<Instance>, by |it| one(&it.id); ["ec2:DescribeInstances"]
        /// Those that are not terminated.
        each instances_in(vpc: &Option<VpcIdBuf>) -> Vec<Instance>; ["ec2:DescribeInstances"]
        /// Those that have this profile and are not terminated.
        in_any_region instances_using(region_and_profile: &(String, String)) -> Vec<Instance>; ["ec2:DescribeInstances"]
        /// Of every cluster there.
        in_any_region nodegroups_in(region: &str) -> Vec<Nodegroup>;
            ["eks:ListClusters", "eks:ListNodegroups", "eks:DescribeNodegroup"]
        in_any_region clusters_in_region(region: &str) -> Vec<Cluster>; ["eks:ListClusters", "eks:DescribeCluster"]
        each instance_is_protected(id: &str) -> bool; ["ec2:DescribeInstanceAttribute"]
        batched vpcs(ids: &[VpcIdBuf]) -> Vec<Vpc>, by |it| one(&it.id); ["ec2:DescribeVpcs"]
        /// The ids of those with the keep tag.
        each kept_vpcs() -> Vec<VpcIdBuf>; ["ec2:DescribeVpcs"]
        /// The VPCs that a stack's resource is in. `None` if its physical id does not tell.
        each vpcs_of(type_and_id: &(String, String)) -> Option<Vec<VpcIdBuf>>;
            ["ec2:DescribeVpcs", "autoscaling:DescribeAutoScalingGroups"]
        /// Empty if there is no such resource, as are the next three.
        each resource_tags(resource: &ResourceName) -> Tags; [
            "tag:GetResources", "lambda:ListTags", "ec2:DescribePlacementGroups", "eks:DescribeAccessEntry",
            "eks:DescribeAddon", "eks:DescribeFargateProfile", "iam:GetOpenIDConnectProvider"
        ]
        each scaling_group_tags(name: &str) -> Tags; ["autoscaling:DescribeTags"]
        each role_tags(name: &str) -> Tags; ["iam:GetRole"]
        each profile_tags(name: &str) -> Tags; ["iam:GetInstanceProfile"]
        /// Which of these EC2 resources, of any type, have the keep tag. An Elastic IP may be given by its address.
        batched ec2_kept(ids: &[String]) -> Vec<String>, by one; ["ec2:DescribeTags", "ec2:DescribeAddresses"]
        each nodegroup_names(cluster: &ClusterName) -> Vec<String>; ["eks:ListNodegroups"]
        each fargate_profile_names(cluster: &ClusterName) -> Vec<String>; ["eks:ListFargateProfiles"]
        each cluster_names() -> Vec<ClusterNameBuf>; ["eks:ListClusters"]
        each cluster(name: &ClusterName) -> Option<Cluster>; ["eks:DescribeCluster"]
    }
}
