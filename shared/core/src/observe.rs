//! Reads whatever a pure function of the inventory asks for, until it asks for nothing more.

use std::collections::BTreeMap;
use std::pin::pin;

use chrono::TimeDelta;
use futures::future::{Either, select};
use futures::{StreamExt, stream};

use crate::Time;
use crate::error::{CloudError, CloudResult, ErrorKind};
use crate::inventory::{DeletionJob, Inventory, JobState, Owners, Table};
use crate::listings::answer_from_listings;
use crate::memory::Sighting;
use crate::model::MAX_IDS;
use crate::ports::{Clock, Cloud, Store};
use crate::record::Job;
use crate::target::{Deletion, JobKey, Target};

const READS_AT_ONCE: usize = 6;
/// If the listings have taken this long, the evidence for keeping is read again after them.
const SLOW_LISTINGS: TimeDelta = TimeDelta::seconds(10);
/// So that reads which are slow themselves cannot make a look go on for ever.
const MAX_REFRESHES: usize = 2;

/// Fills an [`Inventory`] through the ports.
pub struct Observer<'a> {
    pub cloud: &'a dyn Cloud,
    pub store: &'a dyn Store,
}

impl Observer<'_> {
    /// Returns `judge`'s answer on an inventory that holds all that it asked for.
    ///
    /// A denied read is recorded for `judge` to see. A transient failure ends the look.
    pub async fn observe<T>(&self, inventory: &mut Inventory, judge: impl Fn(&Inventory) -> T) -> CloudResult<T> {
        loop {
            let answer = judge(inventory);
            if self.read_wanted(inventory).await? == Read::Nothing {
                return Ok(answer);
            }
        }
    }

    /// The same for a survey of a whole region, whose calls must not grow with the number of its clusters.
    pub async fn observe_region<T>(
        &self,
        inventory: &mut Inventory,
        judge: impl Fn(&Inventory) -> T,
    ) -> CloudResult<T> {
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
        clock: &dyn Clock,
        deadline: Option<Time>,
    ) -> CloudResult<(T, Time)> {
        let reading = pin!(self.observe_freshly(inventory, judge, clock));
        let Some(deadline) = deadline else { return reading.await };
        // A listing of many pages can outlast the function, which would then be killed without a word.
        match select(reading, clock.sleep((deadline - clock.now()).max(TimeDelta::zero()))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => {
                let message = "AWS answered too slowly for one look to fit in the function's time";
                Err(CloudError::new(ErrorKind::Transient, "reading the account", CloudError::TOO_SLOW, message))
            }
        }
    }

    async fn observe_freshly<T>(
        &self,
        inventory: &mut Inventory,
        judge: impl Fn(&Inventory) -> T,
        clock: &dyn Clock,
    ) -> CloudResult<(T, Time)> {
        let (mut evidence_at, mut refreshes) = (inventory.read_at, 0);
        loop {
            let answer = judge(inventory);
            let (read, now) = (self.read_wanted(inventory).await?, clock.now());
            if read == Read::Nothing {
                return Ok((answer, evidence_at));
            }
            if read == Read::Listings && now >= evidence_at + SLOW_LISTINGS && refreshes < MAX_REFRESHES {
                inventory.owners = Owners::default();
                (inventory.subjects.stack, inventory.subjects.nodegroup) = Default::default();
                (evidence_at, refreshes) = (now, refreshes + 1);
            }
        }
    }

    async fn read_wanted(&self, inventory: &mut Inventory) -> CloudResult<Read> {
        let mut round = Round::default();
        self.read_subjects(inventory, &mut round).await?;
        let subjects = round.reads;
        self.read_candidates(inventory, &mut round).await?;
        let mut read = Read::Listings;
        if round.reads > subjects {
            // An owner that appeared since it was last read may have made these candidates.
            inventory.owners = Owners::default();
        } else if round.reads == 0 {
            let outcome = self.read_owners(inventory, &mut round).await;
            note_sightings(inventory);
            outcome?;
            read = if round.reads == 0 { Read::Nothing } else { Read::Owners };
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

    async fn read_subjects(&self, inventory: &mut Inventory, round: &mut Round) -> CloudResult<()> {
        let (it, cloud) = (&mut inventory.subjects, self.cloud);
        round.each(&mut it.stack, async |id| cloud.stack(id).await).await?;
        round.each(&mut it.stack_resources, async |id| cloud.stack_resources(id).await).await?;
        round
            .each(&mut it.deleted_stack_resources, async |id| unless_forgotten(cloud.stack_resources(id).await))
            .await?;
        round.each(&mut it.template, async |stack| unless_forgotten(cloud.template(stack).await)).await?;
        round.each(&mut it.stack_listing, async |(region, id)| cloud.stack_listing(region, id).await).await?;
        round.each(&mut it.stack_summaries, async |()| cloud.stack_summaries().await).await?;
        round.each(&mut it.stack_owning, async |(kind, id)| cloud.stack_owning(kind, id).await).await?;
        round.each(&mut it.all_stacks, async |()| cloud.all_stacks().await).await?;
        round.each(&mut it.nodegroup, async |id| cloud.nodegroup(id).await).await?;
        round.batched(&mut it.groups, async |ids| cloud.groups(ids).await, |x| one(&x.id)).await?;
        round.batched(&mut it.subnets, async |ids| cloud.subnets(ids).await, |x| one(&x.id)).await?;
        round.batched(&mut it.gateways, async |ids| cloud.gateways(ids).await, |x| one(&x.id)).await?;
        round.each(&mut it.subnets_in, async |vpc| cloud.subnets_in(vpc).await).await?;
        round.each(&mut it.subnets_in_range, async |range| cloud.subnets_in_range(range).await).await?;
        round.batched(&mut it.rules, async |ids| cloud.rules(ids).await, |x| one(&x.id)).await?;
        round.each(&mut it.regional_nat_gateways_in, async |vpc| cloud.regional_nat_gateways_in(vpc).await).await?;
        // It only puts a name to an interface's owner, so a notice does without it.
        round.each(&mut it.databases, async |()| Ok(cloud.databases().await.unwrap_or_default())).await?;
        round.each(&mut it.fixtures_in, async |vpc| cloud.fixtures_in(vpc).await).await?;
        round.each(&mut it.volumes_of, async |cluster| cloud.volumes_of(cluster).await).await?;
        round.optional(&mut it.remnants, async |(kind, selection)| cloud.remnants(*kind, selection).await).await?;
        round.each(&mut it.enabled_regions, async |()| cloud.enabled_regions().await).await
    }

    async fn read_candidates(&self, inventory: &mut Inventory, round: &mut Round) -> CloudResult<()> {
        let (it, cloud) = (&mut inventory.candidates, self.cloud);
        round.each(&mut it.cluster_groups, async |()| cloud.cluster_groups().await).await?;
        round.batched(&mut it.groups_in, async |vpcs| cloud.groups_in_each(vpcs).await, |x| one(&x.vpc)).await?;
        round.batched(&mut it.rules_in, async |ids| cloud.rules_in(ids).await, |x| one(&x.group)).await?;
        round
            .batched(&mut it.interfaces_in, async |vpcs| cloud.interfaces_in_each(vpcs).await, |x| one(&x.vpc))
            .await?;
        round.batched(&mut it.interfaces_using, async |ids| cloud.interfaces_using(ids).await, |x| &x.groups).await?;
        round.each(&mut it.detached_interfaces, async |()| cloud.detached_interfaces().await).await?;
        round.each(&mut it.endpoints_in, async |vpc| cloud.endpoints_in(vpc).await).await?;
        round.each(&mut it.classic_balancers_in, async |vpc| cloud.classic_balancers_in(vpc.as_deref()).await).await?;
        round.each(&mut it.v2_balancers_in, async |vpc| cloud.v2_balancers_in(vpc.as_deref()).await).await?;
        round.each(&mut it.target_groups_in, async |vpc| cloud.target_groups_in(vpc.as_deref()).await).await?;
        round.each(&mut it.role, async |name| cloud.role(name).await).await
    }

    async fn read_owners(&self, inventory: &mut Inventory, round: &mut Round) -> CloudResult<()> {
        let (it, cloud) = (&mut inventory.owners, self.cloud);
        round.each(&mut it.instances_using, async |(region, arn)| cloud.instances_using(region, arn).await).await?;
        // A region that the organisation forbids is a finding, and no fault in the caller's rights.
        round.failures.retain(|it| !it.is_forbidden_by_organisation() || it.action != "ec2:DescribeInstances");
        round.batched(&mut it.instances, async |ids| cloud.instances(ids).await, |x| one(&x.id)).await?;
        round.each(&mut it.instances_in, async |vpc| cloud.instances_in(vpc.as_deref()).await).await?;
        round.each(&mut it.instance_is_protected, async |id| cloud.instance_is_protected(id).await).await?;
        round.each(&mut it.backends, async |id| cloud.backends(id).await).await?;
        round.each(&mut it.balancer_is_protected, async |arn| cloud.balancer_is_protected(arn).await).await?;
        round.batched(&mut it.vpcs, async |ids| cloud.vpcs(ids).await, |x| one(&x.id)).await?;
        round.each(&mut it.kept_vpcs, async |()| cloud.kept_vpcs().await).await?;
        round.each(&mut it.vpcs_of, async |(kind, id)| cloud.vpcs_of(kind, id).await).await?;
        round.each(&mut it.resource_tags, async |resource| cloud.resource_tags(resource).await).await?;
        round.batched(&mut it.ec2_kept, async |ids| cloud.ec2_kept(ids).await, one).await?;
        round.each(&mut it.scaling_group_tags, async |name| cloud.scaling_group_tags(name).await).await?;
        round.each(&mut it.role_tags, async |name| cloud.role_tags(name).await).await?;
        round.each(&mut it.profile_tags, async |name| cloud.profile_tags(name).await).await?;
        round.each(&mut it.nodegroup_names, async |cluster| cloud.nodegroup_names(cluster).await).await?;
        round.each(&mut it.fargate_profile_names, async |cluster| cloud.fargate_profile_names(cluster).await).await?;
        round.each(&mut it.cluster_names, async |()| cloud.cluster_names().await).await?;
        round.each(&mut it.cluster, async |name| cloud.cluster(name).await).await?;
        let (region, now) = (&inventory.region, inventory.read_at);
        round.each(&mut it.jobs, async |key| self.job_state(key, now).await).await?;
        round.each(&mut it.deletions, async |vpc| self.deletions(region, vpc, now).await).await
    }

    async fn job_state(&self, key: &JobKey, now: Time) -> CloudResult<JobState> {
        let state = |job: Job| JobState { open: job.is_running(now), refused_at: job.refused_at.and(job.called_at) };
        Ok(self.store.job(key).await?.map(state).unwrap_or_default())
    }

    pub(crate) async fn deletions(&self, region: &str, vpc: &str, now: Time) -> CloudResult<Vec<DeletionJob>> {
        let family = JobKey::family_of_deletions(region, vpc);
        // The command waits for no job of a deployed janitor's.
        let deployed = self.cloud.deployed_jobs(&family).await?.into_iter().map(|job| Job { open: false, ..job });
        let jobs: Vec<_> = self.store.family(&family).await?.into_iter().chain(deployed).collect();
        Ok(jobs.iter().filter(|job| !job.notes_a_lifted_tag(&jobs)).filter_map(|job| deletion_job(job, now)).collect())
    }
}

/// The record of the call, with what its job has learned since.
fn deletion_job(job: &Job, now: Time) -> Option<DeletionJob> {
    let (Job { key, called_at, called_by, .. }, memory) = (job, &job.work.memory);
    let Target::DeletedCluster(called) = job.target.clone() else { return None };
    let is_its = |it: &Sighting| it.ending_at.is_some() && it.name == called.name && it.vpc == called.vpc;
    let keep = called.keep || memory.cluster_said_keep || job.work.unshared_tags.iter().any(is_its);
    let stack = called.stack.or(memory.cluster_stack.clone());
    let (deletion, open) = (Deletion { keep, stack, ..called }, job.is_running(now));
    Some(DeletionJob { key: key.clone(), deletion, open, called_at: *called_at, called_by: called_by.clone() })
}

fn note_sightings(inventory: &mut Inventory) {
    let clusters = inventory.owners.cluster.answers().flatten();
    for seen in clusters.filter_map(|cluster| Sighting::of(cluster, inventory.read_at)) {
        if !inventory.sightings.contains(&seen) {
            inventory.sightings.push(seen);
        }
    }
}

/// CloudFormation forgets a stack 90 days after its deletion.
fn unless_forgotten<T: Default>(answer: CloudResult<T>) -> CloudResult<T> {
    answer.or_else(|error| if error.kind == ErrorKind::Gone { Ok(T::default()) } else { Err(error) })
}

/// What one round has read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Read {
    Nothing,
    /// Candidates, or a search through many stacks.
    Listings,
    /// Evidence: owners, or a few look-ups.
    Owners,
}

fn one<T>(key: &T) -> &[T] {
    std::slice::from_ref(key)
}

#[derive(Default)]
struct Round {
    reads: usize,
    failures: Vec<CloudError>,
}

impl Round {
    /// One call for each wanted key.
    async fn each<K: Ord, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        let wanted = table.take_wanted();
        if wanted.is_empty() {
            return Ok(());
        }
        let calls = wanted.into_iter().map(async |key| (read(&key).await, key));
        let mut answers = stream::iter(calls).buffered(READS_AT_ONCE);
        while let Some((answer, key)) = answers.next().await {
            self.note(&answer)?;
            table.insert(key, answer);
        }
        Ok(())
    }

    /// For what is only reported. Its failure is none of the look's, unless it is throttling, which soon passes.
    async fn optional<K: Ord, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        let calls = table.take_wanted().into_iter().map(async |key| (read(&key).await, key));
        let mut answers = stream::iter(calls).buffered(READS_AT_ONCE);
        while let Some((answer, key)) = answers.next().await {
            self.reads += 1;
            match answer {
                Err(error) if error.is_throttling() => return Err(error),
                answer => table.insert(key, answer),
            }
        }
        Ok(())
    }

    /// One call for many wanted keys. `keys_of` says which of them a found thing answers.
    async fn batched<V: Clone>(
        &mut self,
        table: &mut Table<String, Vec<V>>,
        read: impl AsyncFn(&[String]) -> CloudResult<Vec<V>>,
        keys_of: impl Fn(&V) -> &[String],
    ) -> CloudResult<()> {
        for keys in table.take_wanted().chunks(MAX_IDS) {
            let found = read(keys).await;
            self.note(&found)?;
            let mut by_key: BTreeMap<&String, Vec<V>> = BTreeMap::new();
            for thing in found.iter().flatten() {
                keys_of(thing).iter().for_each(|key| by_key.entry(key).or_default().push(thing.clone()));
            }
            for key in keys {
                let answer = found.as_ref().map(|_| by_key.remove(key).unwrap_or_default());
                table.insert(key.clone(), answer.map_err(Clone::clone));
            }
        }
        Ok(())
    }

    fn note<T>(&mut self, answer: &CloudResult<T>) -> CloudResult<()> {
        self.reads += 1;
        match answer {
            // A thing that vanished in the middle of a look has made the look stale.
            Err(error) if matches!(error.kind, ErrorKind::Transient | ErrorKind::Gone) => return Err(error.clone()),
            Err(error) => self.failures.push(error.clone()),
            Ok(_) => {}
        }
        Ok(())
    }
}
