//! What earlier looks learned and the account no longer shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::error::{CloudError, ErrorKind, Trouble};
use crate::inventory::{EarlierJobs, Inventory};
use crate::model::{ClusterNameBuf, ClusterRecord, VpcIdBuf};

/// Bounds each list, and so the size of a job's record.
pub(crate) const MAX_REMEMBERED: usize = 100;

/// A job's memory. All but the failed calls and the batches survive reopening.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub retries: u32,
    pub retried_at: Option<Time>,
    /// Physical ids of the stack's resources that were seen with something in their way.
    pub blocked: BTreeSet<String>,
    /// Something that Kubernetes made was among those.
    pub was_blocked_by_kubernetes: bool,
    /// The time of the last failure on which the job has closed. That deletion is its owner's again, and only a later
    /// failure is a new attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handed_back_at: Option<Time>,
    /// The VPC of each target group whose load balancer the job removes, by ARN. Nothing else leads to it afterwards.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub target_groups: BTreeMap<String, VpcIdBuf>,
    /// The VPCs that the job has worked in.
    pub vpcs: BTreeSet<VpcIdBuf>,
    /// The names that it has proved dead. They prove nothing in a later look.
    pub dead_clusters: BTreeSet<ClusterNameBuf>,
    /// The clusters that it has seen with the keep tag, ending or dead.
    pub clusters: Vec<ClusterRecord>,
    /// The ARN of whoever began the deletion.
    pub begun_by: Option<String>,
    /// When each interface that a service should release was first seen detached.
    pub detached_since: BTreeMap<String, Time>,
    /// The janitor's own calls that failed for good, by the id of the thing that each was to change.
    #[serde(rename = "refusals")]
    pub failed_calls: BTreeMap<String, FailedCall>,
    /// The progress through each VPC that has more load balancers than one look can judge.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub batches: BTreeMap<VpcIdBuf, BatchProgress>,
}

/// How far a job has come through the load balancers and target groups of one VPC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchProgress {
    pub began_at: Time,
    /// The dead clusters whose load balancers the rounds cover. If another dies, the job begins again.
    pub clusters: BTreeSet<ClusterNameBuf>,
    pub round: Round,
    /// How many load balancers and target groups the VPC had when the round began.
    pub count: usize,
    /// The id after which the round's next batch begins.
    pub after: Option<String>,
    pub is_round_over: bool,
    /// A survey has read the targets of every load balancer, and found all idle except those in `not_idle`.
    pub is_surveyed: bool,
    pub not_idle: BTreeSet<String>,
}

/// What one pass through a VPC's load balancers is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Round {
    /// Load balancers that share a group are all kept if one of them serves, so all are read before any is removed.
    Survey,
    /// Such rounds are repeated for as long as they remove something.
    #[default]
    Removal,
    /// One look that gives the reasons for what is left.
    Last,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedCall {
    pub action: String,
    pub code: String,
    /// In AWS's words.
    #[serde(default)]
    pub cause: String,
    /// It failed for want of a right or of credentials.
    #[serde(default)]
    pub denied: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Trouble>,
}

impl Memory {
    /// A hundred failed calls have one cause. Past that many, every call counts as failed and nothing more is tried.
    pub fn failed_call_for(&self, id: &str) -> Option<&FailedCall> {
        self.failed_calls.get(id).or_else(|| self.failed_calls.values().nth(MAX_REMEMBERED - 1))
    }

    pub(crate) fn note_failed_call(&mut self, id: &str, error: &CloudError) {
        if self.failed_calls.len() < MAX_REMEMBERED {
            let (action, code) = (error.action.clone(), error.code.clone());
            let denied = error.kind == ErrorKind::Denied;
            self.failed_calls
                .insert(id.into(), FailedCall { action, code, cause: error.cause(), denied, trouble: error.trouble });
        }
    }

    pub(crate) fn take_over(&mut self, earlier: &EarlierJobs) {
        self.blocked.extend(earlier.blocked.iter().cloned());
        self.was_blocked_by_kubernetes |= earlier.was_blocked_by_kubernetes;
        self.handed_back_at = self.handed_back_at.max(earlier.handed_back_at);
    }

    pub fn note_cluster(&mut self, record: &ClusterRecord) {
        record.add_to(&mut self.clusters);
        // Those that shield something are the last to be dropped.
        self.clusters.sort_by_key(|it| !it.keep);
        self.clusters.truncate(MAX_REMEMBERED);
    }

    /// Notes each cluster that a look saw ending or with the keep tag, or without a tag that is on record.
    pub fn note_sightings(&mut self, inventory: &Inventory) {
        for seen in &inventory.sightings {
            let stored = inventory.records.clusters_in.peek(&seen.vpc).into_iter().flat_map(|it| &it.clusters);
            let had_tag = stored.chain(&self.clusters).any(|it| it.keep && it.is_same_cluster(seen));
            if seen.keep || had_tag || seen.ending_at.is_some() {
                self.note_cluster(seen);
            }
        }
    }
}
