//! `request`: the `Cleanup Requested` event, and the wait for its answer.

use std::time::Duration;

use janitor_aws::DynamoStore;
use janitor_commands::answer::{Answer, Exit};
use janitor_commands::args;
use janitor_commands::failure::Failure;
use janitor_commands::invoke::Invocation;
use janitor_core::JSON_VERSION;
use janitor_core::error::ErrorKind;
use janitor_core::intake::Request;
use janitor_core::report::{Layout, Outcome, Report, paragraph};
use janitor_core::target::SpecKind;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::Found;

const POLL_EVERY: Duration = Duration::from_secs(2);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sent {
    version: u32,
    request_id: String,
    #[serde(skip)]
    account: String,
    /// With `--wait`.
    report: Option<Report>,
}

pub async fn run(invocation: Invocation<'_>, flags: &args::Request) -> Result<Exit, Failure> {
    let named = flags.target.spec()?.expect("the parser demands a target");
    if named.kind == SpecKind::Nodegroup {
        let remedy = "The deployed janitor starts on a nodegroup by itself, when it is deleted. Use `eks-janitor fix --nodegroup` meanwhile.";
        return Err(Failure::new("a request cannot name a nodegroup", remedy));
    }
    let region = match (flags.in_region.as_deref(), named.region()) {
        (Some(given), Some(own)) if given != own => {
            return Err(Failure::new(format!("--in-region is {given}, but the ARN says {own}"), "Leave it out."));
        }
        (given, own) => given.or(own).map(str::to_owned),
    };
    let Found { deployment, account, region: home } = super::find(invocation).await?;
    let is_covered = |region: &&String| **region == home || deployment.outputs.other_regions.contains(region);
    if let Some(region) = region.as_ref().filter(|region| !is_covered(region)) {
        return Err(Failure::new(
            format!("the janitor in {home} does not cover {region}"),
            "Add that region to its parameter Regions, or use `eks-janitor fix`, which needs no deployment.",
        ));
    }
    let request_id = deployment.send(&Request { named, region, dry_run: flags.dry_run }).await?;
    let mut sent = Sent { version: JSON_VERSION, request_id, account, report: None };
    if flags.wait {
        let console = invocation.machine.console();
        console.say(&format!("Sent request {}. Ctrl-C ends the wait, not the job.", sent.request_id));
        console.busy("Waiting for the job to close");
        let report = wait(&deployment.store(), &sent.request_id, flags.timeout.num_seconds().unsigned_abs()).await?;
        sent.report = Some(invocation.global.run_flags().complete(report));
    }
    invocation.show(&sent)
}

async fn wait(store: &DynamoStore, request_id: &str, seconds: u64) -> Result<Report, Failure> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        match store.answer(request_id).await {
            Ok(Some(report)) => return Ok(report),
            Err(error) if error.kind != ErrorKind::Transient || left.is_zero() => return Err(error.into()),
            Ok(None) if left.is_zero() => {
                return Err(Failure::new(
                    format!("request {request_id} got no answer in {seconds} s"),
                    "`eks-janitor history` shows whether its job is still open, and `eks-janitor doctor` why none began.",
                ));
            }
            Ok(None) | Err(_) => sleep(POLL_EVERY.min(left)).await,
        }
    }
}

impl Answer for Sent {
    fn text(&self, layout: Layout) -> String {
        let sent = format!("Sent request {}. Its notice will come on the janitor's topic.", self.request_id);
        self.report.as_ref().map_or_else(|| paragraph("", &sent, layout), |report| report.render(layout))
    }

    fn exit(&self) -> Result<Exit, Failure> {
        match &self.report {
            Some(report) if report.outcome == Outcome::Refused => {
                Err(Failure::nothing_to_help("the janitor refused the request", &self.account, &report.region))
            }
            report => Ok(Exit::in_the_way_if(report.as_ref().is_some_and(Report::has_blockers))),
        }
    }
}
