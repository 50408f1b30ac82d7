//! Tells programs, such as an organisation's hub, when a target that was reported as stuck is stuck no longer.
//!
//! A notice that leaves something in the way leaves a follow-up record too. The hourly patrol then has the sweeper check
//! that target. A check only reads, so it never resumes the deletion, and it sends an event with no notice.

use chrono::TimeDelta;

use super::{Engine, LeasedJob};
use crate::error::CloudResult;
use crate::inventory::Inventory;
use crate::job::record::{Job, JobMessage};
use crate::observe::Observer;
use crate::plan::{Naming, fresh_plan};
use crate::report::{Closing, Outcome, Report};
use crate::target::{JobKey, Target};

impl LeasedJob<'_> {
    /// Records whether this report leaves its target stuck. A person who runs the command has no hub to tell.
    pub(super) async fn note_for_follow_up(&self, report: &Report) -> CloudResult<()> {
        if self.engine.supervisor.is_some() || report.outcome == Outcome::Refused {
            return Ok(());
        }
        let Job { region, target, .. } = &self.job;
        let (key, is_stuck) =
            (target.key(region).of_follow_up(), report.has_blockers() || report.outcome == Outcome::Blocked);
        let noted = self.engine.jobs.update(&key, |stored, now| {
            let mut record = stored.or_else(|| is_stuck.then(|| Job::new(&key, region, target, now)))?;
            record.work.is_reported_stuck = is_stuck;
            Some((record, ()))
        });
        noted.await.map(drop)
    }

    /// For a job that has had its say before, and now closes in silence with nothing in the way.
    pub(super) async fn follow_up_at_once(&self) -> CloudResult<()> {
        let key = self.job.target.key(&self.job.region).of_follow_up();
        match self.engine.supervisor {
            None => self.engine.jobs.queue.send(&JobMessage::new(&key, 0), TimeDelta::zero()).await,
            Some(_) => Ok(()),
        }
    }
}

impl Engine<'_> {
    pub(super) async fn follow_up(&self, key: &JobKey) -> CloudResult<()> {
        let Some(record) = self.jobs.store.job(key).await?.filter(|it| it.work.is_reported_stuck) else {
            return Ok(());
        };
        let (cloud, store, clock) = (self.clouds.region(&record.region), self.jobs.store, self.jobs.clock);
        let mut inventory = Inventory::new(self.account, &record.region, clock.now());
        let observer = Observer { cloud: &*cloud, store, clock, region: &record.region };
        // The next patrol makes up for a check that cannot read the account.
        if observer.observe(&mut inventory, |inventory| self.is_over(inventory, &record.target)).await != Ok(true) {
            return Ok(());
        }
        let report = Report::of_items(&record.target, &inventory, "it is no longer stuck", Vec::new());
        self.notifier.send_event(&Report { outcome: Outcome::Resolved, ..report }).await?;
        let cleared = self.jobs.update(key, |stored, _| {
            // A newer notice may have reported it as stuck again.
            let mut stored = stored.filter(|stored| stored.revision == record.revision)?;
            stored.work.is_reported_stuck = false;
            Some((stored, ()))
        });
        cleared.await.map(drop)
    }

    /// A cluster's VPC may be shared and stay for good, so for a cluster it is enough that nothing is left in the way.
    fn is_over(&self, inventory: &Inventory, target: &Target) -> bool {
        let has_left_nothing = || {
            let plan = fresh_plan(inventory, target, self.settings, Naming::ByScan);
            let closing = Closing::of_plan(target, &plan, inventory.read_at);
            !closing.report_without_steps(&plan, inventory, Default::default()).has_blockers()
        };
        inventory.is_gone(target).is_ok_and(|is_gone| is_gone || (target.cluster().is_some() && has_left_nothing()))
    }
}
