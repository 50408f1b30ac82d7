//! What to say when a destroy has failed and AWS refuses nothing. The cause is then most often inside the cluster, which
//! AWS shows only in outline. So all of this is hedged.

use itertools::Itertools;

use crate::inventory::{Inventory, Known};
use crate::model::{Cluster, Instance};
use crate::recognise::{self, Owner};
use crate::settings::Settings;
use crate::text::{Command, NextStep, count, shorten};

const MAX_NAMED: usize = 3;

/// How far anybody has got with destroying the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destroy {
    /// Only what would stop one is said, and never to drain the cluster.
    NotBegun,
    Failed,
    /// eksctl has failed. It keeps no state, so nothing is said of Terraform's.
    FailedInEksctl,
}

/// The last step has the command to run.
pub fn diagnose(inventory: &Inventory, name: &str, destroy: Destroy) -> Vec<NextStep> {
    let cluster = match inventory.cluster(name) {
        Ok(Some(cluster)) if !cluster.is_ending() => cluster,
        Ok(None) if destroy == Destroy::Failed => {
            let advice = format!(
                "Cluster {name} is gone. If the error is that Kubernetes cannot be reached, its objects may be left in \
                 Terraform's state, from which `terraform state rm` takes them. To list that"
            );
            return vec![NextStep::new(advice, Some(Command::new("terraform state list")))];
        }
        _ => return Vec::new(),
    };
    let mut steps = Vec::new();
    if cluster.is_private {
        steps.push(NextStep::new(
            "Its API endpoint is private, so a destroy that runs outside its network cannot reach Kubernetes. Run it \
             from inside, or give eksctl --force under `eks-janitor guard`, which clears the load balancers afterwards",
            None,
        ));
    }
    let stranded = stranded_workloads(inventory, cluster).unwrap_or_default();
    if !stranded.is_empty() {
        let advice = format!(
            "It has no node to run its load balancer controller. So the finalizer of {} probably cannot come off, and \
             holds up the deletion of that object and its namespace",
            stranded.iter().take(MAX_NAMED).join(", ")
        );
        steps.push(NextStep::new(advice, None));
    }
    if destroy != Destroy::NotBegun {
        let hedge = if steps.is_empty() {
            ". The cause may be inside Kubernetes: an object that waits for its finalizer, or an access entry that was \
             deleted before the objects were"
        } else {
            ""
        };
        steps.insert(0, NextStep::new(format!("Cluster {name} is still up and billed{hedge}"), None));
        let preflight = Command::new("eks-janitor preflight").flag("cluster", name).flag("region", &inventory.region);
        steps.push(match stranded.is_empty() {
            true => NextStep::new("To see what would hold up its deletion, inside it too", Some(preflight)),
            false => step_to_drain(name, &inventory.region),
        });
    }
    steps
}

/// What AWS shows, before a destroy begins, that will stop it.
pub fn early_warnings(inventory: &Inventory, name: &str, settings: &Settings) -> Known<Vec<String>> {
    let Some(cluster) = inventory.cluster(name)? else { return Ok(Vec::new()) };
    let mut warnings = Vec::new();
    let instances = inventory.owners.instances_in.get(&cluster.vpc)?.iter();
    let is_orphan_to_be = |node: &&Instance| {
        node.is_alive() && recognise::is_karpenter_node(node) && Owner::of(&node.tags).cluster() == Some(name)
    };
    let nodes = instances.filter(is_orphan_to_be).count();
    if nodes > 0 && !settings.terminate_orphan_nodes {
        warnings.push(format!(
            "cluster {name} has {}. Unless the command deletes Karpenter's NodePools first, its nodes outlive the \
             cluster and hold its subnets and security groups. To have them ended, stop now and add \
             --terminate-orphan-nodes, or --drain",
            count(nodes, "Karpenter node", "Karpenter nodes")
        ));
    }
    Ok(warnings)
}

/// Only for a cluster whose destroy somebody has begun.
pub fn step_to_drain(cluster: &str, region: &str) -> NextStep {
    let drain = Command::new("eks-janitor drain").flag("cluster", cluster).flag("region", region);
    NextStep::new("If the cluster is meant to go, drain it, and then run the destroy again", Some(drain))
}

/// The Services and Ingresses that have a balancer, if nothing is left that could run their controller.
fn stranded_workloads(inventory: &Inventory, cluster: &Cluster) -> Known<Vec<String>> {
    let Some(vpc) = &cluster.vpc else { return Ok(Vec::new()) };
    let balancers = inventory.balancers_in(vpc)?.filter(|it| recognise::needs_controller_pod(&it.tags));
    let its_own = balancers.filter(|it| Owner::of(&it.tags).mentions(&cluster.name));
    let workloads =
        its_own.map(|it| shorten(recognise::workload(&it.tags).unwrap_or(it.name()), 80)).unique().collect_vec();
    if workloads.is_empty() {
        return Ok(workloads);
    }
    let (instances, profiles) =
        (inventory.owners.instances_in.get(&cluster.vpc), inventory.owners.fargate_profile_names.get(&cluster.name));
    let has_nodes = instances?.iter().any(|it| it.is_alive() && Owner::of(&it.tags).mentions(&cluster.name));
    Ok(if has_nodes || !profiles?.is_empty() { Vec::new() } else { workloads })
}
