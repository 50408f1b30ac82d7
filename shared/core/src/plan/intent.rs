//! Whether anybody wants a deletion finished *now*.
//!
//! Proof of death says that a thing is a leak. It does not say that the living things around it are still meant to go:
//! people stop deletions, click the wrong row, and go on using what survived. So whatever reaches past a dead cluster's
//! own leaks needs an [`Intent`] too. The gate cannot be built without one, and every rule about it is in this file.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::objection::{Judged, Objection, VetoSource, stop_if};
use super::reasons::{KeepReason, Veto};
use super::thing::{Kind, Thing};
use crate::Time;
use crate::cluster::record::ClusterRecord;
use crate::inventory::{JobState, Known};
use crate::model::{Nodegroup, Stack};

/// A job that begins this soon after a failure is part of the same attempt.
const ATTEMPT_LASTS: TimeDelta = TimeDelta::hours(1);
/// A refusal counts as part of a cluster's teardown for this long after its `DeleteCluster`.
const TEARDOWN_LASTS: TimeDelta = TimeDelta::hours(2);
/// A refusal shows for this long that the deletion is still being tried. CloudTrail can take minutes to deliver it.
const REFUSAL_LASTS: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Debug)]
pub struct Intent {
    pub asker: Asker,
    /// When the job last opened.
    pub opened_at: Time,
    /// When it was last taken up again after it had closed.
    pub reopened_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub enum Asker {
    /// An event, the patrol, or a request, which anybody can send.
    Janitor,
    /// A person's `fix`, or the `explain` or `scan` that shows what it would do. With no `consent`, nobody is asked.
    Operator {
        naming: Naming,
        consent: Option<Consent>,
    },
    Guard(GuardedRun),
}

impl Asker {
    fn dooms_as_stated(&self) -> bool {
        match self {
            Self::Janitor => false,
            Self::Operator { .. } => true,
            Self::Guard(run) => {
                run.has_deleted_something && (run.is_running() || (run.has_failed() && run.has_reruns_left))
            }
        }
    }

    /// Whether a plan that was made for `earlier` may still be acted on.
    pub(crate) fn wants_as_much_as(&self, earlier: &Self) -> bool {
        self.dooms_as_stated() || !earlier.dooms_as_stated()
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

/// What shows that a stuck resource is really going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DeletionEvidence {
    /// It is merely named.
    None,
    /// AWS keeps refusing its deletion, soon after its cluster's. That opens only the rules for a rule that names a
    /// group, and for GuardDuty.
    Teardown,
    /// A stack or a nodegroup is deleting it, or an operator says that it is being deleted.
    Certain,
}

impl Intent {
    /// For a job that begins now.
    pub fn new(asker: Asker, now: Time) -> Self {
        Self { asker, opened_at: now, reopened_at: None }
    }

    /// For a plan that is only shown, or is yet to be confirmed.
    pub fn of_operator(naming: Naming, now: Time) -> Self {
        Self::new(Asker::Operator { naming, consent: None }, now)
    }

    /// A person runs this with their own credentials.
    pub fn is_operators(&self) -> bool {
        !matches!(self.asker, Asker::Janitor)
    }

    pub(super) fn naming(&self) -> Option<Naming> {
        if let Asker::Operator { naming, .. } = self.asker { Some(naming) } else { None }
    }

    /// Any change for a stack, its retry included. `has_tie` says whether it has or had to do with EKS or Kubernetes.
    pub(super) fn to_help_stack(&self, root: &Stack, has_tie: impl FnOnce() -> Known<bool>) -> Judged {
        stop_if(!root.is_being_deleted(), KeepReason::NotBeingDeleted)?;
        // Its retry would borrow that role, which may delete anything.
        let may_be_another_teams = root.service_role.is_some() && self.naming() != Some(Naming::ByName);
        stop_if(
            may_be_another_teams && !has_tie()?,
            Objection::Veto(VetoSource::Stack(root.id.clone()), Veto::NothingToDoWithEks),
        )
    }

    /// Any change for a nodegroup.
    pub(super) fn to_help_nodegroup(nodegroup: &Nodegroup) -> bool {
        nodegroup.is_ending() || nodegroup.failed_to_delete()
    }

    /// A retry that would delete a cluster or nodes that still work. Their owner may have kept them since the failure.
    pub(super) fn to_delete_what_lives(&self, failed_at: Option<Time>) -> Judged {
        let is_same_attempt = failed_at.is_some_and(|failed_at| {
            self.opened_at <= failed_at + ATTEMPT_LASTS && self.reopened_at.is_none_or(|time| time <= failed_at)
        });
        let is_wanted = match self.naming() {
            Some(Naming::ByName) => true,
            Some(Naming::ByScan) => false,
            Some(Naming::ByError) | None => is_same_attempt,
        };
        stop_if(!is_wanted, KeepReason::MayHaveBeenKept)
    }

    /// Whether AWS is refusing a resource's deletion while this cluster's teardown may be going on. More refusals could
    /// then doom it.
    pub(super) fn may_be_teardown(refusals: JobState, cluster: &ClusterRecord, now: Time) -> bool {
        refusals.refused_at.is_some_and(|last| now < last + REFUSAL_LASTS)
            && cluster.ending_at.is_some_and(|began| now < began + TEARDOWN_LASTS)
    }

    /// One refusal may be a click on the wrong row, and those before the cluster's end were bound to be refused.
    pub(super) fn to_doom_by_refusals(refusals: JobState, cluster: &ClusterRecord, now: Time) -> bool {
        let (Some(before), Some(last), Some(gone_at)) = (refusals.refused_before, refusals.refused_at, cluster.gone_at)
        else {
            return false;
        };
        Self::may_be_teardown(refusals, cluster, now) && last > gone_at && last < before + REFUSAL_LASTS
    }

    /// Whether what the operator's flags or tool say of a resource dooms it now.
    pub(super) fn to_doom_as_stated(&self) -> bool {
        self.asker.dooms_as_stated()
    }

    /// Whether a person who is being asked has said yes to this.
    pub(super) fn has_consent(&self, change: ChangeKind, thing: &Thing) -> bool {
        match &self.asker {
            Asker::Operator { consent: Some(consent), .. } => consent.covers(change, thing),
            Asker::Operator { consent: None, .. } | Asker::Janitor | Asker::Guard(_) => true,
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
    /// The guard has had a signal.
    pub is_interrupted: bool,
    pub has_reruns_left: bool,
    /// This run of it has deleted something of a cluster's or its VPC's, so nobody answered no at its prompt.
    pub has_deleted_something: bool,
}

impl GuardedRun {
    /// It ended with an error of its own. A shell reports a signal as 128 and its number.
    pub fn has_failed(self) -> bool {
        !self.is_interrupted && self.status.is_some_and(|status| status != 0 && !(129..=160).contains(&status))
    }

    fn is_running(self) -> bool {
        self.status.is_none() && !self.is_interrupted
    }

    /// Terraform also ends with status 1 when a person stops it. While a cluster lives, only a stack or a nodegroup of
    /// its own that failed in this run shows that AWS stopped the command instead.
    pub fn is_wanted_again(self, mut live_clusters_saw_failure: impl Iterator<Item = bool>) -> bool {
        self.has_failed() && self.has_deleted_something && live_clusters_saw_failure.all(|saw_failure| saw_failure)
    }
}
