//! The janitor's reasoning, free of the AWS SDK and of the wall clock.
//!
//! Follow an event: [`intake`] turns it into a [`job`] for one [`target`]. The [`engine`] then fills an
//! [`inventory`] through the [`ports`], has [`plan`] judge it, acts, and closes with a [`report`].

// What AWS has.
pub mod error;
pub mod model;
pub mod prices;
pub mod recognise;
pub mod text;

// What a job is asked, and what it remembers.
pub mod memory;
pub mod settings;
pub mod target;
pub mod watch;

// Pure functions of what was read.
pub mod cluster;
pub mod inventory;
pub mod leftovers;
mod listings;
pub mod output;
pub mod plan;
pub mod preflight;
pub mod reads;
pub mod report;
pub mod scan;
mod table;
pub mod tree;

// The world outside, and the jobs that run in it.
mod budget;
pub mod dispatch;
pub mod engine;
pub mod intake;
pub mod job;
pub mod memory_store;
pub mod observe;
pub mod ports;

/// A moment, always handed in by a [`ports::Clock`].
pub type Time = chrono::DateTime<chrono::Utc>;

/// The `version` of a report, and of all that the command prints as JSON.
pub const JSON_VERSION: u32 = 1;
