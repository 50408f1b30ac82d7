//! What to say about a cluster or a stack whose deletion makes no progress. A cause that AWS shows comes first. If AWS
//! shows none, the cause is most often inside the cluster, where AWS cannot see, so those steps are worded as guesses.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Advisor, Item};
use crate::inventory::{Inventory, Known};
use crate::memory::Memory;
use crate::model::{Cluster, ClusterName, Instance, Stack, name_of};
use crate::output::Sign;
use crate::plan::Hindrance;
use crate::recognise::{self, OwningCluster};
use crate::settings::Settings;
use crate::target::Target;
use crate::text::{Command, NextStep, count, shorten};

const MAX_NAMED: usize = 3;

/// How far anybody has got with destroying the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destroy {
    /// No destroy is known. The person is told only what would stop one, and is never told to drain the cluster.
    NotBegun,
    /// The destroy failed a moment ago, so running it again unchanged would not help.
    JustFailed,
    /// Somebody has given the output of an earlier destroy, whose cause may have gone since.
    FailedEarlier,
}

/// A cluster or a stack whose deletion makes no progress, with what is known about its destroy.
#[derive(Clone, Copy)]
pub struct Diagnosis<'a> {
    pub inventory: &'a Inventory,
    pub destroy: Destroy,
    /// What the destroy's output shows.
    pub signs: &'a BTreeSet<Sign>,
}

impl<'a> Diagnosis<'a> {
    pub fn before_destroy(inventory: &'a Inventory) -> Self {
        static NO_SIGNS: BTreeSet<Sign> = BTreeSet::new();
        Self { inventory, destroy: Destroy::NotBegun, signs: &NO_SIGNS }
    }

    /// The hindrances that the cluster's destroy failed on or, if no destroy has begun, would fail on.
    pub fn causes(self, cluster: &ClusterName) -> Known<Vec<Item>> {
        let (all, now) = (Hindrance::of_cluster(self.inventory, cluster)?, self.inventory.read_at);
        let causes = Hindrance::causes_among(&all, self.signs, now).into_iter();
        Ok(causes
            .filter(|it| self.destroy != Destroy::NotBegun || it.needs_person(now))
            .map(|it| self.item(it))
            .collect())
    }

    /// The hindrances of a stack that somebody has tried to delete, and that CloudFormation is not deleting.
    pub fn causes_in_stack(self, root: &Stack) -> Vec<NextStep> {
        let causes = Hindrance::of_stack(root).filter_map(|hindrance| self.item(hindrance).as_step());
        let role = self.signs.contains(&Sign::RoleCannotBeAssumed).then(|| step_for_role(root, &self.inventory.region));
        causes.chain(role.flatten()).collect()
    }

    pub fn item(self, hindrance: Hindrance<'_>) -> Item {
        let (inventory, target) = (self.inventory, &Target::named_cluster(ClusterName::new("")));
        let advisor = Advisor { target, settings: &Settings::default(), inventory };
        Item::advised(&hindrance.finding(inventory.read_at), advisor, &Memory::default())
    }

    /// The steps for a cluster that has no [`Self::causes`]. After a failure, the last step has the command to run.
    pub fn steps(self, name: &ClusterName) -> Vec<NextStep> {
        let cluster = match self.inventory.cluster(name) {
            Ok(Some(cluster)) if !cluster.is_ending() => cluster,
            Ok(None) if self.destroy != Destroy::NotBegun && !self.signs.contains(&Sign::Eksctl) => {
                let advice = format!(
                    "Cluster {name} is gone. If the error is that Kubernetes cannot be reached, its objects may be left \
                     in Terraform's state, from which `terraform state rm` takes them. To list that"
                );
                return vec![NextStep::new(advice, Some(Command::new("terraform state list")))];
            }
            _ => return Vec::new(),
        };
        let stranded = stranded_workloads(self.inventory, cluster).unwrap_or_default();
        let remarks = self.remarks(cluster, &stranded);
        if self.destroy == Destroy::NotBegun {
            return remarks;
        }
        let (guess, last) = self.guess(cluster, &stranded);
        let is_up = NextStep::new(format!("Cluster {name} is still up and billed{guess}"), None);
        itertools::chain!([is_up], remarks, [last]).collect()
    }

    /// Remarks about things that stop some destroys and not others.
    fn remarks(self, cluster: &Cluster, stranded: &[String]) -> Vec<NextStep> {
        let (inventory, name) = (self.inventory, &cluster.name);
        let mut steps = Vec::new();
        let hindrances = Hindrance::of_cluster(inventory, name).unwrap_or_default();
        let protected = hindrances.iter().filter(|it| matches!(it, Hindrance::TerminationProtection(_)));
        steps.extend(
            protected.filter(|it| !it.needs_person(inventory.read_at)).filter_map(|it| self.item(*it).as_step()),
        );
        if hindrances.iter().any(|it| matches!(it, Hindrance::FargateProfile { .. })) {
            let list = Command::aws("eks list-fargate-profiles", &inventory.region).flag("cluster-name", name);
            let advice = "EKS deletes no cluster that has a Fargate profile, so the destroy must delete those first. To list them";
            steps.push(NextStep::new(advice, Some(list)));
        }
        if cluster.is_private {
            let advice = "Its API endpoint is private, so a destroy that runs outside its network cannot reach Kubernetes. \
                 Run it from inside, or give eksctl --force under `eks-janitor guard`, which clears the load balancers afterwards";
            steps.push(NextStep::new(advice, None));
        }
        if !stranded.is_empty() {
            let advice = format!(
                "It has no node to run its load balancer controller. So the finalizer of {} probably cannot come off, and \
                 blocks the deletion of that object and its namespace",
                stranded.iter().take(MAX_NAMED).join(", ")
            );
            steps.push(NextStep::new(advice, None));
        }
        steps
    }

    /// Returns the likely cause of a failure, as the end of a sentence, and the step that follows from it.
    fn guess(self, cluster: &Cluster, stranded: &[String]) -> (&'static str, NextStep) {
        let (name, region) = (&cluster.name, &self.inventory.region);
        let shows = |sign| self.signs.contains(&sign);
        let eksctl = || command_of_eksctl(name, region);
        let preflight = Target::named_cluster(name).command("preflight", region);
        let preflight = NextStep::new("To see what would block its deletion, in AWS and in Kubernetes", preflight);
        if shows(Sign::UnevictablePods) {
            let advice = "If those pods may be ended without an eviction";
            let without_eviction = NextStep::new(advice, Some(eksctl().switch("disable-nodegroup-eviction")));
            let guess = ". A pod cannot be evicted from its node, most likely because of a PodDisruptionBudget";
            (guess, if shows(Sign::Eksctl) { without_eviction } else { preflight })
        } else if !stranded.is_empty() {
            ("", step_to_drain(name, region))
        } else if cluster.is_private {
            ("", preflight)
        } else if shows(Sign::Eksctl) && !shows(Sign::Kubernetes) && self.destroy == Destroy::FailedEarlier {
            let guess = ". Nothing in AWS is in its way now, but eksctl stops at its first failure";
            (guess, NextStep::new("If all of it was meant to go, run eksctl again", Some(eksctl())))
        } else {
            let guess = ". The cause may be inside Kubernetes: an object that waits for its finalizer, or an access entry \
                 that was deleted before the objects were";
            (guess, preflight)
        }
    }
}

/// Warnings, before a destroy begins, about what AWS already shows will stop it.
pub fn early_warnings(inventory: &Inventory, name: &ClusterName, settings: &Settings) -> Known<Vec<NextStep>> {
    let Some(cluster) = inventory.cluster(name)? else { return Ok(Vec::new()) };
    let (causes, instances) =
        (Diagnosis::before_destroy(inventory).causes(name), inventory.owners.instances_in.get(&cluster.vpc));
    let mut warnings = causes?.iter().filter_map(Item::as_step).collect_vec();
    let is_orphan_to_be = |node: &&Instance| {
        node.is_alive() && recognise::is_karpenter_node(node) && OwningCluster::of(&node.tags).cluster() == Some(name)
    };
    let nodes = instances?.iter().filter(is_orphan_to_be).count();
    if nodes > 0 && !settings.terminate_orphan_nodes {
        let warning = format!(
            "cluster {name} has {}. Unless the command deletes Karpenter's NodePools first, its nodes outlive the \
             cluster and hold its subnets and security groups. To have them ended, stop now and add \
             --terminate-orphan-nodes, or --drain",
            count(nodes, "Karpenter node", "Karpenter nodes")
        );
        warnings.push(NextStep::new(warning, None));
    }
    Ok(warnings)
}

/// The step that suggests `drain`. Give it only for a cluster whose destroy somebody has begun.
pub fn step_to_drain(cluster: &ClusterName, region: &str) -> NextStep {
    let drain = Command::new("eks-janitor drain").flag("cluster", cluster).flag("region", region);
    NextStep::new("If the cluster is meant to go, drain it, and then run the destroy again", Some(drain))
}

pub(crate) fn command_of_eksctl(cluster: &ClusterName, region: &str) -> Command {
    Command::new("eksctl delete cluster").flag("name", cluster).flag("region", region)
}

/// The step for a stack whose service role cannot be assumed. CloudFormation then refuses a plain `DeleteStack` from
/// anybody.
pub(super) fn step_for_role(root: &Stack, region: &str) -> Option<NextStep> {
    let role = root.service_role.as_ref()?;
    let advice = format!(
        "The service role of stack {}, {}, cannot be assumed, most likely because it was deleted. Make it again, which \
         `cdk bootstrap` does for the CDK's. Or set ROLE_ARN to another role that CloudFormation may assume, and run",
        root.name,
        name_of(role)
    );
    let delete = Command::aws("cloudformation delete-stack", region).flag("stack-name", &root.id);
    Some(NextStep { advice, command: Some(format!("{delete} --role-arn \"$ROLE_ARN\"")) })
}

/// The Services and Ingresses that have a load balancer, if no node or Fargate profile is left that could run their
/// controller.
fn stranded_workloads(inventory: &Inventory, cluster: &Cluster) -> Known<Vec<String>> {
    let Some(vpc) = &cluster.vpc else { return Ok(Vec::new()) };
    let balancers = inventory.balancers_in(vpc)?.filter(|it| recognise::needs_controller_pod(&it.tags));
    let its_own = balancers.filter(|it| OwningCluster::of(&it.tags).mentions(&cluster.name));
    let workloads =
        its_own.map(|it| shorten(recognise::workload(&it.tags).unwrap_or(it.name()), 80)).unique().collect_vec();
    if workloads.is_empty() {
        return Ok(workloads);
    }
    let (instances, profiles) =
        (inventory.owners.instances_in.get(&cluster.vpc), inventory.owners.fargate_profile_names.get(&cluster.name));
    let has_nodes = instances?.iter().any(|it| it.is_alive() && OwningCluster::of(&it.tags).mentions(&cluster.name));
    Ok(if has_nodes || !profiles?.is_empty() { Vec::new() } else { workloads })
}
