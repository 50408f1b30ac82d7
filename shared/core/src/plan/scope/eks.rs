//! The scope of a cluster's job and of a nodegroup's.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::{Scope, Subject};
use crate::Time;
use crate::cluster::Clusters;
use crate::cluster::record::ClusterRecord;
use crate::inventory::{Inventory, Known};
use crate::model::*;
use crate::plan::input::{DeletionOwner, Phase, PlanInput};
use crate::plan::intent::{DeletionEvidence, Naming};
use crate::plan::ownership::Ownership;
use crate::plan::reasons::KeepReason;
use crate::plan::thing::Thing;
use crate::recognise::Owner;

use crate::watch::Probe;

/// For this long after a delete call, EKS may still show the earlier status.
const DELETION_SHOWS_WITHIN: TimeDelta = TimeDelta::seconds(60);

impl<'a> Scope<'a> {
    pub(super) fn add_deleted_cluster(
        &mut self,
        inventory: &'a Inventory,
        input: PlanInput<'a>,
        deletion: &'a ClusterRecord,
    ) -> Known<()> {
        let ClusterRecord { name, vpc, .. } = deletion;
        self.doom = DeletionEvidence::Certain;
        match inventory.cluster_in(name, vpc)? {
            None => self.add_leftovers(name, vpc, None),
            Some(cluster) if is_another_incarnation(cluster.created_at, deletion.created_at) => {
                self.phase = Phase::Foreign
            }
            Some(cluster) if cluster.is_ending() => self.add_leftovers(name, vpc, Some(cluster)),
            Some(_) => self.await_deletion(inventory, input),
        }
        Ok(())
    }

    pub(super) fn add_named_cluster(
        &mut self,
        inventory: &'a Inventory,
        input: PlanInput<'a>,
        name: &'a str,
        given: &'a BTreeSet<String>,
    ) -> Known<()> {
        // Anyone can send a request, so only an operator's word counts as a deletion.
        self.doom = if input.intent.is_operators() { DeletionEvidence::Certain } else { DeletionEvidence::None };
        let groups = inventory.candidates.cluster_groups.get(&())?;
        let tagged = groups.iter().filter(|group| Owner::of(&group.tags).mentions(name)).map(|group| &group.vpc);
        let mut vpcs: BTreeSet<&String> = tagged.chain(given).chain(&input.memory.vpcs).collect();
        vpcs.retain(|vpc| input.settings.stated.in_vpc.as_ref().is_none_or(|only| only == *vpc));
        let living = inventory.cluster(name)?;
        for vpc in vpcs {
            match living.filter(|cluster| cluster.may_live_in(vpc)) {
                Some(cluster) if !cluster.is_ending() => {}
                ending => self.add_leftovers(name, vpc, ending),
            }
        }
        if let Some(cluster) = living.filter(|cluster| self.roots.is_empty() && !cluster.is_ending()) {
            self.doom = DeletionEvidence::None;
            if let Some(naming) = input.intent.naming() {
                self.add_failures_of(inventory, cluster, naming)?;
            }
            if self.roots.is_empty() {
                self.phase = Phase::NoDeletion(format!("cluster {name} is {}: nobody is deleting it", cluster.status));
            }
        }
        Ok(())
    }

    /// For a person who asks about a live cluster, since a tool's last lines often name nothing else.
    fn add_failures_of(&mut self, inventory: &'a Inventory, cluster: &'a Cluster, naming: Naming) -> Known<()> {
        let name = cluster.name.as_str();
        let (stacks, nodegroups) =
            (Clusters::of(inventory).roots_that_go_with(name, None), inventory.nodegroups_of(name));
        let stacks = stacks?.into_iter().filter(|it| it.status == DELETE_FAILED).map(|it| Thing::stack(&it.id));
        let mut failed: Vec<_> = stacks.collect();
        if failed.is_empty() {
            failed
                .extend(nodegroups?.into_iter().filter(|it| it.failed_to_delete()).map(|it| Thing::nodegroup(&it.id)));
        }
        if failed.is_empty() && naming == Naming::ByError {
            self.add_root("Cluster", name, name, Subject::Cluster(name));
            self.add_root(
                "Cluster",
                name,
                name,
                Subject::Settled(Box::new(Thing::cluster(name)), KeepReason::ClusterAlive(name.into()).into()),
            );
        }
        for thing in failed {
            self.add_root("Cluster", name, name, Subject::Settled(Box::new(thing), KeepReason::FailedToDelete.into()));
        }
        Ok(())
    }

    fn add_leftovers(&mut self, cluster: &'a str, vpc: &'a str, ending: Option<&Cluster>) {
        if let Some(it) = ending {
            self.phase = Phase::Running;
            self.watch_cluster(it);
        }
        self.on_behalf_of.push(DeletionOwner::Cluster { name: cluster, vpc: Some(vpc) });
        let subject = Subject::Leftovers { cluster, vpc, ending: ending.is_some() };
        self.add_root(&format!("Cluster {cluster} in"), vpc, cluster, subject);
    }

    pub(super) fn watch_cluster(&mut self, cluster: &Cluster) {
        self.watch.moving.add(Probe::Cluster { name: cluster.name.clone(), status: cluster.status.clone() });
    }

    /// A refusal dooms nothing and proves nothing, and most pass by themselves. A failed nodegroup or a capability does not.
    pub(super) fn add_refused_cluster(
        &mut self,
        inventory: &'a Inventory,
        name: &'a str,
        has_capabilities: bool,
    ) -> Known<()> {
        let lives = inventory.cluster(name)?.is_some_and(|it| !it.is_ending());
        if lives && (has_capabilities || inventory.nodegroups_of(name)?.iter().any(|it| it.has_failed())) {
            self.add_root("Cluster", name, name, Subject::RefusedCluster { name, has_capabilities });
        } else {
            self.phase = Phase::Foreign;
        }
        Ok(())
    }

    pub(super) fn add_nodegroup(
        &mut self,
        inventory: &'a Inventory,
        input: PlanInput<'a>,
        id: &'a NodegroupId,
        created_at: Option<Time>,
    ) -> Known<()> {
        let found = inventory.subjects.nodegroup.get(id)?.as_ref();
        let Some(nodegroup) = found.filter(|it| !is_another_incarnation(it.created_at, created_at)) else {
            self.phase = Phase::Finished;
            return Ok(());
        };
        let stack = Ownership::new(inventory, input, None).stack_of_nodegroup(id)?;
        let root =
            stack.map(|it| inventory.root_of(it)).transpose()?.flatten().filter(|it| it.status != DELETE_COMPLETE);
        if root.is_some_and(Stack::is_being_deleted) {
            let cause = |it: &Stack| format!("nodegroup {id} goes with stack {}: give that with --stack", it.name);
            self.phase =
                root.filter(|_| input.intent.is_operators()).map_or(Phase::Foreign, |it| Phase::NoDeletion(cause(it)));
            return Ok(());
        }
        self.doom = DeletionEvidence::Certain;
        self.on_behalf_of.push(DeletionOwner::Nodegroup(id));
        if nodegroup.is_ending() {
            self.phase = Phase::Running;
            self.watch.still.add(Probe::Nodegroup { id: id.clone(), status: nodegroup.status.clone() });
        } else if !nodegroup.failed_to_delete() && input.intent.is_operators() {
            self.phase = Phase::NoDeletion(format!("nodegroup {id} is {}: nobody is deleting it", nodegroup.status));
        } else if !nodegroup.failed_to_delete() {
            self.await_deletion(inventory, input);
        } else if let Some(stack) = root {
            let subject =
                Subject::Settled(Box::new(Thing::nodegroup(id)), KeepReason::StackOwned(stack.name.clone()).into());
            self.add_root("Nodegroup", &id.to_string(), "", subject);
        } else if !self.awaits_own_retry(inventory, input) {
            self.failed_nodegroup = Some(nodegroup);
        }
        self.add_remote_access_group(inventory, nodegroup, "Nodegroup", "")
    }

    fn await_deletion(&mut self, inventory: &Inventory, input: PlanInput<'_>) {
        if inventory.read_at < input.intent.opened_at + DELETION_SHOWS_WITHIN {
            self.phase = Phase::Running;
            self.watch.look_no_later_than(inventory.read_at + TimeDelta::seconds(20));
        } else {
            self.phase = Phase::Foreign;
        }
    }
}
