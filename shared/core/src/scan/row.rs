//! One line of a scan.

use serde::Serialize;

use crate::Time;
use crate::inventory::Inventory;
use crate::leftovers::Leftovers;
use crate::model::{ClusterName, ClusterNameBuf};
use crate::plan::{Naming, Plan, fresh_plan};
use crate::prices::Usd;
use crate::report::{Closing, Report, Status};
use crate::settings::Settings;
use crate::target::Target;
use crate::text::{Command, NextStep};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// A stack or a nodegroup in `DELETE_FAILED`.
    Failed,
    /// A stack or a nodegroup that is being deleted, with something in its way that will not go by itself.
    HeldUp,
    /// A cluster that is provably dead.
    Gone,
    /// EKS does not know the name, and nothing shows that it ever did.
    ProbablyGone,
    /// The same, but with signs of life: a self-managed cluster, or a live one's alias.
    InUse,
    /// A stack in `ROLLBACK_FAILED`. It is explained, and never deleted.
    RollbackFailed,
    /// A live cluster whose deletion seems to have been begun and given up.
    Abandoned,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub cluster: Option<ClusterNameBuf>,
    pub state: State,
    /// What to run next.
    pub command: Option<String>,
    /// What that command would find. For a cluster that is probably gone, this is only shown and never acted on.
    pub report: Report,
    /// The last time that its deletion was tried or one of its things was made, if anything shows one.
    #[serde(rename = "lastActiveAt")]
    pub last_active_at: Option<Time>,
    /// When a dead cluster was deleted, if a record or its stack shows that.
    #[serde(skip)]
    pub deleted_at: Option<Time>,
    /// `command` names its target, and for that reason would change more than the report shows.
    #[serde(skip)]
    pub command_does_more: bool,
}

impl Row {
    pub(super) fn new(cluster: Option<ClusterNameBuf>, state: State, command: Option<Command>, report: Report) -> Self {
        let command = command.map(|it| it.to_string());
        Self { cluster, state, command, report, last_active_at: None, deleted_at: None, command_does_more: false }
    }

    /// Adds to a failed stack's row what its dead cluster has left besides. `fix --cluster` takes the stack in, so that is
    /// the row's command if it would remove more. What goes only on a person's word is kept, with the command for that.
    pub(super) fn take_in(&mut self, of_cluster: Self) {
        let Self { state, command, report: Report { mut items, leftovers, .. }, command_does_more, .. } = of_cluster;
        items.retain(|item| self.report.items.iter().all(|known| known.id != item.id));
        for item in items.iter_mut().filter(|item| item.status == Status::WouldRemove) {
            if state == State::Gone {
                (self.command, self.command_does_more) = (command.clone(), command_does_more);
            } else {
                let next = NextStep { advice: "If you know that the cluster is gone".into(), command: command.clone() };
                (item.status, item.next) = (Status::Kept, Some(next));
            }
        }
        self.report.add_items(items);
        self.report.set_leftovers(leftovers);
    }

    /// Its own cluster, and those whose things are in its way. A name may come more than once.
    pub fn clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.cluster.iter().chain(self.report.items.iter().flat_map(|item| &item.cluster)).map(ClusterNameBuf::as_id)
    }

    pub fn monthly_usd(&self) -> Option<Usd> {
        self.report.monthly_cost.as_ref().map(|it| it.billed_usd).filter(|usd| *usd > Usd::ZERO)
    }
}

pub(super) fn first_plan(inventory: &Inventory, target: &Target, settings: &Settings) -> Plan {
    fresh_plan(inventory, target, settings, Naming::ByScan)
}

/// Whether `fix` would change more than `planned` if a person named the target.
pub(super) fn naming_does_more(inventory: &Inventory, target: &Target, settings: &Settings, planned: &Plan) -> bool {
    let named = match target {
        Target::Cluster { name, .. } => &Target::named_cluster(name),
        other => other,
    };
    !fresh_plan(inventory, named, settings, Naming::ByName).changes(target).is_subset(&planned.changes(target))
}

/// Without what is outside the VPC, which a scan reads once for all clusters, and without the steps that its command
/// would print.
pub(super) fn report_of(inventory: &Inventory, target: &Target, plan: &Plan) -> Report {
    Closing::of_plan(target, plan, inventory.read_at).report_without_steps(plan, inventory, Leftovers::default())
}
