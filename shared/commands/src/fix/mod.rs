//! `fix`: the plan, one question, and then the engine to its end.

mod matched;
mod preview;
mod supervision;

use async_trait::async_trait;
use chrono::TimeDelta;
use futures::{StreamExt, stream};
use itertools::Itertools;
use janitor_core::cluster::Clusters;
use janitor_core::error::CloudError;
use janitor_core::inventory::Inventory;
use janitor_core::model::DELETE_FAILED;
use janitor_core::plan::Naming;
use janitor_core::ports::Clock;
use janitor_core::prices::Usd;
use janitor_core::report::{Layout, MonthlyCost, Outcome, Report, paragraph};
use janitor_core::scan::{self, Row, State};
use janitor_core::target::Target;
use janitor_core::{JSON_VERSION, Time};
use matched::Matched;
use preview::Preview;
use serde::Serialize;
use supervision::Supervision;

use crate::answer::{Answer, Exit, name_leftovers_once, render_reports, render_with_cost, total_cost};
use crate::console::{Console, Stop};
use crate::context::Context;
use crate::explain::unless_all_refused;
use crate::failure::Failure;
use crate::scan::{AgeLimit, split_by_age};
use crate::targets::Asked;

/// Each turn makes a few reads at once of its own.
const TURNS_AT_ONCE: usize = 6;

/// What `fix` is told beside its targets and its settings.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub yes: bool,
    /// From `--cluster-is-gone`. What they match counts only once a person has confirmed it.
    pub gone_patterns: Option<String>,
    /// Counted from the confirmation.
    pub timeout: Option<TimeDelta>,
    /// For `--all`.
    pub older_than: Option<TimeDelta>,
}

/// The jobs that `fix` would run, in order.
pub struct Proposal<'a> {
    context: Context<'a>,
    previews: Vec<Preview>,
    is_for_all: bool,
    /// What a scan lists and `fix --all` leaves alone.
    remarks: Vec<String>,
    matched: Option<Matched>,
    options: Options,
}

/// With nothing asked, for all that a scan of the region finds.
pub async fn propose<'a>(
    context: &Context<'a>,
    asked: Option<&Asked>,
    options: Options,
) -> Result<Proposal<'a>, Failure> {
    context.records.own.prepare(context.now())?;
    let (targets, naming, mut settings) = match asked {
        Some(asked) => {
            let resolved = context.resolve(asked).await?;
            let settings = resolved.settings(&context.settings);
            (Some(resolved.targets), resolved.naming, settings)
        }
        None => context.records.deployed().map(|_| (None, Naming::ByScan, context.bound_settings()))?,
    };
    let mut matched = None;
    if let Some(patterns) = &options.gone_patterns {
        let (found, _) =
            context.look_fully(|inventory| Matched::find(inventory, patterns, targets.as_deref(), &settings)).await?;
        settings.stated.gone.extend(found.gone.iter().cloned());
        matched = Some(found);
    }
    let context = context.with(settings);
    let limit = AgeLimit::read(&context, options.older_than).await;
    let judge = |inventory: &Inventory| {
        let (targets, remarks) = match &targets {
            Some(targets) => (targets.clone(), Vec::new()),
            None => all_found(inventory, &context, limit.as_ref()),
        };
        let jobs = targets.into_iter().flat_map(|target| with_failed_stacks(inventory, &context, target, naming));
        let jobs = jobs.sorted_by_key(|(_, its_naming)| *its_naming != naming).unique_by(|(target, _)| target.key(""));
        let previews = jobs.map(|(target, naming)| Preview::of(inventory, &context, &target, naming));
        (previews.sorted_by_cached_key(|it| it.wave).collect_vec(), remarks)
    };
    // A plan with holes in it is not one to confirm.
    let ((previews, remarks), _) = context.look_fully(judge).await?;
    unless_all_refused(&previews.iter().map(|it| it.explained.clone()).filter(|_| targets.is_some()).collect_vec())?;
    Ok(Proposal { context, previews, is_for_all: asked.is_none(), remarks, matched, options })
}

/// A cluster that a person names takes in its failed stacks. Nobody has named those, so they are judged as `fix --all`
/// would judge them, and their retry deletes nothing that works. While the cluster lives, they are all there is to do.
fn with_failed_stacks(
    inventory: &Inventory,
    context: &Context<'_>,
    target: Target,
    naming: Naming,
) -> Vec<(Target, Naming)> {
    let Some(name) = target.cluster().filter(|_| naming != Naming::ByScan) else { return vec![(target, naming)] };
    let vpc = context.settings.stated.in_vpc.as_deref();
    let roots = Clusters::of(inventory).roots_that_go_with(name, vpc).unwrap_or_default();
    let failed = roots.into_iter().filter(|root| root.status == DELETE_FAILED);
    let mut jobs = failed.map(|root| (Target::Stack { id: root.id.clone() }, Naming::ByScan)).collect_vec();
    let has_left_nothing = matches!(&target, Target::Cluster { vpcs, .. } if vpcs.len() <= 1);
    let lives = inventory.cluster(name).is_ok_and(|cluster| cluster.is_some_and(|it| !it.is_ending()));
    if jobs.is_empty() || !lives || !has_left_nothing {
        jobs.push((target, naming));
    }
    jobs
}

/// Each as a scan found it: unnamed, and taken as gone only if the operator's flags say so.
fn all_found(inventory: &Inventory, context: &Context<'_>, limit: Option<&AgeLimit>) -> (Vec<Target>, Vec<String>) {
    // Its volumes and logs date a cluster too.
    let rows = match limit {
        Some(_) => scan::survey(inventory, &context.settings).rows,
        None => scan::targets(inventory, &context.settings),
    };
    let (rows, newer) = split_by_age(rows, limit);
    let name = |row: &Row| row.cluster.clone().unwrap_or_else(|| row.report.target.title().into());
    let abandoned = rows.iter().filter(|row| row.state == State::Abandoned).map(|row| {
        let preflight = context.flags.command(row.command.as_deref().unwrap_or_default());
        format!("Cluster {} is still up and billed, though its deletion was begun. No live cluster is deleted for you: see `{preflight}`.", name(row))
    });
    let newer = Some(newer.iter().map(name).unique().join(", ")).filter(|it| !it.is_empty());
    let newer = newer.map(|names| match limit.and_then(AgeLimit::error) {
        Some(error) => format!("Left out by --older-than, since {} failed ({}): {names}.", error.action, error.cause()),
        None => format!("Left out by --older-than, as newer or undated: {names}."),
    });
    let remarks = abandoned.chain(newer).collect();
    let has_job = |row: &Row| match row.state {
        State::Failed | State::HeldUp => true,
        State::Gone | State::ProbablyGone => !row.report.stuck.is_empty(),
        State::InUse | State::RollbackFailed | State::Abandoned => false,
    };
    (rows.into_iter().filter(has_job).map(|row| row.report.target).collect(), remarks)
}

impl Proposal<'_> {
    pub async fn run(self, console: &dyn Console, stop: &Stop) -> Result<Fixed, Failure> {
        if !self.is_confirmed(console)? {
            stop.ask();
        }
        let context = &self.context;
        let clock =
            Wakeable { clock: context.session, stop, deadline: self.options.timeout.map(|it| context.now() + it) };
        let jobs = self.previews.iter().map(|it| Supervision::new(&self, it, console, &clock)).collect_vec();
        for wave in jobs.chunk_by(|a, b| a.preview.wave == b.preview.wave) {
            tokio::select! {
                biased;
                outcome = self.run_wave(wave, &clock) => outcome?,
                never = acknowledge(stop, console) => match never {},
            }
        }
        if clock.is_past_deadline() {
            console.say("The time that --timeout allows is up.");
        }
        let mut reports =
            jobs.iter().map(|it| it.report.take().unwrap_or_else(|| it.preview.unstarted.clone())).collect_vec();
        name_leftovers_once(&mut reports);
        let errors = jobs.iter().flat_map(|it| it.errors.take()).collect();
        let monthly_cost = self.total_cost(&reports, stop).await;
        let (remarks, text) = (self.remarks.clone(), String::new());
        let fixed = Fixed { version: JSON_VERSION, reports, monthly_cost, remarks, text, errors };
        Ok(Fixed { text: fixed.text(Layout::NOTICE), ..fixed })
    }

    /// After `--all`, what is still billed is what a new scan finds, since that is more than any job has met.
    async fn total_cost(&self, reports: &[Report], stop: &Stop) -> Option<MonthlyCost> {
        let (of_jobs, context) = (total_cost(reports), &self.context);
        if !self.is_for_all || stop.is_asked() {
            return of_jobs;
        }
        let Ok((survey, _)) = context.look(|inventory| scan::survey(inventory, &context.settings)).await else {
            return of_jobs;
        };
        let left = survey.rows.into_iter().filter(|row| row.state != State::InUse).collect_vec();
        let stopped = of_jobs.and_then(|cost| MonthlyCost::new(cost.stopped_usd, Usd::ZERO, 0));
        MonthlyCost::total(stopped.into_iter().chain(scan::cost_of(&left)))
    }

    /// Its jobs wait together, so that twelve take little longer than one.
    async fn run_wave(&self, jobs: &[Supervision<'_>], clock: &Wakeable<'_>) -> Result<(), CloudError> {
        let context = &self.context;
        for job in jobs.iter().filter(|_| !clock.must_stop()) {
            context.wake(job.target(), &job.preview.seen).await?;
        }
        while let Some(open) = Some(context.open_jobs()).filter(|it| !it.is_empty()) {
            clock.sleep((open[0].0 - clock.now()).max(TimeDelta::zero())).await;
            let due = open.iter().filter(|(due, _)| *due <= clock.now() || clock.must_stop());
            let due = due.filter_map(|(_, target)| jobs.iter().find(|job| job.target().key("") == target.key("")));
            let turns =
                due.map(async |job| context.take_turn(job.target(), job, clock).await.map(|it| job.report.replace(it)));
            let turns: Vec<_> = stream::iter(turns).buffer_unordered(TURNS_AT_ONCE).collect().await;
            turns.into_iter().try_for_each(|it| it.map(drop))?;
        }
        Ok(())
    }

    fn is_confirmed(&self, console: &dyn Console) -> Result<bool, Failure> {
        let (layout, busy) = (console.layout(), self.previews.iter().filter(|it| it.is_busy).collect_vec());
        // With --yes nobody reads the plan before it is carried out, and the report will list the same things.
        if !self.options.yes && !busy.is_empty() {
            console.tell(&(render_reports(&busy.iter().map(|it| it.shown()).collect_vec(), layout) + "\n"));
        }
        let remarks = busy.iter().flat_map(|it| &it.remarks).cloned().chain(self.matched.iter().map(Matched::describe));
        for remark in remarks.unique() {
            console.say(&remark);
        }
        let has_matches = self.matched.as_ref().is_some_and(|matched| !matched.gone.is_empty());
        let place = format!("in account {}, {}", self.context.account(), self.context.region);
        match (self.options.yes, console.can_ask()) {
            (true, _) if has_matches => Err(Failure::new(
                "nothing was changed, because nobody has confirmed what the pattern matched",
                "Give exact names, or leave out --yes.",
            )),
            (false, false) if has_matches || !busy.is_empty() => Err(Failure::new(
                "nothing was changed, because there is no terminal on which to confirm the plan",
                "Run it in a terminal, or add --yes.",
            )),
            (false, true) if has_matches => {
                Ok(console.confirms(&format!("Take those as gone, and do this {place}?"), None))
            }
            (false, true) if busy.iter().any(|it| !it.consent.changes.is_empty()) => {
                Ok(console.confirms(&format!("Do this {place}?"), None))
            }
            _ => Ok(true),
        }
    }
}

/// The last look can take a while, and the operator should know that Ctrl-C was heard.
async fn acknowledge(stop: &Stop, console: &dyn Console) -> std::convert::Infallible {
    stop.asked().await;
    console.status("Stopping after one last check. Ctrl-C again ends it at once.");
    std::future::pending().await
}

/// A clock whose sleep ends when a stop is asked for, or at the deadline.
struct Wakeable<'a> {
    clock: &'a dyn Clock,
    stop: &'a Stop,
    deadline: Option<Time>,
}

impl Wakeable<'_> {
    fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.now() >= deadline)
    }

    fn must_stop(&self) -> bool {
        self.stop.is_asked() || self.is_past_deadline()
    }
}

#[async_trait(?Send)]
impl Clock for Wakeable<'_> {
    fn now(&self) -> Time {
        self.clock.now()
    }

    async fn sleep(&self, duration: TimeDelta) {
        let duration = self.deadline.map_or(duration, |it| duration.min(it - self.now()).max(TimeDelta::zero()));
        tokio::select! { biased; () = self.stop.asked() => {}, () = self.clock.sleep(duration) => {} }
    }
}

#[derive(Debug, Serialize)]
pub struct Fixed {
    version: u32,
    pub reports: Vec<Report>,
    /// Of all the reports. After `--all`, what is still billed is that of the whole region.
    #[serde(rename = "monthlyCost")]
    pub monthly_cost: Option<MonthlyCost>,
    /// What `--all` found and left alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// All that for a person, as for a job summary.
    text: String,
    #[serde(skip)]
    errors: Vec<CloudError>,
}

impl Answer for Fixed {
    fn text(&self, layout: Layout) -> String {
        let reports = match &self.reports[..] {
            [] => {
                let cost =
                    self.monthly_cost.as_ref().map(|it| format!(" {} `eks-janitor scan` lists that.", it.sentence()));
                paragraph(
                    "",
                    &format!("Found no stuck stack and no leftovers to remove.{}", cost.unwrap_or_default()),
                    layout,
                )
            }
            reports => render_with_cost(reports, self.monthly_cost.as_ref(), layout),
        };
        self.remarks.iter().map(|it| paragraph("", it, layout)).chain([reports]).join("\n")
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Failure::of_calls(&self.errors)?;
        Ok(Exit::in_the_way_if(self.reports.iter().any(|report| report.outcome != Outcome::Resolved)))
    }
}
