//! `history`: what was removed, would have been, or is still blocked. It reads this machine's records and a deployed
//! janitor's, or the reports that an organisation's hub has kept.

mod fate;
mod job;
mod summary;

use itertools::Itertools;
use janitor_core::error::CloudError;
use janitor_core::job::record::{Job, RETENTION};
use janitor_core::model::name_of;
use janitor_core::ports::{JobWithJournal, Session};
use janitor_core::report::{Layout, Outcome, Report, RunFlags, paragraph};
use janitor_core::text::count;
use janitor_core::{JSON_VERSION, Time};
use job::{PastJob, Source};
use serde::{Deserialize, Serialize};
pub use summary::Summary;

use crate::answer::{Answer, Exit};
use crate::context::Context;
use crate::failure::Failure;
use crate::records::unread;

#[derive(Clone, Debug)]
pub struct Query {
    /// Part of the name or id of a target, or of anything that a job met.
    pub name: Option<String>,
    pub since: Option<Time>,
    pub outcome: Option<Outcome>,
    /// Only what was last reported with something in its way.
    pub stuck: bool,
    pub summary: bool,
    pub limit: usize,
}

#[derive(Debug, Serialize)]
pub struct History {
    version: u32,
    /// Newest first.
    pub jobs: Vec<PastJob>,
    /// How many older jobs `--limit` left out.
    pub omitted: usize,
    /// Of all the jobs that were asked for, those left out included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The records that do not open.
    pub damaged: Vec<String>,
    #[serde(skip)]
    errors: Vec<CloudError>,
}

pub async fn of_account(context: &Context<'_>, query: &Query) -> Result<History, Failure> {
    let (mut jobs, mut damaged, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let deployed = match deployed_jobs(context).await {
        Ok(stored) => stored,
        Err(error) => {
            errors.push(error);
            Vec::new()
        }
    };
    for (source, stored) in [(Source::ThisMachine, context.records.own.all_runs()?), (Source::Deployed, deployed)] {
        for record in stored {
            let Ok((job, pages)) = record.map_err(|it| damaged.push(it.description)) else { continue };
            let (pages, damaged_pages): (Vec<_>, Vec<_>) = pages.into_iter().partition_result();
            damaged.extend(damaged_pages.into_iter().map(|page| page.description));
            if is_of_interest(&job, query) {
                jobs.push(PastJob::of_record(job, pages, context.account(), source, context.now()));
            }
        }
    }
    let mut jobs = chosen(jobs, query);
    let checked = if query.summary || query.stuck { jobs.len() } else { query.limit.min(jobs.len()) };
    errors.extend(fate::check(context, &mut jobs[..checked], query.stuck).await);
    jobs.retain(|job| !query.stuck || job.is_stuck);
    Ok(History { errors, ..History::of(jobs, damaged, query, &context.flags) })
}

async fn deployed_jobs(context: &Context<'_>) -> Result<Vec<JobWithJournal>, CloudError> {
    let Some(deployed) = context.records.deployed()? else { return Ok(Vec::new()) };
    deployed.store.all_jobs().await.map_err(unread)
}

/// Every deletion opens a job, and most find nothing and close in silence. A cluster's still counts as a teardown seen.
fn is_of_interest(job: &Job, query: &Query) -> bool {
    let is_teardown =
        query.summary && job.generation > 0 && matches!(job.target, janitor_core::target::Target::DeletedCluster(_));
    (job.open || job.work.last_notice.is_some() || is_teardown)
        && query.since.is_none_or(|since| job.updated_at >= since)
}

/// `region` is the hub's.
pub async fn of_organisation(session: &dyn Session, region: &str, query: &Query) -> Result<History, Failure> {
    #[derive(Deserialize)]
    struct Event {
        /// EventBridge writes it, so no member can speak for another.
        account: String,
        detail: Report,
    }
    let events = session.hub_events(region, query.since.unwrap_or(session.now() - RETENTION)).await.map_err(|error| match error.kind {
        janitor_core::error::ErrorKind::Gone => Failure::new(
            format!("account {} has no hub in {region}, or one that keeps no reports yet", session.account()),
            "Give the hub's account and region with --profile and --region. An older hub needs its installer run again.",
        ),
        _ => error.into(),
    })?;
    let (events, damaged): (Vec<Event>, Vec<_>) = events.iter().map(|it| serde_json::from_str(it)).partition_result();
    let damaged = damaged.iter().map(|error| format!("an event in the hub's log: {error}")).unique().collect();
    let by_job =
        events.into_iter().into_group_map_by(|it| (it.account.clone(), it.detail.target.key(&it.detail.region)));
    let jobs = by_job
        .into_iter()
        .map(|((account, _), events)| PastJob::of_reports(events.into_iter().map(|it| it.detail).collect(), &account));
    let jobs = chosen(jobs.collect(), query).into_iter().filter(|job| !query.stuck || job.is_stuck).collect();
    // The hub's profile would lead a member's commands to the wrong account.
    Ok(History::of(jobs, damaged, query, &RunFlags::default()))
}

fn chosen(jobs: Vec<PastJob>, query: &Query) -> Vec<PastJob> {
    let name = query
        .name
        .as_deref()
        .map(|it| if it.contains(":stack/") || it.contains(":cluster/") { name_of(it) } else { it });
    let wanted = jobs.into_iter().filter(|job| {
        query.since.is_none_or(|since| job.at >= since)
            && query.outcome.is_none_or(|outcome| job.last_notice.as_ref().is_some_and(|it| it.outcome == outcome))
    });
    let narrowed = wanted.filter_map(|job| job.narrowed(name, query.since));
    narrowed.sorted_by_cached_key(|job| (std::cmp::Reverse(job.at), job.account.clone(), job.target.title())).collect()
}

impl History {
    fn of(mut jobs: Vec<PastJob>, damaged: Vec<String>, query: &Query, flags: &RunFlags) -> Self {
        let summary = query.summary.then(|| Summary::of(&jobs));
        jobs.retain(|job| job.open || job.last_notice.is_some() || !job.changes.is_empty());
        let omitted = jobs.split_off(query.limit.min(jobs.len())).len();
        for job in &mut jobs {
            job.complete(flags);
        }
        Self { version: JSON_VERSION, jobs, omitted, summary, damaged, errors: Vec::new() }
    }
}

impl Answer for History {
    fn text(&self, layout: Layout) -> String {
        let jobs = self.jobs.iter().map(|job| job.text(layout)).join("\n");
        let text = match (&self.summary, self.omitted) {
            (Some(summary), _) => summary.text(layout),
            _ if jobs.is_empty() => "Nothing like that is on record. Records are kept for 90 days.\n".into(),
            (None, 0) => jobs,
            (None, n) => format!("{jobs}\n{} not shown: raise --limit.\n", count(n, "older job is", "older jobs are")),
        };
        text + &self
            .damaged
            .iter()
            .map(|it| format!("\n{}", paragraph("", &format!("Not read: {it}"), layout)))
            .join("")
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Failure::of_calls(&self.errors).map(|()| Exit::Clear)
    }
}
