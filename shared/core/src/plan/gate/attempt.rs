//! Whether the deletion of the job's own stack or nodegroup is still wanted, and is the janitor's to help at all.

use chrono::TimeDelta;

use super::Gate;
use crate::Time;
use crate::inventory::Known;
use crate::memory::Memory;
use crate::model::resource_type::{CDK_CLUSTER, CLUSTER, NODEGROUP, SCALING_GROUP};
use crate::model::*;
use crate::plan::deletion::Deletion;
use crate::plan::intent::{Naming, Wanted};
use crate::plan::objection::{Judged, Objection, VetoSource, all, stop_if};
use crate::plan::reasons::{KeepReason, Veto};
use crate::plan::thing::Thing;
use crate::recognise::{self, OwningCluster};
use crate::tree::Tree;

/// A stack counts as tied to EKS if a cluster was deleted in the stack's VPC within this time before the stack failed.
const TIE_LASTS: TimeDelta = TimeDelta::hours(2);

impl<'a> Gate<'a> {
    /// Passes if the job's stack is the janitor's to help. Other teams' stacks are not. So unless a person names the
    /// stack, it needs a tie to EKS in two cases: its retry would borrow a service role, or only a scan has found it.
    pub fn stack_may_be_helped(&self) -> Judged {
        let Some(tree) = self.deletion.tree() else { return Ok(()) };
        self.answers.once("tie", "", || {
            let root = tree.root();
            stop_if(!root.is_being_deleted(), KeepReason::NotBeingDeleted)?;
            let needs_tie = match self.input.intent.naming() {
                Some(Naming::ByName) => false,
                Some(Naming::ByScan) => true,
                Some(Naming::ByError) | None => root.service_role.is_some(),
            };
            let not_ours = Objection::Veto(VetoSource::Stack(root.id.clone()), Veto::NothingToDoWithEks);
            stop_if(needs_tie && !self.has_tie_to_eks(tree)?, not_ours)
        })
    }

    fn has_tie_to_eks(&self, tree: &Tree<'a>) -> Known<bool> {
        if self.input.memory.was_blocked_by_kubernetes || tree.has_tie_to_eks(self.inventory)? {
            return Ok(true);
        }
        let failed_at = self.deletion.failed_at().unwrap_or(self.inventory.read_at);
        let is_shortly_before = |time: Time| failed_at - TIE_LASTS <= time && time <= failed_at;
        for vpc in tree.vpcs(self.inventory, StackResource::is_begun)? {
            let mut records = self.inventory.records.clusters_in.get(vpc)?.clusters.iter();
            if records.any(|record| record.ending_at.is_some_and(is_shortly_before)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How much of the deletion is still wanted. A deletion that is running is wanted for as long as it runs.
    pub(super) fn wanted(&self) -> Wanted {
        match self.deletion.has_failed() {
            true => self.input.intent.after_failure(self.deletion.failed_at(), self.input.memory.handed_back_at),
            false => Wanted::SameAttempt,
        }
    }

    /// Passes if somebody still wants the job's own stack or nodegroup deleted. Every change that finishes that
    /// deletion must pass this.
    pub fn is_still_wanted(&self) -> Judged {
        self.answers.once("wanted", "", || match self.wanted() {
            Wanted::Nothing => Err(KeepReason::AttemptIsOver.into()),
            Wanted::WhatIsDead | Wanted::SameAttempt => self.no_cluster_is_taken_back(),
            Wanted::Everything => Ok(()),
        })
    }

    /// Somebody who gives a cluster a new nodegroup, node or load balancer after its deletion failed means to keep it.
    fn no_cluster_is_taken_back(&self) -> Judged {
        let (Some(tree), Some(failed_at)) = (self.deletion.tree(), self.deletion.failed_at()) else { return Ok(()) };
        let inventory = self.inventory;
        all(tree.resources().filter(|it| it.is_cluster() && it.remains()).map(|resource| {
            let Some(cluster) = inventory.cluster(ClusterName::new(&resource.id))?.filter(|it| it.works()) else {
                return Ok(());
            };
            if !self.deletion.takes_cluster(inventory, &cluster.name)? {
                return Ok(());
            }
            let nodegroups = inventory.nodegroups_of(&cluster.name);
            let instances = inventory.owners.instances_in.get(&cluster.vpc);
            let balancers = cluster.vpc.as_deref().map(|vpc| inventory.balancers_in(vpc)).transpose();
            let is_its = |tags: &Tags| OwningCluster::of(tags).mentions(&cluster.name);
            let nodes = instances?.iter().filter(|it| it.is_alive() && is_its(&it.tags));
            let balancers = balancers?.into_iter().flatten().filter(|it| is_its(&it.tags));
            let mut things = itertools::chain!(
                nodegroups?.into_iter().map(|it| (it.created_at, format!("nodegroup {}", it.id.name))),
                nodes.map(|it| (it.launched_at, format!("node {}", it.id))),
                balancers.map(|it| (it.created_at, format!("load balancer {}", it.name()))),
            );
            let newer = things.find(|(made_at, _)| *made_at > Some(failed_at));
            newer.map_or(Ok(()), |(_, thing)| Err(KeepReason::TakenBack(thing).into()))
        }))
    }

    /// Whether a stack's resource is a cluster or nodes that still work.
    pub(super) fn resource_works(&self, resource: &StackResource) -> Known<bool> {
        let id = resource.id.as_str();
        match resource.kind.as_str() {
            CLUSTER | CDK_CLUSTER => Ok(self.inventory.cluster(ClusterName::new(id))?.is_some_and(Cluster::works)),
            NODEGROUP => match NodegroupId::parse(id) {
                Some(id) => {
                    self.inventory.subjects.nodegroup.get(&id)?.as_ref().map_or(Ok(false), |it| self.nodes_work(it))
                }
                None => Ok(false),
            },
            SCALING_GROUP => {
                let mut instances = self.inventory.owners.instances_in.get(&None)?.iter();
                Ok(instances.any(|it| it.is_alive() && recognise::scaling_group_of(it) == Some(id)))
            }
            _other => Ok(false),
        }
    }

    /// Whether a nodegroup still works. It does if it has running nodes, whatever its status. A healthy nodegroup with
    /// no nodes works too, because it can start one at any time.
    pub(super) fn nodes_work(&self, nodegroup: &Nodegroup) -> Known<bool> {
        Ok((!nodegroup.is_ending() && !nodegroup.has_failed()) || !self.live_nodes_of(&nodegroup.id)?.is_empty())
    }

    pub(super) fn live_nodes_of(&self, id: &NodegroupId) -> Known<Vec<&'a Instance>> {
        let vpc = self.inventory.cluster(&id.cluster)?.and_then(|cluster| cluster.vpc.clone());
        let instances = self.inventory.owners.instances_in.get(&vpc)?.iter();
        Ok(instances.filter(|it| it.is_alive() && recognise::nodegroup_of(it).as_ref() == Some(id)).collect())
    }

    /// Notes that `thing` is in the way of the stack resource or nodegroup whose id is `stuck`. This note is what later
    /// lets a retry delete something that works, so a read that failed does not count as having seen a blocker.
    pub fn note_blocker(&self, memory: &mut Memory, stuck: &str, thing: &Thing, objection: Option<&Objection>) {
        if matches!(self.deletion, Deletion::Stack(_) | Deletion::Nodegroup(_)) {
            memory.was_blocked_by_kubernetes |= thing.is_from_kubernetes;
            if !stuck.is_empty() && !objection.is_some_and(Objection::is_lack_of_facts) {
                memory.blocked.insert(stuck.into());
            }
        }
    }
}
