//! What each command does, on the ports alone. Nothing here knows the AWS SDK, so the simulation runs all of it, from the
//! words of a command line to its exit status.
//!
//! `invoke` turns `args` into a [`context::Context`] and calls the command's module, whose [`answer::Answer`] is printed
//! as text or JSON.

pub mod answer;
pub mod args;
pub mod console;
pub mod context;
pub mod drain;
pub mod explain;
pub mod failure;
pub mod fix;
pub mod guard;
mod history;
pub mod invoke;
pub mod machine;
mod patterns;
pub mod preflight;
pub mod records;
mod runner;
pub mod scan;
pub mod targets;
mod tool;
