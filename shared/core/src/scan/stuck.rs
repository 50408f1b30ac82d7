//! Stacks and nodegroups that cannot finish going.

use super::row::{Row, State, first_plan, naming_does_more, report_of};
use crate::inventory::Inventory;
use crate::model::{ClusterName, DELETE_FAILED, Nodegroup, ROLLBACK_FAILED, Stack};
use crate::plan::{Phase, hangs};
use crate::recognise;
use crate::settings::Settings;
use crate::target::Target;
use crate::tree::Tree;

pub(super) fn deletions(inventory: &Inventory, settings: &Settings) -> Vec<Row> {
    let stacks = root_stacks(inventory).filter(|it| it.is_being_deleted());
    let stacks = stacks.map(|stack| match stack.status.as_str() {
        DELETE_FAILED => stack_row(inventory, stack, State::Failed, settings),
        _ => stack_row(inventory, stack, State::HeldUp, settings),
    });
    let is_stuck =
        |row: &Row| row.state == State::Failed || row.report.counts.would_remove + row.report.counts.kept > 0;
    let clusters = inventory.owners.cluster_names.get(&()).into_iter().flatten();
    let nodegroups = clusters.flat_map(|name| inventory.nodegroups_of(name).unwrap_or_default());
    let failed = nodegroups.filter(|it| it.failed_to_delete() || hangs(it, None, inventory.read_at));
    stacks.filter(is_stuck).chain(failed.filter_map(|it| nodegroup_row(inventory, it, settings))).collect()
}

pub(super) fn rollbacks(inventory: &Inventory, settings: &Settings) -> Vec<Row> {
    let rows = root_stacks(inventory).filter(|it| it.status == ROLLBACK_FAILED).map(|stack| {
        let row = stack_row(inventory, stack, State::RollbackFailed, settings);
        Row { command: row.report.target.command("explain", &inventory.region).map(|it| it.to_string()), ..row }
    });
    rows.collect()
}

pub(super) fn root_stacks(inventory: &Inventory) -> impl Iterator<Item = &Stack> {
    inventory.subjects.all_stacks.get(&()).into_iter().flatten().filter(|it| it.root.is_none())
}

fn stack_row(inventory: &Inventory, stack: &Stack, state: State, settings: &Settings) -> Row {
    let target = Target::Stack { id: stack.id.clone() };
    let plan = first_plan(inventory, &target, settings);
    let (report, command_does_more) =
        (report_of(inventory, &target, &plan), naming_does_more(inventory, &target, settings, &plan));
    let tree = Tree::read(inventory, stack).ok();
    let own = || tree.as_ref()?.clusters().first().copied();
    let blockers = || report.items.iter().find_map(|item| item.cluster.as_deref());
    let cluster = recognise::eksctl_cluster(&stack.tags).or_else(own).or_else(blockers).map(ClusterName::to_owned);
    let command = settings.fix_command(&target, &inventory.region);
    Row {
        last_active_at: tree.and_then(|it| it.failed_at()),
        command_does_more,
        ..Row::new(cluster, state, command, report)
    }
}

/// One that goes with a stack's deletion is in that stack's row.
fn nodegroup_row(inventory: &Inventory, nodegroup: &Nodegroup, settings: &Settings) -> Option<Row> {
    let target = Target::Nodegroup { id: nodegroup.id.clone(), created_at: nodegroup.created_at };
    let plan = first_plan(inventory, &target, settings);
    let (cluster, command) = (Some(nodegroup.id.cluster.clone()), settings.fix_command(&target, &inventory.region));
    let state = if nodegroup.is_ending() { State::HeldUp } else { State::Failed };
    let row = || Row::new(cluster, state, command, report_of(inventory, &target, &plan));
    let command_does_more = naming_does_more(inventory, &target, settings, &plan);
    matches!(plan.phase, Phase::Stopped | Phase::Running).then(|| Row {
        last_active_at: nodegroup.changed_at,
        command_does_more,
        ..row()
    })
}
