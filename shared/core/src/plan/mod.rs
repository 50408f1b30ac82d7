//! The planner: a pure function from inventory, settings and time to verdicts.
//!
//! `scope` finds what a job is about, `walk` follows the chain of holders from there, `rules` judges each holder,
//! and `retry` decides whether the deletion may be asked for again.

mod advice;
mod findings;
mod reasons;
mod retry;
mod rules;
mod scope;
mod thing;
mod verdict;
mod walk;

use std::collections::BTreeSet;

pub use advice::NextStep;
pub use reasons::{Evidence, Pending, Proof, Refusal, Wording};
pub use retry::{MOST_RETRIES, RETRIABLE_TYPES, Retry, RetrySubject};
pub use scope::tree::Tree;
use serde::{Deserialize, Serialize};
pub use thing::{Kind, Thing};
pub use verdict::{Action, Removal, Verdict};

use crate::Time;
use crate::inventory::Inventory;
use crate::job::Memory;
use crate::probe::Watch;
use crate::settings::Settings;
use crate::target::{JobKey, Target};

/// What the planner is asked.
#[derive(Clone, Copy, Debug)]
pub struct Brief<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub memory: &'a Memory,
    /// When the job last opened.
    pub opened_at: Time,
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

#[derive(Clone, Debug)]
pub struct Finding {
    pub thing: Thing,
    pub verdict: Verdict,
    /// The id of the [`Stuck`] resource under which it was found. `None` if it only prevents the retry.
    pub under: Option<String>,
    /// Ids of all that it holds directly. The first is its parent in the chain.
    pub holds: Vec<String>,
}

#[derive(Clone, Debug)]
#[must_use]
pub struct Plan {
    pub phase: Phase,
    pub stuck: Vec<Stuck>,
    pub findings: Vec<Finding>,
    /// Present only when there are no findings.
    pub retry: Option<Retry>,
    /// A retry is due once the findings are gone, and none of them is kept.
    pub retry_follows: bool,
    pub watch: Watch,
    /// Other jobs that have a removal to make on this job's behalf.
    pub nudge: BTreeSet<JobKey>,
    /// The brief's memory, with what this look adds.
    pub memory: Memory,
}

impl Plan {
    pub fn removals(&self) -> impl Iterator<Item = (&Finding, &Removal)> {
        self.findings.iter().filter_map(|finding| match &finding.verdict {
            Verdict::Remove(removal) => Some((finding, removal)),
            Verdict::Wait(_) | Verdict::Keep(_) => None,
        })
    }

    pub fn has_waits(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding.verdict, Verdict::Wait(_)))
    }

    pub fn has_keeps(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding.verdict, Verdict::Keep(_)))
    }

    /// Whether applying it would change the account.
    pub fn acts(&self) -> bool {
        self.retry.is_some() || self.removals().next().is_some()
    }
}

/// Judges `inventory` as of the time it was read. Whatever depends on a fact that it lacks is kept.
pub fn plan(inventory: &Inventory, brief: Brief<'_>) -> Plan {
    let scope = scope::Scope::of(inventory, brief);
    let judge = rules::Judge { inventory, brief, scope: &scope };
    let mut found = findings::Findings::new(&judge);
    for root in &scope.roots {
        found.walk(root);
    }
    if brief.thorough || (scope.phase != Phase::Running && found.is_settled()) {
        found.walk_fixtures();
    }
    let retry = found.decide_retry();
    found.into_plan(retry)
}
