//! The scope of a cluster's job and of a nodegroup's.

use chrono::TimeDelta;

use super::{Scope, StartKind};
use crate::Time;
use crate::inventory::Known;
use crate::model::ClusterRecord;
use crate::model::*;
use crate::plan::deletion::Deletion;
use crate::plan::hang::hang_of;
use crate::plan::hindrance::Hindrance;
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
            Some(cluster) if is_recreated(cluster.created_at, record.created_at) => self.phase = Phase::Foreign,
            Some(cluster) if !cluster.is_ending() => self.await_deletion(),
            _ => self.add_leftovers()?,
        }
        Ok(())
    }

    pub(super) fn add_named_cluster(&mut self, name: &'a ClusterName) -> Known<()> {
        self.add_leftovers()?;
        match self.inventory.cluster(name)? {
            Some(cluster) if self.starts.is_empty() && !cluster.is_ending() => self.add_live_cluster(cluster),
            None if self.input.intent.is_from_operator() => {
                let hindrances = Hindrance::of_cluster(self.inventory, name)?.into_iter();
                let is_of_rolled_back_stack = |hindrance: &Hindrance<'_>| matches!(hindrance, Hindrance::RolledBackStack(it) | Hindrance::TerminationProtection(it) if it.is_rolled_back());
                self.add_hindrances(name, hindrances.filter(is_of_rolled_back_stack));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// A tool's last lines often name nothing but the cluster. So a person who asks about a live cluster is told why
    /// AWS would refuse to delete it. If they gave no error text, only a stack or nodegroup that has failed or hangs
    /// shows that a destroy was tried.
    fn add_live_cluster(&mut self, cluster: &'a Cluster) -> Known<()> {
        let (name, now) = (&*cluster.name, self.inventory.read_at);
        if let Some(naming) = self.input.intent.naming() {
            let all = Hindrance::of_cluster(self.inventory, name)?;
            let mut causes = Hindrance::causes_among(&all, &self.input.settings.stated.signs, now);
            if naming != Naming::ByError {
                causes.retain(|it| matches!(it, Hindrance::FailedStack(_) | Hindrance::Nodegroup(_)));
            } else if causes.is_empty() {
                let lives =
                    StartKind::Decided(Box::new(Thing::cluster(name)), KeepReason::ClusterAlive(name.into()).into());
                self.add_start("Cluster", name, name, lives);
            }
            self.add_hindrances(name, causes);
        }
        if self.starts.is_empty() {
            self.phase = Phase::NoDeletion(format!("cluster {name} is {}: nobody is deleting it", cluster.status));
        }
        Ok(())
    }

    fn add_hindrances(&mut self, cluster: &ClusterName, hindrances: impl IntoIterator<Item = Hindrance<'a>>) {
        for hindrance in hindrances {
            let objection = match hindrance {
                // The deployed janitor waits for a nodegroup that another of its jobs is helping.
                Hindrance::Nodegroup(it) if !self.input.intent.is_from_operator() => {
                    self.gate.rules.objection_to_nodegroup(it)
                }
                _ => hindrance.reason(self.inventory.read_at).into(),
            };
            self.add_start("Cluster", cluster, cluster, StartKind::Decided(Box::new(hindrance.thing()), objection));
        }
    }

    fn add_leftovers(&mut self) -> Known<()> {
        let Deletion::Cluster { name: cluster, vpcs } = self.deletion() else { return Ok(()) };
        for vpc in vpcs {
            let ending = self.inventory.cluster_in(cluster, vpc)?;
            if let Some(ending) = ending {
                self.phase = Phase::Running;
                self.watch_cluster(ending);
            }
            let kind = StartKind::Leftovers { cluster, vpc, ending: ending.is_some() };
            self.add_start(&format!("Cluster {cluster} in"), vpc, cluster, kind);
        }
        for vpc in vpcs {
            self.add_what_goes_with_cluster(cluster, vpc);
        }
        Ok(())
    }

    pub(super) fn watch_cluster(&mut self, cluster: &Cluster) {
        self.watch.moving.add(Probe::Cluster { name: cluster.name.clone(), status: cluster.status.clone() });
    }

    /// A refused `DeleteCluster` dooms nothing and proves nothing, and most such refusals pass by themselves. So the
    /// job names only a nodegroup that has failed or hangs, and what the refusal's message blames.
    pub(super) fn add_refused_cluster(
        &mut self,
        name: &'a ClusterName,
        blames_capabilities: bool,
        blames_profiles: bool,
    ) -> Known<()> {
        if let Some(cluster) = self.inventory.cluster(name)?.filter(|it| !it.is_ending()) {
            let mut lasting = Hindrance::in_eks(self.inventory, cluster)?;
            lasting.retain(|hindrance| match hindrance {
                Hindrance::Nodegroup(nodegroup) => nodegroup.has_failed() || self.gate.rules.hangs(nodegroup),
                Hindrance::FargateProfile { .. } => blames_profiles,
                Hindrance::Capability { .. } => blames_capabilities,
                _ => false,
            });
            if blames_capabilities && !lasting.iter().any(|it| matches!(it, Hindrance::Capability { .. })) {
                lasting.push(Hindrance::Capability { cluster: name, name: None });
            }
            self.add_hindrances(name, lasting);
        }
        if self.starts.is_empty() {
            self.phase = Phase::Foreign;
        }
        Ok(())
    }

    pub(super) fn add_nodegroup(&mut self, id: &'a NodegroupId, created_at: Option<Time>) -> Known<()> {
        let found = self.inventory.subjects.nodegroup.get(id)?.as_ref();
        let Some(nodegroup) = found.filter(|it| !is_recreated(it.created_at, created_at)) else {
            self.phase = Phase::Finished;
            return Ok(());
        };
        let is_from_operator = self.input.intent.is_from_operator();
        if let Some(root) = self.gate.rules.ownership.root_of_nodegroup(id)?.filter(|root| root.is_being_deleted()) {
            let cause = format!("nodegroup {id} goes with stack {}: give that with --stack", root.name);
            self.phase = if is_from_operator { Phase::NoDeletion(cause) } else { Phase::Foreign };
            return Ok(());
        }
        if nodegroup.is_ending() {
            self.phase = Phase::Running;
            self.watch.still.add(Probe::Nodegroup { id: id.clone(), status: nodegroup.status.clone() });
            if self.gate.rules.hangs(nodegroup) {
                let hangs = StartKind::Decided(Box::new(Thing::nodegroup(id)), hang_of(nodegroup).into());
                self.add_start("Nodegroup", &id.to_string(), &id.to_string(), hangs);
            }
        } else if nodegroup.failed_to_delete() {
            self.await_own_retry();
        } else if is_from_operator {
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
