//! Whether anybody wants a deletion finished *now*.
//!
//! People stop deletions, click the wrong row, and go on using what survived. So the janitor finishes only the attempt
//! that it has followed, or one that a person asks for now. The gate cannot be built without an [`Intent`].

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::thing::{Kind, Thing};
use crate::Time;
use crate::cluster::record::ClusterRecord;
use crate::inventory::JobState;

/// A job that begins this soon after a failure is part of the same attempt. That leaves time for the hourly patrol to
/// make up for a lost event.
const ATTEMPT_LASTS: TimeDelta = TimeDelta::minutes(90);
/// A refusal counts as part of a cluster's teardown for this long after its `DeleteCluster`.
const TEARDOWN_LASTS: TimeDelta = TimeDelta::hours(2);
/// A refusal shows for this long that the deletion is still being tried. CloudTrail can take minutes to deliver it.
const REFUSAL_LASTS: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Debug)]
pub struct Intent {
    pub asker: Asker,
    /// When the job was opened, or was last taken up again after it had closed or lost its message.
    pub began_at: Time,
    /// When somebody last called `DeleteNodegroup` for the target. EKS does not say when that deletion failed.
    pub called_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub enum Asker {
    /// An event or the patrol.
    Janitor,
    /// A request event, which anybody can send.
    Request,
    /// A person's `fix`, or the `explain` or `scan` that shows what it would do. With no `consent`, nobody is asked.
    Operator {
        naming: Naming,
        consent: Option<Consent>,
    },
    Guard(GuardedRun),
}

impl Asker {
    /// Whether what the operator's tool has printed dooms a resource now.
    fn counts_output(&self) -> bool {
        match self {
            Self::Janitor | Self::Request => false,
            Self::Operator { .. } => true,
            Self::Guard(run) => run.is_running() || (run.has_failed() && run.may_run_again),
        }
    }

    /// The same for the operator's flags. A guarded command may still be at its prompt, where the answer may be no.
    fn counts_flags(&self) -> bool {
        self.counts_output() && !matches!(self, Self::Guard(run) if !run.has_deleted_something)
    }

    /// A guarded command does its own deleting. Only eksctl never finishes a stack that has failed.
    fn may_retry(&self) -> bool {
        !matches!(self, Self::Guard(run) if !run.is_eksctl || run.was_stopped())
    }

    /// Whether a plan that was made for `earlier` may still be acted on.
    pub(crate) fn wants_as_much_as(&self, earlier: &Self) -> bool {
        [Self::counts_output, Self::counts_flags, Self::may_retry].iter().all(|wants| wants(self) || !wants(earlier))
    }
}

/// How an operator came to the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Naming {
    #[default]
    ByName,
    ByError,
    /// A scan found it, as for `fix --all`.
    ByScan,
}

/// How much of a failed deletion is still wanted, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wanted {
    Nothing,
    /// Somebody has asked for it since, which is never enough to delete a cluster or nodes that work.
    WhatIsDead,
    /// It is the attempt that the job has followed. What works may go too, if the job saw what stopped the attempt.
    SameAttempt,
    /// A person has named the stack or the nodegroup, and is told what works and will be deleted.
    Everything,
}

impl Intent {
    /// For a job that begins now.
    pub fn new(asker: Asker, now: Time) -> Self {
        Self { asker, began_at: now, called_at: None }
    }

    /// For a plan that is only shown, or is yet to be confirmed.
    pub fn of_operator(naming: Naming, now: Time) -> Self {
        Self::new(Asker::Operator { naming, consent: None }, now)
    }

    /// A person runs this with their own credentials.
    pub fn is_operators(&self) -> bool {
        matches!(self.asker, Asker::Operator { .. } | Asker::Guard(_))
    }

    pub(super) fn naming(&self) -> Option<Naming> {
        if let Asker::Operator { naming, .. } = self.asker { Some(naming) } else { None }
    }

    /// `handed_back_at` is the last failure on which a job has closed.
    pub(super) fn after_failure(&self, failed_at: Option<Time>, handed_back_at: Option<Time>) -> Wanted {
        let is_same_attempt = self.called_at.or(failed_at).is_some_and(|attempt_at| {
            self.began_at <= attempt_at + ATTEMPT_LASTS && handed_back_at.is_none_or(|time| time < attempt_at)
        });
        match &self.asker {
            Asker::Operator { naming: Naming::ByName, .. } => Wanted::Everything,
            Asker::Operator { naming: Naming::ByScan, .. } => Wanted::WhatIsDead,
            Asker::Guard(run) if run.was_stopped() => Wanted::Nothing,
            _ if is_same_attempt => Wanted::SameAttempt,
            Asker::Operator { naming: Naming::ByError, .. } | Asker::Request => Wanted::WhatIsDead,
            Asker::Guard(run) if run.is_eksctl => Wanted::WhatIsDead,
            Asker::Janitor | Asker::Guard(_) => Wanted::Nothing,
        }
    }

    /// Whether AWS is refusing a resource's deletion while this cluster's teardown may be going on. More refusals could
    /// then doom it.
    pub(super) fn may_be_teardown(refusals: JobState, cluster: &ClusterRecord, now: Time) -> bool {
        refusals.refused_at.is_some_and(|last| now < last + REFUSAL_LASTS)
            && cluster.ending_at.is_some_and(|began| now < began + TEARDOWN_LASTS)
    }

    /// One refusal may be a click on the wrong row, and those before the cluster's end were bound to be refused.
    pub(super) fn refusals_count(refusals: JobState, cluster: &ClusterRecord, now: Time) -> bool {
        let (Some(before), Some(last), Some(gone_at)) = (refusals.refused_before, refusals.refused_at, cluster.gone_at)
        else {
            return false;
        };
        Self::may_be_teardown(refusals, cluster, now) && last > gone_at && last < before + REFUSAL_LASTS
    }

    pub(super) fn counts_output(&self) -> bool {
        self.asker.counts_output()
    }

    pub(super) fn counts_flags(&self) -> bool {
        self.asker.counts_flags()
    }

    pub(super) fn may_retry(&self) -> bool {
        self.asker.may_retry()
    }

    /// Whether a person who is being asked has said yes to this.
    pub(super) fn has_consent(&self, change: ChangeKind, thing: &Thing) -> bool {
        match &self.asker {
            Asker::Operator { consent: Some(consent), .. } => consent.covers(change, thing),
            Asker::Operator { consent: None, .. } | Asker::Janitor | Asker::Request | Asker::Guard(_) => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    Remove(Kind),
    /// From an instance that is alive, which is more than removing a leak.
    Detach,
    Retry,
}

/// A yes is to a kind of change for a cluster, since one removal uncovers more of the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consent {
    pub changes: BTreeSet<(ChangeKind, Option<String>)>,
    /// The ids of what the person was told would stay.
    pub shown_as_kept: BTreeSet<String>,
}

impl Consent {
    pub fn covers(&self, change: ChangeKind, thing: &Thing) -> bool {
        self.changes.contains(&(change, thing.cluster.clone())) && !self.shown_as_kept.contains(&thing.id)
    }
}

/// How things stand with the command that `guard` runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GuardedRun {
    /// As a shell would give it. `None` while it runs.
    pub status: Option<i32>,
    /// The guard has had a signal, or the command's output says that somebody stopped it.
    pub is_interrupted: bool,
    /// Reruns are left, and the output shows nothing that rules one out.
    pub may_run_again: bool,
    /// This run has deleted something of a cluster's, so nobody answered no at its prompt.
    pub has_deleted_something: bool,
    pub is_eksctl: bool,
}

impl GuardedRun {
    /// It ended with an error of its own.
    pub fn has_failed(self) -> bool {
        self.status.is_some_and(|status| status != 0) && !self.was_stopped()
    }

    /// A shell reports a signal as 128 and its number.
    pub fn was_stopped(self) -> bool {
        self.is_interrupted || self.status.is_some_and(|status| (129..=160).contains(&status))
    }

    fn is_running(self) -> bool {
        self.status.is_none() && !self.is_interrupted
    }
}
