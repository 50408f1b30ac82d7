//! Runs the command, and follows both it and AWS until both are done.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;

use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::model::{DELETE_COMPLETE, DELETE_FAILED};
use janitor_core::output::Sign;
use janitor_core::target::TargetSpec;

use super::closing::Closing;
use super::cluster::Stage;
use super::draining::{self};
use super::followed::Followed;
use super::jobs::GuardJobs;
use super::log::{GuardReport, Log};
use super::options::Options;
use super::rerun::{Decision, Rerun};
use super::wrapped::{Wrapped, ended, interrupted};
use crate::context::Context;
use crate::failure::Failure;
use crate::tool::Tool;

/// How often a cluster is polled. Its nodegroups and stacks are polled half as often.
const POLL_EVERY: TimeDelta = TimeDelta::seconds(10);
/// The longest that the command's start is delayed for the first read of its clusters.
const READING_TAKES_AT_MOST: TimeDelta = TimeDelta::minutes(1);
/// How long an interrupted `guard` may take for its last look, once the command has ended. CI systems kill it soon
/// after.
const LAST_LOOK_TAKES_AT_MOST: TimeDelta = TimeDelta::seconds(5);

/// Guards the command, which may have been started already.
pub async fn run(context: &Context<'_>, options: &Options<'_>, command: &dyn Wrapped, log: &Log<'_>) -> GuardReport {
    if let Err(error) = context.records.own.prepare(context.now()) {
        return run_unguarded(Some(error.into()), options.words, command, log).await;
    }
    if let Err(error) = context.records.deployed() {
        log.fault(error.clone());
    }
    if let Some(warning) = context.warning_for_clusters(options.clusters.iter().map(TargetSpec::cluster_name)) {
        log.say(&warning);
    }
    let is_eksctl = matches!(options.command.tool, Tool::Eksctl(_));
    let mut guard = Guard {
        context,
        options,
        command,
        log,
        jobs: GuardJobs::new(context, log, command, options.retries, is_eksctl),
        followed: Followed::new(context, log, options.clusters),
        network_before: BTreeSet::new(),
        is_up_to_date: false,
    };
    let cut_short = async {
        interrupted(command).await;
        ended(command).await;
        context.session.sleep(LAST_LOOK_TAKES_AT_MOST).await;
    };
    let outcome = tokio::select! {
        biased;
        outcome = guard.runs() => outcome,
        () = cut_short => {
            let remedy = "`eks-janitor history` lists every call that it may have made.";
            log.fault(Failure::new("the guard was stopped before its last check", remedy));
            Ok(())
        }
    };
    guard.lift_fences().await;
    match outcome {
        Ok(()) => log.close(guard.status(), command.state().runs),
        Err(error) => not_started(&error, command, log),
    }
}

/// Runs the command without guarding it, because of `fault` or because `guard` has been interrupted.
pub async fn run_unguarded(
    fault: Option<Failure>,
    words: &[OsString],
    command: &dyn Wrapped,
    log: &Log<'_>,
) -> GuardReport {
    if let Some(fault) = fault {
        log.fault(fault);
        log.say("nothing is guarded, and the command runs all the same");
    }
    if command.state().runs == 0
        && let Err(error) = command.start(words)
    {
        return not_started(&error, command, log);
    }
    ended(command).await;
    let state = command.state();
    if state.status() != 0 && state.interruption.is_none() {
        log.say(
            "the command failed. If AWS refused a deletion, give its output to `eks-janitor fix --from-error FILE`",
        );
    }
    log.close(state.status(), state.runs)
}

/// Reports that the command could not be started, with the status that a shell would give.
pub fn not_started(error: &io::Error, command: &dyn Wrapped, log: &Log<'_>) -> GuardReport {
    log.fault(Failure::new(
        format!("the command could not be started: {error}"),
        "It is run without a shell: give the program, and then each argument as a word of its own.",
    ));
    log.close(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }, command.state().runs)
}

struct Guard<'a> {
    context: &'a Context<'a>,
    options: &'a Options<'a>,
    command: &'a dyn Wrapped,
    log: &'a Log<'a>,
    jobs: GuardJobs<'a>,
    followed: Followed<'a>,
    /// The subnets and groups that were left, before this run of the command, in the VPCs of clusters that had gone.
    network_before: BTreeSet<String>,
    /// Everything that is followed has been polled since the command's last run and the last job's turn.
    is_up_to_date: bool,
}

impl Guard<'_> {
    async fn runs(&mut self) -> io::Result<()> {
        self.read_given_clusters().await;
        let has_drained = self.drain().await;
        if self.command.state().runs == 0 {
            self.start(self.options.words).await?;
        }
        self.follow_run().await;
        let saved_plan = self.options.drain.as_ref().and_then(|drain| drain.apply_saved_plan);
        if let Some(words) = saved_plan.filter(|_| has_drained && self.has_failed_before_deleting()) {
            self.log.say("the command failed before it deleted anything: applying the plan from before the drain");
            self.start(words).await?;
            self.follow_run().await;
        }
        while self.is_to_run_again().await {
            self.jobs.reruns_left.set(self.jobs.reruns_left.get() - 1);
            self.start(self.options.words).await?;
            self.follow_run().await;
        }
        let Self { context, log, jobs, followed, options, command, .. } = &*self;
        let tool = match options.command.tool {
            Tool::Eksctl(_) => Some(Sign::Eksctl),
            Tool::Terraform(_) => Some(Sign::Terraform),
            Tool::Aws(_) | Tool::Unreadable | Tool::Other => None,
        };
        let closing = Closing { context, log, jobs, followed, kubernetes: options.kubernetes, tool };
        closing.report(&command.output(), self.status(), command.state().interruption.is_some()).await;
        Ok(())
    }

    async fn read_given_clusters(&mut self) {
        tokio::select! {
            biased;
            () = self.followed.read_given_clusters(self.options.drain.is_none()) => {}
            () = interrupted(self.command) => return,
            () = self.context.session.sleep(READING_TAKES_AT_MOST) => self.log.fault(Failure::too_slow()),
        }
        for cluster in self.followed.clusters.iter().filter(|cluster| !cluster.is_read()) {
            self.log.say(&format!("cluster {} is not guarded, and the command runs all the same", cluster.name));
        }
    }

    /// Drains the given clusters, if `--drain` asks for that. Returns whether any cluster was changed.
    async fn drain(&self) -> bool {
        let Options { drain: Some(drain), kubernetes, timeout, clusters, .. } = self.options else { return false };
        let mut has_drained = false;
        for (cluster, watched) in clusters.iter().zip(&self.followed.clusters) {
            if watched.is_alive() && self.command.state().interruption.is_none() {
                has_drained |= drain.drain(self.context, *kubernetes, cluster, *timeout, self.command, self.log).await;
            }
        }
        has_drained
    }

    async fn lift_fences(&self) {
        let Self { context, log, .. } = self;
        for cluster in self.options.drain.iter().flat_map(|drain| drain.begun.take()) {
            let cut_short = async {
                interrupted(self.command).await;
                context.session.sleep(LAST_LOOK_TAKES_AT_MOST).await;
            };
            tokio::select! {
                biased;
                () = draining::lift(context, self.options.kubernetes, &cluster, log) => {}
                () = cut_short => log.fault(draining::still_fenced(context, &cluster, "the guard was stopped")),
            }
        }
    }

    async fn start(&mut self, words: &[OsString]) -> io::Result<()> {
        self.jobs.begin_run();
        self.followed.begin_run();
        if !self.is_terraform() {
            let network = self.followed.rest_of_networks().await;
            self.network_before = network.map_err(|error| self.log.fault(error)).unwrap_or_default();
        }
        self.command.start(words)
    }

    async fn follow_run(&mut self) {
        self.while_it_runs().await;
        self.after_it_ends().await;
    }

    async fn while_it_runs(&mut self) {
        let mut polls = Polls::from(self.now());
        while self.command.state().is_running() && !self.jobs.must_stop() {
            let known = self.command.state();
            if self.poll_if_due(&mut polls).await {
                self.jobs.wake_outdated().await;
            } else if polls.output_version != known.output_version {
                self.follow_output().await;
            }
            polls.output_version = known.output_version;
            if self.command.state() == known {
                self.take_turn_or_wait(polls.next).await;
            }
        }
        if self.command.state().is_running() {
            self.log.say("interrupted: changing nothing more, and waiting for the command to end");
            self.jobs.stop().await;
            while self.command.state().is_running() {
                self.wait_until(self.now() + POLL_EVERY).await;
            }
        }
    }

    /// Lets every job finish, once a run of the command has ended.
    async fn after_it_ends(&mut self) {
        let (deadline, mut has_told) = (self.now() + self.options.timeout, false);
        self.is_up_to_date = false;
        if !self.jobs.must_stop() {
            self.jobs.wake_all().await;
            self.poll(true, true).await;
            // The command may have failed only because it did not wait for the cluster to go. Waiting for that counts
            // as help.
            let is_ending = self.followed.clusters.iter().any(|cluster| matches!(cluster.stage, Stage::Ending(_)));
            self.jobs.has_helped.set(self.jobs.has_helped.get() || is_ending);
        }
        let mut polls = Polls::from(self.now() + POLL_EVERY);
        while !self.jobs.must_stop() && self.now() < deadline {
            if self.jobs.next_turn().is_none() && !self.awaits_eksctls_stack() {
                // One more poll is made before stopping, because the end of a stack's deletion may be the first sign
                // that its cluster has gone.
                self.poll(true, true).await;
                if self.jobs.next_turn().is_none() && !self.awaits_eksctls_stack() {
                    return;
                }
            }
            let is_idle = self.jobs.next_turn().is_none_or(|(due, _)| due > self.now() + TimeDelta::seconds(2));
            if is_idle && !has_told {
                has_told = true;
                self.log.say("the command has ended, and AWS has not finished: waiting to clear what is left");
            }
            self.poll_if_due(&mut polls).await;
            self.take_turn_or_wait(polls.next.min(deadline)).await;
        }
        if self.now() >= deadline {
            self.log.say("the time that --timeout allows is up");
        }
        self.is_up_to_date = false;
        self.jobs.stop().await;
    }

    /// Whether one of eksctl's stacks is still being deleted. eksctl does not wait for its last stack, so only `guard`
    /// can tell how that deletion ends.
    fn awaits_eksctls_stack(&self) -> bool {
        self.followed.has_stack_in_progress() && self.jobs.run().is_eksctl
    }

    async fn poll_if_due(&mut self, polls: &mut Polls) -> bool {
        let is_due = self.now() >= polls.next;
        if is_due {
            self.poll(polls.made.is_multiple_of(2), false).await;
            (polls.next, polls.made) = (self.now() + POLL_EVERY, polls.made + 1);
        }
        is_due
    }

    /// Follows what is new in the output. Returns whether all of it could be looked up in AWS.
    async fn follow_output(&mut self) -> bool {
        let outcome = self.followed.follow(&self.command.output(), &self.jobs).await;
        self.note_deletion(self.followed.has_deleted_something()).await;
        outcome.map_err(|failure| self.log.fault(failure)).is_ok()
    }

    /// Polls all that is followed. In a final poll a failure is reported at once, since no later poll may make up for
    /// it.
    async fn poll(&mut self, with_parts: bool, is_final_poll: bool) {
        self.is_up_to_date = self.follow_output().await && is_final_poll;
        for error in self.followed.poll(&self.jobs, with_parts, is_final_poll).await.into_iter().filter_map(Result::err)
        {
            self.is_up_to_date = false;
            if is_final_poll { self.log.fault(error) } else { self.log.call_failed(&error) }
        }
        let stated = &self.context.settings.stated;
        let matters = if is_final_poll {
            self.jobs.run().has_failed()
        } else {
            with_parts && (stated.with_vpc || stated.with_groups)
        };
        self.note_deletion(self.followed.has_deleted_something() || (matters && self.has_network_shrunk().await)).await;
    }

    /// The command's flags count from its first deletion on. Any job may have been waiting for that, so all are woken.
    async fn note_deletion(&self, has_deleted: bool) {
        if has_deleted && !self.jobs.has_deleted_something.get() {
            self.jobs.has_deleted_something.set(true);
            self.jobs.wake_all().await;
        }
    }

    /// Whether subnets or groups have gone during this run. If the cluster had gone before the run and the command
    /// prints nothing, that is the only sign that it is deleting.
    async fn has_network_shrunk(&self) -> bool {
        let prints = self.command.output().shows(Sign::Terraform) || self.command.output().shows(Sign::Deletion);
        if prints || self.network_before.is_empty() || self.jobs.has_deleted_something.get() {
            return false;
        }
        let now = self.followed.rest_of_networks().await.map_err(|error| self.log.call_failed(&error));
        now.is_ok_and(|now| !self.network_before.is_subset(&now))
    }

    async fn take_turn_or_wait(&self, latest: Time) {
        match self.jobs.next_turn() {
            Some((due, target)) if due <= self.now() => self.jobs.take_turn(&target).await,
            Some((due, _)) => self.wait_until(due.min(latest)).await,
            None => self.wait_until(latest).await,
        }
    }

    /// Waits until `time`. The wait ends early if the command ends or prints something new, or if a signal comes.
    async fn wait_until(&self, time: Time) {
        tokio::select! {
            biased;
            () = self.command.changes_from(self.command.state()) => {}
            () = self.context.session.sleep((time - self.now()).max(TimeDelta::zero())) => {}
        }
    }

    fn has_failed_before_deleting(&self) -> bool {
        let has_deleted = self.command.output().shows(Sign::Deletion) || self.followed.has_deleted_something();
        self.jobs.run().has_failed() && !has_deleted
    }

    async fn is_to_run_again(&self) -> bool {
        if !self.is_up_to_date {
            return false;
        }
        let Self { context, jobs, followed, .. } = self;
        let rerun =
            Rerun { context, jobs, followed, output: &self.command.output(), is_terraform: self.is_terraform() };
        let failed =
            format!("the command failed with status {}, and its way is now clear", self.command.state().status());
        match rerun.decide().await {
            // A signal may have come while AWS was being asked, so that is checked again.
            Ok(Decision::RunAgain) if self.command.state().interruption.is_none() => {
                self.log.say(&format!("{failed}: running it again"));
                return true;
            }
            Ok(Decision::LeftToPerson(reason)) => {
                self.log.say(&format!("{failed}. As {reason}, run it again yourself if you want to"))
            }
            Ok(Decision::RunAgain | Decision::No) => {}
            Err(failure) => self.log.fault(failure),
        }
        false
    }

    /// The status that `guard` exits with: the command's last one. `eksctl delete cluster` does not wait for its last
    /// stack, so for that command the stacks decide.
    fn status(&self) -> i32 {
        let status = self.command.state().status();
        let Some(name) = self.options.command.eksctl_deletes() else { return status };
        let is_gone = self.followed.clusters.iter().any(|cluster| cluster.name == name && cluster.is_gone());
        let mut stacks = self.followed.stack_statuses(name);
        match status {
            0 => i32::from(stacks.any(|status| status == DELETE_FAILED)),
            _ if self.jobs.has_retried.get() && is_gone && stacks.all(|status| status == DELETE_COMPLETE) => 0,
            _ => status,
        }
    }

    fn is_terraform(&self) -> bool {
        matches!(self.options.command.tool, Tool::Terraform(_))
    }

    fn now(&self) -> Time {
        self.context.now()
    }
}

struct Polls {
    next: Time,
    made: u32,
    /// The version of the command's output that was followed last.
    output_version: u64,
}

impl From<Time> for Polls {
    fn from(next: Time) -> Self {
        Self { next, made: 0, output_version: 0 }
    }
}
