//! One turn of one job: take its lease, look, act, and then close it or ask for another look.

mod act;
mod close;
mod pace;

use chrono::TimeDelta;

use crate::Time;
use crate::error::{CloudError, CloudResult, ErrorKind};
use crate::inventory::Inventory;
use crate::job::{Dispatcher, Job, Lease, Ticket};
use crate::observe::Observer;
use crate::plan::{Brief, Phase, Plan, plan};
use crate::ports::{Cloud, Notifier, Regions};
use crate::probe::Watch;
use crate::report::{Item, Report};
use crate::settings::{Mode, Settings};
use close::Ending;

/// Longer than the sweeper's timeout, so that a lease never ends under a function that still runs.
const LEASE: TimeDelta = TimeDelta::seconds(100);

/// Whoever runs the engine, and may watch it or stop it. The defaults are for running unattended.
pub trait Overseer {
    /// Called after each full look. A plan that is not approved is not acted on, and ends the job.
    fn approves(&self, _plan: &Plan) -> bool {
        true
    }

    /// Asked between calls.
    fn wants_stop(&self) -> bool {
        false
    }

    /// Called once these are in the journal, and before their calls are made.
    fn about_to_change(&self, _items: &[Item]) {}

    fn look_failed(&self, _error: &CloudError) {}
}

pub struct Unattended;

impl Overseer for Unattended {}

pub struct Engine<'a> {
    pub clouds: &'a dyn Regions<dyn Cloud>,
    pub jobs: Dispatcher<'a>,
    pub notifier: &'a dyn Notifier,
    pub overseer: &'a dyn Overseer,
    pub account: &'a str,
    pub settings: &'a Settings,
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
}

/// A job whose lease this invocation holds.
struct Shift<'a> {
    engine: &'a Engine<'a>,
    invocation: Invocation<'a>,
    cloud: &'a dyn Cloud,
    job: Job,
    turn: Turn,
}

/// What follows a look.
enum Next {
    /// With no watch, the next look is a full one.
    LookAgain(TimeDelta, Option<Watch>),
    Closed,
}

impl Engine<'_> {
    /// An error means that the job's record or queue could not be reached: deliver the ticket again.
    pub async fn sweep(&self, ticket: &Ticket, invocation: Invocation<'_>) -> CloudResult<Turn> {
        let Some((job, watch)) = self.take_lease(ticket, invocation.id).await? else { return Ok(Turn::default()) };
        let cloud = self.clouds.region(&job.region);
        let mut shift = Shift { engine: self, invocation, cloud: &*cloud, job, turn: Turn::default() };
        let outcome = match shift.work(watch).await {
            Ok(Next::LookAgain(delay, watch)) => shift.hand_over(delay, watch).await,
            Ok(Next::Closed) => Ok(()),
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            // So that the redelivery need not outwait the lease. If this fails too, it must.
            let _ = shift.write(|job| job.lease = None).await;
        }
        outcome.map(|()| shift.turn)
    }

    async fn take_lease(&self, ticket: &Ticket, holder: &str) -> CloudResult<Option<(Job, Option<Watch>)>> {
        let mut busy_until = None;
        let taken = self.jobs.update(&ticket.key, |stored, now| {
            let mut job = stored.filter(|job| job.open && ticket.generation >= job.generation)?;
            busy_until = job.lease.as_ref().filter(|it| it.holder != holder && now < it.until).map(|it| it.until);
            if busy_until.is_some() {
                return None;
            }
            job.lease = Some(Lease { holder: holder.into(), until: now + LEASE });
            job.generation = ticket.generation;
            // Taken out of the record, so that the look after a crash is a full one.
            let watch = job.watch.take();
            Some((job, watch))
        });
        let taken = taken.await?;
        if let (None, Some(until)) = (&taken, busy_until) {
            let held_for = self.jobs.clock.now() - (until - LEASE);
            self.jobs.queue.send(ticket, held_for.clamp(TimeDelta::seconds(2), TimeDelta::seconds(15))).await?;
        }
        Ok(taken)
    }
}

impl Shift<'_> {
    fn now(&self) -> Time {
        self.engine.jobs.clock.now()
    }

    fn observer(&self) -> Observer<'_> {
        Observer { cloud: self.cloud, store: self.engine.jobs.store }
    }

    fn may_act(&self) -> bool {
        self.engine.settings.mode == Mode::Fix && !self.job.dry_run
    }

    #[tracing::instrument(name = "job", skip_all, fields(target = %self.job.target.title(), key = %self.job.key))]
    async fn work(&mut self, watch: Option<Watch>) -> CloudResult<Next> {
        if let Some(watch) = watch.filter(|watch| !self.is_due_a_look(watch) && !self.engine.overseer.wants_stop())
            && !self.sees_a_change(&watch).await
        {
            return Ok(Next::LookAgain(self.delay_for(&watch), Some(watch)));
        }
        let mut inventory = Inventory::new(self.engine.account, &self.job.region, self.now());
        match self.look(&mut inventory).await {
            Ok(plan) => self.follow(plan, inventory).await,
            Err(error) => {
                tracing::warn!(%error, "the look failed");
                self.engine.overseer.look_failed(&error);
                let blind_since = self.job.work.progress_at.max(self.job.opened_at);
                if self.engine.overseer.wants_stop() || self.now() >= blind_since + pace::PATIENCE {
                    return self.close_blind(&error).await;
                }
                Ok(Next::LookAgain(self.moving_delay(), None))
            }
        }
    }

    async fn look(&self, inventory: &mut Inventory) -> CloudResult<Plan> {
        let Job { target, region, dry_run, opened_at, work, .. } = &self.job;
        // A dry run shows what the real job would do, so it borrows that job's memory.
        let real_job = if *dry_run { self.engine.jobs.store.job(&target.key(region)).await? } else { None };
        let memory = real_job.as_ref().map_or(&work.memory, |job| &job.work.memory);
        let brief =
            Brief { target, settings: self.engine.settings, memory, opened_at: *opened_at, thorough: !self.may_act() };
        self.observer().observe(inventory, |inventory| plan(inventory, brief)).await
    }

    async fn follow(&mut self, mut plan: Plan, inventory: Inventory) -> CloudResult<Next> {
        let is_first_look = self.job.work.looked_at.is_none();
        let progressed = self.note_look(&plan, inventory.read_at);
        let (findings, removals) = (plan.findings.len(), plan.removals().count());
        tracing::info!(phase = ?plan.phase, findings, removals, retry = plan.retry.is_some(), "looked");
        if self.engine.overseer.wants_stop() || !self.engine.overseer.approves(&plan) {
            return self.close(&plan, inventory, Ending::Stopped).await;
        }
        let is_running =
            plan.phase == Phase::Running || (plan.phase == Phase::Stopped && self.job.work.was_being_refused);
        let will_act = plan.acts() && self.may_act();
        // Where nothing may be removed, what waits for a removal would wait for ever.
        let has_waits = plan.has_waits() && (self.may_act() || !plan.acts());
        if self.job.dry_run || !(is_running || will_act || has_waits) {
            return self.close(&plan, inventory, Ending::Settled { is_first_look }).await;
        }
        if self.may_act() {
            for key in &plan.nudge {
                self.engine.jobs.nudge(key).await?;
            }
        }
        if will_act {
            self.act(&plan, inventory.read_at).await?;
        }
        if self.now() >= self.job.work.progress_at + pace::PATIENCE {
            return self.close(&plan, inventory, Ending::GaveUp).await;
        }
        Ok(self.next_look(std::mem::take(&mut plan.watch), will_act, has_waits, progressed))
    }

    /// The next ticket is sent before the record names it. The other order could lose the job: after a crash between
    /// the two, this ticket would come back stale with no newer one on its way.
    async fn hand_over(&mut self, delay: TimeDelta, watch: Option<Watch>) -> CloudResult<()> {
        let generation = self.job.generation;
        self.engine.jobs.queue.send(&Ticket::new(&self.job.key, generation + 1), delay).await?;
        self.write(|job| {
            job.lease = None;
            if job.generation == generation {
                (job.generation, job.watch) = (generation + 1, watch.clone());
            }
        })
        .await
    }

    /// Stores this shift's work, with `change`, on top of whatever events have written meanwhile.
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
