//! The question that is put to the planner, and the terms in which it describes the deletion that a job helps.

use serde::{Deserialize, Serialize};

use super::intent::Intent;
use crate::memory::Memory;
use crate::settings::Settings;
use crate::target::Target;

/// All that the planner is given besides the inventory.
#[derive(Clone, Copy, Debug)]
pub struct PlanInput<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub memory: &'a Memory,
    pub intent: &'a Intent,
    /// A person will read this plan, so it should also name blockers that no change depends on yet.
    pub thorough: bool,
}

/// The state of the deletion that the job is helping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// The deletion has failed, or nobody is known to be running it.
    Stopped,
    /// The target is gone.
    Finished,
    /// The target is alive and nobody is deleting it. The text explains that to whoever asked.
    NoDeletion(String),
    /// The deletion is none of the janitor's business, or belongs to another job. No notice is sent unless somebody
    /// asked.
    Foreign,
}

/// A resource that cannot be deleted while something holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stuck {
    pub id: String,
    /// The resource's logical id in its stack, or else its kind in words.
    pub label: String,
}
