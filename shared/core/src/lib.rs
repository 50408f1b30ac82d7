//! The janitor's reasoning, free of the AWS SDK and of the wall clock.
//!
//! Follow an event: [`intake`] turns it into a [`job`] for one [`target`]. The [`engine`] then fills an
//! [`inventory`] through the [`ports`], has [`plan`] judge it, acts, and closes with a [`report`].

pub mod engine;
pub mod error;
pub mod intake;
pub mod inventory;
pub mod job;
pub mod journal;
pub mod local;
pub mod makers;
pub mod model;
pub mod observe;
pub mod plan;
pub mod ports;
pub mod probe;
pub mod report;
pub mod settings;
pub mod target;
pub mod text;

/// A moment, always handed in by a [`ports::Clock`].
pub type Time = chrono::DateTime<chrono::Utc>;
