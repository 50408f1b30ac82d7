//! The guard's last word: its reports, what may have caused a failure that AWS had no part in, and a dry run.

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::output::{Output, Sign};
use janitor_core::plan::Naming;
use janitor_core::report::{Destroy, Diagnosis, Item, list_items, step_to_drain};
use janitor_core::target::{Target, TargetSpec};
use janitor_core::text::NextStep;

use super::cluster::WatchedCluster;
use super::followed::Followed;
use super::jobs::GuardJobs;
use super::log::{Guarded, Log};
use super::runs::Options;
use crate::answer::Answer;
use crate::context::Context;
use crate::drain::{self, Kubernetes, look_inside};
use crate::failure::Failure;
use crate::targets::{Asked, remedy_for};
use crate::{explain, preflight};

pub(super) struct Closing<'a> {
    pub context: &'a Context<'a>,
    pub log: &'a Log<'a>,
    pub jobs: &'a GuardJobs<'a>,
    pub followed: &'a Followed<'a>,
    pub kubernetes: &'a dyn Kubernetes,
    /// The sign of the tool that the command's words name.
    pub tool: Option<Sign>,
}

impl Closing<'_> {
    /// Only reads. A failed destroy never ends in silence.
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
            // What the guard knows of a namesake here says nothing about that destroy.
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

    /// What AWS would refuse the deletion of the live clusters and the standing stacks for. That comes before any guess.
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
        steps.iter_mut().for_each(|step| context.flags.complete_step(step));
        Ok(steps.into_iter().unique_by(|step| (step.advice.clone(), step.command.clone())).collect())
    }

    /// The command's own words may show which tool it is, where its output does not.
    fn signs_of(&self, output: &Output) -> BTreeSet<Sign> {
        output.signs.iter().copied().chain(self.tool).collect()
    }

    async fn explain_failure(&self, cluster: &WatchedCluster<'_>, output: &Output) -> Result<(), Failure> {
        let Self { context, log, .. } = self;
        // An error that names its resource leaves nothing to guess at.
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
        inventory.failures.iter().for_each(|error| log.call_failed(error));
        let inside = look_inside(context, self.kubernetes, &cluster.name).await;
        // A command that deleted nothing may have been declined at its prompt, and is then no reason to drain.
        let has_begun = cluster.saw_deletion || inside.has_deletions;
        let drain = step_to_drain(&cluster.name, &context.region);
        let is_of_use = |step: &NextStep| inside.items.is_empty() && (has_begun || *step != drain);
        let mut last = steps.pop_if(|step| step.command.is_some()).filter(is_of_use);
        if has_begun && inside.needs_drain {
            last = Some(drain.clone());
        }
        steps.iter_mut().chain(&mut last).for_each(|step| context.flags.complete_step(step));
        log.diagnose(steps);
        log.name_hangs(inside.items);
        log.diagnose(inside.next.into_iter().chain(last).collect());
        Ok(())
    }
}

/// Nobody has said that these subnets are being deleted, and the command may have failed on something else.
async fn list_possible_causes(context: &Context<'_>, vpc: &str, log: &Log<'_>) -> Result<(), Failure> {
    let (report, inventory) = context
        .look(|inventory| {
            let subnets = inventory.subjects.subnets_in.get(vpc).ok().filter(|it| !it.is_empty())?;
            let target = Target::Resources { vpc: vpc.into(), ids: subnets.iter().map(|it| it.id.clone()).collect() };
            Some(explain::report(inventory, &target, &context.settings, Naming::ByName))
        })
        .await?;
    inventory.failures.iter().for_each(|error| log.call_failed(error));
    let Some(report) = report.filter(|it| !it.items.is_empty()).map(|it| context.flags.complete(it)) else {
        return Ok(());
    };
    log.say(&format!("if the command failed on {vpc} or its subnets, these are possible causes:"));
    log.console.tell(&list_items(&report.items, log.console.layout()));
    log.diagnose(report.next.last().filter(|it| it.command.is_some()).cloned().into_iter().collect());
    log.keep_report(report);
    Ok(())
}

/// Says what the guard would drain and clear. It runs nothing, and changes nothing.
pub async fn dry_run(context: &Context<'_>, options: &Options<'_>, log: &Log<'_>) -> Guarded {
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
    let (lives, _) = context.look_fully(|inventory| matches!(inventory.cluster(cluster.name()), Ok(Some(_)))).await?;
    if !lives {
        let saved = explain::read(context, &Asked::One(cluster.clone())).await?;
        console.tell(&explain::explain(&saved, &context.flags, false)?.text(layout));
        return Ok(());
    }
    if options.drain.as_ref().is_some_and(|drain| drain.grounds_for(context, cluster, log).is_some()) {
        log.say(&format!("before the command, the guard would drain cluster {}", cluster.name()));
        let shown = drain::dry_run(context, options.kubernetes, cluster, console).await;
        shown.map_or_else(|failure| log.fault(failure), |drained| log.keep_drain(drained));
    }
    console.tell(&preflight::run(context, options.kubernetes, cluster).await?.text(layout));
    Ok(())
}

pub fn close_dry_run(fault: Option<Failure>, log: &Log<'_>) -> Guarded {
    fault.into_iter().for_each(|it| log.fault(it));
    log.say("this was a dry run: the command was not run, and nothing was changed");
    log.close(0, 0)
}
