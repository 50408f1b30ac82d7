//! What an account holds at one moment.

use std::collections::{BTreeMap, BTreeSet};

use janitor_core::Time;
use janitor_core::model::*;

use super::{Account, Deployed};

type ById<T> = BTreeMap<String, T>;

/// Each map's key is the id, name or ARN by which the janitor knows the thing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    pub vpcs: ById<Vpc>,
    pub subnets: ById<Subnet>,
    pub gateways: ById<Gateway>,
    pub endpoints: ById<Endpoint>,
    /// With the VPC that each is in.
    pub components: ById<(VpcIdBuf, ComponentKind)>,
    /// `names_groups` is filled in from the rules when a group is read.
    pub groups: ById<SecurityGroup>,
    pub rules: ById<SecurityGroupRule>,
    pub interfaces: ById<Interface>,
    pub instances: ById<Instance>,
    /// What a cluster can leave outside its VPC.
    pub remnants: BTreeMap<RemnantKind, ById<Remnant>>,
    pub balancers: ById<Balancer>,
    pub target_groups: ById<TargetGroup>,
    /// By load balancer, since each has one listener.
    pub listener_rules: BTreeMap<String, Vec<serde_json::Value>>,
    /// Of classic balancers and of target groups.
    pub targets: ById<Vec<LbTarget>>,
    pub clusters: ById<Cluster>,
    /// By `cluster/name`.
    pub nodegroups: ById<Nodegroup>,
    /// Their names, by cluster.
    pub fargate_profiles: ById<Vec<String>>,
    pub capabilities: ById<Vec<String>>,
    pub roles: ById<Role>,
    /// The ARN of each instance's profile.
    pub instance_profiles: ById<String>,
    /// Things of which only the tags matter: instance profiles, scaling groups, launch templates, buckets.
    pub others: ById<Tags>,
    /// The VPC of those that are in one. A `nat-` among them is a regional NAT gateway.
    pub vpc_of_other: ById<VpcIdBuf>,
    /// The association of the VPC's address range that each subnet lies in.
    pub range_of_subnet: ById<String>,
    pub databases: Vec<Database>,
    /// Instances and balancers with protection against deletion.
    pub protected: BTreeSet<String>,
    /// Interfaces that are left detached, and not deleted, when their instance ends.
    pub outlive_instance: BTreeSet<String>,
    /// Instances that EC2's reads leave out until this time, as they may a new one.
    pub unlisted_until: ById<Time>,
    pub(crate) terminated_at: ById<Time>,
    pub(crate) stacks: ById<Deployed>,
}

impl Resources {
    fn tags_mut(&mut self, id: &str) -> Option<&mut Tags> {
        macro_rules! among {
            ($($table:ident),+) => { None$(.or(self.$table.get_mut(id).map(|it| &mut it.tags)))+ };
        }
        among!(vpcs, subnets, gateways, endpoints, groups, rules, interfaces, instances)
            .or(self.remnants.values_mut().find_map(|it| it.get_mut(id)).map(|it| &mut it.tags))
            .or(among!(balancers, target_groups, clusters, nodegroups, roles))
            .or(self.stacks.get_mut(id).map(|it| &mut it.stack.tags))
            .or(self.others.get_mut(id))
    }

    pub(crate) fn tag_if_taggable(&mut self, id: &str, key: &str, value: &str) -> bool {
        self.tags_mut(id).map(|tags| tags.0.insert(key.into(), value.into())).is_some()
    }

    /// By id, or by name unless it is deleted.
    pub(crate) fn stack(&self, name_or_id: &str) -> Option<&Deployed> {
        let by_name = || self.stacks.values().find(|it| it.stack.name == name_or_id && !it.is_deleted());
        self.stacks.get(name_or_id).or_else(by_name)
    }

    /// EC2 forgets a terminated instance after about an hour.
    pub(crate) fn lists_instance(&self, id: &str, now: Time) -> bool {
        self.unlisted_until.get(id).is_none_or(|time| *time <= now)
            && self.terminated_at.get(id).is_none_or(|time| now < *time + crate::hours(1))
    }
}

impl Account {
    /// Whether a thing of any kind is there, and neither deleted nor terminated.
    pub fn exists(&self, id: &str) -> bool {
        let has = &self.has;
        macro_rules! among {
            ($($table:ident),+) => { $(has.$table.contains_key(id))||+ };
        }
        among!(vpcs, subnets, gateways, components, groups, rules, interfaces, others)
            || has.remnants.values().any(|it| it.contains_key(id))
            || among!(balancers, target_groups, clusters, nodegroups, roles)
            || has.endpoints.get(id).is_some_and(|it| it.state != "deleted")
            || has.instances.get(id).is_some_and(|it| !it.is_terminated())
            || has.stack(id).is_some_and(|it| !it.is_deleted())
    }

    /// Tags a thing of any kind.
    pub fn tag(&mut self, id: &str, key: &str, value: &str) {
        assert!(self.has.tag_if_taggable(id, key, value), "there is no {id} to tag");
    }

    pub fn untag(&mut self, id: &str, key: &str) {
        self.has.tags_mut(id).unwrap_or_else(|| panic!("there is no {id} to untag")).0.remove(key);
    }

    /// Gives a thing the keep tag.
    pub fn keep(&mut self, id: &str) {
        self.tag(id, KEEP_TAG, "true");
    }

    pub fn unprotect_stack(&mut self, id: &str) {
        self.deployed(id).stack.protected = false;
    }

    /// Turns on the protection of a stack, a cluster, an instance or a balancer.
    pub fn protect(&mut self, id: &str) {
        if let Some(deployed) = self.has.stacks.get_mut(id) {
            deployed.stack.protected = true;
        } else if let Some(cluster) = self.has.clusters.get_mut(id) {
            cluster.protected = true;
        } else {
            assert!(self.exists(id), "there is no {id} to protect");
            self.has.protected.insert(id.into());
        }
    }
}
