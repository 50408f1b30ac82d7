//! One thing in a report or in the journal.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::advice::Advisor;
use super::by_hand::ByHand;

use crate::memory::Memory;
use crate::model::ClusterNameBuf;
use crate::plan::{Action, Detail, Finding, KeepReason, Kind, MAX_RETRIES, Removal, Retry, Thing, Verdict};
use crate::prices::{self, Usd};
use crate::recognise::ServiceKind;

use crate::text::{NextStep, Wording};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Removed,
    /// The ENI was detached from its instance, and is not deleted yet.
    Detached,
    Retried,
    /// Any other change that `drain` makes: adding its fence, or taking off a finalizer.
    Changed,
    WouldRemove,
    Waiting,
    Kept,
}

/// One thing, with what became of it and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub id: String,
    pub kind: Kind,
    /// What the thing is and who it belongs to, in words.
    pub what: String,
    pub status: Status,
    /// The reason as a fixed code, for a program.
    pub code: String,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterNameBuf>,
    /// The id of the stuck resource in whose chain the thing was found. Absent for a retry, and for a thing that only
    /// prevents one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
    /// The ids of all that the thing holds directly. The first is its parent in the chain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<String>,
    /// The ENIs through which the thing holds them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<String>,
    /// The thing is kept only because something else is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows: bool,
    /// The id of that other item, if the report has it. The text lists this thing in that item's row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_for: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<NextStep>,
    /// The command that undoes the removal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<String>,
    /// What must be created again before `restore` can work, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore_needs: Option<String>,
    /// The approximate monthly cost. Absent if the thing is free, or its price is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monthly_usd: Option<Usd>,
}

impl Item {
    /// The item for a finding that has not been acted on, without a next step.
    pub fn unadvised(finding: &Finding) -> Self {
        let status = match &finding.verdict {
            verdict if verdict.leads_to_removal() => Status::WouldRemove,
            Verdict::Keep(_) => Status::Kept,
            Verdict::Remove(_) | Verdict::Wait(_) => Status::Waiting,
        };
        Self::of_finding(finding, status)
    }

    /// The item for a finding that has not been acted on, with its next step and all that the job knows about the
    /// reason.
    pub(crate) fn advised(finding: &Finding, advisor: Advisor<'_>, memory: &Memory) -> Self {
        let Finding { thing, verdict, holds, .. } = finding;
        let next = match verdict {
            _ if verdict.leads_to_removal() => None,
            Verdict::Keep(reason) => Some(advisor.for_kept(reason, thing, holds)),
            Verdict::Remove(_) | Verdict::Wait(_) => Some(advisor.for_waiting(thing)),
        };
        let follows = matches!(verdict, Verdict::Keep(reason) if reason.follows_from_another());
        let mut item = Self { next, follows, ..Self::unadvised(finding) };
        let more = match verdict {
            Verdict::Keep(KeepReason::Unreadable(error)) => Some(error.cause()),
            Verdict::Keep(KeepReason::CallFailed { .. }) => {
                memory.failed_call_for(&thing.id).map(|it| it.cause.clone())
            }
            Verdict::Keep(KeepReason::ServiceOwned(_)) => Some(
                ByHand { thing, inventory: advisor.inventory }.databases().iter().map(|it| &it.id).take(5).join(" or "),
            ),
            _ => None,
        };
        if let Some(more) = more.filter(|it| !it.is_empty()) {
            item.reason = format!("{}: {more}", item.reason);
        }
        item
    }

    pub(crate) fn removed(finding: &Finding, removal: &Removal, region: &str) -> Self {
        let status =
            if matches!(removal.action(), Action::DetachInterface { .. }) { Status::Detached } else { Status::Removed };
        let restore = removal.action().restore_command(region).map(|command| command.to_string());
        Self { restore, restore_needs: removal.action().restore_needs(), ..Self::of_finding(finding, status) }
    }

    pub(crate) fn retried(retry: &Retry, attempt: u32) -> Self {
        let text = format!("nothing was left in its way (attempt {attempt} of {MAX_RETRIES})");
        Self::of_thing(retry.thing(), Status::Retried, Wording { code: "way-clear", text })
    }

    fn of_finding(finding: &Finding, status: Status) -> Self {
        let item = Self::of_thing(&finding.thing, status, finding.verdict.wording());
        // A cluster that has gone can still be listed for its veto, and then costs nothing.
        let is_running = finding.thing.kind == Kind::Cluster
            && matches!(finding.verdict, Verdict::Keep(KeepReason::ClusterAlive(_)));
        let monthly_usd = item.monthly_usd.or(is_running.then_some(prices::CONTROL_PLANE));
        Self { under: finding.under.clone(), holds: finding.holds.clone(), monthly_usd, ..item }
    }

    fn of_thing(thing: &Thing, status: Status, wording: Wording) -> Self {
        Self {
            cluster: thing.cluster.clone(),
            interfaces: thing.interfaces.iter().map(|(id, _)| id).filter(|id| **id != thing.id).cloned().collect(),
            monthly_usd: price(thing),
            ..Self::new(thing.kind, &thing.id, &thing.what, status, wording.code, wording.text)
        }
    }

    /// An item that belongs to no chain.
    pub fn new(kind: Kind, id: &str, what: &str, status: Status, code: &str, reason: impl Into<String>) -> Self {
        let (id, what, code, reason) = (id.into(), what.into(), code.into(), reason.into());
        let (cluster, under, holds, interfaces, follows, next, restore, monthly_usd) = Default::default();
        Self {
            id,
            kind,
            what,
            status,
            code,
            reason,
            cluster,
            under,
            holds,
            interfaces,
            follows,
            next,
            restore,
            kept_for: None,
            restore_needs: None,
            monthly_usd,
        }
    }

    /// Joins the item and its next step into one step, for output that has no list of items.
    pub fn as_step(&self) -> Option<NextStep> {
        let NextStep { advice, command } = self.next.clone()?;
        Some(NextStep { advice: format!("The {} {}: {}. {advice}", self.what, self.id, self.reason), command })
    }

    /// An item that needs a person, and that does not come from a plan.
    pub(crate) fn kept(kind: Kind, id: &str, what: &str, wording: Wording, next: NextStep) -> Self {
        Self { next: Some(next), ..Self::new(kind, id, what, Status::Kept, wording.code, wording.text) }
    }
}

/// The thing's monthly price. The table has none for a Gateway Load Balancer or an instance.
fn price(thing: &Thing) -> Option<Usd> {
    match thing.detail {
        Detail::Balancer { classic: true, .. } => Some(prices::CLASSIC_BALANCER),
        Detail::Balancer { .. } if !thing.id.contains(":loadbalancer/gwy/") => Some(prices::BALANCER),
        // An endpoint is billed by zone, and has one ENI in each.
        Detail::Endpoint if !thing.interfaces.is_empty() => {
            Some(prices::ENDPOINT_PER_ZONE.times(thing.interfaces.len()))
        }
        Detail::ServiceInterface { kind: ServiceKind::NatGateway, .. } => Some(prices::NAT_GATEWAY),
        _ => None,
    }
}
