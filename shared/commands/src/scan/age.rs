//! `--older-than`. A balancer can be years older than the deletion that orphaned it, so age counts from that deletion.

use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::error::{CloudError, CloudResult};
use janitor_core::ports::ClusterDeletion;
use janitor_core::scan::{Row, State};

use crate::context::Context;

/// CloudTrail's event history goes back this far.
const HISTORY_LASTS: TimeDelta = TimeDelta::days(90);

/// The limit in one region.
pub(crate) struct AgeLimit {
    age: TimeDelta,
    now: Time,
    history: CloudResult<Vec<ClusterDeletion>>,
}

impl AgeLimit {
    /// Returns `None` if no limit was given.
    pub async fn read(context: &Context<'_>, age: Option<TimeDelta>) -> Option<Self> {
        Some(Self { age: age?, now: context.now(), history: context.session.cluster_deletions(&context.region).await })
    }

    /// Why every cluster is left out, if the history could not be read.
    pub fn error(&self) -> Option<&CloudError> {
        self.history.as_ref().err()
    }

    pub fn is_met_by(&self, row: &Row) -> bool {
        let clusters: Vec<_> = row.clusters().collect();
        let newest_call = match &self.history {
            Ok(history) => history.iter().filter(|it| clusters.contains(&&*it.cluster)).map(|it| it.at).max(),
            Err(_) if clusters.is_empty() => None,
            Err(_) => return false,
        };
        let deleted_at = match row.state {
            State::Gone | State::ProbablyGone | State::InUse => {
                row.deleted_at.max(newest_call).or(Some(self.now - HISTORY_LASTS))
            }
            // A deletion that has not ended, and has no date, may have been tried just now.
            State::Failed | State::HeldUp | State::RollbackFailed | State::Abandoned => {
                row.last_active_at.and(row.last_active_at.max(newest_call))
            }
        };
        deleted_at.and(deleted_at.max(row.last_active_at)).is_some_and(|time| self.now - time >= self.age)
    }
}

/// The rows that meet the limit, and then the others.
pub(crate) fn split_by_age(rows: Vec<Row>, limit: Option<&AgeLimit>) -> (Vec<Row>, Vec<Row>) {
    rows.into_iter().partition(|row| limit.is_none_or(|limit| limit.is_met_by(row)))
}
