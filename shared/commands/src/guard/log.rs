//! What `guard` says between the command's own lines, and what it collects for its report at the end.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::answer::Answer;
use crate::drain::Drained;
use janitor_core::JSON_VERSION;
use janitor_core::error::{CloudError, ErrorKind};
use janitor_core::report::{Item, Layout, Outcome, Report, Status, list_items, paragraph, render_step};
use janitor_core::text::{NextStep, plain};
use serde::Serialize;

use crate::answer::{name_leftovers_once, render_reports, total_cost};
use crate::console::Console;
use crate::failure::Failure;
use itertools::Itertools;

/// Starts each of `guard`'s lines, so that they are not mistaken for the command's.
const LEAD: &str = "eks-janitor: ";
/// A transient failure is reported as a fault once the same action has failed this often.
const MAX_PASSING_FAILURES: u32 = 3;

/// What `--report` writes.
#[derive(Debug, Serialize)]
pub struct GuardReport {
    version: u32,
    /// The command's last exit status.
    pub status: i32,
    pub runs: u32,
    /// What went wrong in `guard` itself.
    pub faults: Vec<String>,
    pub reports: Vec<Report>,
    /// The possible causes of a failure that no blocker in AWS explains.
    pub diagnosis: Vec<NextStep>,
    /// The Kubernetes objects that were hanging after such a failure.
    pub hangs: Vec<Item>,
    /// What each drain did, with `--drain`.
    pub drains: Vec<Drained>,
    /// All of the above as text for a person, as in a CI job's summary.
    pub text: String,
}

pub struct Log<'a> {
    pub(super) console: &'a dyn Console,
    diagnosis: RefCell<Vec<NextStep>>,
    hangs: RefCell<Vec<Item>>,
    drains: RefCell<Vec<Drained>>,
    faults: RefCell<Vec<String>>,
    /// How often each action has failed transiently.
    passing_failures: RefCell<BTreeMap<String, u32>>,
    /// The latest report of each job.
    reports: RefCell<Vec<Report>>,
}

impl<'a> Log<'a> {
    pub fn new(console: &'a dyn Console) -> Self {
        let (diagnosis, hangs, drains, faults, passing_failures, reports) = Default::default();
        Self { console, diagnosis, hangs, drains, faults, passing_failures, reports }
    }

    pub fn say(&self, text: &str) {
        self.console.tell(&paragraph(LEAD, text, self.console.layout()));
    }

    pub(super) fn say_step(&self, step: &NextStep) {
        self.say(&format!("{}{}", step.advice, if step.command.is_some() { ":" } else { "." }));
        if let Some(command) = &step.command {
            self.console.tell(&format!("  {}\n", plain(command)));
        }
    }

    pub(super) fn diagnose(&self, steps: Vec<NextStep>) {
        for step in &steps {
            self.say_step(step);
        }
        self.diagnosis.borrow_mut().extend(steps);
    }

    pub(super) fn name_hangs(&self, items: Vec<Item>) {
        if !items.is_empty() {
            self.say("inside the cluster, these hang:");
            self.console.tell(&list_items(&items, self.console.layout()));
        }
        self.hangs.borrow_mut().extend(items);
    }

    pub(super) fn store_drain(&self, mut drained: Drained) {
        drained.drop_own_steps();
        self.console.tell(&format!("{LEAD}{}", drained.text(self.console.layout())));
        if let Some(failure) = drained.failure.take() {
            self.fault(failure);
        }
        self.drains.borrow_mut().push(drained);
    }

    /// Reports a fault of `guard` itself. Each is printed once and on one line, so that a search of a log finds the
    /// whole of it.
    pub fn fault(&self, failure: impl Into<Failure>) {
        let Failure { cause, remedy } = failure.into();
        let mut faults = self.faults.borrow_mut();
        if !faults.iter().any(|known| known.starts_with(&cause)) {
            self.console.tell(&format!("{LEAD}warning: {}. {}\n", plain(&cause), plain(&remedy)));
            faults.push(format!("{cause}. {remedy}"));
        }
    }

    /// Notes the failure of a call that will be made again.
    pub(super) fn call_failed(&self, error: &CloudError) {
        let is_fault = match error.kind {
            // Resources vanish all the time during a teardown.
            ErrorKind::Gone => false,
            ErrorKind::Transient => {
                let mut failures = self.passing_failures.borrow_mut();
                *failures.entry(error.action.clone()).and_modify(|count| *count += 1).or_insert(1)
                    >= MAX_PASSING_FAILURES
            }
            ErrorKind::Denied | ErrorKind::InUse | ErrorKind::Refused => true,
        };
        if is_fault {
            self.fault(error.clone());
        }
    }

    /// Stores a report in place of any earlier one on the same target. If all went well, only a cluster's report is
    /// stored.
    pub(super) fn store_report(&self, report: Report) {
        let mut reports = self.reports.borrow_mut();
        reports.retain(|known| known.target.key("") != report.target.key(""));
        if report.target.cluster().is_some() || !report.items.is_empty() || report.outcome != Outcome::Resolved {
            reports.push(report);
        }
    }

    /// Prints those of the stored reports that are wanted, and forgets the others.
    pub(super) fn print_reports(&self, has_succeeded: bool, is_wanted: impl Fn(&Report) -> bool) {
        let mut reports = self.reports.borrow_mut();
        reports.retain(is_wanted);
        reports.sort_by_key(|report| report.target.cluster().is_some());
        name_leftovers_once(&mut reports);
        let cost = total_cost(&reports);
        for mut report in reports.iter().cloned() {
            // Removals were announced as they happened, and the account at the start, so they are not repeated.
            report.items.retain(|it| !matches!(it.status, Status::Removed | Status::Detached) || it.restore.is_some());
            report.monthly_cost = None;
            report.account = None;
            if has_succeeded && report.outcome == Outcome::Resolved && report.target.retriable().is_none() {
                // The step would say to run the destroy again, which has just succeeded.
                report.next.clear();
            }
            self.print_report(&report);
        }
        if let Some(cost) = cost {
            self.say(&cost.sentence());
        }
    }

    pub(super) fn print_report(&self, report: &Report) {
        self.say(&report.headline);
        let body = Report { headline: String::new(), ..report.clone() }.render(self.console.layout());
        if let Some(body) = Some(body.trim_matches('\n')).filter(|it| !it.is_empty()) {
            self.console.tell(&format!("{body}\n"));
        }
    }

    pub(super) fn close(&self, status: i32, runs: u32) -> GuardReport {
        let (reports, diagnosis, hangs, drains) =
            (self.reports.take(), self.diagnosis.take(), self.hangs.take(), self.drains.take());
        let (layout, faults) = (Layout::NOTICE, self.faults.take());
        let parts = itertools::chain!(
            drains.iter().map(|it| it.text(layout)),
            (!reports.is_empty()).then(|| render_reports(&reports, layout)),
            (!hangs.is_empty()).then(|| list_items(&hangs, layout)),
            diagnosis.iter().map(|step| render_step("", step, layout)),
            faults.iter().map(|it| paragraph("", &format!("The guard had a problem: {it}"), layout)),
            (runs > 1).then(|| format!("The command ran {runs} times.\n")),
        );
        let text = { parts }.join("\n");
        GuardReport { version: JSON_VERSION, status, runs, faults, reports, diagnosis, hangs, drains, text }
    }
}
