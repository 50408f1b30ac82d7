//! Makes a plan's calls: journalled first, paced, and never on old evidence.

use std::ops::Range;

use chrono::TimeDelta;
use futures::future::join_all;
use itertools::Itertools;
use serde_json::Value;

use super::{LeasedJob, definition};
use crate::Time;
use crate::budget::{Budget, Rate};
use crate::error::{CloudResult, ErrorKind, Trouble};
use crate::inventory::{Inventory, Known, Unknown};
use crate::job::journal::{CallResult, Entry, Page};
use crate::model::DELETE_FAILED;
use crate::plan::{Finding, Plan, Removal, Retry, RetrySubject, Stuck};
use crate::report::Item;

/// No call is made on evidence older than this.
const PLAN_LIFE: TimeDelta = TimeDelta::seconds(30);
/// Left before the deadline for the last calls to be answered and recorded.
pub const WIND_DOWN: TimeDelta = TimeDelta::seconds(30);

impl LeasedJob<'_> {
    /// The time from which no call may be made on evidence that was read since `evidence_at`.
    pub(super) fn stop_calls_at(&self, evidence_at: Time) -> Time {
        self.invocation.deadline.map(|it| it - WIND_DOWN).into_iter().fold(evidence_at + PLAN_LIFE, Time::min)
    }

    pub(super) async fn act(&mut self, plan: &Plan, inventory: &mut Inventory, stop_at: Time) -> CloudResult<()> {
        if let Some(retry) = &plan.retry {
            return self.retry(retry, stop_at).await;
        }
        // Proves that the lease is still held, and stores any evidence that the removals are about to destroy.
        self.write(|_| {}).await?;
        let removals = plan.removals().sorted_by_key(|(finding, _)| finding.thing.kind).collect_vec();
        let batches = removals
            .chunk_by(|a, b| a.0.thing.kind == b.0.thing.kind)
            .flat_map(|alike| alike.chunks(Rate::of_removing(alike[0].0.thing.kind).batch_size()));
        let mut numbers = self.page_numbers();
        for batch in batches {
            let findings = batch.iter().map(|(finding, _)| *finding).collect_vec();
            // What cannot be put on record with its definition is not removed. A passing failure only ends this turn.
            let Ok(definitions) = self.definitions(&findings, inventory).await else { break };
            let (mut defined, mut entries) = (Vec::new(), Vec::new());
            for (&(finding, removal), definition) in batch.iter().zip(definitions) {
                match definition {
                    Ok(definition) => {
                        let item = Item::removed(finding, removal, &self.job.region);
                        entries.push(Entry::new(item, CallResult::Unconfirmed, definition));
                        defined.push((finding, removal));
                    }
                    Err(Unknown::Failed(error)) => self.job.work.memory.note_failed_call(&finding.thing.id, &error),
                    Err(_) => {}
                }
            }
            if defined.is_empty() {
                continue;
            }
            let is_held = |id: &String| entries.iter().any(|it| it.item.under.as_ref() == Some(id));
            let stuck = plan.stuck.iter().filter(|it| is_held(&it.id)).cloned().collect();
            if !self.wait_for_budget(&defined, stop_at).await? {
                break;
            }
            let Some(page) = self.write_new_page(&mut numbers, stuck, entries).await? else { break };
            if !self.remove(&defined, page, stop_at).await? {
                break;
            }
        }
        Ok(())
    }

    /// The numbers that this turn's pages of changes may have. The one after them is for its report.
    pub(super) fn page_numbers(&self) -> Range<u64> {
        Page::first_number(self.job.revision)..Page::first_number(self.job.revision + 1) - 1
    }

    /// Returns `None` if this turn has no page numbers left.
    pub(super) async fn write_new_page(
        &self,
        numbers: &mut Range<u64>,
        stuck: Vec<Stuck>,
        entries: Vec<Entry>,
    ) -> CloudResult<Option<Page>> {
        let Some(number) = numbers.next() else { return Ok(None) };
        let mut page = Page { stuck, ..Page::new(number, self.now(), entries) };
        let Some(parts) = page.split_off_long_definitions(numbers) else { return Ok(None) };
        for written in parts.iter().chain([&page]) {
            self.engine.jobs.store.write_page(&self.job.key, written).await?;
        }
        Ok(Some(page))
    }

    fn may_call(&self, stop_at: Time) -> bool {
        // A guarded command may have ended since the look, and the intent with it.
        let is_same_asker = self.engine.supervisor.is_none_or(|it| it.asker().wants_as_much_as(&self.asker));
        self.now() < stop_at && !self.must_stop() && is_same_asker
    }

    pub(super) async fn definitions(
        &self,
        findings: &[&Finding],
        inventory: &mut Inventory,
    ) -> CloudResult<Vec<Known<Value>>> {
        let define =
            |inventory: &Inventory| findings.iter().map(|finding| definition::of(finding, inventory)).collect();
        self.observer().observe(inventory, define).await
    }

    async fn wait_for_budget(&self, batch: &[(&Finding, &Removal)], stop_at: Time) -> CloudResult<bool> {
        let budget = Budget { store: self.engine.jobs.store, clock: self.engine.jobs.clock, region: &self.job.region };
        let rate = Rate::of_removing(batch[0].0.thing.kind);
        Ok(budget.wait_for(&rate, batch.len(), Some(stop_at)).await? && self.may_call(stop_at))
    }

    fn announce(&self, page: &Page) {
        if let Some(supervisor) = self.engine.supervisor {
            supervisor.about_to_change(&page.entries.iter().map(|supervisor| supervisor.item.clone()).collect_vec());
        }
    }

    /// Makes the calls of a page that is in the journal. Returns whether to go on with the next batch.
    async fn remove(&mut self, batch: &[(&Finding, &Removal)], mut page: Page, stop_at: Time) -> CloudResult<bool> {
        let mut go_on = self.may_call(stop_at);
        if go_on {
            self.announce(&page);
            let answers = join_all(batch.iter().map(|(_, removal)| self.cloud.remove(removal))).await;
            for ((entry, answer), (_, removal)) in page.entries.iter_mut().zip(answers).zip(batch) {
                self.record(entry, answer, removal.action().may_linger_in_use());
                // AWS is throttling or struggling: leave the budget to others.
                go_on &= !matches!(entry.result, CallResult::Unconfirmed | CallResult::NotMade);
            }
        } else {
            for entry in &mut page.entries {
                entry.result = CallResult::NotMade;
            }
        }
        self.engine.jobs.store.write_page(&self.job.key, &page).await?;
        Ok(go_on)
    }

    async fn retry(&mut self, retry: &Retry, stop_at: Time) -> CloudResult<()> {
        // Counted before the call, so that no crash can lead to a fourth.
        let (before, now) = (self.job.work.memory.clone(), self.now());
        let attempt = before.retries + 1;
        (self.job.work.memory.retries, self.job.work.memory.retried_at) = (attempt, Some(now));
        let entry = Entry::new(Item::retried(retry, attempt), CallResult::Unconfirmed, Value::Null);
        let journalled = async {
            self.write(|_| {}).await?;
            let page = Page::new(Page::first_number(self.job.revision), self.now(), vec![entry]);
            self.engine.jobs.store.write_page(&self.job.key, &page).await.map(|()| page)
        };
        // A retry that could not be put on record is not made, and so does not count.
        let mut page = journalled.await.inspect_err(|_| self.job.work.memory = before.clone())?;
        if self.is_still_failed(retry).await == Ok(true) && self.may_call(stop_at) {
            self.announce(&page);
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

    fn record(&mut self, entry: &mut Entry, answer: CloudResult<()>, may_linger_in_use: bool) {
        let Item { id, reason, status, .. } = &entry.item;
        let Some(error) = answer.err().filter(|error| error.kind != ErrorKind::Gone) else {
            tracing::info!(id, reason, ?status, "changed");
            self.turn.changed.push(entry.item.clone());
            entry.result = CallResult::Done;
            return;
        };
        tracing::warn!(id, %error, "the call failed");
        if error.is(Trouble::Throttled) {
            entry.result = CallResult::NotMade;
        }
        if error.kind == ErrorKind::Transient {
            return;
        }
        if !(error.kind == ErrorKind::InUse && may_linger_in_use) {
            self.job.work.memory.note_failed_call(id, &error);
        }
        entry.result = CallResult::Refused(error.code);
    }
}
