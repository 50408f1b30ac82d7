//! Polls one cluster, and turns what it sees into the triggers that EventBridge would have sent.

use std::collections::BTreeSet;
use std::rc::Rc;

use janitor_core::error::CloudResult;
use janitor_core::intake::TargetSpec;
use janitor_core::local::explain;
use janitor_core::model::{Cluster, is_another_incarnation, is_cluster_name};
use janitor_core::ports::Cloud;
use janitor_core::target::{Deletion, Target};

use super::clearing::Clearing;
use super::log::Log;
use super::parts::{Change, WatchedNodegroup, WatchedStack};
use crate::account::{Account, SessionFlags};
use crate::failure::Failure;

pub(super) struct Watch<'a> {
    account: &'a Account<'a>,
    flags: SessionFlags<'a>,
    log: &'a Log<'a>,
    spec: &'a TargetSpec,
    life: Life,
    nodegroups: Vec<WatchedNodegroup>,
    stacks: Vec<WatchedStack>,
    /// It has seen a deletion begin during this run of the command.
    pub saw_deletion: bool,
    /// The name has come to belong to another cluster than the one that was first read.
    pub is_reused: bool,
}

enum Life {
    Unread,
    /// Holds the first reading, with any keep tag that has been seen since.
    Alive(Deletion),
    Ending(Deletion),
    Gone {
        /// `None` if it has left nothing.
        target: Option<Target>,
        has_job: bool,
    },
}

impl<'a> Watch<'a> {
    pub fn new(account: &'a Account<'a>, flags: SessionFlags<'a>, log: &'a Log<'a>, spec: &'a TargetSpec) -> Self {
        let (nodegroups, stacks, saw_deletion, is_reused) = Default::default();
        Self { account, flags, log, spec, life: Life::Unread, nodegroups, stacks, saw_deletion, is_reused }
    }

    pub fn name(&self) -> &'a str {
        self.spec.name()
    }

    pub fn is_read(&self) -> bool {
        !matches!(self.life, Life::Unread)
    }

    /// The VPCs that it was in, once it is gone.
    pub fn vacated_vpcs(&self) -> Vec<String> {
        match &self.life {
            Life::Gone { target: Some(Target::DeletedCluster(it)), .. } => vec![it.vpc.clone()],
            Life::Gone { target: Some(Target::Cluster { vpcs, .. }), .. } => vpcs.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }

    fn cloud(&self) -> Rc<dyn Cloud> {
        self.account.clouds.region(&self.account.region)
    }

    /// EKS is not asked about a name that it would reject.
    async fn cluster(&self) -> CloudResult<Option<Cluster>> {
        if is_cluster_name(self.name()) { self.cloud().cluster(self.name()).await } else { Ok(None) }
    }

    /// The reading that stands in for the `DeleteCluster` record. It wakes no job.
    pub async fn read(&mut self) -> Result<(), Failure> {
        let (name, Account { id, region, .. }) = (self.name(), self.account);
        let (cluster, inventory) = self.account.observe(|it| it.cluster(name).ok().flatten().cloned()).await?;
        Failure::of_calls(&inventory.failures)?;
        self.life = match &cluster {
            None => Life::Gone { target: self.leftovers().await?, has_job: false },
            Some(cluster) => {
                let no_vpc = || Failure::new(format!("cluster {name} is in no VPC"), "It has nothing to clear.");
                let (vpc, tags) = (cluster.vpc.clone().ok_or_else(no_vpc)?, &cluster.tags);
                self.log.say(&format!("guarding cluster {name} in {vpc} (account {id}, {region})"));
                let (created_at, stack) = (cluster.created_at, tags.stack().map(str::to_owned));
                let reading = Deletion { name: name.into(), vpc, created_at, stack, keep: tags.say_keep() };
                if cluster.is_ending() { Life::Ending(reading) } else { Life::Alive(reading) }
            }
        };
        // The cluster itself is still guarded without these.
        let cloud = self.cloud();
        if cluster.is_some() {
            self.nodegroups = self.unless_failed(WatchedNodegroup::all_of(&*cloud, name).await);
        }
        let stacks = WatchedStack::all_of(&*cloud, region, name, cluster.as_ref(), &self.nodegroups).await;
        self.stacks = self.unless_failed(stacks);
        Ok(())
    }

    fn unless_failed<T>(&self, parts: CloudResult<Vec<T>>) -> Vec<T> {
        parts.map_err(|error| self.log.fault(error)).unwrap_or_default()
    }

    /// For a cluster that is gone already: its target, if anything bears its name.
    async fn leftovers(&self) -> Result<Option<Target>, Failure> {
        let (name, Account { id, region, settings, .. }) = (self.name(), self.account);
        let target = self.account.resolve(self.spec).await?;
        let (report, inventory) = self.account.observe(|inventory| explain(inventory, &target, settings)).await?;
        inventory.failures.iter().for_each(|error| self.log.call_failed(error));
        if report.stuck.is_empty() {
            self.log.print_report(&self.flags.complete(report));
            return Ok(None);
        }
        self.log.say(&format!("cluster {name} is gone already: clearing what it left (account {id}, {region})"));
        Ok(Some(target))
    }

    /// With `is_last_word`, it also asks about a cluster that is gone.
    pub async fn poll_cluster(&mut self, clearing: &Clearing<'_>, is_last_word: bool) -> CloudResult<()> {
        let name = self.name();
        let (mut reading, was_alive) = match &mut self.life {
            Life::Unread => return Ok(()),
            Life::Alive(reading) => (reading.clone(), true),
            Life::Ending(reading) => (reading.clone(), false),
            Life::Gone { target, has_job } => {
                if let Some(target) = target.as_ref().filter(|_| !std::mem::replace(has_job, true)) {
                    clearing.wake(target).await;
                }
                self.is_reused |= is_last_word && self.cluster().await?.is_some();
                return Ok(());
            }
        };
        let found = self.cluster().await;
        let own = found.as_ref().ok().and_then(Option::as_ref);
        let own = own.filter(|it| !is_another_incarnation(it.created_at, reading.created_at));
        reading.keep |= own.is_some_and(|it| it.tags.say_keep());
        if reading.keep {
            clearing.record_keep_tag(&reading).await;
        }
        let target = Target::DeletedCluster(reading.clone());
        match (found.as_ref().map_err(Clone::clone)?, own) {
            (_, Some(it)) if was_alive && !it.is_ending() => self.life = Life::Alive(reading),
            (_, Some(_)) => {
                if !clearing.has_job(&target) {
                    self.log.say(&format!("cluster {name} is being deleted"));
                    clearing.wake(&target).await;
                }
                (self.life, self.saw_deletion) = (Life::Ending(reading), self.saw_deletion || was_alive);
            }
            (successor, None) => {
                self.is_reused = successor.is_some();
                self.log.say(&format!(
                    "cluster {name} is gone{}",
                    if self.is_reused { ", and a new one has its name" } else { "" }
                ));
                clearing.wake(&target).await;
                self.saw_deletion |= was_alive;
                self.life = Life::Gone { target: Some(target), has_job: true };
            }
        }
        Ok(())
    }

    /// One that cannot be read keeps no other from its poll. Returns the first failure.
    pub async fn poll_parts(&mut self, clearing: &Clearing<'_>) -> CloudResult<()> {
        let (cloud, is_gone) = (self.cloud(), matches!(self.life, Life::Gone { .. }));
        let mut changes = Vec::new();
        for nodegroup in &mut self.nodegroups {
            changes.push(nodegroup.poll(&*cloud).await);
        }
        for stack in &mut self.stacks {
            changes.push(stack.poll(&*cloud, is_gone && !self.is_reused).await);
        }
        for Change { wakes, deletion_began } in changes.iter().flatten() {
            self.saw_deletion |= deletion_began;
            if let Some(target) = wakes {
                clearing.wake(target).await;
            }
        }
        changes.into_iter().try_for_each(|change| change.map(drop))
    }

    /// The ids of what a command could still delete in the VPCs that the cluster has left.
    pub async fn network(&self) -> CloudResult<BTreeSet<String>> {
        let (cloud, vpcs, mut ids) = (self.cloud(), self.vacated_vpcs(), BTreeSet::new());
        for vpc in &vpcs {
            ids.extend(cloud.subnets_in(vpc).await?.into_iter().map(|it| it.id));
            ids.extend(cloud.groups_in(vpc).await?.into_iter().map(|it| it.id));
            ids.extend(cloud.fixtures_in(vpc).await?.into_iter().map(|it| it.id));
        }
        Ok(ids)
    }
}
