//! Opens and wakes jobs, and makes every other conditional write to one.

use chrono::TimeDelta;

use super::{FORMAT_VERSION, Job, Ticket, Work};
use crate::Time;
use crate::error::{CloudError, CloudResult, ErrorKind};
use crate::ports::{Clock, Queue, Saved, Store};
use crate::target::{JobKey, Target};

const MOST_CONFLICTS: usize = 20;
/// Further requests share the notice of those that wait, but `request --wait` cannot find it.
const MOST_REQUESTS: usize = 50;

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

#[derive(Clone, Copy)]
pub struct Dispatcher<'a> {
    pub store: &'a dyn Store,
    pub queue: &'a dyn Queue,
    pub clock: &'a dyn Clock,
}

impl Dispatcher<'_> {
    /// Returns whether a look was asked for: none is when one is already on its way, or the request is a duplicate.
    pub async fn wake(&self, region: &str, target: &Target, cause: &Cause) -> CloudResult<bool> {
        let key = match (cause, target) {
            (Cause::Request { id, dry_run: true }, _) | (Cause::Request { id, .. }, Target::BadRequest { .. }) => {
                JobKey::of_request(id)
            }
            _ => target.key(region),
        };
        self.send_spare(&key, cause).await?;
        let woken = self.update(&key, |stored, now| {
            let mut job = stored.unwrap_or_else(|| Job::new(&key, region, target, now));
            let generation = job.generation;
            job.hear(cause, now).then(|| {
                let is_woken = job.generation > generation;
                (job, is_woken)
            })
        });
        let Some((job, true)) = woken.await? else { return Ok(false) };
        let delay = TimeDelta::seconds(if *cause == Cause::DeletionBegan { 5 } else { 0 });
        self.queue.send(&Ticket::new(&key, job.generation), delay).await?;
        Ok(true)
    }

    /// Wakes a job only if it is open.
    pub(crate) async fn nudge(&self, key: &JobKey) -> CloudResult<()> {
        match self.store.job(key).await? {
            Some(job) if job.open => self.wake(&job.region, &job.target, &Cause::Urgent).await.map(drop),
            _ => Ok(()),
        }
    }

    /// Waking an open job makes its ticket stale before the new one is sent, and after a failure between the two the
    /// cause may not come again. The spare is itself stale by the time it arrives, unless that has happened.
    async fn send_spare(&self, key: &JobKey, cause: &Cause) -> CloudResult<()> {
        let Some(mut job) = self.store.job(key).await?.filter(|job| job.open) else { return Ok(()) };
        let generation = job.generation;
        job.hear(cause, self.clock.now());
        if job.generation > generation {
            self.queue.send(&Ticket::new(key, job.generation), TimeDelta::minutes(1)).await?;
        }
        Ok(())
    }

    /// Applies `change` to the stored job until no other write comes between. `None` leaves the job as it is.
    pub(crate) async fn update<T>(
        &self,
        key: &JobKey,
        mut change: impl FnMut(Option<Job>, Time) -> Option<(Job, T)>,
    ) -> CloudResult<Option<(Job, T)>> {
        for _ in 0..MOST_CONFLICTS {
            let (stored, now) = (self.store.job(key).await?, self.clock.now());
            let Some((mut job, result)) = change(stored, now) else { return Ok(None) };
            job.revision += 1;
            job.updated_at = now;
            if self.store.save(&job).await? == Saved::Yes {
                return Ok(Some((job, result)));
            }
        }
        Err(CloudError::new(
            ErrorKind::Transient,
            "dynamodb:PutItem",
            "Contention",
            "others kept writing the job first",
        ))
    }
}

impl Job {
    fn new(key: &JobKey, region: &str, target: &Target, now: Time) -> Self {
        Self {
            version: FORMAT_VERSION,
            key: key.clone(),
            region: region.into(),
            target: target.clone(),
            dry_run: false,
            revision: 0,
            generation: 0,
            open: false,
            opened_at: now,
            updated_at: now,
            lease: None,
            requests: Vec::new(),
            answered: Vec::new(),
            refused_at: None,
            watch: None,
            work: Work { progress_at: now, ..Work::default() },
        }
    }

    /// Returns whether the job changed.
    fn hear(&mut self, cause: &Cause, now: Time) -> bool {
        match cause {
            // One that has had no look yet may be the work of a patrol that failed before it sent the ticket.
            Cause::Patrol if self.is_running(now) && self.work.looked_at.is_some() => return false,
            Cause::Request { id, .. } if self.answered.contains(id) => return false,
            Cause::Request { id, dry_run } => {
                self.dry_run = *dry_run;
                if !self.requests.contains(id) && self.requests.len() < MOST_REQUESTS {
                    self.requests.push(id.clone());
                }
            }
            Cause::RefusedCall => {
                self.refused_at = Some(now);
                // Terraform is refused every few seconds, and the job's own probes already see what matters.
                let is_watching =
                    self.work.looked_at.is_some_and(|time| now < time + super::ABANDONED_AFTER + TimeDelta::minutes(5));
                if self.open && is_watching {
                    return true;
                }
            }
            Cause::Urgent | Cause::DeletionBegan | Cause::Patrol => {}
        }
        if !self.open {
            (self.open, self.opened_at, self.work.looked_at) = (true, now, None);
            self.work.memory.refusals.clear();
            if *cause != Cause::Patrol {
                self.work.progress_at = now;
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
        self.answered.drain(..self.answered.len().saturating_sub(MOST_REQUESTS));
    }
}
