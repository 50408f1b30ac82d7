//! Watches one job of `fix`: shows its progress, and asks about whatever the person has not yet said yes to.

use std::cell::{Cell, RefCell};

use itertools::Itertools;
use janitor_core::engine::Supervisor;
use janitor_core::error::CloudError;
use janitor_core::inventory::Inventory;
use janitor_core::plan::{Asker, ChangeKind, Consent, Finding, Phase, Plan, WaitReason};
use janitor_core::ports::Clock;
use janitor_core::report::{self, Item, Report, Status, paragraph};
use janitor_core::target::Target;
use janitor_core::text::count;

use super::preview::{Preview, add_consent, retry_remark};
use super::{Proposal, Wakeable};
use crate::console::Console;
use crate::context::gives_up;
use crate::runner::{announcement, denied_changes, is_worth_waiting, waits_of, waits_only_for_proof};

/// Whoever said yes may have left by now. They should come back to a report, and not to a question about an old plan.
const ANSWER_WITHIN: std::time::Duration = std::time::Duration::from_secs(120);

pub(super) struct Supervision<'a> {
    proposal: &'a Proposal<'a>,
    pub preview: &'a Preview,
    console: &'a dyn Console,
    clock: &'a Wakeable<'a>,
    consent: RefCell<Consent>,
    /// Whatever has been said that must be said only once.
    said: RefCell<Vec<String>>,
    failed_looks: Cell<u32>,
    /// The calls that kept the last look from seeing, or from acting.
    pub errors: RefCell<Vec<CloudError>>,
    pub report: RefCell<Option<Report>>,
}

impl<'a> Supervision<'a> {
    pub fn new(
        proposal: &'a Proposal<'a>,
        preview: &'a Preview,
        console: &'a dyn Console,
        clock: &'a Wakeable<'a>,
    ) -> Self {
        let (consent, said) = (preview.consent.clone().into(), preview.remarks.clone().into());
        let (failed_looks, errors, report) = Default::default();
        Self { proposal, preview, console, clock, consent, said, failed_looks, errors, report }
    }

    pub fn target(&self) -> &'a Target {
        &self.preview.explained.target
    }

    fn say_once(&self, remark: Option<String>) {
        if let Some(remark) = remark.filter(|it| !self.said.borrow().contains(it)) {
            self.console.say(&remark);
            self.said.borrow_mut().push(remark);
        }
    }

    /// What has a yes goes first, so that a no leaves undone only what it was said to.
    fn has_consent(&self, plan: &Plan) -> bool {
        if plan.acts() || !waits_of(plan).any(|it| matches!(it, WaitReason::NeedsYes(_) | WaitReason::RetryNeedsYes)) {
            return true;
        }
        let mut consent = self.consent.borrow_mut();
        let is_new = |it: &&Finding| {
            it.changes().into_iter().any(|change| change != ChangeKind::Retry && !consent.covers(change, &it.thing))
        };
        let new = plan.findings.iter().filter(is_new).map(Item::unadvised).collect_vec();
        self.console.say(&format!("{}: this was not in the plan.", self.target().title()));
        self.console.tell(&report::list_items(&new, self.console.layout()));
        self.say_once(self.proposal.context.warning_for_clusters(new.iter().filter_map(|it| it.cluster.as_deref())));
        self.say_once(retry_remark(self.target(), plan));
        let agreed = self.console.can_ask() && self.console.confirms("Do this too?", Some(ANSWER_WITHIN));
        add_consent(&mut consent, plan);
        agreed
    }

    fn status(&self, plan: &Plan) -> String {
        if self.proposal.previews.len() > 1 {
            return format!(
                "waiting for AWS, with {} to go",
                count(self.proposal.context.open_jobs().len() + 1, "target", "targets")
            );
        }
        let waiting = plan.findings.iter().map(Item::unadvised).filter(|it| it.status == Status::Waiting).collect_vec();
        let doing = match waiting.first() {
            Some(first) => format!("waiting for {} ({})", report::tally(&waiting), first.reason),
            None => "waiting for AWS to finish the deletion".into(),
        };
        format!("{}: {doing}", self.target().title())
    }
}

impl Supervisor for Supervision<'_> {
    fn asker(&self) -> Asker {
        let consent = (!self.proposal.options.yes).then(|| self.consent.borrow().clone());
        Asker::Operator { naming: self.preview.naming, consent }
    }

    fn approves(&self, plan: &Plan, inventory: &Inventory) -> bool {
        self.failed_looks.set(0);
        self.errors.replace(inventory.failures.iter().cloned().chain(denied_changes(plan)).collect());
        if self.wants_stop() {
            return false;
        }
        if waits_only_for_proof(plan) {
            self.console
                .say(&format!("{}: what is left waits for proof that its cluster is gone.", self.target().title()));
            return false;
        }
        if !self.has_consent(plan) {
            self.clock.stop.ask();
            return false;
        }
        if plan.retry.is_some() && !plan.retry_deletes.is_empty() {
            self.say_once(retry_remark(self.target(), plan));
        }
        if !plan.acts() && (plan.has_waits() || plan.phase == Phase::Running) && self.keeps_waiting(plan) {
            self.console.status(&self.status(plan));
        }
        true
    }

    fn keeps_waiting(&self, plan: &Plan) -> bool {
        is_worth_waiting(self.target(), plan)
    }

    fn wants_stop(&self) -> bool {
        self.clock.must_stop()
    }

    fn about_to_change(&self, items: &[Item]) {
        if !self.said.borrow().iter().any(|it| it.contains("patterns")) {
            self.say_once(
                self.proposal.context.warning_for_clusters(items.iter().filter_map(|it| it.cluster.as_deref())),
            );
        }
        let (layout, time) = (self.console.layout(), self.clock.now().format("%H:%M:%S ").to_string());
        let ids =
            if layout.is_verbose() { format!(": {}", items.iter().map(|it| &it.id).join(" ")) } else { String::new() };
        self.console.tell(&paragraph(
            &time,
            &format!("{}: {}{ids}", self.target().title(), announcement(items)),
            layout,
        ));
        self.console.busy("waiting for AWS");
    }

    fn look_failed(&self, error: &CloudError) {
        self.failed_looks.set(self.failed_looks.get() + 1);
        self.errors.replace(vec![error.clone()]);
        self.console.status(&format!("{}: reading again, because {error}", self.target().title()));
        if gives_up(error, self.failed_looks.get()) {
            self.clock.stop.ask();
        }
    }
}
