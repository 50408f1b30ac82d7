//! Finds the targets of one region, and has the planner judge each.

use std::collections::BTreeSet;

use janitor_core::inventory::Inventory;
use janitor_core::local::explain;
use janitor_core::makers::{self};
use janitor_core::model::{DELETE_FAILED, Stack, resource_type};
use janitor_core::plan::{Plan, Refusal, Tree, Verdict, traces};
use janitor_core::report::{Closing, Report};
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use serde::Serialize;

use crate::account::{Advice, first_plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// A stack in `DELETE_FAILED`.
    Failed,
    /// A stack that is being deleted, with something in its way that will not go by itself.
    HeldUp,
    /// A cluster that is provably dead.
    Gone,
    /// EKS does not know the name, and nothing shows that it ever did.
    ProbablyGone,
    /// The same, but with signs of life: a self-managed cluster, or a live one's alias.
    InUse,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub cluster: Option<String>,
    pub state: State,
    /// What to run next.
    pub command: Option<String>,
    /// What that command would find. For a cluster that is probably gone, this is only shown and never acted on.
    pub report: Report,
}

/// What could not be read is left out, and is among the inventory's failures.
pub fn survey(inventory: &Inventory, advice: Advice<'_>) -> Vec<Row> {
    let stacks = inventory.subjects.all_stacks.get(&()).into_iter().flatten();
    let stuck = stacks.filter(|it| it.root.is_none() && it.is_being_deleted());
    let mut rows: Vec<Row> = stuck.filter_map(|stack| stack_row(inventory, stack, advice)).collect();
    rows.extend(traces(inventory).into_iter().filter_map(|(name, vpcs)| cluster_row(inventory, name, vpcs, advice)));
    let is_doubtful = |row: &Row| row.state == State::ProbablyGone;
    rows.sort_by_key(|row| {
        (is_doubtful(row), row.cluster.is_none(), row.cluster.clone(), row.state, row.report.target.title())
    });
    rows
}

fn stack_row(inventory: &Inventory, stack: &Stack, advice: Advice<'_>) -> Option<Row> {
    let target = Target::Stack { id: stack.id.clone() };
    let report = advice.complete(explain(inventory, &target, advice.settings));
    let state = if stack.status == DELETE_FAILED { State::Failed } else { State::HeldUp };
    if state == State::HeldUp && report.counts.would_remove + report.counts.kept == 0 {
        return None;
    }
    let own = || {
        let mut resources = Tree::read(inventory, stack).ok()?.resources().collect::<Vec<_>>().into_iter();
        let kinds = [resource_type::CLUSTER, resource_type::CDK_CLUSTER];
        resources.find(|it| kinds.contains(&it.kind.as_str()) && !it.id.is_empty()).map(|it| it.id.as_str())
    };
    let blockers = || report.items.iter().find_map(|item| item.cluster.as_deref());
    let cluster = makers::eksctl_cluster(&stack.tags).or_else(own).or_else(blockers).map(str::to_owned);
    let command = advice.settings.fix_command(&target, &inventory.region).map(|fix| advice.command(&fix.to_string()));
    Some(Row { cluster, state, command, report })
}

fn cluster_row(inventory: &Inventory, name: String, mut vpcs: BTreeSet<String>, advice: Advice<'_>) -> Option<Row> {
    let living = inventory.cluster(&name).ok()?;
    vpcs.retain(|vpc| living.is_none_or(|cluster| !cluster.may_live_in(vpc)));
    if vpcs.is_empty() {
        return None;
    }
    // Nobody named it, so an empty VPC is no proof.
    let target = Target::Cluster { name: name.clone(), vpcs, named: false };
    let report_of = |plan: &Plan| Closing::of_plan(&target, plan, inventory.read_at).report(plan, inventory);
    let fix = advice.settings.fix_command(&target, &inventory.region)?;

    // Some leftovers are looked for only once their cluster counts as dead, so the planner is also asked "what if".
    let vouched = Settings { vouched_gone: [name.clone()].into(), ..advice.settings.clone() };
    let (as_is, if_vouched) =
        (first_plan(inventory, &target, advice.settings), first_plan(inventory, &target, &vouched));
    let is_proven = |vpc: &String| {
        let mut groups = inventory.candidates.cluster_groups.get(&()).into_iter().flatten();
        advice.settings.vouched_gone.contains(&name)
            || groups.any(|group| group.vpc == *vpc && makers::eks_cluster_of(group) == Some(&name))
    };
    let (proven, unproven): (Vec<_>, Vec<_>) =
        if_vouched.findings.iter().partition(|finding| finding.under.as_ref().is_some_and(is_proven));
    let unproven: Vec<_> = unproven.into_iter().filter(|finding| finding.under.is_some()).collect();
    let shows_life = unproven.iter().any(|finding| {
        matches!(
            finding.verdict,
            Verdict::Keep(Refusal::InstanceAlive | Refusal::HealthyTarget(_) | Refusal::LiveTarget(_))
        )
    });
    let (state, command, plan) = match (proven.is_empty(), unproven.is_empty()) {
        (true, true) => return None,
        // What is unproven in another VPC is kept, and the report says how to vouch for it.
        (false, _) => (State::Gone, Some(fix), &as_is),
        (true, false) if shows_life => (State::InUse, None, &as_is),
        (true, false) => (State::ProbablyGone, Some(fix.flag("cluster-is-gone", &name)), &if_vouched),
    };
    let command = command.map(|command| advice.command(&command.to_string()));
    let mut report = advice.complete(report_of(plan));
    report.next.clear();
    Some(Row { cluster: Some(name), state, command, report })
}
