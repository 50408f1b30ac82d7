//! `guard --dry-run`.

use super::log::{GuardReport, Log};
use super::options::Options;
use crate::answer::Answer;
use crate::context::Context;
use crate::drain::{self};
use crate::failure::Failure;
use crate::targets::Asked;
use crate::{explain, preflight};
use janitor_core::target::TargetSpec;

/// Says what `guard` would drain and clear, without running the command or changing anything.
pub async fn dry_run(context: &Context<'_>, options: &Options<'_>, log: &Log<'_>) -> GuardReport {
    for cluster in options.clusters {
        show_what_would_happen(context, options, cluster, log).await.unwrap_or_else(|failure| log.fault(failure));
    }
    close_dry_run(None, log)
}

async fn show_what_would_happen(
    context: &Context<'_>,
    options: &Options<'_>,
    cluster: &TargetSpec,
    log: &Log<'_>,
) -> Result<(), Failure> {
    let (console, layout) = (log.console, log.console.layout());
    let (lives, _) =
        context.look_fully(|inventory| matches!(inventory.cluster(cluster.cluster_name()), Ok(Some(_)))).await?;
    if !lives {
        let saved = explain::read(context, &Asked::One(cluster.clone())).await?;
        console.tell(&explain::explain(&saved, &context.flags, false)?.text(layout));
        return Ok(());
    }
    if options.drain.as_ref().is_some_and(|drain| drain.grounds_for(context, cluster, log).is_some()) {
        log.say(&format!("before the command, the guard would drain cluster {}", cluster.name()));
        let shown = drain::dry_run(context, options.kubernetes, cluster, console).await;
        shown.map_or_else(|failure| log.fault(failure), |drained| log.store_drain(drained));
    }
    console.tell(&preflight::run(context, options.kubernetes, cluster).await?.text(layout));
    Ok(())
}

pub fn close_dry_run(fault: Option<Failure>, log: &Log<'_>) -> GuardReport {
    if let Some(fault) = fault {
        log.fault(fault);
    }
    log.say("this was a dry run: the command was not run, and nothing was changed");
    log.close(0, 0)
}
