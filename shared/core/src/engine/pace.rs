//! When to look again, and how hard.

use chrono::TimeDelta;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{LeasedJob, Next};
use crate::Time;
use crate::plan::{Action, Finding, Plan, Verdict};
use crate::watch::{Probe, Watch};

/// With no progress for this long, a job gives up.
pub(super) const PATIENCE: TimeDelta = TimeDelta::hours(2);
/// Probes see only what the last look found, so a full one is made at least this often.
const FULL_LOOK_EVERY: TimeDelta = TimeDelta::minutes(15);
/// Somebody who has been refused for this long, with the same findings, is told without waiting for them to stop.
const TELL_AFTER: TimeDelta = TimeDelta::minutes(20);
pub(super) const STILL_DELAY: TimeDelta = TimeDelta::seconds(60);

impl LeasedJob<'_> {
    fn is_being_refused(&self) -> bool {
        self.job.is_being_refused(self.now())
    }

    pub(super) fn has_been_the_same_for_long(&self) -> bool {
        self.now() >= self.job.work.findings_at + TELL_AFTER
    }

    /// A job that has calls to make tries them once more, and gives up only when the next look shows no effect.
    pub(super) fn is_out_of_patience(&self, will_act: bool, looked_before: Option<Time>) -> bool {
        let limit = self.job.work.progress_at + PATIENCE;
        self.now() >= limit && (!will_act || looked_before >= Some(limit))
    }

    /// Returns whether anything has moved since the look before.
    pub(super) fn note_look(&mut self, plan: &Plan, at: Time) -> bool {
        let under_way = plan.findings.iter().filter(|it| !matches!(it.verdict, Verdict::Keep(_)));
        let stack = plan.watch.still.0.iter().filter(|probe| matches!(probe, Probe::Resources { .. })).collect_vec();
        // An interface is detached and then deleted for one and the same reason.
        let attached = plan.removals().filter(|(_, it)| matches!(it.action(), Action::DetachInterface { .. })).count();
        let progress = digest(under_way, &format!("{:?} {stack:?} {} {attached}", plan.phase, plan.retry.is_some()));
        let was_being_refused = self.is_being_refused();
        let work = &mut self.job.work;
        let progressed = progress != work.progress;
        if progressed {
            (work.progress, work.progress_at) = (progress, at);
        }
        let findings = digest(plan.findings.iter(), "");
        if findings != work.findings {
            (work.findings, work.findings_at) = (findings, at);
        }
        (work.looked_at, work.probed_at, work.was_being_refused) = (Some(at), at, was_being_refused);
        work.memory = plan.memory.clone();
        progressed
    }

    pub(super) fn is_due_a_look(&self, watch: &Watch) -> bool {
        let (work, now) = (&self.job.work, self.now());
        let tell_at =
            Some(work.findings_at + TELL_AFTER).filter(|time| work.was_being_refused && work.looked_at < Some(*time));
        let timers = [
            work.looked_at.map(|time| time + FULL_LOOK_EVERY),
            Some(work.progress_at + PATIENCE),
            tell_at,
            watch.look_by,
        ];
        timers.into_iter().flatten().any(|time| now >= time) || (work.was_being_refused && !self.is_being_refused())
    }

    pub(super) fn next_look(&self, watch: Watch, acted: bool, has_waits: bool, progressed: bool) -> Next {
        if acted && progressed && !self.turn.changed.is_empty() {
            let retried = self.job.work.memory.retried_at >= self.job.work.looked_at;
            return Next::LookAgain(TimeDelta::seconds(if retried { 15 } else { 1 }), None);
        }
        if acted || (has_waits && watch.moving.0.is_empty() && watch.look_by.is_none()) {
            return Next::LookAgain(self.moving_delay(), None);
        }
        let delay = self.delay_for(&watch);
        let can_see_change =
            !watch.moving.0.is_empty() || !watch.still.0.is_empty() || watch.wake_on_refusal_after.is_some();
        Next::LookAgain(delay, can_see_change.then_some(watch))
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
