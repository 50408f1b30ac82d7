//! Why a thing is not removed now. Rules and the gate return it as their error, so `?` reads "unless this holds it".

use super::reasons::{KeepReason, Veto, WaitReason};
use crate::inventory::Unknown;
use crate::model::NodegroupId;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Objection {
    Wait(WaitReason),
    Keep(KeepReason),
    /// Kept because of a veto on something else.
    Veto(VetoSource, Veto),
}

/// What can carry a veto that reaches beyond itself.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum VetoSource {
    /// By id, or else by name.
    Stack(String),
    Cluster(String),
    Nodegroup(NodegroupId),
}

pub(super) type Judged<T = ()> = Result<T, Objection>;

impl Objection {
    pub fn keeps(&self) -> bool {
        !matches!(self, Self::Wait(_))
    }

    /// Whether a fact could not be had, as opposed to one that speaks against the change.
    pub fn is_lack_of_facts(&self) -> bool {
        use KeepReason::*;
        matches!(
            self,
            Self::Keep(NotRead | Unreadable(_) | DamagedRecord(_) | StackUnknown(_) | RegionsForbidden { .. })
        )
    }

    pub fn is_not_read(&self) -> bool {
        *self == Self::Keep(KeepReason::NotRead)
    }
}

impl From<WaitReason> for Objection {
    fn from(reason: WaitReason) -> Self {
        Self::Wait(reason)
    }
}

impl From<KeepReason> for Objection {
    fn from(reason: KeepReason) -> Self {
        Self::Keep(reason)
    }
}

impl From<Veto> for Objection {
    fn from(veto: Veto) -> Self {
        Self::Keep(veto.into())
    }
}

impl From<Unknown> for Objection {
    fn from(unknown: Unknown) -> Self {
        Self::Keep(match unknown {
            Unknown::NotRead => KeepReason::NotRead,
            Unknown::Failed(error) => KeepReason::Unreadable(error),
            Unknown::Damaged(record) => KeepReason::DamagedRecord(record),
            Unknown::TooManyStacks(name) => KeepReason::StackUnknown(name),
        })
    }
}

/// Passes only if every check does. A reason to keep outranks a missing fact, and both outrank a reason to wait.
///
/// All checks are run, so that one round of reads answers them all.
pub(super) fn all(checks: impl IntoIterator<Item = Judged>) -> Judged {
    let holds = checks.into_iter().filter_map(Result::err);
    holds.min_by_key(|objection| (!objection.keeps(), objection.is_not_read())).map_or(Ok(()), Err)
}

/// Holds back with `reason` if `condition` is true.
pub(super) fn stop_if(condition: bool, reason: impl Into<Objection>) -> Judged {
    if condition { Err(reason.into()) } else { Ok(()) }
}
