//! Asks the planner about the account as a teardown would leave it, and words the answers for a cluster that lives.

use itertools::Itertools;

use super::teardown::{Teardown, begin_network};
use crate::inventory::{Inventory, Known};
use crate::model::{ClusterName, DELETE_IN_PROGRESS, StackId, resource_type};
use crate::plan::{Finding, Hindrance, KeepReason, Kind, Naming, Plan, Proof, Verdict, Veto, fresh_plan};
use crate::recognise;
use crate::report::{Advisor, Diagnosis, Item};
use crate::settings::Settings;
use crate::target::Target;
use crate::text::NextStep;
use crate::tree::Tree;

pub(super) fn items(now: &Inventory, teardown: &Teardown, with_vpc: bool, settings: &Settings) -> Known<Vec<Item>> {
    let (groups, then) = (now.candidates.groups_in.get(&teardown.vpc), teardown.aftermath(now));
    let (groups, then) = (groups?, then?);
    let with_vpc = with_vpc && !teardown.has(resource_type::VPC, &teardown.vpc);
    // With no stack to say what goes, the cluster's job is planned as `fix --with-groups` would plan it.
    let settings = &settings.stating(|it| (it.with_vpc, it.with_groups) = (with_vpc, teardown.stacks.is_empty()));
    let targets = [
        teardown.stacks.first().map(|stack| Target::Stack { id: stack.id.clone() }),
        Some(Target::DeletedCluster(teardown.record(now.read_at))),
        // No flag dooms a VPC that has another cluster or a stack, but what holds it is still to be named.
        with_vpc.then(|| Target::Vpc { id: teardown.vpc.clone() }),
    ];

    let mut found = Vec::new();
    for target in targets.iter().flatten() {
        let plan = fresh_plan(&then, target, settings, Naming::ByName);
        let wanted = plan.findings.iter().filter(|it| !matches!(target, Target::Vpc { .. }) || !goes_with_network(it));
        found.extend(wanted.map(|finding| foretold(finding, &plan, target, &then)));
    }
    // EKS deletes its own group if nothing holds it.
    let own_group = groups.iter().find(|group| recognise::eks_cluster_of(group) == Some(&teardown.cluster.name));
    if let Some(group) = own_group.filter(|group| found.iter().all(|item| !item.holds.contains(&group.id))) {
        found.retain(|item| item.id != group.id);
    }
    Ok(hindrances(now, teardown)?.into_iter().chain(found).unique_by(|item| (item.kind, item.id.clone())).collect())
}

/// What holds those parts of a stack's network that its deletion has not come to.
pub(super) fn of_rest_of_stack(now: &Inventory, id: &StackId, settings: &Settings) -> Known<Vec<Item>> {
    let Some(root) = now.subjects.stack.get(id)?.as_ref().filter(|it| it.is_being_deleted()) else {
        return Ok(Vec::new());
    };
    let (tree, mut then, target) = (Tree::read(now, root)?, now.clone(), Target::Stack { id: id.into() });
    begin_network(&mut then, |it| tree.will_delete_named(&it.kind, &it.id));
    then.subjects
        .stack
        .insert(id.into(), Ok(Some(crate::model::Stack { status: DELETE_IN_PROGRESS.into(), ..root.clone() })));
    Ok(fresh_plan(&then, &target, settings, Naming::ByScan).findings.iter().map(Item::unadvised).collect())
}

/// A VPC's endpoints are made by the tool that made it too, but for GuardDuty's, which has a verdict of its own.
fn goes_with_network(finding: &Finding) -> bool {
    let is_peoples_endpoint =
        finding.thing.kind == Kind::Endpoint && finding.verdict == Verdict::Keep(KeepReason::NeverRemoved);
    is_peoples_endpoint
        || (finding.thing.is_part_of_network() && finding.verdict != Verdict::Keep(Veto::KeepTag.into()))
}

/// The planner speaks of a cluster that is gone. Its proofs are not true yet, and some of its advice would do harm.
fn foretold(finding: &Finding, plan: &Plan, target: &Target, then: &Inventory) -> Item {
    let mut item =
        Item::advised(finding, Advisor { target, settings: &plan.as_command, inventory: then }, &plan.memory);
    match &finding.verdict {
        Verdict::Remove(removal) if matches!(removal.proof(), Proof::NamesEmptyGroup(_)) => {
            item.reason = format!("it names {}", item.holds.first().map_or("a group that goes", String::as_str));
        }
        verdict if verdict.leads_to_removal() => item.reason.clear(),
        Verdict::Keep(KeepReason::OrphanNode(_)) => {
            item.reason = "it would outlive the cluster".into();
            item.next = Some(NextStep::new("Delete Karpenter's NodePools while the cluster still runs", None));
        }
        Verdict::Keep(KeepReason::HealthyTarget(id)) => {
            item.reason = format!("its target {id} would still be healthy");
            item.next = Some(NextStep::new("Delete its Service or Ingress while the cluster still runs", None));
        }
        Verdict::Keep(KeepReason::Vetoed(by)) => item.reason = format!("nothing is removed on behalf of {by}"),
        Verdict::Keep(KeepReason::Veto(Veto::OutsidePattern { parameter, .. })) => {
            item.next = Some(NextStep::new(format!("To include it, widen {parameter}"), None));
        }
        Verdict::Keep(KeepReason::ClusterUnproven(_) | KeepReason::Unowned) => {
            item.next = Some(NextStep::new("Find out whose it is, and remove it by hand if nobody needs it", None));
        }
        _ => {}
    }
    item
}

/// What makes AWS refuse the deletion at once, before anything can be left behind.
fn hindrances(now: &Inventory, teardown: &Teardown) -> Known<Vec<Item>> {
    // eksctl deletes every part of its cluster. CloudFormation deletes only those that the stack has.
    let is_by_cloudformation = !teardown.stacks.is_empty() && !teardown.is_by_eksctl();
    let is_in_the_way = |hindrance: &Hindrance<'_>| {
        hindrance.needs_person(now.read_at)
            || match *hindrance {
                Hindrance::Nodegroup(it) => {
                    is_by_cloudformation
                        && !it.is_ending()
                        && !teardown.has(resource_type::NODEGROUP, &it.id.to_string())
                }
                Hindrance::FargateProfile { name, .. } => {
                    is_by_cloudformation && !teardown.has_fargate_profile(ClusterName::new(name))
                }
                Hindrance::Capability { .. } => !teardown.is_by_eksctl(),
                _ => false,
            }
    };
    let (cluster, diagnosis) = (&teardown.cluster.name, Diagnosis::before_destroy(now));
    let hindrances = Hindrance::of_cluster(now, cluster)?.into_iter().filter(is_in_the_way);
    Ok(hindrances.map(|it| Item { cluster: Some(cluster.clone()), ..diagnosis.item(it) }).collect())
}
