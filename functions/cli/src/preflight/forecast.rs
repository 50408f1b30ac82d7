//! Asks the planner about the account as a teardown would leave it, and words the answers for a cluster that lives.

use itertools::Itertools;
use janitor_core::inventory::{Inventory, Known};
use janitor_core::makers::{self, Owner};
use janitor_core::model::resource_type;
use janitor_core::plan::{Finding, Kind, NextStep, Proof, Refusal, Verdict};
use janitor_core::report::{Item, LeftVolume, Status};
use janitor_core::settings::Settings;
use janitor_core::target::Target;

use super::teardown::Teardown;
use crate::account::first_plan;

pub fn items(now: &Inventory, teardown: &Teardown, with_vpc: bool, settings: &Settings) -> Known<Vec<Item>> {
    let (groups, then) = (now.candidates.groups_in.get(&teardown.vpc), teardown.aftermath(now));
    let (groups, then) = (groups?, then?);
    let mut targets = match teardown.stacks.first() {
        Some(stack) => vec![Target::Stack { id: stack.id.clone() }],
        None => {
            let own = groups.iter().filter(|group| teardown.deletes_group(group));
            own.map(|group| Target::SecurityGroup { id: group.id.clone() }).collect()
        }
    };
    targets.push(Target::DeletedCluster(teardown.deletion()));
    if with_vpc && !teardown.has(resource_type::VPC, &teardown.vpc) {
        targets.push(Target::Vpc { id: teardown.vpc.clone() });
    }

    let mut found = Vec::new();
    for target in &targets {
        let findings = first_plan(&then, target, settings).findings.into_iter();
        let wanted = findings.filter(|it| !matches!(target, Target::Vpc { .. }) || !is_part_of_network(it));
        found.extend(wanted.map(|finding| foretold(&finding, target, &now.region)));
    }
    // EKS deletes its own group if nothing holds it.
    let own_group = groups.iter().find(|group| makers::eks_cluster_of(group) == Some(&teardown.cluster.name));
    if let Some(group) = own_group.filter(|group| found.iter().all(|item| !item.holds.contains(&group.id))) {
        found.retain(|item| item.id != group.id);
    }
    Ok(refusals(teardown).into_iter().chain(found).unique_by(|item| (item.kind, item.id.clone())).collect())
}

/// Those that are attached now too: nothing deletes a claim's volume once the cluster is gone.
pub fn volumes(now: &Inventory, cluster: &str) -> Known<Vec<LeftVolume>> {
    let tagged = now.subjects.volumes_of.get(cluster)?.iter().filter(|it| Owner::of(&it.tags).mentions(cluster));
    // A node's root volume has the cluster's tag and no claim, and goes with its node.
    let staying = tagged.filter(|it| !it.attached || makers::volume_claim(&it.tags).is_some());
    let left = staying.map(|it| LeftVolume {
        id: it.id.clone(),
        cluster: cluster.into(),
        size_gib: it.size_gib,
        claim: makers::volume_claim(&it.tags).map(str::to_owned),
    });
    Ok(left.collect())
}

/// What the tool that deletes a VPC has most likely made, and so deletes first.
fn is_part_of_network(finding: &Finding) -> bool {
    match (&finding.verdict, finding.thing.kind) {
        (Verdict::Keep(Refusal::NeverRemoved), Kind::Other | Kind::Endpoint) => true,
        (Verdict::Keep(Refusal::NotFromKubernetes | Refusal::StackOwned(_)), Kind::SecurityGroup) => true,
        (Verdict::Keep(Refusal::ServiceOwned(owner)), _) => owner.contains("NAT gateway"),
        _ => false,
    }
}

/// The planner speaks of a cluster that is gone. Its proofs are not true yet, and some of its advice would do harm.
fn foretold(finding: &Finding, target: &Target, region: &str) -> Item {
    let mut item = Item::found(finding, target, region);
    match &finding.verdict {
        Verdict::Remove(removal) if matches!(removal.proof(), Proof::NamesEmptyGroup(_)) => {
            item.reason = format!("it names {}", item.holds.first().map_or("a group that goes", String::as_str));
        }
        verdict if verdict.leads_to_removal() => item.reason.clear(),
        Verdict::Keep(Refusal::OrphanNode(_)) => {
            item.reason = "it would outlive the cluster".into();
            item.next = Some(NextStep::new("Delete Karpenter's NodePools while the cluster still runs", None));
        }
        Verdict::Keep(Refusal::HealthyTarget(id)) => {
            item.reason = format!("its target {id} would still be healthy");
            item.next = Some(NextStep::new("Delete its Service or Ingress while the cluster still runs", None));
        }
        Verdict::Keep(Refusal::Vetoed(by)) => item.reason = format!("nothing is removed on behalf of {by}"),
        Verdict::Keep(Refusal::ClusterUnproven(_) | Refusal::Unowned) => {
            item.next = Some(NextStep::new("Find out whose it is, and remove it by hand if nobody needs it", None));
        }
        _ => {}
    }
    item
}

/// What makes AWS refuse the deletion at once, before anything can be left behind.
fn refusals(teardown: &Teardown) -> Vec<Item> {
    let item = |kind, id: &str, what: &str, code: &str, reason: &str, advice: &str| Item {
        id: id.into(),
        kind,
        what: what.into(),
        status: Status::Kept,
        code: code.into(),
        reason: reason.into(),
        cluster: Some(teardown.cluster.name.clone()),
        under: None,
        holds: Vec::new(),
        interfaces: Vec::new(),
        follows: false,
        next: Some(NextStep::new(advice, None)),
        restore: None,
    };
    let protected = |kind, id: &str, what| {
        let wording = Refusal::Protected.wording();
        item(kind, id, what, wording.code, &wording.text, "Somebody meant it to stay. If it may go, turn that off")
    };
    let mut items = Vec::new();
    if teardown.cluster.protected {
        items.push(protected(Kind::Cluster, &teardown.cluster.name, "EKS cluster"));
    }
    // eksctl lifts its stacks' protection and deletes every nodegroup. CloudFormation does neither.
    if let Some(stack) = teardown.stacks.first().filter(|_| !teardown.is_by_eksctl()) {
        items.extend(stack.protected.then(|| protected(Kind::Stack, &stack.name, "stack")));
        let ids = teardown.nodegroups.iter().filter(|it| !it.is_ending()).map(|it| it.id.to_string());
        items.extend(ids.filter(|id| !teardown.has(resource_type::NODEGROUP, id)).map(|id| {
            let reason = "the cluster's stack does not hold it, and EKS deletes no cluster that has one";
            item(Kind::Nodegroup, &id, "nodegroup", "nodegroup-alive", reason, "Delete it, or its own stack, first")
        }));
    }
    items
}
