//! Instances: those that are ending (row 10), Karpenter's (row 8), and everybody else's (row 11).

use super::{Holder, Judge};
use crate::inventory::Known;
use crate::makers::{self, Owner};
use crate::model::{Instance, resource_type};
use crate::plan::verdict::{Hold, Judged, stop_if};
use crate::plan::{Action, Pending, Refusal, Thing};

impl Judge<'_> {
    /// `None` if the instance goes with the job's own stack.
    pub fn instance(&self, instance: &Instance) -> Known<Option<Holder>> {
        let thing = Thing::instance(instance);
        if let Some(ending) = self.ending(instance)? {
            return Ok(Some(Holder::held(thing, ending)));
        }
        let is_stacks = self.is_stacks(&instance.id)
            || makers::scaling_group_of(instance)
                .is_some_and(|name| self.is_stacks_named(resource_type::SCALING_GROUP, name))
            || makers::nodegroup_of(instance)
                .is_some_and(|id| self.is_stacks_named(resource_type::NODEGROUP, &id.to_string()));
        Ok((!is_stacks).then(|| Holder { thing, judged: self.terminate(instance) }))
    }

    /// Row 10.
    pub(super) fn ending(&self, instance: &Instance) -> Known<Option<Pending>> {
        if !instance.is_alive() {
            return Ok(Some(Pending::NodeEnding(instance.id.clone())));
        }
        let Some(id) = makers::nodegroup_of(instance) else { return Ok(None) };
        let nodegroup = self.inventory.subjects.nodegroup.get(&id)?.as_ref().filter(|it| it.is_ending());
        Ok(nodegroup.map(|it| Pending::NodegroupBusy { id, status: it.status.clone() }))
    }

    /// Row 8.
    fn terminate(&self, instance: &Instance) -> Judged {
        let owner = Owner::of(&instance.tags);
        let (Some(vpc), Some(cluster)) = (&instance.vpc, owner.cluster()) else {
            return Err(Refusal::InstanceAlive.into());
        };
        if !makers::is_karpenter_node(instance) {
            // Auto Mode ends its own nodes with the cluster. Nobody ends any other.
            let its_cluster = self.inventory.cluster(cluster)?.filter(|it| it.may_live_in(vpc));
            return Err(match its_cluster.map(super::clusters::lives) {
                Some(Hold::Wait(_)) if instance.operator.is_none() => Refusal::InstanceAlive.into(),
                hold => hold.unwrap_or(Refusal::InstanceAlive.into()),
            });
        }
        self.unclaimed(&instance.id, &instance.tags, None)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        stop_if(
            !self.brief.settings.terminate_orphan_nodes || !self.scope.is_deletion,
            Refusal::OrphanNode(cluster.into()),
        )?;
        stop_if(*self.inventory.owners.instance_is_protected.get(&instance.id)?, Refusal::Protected)?;
        self.approve(&instance.id, Action::TerminateInstance { id: instance.id.clone() }, proof)
    }
}
