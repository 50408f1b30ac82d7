//! `guard`: runs a destroy, and clears its way meanwhile.
//!
//! The guard has no rule of its own about AWS. `followed` turns what the command prints into targets, and polls them
//! through `cluster` and `parts` in place of events. `jobs` runs the engine on those targets. `runs` ties all that to
//! the runs of the command, `rerun` decides on another run, and `closing` has the last word.

mod closing;
mod cluster;
mod draining;
mod followed;
mod jobs;
mod log;
mod parts;
mod rerun;
mod runs;
mod wrapped;

pub(crate) use closing::{close_dry_run, dry_run};
pub(crate) use draining::Draining;
pub(crate) use log::{Guarded, Log};
pub(crate) use runs::{Options, not_started, run, run_unguarded};
pub use wrapped::{RunState, Wrapped};
pub(crate) use wrapped::{ended, interrupted};
