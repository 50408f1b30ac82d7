//! The command that the guard runs, as the rest of the guard sees it.

use std::io;

use async_trait::async_trait;

/// What a shell adds to the number of the signal that ended a command.
const BY_SIGNAL: i32 = 128;

#[async_trait(?Send)]
pub trait Wrapped {
    /// Begins a run. Does nothing once the guard has been interrupted.
    fn start(&self) -> io::Result<()>;
    fn state(&self) -> State;
    /// Ends when the state is no longer `known`.
    async fn changes_from(&self, known: State);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// How many runs have begun.
    pub runs: u32,
    /// How the last of them ended, if it has.
    pub ending: Option<Ending>,
    /// The signal with which somebody asked for a stop.
    pub interruption: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Killed { signal: i32 },
}

impl State {
    pub fn is_running(self) -> bool {
        self.runs > 0 && self.ending.is_none()
    }

    /// The command ended by itself with an error, and nobody has asked for a stop.
    pub(super) fn has_failed(self) -> bool {
        self.interruption.is_none() && matches!(self.ending, Some(Ending::Exited(status)) if status != 0)
    }

    /// As a shell would give it.
    pub(super) fn status(self) -> i32 {
        match (self.ending, self.interruption) {
            (Some(Ending::Exited(status)), _) => status,
            (Some(Ending::Killed { signal }), _) | (None, Some(signal)) => BY_SIGNAL + signal,
            (None, None) => 0,
        }
    }
}
