//! The ports of `janitor-core` on the AWS SDK. SDK types and error codes stop here.

mod chat;
mod clock;
mod cloud;
mod convert;
pub mod deployment;
mod error;
mod events;
pub mod function;
mod notifier;
mod queue;
#[cfg(test)]
mod replay;
mod session;
mod stacks;
mod store;
mod template;

pub use clock::SystemClock;
pub use notifier::{Audience, Format, Notices, Publisher};
pub use queue::SqsQueue;
pub use session::{Aws, Options, StacksOnly};
pub use store::DynamoStore;
