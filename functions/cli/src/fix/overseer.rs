//! Holds a running job to the plan that the operator confirmed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::engine::EngineHooks;
use janitor_core::error::{CloudError, ErrorKind};
use janitor_core::plan::{Action, Finding, Kind, Pending, Phase, Plan, Refusal, Verdict};
use janitor_core::report::{Item, Layout, Status};
use janitor_core::target::Target;

use super::{Consent, Operator, Stop};
use crate::account::Account;
use crate::failure::needs_sign_in;
use crate::output::paragraph;
use janitor_core::report;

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

pub(super) struct Supervision<'a> {
    account: &'a Account<'a>,
    target: &'a Target,
    operator: &'a dyn Operator,
    stop: &'a Stop,
    confirmed: RefCell<BTreeSet<Change>>,
    failed_looks: Cell<u32>,
    /// The calls that kept the last look from seeing, or from acting.
    pub errors: RefCell<Vec<CloudError>>,
}

impl<'a> Supervision<'a> {
    pub fn new(
        account: &'a Account<'a>,
        target: &'a Target,
        confirmed: BTreeSet<Change>,
        operator: &'a dyn Operator,
        stop: &'a Stop,
    ) -> Self {
        let (confirmed, failed_looks, errors) = (confirmed.into(), Cell::default(), RefCell::default());
        Self { account, target, operator, stop, confirmed, failed_looks, errors }
    }

    fn say(&self, text: &str) {
        self.operator.tell(&paragraph("", text, self.operator.layout()));
    }

    fn item(&self, finding: &Finding) -> Item {
        Item::found(finding, self.target, &self.account.region)
    }

    fn consents_to(&self, plan: &Plan) -> bool {
        let confirmed = self.confirmed.borrow().clone();
        let is_new = |finding: &Finding| Change::of(finding).iter().any(|change| !confirmed.contains(change));
        let is_new_retry = plan.retry.is_some() && !confirmed.contains(&Change::Retry);
        if !is_new_retry && !plan.removals().any(|(finding, _)| is_new(finding)) {
            return true;
        }
        let changes = Change::announced_by(plan);
        let new =
            plan.findings.iter().filter(|finding| is_new(finding)).map(|finding| self.item(finding)).collect_vec();
        self.say(&format!("{}: this was not in the plan.", self.target.title()));
        self.operator.tell(&report::list_items(&new, self.operator.layout()));
        if changes.contains(&Change::Retry) && !confirmed.contains(&Change::Retry) {
            self.say("The deletion would be retried once its way is clear.");
        }
        let agreed = match self.operator.consent() {
            Consent::Given => true,
            Consent::Askable => self.operator.confirms("Do this too?"),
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
            None if plan.phase == Phase::Running => "waiting for AWS to finish the deletion".into(),
            None => "nothing more to do".into(),
        };
        format!("{}: {doing}", self.target.title())
    }
}

impl EngineHooks for Supervision<'_> {
    fn approves(&self, plan: &Plan) -> bool {
        self.failed_looks.set(0);
        self.errors.replace(plan.findings.iter().filter_map(failed_call).collect());
        if waits_in_vain(plan) {
            self.say(&format!("{}: what is left waits for proof that its cluster is gone.", self.target.title()));
            return false;
        }
        if !self.consents_to(plan) {
            self.stop.ask();
            return false;
        }
        self.operator.status(&self.status(plan));
        true
    }

    fn wants_stop(&self) -> bool {
        self.stop.is_asked()
    }

    /// The job's journal ends with the process, so these lines are the record that comes before the call.
    fn about_to_change(&self, items: &[Item]) {
        let layout = Layout { most_ids: usize::MAX, ..self.operator.layout() };
        let verb = match items.first().map(|item| item.status) {
            Some(Status::Retried) => "retrying the deletion of",
            _ if items.iter().any(|item| item.status == Status::Detached) => "detaching or removing",
            _ => "removing",
        };
        let (time, ids) = (self.account.clock.now().format("%H:%M:%S "), items.iter().map(|item| &item.id).join(" "));
        self.operator.tell(&paragraph(&time.to_string(), &format!("{verb} {}: {ids}", report::tally(items)), layout));
        for command in items.iter().filter_map(|item| item.restore.as_deref()) {
            self.operator.tell(&format!("         to restore: {}\n", self.account.advice().command(command)));
        }
    }

    fn look_failed(&self, error: &CloudError) {
        self.failed_looks.set(self.failed_looks.get() + 1);
        self.errors.replace(vec![error.clone()]);
        self.operator.status(&format!("{}: looking again, because {error}", self.target.title()));
        if needs_sign_in(error) || self.failed_looks.get() >= MAX_FAILED_LOOKS {
            self.stop.ask();
        }
    }
}

/// Only another job's `DeleteCluster` record could end such a wait, and the command line has no other jobs.
fn waits_in_vain(plan: &Plan) -> bool {
    let waits = plan.findings.iter().filter_map(|finding| match &finding.verdict {
        Verdict::Wait(pending) if !pending.leads_to_removal() => Some(pending),
        _ => None,
    });
    !plan.acts() && plan.phase != Phase::Running && waits.dedup().collect_vec() == [&Pending::OwnerMayLive]
}

/// A call that failed for want of rights or credentials. Any other refusal is a finding, and no error.
fn failed_call(finding: &Finding) -> Option<CloudError> {
    let (action, code, is_read) = match &finding.verdict {
        Verdict::Keep(Refusal::Unreadable { action, code }) => (action, code, true),
        Verdict::Keep(Refusal::CallRefused { action, code }) => (action, code, false),
        _ => return None,
    };
    let is_denial = code.starts_with("AccessDenied") || code == "UnauthorizedOperation" || code == "AuthFailure";
    let kind = if is_denial { ErrorKind::Denied } else { ErrorKind::Refused };
    Some(CloudError::new(kind, action, code, "what depends on it was kept"))
        .filter(|error| is_read || is_denial || needs_sign_in(error))
}
