//! Polls one cluster and its nodegroups, and wakes the jobs that EventBridge's events would have woken.

use std::collections::BTreeSet;

use janitor_core::error::CloudResult;
use janitor_core::model::{Cluster, is_cluster_name, is_recreated};
use janitor_core::model::{ClusterName, ClusterNameBuf, ClusterRecord, VpcId, VpcIdBuf};
use janitor_core::plan::Naming;
use janitor_core::recognise::{self, GroupMaker, OwningCluster};
use janitor_core::report::early_warnings;
use janitor_core::target::{SpecKind, Target, TargetSpec};
use janitor_core::text::NextStep;

use super::jobs::GuardJobs;
use super::log::Log;
use super::parts::{Poll, WatchedNodegroup, WatchedStack};
use crate::context::Context;
use crate::explain;
use crate::failure::Failure;

pub(super) struct WatchedCluster<'a> {
    context: &'a Context<'a>,
    log: &'a Log<'a>,
    pub name: ClusterNameBuf,
    pub stage: Stage,
    nodegroups: Vec<WatchedNodegroup>,
    /// During this run of the command, `guard` has seen the deletion of the cluster, or of a part of it, begin.
    pub saw_deletion: bool,
    /// During this run, one of the cluster's stacks or nodegroups has failed to delete.
    pub saw_failure: bool,
    /// The name now belongs to a different cluster from the one that was first read.
    pub is_reused: bool,
}

pub(super) enum Stage {
    Unread,
    /// The record is from the first read, together with any keep tag that has been seen since.
    Alive(ClusterRecord),
    Ending(ClusterRecord),
    Gone {
        /// `None` if the cluster has left nothing behind.
        target: Option<Target>,
        has_job: bool,
    },
}

impl<'a> WatchedCluster<'a> {
    pub fn new(context: &'a Context<'a>, log: &'a Log<'a>, name: &ClusterName) -> Self {
        let (nodegroups, saw_deletion, saw_failure, is_reused) = Default::default();
        Self { context, log, name: name.into(), stage: Stage::Unread, nodegroups, saw_deletion, saw_failure, is_reused }
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.stage, Stage::Alive(_))
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.stage, Stage::Gone { .. })
    }

    /// Whether the cluster is in this VPC, or was.
    pub fn has_vpc(&self, vpc: &VpcId) -> bool {
        match &self.stage {
            Stage::Alive(record) | Stage::Ending(record) => record.vpc == vpc,
            Stage::Unread | Stage::Gone { .. } => self.vacated_vpcs().iter().any(|vacated| vacated == vpc),
        }
    }

    pub fn is_read(&self) -> bool {
        !matches!(self.stage, Stage::Unread)
    }

    /// The VPCs that the cluster was in. Empty until the cluster has gone.
    pub fn vacated_vpcs(&self) -> Vec<VpcIdBuf> {
        match &self.stage {
            Stage::Gone { target: Some(Target::DeletedCluster(it)), .. } => vec![it.vpc.clone()],
            Stage::Gone { target: Some(Target::Cluster { vpcs, .. }), .. } => vpcs.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }

    /// Reads the cluster. A name that EKS would reject counts as no cluster.
    async fn cluster(&self) -> CloudResult<Option<Cluster>> {
        if is_cluster_name(&self.name) { self.context.cloud().cluster(&self.name).await } else { Ok(None) }
    }

    /// Reads the cluster for the first time. This stands in for the record that CloudTrail's `DeleteCluster` would
    /// give, and wakes no job.
    ///
    /// A name that was not given with a flag, and appears only in the output, may be of a cluster in another account.
    /// So that cluster stays unread unless EKS has it.
    pub async fn read(&mut self, was_given: bool) -> Result<(), Failure> {
        let (name, context) = (&*self.name, self.context);
        let (cluster, _) = context.look_fully(|inventory| inventory.cluster(name).ok().flatten().cloned()).await?;
        self.stage = match &cluster {
            None if was_given => Stage::Gone { target: self.leftovers().await?, has_job: false },
            None => Stage::Unread,
            Some(cluster) => {
                let no_vpc = || Failure::new(format!("cluster {name} is in no VPC"), "It has nothing to clear.");
                let record = ClusterRecord::of(cluster, context.now()).ok_or_else(no_vpc)?;
                let place = format!("{} (account {}, {})", record.vpc, context.account(), context.region);
                self.log.say(&format!("guarding cluster {name} in {place}"));
                self.saw_deletion |= cluster.is_ending() && !was_given;
                if cluster.is_ending() { Stage::Ending(record) } else { Stage::Alive(record) }
            }
        };
        Ok(())
    }

    /// Finds the cluster's nodegroups, and warns of what will stop its destroy. Returns the cluster's stacks.
    pub async fn read_parts(&mut self, gives_warnings: bool) -> CloudResult<Vec<WatchedStack>> {
        let (name, settings) = (&*self.name, &self.context.settings);
        let read = |inventory: &_| {
            let warnings = gives_warnings.then(|| early_warnings(inventory, name, settings).ok()).flatten();
            (WatchedNodegroup::all_of(inventory, name), WatchedStack::all_of(inventory, name), warnings)
        };
        let ((nodegroups, stacks, warnings), inventory) = self.context.look(read).await?;
        for error in inventory.failures {
            self.log.fault(error);
        }
        for mut warning in warnings.into_iter().flatten() {
            self.context.flags.complete_step(&mut warning);
            self.log.say_step(&NextStep { advice: format!("warning: {}", warning.advice), ..warning });
        }
        self.nodegroups = nodegroups.unwrap_or_default();
        Ok(stacks.unwrap_or_default())
    }

    /// The target for a cluster that has already gone. `None` if nothing is tagged with its name.
    async fn leftovers(&self) -> Result<Option<Target>, Failure> {
        let (name, context) = (&*self.name, self.context);
        let refused = |cause: String| context.nothing_to_help(&cause);
        let spec = TargetSpec::parse(SpecKind::Cluster, name).map_err(refused)?;
        let target = context.resolve_one(&spec, Naming::ByName).await?.map_err(refused)?;
        let (report, inventory) =
            context.look(|inventory| explain::report(inventory, &target, &context.settings, Naming::ByName)).await?;
        for error in &inventory.failures {
            self.log.call_failed(error);
        }
        if report.stuck.is_empty() {
            self.log.print_report(&context.flags.complete(report));
            return Ok(None);
        }
        self.log.say(&format!(
            "cluster {name} is gone already: clearing what it left (account {}, {})",
            context.account(),
            context.region
        ));
        Ok(Some(target))
    }

    /// Polls the cluster. The final poll also asks about a cluster that has gone, in case its name has been used again.
    pub async fn poll(&mut self, jobs: &GuardJobs<'_>, is_final_poll: bool) -> CloudResult<()> {
        let name = self.name.clone();
        let (mut record, was_alive) = match &mut self.stage {
            Stage::Unread => return Ok(()),
            Stage::Alive(record) => (record.clone(), true),
            Stage::Ending(record) => (record.clone(), false),
            Stage::Gone { target, has_job } => {
                if let Some(target) = target.as_ref().filter(|_| !*has_job) {
                    *has_job = true;
                    jobs.wake(target).await;
                }
                self.is_reused |= is_final_poll && self.cluster().await?.is_some();
                return Ok(());
            }
        };
        let (found, now) = (self.cluster().await?, self.context.now());
        let own = found.as_ref().filter(|it| !is_recreated(it.created_at, record.created_at));
        // A keep tag that was seen at any time in this run counts, even if somebody has removed it since.
        record.keep |= own.is_some_and(|it| it.tags.say_keep());
        record.tags_read_at = Some(now);
        if own.is_none_or(Cluster::is_ending) {
            record.ending_at.get_or_insert(now);
        }
        if record.keep {
            self.context.record(&record).await?;
        }
        let target = Target::DeletedCluster(record.clone());
        match own {
            Some(it) if was_alive && !it.is_ending() => self.stage = Stage::Alive(record),
            Some(_) => {
                if !jobs.has_job(&target) {
                    self.log.say(&format!("cluster {name} is being deleted"));
                    jobs.wake(&target).await;
                }
                (self.stage, self.saw_deletion) = (Stage::Ending(record), self.saw_deletion || was_alive);
            }
            None => {
                self.is_reused = found.is_some();
                self.log.say(&format!(
                    "cluster {name} is gone{}",
                    if self.is_reused { ", and a new one has its name" } else { "" }
                ));
                jobs.wake(&target).await;
                self.saw_deletion |= was_alive;
                self.stage = Stage::Gone { target: Some(target), has_job: true };
            }
        }
        Ok(())
    }

    /// Polls every nodegroup, even if one cannot be read. Returns the first failure.
    pub async fn poll_nodegroups(&mut self, jobs: &GuardJobs<'_>) -> CloudResult<()> {
        let (cloud, mut polls) = (self.context.cloud(), Vec::new());
        for nodegroup in &mut self.nodegroups {
            polls.push(nodegroup.poll(&*cloud).await);
        }
        for poll in polls.iter().flatten() {
            self.note(poll);
            if let Some(target) = &poll.wakes {
                jobs.wake(target).await;
            }
        }
        polls.into_iter().try_for_each(|poll| poll.map(drop))
    }

    /// Notes what the poll of one of the cluster's nodegroups or stacks has shown.
    pub fn note(&mut self, poll: &Poll) {
        self.saw_deletion |= poll.deletion_began;
        self.saw_failure |= poll.has_failed;
    }

    /// The ids of the subnets and groups that are left in the cluster's VPC. For a command that prints nothing, only a
    /// change in these can show that it has deleted something.
    pub async fn rest_of_network(&self) -> CloudResult<BTreeSet<String>> {
        let (cloud, mut ids) = (self.context.cloud(), BTreeSet::new());
        for vpc in self.vacated_vpcs() {
            // Only the cluster's own hand-made groups count. The janitor itself removes EKS's and the controllers'
            // groups, and an untagged group may be a neighbour's.
            let groups = cloud.groups_in(std::slice::from_ref(&vpc)).await?.into_iter();
            let groups = groups.filter(|group| {
                recognise::of_group(group) == GroupMaker::Unknown && OwningCluster::of(&group.tags).mentions(&self.name)
            });
            ids.extend(groups.map(|group| group.id));
            ids.extend(cloud.subnets_in(&vpc).await?.into_iter().map(|subnet| subnet.id));
        }
        Ok(ids)
    }
}
