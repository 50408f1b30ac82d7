//! All that is known about a cluster's name: whether the cluster lives, and which stacks made it.

mod life;
mod stacks;

pub use life::{Clusters, Evidence, Life};
