//! Every reason that a verdict can have. Their words are in `report`.

use std::collections::BTreeSet;

use crate::Time;
use crate::cluster::Evidence;
use crate::error::CloudError;
use crate::model::NodegroupId;

/// Why a thing is dead.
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
    /// Holds the name of the service that does it, for a person to read.
    BeingReleased(&'static str),
    VpcEmptying,
    AfterHolders,
    AfterBalancer,
    AfterTheRest,
    /// Left to the job of this deleted cluster.
    OtherJob(String),
    /// It goes with this stack or nodegroup, whose own deletion is running or being helped.
    OtherDeletion(String),
    /// EKS's group, which shows that its cluster was EKS's, and so outlasts that cluster's other things.
    ProofGoesLast,
    /// It uses this resource, which EC2 does not list: one of the two reads is stale.
    Unlisted(String),
    /// It is dead, but the inventory lacks a fact that the gate needs. Only a saved inventory can end so.
    Unchecked(Proof),
    /// It is dead, and is not among what the operator has said yes to.
    NeedsYes(Proof),
    RetryNeedsYes,
    /// Its targets were read too early in this look. The next has fewer to read.
    LaterPass,
    /// This target group of another balancer has it as a target.
    AfterFront(String),
}

impl WaitReason {
    /// The ENI's owner is seen to be gone. Lambda's ENI looks the same while a live function uses it.
    pub fn is_release(&self) -> bool {
        matches!(self, Self::BeingReleased(service) if *service != "Lambda")
    }

    /// AWS is at work on it.
    pub fn is_bound_to_end(&self) -> bool {
        match self {
            Self::BeingReleased(_) => self.is_release(),
            Self::NodeEnding(_) | Self::TooYoung { .. } | Self::Detaching | Self::LaterPass => true,
            Self::ClusterBusy { .. } | Self::NodegroupBusy { .. } | Self::OtherJob(_) | Self::OtherDeletion(_) => true,
            _ => false,
        }
    }
    pub fn leads_to_removal(&self) -> bool {
        matches!(
            self,
            Self::AfterHolders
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

/// Somebody has said that a thing must stay, or is none of the janitor's business. That wins over every proof.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Veto {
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
    /// The same, but the role that was denied is this custom resource's own.
    OwnRoleDenied {
        stack: String,
        resource: String,
        role: String,
    },
    /// A stack with no tie to EKS, which has a service role or which nobody named.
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
    /// It would be removed but for the veto on this stack or cluster.
    Vetoed(String),

    // What cannot be seen or done.
    NotRead,
    Unreadable(Box<CloudError>),
    /// Holds where it is, and what is wrong with it.
    DamagedRecord(String),
    CallRefused {
        action: String,
        code: String,
    },
    UnknownId,
    /// Nothing shows which VPC it is in, and this one has the keep tag.
    MayBeInKeptVpc(String),
    /// There are too many stacks to search for the one that made this.
    StackUnknown(String),
    /// The organisation forbids these regions, so instances there cannot be seen.
    RegionsForbidden {
        forbidden: BTreeSet<String>,
        allowed: BTreeSet<String>,
    },
    /// Every look took so long that its evidence was too old to act on.
    TooSlow,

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
    /// This service detached it and has not deleted it.
    Abandoned(&'static str),

    // Signs of use.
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
    /// This instance profile holds the role, and can start a node with it.
    ProfileInUse(String),
    /// It is a bystander: it stays, and uses this, which a retry would delete.
    Bystander(String),
    /// Its group would go only with the VPC, and this bystander shows that the VPC stays.
    VpcStays(String),
    NodegroupAlive(String),
    /// It was made after the end of the cluster that its tags name.
    MadeLater(String),
    /// It shares a controller's group with this balancer, which serves.
    SiblingServes(String),
    /// This group of a live cluster has a rule for its controller's group.
    LiveClusterAdmits {
        cluster: String,
        group: String,
    },
    /// A person may have made it, for a controller to adopt.
    MayBeAdopted,
    /// EC2 does not know this node, and yet another interface is attached to it.
    UnseenNodeLives(String),

    // What AWS refuses a deletion for.
    DeletionProtection,
    TerminationProtection {
        is_eksctls: bool,
    },
    /// The stack's creation failed, and it has this status.
    RolledBack(String),
    /// The thing is a Fargate profile or a capability of the cluster that is to be deleted.
    PartOfCluster,
    NodegroupHangs {
        cluster: String,
        scaling_group: Option<String>,
        /// The first of its health issues.
        issue: Option<String>,
    },
    /// CloudFormation cannot assume the stack's service role.
    ServiceRoleGone,

    // What prevents a retry.
    RetryNotReady,
    /// The stack's creation failed, and so did its rollback. Nobody has asked for its deletion.
    RollbackFailed,
    /// It is dead, but what it holds is not being deleted.
    NotBeingDeleted,
    FailedOtherwise(String),
    MayHoldData,
    LiveWithoutBlocker(String),
    /// It still works, and its deletion failed a while ago. Nothing shows that anybody still wants it gone.
    MayHaveBeenKept,
    /// Its deletion failed a while ago, or was reported as blocked, and nobody has asked for it since.
    AttemptIsOver,
    /// Its cluster works, and has gained this nodegroup, node or load balancer since the deletion failed.
    TakenBack(String),
    /// A stack or nodegroup of the cluster that was asked about has failed to delete, and has a job of its own.
    FailedToDelete,
    Recreated,
    RetriesSpent {
        times: u32,
        /// What failed the last time, and why.
        last: Option<String>,
    },
}

impl KeepReason {
    /// Kept only because something else is, so it asks nothing more of a person.
    pub fn follows_from_another(&self) -> bool {
        matches!(
            self,
            Self::Vetoed(_) | Self::UsedBy(_) | Self::VpcInUse(_) | Self::RetryNotReady | Self::NotBeingDeleted
        )
    }
}
