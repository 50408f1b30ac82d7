//! The ports of `janitor-core` on the AWS SDK. SDK types and error codes stop here.

mod chat;
mod clock;
mod cloud;
mod cluster_token;
mod contract;
mod convert;
pub mod deployment;
mod error;
mod event_history;
mod events;
pub mod function;
mod notifier;
mod queue;
#[cfg(test)]
mod replay;
mod session;
mod signed_in;
mod stacks;
mod store;
mod template;

pub use clock::SystemClock;

pub use queue::SqsQueue;
pub use session::{Aws, Options, StacksOnly, profile_names};
pub use signed_in::SignedIn;
pub use store::DynamoStore;
