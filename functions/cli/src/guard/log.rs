//! What the guard says between the command's own lines, and what it has to report at the end.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use janitor_core::error::{CloudError, ErrorKind};
use janitor_core::job::FORMAT_VERSION;
use janitor_core::report::{Layout, MonthlyCost, Outcome, Report, Status};
use janitor_core::target::Target;
use janitor_core::text::plain;
use serde::Serialize;

use crate::failure::Failure;
use crate::output::paragraph;

/// Starts each line, so that it is not taken for the command's.
const LEAD: &str = "eks-janitor: ";
/// A call that fails in passing is a fault once it has done so this often.
const MAX_PASSING_FAILURES: u32 = 3;

/// What `--report` writes.
#[derive(Debug, Serialize)]
pub struct Guarded {
    version: u32,
    /// The command's last exit status.
    pub status: i32,
    pub runs: u32,
    /// The guard's own.
    pub faults: Vec<String>,
    pub reports: Vec<Report>,
}

pub struct Log<'a> {
    write: &'a dyn Fn(&str),
    pub(super) layout: Layout,
    faults: RefCell<Vec<String>>,
    /// By action.
    passing_failures: RefCell<BTreeMap<String, u32>>,
    /// The latest of each job.
    reports: RefCell<Vec<Report>>,
}

impl<'a> Log<'a> {
    pub fn new(write: &'a dyn Fn(&str), layout: Layout) -> Self {
        let (faults, passing_failures, reports) = Default::default();
        Self { write, layout, faults, passing_failures, reports }
    }

    pub(super) fn say(&self, text: &str) {
        (self.write)(&paragraph(LEAD, text, self.layout));
    }

    /// For text that is laid out already.
    pub(super) fn print(&self, text: &str) {
        (self.write)(text);
    }

    /// Each is said once, and on one line, so that a search of a log finds all of it.
    pub(super) fn fault(&self, failure: impl Into<Failure>) {
        let Failure { cause, remedy } = failure.into();
        let mut faults = self.faults.borrow_mut();
        if !faults.iter().any(|known| known.starts_with(&cause)) {
            (self.write)(&format!("{LEAD}warning: {}. {}\n", plain(&cause), plain(&remedy)));
            faults.push(format!("{cause}. {remedy}"));
        }
    }

    /// For a call that will be made again.
    pub(super) fn call_failed(&self, error: &CloudError) {
        let is_fault = match error.kind {
            // Things vanish all the time during a teardown.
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

    /// It replaces any earlier report on its target. A stack or a nodegroup that had no trouble needs none.
    pub(super) fn keep_report(&self, report: Report) {
        let mut reports = self.reports.borrow_mut();
        reports.retain(|known| known.target.key("") != report.target.key(""));
        if report.target.cluster().is_some() || !report.items.is_empty() {
            reports.push(report);
        }
    }

    /// Prints the reports that there are so far.
    pub(super) fn print_reports(&self, has_succeeded: bool) {
        let mut reports = self.reports.borrow_mut();
        name_leftovers_once(&mut reports);
        for mut report in reports.iter().cloned() {
            // These were said as they happened, and the account at the start.
            report.items.retain(|it| !matches!(it.status, Status::Removed | Status::Detached));
            report.account = None;
            if has_succeeded && report.outcome == Outcome::Resolved && matches!(report.target, Target::Cluster { .. }) {
                // It would say to run the destroy again.
                report.next.clear();
            }
            self.print_report(&report);
        }
    }

    pub(super) fn print_report(&self, report: &Report) {
        self.say(&report.headline);
        let body = Report { headline: String::new(), ..report.clone() }.render(self.layout);
        if let Some(body) = Some(body.trim_matches('\n')).filter(|it| !it.is_empty()) {
            self.print(&format!("{body}\n"));
        }
    }

    pub(super) fn close(&self, status: i32, runs: u32) -> Guarded {
        Guarded { version: FORMAT_VERSION, status, runs, faults: self.faults.take(), reports: self.reports.take() }
    }
}

/// A cluster's job and its stack's both list what it left. The cluster's report keeps the list.
fn name_leftovers_once(reports: &mut [Report]) {
    reports.sort_by_key(|report| report.target.cluster().is_some());
    let mut named = BTreeSet::new();
    for report in reports.iter_mut().rev() {
        report.volumes.retain(|it| !named.contains(&it.id));
        report.leftovers.things.retain(|it| named.insert(it.id.clone()));
        report.monthly_cost = MonthlyCost::of(&report.items, &report.leftovers);
        report.counts.volumes = report.volumes.len();
    }
}
