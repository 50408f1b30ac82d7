//! Whose a thing is: the cluster, the nodegroup and the stack behind it, and what is on record about them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::input::PlanInput;
use crate::cluster::Clusters;
use crate::inventory::{Inventory, Known};
use crate::model::*;
use crate::recognise::{self, GroupMaker, InterfaceMaker, Owner, PodNetwork};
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
    /// The instances that an interface is attached to or names, as far as EC2 still knows them.
    pub fn nodes_of(&self, interface: &Interface) -> Known<Vec<&'a Instance>> {
        let ids = interface.instance().into_iter().chain(recognise::nodes_named_by(interface));
        let nodes = ids.map(|id| self.inventory.owners.instances.find(id)).collect_vec();
        nodes.into_iter().filter_map(Result::transpose).collect()
    }

    /// From its own tags, or else from its nodes'. Cilium writes no EKS cluster's name, so for it the groups tell too.
    pub fn cluster_of(&self, interface: &Interface) -> Known<Owner> {
        let mut owner = Owner::of(&interface.tags);
        if owner == Owner::Untagged {
            owner = self.nodes_of(interface)?.iter().fold(owner, |owner, it| owner.and(Owner::of(&it.tags)));
        }
        if owner == Owner::Untagged
            && recognise::of_interface(interface) == InterfaceMaker::PodNetwork(PodNetwork::Cilium)
        {
            for group in interface.groups.iter().map(|id| self.inventory.group(&interface.vpc, id)).collect_vec() {
                owner = owner.and(group?.map_or(Owner::Untagged, |it| Owner::of(&it.tags)));
            }
        }
        Ok(owner)
    }

    /// When the oldest thing that bears a cluster's name in a VPC was made. Only balancers and some interfaces say.
    pub fn oldest_thing_of(&self, cluster: &str, vpc: &str) -> Known<Option<crate::Time>> {
        let (balancers, interfaces) =
            (self.inventory.balancers_in(vpc), self.inventory.candidates.interfaces_in.get(vpc));
        let balancers = balancers?.filter_map(|it| Some((it.created_at?, &it.tags)));
        let dated = balancers.chain(interfaces?.iter().filter_map(|it| Some((recognise::created_at(it)?, &it.tags))));
        Ok(dated.filter(|(_, tags)| Owner::of(tags).mentions(cluster)).map(|(time, _)| time).min())
    }

    /// The stack of a resource that has no tag to say so, and an id that nothing else can have.
    pub fn stack_of(&self, kind: &str, id: &str) -> Known<Option<&'a str>> {
        match self.clusters.tree.into_iter().flat_map(Tree::members).find(|(_, it)| it.kind == kind && it.id == id) {
            Some((stack, _)) => Ok(Some(&stack.id)),
            None => Ok(self.inventory.subjects.stack_owning.get(&(kind.into(), id.into()))?.as_deref()),
        }
    }

    pub fn stack_of_nodegroup(&self, id: &NodegroupId) -> Known<Option<&'a str>> {
        match self.inventory.subjects.nodegroup.get(id)?.as_ref().and_then(|it| it.tags.stack()) {
            Some(stack) => Ok(Some(stack)),
            None => self.stack_of(resource_type::NODEGROUP, &id.to_string()),
        }
    }

    /// The root stack that a nodegroup belongs to, unless that has been deleted.
    pub fn root_of_nodegroup(&self, id: &NodegroupId) -> Known<Option<&'a Stack>> {
        let root = self.stack_of_nodegroup(id)?.map(|stack| self.inventory.root_of(stack)).transpose()?;
        Ok(root.flatten().filter(|root| root.status != DELETE_COMPLETE))
    }

    /// The nodegroup whose remote access group this is.
    pub fn nodegroup_of(&self, group: &SecurityGroup) -> Known<Option<&'a Nodegroup>> {
        let inventory = self.inventory;
        let is_its = |it: &&Nodegroup| it.remote_access_group.as_ref() == Some(&group.id);
        let already_read = inventory.subjects.nodegroup.answers().flatten().find(is_its);
        if already_read.is_some() || recognise::of_group(group) != GroupMaker::RemoteAccess {
            return Ok(already_read);
        }
        for cluster in self.clusters.living_in(&group.vpc)? {
            // Reading them is enough: the next pass finds the right one among those already read.
            inventory.nodegroups_of(&cluster.name)?;
        }
        Ok(None)
    }

    /// Where something global, such as a role, may be in use.
    pub fn covered_regions(&self) -> Known<BTreeSet<&'a String>> {
        let mut regions: BTreeSet<&String> = self.input.settings.regions.iter().collect();
        if regions.is_empty() {
            regions.extend(self.inventory.subjects.enabled_regions.get(&())?);
        }
        regions.insert(&self.inventory.region);
        Ok(regions)
    }
}
