//! Live clusters whose deletion was begun and given up. Each still pays for its control plane.

use itertools::Itertools;

use super::row::{Row, State};
use super::stuck::root_stacks;
use crate::inventory::Inventory;
use crate::model::{Cluster, ClusterName, DELETE_COMPLETE, DELETE_FAILED, Instance, name_of};
use crate::plan::Kind;
use crate::prices;
use crate::recognise::{self, OwningCluster};
use crate::report::{Item, Report, command_of_eksctl};
use crate::target::Target;
use crate::text::{Command, NextStep, Wording};
use crate::tree::Tree;

pub(super) fn rows(inventory: &Inventory) -> Vec<Row> {
    let names = inventory.owners.cluster_names.get(&()).into_iter().flatten();
    let clusters = names.filter_map(|name| inventory.cluster(name).ok()?).filter(|it| it.status == "ACTIVE");
    let abandoned = clusters.filter(|it| !it.tags.say_keep());
    abandoned.filter_map(|cluster| Some(row(inventory, cluster, evidence(inventory, cluster)?))).collect()
}

/// The deletion of one nodegroup looks like the start of a teardown, so that counts only if no other is left.
fn evidence(inventory: &Inventory, cluster: &Cluster) -> Option<String> {
    let name = &*cluster.name;
    let mut failed_stacks = root_stacks(inventory).filter(|it| it.status == DELETE_FAILED);
    let holds_it = |tree: Tree<'_>| tree.resources().any(|it| it.is_cluster() && it.id == name && it.remains());
    if let Some(stack) = failed_stacks.find(|it| Tree::read(inventory, it).is_ok_and(holds_it)) {
        return Some(format!("its stack {} failed to delete before it came to the cluster", stack.name));
    }

    let stacks = root_stacks(inventory).filter(|it| recognise::eksctl_cluster(&it.tags) == Some(name));
    let stacks = stacks.filter(|it| recognise::is_eksctl_nodegroup(&it.tags)).collect_vec();
    let nodegroups = inventory.nodegroups_of(name).ok()?;
    let has_only_failures =
        nodegroups.iter().all(|it| it.failed_to_delete()) && stacks.iter().all(|it| it.status == DELETE_FAILED);
    if !has_only_failures {
        return None;
    }
    let instances = inventory.owners.instances_in.get(&None).ok()?.iter();
    let mut nodes = instances.filter(|it| it.is_alive() && OwningCluster::of(&it.tags).mentions(name));
    let evidence = if stacks.is_empty() && nodegroups.is_empty() {
        (nodes.next().is_none() && eksctl_deleted_a_nodegroup(inventory, name))
            .then_some("eksctl deleted its last nodegroup, and it has no node")
    } else {
        // Auto Mode needs no nodegroup.
        (!nodes.any(|it: &Instance| it.operator.is_some())).then_some("it has no nodegroup but those that failed")
    }?;
    inventory.owners.fargate_profile_names.get(name).ok()?.is_empty().then(|| evidence.into())
}

/// A deleted stack is listed without its tags, so here the name must do.
fn eksctl_deleted_a_nodegroup(inventory: &Inventory, name: &ClusterName) -> bool {
    let prefix = format!("eksctl-{name}-nodegroup-");
    let mut stacks = inventory.subjects.stack_summaries.get(&()).into_iter().flatten();
    is_eksctls(inventory, name) && stacks.any(|it| it.status == DELETE_COMPLETE && name_of(&it.id).starts_with(&prefix))
}

fn is_eksctls(inventory: &Inventory, name: &ClusterName) -> bool {
    root_stacks(inventory).any(|it| recognise::eksctl_cluster(&it.tags) == Some(name))
}

fn row(inventory: &Inventory, cluster: &Cluster, evidence: String) -> Row {
    let (name, region) = (&cluster.name, &inventory.region);
    // It is alive, so the command only looks. Whether it goes is for its owner to say.
    let command = Command::new("eks-janitor preflight").flag("cluster", name).flag("region", region);
    let delete = is_eksctls(inventory, name).then(|| command_of_eksctl(name, region));
    let next = match delete {
        Some(_) => NextStep::new("If all of it was meant to go", delete),
        None => NextStep::new("If all of it was meant to go, run its deletion again", None),
    };
    let item = Item::kept(Kind::Cluster, name, "EKS cluster", Wording { code: "abandoned", text: evidence }, next);
    let item = Item { cluster: Some(name.clone()), monthly_usd: Some(prices::CONTROL_PLANE), ..item };
    let target = Target::Cluster { name: name.clone(), vpcs: cluster.vpc.iter().cloned().collect(), named: false };
    let report = Report::of_items(&target, inventory, "its deletion was probably abandoned", vec![item]);
    let its_stacks = root_stacks(inventory)
        .filter(|it| recognise::eksctl_cluster(&it.tags) == Some(name) || cluster.tags.stack() == Some(&it.id));
    let last_active_at = its_stacks.filter_map(|it| it.deletion_began).max();
    Row { last_active_at, ..Row::new(Some(name.clone()), State::Abandoned, Some(command), report) }
}
