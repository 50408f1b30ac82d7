//! The real binaries and adapters against moto, in one test binary because each links the EC2 SDK.

mod adapters;
#[cfg(target_os = "linux")]
mod benchmark;
mod cli;
mod functions;
mod plumbing;
mod store;
