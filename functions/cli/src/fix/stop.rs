//! Ctrl-C as a request to stop between calls, so that what was done can still be told.

use std::io;

use async_trait::async_trait;
use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::ports::Clock;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use crate::failure::Failure;
use crate::output::note;

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

#[derive(Clone, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    /// The first signal asks for a stop, and the second ends the process.
    pub fn on_signals() -> Result<Self, Failure> {
        let mut signals = Signals::listen()
            .map_err(|error| Failure::new(format!("Ctrl-C cannot be caught: {error}"), "Run the command again."))?;
        let stop = Self::default();
        let asker = stop.clone();
        tokio::task::spawn(async move {
            signals.recv().await;
            asker.ask();
            signals.recv().await;
            note("\nEnded at once. Any call that is listed above may have been made.\n");
            std::process::exit(INTERRUPTED);
        });
        Ok(stop)
    }

    pub fn ask(&self) {
        self.0.send_replace(true);
    }

    pub fn is_asked(&self) -> bool {
        *self.0.borrow()
    }

    pub(super) async fn asked(&self) {
        // It cannot fail while `self` holds the sender.
        let _ = self.0.subscribe().wait_for(|asked| *asked).await;
    }
}

/// Ctrl-C, and the signal with which CI systems cancel a job.
struct Signals([Signal; 2]);

impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn recv(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}

/// A clock whose sleep ends when a stop is asked for, or at the deadline.
pub(super) struct Wakeable<'a> {
    pub clock: &'a dyn Clock,
    pub stop: &'a Stop,
    pub deadline: Option<Time>,
}

impl Wakeable<'_> {
    pub fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.now() >= deadline)
    }

    pub fn must_stop(&self) -> bool {
        self.stop.is_asked() || self.is_past_deadline()
    }
}

#[async_trait(?Send)]
impl Clock for Wakeable<'_> {
    fn now(&self) -> Time {
        self.clock.now()
    }

    async fn sleep(&self, duration: TimeDelta) {
        let duration = self.deadline.map_or(duration, |it| duration.min(it - self.now()).max(TimeDelta::zero()));
        tokio::select! { biased; () = self.stop.asked() => {}, () = self.clock.sleep(duration) => {} }
    }
}
