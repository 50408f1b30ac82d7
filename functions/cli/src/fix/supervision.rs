//! Holds a running job to the plan that the operator confirmed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::engine::EngineHooks;
use janitor_core::error::CloudError;
use janitor_core::inventory::Inventory;
use janitor_core::plan::{Action, Finding, Kind, Phase, Plan, Verdict};
use janitor_core::report::{self, Item, Layout, Status};
use janitor_core::target::Target;

use super::deployed_patterns::DeployedPatterns;
use super::operator::{Consent, Operator};
use super::stop::Wakeable;
use crate::account::{Account, SessionFlags};
use crate::failure::needs_sign_in;
use crate::output::paragraph;
use crate::patience::{is_worth_waiting, waits_only_for_proof};
use crate::progress::{announcement, denied_changes};

/// The sweeper would go on for two hours. A person would rather be told.
const MAX_FAILED_LOOKS: u32 = 10;

/// What an operator consents to: a kind of change, since one removal uncovers more of the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Remove(Kind),
    /// From an instance that is alive, which is more than removing a leak.
    Detach,
    Retry,
}

impl Change {
    pub fn announced_by(plan: &Plan) -> BTreeSet<Self> {
        let retry = (plan.retry.is_some() || plan.retry_follows).then_some(Self::Retry);
        plan.findings.iter().flat_map(Self::of).chain(retry).collect()
    }

    fn of(finding: &Finding) -> Vec<Self> {
        let removal = Self::Remove(finding.thing.kind);
        match &finding.verdict {
            Verdict::Remove(it) if matches!(it.action(), Action::DetachInterface { .. }) => vec![Self::Detach, removal],
            verdict if verdict.leads_to_removal() => vec![removal],
            _ => Vec::new(),
        }
    }
}

/// What the jobs of one `fix` have in common.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub account: &'a Account<'a>,
    pub flags: SessionFlags<'a>,
    pub operator: &'a dyn Operator,
    pub clock: &'a Wakeable<'a>,
    pub deployed: &'a DeployedPatterns,
}

impl Run<'_> {
    pub fn say(&self, text: &str) {
        self.operator.tell(&paragraph("", text, self.operator.layout()));
    }
}

pub(super) struct Supervision<'a> {
    run: Run<'a>,
    target: &'a Target,
    confirmed: RefCell<BTreeSet<Change>>,
    failed_looks: Cell<u32>,
    /// The calls that kept the last look from seeing, or from acting.
    pub errors: RefCell<Vec<CloudError>>,
}

impl<'a> Supervision<'a> {
    pub fn new(run: Run<'a>, target: &'a Target, confirmed: BTreeSet<Change>) -> Self {
        Self { run, target, confirmed: confirmed.into(), failed_looks: Cell::default(), errors: RefCell::default() }
    }

    fn item(&self, finding: &Finding) -> Item {
        Item::found(finding, self.target, &self.run.account.region)
    }

    fn consents_to(&self, plan: &Plan) -> bool {
        let confirmed = self.confirmed.borrow().clone();
        let is_new = |finding: &Finding| Change::of(finding).iter().any(|change| !confirmed.contains(change));
        let is_new_retry = plan.retry.is_some() && !confirmed.contains(&Change::Retry);
        if !is_new_retry && !plan.removals().any(|(finding, _)| is_new(finding)) {
            return true;
        }
        let changes = Change::announced_by(plan);
        let new = plan.findings.iter().filter(|finding| is_new(finding)).collect_vec();
        let items = new.iter().map(|finding| self.item(finding)).collect_vec();
        self.run.say(&format!("{}: this was not in the plan.", self.target.title()));
        self.run.operator.tell(&report::list_items(&items, self.run.operator.layout()));
        if changes.contains(&Change::Retry) && !confirmed.contains(&Change::Retry) {
            self.run.say("The deletion would be retried once its way is clear.");
        }
        if let Some(warning) = self.run.deployed.warning_of_new(&self.run.account.settings, &new) {
            self.run.say(&warning);
        }
        let agreed = match self.run.operator.consent() {
            Consent::Given => true,
            Consent::Askable => self.run.operator.confirms("Do this too?"),
            Consent::Unobtainable => false,
        };
        if agreed {
            self.confirmed.borrow_mut().extend(changes);
        }
        agreed
    }

    fn status(&self, plan: &Plan) -> String {
        let is_waiting = |item: &Item| item.status == Status::Waiting;
        let waiting = plan.findings.iter().map(|finding| self.item(finding)).filter(is_waiting).collect_vec();
        let doing = match waiting.first() {
            _ if plan.retry.is_some() => "waiting for AWS to take up the retry".to_owned(),
            _ if plan.acts() => "making changes".to_owned(),
            Some(first) => format!("waiting for {} ({})", report::tally(&waiting), first.reason),
            None => "waiting for AWS to finish the deletion".into(),
        };
        format!("{}: {doing}", self.target.title())
    }
}

impl EngineHooks for Supervision<'_> {
    fn has_read(&self, inventory: &Inventory) {
        self.failed_looks.set(0);
        self.errors.replace(inventory.failures.clone());
    }

    fn approves(&self, plan: &Plan) -> bool {
        self.errors.borrow_mut().extend(denied_changes(plan));
        if waits_only_for_proof(plan) {
            self.run.say(&format!("{}: what is left waits for proof that its cluster is gone.", self.target.title()));
            return false;
        }
        if !self.consents_to(plan) {
            self.run.clock.stop.ask();
            return false;
        }
        if plan.acts() || ((plan.has_waits() || plan.phase == Phase::Running) && self.keeps_waiting(plan)) {
            self.run.operator.status(&self.status(plan));
        }
        true
    }

    fn keeps_waiting(&self, plan: &Plan) -> bool {
        is_worth_waiting(self.target, plan)
    }

    fn wants_stop(&self) -> bool {
        self.run.clock.must_stop()
    }

    fn about_to_change(&self, items: &[Item]) {
        let layout = Layout { most_ids: usize::MAX, ..self.run.operator.layout() };
        let time = self.run.account.clock.now().format("%H:%M:%S ").to_string();
        self.run.operator.tell(&paragraph(&time, &announcement(items), layout));
        for command in items.iter().filter_map(|item| item.restore.as_deref()) {
            self.run.operator.tell(&format!("         to restore: {}\n", self.run.flags.command(command)));
        }
    }

    fn look_failed(&self, error: &CloudError) {
        self.failed_looks.set(self.failed_looks.get() + 1);
        self.errors.replace(vec![error.clone()]);
        self.run.operator.status(&format!("{}: looking again, because {error}", self.target.title()));
        if needs_sign_in(error) || self.failed_looks.get() >= MAX_FAILED_LOOKS {
            self.run.clock.stop.ask();
        }
    }
}
