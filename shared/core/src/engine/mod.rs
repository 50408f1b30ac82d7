//! One turn of one job: take its lease, look, act, and then close it or ask for another look.

mod act;
mod close;
mod definition;
mod follow_up;
mod pace;
mod probe;

pub use act::WIND_DOWN;
use chrono::TimeDelta;

use crate::Time;
use crate::dispatch::Dispatcher;
use crate::error::{CloudError, CloudResult, ErrorKind, Trouble};
use crate::inventory::Inventory;
use crate::job::record::{Job, JobMessage, Lease};
use crate::model::ClusterRecord;
use crate::observe::Observer;
use crate::plan::{Asker, Intent, Phase, Plan, PlanInput, plan};
use crate::ports::{Cloud, Notifier, Regions};
use crate::report::{Item, Report, RunFlags};
use crate::settings::{Mode, Settings};
use crate::target::Target;
use crate::watch::Watch;
use close::Ending;

/// Longer than the sweeper's timeout, so that a lease never ends under a function that still runs.
pub const LEASE: TimeDelta = TimeDelta::seconds(100);
/// Enough for a message to outwait one whole lease.
const MAX_WAITS: u32 = 12;

/// Left of the function's time after a look, for its calls or its notice.
const AFTER_LOOK: TimeDelta = TimeDelta::seconds(15);
/// After so many looks in a row whose evidence was too old to act on, the job says so.
const MAX_SLOW_LOOKS: u32 = 5;

/// A person's command that runs the engine, and watches it or stops it.
pub trait Supervisor {
    /// Asked before each turn, and again before each call.
    fn asker(&self) -> Asker;
    /// Called after each full look. A plan that is not approved is not acted on, and ends the job.
    fn approves(&self, plan: &Plan, inventory: &Inventory) -> bool;
    /// Asked when there is nothing to do but wait. With `false` the job closes, and reports what it has found.
    fn keeps_waiting(&self, plan: &Plan) -> bool;
    /// Asked between calls.
    fn wants_stop(&self) -> bool;
    /// Called once these are in the journal, and before their calls are made.
    fn about_to_change(&self, items: &[Item]);
    fn look_failed(&self, error: &CloudError);
}

/// Runs jobs, one turn at a time.
pub struct Engine<'a> {
    pub clouds: &'a dyn Regions<dyn Cloud>,
    pub jobs: Dispatcher<'a>,
    pub notifier: &'a dyn Notifier,
    /// `None` for the deployed janitor.
    pub supervisor: Option<&'a dyn Supervisor>,
    pub account: &'a str,
    pub settings: &'a Settings,
    pub flags: &'a RunFlags,
}

/// One run of the sweeper.
#[derive(Clone, Copy, Debug)]
pub struct Invocation<'a> {
    /// Unique among all runs.
    pub id: &'a str,
    /// When it will be killed.
    pub deadline: Option<Time>,
}

/// What a turn did, for metrics and logs.
#[derive(Debug, Default)]
pub struct Turn {
    /// Removals and retries that AWS confirmed.
    pub changed: Vec<Item>,
    /// The notice, if the job closed with one.
    pub report: Option<Report>,
    /// The account could not be read.
    pub look_failed: bool,
}

/// A job whose lease this invocation holds.
struct LeasedJob<'a> {
    engine: &'a Engine<'a>,
    invocation: Invocation<'a>,
    cloud: &'a dyn Cloud,
    job: Job,
    /// As the turn began.
    asker: Asker,
    turn: Turn,
}

/// What follows a look.
enum Next {
    /// With no watch, the next look is a full one.
    LookAgain(TimeDelta, Option<Watch>),
    Closed,
}

impl Engine<'_> {
    /// An error means that the job's record, lease or queue could not be had: deliver the message again.
    pub async fn sweep(&self, message: &JobMessage, invocation: Invocation<'_>) -> CloudResult<Turn> {
        if message.key.is_follow_up() {
            return self.follow_up(&message.key).await.map(|()| Turn::default());
        }
        let Some((job, watch)) = self.take_lease(message, invocation.id).await? else { return Ok(Turn::default()) };
        let cloud = self.clouds.region(&job.region);
        let unsupervised = if job.is_requested() { Asker::Request } else { Asker::Janitor };
        let asker = self.supervisor.map_or(unsupervised, Supervisor::asker);
        let mut leased = LeasedJob { engine: self, invocation, cloud: &*cloud, job, asker, turn: Turn::default() };
        let outcome = match leased.work(watch).await {
            Ok(Next::LookAgain(delay, watch)) => leased.hand_over(delay, watch).await,
            Ok(Next::Closed) => Ok(()),
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            // So that the redelivery need not outwait the lease. If this fails too, it must.
            let _ = leased.write(|job| job.lease = None).await;
        }
        outcome.map(|()| leased.turn)
    }

    async fn take_lease(&self, message: &JobMessage, holder: &str) -> CloudResult<Option<(Job, Option<Watch>)>> {
        let mut busy_until = None;
        let taken = self.jobs.update(&message.key, |stored, now| {
            let mut job = stored.filter(|job| job.open && message.generation >= job.generation)?;
            busy_until = job.lease.as_ref().filter(|it| it.holder != holder && now < it.until).map(|it| it.until);
            if busy_until.is_some() {
                return None;
            }
            // A message that is replayed from the dead letters does not carry on the attempt that it was lost in.
            if !job.is_running(now) {
                job.reopened_at = Some(now);
            }
            job.lease = Some(Lease { holder: holder.into(), until: now + LEASE });
            job.generation = message.generation;
            // Taken out of the record, so that the look after a crash is a full one.
            let watch = job.watch.take();
            Some((job, watch))
        });
        let taken = taken.await?;
        if let (None, Some(until)) = (&taken, busy_until) {
            self.wait_for_lease(message, until).await?;
        }
        Ok(taken)
    }

    /// A message that is sent again is a new message, whose deliveries the queue counts from nothing. Without a limit,
    /// the messages of a job that kills every function would never end as dead letters, and duplicates would multiply.
    async fn wait_for_lease(&self, message: &JobMessage, until: Time) -> CloudResult<()> {
        let waits = message.waits.unwrap_or(0);
        if waits >= MAX_WAITS {
            let cause = "other invocations have held the job for longer than a lease";
            return Err(CloudError::new(ErrorKind::Transient, "dynamodb:PutItem", "LeaseHeld", cause));
        }
        let held_for = self.jobs.clock.now() - (until - LEASE);
        let delay = held_for.clamp(TimeDelta::seconds(2), TimeDelta::seconds(15));
        self.jobs.queue.send(&JobMessage { waits: Some(waits + 1), ..message.clone() }, delay).await
    }
}

impl LeasedJob<'_> {
    fn now(&self) -> Time {
        self.engine.jobs.clock.now()
    }

    fn observer(&self) -> Observer<'_> {
        let Dispatcher { store, clock, .. } = self.engine.jobs;
        Observer { cloud: self.cloud, store, clock, region: &self.job.region }
    }

    fn must_stop(&self) -> bool {
        self.engine.supervisor.is_some_and(Supervisor::wants_stop)
    }

    fn may_act(&self) -> bool {
        self.engine.settings.mode == Mode::Fix && !self.job.dry_run
    }

    #[tracing::instrument(name = "job", skip_all, fields(target = %self.job.target.title(), key = %self.job.key))]
    async fn work(&mut self, watch: Option<Watch>) -> CloudResult<Next> {
        self.share_clusters().await?;
        if let Some(watch) = watch.filter(|watch| !self.is_due_a_look(watch) && !self.must_stop())
            && !self.sees_a_change(&watch).await?
        {
            return Ok(Next::LookAgain(self.delay_for(&watch), Some(watch)));
        }
        // Boxed, because its future is large and most turns end above.
        Box::pin(self.look_and_follow()).await
    }

    /// A keep tag goes with its cluster, and the proof of a death with the next removal. So both are put on record for
    /// all, unless `inventory` shows that they are.
    fn note_clusters(&mut self, seen: &[ClusterRecord], inventory: Option<&Inventory>) {
        let work = &mut self.job.work;
        for record in seen.iter().filter(|it| it.add_to(&mut work.memory.clusters)) {
            let stored = inventory.and_then(|it| it.records.clusters_in.peek(&record.vpc));
            if stored.is_none_or(|it| record.add_to(&mut it.clusters.clone())) {
                record.add_to(&mut work.unshared);
            }
        }
    }

    /// A record whose write fails stays in the job's own, and the next turn begins with it.
    async fn share_clusters(&mut self) -> CloudResult<()> {
        while let Some(record) = self.job.work.unshared.last() {
            self.engine.jobs.record(&self.job.region, record).await?;
            self.job.work.unshared.pop();
        }
        Ok(())
    }

    async fn look_and_follow(&mut self) -> CloudResult<Next> {
        let mut inventory = Inventory::new(self.engine.account, &self.job.region, self.now());
        let looked = self.look(&mut inventory).await;
        let mut memory = looked.as_ref().map_or(&self.job.work.memory, |(plan, _)| &plan.memory).clone();
        memory.note_sightings(&inventory);
        self.note_clusters(&memory.clusters, Some(&inventory));
        self.share_clusters().await?;
        match looked {
            Ok((plan, evidence_at)) => self.follow(plan, inventory, evidence_at).await,
            Err(error) => {
                tracing::warn!(%error, "the look failed");
                self.turn.look_failed = true;
                if let Some(supervisor) = self.engine.supervisor {
                    supervisor.look_failed(&error);
                }
                self.job.work.slow_looks += u32::from(error.is(Trouble::TooSlow));
                let blind_since = self.job.work.progress_at.max(self.job.opened_at);
                let has_given_up =
                    self.now() >= blind_since + pace::PATIENCE || self.job.work.slow_looks >= MAX_SLOW_LOOKS;
                if self.must_stop() || has_given_up {
                    return self.close_blind(&inventory, &error).await;
                }
                Ok(Next::LookAgain(self.moving_delay(), None))
            }
        }
    }

    /// Returns the plan, and the time since which its evidence was read.
    async fn look(&self, inventory: &mut Inventory) -> CloudResult<(Plan, Time)> {
        let Job { target, region, dry_run, work, .. } = &self.job;
        // A dry run shows what the real job would do, so it borrows that job's memory.
        let real_job = if *dry_run { self.engine.jobs.store.job(&target.key(region)).await? } else { None };
        let memory = real_job.as_ref().map_or(&work.memory, |job| &job.work.memory);
        let called_at = self.job.called_at.filter(|_| matches!(target, Target::Nodegroup { .. }));
        let intent = &Intent { asker: self.asker.clone(), began_at: self.job.began_at(), called_at };
        let input = PlanInput { target, settings: self.engine.settings, memory, intent, thorough: !self.may_act() };
        let deadline = self.invocation.deadline.map(|time| time - AFTER_LOOK);
        self.observer().observe_in_time(inventory, |inventory| plan(inventory, input), deadline).await
    }

    async fn follow(&mut self, mut plan: Plan, mut inventory: Inventory, evidence_at: Time) -> CloudResult<Next> {
        let looked_before = self.job.work.looked_at;
        let is_first_look = looked_before.is_none();
        let supervisor = self.engine.supervisor;
        let stop_at = self.stop_calls_at(evidence_at);
        let is_too_slow = plan.acts() && self.may_act() && self.now() >= stop_at;
        self.job.work.slow_looks = if is_too_slow { self.job.work.slow_looks + 1 } else { 0 };
        if self.job.work.slow_looks >= MAX_SLOW_LOOKS {
            plan.keep_as_too_slow();
        }
        let progressed = self.note_look(&plan, inventory.read_at);
        let (findings, removals) = (plan.findings.len(), plan.removals().count());
        tracing::info!(phase = ?plan.phase, findings, removals, retry = plan.retry.is_some(), "looked");
        if supervisor.is_some_and(|it| !it.approves(&plan, &inventory)) || self.must_stop() {
            return self.close(&plan, inventory, Ending::Stopped).await;
        }
        let will_act = plan.acts() && self.may_act();
        // Where nothing may be removed, what waits for a removal would wait for ever.
        let has_waits = plan.has_waits() && (self.may_act() || !plan.acts());
        let is_refused = plan.phase == Phase::Stopped && self.job.work.was_being_refused;
        if is_refused && !will_act && !has_waits && self.has_been_the_same_for_long() {
            // With nothing found in the way, the refusals are all that there is to tell.
            let ending = if plan.findings.is_empty() { Ending::GaveUp } else { Ending::Settled { is_first_look } };
            return self.close(&plan, inventory, ending).await;
        }
        let is_busy = will_act
            || ((plan.phase == Phase::Running || is_refused || has_waits)
                && supervisor.is_none_or(|it| it.keeps_waiting(&plan)));
        if self.job.dry_run || !is_busy {
            return self.close(&plan, inventory, Ending::Settled { is_first_look }).await;
        }
        if self.may_act() {
            for key in &plan.nudge {
                self.engine.jobs.nudge(key).await?;
            }
        }
        if self.is_out_of_patience(will_act, looked_before) {
            return self.close(&plan, inventory, Ending::GaveUp).await;
        }
        if will_act && !is_too_slow {
            self.act(&plan, &mut inventory, stop_at).await?;
        }
        Ok(self.next_look(std::mem::take(&mut plan.watch), will_act, has_waits, progressed))
    }

    /// The next message is sent before the record names it. The other order could lose the job: after a crash between
    /// the two, this message would come back stale with no newer one on its way.
    async fn hand_over(&mut self, delay: TimeDelta, watch: Option<Watch>) -> CloudResult<()> {
        let generation = self.job.generation;
        self.engine.jobs.queue.send(&JobMessage::new(&self.job.key, generation + 1), delay).await?;
        self.write(|job| {
            job.lease = None;
            if job.generation == generation {
                (job.generation, job.watch) = (generation + 1, watch.clone());
            }
        })
        .await
    }

    /// Stores this turn's work, with `change`, on top of whatever events have written meanwhile.
    async fn write(&mut self, change: impl Fn(&mut Job)) -> CloudResult<()> {
        let written = self.engine.jobs.update(&self.job.key, |stored, _| {
            let mut job = stored.filter(|job| job.lease.as_ref().is_some_and(|it| it.holder == self.invocation.id))?;
            job.work = self.job.work.clone();
            change(&mut job);
            Some((job, ()))
        });
        let lost =
            || CloudError::new(ErrorKind::Transient, "dynamodb:PutItem", "LeaseLost", "another invocation has the job");
        self.job.revision = written.await?.ok_or_else(lost)?.0.revision;
        Ok(())
    }
}
