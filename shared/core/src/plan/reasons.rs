//! Every reason that a verdict can have, and its words.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::Time;
use crate::model::{KEEP_TAG, NodegroupId};

/// A reason for a program (`code`, which is stable) and for a person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wording {
    pub code: &'static str,
    pub text: String,
}

macro_rules! say {
    ($code:literal, $($text:tt)+) => { Wording { code: $code, text: format!($($text)+) } };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    NodeTerminated(String),
    NodeForgotten(String),
    ClusterDead { name: String, evidence: Evidence },
    NamesEmptyGroup(String),
    VpcEmpty,
    RoleUnused,
    UnownedByChoice,
}

/// What shows, beside EKS's "no such cluster here", that a name is dead in a VPC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    DeleteClusterRecord,
    StackResource,
    EksGroup,
    EmptyVpc,
    Vouched,
}

impl Proof {
    pub const CLUSTER_DEAD: &str = "cluster-dead";

    pub fn wording(&self) -> Wording {
        match self {
            Self::NodeTerminated(node) => say!("node-terminated", "its node {node} is terminated"),
            Self::NodeForgotten(node) => say!("node-forgotten", "EC2 no longer knows its node {node}"),
            Self::ClusterDead { name, evidence } => {
                let how = match evidence {
                    Evidence::DeleteClusterRecord => "its DeleteCluster call is on record",
                    Evidence::StackResource => "this stack deleted it",
                    Evidence::EksGroup => "EKS left its security group in this VPC",
                    Evidence::EmptyVpc => "no instance or cluster lives in the VPC",
                    Evidence::Vouched => "the operator says so",
                };
                Wording { code: Self::CLUSTER_DEAD, text: format!("cluster {name} is gone ({how})") }
            }
            Self::NamesEmptyGroup(group) => say!("names-empty-group", "no interface uses {group}, which is going"),
            Self::VpcEmpty => say!("vpc-empty", "the VPC is being deleted and nothing lives in it"),
            Self::RoleUnused => say!("role-unused", "the role failed to delete and no instance uses it"),
            Self::UnownedByChoice => say!("unowned", "it is detached, and removing unowned interfaces is turned on"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pending {
    NodeEnding(String),
    NodeAlive(String),
    TooYoung {
        until: Time,
    },
    /// A detached interface that names no node, and whose cluster is not dead.
    OwnerMayLive,
    Detaching,
    ClusterBusy {
        name: String,
        status: String,
    },
    NodegroupBusy {
        id: NodegroupId,
        status: String,
    },
    /// Holds the service that does it.
    BeingReleased(&'static str),
    VpcEmptying,
    AfterHolders,
    AfterBalancer,
    AfterTheRest,
    /// Left to the job of this deleted cluster.
    OtherJob(String),
}

impl Pending {
    pub fn leads_to_removal(&self) -> bool {
        matches!(self, Self::AfterHolders | Self::AfterBalancer | Self::AfterTheRest)
    }

    pub fn wording(&self) -> Wording {
        match self {
            Self::NodeEnding(node) => say!("node-ending", "{node} is shutting down"),
            Self::NodeAlive(node) => say!("node-alive", "its node {node} is alive and may attach it"),
            Self::TooYoung { .. } => say!("too-young", "it is under 5 minutes old, and its node may be new to EC2"),
            Self::OwnerMayLive => say!("owner-may-live", "it names no node, and nothing proves its cluster dead"),
            Self::Detaching => say!("detaching", "it is being detached"),
            Self::ClusterBusy { name, status } => say!("cluster-busy", "cluster {name} is {status}"),
            Self::NodegroupBusy { id, status } => say!("nodegroup-busy", "nodegroup {id} is {status}"),
            Self::BeingReleased(service) => say!("being-released", "only {service} can release it"),
            Self::VpcEmptying => say!("vpc-emptying", "the last things in the VPC are still ending"),
            Self::AfterHolders => say!("after-holders", "goes once the last interface has left the group"),
            Self::AfterBalancer => say!("after-balancer", "goes after its load balancer"),
            Self::AfterTheRest => say!("after-the-rest", "goes last, just before the retry"),
            Self::OtherJob(cluster) => say!("other-job", "the job of deleted cluster {cluster} has it"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    // Vetoes.
    KeepTag,
    VpcKeepTag(String),
    Protected,
    OutsidePattern {
        parameter: &'static str,
        pattern: String,
    },
    NotAuthorised {
        resource: String,
    },
    /// It would be removed but for the veto on this stack or cluster.
    Vetoed(String),

    // What cannot be seen or done.
    NotRead,
    Unreadable {
        action: String,
        code: String,
    },
    CallRefused {
        action: String,
        code: String,
    },
    UnknownId,

    // Ownership.
    Shared(BTreeSet<String>),
    NoCluster,
    ClusterAlive(String),
    ClusterUnproven(String),
    StackOwned(String),
    OtherAccount(String),
    /// Holds the owner in words.
    ServiceOwned(String),
    ServesPod,
    Unowned,
    InstanceAlive,
    OrphanNode(String),
    NotFromKubernetes,
    NeverRemoved,

    // Signs of use.
    HealthyTarget(String),
    LiveTarget(String),
    NoTargetGroup,
    ForeignTargetGroup(String),
    HeldBy(String),
    GroupNotDoomed,
    VpcNotDoomed,
    VpcInUse(String),
    RoleServesOthers(Vec<String>),
    UsesRole(String),
    NodegroupAlive(String),

    // What prevents a retry.
    RetryNotReady,
    FailedOtherwise(String),
    MayHoldData,
    LiveWithoutBlocker(String),
    Recreated,
    RetriesSpent {
        times: u32,
        /// What failed the last time, and why.
        last: Option<String>,
    },
}

impl Refusal {
    /// Kept only because something else is, so it asks nothing more of a person.
    pub fn follows_from_another(&self) -> bool {
        matches!(self, Self::Vetoed(_) | Self::HeldBy(_) | Self::VpcInUse(_) | Self::RetryNotReady)
    }

    pub fn wording(&self) -> Wording {
        match self {
            Self::KeepTag => say!("keep-tag", "it has the tag {KEEP_TAG}"),
            Self::VpcKeepTag(vpc) => say!("vpc-keep-tag", "its VPC {vpc} has the tag {KEEP_TAG}"),
            Self::Protected => say!("protected", "it has protection against deletion turned on"),
            Self::OutsidePattern { parameter, pattern } => {
                say!("outside-pattern", "its name does not match {parameter} ({pattern})")
            }
            Self::NotAuthorised { resource } => {
                say!("not-authorised", "whoever began its deletion was not authorised to delete {resource}")
            }
            Self::Vetoed(by) => say!("vetoed", "it is dead, but the veto on {by} stops every removal"),
            Self::NotRead => say!("not-read", "the inventory lacks a fact that its verdict needs"),
            Self::Unreadable { action, code } => say!("unreadable", "it cannot be judged: {action} failed ({code})"),
            Self::CallRefused { action, code } => say!("call-refused", "AWS refused {action} ({code})"),
            Self::UnknownId => say!("unknown-id", "its physical id does not say which resource it is"),
            Self::Shared(names) => {
                say!("shared", "it has no single owner (tagged as shared by {})", names.iter().join(", "))
            }
            Self::NoCluster => say!("no-cluster", "no tag says which cluster made it"),
            Self::ClusterAlive(name) => say!("cluster-alive", "cluster {name} is alive in this VPC"),
            Self::ClusterUnproven(name) => say!(
                "cluster-unproven",
                "EKS has no cluster {name} here, but that may be a self-managed cluster or a live one's alias"
            ),
            Self::StackOwned(stack) => say!("stack-owned", "it belongs to stack {stack}"),
            Self::OtherAccount(account) => say!("other-account", "it belongs to account {account}"),
            Self::ServiceOwned(owner) => say!("service-owned", "it belongs to {owner}"),
            Self::ServesPod => say!("serves-pod", "it is in use, most likely by a pod"),
            Self::Unowned => say!("unknown-make", "it is detached, but somebody may be keeping it for its address"),
            Self::InstanceAlive => say!("instance-alive", "it is not terminated"),
            Self::OrphanNode(cluster) => say!("orphan-node", "it outlived cluster {cluster}, and may still run pods"),
            Self::NotFromKubernetes => {
                say!("not-from-kubernetes", "neither EKS nor a load balancer controller made it")
            }
            Self::NeverRemoved => say!("never-removed", "the janitor never removes this kind of thing"),
            Self::HealthyTarget(id) => say!("healthy-target", "its target {id} is healthy"),
            Self::LiveTarget(id) => say!("live-target", "its target {id} is outside the dead cluster and may be alive"),
            Self::NoTargetGroup => say!("no-target-group", "it has no target group, so it may be serving redirects"),
            Self::ForeignTargetGroup(arn) => say!("foreign-target-group", "it forwards to {arn}, which stays"),
            Self::HeldBy(id) => say!("held", "it stays as long as {id} does"),
            Self::GroupNotDoomed => say!("group-not-doomed", "nothing proves that the group it names is going"),
            Self::VpcNotDoomed => say!("vpc-not-doomed", "it goes only when the VPC's own stack is deleting the VPC"),
            Self::VpcInUse(by) => say!("vpc-in-use", "it still guards {by}"),
            Self::RoleServesOthers(trusts) if trusts.is_empty() => {
                say!("role-serves-others", "its trust policy is unclear")
            }
            Self::RoleServesOthers(trusts) => {
                say!("role-serves-others", "it trusts {}, whose use cannot be seen", trusts.join(", "))
            }
            Self::UsesRole(role) => say!("uses-role", "it is running with role {role}"),
            Self::NodegroupAlive(status) => {
                say!("nodegroup-alive", "it is {status}, and this stack is not deleting it")
            }
            Self::RetryNotReady => say!("retry-not-ready", "it goes only when nothing else prevents the retry"),
            Self::FailedOtherwise(reason) => say!("failed-otherwise", "it failed for a reason of its own: {reason}"),
            Self::MayHoldData => say!("may-hold-data", "a retry would delete it, and its type may hold data"),
            Self::LiveWithoutBlocker(status) => {
                say!("live-without-blocker", "it is {status}, and the janitor never saw what stopped its deletion")
            }
            Self::Recreated => {
                say!("recreated", "it was created after this deletion began, so a retry would delete a new one")
            }
            Self::RetriesSpent { times, last } => {
                let last = last.as_ref().map(|last| format!(" ({last})")).unwrap_or_default();
                say!("retries-spent", "it was retried {times} times and failed each time{last}")
            }
        }
    }
}
