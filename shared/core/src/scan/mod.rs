//! One region as `scan` shows it: what is stuck, what dead clusters left, and what that costs.

mod abandoned;
mod dead;
mod network;
mod row;
mod stuck;

pub use row::{Row, State};

use crate::inventory::Inventory;
use crate::leftovers::{self, Leftovers};
use crate::model::ClusterName;
use crate::plan::traces;
use crate::report::MonthlyCost;
use crate::settings::Settings;

pub struct Survey {
    /// By cluster, with those that are only probably gone last.
    pub rows: Vec<Row>,
    /// What names no cluster, and the kinds of leftover that could not be looked for.
    pub rest: Leftovers,
}

/// What is stuck or dead in a VPC, and the clusters whose deletion was given up.
///  What could not be read is left out, and is among the inventory's failures.
pub fn targets(inventory: &Inventory, settings: &Settings) -> Vec<Row> {
    let mut rows = stuck::deletions(inventory, settings);
    rows.extend(traces(inventory).into_iter().filter_map(|(name, vpcs)| dead::row(inventory, name, vpcs, settings)));
    rows.extend(abandoned::rows(inventory));
    in_order(rows)
}

/// Those, and all that is only ever reported.
pub fn survey(inventory: &Inventory, settings: &Settings) -> Survey {
    let mut rows = targets(inventory, settings);
    let position =
        |rows: &[Row], name: &ClusterName| rows.iter().position(|row| row.report.target.cluster() == Some(name));
    let (named, rest) =
        leftovers::of_region(inventory, |name| position(&rows, name).is_some_and(|at| rows[at].state == State::Gone));
    for (name, things) in named {
        let left = Leftovers { things, ..Leftovers::default() };
        match position(&rows, &name) {
            Some(at) if rows[at].state == State::InUse => {}
            Some(at) => rows[at].report.set_leftovers(left),
            None => rows.push(dead::row_of_leftovers(inventory, name, left)),
        }
    }
    for row in &mut rows {
        let made = row.report.leftovers.things.iter().map(|it| it.created_at);
        row.last_active_at = made.fold(row.last_active_at, Option::max);
    }
    network::add(&mut rows, inventory, &traces(inventory));
    rows.extend(stuck::rollbacks(inventory, settings));

    Survey { rows: in_order(rows), rest }
}

/// Puts what a dead cluster left into the row of its failed stack, so that a scan lists the cluster once.
pub fn one_row_per_cluster(rows: Vec<Row>) -> Vec<Row> {
    let (dead, mut rows): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| matches!(row.state, State::Gone | State::ProbablyGone));
    for of_cluster in dead {
        match rows.iter_mut().find(|row| row.state == State::Failed && row.cluster == of_cluster.cluster) {
            Some(of_stack) => of_stack.take_in(of_cluster),
            None => rows.push(of_cluster),
        }
    }
    in_order(rows)
}

/// What the things in these rows cost, each counted once. Two stacks can be held by the same load balancer.
pub fn cost_of(rows: &[Row]) -> Option<MonthlyCost> {
    let things = rows.iter().flat_map(|row| row.report.leftovers.things.clone()).collect();
    MonthlyCost::of(rows.iter().flat_map(|row| &row.report.items), &Leftovers { things, ..Leftovers::default() })
}

fn in_order(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_cached_key(|row| {
        let is_doubtful = row.state == State::ProbablyGone;
        (is_doubtful, row.cluster.is_none(), row.cluster.clone(), row.state, row.report.target.title())
    });
    rows
}
