//! Ends a job, with a notice if there is something to say that has not been said.

use chrono::TimeDelta;

use super::pace::digest;
use super::{LeasedJob, Next, WIND_DOWN, definition};
use crate::Time;
use crate::error::{CloudError, CloudResult};
use crate::inventory::Inventory;
use crate::job::journal::{CallResult, Entry, Page};
use crate::job::record::{LastNotice, SharedTimestamp};
use crate::leftovers::Leftovers;
use crate::plan::{Finding, Phase, Plan, Verdict};
use crate::ports::Saved;
use crate::preflight::what_would_follow;
use crate::report::{Changes, CloseReason, Closing, Item, Report};
use crate::settings::Mode;
use crate::target::Target;

/// A blocker that one job has told of is not news from another for this long.
const TOLD_FOR: TimeDelta = TimeDelta::hours(2);
/// The tool that deleted a cluster deletes its own log group and addresses next, so those are not news at once.
const TEARDOWN_GOES_ON: TimeDelta = TimeDelta::minutes(2);
const PLANNED_PER_PAGE: usize = 10;
/// More blockers than this are put on record as one set.
const MAX_TOLD_SINGLY: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Nothing is left to do or to wait for.
    Settled {
        is_first_look: bool,
    },
    GaveUp,
    /// The supervisor said so.
    Stopped,
}

impl LeasedJob<'_> {
    pub(super) async fn close(&mut self, plan: &Plan, mut inventory: Inventory, ending: Ending) -> CloudResult<Next> {
        let pages = self.untold_pages().await?;
        let has_changes = pages.iter().flat_map(|page| &page.entries).any(|entry| entry.result.may_have_changed());
        let is_due_a_retry = plan.retry.is_some() || plan.retry_is_off;
        let findings = digest(plan.findings.iter(), if is_due_a_retry { "retry" } else { "" });
        let is_in_the_way = !plan.findings.is_empty() || is_due_a_retry || ending == Ending::GaveUp;
        let mut is_news = is_in_the_way && plan.phase != Phase::Foreign && findings != self.job.work.notified;
        if is_news && self.job.requests.is_empty() {
            // That a stack or a nodegroup is stuck is news even if its blockers are not.
            let is_stuck_itself = matches!(self.job.target, Target::Stack { .. } | Target::Nodegroup { .. });
            is_news = self.is_first_to_tell(plan).await? || is_stuck_itself;
            if !is_news {
                self.job.work.notified.clone_from(&findings);
            }
        }
        let is_asked = !self.job.requests.is_empty();
        let has_news = has_changes || is_news || is_asked;
        // What a cluster left outside its VPC is read once, when its own job closes with the cluster gone.
        let is_gone = matches!(&self.job.target, Target::DeletedCluster(it) if inventory.owners.cluster.peek(&it.name) == Some(&None));
        let is_due = is_gone && !self.job.work.leftovers_told;
        let failed_at = plan.failed_at;
        if !has_news && !is_in_the_way && self.job.work.last_notice.is_some() {
            self.follow_up_at_once().await?;
        }
        if !has_news && !is_due {
            return self.finish(None, findings, false, failed_at).await;
        }
        let how = match ending {
            Ending::Settled { is_first_look: true } if !has_changes && plan.phase == Phase::Finished => {
                CloseReason::NotFound
            }
            Ending::Stopped => CloseReason::Stopped,
            _ if !self.may_act() => CloseReason::Planned,
            Ending::GaveUp => CloseReason::GaveUp,
            Ending::Settled { .. } => CloseReason::Settled,
        };
        let changes = changes_in(&pages);
        let closing = Closing { was_refused: self.job.refused_at.is_some(), ..self.closing(how, &changes) };
        let is_on_trial = self.engine.settings.mode == Mode::Report && !self.job.dry_run;
        let names_leftovers = is_asked || is_due || !matches!(self.job.target, Target::DeletedCluster(_));
        let compose = |inventory: &Inventory| {
            let leftovers = if names_leftovers { closing.leftovers(plan, inventory) } else { Leftovers::default() };
            let mut report =
                (has_news || leftovers.matter()).then(|| closing.report_with(plan, inventory, leftovers))?;
            if is_on_trial {
                report.forecast = what_would_follow(inventory, &report, self.engine.settings);
            }
            Some(report)
        };
        let (now, progress_at) = (self.now(), self.job.work.progress_at);
        match self.observer().observe(&mut inventory, compose).await {
            Ok(Some(_)) if !has_news && now < progress_at + TEARDOWN_GOES_ON => {
                Ok(Next::LookAgain(TEARDOWN_GOES_ON, None))
            }
            Ok(report) => {
                if is_on_trial && report.is_some() {
                    self.journal_plan(plan, &mut inventory).await?;
                }
                self.finish(report, findings, is_gone, failed_at).await
            }
            // Only the leftovers and the closing advice are missing, which must not hold the notice back for ever.
            Err(_) if !matches!(ending, Ending::Settled { .. }) || now >= progress_at + super::pace::PATIENCE => {
                let report = compose(&inventory);
                self.finish(report, findings, false, failed_at).await
            }
            Err(_) => Ok(Next::LookAgain(self.moving_delay(), None)),
        }
    }

    /// In report mode, what would have been changed is the evidence by which people decide to let the janitor act.
    async fn journal_plan(&self, plan: &Plan, inventory: &mut Inventory) -> CloudResult<()> {
        let would_go: Vec<_> = plan.findings.iter().filter(|it| it.verdict.leads_to_removal()).collect();
        let mut numbers = self.page_numbers();
        for batch in would_go.chunks(PLANNED_PER_PAGE) {
            // Nothing is deleted here, so the notice must not be lost for the sake of hundreds of listeners.
            let has_time = self.invocation.deadline.is_none_or(|deadline| self.now() < deadline - WIND_DOWN);
            let definitions = match has_time {
                true => self.definitions(batch, inventory).await?,
                false => batch.iter().map(|finding| definition::of(finding, inventory)).collect(),
            };
            let entries = batch.iter().zip(definitions).map(|(finding, definition)| {
                let definition = definition.unwrap_or_else(|_| serde_json::json!({"vpc": finding.thing.vpc}));
                Entry::new(Item::unadvised(finding), CallResult::Planned, definition)
            });
            if self.write_new_page(&mut numbers, Vec::new(), entries.collect()).await?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Claims the blockers for this job's notice, and returns whether any was unclaimed. One balancer can hold every
    /// subnet and the gateway of a destroy, each of which has a job.
    async fn is_first_to_tell(&self, plan: &Plan) -> CloudResult<bool> {
        let is_cause = |it: &&Finding| !matches!(&it.verdict, Verdict::Keep(reason) if reason.follows_from_another());
        let causes: Vec<_> = plan.findings.iter().filter(is_cause).collect();
        let sets = causes.chunks(if causes.len() > MAX_TOLD_SINGLY { causes.len() } else { 1 });
        let (store, now, mut is_first) = (self.engine.jobs.store, self.now(), causes.is_empty());
        for set in sets {
            let name = format!("{}/told/{}", self.job.region, digest(set.iter().copied(), ""));
            let told = store.timestamp(&name).await?;
            if told.as_ref().is_none_or(|it| it.by == self.job.key || now >= it.at + TOLD_FOR) {
                is_first |=
                    store.save_timestamp(&name, &SharedTimestamp::after(told.as_ref(), now, &self.job.key)).await?
                        == Saved::Yes;
            }
        }
        Ok(is_first)
    }

    /// For a job that could not read the account.
    pub(super) async fn close_blind(&mut self, inventory: &Inventory, error: &CloudError) -> CloudResult<Next> {
        let pages = self.untold_pages().await?;
        let changes = changes_in(&pages);
        let report = self.closing(CloseReason::GaveUp, &changes).blind_report(
            inventory,
            self.engine.settings,
            self.now(),
            error,
        );
        let is_news =
            error.action != self.job.work.notified || !changes.items.is_empty() || !self.job.requests.is_empty();
        self.finish(is_news.then_some(report), error.action.clone(), false, Some(self.now())).await
    }

    fn closing<'a>(&'a self, how: CloseReason, changes: &'a Changes) -> Closing<'a> {
        Closing { target: &self.job.target, how, changes, opened_at: self.job.opened_at, was_refused: false }
    }

    async fn untold_pages(&self) -> CloudResult<Vec<Page>> {
        self.engine.jobs.store.pages(&self.job.key, self.job.work.untold_page).await
    }

    /// The notice goes out before the record says so: a crash may repeat it, and cannot lose it. `failed_at` is the
    /// failure that the job closes on, whose deletion is then its owner's again.
    async fn finish(
        &mut self,
        report: Option<Report>,
        findings: String,
        covers_leftovers: bool,
        failed_at: Option<Time>,
    ) -> CloudResult<Next> {
        let (store, generation) = (self.engine.jobs.store, self.job.generation);
        let mut answered = Vec::new();
        if let Some(mut report) = report.map(|it| self.engine.flags.complete(it)) {
            report.begun_by = self.job.called_by.clone().or(report.begun_by);
            // An event came during this look. Its own look will have the last word, in the one notice.
            if store.job(&self.job.key).await?.is_some_and(|stored| stored.generation != generation) {
                self.write(|job| job.lease = None).await?;
                return Ok(Next::Closed);
            }
            answered = self.job.requests.clone();
            for request in &answered {
                store.write_answer(request, &report).await?;
            }
            let page =
                Page { report: Some(report.fitted()), ..Page::new(self.page_numbers().end, self.now(), Vec::new()) };
            store.write_page(&self.job.key, &page).await?;
            self.note_for_follow_up(&report).await?;
            self.engine.notifier.publish(&report).await?;
            tracing::info!(outcome = ?report.outcome, headline = report.headline, "sent the notice");
            let work = &mut self.job.work;
            (work.notified, work.untold_page) = (findings, Page::first_number(self.job.revision + 1));
            work.last_notice =
                Some(LastNotice { at: report.finished_at, outcome: report.outcome, headline: report.headline.clone() });
            self.turn.report = Some(report);
        }
        self.job.work.leftovers_told |= covers_leftovers;
        self.job.work.memory.handed_back_at = self.job.work.memory.handed_back_at.max(failed_at);
        self.write(|job| {
            job.lease = None;
            job.mark_answered(&answered);
            // A dry run has one request, so whatever woke it meanwhile was a copy of the one just answered.
            let is_answered_dry_run = job.dry_run && job.requests.is_empty();
            job.open = job.generation != generation && !is_answered_dry_run;
        })
        .await?;
        Ok(Next::Closed)
    }
}

fn changes_in(pages: &[Page]) -> Changes {
    let made = pages.iter().flat_map(|page| &page.entries).filter(|entry| entry.result.may_have_changed());
    Changes {
        items: made.map(|entry| (entry.item.clone(), entry.result == CallResult::Done)).collect(),
        stuck: pages.iter().flat_map(|page| page.stuck.clone()).collect(),
    }
}
