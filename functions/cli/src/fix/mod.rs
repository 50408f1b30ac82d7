//! `fix`: the plan, a confirmation, and then the engine to its end.

mod deployed_patterns;
mod operator;
mod preview;
mod stop;
mod supervision;
mod vouching;

use chrono::TimeDelta;
pub use deployed_patterns::DeployedPatterns;
use itertools::Itertools;
use janitor_core::error::CloudError;
use janitor_core::intake::TargetSpec;
use janitor_core::job::FORMAT_VERSION;
use janitor_core::local::{Local, LocalJobs};
use janitor_core::report::{Layout, Outcome, Report};
use janitor_core::settings::Settings;
pub use operator::{Consent, Operator, Terminal};
use preview::Preview;
use serde::Serialize;
pub use stop::Stop;
use stop::Wakeable;
use supervision::{Run, Supervision};
use vouching::Matched;

use crate::account::Account;
use crate::explain::unless_refused;
use crate::failure::Failure;
use crate::output::{Answer, Exit, paragraph};

/// What `fix` is told beside its target and its settings.
#[derive(Debug, Default)]
pub struct Options {
    pub deployed: DeployedPatterns,
    /// From `--cluster-is-gone`. What they match counts only once a person has confirmed it.
    pub gone_patterns: Option<String>,
    /// Counted from the confirmation.
    pub timeout: Option<TimeDelta>,
    pub endpoint_url: Option<String>,
}

/// The jobs that `fix` would run, in order.
pub struct Work {
    previews: Vec<Preview>,
    /// The account's, with the names that a pattern matched.
    settings: Settings,
    matched: Option<Matched>,
    options: Options,
}

impl Work {
    /// With no name, all that a scan of the region finds.
    pub async fn find(account: &Account<'_>, named: Option<&TargetSpec>) -> Result<Self, Failure> {
        Self::find_with(account, named, Options::default()).await
    }

    pub async fn find_with(
        account: &Account<'_>,
        named: Option<&TargetSpec>,
        options: Options,
    ) -> Result<Self, Failure> {
        let target = match named {
            Some(named) => Some(account.resolve(named).await?),
            None => None,
        };
        let (mut account, mut matched) = (account.clone(), None);
        if let Some(patterns) = &options.gone_patterns {
            let (found, inventory) = account
                .observe(|inventory| Matched::find(inventory, patterns, target.as_ref(), &account.settings))
                .await?;
            Failure::of_calls(&inventory.failures)?;
            account.settings.vouched_gone.extend(found.gone.iter().cloned());
            matched = Some(found);
        }
        let previews = account.observe(|inventory| {
            let targets = target.clone().map_or_else(|| preview::all_targets(inventory, &account), |it| vec![it]);
            targets.iter().map(|it| Preview::of(inventory, it, &account.settings, &options.deployed)).collect_vec()
        });
        let (previews, inventory) = previews.await?;
        // A plan with holes in it is not one to confirm.
        Failure::of_calls(&inventory.failures)?;
        if target.is_some() {
            unless_refused(&previews[0].report, &inventory)?;
        }
        Ok(Self { previews, settings: account.settings, matched, options })
    }

    pub async fn run(self, account: &Account<'_>, operator: &dyn Operator, stop: &Stop) -> Result<Fixed, Failure> {
        let account = &Account { settings: self.settings.clone(), ..account.clone() };
        let flags = account.advice().at(self.options.endpoint_url.as_deref());
        if !self.is_confirmed(account, operator)? {
            stop.ask();
        }
        let deadline = self.options.timeout.map(|timeout| account.clock.now() + timeout);
        let clock = Wakeable { clock: account.clock, stop, deadline };
        let jobs = LocalJobs::new(Local { clock: &clock, ..account.local() });
        let run = Run { account, flags, operator, clock: &clock, deployed: &self.options.deployed };
        let mut fixed = Fixed { version: FORMAT_VERSION, reports: Vec::new(), errors: Vec::new() };
        for Preview { report: Report { target, .. }, unstarted, changes, memory, .. } in self.previews {
            if clock.must_stop() {
                fixed.reports.push(flags.complete(unstarted));
                continue;
            }
            let supervision = Supervision::new(run, &target, changes);
            let report = tokio::select! {
                biased;
                report = jobs.run(&target, &memory, &supervision) => report?,
                never = acknowledge(stop, operator) => match never {},
            };
            fixed.reports.push(flags.complete(report));
            fixed.errors.extend(supervision.errors.take());
        }
        if clock.is_past_deadline() {
            run.say("The time that --timeout allows is up.");
        }
        Ok(fixed)
    }

    fn is_confirmed(&self, account: &Account<'_>, operator: &dyn Operator) -> Result<bool, Failure> {
        let (flags, layout) = (account.advice().at(self.options.endpoint_url.as_deref()), operator.layout());
        let busy = self.previews.iter().filter(|preview| preview.is_busy).collect_vec();
        busy.iter().for_each(|preview| operator.tell(&preview.text(flags, layout)));
        self.matched.iter().for_each(|matched| operator.tell(&paragraph("", &matched.describe(), layout)));
        let vouches = self.matched.as_ref().is_some_and(|matched| !matched.gone.is_empty());
        let place = format!("in account {}, {}", account.id, account.region);
        match operator.consent() {
            Consent::Askable if vouches => Ok(operator.confirms(&format!("Take those as gone, and do this {place}?"))),
            Consent::Askable if busy.iter().any(|preview| !preview.changes.is_empty()) => {
                Ok(operator.confirms(&format!("Do this {place}?")))
            }
            Consent::Given if vouches => Err(Failure::new(
                "nothing was changed, because nobody has confirmed what the pattern matched",
                "Give exact names, or leave out --yes.",
            )),
            Consent::Unobtainable if vouches || !busy.is_empty() => Err(Failure::new(
                "nothing was changed, because there is no terminal on which to confirm the plan",
                "Run it in a terminal, or add --yes.",
            )),
            _ => Ok(true),
        }
    }
}

/// The last look can take a while, and the operator should know that Ctrl-C was heard.
async fn acknowledge(stop: &Stop, operator: &dyn Operator) -> std::convert::Infallible {
    stop.asked().await;
    operator.status("Stopping after one last look. Ctrl-C again ends it at once.");
    std::future::pending().await
}

#[derive(Debug, Serialize)]
pub struct Fixed {
    version: u32,
    pub reports: Vec<Report>,
    #[serde(skip)]
    errors: Vec<CloudError>,
}

impl Answer for Fixed {
    fn text(&self, layout: Layout) -> String {
        match &self.reports[..] {
            [] => paragraph("", "Found no stuck stack and no leftovers.", layout),
            reports => reports.iter().map(|report| report.render(layout)).join("\n"),
        }
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Failure::of_calls(&self.errors)?;
        Ok(Exit::in_the_way_if(self.reports.iter().any(|report| report.outcome != Outcome::Resolved)))
    }
}
