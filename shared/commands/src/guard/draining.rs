//! `guard --drain`: the drain before the command, and the lifting of its fence if the cluster is still up afterwards.

use std::cell::RefCell;
use std::ffi::OsString;

use chrono::TimeDelta;
use janitor_core::target::TargetSpec;

use super::log::Log;
use super::wrapped::{Wrapped, interrupted};
use crate::console::Stop;
use crate::context::Context;
use crate::drain::{self, ClusterAddress, Grounds, Kubernetes, USUAL_TIMEOUT, command_to_lift};
use crate::failure::Failure;

pub struct Draining<'a> {
    /// If the command gives no grounds for a drain, the error says why.
    pub grounds: Result<Grounds, String>,
    /// The command that applies the plan which `guard` saved before the drain. `None` unless the person has approved a
    /// destroy.
    pub apply_saved_plan: Option<&'a [OsString]>,
    /// The clusters whose drain got a permit, and so may have a fence.
    pub begun: RefCell<Vec<TargetSpec>>,
}

impl Draining<'_> {
    /// The grounds for draining this cluster. If there are none, says why.
    pub(super) fn grounds_for(&self, context: &Context<'_>, cluster: &TargetSpec, log: &Log<'_>) -> Option<&Grounds> {
        let address = ClusterAddress::here(context, cluster.cluster_name());
        let grounds = self.grounds.as_ref().map_err(String::clone).and_then(|it| it.cover(&address).map(|()| it));
        grounds.map_err(|cause| log.say(&format!("cluster {} is not drained: {cause}", cluster.name()))).ok()
    }

    /// Drains the cluster, and returns whether anything in it was changed. A failure here never stops the command from
    /// running.
    pub(super) async fn drain(
        &self,
        context: &Context<'_>,
        kubernetes: &dyn Kubernetes,
        cluster: &TargetSpec,
        timeout: TimeDelta,
        command: &dyn Wrapped,
        log: &Log<'_>,
    ) -> bool {
        let Some(grounds) = self.grounds_for(context, cluster, log) else { return false };
        let (stop, on_permit) = (&Stop::default(), &|| self.begun.borrow_mut().push(cluster.clone()));
        let options = drain::Options { grounds, timeout: timeout.min(USUAL_TIMEOUT), stop, on_permit };
        let stopping = async {
            interrupted(command).await;
            stop.ask();
            std::future::pending().await
        };
        let drained = tokio::select! {
            biased;
            never = stopping => never,
            drained = drain::run(context, kubernetes, cluster, options, log.console) => drained,
        };
        match drained {
            Ok(drained) => {
                let has_changed = drained.has_changed();
                log.store_drain(drained);
                has_changed
            }
            Err(failure) => {
                log.fault(failure);
                log.say(&format!("cluster {} is not drained, and the command runs all the same", cluster.name()));
                false
            }
        }
    }
}

pub(super) async fn lift(context: &Context<'_>, kubernetes: &dyn Kubernetes, cluster: &TargetSpec, log: &Log<'_>) {
    if context.cloud().cluster(cluster.cluster_name()).await.is_ok_and(|found| found.is_none_or(|it| it.is_ending())) {
        return;
    }
    match drain::lift(context, kubernetes, cluster).await {
        Ok(lifted) => log.store_drain(lifted),
        Err(failure) => log.fault(still_fenced(context, cluster, &failure.cause)),
    }
}

pub(super) fn still_fenced(context: &Context<'_>, cluster: &TargetSpec, cause: &str) -> Failure {
    let lift = context.flags.command(&command_to_lift(cluster.cluster_name(), &context.region).to_string());
    Failure::new(
        format!("cluster {} may be out of service, with its fence still up: {cause}", cluster.name()),
        format!("If the cluster is to stay, run `{lift}`."),
    )
}
