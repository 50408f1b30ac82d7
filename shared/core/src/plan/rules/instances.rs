//! Instances: those that are ending, Karpenter's, and everybody else's.

use super::RuleContext;
use crate::inventory::Known;
use crate::model::Instance;
use crate::plan::candidate::{Candidate, Change};
use crate::plan::intent::DeletionEvidence;
use crate::plan::objection::{Judged, Objection, stop_if};
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::recognise::{self, Owner};

impl<'a> RuleContext<'a> {
    /// What AWS is already doing to end an instance, if anything.
    pub fn ending(&self, instance: &Instance) -> Known<Option<WaitReason>> {
        if !instance.is_alive() {
            return Ok(Some(WaitReason::NodeEnding(instance.id.clone())));
        }
        let Some(id) = recognise::nodegroup_of(instance) else { return Ok(None) };
        let nodegroup = self.inventory.subjects.nodegroup.get(&id)?.as_ref().filter(|it| it.is_ending());
        Ok(nodegroup.map(|it| WaitReason::NodegroupBusy { id, status: it.status.clone() }))
    }

    /// A Karpenter node that outlived its cluster, where the settings allow its end.
    pub fn orphan_node(&self, instance: &'a Instance) -> Judged<Candidate<'a>> {
        let owner = Owner::of(&instance.tags);
        let (Some(vpc), Some(cluster)) = (&instance.vpc, owner.cluster()) else {
            return Err(KeepReason::InstanceAlive.into());
        };
        if !recognise::is_karpenter_node(instance) {
            // Auto Mode ends its own nodes with the cluster. Nobody ends any other.
            return Err(match self.inventory.cluster_in(cluster, vpc)?.map(|it| self.lives(it)) {
                Some(Objection::Wait(_)) if instance.operator.is_none() => KeepReason::InstanceAlive.into(),
                objection => objection.unwrap_or(KeepReason::InstanceAlive.into()),
            });
        }
        self.unclaimed(&instance.id, &instance.tags, None)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        let is_allowed = self.input.settings.terminate_orphan_nodes && self.scope.doom == DeletionEvidence::Certain;
        stop_if(!is_allowed, KeepReason::OrphanNode(cluster.into()))?;
        stop_if(*self.inventory.owners.instance_is_protected.get(&instance.id)?, Veto::Protected)?;
        Ok(Candidate::new(Change::TerminateInstance(instance), proof))
    }
}
