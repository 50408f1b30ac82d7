//! Reads whatever a pure function of the inventory asks for, until it asks for nothing more.

use std::pin::pin;

use async_trait::async_trait;
use chrono::TimeDelta;
use futures::future::{Either, select};

use crate::Time;
use crate::budget::{Budget, ELB_READS};
use crate::error::{CloudError, CloudResult};
use crate::inventory::{EarlierJobs, Inventory, JobState, VpcRecords};
use crate::job::record::{Job, SharedTimestamp};
use crate::listings::answer_from_listings;
use crate::model::{ClusterName, ClusterRecord, VpcId};
use crate::ports::{Clock, Cloud, Store};
use crate::table::{Pacer, READS_AT_ONCE, Round};
use crate::target::{JobKey, Target};

/// If the listings have taken this long, the evidence for keeping is read again after them.
const SLOW_LISTINGS: TimeDelta = TimeDelta::seconds(10);
/// So that reads which are slow themselves cannot make a look go on for ever.
const MAX_REFRESHES: usize = 3;
/// Balancers' targets are too many to read again. Those read this long before the other evidence still count.
const TARGETS_LAST: TimeDelta = TimeDelta::seconds(12);
/// So few reads of ELB are made without asking the region's budget.
const FEW_ELB_READS: usize = 8;

/// Fills an [`Inventory`] through the ports.
#[derive(Clone, Copy)]
pub struct Observer<'a> {
    pub cloud: &'a dyn Cloud,
    pub store: &'a dyn Store,
    pub clock: &'a dyn Clock,
    pub region: &'a str,
}

/// What one round has read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Read {
    Nothing,
    /// Candidates, balancers' targets, or a search through many stacks.
    Listings,
    /// Evidence: owners, or a few look-ups.
    Owners,
}

impl Observer<'_> {
    /// Returns `judge`'s answer on an inventory that holds all that it asked for. It is never acted on.
    ///
    /// A denied read is recorded for `judge` to see. A transient failure ends the look.
    pub async fn observe<T>(&self, inventory: &mut Inventory, judge: impl Fn(&Inventory) -> T) -> CloudResult<T> {
        loop {
            let answer = judge(inventory);
            if !answer_from_listings(inventory) && self.read_wanted(inventory).await? == Read::Nothing {
                return Ok(answer);
            }
        }
    }

    /// The same for a look that may be acted on. Also returns the time since which all its evidence was read.
    pub(crate) async fn observe_in_time<T>(
        &self,
        inventory: &mut Inventory,
        judge: impl Fn(&Inventory) -> T,
        deadline: Option<Time>,
    ) -> CloudResult<(T, Time)> {
        let reading = pin!(self.observe_freshly(inventory, judge));
        let Some(deadline) = deadline else { return reading.await };
        // A listing of many pages can outlast the function, which would then be killed without a word.
        match select(reading, self.clock.sleep((deadline - self.clock.now()).max(TimeDelta::zero()))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => {
                let message = "AWS answered too slowly for the reads to fit in the function's time";
                Err(CloudError::too_slow("reading the account", message))
            }
        }
    }

    async fn observe_freshly<T>(
        &self,
        inventory: &mut Inventory,
        judge: impl Fn(&Inventory) -> T,
    ) -> CloudResult<(T, Time)> {
        let (mut evidence_at, mut refreshes) = (inventory.read_at, 0);
        loop {
            let answer = judge(inventory);
            let (read, now) = (self.read_wanted(inventory).await?, self.clock.now());
            if read == Read::Nothing {
                let targets = inventory.balancing.targets.asked_at().values().copied();
                let counted = targets.filter(|time| Some(*time) >= inventory.targets_fresh_since);
                return Ok((answer, counted.fold(evidence_at, Time::min)));
            }
            if read == Read::Listings && now >= evidence_at + SLOW_LISTINGS && refreshes < MAX_REFRESHES {
                (inventory.owners, inventory.records) = Default::default();
                (inventory.subjects.stack, inventory.subjects.nodegroup) = Default::default();
                inventory.targets_fresh_since = Some(now - TARGETS_LAST);
                (evidence_at, refreshes) = (now, refreshes + 1);
            }
        }
    }

    async fn read_wanted(&self, inventory: &mut Inventory) -> CloudResult<Read> {
        let mut round = Round { pacer: self, reads: 0, failures: Vec::new() };
        inventory.subjects.fill(self.cloud, &mut round).await?;
        let subjects = round.reads;
        inventory.candidates.fill(self.cloud, &mut round).await?;
        let mut read = Read::Listings;
        if round.reads > subjects {
            // An owner that appeared since it was last read may have made these candidates.
            (inventory.owners, inventory.records) = Default::default();
        } else if round.reads == 0 {
            let outcome = self.read_evidence(inventory, &mut round).await;
            note_sightings(inventory);
            read = outcome?;
        } else if round.reads <= READS_AT_ONCE {
            read = Read::Owners;
        }
        for failure in round.failures {
            if inventory.failures.iter().all(|known| known.action != failure.action) {
                inventory.failures.push(failure);
            }
        }
        Ok(read)
    }

    async fn read_evidence(&self, inventory: &mut Inventory, round: &mut Round<'_>) -> CloudResult<Read> {
        inventory.balancing.fill(self.cloud, round).await?;
        let read = if round.reads > FEW_ELB_READS { Read::Listings } else { Read::Owners };
        inventory.owners.fill(self.cloud, round).await?;
        let (records, now) = (&mut inventory.records, inventory.read_at);
        round
            .each(&mut records.jobs, async |key| {
                Ok(self.store.job(key).await?.map(|it| state_of(&it, now)).unwrap_or_default())
            })
            .await?;
        round.each(&mut records.clusters_in, async |vpc| self.clusters_in(vpc, now).await).await?;
        round.each(&mut records.earlier_jobs, async |key| self.earlier_jobs(key).await).await?;
        let proof =
            async |name: &ClusterName| self.store.timestamp(&SharedTimestamp::of_death(self.region, name)).await;
        round.each(&mut records.proven_gone, async |name| Ok(proof(name).await?.is_some())).await?;
        Ok(if round.reads == 0 { Read::Nothing } else { read })
    }

    async fn earlier_jobs(&self, key: &JobKey) -> CloudResult<Option<EarlierJobs>> {
        let closed = self.store.family(&key.family).await?.into_iter().flatten().filter(|job| !job.open);
        Ok(closed.map(|job| job.work.memory).fold(None, |all: Option<EarlierJobs>, mut memory| {
            let mut all = all.unwrap_or_default();
            all.blocked.append(&mut memory.blocked);
            all.was_blocked_by_kubernetes |= memory.was_blocked_by_kubernetes;
            all.handed_back_at = all.handed_back_at.max(memory.handed_back_at);
            Some(all)
        }))
    }

    async fn clusters_in(&self, vpc: &VpcId, now: Time) -> CloudResult<VpcRecords> {
        let mut records = VpcRecords::default();
        for stored in self.store.family(&JobKey::family_of_clusters(self.region, vpc)).await? {
            match stored {
                Ok(job) => {
                    records.jobs.extend((job.generation > 0).then(|| (job.key.clone(), job.is_running(now))));
                    // What its job has seen, and has not been able to share yet, counts already.
                    let own = if let Target::DeletedCluster(record) = &job.target { Some(record) } else { None };
                    for record in own.into_iter().chain(&job.work.unshared).filter(|it| it.vpc == vpc) {
                        record.add_to(&mut records.clusters);
                    }
                }
                Err(damaged) => {
                    let key = JobKey { family: String::new(), member: damaged.member };
                    records.damaged.insert(key.cluster().into(), damaged.description);
                }
            }
        }
        Ok(records)
    }
}

#[async_trait(?Send)]
impl Pacer for Observer<'_> {
    async fn wait_for(&self, calls: usize, total: usize) -> CloudResult<Time> {
        if total > FEW_ELB_READS {
            let budget = Budget { store: self.store, clock: self.clock, region: self.region };
            budget.wait_for(&ELB_READS, calls, None).await?;
        }
        Ok(self.clock.now())
    }

    async fn back_off(&self) {
        self.clock.sleep(TimeDelta::seconds(2)).await;
    }
}

fn state_of(job: &Job, now: Time) -> JobState {
    JobState {
        open: job.is_running(now),
        refused_at: job.refused_at.and(job.called_at),
        refused_before: job.refused_before,
    }
}

fn note_sightings(inventory: &mut Inventory) {
    let clusters = inventory.owners.cluster.answers().flatten();
    for seen in clusters.filter_map(|cluster| ClusterRecord::of(cluster, inventory.read_at)) {
        seen.add_to(&mut inventory.sightings);
    }
}
