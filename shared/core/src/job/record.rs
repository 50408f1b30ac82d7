//! The record of one target's job, and the queue message that asks for a look at it.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::memory::Memory;
use crate::model::{ClusterName, ClusterRecord};
use crate::report::Outcome;
use crate::target::{JobKey, Target};
use crate::watch::Watch;

/// How long a record is kept after its last change.
pub const RETENTION: TimeDelta = TimeDelta::days(90);

/// An open job is written about once a minute, and a killed one is redelivered within ten. One that has been silent
/// for longer has lost its message.
pub const ABANDONED_AFTER: TimeDelta = TimeDelta::minutes(15);

/// Terraform tries every few seconds, and CloudTrail may be late. After this much silence it has stopped.
const REFUSALS_END_AFTER: TimeDelta = TimeDelta::minutes(2);

/// The format versions that this release writes.
pub(crate) const JOB_VERSION: u32 = 3;
pub(super) const MESSAGE_VERSION: u32 = 1;
pub(super) const TIMESTAMP_VERSION: u32 = 1;

/// Asks for one look at a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobMessage {
    pub version: u32,
    pub key: JobKey,
    /// A message below the job's generation is stale: a newer one has been sent.
    pub generation: u64,
    /// How often it was sent again because another invocation held the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits: Option<u32>,
}

impl JobMessage {
    pub fn new(key: &JobKey, generation: u64) -> Self {
        Self { version: MESSAGE_VERSION, key: key.clone(), generation, waits: None }
    }
}

/// All that is stored about one target between looks.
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
    /// When it was last taken up again, after it had closed or lost its message.
    #[serde(default)]
    pub reopened_at: Option<Time>,
    pub updated_at: Time,
    pub lease: Option<Lease>,
    /// Event ids of the requests that await a notice.
    pub requests: Vec<String>,
    /// When the last of them came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<Time>,
    /// Those of the last few that had one, so that a duplicate gets none.
    pub answered: Vec<String>,
    /// When the janitor last heard that AWS refused somebody's call to delete the target.
    pub refused_at: Option<Time>,
    /// When, by CloudTrail's clock, that call was made, or else the call that began the deletion.
    #[serde(default)]
    pub called_at: Option<Time>,
    /// The same for the refused call before that.
    #[serde(default)]
    pub refused_before: Option<Time>,
    /// The ARN of whoever made it.
    #[serde(default)]
    pub called_by: Option<String>,
    /// What to check instead of a full look. An event clears it.
    pub watch: Option<Watch>,
    pub work: JobProgress,
}

impl Job {
    pub fn is_running(&self, now: Time) -> bool {
        self.open && now < self.updated_at + ABANDONED_AFTER
    }

    /// When its present run began.
    pub(crate) fn began_at(&self) -> Time {
        self.reopened_at.map_or(self.opened_at, |time| time.max(self.opened_at))
    }

    /// Whether a request has come during its present run. A request counts for that run alone.
    pub(crate) fn is_requested(&self) -> bool {
        self.requested_at.is_some_and(|time| time >= self.began_at())
    }

    /// A keep tag must outlast whatever it shields, and that can stand for years.
    pub fn never_expires(&self) -> bool {
        matches!(&self.target, Target::DeletedCluster(record) if record.keep)
    }

    pub(crate) fn is_being_refused(&self, now: Time) -> bool {
        self.refused_at.is_some_and(|time| now < time + REFUSALS_END_AFTER)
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
pub struct JobProgress {
    pub memory: Memory,
    /// What it has seen of clusters, and has yet to put on record for other jobs.
    pub unshared: Vec<ClusterRecord>,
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
    /// A digest of all the findings, and when that last changed.
    pub findings: String,
    pub findings_at: Time,
    /// Looks in a row whose evidence was too old to act on.
    pub slow_looks: u32,
    /// A digest of the findings in the last notice.
    #[serde(rename = "told")]
    pub notified: String,
    /// The job's cluster is gone, and what it left outside its VPC has been looked for and told.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leftovers_told: bool,
    /// In a follow-up record: the last report on the target left something in its way.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_reported_stuck: bool,
    /// The first journal page that no notice has covered.
    pub untold_page: u64,

    pub last_notice: Option<LastNotice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastNotice {
    pub at: Time,
    pub outcome: Outcome,
    pub headline: String,
}

/// A moment that jobs share through the store: until when a rate budget is spent, when a finding was told, or when a
/// cluster was proved dead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedTimestamp {
    pub version: u32,
    /// As a job's.
    pub revision: u64,
    pub at: Time,
    /// The job that wrote it.
    pub by: JobKey,
}

impl SharedTimestamp {
    pub(crate) fn after(stored: Option<&Self>, at: Time, by: &JobKey) -> Self {
        Self { version: TIMESTAMP_VERSION, revision: stored.map_or(0, |it| it.revision) + 1, at, by: by.clone() }
    }

    /// The name of the one that says that a cluster of this name was proved dead, for what it left outside any VPC.
    pub(crate) fn of_death(region: &str, cluster: &ClusterName) -> String {
        format!("{region}/gone/{cluster}")
    }

    /// Whether the one of this name means anything to a later run of the command.
    pub fn outlasts_a_run(name: &str) -> bool {
        name.split('/').nth(1) == Some("gone")
    }
}
