//! Names that EKS no longer knows, and that something still bears.

use std::collections::BTreeSet;

use super::row::{Row, State, first_plan, naming_does_more, report_of};
use crate::Time;
use crate::cluster::{Clusters, Life};
use crate::inventory::Inventory;
use crate::leftovers::{Leftovers, tally};
use crate::model::{ClusterName, ClusterNameBuf, VpcId, VpcIdBuf};
use crate::plan::{KeepReason, Proof, Verdict};
use crate::recognise::{self, OwningCluster};
use crate::report::Report;
use crate::settings::Settings;
use crate::target::Target;

pub(super) fn row(
    inventory: &Inventory,
    name: ClusterNameBuf,
    mut vpcs: BTreeSet<VpcIdBuf>,
    settings: &Settings,
) -> Option<Row> {
    let living = inventory.cluster(&name).ok()?;
    vpcs.retain(|vpc| living.is_none_or(|cluster| !cluster.may_live_in(vpc)));
    if vpcs.is_empty() {
        return None;
    }
    // Nobody named it, so an empty VPC is no proof.
    let target = Target::Cluster { name: name.clone(), vpcs: vpcs.clone(), named: false };

    // Some leftovers are looked for only once their cluster counts as dead, so the planner is also asked "what if".
    let stated = settings.stating(|it| _ = it.gone.insert(name.clone()));
    let (as_is, if_gone) = (first_plan(inventory, &target, settings), first_plan(inventory, &target, &stated));
    let clusters = Clusters { stated_gone: Some(&settings.stated.gone), ..Clusters::of(inventory) };
    // What cannot be judged is shown with that reason.
    let is_proven = |vpc: &VpcId| clusters.life(&name, Some(vpc)) != Ok(Life::Unproven);
    let placed = if_gone.findings.iter().filter_map(|finding| Some((finding.under.as_ref()?, &finding.verdict)));
    let (proven, unproven): (Vec<_>, Vec<_>) = placed.partition(|(vpc, _)| is_proven(VpcId::new(vpc)));
    let shows_life = unproven.iter().any(|(_, verdict)| {
        matches!(
            verdict,
            Verdict::Keep(KeepReason::InstanceAlive | KeepReason::HealthyTarget(_) | KeepReason::LiveTarget(_))
        )
    });
    let (state, settings, plan) = match (proven.is_empty(), unproven.is_empty()) {
        (true, true) => return None,
        // What is unproven in another VPC is kept, and `fix` says how to go on with it.
        (false, _) => (State::Gone, Some(settings), &as_is),
        (true, false) if shows_life => (State::InUse, None, &as_is),
        (true, false) => (State::ProbablyGone, Some(&stated), &if_gone),
    };
    let mut report = report_of(inventory, &target, plan);
    for item in report.items.iter_mut().filter(|it| state == State::ProbablyGone && it.code == Proof::CLUSTER_DEAD) {
        item.reason = format!("cluster {name} is probably gone (EKS has none of that name here)");
    }
    let command = settings.and_then(|it| it.fix_command(&target, &inventory.region));
    let last_active_at = vpcs.iter().filter_map(|vpc| last_active_in(inventory, &name, vpc)).max();
    let deleted_at = vpcs.iter().filter_map(|vpc| Clusters::of(inventory).deletion_began(&name, vpc).ok()?).max();
    let command_does_more = settings.is_some_and(|it| naming_does_more(inventory, &target, it, plan));
    Some(Row { last_active_at, deleted_at, command_does_more, ..Row::new(Some(name), state, command, report) })
}

pub(super) fn last_active_in(inventory: &Inventory, name: &ClusterName, vpc: &VpcId) -> Option<Time> {
    let deletions =
        Clusters::of(inventory).records(name, Some(vpc)).into_iter().flatten().filter_map(|it| it.ending_at);
    let balancers = inventory.balancers_in(vpc).into_iter().flatten().map(|it| (it.created_at, &it.tags));
    let interfaces = inventory.candidates.interfaces_in.get(vpc).into_iter().flatten();
    let things = balancers.chain(interfaces.map(|it| (recognise::created_at(it), &it.tags)));
    things.filter_map(|(time, tags)| time.filter(|_| OwningCluster::of(tags).mentions(name))).chain(deletions).max()
}

/// For a cluster that left nothing in any VPC. `explain` prints the command for each thing.
pub(super) fn row_of_leftovers(inventory: &Inventory, name: ClusterNameBuf, left: Leftovers) -> Row {
    let state = if left.things.iter().all(|it| it.probable) { State::ProbablyGone } else { State::Gone };

    let target = Target::Cluster { name: name.clone(), vpcs: BTreeSet::new(), named: false };
    let mut report = Report::of_items(&target, inventory, &format!("it left {}", tally(&left.things)), Vec::new());
    report.set_leftovers(left);
    Row::new(Some(name), state, target.command("explain", &inventory.region), report)
}
