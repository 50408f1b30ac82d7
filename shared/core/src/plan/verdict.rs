//! The three verdicts, and the calls that a removal can stand for.

use super::{Pending, Proof, Refusal, Wording};
use crate::inventory::Unknown;
use crate::model::Rule;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Remove(Removal),
    Wait(Pending),
    Keep(Refusal),
}

impl Verdict {
    /// To be removed, now or as soon as what comes before it is gone.
    pub fn leads_to_removal(&self) -> bool {
        match self {
            Self::Remove(_) => true,
            Self::Wait(pending) => pending.leads_to_removal(),
            Self::Keep(_) => false,
        }
    }

    pub fn wording(&self) -> Wording {
        match self {
            Self::Remove(removal) => removal.proof.wording(),
            Self::Wait(pending) => pending.wording(),
            Self::Keep(refusal) => refusal.wording(),
        }
    }
}

/// Permission to make one call. Its fields are private, so only the planner can give it.
#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    pub(super) action: Action,
    pub(super) proof: Proof,
}

impl Removal {
    pub fn action(&self) -> &Action {
        &self.action
    }

    pub fn proof(&self) -> &Proof {
        &self.proof
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    DeleteInterface { id: String },
    DetachInterface { id: String, attachment: String },
    DeleteClassicBalancer { name: String },
    DeleteBalancer { arn: String },
    DeleteTargetGroup { arn: String },
    RevokeRule(Rule),
    DeleteGroup { id: String },
    DeleteEndpoint { id: String },
    TerminateInstance { id: String },
    DetachPolicy { role: String, policy_arn: String },
    LeaveProfile { role: String, profile: String },
}

impl Action {
    /// AWS says "in use" of these for a while after their last user went, so that answer means look again.
    pub fn may_linger_in_use(&self) -> bool {
        matches!(self, Self::DeleteInterface { .. } | Self::DeleteGroup { .. } | Self::DeleteTargetGroup { .. })
    }
}

/// Why not now. Rules return it as their error, so that `?` reads "unless this holds it back".
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Hold {
    Wait(Pending),
    Keep(Refusal),
}

pub(super) type Judged<T = Removal> = Result<T, Hold>;

impl From<Pending> for Hold {
    fn from(pending: Pending) -> Self {
        Self::Wait(pending)
    }
}

impl From<Refusal> for Hold {
    fn from(refusal: Refusal) -> Self {
        Self::Keep(refusal)
    }
}

impl From<Unknown> for Hold {
    fn from(unknown: Unknown) -> Self {
        Self::Keep(match unknown {
            Unknown::NotRead => Refusal::NotRead,
            Unknown::Failed(error) => Refusal::Unreadable { action: error.action, code: error.code },
        })
    }
}

impl From<Judged> for Verdict {
    fn from(judged: Judged) -> Self {
        match judged {
            Ok(removal) => Self::Remove(removal),
            Err(Hold::Wait(pending)) => Self::Wait(pending),
            Err(Hold::Keep(refusal)) => Self::Keep(refusal),
        }
    }
}

/// Passes only if every check does. A reason to keep outranks a reason to wait.
///
/// All checks are run, so that one round of reads answers them all.
pub(super) fn all(checks: impl IntoIterator<Item = Judged<()>>) -> Judged<()> {
    let holds: Vec<Hold> = checks.into_iter().filter_map(Result::err).collect();
    holds.into_iter().min_by_key(|hold| matches!(hold, Hold::Wait(_))).map_or(Ok(()), Err)
}

/// Holds back with `reason` if `condition` is true.
pub(super) fn stop_if(condition: bool, reason: impl Into<Hold>) -> Judged<()> {
    if condition { Err(reason.into()) } else { Ok(()) }
}
