//! `drain`: makes a live cluster's own controllers release its load balancers and nodes, before the cluster is
//! destroyed.
//!
//! `read` fills the `view` of the cluster, and `aws_view` reads AWS. From those, `plan` says what is next, and
//! `journal` does it. Only the `gate` can allow a change, and it needs a `permit`. `rounds` repeats all that. `hangs`
//! names what no drain overrides, and `lift` is the way back.

mod aws_view;
mod connection;
mod controller;
mod drained;
mod fence;
mod gate;
mod hangs;
mod journal;
mod lift;
mod objects;
mod permit;
mod plan;
mod pools;
mod port;
mod read;
mod rounds;
#[cfg(test)]
mod tests;
mod view;

use chrono::TimeDelta;
use connection::Connection;
pub use drained::Drained;
pub(crate) use fence::command_to_lift;
pub use gate::{Change, Verb};
use hangs::{CONTROLLER_DEAD, Hangs};
use janitor_core::model::ClusterName;
use janitor_core::report::{Item, Outcome, list_items};
use janitor_core::target::TargetSpec;
use janitor_core::text::{NextStep, clean};
pub use objects::{ListingVersion, Object, ObjectKind};
pub(crate) use permit::profile_in_doubt;
pub use permit::{ClusterAddress, Grounds};
pub use port::{ApiServer, Filter, KubeError, KubeResult, Kubernetes, Listing};
use rounds::Rounds;
use view::ClusterView;

use crate::console::{Console, Stop};
use crate::context::Context;
use crate::failure::Failure;

pub const USUAL_TIMEOUT: TimeDelta = TimeDelta::minutes(20);

pub struct Options<'a> {
    pub grounds: &'a Grounds,
    /// How long the drain may take, counted from the permit.
    pub timeout: TimeDelta,
    pub stop: &'a Stop,
    /// Called once there is a permit, before the first change.
    pub on_permit: &'a dyn Fn(),
}

async fn connect<'a>(
    context: &'a Context<'a>,
    kubernetes: &'a dyn Kubernetes,
    cluster: &TargetSpec,
) -> Result<Connection<'a>, Failure> {
    cluster.of_another_account(context.account()).map_or(Ok(()), |cause| Err(context.nothing_to_help(&cause)))?;
    let missing = || {
        Failure::new(
            format!("EKS has no cluster {} in account {}, {}", cluster.name(), context.account(), context.region),
            "Check the name and the region.",
        )
    };
    Connection::open(context, kubernetes, cluster.cluster_name()).await?.ok_or_else(missing)
}

/// Shows what a drain would do, and changes nothing.
pub async fn dry_run(
    context: &Context<'_>,
    kubernetes: &dyn Kubernetes,
    cluster: &TargetSpec,
    console: &dyn Console,
) -> Result<Drained, Failure> {
    let connection = connect(context, kubernetes, cluster).await?;
    Ok(Drained::of(&Rounds::begin(&connection, console).await?, false).await)
}

/// Drains the cluster. An error means that nothing was changed.
pub async fn run(
    context: &Context<'_>,
    kubernetes: &dyn Kubernetes,
    cluster: &TargetSpec,
    options: Options<'_>,
    console: &dyn Console,
) -> Result<Drained, Failure> {
    let connection = connect(context, kubernetes, cluster).await?;
    let mut rounds = Rounds::begin(&connection, console).await?;
    let shown = Drained::of(&rounds, false).await;
    if rounds.plan.is_vetoed {
        return Ok(shown);
    }
    context.records.own.prepare(context.now())?;
    if let Some(warning) = context.warning_for_clusters([cluster.cluster_name()]) {
        console.say(&warning);
    }
    let typed = (!options.grounds.is_agreed).then(|| ask_for_name(&shown, options.grounds, console)).transpose()?;
    let Some(permit) = options.grounds.permit(&connection.address(), &connection.cluster, typed.as_deref()) else {
        let headline = shown.heading("not drained, as that was not its name");
        return Ok(Drained { outcome: Outcome::GaveUp, headline, ..Drained::new(&connection) });
    };
    // Somebody may have added a veto while the question was waiting for its answer.
    if typed.is_some() {
        rounds.read_every_veto().await?;
        if rounds.plan.is_vetoed {
            return Ok(Drained::of(&rounds, false).await);
        }
    }
    (options.on_permit)();
    let failure = rounds.run(&permit, options.stop, context.now() + options.timeout).await.err();
    let mut drained = Drained::of(&rounds, true).await;
    if failure.is_some() {
        (drained.outcome, drained.headline) = (Outcome::GaveUp, drained.heading("the drain was broken off"));
    }
    drained.failure = failure.or(rounds.journal.close(drained.outcome, &drained.headline).err());
    Ok(drained)
}

fn ask_for_name(shown: &Drained, grounds: &Grounds, console: &dyn Console) -> Result<String, Failure> {
    let Drained { cluster, account, region, .. } = shown;
    console.tell(&list_items(&shown.items, console.layout()));
    if !console.can_ask() {
        let cause = format!("cluster {cluster} was not drained, because there is no terminal on which to confirm that");
        return Err(Failure::new(cause, format!("Run it in a terminal, or add {}.", grounds.flags_to_agree)));
    }
    console.say(&format!("This takes cluster {cluster} in account {account}, {region}, out of service."));
    Ok(clean(&console.ask("Type its name to go on", None)).to_owned())
}

/// Takes the fence away, and writes out the manifests that put back what was drained.
pub async fn lift(
    context: &Context<'_>,
    kubernetes: &dyn Kubernetes,
    cluster: &TargetSpec,
) -> Result<Drained, Failure> {
    lift::lift(&connect(context, kubernetes, cluster).await?).await
}

/// What hangs inside a cluster, or would in a destroy.
#[derive(Debug, Default)]
pub(crate) struct Inside {
    pub items: Vec<Item>,
    pub next: Vec<NextStep>,
    /// A drain would get past some of the items.
    pub needs_drain: bool,
    /// Somebody has begun to delete some of the cluster's objects.
    pub has_deletions: bool,
}

/// Finds what hangs inside a cluster, and changes nothing. If the cluster cannot be reached, the only step says so.
pub(crate) async fn look_inside(context: &Context<'_>, kubernetes: &dyn Kubernetes, cluster: &ClusterName) -> Inside {
    let inside = async {
        let Some(connection) =
            Connection::open(context, kubernetes, cluster).await?.filter(|it| !it.cluster.is_ending())
        else {
            return Ok(Inside::default());
        };
        let view = &connection.retry_briefly(async || ClusterView::read(&connection).await).await?;
        let hangs = Hangs { connection: &connection, view };
        let parts = [hangs.of_finalizers(), hangs.of_namespaces().await, hangs.of_extensions()];
        let items: Vec<_> = parts.into_iter().flatten().chain(hangs.of_fence()).collect();
        let mut next = Vec::from_iter(hangs.step_to_reach(&items));
        for step in &mut next {
            context.flags.complete_step(step);
        }
        let has_deletions = view.objects.iter().any(Object::is_ending);
        let needs_drain = items.iter().any(|item| item.code == CONTROLLER_DEAD);
        Ok::<_, Failure>(Inside { has_deletions, needs_drain, items, next })
    };
    let unread = |failure: Failure| {
        NextStep::new(
            format!(
                "Its Kubernetes objects were not read: {}. {}",
                failure.cause,
                failure.remedy.trim_end_matches('.')
            ),
            None,
        )
    };
    inside.await.unwrap_or_else(|failure| Inside { next: vec![unread(failure)], ..Inside::default() })
}
