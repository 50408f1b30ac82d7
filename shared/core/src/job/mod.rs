//! The record of one target's job, and the queue message that asks for a look at it.

mod dispatch;

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
pub use dispatch::{Cause, Dispatcher};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::error::CloudError;
use crate::plan::Kind;
use crate::probe::Watch;
use crate::report::Outcome;
use crate::target::{JobKey, Target};

/// Of job records, journal pages, queue messages, reports and saved inventories.
pub const FORMAT_VERSION: u32 = 1;

/// How long a record is kept after its last change.
pub const RETENTION: TimeDelta = TimeDelta::days(90);

/// An open job is written about once a minute, and a killed one is redelivered within ten. One that has been silent
/// for longer has lost its message.
const ABANDONED_AFTER: TimeDelta = TimeDelta::minutes(15);

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this release reads version {FORMAT_VERSION}")]
    Newer(u32),
    #[error("it is cut short or malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// Opens anything that the janitor stored. The version is checked first, since a newer format may not parse.
pub fn open<T: DeserializeOwned>(json: &str) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_str::<Versioned>(json)?.version {
        newer if newer > FORMAT_VERSION => Err(FormatError::Newer(newer)),
        _ => Ok(serde_json::from_str(json)?),
    }
}

/// Asks for one look at a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub version: u32,
    pub key: JobKey,
    /// A ticket below the job's generation is stale: a newer one has been sent.
    pub generation: u64,
}

impl Ticket {
    pub fn new(key: &JobKey, generation: u64) -> Self {
        Self { version: FORMAT_VERSION, key: key.clone(), generation }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub version: u32,
    pub key: JobKey,
    pub region: String,
    pub target: Target,
    pub dry_run: bool,
    /// Counts writes, each of which is conditional on the one before.
    pub revision: u64,
    pub generation: u64,
    pub open: bool,
    pub opened_at: Time,
    pub updated_at: Time,
    pub lease: Option<Lease>,
    /// Event ids of the requests that await a notice.
    pub requests: Vec<String>,
    /// Those of the last few that had one, so that a duplicate gets none.
    pub answered: Vec<String>,
    /// When AWS last refused somebody's call to delete the target.
    pub refused_at: Option<Time>,
    /// What to check instead of a full look. An event clears it.
    pub watch: Option<Watch>,
    pub work: Work,
}

impl Job {
    pub fn is_running(&self, now: Time) -> bool {
        self.open && now < self.updated_at + ABANDONED_AFTER
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// The invocation that holds it.
    pub holder: String,
    pub until: Time,
}

/// The part of a job that only the holder of its lease changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub memory: Memory,
    /// The last full look since the job opened.
    pub looked_at: Option<Time>,
    /// Somebody's delete calls were still being refused at that look.
    pub was_being_refused: bool,
    /// When one of the still probes was last checked, and how many have been.
    pub probed_at: Time,
    pub probes_made: usize,
    /// A digest of what is under way, and when that last changed.
    pub progress: String,
    pub progress_at: Time,
    /// A digest of the findings in the last notice.
    pub told: String,
    /// The first journal page that no notice has covered.
    pub untold_page: u64,
    /// When the removals made so far will have been paid for, at the steady rate. Each call has its own budget.
    pub paced_until: BTreeMap<Kind, Time>,
    pub last_notice: Option<LastNotice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastNotice {
    pub at: Time,
    pub outcome: Outcome,
    pub headline: String,
}

/// What earlier looks learned and the account no longer shows. All but the refusals survive reopening.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub retries: u32,
    pub retried_at: Option<Time>,
    /// Physical ids of the stack's resources that were seen with something in their way.
    pub blocked: BTreeSet<String>,
    /// VPC and name of each cluster that EKS's own group showed to be dead.
    pub eks_groups: BTreeSet<(String, String)>,
    /// The VPCs of a cluster's job.
    pub vpcs: BTreeSet<String>,
    pub cluster_said_keep: bool,
    /// The calls that AWS refused for good, by the id of their subject.
    pub refusals: BTreeMap<String, RefusedCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedCall {
    pub action: String,
    pub code: String,
}

impl Memory {
    /// So many refusals have one cause. Past them nothing more is tried, which also bounds the record's size.
    const MOST_REFUSALS: usize = 100;

    pub fn refusal_of(&self, id: &str) -> Option<&RefusedCall> {
        self.refusals.get(id).or_else(|| self.refusals.values().nth(Self::MOST_REFUSALS - 1))
    }

    pub(crate) fn note_refusal(&mut self, id: &str, error: &CloudError) {
        if self.refusals.len() < Self::MOST_REFUSALS {
            self.refusals.insert(id.into(), RefusedCall { action: error.action.clone(), code: error.code.clone() });
        }
    }
}
