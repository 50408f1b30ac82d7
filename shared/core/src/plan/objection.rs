//! Why a thing is not removed now. The rules and the gate return an objection as their error, so `check()?` reads "go
//! on unless this check objects".

use std::cell::RefCell;
use std::collections::HashMap;

use super::reasons::{KeepReason, Veto, WaitReason};
use crate::inventory::Unknown;
use crate::model::{ClusterNameBuf, NodegroupId, StackIdBuf};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Objection {
    Wait(WaitReason),
    Keep(KeepReason),
    /// The thing is kept because of a veto on something else.
    Veto(VetoSource, Veto),
}

/// A resource whose veto also covers the things that belong to it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum VetoSource {
    /// The stack's id, or its name if the id is not known.
    Stack(StackIdBuf),
    Cluster(ClusterNameBuf),
    Nodegroup(NodegroupId),
}

pub(super) type Judged<T = ()> = Result<T, Objection>;

impl Objection {
    pub fn keeps(&self) -> bool {
        !matches!(self, Self::Wait(_))
    }

    /// Whether the objection is that a fact could not be read, as opposed to a fact that speaks against the change.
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

/// Passes only if every check does. If several object, a reason to keep wins over a fact that is not read yet, and both
/// win over a reason to wait.
///
/// Every check is run even after one has objected, so that all the facts they lack are fetched in one round of reads.
pub(super) fn all(checks: impl IntoIterator<Item = Judged>) -> Judged {
    let objections = checks.into_iter().filter_map(Result::err);
    objections.min_by_key(|objection| (!objection.keeps(), objection.is_not_read())).map_or(Ok(()), Err)
}

/// Objects with `reason` if `condition` is true.
pub(super) fn stop_if(condition: bool, reason: impl Into<Objection>) -> Judged {
    if condition { Err(reason.into()) } else { Ok(()) }
}

/// Remembers the answers of checks within one plan. Thousands of ENIs or load balancers can share one group and one
/// cluster, and each would otherwise ask the same questions.
#[derive(Default)]
pub(super) struct Answers(RefCell<HashMap<(&'static str, String), Judged>>);

impl Answers {
    pub fn once(&self, question: &'static str, subject: &str, answer: impl FnOnce() -> Judged) -> Judged {
        let key = (question, subject.to_owned());
        let known = self.0.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = answer();
            self.0.borrow_mut().insert(key, answer.clone());
            answer
        })
    }
}
