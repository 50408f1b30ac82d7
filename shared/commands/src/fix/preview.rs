//! What `fix` shows before it asks, and what a yes to that covers.

use janitor_core::inventory::Inventory;
use janitor_core::model::ClusterRecord;
use janitor_core::plan::{ChangeKind, Consent, Naming, Phase, Plan, Verdict, fresh_plan};
use janitor_core::report::{CloseReason, Closing, Report};
use janitor_core::target::Target;

use crate::context::Context;
use crate::runner::is_worth_waiting;
use crate::targets::wave_of;

pub(super) struct Preview {
    /// What `explain` would print.
    pub explained: Report,
    /// The report if the job is never started.
    pub unstarted: Report,
    pub naming: Naming,
    pub consent: Consent,
    /// What must be said even if nobody is asked.
    pub remarks: Vec<String>,
    /// A cluster that this look saw `DELETING` may be gone before the job's first look.
    pub seen: Vec<ClusterRecord>,
    /// It has changes to make, or something to wait for.
    pub is_busy: bool,
    pub wave: u8,
}

impl Preview {
    pub fn of(inventory: &Inventory, context: &Context<'_>, target: &Target, naming: Naming) -> Self {
        let plan = fresh_plan(inventory, target, &context.settings, naming);
        let closing = Closing::of_plan(target, &plan, inventory.read_at);
        let mut consent = Consent::default();
        add_consent(&mut consent, &plan);
        let waits = (plan.has_waits() || plan.phase == Phase::Running) && is_worth_waiting(target, &plan);
        let remarks = [retry_remark(target, &plan), context.warning_for_plan(inventory, target, naming, &plan)];
        Self {
            explained: context.flags.complete(closing.report(&plan, inventory)),
            unstarted: context
                .flags
                .complete(Closing { how: CloseReason::Stopped, ..closing }.report(&plan, inventory)),
            is_busy: !consent.changes.is_empty() || waits,
            naming,
            consent,
            remarks: remarks.into_iter().flatten().collect(),
            seen: plan.memory.clusters,
            wave: wave_of(inventory, target),
        }
    }

    /// "Plan only" and "To do it: fix" would be odd things for `fix` to say.
    pub fn shown(&self) -> Report {
        let headline = self.explained.headline.replacen(&format!("{}, ", Closing::PLAN_ONLY), "", 1);
        Report { headline, next: Vec::new(), ..self.explained.clone() }
    }
}

/// Adds what a person agrees to who has been shown this plan.
pub(super) fn add_consent(consent: &mut Consent, plan: &Plan) {
    for finding in &plan.findings {
        consent.changes.extend(finding.changes().into_iter().map(|change| (change, finding.thing.cluster.clone())));
        match finding.verdict {
            Verdict::Keep(_) => _ = consent.shown_as_kept.insert(finding.thing.id.clone()),
            _ if finding.changes().is_empty() => {}
            _ => _ = consent.shown_as_kept.remove(&finding.thing.id),
        }
    }
    consent.changes.extend((plan.retry.is_some() || plan.retry_follows).then_some((ChangeKind::Retry, None)));
}

pub(super) fn retry_remark(target: &Target, plan: &Plan) -> Option<String> {
    let subject = format!("{} {}", target.retriable()?, target.title().trim_start_matches("nodegroup "));
    let live = match &plan.retry_deletes[..] {
        [] => String::new(),
        live => format!("This DELETES what is still up and running: {}. ", live.join(", ")),
    };
    Some(match plan.retry.is_some() || plan.retry_follows {
        true => format!("{live}The deletion of {subject} will be retried once its way is clear."),
        false => format!("No retry of the deletion of {subject} is planned."),
    })
}
