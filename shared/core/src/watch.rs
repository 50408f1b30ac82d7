//! Cheap checks on the things that a job waits for. A probe can only say "look again"; it never leads to an action.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::{ClusterNameBuf, DELETE_IN_PROGRESS, MAX_IDS, NodegroupId, StackIdBuf, StackResource};
use crate::target::JobKey;

/// Each holds what the last full look saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Probe {
    /// Status by id.
    Interfaces(BTreeMap<String, String>),
    /// State by id.
    Instances(BTreeMap<String, String>),
    Cluster {
        name: ClusterNameBuf,
        status: String,
    },
    Nodegroup {
        id: NodegroupId,
        status: String,
    },
    Stack {
        id: StackIdBuf,
        status: String,
    },
    /// The logical ids that CloudFormation is working on.
    Resources {
        stack: StackIdBuf,
        busy: BTreeSet<String>,
    },
    /// A deleted cluster's job is open.
    DeletionJob {
        key: JobKey,
    },
}

impl Probe {
    pub(crate) fn busy(resources: &[StackResource]) -> BTreeSet<String> {
        resources.iter().filter(|it| it.status == DELETE_IN_PROGRESS).map(|it| it.logical_id.clone()).collect()
    }
}

/// A few probes, each one call. What does not fit is noticed by the next full look.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probes(pub Vec<Probe>);

impl Probes {
    const MAX: usize = 10;

    pub(crate) fn add(&mut self, probe: Probe) {
        // An empty list of ids would ask for everything.
        if matches!(&probe, Probe::Interfaces(seen) | Probe::Instances(seen) if seen.is_empty()) {
            return;
        }
        for known in &mut self.0 {
            match (known, &probe) {
                (Probe::Interfaces(seen), Probe::Interfaces(more))
                | (Probe::Instances(seen), Probe::Instances(more)) => {
                    let room = MAX_IDS.saturating_sub(seen.len());
                    return seen.extend(more.clone().into_iter().take(room));
                }
                (known, _) if *known == probe => return,
                _ => {}
            }
        }
        if self.0.len() < Self::MAX {
            self.0.push(probe);
        }
    }
}

/// What to check between full looks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// Things that AWS is ending, all checked every few seconds.
    pub moving: Probes,
    /// Things that change rarely, or that send an event when they do. One is checked each minute, in turn.
    pub still: Probes,
    /// A verdict changes at this time, with nothing to see.
    pub look_by: Option<Time>,
    /// A refused call wakes the job if it was made after this time, and is not the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_on_refusal_after: Option<Time>,
}

impl Watch {
    pub(crate) fn look_no_later_than(&mut self, time: Time) {
        self.look_by = Some(self.look_by.map_or(time, |known| known.min(time)));
    }
}
