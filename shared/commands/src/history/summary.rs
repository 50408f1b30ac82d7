//! The figures by which a team decides whether to let the janitor act, and sees what it has done.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::plan::Kind;
use janitor_core::prices::{BASIS, Usd};
use janitor_core::report::{Item, Layout, Status, paragraph};
use janitor_core::text::count;
use serde::Serialize;

use super::job::Fate;
use super::job::{PastJob, Source};
use crate::answer::table;

/// Jobs of one cluster that close within this time of each other are one teardown.
const ONE_TEARDOWN: TimeDelta = TimeDelta::hours(3);
const MAX_BLOCKERS: usize = 5;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub accounts: usize,
    pub teardowns: usize,
    /// Something was removed or retried, and nothing was left in the way.
    pub rescued: usize,
    /// In report mode: all that was in the way would have been removed.
    pub would_be_rescued: usize,
    /// Something needed a person.
    pub blocked: usize,
    pub removed: Things,
    pub would_remove: Things,
    /// What would have been removed next, if the deletions had gone on.
    pub forecast: Things,
    /// Of what would have been removed. The rest could not be checked.
    pub since: BTreeMap<Fate, usize>,
    pub back_in_use: Vec<String>,
    pub commonest_blockers: Vec<CommonBlocker>,
    #[serde(skip)]
    is_from_hub: bool,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Things {
    pub by_kind: BTreeMap<Kind, usize>,
    pub monthly_usd: Usd,
}

#[derive(Debug, Serialize)]
pub struct CommonBlocker {
    pub kind: Kind,
    pub code: String,
    pub count: usize,
    pub example: String,
}

impl Things {
    /// A classic balancer's name, or a role's, can be in many accounts and regions.
    fn of<'a, Items: Iterator<Item = &'a Item>>(jobs: &[&'a PastJob], items_of: impl Fn(&'a PastJob) -> Items) -> Self {
        let placed = jobs.iter().flat_map(|job| items_of(job).map(move |it| (&job.account, &job.region, it)));
        let items =
            placed.unique_by(|(account, region, it)| (*account, *region, &it.id)).map(|(.., it)| it).collect_vec();
        Self {
            by_kind: items.iter().counts_by(|it| it.kind).into_iter().collect(),
            monthly_usd: items.iter().filter_map(|it| it.monthly_usd).sum(),
        }
    }

    fn total(&self) -> usize {
        self.by_kind.values().sum()
    }
}

impl Summary {
    pub(super) fn of(jobs: &[PastJob]) -> Self {
        let jobs = jobs.iter().filter(|job| !job.dry_run).collect_vec();
        let whose = |job: &PastJob| {
            (job.account.clone(), job.region.clone(), job.cluster.clone().unwrap_or_else(|| job.target.title().into()))
        };
        let in_order = jobs.iter().sorted_by_cached_key(|job| (whose(job), job.at)).collect_vec();
        let teardowns = in_order.chunk_by(|a, b| whose(a) == whose(b) && b.at - a.at < ONE_TEARDOWN).collect_vec();
        let (blocked, clear): (Vec<_>, Vec<_>) = teardowns.iter().copied().partition(|jobs| {
            jobs.iter().any(|job| job.is_stuck && (!job.blockers.is_empty() || job.planned.is_empty()))
        });
        let with =
            |has_any: fn(&PastJob) -> bool| clear.iter().filter(|jobs| jobs.iter().any(|job| has_any(job))).count();

        let planned = jobs.iter().flat_map(|job| &job.planned).unique_by(|it| &it.item.id).collect_vec();
        let is_only_forecast =
            |it: &&Item| it.status == Status::WouldRemove && planned.iter().all(|known| known.item.id != it.id);
        let blockers = jobs
            .iter()
            .flat_map(|job| &job.blockers)
            .unique_by(|it| &it.id)
            .into_group_map_by(|it| (it.kind, &it.code));
        let blockers = blockers.into_values().map(|alike| {
            let Item { kind, code, id, what, reason, .. } = alike[0];
            CommonBlocker {
                kind: *kind,
                code: code.clone(),
                count: alike.len(),
                example: format!("{id} ({what}): {reason}"),
            }
        });
        Self {
            accounts: jobs.iter().unique_by(|job| &job.account).count(),
            teardowns: teardowns.len(),
            rescued: with(|job| !job.changes.is_empty()),
            would_be_rescued: with(|job| job.changes.is_empty() && !job.planned.is_empty()),
            blocked: blocked.len(),
            removed: Things::of(&jobs, |job| {
                job.changes.iter().map(|it| &it.item).filter(|it| it.status == Status::Removed)
            }),
            would_remove: Things::of(&jobs, |job| job.planned.iter().map(|it| &it.item)),
            forecast: Things::of(&jobs, |job| job.forecast.iter().filter(is_only_forecast)),
            since: planned.iter().filter_map(|it| it.since).counts().into_iter().collect(),
            back_in_use: planned
                .iter()
                .filter(|it| it.since == Some(Fate::BackInUse))
                .map(|it| it.item.id.clone())
                .collect(),
            commonest_blockers: blockers
                .sorted_by_key(|it| (Reverse(it.count), it.kind, it.code.clone()))
                .take(MAX_BLOCKERS)
                .collect(),
            is_from_hub: jobs.iter().any(|job| job.source == Source::Hub),
        }
    }

    pub(super) fn text(&self, layout: Layout) -> String {
        let place = if self.is_from_hub {
            format!(" in {}", count(self.accounts, "account", "accounts"))
        } else {
            String::new()
        };
        let trial = if self.would_be_rescued > 0 {
            format!(", {} would have been", self.would_be_rescued)
        } else {
            String::new()
        };
        let seen = count(self.teardowns, "teardown", "teardowns");
        let mut parts = vec![paragraph(
            "",
            &format!("{seen}{place}: {} rescued{trial}, {} blocked.", self.rescued, self.blocked),
            layout,
        )];

        let columns = [&self.removed, &self.would_remove, &self.forecast];
        let row = |name: String, cell: &dyn Fn(&Things) -> String| {
            [name, cell(columns[0]), cell(columns[1]), cell(columns[2])]
        };
        let kinds = columns.iter().flat_map(|it| it.by_kind.keys()).sorted().dedup();
        let rows = kinds.map(|kind| row(kind.noun(), &|it| it.by_kind.get(kind).unwrap_or(&0).to_string()));
        if columns.iter().any(|it| it.total() > 0) {
            let rows = rows.chain([row("a month".into(), &|it| it.monthly_usd.to_string())]);
            parts.push(table(["", "REMOVED", "WOULD HAVE BEEN", "FORECAST"], rows, layout));
            parts.push(paragraph(
                "",
                &format!("Prices are approximate, from {BASIS}. Instances are not priced."),
                layout,
            ));
        }
        parts.extend((self.would_remove.total() > 0).then(|| paragraph("", &self.fates(), layout)));
        if !self.commonest_blockers.is_empty() {
            let lines = self
                .commonest_blockers
                .iter()
                .map(|it| paragraph(&format!("  {:3} x ", it.count), &format!("such as {}", it.example), layout));
            parts.push(format!("The commonest blockers\n{}", lines.collect::<String>()));
        }
        parts.join("\n")
    }

    fn fates(&self) -> String {
        if self.is_from_hub {
            return "To learn whether any of what would have been removed came back into use, run this in its own account.".into();
        }
        let with = |fate| self.since.get(&fate).copied().unwrap_or(0);
        let unchecked = self.would_remove.total() - self.since.values().sum::<usize>();
        let unchecked = if unchecked > 0 { format!(" {unchecked} could not be checked.") } else { String::new() };
        let which =
            if self.back_in_use.is_empty() { String::new() } else { format!(": {}", self.back_in_use.join(" ")) };
        let (gone, idle, back) = (with(Fate::Gone), with(Fate::StillIdle), with(Fate::BackInUse));
        format!(
            "Of what would have been removed: {gone} since gone, {idle} still idle, {back} came back into use{which}.{unchecked}"
        )
    }
}
