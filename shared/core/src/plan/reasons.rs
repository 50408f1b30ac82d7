//! Every reason that a verdict can have. `report/wording.rs` puts them into words.

use std::collections::BTreeSet;

use crate::Time;
use crate::cluster::Evidence;
use crate::error::CloudError;
use crate::model::{ClusterNameBuf, NodegroupId, StackIdBuf, VpcIdBuf};

/// Why a thing is dead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    NodeTerminated(String),
    NodeForgotten(String),
    ClusterDead { name: ClusterNameBuf, evidence: Evidence },
    NamesEmptyGroup(String),
    VpcEmpty,
    RoleUnused,
    UnownedByChoice,
}

impl Proof {
    pub const CLUSTER_DEAD: &str = "cluster-dead";
}

/// What a thing waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitReason {
    NodeEnding(String),
    NodeAlive(String),
    TooYoung {
        until: Time,
    },
    /// The ENI is detached and names no node, and its cluster has not been proved dead.
    OwnerMayLive,
    Detaching,
    ClusterBusy {
        name: ClusterNameBuf,
        status: String,
    },
    NodegroupBusy {
        id: NodegroupId,
        status: String,
    },
    /// The named AWS service is expected to delete the ENI by itself.
    BeingReleased(&'static str),
    VpcEmptying,
    AfterBlockers,
    AfterBalancer,
    AfterTheRest,
    /// The thing is left to the job of the deleted cluster that has this name.
    OtherJob(ClusterNameBuf),
    /// The thing goes with this stack or nodegroup, which is being deleted or has a job of its own.
    OtherDeletion(String),
    /// EKS's own security group is the proof that its cluster was an EKS cluster, so it is removed after that cluster's
    /// other things.
    ProofGoesLast,
    /// The thing uses this resource, which EC2 does not list. One of the two reads must be stale.
    Unlisted(String),
    /// The thing is dead, but the inventory lacks a fact that the gate needs. Only the plan of a saved inventory can
    /// end like this, since a live look would fetch the fact.
    Unchecked(Proof),
    /// The thing is dead, but the operator has not agreed to its removal yet.
    NeedsYes(Proof),
    RetryNeedsYes,
    /// The load balancer's targets were read too early in this look. The next look has fewer to read.
    LaterPass,
    /// The VPC has too many load balancers and target groups for one look, and this one is not judged yet.
    LaterBatch,
    /// The load balancer is registered in this target group of another load balancer, which must go first.
    AfterFront(String),
}

impl WaitReason {
    /// Whether the wait is for an ENI whose owner is known to be gone. Lambda's ENIs do not count, because they look
    /// the same while a live function uses them.
    pub fn is_release(&self) -> bool {
        matches!(self, Self::BeingReleased(service) if *service != "Lambda")
    }

    /// Whether AWS or another job is already working on the thing, so that the wait will end by itself.
    pub fn is_bound_to_end(&self) -> bool {
        match self {
            Self::BeingReleased(_) => self.is_release(),
            Self::NodeEnding(_) | Self::TooYoung { .. } | Self::Detaching | Self::LaterPass | Self::LaterBatch => true,
            Self::ClusterBusy { .. } | Self::NodegroupBusy { .. } | Self::OtherJob(_) | Self::OtherDeletion(_) => true,
            _ => false,
        }
    }
    pub fn leads_to_removal(&self) -> bool {
        matches!(
            self,
            Self::AfterBlockers
                | Self::AfterBalancer
                | Self::AfterTheRest
                | Self::ProofGoesLast
                | Self::Unchecked(_)
                | Self::NeedsYes(_)
                | Self::LaterPass
                | Self::AfterFront(_)
        )
    }
}

/// Somebody has said that a thing must stay, or that it is none of the janitor's business. A veto wins over every
/// proof.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Veto {
    KeepTag,
    VpcKeepTag(VpcIdBuf),
    Protected,
    OutsidePattern {
        parameter: &'static str,
        pattern: String,
    },
    NotAuthorised {
        resource: String,
    },
    /// Like `NotAuthorised`, but what was denied is the role of the custom resource's own handler.
    OwnRoleDenied {
        stack: StackIdBuf,
        resource: String,
        role: String,
    },
    /// The stack has no tie to EKS, and either has a service role or was only found by a scan.
    NothingToDoWithEks,
}

impl From<Veto> for KeepReason {
    fn from(veto: Veto) -> Self {
        Self::Veto(veto)
    }
}

/// Why a thing is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeepReason {
    Veto(Veto),
    /// The thing would be removed if it were not for the veto on this stack or cluster.
    Vetoed(String),

    // Reasons that come from what cannot be read or done.
    NotRead,
    Unreadable(Box<CloudError>),
    /// A stored record that might contain a veto does not open. The text says which record, and what is wrong with it.
    DamagedRecord(String),
    CallFailed {
        action: String,
        code: String,
    },
    UnknownId,
    /// Nothing shows which VPC the resource is in, and this VPC has the keep tag.
    MayBeInKeptVpc(VpcIdBuf),
    /// There are too many stacks to search for the one that made the cluster or instance profile of this name.
    StackUnknown(String),
    /// The organisation's policy forbids calls to these regions, so instances there cannot be seen.
    RegionsForbidden {
        forbidden: BTreeSet<String>,
        allowed: BTreeSet<String>,
    },
    /// Every look took so long that its evidence was too old to act on.
    TooSlow,
    /// The function has removed what it could, and has no time to read the reason for each load balancer that is left.
    TooManyBalancers,

    // Reasons that come from who owns the thing.
    Shared(BTreeSet<ClusterNameBuf>),
    NoCluster,
    ClusterAlive(ClusterNameBuf),
    ClusterUnproven(ClusterNameBuf),
    StackOwned(String),
    OtherAccount(String),
    /// An AWS service owns the thing. The text names the service.
    ServiceOwned(String),
    ServesPod,
    Unowned,
    InstanceAlive,
    OrphanNode(ClusterNameBuf),
    NotFromKubernetes,
    NeverRemoved,
    /// This AWS service detached the ENI long ago, and has not deleted it.
    Abandoned(&'static str),

    // Reasons that come from signs of use.
    HealthyTarget(String),
    LiveTarget(String),
    NoTargetGroup,
    ForeignTargetGroup(String),
    UsedBy(String),
    GroupNotDoomed,
    VpcNotDoomed,
    VpcInUse(String),
    RoleServesOthers(Vec<String>),
    UsesRole(String),
    /// The role is in this instance profile, which can start a node with the role at any time.
    ProfileInUse(String),
    /// The thing is a bystander: it stays, and it uses this resource, which a retry would delete.
    Bystander(String),
    /// The rule's group would be deleted only with the VPC, and this bystander shows that the VPC stays.
    VpcStays(String),
    NodegroupAlive(String),
    /// The thing was created after the end of this cluster, which its tags name.
    MadeLater(ClusterNameBuf),
    /// The load balancer shares a controller's security group with this other load balancer, which still serves
    /// traffic.
    SiblingServes(String),
    /// A security group of a live cluster has a rule that lets in the group of the load balancer's controller.
    LiveClusterAdmits {
        cluster: ClusterNameBuf,
        group: String,
    },
    /// A person may have created the load balancer for a controller to adopt.
    MayBeAdopted,
    /// EC2 does not list this node, and yet another ENI is attached to it.
    UnseenNodeLives(String),

    // Reasons for which AWS would refuse a deletion.
    DeletionProtection,
    TerminationProtection {
        is_eksctls: bool,
    },
    /// The stack's creation failed, and left the stack in this status.
    RolledBack(String),
    /// The thing is a Fargate profile or a capability of the cluster that is to be deleted.
    PartOfCluster,
    NodegroupHangs {
        cluster: ClusterNameBuf,
        scaling_group: Option<String>,
        /// The first of the nodegroup's health issues.
        issue: Option<String>,
    },
    /// CloudFormation cannot assume the stack's service role.
    ServiceRoleGone,

    // Reasons that prevent a retry.
    RetryNotReady,
    /// The stack's creation failed, and so did its rollback. Nobody has asked for its deletion.
    RollbackFailed,
    /// The thing is dead, but nobody is deleting the resource that it holds.
    NotBeingDeleted,
    FailedOtherwise(String),
    MayContainData,
    LiveWithoutBlocker(String),
    /// The cluster or nodegroup still works, its deletion failed a while ago, and nothing shows that anybody still
    /// wants it gone.
    MayHaveBeenKept,
    /// The deletion failed a while ago, or was reported as blocked, and nobody has asked for it since.
    AttemptIsOver,
    /// The stack's cluster works, and has gained this nodegroup, node or load balancer since the deletion failed.
    TakenBack(String),
    /// The thing is a stack or nodegroup of the cluster that was asked about. It has failed to delete, and needs a job
    /// of its own.
    FailedToDelete,
    Recreated,
    RetriesSpent {
        times: u32,
        /// What failed the last time, and why.
        last: Option<String>,
    },
}

impl KeepReason {
    /// The thing that this one is kept because of, if the reason names one. A load balancer is named by its path.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Vetoed(id) | Self::UsedBy(id) | Self::VpcInUse(id) => Some(id.trim_start_matches("cluster ")),
            _ => None,
        }
    }

    /// Whether the thing is kept only because something else is, so that a person need do nothing more about it.
    pub fn follows_from_another(&self) -> bool {
        matches!(
            self,
            Self::Vetoed(_) | Self::UsedBy(_) | Self::VpcInUse(_) | Self::RetryNotReady | Self::NotBeingDeleted
        )
    }
}
