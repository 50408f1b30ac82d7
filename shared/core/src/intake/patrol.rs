//! The hourly round of failed stacks, which makes up for lost events. It never resumes a job that has closed.

use std::cmp::Reverse;

use chrono::TimeDelta;
use futures::future::join_all;

use super::{Handled, Intake};
use crate::Time;
use crate::dispatch::{Cause, TriggerCall};
use crate::error::{CloudError, CloudResult, ErrorKind};
use crate::job::record::JobMessage;
use crate::model::Stack;
use crate::target::{JobKey, Target};

/// The patrol takes up stacks that failed within this time.
pub const PATROL_COVERS: TimeDelta = TimeDelta::hours(24);
/// It turns to no older stack after this long, so that the function is not killed.
const TAKES_AT_MOST: TimeDelta = TimeDelta::seconds(35);
const STACKS_AT_ONCE: usize = 4;
/// A prime, so that each hour's patrol begins at another of the older stacks however many there are.
const STRIDE: usize = 211;

impl Intake<'_> {
    /// One region or stack that cannot be read keeps no other from its patrol.
    pub(super) async fn patrol(&self, patrol_failed: &dyn Fn(&CloudError)) -> CloudResult<Handled> {
        let (began, mut woken, mut passing_failure) = (self.jobs.clock.now(), Vec::new(), None);
        let mut note = |region: &str, error: CloudError| {
            tracing::error!(region, %error, "the patrol failed");
            patrol_failed(&error);
            if error.kind == ErrorKind::Transient {
                passing_failure = Some(error);
            }
        };
        let mut stacks = Vec::new();
        for region in &self.coverage.regions {
            let failed = self.stacks.region(region).failed().await.map_err(|error| note(region, error));
            stacks.extend(failed.into_iter().flatten().filter(|it| it.root.is_none()).map(|it| (region.as_str(), it)));
        }
        stacks.sort_by_key(|(_, stack)| Reverse(stack.deletion_began));
        let recent = stacks.partition_point(|(_, stack)| stack.deletion_began >= Some(began - PATROL_COVERS));
        let (hour, older) = (usize::try_from(began.timestamp() / 3600).unwrap_or(0), &mut stacks[recent..]);
        older.rotate_left(hour * STRIDE % older.len().max(1));

        for batch in stacks.chunks(STACKS_AT_ONCE).take_while(|_| self.jobs.clock.now() < began + TAKES_AT_MOST) {
            let outcomes =
                join_all(batch.iter().map(|(region, stack)| self.take_up(region, stack, began - PATROL_COVERS))).await;
            for ((region, _), outcome) in batch.iter().zip(outcomes) {
                woken.extend(outcome.map_err(|error| note(region, error)).ok().flatten());
            }
        }
        self.follow_up(began + TAKES_AT_MOST).await.unwrap_or_else(|error| note("", error));
        passing_failure.map_or(Ok(Handled::Passed(woken)), Err)
    }

    /// Has the sweeper check whether each target that was reported as stuck still is.
    async fn follow_up(&self, deadline: Time) -> CloudResult<()> {
        let records = self.jobs.store.family(JobKey::FOLLOW_UPS).await?.into_iter().flatten();
        for record in records.filter(|it| it.work.is_reported_stuck).take_while(|_| self.jobs.clock.now() < deadline) {
            self.jobs.queue.send(&JobMessage::new(&record.key, 0), TimeDelta::zero()).await?;
        }
        Ok(())
    }

    /// Wakes the job of a stack that has failed since then, unless that has closed on this failure. Returns its target.
    async fn take_up(&self, region: &str, stack: &Stack, since: Time) -> CloudResult<Option<Target>> {
        let target = Target::Stack { id: stack.id.clone() };
        let closed = self.jobs.store.job(&target.key(region)).await?.filter(|job| !job.open);
        let handed_back_at = closed.and_then(|job| job.work.memory.handed_back_at);
        let is_new = |time: Time| time >= since && Some(time) > handed_back_at;
        // The deletion time may be that of the first attempt, so the failures are read where it does not settle this.
        let has_new_failure = stack.deletion_began.is_some_and(is_new) || {
            let resources = self.stacks.region(region).resources(&stack.id).await?;
            resources.iter().any(|it| it.has_failed() && it.changed_at.is_some_and(is_new))
        };
        let is_woken =
            has_new_failure && self.jobs.wake(region, &target, &Cause::Patrol, &TriggerCall::default()).await?;
        Ok(is_woken.then_some(target))
    }
}
