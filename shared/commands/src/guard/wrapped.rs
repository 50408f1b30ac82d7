//! The command that `guard` runs, as the rest of `guard` sees it.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use async_trait::async_trait;
use janitor_core::output::Output;

/// What a shell adds to the number of the signal that ended a command.
const BY_SIGNAL: i32 = 128;

#[async_trait(?Send)]
pub trait Wrapped {
    /// Begins a run. Does nothing once `guard` has been interrupted.
    fn start(&self, words: &[OsString]) -> io::Result<()>;
    /// What the latest run has printed so far. Once that run has ended, this is all of it.
    fn output(&self) -> Output;
    fn state(&self) -> RunState;
    /// Waits until the state is no longer `known`.
    async fn changes_from(&self, known: RunState);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunState {
    /// How many runs have begun.
    pub runs: u32,
    /// How the latest run ended. `None` while it runs.
    pub ending: Option<ExitStatus>,
    /// The signal with which somebody asked `guard` to stop.
    pub interruption: Option<i32>,
    /// Goes up each time that [`Wrapped::output`] changes.
    pub output_version: u64,
}

impl RunState {
    pub fn is_running(self) -> bool {
        self.runs > 0 && self.ending.is_none()
    }

    /// The exit status, as a shell would give it.
    pub(super) fn status(self) -> i32 {
        let signal = self.ending.map_or(self.interruption, |it| it.signal());
        self.ending.and_then(|it| it.code()).or(signal.map(|it| BY_SIGNAL + it)).unwrap_or(0)
    }
}

pub async fn interrupted(command: &dyn Wrapped) {
    while let Some(state) = Some(command.state()).filter(|it| it.interruption.is_none()) {
        command.changes_from(state).await;
    }
}

pub async fn ended(command: &dyn Wrapped) {
    while let Some(state) = Some(command.state()).filter(|it| it.is_running()) {
        command.changes_from(state).await;
    }
}
