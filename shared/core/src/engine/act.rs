//! Makes a plan's calls: journalled first, paced, and never on old evidence.

use chrono::TimeDelta;
use futures::future::join_all;
use itertools::Itertools;

use super::LeasedJob;
use super::budget::batch_size;
use crate::Time;
use crate::error::{CloudResult, ErrorKind};
use crate::format::FORMAT_VERSION;
use crate::model::DELETE_FAILED;
use crate::plan::{Finding, Plan, Removal, Retry, RetrySubject, Stuck};
use crate::report::Item;
use crate::report::journal::{CallResult, Entry, Page};

/// No call is made on evidence older than this.
const PLAN_LIFE: TimeDelta = TimeDelta::seconds(30);
/// Left before the deadline for the last calls to be answered and recorded.
const WIND_DOWN: TimeDelta = TimeDelta::seconds(30);

impl LeasedJob<'_> {
    /// The time from which no call may be made on evidence that was read since `evidence_at`.
    pub(super) fn stop_calls_at(&self, evidence_at: Time) -> Time {
        self.invocation.deadline.map(|it| it - WIND_DOWN).into_iter().fold(evidence_at + PLAN_LIFE, Time::min)
    }

    pub(super) async fn act(&mut self, plan: &Plan, stop_at: Time) -> CloudResult<()> {
        if let Some(retry) = &plan.retry {
            return self.retry(retry, stop_at).await;
        }
        // Proves that the lease is still held, and stores any evidence that the removals are about to destroy.
        self.write(|_| {}).await?;
        let removals = plan.removals().sorted_by_key(|(finding, _)| finding.thing.kind).collect_vec();
        let batches = removals
            .chunk_by(|a, b| a.0.thing.kind == b.0.thing.kind)
            .flat_map(|alike| alike.chunks(batch_size(alike[0].0.thing.kind)));
        for (number, batch) in (Page::first_number(self.job.revision)..).zip(batches) {
            if !self.wait_for_budget(batch, stop_at).await? || !self.remove(plan, batch, number, stop_at).await? {
                break;
            }
        }
        Ok(())
    }

    fn may_call(&self, stop_at: Time) -> bool {
        self.now() < stop_at && !self.engine.overseer.wants_stop()
    }

    async fn wait_for_budget(&mut self, batch: &[(&Finding, &Removal)], stop_at: Time) -> CloudResult<bool> {
        let Some(allowed_at) = self.book(batch[0].0.thing.kind, batch.len(), stop_at).await? else { return Ok(false) };
        self.engine.jobs.clock.sleep((allowed_at - self.now()).max(TimeDelta::zero())).await;
        Ok(self.may_call(stop_at))
    }

    /// Returns whether to go on with the next batch.
    async fn remove(
        &mut self,
        plan: &Plan,
        batch: &[(&Finding, &Removal)],
        number: u64,
        stop_at: Time,
    ) -> CloudResult<bool> {
        let items =
            batch.iter().map(|(finding, removal)| Item::removed(finding, removal, &self.job.region)).collect_vec();
        let stuck = plan
            .stuck
            .iter()
            .filter(|it| items.iter().any(|item| item.under.as_ref() == Some(&it.id)))
            .cloned()
            .collect();
        let mut page = self.open_page(number, stuck, &items).await?;
        let mut go_on = self.may_call(stop_at);
        if go_on {
            self.engine.overseer.about_to_change(&items);
            let answers = join_all(batch.iter().map(|(_, removal)| self.cloud.remove(removal))).await;
            for ((entry, answer), (_, removal)) in page.entries.iter_mut().zip(answers).zip(batch) {
                self.record(entry, answer, removal.action().may_linger_in_use());
                // AWS is throttling or struggling: leave the budget to others.
                go_on &= !matches!(entry.result, CallResult::Unconfirmed | CallResult::NotMade);
            }
        } else {
            page.entries.iter_mut().for_each(|entry| entry.result = CallResult::NotMade);
        }
        self.engine.jobs.store.write_page(&self.job.key, &page).await?;
        Ok(go_on)
    }

    async fn retry(&mut self, retry: &Retry, stop_at: Time) -> CloudResult<()> {
        // Counted before the call, so that no crash can lead to a fourth.
        let (before, now) = (self.job.work.memory.clone(), self.now());
        let attempt = before.retries + 1;
        (self.job.work.memory.retries, self.job.work.memory.retried_at) = (attempt, Some(now));
        let items = [Item::retried(retry, attempt)];
        let journalled = async {
            self.write(|_| {}).await?;
            self.open_page(Page::first_number(self.job.revision), Vec::new(), &items).await
        };
        // A retry that could not be put on record is not made, and so does not count.
        let mut page = journalled.await.inspect_err(|_| self.job.work.memory = before.clone())?;
        if self.is_still_failed(retry).await == Ok(true) && self.may_call(stop_at) {
            self.engine.overseer.about_to_change(&items);
            let answer = self.cloud.retry(retry, &format!("eks-janitor-{attempt}-{}", now.timestamp_millis())).await;
            self.record(&mut page.entries[0], answer, false);
        } else {
            page.entries[0].result = CallResult::NotMade;
        }
        if !page.entries[0].result.may_have_changed() {
            (self.job.work.memory.retries, self.job.work.memory.retried_at) = (before.retries, before.retried_at);
        }
        self.engine.jobs.store.write_page(&self.job.key, &page).await
    }

    /// Neither call has an "only if it failed" parameter, so this read comes immediately before it.
    async fn is_still_failed(&self, retry: &Retry) -> CloudResult<bool> {
        Ok(match retry.subject() {
            RetrySubject::Stack(id) => self
                .cloud
                .stack(id)
                .await?
                .is_some_and(|it| it.status == DELETE_FAILED && !it.protected && !it.tags.say_keep()),
            RetrySubject::Nodegroup(id) => {
                self.cloud.nodegroup(id).await?.is_some_and(|it| it.failed_to_delete() && !it.tags.say_keep())
            }
        })
    }

    async fn open_page(&self, number: u64, stuck: Vec<Stuck>, items: &[Item]) -> CloudResult<Page> {
        let entries = items.iter().map(|item| Entry { item: item.clone(), result: CallResult::Unconfirmed }).collect();
        let page = Page { version: FORMAT_VERSION, number, at: self.now(), stuck, entries };
        self.engine.jobs.store.write_page(&self.job.key, &page).await?;
        Ok(page)
    }

    fn record(&mut self, entry: &mut Entry, answer: CloudResult<()>, may_linger_in_use: bool) {
        let Item { id, reason, status, .. } = &entry.item;
        let Some(error) = answer.err().filter(|error| error.kind != ErrorKind::Gone) else {
            tracing::info!(id, reason, ?status, "changed");
            self.turn.changed.push(entry.item.clone());
            entry.result = CallResult::Done;
            return;
        };
        tracing::warn!(id, %error, "the call failed");
        if error.is_throttling() {
            entry.result = CallResult::NotMade;
        }
        if error.kind == ErrorKind::Transient {
            return;
        }
        if !(error.kind == ErrorKind::InUse && may_linger_in_use) {
            self.job.work.memory.note_refusal(id, &error);
        }
        entry.result = CallResult::Refused(error.code);
    }
}
