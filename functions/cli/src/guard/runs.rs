//! Runs the command, attends to it, and decides whether to run it again.

use std::collections::BTreeSet;
use std::io;

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::intake::TargetSpec;
use janitor_core::local::explain;
use janitor_core::report::list_items;
use janitor_core::target::Target;

use super::clearing::Clearing;
use super::log::{Guarded, Log};
use super::watch::Watch;
use super::wrapped::Wrapped;
use crate::account::{Account, SessionFlags};
use crate::failure::Failure;

/// How often a cluster is polled. Its nodegroups and stacks are polled half as often.
const POLL_EVERY: TimeDelta = TimeDelta::seconds(10);
/// The command is not kept waiting for longer.
pub(super) const READING_TAKES_AT_MOST: TimeDelta = TimeDelta::minutes(3);
/// What an interrupted guard has for its last look, once the command has ended. CI kills it soon after.
const LAST_LOOK_TAKES_AT_MOST: TimeDelta = TimeDelta::seconds(5);

pub struct Options<'a> {
    pub clusters: &'a [TargetSpec],
    /// How often the command may be run again.
    pub retries: u32,
    /// The longest that the guard goes on after a run of the command.
    pub timeout: TimeDelta,
    pub flags: SessionFlags<'a>,
}

/// Runs the command under guard. The account's settings must not allow retries.
pub async fn run(account: &Account<'_>, options: &Options<'_>, command: &dyn Wrapped, log: &Log<'_>) -> Guarded {
    let clearing = Clearing::new(account, options.flags, log, command);
    let watches = options.clusters.iter().map(|it| Watch::new(account, options.flags, log, it)).collect();
    let mut guard = Guard { account, options, command, log, clearing, watches, is_up_to_date: false };
    let cut_short = async {
        interrupted(command).await;
        ended(command).await;
        account.clock.sleep(LAST_LOOK_TAKES_AT_MOST).await;
    };
    let outcome = tokio::select! {
        biased;
        outcome = guard.runs() => outcome,
        () = cut_short => {
            log.fault(Failure::new("the guard was stopped before its last look", "Any call listed above may have been made."));
            Ok(())
        }
    };
    close(outcome, command, log)
}

/// For when the guard cannot reach the account.
pub(super) async fn run_unguarded(command: &dyn Wrapped, log: &Log<'_>) -> Guarded {
    let outcome = command.start();
    ended(command).await;
    close(outcome, command, log)
}

/// An error is that of a command that could not be started.
fn close(outcome: io::Result<()>, command: &dyn Wrapped, log: &Log<'_>) -> Guarded {
    let state = command.state();
    let Err(error) = outcome else { return log.close(state.status(), state.runs) };
    log.fault(Failure::new(
        format!("the command could not be started: {error}"),
        "It is run without a shell: give the program, and then each argument as a word of its own.",
    ));
    // As a shell would.
    log.close(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }, state.runs)
}

pub(super) async fn interrupted(command: &dyn Wrapped) {
    while let Some(state) = Some(command.state()).filter(|it| it.interruption.is_none()) {
        command.changes_from(state).await;
    }
}

async fn ended(command: &dyn Wrapped) {
    while let Some(state) = Some(command.state()).filter(|it| it.is_running()) {
        command.changes_from(state).await;
    }
}

struct Guard<'a> {
    account: &'a Account<'a>,
    options: &'a Options<'a>,
    command: &'a dyn Wrapped,
    log: &'a Log<'a>,
    clearing: Clearing<'a>,
    watches: Vec<Watch<'a>>,
    /// Every cluster and its parts have been polled since the last run of the command and the last job's turn.
    is_up_to_date: bool,
}

impl Guard<'_> {
    async fn runs(&mut self) -> io::Result<()> {
        self.read_clusters().await;
        loop {
            let may_run_again = self.command.state().runs < self.options.retries;
            let network = if may_run_again { self.network().await.unwrap_or_default() } else { BTreeSet::new() };
            self.watches.iter_mut().for_each(|it| it.saw_deletion = false);
            self.clearing.has_helped.set(false);
            self.command.start()?;
            self.while_it_runs().await;
            self.after_it_ends().await;
            let state = self.command.state();
            if !state.has_failed() || !self.is_worth_another_run(&network).await {
                break;
            }
            let failed = format!("the command failed with status {}, and its way is now clear", state.status());
            if !may_run_again {
                self.log.say(&format!("{failed}: run it again"));
                break;
            }
            self.log.say(&format!("{failed}: running it again"));
        }
        let state = self.command.state();
        self.log.print_reports(state.status() == 0);
        if state.has_failed() && !self.clearing.is_blocked() {
            for vpc in self.watches.iter().filter(|it| !it.is_reused).flat_map(Watch::vacated_vpcs).unique() {
                self.list_possible_causes(&vpc).await;
            }
        }
        Ok(())
    }

    async fn read_clusters(&mut self) {
        let Self { watches, log, account, command, .. } = self;
        let readings = async {
            for watch in watches.iter_mut() {
                watch.read().await.unwrap_or_else(|failure| log.fault(failure));
            }
        };
        tokio::select! {
            biased;
            () = readings => {}
            () = interrupted(*command) => return,
            () = account.clock.sleep(READING_TAKES_AT_MOST) => log.fault(too_slow()),
        }
        for watch in watches.iter().filter(|it| !it.is_read()) {
            log.say(&format!("cluster {} is not guarded, and the command runs all the same", watch.name()));
        }
    }

    async fn while_it_runs(&mut self) {
        let mut polls = Polls::from(self.now());
        while self.command.state().is_running() && !self.clearing.must_stop() {
            if self.poll_if_due(&mut polls).await {
                self.clearing.wake_outdated().await;
            }
            self.take_turn_or_wait(polls.next).await;
        }
        if self.command.state().is_running() {
            self.log.say("interrupted: changing nothing more, and waiting for the command to end");
            self.clearing.stop().await;
            while self.command.state().is_running() {
                self.wait_until(self.now() + POLL_EVERY).await;
            }
        }
    }

    /// Lets every job come to its end.
    async fn after_it_ends(&mut self) {
        let (deadline, mut has_told) = (self.now() + self.options.timeout, false);
        self.is_up_to_date = false;
        if !self.clearing.must_stop() {
            self.clearing.wake_all().await;
            self.poll(true, true).await;
        }
        let mut polls = Polls::from(self.now() + POLL_EVERY);
        while !self.clearing.must_stop() && self.now() < deadline {
            let Some((due, _)) = self.clearing.next_turn() else {
                // The end of a stack's deletion may be the first sign of its cluster's.
                self.poll(true, true).await;
                match self.clearing.next_turn() {
                    Some(_) => continue,
                    None => return,
                }
            };
            if due > self.now() + TimeDelta::seconds(2) && !std::mem::replace(&mut has_told, true) {
                self.log.say("the command has ended, and AWS has not finished: waiting to clear what is left");
            }
            self.poll_if_due(&mut polls).await;
            self.take_turn_or_wait(polls.next.min(deadline)).await;
        }
        if self.now() >= deadline {
            self.log.say("the time that --timeout allows is up");
        }
        self.is_up_to_date = false;
        self.clearing.stop().await;
    }

    async fn poll_if_due(&mut self, polls: &mut Polls) -> bool {
        let is_due = self.now() >= polls.next;
        if is_due {
            self.poll(polls.made.is_multiple_of(2), false).await;
            *polls = Polls { next: self.now() + POLL_EVERY, made: polls.made + 1 };
        }
        is_due
    }

    /// A failure is a fault at once if `is_last_word`, since no further poll may come.
    async fn poll(&mut self, with_parts: bool, is_last_word: bool) {
        self.is_up_to_date = is_last_word;
        for watch in &mut self.watches {
            let cluster = watch.poll_cluster(&self.clearing, is_last_word).await;
            let parts = if with_parts { watch.poll_parts(&self.clearing).await } else { Ok(()) };
            for error in [cluster, parts].into_iter().filter_map(Result::err) {
                self.is_up_to_date = false;
                if is_last_word { self.log.fault(error) } else { self.log.call_failed(&error) }
            }
        }
    }

    async fn take_turn_or_wait(&self, latest: Time) {
        match self.clearing.next_turn() {
            Some((due, target)) if due <= self.now() => self.clearing.take_turn(&target).await,
            Some((due, _)) => self.wait_until(due.min(latest)).await,
            None => self.wait_until(latest).await,
        }
    }

    /// Ends early if the command ends or a signal comes.
    async fn wait_until(&self, time: Time) {
        tokio::select! {
            biased;
            () = self.command.changes_from(self.command.state()) => {}
            () = self.account.clock.sleep((time - self.now()).max(TimeDelta::zero())) => {}
        }
    }

    /// `network` is what the clusters that were gone before this run had in their VPCs then.
    async fn is_worth_another_run(&self, network: &BTreeSet<String>) -> bool {
        if !self.is_up_to_date || !self.clearing.has_helped.get() || self.clearing.is_blocked() {
            return false;
        }
        if let Some(watch) = self.watches.iter().find(|it| it.is_reused || !it.is_read()) {
            let name = watch.name();
            self.log.say(&format!("the command is not run again: the name {name} may now belong to another cluster"));
            return false;
        }
        // A command that deleted nothing was declined, or failed for a reason of its own.
        if self.watches.iter().any(|it| it.saw_deletion) {
            return true;
        }
        let left = if network.is_empty() { None } else { self.network().await };
        left.is_some_and(|left| network.difference(&left).any(|id| !self.clearing.removed.borrow().contains(id)))
    }

    async fn network(&self) -> Option<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for watch in &self.watches {
            ids.extend(watch.network().await.map_err(|error| self.log.fault(error)).ok()?);
        }
        Some(ids)
    }

    /// Only reads. Nobody has said that these subnets are going, and the command may have failed on something else.
    async fn list_possible_causes(&self, vpc: &str) {
        let reports = self.account.observe(|inventory| {
            let subnets = inventory.subjects.subnets_in.get(vpc).into_iter().flatten();
            subnets
                .map(|it| explain(inventory, &Target::Subnet { id: it.id.clone() }, &self.account.settings))
                .collect_vec()
        });
        let (reports, inventory) = match reports.await {
            Ok(found) => found,
            Err(error) => return self.log.fault(error),
        };
        inventory.failures.iter().for_each(|error| self.log.call_failed(error));
        let reports = reports.into_iter().map(|it| self.options.flags.complete(it)).collect_vec();
        let items = reports.iter().flat_map(|it| &it.items).unique_by(|it| &it.id).collect_vec();
        if !items.is_empty() {
            self.log.say(&format!("if the command failed on {vpc} or its subnets, these are possible causes:"));
            self.log.print(&list_items(items, self.log.layout));
        }
        reports.into_iter().for_each(|report| self.log.keep_report(report));
    }

    fn now(&self) -> Time {
        self.account.clock.now()
    }
}

struct Polls {
    next: Time,
    made: u32,
}

impl From<Time> for Polls {
    fn from(next: Time) -> Self {
        Self { next, made: 0 }
    }
}

pub(super) fn too_slow() -> Failure {
    Failure::new("AWS did not answer within three minutes", "Check the network and the endpoint.")
}
