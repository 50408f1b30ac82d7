//! Polls one cluster and its nodegroups, and turns what it sees into the triggers that EventBridge would have sent.

use std::collections::BTreeSet;

use janitor_core::cluster::record::ClusterRecord;
use janitor_core::error::CloudResult;
use janitor_core::model::{Cluster, is_another_incarnation, is_cluster_name};
use janitor_core::plan::Naming;
use janitor_core::recognise::{self, GroupMaker, Owner};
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
    pub name: String,
    pub stage: Stage,
    nodegroups: Vec<WatchedNodegroup>,
    /// During this run of the command, the guard has seen the deletion of the cluster or of a part of it begin.
    pub saw_deletion: bool,
    /// During this run, a stack or a nodegroup of the cluster's has failed to delete.
    pub saw_failure: bool,
    /// The name has come to belong to another cluster than the one that was first read.
    pub is_reused: bool,
}

pub(super) enum Stage {
    Unread,
    /// Holds the first reading, with any keep tag that has been seen since.
    Alive(ClusterRecord),
    Ending(ClusterRecord),
    Gone {
        /// `None` if it has left nothing.
        target: Option<Target>,
        has_job: bool,
    },
}

impl<'a> WatchedCluster<'a> {
    pub fn new(context: &'a Context<'a>, log: &'a Log<'a>, name: &str) -> Self {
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
    pub fn has_vpc(&self, vpc: &str) -> bool {
        match &self.stage {
            Stage::Alive(reading) | Stage::Ending(reading) => reading.vpc == vpc,
            Stage::Unread | Stage::Gone { .. } => self.vacated_vpcs().iter().any(|vacated| vacated == vpc),
        }
    }

    pub fn is_read(&self) -> bool {
        !matches!(self.stage, Stage::Unread)
    }

    /// The VPCs that it was in, once it is gone.
    pub fn vacated_vpcs(&self) -> Vec<String> {
        match &self.stage {
            Stage::Gone { target: Some(Target::DeletedCluster(it)), .. } => vec![it.vpc.clone()],
            Stage::Gone { target: Some(Target::Cluster { vpcs, .. }), .. } => vpcs.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }

    /// EKS is not asked about a name that it would reject.
    async fn cluster(&self) -> CloudResult<Option<Cluster>> {
        if is_cluster_name(&self.name) { self.context.cloud().cluster(&self.name).await } else { Ok(None) }
    }

    /// The reading that stands in for the `DeleteCluster` record. It wakes no job.
    ///
    /// A name that only the output gives may be another account's, so that cluster stays unread unless EKS has it.
    pub async fn read(&mut self, was_given: bool) -> Result<(), Failure> {
        let (name, context) = (self.name.as_str(), self.context);
        let (cluster, _) = context.look_fully(|inventory| inventory.cluster(name).ok().flatten().cloned()).await?;
        self.stage = match &cluster {
            None if was_given => Stage::Gone { target: self.leftovers().await?, has_job: false },
            None => Stage::Unread,
            Some(cluster) => {
                let no_vpc = || Failure::new(format!("cluster {name} is in no VPC"), "It has nothing to clear.");
                let reading = ClusterRecord::of(cluster, context.now()).ok_or_else(no_vpc)?;
                let place = format!("{} (account {}, {})", reading.vpc, context.account(), context.region);
                self.log.say(&format!("guarding cluster {name} in {place}"));
                self.saw_deletion |= cluster.is_ending() && !was_given;
                if cluster.is_ending() { Stage::Ending(reading) } else { Stage::Alive(reading) }
            }
        };
        Ok(())
    }

    /// Finds the cluster's nodegroups, and warns of what will stop its destroy. Returns its stacks.
    pub async fn read_parts(&mut self, gives_warnings: bool) -> CloudResult<Vec<WatchedStack>> {
        let (name, settings) = (self.name.as_str(), &self.context.settings);
        let read = |inventory: &_| {
            let warnings = gives_warnings.then(|| early_warnings(inventory, name, settings).ok()).flatten();
            (WatchedNodegroup::all_of(inventory, name), WatchedStack::all_of(inventory, name), warnings)
        };
        let ((nodegroups, stacks, warnings), inventory) = self.context.look(read).await?;
        inventory.failures.into_iter().for_each(|error| self.log.fault(error));
        for mut warning in warnings.into_iter().flatten() {
            self.context.flags.complete_step(&mut warning);
            self.log.say_step(&NextStep { advice: format!("warning: {}", warning.advice), ..warning });
        }
        self.nodegroups = nodegroups.unwrap_or_default();
        Ok(stacks.unwrap_or_default())
    }

    /// For a cluster that is gone already: its target, if anything bears its name.
    async fn leftovers(&self) -> Result<Option<Target>, Failure> {
        let (name, context) = (self.name.as_str(), self.context);
        let refused = |cause: String| context.nothing_to_help(&cause);
        let spec = TargetSpec::parse(SpecKind::Cluster, name).map_err(refused)?;
        let target = context.resolve_one(&spec, Naming::ByName).await?.map_err(refused)?;
        let (report, inventory) =
            context.look(|inventory| explain::report(inventory, &target, &context.settings, Naming::ByName)).await?;
        inventory.failures.iter().for_each(|error| self.log.call_failed(error));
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

    /// With `is_last_word`, it also asks about a cluster that is gone.
    pub async fn poll(&mut self, jobs: &GuardJobs<'_>, is_last_word: bool) -> CloudResult<()> {
        let name = self.name.clone();
        let (mut reading, was_alive) = match &mut self.stage {
            Stage::Unread => return Ok(()),
            Stage::Alive(reading) => (reading.clone(), true),
            Stage::Ending(reading) => (reading.clone(), false),
            Stage::Gone { target, has_job } => {
                if let Some(target) = target.as_ref().filter(|_| !std::mem::replace(has_job, true)) {
                    jobs.wake(target).await;
                }
                self.is_reused |= is_last_word && self.cluster().await?.is_some();
                return Ok(());
            }
        };
        let (found, now) = (self.cluster().await?, self.context.now());
        let own = found.as_ref().filter(|it| !is_another_incarnation(it.created_at, reading.created_at));
        // A tag that was there at any time in this run counts, whoever takes it off.
        reading.keep |= own.is_some_and(|it| it.tags.say_keep());
        reading.tags_read_at = Some(now);
        if own.is_none_or(Cluster::is_ending) {
            reading.ending_at.get_or_insert(now);
        }
        if reading.keep {
            self.context.record(&reading).await?;
        }
        let target = Target::DeletedCluster(reading.clone());
        match own {
            Some(it) if was_alive && !it.is_ending() => self.stage = Stage::Alive(reading),
            Some(_) => {
                if !jobs.has_job(&target) {
                    self.log.say(&format!("cluster {name} is being deleted"));
                    jobs.wake(&target).await;
                }
                (self.stage, self.saw_deletion) = (Stage::Ending(reading), self.saw_deletion || was_alive);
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

    /// A nodegroup that cannot be read keeps no other from its poll. Returns the first failure.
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

    /// Notes what the poll of one of its nodegroups or stacks has shown.
    pub fn note(&mut self, poll: &Poll) {
        self.saw_deletion |= poll.deletion_began;
        self.saw_failure |= poll.has_failed;
    }

    /// The ids of what a command could still delete where the cluster was. Only a change in these can show that a
    /// command which prints nothing has deleted something.
    pub async fn rest_of_network(&self) -> CloudResult<BTreeSet<String>> {
        let (cloud, mut ids) = (self.context.cloud(), BTreeSet::new());
        for vpc in self.vacated_vpcs() {
            // EKS's and the controllers' groups go by the janitor's hand, and an untagged one may be a neighbour's.
            let groups = cloud.groups_in(std::slice::from_ref(&vpc)).await?.into_iter();
            let groups = groups.filter(|group| {
                recognise::of_group(group) == GroupMaker::Unknown && Owner::of(&group.tags).mentions(&self.name)
            });
            ids.extend(groups.map(|group| group.id));
            ids.extend(cloud.subnets_in(&vpc).await?.into_iter().map(|subnet| subnet.id));
        }
        Ok(ids)
    }
}
