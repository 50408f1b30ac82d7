//! What earlier looks learned and the account no longer shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::error::{CloudError, ErrorKind};
use crate::model::{Cluster, is_another_incarnation};

/// Bounds each list, and so the size of a job's record.
pub(crate) const MAX_REMEMBERED: usize = 100;

/// A job's memory. All but the refusals survive reopening.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub retries: u32,
    pub retried_at: Option<Time>,
    /// Physical ids of the stack's resources that were seen with something in their way.
    pub blocked: BTreeSet<String>,
    /// VPC and name of each cluster that EKS's own group showed to be dead.
    pub eks_groups: BTreeSet<(String, String)>,
    /// The VPCs that the job has worked in.
    pub vpcs: BTreeSet<String>,
    /// The clusters that it has proved dead, for its report. They prove nothing in a later look.
    pub dead_clusters: BTreeSet<String>,
    /// The job's own cluster was seen with the keep tag.
    pub cluster_said_keep: bool,
    /// The stack that made the job's own cluster, where the cluster's tags do not say.
    pub cluster_stack: Option<String>,
    /// The ARN of whoever began the deletion.
    pub begun_by: Option<String>,
    pub sightings: Vec<Sighting>,
    /// When each interface that a service should release was first seen detached.
    pub detached_since: BTreeMap<String, Time>,
    /// The calls that AWS refused for good, by the id of their subject.
    pub refusals: BTreeMap<String, RefusedCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedCall {
    pub action: String,
    pub code: String,
    /// In AWS's words.
    #[serde(default)]
    pub cause: String,
    /// It failed for want of a right or of credentials.
    #[serde(default)]
    pub denied: bool,
}

/// A cluster as a job saw it. EKS forgets all of this when the cluster ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub name: String,
    pub vpc: String,
    pub created_at: Option<Time>,
    pub stack: Option<String>,
    pub keep: bool,
    /// When it was first seen `DELETING`.
    pub ending_at: Option<Time>,
}

impl Sighting {
    pub(crate) fn of(cluster: &Cluster, now: Time) -> Option<Self> {
        Some(Self {
            name: cluster.name.clone(),
            vpc: cluster.vpc.clone()?,
            created_at: cluster.created_at,
            stack: cluster.tags.stack().map(str::to_owned),
            keep: cluster.tags.say_keep(),
            ending_at: cluster.is_ending().then_some(now),
        })
    }
}

impl Memory {
    /// A hundred refusals have one cause. Past that many, every thing counts as refused and nothing more is tried.
    pub fn refusal_of(&self, id: &str) -> Option<&RefusedCall> {
        self.refusals.get(id).or_else(|| self.refusals.values().nth(MAX_REMEMBERED - 1))
    }

    pub(crate) fn note_refusal(&mut self, id: &str, error: &CloudError) {
        if self.refusals.len() < MAX_REMEMBERED {
            let (action, code) = (error.action.clone(), error.code.clone());
            let denied = error.kind == ErrorKind::Denied;
            self.refusals.insert(id.into(), RefusedCall { action, code, cause: error.cause(), denied });
        }
    }

    /// Keeps those of clusters that are ending or have the keep tag. The tag can be lifted only before the end begins.
    pub(crate) fn note_sighting(&mut self, seen: &Sighting) {
        let is_same = |it: &Sighting| {
            (&it.name, &it.vpc) == (&seen.name, &seen.vpc) && !is_another_incarnation(it.created_at, seen.created_at)
        };
        let earlier = self.sightings.iter().position(is_same).map(|position| self.sightings.remove(position));
        let merged = match earlier.filter(|it| it.ending_at.or(seen.ending_at).is_some()) {
            Some(it) => {
                Sighting { keep: it.keep || seen.keep, ending_at: it.ending_at.or(seen.ending_at), ..seen.clone() }
            }
            None => seen.clone(),
        };
        if merged.keep || merged.ending_at.is_some() {
            self.sightings.push(merged);
            // Those that shield something are the last to be dropped.
            self.sightings.sort_by_key(|it| !it.keep);
            self.sightings.truncate(MAX_REMEMBERED);
        }
    }
}
