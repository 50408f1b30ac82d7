//! Opens and wakes jobs, and makes every other conditional write to one.

use chrono::TimeDelta;

use crate::Time;
use crate::error::{CloudError, CloudResult, ErrorKind};
use crate::job::record::{ABANDONED_AFTER, JOB_VERSION, Job, JobMessage, JobProgress, SharedTimestamp};
use crate::model::ClusterRecord;
use crate::ports::{Clock, Queue, Saved, Store};
use crate::target::{JobKey, Target};

/// While a controller goes on being refused, a job that has had its say looks again this often.
const REST_UNDER_REFUSALS: TimeDelta = TimeDelta::minutes(10);

/// About as long as intake can run, so that the write has been made by then or never will be.
const SPARE_TICKET_DELAY: TimeDelta = TimeDelta::seconds(55);
pub(crate) const MAX_CONFLICTS: usize = 20;
/// Further requests share the notice of those that wait, but `request --wait` cannot find it.
const MAX_REQUESTS: usize = 50;

/// Why a job is woken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Something failed, or another job needs this one.
    Urgent,
    /// A deletion began. Most end within seconds and their events come in bursts, so the look is put off a little.
    DeletionBegan,
    RefusedCall,
    Request {
        id: String,
        dry_run: bool,
    },
    Patrol,
}

/// The API call behind a trigger, as far as CloudTrail tells of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TriggerCall {
    pub at: Option<Time>,
    /// The caller's ARN.
    pub by: Option<String>,
}

/// The store, the queue and the clock, through which jobs are opened and woken.
#[derive(Clone, Copy)]
pub struct Dispatcher<'a> {
    pub store: &'a dyn Store,
    pub queue: &'a dyn Queue,
    pub clock: &'a dyn Clock,
}

impl Dispatcher<'_> {
    /// Returns whether a look was asked for: none is when one is already on its way, or the request is a duplicate.
    pub async fn wake(&self, region: &str, target: &Target, cause: &Cause, call: &TriggerCall) -> CloudResult<bool> {
        let key = match (cause, target) {
            (Cause::Request { id, dry_run: true }, _) | (Cause::Request { id, .. }, Target::BadRequest { .. }) => {
                JobKey::of_request(id)
            }
            _ => target.key(region),
        };
        for _ in 0..MAX_CONFLICTS {
            let (stored, now) = (self.store.job(&key).await?, self.clock.now());
            let mut job = stored.unwrap_or_else(|| Job::new(&key, region, target, now));
            let generation = job.generation;
            job.note_call(cause, call);
            if !job.apply_trigger(cause, now) {
                return Ok(false);
            }
            job.merge_target(target);
            let message = (job.generation > generation).then(|| JobMessage::new(&key, job.generation));
            // The write below opens the job, or makes its old message worthless. If the process died before it sent
            // the new message, the job would be left with none. So a copy goes first, delayed until after the write.
            // When all goes well the job has moved on by then, and the copy is dropped.
            // A dry run needs none, because its request would be delivered again and find it by its id.
            if let Some(message) = message.as_ref().filter(|_| !job.dry_run) {
                self.queue.send(message, SPARE_TICKET_DELAY).await?;
            }
            if self.save(&mut job, now).await? == Saved::Yes {
                let Some(message) = message else { return Ok(false) };
                let delay = TimeDelta::seconds(if *cause == Cause::DeletionBegan { 5 } else { 0 });
                return self.queue.send(&message, delay).await.map(|()| true);
            }
        }
        Err(contention())
    }

    /// Puts on record, for every job and command, what was seen of a cluster. It opens no job.
    pub async fn record(&self, region: &str, record: &ClusterRecord) -> CloudResult<()> {
        let target = Target::DeletedCluster(record.clone());
        let key = target.key(region);
        self.update(&key, |stored, now| match stored {
            Some(mut job) => job.merge_target(&target).then_some((job, ())),
            None => Some((Job::new(&key, region, &target, now), ())),
        })
        .await?;
        let (Some(gone_at), name) = (record.gone_at, SharedTimestamp::of_death(region, &record.name)) else {
            return Ok(());
        };
        // A conflict means that it is there already.
        self.store.save_timestamp(&name, &SharedTimestamp::after(None, gone_at, &key)).await.map(drop)
    }

    /// Wakes a job only if it is open.
    pub(crate) async fn nudge(&self, key: &JobKey) -> CloudResult<()> {
        match self.store.job(key).await? {
            Some(job) if job.open => {
                self.wake(&job.region, &job.target, &Cause::Urgent, &TriggerCall::default()).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Applies `change` to the stored job until no other write comes between. `None` leaves the job as it is.
    pub async fn update<T>(
        &self,
        key: &JobKey,
        mut change: impl FnMut(Option<Job>, Time) -> Option<(Job, T)>,
    ) -> CloudResult<Option<(Job, T)>> {
        for _ in 0..MAX_CONFLICTS {
            let (stored, now) = (self.store.job(key).await?, self.clock.now());
            let Some((mut job, result)) = change(stored, now) else { return Ok(None) };
            if self.save(&mut job, now).await? == Saved::Yes {
                return Ok(Some((job, result)));
            }
        }
        Err(contention())
    }

    async fn save(&self, job: &mut Job, now: Time) -> CloudResult<Saved> {
        (job.revision, job.updated_at) = (job.revision + 1, now);
        self.store.save(job).await
    }
}

fn contention() -> CloudError {
    CloudError::new(ErrorKind::Transient, "dynamodb:PutItem", "Contention", "others kept writing the job first")
}

impl Job {
    /// A closed one.
    pub fn new(key: &JobKey, region: &str, target: &Target, now: Time) -> Self {
        Self {
            version: JOB_VERSION,
            key: key.clone(),
            region: region.into(),
            target: target.clone(),
            dry_run: false,
            revision: 0,
            generation: 0,
            open: false,
            opened_at: now,
            reopened_at: None,
            refused_before: None,
            updated_at: now,
            lease: None,
            requests: Vec::new(),
            requested_at: None,
            answered: Vec::new(),
            refused_at: None,
            called_at: None,
            called_by: None,
            watch: None,
            work: JobProgress { progress_at: now, ..JobProgress::default() },
        }
    }

    /// Returns whether `target`, which has the job's key, says anything new.
    fn merge_target(&mut self, target: &Target) -> bool {
        match (&mut self.target, target) {
            (Target::DeletedCluster(known), Target::DeletedCluster(new)) => known.merge(new),
            (known @ Target::RefusedCluster { .. }, new) => std::mem::replace(known, new.clone()) != *new,
            _ => false,
        }
    }

    fn note_call(&mut self, cause: &Cause, call: &TriggerCall) {
        if *cause == Cause::RefusedCall && call.at != self.called_at {
            // Events come in any order, and some twice.
            self.refused_before = self.refused_before.max(self.called_at.min(call.at));
        }
        // A cluster's deletion dates from its first call. Refusals count from the last, which shows that they go on, and
        // each call to delete a nodegroup is a new attempt.
        let is_its_call = match (self.called_at, call.at) {
            (Some(known), Some(new)) if matches!(cause, Cause::RefusedCall | Cause::DeletionBegan) => new > known,
            (Some(known), Some(new)) => new < known,
            (known, _) => known.is_none() && *call != TriggerCall::default(),
        };
        if is_its_call {
            (self.called_at, self.called_by) = (call.at, call.by.clone());
        }
    }

    /// Opens the job or asks for a new look, as the cause calls for. Returns whether the job changed.
    fn apply_trigger(&mut self, cause: &Cause, now: Time) -> bool {
        let goes_on = *cause == Cause::RefusedCall && self.is_being_refused(now);
        match cause {
            // One that has had no look yet may be the work of a patrol that failed before it sent the message.
            Cause::Patrol if self.is_running(now) && self.work.looked_at.is_some() => return false,
            Cause::Request { id, .. } if self.answered.contains(id) => return false,
            Cause::Request { id, dry_run } => {
                (self.dry_run, self.requested_at) = (*dry_run, Some(now));
                if !self.requests.contains(id) && self.requests.len() < MAX_REQUESTS {
                    self.requests.push(id.clone());
                }
            }
            Cause::RefusedCall => {
                self.refused_at = Some(now);
                // Terraform is refused every few seconds, and the job's own probes already see what matters.
                let looked_within = |span| self.work.looked_at.is_some_and(|time| now < time + span);
                let is_watching = self.open && looked_within(ABANDONED_AFTER + TimeDelta::minutes(5));
                let is_resting = !self.open && goes_on && looked_within(REST_UNDER_REFUSALS);
                let awaited_after = self.watch.as_ref().and_then(|watch| watch.wake_on_refusal_after);
                let is_awaited =
                    self.refused_before.is_some() && awaited_after.is_some_and(|time| self.called_at > Some(time));
                if (is_watching && !is_awaited) || is_resting {
                    return true;
                }
            }
            Cause::Urgent | Cause::DeletionBegan | Cause::Patrol => {}
        }
        if self.generation > 0 && !self.is_running(now) {
            self.reopened_at = Some(now);
        }
        if !self.open {
            (self.open, self.opened_at, self.work.looked_at) = (true, now, None);
            self.work.memory.failed_calls.clear();
            self.work.memory.batches.clear();
            if *cause != Cause::Patrol && !goes_on {
                (self.work.progress_at, self.work.findings_at, self.work.slow_looks) = (now, now, 0);
            }
        }
        self.generation += 1;
        self.watch = None;
        true
    }

    /// Moves the requests that a notice has answered out of the way.
    pub(crate) fn mark_answered(&mut self, requests: &[String]) {
        self.requests.retain(|id| !requests.contains(id));
        self.answered.extend_from_slice(requests);
        self.answered.drain(..self.answered.len().saturating_sub(MAX_REQUESTS));
    }
}
