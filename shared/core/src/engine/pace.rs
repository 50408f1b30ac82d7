//! When to look again, and how hard.

use chrono::TimeDelta;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{Next, Shift};
use crate::Time;
use crate::plan::{Finding, Plan, Verdict};
use crate::probe::{Probe, Watch};

/// With no progress for this long, a job gives up.
pub(super) const PATIENCE: TimeDelta = TimeDelta::hours(2);
/// Probes see only what the last look found, so a full one is made at least this often.
const FULL_LOOK_EVERY: TimeDelta = TimeDelta::minutes(15);
/// Terraform tries every few seconds, and CloudTrail may be late. After this much silence it has stopped.
const REFUSALS_END_AFTER: TimeDelta = TimeDelta::minutes(2);
const STILL_DELAY: TimeDelta = TimeDelta::seconds(60);

impl Shift<'_> {
    fn is_being_refused(&self) -> bool {
        self.job.refused_at.is_some_and(|time| self.now() < time + REFUSALS_END_AFTER)
    }

    /// Returns whether anything has moved since the look before.
    pub(super) fn note_look(&mut self, plan: &Plan, at: Time) -> bool {
        let under_way = plan.findings.iter().filter(|it| !matches!(it.verdict, Verdict::Keep(_)));
        let stack = plan.watch.still.0.iter().filter(|probe| matches!(probe, Probe::Resources { .. })).collect_vec();
        let progress = digest(under_way, &format!("{:?} {stack:?} {}", plan.phase, plan.retry.is_some()));
        let was_being_refused = self.is_being_refused();
        let work = &mut self.job.work;
        let progressed = progress != work.progress;
        if progressed {
            (work.progress, work.progress_at) = (progress, at);
        }
        (work.looked_at, work.probed_at, work.was_being_refused) = (Some(at), at, was_being_refused);
        work.memory = plan.memory.clone();
        progressed
    }

    pub(super) fn is_due_a_look(&self, watch: &Watch) -> bool {
        let (work, now) = (&self.job.work, self.now());
        let timers =
            [work.looked_at.map(|time| time + FULL_LOOK_EVERY), Some(work.progress_at + PATIENCE), watch.look_by];
        timers.into_iter().flatten().any(|time| now >= time) || (work.was_being_refused && !self.is_being_refused())
    }

    /// A probe that fails counts as a change, and leaves it to the full look to say why.
    pub(super) async fn sees_a_change(&mut self, watch: &Watch) -> bool {
        let (now, work) = (self.now(), &mut self.job.work);
        let still_every = if watch.moving.0.is_empty() { STILL_DELAY } else { STILL_DELAY * 3 };
        let mut still = None;
        if now + TimeDelta::seconds(5) >= work.probed_at + still_every {
            still = watch.still.0.iter().cycle().nth(work.probes_made % watch.still.0.len().max(1));
            (work.probed_at, work.probes_made) = (now, work.probes_made + 1);
        }
        for probe in watch.moving.0.iter().chain(still) {
            if probe.has_changed(&self.observer(), &self.job.region, now).await != Ok(false) {
                return true;
            }
        }
        false
    }

    pub(super) fn next_look(&self, watch: Watch, acted: bool, has_waits: bool, progressed: bool) -> Next {
        if acted && progressed && !self.turn.changed.is_empty() {
            let retried = self.job.work.memory.retried_at >= self.job.work.looked_at;
            return Next::LookAgain(TimeDelta::seconds(if retried { 15 } else { 1 }), None);
        }
        if acted || (has_waits && watch.moving.0.is_empty()) {
            return Next::LookAgain(self.moving_delay(), None);
        }
        let delay = self.delay_for(&watch);
        let has_probes = !watch.moving.0.is_empty() || !watch.still.0.is_empty();
        Next::LookAgain(delay, has_probes.then_some(watch))
    }

    pub(super) fn delay_for(&self, watch: &Watch) -> TimeDelta {
        let is_cluster = |probe: &Probe| matches!(probe, Probe::Cluster { .. });
        let delay = match &watch.moving.0[..] {
            [] => STILL_DELAY,
            // A cluster takes about ten minutes to go, so there is no hurry at first.
            probes if probes.iter().all(is_cluster) => self.moving_delay().max(TimeDelta::seconds(20)),
            // Another job's record is cheap to read, and all that it waited for is over when it closes.
            [Probe::DeletionJob { .. }] => TimeDelta::seconds(10),
            _ => self.moving_delay(),
        };
        let until_timer = watch.look_by.map(|time| time - self.now() + TimeDelta::seconds(1));
        until_timer.map_or(delay, |until| until.clamp(TimeDelta::seconds(1), delay))
    }

    /// The longer nothing has changed, the less it counts as moving.
    pub(super) fn moving_delay(&self) -> TimeDelta {
        TimeDelta::seconds(match (self.now() - self.job.work.progress_at).num_seconds() {
            ..300 => 10,
            300..900 => 20,
            _ => 30,
        })
    }
}

/// The same for the same things with the same kinds of reason, in any order.
pub(super) fn digest<'a>(findings: impl Iterator<Item = &'a Finding>, rest: &str) -> String {
    let lines = findings.map(|it| format!("{} {}", it.thing.id, it.verdict.wording().code)).sorted().join("\n");
    format!("{:x}", Sha256::new().chain_update(lines).chain_update(rest).finalize())
}
