//! One region of the account: says which service answers each question of [`Cloud`].

mod balancing;
mod change;
mod components;
mod compute;
mod databases;
mod ec2;
mod eks;
mod iam;
mod listeners;
mod location;
mod network;
mod remnants;
mod resource_tags;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use ec2::{Ec2, filter, filter_by};
use janitor_core::error::CloudResult;
use janitor_core::model::*;
use janitor_core::plan::{Removal, Retry};
use janitor_core::ports::{Cloud, Reads, Stacks};
use janitor_core::recognise::{CLUSTER_NAME_TAGS, CLUSTER_TAG_PREFIX};

use crate::convert::in_region;
use crate::stacks::CloudFormation;

/// Each client is made at its first use, since most looks need only one or two.
pub(crate) struct AwsCloud {
    config: SdkConfig,
    cloudformation: OnceCell<CloudFormation>,
    ec2: OnceCell<Ec2>,
    eks: OnceCell<eks::Eks>,
    classic: OnceCell<balancing::Classic>,
    v2: OnceCell<balancing::V2>,
    iam: OnceCell<iam::Iam>,
    without_retries: OnceCell<Box<AwsCloud>>,
}

impl AwsCloud {
    pub fn new(config: SdkConfig) -> Self {
        let (cloudformation, ec2, eks, classic, v2, iam, without_retries) = Default::default();
        Self { config, cloudformation, ec2, eks, classic, v2, iam, without_retries }
    }

    fn without_retries(&self) -> &Self {
        self.without_retries
            .get_or_init(|| Box::new(Self::new(self.config.to_builder().retry_config(RetryConfig::disabled()).build())))
    }

    fn in_region(&self, region: &str) -> Self {
        Self::new(in_region(&self.config, region))
    }

    fn cloudformation(&self) -> &CloudFormation {
        self.cloudformation.get_or_init(|| CloudFormation(aws_sdk_cloudformation::Client::new(&self.config)))
    }

    fn ec2(&self) -> &Ec2 {
        self.ec2.get_or_init(|| Ec2(aws_sdk_ec2::Client::new(&self.config)))
    }

    fn eks(&self) -> &eks::Eks {
        self.eks.get_or_init(|| eks::Eks(aws_sdk_eks::Client::new(&self.config)))
    }

    fn classic(&self) -> &balancing::Classic {
        self.classic.get_or_init(|| balancing::Classic(aws_sdk_elasticloadbalancing::Client::new(&self.config)))
    }

    fn v2(&self) -> &balancing::V2 {
        self.v2.get_or_init(|| balancing::V2(aws_sdk_elasticloadbalancingv2::Client::new(&self.config)))
    }

    fn iam(&self) -> &iam::Iam {
        self.iam.get_or_init(|| iam::Iam(aws_sdk_iam::Client::new(&self.config)))
    }
}

#[async_trait(?Send)]
impl Cloud for AwsCloud {
    async fn remove(&self, removal: &Removal) -> CloudResult<()> {
        change::promptly(change::remove(self.without_retries(), removal.action())).await
    }

    async fn retry(&self, retry: &Retry, token: &str) -> CloudResult<()> {
        change::promptly(change::retry(self.without_retries(), retry.subject(), token)).await
    }
}

// EC2 look-ups go through id filters, because one unknown id in an id list fails the whole call.
#[async_trait(?Send)]
impl Reads for AwsCloud {
    async fn stack(&self, name_or_id: &StackId) -> CloudResult<Option<Stack>> {
        self.cloudformation().find(name_or_id).await
    }

    async fn stack_resources(&self, id: &StackId) -> CloudResult<Vec<StackResource>> {
        self.cloudformation().resources(id).await
    }
    async fn all_stacks(&self) -> CloudResult<Vec<Stack>> {
        self.cloudformation().all_stacks().await
    }

    async fn stack_owning(&self, (kind, id): &(String, String)) -> CloudResult<Option<StackIdBuf>> {
        self.cloudformation().stack_owning(kind, id).await
    }

    async fn vpcs(&self, ids: &[VpcIdBuf]) -> CloudResult<Vec<Vpc>> {
        self.ec2().vpcs(Some(filter("vpc-id", ids))).await
    }

    async fn subnets(&self, ids: &[String]) -> CloudResult<Vec<Subnet>> {
        self.ec2().subnets(filter("subnet-id", ids)).await
    }

    async fn subnets_in(&self, vpc: &VpcId) -> CloudResult<Vec<Subnet>> {
        self.ec2().subnets(filter("vpc-id", [vpc])).await
    }

    async fn gateways(&self, ids: &[String]) -> CloudResult<Vec<Gateway>> {
        self.ec2().gateways(filter("internet-gateway-id", ids)).await
    }

    async fn endpoints_in(&self, vpc: &VpcId) -> CloudResult<Vec<Endpoint>> {
        self.ec2().endpoints(filter("vpc-id", [vpc])).await
    }

    async fn components_in(&self, vpc: &VpcId) -> CloudResult<Vec<VpcComponent>> {
        self.ec2().components_in(vpc).await
    }

    async fn groups(&self, ids: &[String]) -> CloudResult<Vec<SecurityGroup>> {
        self.ec2().groups(filter("group-id", ids)).await
    }

    async fn groups_in(&self, vpcs: &[VpcIdBuf]) -> CloudResult<Vec<SecurityGroup>> {
        self.ec2().groups(filter("vpc-id", vpcs)).await
    }

    async fn cluster_groups(&self) -> CloudResult<Vec<SecurityGroup>> {
        let keys = CLUSTER_NAME_TAGS.map(str::to_owned).into_iter().chain([format!("{CLUSTER_TAG_PREFIX}*")]);
        self.ec2().groups(filter_by("tag-key", keys)).await
    }

    async fn rules_in(&self, groups: &[String]) -> CloudResult<Vec<SecurityGroupRule>> {
        self.ec2().rules(filter("group-id", groups)).await
    }

    async fn interfaces(&self, ids: &[String]) -> CloudResult<Vec<Interface>> {
        self.ec2().interfaces(filter("network-interface-id", ids)).await
    }

    async fn interfaces_in(&self, vpcs: &[VpcIdBuf]) -> CloudResult<Vec<Interface>> {
        self.ec2().interfaces_in(vpcs).await
    }

    async fn interfaces_on(&self, instances: &[String]) -> CloudResult<Vec<Interface>> {
        self.ec2().interfaces(filter("attachment.instance-id", instances)).await
    }

    async fn billed_interfaces(&self) -> CloudResult<Vec<Interface>> {
        self.ec2().interfaces(filter("interface-type", ["nat_gateway", "natGateway", "vpc_endpoint"])).await
    }

    async fn interfaces_using(&self, groups: &[String]) -> CloudResult<Vec<Interface>> {
        self.ec2().interfaces(filter("group-id", groups)).await
    }

    async fn detached_interfaces(&self) -> CloudResult<Vec<Interface>> {
        self.ec2().interfaces(filter("status", ["available"])).await
    }

    async fn instances(&self, ids: &[String]) -> CloudResult<Vec<Instance>> {
        self.ec2().instances(Some(filter("instance-id", ids))).await
    }

    async fn instances_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<Instance>> {
        self.ec2().unterminated_instances(vpc.as_ref().map(|vpc| filter("vpc-id", [vpc]))).await
    }

    async fn instances_using(&self, (region, profile_arn): &(String, String)) -> CloudResult<Vec<Instance>> {
        self.in_region(region)
            .ec2()
            .unterminated_instances(Some(filter("iam-instance-profile.arn", [profile_arn])))
            .await
    }

    async fn instance_is_protected(&self, id: &str) -> CloudResult<bool> {
        self.ec2().instance_is_protected(id).await
    }

    async fn nodegroups_in(&self, region: &str) -> CloudResult<Vec<Nodegroup>> {
        self.in_region(region).eks().all_nodegroups().await
    }

    async fn clusters_in_region(&self, region: &str) -> CloudResult<Vec<Cluster>> {
        self.in_region(region).eks().all_clusters().await
    }

    async fn profile_arn(&self, name: &str) -> CloudResult<Option<String>> {
        self.iam().profile_arn(name).await
    }

    async fn capability_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        self.eks().capability_names(cluster).await
    }

    async fn listeners(&self, arn: &str) -> CloudResult<Vec<Listener>> {
        self.v2().listeners(arn).await
    }

    async fn enabled_regions(&self) -> CloudResult<Vec<String>> {
        self.ec2().enabled_regions().await
    }

    async fn ec2_kept(&self, ids: &[String]) -> CloudResult<Vec<String>> {
        self.ec2().kept(ids).await
    }

    async fn scaling_group_tags(&self, name: &str) -> CloudResult<Tags> {
        compute::scaling_group_tags(&aws_sdk_autoscaling::Client::new(&self.config), name).await
    }

    async fn classic_balancers_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<Balancer>> {
        self.classic().balancers_in(vpc.as_deref()).await
    }

    async fn v2_balancers_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<Balancer>> {
        self.v2().balancers_in(vpc.as_deref()).await
    }

    async fn target_groups_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<TargetGroup>> {
        self.v2().target_groups_in(vpc.as_deref()).await
    }

    async fn targets(&self, id: &str) -> CloudResult<Vec<LbTarget>> {
        if Arn::parse(id).is_some() { self.v2().targets(id).await } else { self.classic().targets(id).await }
    }

    async fn balancer_attributes(&self, id: &str) -> CloudResult<Attributes> {
        if id.starts_with("arn:") { self.v2().attributes(id).await } else { self.classic().attributes(id).await }
    }

    async fn listener_rules(&self, listener: &str) -> CloudResult<Vec<serde_json::Value>> {
        self.v2().listener_rules(listener).await
    }

    async fn cluster(&self, name: &ClusterName) -> CloudResult<Option<Cluster>> {
        self.eks().cluster(name).await
    }

    async fn cluster_names(&self) -> CloudResult<Vec<ClusterNameBuf>> {
        self.eks().cluster_names().await
    }

    async fn nodegroup(&self, id: &NodegroupId) -> CloudResult<Option<Nodegroup>> {
        self.eks().nodegroup(id).await
    }

    async fn nodegroup_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        self.eks().nodegroup_names(cluster).await
    }

    async fn fargate_profile_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        self.eks().fargate_profile_names(cluster).await
    }

    async fn role(&self, name: &str) -> CloudResult<Option<Role>> {
        self.iam().role(name).await
    }

    async fn role_tags(&self, name: &str) -> CloudResult<Tags> {
        self.iam().role_tags(name).await
    }

    async fn profile_tags(&self, name: &str) -> CloudResult<Tags> {
        self.iam().profile_tags(name).await
    }

    async fn stack_listing(&self, (region, id): &(String, String)) -> CloudResult<Option<StackIdBuf>> {
        self.in_region(region).cloudformation().stack_listing(id).await
    }

    async fn stack_summaries(&self) -> CloudResult<Vec<StackSummary>> {
        self.cloudformation().summaries().await
    }

    async fn template(&self, stack: &StackId) -> CloudResult<Template> {
        self.cloudformation().template(stack).await
    }

    async fn resource_tags(&self, resource: &ResourceName) -> CloudResult<Tags> {
        resource_tags::read(self, resource).await
    }

    async fn kept_vpcs(&self) -> CloudResult<Vec<VpcIdBuf>> {
        // Not by a filter on the tag's key, because filters mind case and the keep tag does not.
        Ok(self.ec2().vpcs(None).await?.into_iter().filter(|it| it.tags.say_keep()).map(|it| it.id).collect())
    }

    async fn vpcs_of(&self, (kind, id): &(String, String)) -> CloudResult<Option<Vec<VpcIdBuf>>> {
        match kind.as_str() {
            resource_type::SCALING_GROUP => {
                self.ec2().vpcs_of_scaling_group(&aws_sdk_autoscaling::Client::new(&self.config), id).await.map(Some)
            }
            _ => self.ec2().vpcs_of(id).await,
        }
    }

    async fn rules(&self, ids: &[String]) -> CloudResult<Vec<SecurityGroupRule>> {
        self.ec2().rules(filter("security-group-rule-id", ids)).await
    }

    async fn subnets_in_range(&self, association: &str) -> CloudResult<Vec<Subnet>> {
        self.ec2().subnets_in_range(association).await
    }

    async fn regional_nat_gateways_in(&self, vpc: &VpcId) -> CloudResult<Vec<String>> {
        self.ec2().regional_nat_gateways_in(vpc).await
    }

    async fn databases(&self) -> CloudResult<Vec<Database>> {
        databases::all(&aws_sdk_rds::Client::new(&self.config)).await
    }

    async fn remnants(&self, (kind, selection): &(RemnantKind, Selection)) -> CloudResult<Vec<Remnant>> {
        remnants::list(self, *kind, selection).await
    }
}
