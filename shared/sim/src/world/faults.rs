//! The way of every call, and all that can go wrong on it: by script for one test, or at random from a seed.

use chrono::TimeDelta;
use fastrand::Rng;
use janitor_core::Time;
use janitor_core::error::{CloudError, CloudResult, ErrorKind, Trouble};
use janitor_core::ports::Clock;

use super::World;
use crate::{Account, Resources, seconds};

/// How long a call travels, in a deployment. Other invocations and AWS's services go on meanwhile.
pub(super) const LATENCY: TimeDelta = TimeDelta::milliseconds(40);
/// The longest that a message waits in a hurried world. After 15 minutes a job would count as abandoned.
const IDLE_DELAY: TimeDelta = crate::minutes(13);
/// The most by which a stale read is behind.
const LAG: TimeDelta = seconds(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub at: Time,
    /// As IAM names it.
    pub action: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Throttled,
    Denied,
    /// Denied by the organisation.
    Forbidden,
    /// The caller's session has run out.
    Expired,
    /// Fails with this meaning and code.
    Error(ErrorKind, &'static str),
    /// Takes effect, but the caller gets a time-out.
    AnswerLost,
    /// Takes effect at once, and is answered after this long.
    Slow(TimeDelta),
    /// The calling function dies before the call takes effect. For a deployment only, as is the next.
    KilledBefore,
    KilledAfter,
}

/// Chances, each from 0 to 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chaos {
    pub seed: u64,
    /// For each call: it is throttled or slow, or its answer is lost.
    pub failed_calls: f64,
    /// For each call: the function dies just before or after it.
    pub crashes: f64,
    /// For each change in the account: for some seconds, half of all reads do not show it.
    pub stale_reads: f64,
    pub lost_events: f64,
    /// For each event and each queue message.
    pub duplicates: f64,
    /// For each event and each duplicate: it is delayed by up to half an hour.
    pub late_events: f64,
}

struct Scripted {
    action: String,
    spared: usize,
    times: usize,
    fault: Fault,
}

struct Replica {
    region: String,
    until: Time,
    has: Resources,
}

pub(super) struct Faults {
    script: Vec<Scripted>,
    chaos: Chaos,
    rng: Rng,
    replica: Option<Replica>,
    has_killed: bool,
}

impl Default for Faults {
    fn default() -> Self {
        Self { script: Vec::new(), chaos: Chaos::default(), rng: Rng::with_seed(0), replica: None, has_killed: false }
    }
}

impl Faults {
    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }

    fn draw(&mut self, action: &str) -> Option<Fault> {
        for entry in self.script.iter_mut().filter(|it| it.times > 0 && action.starts_with(&it.action)) {
            if entry.spared == 0 {
                entry.times -= 1;
                return Some(entry.fault);
            }
            entry.spared -= 1;
        }
        if self.happens(self.chaos.crashes) {
            return self.rng.choice([Fault::KilledBefore, Fault::KilledAfter]);
        }
        if self.happens(self.chaos.failed_calls) {
            let slow = Fault::Slow(seconds(self.rng.i64(1..60)));
            return self.rng.choice([Fault::Throttled, Fault::AnswerLost, slow]);
        }
        None
    }

    /// Called just before `account` may change.
    pub fn maybe_lag(&mut self, account: &Account, now: Time) {
        if self.replica.as_ref().is_none_or(|it| it.until <= now) && self.happens(self.chaos.stale_reads) {
            self.replica = Some(Replica { region: account.region.clone(), until: now + LAG, has: account.has.clone() });
        }
    }

    /// The state from which a read of `account` is answered.
    pub fn view<'a>(&'a mut self, account: &'a Account) -> &'a Resources {
        let lagging = self.replica.as_ref().filter(|it| it.region == account.region && account.now() < it.until);
        lagging.filter(|_| self.rng.bool()).map_or(&account.has, |replica| &replica.has)
    }
}

impl World {
    /// Applies `fault` to every call whose IAM name starts with `action`.
    pub fn fail(&self, action: &str, fault: Fault) {
        self.fail_calls(action, 0..usize::MAX, fault);
    }

    /// The same for some of those calls, which are counted from 0 and from now.
    pub fn fail_calls(&self, action: &str, which: std::ops::Range<usize>, fault: Fault) {
        let entry = Scripted { action: action.into(), spared: which.start, times: which.len(), fault };
        self.0.faults.borrow_mut().script.push(entry);
    }

    pub fn unleash(&self, chaos: Chaos) {
        let mut faults = self.0.faults.borrow_mut();
        (faults.chaos, faults.rng) = (chaos, Rng::with_seed(chaos.seed));
    }

    /// Makes a long run cheap. Most calls then take no time, so functions overlap only at some, and while AWS has
    /// nothing to do the queue is late, so that two hours of waiting are ten turns.
    pub fn hurry(&self) {
        self.0.is_hurried.set(true);
    }

    /// After how long a queue message arrives.
    pub(crate) fn delivery_of_message(&self, delay: TimeDelta) -> TimeDelta {
        if !self.0.is_hurried.get() || delay < seconds(10) {
            return delay;
        }
        let idle_for = self.account().next_step_at().map_or(IDLE_DELAY, |time| time - self.now() + seconds(1));
        delay.max(idle_for.min(IDLE_DELAY))
    }

    /// Ends all faults, scripted and random.
    pub fn heal(&self) {
        *self.0.faults.borrow_mut() = Faults::default();
    }

    /// After how long each copy of an event arrives.
    pub(crate) fn deliveries_of_event(&self) -> Vec<TimeDelta> {
        let mut faults = self.0.faults.borrow_mut();
        let Chaos { lost_events, duplicates, late_events, .. } = faults.chaos;
        let copies = if faults.happens(lost_events) { 0 } else { 1 + usize::from(faults.happens(duplicates)) };
        (0..copies).map(|_| seconds(if faults.happens(late_events) { faults.rng.i64(2..1800) } else { 1 })).collect()
    }

    /// By how much a second copy of a queue message trails the first, if there is one.
    pub(crate) fn duplicate_of_message(&self) -> Option<TimeDelta> {
        let mut faults = self.0.faults.borrow_mut();
        let chance = faults.chaos.duplicates;
        faults.happens(chance).then(|| TimeDelta::milliseconds(faults.rng.i64(0..3000)))
    }

    /// Whether a call has killed its function since this was last asked.
    pub(crate) fn take_kill(&self) -> bool {
        std::mem::take(&mut self.0.faults.borrow_mut().has_killed)
    }

    /// Makes one call, whose effect and answer are `serve`'s unless a fault comes between.
    pub(crate) async fn call<T>(&self, action: &'static str, serve: impl FnOnce() -> CloudResult<T>) -> CloudResult<T> {
        self.0.calls.borrow_mut().push(Call { at: self.now(), action });
        let travels = !self.0.is_hurried.get() || self.0.faults.borrow_mut().happens(0.1);
        if self.0.is_driven.get() && travels {
            self.sleep(LATENCY).await;
        }
        let error = |kind, code, message| Err(CloudError::new(kind, action, code, message));
        let fault = self.0.faults.borrow_mut().draw(action);
        match fault {
            None => serve(),
            Some(Fault::Throttled) => Err(throttled(action)),
            Some(Fault::Denied) => error(ErrorKind::Denied, "AccessDenied", "no policy allows the action"),
            Some(Fault::Forbidden) => {
                error(ErrorKind::Denied, "AccessDenied", "an explicit deny in a service control policy")
            }
            Some(Fault::Expired) => error(ErrorKind::Denied, "ExpiredToken", "it has expired")
                .map_err(|it| it.with(Trouble::SessionExpired)),
            Some(Fault::Error(kind, code)) => error(kind, code, "the service refused the request"),
            Some(Fault::AnswerLost) => serve().and(error(ErrorKind::Transient, "Timeout", "no answer came")),
            Some(Fault::Slow(delay)) => {
                let answer = serve();
                self.sleep(delay).await;
                answer
            }
            Some(fault @ (Fault::KilledBefore | Fault::KilledAfter)) => {
                assert!(self.0.is_driven.get(), "only a deployment's functions can be killed");
                let _unheard = (fault == Fault::KilledAfter).then(serve);
                self.0.faults.borrow_mut().has_killed = true;
                std::future::pending().await
            }
        }
    }
}

pub(super) fn throttled(action: &str) -> CloudError {
    CloudError::new(ErrorKind::Transient, action, "Throttling", "Rate exceeded").with(Trouble::Throttled)
}
