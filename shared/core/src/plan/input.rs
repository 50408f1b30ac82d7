//! What the planner is asked, and how it sees the deletion that a job helps.

use serde::{Deserialize, Serialize};

use super::intent::Intent;
use crate::memory::Memory;
use crate::settings::Settings;
use crate::target::Target;

/// What the planner is asked.
#[derive(Clone, Copy, Debug)]
pub struct PlanInput<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub memory: &'a Memory,
    pub intent: &'a Intent,
    /// A person will read this very plan, so name even what no action depends on yet.
    pub thorough: bool,
}

/// The state of the deletion that the job is helping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// It failed, or nobody is known to be running it.
    Stopped,
    /// The target is gone.
    Finished,
    /// The target is alive and nobody is deleting it. Holds the cause, for whoever asked.
    NoDeletion(String),
    /// Not the janitor's business, or another job's: silent unless somebody asked.
    Foreign,
}

/// A resource whose deletion is, or would be, held up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stuck {
    pub id: String,
    /// Its logical id in the stack, or its kind.
    pub label: String,
}
