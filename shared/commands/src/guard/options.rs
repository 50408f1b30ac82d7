//! What `guard` is asked to do.

use super::draining::Draining;
use crate::drain::Kubernetes;
use crate::tool::GuardedCommand;
use chrono::TimeDelta;
use janitor_core::target::TargetSpec;
use std::ffi::OsString;

pub struct Options<'a> {
    pub words: &'a [OsString],
    pub(crate) command: &'a GuardedCommand,
    /// The clusters that are known before the command starts.
    pub clusters: &'a [TargetSpec],
    /// How often the command may be run again.
    pub retries: u32,
    /// The longest that `guard` keeps working after a run of the command.
    pub timeout: TimeDelta,
    pub kubernetes: &'a dyn Kubernetes,
    pub drain: Option<Draining<'a>>,
}
