//! `fix`: the plan, a confirmation, and then the engine to its end.

mod operator;
mod overseer;
mod stop;

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::error::CloudError;
use janitor_core::intake::TargetSpec;
use janitor_core::inventory::Inventory;
use janitor_core::job::FORMAT_VERSION;
use janitor_core::local::Local;
use janitor_core::model::resource_type;
use janitor_core::plan::{Phase, Tree};
use janitor_core::report::{CloseReason, Closing, Layout, Outcome, Report};
use janitor_core::target::Target;
pub use operator::{Consent, Operator, Terminal};
use overseer::{Change, Supervision};
use serde::Serialize;
pub use stop::Stop;
use stop::Wakeable;

use crate::account::{Account, first_plan};
use crate::explain::unless_refused;
use crate::failure::Failure;
use crate::output::{Answer, Exit, paragraph};
use crate::scan::{self, State};

/// The jobs that `fix` would run, in order.
pub struct Work(Vec<Preview>);

struct Preview {
    report: Report,
    /// The report if the job is never started.
    unstarted: Report,
    changes: BTreeSet<Change>,
    /// It has changes to make, or something to wait for.
    is_busy: bool,
}

impl Preview {
    fn of(inventory: &Inventory, target: &Target, account: &Account<'_>) -> Self {
        let plan = first_plan(inventory, target, &account.settings);
        let closing = Closing::of_plan(target, &plan, inventory.read_at);
        let mut report = account.advice().complete(closing.report(&plan, inventory));
        let unstarted =
            account.advice().complete(Closing { how: CloseReason::Stopped, ..closing }.report(&plan, inventory));
        let changes = Change::announced_by(&plan);
        // "Nothing was changed. To do it: fix" would be an odd thing for `fix` to say.
        report.next.clear();
        Self {
            report,
            unstarted,
            is_busy: !changes.is_empty() || plan.has_waits() || plan.phase == Phase::Running,
            changes,
        }
    }

    fn text(&self, layout: Layout) -> String {
        let retry = match (&self.report.target, self.changes.contains(&Change::Retry)) {
            (Target::Stack { .. }, true) => "\nThe stack's deletion will be retried once its way is clear.\n",
            (Target::Stack { .. }, false) => "\nNo retry of the stack's deletion is planned.\n",
            _ => "",
        };
        format!("{}{retry}\n", self.report.render(layout))
    }
}

impl Work {
    /// With no name, all that a scan of the region finds.
    pub async fn find(account: &Account<'_>, named: Option<&TargetSpec>) -> Result<Self, Failure> {
        let Some(named) = named else {
            let (previews, inventory) = account.observe(|inventory| previews_of_all(inventory, account)).await?;
            return Failure::of_calls(&inventory.failures).map(|()| Self(previews));
        };
        let target = account.resolve(named).await?;
        let (preview, inventory) = account.observe(|inventory| Preview::of(inventory, &target, account)).await?;
        // A plan with holes in it is not one to confirm.
        Failure::of_calls(&inventory.failures)?;
        unless_refused(&preview.report, &inventory)?;
        Ok(Self(vec![preview]))
    }

    pub async fn run(self, account: &Account<'_>, operator: &dyn Operator, stop: &Stop) -> Result<Fixed, Failure> {
        if !self.is_confirmed(account, operator)? {
            stop.ask();
        }
        let clock = Wakeable { clock: account.clock, stop };
        let local = Local { clock: &clock, ..account.local() };
        let mut fixed = Fixed { version: FORMAT_VERSION, reports: Vec::new(), errors: Vec::new() };
        for Preview { report: Report { target, .. }, unstarted, changes, .. } in self.0 {
            if stop.is_asked() {
                fixed.reports.push(unstarted);
                continue;
            }
            let supervision = Supervision::new(account, &target, changes, operator, stop);
            let report = tokio::select! {
                biased;
                report = local.run(&target, &supervision) => report?,
                never = acknowledge(stop, operator) => match never {},
            };
            fixed.reports.push(account.advice().complete(report));
            fixed.errors.extend(supervision.errors.take());
        }
        Ok(fixed)
    }

    fn is_confirmed(&self, account: &Account<'_>, operator: &dyn Operator) -> Result<bool, Failure> {
        let busy = self.0.iter().filter(|preview| preview.is_busy).collect_vec();
        busy.iter().for_each(|preview| operator.tell(&preview.text(operator.layout())));
        match operator.consent() {
            Consent::Unobtainable if !busy.is_empty() => Err(Failure::new(
                "nothing was changed, because there is no terminal on which to confirm the plan",
                "Run it in a terminal, or add --yes.",
            )),
            Consent::Askable if busy.iter().any(|preview| !preview.changes.is_empty()) => {
                Ok(operator.confirms(&format!("Do this in account {}, {}?", account.id, account.region)))
            }
            _ => Ok(true),
        }
    }
}

/// The last look can take a while, and the operator should know that Ctrl-C was heard.
async fn acknowledge(stop: &Stop, operator: &dyn Operator) -> std::convert::Infallible {
    stop.asked().await;
    operator.status("Stopping after one last look. Ctrl-C again ends it at once.");
    std::future::pending().await
}

/// Each target is planned afresh and as it was found: unnamed, and vouched for only if the operator's flags say so.
fn previews_of_all(inventory: &Inventory, account: &Account<'_>) -> Vec<Preview> {
    let rows = scan::survey(inventory, account.advice()).into_iter().filter(|row| row.state != State::InUse);
    let targets = rows.map(|row| row.report.target).sorted_by_key(|target| turn_of(inventory, target));
    targets.map(|target| Preview::of(inventory, &target, account)).collect()
}

/// A network's stack cannot go before the stacks inside it, and what no stack's job took is left for last.
fn turn_of(inventory: &Inventory, target: &Target) -> u8 {
    let Target::Stack { id } = target else { return 2 };
    let stack = inventory.subjects.stack.get(id).ok().and_then(Option::as_ref);
    let tree = stack.and_then(|stack| Tree::read(inventory, stack).ok());
    let has = |kind| tree.as_ref().is_some_and(|tree| tree.remaining(kind).next().is_some());
    u8::from([resource_type::VPC, resource_type::SUBNET, resource_type::CLUSTER].into_iter().any(has))
}

#[derive(Debug, Serialize)]
pub struct Fixed {
    version: u32,
    pub reports: Vec<Report>,
    #[serde(skip)]
    errors: Vec<CloudError>,
}

impl Answer for Fixed {
    fn text(&self, layout: Layout) -> String {
        match &self.reports[..] {
            [] => paragraph("", "Found no stuck stack and no leftovers.", layout),
            reports => reports.iter().map(|report| report.render(layout)).join("\n"),
        }
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Failure::of_calls(&self.errors)?;
        Ok(Exit::in_the_way_if(self.reports.iter().any(|report| report.outcome != Outcome::Resolved)))
    }
}
