//! When a nodegroup counts as hanging in `DELETING`.

use chrono::TimeDelta;

use super::reasons::KeepReason;
use crate::Time;
use crate::model::Nodegroup;

/// EKS deletes a nodegroup well within this time, unless something keeps it from finishing.
const NODEGROUP_HANGS_AFTER: TimeDelta = TimeDelta::hours(1);

/// Whether a nodegroup has been `DELETING` for too long. EKS may not move `modifiedAt` when a deletion begins, so any
/// later time that the caller knows for that, `began_at`, counts instead.
pub(crate) fn hangs(nodegroup: &Nodegroup, began_at: Option<Time>, now: Time) -> bool {
    nodegroup.is_ending() && nodegroup.changed_at.max(began_at).is_some_and(|time| now >= time + NODEGROUP_HANGS_AFTER)
}

pub(super) fn hang_of(nodegroup: &Nodegroup) -> KeepReason {
    KeepReason::NodegroupHangs {
        cluster: nodegroup.id.cluster.clone(),
        scaling_group: nodegroup.scaling_groups.first().cloned(),
        issue: nodegroup.issues.first().map(|issue| crate::text::shorten(issue, 200)),
    }
}
