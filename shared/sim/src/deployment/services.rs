//! The deployment's table, queue and topic, with the size limits of the real ones.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::rc::Rc;

use async_trait::async_trait;
use chrono::TimeDelta;
use futures::FutureExt;
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::job::journal::Page;
use janitor_core::job::record::{Job, JobMessage, SharedTimestamp};
use janitor_core::job::stored::{self, Stored};
use janitor_core::memory_store::MemoryStore;
use janitor_core::ports::{Archive, Damaged, JobWithJournal, Notifier, Queue, Saved, Store, StoredJobs};
use janitor_core::report::Report;
use janitor_core::target::JobKey;

use crate::{World, minutes};

/// Something whose size a service limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    JobRecord,
    JournalPage,
    Answer,
    Notice,
    Event,
}

impl Limit {
    pub fn bytes(self) -> usize {
        match self {
            Self::JobRecord | Self::JournalPage | Self::Answer => 400 * 1024,
            Self::Notice | Self::Event => 256 * 1024,
        }
    }
}

pub struct Services {
    world: World,
    pub table: Rc<MemoryStore>,
    /// Items of the table that do not open, each with its family.
    pub damaged: RefCell<Vec<(String, Damaged)>>,
    /// Each as it was published, which is [`Report::fitted`].
    pub reports: Rc<RefCell<Vec<Report>>>,
    /// The events that were sent with no notice.
    pub bare_events: RefCell<Vec<Report>>,
    /// Tickets that failed too often.
    pub dead_letters: RefCell<Vec<JobMessage>>,
    /// Whether each record is put through its stored form and measured, which takes most of a run's time.
    pub checks_records: Cell<bool>,
    /// The most bytes that each has had, if records are checked.
    pub largest: RefCell<BTreeMap<Limit, usize>>,
    /// Messages that the deployment has yet to schedule, each with its delay.
    pub(super) sent: RefCell<Vec<(JobMessage, TimeDelta)>>,
}

impl Services {
    pub(super) fn new(world: World) -> Self {
        Self {
            world,
            table: Rc::default(),
            damaged: RefCell::default(),
            reports: Rc::default(),
            bare_events: RefCell::default(),
            dead_letters: RefCell::default(),
            checks_records: Cell::new(true),
            largest: RefCell::default(),
            sent: RefCell::default(),
        }
    }

    fn admit<T>(&self, action: &str, limit: Limit, record: &T) -> CloudResult<()>
    where
        T: Stored + PartialEq + Debug,
    {
        if !self.checks_records.get() {
            return Ok(());
        }
        let json = serde_json::to_string(record).expect("a record has a JSON form");
        assert_eq!(&stored::open::<T>(&json).expect("a record opens again"), record);
        self.measure(action, limit, json.len())
    }

    fn measure(&self, action: &str, limit: Limit, bytes: usize) -> CloudResult<()> {
        self.largest.borrow_mut().entry(limit).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        if bytes > limit.bytes() {
            return Err(CloudError::new(ErrorKind::Refused, action, "ValidationException", "it is too large"));
        }
        Ok(())
    }
}

fn at_once<T>(answer: impl Future<Output = T>) -> T {
    answer.now_or_never().expect("a store in memory never waits")
}

const PUT: &str = "dynamodb:PutItem";

#[async_trait(?Send)]
impl Store for Services {
    async fn job(&self, key: &JobKey) -> CloudResult<Option<Job>> {
        self.world.call("dynamodb:GetItem", || at_once(self.table.job(key))).await
    }

    async fn family(&self, family: &str) -> CloudResult<StoredJobs> {
        let mut jobs = self.world.call("dynamodb:Query", || at_once(self.table.family(family))).await?;
        jobs.extend(self.damaged.borrow().iter().filter(|(its, _)| its == family).map(|(_, it)| Err(it.clone())));
        Ok(jobs)
    }

    async fn save(&self, job: &Job) -> CloudResult<Saved> {
        let serve = || self.admit(PUT, Limit::JobRecord, job).and_then(|()| at_once(self.table.save(job)));
        self.world.call(PUT, serve).await
    }

    async fn write_page(&self, key: &JobKey, page: &Page) -> CloudResult<()> {
        let serve =
            || self.admit(PUT, Limit::JournalPage, page).and_then(|()| at_once(self.table.write_page(key, page)));
        self.world.call(PUT, serve).await
    }

    async fn pages(&self, key: &JobKey, first: u64) -> CloudResult<Vec<Page>> {
        self.world.call("dynamodb:Query", || at_once(self.table.pages(key, first))).await
    }

    async fn timestamp(&self, name: &str) -> CloudResult<Option<SharedTimestamp>> {
        self.world.call("dynamodb:GetItem", || at_once(self.table.timestamp(name))).await
    }

    async fn save_timestamp(&self, name: &str, timestamp: &SharedTimestamp) -> CloudResult<Saved> {
        self.world.call(PUT, || at_once(self.table.save_timestamp(name, timestamp))).await
    }

    async fn write_answer(&self, request: &str, report: &Report) -> CloudResult<()> {
        let report = report.fitted();
        let serve = || {
            self.admit(PUT, Limit::Answer, &report)?;
            at_once(self.table.write_answer(request, &report))
        };
        self.world.call(PUT, serve).await
    }
}

#[async_trait(?Send)]
impl Archive for Services {
    async fn all_jobs(&self) -> CloudResult<Vec<JobWithJournal>> {
        self.world.call("dynamodb:Scan", || Ok(())).await?;
        let damaged = self.damaged.borrow().iter().map(|(_, it)| Err(it.clone())).collect::<Vec<_>>();
        let with_journal = |job: &Job| {
            let pages = at_once(self.table.pages(&job.key, 0)).expect("a store in memory never fails");
            Ok((job.clone(), pages.into_iter().map(Ok).collect()))
        };
        Ok(self.table.jobs.borrow().values().map(with_journal).chain(damaged).collect())
    }
}

#[async_trait(?Send)]
impl Queue for Services {
    async fn send(&self, job_message: &JobMessage, delay: TimeDelta) -> CloudResult<()> {
        assert!((TimeDelta::zero()..=minutes(15)).contains(&delay), "SQS cannot delay a message by {delay}");
        let serve = || {
            let delay = self.world.delivery_of_message(delay);
            let delays = std::iter::once(delay).chain(self.world.duplicate_of_message().map(|gap| delay + gap));
            self.sent.borrow_mut().extend(delays.map(|delay| (job_message.clone(), delay)));
            Ok(())
        };
        self.world.call("sqs:SendMessage", serve).await
    }
}

#[async_trait(?Send)]
impl Notifier for Services {
    async fn publish(&self, report: &Report) -> CloudResult<()> {
        let (action, report) = ("sns:Publish", report.fitted());
        let serve = || {
            self.measure(action, Limit::Notice, report.to_string().len())?;
            self.admit("events:PutEvents", Limit::Event, &report)?;
            self.world.account().note("janitor", format!("sends a notice: {}", report.headline));
            self.reports.borrow_mut().push(report.clone());
            Ok(())
        };
        self.world.call(action, serve).await
    }

    async fn send_event(&self, report: &Report) -> CloudResult<()> {
        let serve = || {
            self.bare_events.borrow_mut().push(report.clone());
            Ok(())
        };
        self.world.call("events:PutEvents", serve).await
    }
}
