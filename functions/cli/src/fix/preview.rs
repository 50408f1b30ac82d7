//! What `fix` shows before it asks.

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::inventory::Inventory;
use janitor_core::job::Memory;
use janitor_core::model::resource_type;
use janitor_core::plan::{Phase, Tree};
use janitor_core::report::{CloseReason, Closing, Layout, Report};
use janitor_core::settings::Settings;
use janitor_core::target::Target;

use super::deployed_patterns::DeployedPatterns;
use super::supervision::Change;
use crate::account::{Account, SessionFlags, first_plan};
use crate::output::paragraph;
use crate::patience::is_worth_waiting;
use crate::scan::{self, State};

pub(super) struct Preview {
    pub report: Report,
    /// The report if the job is never started.
    pub unstarted: Report,
    pub changes: BTreeSet<Change>,
    /// A cluster that this look saw `DELETING` may be gone, with all proof of it, before the job's first look.
    pub memory: Memory,
    /// It has changes to make, or something to wait for.
    pub is_busy: bool,
    warning: Option<String>,
}

impl Preview {
    pub fn of(inventory: &Inventory, target: &Target, settings: &Settings, deployed: &DeployedPatterns) -> Self {
        let plan = first_plan(inventory, target, settings);
        let closing = Closing::of_plan(target, &plan, inventory.read_at);
        let changes = Change::announced_by(&plan);
        let waits = (plan.has_waits() || plan.phase == Phase::Running) && is_worth_waiting(target, &plan);
        Self {
            // "Nothing was changed. To do it: fix" would be an odd thing for `fix` to say.
            report: Report { next: Vec::new(), ..closing.report(&plan, inventory) },
            unstarted: Closing { how: CloseReason::Stopped, ..closing }.report(&plan, inventory),
            is_busy: !changes.is_empty() || waits,
            changes,
            warning: deployed.warning(inventory, target, settings, &plan),
            memory: plan.memory,
        }
    }

    pub fn text(&self, flags: SessionFlags<'_>, layout: Layout) -> String {
        let subject = match self.report.target {
            Target::Stack { .. } => Some("stack"),
            Target::Nodegroup { .. } => Some("nodegroup"),
            _ => None,
        };
        let retry = subject.map(|it| match self.changes.contains(&Change::Retry) {
            true => format!("The {it}'s deletion will be retried once its way is clear."),
            false => format!("No retry of the {it}'s deletion is planned."),
        });
        let remarks =
            retry.iter().chain(&self.warning).map(|text| format!("\n{}", paragraph("", text, layout))).join("");
        format!("{}{remarks}\n", flags.complete(self.report.clone()).render(layout))
    }
}

/// Each as a scan found it: unnamed, and vouched for only if the operator's flags say so.
pub(super) fn all_targets(inventory: &Inventory, account: &Account<'_>) -> Vec<Target> {
    let rows = scan::survey(inventory, account.advice()).into_iter().filter(|row| row.state != State::InUse);
    rows.map(|row| row.report.target).sorted_by_key(|target| turn_of(inventory, target)).collect()
}

/// A network's stack cannot go before the stacks inside it, and what no stack's job took is left for last.
fn turn_of(inventory: &Inventory, target: &Target) -> u8 {
    let id = match target {
        Target::Stack { id } => id,
        Target::Nodegroup { .. } => return 0,
        _ => return 2,
    };
    let stack = inventory.subjects.stack.get(id).ok().and_then(Option::as_ref);
    let tree = stack.and_then(|stack| Tree::read(inventory, stack).ok());
    let has = |kind| tree.as_ref().is_some_and(|tree| tree.remaining(kind).next().is_some());
    u8::from([resource_type::VPC, resource_type::SUBNET, resource_type::CLUSTER].into_iter().any(has))
}
