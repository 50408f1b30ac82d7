//! Virtual time, which jumps to whatever happens next.

use async_trait::async_trait;
use chrono::TimeDelta;
use futures::channel::oneshot;
use janitor_core::Time;
use janitor_core::ports::Clock;

use super::World;

#[async_trait(?Send)]
impl Clock for World {
    fn now(&self) -> Time {
        self.0.now.get()
    }

    async fn sleep(&self, duration: TimeDelta) {
        let until = self.now() + duration;
        if !self.0.is_driven.get() {
            return self.advance_to(until);
        }
        let (alarm, woken) = oneshot::channel();
        self.0.sleepers.borrow_mut().entry(until).or_default().push(alarm);
        woken.await.expect("the world outlives its sleepers");
    }
}

impl World {
    /// While this is on, sleepers wait for [`Self::advance_to`], and so can overlap.
    pub(crate) fn set_driven(&self, is_driven: bool) {
        self.0.is_driven.set(is_driven);
    }

    /// When a service or a sleeper next has something to do.
    pub(crate) fn next_moment(&self) -> Option<Time> {
        let mut sleepers = self.0.sleepers.borrow_mut();
        while let Some(dropped) = sleepers.first_entry().filter(|it| it.get().iter().all(|it| it.is_canceled())) {
            dropped.remove();
        }
        let accounts = self.0.accounts.borrow();
        accounts.values().filter_map(|it| it.next_step_at()).chain(sleepers.keys().next().copied()).min()
    }

    pub(crate) fn advance_to(&self, time: Time) {
        self.0.now.set(time);
        for account in self.0.accounts.borrow_mut().values_mut() {
            if account.next_step_at().is_some_and(|step| step <= time) {
                self.0.faults.borrow_mut().maybe_lag(account, time);
            }
            account.advance_to(time);
        }
        let mut sleepers = self.0.sleepers.borrow_mut();
        while let Some(due) = sleepers.first_entry().filter(|entry| *entry.key() <= time) {
            // A sleeper that was killed meanwhile is not there to hear it.
            for alarm in due.remove().into_iter() {
                alarm.send(()).unwrap_or_default();
            }
        }
    }
}
