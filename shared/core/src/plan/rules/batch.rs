//! Chooses the load balancers and target groups that one look judges, where a VPC has too many for one.
//!
//! Each costs several calls to ELB, whose rate limit is low, and none is deleted on old evidence. So a job goes through
//! them in rounds, a batch in each look, and its memory has the [`BatchProgress`]. Whatever is outside the batch is not
//! read, and so is not removed.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::Rules;
use crate::inventory::Known;
use crate::memory::{BatchProgress, Round};
use crate::model::{Balancer, ClusterName, Tags, VpcId, VpcIdBuf, is_cluster_name};
use crate::plan::objection::{Judged, Objection, stop_if};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::recognise::{self, OwningCluster};

/// ELB's rate limit lets this many lists of targets be read while the first still counts as fresh.
const READS_TO_REMOVE: usize = 96;
/// A look that removes nothing is limited only by the function's time, which allows this many.
const READS_TO_SURVEY: usize = 360;
/// The load balancers that a survey finds in use are read again in every look, so only a few can be remembered.
const MAX_NOT_IDLE: usize = 20;

/// A load balancer, or a target group that has no load balancer.
#[derive(Clone, Copy)]
struct Pending<'a> {
    id: &'a str,
    tags: &'a Tags,
    balancer: Option<&'a Balancer>,
    /// How many lists of targets it takes to judge.
    reads: usize,
}

pub(super) struct Batch<'a> {
    members: Vec<Pending<'a>>,
    /// The ids of the pending things that are left to another look.
    deferred: HashSet<&'a str>,
    /// Whether the members are the last of their round.
    ends_round: bool,
    progress: BatchProgress,
}

impl<'a> Rules<'a> {
    /// Passes if this look judges the load balancer or target group that has this id.
    pub(super) fn is_in_batch(&self, id: &str, vpc: &VpcId) -> Judged {
        let Some(batch) = self.batch(vpc)? else { return Ok(()) };
        stop_if(batch.deferred.contains(id) || batch.progress.round == Round::Survey, batch.objection())
    }

    /// For a load balancer that shares a controller's group with one that is being judged. Returns `None` if its targets
    /// must be read now. Otherwise it is outside the batch, and the answer is whether a survey shows it to be idle.
    pub(super) fn is_idle_by_survey(&self, sibling: &Balancer) -> Known<Option<Judged>> {
        let Some(batch) = self.batch(&sibling.vpc)? else { return Ok(None) };
        let BatchProgress { not_idle, began_at, .. } = &batch.progress;
        let was_there = sibling.created_at.is_some_and(|time| time < *began_at);
        let is_answered = batch.deferred.contains(&*sibling.id) && was_there && !not_idle.contains(&sibling.id);
        Ok(is_answered.then(|| self.survey_holds(&batch, &sibling.vpc)))
    }

    /// A survey may be many minutes old, and a controller can take over a load balancer at any time. So a survey counts
    /// only while this look shows nothing in the VPC that could be running a controller.
    fn survey_holds(&self, batch: &Batch<'a>, vpc: &VpcId) -> Judged {
        stop_if(!batch.progress.is_surveyed, batch.objection())?;
        match self.answers.once("no compute", vpc, || self.no_compute_in(vpc)) {
            Err(Objection::Keep(KeepReason::VpcInUse(_))) => Err(batch.objection()),
            answer => answer,
        }
    }

    /// How far the job has come in each VPC that needs batches. `stays` says whether a member is not being removed.
    pub fn batch_progress(&self, stays: impl Fn(&str) -> bool) -> Vec<(VpcIdBuf, BatchProgress)> {
        let batches = self.batches.borrow().clone().into_iter().filter_map(|(vpc, batch)| Some((vpc, batch?)));
        batches.map(|(vpc, batch)| (vpc, self.progress_after(&batch, &stays))).collect()
    }

    fn progress_after(&self, batch: &Batch<'a>, stays: &impl Fn(&str) -> bool) -> BatchProgress {
        let mut progress = batch.progress.clone();
        let is_followed = progress.round == Round::Survey || progress.is_surveyed;
        for balancer in batch.members.iter().filter(|_| is_followed).filter_map(|member| member.balancer) {
            match self.is_idle(balancer) {
                Ok(()) => progress.not_idle.remove(&balancer.id),
                Err(_) => progress.not_idle.insert(balancer.id.clone()),
            };
        }
        if progress.not_idle.len() > MAX_NOT_IDLE {
            // With no survey to go by, only load balancers whose siblings are all in their own batch can be removed.
            let (round, not_idle) = (Round::Removal, BTreeSet::new());
            return BatchProgress { round, after: None, is_surveyed: false, not_idle, ..progress };
        }
        // What is removed drops out of the list by itself, so the next batch begins after the last member that stays.
        if let Some(last) = batch.members.iter().rfind(|member| stays(member.id)) {
            progress.after = Some(last.id.into());
        }
        progress.is_round_over = batch.ends_round;
        progress
    }

    /// Returns `None` if one look can judge everything in the VPC.
    fn batch(&self, vpc: &VpcId) -> Known<Option<Rc<Batch<'a>>>> {
        if let Some(known) = self.batches.borrow().get(vpc) {
            return Ok(known.clone());
        }
        let batch = self.choose_batch(vpc)?.map(Rc::new);
        self.batches.borrow_mut().insert(vpc.into(), batch.clone());
        Ok(batch)
    }

    fn choose_batch(&self, vpc: &VpcId) -> Known<Option<Batch<'a>>> {
        // Only what has been listed already is counted, so that a small VPC costs no further call.
        let (candidates, key) = (&self.inventory.candidates, Some(vpc.to_owned()));
        let count = candidates.classic_balancers_in.peek(&key).map_or(0, Vec::len)
            + candidates.v2_balancers_in.peek(&key).map_or(0, Vec::len)
            + candidates.target_groups_in.peek(&key).map_or(0, Vec::len);
        if count <= READS_TO_REMOVE / 2 {
            return Ok(None);
        }
        let pending = self.pending_in(vpc)?;
        if first_that_fit(&pending, READS_TO_REMOVE).len() == pending.len() {
            return Ok(None);
        }
        let progress = self.current_round(vpc, &pending, count);
        let reads = match progress.round {
            Round::Removal => READS_TO_REMOVE,
            // The command has no deadline, and its user wants every reason.
            Round::Last if self.input.intent.is_from_operator() => return Ok(None),
            Round::Survey | Round::Last => READS_TO_SURVEY,
        };
        let is_done = |it: &&Pending<'_>| progress.after.as_ref().is_some_and(|after| order(it.id) <= order(after));
        let rest = &pending[pending.iter().take_while(is_done).count()..];
        let members = first_that_fit(rest, reads).to_vec();
        let mut deferred: HashSet<_> = pending.iter().map(|it| it.id).collect();
        for member in &members {
            deferred.remove(member.id);
        }
        Ok(Some(Batch { ends_round: members.len() == rest.len(), members, deferred, progress }))
    }

    /// The job's progress in a VPC, moved on to the next round if the last look has ended one. `count` is the number of
    /// load balancers and target groups there now, which shows whether a round has removed any.
    fn current_round(&self, vpc: &VpcId, pending: &[Pending<'_>], count: usize) -> BatchProgress {
        let clusters: BTreeSet<_> =
            pending.iter().filter_map(|it| OwningCluster::of(it.tags).cluster().map(Into::into)).collect();
        let stored = self.input.memory.batches.get(vpc).filter(|it| clusters.is_subset(&it.clusters)).cloned();
        let progress = stored.unwrap_or_else(|| {
            let mut groups = pending.iter().filter_map(|it| it.balancer).flat_map(|balancer| &balancer.groups);
            let round = if groups.all_unique() { Round::Removal } else { Round::Survey };
            BatchProgress { began_at: self.inventory.read_at, clusters, round, count, ..BatchProgress::default() }
        });
        let begin = |round| BatchProgress { round, count, after: None, is_round_over: false, ..progress.clone() };
        match progress.round {
            _ if self.input.thorough => begin(Round::Last),
            Round::Survey | Round::Removal if !progress.is_round_over => progress,
            Round::Survey => BatchProgress { is_surveyed: true, ..begin(Round::Removal) },
            Round::Removal | Round::Last if count < progress.count => begin(Round::Removal),
            Round::Removal | Round::Last => begin(Round::Last),
        }
    }

    /// What controllers made for clusters that EKS no longer has in this VPC, in the order in which it is judged.
    fn pending_in(&self, vpc: &VpcId) -> Known<Vec<Pending<'a>>> {
        let (balancers, target_groups) = (self.inventory.balancers_in(vpc), self.inventory.target_groups_in(vpc));
        let mut found = Vec::new();
        for group in target_groups?.iter().filter(|group| group.balancers.is_empty()) {
            found.push(Pending { id: &group.arn, tags: &group.tags, balancer: None, reads: 1 });
        }
        for balancer in balancers? {
            let reads = self.target_groups_of(balancer)?.len().max(1);
            found.push(Pending { id: &balancer.id, tags: &balancer.tags, balancer: Some(balancer), reads });
        }
        // A cluster that no rule has asked about has nothing in this job's way, so it is not read for this.
        let has_gone = |name: &ClusterName| match self.inventory.owners.cluster.peek(name) {
            Some(found) => found.as_ref().is_none_or(|cluster| !cluster.may_live_in(vpc)),
            None => !is_cluster_name(name),
        };
        let orphans = found.into_iter().filter(|pending| {
            recognise::controller(pending.tags).is_some()
                && OwningCluster::of(pending.tags).cluster().is_some_and(has_gone)
        });
        Ok(orphans.sorted_by_key(|pending| order(pending.id)).collect())
    }
}

impl Batch<'_> {
    fn objection(&self) -> Objection {
        match self.progress.round {
            Round::Survey | Round::Removal => WaitReason::LaterBatch.into(),
            Round::Last => KeepReason::TooManyBalancers.into(),
        }
    }
}

/// Target groups come first, so that each batch takes those that the batch before has freed, and ELB's listings shrink.
fn order(id: &str) -> (bool, &str) {
    (!id.contains(":targetgroup/"), id)
}

/// The longest beginning of `pending` that takes at most `reads`, and at least one thing. Load balancers get only half
/// of the reads, because each takes further calls for its attributes and its listeners.
fn first_that_fit<'p, 'a>(pending: &'p [Pending<'a>], reads: usize) -> &'p [Pending<'a>] {
    let (mut of_all, mut of_balancers) = (0, 0);
    for (position, next) in pending.iter().enumerate() {
        of_all += next.reads;
        of_balancers += if next.balancer.is_some() { next.reads } else { 0 };
        if position > 0 && (of_all > reads || of_balancers > reads / 2) {
            return &pending[..position];
        }
    }
    pending
}
