//! Whether anybody wants a deletion finished *now*.
//!
//! People stop deletions, click the wrong row, and go on using what survived. So the janitor finishes only the attempt
//! that it has followed, or one that a person asks for now. The gate cannot be built without an [`Intent`].

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::kind::Kind;
use crate::Time;
use crate::inventory::JobState;
use crate::model::{ClusterNameBuf, ClusterRecord};

/// A job that begins within this time of a failure belongs to the same attempt. The time is long enough for the hourly
/// patrol to make up for a lost event.
const ATTEMPT_LASTS: TimeDelta = TimeDelta::minutes(90);
/// A refused delete call counts as part of a cluster's teardown for this long after the cluster's `DeleteCluster`.
const TEARDOWN_LASTS: TimeDelta = TimeDelta::hours(2);
/// A refused delete call shows for this long that the caller is still trying. CloudTrail can take minutes to deliver
/// the call.
const REFUSAL_LASTS: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Debug)]
pub struct Intent {
    pub asker: Asker,
    /// When the job was opened, or when it was last reopened after it had closed or lost its message.
    pub began_at: Time,
    /// When somebody last called `DeleteNodegroup` for the target. This stands in for the time of the failure, which
    /// EKS does not give.
    pub called_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub enum Asker {
    /// The job was opened by an event or by the patrol.
    Janitor,
    /// The job was opened by a request event, which anybody in the account can send.
    Request,
    /// A person runs `fix`, or an `explain` or `scan` that shows what `fix` would do. `consent` is `None` if no
    /// confirmation is asked for.
    Operator {
        naming: Naming,
        consent: Option<Consent>,
    },
    Guard(GuardedRun),
}

impl Asker {
    /// Whether the output of the operator's tool counts, at this moment, as evidence that a resource is being deleted.
    fn counts_output(&self) -> bool {
        match self {
            Self::Janitor | Self::Request => false,
            Self::Operator { .. } => true,
            Self::Guard(run) => run.is_running() || (run.has_failed() && run.may_run_again),
        }
    }

    /// Whether the operator's flags count as such evidence. They do not while a guarded command may still be at its
    /// prompt, where the person may answer no.
    fn counts_flags(&self) -> bool {
        self.counts_output() && !matches!(self, Self::Guard(run) if !run.has_deleted_something)
    }

    /// Whether the janitor may retry a deletion for this asker. A guarded command does its own deleting, except eksctl,
    /// which never returns to a stack that has failed.
    fn may_retry(&self) -> bool {
        !matches!(self, Self::Guard(run) if !run.is_eksctl || run.was_stopped())
    }

    /// Whether this asker still wants all that `earlier` did, so that a plan made for `earlier` may be acted on.
    pub(crate) fn wants_as_much_as(&self, earlier: &Self) -> bool {
        [Self::counts_output, Self::counts_flags, Self::may_retry].iter().all(|wants| wants(self) || !wants(earlier))
    }
}

/// How an operator chose the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Naming {
    #[default]
    ByName,
    ByError,
    /// A scan found the target, as for `fix --all`.
    ByScan,
}

/// How much of a failed deletion is still wanted, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wanted {
    Nothing,
    /// Somebody has asked for the deletion since it failed. That is never enough to delete a cluster or nodes that
    /// still work.
    WhatIsDead,
    /// The job has followed this very attempt. A working cluster or working nodes may be deleted too, if the job saw
    /// what stopped the attempt.
    SameAttempt,
    /// A person has named the stack or the nodegroup, and is told which working clusters and nodes will be deleted.
    Everything,
}

impl Intent {
    /// The intent of a job that begins now.
    pub fn new(asker: Asker, now: Time) -> Self {
        Self { asker, began_at: now, called_at: None }
    }

    /// The intent of a plan that is only shown, or that the operator has yet to confirm.
    pub fn of_operator(naming: Naming, now: Time) -> Self {
        Self::new(Asker::Operator { naming, consent: None }, now)
    }

    /// Whether a person runs the job with their own credentials.
    pub fn is_from_operator(&self) -> bool {
        matches!(self.asker, Asker::Operator { .. } | Asker::Guard(_))
    }

    pub(super) fn naming(&self) -> Option<Naming> {
        if let Asker::Operator { naming, .. } = self.asker { Some(naming) } else { None }
    }

    /// How much of a failed deletion is still wanted. `handed_back_at` is the time of the last failure on which a job
    /// gave up and told a person, which ends that attempt.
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

    /// Whether the refused calls to delete a resource are recent, and fall within this cluster's teardown. If so,
    /// further refusals could doom the resource.
    pub(super) fn may_be_teardown(refusals: JobState, cluster: &ClusterRecord, now: Time) -> bool {
        refusals.refused_at.is_some_and(|last| now < last + REFUSAL_LASTS)
            && cluster.ending_at.is_some_and(|began| now < began + TEARDOWN_LASTS)
    }

    /// Whether the refused calls show that somebody is deleting the resource. There must be two, because one may be a
    /// click on the wrong row. The last must come after the cluster has gone, because AWS was bound to refuse earlier
    /// ones.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    Remove(Kind),
    /// Detaching an ENI from a running instance is more than removing a leak, so it needs an agreement of its own.
    Detach,
    Retry,
}

/// What an operator has agreed to. The agreement is to a kind of change for a cluster, and not to single things,
/// because each removal can uncover more of the same kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consent {
    pub changes: BTreeSet<(ChangeKind, Option<ClusterNameBuf>)>,
    /// The ids of the things that the operator was told would be kept. The agreement never covers them.
    pub shown_as_kept: BTreeSet<String>,
}

/// The state of the command that `guard` runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GuardedRun {
    /// The exit status, as a shell would give it. `None` while the command runs.
    pub status: Option<i32>,
    /// `guard` has received a signal, or the command's output says that somebody stopped the command.
    pub is_interrupted: bool,
    /// Reruns are left, and nothing in the output rules one out.
    pub may_run_again: bool,
    /// This run has deleted some part of a cluster, which shows that nobody answered no at its prompt.
    pub has_deleted_something: bool,
    pub is_eksctl: bool,
}

impl GuardedRun {
    /// Whether the command ended with an error of its own, and was not stopped by a person.
    pub fn has_failed(self) -> bool {
        self.status.is_some_and(|status| status != 0) && !self.was_stopped()
    }

    /// Whether somebody stopped the command. A shell reports death by a signal as 128 plus the signal's number.
    pub fn was_stopped(self) -> bool {
        self.is_interrupted || self.status.is_some_and(|status| (129..=160).contains(&status))
    }

    fn is_running(self) -> bool {
        self.status.is_none() && !self.is_interrupted
    }
}
