//! Ends a job, with a notice if there is something to say that has not been said.

use super::pace::digest;
use super::{Next, Shift};
use crate::error::{CloudError, CloudResult};
use crate::inventory::Inventory;
use crate::job::LastNotice;
use crate::journal::Page;
use crate::plan::{Phase, Plan};
use crate::report::{Closing, How, Report};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Nothing is left to do or to wait for.
    Settled {
        is_first_look: bool,
    },
    GaveUp,
    /// The overseer said so.
    Stopped,
}

impl Shift<'_> {
    pub(super) async fn close(&mut self, plan: &Plan, mut inventory: Inventory, ending: Ending) -> CloudResult<Next> {
        let pages = self.untold_pages().await?;
        let has_changes = pages.iter().flat_map(|page| &page.entries).any(|entry| entry.result.may_have_changed());
        let findings = digest(plan.findings.iter(), if plan.retry.is_some() { "retry" } else { "" });
        let is_in_the_way = !plan.findings.is_empty() || plan.retry.is_some() || ending == Ending::GaveUp;
        let is_news = is_in_the_way && plan.phase != Phase::Foreign && findings != self.job.work.told;
        if !has_changes && !is_news && self.job.requests.is_empty() {
            return self.finish(None, findings).await;
        }
        let how = match ending {
            Ending::Settled { is_first_look: true } if !has_changes && plan.phase == Phase::Finished => How::NotFound,
            Ending::Stopped => How::Stopped,
            _ if !self.may_act() => How::Planned,
            Ending::GaveUp => How::GaveUp,
            Ending::Settled { .. } => How::Settled,
        };
        let closing = Closing { was_refused: self.job.refused_at.is_some(), ..self.closing(how, &pages) };
        match self.observer().observe(&mut inventory, |inventory| closing.report(plan, inventory)).await {
            Ok(report) => self.finish(Some(report), findings).await,
            // Only the volumes and the closing advice are missing, which must not hold the notice back for ever.
            Err(_)
                if !matches!(ending, Ending::Settled { .. })
                    || self.now() >= self.job.work.progress_at + super::pace::PATIENCE =>
            {
                let report = closing.report(plan, &inventory);
                self.finish(Some(report), findings).await
            }
            Err(_) => Ok(Next::LookAgain(self.moving_delay(), None)),
        }
    }

    /// For a job that could not read the account.
    pub(super) async fn close_blind(&mut self, error: &CloudError) -> CloudResult<Next> {
        let pages = self.untold_pages().await?;
        let report = self.closing(How::GaveUp, &pages).blind_report(&self.job.region, self.now(), error);
        let is_news = error.action != self.job.work.told || !pages.is_empty() || !self.job.requests.is_empty();
        self.finish(is_news.then_some(report), error.action.clone()).await
    }

    fn closing<'a>(&'a self, how: How, pages: &'a [Page]) -> Closing<'a> {
        Closing { target: &self.job.target, how, pages, opened_at: self.job.opened_at, was_refused: false }
    }

    async fn untold_pages(&self) -> CloudResult<Vec<Page>> {
        self.engine.jobs.store.pages(&self.job.key, self.job.work.untold_page).await
    }

    /// The notice goes out before the record says so: a crash may repeat it, and cannot lose it.
    async fn finish(&mut self, report: Option<Report>, findings: String) -> CloudResult<Next> {
        let (store, generation) = (self.engine.jobs.store, self.job.generation);
        let mut answered = Vec::new();
        if let Some(report) = report {
            // An event came during this look. Its own look will have the last word, in the one notice.
            if store.job(&self.job.key).await?.is_some_and(|stored| stored.generation != generation) {
                self.write(|job| job.lease = None).await?;
                return Ok(Next::Closed);
            }
            answered = self.job.requests.clone();
            for request in &answered {
                store.write_answer(request, &report).await?;
            }
            self.engine.notifier.publish(&report).await?;
            tracing::info!(outcome = ?report.outcome, headline = report.headline, "sent the notice");
            let work = &mut self.job.work;
            (work.told, work.untold_page) = (findings, Page::first_number(self.job.revision + 1));
            work.last_notice =
                Some(LastNotice { at: report.finished_at, outcome: report.outcome, headline: report.headline.clone() });
            self.turn.report = Some(report);
        }
        self.write(|job| {
            job.lease = None;
            job.open = job.generation != generation;
            job.mark_answered(&answered);
        })
        .await?;
        Ok(Next::Closed)
    }
}
