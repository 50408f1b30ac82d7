//! `history`: the deployed janitor's jobs, and every change in their journals.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::error::CloudResult;
use janitor_core::job::{FORMAT_VERSION, Job, LastNotice};
use janitor_core::journal::{CallResult, Page};
use janitor_core::model::name_of;
use janitor_core::ports::Store;
use janitor_core::report::{Item, Layout};
use janitor_core::target::Target;
use janitor_core::text::count;
use serde::Serialize;

use crate::args::{self, Global};
use crate::failure::Failure;
use crate::output::{Answer, Exit, Output, paragraph, while_showing};
use janitor_core::report;

const JOURNALS_AT_ONCE: usize = 6;

#[derive(Serialize)]
struct History {
    version: u32,
    jobs: Vec<PastJob>,
    /// How many older jobs `--limit` left out.
    omitted: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PastJob {
    target: Target,
    region: String,
    open: bool,
    dry_run: bool,
    /// Of the last notice, or for an open job of its last turn.
    at: Time,
    last_notice: Option<LastNotice>,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    at: Time,
    /// AWS's answer is on record. Without it, the call may or may not have been made.
    confirmed: bool,
    #[serde(flatten)]
    item: Item,
}

pub async fn run(global: &Global, flags: &args::History, output: Output) -> Result<Exit, Failure> {
    let (_, deployment) = super::find(global, &flags.deployed).await?;
    let store = deployment.store();
    let history = while_showing("Reading the jobs", async { read(&store, store.all_jobs().await?, flags).await });
    output.show(&history.await?)
}

async fn read(store: &dyn Store, mut jobs: Vec<Job>, flags: &args::History) -> CloudResult<History> {
    let name = flags.name.as_deref().map_or("", name_of);
    // Every stack deletion opens a job, and most find nothing and close in silence.
    jobs.retain(|job| (job.open || job.work.last_notice.is_some()) && job.target.title().contains(name));
    jobs.sort_by_key(|job| std::cmp::Reverse(time_of(job)));
    let omitted = jobs.len().saturating_sub(flags.limit as usize);
    let shown = jobs.into_iter().take(flags.limit as usize).map(async |job| {
        let (at, changes) = (time_of(&job), changes(store.pages(&job.key, 0).await?));
        let Job { target, region, open, dry_run, work, .. } = job;
        CloudResult::Ok(PastJob { target, region, open, dry_run, at, last_notice: work.last_notice, changes })
    });
    let jobs = stream::iter(shown).buffered(JOURNALS_AT_ONCE).try_collect().await?;
    Ok(History { version: FORMAT_VERSION, jobs, omitted })
}

fn time_of(job: &Job) -> Time {
    job.work.last_notice.as_ref().filter(|_| !job.open).map_or(job.updated_at, |notice| notice.at)
}

fn changes(pages: Vec<Page>) -> Vec<Change> {
    let entries = pages.into_iter().flat_map(|page| page.entries.into_iter().map(move |entry| (page.at, entry)));
    let made = entries.filter(|(_, entry)| entry.result.may_have_changed());
    made.map(|(at, entry)| Change { at, confirmed: entry.result == CallResult::Done, item: entry.item }).collect()
}

impl PastJob {
    fn text(&self, layout: Layout) -> String {
        let headline = match &self.last_notice {
            Some(notice) if !self.open => notice.headline.clone(),
            _ => format!("{} ({}): still open", self.target.title(), self.region),
        };
        let told = |Change { item, confirmed, .. }: &Change| match confirmed {
            true => item.clone(),
            false => Item { reason: format!("{} (AWS's answer is not on record)", item.reason), ..item.clone() },
        };
        // Notices that are cut for size point here, so no id is left out.
        paragraph(&self.at.format("%Y-%m-%d %H:%MZ  ").to_string(), &headline, layout)
            + &report::list_items(
                &self.changes.iter().map(told).collect_vec(),
                Layout { most_ids: usize::MAX, ..layout },
            )
    }
}

impl Answer for History {
    fn text(&self, layout: Layout) -> String {
        let jobs = self.jobs.iter().map(|job| job.text(layout)).join("\n");
        match self.omitted {
            _ if jobs.is_empty() => "No job is on record. Jobs are kept for 90 days.\n".into(),
            0 => jobs,
            n => format!("{jobs}\n{} not shown: raise --limit.\n", count(n, "older job is", "older jobs are")),
        }
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Ok(Exit::Clear)
    }
}
