//! What the janitor has seen of one cluster. It is stored because EKS forgets all of it when the cluster is deleted.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::{Cluster, ClusterNameBuf, StackIdBuf, VpcIdBuf, is_recreated};

/// For this long after a keep tag was seen, a read that lacks the tag may be stale.
pub const TAG_SHOWS_WITHIN: TimeDelta = TimeDelta::seconds(30);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterRecord {
    pub name: ClusterNameBuf,
    pub vpc: VpcIdBuf,
    /// `None` for a cluster that is known only by what it left behind.
    pub created_at: Option<Time>,
    /// The stack that made the cluster.
    pub stack: Option<StackIdBuf>,
    /// The cluster had the keep tag at `tags_read_at`.
    pub keep: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags_read_at: Option<Time>,
    /// When `DeleteCluster` was called, or else when the cluster was first seen `DELETING`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending_at: Option<Time>,
    /// The ARN of whoever called `DeleteCluster`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_by: Option<String>,
    /// When the cluster was first seen to be gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gone_at: Option<Time>,
    /// EKS's own security groups for this name that were left at `gone_at`, if they were read. Any other such group
    /// belongs to a later cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups_left: Option<BTreeSet<String>>,
}

impl ClusterRecord {
    /// Returns `None` for a cluster that is in no VPC.
    pub fn of(cluster: &Cluster, now: Time) -> Option<Self> {
        Some(Self {
            name: cluster.name.clone(),
            vpc: cluster.vpc.clone()?,
            created_at: cluster.created_at,
            stack: cluster.tags.stack().map(Into::into),
            keep: cluster.tags.say_keep(),
            tags_read_at: Some(now),
            ending_at: cluster.is_ending().then_some(now),
            ..Self::default()
        })
    }

    /// Whether both records are about one cluster, and not about two clusters that had the same name.
    pub fn is_same_cluster(&self, other: &Self) -> bool {
        (&self.name, &self.vpc, self.created_at.is_some()) == (&other.name, &other.vpc, other.created_at.is_some())
            && !is_recreated(self.created_at, other.created_at)
    }

    /// A keep tag can be removed until the cluster's deletion begins. A tag that is seen after that counts for ever.
    fn keeps_for_good(&self) -> bool {
        self.keep && self.ending_at.is_some_and(|began| self.tags_read_at.is_none_or(|read| read >= began))
    }

    /// Adds what another record of the same cluster says. Returns whether this record has changed in a way that is
    /// worth storing.
    pub fn merge(&mut self, other: &Self) -> bool {
        let before = self.clone();
        // A record with no creation time stands for every undated cluster of its name, so it takes the latest times.
        // Any other record takes the earliest.
        let pick = |a: Option<Time>, b: Option<Time>| match before.created_at {
            Some(_) => a.into_iter().chain(b).min(),
            None => a.max(b),
        };
        self.ending_at = pick(self.ending_at, other.ending_at);
        self.gone_at = pick(self.gone_at, other.gone_at);
        if self.gone_at != before.gone_at {
            self.groups_left.clone_from(&other.groups_left);
        }
        self.stack = self.stack.take().or(other.stack.clone());
        self.deleted_by = self.deleted_by.take().or(other.deleted_by.clone());

        let (older, newer) =
            if before.tags_read_at <= other.tags_read_at { (&before, other) } else { (other, &before) };
        let may_be_stale = newer.tags_read_at <= older.tags_read_at.map(|time| time + TAG_SHOWS_WITHIN);
        let is_final =
            Self { ending_at: self.ending_at, ..older.clone() }.keeps_for_good() || before.created_at.is_none();
        let counts = if older.keep && !newer.keep && (may_be_stale || is_final) { older } else { newer };
        (self.keep, self.tags_read_at) = (counts.keep, counts.tags_read_at);

        self.keeps_for_good() != before.keeps_for_good() || *self != Self { tags_read_at: self.tags_read_at, ..before }
    }

    /// Merges this record into the list's record of the same cluster, or else appends it. Returns whether the list has
    /// changed.
    pub fn add_to(&self, records: &mut Vec<Self>) -> bool {
        match records.iter_mut().find(|it| it.is_same_cluster(self)) {
            Some(known) => known.merge(self),
            None => {
                records.push(self.clone());
                true
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn at(seconds: i64) -> Option<Time> {
        Time::from_timestamp(seconds, 0)
    }

    fn seen(seconds: i64, keep: bool, is_ending: bool) -> ClusterRecord {
        let ending_at = at(seconds).filter(|_| is_ending);
        ClusterRecord { created_at: at(0), keep, tags_read_at: at(seconds), ending_at, ..ClusterRecord::default() }
    }

    /// Events and jobs come in any order, so the answer must be the same for each.
    fn keeps(records: &[ClusterRecord]) -> bool {
        let merged = records.iter().permutations(records.len()).map(|order| {
            let mut all = Vec::new();
            for record in order {
                record.add_to(&mut all);
            }
            all.iter().exactly_one().unwrap().keep
        });
        merged.dedup().exactly_one().unwrap()
    }

    #[test]
    fn a_keep_tag_can_be_lifted_only_before_the_deletion_begins() {
        assert!(!keeps(&[seen(100, true, false), seen(200, false, false)]));
        assert!(!keeps(&[seen(100, true, false), seen(200, false, true)]));
        assert!(keeps(&[seen(100, false, false), seen(200, true, true), seen(300, false, true)]));
    }

    #[test]
    fn neither_a_stale_read_nor_a_record_without_tags_lifts_it() {
        assert!(keeps(&[seen(100, true, false), seen(120, false, false)]));
        let call = ClusterRecord { created_at: at(0), ending_at: at(500), ..ClusterRecord::default() };
        assert!(keeps(&[seen(100, true, false), call]));
    }

    #[test]
    fn seeing_the_same_again_is_no_news() {
        let mut record = seen(100, true, false);
        assert!(!record.merge(&seen(200, true, false)));
        assert!(record.merge(&seen(300, true, true)));
        assert!(!record.merge(&seen(400, true, true)));
    }
}
