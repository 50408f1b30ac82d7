//! The scope of a cluster's job and of a nodegroup's.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::{Parent, Scope, Subject, root_of};
use crate::Time;
use crate::inventory::{Inventory, Known};
use crate::makers::Owner;
use crate::model::*;
use crate::plan::{Brief, Phase, Refusal, Thing};
use crate::probe::Probe;
use crate::target::Deletion;

/// For this long after a delete call, EKS may still show the earlier status.
const DELETION_SHOWS_WITHIN: TimeDelta = TimeDelta::seconds(60);

impl<'a> Scope<'a> {
    pub(super) fn add_deleted_cluster(
        &mut self,
        inventory: &'a Inventory,
        brief: Brief<'a>,
        deletion: &'a Deletion,
    ) -> Known<()> {
        let Deletion { name, vpc, .. } = deletion;
        self.is_deletion = true;
        self.parent = deletion.stack.as_deref().map_or(Parent::OfCluster(name), Parent::Stack);
        self.veto = (deletion.keep || brief.memory.cluster_said_keep).then(|| (Thing::cluster(name), Refusal::KeepTag));
        match inventory.cluster(name)?.filter(|cluster| cluster.may_live_in(vpc)) {
            None => self.add_leftovers(name, vpc, None),
            Some(cluster) if is_another(cluster.created_at, deletion.created_at) => self.phase = Phase::Foreign,
            Some(cluster) if cluster.is_ending() => self.add_leftovers(name, vpc, Some(cluster)),
            Some(_) => self.await_deletion(inventory, brief),
        }
        Ok(())
    }

    pub(super) fn add_named_cluster(
        &mut self,
        inventory: &'a Inventory,
        brief: Brief<'a>,
        name: &'a str,
        given: &'a BTreeSet<String>,
    ) -> Known<()> {
        self.is_deletion = brief.settings.operator;
        self.parent = Parent::OfCluster(name);
        let groups = inventory.candidates.cluster_groups.get(&())?;
        let tagged = groups.iter().filter(|group| Owner::of(&group.tags).mentions(name)).map(|group| &group.vpc);
        let vpcs: BTreeSet<&String> = tagged.chain(given).chain(&brief.memory.vpcs).collect();
        let living = inventory.cluster(name)?;
        for vpc in vpcs {
            match living.filter(|cluster| cluster.may_live_in(vpc)) {
                Some(cluster) if !cluster.is_ending() => {}
                ending => self.add_leftovers(name, vpc, ending),
            }
        }
        if let Some(cluster) = living.filter(|cluster| self.roots.is_empty() && !cluster.is_ending()) {
            self.phase = Phase::NoDeletion(format!("cluster {name} is {}: nobody is deleting it", cluster.status));
        }
        Ok(())
    }

    fn add_leftovers(&mut self, cluster: &'a str, vpc: &'a str, ending: Option<&Cluster>) {
        if let Some(it) = ending {
            self.phase = Phase::Running;
            self.watch.moving.add(Probe::Cluster { name: it.name.clone(), status: it.status.clone() });
            if it.tags.say_keep() {
                self.veto = Some((Thing::cluster(cluster), Refusal::KeepTag));
            }
        }
        let subject = Subject::Leftovers { cluster, vpc, ending: ending.is_some() };
        self.add_root(&format!("Cluster {cluster} in"), vpc, cluster, subject);
    }

    pub(super) fn add_nodegroup(
        &mut self,
        inventory: &'a Inventory,
        brief: Brief<'a>,
        id: &NodegroupId,
        created_at: Option<Time>,
    ) -> Known<()> {
        let found = inventory.subjects.nodegroup.get(id)?.as_ref();
        let Some(nodegroup) = found.filter(|it| !is_another(it.created_at, created_at)) else {
            self.phase = Phase::Finished;
            return Ok(());
        };
        let stack = match nodegroup.tags.stack() {
            Some(stack) => Some(stack),
            None => inventory.subjects.stack_owning.get(&(resource_type::NODEGROUP.into(), id.to_string()))?.as_deref(),
        };
        let root = stack
            .map(|stack| root_of(inventory, stack))
            .transpose()?
            .flatten()
            .filter(|it| it.status != DELETE_COMPLETE);
        if root.is_some_and(Stack::is_being_deleted) {
            self.phase = Phase::Foreign;
            return Ok(());
        }
        self.is_deletion = true;
        self.parent = stack.map_or(Parent::None, Parent::Stack);
        if nodegroup.is_ending() {
            self.phase = Phase::Running;
            self.watch.still.add(Probe::Nodegroup { id: id.clone(), status: nodegroup.status.clone() });
        } else if !nodegroup.failed_to_delete() {
            self.await_deletion(inventory, brief);
        } else if let Some(stack) = root {
            let subject = Subject::Held(Box::new(Thing::nodegroup(id)), Refusal::StackOwned(stack.name.clone()).into());
            self.add_root("Nodegroup", &id.to_string(), "", subject);
        } else if !self.awaits_own_retry(inventory, brief) {
            self.failed_nodegroup = Some(nodegroup);
        }
        self.add_remote_access_group(inventory, nodegroup, "Nodegroup", "")
    }

    fn await_deletion(&mut self, inventory: &Inventory, brief: Brief<'_>) {
        if inventory.read_at < brief.opened_at + DELETION_SHOWS_WITHIN {
            self.phase = Phase::Running;
            self.watch.look_no_later_than(inventory.read_at + TimeDelta::seconds(20));
        } else {
            self.phase = Phase::Foreign;
        }
    }
}

/// EKS's only mark of identity is the creation time, which events and replies round differently.
fn is_another(created_at: Option<Time>, recorded: Option<Time>) -> bool {
    created_at.zip(recorded).is_some_and(|(a, b)| (a - b).abs() > TimeDelta::seconds(1))
}
