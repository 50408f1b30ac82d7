//! What `guard` says at the end: its reports, and the likely cause of a failure that no blocker explains.

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::model::VpcId;
use janitor_core::output::{Output, Sign};
use janitor_core::plan::Naming;
use janitor_core::report::{Destroy, Diagnosis, Item, list_items, step_to_drain};
use janitor_core::target::Target;
use janitor_core::text::NextStep;

use super::cluster::WatchedCluster;
use super::followed::Followed;
use super::jobs::GuardJobs;
use super::log::Log;
use crate::context::Context;
use crate::drain::{Kubernetes, look_inside};
use crate::explain;
use crate::failure::Failure;
use crate::targets::remedy_for;

pub(super) struct Closing<'a> {
    pub context: &'a Context<'a>,
    pub log: &'a Log<'a>,
    pub jobs: &'a GuardJobs<'a>,
    pub followed: &'a Followed<'a>,
    pub kubernetes: &'a dyn Kubernetes,
    /// The tool that the command line names, if it is a known one.
    pub tool: Option<Sign>,
}

impl Closing<'_> {
    /// Prints the closing reports, and changes nothing. A failed destroy always gets some explanation.
    pub async fn report(&self, output: &Output, status: i32, has_had_signal: bool) {
        let Self { context, log, jobs, followed, .. } = self;
        let has_failed = status != 0 && !has_had_signal;
        let causes = if has_failed { self.causes(output).await } else { Ok(Vec::new()) };
        let causes = causes.map_err(|failure| log.fault(failure)).unwrap_or_default();
        let named: Vec<_> = output.deleting.iter().chain(&output.failed).collect();
        if !named.is_empty() && !named.iter().any(|spec| followed.has_seen(spec)) && followed.resources.is_empty() {
            if causes.is_empty() {
                let place = format!("account {}, {}", context.account(), context.region);
                log.say(&format!(
                    "the guard saw nothing in {place} of what the command was deleting, such as {}. The command may be \
                     using another account or region: give the guard the same, with --profile and --region",
                    named[0].name()
                ));
            }
            // The destroy seems to be aimed elsewhere. What `guard` found here under the same name says nothing about
            // it, so no all-clear is printed.
            log.print_reports(false, |report| report.has_blockers() || report.counts.removed > 0);
            return log.diagnose(causes);
        }
        log.print_reports(status == 0, |_| true);
        if !has_failed || jobs.is_blocked() {
            return;
        } else if !causes.is_empty() {
            return log.diagnose(causes);
        }
        let clusters: Vec<_> = followed.clusters.iter().filter(|it| it.is_read() && !it.is_reused).collect();
        for cluster in &clusters {
            self.explain_failure(cluster, output).await.unwrap_or_else(|failure| log.fault(failure));
        }
        if clusters.is_empty() && output.failed.is_empty() {
            let remedy = remedy_for(output).unwrap_or_else(|| {
                "If it deletes a cluster without printing that, name the cluster with --cluster. `eks-janitor scan` \
                 lists what is stuck."
                    .into()
            });
            log.say(&format!("the command failed, and its output shows no deletion that AWS refused. {remedy}"));
        }
    }

    /// The reasons for which AWS would refuse to delete the clusters and stacks that still exist. These are reported
    /// before any guess.
    async fn causes(&self, output: &Output) -> Result<Vec<NextStep>, Failure> {
        let (context, signs) = (self.context, &self.signs_of(output));
        if signs.contains(&Sign::Interruption) {
            return Ok(Vec::new());
        }
        let mut steps = context.why_stacks_stand(&output.failed, signs).await?;
        for cluster in self.followed.clusters.iter().filter(|cluster| cluster.is_alive()) {
            let causes =
                |inventory: &_| Diagnosis { inventory, destroy: Destroy::JustFailed, signs }.causes(&cluster.name);
            let causes = context.look(causes).await?.0.unwrap_or_default();
            if !causes.is_empty() {
                steps.push(NextStep::new(format!("Cluster {} is still up and billed", cluster.name), None));
                steps.extend(causes.iter().filter_map(Item::as_step));
            }
        }
        for step in &mut steps {
            context.flags.complete_step(step);
        }
        Ok(steps.into_iter().unique_by(|step| (step.advice.clone(), step.command.clone())).collect())
    }

    /// The signs in the output, and the tool that the command line names in case the output does not show it.
    fn signs_of(&self, output: &Output) -> BTreeSet<Sign> {
        output.signs.iter().copied().chain(self.tool).collect()
    }

    async fn explain_failure(&self, cluster: &WatchedCluster<'_>, output: &Output) -> Result<(), Failure> {
        let Self { context, log, .. } = self;
        // If every error names its resource and the cluster has gone, the reports have already explained the failure.
        if !output.failed.is_empty() && !output.shows(Sign::OtherError) && !cluster.is_alive() {
            return Ok(());
        }
        for vpc in cluster.vacated_vpcs() {
            list_possible_causes(context, &vpc, log).await?;
        }
        let signs = &self.signs_of(output);
        let diagnose =
            |inventory: &_| Diagnosis { inventory, destroy: Destroy::JustFailed, signs }.steps(&cluster.name);
        let (mut steps, inventory) = context.look(diagnose).await?;
        for error in &inventory.failures {
            log.call_failed(error);
        }
        let inside = look_inside(context, self.kubernetes, &cluster.name).await;
        // A command that deleted nothing may have been declined at its prompt. Draining must not be suggested then.
        let has_begun = cluster.saw_deletion || inside.has_deletions;
        let drain = step_to_drain(&cluster.name, &context.region);
        let is_of_use = |step: &NextStep| inside.items.is_empty() && (has_begun || *step != drain);
        let mut last = steps.pop_if(|step| step.command.is_some()).filter(is_of_use);
        if has_begun && inside.needs_drain {
            last = Some(drain.clone());
        }
        for step in steps.iter_mut().chain(&mut last) {
            context.flags.complete_step(step);
        }
        log.diagnose(steps);
        log.name_hangs(inside.items);
        log.diagnose(inside.next.into_iter().chain(last).collect());
        Ok(())
    }
}

/// Lists what holds the subnets of a VPC that a cluster has left. The list is only a hint: nobody has said that these
/// subnets are being deleted, and the command may have failed on something else.
async fn list_possible_causes(context: &Context<'_>, vpc: &VpcId, log: &Log<'_>) -> Result<(), Failure> {
    let (report, inventory) = context
        .look(|inventory| {
            let subnets = inventory.subjects.subnets_in.get(vpc).ok().filter(|it| !it.is_empty())?;
            let target = Target::Resources { vpc: vpc.into(), ids: subnets.iter().map(|it| it.id.clone()).collect() };
            Some(explain::report(inventory, &target, &context.settings, Naming::ByName))
        })
        .await?;
    for error in &inventory.failures {
        log.call_failed(error);
    }
    let Some(report) = report.filter(|it| !it.items.is_empty()).map(|it| context.flags.complete(it)) else {
        return Ok(());
    };
    log.say(&format!("if the command failed on {vpc} or its subnets, these are possible causes:"));
    log.console.tell(&list_items(&report.items, log.console.layout()));
    log.diagnose(report.next.last().filter(|it| it.command.is_some()).cloned().into_iter().collect());
    log.store_report(report);
    Ok(())
}
