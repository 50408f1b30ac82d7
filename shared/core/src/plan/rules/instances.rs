//! The rules for instances: those that are ending, Karpenter's, and everybody else's.

use super::Rules;
use crate::inventory::Known;
use crate::model::resource_type::NODEGROUP;
use crate::model::{Instance, Nodegroup};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::hang::{hang_of, hangs};
use crate::plan::objection::{Judged, Objection, stop_if};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::recognise::{self, OwningCluster};
use crate::target::Target;

impl<'a> Rules<'a> {
    /// The reason to wait for an instance, if AWS is already ending it.
    pub fn wait_if_ending(&self, instance: &Instance) -> Known<Option<WaitReason>> {
        if !instance.is_alive() {
            return Ok(Some(WaitReason::NodeEnding(instance.id.clone())));
        }
        let Some(id) = recognise::nodegroup_of(instance) else { return Ok(None) };
        let nodegroup = self.inventory.subjects.nodegroup.get(&id)?.as_ref();
        let nodegroup = nodegroup.filter(|it| it.is_ending() && !self.hangs(it));
        Ok(nodegroup.map(|it| WaitReason::NodegroupBusy { id, status: it.status.clone() }))
    }

    /// Waits for an instance that AWS is ending. Any other instance can be removed only as an orphan node.
    pub fn judge_instance(&self, instance: &'a Instance) -> Judged<Candidate<'a>> {
        self.wait_if_ending(instance)?.map_or_else(|| self.orphan_node(instance), |reason| Err(reason.into()))
    }

    /// The janitor never removes a nodegroup. It waits for one that is being deleted or that another job is helping,
    /// and keeps any other.
    pub fn objection_to_nodegroup(&self, nodegroup: &Nodegroup) -> Objection {
        let Nodegroup { id, status, created_at, .. } = nodegroup;
        let is_being_helped = || match self.ownership.stack_of_nodegroup(id)? {
            Some(stack) => self.is_another_deletion(stack),
            None => Ok(self.inventory.job_of(&Target::Nodegroup { id: id.clone(), created_at: *created_at })?.open),
        };
        if self.hangs(nodegroup) {
            hang_of(nodegroup).into()
        } else if nodegroup.is_ending() {
            WaitReason::NodegroupBusy { id: id.clone(), status: status.clone() }.into()
        } else if is_being_helped() == Ok(true) {
            WaitReason::OtherDeletion(format!("nodegroup {id}")).into()
        } else {
            KeepReason::NodegroupAlive(status.clone()).into()
        }
    }

    /// Whether a nodegroup has been `DELETING` for too long, counted from the latest time at which its deletion may
    /// have begun.
    pub fn hangs(&self, nodegroup: &Nodegroup) -> bool {
        let (intent, id) = (self.input.intent, nodegroup.id.to_string());
        let mut resources = self.deletion.tree().into_iter().flat_map(|tree| tree.remaining(NODEGROUP));
        let in_stack =
            resources.find(|resource| resource.id == id && !resource.has_failed()).and_then(|it| it.changed_at);
        // A job that an event opened begins with the deletion that it follows. An operator's job may begin at any time,
        // so its start says nothing.
        let of_job = intent.naming().is_none().then(|| intent.called_at.unwrap_or(intent.began_at));
        hangs(nodegroup, in_stack.or(of_job), self.inventory.read_at)
    }

    /// Proposes terminating a Karpenter node that has outlived its cluster, if the settings allow that.
    pub fn orphan_node(&self, instance: &'a Instance) -> Judged<Candidate<'a>> {
        let owner = OwningCluster::of(&instance.tags);
        let (Some(vpc), Some(cluster)) = (&instance.vpc, owner.cluster()) else {
            return Err(KeepReason::InstanceAlive.into());
        };
        if !recognise::is_karpenter_node(instance) {
            // Auto Mode terminates its own nodes with the cluster, so those are waited for. Nobody will terminate any
            // other instance.
            return Err(match self.inventory.cluster_in(cluster, vpc)?.map(|it| self.objection_to_live_cluster(it)) {
                Some(Objection::Wait(_)) if instance.operator.is_none() => KeepReason::InstanceAlive.into(),
                objection => objection.unwrap_or(KeepReason::InstanceAlive.into()),
            });
        }
        self.has_no_other_owner(&instance.id, &instance.tags, None)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        let is_allowed = self.input.settings.terminate_orphan_nodes && self.deletion_is_certain()?;
        stop_if(!is_allowed, KeepReason::OrphanNode(cluster.into()))?;
        Ok(Candidate::leak(Change::TerminateInstance(instance), proof))
    }
}
