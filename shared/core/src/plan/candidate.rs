//! What a rule proposes: one change, with the proof that the thing it changes is dead.

use super::objection::Judged;
use super::reasons::{Proof, WaitReason};
use super::users::Resource;
use crate::model::*;

/// A change that a rule has proved safe. Only the gate can turn it into a removal.
pub(super) struct Candidate<'a> {
    pub change: Change<'a>,
    pub proof: Proof,
    pub purpose: Purpose<'a>,
    /// What must happen before the change can be made. `None` if it can be made now.
    pub after: Option<WaitReason>,
}

/// Why a change is made. The purpose decides which questions the gate asks in addition to the vetoes.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// The thing's owner is dead, which is reason enough to remove the thing.
    RemovesLeak,
    /// The change is made only because somebody is deleting something else.
    Finishes(Doom<'a>),
    /// The change takes a policy or an instance profile off a role, just before the role's stack is deleted again.
    PreparesRetry,
}

/// The conclusion that somebody is deleting a resource. Only `rules/doom.rs` draws it.
#[derive(Clone, Copy)]
pub(super) struct Doom<'a> {
    pub by: Deleter,
    /// The resource whose users would be affected if the deletion were finished. The gate changes nothing for the
    /// deletion's sake while this resource has a bystander.
    pub affects: Resource<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Deleter {
    /// CloudFormation or EKS is deleting the resource, as part of the job's own stack or nodegroup.
    Service,
    /// A tool keeps trying to delete the resource during a cluster's teardown, and AWS keeps refusing.
    RefusedCalls,
    /// The operator says that the resource is being deleted, with a flag or through their tool's output.
    Operator,
}

impl<'a> Candidate<'a> {
    pub fn new(change: Change<'a>, proof: Proof, purpose: Purpose<'a>) -> Self {
        Self { change, proof, purpose, after: None }
    }

    pub fn leak(change: Change<'a>, proof: Proof) -> Self {
        Self::new(change, proof, Purpose::RemovesLeak)
    }

    /// Adds one more condition to the proof. If the condition needs a fact that has not been read, the candidate waits
    /// and is not rejected. That lets a saved inventory which lacks the fact still show what was dead.
    pub fn provided(self, condition: Judged) -> Judged<Self> {
        match condition {
            Err(objection) if objection.is_not_read() => {
                let unchecked = WaitReason::Unchecked(self.proof.clone());
                Ok(self.after_if(true, unchecked))
            }
            condition => condition.map(|()| self),
        }
    }

    #[must_use]
    pub fn after_if(self, condition: bool, reason: WaitReason) -> Self {
        Self { after: self.after.or(condition.then_some(reason)), ..self }
    }
}

/// Every change that the janitor can make, with the inventory's description of the thing that is changed.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    DeleteInterface(&'a Interface),
    DetachInterface {
        interface: &'a Interface,
        attachment: &'a Attachment,
        instance: &'a Instance,
    },
    DeleteBalancer(&'a Balancer),
    DeleteTargetGroup(&'a TargetGroup),
    DeleteGroup(&'a SecurityGroup),
    /// `rule` belongs to `group`, and lets traffic in from `named` or out to it.
    RevokeRule {
        rule: &'a SecurityGroupRule,
        group: &'a SecurityGroup,
        named: &'a SecurityGroup,
    },
    DeleteEndpoint(&'a Endpoint),
    TerminateInstance(&'a Instance),
    DetachPolicy {
        role: &'a Role,
        policy_arn: &'a str,
    },
    LeaveProfile {
        role: &'a Role,
        profile: &'a Profile,
    },
}

impl Change<'_> {
    pub fn action(self) -> Action {
        match self {
            Self::DeleteInterface(it) => Action::DeleteInterface { id: it.id.clone() },
            Self::DetachInterface { interface, attachment, .. } => {
                Action::DetachInterface { id: interface.id.clone(), attachment: attachment.id.clone() }
            }
            Self::DeleteBalancer(it) if it.is_classic() => Action::DeleteClassicBalancer { name: it.id.clone() },
            Self::DeleteBalancer(it) => Action::DeleteBalancer { arn: it.id.clone() },
            Self::DeleteTargetGroup(it) => Action::DeleteTargetGroup { arn: it.arn.clone() },
            Self::DeleteGroup(it) => Action::DeleteGroup { id: it.id.clone() },
            Self::RevokeRule { rule, .. } => Action::RevokeRule(rule.clone()),
            Self::DeleteEndpoint(it) => Action::DeleteEndpoint { id: it.id.clone() },
            Self::TerminateInstance(it) => Action::TerminateInstance { id: it.id.clone() },
            Self::DetachPolicy { role, policy_arn } => {
                Action::DetachPolicy { role: role.name.clone(), policy_arn: policy_arn.into() }
            }
            Self::LeaveProfile { role, profile } => {
                Action::LeaveProfile { role: role.name.clone(), profile: profile.name.clone() }
            }
        }
    }
}

/// The AWS call that a removal stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    DeleteInterface { id: String },
    DetachInterface { id: String, attachment: String },
    DeleteClassicBalancer { name: String },
    DeleteBalancer { arn: String },
    DeleteTargetGroup { arn: String },
    RevokeRule(SecurityGroupRule),
    DeleteGroup { id: String },
    DeleteEndpoint { id: String },
    TerminateInstance { id: String },
    DetachPolicy { role: String, policy_arn: String },
    LeaveProfile { role: String, profile: String },
}

impl Action {
    /// The id under which reports and the journal list the thing that this call changes.
    pub fn changed_id(&self) -> String {
        match self {
            Self::DeleteInterface { id }
            | Self::DetachInterface { id, .. }
            | Self::DeleteClassicBalancer { name: id }
            | Self::DeleteBalancer { arn: id }
            | Self::DeleteTargetGroup { arn: id }
            | Self::RevokeRule(SecurityGroupRule { id, .. })
            | Self::DeleteGroup { id }
            | Self::DeleteEndpoint { id }
            | Self::TerminateInstance { id } => id.clone(),
            // A customer's policy may have the same name as one of AWS's, so only AWS's own are shortened to their
            // name.
            Self::DetachPolicy { role, policy_arn } if is_aws_managed(policy_arn) => {
                format!("{role}/{}", policy_arn.rsplit('/').next().unwrap_or(policy_arn))
            }
            Self::DetachPolicy { role, policy_arn: name } | Self::LeaveProfile { role, profile: name } => {
                format!("{role}/{name}")
            }
        }
    }

    /// Whether AWS may answer "in use" for a while after the resource's last user has gone. For such a call that answer
    /// means "look again", and not "failed".
    pub fn may_linger_in_use(&self) -> bool {
        matches!(self, Self::DeleteInterface { .. } | Self::DeleteGroup { .. } | Self::DeleteTargetGroup { .. })
    }
}

pub(super) fn is_aws_managed(policy_arn: &str) -> bool {
    Arn::parse(policy_arn).is_some_and(|arn| arn.account == "aws")
}
