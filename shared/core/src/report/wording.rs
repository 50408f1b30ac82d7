//! Each reason in words, with the code that a program can rely on.

use itertools::Itertools;

use crate::cluster::Evidence;
use crate::model::KEEP_TAG;
use crate::plan::{KeepReason, Proof, Verdict, Veto, WaitReason};
use crate::text::Wording;

macro_rules! say {
    ($code:literal, $($text:tt)+) => { Wording { code: $code, text: format!($($text)+) } };
}

impl Verdict {
    pub fn wording(&self) -> Wording {
        match self {
            Self::Remove(removal) => removal.proof().wording(),
            Self::Wait(reason) => reason.wording(),
            Self::Keep(reason) => reason.wording(),
        }
    }
}

impl Proof {
    pub fn wording(&self) -> Wording {
        match self {
            Self::NodeTerminated(node) => say!("node-terminated", "its node {node} is terminated"),
            Self::NodeForgotten(node) => say!("node-forgotten", "EC2 no longer knows its node {node}"),
            Self::ClusterDead { name, evidence } => {
                let how = match evidence {
                    Evidence::DeletionOnRecord => "its deletion is on record",
                    Evidence::StackResource => "this stack deleted it",
                    Evidence::EksGroup => "EKS left its security group in this VPC",
                    Evidence::EmptyVpc => "no instance or cluster lives in the VPC",
                    Evidence::Stated => "you say so",
                    Evidence::OnRecord => "it is on record as an EKS cluster of this VPC",
                };
                Wording { code: Self::CLUSTER_DEAD, text: format!("cluster {name} is gone ({how})") }
            }
            Self::NamesEmptyGroup(group) => say!("names-empty-group", "no ENI uses {group}, which is being deleted"),
            Self::VpcEmpty => say!("vpc-empty", "the VPC is being deleted and nothing lives in it"),
            Self::RoleUnused => say!("role-unused", "the role failed to delete and no instance uses it"),
            Self::UnownedByChoice => say!("unowned", "it is detached, and removing unowned ENIs is turned on"),
        }
    }
}

impl WaitReason {
    pub fn wording(&self) -> Wording {
        match self {
            Self::NodeEnding(node) => say!("node-ending", "{node} is shutting down"),
            Self::NodeAlive(node) => say!("node-alive", "its node {node} is alive and may attach it"),
            Self::TooYoung { .. } => say!("too-young", "it is under 5 minutes old, and its node may be new to EC2"),
            Self::OwnerMayLive => {
                say!("owner-may-live", "it names no node, and nothing proves that its cluster is gone")
            }
            Self::Detaching => say!("detaching", "it is being detached"),
            Self::ClusterBusy { name, status } => say!("cluster-busy", "cluster {name} is {status}"),
            Self::NodegroupBusy { id, status } => say!("nodegroup-busy", "nodegroup {id} is {status}"),
            Self::BeingReleased(service) => say!("being-released", "only {service} can release it"),
            Self::VpcEmptying => say!("vpc-emptying", "the last things in the VPC are still ending"),
            Self::AfterBlockers => say!("after-holders", "goes once the last ENI has left the group"),
            Self::AfterBalancer => say!("after-balancer", "goes after its load balancer"),
            Self::AfterTheRest => say!("after-the-rest", "goes last, just before the retry"),
            Self::OtherJob(cluster) => say!("other-job", "the job for deleted cluster {cluster} is handling it"),
            Self::OtherDeletion(owner) => say!("other-deletion", "it goes with {owner}, which is being deleted"),
            Self::ProofGoesLast => say!("proof-goes-last", "goes after the rest of what its cluster left"),
            Self::Unlisted(id) => say!("unlisted", "it uses {id}, which EC2 does not list"),
            Self::NeedsYes(proof) | Self::Unchecked(proof) => proof.wording(),
            Self::RetryNeedsYes => say!("needs-yes", "its deletion is retried only once you have said yes"),
            Self::LaterPass => say!("later-pass", "goes in the next batch, once its targets have been read again"),
            Self::LaterBatch => say!("later-batch", "it is checked in a later batch, because of ELB's rate limit"),
            Self::AfterFront(arn) => say!("after-front", "goes after {arn}, which forwards to it"),
        }
    }
}

impl Veto {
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
            Self::OwnRoleDenied { resource, role, .. } => {
                say!(
                    "not-authorised",
                    "AWS denied the deletion of {resource} to that custom resource's own role, {role}"
                )
            }
            Self::NothingToDoWithEks => {
                say!("not-of-eks", "nothing ties it to EKS, so it may be another team's")
            }
        }
    }
}

impl KeepReason {
    pub fn wording(&self) -> Wording {
        match self {
            Self::Veto(veto) => veto.wording(),
            Self::Vetoed(by) => say!("vetoed", "it is dead, but the veto on {by} covers it"),
            Self::NotRead => say!("not-read", "the saved inventory lacks a fact that is needed to judge it"),
            Self::Unreadable(error) => {
                say!("unreadable", "it cannot be judged: {} failed ({})", error.action, error.code)
            }
            Self::DamagedRecord(record) => {
                say!("damaged-record", "a record that may contain a keep tag for it cannot be read: {record}")
            }
            Self::CallFailed { action, code } => say!("call-refused", "AWS refused {action} ({code})"),
            Self::UnknownId => say!("unknown-id", "its physical id does not say which resource it is"),
            Self::MayBeInKeptVpc(vpc) => {
                say!("may-be-in-kept-vpc", "nothing shows which VPC it is in, and {vpc} has the tag {KEEP_TAG}")
            }
            Self::StackUnknown(name) => {
                say!("stack-unknown", "there are too many stacks to search for the one that made {name}")
            }
            Self::RegionsForbidden { forbidden, .. } => say!(
                "regions-forbidden",
                "the organisation forbids {}, so an instance that uses it there could not be seen",
                forbidden.iter().join(", ")
            ),
            Self::TooSlow => say!("too-slow", "AWS answered too slowly to check it within 30 seconds of deleting it"),
            Self::TooManyBalancers => {
                say!("too-many-balancers", "there are too many load balancers for the function to check together")
            }
            Self::Abandoned(service) => say!("abandoned", "{service} detached it 30 minutes ago or more, and left it"),
            Self::MadeLater(cluster) => {
                say!("made-later", "it was made after cluster {cluster} had ended, so by another cluster")
            }
            Self::SiblingServes(other) => {
                say!("sibling-serves", "it shares its controller's security group with {other}, which is serving")
            }
            Self::LiveClusterAdmits { cluster, group } => say!(
                "live-cluster-admits",
                "{group} of live cluster {cluster} has a rule that lets in its controller's security group"
            ),
            Self::ProfileInUse(name) => {
                say!("profile-in-use", "instance profile {name} can still start a node with the role")
            }
            Self::Bystander(resource) => say!("bystander", "it uses {resource}, which a retry would delete"),
            Self::VpcStays(user) => {
                say!("vpc-stays", "the security group that it names goes only with the VPC, which {user} still uses")
            }
            Self::AttemptIsOver => {
                say!("attempt-over", "its deletion failed earlier, and nobody has asked for it again")
            }
            Self::TakenBack(newer) => say!("taken-back", "its cluster has gained {newer} since the deletion failed"),
            Self::MayBeAdopted => {
                say!(
                    "may-be-adopted",
                    "its name is not one that a controller generates, so a person may have made it to outlive the cluster"
                )
            }
            Self::UnseenNodeLives(node) => {
                say!("unseen-node-lives", "EC2 does not list its node {node}, but that node has another ENI in use")
            }
            Self::MayHaveBeenKept => {
                say!("may-have-been-kept", "it is still up, and its owner may have kept it since the deletion failed")
            }
            Self::FailedToDelete => say!("failed-to-delete", "its deletion has failed"),
            Self::DeletionProtection => say!("protected", "it has deletion protection, so EKS refuses to delete it"),
            Self::TerminationProtection { is_eksctls: false } => {
                say!("protected", "it has termination protection, so CloudFormation refuses to delete it")
            }
            Self::TerminationProtection { is_eksctls: true } => say!(
                "protected",
                "it has termination protection. Only eksctl 0.218 or later lifts that by itself, and only for a caller \
                 who may cloudformation:UpdateTerminationProtection"
            ),
            Self::RolledBack(status) => {
                say!("rolled-back", "it is {status}: its creation failed, and it keeps its name until it is deleted")
            }
            Self::PartOfCluster => say!("never-removed", "EKS deletes no cluster that still has one"),
            Self::NodegroupHangs { cluster, scaling_group, issue } => say!(
                "nodegroup-hangs",
                "it has been DELETING for over an hour{}, and cluster {cluster} is still up and billed{}",
                scaling_group.as_ref().map(|it| format!(", waiting for Auto Scaling group {it}")).unwrap_or_default(),
                issue.as_ref().map(|it| format!(" ({it})")).unwrap_or_default()
            ),
            Self::ServiceRoleGone => say!("service-role-gone", "its service role cannot be assumed"),
            Self::RollbackFailed => say!("rollback-failed", "its rollback failed, and nobody has asked to delete it"),
            Self::NotBeingDeleted => say!("not-being-deleted", "it is dead, and goes once the stack is being deleted"),
            Self::Shared(names) => {
                say!("shared", "it has no single owner (tagged as shared by {})", names.iter().join(", "))
            }
            Self::NoCluster => say!("no-cluster", "no tag says which cluster made it"),
            Self::ClusterAlive(name) => say!("cluster-alive", "cluster {name} is alive in this VPC"),
            Self::ClusterUnproven(name) => {
                say!("cluster-unproven", "EKS has no cluster {name} here, and nothing proves that it ever did")
            }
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
            Self::ForeignTargetGroup(arn) => say!("foreign-target-group", "it forwards to {arn}, which is kept"),
            Self::UsedBy(id) => say!("held", "it is needed by {id}, which is kept"),
            Self::GroupNotDoomed => {
                say!("group-not-doomed", "nothing proves that the security group it names is being deleted")
            }
            Self::VpcNotDoomed => {
                say!("vpc-not-doomed", "it goes only with the VPC, and nothing proves that the VPC is being deleted")
            }
            Self::VpcInUse(by) => say!("vpc-in-use", "{by} still uses the VPC"),
            Self::RoleServesOthers(trusts) if trusts.is_empty() => {
                say!("role-serves-others", "its trust policy is unclear")
            }
            Self::RoleServesOthers(trusts) => {
                say!(
                    "role-serves-others",
                    "it trusts {}, and the janitor cannot see whether that still uses it",
                    trusts.join(", ")
                )
            }
            Self::UsesRole(role) => say!("uses-role", "it uses role {role}"),
            Self::NodegroupAlive(status) => {
                say!("nodegroup-alive", "it is {status}, and nobody is deleting it")
            }
            Self::RetryNotReady => say!("retry-not-ready", "it goes only when nothing else prevents the retry"),
            Self::FailedOtherwise(reason) => say!("failed-otherwise", "it failed for another reason: {reason}"),
            Self::MayContainData => say!("may-hold-data", "a retry would delete it, and its type can contain data"),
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
