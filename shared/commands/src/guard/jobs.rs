//! The guard's jobs: it wakes them, gives them their turns, and keeps track of how each stands.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::engine::Supervisor;
use janitor_core::error::{CloudError, CloudResult};
use janitor_core::inventory::Inventory;
use janitor_core::model::MAX_IDS;
use janitor_core::output::Sign;
use janitor_core::plan::{Asker, Finding, GuardedRun, KeepReason, Phase, Plan, Verdict, WaitReason};
use janitor_core::report::{Item, Report, Status};
use janitor_core::settings::Settings;
use janitor_core::target::{JobKey, Target, TargetSpec};
use janitor_core::text::inline;

use super::log::Log;
use super::rerun::rules_out_rerun;
use super::wrapped::Wrapped;
use crate::context::{Context, gives_up};
use crate::runner::{announcement, denied_changes, is_worth_waiting, waits_of, waits_only_for_proof};

/// A job that closed with something kept has a full look this often, in case the command has deleted that.
const LOOK_AGAIN_AFTER: TimeDelta = TimeDelta::minutes(2);

/// So many kept things are named while the command runs. The report at the end has them all.
const MAX_TOLD: usize = 3;

pub(super) struct GuardJobs<'a> {
    context: &'a Context<'a>,
    log: &'a Log<'a>,
    command: &'a dyn Wrapped,
    /// How many more times the command may be run.
    pub reruns_left: Cell<u32>,
    /// The command's own words say that it is eksctl.
    is_eksctl: bool,
    /// This run of the command has deleted something of a cluster's or its VPC's.
    pub has_deleted_something: Cell<bool>,
    /// The ids that the command has said it is deleting, and that the guard has seen.
    deleted_by_command: RefCell<BTreeSet<String>>,
    standings: RefCell<BTreeMap<JobKey, Standing>>,
    /// The ids of the kept things that have been named.
    told: RefCell<BTreeSet<String>>,

    /// During this run of the command, the guard removed something or waited for AWS to.
    pub has_helped: Cell<bool>,
    /// During this run, or after it, the guard has deleted a failed stack again.
    pub has_retried: Cell<bool>,
    failed_looks: Cell<u32>,
    /// The account cannot be read. That ends the guard once the command has ended.
    is_blind: Cell<bool>,
    is_stopping: Cell<bool>,
}

/// What a job's last look found.
#[derive(Clone)]
struct Standing {
    target: Target,
    looked_at: Time,
    /// Also while that is not known.
    is_blocked: bool,
    has_waits: bool,
    /// Those through which its findings hold something, with their statuses.
    interfaces: BTreeMap<String, String>,
}

impl<'a> GuardJobs<'a> {
    pub fn new(
        context: &'a Context<'a>,
        log: &'a Log<'a>,
        command: &'a dyn Wrapped,
        retries: u32,
        is_eksctl: bool,
    ) -> Self {
        Self {
            context,
            log,
            command,
            reruns_left: Cell::new(retries),
            is_eksctl,
            has_deleted_something: Cell::default(),
            deleted_by_command: RefCell::default(),
            standings: RefCell::default(),
            told: RefCell::default(),
            has_helped: Cell::default(),
            has_retried: Cell::default(),
            failed_looks: Cell::default(),
            is_blind: Cell::default(),
            is_stopping: Cell::default(),
        }
    }

    pub fn begin_run(&self) {
        [&self.has_helped, &self.has_retried, &self.has_deleted_something].iter().for_each(|it| it.set(false));
        self.deleted_by_command.borrow_mut().clear();
    }

    pub fn note_deleted_by_command(&self, ids: &BTreeSet<String>) {
        self.deleted_by_command.borrow_mut().extend(ids.iter().cloned());
    }

    /// The facts by which the planner judges what the command is meant to delete.
    pub fn run(&self) -> GuardedRun {
        let (state, output) = (self.command.state(), self.command.output());
        let is_eksctl = self.is_eksctl || output.shows(Sign::Eksctl);
        GuardedRun {
            status: (!state.is_running()).then(|| state.status()),
            is_interrupted: state.interruption.is_some() || output.shows(Sign::Interruption),
            may_run_again: self.reruns_left.get() > 0 && rules_out_rerun(&output, is_eksctl).is_none(),
            has_deleted_something: self.has_deleted_something.get(),
            is_eksctl,
        }
    }

    /// The settings, with the ids that the command is deleting now. It may since have said that it was denied one.
    pub fn settings(&self) -> Settings {
        let output = self.command.output();
        let named: BTreeSet<_> = output.deleting.iter().chain(&output.failed).map(TargetSpec::name).collect();
        let seen = self.deleted_by_command.borrow();
        let ids = seen.iter().filter(|id| named.contains(id.as_str())).cloned();
        self.context.settings.stating(|stated| stated.by_tool = ids.collect())
    }

    pub async fn wake(&self, target: &Target) {
        let now = self.context.now();
        let unknown = Standing {
            target: target.clone(),
            looked_at: now,
            is_blocked: true,
            has_waits: false,
            interfaces: BTreeMap::new(),
        };
        let key = target.key(&self.context.region);
        self.standings.borrow_mut().entry(key).and_modify(|known| known.target = target.clone()).or_insert(unknown);
        self.unless_failed(self.context.wake(target, &[]).await);
    }

    pub fn has_job(&self, target: &Target) -> bool {
        self.standings.borrow().contains_key(&target.key(&self.context.region))
    }

    /// For when the command has ended, or has been seen to delete something: any job's findings may be out of date.
    pub async fn wake_all(&self) {
        self.failed_looks.set(0);
        self.is_blind.set(false);
        for standing in self.standings() {
            self.has_helped.set(self.has_helped.get() || (standing.has_waits && !self.command.state().is_running()));
            self.wake(&standing.target).await;
        }
    }

    /// Wakes each job that closed with something kept, if that has changed. The command may delete a database itself.
    pub async fn wake_outdated(&self) {
        let (open, region) = (self.context.open_jobs(), &self.context.region);
        let is_closed = |it: &Standing| open.iter().all(|(_, target)| target.key(region) != it.target.key(region));
        for standing in self.standings().into_iter().filter(|it| it.is_blocked && is_closed(it)) {
            if self.context.now() >= standing.looked_at + LOOK_AGAIN_AFTER || self.has_changed(&standing).await {
                self.wake(&standing.target).await;
            }
        }
    }

    async fn has_changed(&self, standing: &Standing) -> bool {
        let ids = standing.interfaces.keys().cloned().collect_vec();
        if ids.is_empty() {
            return false;
        }
        let found = self.context.cloud().interfaces(&ids).await;
        self.unless_failed(found)
            .is_some_and(|it| standing.interfaces != it.into_iter().map(|it| (it.id, it.status)).collect())
    }

    /// `None` if no job is open.
    pub fn next_turn(&self) -> Option<(Time, Target)> {
        self.context.open_jobs().into_iter().next()
    }

    pub async fn take_turn(&self, target: &Target) {
        let context = self.context.with(self.settings());
        let turn = context.take_turn(target, &Turn { jobs: self, target }, self.context.session).await;
        let Some(report) = self.unless_failed(turn).flatten() else { return };
        if self.command.state().is_running() && !self.must_stop() {
            self.tell_of_keeps(&report);
        }
        self.log.keep_report(report);
    }

    /// Closes each open job after one last look, and changes nothing more.
    pub async fn stop(&self) {
        self.is_stopping.set(true);
        for (_, target) in self.context.open_jobs() {
            self.take_turn(&target).await;
        }
    }

    pub fn must_stop(&self) -> bool {
        let state = self.command.state();
        let is_blind = !state.is_running() && self.is_blind.get();
        self.is_stopping.get() || state.interruption.is_some() || is_blind
    }

    /// Whether anything is in the way, or may be.
    pub fn is_blocked(&self) -> bool {
        self.standings.borrow().values().any(|it| it.is_blocked)
    }

    /// With no next step, which could be to delete what the command is about to.
    fn tell_of_keeps(&self, report: &Report) {
        let kept = report.items.iter().filter(|it| it.status == Status::Kept && !it.follows && it.under.is_some());
        let new = kept.filter(|it| self.told.borrow_mut().insert(it.id.clone())).collect_vec();
        for Item { id, what, reason, .. } in new.iter().take(MAX_TOLD) {
            self.log.say(&inline(&format!("leaving {id} alone ({what}): {reason}")));
        }
        if new.len() > MAX_TOLD {
            self.log.say(&format!("leaving {} more alone", new.len() - MAX_TOLD));
        }
    }

    fn standings(&self) -> Vec<Standing> {
        self.standings.borrow().values().cloned().collect()
    }

    fn unless_failed<T>(&self, answer: CloudResult<T>) -> Option<T> {
        answer.inspect_err(|error| self.log.call_failed(error)).ok()
    }
}

/// Watches one job's turn.
struct Turn<'a> {
    jobs: &'a GuardJobs<'a>,
    target: &'a Target,
}

impl Turn<'_> {
    fn note(&self, change: impl FnOnce(&mut Standing)) {
        let GuardJobs { standings, context, .. } = self.jobs;
        standings.borrow_mut().entry(self.target.key(&context.region)).and_modify(|standing| {
            standing.looked_at = context.now();
            change(standing);
        });
    }
}

impl Supervisor for Turn<'_> {
    fn asker(&self) -> Asker {
        Asker::Guard(self.jobs.run())
    }

    fn approves(&self, plan: &Plan, inventory: &Inventory) -> bool {
        let GuardJobs { log, failed_looks, is_blind, has_helped, .. } = self.jobs;
        failed_looks.set(0);
        is_blind.set(false);
        inventory.failures.iter().cloned().chain(denied_changes(plan)).for_each(|error| log.call_failed(&error));
        let interfaces = plan.findings.iter().flat_map(|it| it.thing.interfaces.clone()).take(MAX_IDS).collect();
        let (is_blocked, has_waits) = (plan.findings.iter().any(is_in_the_way), plan.has_waits());
        self.note(|it| (it.is_blocked, it.has_waits, it.interfaces) = (is_blocked, has_waits, interfaces));
        let has_ended = self.jobs.run().status.is_some();
        has_helped.set(has_helped.get() || (has_ended && has_waits));
        !(has_ended && waits_only_for_proof(plan))
    }

    fn keeps_waiting(&self, plan: &Plan) -> bool {
        let run = self.jobs.run();
        match run.status {
            None => true,
            // Without --wait, eksctl ends well while its stack has yet to go.
            Some(_) if run.is_eksctl && self.target.retriable().is_some() => is_worth_waiting(self.target, plan),
            // Nothing depends on it any more, so a pipeline is not held up for what may never end.
            Some(0) if plan.phase != Phase::Running && !waits_of(plan).any(WaitReason::is_bound_to_end) => false,
            Some(_) => is_worth_waiting(self.target, plan),
        }
    }

    fn wants_stop(&self) -> bool {
        self.jobs.must_stop()
    }

    fn about_to_change(&self, items: &[Item]) {
        self.jobs.has_helped.set(true);
        self.jobs.has_retried.set(self.jobs.has_retried.get() || items.iter().any(|it| it.status == Status::Retried));
        let reason = items.iter().map(|it| &it.reason).all_equal_value().map(|it| format!(", as {it}"));
        let ids = items.iter().map(|it| &it.id).join(" ");
        self.jobs.log.say(&inline(&format!("{}: {ids}{}", announcement(items), reason.unwrap_or_default())));
    }

    fn look_failed(&self, error: &CloudError) {
        let GuardJobs { log, failed_looks, is_blind, .. } = self.jobs;
        failed_looks.set(failed_looks.get() + 1);
        is_blind.set(gives_up(error, failed_looks.get()));
        log.call_failed(error);
        self.note(|it| it.is_blocked = true);
    }
}

/// What only keeps the janitor from retrying a stack, such as a bucket in it, does not stop the command.
fn is_in_the_way(finding: &Finding) -> bool {
    finding.under.is_some() || matches!(finding.verdict, Verdict::Keep(KeepReason::FailedOtherwise(_)))
}
