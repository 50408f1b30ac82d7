//! What goes with a cluster when its owner deletes it, and the account as that would leave it.

use std::collections::BTreeSet;

use crate::Time;
use crate::cluster::Clusters;
use crate::inventory::{Inventory, Known};
use crate::model::ClusterRecord;
use crate::model::resource_type::*;
use crate::model::*;
use crate::recognise::{self, GroupMaker, InterfaceMaker, OwningCluster};
use crate::tree::Tree;

pub(super) struct Teardown {
    pub cluster: Cluster,
    pub vpc: VpcIdBuf,
    /// The root stack that holds the cluster, and then the others that eksctl deletes with it.
    pub stacks: Vec<Stack>,
    /// Of those stacks and their nested ones.
    pub resources: Vec<StackResource>,
    pub nodegroups: Vec<Nodegroup>,
}

impl Teardown {
    /// `None` if there is no such cluster in a VPC.
    pub fn read(inventory: &Inventory, name: &ClusterName) -> Known<Option<Self>> {
        let Some((cluster, vpc)) = inventory.cluster(name)?.and_then(|it| Some((it.clone(), it.vpc.clone()?))) else {
            return Ok(None);
        };
        let mut stacks: Vec<_> =
            Clusters::of(inventory).roots_that_go_with(name, Some(&vpc))?.into_iter().cloned().collect();
        let mut resources = Vec::new();
        for stack in &stacks {
            resources.extend(Tree::read(inventory, stack)?.resources().filter(|it| it.remains()).cloned());
        }
        // Only its own stack's deletion leads to that of its nodes' stacks.
        if !resources.iter().any(|it| it.is_cluster() && it.id == name) {
            (stacks, resources) = Default::default();
        }
        let nodegroups = inventory.nodegroups_of(name)?.into_iter().cloned().collect();
        Ok(Some(Self { cluster, vpc, stacks, resources, nodegroups }))
    }

    pub fn has(&self, kind: &str, id: &str) -> bool {
        self.resources.iter().any(|it| it.kind == kind && it.id == id)
    }

    /// CloudFormation puts the cluster's name, and one of two separators, before a profile's. The CDK does not.
    pub fn has_fargate_profile(&self, name: &ClusterName) -> bool {
        let mut profiles =
            self.resources.iter().filter(|it| [FARGATE_PROFILE, CDK_FARGATE_PROFILE].contains(&&*it.kind));
        profiles.any(|profile| profile.id.rsplit(['|', '/']).next() == Some(name))
    }

    pub fn is_by_eksctl(&self) -> bool {
        self.stacks.first().is_some_and(|stack| recognise::eksctl_cluster(&stack.tags).is_some())
    }

    /// As if its deletion began now.
    pub fn record(&self, now: Time) -> ClusterRecord {
        let seen = ClusterRecord::of(&self.cluster, now).unwrap_or_default();
        ClusterRecord { stack: self.stacks.first().map(|stack| stack.id.clone()), ending_at: Some(now), ..seen }
    }

    fn owns(&self, tags: &Tags) -> bool {
        OwningCluster::of(tags).cluster() == Some(&self.cluster.name)
    }

    /// With no stack to say so, a group that somebody tagged as the cluster's own is taken to go with it.
    fn deletes_group(&self, group: &SecurityGroup) -> bool {
        match self.stacks.is_empty() {
            true => {
                self.owns(&group.tags)
                    && recognise::of_group(group) == GroupMaker::Unknown
                    && group.tags.stack().is_none()
            }
            false => self.has(GROUP, &group.id),
        }
    }

    fn ends(&self, node: &Instance) -> bool {
        let is_managed = recognise::nodegroup_of(node).is_some_and(|id| id.cluster == self.cluster.name);
        let scales = |group| self.has(SCALING_GROUP, group) || (self.stacks.is_empty() && self.owns(&node.tags));
        is_managed
            || !node.is_alive()
            || recognise::scaling_group_of(node).is_some_and(scales)
            || (node.operator.is_some() && self.owns(&node.tags))
    }

    /// A copy of `now` in which the cluster and its nodes are gone, and CloudFormation has reached the network.
    pub fn aftermath(&self, now: &Inventory) -> Known<Inventory> {
        let vpc = Some(self.vpc.clone());
        let (instances, interfaces) = (now.owners.instances_in.get(&vpc), now.candidates.interfaces_in.get(&self.vpc));
        let balancers = now.candidates.v2_balancers_in.get(&vpc);
        let nodes: BTreeSet<&str> = instances?.iter().filter(|it| self.ends(it)).map(|it| it.id.as_str()).collect();
        let balancers: Vec<&str> =
            balancers?.iter().filter(|it| self.eks_removes(&it.tags)).map(Balancer::path).collect();
        let goes = |interface: &Interface| match recognise::of_interface(interface) {
            InterfaceMaker::ControlPlane { cluster } => cluster == self.cluster.name,
            InterfaceMaker::Balancer { path } => balancers.contains(&path),
            _ => interface.instance().is_some_and(|id| nodes.contains(id)),
        };
        let addresses: Vec<_> = interfaces?.iter().filter(|it| goes(it)).flat_map(|it| &it.addresses).collect();
        let is_ended = |backend: &LbTarget| match backend.id.parse::<std::net::IpAddr>() {
            Ok(address) => addresses.iter().any(|range| range.contains(&address)),
            Err(_) => nodes.contains(backend.id.as_str()),
        };

        let mut then = now.clone();
        let (candidates, owners) = (&mut then.candidates, &mut then.owners);
        for listed in candidates.interfaces_in.values_mut().chain(candidates.interfaces_using.values_mut()) {
            listed.retain(|it| !goes(it));
            for interface in listed.iter_mut().filter(|interface| self.is_pods_branch(interface)) {
                interface.status = "available".into();
            }
        }
        for listed in owners.instances_in.values_mut() {
            listed.retain(|it| !nodes.contains(it.id.as_str()));
        }
        let known = owners.instances.answers_mut().flat_map(|(_, found)| found);
        for node in known.filter(|node| nodes.contains(node.id.as_str())) {
            node.state = "terminated".into();
        }
        for backends in then.balancing.targets.values_mut() {
            backends.retain(|it| !is_ended(it));
        }
        self.end_cluster(&mut then);
        self.begin_stacks(&mut then);
        Ok(then)
    }

    /// Auto Mode removes its own balancers with the cluster.
    fn eks_removes(&self, tags: &Tags) -> bool {
        self.owns(tags) && recognise::is_made_by_auto_mode(tags)
    }

    /// A pod with security groups of its own leaves its interface behind.
    fn is_pods_branch(&self, interface: &Interface) -> bool {
        recognise::of_interface(interface) == InterfaceMaker::PodNetwork(recognise::PodNetwork::Branch)
            && self.owns(&interface.tags)
    }

    fn end_cluster(&self, then: &mut Inventory) {
        let (name, record) = (&self.cluster.name, self.record(then.read_at));
        for (_, records) in then.records.clusters_in.answers_mut().filter(|(vpc, _)| **vpc == self.vpc) {
            record.add_to(&mut records.clusters);
        }
        then.owners.cluster.insert(name.clone(), Ok(None));
        for nodegroup in &self.nodegroups {
            then.subjects.nodegroup.insert(nodegroup.id.clone(), Ok(None));
        }

        let candidates = &mut then.candidates;
        for all in candidates.v2_balancers_in.values_mut() {
            all.retain(|it| !self.eks_removes(&it.tags));
        }
        for all in candidates.target_groups_in.values_mut() {
            all.retain(|it| !self.eks_removes(&it.tags));
        }
        let is_for_access =
            |group: &SecurityGroup| self.nodegroups.iter().any(|it| it.remote_access_group.as_ref() == Some(&group.id));
        for groups in candidates.groups_in.values_mut() {
            groups.retain(|group| !is_for_access(group) && !self.eks_removes(&group.tags));
            // A group that is deleted takes its own rules with it.
            let going =
                groups.iter_mut().filter(|it| self.deletes_group(it) || recognise::eks_cluster_of(it) == Some(name));
            for group in going {
                group.names_groups.clear();
            }
        }
    }

    /// The other stacks are nested in the first, so that one plan knows all that goes.
    fn begin_stacks(&self, then: &mut Inventory) {
        let Some((root, others)) = self.stacks.split_first() else { return };
        for stack in then.subjects.stack.answers_mut().filter_map(|(_, stack)| stack.as_mut()) {
            if self.stacks.iter().any(|it| it.id == stack.id) {
                // A protection is reported by itself, and nothing is deleted until it is lifted.
                (stack.status, stack.protected) = (DELETE_IN_PROGRESS.into(), false);
            }
        }
        begin_network(then, |it| self.has(&it.kind, &it.id));
        for (id, resources) in then.subjects.stack_resources.answers_mut() {
            let ended = resources
                .iter_mut()
                .filter(|it| self.has(&it.kind, &it.id) && (it.is_cluster() || it.kind == NODEGROUP));
            for stack in ended {
                stack.status = DELETE_COMPLETE.into();
            }
            if *id == root.id {
                let nested =
                    |it: &Stack| StackResource { id: it.id.clone().into(), kind: STACK.into(), ..Default::default() };
                resources.extend(others.iter().map(nested));
            }
        }
    }
}

/// Has CloudFormation begin on those of the groups, subnets, VPCs and gateway attachments that `goes` picks.
pub(super) fn begin_network(then: &mut Inventory, goes: impl Fn(&StackResource) -> bool) {
    let resources = then.subjects.stack_resources.answers_mut().flat_map(|(_, all)| all);
    for resource in resources.filter(|it| [GROUP, SUBNET, VPC, ATTACHMENT].contains(&it.kind.as_str()) && goes(it)) {
        resource.status = DELETE_IN_PROGRESS.into();
    }
}
