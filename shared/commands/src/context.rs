//! One region of an account, opened for a command. There is one way to open it, and that always looks for records.

use std::rc::Rc;

use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::dispatch::Dispatcher;
use janitor_core::error::{CloudError, CloudResult};
use janitor_core::inventory::Inventory;
use janitor_core::memory::Memory;
use janitor_core::model::ClusterRecord;
use janitor_core::observe::Observer;
use janitor_core::ports::{Cloud, Files, Session};
use janitor_core::report::RunFlags;
use janitor_core::settings::Settings;

use crate::failure::Failure;
use crate::records::{Records, find_deployed};

/// The sweeper would go on for two hours. A person would rather be told.
const MAX_FAILED_LOOKS: u32 = 5;

#[derive(Clone)]
pub struct Context<'a> {
    pub session: &'a dyn Session,
    pub region: String,
    pub settings: Settings,
    pub flags: RunFlags,
    pub(crate) records: Rc<Records<'a>>,
}

impl<'a> Context<'a> {
    /// An error means that the janitor which `flags` names does not exist. One that cannot be asked is no error yet:
    /// whatever its records could shield is kept.
    pub async fn open(
        session: &'a dyn Session,
        files: &'a dyn Files,
        region: &str,
        settings: Settings,
        flags: RunFlags,
    ) -> Result<Self, Failure> {
        let deployed = find_deployed(session, region, flags.deployment.as_deref()).await?;
        let records = Rc::new(Records::new(files, session, region, deployed));
        Ok(Self { session, region: region.into(), settings, flags, records })
    }

    /// The same account and records.
    #[must_use]
    pub fn with(&self, settings: Settings) -> Self {
        Self { settings, ..self.clone() }
    }

    pub fn account(&self) -> &'a str {
        self.session.account()
    }

    pub fn now(&self) -> Time {
        self.session.now()
    }

    pub(crate) fn cloud(&self) -> Rc<dyn Cloud> {
        self.session.region(&self.region)
    }

    pub(crate) fn dispatcher(&self) -> Dispatcher<'_> {
        Dispatcher { store: &*self.records, queue: &*self.records, clock: self.session }
    }

    pub(crate) fn nothing_to_help(&self, cause: &str) -> Failure {
        Failure::nothing_to_help(cause, self.account(), &self.region)
    }

    /// Reads what `judge` asks for. Returns its answer, and all that was read.
    pub async fn look<T>(&self, judge: impl Fn(&Inventory) -> T) -> CloudResult<(T, Inventory)> {
        let cloud = self.cloud();
        let observer = Observer { cloud: &*cloud, store: &*self.records, clock: self.session, region: &self.region };
        let mut failed_looks = 0;
        loop {
            let mut inventory = Inventory::new(self.account(), &self.region, self.now());
            let answer = observer.observe(&mut inventory, &judge).await;
            self.note_sightings(&inventory).await;
            failed_looks += 1;
            match answer {
                Err(error) if !gives_up(&error, failed_looks) => self.session.sleep(TimeDelta::seconds(1)).await,
                answer => return answer.map(|it| (it, inventory)),
            }
        }
    }

    /// The same, for an answer that must have no holes in it.
    pub(crate) async fn look_fully<T>(&self, judge: impl Fn(&Inventory) -> T) -> Result<(T, Inventory), Failure> {
        let (answer, inventory) = self.look(judge).await?;
        Failure::of_calls(&inventory.failures).map(|()| (answer, inventory))
    }

    /// A keep tag goes with its cluster, so whichever command sees one puts it on record.
    async fn note_sightings(&self, inventory: &Inventory) {
        let mut seen = Memory::default();
        seen.note_sightings(inventory);
        for record in &seen.clusters {
            let stored = inventory.records.clusters_in.peek(&record.vpc);
            if stored.is_none_or(|it| record.add_to(&mut it.clusters.clone())) {
                // A command that only reads must work where nothing can be written. Any other has checked that it can.
                let _ = self.record(record).await;
            }
        }
    }

    pub(crate) async fn record(&self, cluster: &ClusterRecord) -> CloudResult<()> {
        self.dispatcher().record(&self.region, cluster).await
    }
}

/// Whether a command stops trying, now that so many looks in a row have failed.
pub(crate) fn gives_up(error: &CloudError, failed_looks: u32) -> bool {
    !error.may_pass() || failed_looks >= MAX_FAILED_LOOKS
}
