//! What a job found and did. The same value is the `Cleanup Finished` event as JSON, and the notice as text.

mod advice;
mod by_hand;
mod compose;
mod cost;
mod diagnosis;
mod flags;
mod item;
mod listing;
mod next_steps;
mod notice;
mod restore;
mod summary;
mod wording;

use std::collections::BTreeMap;

pub(crate) use advice::Advisor;
pub use compose::{Changes, CloseReason, Closing};
pub use cost::{MonthlyCost, list_leftovers};
pub(crate) use diagnosis::command_of_eksctl;
pub use diagnosis::{Destroy, Diagnosis, early_warnings, step_to_drain};
pub use flags::RunFlags;
pub use item::{Item, Status};
pub use listing::{Layout, list_items, paragraph, render_step, tally};
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::leftovers::{Leftover, Leftovers};
use crate::model::{ClusterNameBuf, RemnantKind};
use crate::plan::{Kind, Stuck};
use crate::target::Target;
use crate::text::NextStep;

/// The `detail-type` of the event that carries a report.
pub const DETAIL_TYPE: &str = "Cleanup Finished";

/// EventBridge and SNS each accept 256 KB. The difference leaves room for the envelope and for escaping.
pub const MAX_REPORT_BYTES: usize = 190 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Resolved,
    Blocked,
    GaveUp,
    Planned,
    Refused,
}

/// What one job found and did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub version: u32,
    pub outcome: Outcome,
    /// The target, its region and the outcome, in one line.
    pub headline: String,
    pub target: Target,
    pub region: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The cluster that the job was about, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterNameBuf>,
    /// The ARN of whoever began the deletion, if CloudTrail reported that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub begun_by: Option<String>,
    pub opened_at: Time,
    pub finished_at: Time,
    /// The counts include the items that were left out for size.
    pub counts: Counts,
    /// The target's own deletion, or that of its cluster's stack, has failed, and nobody has finished it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub still_failed: bool,
    pub stuck: Vec<Stuck>,
    pub items: Vec<Item>,
    /// The dead clusters' unattached volumes. They are never removed.
    pub volumes: Vec<LeftVolume>,
    /// All that the dead clusters left outside the VPC, those volumes included. None of it is ever removed.
    #[serde(default, skip_serializing_if = "Leftovers::is_empty")]
    pub leftovers: Leftovers,
    /// The cost includes the items and leftovers that were left out for size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monthly_cost: Option<MonthlyCost>,
    /// In report mode: what would be found next, if the deletion went on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forecast: Vec<Item>,
    /// What to do now. The last step's command is the one that ends the matter.
    pub next: Vec<NextStep>,
    /// What was left out for size.
    pub omitted: Vec<Omitted>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub removed: usize,
    pub retried: usize,
    pub would_remove: usize,
    pub waiting: usize,
    pub kept: usize,
    pub volumes: usize,
}

impl Counts {
    fn of(items: &[Item]) -> Self {
        let with = |status| items.iter().filter(|item| item.status == status).count();
        Self {
            removed: with(Status::Removed),
            retried: with(Status::Retried),
            would_remove: with(Status::WouldRemove),
            waiting: with(Status::Waiting),
            kept: with(Status::Kept),
            volumes: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeftVolume {
    pub id: String,
    pub cluster: ClusterNameBuf,
    pub size_gib: i32,
    pub claim: Option<String>,
}

impl LeftVolume {
    pub(crate) fn among(things: &[Leftover]) -> Vec<Self> {
        let volumes = things.iter().filter(|it| it.kind == RemnantKind::Volume).map(|volume| Self {
            id: volume.id.clone(),
            cluster: volume.cluster.clone().unwrap_or_default(),
            size_gib: volume.size_gib.and_then(|size| size.try_into().ok()).unwrap_or_default(),
            claim: volume.claim.clone(),
        });
        volumes.collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Omitted {
    pub status: Status,
    pub kind: Kind,
    pub count: usize,
}

impl Report {
    /// Whether something is in the way, or would be.
    pub fn has_blockers(&self) -> bool {
        let Counts { would_remove, waiting, kept, .. } = self.counts;
        would_remove + waiting + kept > 0 || self.still_failed || self.outcome == Outcome::GaveUp
    }

    pub(crate) fn set_leftovers(&mut self, leftovers: Leftovers) {
        self.volumes = LeftVolume::among(&leftovers.things);
        self.counts.volumes = self.volumes.len();
        self.monthly_cost = MonthlyCost::of(&self.items, &leftovers);
        self.leftovers = leftovers;
    }

    /// Adds things that a scan has found in addition to the plan's findings.
    pub(crate) fn add_items(&mut self, items: Vec<Item>) {
        self.items.extend(items);
        self.counts = Counts { volumes: self.counts.volumes, ..Counts::of(&self.items) };
        self.monthly_cost = MonthlyCost::of(&self.items, &self.leftovers);
    }

    /// The report with as many items of each status and kind as fit in [`MAX_REPORT_BYTES`], as JSON and as text.
    #[must_use]
    pub fn fitted(&self) -> Self {
        let mut most =
            self.items.len().max(self.forecast.len()).max(self.volumes.len()).max(self.leftovers.things.len());
        loop {
            let report = self.with_at_most(most);
            let size = serde_json::to_vec(&report).map_or(0, |json| json.len());
            if (size <= MAX_REPORT_BYTES && report.to_string().len() <= MAX_REPORT_BYTES) || most == 0 {
                return report;
            }
            most = most * 3 / 4;
        }
    }

    fn with_at_most(&self, most: usize) -> Self {
        let mut report = self.clone();
        let mut seen = BTreeMap::new();
        report.items.retain(|item| {
            let count = seen.entry((item.status, item.kind)).or_insert(0);
            *count += 1;
            *count <= most
        });
        let over = seen.into_iter().filter(|(_, count)| *count > most);
        report.omitted.extend(over.map(|((status, kind), count)| Omitted { status, kind, count: count - most }));
        report.volumes.truncate(most);
        report.forecast.truncate(most);
        let of_each_kind =
            self.leftovers.things.chunk_by(|a, b| a.kind == b.kind).flat_map(|all| all.iter().take(most));
        report.leftovers.things = of_each_kind.cloned().collect();
        report.leftovers.omitted += self.leftovers.things.len() - report.leftovers.things.len();
        report
    }
}
