//! Finds the cluster, the nodegroup and the stack that a thing belongs to.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::input::PlanInput;
use crate::cluster::Clusters;
use crate::inventory::{Inventory, Known};
use crate::model::*;
use crate::recognise::{self, GroupMaker, InterfaceMaker, OwningCluster, PodNetwork};
use crate::tree::Tree;

#[derive(Clone, Copy)]
pub(super) struct Ownership<'a> {
    pub inventory: &'a Inventory,
    pub input: PlanInput<'a>,
    pub clusters: Clusters<'a>,
}

impl<'a> Ownership<'a> {
    /// `tree` is the job's own stack.
    pub fn new(inventory: &'a Inventory, input: PlanInput<'a>, tree: Option<&'a Tree<'a>>) -> Self {
        let clusters =
            Clusters { inventory, seen: &input.memory.clusters, tree, stated_gone: Some(&input.settings.stated.gone) };
        Self { inventory, input, clusters }
    }
    /// The instances that an ENI is attached to or names in its tags or description, as far as EC2 still knows them.
    pub fn nodes_of(&self, interface: &Interface) -> Known<Vec<&'a Instance>> {
        let ids = interface.instance().into_iter().chain(recognise::nodes_named_by(interface));
        let nodes = ids.map(|id| self.inventory.owners.instances.find(id)).collect_vec();
        nodes.into_iter().filter_map(Result::transpose).collect()
    }

    /// The cluster that an ENI belongs to, by the ENI's own tags or else by its nodes' tags. Cilium does not write the
    /// EKS cluster's name on its ENIs, so for those the tags of the security groups count too.
    pub fn cluster_of(&self, interface: &Interface) -> Known<OwningCluster> {
        let mut owner = OwningCluster::of(&interface.tags);
        if owner == OwningCluster::Untagged {
            owner = self.nodes_of(interface)?.iter().fold(owner, |owner, it| owner.and(OwningCluster::of(&it.tags)));
        }
        if owner == OwningCluster::Untagged
            && recognise::of_interface(interface) == InterfaceMaker::PodNetwork(PodNetwork::Cilium)
        {
            for group in interface.groups.iter().map(|id| self.inventory.group(&interface.vpc, id)).collect_vec() {
                owner = owner.and(group?.map_or(OwningCluster::Untagged, |it| OwningCluster::of(&it.tags)));
            }
        }
        Ok(owner)
    }

    /// When the oldest thing with a cluster's tags in a VPC was created. Only load balancers and some ENIs have a
    /// creation time.
    pub fn oldest_thing_of(&self, cluster: &ClusterName, vpc: &VpcId) -> Known<Option<crate::Time>> {
        let (balancers, interfaces) =
            (self.inventory.balancers_in(vpc), self.inventory.candidates.interfaces_in.get(vpc));
        let balancers = balancers?.filter_map(|it| Some((it.created_at?, &it.tags)));
        let dated = balancers.chain(interfaces?.iter().filter_map(|it| Some((recognise::created_at(it)?, &it.tags))));
        Ok(dated.filter(|(_, tags)| OwningCluster::of(tags).mentions(cluster)).map(|(time, _)| time).min())
    }

    /// The stack that owns a resource which has no stack tag. The id must be one that no other resource of its type can
    /// have.
    pub fn stack_of(&self, kind: &str, id: &str) -> Known<Option<&'a StackId>> {
        match self.clusters.tree.into_iter().flat_map(Tree::members).find(|(_, it)| it.kind == kind && it.id == id) {
            Some((stack, _)) => Ok(Some(&stack.id)),
            None => Ok(self.inventory.subjects.stack_owning.get(&(kind.into(), id.into()))?.as_deref()),
        }
    }

    pub fn stack_of_nodegroup(&self, id: &NodegroupId) -> Known<Option<&'a StackId>> {
        match self.inventory.subjects.nodegroup.get(id)?.as_ref().and_then(|it| it.tags.stack()) {
            Some(stack) => Ok(Some(stack)),
            None => self.stack_of(resource_type::NODEGROUP, &id.to_string()),
        }
    }

    /// The root stack that a nodegroup belongs to, unless that stack has been deleted.
    pub fn root_of_nodegroup(&self, id: &NodegroupId) -> Known<Option<&'a Stack>> {
        let root = self.stack_of_nodegroup(id)?.map(|stack| self.inventory.root_of(stack)).transpose()?;
        Ok(root.flatten().filter(|root| root.status != DELETE_COMPLETE))
    }

    /// The nodegroup for which EKS made this group as its remote access group.
    pub fn nodegroup_of(&self, group: &SecurityGroup) -> Known<Option<&'a Nodegroup>> {
        let inventory = self.inventory;
        let is_its = |it: &&Nodegroup| it.remote_access_group.as_ref() == Some(&group.id);
        let already_read = inventory.subjects.nodegroup.answers().flatten().find(is_its);
        if already_read.is_some() || recognise::of_group(group) != GroupMaker::RemoteAccess {
            return Ok(already_read);
        }
        for cluster in self.clusters.living_in(&group.vpc)? {
            // The result is not used here. Asking queues the reads, and the planner's next pass finds the nodegroup
            // among those that are already read.
            inventory.nodegroups_of(&cluster.name)?;
        }
        Ok(None)
    }

    /// The regions in which something global, such as a role, may be in use.
    pub fn covered_regions(&self) -> Known<BTreeSet<&'a String>> {
        let mut regions: BTreeSet<&String> = self.input.settings.regions.iter().collect();
        if regions.is_empty() {
            regions.extend(self.inventory.subjects.enabled_regions.get(&())?);
        }
        regions.insert(&self.inventory.region);
        Ok(regions)
    }
}
