//! Everything outside the process. `janitor-aws` implements these on the SDK, and `janitor-sim` in memory.
//!
//! No method has a default: an answer that nobody gave could pass for "nothing shields it".

use std::io;
use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;
use chrono::TimeDelta;

use crate::Time;
use crate::error::CloudResult;
use crate::job::journal::Page;
use crate::job::record::{Job, JobMessage, SharedTimestamp};
use crate::model::{ClusterName, ClusterNameBuf, Stack, StackId, StackResource};
use crate::plan::{Removal, Retry};
pub use crate::reads::Reads;
use crate::report::Report;
use crate::target::JobKey;

/// One region of the account.
#[async_trait(?Send)]
pub trait Cloud: Reads {
    /// The only two ways to change the account. Their arguments can come from the gate alone.
    async fn remove(&self, removal: &Removal) -> CloudResult<()>;
    async fn retry(&self, retry: &Retry, token: &str) -> CloudResult<()>;
}

/// The reads that intake needs. They stand apart so that its binary holds no code that can change anything.
#[async_trait(?Send)]
pub trait Stacks {
    /// By name or id. A deleted stack is found by id only.
    async fn find(&self, name_or_id: &StackId) -> CloudResult<Option<Stack>>;
    async fn resources(&self, id: &StackId) -> CloudResult<Vec<StackResource>>;
    /// Those in `DELETE_FAILED`, nested ones too, without tags or protection.
    async fn failed(&self) -> CloudResult<Vec<Stack>>;
}

/// Hands out one region's [`Cloud`] or [`Stacks`].
pub trait Regions<Port: ?Sized> {
    fn region(&self, name: &str) -> Rc<Port>;
}

/// A stored job that does not open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damaged {
    /// The `member` of its key.
    pub member: String,
    /// Where it is, and what is wrong with it.
    pub description: String,
}

pub type StoredJobs = Vec<Result<Job, Damaged>>;

/// A stored job, and the pages of its journal in order.
pub type JobWithJournal = Result<(Job, Vec<Result<Page, Damaged>>), Damaged>;

/// Jobs and their journals. Every read is strongly consistent.
#[async_trait(?Send)]
pub trait Store {
    async fn job(&self, key: &JobKey) -> CloudResult<Option<Job>>;
    async fn family(&self, family: &str) -> CloudResult<StoredJobs>;
    /// Writes the job only if the stored one has the revision before it (or, for revision 1, none is stored).
    async fn save(&self, job: &Job) -> CloudResult<Saved>;
    /// Adds the page, or replaces the one with its `number`.
    async fn write_page(&self, key: &JobKey, page: &Page) -> CloudResult<()>;
    /// The pages whose `number` is at least `first`, in order.
    async fn pages(&self, key: &JobKey, first: u64) -> CloudResult<Vec<Page>>;
    /// Keeps a report for whoever sent this request and waits for it.
    async fn write_answer(&self, request: &str, report: &Report) -> CloudResult<()>;
    async fn timestamp(&self, name: &str) -> CloudResult<Option<SharedTimestamp>>;
    /// On the same condition as [`Store::save`].
    async fn save_timestamp(&self, name: &str, timestamp: &SharedTimestamp) -> CloudResult<Saved>;
}

/// A deployed janitor's store, as the command reads it.
#[async_trait(?Send)]
pub trait Archive: Store {
    async fn all_jobs(&self) -> CloudResult<Vec<JobWithJournal>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Saved {
    Yes,
    /// Somebody else wrote first.
    Conflict,
}

#[async_trait(?Send)]
pub trait Queue {
    async fn send(&self, message: &JobMessage, delay: TimeDelta) -> CloudResult<()>;
}

#[async_trait(?Send)]
pub trait Notifier {
    /// Sends the notice and the `Cleanup Finished` event.
    async fn publish(&self, report: &Report) -> CloudResult<()>;
    /// Sends the event alone.
    async fn send_event(&self, report: &Report) -> CloudResult<()>;
}

#[async_trait(?Send)]
pub trait Clock {
    fn now(&self) -> Time;
    async fn sleep(&self, duration: TimeDelta);
}

/// An operator who is signed in to one account.
#[async_trait(?Send)]
pub trait Session: Regions<dyn Cloud> + Clock {
    fn account(&self) -> &str;
    /// The janitor of this name whose home is this region. An error means that there may be one.
    async fn deployment(&self, home: &str, name: &str) -> CloudResult<Option<DeployedJanitor>>;
    /// The bearer token with which a cluster's API server knows the operator. It lasts 15 minutes.
    async fn cluster_token(&self, region: &str, cluster: &ClusterName) -> CloudResult<String>;
    /// Every `DeleteCluster` call in CloudTrail's event history, which needs no trail.
    async fn cluster_deletions(&self, region: &str) -> CloudResult<Vec<ClusterDeletion>>;
    /// What the organisation's hub has kept: each `Cleanup Finished` event as JSON.
    async fn hub_events(&self, region: &str, since: Time) -> CloudResult<Vec<String>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterDeletion {
    pub cluster: ClusterNameBuf,
    pub at: Time,
}

#[derive(Clone)]
pub struct DeployedJanitor {
    /// The covered regions, without its home.
    pub other_regions: Vec<String>,
    pub patterns: Patterns,
    pub store: Rc<dyn Archive>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patterns {
    pub stacks: String,
    pub clusters: String,
    pub roles: String,
}

/// The directory in which the command keeps its records. Paths are relative to it.
pub trait Files {
    /// The names in a directory. One that does not exist is empty.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    fn read(&self, file: &Path) -> io::Result<Vec<u8>>;
    /// Whole or not at all, and for the user's eyes alone.
    fn write(&self, file: &Path, text: &str) -> io::Result<()>;
    fn remove(&self, file: &Path) -> io::Result<()>;
    /// The path as a person would find it.
    fn show(&self, path: &Path) -> String;
}
