//! A report's outcome and its first line.

use itertools::Itertools;

use super::compose::{CloseReason, Closing};
use super::{Counts, Outcome, Report, Status};
use crate::cluster::Clusters;
use crate::inventory::Inventory;
use crate::model::{DELETE_FAILED, Stack, VpcIdBuf};
use crate::plan::{self, Phase, Plan};
use crate::target::Target;
use crate::text::count;

impl Closing<'_> {
    /// The words that follow the target in the headline of a plan that has findings.
    pub const PLAN_ONLY: &'static str = "plan only";
    /// The target in words. A group, subnet or VPC is given with its cluster, because an id alone tells a reader
    /// nothing.
    pub(super) fn title(&self, report: &Report) -> String {
        match report.cluster.as_ref().filter(|_| self.target.is_network()) {
            Some(cluster) => format!("cluster {cluster}, {}", self.target.title()),
            None => self.target.title(),
        }
    }

    pub(super) fn summarise(&self, plan: &Plan, report: &Report, inventory: &Inventory) -> (Outcome, String) {
        let Counts { removed, retried, would_remove, waiting, kept, .. } = report.counts;
        let things = |n| count(n, "thing", "things");
        let is_dead_cluster = matches!(self.target, Target::DeletedCluster(_) | Target::Cluster { .. });
        let (outcome, state) = match (self.how, &plan.phase) {
            (_, Phase::NoDeletion(cause)) if report.items.is_empty() => {
                return (Outcome::Refused, format!("refused, {cause}"));
            }
            (CloseReason::NotFound, _) if matches!(self.target, Target::Stack { .. }) => {
                (Outcome::Resolved, "already deleted")
            }
            (CloseReason::NotFound, _) => {
                return (Outcome::Refused, "refused, it does not exist in this region".into());
            }
            (CloseReason::Stopped, _) if removed + retried == 0 => (Outcome::Planned, "stopped before any change"),
            (CloseReason::Stopped, _) => (Outcome::GaveUp, "stopped"),
            (how, _) if self.finds_no_trace(plan, report, inventory) => {
                let outcome = if how == CloseReason::Planned { Outcome::Planned } else { Outcome::Resolved };
                (outcome, "there is no trace of that name in this account and region")
            }
            (CloseReason::Planned, _) if plan.retry.is_some() || plan.retry_is_off => {
                (Outcome::Planned, "ready to be retried")
            }
            (CloseReason::Planned, _) if plan.findings.is_empty() && report.still_failed => {
                (Outcome::Planned, "its stack is still failed")
            }
            (CloseReason::Planned, _) if plan.findings.is_empty() => (Outcome::Planned, "nothing is in the way"),
            (CloseReason::Planned, _) => (Outcome::Planned, Self::PLAN_ONLY),
            (CloseReason::GaveUp, Phase::Stopped) if self.was_refused && plan.findings.is_empty() => {
                (Outcome::GaveUp, "AWS still refuses its deletion, and the janitor cannot see why")
            }
            (CloseReason::GaveUp, _) if waiting > 0 || kept == 0 => {
                (Outcome::GaveUp, "gave up after two hours without progress")
            }
            _ if plan.retry_is_off => (Outcome::Blocked, "its way is clear, and it must be deleted again"),
            _ if kept > 0 && is_dead_cluster => (Outcome::Blocked, "not all cleared"),
            _ if self.only_its_network_is_left(plan) => (Outcome::Blocked, "only its own network is left"),
            _ if kept > 0 => (Outcome::Blocked, "still blocked"),
            (_, Phase::Finished) => (Outcome::Resolved, "deleted"),
            (_, Phase::NoDeletion(_)) => (Outcome::Resolved, "its deletion was called off"),
            _ if self.failed_stack(plan, inventory).is_some() => {
                let outcome = if report.still_failed { Outcome::Blocked } else { Outcome::Resolved };
                (outcome, "its leftovers are cleared, but its stack is still failed")
            }
            _ if is_dead_cluster => (Outcome::Resolved, "nothing is left in the way"),
            _ => (Outcome::Resolved, "nothing is in the way"),
        };
        // A thing that is kept only because of another asks nothing more of a person.
        let needs = report.items.iter().filter(|it| it.status == Status::Kept && !it.follows).count();
        let details = [
            (removed, format!("{} removed", things(removed))),
            (retried, count(retried, "retry", "retries")),
            (would_remove, format!("{} to remove", things(would_remove))),
            (waiting, format!("{} to wait for", things(waiting))),
            (needs, count(needs, "thing needs you", "things need you")),
        ];
        let details = details.into_iter().filter(|(n, _)| *n > 0).map(|(_, text)| text);
        (outcome, [state.to_owned()].into_iter().chain(details).join(", "))
    }

    /// Whether somebody named a cluster of which nothing at all is known, as after a typing error or in the wrong
    /// region.
    pub(super) fn finds_no_trace(&self, plan: &Plan, report: &Report, inventory: &Inventory) -> bool {
        let Target::Cluster { name, .. } = self.target else { return false };
        plan.stuck.is_empty()
            && !report.still_failed
            && report.items.is_empty()
            && report.leftovers.things.is_empty()
            && inventory.cluster(name) == Ok(None)
    }

    /// Whether the target is a VPC that is held only by its own subnets and other parts, which the tool that made it
    /// deletes first.
    pub(super) fn only_its_network_is_left(&self, plan: &Plan) -> bool {
        let has_subnets = plan.findings.iter().any(|it| it.thing.detail == plan::Detail::Subnet);
        matches!(self.target, Target::Vpc { .. })
            && has_subnets
            && plan.findings.iter().all(|it| it.thing.is_part_of_network())
    }

    /// Whether the target, or a named cluster's stack, is still in a failed deletion. The job that a `DeleteCluster`
    /// opened leaves the stack to the stack's own job, so the stack does not count there.
    pub(super) fn is_still_failed(&self, plan: &Plan, inventory: &Inventory) -> bool {
        match self.target {
            Target::Stack { .. } | Target::Nodegroup { .. } => plan.failed_at.is_some() || plan.retry.is_some(),
            Target::Cluster { .. } => self.failed_stack(plan, inventory).is_some(),
            _ => false,
        }
    }

    /// A stack of the job's cluster whose deletion has failed.
    pub(super) fn failed_stack<'i>(&self, plan: &Plan, inventory: &'i Inventory) -> Option<&'i Stack> {
        let name = self.target.cluster()?;
        let clusters = Clusters { seen: &plan.memory.clusters, ..Clusters::of(inventory) };
        let vpc = plan.memory.vpcs.first().map(VpcIdBuf::as_id);
        let failed = clusters.roots_that_go_with(name, vpc).ok()?.into_iter().find(|root| root.status == DELETE_FAILED);
        inventory.subjects.stack.get(&failed?.id).ok()?.as_ref()
    }
}
