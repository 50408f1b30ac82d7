//! Finds the cluster names that appear in a region's tags.

use std::collections::{BTreeMap, BTreeSet};

use crate::inventory::Inventory;
use crate::model::{ClusterNameBuf, Tags, VpcId, VpcIdBuf};
use crate::recognise::{self, InterfaceMaker, OwningCluster};

/// For each cluster name, the VPCs in which something is tagged with that name, whether the cluster lives or not.
pub fn traces(inventory: &Inventory) -> BTreeMap<ClusterNameBuf, BTreeSet<VpcIdBuf>> {
    let (candidates, mut traces) = (&inventory.candidates, BTreeMap::<ClusterNameBuf, BTreeSet<VpcIdBuf>>::new());
    let mut note = |tags: &Tags, vpc: &VpcId| {
        if let Some(name) = OwningCluster::of(tags).cluster().filter(|name| !name.is_empty() && !vpc.is_empty()) {
            traces.entry(name.into()).or_default().insert(vpc.into());
        }
    };
    for group in candidates.cluster_groups.get(&()).into_iter().flatten() {
        note(&group.tags, &group.vpc);
    }
    let balancers = [candidates.classic_balancers_in.get(&None), candidates.v2_balancers_in.get(&None)];
    for balancer in balancers.into_iter().flatten().flatten() {
        note(&balancer.tags, &balancer.vpc);
    }
    for group in candidates.target_groups_in.get(&None).into_iter().flatten() {
        note(&group.tags, &group.vpc);
    }
    let detached = candidates.detached_interfaces.get(&()).into_iter().flatten();
    let leaks = detached.filter(|it| {
        matches!(recognise::of_interface(it), InterfaceMaker::PodNetwork(_)) || recognise::is_nodes_primary(it)
    });
    for interface in leaks {
        note(&interface.tags, &interface.vpc);
    }
    let nodes =
        inventory.owners.instances_in.get(&None).into_iter().flatten().filter(|it| recognise::is_karpenter_node(it));
    for node in nodes {
        note(&node.tags, node.vpc.as_deref().unwrap_or_default());
    }
    traces
}
