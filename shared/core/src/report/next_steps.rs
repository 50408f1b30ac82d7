//! The steps at the end of a report, which concern the whole job.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::advice::Advisor;
use super::compose::{CloseReason, Closing};
use super::diagnosis::step_for_role;
use super::{Destroy, Diagnosis, Item, Outcome, Report, command_of_eksctl};
use crate::cluster::{Clusters, Evidence, Life};
use crate::inventory::Inventory;
use crate::model::resource_type::VPC;
use crate::model::{ClusterName, ClusterNameBuf, ROLLBACK_FAILED, StackId, name_of};
use crate::output::Sign;
use crate::plan::{self, Detail, Finding, KeepReason, Kind, Naming, Phase, Plan, Verdict, Veto, WaitReason};
use crate::recognise::{self, OwningCluster};
use crate::target::Target;
use crate::text::{Command, NextStep};

/// How alike two names must be, from 0 to 1, for one to be suggested in place of the other.
const NEAR: f64 = 0.6;

impl Closing<'_> {
    /// The report's closing steps. There are none for a teardown that ended well.
    pub(super) fn next_steps(&self, plan: &Plan, report: &Report, advisor: Advisor<'_>) -> Vec<NextStep> {
        let inventory = advisor.inventory;
        if self.finds_no_trace(plan, report, inventory) {
            return vec![self.near_names(inventory)];
        }
        if let Some(name) =
            self.target.cluster().filter(|_| report.outcome == Outcome::Refused && plan.is_from_operator)
        {
            let advice = "It is still up and billed. If its destroy failed, the cause may be inside Kubernetes. To see what would block it";
            let preflight = NextStep::new(advice, self.target.command("preflight", &inventory.region));
            let diagnosis = Diagnosis::before_destroy(inventory);
            let causes = diagnosis.causes(name).unwrap_or_default();
            return itertools::chain!(causes.iter().filter_map(Item::as_step), diagnosis.steps(name), [preflight])
                .collect();
        }
        let mut steps = self.other_leftovers(plan, advisor);
        if plan.findings.iter().any(|it| matches!(it.verdict, Verdict::Wait(WaitReason::Unchecked(_)))) {
            let caveat = "The saved inventory does not show every veto, so `fix` may keep some of these";
            steps.push(NextStep::new(caveat, None));
        }
        steps.extend(self.state_of_cluster(plan, inventory));
        let retaining = self.leave_failures_behind(plan, advisor);
        let last = self
            .for_failed_part(plan, advisor)
            .unwrap_or_else(|| Vec::from_iter(self.for_outcome(plan, report, advisor)));
        steps.extend(self.for_missing_role(plan, report, inventory));
        steps.extend(last.into_iter().chain(retaining));
        // Readers and scripts take the last step as the one that ends the matter. So the last step that has a command
        // is moved behind any remarks.
        if let Some(position) = steps.iter().rposition(|it| it.command.is_some()) {
            steps[position..].rotate_left(1);
        }
        steps
    }

    /// The steps for a person who asked about a cluster, if the trouble is in the cluster's stack, in a nodegroup, or
    /// inside Kubernetes.
    fn for_failed_part(&self, plan: &Plan, advisor: Advisor<'_>) -> Option<Vec<NextStep>> {
        let (name, inventory) = (self.target.cluster()?, advisor.inventory);
        if !plan.is_from_operator
            || inventory.cluster(name).ok()?.is_none_or(|cluster| cluster.is_ending())
            || !plan.memory.vpcs.is_empty()
        {
            let stack = self.failed_stack(plan, inventory)?;
            let advice = format!("Its stack {} has failed to delete. To finish that", stack.name);
            let fix = self.fix_with_flags(plan, advisor, &Target::Stack { id: stack.id.clone() }).1;
            return Some(vec![NextStep::new(advice, fix)]);
        }
        let signs = &advisor.settings.stated.signs;
        if plan.findings.iter().any(|it| it.verdict == Verdict::Keep(KeepReason::ClusterAlive(name.into()))) {
            return Some(Diagnosis { inventory, destroy: Destroy::FailedEarlier, signs }.steps(name));
        }
        let advice = format!("Cluster {name} is still up and billed. Once that is dealt with, run the destroy again");
        let failed = plan.findings.iter().find(|it| it.verdict == Verdict::Keep(KeepReason::FailedToDelete));
        Some(match failed.map(|it| advisor.for_kept(&KeepReason::FailedToDelete, &it.thing, &[])) {
            Some(finish) => {
                let advice =
                    format!("Cluster {name} is still up and billed. Its destroy can go on once what failed has gone");
                vec![NextStep { advice, ..finish }]
            }
            None => vec![NextStep::new(
                advice,
                signs.contains(&Sign::Eksctl).then(|| command_of_eksctl(name, &inventory.region)),
            )],
        })
    }

    /// The step for a failed stack whose service role CloudFormation cannot assume.
    fn for_missing_role(&self, plan: &Plan, report: &Report, inventory: &Inventory) -> Option<NextStep> {
        let root = self.tree(inventory).filter(|_| report.still_failed)?.root();
        let is_named = plan.findings.iter().any(|it| it.verdict == Verdict::Keep(KeepReason::ServiceRoleGone));
        let is_missing = is_named || (plan.is_from_operator && inventory.lacks_service_role(root) == Ok(true));
        step_for_role(root, &inventory.region).filter(|_| is_missing)
    }

    /// Returns what must be true for the flags to be right, and the `fix` command with every flag that the findings
    /// call for.
    fn fix_with_flags(&self, plan: &Plan, advisor: Advisor<'_>, target: &Target) -> (Option<String>, Option<Command>) {
        let mut settings = advisor.settings.clone();
        let conditions = plan.findings.iter().filter_map(|finding| match &finding.verdict {
            Verdict::Keep(reason) => advisor.overrule(reason, &finding.thing, &mut settings),
            Verdict::Remove(_) | Verdict::Wait(_) => None,
        });
        let conditions = conditions.unique().join(", and if ");
        (Some(conditions).filter(|it| !it.is_empty()), settings.fix_command(target, &advisor.inventory.region))
    }

    /// The step that clears more for a destroy that goes on to the VPC. A dead cluster's job does not look at the VPC,
    /// or at the groups that people made. Whatever holds those would fail the next destroy.
    fn for_rest_of_destroy(&self, plan: &Plan, advisor: Advisor<'_>) -> Option<NextStep> {
        let settings = advisor.settings.stating(|it| (it.with_vpc, it.with_groups) = (true, true));
        if !plan.is_from_operator || !matches!(self.target, Target::Cluster { .. }) || advisor.settings.stated.with_vpc
        {
            return None;
        }
        let target =
            Target::Cluster { name: self.target.cluster()?.into(), vpcs: plan.memory.vpcs.clone(), named: true };
        let wider = plan::fresh_plan(advisor.inventory, &target, &settings, Naming::ByName).findings.into_iter();
        let more = wider.filter(|it| {
            it.verdict.leads_to_removal() && plan.findings.iter().all(|known| known.thing.id != it.thing.id)
        });
        let more = super::tally(&more.map(|it| super::Item::unadvised(&it)).collect_vec());
        let advice = format!(
            "If its VPC and its own security groups are being destroyed too, more is in their way ({more}). To clear all"
        );
        (!more.is_empty()).then(|| {
            NextStep::new(advice, self.fix_with_flags(plan, Advisor { settings: &settings, ..advisor }, self.target).1)
        })
    }

    fn for_outcome(&self, plan: &Plan, report: &Report, advisor: Advisor<'_>) -> Option<NextStep> {
        let (noun, (conditions, fix)) = (self.target.retriable(), self.fix_with_flags(plan, advisor, self.target));
        let say = |advice: &str, command: Option<Command>| Some(NextStep::new(advice, command));
        let is_rollback = self.tree(advisor.inventory).is_some_and(|tree| tree.root().status == ROLLBACK_FAILED);
        match report.outcome {
            _ if is_rollback => say("The janitor never starts a deletion. Once you have", advisor.fix()),
            _ if plan.retry_is_off && advisor.settings.retry => say(
                "Only eksctl's stacks are retried for you, unless the parameter StackNamePattern names others. Add this one to that for next time. To retry it now",
                fix,
            ),
            _ if plan.retry_is_off => {
                say("Retries are turned off, so delete it again yourself", advisor.delete_again())
            }
            _ if self.only_its_network_is_left(plan) => {
                let settings = advisor.settings.stating(|it| it.being_deleted = true);
                let advice = "Run the destroy again: it deletes these itself. To look for other blockers only";
                say(advice, settings.fix_command(self.target, &report.region))
            }
            Outcome::Planned if self.how == CloseReason::Stopped && plan.phase == Phase::Running => {
                say("Nothing was changed, and its deletion is still running. To go on", advisor.fix())
            }
            Outcome::Planned | Outcome::Resolved
                if conditions.is_none()
                    && self.how != CloseReason::Stopped
                    && let Some(step) = self.for_rest_of_destroy(plan, advisor) =>
            {
                Some(step)
            }
            Outcome::Planned => {
                let retry = match noun {
                    Some(noun) if plan.retry_follows => {
                        format!(" The {noun} would be retried once its way is clear.")
                    }
                    Some(noun) if plan.phase == Phase::Running => format!(" The {noun} is still being deleted."),
                    Some(noun) => format!(" The {noun} would not be retried."),
                    None => String::new(),
                };
                let has_effect = plan.acts() || report.counts.would_remove > 0 || conditions.is_some();
                let when = conditions.map(|it| format!(", if {it}")).unwrap_or_default();
                match fix {
                    Some(fix) if has_effect => say(&format!("Nothing was changed.{retry} To do it{when}"), Some(fix)),
                    Some(fix) if noun.is_some() && plan.has_keeps() => {
                        say(&format!("Nothing was changed.{retry} Once that is dealt with"), Some(fix))
                    }
                    _ => say(format!("Nothing was changed.{retry}").trim_end_matches('.'), None),
                }
            }
            Outcome::GaveUp if self.how == CloseReason::Stopped && report.counts.kept == 0 => {
                say("To go on", advisor.fix())
            }
            Outcome::GaveUp if plan.findings.is_empty() && plan.phase == Phase::Running => {
                say("Its deletion is still running, and nothing was found in its way", None)
            }
            Outcome::GaveUp if plan.findings.is_empty() && self.was_refused => {
                let advice = "Something that this account cannot list holds it. If it is shared, ask the accounts that it is shared with";
                say(advice, Some(Command::aws("ram list-resources", &report.region).flag("resource-owner", "SELF")))
            }
            Outcome::Blocked | Outcome::GaveUp => {
                let again = if report.counts.retried > 0 { " again" } else { "" };
                let retry = noun.map(|it| format!("The {it} was not retried{again}. ")).unwrap_or_default();
                match fix {
                    Some(_) if plan.findings.iter().any(is_beyond_fix) => None,
                    Some(fix) if let Some(conditions) = conditions => {
                        say(&format!("{retry}If {conditions}"), Some(fix))
                    }
                    Some(fix) => say(&format!("{retry}Once that is dealt with"), Some(fix)),
                    None => say("Once that is dealt with, run the destroy again", None),
                }
            }
            Outcome::Resolved if plan.phase != Phase::Stopped => None,
            Outcome::Resolved if self.target.is_network() && (self.was_refused || plan.is_from_operator) => {
                match self.target {
                    Target::Resources { .. } => say("The way is clear: run the destroy again", None),
                    _ => say(
                        &format!("The {} is free and still exists: run the destroy again", self.target.title()),
                        None,
                    ),
                }
            }
            Outcome::Resolved
                if plan.is_from_operator
                    && matches!(self.target, Target::Cluster { .. })
                    && report.counts.removed > 0 =>
            {
                say("If a destroy failed on these, run the destroy again", None)
            }
            Outcome::Resolved | Outcome::Refused => None,
        }
    }

    /// Says whether the stack's cluster is still running, as it is when the stack's deletion stopped before reaching
    /// it.
    fn state_of_cluster(&self, plan: &Plan, inventory: &Inventory) -> Vec<NextStep> {
        let has_failed = plan.memory.retries > 0 || plan.phase == Phase::Stopped;
        let Some(tree) = self.tree(inventory).filter(|_| has_failed) else { return Vec::new() };
        // If somebody has put a veto on one nodegroup's stack, suggesting the deletion of the whole cluster would be
        // bad advice.
        let is_vetoed = plan.findings.iter().any(|finding| {
            matches!(finding.thing.kind, Kind::Stack | Kind::Cluster)
                && matches!(finding.verdict, Verdict::Keep(KeepReason::Veto(_)))
        });
        let is_eksctls_nodegroup = recognise::is_eksctl_nodegroup(&tree.root().tags) && !is_vetoed;
        let is_stuck = plan.phase == Phase::Stopped && (plan.has_keeps() || plan.retry_is_off);
        let clusters = tree.clusters().into_iter().filter(|_| is_eksctls_nodegroup || is_stuck);
        let steps = clusters.filter_map(|name| match inventory.cluster(name).ok()? {
            Some(cluster) if cluster.is_ending() => None,
            Some(cluster) if cluster.created_at.zip(tree.root().deletion_began).is_some_and(|(created_at, began)| created_at > began) => {
                is_stuck.then(|| NextStep::new(format!("This stack's cluster is gone. A newer one is now called {name}"), None))
            }
            // The janitor cannot tell a whole teardown that stopped at this stack from the deletion of just this
            // nodegroup, so the advice is conditional.
            Some(_) if is_eksctls_nodegroup => Some(NextStep::new(
                format!("eksctl stopped at this stack, so cluster {name} is still up and billed. If all of it was meant to go"),
                Some(command_of_eksctl(name, &inventory.region)),
            )),
            Some(_) => Some(NextStep::new(format!("Cluster {name} is still up and billed"), None)),
            None => is_stuck.then(|| NextStep::new(format!("Cluster {name} is gone"), None)),
        });
        steps.collect()
    }

    /// The commands that delete a stack while retaining the resources that failed. The janitor never does that itself,
    /// but a person may. Each nested stack needs a call of its own.
    fn leave_failures_behind(&self, plan: &Plan, advisor: Advisor<'_>) -> Vec<NextStep> {
        let is_vetoed = plan.findings.iter().any(|finding| {
            finding.thing.kind == Kind::Stack
                && matches!(
                    finding.verdict,
                    Verdict::Keep(KeepReason::Veto(Veto::KeepTag) | KeepReason::RollbackFailed)
                )
        });
        let failed = plan.findings.iter().filter(|_| !is_vetoed).filter_map(|finding| {
            match (&finding.verdict, &finding.thing.detail) {
                (Verdict::Keep(KeepReason::FailedOtherwise(_)), Detail::StackResource { stack, logical_id, .. }) => {
                    Some((stack, logical_id.as_str()))
                }
                (Verdict::Keep(KeepReason::Veto(Veto::OwnRoleDenied { stack, resource, .. })), _)
                    if self.target.retriable().is_some() =>
                {
                    Some((stack, resource.as_str()))
                }
                _ => None,
            }
        });
        let is_root = |stack: &StackId| matches!(self.target, Target::Stack { id } if id == stack);
        let by_stack = failed
            .unique()
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(stack, _)| (is_root(stack), *stack))
            .collect_vec();
        let needs_root_deleted = by_stack.last().is_some_and(|(stack, _)| !is_root(stack));
        let steps = by_stack.into_iter().map(|(stack, logical_ids)| {
            let advice =
                format!("To leave {} behind, and delete the rest of {}", logical_ids.join(" and "), name_of(stack));
            NextStep::new(advice, Some(advisor.delete_retaining(stack, logical_ids)))
        });
        steps
            .chain(needs_root_deleted.then(|| NextStep::new("Then delete its root again", advisor.delete_again())))
            .collect()
    }

    /// The steps for what else a dead cluster has left in the VPC, which would block the VPC's deletion later.
    fn other_leftovers(&self, plan: &Plan, advisor: Advisor<'_>) -> Vec<NextStep> {
        let inventory = advisor.inventory;
        let is_whole_vpc = self.tree(inventory).is_some_and(|tree| tree.resources().any(|it| it.kind == VPC));
        if self.target.cluster().is_some()
            || matches!(self.target, Target::Vpc { .. } | Target::Resources { .. })
            || is_whole_vpc
        {
            return Vec::new();
        }
        let listed: BTreeSet<&str> = plan.findings.iter().map(|it| it.thing.id.as_str()).collect();
        let mut steps = Vec::new();
        for vpc in &plan.memory.vpcs {
            let groups = inventory.candidates.groups_in.get(vpc).into_iter().flatten();
            let left = groups.filter(|it| recognise::of_group(it).is_of_cluster() && !listed.contains(it.id.as_str()));
            let names = left.filter_map(|it| OwningCluster::of(&it.tags).cluster().map(ClusterName::to_owned));
            let met = plan.memory.dead_clusters.iter().filter(|_| self.target.is_network());
            for name in names.chain(met.cloned()).unique() {
                // If only this job's records show that the cluster is dead, the printed command needs
                // `--cluster-is-gone`.
                let must_be_stated = match Clusters::of(inventory).life(&name, Some(vpc)) {
                    Ok(Life::Dead(evidence)) => evidence != Evidence::EksGroup && !plan.is_from_operator,
                    Ok(Life::Unproven) if plan.memory.dead_clusters.contains(&name) => true,
                    _ => continue,
                };
                if inventory.records.clusters_in.get(vpc).is_ok_and(|it| it.open_job_of(&name).is_some())
                    || inventory.cluster(&name) != Ok(None)
                {
                    continue;
                }
                let settings = advisor.settings.stating(|stated| {
                    stated.gone = must_be_stated.then(|| name.clone()).into_iter().collect();
                    stated.in_vpc = must_be_stated.then(|| vpc.clone());
                });
                let advice = format!(
                    "Cluster {name} is gone, and what else it left could block the VPC's deletion. To clear that"
                );
                steps.push(NextStep::new(
                    advice,
                    settings.fix_command(&Target::named_cluster(&name), &inventory.region),
                ));
            }
        }
        steps
    }

    /// Suggests names like the one that was asked for, from live clusters and from the tags of leftovers.
    fn near_names(&self, inventory: &Inventory) -> NextStep {
        let asked = self.target.cluster().unwrap_or_default().to_lowercase();
        let living = inventory.owners.cluster_names.get(&()).into_iter().flatten().cloned();
        let likeness = |name: &ClusterNameBuf| {
            let name = name.to_lowercase();
            let is_part = name.contains(&asked) || asked.contains(&name);
            strsim::normalized_damerau_levenshtein(&asked, &name).max(if is_part { NEAR } else { 0.0 })
        };
        let near = living.chain(plan::traces(inventory).into_keys()).unique().filter(|name| likeness(name) >= NEAR);
        let near = near.sorted_by(|a, b| likeness(b).total_cmp(&likeness(a))).take(5).join(", ");
        let check = match near.as_str() {
            "" => "Check the name, the region and the profile".to_owned(),
            near => format!("Names near it: {near}. Otherwise check the region and the profile"),
        };
        NextStep::new(
            format!("{check}. To scan every region"),
            Some(Command::new("eks-janitor scan").switch("all-regions").flag("region", &inventory.region)),
        )
    }
}

/// Whether running `fix` again would only end the same way, so that the finding's own step must be the last word.
fn is_beyond_fix(finding: &Finding) -> bool {
    match &finding.verdict {
        // A cluster's keep tag went with the cluster. A printed `fix` might be run without the record of that tag, so
        // none is offered.
        Verdict::Keep(KeepReason::Veto(Veto::KeepTag)) => finding.thing.kind == Kind::Cluster,
        Verdict::Keep(
            KeepReason::FailedOtherwise(_)
            | KeepReason::MayContainData
            | KeepReason::ServiceRoleGone
            | KeepReason::RolledBack(_)
            | KeepReason::Veto(Veto::OwnRoleDenied { .. }),
        ) => true,
        _ => false,
    }
}
