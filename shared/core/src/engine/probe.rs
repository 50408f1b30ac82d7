//! Checks what a job waits for, between full looks. A probe can only say "look again"; it never leads to an action.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::LeasedJob;
use super::pace::STILL_DELAY;
use crate::error::CloudResult;
use crate::model::ClusterRecord;
use crate::watch::{Probe, Watch};

impl LeasedJob<'_> {
    /// A probe that fails counts as a change, and leaves it to the full look to say why.
    pub(super) async fn sees_a_change(&mut self, watch: &Watch) -> CloudResult<bool> {
        let (now, work) = (self.now(), &mut self.job.work);
        let still_every = if watch.moving.0.is_empty() { STILL_DELAY } else { STILL_DELAY * 3 };
        let mut still = None;
        if now + TimeDelta::seconds(5) >= work.probed_at + still_every {
            still = watch.still.0.iter().cycle().nth(work.probes_made % watch.still.0.len().max(1));
            (work.probed_at, work.probes_made) = (now, work.probes_made + 1);
        }
        for probe in watch.moving.0.iter().chain(still) {
            let mut kept = None;
            let has_changed = self.has_changed(probe, &mut kept).await;
            // The cluster may be gone, and its tag with it, before the next full look.
            if let Some(seen) = kept {
                self.note_clusters(&[seen], None);
                self.share_clusters().await?;
            }
            if has_changed != Ok(false) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sets `kept` if it sees a cluster with the keep tag.
    async fn has_changed(&self, probe: &Probe, kept: &mut Option<ClusterRecord>) -> CloudResult<bool> {
        let (cloud, now) = (self.cloud, self.now());
        let ids = |seen: &BTreeMap<String, String>| seen.keys().cloned().collect::<Vec<_>>();
        Ok(match probe {
            Probe::Interfaces(seen) => {
                *seen != cloud.interfaces(&ids(seen)).await?.into_iter().map(|it| (it.id, it.status)).collect()
            }
            Probe::Instances(seen) => {
                *seen != cloud.instances(&ids(seen)).await?.into_iter().map(|it| (it.id, it.state)).collect()
            }
            Probe::Cluster { name, status } => {
                let cluster = cloud.cluster(name).await?;
                *kept = cluster.as_ref().filter(|it| it.tags.say_keep()).and_then(|it| ClusterRecord::of(it, now));
                cluster.is_none_or(|it| it.status != *status)
            }
            Probe::Nodegroup { id, status } => cloud.nodegroup(id).await?.is_none_or(|it| it.status != *status),
            Probe::Stack { id, status } => cloud.stack(id).await?.is_none_or(|it| it.status != *status),
            Probe::Resources { stack, busy } => Probe::busy(&cloud.stack_resources(stack).await?) != *busy,
            Probe::DeletionJob { key } => {
                !self.engine.jobs.store.job(key).await?.is_some_and(|job| job.is_running(now))
            }
        })
    }
}
