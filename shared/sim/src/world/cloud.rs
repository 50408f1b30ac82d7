//! The [`Cloud`] port on one region.

use std::collections::BTreeMap;

use async_trait::async_trait;
use itertools::Itertools;
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::model::*;
use janitor_core::plan::{Removal, Retry};
use janitor_core::ports::{Clock, Cloud, Reads, Stacks};
use janitor_core::reads::ACTIONS;
use janitor_core::recognise::{CLUSTER_NAME_TAGS, CLUSTER_TAG_PREFIX};

use super::World;
use super::changes::ELB_READS;
use crate::Resources;

const GROUPS: &str = "ec2:DescribeSecurityGroups";
const INTERFACES: &str = "ec2:DescribeNetworkInterfaces";
const INSTANCES: &str = "ec2:DescribeInstances";
const BALANCERS: &str = "elasticloadbalancing:DescribeLoadBalancers";

pub(super) struct RegionalCloud {
    pub world: World,
    pub region: String,
}

impl RegionalCloud {
    async fn read<T>(&self, action: &'static str, answer: impl FnOnce(&Resources) -> T) -> CloudResult<T> {
        debug_assert!(ACTIONS.contains(&action), "the janitor never calls {action}");
        let serve = || {
            // With no deployment no time passes between calls, so no limit could be kept to.
            if action.starts_with(ELB_READS) && self.world.0.is_driven.get() && !self.world.0.is_hurried.get() {
                self.world.take_token(&self.region, ELB_READS)?;
            }
            let account = self.world.account_in(&self.region);
            if account.is_forbidden {
                let cause = "not authorized, with an explicit deny in a service control policy";
                return Err(CloudError::new(ErrorKind::Denied, action, "AccessDenied", cause));
            }
            Ok(answer(self.world.0.faults.borrow_mut().view(&account)))
        };
        self.world.call(action, serve).await
    }

    /// The real adapter reads ELB's listings 400 to a page, and their tags 20 to a call, and waits when it is throttled.
    async fn elb_listing<T>(
        &self,
        action: &'static str,
        list: impl FnOnce(&Resources) -> Vec<T>,
    ) -> CloudResult<Vec<T>> {
        let listed = self.read(action, list).await?;
        let further_calls = if self.world.0.is_driven.get() { listed.len() / 400 + listed.len() / 20 } else { 0 };
        for _ in 0..further_calls {
            self.world.sleep(super::faults::LATENCY).await;
            while self.world.take_token(&self.region, ELB_READS).is_err() {
                self.world.sleep(chrono::TimeDelta::milliseconds(150)).await;
            }
        }
        Ok(listed)
    }

    async fn groups_where(&self, wanted: impl Fn(&SecurityGroup) -> bool) -> CloudResult<Vec<SecurityGroup>> {
        self.read(GROUPS, |has| {
            let mut groups = matching(&has.groups, wanted);
            for group in &mut groups {
                let rules = has.rules.values().filter(|rule| rule.group == group.id);
                group.names_groups = rules.filter_map(|rule| rule.peer.clone()).sorted().dedup().collect();
            }
            groups
        })
        .await
    }

    async fn unterminated(&self, wanted: impl Fn(&Resources, &Instance) -> bool) -> CloudResult<Vec<Instance>> {
        self.read(INSTANCES, |has| {
            let is_listed = |it: &Instance| !it.is_terminated() && has.lists_instance(&it.id, self.world.now());
            matching(&has.instances, |it| is_listed(it) && wanted(has, it))
        })
        .await
    }

    async fn tags_of_other(&self, action: &'static str, name: &str) -> CloudResult<Tags> {
        self.read(action, |has| has.others.get(name).cloned().unwrap_or_default()).await
    }
}

fn matching<T: Clone>(table: &BTreeMap<String, T>, wanted: impl Fn(&T) -> bool) -> Vec<T> {
    table.values().filter(|it| wanted(it)).cloned().collect()
}

fn by_ids<T: Clone>(table: &BTreeMap<String, T>, ids: &[impl Clone + Into<String>]) -> Vec<T> {
    checked(ids).iter().filter_map(|id| table.get(&id.clone().into()).cloned()).collect()
}

/// EC2 would answer an empty list with everything, and a longer one with an error.
fn checked<Id>(ids: &[Id]) -> &[Id] {
    assert!((1..=MAX_IDS).contains(&ids.len()), "a filter was given {} ids", ids.len());
    ids
}

fn within(vpc: &Option<VpcIdBuf>, own: &str) -> bool {
    vpc.as_ref().is_none_or(|vpc| vpc == own)
}

#[async_trait(?Send)]
impl Stacks for RegionalCloud {
    async fn find(&self, name_or_id: &StackId) -> CloudResult<Option<Stack>> {
        self.read("cloudformation:DescribeStacks", |has| has.stack(name_or_id).map(|it| it.stack.clone())).await
    }

    async fn resources(&self, id: &StackId) -> CloudResult<Vec<StackResource>> {
        let action = "cloudformation:ListStackResources";
        let found =
            self.read(action, |has| Some(has.stack(id)?.members.iter().map(|it| it.resource.clone()).collect()));
        found.await?.ok_or_else(|| CloudError::new(ErrorKind::Gone, action, "ValidationError", "it does not exist"))
    }

    async fn failed(&self) -> CloudResult<Vec<Stack>> {
        self.read("cloudformation:ListStacks", |has| {
            let failed = has.stacks.values().map(|it| &it.stack).filter(|it| it.status == DELETE_FAILED);
            failed.map(|it| Stack { tags: Tags::default(), protected: false, ..it.clone() }).collect()
        })
        .await
    }
}

#[async_trait(?Send)]
impl Cloud for RegionalCloud {
    async fn remove(&self, removal: &Removal) -> CloudResult<()> {
        self.world.remove(&self.region, removal.action()).await
    }

    async fn retry(&self, retry: &Retry, token: &str) -> CloudResult<()> {
        self.world.retry(&self.region, retry.subject(), token).await
    }
}

#[async_trait(?Send)]
impl Reads for RegionalCloud {
    async fn stack(&self, name_or_id: &StackId) -> CloudResult<Option<Stack>> {
        self.find(name_or_id).await
    }

    async fn stack_resources(&self, id: &StackId) -> CloudResult<Vec<StackResource>> {
        self.resources(id).await
    }
    async fn all_stacks(&self) -> CloudResult<Vec<Stack>> {
        self.read("cloudformation:DescribeStacks", |has| {
            has.stacks.values().filter(|it| !it.is_deleted()).map(|it| it.stack.clone()).collect()
        })
        .await
    }

    async fn stack_owning(&self, (kind, id): &(String, String)) -> CloudResult<Option<StackIdBuf>> {
        self.read("cloudformation:DescribeStackResources", |has| {
            let mut standing = has.stacks.values().filter(|it| !it.is_deleted());
            let owner =
                standing.find(|it| it.members.iter().any(|it| it.resource.kind == *kind && it.resource.id == *id));
            owner.map(|it| it.stack.id.clone())
        })
        .await
    }

    async fn vpcs(&self, ids: &[VpcIdBuf]) -> CloudResult<Vec<Vpc>> {
        self.read("ec2:DescribeVpcs", |has| by_ids(&has.vpcs, ids)).await
    }

    async fn subnets(&self, ids: &[String]) -> CloudResult<Vec<Subnet>> {
        self.read("ec2:DescribeSubnets", |has| by_ids(&has.subnets, ids)).await
    }

    async fn subnets_in(&self, vpc: &VpcId) -> CloudResult<Vec<Subnet>> {
        self.read("ec2:DescribeSubnets", |has| matching(&has.subnets, |it| it.vpc == vpc)).await
    }

    async fn gateways(&self, ids: &[String]) -> CloudResult<Vec<Gateway>> {
        self.read("ec2:DescribeInternetGateways", |has| by_ids(&has.gateways, ids)).await
    }

    async fn endpoints_in(&self, vpc: &VpcId) -> CloudResult<Vec<Endpoint>> {
        self.read("ec2:DescribeVpcEndpoints", |has| matching(&has.endpoints, |it| it.vpc == vpc)).await
    }

    async fn components_in(&self, vpc: &VpcId) -> CloudResult<Vec<VpcComponent>> {
        self.read("ec2:DescribeRouteTables", |has| {
            let gateways = has.gateways.values().filter(|it| it.attached_to.as_deref() == Some(vpc));
            let gateways = gateways.map(|it| (&it.id, ComponentKind::InternetGateway));
            let others = has.components.iter().filter(|(_, (own, _))| own == vpc).map(|(id, (_, kind))| (id, *kind));
            gateways.chain(others).map(|(id, kind)| VpcComponent { id: id.clone(), kind }).collect()
        })
        .await
    }

    async fn groups(&self, ids: &[String]) -> CloudResult<Vec<SecurityGroup>> {
        let ids = checked(ids);
        self.groups_where(|it| ids.contains(&it.id)).await
    }

    async fn groups_in(&self, vpcs: &[VpcIdBuf]) -> CloudResult<Vec<SecurityGroup>> {
        self.groups_where(|it| checked(vpcs).contains(&it.vpc)).await
    }

    async fn cluster_groups(&self) -> CloudResult<Vec<SecurityGroup>> {
        let names_cluster = |key: &String| key.starts_with(CLUSTER_TAG_PREFIX) || CLUSTER_NAME_TAGS.contains(&&**key);
        self.groups_where(|it| it.tags.0.keys().any(names_cluster)).await
    }

    async fn rules_in(&self, groups: &[String]) -> CloudResult<Vec<SecurityGroupRule>> {
        let groups = checked(groups);
        self.read("ec2:DescribeSecurityGroupRules", |has| matching(&has.rules, |it| groups.contains(&it.group))).await
    }

    async fn interfaces(&self, ids: &[String]) -> CloudResult<Vec<Interface>> {
        self.read(INTERFACES, |has| by_ids(&has.interfaces, ids)).await
    }

    async fn interfaces_in(&self, vpcs: &[VpcIdBuf]) -> CloudResult<Vec<Interface>> {
        self.read(INTERFACES, |has| {
            let (vpcs, mut listing) = (checked(vpcs), InterfaceListing::default());
            for interface in has.interfaces.values().filter(|interface| vpcs.contains(&interface.vpc)) {
                listing.add(interface.clone());
            }
            listing.finish()
        })
        .await
    }

    async fn interfaces_on(&self, instances: &[String]) -> CloudResult<Vec<Interface>> {
        let is_wanted = |it: &Interface| checked(instances).iter().any(|id| it.instance() == Some(id));
        self.read(INTERFACES, |has| matching(&has.interfaces, is_wanted)).await
    }

    async fn billed_interfaces(&self) -> CloudResult<Vec<Interface>> {
        self.read(INTERFACES, |has| {
            matching(&has.interfaces, |it| matches!(it.kind.as_str(), "nat_gateway" | "vpc_endpoint"))
        })
        .await
    }

    async fn interfaces_using(&self, groups: &[String]) -> CloudResult<Vec<Interface>> {
        let groups = checked(groups);
        self.read(INTERFACES, |has| matching(&has.interfaces, |it| it.groups.iter().any(|id| groups.contains(id))))
            .await
    }

    async fn detached_interfaces(&self) -> CloudResult<Vec<Interface>> {
        self.read(INTERFACES, |has| matching(&has.interfaces, |it| it.status == "available")).await
    }

    async fn instances(&self, ids: &[String]) -> CloudResult<Vec<Instance>> {
        self.read(INSTANCES, |has| {
            by_ids(&has.instances, ids).into_iter().filter(|it| has.lists_instance(&it.id, self.world.now())).collect()
        })
        .await
    }

    async fn instances_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<Instance>> {
        self.unterminated(|_, it| vpc.is_none() || it.vpc == *vpc).await
    }

    async fn instances_using(&self, (region, profile_arn): &(String, String)) -> CloudResult<Vec<Instance>> {
        let there = Self { world: self.world.clone(), region: region.into() };
        there.unterminated(|has, it| has.instance_profiles.get(&it.id).is_some_and(|arn| arn == profile_arn)).await
    }

    async fn instance_is_protected(&self, id: &str) -> CloudResult<bool> {
        self.read("ec2:DescribeInstanceAttribute", |has| has.protected.contains(id)).await
    }

    async fn nodegroups_in(&self, region: &str) -> CloudResult<Vec<Nodegroup>> {
        let there = Self { world: self.world.clone(), region: region.into() };
        there.read("eks:ListNodegroups", |has| matching(&has.nodegroups, |_| true)).await
    }

    async fn clusters_in_region(&self, region: &str) -> CloudResult<Vec<Cluster>> {
        let there = Self { world: self.world.clone(), region: region.into() };
        there.read("eks:ListClusters", |has| matching(&has.clusters, |_| true)).await
    }

    async fn profile_arn(&self, name: &str) -> CloudResult<Option<String>> {
        self.read("iam:GetInstanceProfile", |has| {
            let mut profiles = has.roles.values().flat_map(|role| &role.profiles);
            profiles.find(|profile| profile.name == name).map(|profile| profile.arn.clone())
        })
        .await
    }

    async fn capability_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        self.read("eks:ListCapabilities", |has| has.capabilities.get(cluster.as_str()).cloned().unwrap_or_default())
            .await
    }

    /// Each balancer has one, which forwards to all its target groups.
    async fn listeners(&self, arn: &str) -> CloudResult<Vec<Listener>> {
        self.read("elasticloadbalancing:DescribeListeners", |has| {
            let groups = has.target_groups.values().filter(|it| it.balancers.iter().any(|it| it == arn));
            let forwards_to = groups.map(|it| it.arn.clone()).collect();
            let arn = Some(arn.replace(":loadbalancer/", ":listener/"));
            vec![Listener { arn, protocol: "HTTP".into(), port: 80, forwards_to, ..Listener::default() }]
        })
        .await
    }

    async fn listener_rules(&self, listener: &str) -> CloudResult<Vec<serde_json::Value>> {
        let balancer = listener.replace(":listener/", ":loadbalancer/");
        self.read("elasticloadbalancing:DescribeRules", |has| {
            has.listener_rules.get(&balancer).cloned().unwrap_or_default()
        })
        .await
    }

    async fn enabled_regions(&self) -> CloudResult<Vec<String>> {
        self.world.call("ec2:DescribeRegions", || Ok(self.world.regions())).await
    }

    async fn ec2_kept(&self, ids: &[String]) -> CloudResult<Vec<String>> {
        self.read("ec2:DescribeTags", |has| {
            let tags = |id: &str| {
                has.others.get(id).or(has.endpoints.get(id).map(|it| &it.tags)).or(has.rules.get(id).map(|it| &it.tags))
            };
            checked(ids).iter().filter(|id| tags(id).is_some_and(|tags| tags.has(KEEP_TAG))).cloned().collect()
        })
        .await
    }

    async fn scaling_group_tags(&self, name: &str) -> CloudResult<Tags> {
        self.tags_of_other("autoscaling:DescribeTags", name).await
    }

    async fn classic_balancers_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<Balancer>> {
        self.elb_listing(BALANCERS, |has| matching(&has.balancers, |it| it.is_classic() && within(vpc, &it.vpc))).await
    }

    async fn v2_balancers_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<Balancer>> {
        self.elb_listing(BALANCERS, |has| matching(&has.balancers, |it| !it.is_classic() && within(vpc, &it.vpc))).await
    }

    async fn target_groups_in(&self, vpc: &Option<VpcIdBuf>) -> CloudResult<Vec<TargetGroup>> {
        let action = "elasticloadbalancing:DescribeTargetGroups";
        self.elb_listing(action, |has| matching(&has.target_groups, |it| within(vpc, &it.vpc))).await
    }

    async fn targets(&self, id: &str) -> CloudResult<Vec<LbTarget>> {
        let action = match id.starts_with("arn:") {
            true => "elasticloadbalancing:DescribeTargetHealth",
            false => "elasticloadbalancing:DescribeInstanceHealth",
        };
        self.read(action, |has| has.targets.get(id).cloned().unwrap_or_default()).await
    }

    async fn balancer_attributes(&self, id: &str) -> CloudResult<Attributes> {
        let attributes =
            |is_protected: bool| Attributes([(Attributes::PROTECTION.into(), is_protected.to_string())].into());
        self.read("elasticloadbalancing:DescribeLoadBalancerAttributes", |has| attributes(has.protected.contains(id)))
            .await
    }

    async fn cluster(&self, name: &ClusterName) -> CloudResult<Option<Cluster>> {
        self.read("eks:DescribeCluster", |has| has.clusters.get(name.as_str()).cloned()).await
    }

    async fn cluster_names(&self) -> CloudResult<Vec<ClusterNameBuf>> {
        self.read("eks:ListClusters", |has| has.clusters.keys().map(Into::into).collect()).await
    }

    async fn nodegroup(&self, id: &NodegroupId) -> CloudResult<Option<Nodegroup>> {
        self.read("eks:DescribeNodegroup", |has| has.nodegroups.get(&id.to_string()).cloned()).await
    }

    async fn nodegroup_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        self.read("eks:ListNodegroups", |has| {
            has.nodegroups.values().filter(|it| it.id.cluster == cluster).map(|it| it.id.name.clone()).collect()
        })
        .await
    }

    async fn fargate_profile_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        self.read("eks:ListFargateProfiles", |has| {
            has.fargate_profiles.get(cluster.as_str()).cloned().unwrap_or_default()
        })
        .await
    }

    async fn role(&self, name: &str) -> CloudResult<Option<Role>> {
        self.read("iam:GetRole", |has| has.roles.get(name).cloned()).await
    }

    async fn role_tags(&self, name: &str) -> CloudResult<Tags> {
        self.read("iam:GetRole", |has| has.roles.get(name).map(|it| it.tags.clone()).unwrap_or_default()).await
    }

    async fn profile_tags(&self, name: &str) -> CloudResult<Tags> {
        self.tags_of_other("iam:GetInstanceProfile", name).await
    }

    /// Like CloudFormation, it minds neither the type nor whether the stack is deleted. Ids are scrambled, so which of
    /// several it gives is arbitrary.
    async fn stack_listing(&self, (region, id): &(String, String)) -> CloudResult<Option<StackIdBuf>> {
        let there = Self { world: self.world.clone(), region: region.into() };
        let listing = |has: &Resources| {
            let with_it = has.stacks.values().filter(|it| it.members.iter().any(|it| it.resource.id == *id));
            with_it.map(|it| it.stack.id.clone()).min_by_key(|id| id.rsplit('/').next().map(str::to_owned))
        };
        there.read("cloudformation:DescribeStackResources", listing).await
    }

    async fn stack_summaries(&self) -> CloudResult<Vec<StackSummary>> {
        self.read("cloudformation:ListStacks", |has| {
            let summaries = has.stacks.values().map(|it| StackSummary {
                id: it.stack.id.clone(),
                status: it.stack.status.clone(),
                changed_at: it.members.iter().filter_map(|it| it.resource.changed_at).max(),
            });
            summaries.collect()
        })
        .await
    }

    async fn template(&self, stack: &StackId) -> CloudResult<Template> {
        self.read("cloudformation:GetTemplate", |has| {
            let members = has.stack(stack).into_iter().flat_map(|it| &it.members);
            members.map(|it| (it.resource.logical_id.clone(), it.declaration)).collect()
        })
        .await
    }

    async fn resource_tags(&self, resource: &ResourceName) -> CloudResult<Tags> {
        let ResourceName { cluster, name, .. } = resource;
        let with_cluster = cluster.iter().flat_map(|it| [format!("{it}|{name}"), format!("{name}|{it}")]);
        let ids = with_cluster.chain([name.clone()]).collect_vec();
        self.read("tag:GetResources", |has| ids.iter().find_map(|id| has.others.get(id)).cloned().unwrap_or_default())
            .await
    }

    async fn kept_vpcs(&self) -> CloudResult<Vec<VpcIdBuf>> {
        self.read("ec2:DescribeVpcs", |has| {
            has.vpcs.values().filter(|it| it.tags.say_keep()).map(|it| it.id.clone()).collect()
        })
        .await
    }

    async fn vpcs_of(&self, (_, id): &(String, String)) -> CloudResult<Option<Vec<VpcIdBuf>>> {
        self.read("ec2:DescribeVpcs", |has| {
            let known = has.endpoints.get(id).map(|it| &it.vpc).or(has.components.get(id).map(|(vpc, _)| vpc));
            let nodes = has.instances.values().filter(|it| it.tags.get("aws:autoscaling:groupName") == Some(id));
            let vpcs = known.into_iter().chain(has.vpc_of_other.get(id)).chain(nodes.filter_map(|it| it.vpc.as_ref()));
            let named = id.split('|').filter(|part| is_id("vpc", part)).map(VpcIdBuf::from);
            Some(vpcs.cloned().chain(named).collect_vec()).filter(|it| !it.is_empty())
        })
        .await
    }

    async fn rules(&self, ids: &[String]) -> CloudResult<Vec<SecurityGroupRule>> {
        self.read("ec2:DescribeSecurityGroupRules", |has| by_ids(&has.rules, ids)).await
    }

    async fn subnets_in_range(&self, association: &str) -> CloudResult<Vec<Subnet>> {
        self.read("ec2:DescribeVpcs", |has| {
            matching(&has.subnets, |it| has.range_of_subnet.get(&it.id).is_some_and(|it| it == association))
        })
        .await
    }

    async fn regional_nat_gateways_in(&self, vpc: &VpcId) -> CloudResult<Vec<String>> {
        self.read("ec2:DescribeNatGateways", |has| {
            let in_vpc = has.vpc_of_other.iter().filter(|(id, own)| *own == vpc && has.others.contains_key(*id));
            in_vpc.map(|(id, _)| id.clone()).filter(|id| is_id("nat", id)).collect()
        })
        .await
    }

    /// Like IAM, it gives the tags of profiles and providers only one by one.
    async fn remnants(&self, (kind, selection): &(RemnantKind, Selection)) -> CloudResult<Vec<Remnant>> {
        let kind = *kind;
        let one = if let Selection::One(id) = selection { Some(id) } else { None };
        let action = match (kind, one) {
            (RemnantKind::Volume, _) => "ec2:DescribeVolumes",
            (RemnantKind::Snapshot, _) => "ec2:DescribeSnapshots",
            (RemnantKind::Address, _) => "ec2:DescribeAddresses",
            (RemnantKind::LogGroup, _) => "logs:DescribeLogGroups",
            (RemnantKind::LaunchTemplate, _) => "ec2:DescribeLaunchTemplates",
            (RemnantKind::InstanceProfile, None) => "iam:ListInstanceProfiles",
            (RemnantKind::InstanceProfile, Some(_)) => "iam:GetInstanceProfile",
            (RemnantKind::OidcProvider, None) => "iam:ListOpenIDConnectProviders",
            (RemnantKind::OidcProvider, Some(_)) => "iam:GetOpenIDConnectProvider",
        };
        self.read(action, |has| {
            let all = has.remnants.get(&kind).into_iter().flat_map(BTreeMap::values).cloned();
            match one {
                Some(id) => all.filter(|it| it.id == *id).collect(),
                None if action.starts_with("iam:") => all.map(|it| Remnant { tags: Tags::default(), ..it }).collect(),
                None => all.collect(),
            }
        })
        .await
    }

    async fn databases(&self) -> CloudResult<Vec<Database>> {
        self.read("rds:DescribeDBInstances", |has| has.databases.clone()).await
    }
}
