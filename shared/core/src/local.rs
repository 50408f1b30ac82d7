//! The engine with its job, queue and notice in memory, for the command line: it needs no deployment.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use async_trait::async_trait;
use chrono::TimeDelta;

use crate::dispatch::{Cause, Dispatcher};
use crate::engine::{Engine, EngineHooks, Invocation};
use crate::error::CloudResult;
use crate::inventory::Inventory;
use crate::memory::Memory;
use crate::observe::Observer;
use crate::plan::{PlanInput, plan};
use crate::ports::{Clock, Cloud, Notifier, Queue, Regions, Saved, Store};
use crate::record::{Job, Mark, Ticket};
use crate::report::journal::Page;
use crate::report::{Closing, Report};
use crate::settings::Settings;
use crate::target::{JobKey, Target};

/// One region of an account, as an operator sees it.
pub struct Local<'a> {
    pub cloud: Rc<dyn Cloud>,
    pub clock: &'a dyn Clock,
    pub account: &'a str,
    pub region: &'a str,
    pub settings: &'a Settings,
}

impl Local<'_> {
    /// Reads what `judge` asks for. Returns its answer, and all that was read.
    pub async fn observe<T>(&self, judge: impl Fn(&Inventory) -> T) -> CloudResult<(T, Inventory)> {
        let mut inventory = Inventory::new(self.account, self.region, self.clock.now());
        let answer =
            Observer { cloud: &*self.cloud, store: &MemoryStore::default() }.observe(&mut inventory, judge).await?;
        Ok((answer, inventory))
    }

    /// Runs the target's job to its end.
    pub async fn run(&self, target: &Target, overseer: &dyn EngineHooks) -> CloudResult<Report> {
        let (store, outbox) = (MemoryStore::default(), Outbox::default());
        let jobs = Dispatcher { store: &store, queue: &outbox, clock: self.clock };
        let engine =
            Engine { clouds: self, jobs, notifier: &outbox, overseer, account: self.account, settings: self.settings };
        jobs.wake(self.region, target, &Cause::Request { id: "local".into(), dry_run: false }).await?;
        loop {
            // The newest makes every earlier one stale.
            let (ticket, delay) = outbox.0.borrow_mut().pop_back().expect("an open job always has a ticket on its way");
            self.clock.sleep(delay).await;
            if let Some(report) = engine.sweep(&ticket, Invocation { id: "local", deadline: None }).await?.report {
                return Ok(report);
            }
        }
    }
}

/// What a new job would find and do. Pure, so it also explains a saved inventory.
pub fn explain(inventory: &Inventory, target: &Target, settings: &Settings) -> Report {
    let input =
        PlanInput { target, settings, memory: &Memory::default(), opened_at: inventory.read_at, thorough: true };
    let plan = plan(inventory, input);
    Closing::of_plan(target, &plan, inventory.read_at).report(&plan, inventory)
}

impl Regions<dyn Cloud> for Local<'_> {
    fn region(&self, _name: &str) -> Rc<dyn Cloud> {
        self.cloud.clone()
    }
}

#[derive(Default)]
struct Outbox(RefCell<VecDeque<(Ticket, TimeDelta)>>);

#[async_trait(?Send)]
impl Queue for Outbox {
    async fn send(&self, ticket: &Ticket, delay: TimeDelta) -> CloudResult<()> {
        self.0.borrow_mut().push_back((ticket.clone(), delay));
        Ok(())
    }
}

#[async_trait(?Send)]
impl Notifier for Outbox {
    /// The caller gets the report from the turn that made it.
    async fn publish(&self, _report: &Report) -> CloudResult<()> {
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct MemoryStore {
    pub jobs: RefCell<BTreeMap<JobKey, Job>>,
    pub pages: RefCell<BTreeMap<(JobKey, u64), Page>>,
    pub answers: RefCell<BTreeMap<String, Report>>,
    pub marks: RefCell<BTreeMap<String, Mark>>,
}

#[async_trait(?Send)]
impl Store for MemoryStore {
    async fn job(&self, key: &JobKey) -> CloudResult<Option<Job>> {
        Ok(self.jobs.borrow().get(key).cloned())
    }

    async fn family(&self, family: &str) -> CloudResult<Vec<Job>> {
        Ok(self.jobs.borrow().values().filter(|job| job.key.family == family).cloned().collect())
    }

    async fn save(&self, job: &Job) -> CloudResult<Saved> {
        let mut jobs = self.jobs.borrow_mut();
        if jobs.get(&job.key).map_or(0, |stored| stored.revision) + 1 != job.revision {
            return Ok(Saved::Conflict);
        }
        jobs.insert(job.key.clone(), job.clone());
        Ok(Saved::Yes)
    }

    async fn write_page(&self, key: &JobKey, page: &Page) -> CloudResult<()> {
        self.pages.borrow_mut().insert((key.clone(), page.number), page.clone());
        Ok(())
    }

    async fn pages(&self, key: &JobKey, first: u64) -> CloudResult<Vec<Page>> {
        Ok(self
            .pages
            .borrow()
            .range((key.clone(), first)..=(key.clone(), u64::MAX))
            .map(|(_, page)| page.clone())
            .collect())
    }

    async fn write_answer(&self, request: &str, report: &Report) -> CloudResult<()> {
        self.answers.borrow_mut().insert(request.into(), report.clone());
        Ok(())
    }

    async fn mark(&self, name: &str) -> CloudResult<Option<Mark>> {
        Ok(self.marks.borrow().get(name).cloned())
    }

    async fn save_mark(&self, name: &str, mark: &Mark) -> CloudResult<Saved> {
        let mut marks = self.marks.borrow_mut();
        if marks.get(name).map_or(0, |stored| stored.revision) + 1 != mark.revision {
            return Ok(Saved::Conflict);
        }
        marks.insert(name.into(), mark.clone());
        Ok(Saved::Yes)
    }
}
