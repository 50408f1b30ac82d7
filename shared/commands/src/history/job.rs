//! One job as `history` shows it.

use std::collections::BTreeMap;

use itertools::Itertools;
use janitor_core::Time;
use janitor_core::job::journal::{CallResult, Page};
use janitor_core::job::record::{Job, LastNotice};
use janitor_core::model::{ClusterName, ClusterNameBuf};
use janitor_core::report::{Item, Layout, Report, RunFlags, Status, list_items, paragraph, render_step};
use janitor_core::target::Target;
use janitor_core::text::{NextStep, plain};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    ThisMachine,
    Deployed,
    Hub,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PastJob {
    pub target: Target,
    pub account: String,
    pub region: String,
    pub source: Source,
    pub cluster: Option<ClusterNameBuf>,
    pub open: bool,
    pub dry_run: bool,
    /// Of the last notice, or for an open job of its last turn.
    pub at: Time,
    pub last_notice: Option<LastNotice>,
    pub changes: Vec<PastChange>,
    /// What report mode would have removed.
    pub planned: Vec<PastChange>,
    /// The rest is from its last report.
    pub forecast: Vec<Item>,
    pub blockers: Vec<Item>,
    pub next: Vec<NextStep>,
    #[serde(skip)]
    pub(super) is_stuck: bool,
    /// It is shown for a thing that was asked about, and not for its target.
    #[serde(skip)]
    is_narrowed: bool,
}

#[derive(Debug, Serialize)]
pub struct PastChange {
    pub at: Time,
    /// AWS's answer is on record. Without it, the call may or may not have been made.
    pub confirmed: bool,
    #[serde(flatten)]
    pub item: Item,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub definition: Value,
    /// For what would have been removed: what has become of it, where that could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Fate>,
}

impl PastJob {
    fn time_of(job: &Job) -> Time {
        job.work.last_notice.as_ref().filter(|_| !job.open).map_or(job.updated_at, |notice| notice.at)
    }

    pub(super) fn of_record(job: Job, mut pages: Vec<Page>, account: &str, source: Source, now: Time) -> Self {
        let last = pages.iter().rev().find_map(|page| page.report.clone());
        Page::join_long_definitions(&mut pages);
        // Only a report knows what has gone since, and must be made again before a thing can be restored.
        let reported = pages.iter().flat_map(|page| &page.report).flat_map(|report| &report.items);
        let needs: BTreeMap<_, _> =
            reported.filter_map(|it| Some((it.id.clone(), it.restore_needs.clone()?))).collect();
        let mut past = Self {
            // A run of the command that was killed leaves its job open.
            open: job.open && (source == Source::Deployed || job.is_running(now)),
            dry_run: job.dry_run,
            at: Self::time_of(&job),
            last_notice: job.work.last_notice,
            ..Self::new(job.target, job.region, account, source, last)
        };
        for (at, mut entry) in pages.into_iter().flat_map(|page| page.entries.into_iter().map(move |it| (page.at, it)))
        {
            entry.item.restore_needs = needs.get(&entry.item.id).cloned().or(entry.item.restore_needs);
            let change = PastChange {
                at,
                confirmed: entry.result == CallResult::Done,
                item: entry.item,
                definition: entry.definition,
                since: None,
            };
            match entry.result {
                CallResult::Done | CallResult::Unconfirmed => past.changes.push(change),
                CallResult::Planned if past.planned.iter().all(|it| it.item.id != change.item.id) => {
                    past.planned.push(change)
                }
                CallResult::Planned | CallResult::Refused(_) | CallResult::NotMade => {}
            }
        }
        past
    }

    /// From all the reports on one target.
    pub(super) fn of_reports(mut reports: Vec<Report>, account: &str) -> Self {
        reports.sort_by_key(|it| it.finished_at);
        let items = reports.iter().flat_map(|report| report.items.iter().map(|item| (report.finished_at, item)));
        // An event can be delivered twice.
        let items = items.unique_by(|(_, it)| (it.status, &it.id, &it.reason)).collect_vec();
        let with = |statuses: &[Status]| {
            let chosen = items.iter().filter(|(_, it)| statuses.contains(&it.status));
            chosen
                .map(|&(at, item)| PastChange {
                    at,
                    confirmed: item.status != Status::WouldRemove,
                    item: item.clone(),
                    definition: Value::Null,
                    since: None,
                })
                .collect()
        };
        let last = reports.last().expect("a group has a report").clone();
        Self {
            at: last.finished_at,
            last_notice: Some(LastNotice {
                at: last.finished_at,
                outcome: last.outcome,
                headline: last.headline.clone(),
            }),
            changes: with(&[Status::Removed, Status::Detached, Status::Retried]),
            planned: with(&[Status::WouldRemove]),
            ..Self::new(last.target.clone(), last.region.clone(), account, Source::Hub, Some(last))
        }
    }

    fn new(target: Target, region: String, account: &str, source: Source, last: Option<Report>) -> Self {
        let is_stuck = last.as_ref().is_some_and(Report::has_blockers);
        let (cluster, items, forecast, next) =
            last.map(|it| (it.cluster, it.items, it.forecast, it.next)).unwrap_or_default();
        let blockers =
            items.into_iter().filter(|it| matches!(it.status, Status::Kept | Status::Waiting) && !it.follows).collect();
        let (cluster, account) = (cluster.or(target.cluster().map(ClusterName::to_owned)), account.into());
        let (open, dry_run, at, last_notice, changes, planned, is_narrowed) = Default::default();
        Self {
            target,
            account,
            region,
            source,
            cluster,
            open,
            dry_run,
            at,
            last_notice,
            changes,
            planned,
            forecast,
            blockers,
            next,
            is_stuck,
            is_narrowed,
        }
    }

    /// All of it if its target has that name, and otherwise only the things that have. `None` if there are none.
    pub(super) fn narrowed(mut self, name: Option<&str>, since: Option<Time>) -> Option<Self> {
        self.changes.retain(|it| since.is_none_or(|since| it.at >= since));
        self.planned.retain(|it| since.is_none_or(|since| it.at >= since));
        let Some(name) = name.filter(|name| {
            !self.target.title().contains(name) && self.cluster.as_deref().map(ClusterName::as_str) != Some(name)
        }) else {
            return Some(self);
        };
        let is_it = |item: &Item| {
            item.id.contains(name) || item.what.contains(name) || name.ends_with(&format!("/{}", item.id))
        };
        let is_called_so = |definition: &Value| {
            [&definition["name"], &definition["address"], &definition["tags"]["Name"]]
                .iter()
                .any(|value| value.as_str().is_some_and(|it| it.contains(name)))
        };
        for changes in [&mut self.changes, &mut self.planned] {
            changes.retain(|it| is_it(&it.item) || is_called_so(&it.definition));
        }
        self.blockers.retain(is_it);
        (self.forecast, self.is_narrowed) = (Vec::new(), true);
        (self.changes.len() + self.planned.len() + self.blockers.len() > 0).then_some(self)
    }

    pub(super) fn complete(&mut self, flags: &RunFlags) {
        for item in self.changes.iter_mut().map(|item| &mut item.item).chain(&mut self.blockers) {
            flags.complete_item(item);
        }
        for step in &mut self.next {
            flags.complete_step(step);
        }
    }

    pub(super) fn text(&self, layout: Layout) -> String {
        let headline = match &self.last_notice {
            Some(notice) if !self.open => notice.headline.clone(),
            _ => format!(
                "{} ({}): {}",
                self.target.title(),
                self.region,
                if self.open { "still open" } else { "broken off" }
            ),
        };
        let whose = match self.source {
            Source::Hub => format!("{}  ", plain(&self.account)),
            Source::ThisMachine => "here  ".into(),
            Source::Deployed => String::new(),
        };
        let mut text = paragraph(&format!("{}  {whose}", self.at.format("%Y-%m-%d %H:%MZ")), &headline, layout);
        // Notices that are cut for size point here, so no id is left out.
        let all_ids = Layout { most_ids: usize::MAX - usize::from(!layout.is_verbose()), ..layout };
        let changes = self.changes.iter().chain(&self.planned);
        match self.is_narrowed || layout.is_verbose() {
            true => text.extend(changes.map(|it| list_items([&it.told()], all_ids) + &it.definition_text(layout))),
            false => text += &list_items(&changes.map(PastChange::told).collect_vec(), all_ids),
        }
        text += &list_items(&self.blockers, layout);
        if !self.forecast.is_empty() {
            text += &format!(
                "  Forecast: if the deletion had gone on, these would have come next\n{}",
                list_items(&self.forecast, layout)
            );
        }
        text.extend(self.next.last().filter(|_| !self.blockers.is_empty()).map(|step| render_step("  ", step, layout)));
        text
    }
}

impl PastChange {
    fn told(&self) -> Item {
        let remark = match self.since {
            Some(fate) => format!(" ({})", fate.words()),
            None if self.confirmed || self.item.status == Status::WouldRemove => String::new(),
            None => " (AWS's answer is not on record)".into(),
        };
        Item { reason: format!("{}{remark}", self.item.reason), ..self.item.clone() }
    }

    fn definition_text(&self, layout: Layout) -> String {
        let is_empty = |it: &Value| it.is_null() || it == "" || it == false || it.as_array().is_some_and(Vec::is_empty);
        let fields = self.definition.as_object().into_iter().flatten().filter(|(_, value)| !is_empty(value));
        let line = |(name, value): (&String, &Value)| {
            format!("{name}: {}", value.as_str().map_or(value.to_string(), str::to_owned))
        };
        fields.map(|field| paragraph("           ", &line(field), layout)).collect()
    }
}

/// What has become of a thing that report mode would have removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Gone,
    StillIdle,
    BackInUse,
}
