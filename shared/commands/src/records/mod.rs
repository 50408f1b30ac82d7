//! The store of one run of the command. Its jobs live in memory, and each write goes to this machine's disk first.
//! What other runs and a deployed janitor have on record is read beside them, and never written.

mod deployed;
mod disk;
mod own;

use std::cell::RefCell;
use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::TimeDelta;
pub(crate) use deployed::{find_deployed, unread};
pub use disk::Disk;
use janitor_core::Time;
use janitor_core::error::CloudResult;
use janitor_core::job::journal::Page;
use janitor_core::job::record::{Job, JobMessage, SharedTimestamp};
use janitor_core::memory_store::MemoryStore;
use janitor_core::ports::{DeployedJanitor, Files, Queue, Saved, Session, Store, StoredJobs};
use janitor_core::report::Report;
use janitor_core::target::JobKey;
pub(crate) use own::OwnRecords;

pub(crate) struct Records<'a> {
    pub own: OwnRecords<'a>,
    /// An error if there may be one that could not be asked.
    pub deployed: CloudResult<Option<DeployedJanitor>>,
    pub running: MemoryStore,
    /// Each open job's newest message, which makes every earlier one stale, and when it is due.
    pub messages: RefCell<BTreeMap<JobKey, (Time, JobMessage)>>,
    session: &'a dyn Session,
}

impl<'a> Records<'a> {
    pub fn new(
        files: &'a dyn Files,
        session: &'a dyn Session,
        region: &str,
        deployed: CloudResult<Option<DeployedJanitor>>,
    ) -> Self {
        let own = OwnRecords::new(files, session.account(), region, session.now());
        Self { own, deployed, running: MemoryStore::default(), messages: RefCell::default(), session }
    }

    pub fn deployed(&self) -> CloudResult<Option<&DeployedJanitor>> {
        self.deployed.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }
}

#[async_trait(?Send)]
impl Store for Records<'_> {
    async fn job(&self, key: &JobKey) -> CloudResult<Option<Job>> {
        self.running.job(key).await
    }

    async fn family(&self, family: &str) -> CloudResult<StoredJobs> {
        let mut others = self.own.family_in_other_runs(family)?;
        if let Some(deployed) = self.deployed()? {
            others.extend(deployed.store.family(family).await.map_err(unread)?);
        }
        // The command waits for no job but its own.
        for job in others.iter_mut().flatten() {
            job.open = false;
        }
        others.extend(self.running.family(family).await?);
        Ok(others)
    }

    async fn save(&self, job: &Job) -> CloudResult<Saved> {
        if self.running.job(&job.key).await?.map_or(0, |it| it.revision) + 1 == job.revision {
            self.own.write_job(job)?;
        }
        self.running.save(job).await
    }

    async fn write_page(&self, key: &JobKey, page: &Page) -> CloudResult<()> {
        self.own.write_page(key, page)?;
        self.running.write_page(key, page).await
    }

    async fn pages(&self, key: &JobKey, first: u64) -> CloudResult<Vec<Page>> {
        self.running.pages(key, first).await
    }

    /// The command has the report from the turn that made it.
    async fn write_answer(&self, _request: &str, _report: &Report) -> CloudResult<()> {
        Ok(())
    }

    async fn timestamp(&self, name: &str) -> CloudResult<Option<SharedTimestamp>> {
        if !SharedTimestamp::outlasts_a_run(name) {
            return self.running.timestamp(name).await;
        }
        // These only make a report surer of itself, so it can do without them.
        Ok(match (self.own.timestamp(name), self.deployed()) {
            (None, Ok(Some(deployed))) => deployed.store.timestamp(name).await.unwrap_or_default(),
            (own, _) => own,
        })
    }

    async fn save_timestamp(&self, name: &str, timestamp: &SharedTimestamp) -> CloudResult<Saved> {
        match SharedTimestamp::outlasts_a_run(name) {
            true => self.own.write_timestamp(name, timestamp).map(|()| Saved::Yes),
            false => self.running.save_timestamp(name, timestamp).await,
        }
    }
}

#[async_trait(?Send)]
impl Queue for Records<'_> {
    async fn send(&self, message: &JobMessage, delay: TimeDelta) -> CloudResult<()> {
        self.messages.borrow_mut().insert(message.key.clone(), (self.session.now() + delay, message.clone()));
        Ok(())
    }
}
