//! `guard`: runs a destroy, and clears its way meanwhile.
//!
//! `guard` has no rule of its own about AWS. `followed` turns what the command prints into targets, and polls them
//! through `cluster` and `parts` in place of events. `jobs` runs the engine on those targets. `runs` ties all that to
//! the runs of the command, `rerun` decides on another run, and `closing` prints the last report.

mod closing;
mod cluster;
mod draining;
mod dry_run;
mod followed;
mod jobs;
mod log;
mod options;
mod parts;
mod rerun;
mod runs;
mod wrapped;

pub(crate) use draining::Draining;
pub(crate) use dry_run::{close_dry_run, dry_run};
pub(crate) use log::{GuardReport, Log};
pub(crate) use options::Options;
pub(crate) use runs::{not_started, run, run_unguarded};
pub use wrapped::{RunState, Wrapped};
pub(crate) use wrapped::{ended, interrupted};
