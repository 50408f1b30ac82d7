//! The scope of a cluster's job and of a nodegroup's.

use chrono::TimeDelta;

use super::{Scope, Subject};
use crate::Time;
use crate::cluster::Clusters;
use crate::cluster::record::ClusterRecord;
use crate::inventory::Known;
use crate::model::*;
use crate::plan::deletion::Deletion;
use crate::plan::input::Phase;
use crate::plan::intent::Naming;
use crate::plan::reasons::KeepReason;
use crate::plan::thing::Thing;
use crate::watch::Probe;

/// For this long after a delete call, EKS may still show the earlier status.
const DELETION_SHOWS_WITHIN: TimeDelta = TimeDelta::seconds(60);

impl<'a> Scope<'a> {
    pub(super) fn add_deleted_cluster(&mut self, record: &'a ClusterRecord) -> Known<()> {
        match self.inventory.cluster_in(&record.name, &record.vpc)? {
            Some(cluster) if is_another_incarnation(cluster.created_at, record.created_at) => {
                self.phase = Phase::Foreign
            }
            Some(cluster) if !cluster.is_ending() => self.await_deletion(),
            _ => self.add_leftovers()?,
        }
        Ok(())
    }

    pub(super) fn add_named_cluster(&mut self, name: &'a str) -> Known<()> {
        self.add_leftovers()?;
        let living = self.inventory.cluster(name)?;
        if let Some(cluster) = living.filter(|cluster| self.roots.is_empty() && !cluster.is_ending()) {
            if let Some(naming) = self.input.intent.naming() {
                self.add_failures_of(cluster, naming)?;
            }
            if self.roots.is_empty() {
                self.phase = Phase::NoDeletion(format!("cluster {name} is {}: nobody is deleting it", cluster.status));
            }
        }
        Ok(())
    }

    /// For a person who asks about a live cluster, since a tool's last lines often name nothing else.
    fn add_failures_of(&mut self, cluster: &'a Cluster, naming: Naming) -> Known<()> {
        let (inventory, name) = (self.inventory, cluster.name.as_str());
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

    fn add_leftovers(&mut self) -> Known<()> {
        let Deletion::Cluster { name: cluster, vpcs } = self.deletion() else { return Ok(()) };
        for vpc in vpcs {
            let ending = self.inventory.cluster_in(cluster, vpc)?;
            if let Some(ending) = ending {
                self.phase = Phase::Running;
                self.watch_cluster(ending);
            }
            let subject = Subject::Leftovers { cluster, vpc, ending: ending.is_some() };
            self.add_root(&format!("Cluster {cluster} in"), vpc, cluster, subject);
        }
        for vpc in vpcs {
            self.add_what_goes_with_cluster(cluster, vpc);
        }
        Ok(())
    }

    pub(super) fn watch_cluster(&mut self, cluster: &Cluster) {
        self.watch.moving.add(Probe::Cluster { name: cluster.name.clone(), status: cluster.status.clone() });
    }

    /// A refusal dooms nothing and proves nothing, and most pass by themselves. A failed nodegroup or a capability does not.
    pub(super) fn add_refused_cluster(&mut self, name: &'a str, has_capabilities: bool) -> Known<()> {
        let inventory = self.inventory;
        let lives = inventory.cluster(name)?.is_some_and(|it| !it.is_ending());
        if lives && (has_capabilities || inventory.nodegroups_of(name)?.iter().any(|it| it.has_failed())) {
            self.add_root("Cluster", name, name, Subject::RefusedCluster { name, has_capabilities });
        } else {
            self.phase = Phase::Foreign;
        }
        Ok(())
    }

    pub(super) fn add_nodegroup(&mut self, id: &'a NodegroupId, created_at: Option<Time>) -> Known<()> {
        let found = self.inventory.subjects.nodegroup.get(id)?.as_ref();
        let Some(nodegroup) = found.filter(|it| !is_another_incarnation(it.created_at, created_at)) else {
            self.phase = Phase::Finished;
            return Ok(());
        };
        let is_operators = self.input.intent.is_operators();
        if let Some(root) = self.gate.rules.owners.root_of_nodegroup(id)?.filter(|root| root.is_being_deleted()) {
            let cause = format!("nodegroup {id} goes with stack {}: give that with --stack", root.name);
            self.phase = if is_operators { Phase::NoDeletion(cause) } else { Phase::Foreign };
            return Ok(());
        }
        if nodegroup.is_ending() {
            self.phase = Phase::Running;
            self.watch.still.add(Probe::Nodegroup { id: id.clone(), status: nodegroup.status.clone() });
        } else if nodegroup.failed_to_delete() {
            self.await_own_retry();
        } else if is_operators {
            self.phase = Phase::NoDeletion(format!("nodegroup {id} is {}: nobody is deleting it", nodegroup.status));
        } else {
            self.await_deletion();
        }
        self.add_remote_access_group(nodegroup, "Nodegroup", &id.to_string())
    }

    fn await_deletion(&mut self) {
        let now = self.inventory.read_at;
        if now < self.input.intent.began_at + DELETION_SHOWS_WITHIN {
            self.phase = Phase::Running;
            self.watch.look_no_later_than(now + TimeDelta::seconds(20));
        } else {
            self.phase = Phase::Foreign;
        }
    }
}
