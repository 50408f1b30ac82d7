//! A root stack with its nested stacks.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::Time;
use crate::inventory::{Inventory, Known, all_known, unless_forgotten};
use crate::model::resource_type::*;
use crate::model::*;
use crate::recognise;

/// A root stack and its nested stacks, each with its resources.
pub struct Tree<'a> {
    /// The root first, then each nested stack that is neither deleted nor retained.
    pub stacks: Vec<(&'a Stack, &'a [StackResource])>,
    remaining_ids: BTreeSet<&'a str>,
}

impl<'a> Tree<'a> {
    pub fn read(inventory: &'a Inventory, root: &'a Stack) -> Known<Self> {
        let mut stacks = vec![(root, inventory.subjects.stack_resources.get(&root.id)?.as_slice())];
        let mut next = 0;
        while let Some(&(_, resources)) = stacks.get(next) {
            next += 1;
            for nested in nested_stacks(resources).filter(|it| it.remains()) {
                if let Some(stack) = inventory.subjects.stack.get(StackId::new(&nested.id))?
                    && stacks.iter().all(|(known, _)| known.id != stack.id)
                {
                    stacks.push((stack, inventory.subjects.stack_resources.get(&stack.id)?));
                }
            }
        }
        let resources = stacks.iter().flat_map(|(_, resources)| *resources);
        let remaining_ids = resources.filter(|it| it.remains()).map(|it| it.id.as_str()).collect();
        Ok(Self { stacks, remaining_ids })
    }

    pub fn root(&self) -> &'a Stack {
        self.stacks[0].0
    }

    pub fn resources(&self) -> impl Iterator<Item = &'a StackResource> {
        self.stacks.iter().flat_map(|(_, resources)| *resources)
    }

    pub fn remaining(&self, kind: &str) -> impl Iterator<Item = &'a StackResource> {
        self.resources().filter(move |it| it.remains() && it.kind == kind)
    }

    /// Whether CloudFormation is still to delete this EC2 resource, which makes it no blocker.
    pub fn will_delete(&self, id: &str) -> bool {
        self.remaining_ids.contains(id)
    }

    /// The same for what is known by name, where a role and a cluster could be namesakes.
    pub fn will_delete_named(&self, kind: &str, name: &str) -> bool {
        self.will_delete(name) && self.remaining(kind).any(|it| it.id == name)
    }

    pub fn retains(&self, id: &str) -> bool {
        self.resources().any(|it| it.id == id && it.status == DELETE_SKIPPED)
    }

    pub(crate) fn will_delete_cluster(&self, name: &ClusterName) -> bool {
        CLUSTERS.iter().any(|kind| self.will_delete_named(kind, name))
    }

    /// Each resource with the stack that it is in.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&'a Stack, &'a StackResource)> {
        self.stacks.iter().flat_map(|&(stack, resources)| resources.iter().map(move |it| (stack, it)))
    }

    /// All that it has or had, also in nested stacks that are gone.
    pub(crate) fn resources_ever(&self, inventory: &'a Inventory) -> Known<Vec<&'a StackResource>> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        let mut listings: Vec<&[StackResource]> = self.stacks.iter().map(|(_, resources)| *resources).collect();
        while let Some(resources) = listings.pop() {
            found.extend(resources);
            for nested in nested_stacks(resources).filter(|it| it.status == DELETE_COMPLETE && seen.insert(&it.id)) {
                listings.push(resources_of_any(inventory, StackId::new(&nested.id))?);
            }
        }
        Ok(found)
    }

    /// The clusters that this stack has deleted or begun to, also inside nested stacks that are gone.
    pub fn deleted_clusters(&self, inventory: &'a Inventory) -> Known<BTreeSet<&'a ClusterName>> {
        let clusters = self.resources_ever(inventory)?.into_iter().filter(|it| it.is_cluster());
        Ok(clusters
            .filter(|it| it.status == DELETE_COMPLETE || it.is_begun())
            .map(|it| ClusterName::new(&it.id))
            .collect())
    }

    /// The clusters that it made or serves: its own, its nodegroups', and the one in eksctl's tag.
    pub fn clusters(&self) -> Vec<&'a ClusterName> {
        let of_resource = |resource: &'a StackResource| match resource.kind.as_str() {
            CLUSTER | CDK_CLUSTER => Some(resource.id.as_str()),
            NODEGROUP => resource.id.split_once('/').map(|(cluster, _)| cluster),
            _ => None,
        };
        let names = self
            .resources()
            .filter_map(of_resource)
            .map(ClusterName::new)
            .chain(recognise::eksctl_cluster(&self.root().tags));
        names.filter(|name| is_cluster_name(name)).unique().collect()
    }

    /// A new attachment's id is `IGW|vpc-…`. An old one's is opaque, and then only a stack with one VPC can tell.
    pub(crate) fn attached_vpc(&self, attachment: &'a str) -> Option<&'a VpcId> {
        let only_vpc = || self.resources().filter(|it| it.kind == VPC).exactly_one().ok().map(|it| it.id.as_str());
        let named = attachment.rsplit('|').next().filter(|it| is_id("vpc", it));
        named.or_else(only_vpc).filter(|it| is_id("vpc", it)).map(VpcId::new)
    }

    /// Whether a retry would delete this resource. CloudFormation shows that it retains one only when it comes to it,
    /// so this reads the template. With no `kind`, the id must be one that no other kind of resource can have.
    pub(crate) fn deletes(&self, inventory: &Inventory, kind: Option<&str>, id: &str) -> Known<bool> {
        if !self.will_delete(id) {
            return Ok(false);
        }
        let is_it = |it: &StackResource| it.id == id && it.remains() && kind.is_none_or(|kind| it.kind == kind);
        match self.members().find(|(_, resource)| is_it(resource)) {
            Some((stack, resource)) => Ok(!template_retains(inventory, stack, resource)?),
            None => Ok(false),
        }
    }

    /// The VPCs that its own resources are in, as far as the VPCs, subnets, groups and attachments among them show.
    /// Only the resources that `is_asked` picks are looked up.
    pub(crate) fn vpcs(&self, inventory: &'a Inventory, is_asked: fn(&StackResource) -> bool) -> Known<Vec<&'a VpcId>> {
        let vpc_of = |resource: &'a StackResource| {
            let (subjects, id) = (&inventory.subjects, resource.id.as_str());
            Ok(match resource.kind.as_str() {
                VPC => Some(VpcId::new(id)).filter(|id| is_id("vpc", id)),
                ATTACHMENT => self.attached_vpc(id),
                _ if !is_asked(resource) => None,
                GROUP if is_id("sg", id) => subjects.groups.find(id)?.map(|it| &*it.vpc),
                SUBNET if is_id("subnet", id) => subjects.subnets.find(id)?.map(|it| &*it.vpc),
                _ => None,
            })
        };
        Ok(all_known(self.resources().map(vpc_of))?.into_iter().flatten().unique().collect())
    }

    /// The cluster and the name of an access entry, an add-on or a Fargate profile. A physical id that lacks the
    /// cluster is tried with each of the stack's.
    pub(crate) fn places_of(&self, resource: &'a StackResource) -> Vec<(&'a ClusterName, &'a str)> {
        let id = resource.id.as_str();
        let given = match resource.kind == ACCESS_ENTRY {
            true => id.rsplit_once('|').map(|(principal, cluster)| (cluster, principal)),
            false => id.split_once(['|', '/']),
        };
        match given.filter(|(cluster, _)| is_cluster_name(cluster)) {
            Some((cluster, name)) => vec![(ClusterName::new(cluster), name)],
            None => self.clusters().into_iter().map(|cluster| (cluster, id)).collect(),
        }
    }

    /// Whether it has or had an EKS resource, or is eksctl's.
    pub(crate) fn has_tie_to_eks(&self, inventory: &'a Inventory) -> Known<bool> {
        let is_tie =
            |it: &StackResource| it.kind.starts_with("AWS::EKS::") || it.kind.starts_with("Custom::AWSCDK-EKS-");
        Ok(recognise::eksctl_cluster(&self.root().tags).is_some()
            || self.resources().any(is_tie)
            || self.resources_ever(inventory)?.into_iter().any(is_tie))
    }

    /// When its deletion last failed, or else when that began.
    pub(crate) fn failed_at(&self) -> Option<Time> {
        self.resources()
            .filter(|it| it.has_failed())
            .filter_map(|it| it.changed_at)
            .max()
            .or(self.root().deletion_began)
    }

    /// For a root that has failed: whether some other read is still from before that.
    pub(crate) fn lags_behind_failure(&self) -> bool {
        self.stacks.iter().any(|(stack, resources)| {
            // "The following resource(s) failed to delete: [A, B]. "
            let named = stack.reason.split(['[', ']']).nth(1).unwrap_or_default();
            let lags = |id: &str| resources.iter().any(|it| it.logical_id == id && !it.has_failed());
            stack.status == DELETE_IN_PROGRESS || (stack.status == DELETE_FAILED && named.split(", ").any(lags))
        })
    }
}

fn nested_stacks(resources: &[StackResource]) -> impl Iterator<Item = &StackResource> {
    resources.iter().filter(|it| it.kind == STACK && !it.id.is_empty())
}

/// A stack's resources, or none if CloudFormation has forgotten it.
pub(crate) fn resources_of_any<'a>(inventory: &'a Inventory, stack: &StackId) -> Known<&'a [StackResource]> {
    Ok(unless_forgotten(inventory.subjects.stack_resources.get(stack))?.map_or(&[], Vec::as_slice))
}

pub(crate) fn template_retains(inventory: &Inventory, stack: &Stack, resource: &StackResource) -> Known<bool> {
    Ok(!resource.is_begun() && inventory.declaration(&stack.id, &resource.logical_id)?.is_some_and(|it| it.retained))
}

impl StackResource {
    /// Whether the janitor can tell what holds a resource of this type.
    pub(crate) fn is_understood(&self) -> bool {
        let network = [GROUP, SUBNET, VPC, ATTACHMENT, GATEWAY, RANGE, SUBNET_RANGE];
        let kind = self.kind.as_str();
        (network.contains(&kind) || [CLUSTER, CDK_CLUSTER, NODEGROUP, ROLE, STACK].contains(&kind))
            && !self.id.starts_with("VGW|")
    }
}
