//! Why AWS would refuse to delete a cluster or a stack, going by its state now.
//!
//! `explain`, `fix`, `guard`, `preflight` and the deployed janitor all ask here before they guess at a cause. The janitor
//! never lifts or deletes a hindrance: its report prints the command that does.

use std::collections::BTreeSet;

use super::hang::{hang_of, hangs};
use super::reasons::KeepReason;
use super::thing::Thing;
use super::verdict::{Finding, Verdict};
use crate::Time;
use crate::cluster::Clusters;
use crate::inventory::{Inventory, Known};
use crate::model::*;
use crate::output::Sign;
use crate::recognise;

#[derive(Clone, Copy, Debug)]
pub enum Hindrance<'a> {
    DeletionProtection(&'a Cluster),
    TerminationProtection(&'a Stack),
    FailedStack(&'a Stack),
    /// A stack whose creation failed. eksctl will not delete the stack, and cannot create a cluster of that name while
    /// the stack exists.
    RolledBackStack(&'a Stack),
    Nodegroup(&'a Nodegroup),
    FargateProfile {
        cluster: &'a ClusterName,
        name: &'a str,
    },
    /// The name is `None` if the capabilities could not be listed, and only EKS's refusal shows that there is one.
    Capability {
        cluster: &'a ClusterName,
        name: Option<&'a str>,
    },
}

impl<'a> Hindrance<'a> {
    /// All the hindrances of the cluster that has this name. If the cluster has gone, those of the stacks that it left
    /// behind.
    pub fn of_cluster(inventory: &'a Inventory, name: &ClusterName) -> Known<Vec<Self>> {
        let (cluster, roots) = (inventory.cluster(name)?, Clusters::of(inventory).roots_that_go_with(name, None));
        let in_eks = cluster.map_or(Ok(Vec::new()), |cluster| Self::in_eks(inventory, cluster))?;
        // Once the cluster has gone, its stack matters only if it has failed to delete or stops eksctl from using the
        // name again.
        let is_in_the_way = |root: &&Stack| {
            cluster.is_some() || root.status == DELETE_FAILED || (root.is_rolled_back() && is_eksctls(root))
        };
        let in_cloudformation = roots?.into_iter().filter(is_in_the_way).flat_map(Self::of_stack);
        Ok(in_cloudformation.chain(in_eks).collect())
    }

    /// The reasons for which EKS itself would refuse `DeleteCluster`.
    pub fn in_eks(inventory: &'a Inventory, cluster: &'a Cluster) -> Known<Vec<Self>> {
        let name = &*cluster.name;
        let nodegroups = inventory.nodegroups_of(name);
        let profiles = inventory.owners.fargate_profile_names.get(name);
        let capabilities = inventory.subjects.capability_names.get(name).into_iter().flatten();
        Ok(itertools::chain!(
            cluster.protected.then_some(Self::DeletionProtection(cluster)),
            nodegroups?.into_iter().map(Self::Nodegroup),
            profiles?.iter().map(|profile| Self::FargateProfile { cluster: name, name: profile }),
            capabilities.map(|capability| Self::Capability { cluster: name, name: Some(capability) }),
        )
        .collect())
    }

    /// The hindrances of one stack, in the order in which a person must deal with them.
    pub fn of_stack(root: &'a Stack) -> impl Iterator<Item = Self> {
        itertools::chain!(
            root.protected.then_some(Self::TerminationProtection(root)),
            (root.status == DELETE_FAILED).then_some(Self::FailedStack(root)),
            root.is_rolled_back().then_some(Self::RolledBackStack(root)),
        )
    }

    /// Whether no destroy can get past this hindrance by itself. The usual tools delete a cluster's nodegroups, Fargate
    /// profiles and capabilities, and eksctl turns off the protection of its own stacks.
    pub fn needs_person(self, now: Time) -> bool {
        match self {
            Self::DeletionProtection(_) | Self::FailedStack(_) | Self::RolledBackStack(_) => true,
            Self::TerminationProtection(stack) => !is_eksctls(stack) || stack.is_rolled_back(),
            Self::Nodegroup(nodegroup) => nodegroup.failed_to_delete() || hangs(nodegroup, None, now),
            Self::FargateProfile { .. } | Self::Capability { .. } => false,
        }
    }

    /// Whether this hindrance is likely to be what a destroy failed on, given the signs in the destroy's output.
    pub fn explains_failure(self, signs: &BTreeSet<Sign>, now: Time) -> bool {
        let tool_is_known = [Sign::Eksctl, Sign::Terraform, Sign::Kubernetes].iter().any(|it| signs.contains(it));
        self.needs_person(now)
            || match self {
                Self::TerminationProtection(_) => signs.contains(&Sign::Protection) || !tool_is_known,
                Self::Nodegroup(nodegroup) => signs.contains(&Sign::ClusterInUse) && !nodegroup.is_ending(),
                _ => signs.contains(&Sign::ClusterInUse) || !tool_is_known,
            }
    }

    /// Picks the hindrances that explain a failure. A nodegroup that failed together with its stack is left out,
    /// because the stack is named.
    pub fn causes_among(all: &[Self], signs: &BTreeSet<Sign>, now: Time) -> Vec<Self> {
        let has_failed_stack = all.iter().any(|it| matches!(it, Self::FailedStack(_)));
        let is_said = |it: &Self| has_failed_stack && matches!(it, Self::Nodegroup(it) if it.failed_to_delete());
        all.iter().copied().filter(|it| it.explains_failure(signs, now) && !is_said(it)).collect()
    }

    pub(crate) fn thing(self) -> Thing {
        match self {
            Self::DeletionProtection(cluster) => Thing::cluster(&cluster.name),
            Self::TerminationProtection(stack) => Thing::protection_of(stack),
            Self::FailedStack(stack) | Self::RolledBackStack(stack) => Thing::stack(&stack.id),
            Self::Nodegroup(nodegroup) => Thing::nodegroup(&nodegroup.id),
            Self::FargateProfile { cluster, name } => Thing::fargate_profile(cluster, name),
            Self::Capability { cluster, name } => Thing::capability(cluster, name),
        }
    }

    pub(crate) fn reason(self, now: Time) -> KeepReason {
        match self {
            Self::DeletionProtection(_) => KeepReason::DeletionProtection,
            Self::TerminationProtection(stack) => KeepReason::TerminationProtection { is_eksctls: is_eksctls(stack) },
            Self::FailedStack(_) => KeepReason::FailedToDelete,
            Self::RolledBackStack(stack) => KeepReason::RolledBack(stack.status.clone()),
            Self::Nodegroup(nodegroup) if nodegroup.failed_to_delete() => KeepReason::FailedToDelete,
            Self::Nodegroup(nodegroup) if hangs(nodegroup, None, now) => hang_of(nodegroup),
            Self::Nodegroup(nodegroup) => KeepReason::NodegroupAlive(nodegroup.status.clone()),
            Self::FargateProfile { .. } | Self::Capability { .. } => KeepReason::PartOfCluster,
        }
    }

    pub(crate) fn finding(self, now: Time) -> Finding {
        Finding { thing: self.thing(), verdict: Verdict::Keep(self.reason(now)), under: None, holds: Vec::new() }
    }
}

fn is_eksctls(stack: &Stack) -> bool {
    recognise::eksctl_cluster(&stack.tags).is_some()
}
