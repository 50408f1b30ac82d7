//! The jobs of a `guard` run: wakes them, gives them their turns, and remembers what each last found.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::engine::Supervisor;
use janitor_core::error::{CloudError, CloudResult};
use janitor_core::inventory::Inventory;
use janitor_core::model::MAX_IDS;
use janitor_core::output::{Output, Sign};
use janitor_core::plan::{Asker, Finding, GuardedRun, KeepReason, Phase, Plan, Verdict, WaitReason};
use janitor_core::report::{Item, Report, Status};
use janitor_core::settings::Settings;
use janitor_core::target::{JobKey, Target, TargetSpec};
use janitor_core::text::inline;

use super::log::Log;
use super::wrapped::Wrapped;
use crate::context::{Context, gives_up};
use crate::runner::{announcement, denied_changes, is_worth_waiting, waits_of, waits_only_for_proof};

/// A job that closed with something kept is given a full look this often, in case the command has deleted that thing.
const LOOK_AGAIN_AFTER: TimeDelta = TimeDelta::minutes(2);

/// The most kept things that are named at once while the command runs. The report at the end lists them all.
const MAX_TOLD: usize = 3;

pub(super) struct GuardJobs<'a> {
    context: &'a Context<'a>,
    log: &'a Log<'a>,
    command: &'a dyn Wrapped,
    /// How many more times the command may be run.
    pub reruns_left: Cell<u32>,
    /// The command line names eksctl.
    is_eksctl: bool,
    /// This run of the command has deleted a cluster, a part of one, or something in its VPC.
    pub has_deleted_something: Cell<bool>,
    /// The ids that the command has said it is deleting, and that `guard` has seen to exist.
    deleted_by_command: RefCell<BTreeSet<String>>,
    last_looks: RefCell<BTreeMap<JobKey, LastLook>>,
    /// The ids of the kept things that the person has been told about.
    told: RefCell<BTreeSet<String>>,

    /// During this run of the command, `guard` removed something or waited for AWS to remove something.
    pub has_helped: Cell<bool>,
    /// During or after this run, `guard` has retried the deletion of a failed stack.
    pub has_retried: Cell<bool>,
    failed_looks: Cell<u32>,
    /// The account cannot be read. `guard` then stops as soon as the command has ended.
    cannot_read_account: Cell<bool>,
    is_stopping: Cell<bool>,
}

/// What a job's last look found.
#[derive(Clone)]
struct LastLook {
    target: Target,
    looked_at: Time,
    /// Something is in the way. Also true while that is not known yet.
    is_blocked: bool,
    has_waits: bool,
    /// The ENIs through which the job's findings hold something, with their statuses.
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
            last_looks: RefCell::default(),
            told: RefCell::default(),
            has_helped: Cell::default(),
            has_retried: Cell::default(),
            failed_looks: Cell::default(),
            cannot_read_account: Cell::default(),
            is_stopping: Cell::default(),
        }
    }

    pub fn begin_run(&self) {
        for flag in [&self.has_helped, &self.has_retried, &self.has_deleted_something].iter() {
            flag.set(false);
        }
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

    /// The settings, with the ids that the command is deleting now. An id is dropped again if the output has since said
    /// that its deletion was denied.
    pub fn settings(&self) -> Settings {
        let output = self.command.output();
        let named: BTreeSet<_> = output.deleting.iter().chain(&output.failed).map(TargetSpec::name).collect();
        let seen = self.deleted_by_command.borrow();
        let ids = seen.iter().filter(|id| named.contains(id.as_str())).cloned();
        self.context.settings.stating(|stated| stated.by_tool = ids.collect())
    }

    pub async fn wake(&self, target: &Target) {
        let now = self.context.now();
        let unknown = LastLook {
            target: target.clone(),
            looked_at: now,
            is_blocked: true,
            has_waits: false,
            interfaces: BTreeMap::new(),
        };
        let key = target.key(&self.context.region);
        self.last_looks.borrow_mut().entry(key).and_modify(|known| known.target = target.clone()).or_insert(unknown);
        self.unless_failed(self.context.wake(target, &[]).await);
    }

    pub fn has_job(&self, target: &Target) -> bool {
        self.last_looks.borrow().contains_key(&target.key(&self.context.region))
    }

    /// Wakes every job. Any job's findings may be out of date once the command has ended, or has been seen to delete
    /// something.
    pub async fn wake_all(&self) {
        self.failed_looks.set(0);
        self.cannot_read_account.set(false);
        for last_look in self.last_looks() {
            self.has_helped.set(self.has_helped.get() || (last_look.has_waits && !self.command.state().is_running()));
            self.wake(&last_look.target).await;
        }
    }

    /// Wakes each job that closed with something kept, if that thing may have changed. For example, the command may
    /// have deleted a database itself.
    pub async fn wake_outdated(&self) {
        let (open, region) = (self.context.open_jobs(), &self.context.region);
        let is_closed = |it: &LastLook| open.iter().all(|(_, target)| target.key(region) != it.target.key(region));
        for last_look in self.last_looks().into_iter().filter(|it| it.is_blocked && is_closed(it)) {
            if self.context.now() >= last_look.looked_at + LOOK_AGAIN_AFTER || self.has_changed(&last_look).await {
                self.wake(&last_look.target).await;
            }
        }
    }

    async fn has_changed(&self, last_look: &LastLook) -> bool {
        let ids = last_look.interfaces.keys().cloned().collect_vec();
        if ids.is_empty() {
            return false;
        }
        let found = self.context.cloud().interfaces(&ids).await;
        self.unless_failed(found).is_some_and(|interfaces| {
            last_look.interfaces != interfaces.into_iter().map(|it| (it.id, it.status)).collect()
        })
    }

    /// The job whose turn comes next, and when. `None` if no job is open.
    pub fn next_turn(&self) -> Option<(Time, Target)> {
        self.context.open_jobs().into_iter().next()
    }

    pub async fn take_turn(&self, target: &Target) {
        let context = self.context.with(self.settings());
        let turn = context.take_turn(target, &Turn { jobs: self, target }, self.context.session).await;
        let Some(report) = self.unless_failed(turn).flatten() else { return };
        if self.command.state().is_running() && !self.must_stop() {
            self.tell_of_kept_things(&report);
        }
        self.log.store_report(report);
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
        let cannot_read_account = !state.is_running() && self.cannot_read_account.get();
        self.is_stopping.get() || state.interruption.is_some() || cannot_read_account
    }

    /// Whether anything is in the way, or may be.
    pub fn is_blocked(&self) -> bool {
        self.last_looks.borrow().values().any(|it| it.is_blocked)
    }

    /// Names the newly kept things while the command runs. No next step is printed, because it could be to delete what
    /// the command is about to delete.
    fn tell_of_kept_things(&self, report: &Report) {
        let kept = report.items.iter().filter(|it| it.status == Status::Kept && !it.follows && it.under.is_some());
        let new = kept.filter(|item| !self.told.borrow().contains(&item.id)).collect_vec();
        self.told.borrow_mut().extend(new.iter().map(|item| item.id.clone()));
        for Item { id, what, reason, .. } in new.iter().take(MAX_TOLD) {
            self.log.say(&inline(&format!("kept {id} ({what}): {reason}")));
        }
        if new.len() > MAX_TOLD {
            self.log.say(&format!("kept {} more", new.len() - MAX_TOLD));
        }
    }

    fn last_looks(&self) -> Vec<LastLook> {
        self.last_looks.borrow().values().cloned().collect()
    }

    fn unless_failed<T>(&self, answer: CloudResult<T>) -> Option<T> {
        answer.inspect_err(|error| self.log.call_failed(error)).ok()
    }
}

/// Supervises one job's turn.
struct Turn<'a> {
    jobs: &'a GuardJobs<'a>,
    target: &'a Target,
}

impl Turn<'_> {
    fn note(&self, change: impl FnOnce(&mut LastLook)) {
        let GuardJobs { last_looks, context, .. } = self.jobs;
        last_looks.borrow_mut().entry(self.target.key(&context.region)).and_modify(|last_look| {
            last_look.looked_at = context.now();
            change(last_look);
        });
    }
}

impl Supervisor for Turn<'_> {
    fn asker(&self) -> Asker {
        Asker::Guard(self.jobs.run())
    }

    fn approves(&self, plan: &Plan, inventory: &Inventory) -> bool {
        let GuardJobs { log, failed_looks, cannot_read_account, has_helped, .. } = self.jobs;
        failed_looks.set(0);
        cannot_read_account.set(false);
        for error in inventory.failures.iter().cloned().chain(denied_changes(plan)) {
            log.call_failed(&error);
        }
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
            // Without `--wait`, eksctl exits with success while its stack is still being deleted.
            Some(_) if run.is_eksctl && self.target.retriable().is_some() => is_worth_waiting(self.target, plan),
            // The command has succeeded, so nothing depends on this wait. A pipeline is not delayed for a wait that may
            // never end.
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
        let GuardJobs { log, failed_looks, cannot_read_account, .. } = self.jobs;
        failed_looks.set(failed_looks.get() + 1);
        cannot_read_account.set(gives_up(error, failed_looks.get()));
        log.call_failed(error);
        self.note(|it| it.is_blocked = true);
    }
}

/// Whether a finding would stop the command. One that only prevents the janitor's own retry, such as a bucket in the
/// stack, would not.
fn is_in_the_way(finding: &Finding) -> bool {
    finding.under.is_some() || matches!(finding.verdict, Verdict::Keep(KeepReason::FailedOtherwise(_)))
}

/// Returns, in words, anything in the output that rules out another run.
pub(super) fn rules_out_rerun(output: &Output, is_eksctl: bool) -> Option<&'static str> {
    let signs = [
        (Sign::Creation, "it also creates or modifies something"),
        (Sign::TooManyTargets, "it failed on too many things"),
        (Sign::OtherError, "it had another error too"),
    ];
    // eksctl's errors never name the stack that they are about, so every one of them looks like another error.
    let counts = |sign: Sign| output.shows(sign) && !(is_eksctl && sign == Sign::OtherError);
    signs.into_iter().find(|(sign, _)| counts(*sign)).map(|(_, words)| words)
}
