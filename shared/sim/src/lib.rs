//! An AWS account in memory, which refuses as AWS does, on a virtual clock.
//!
//! - An [`Account`] is one region's resources and the services that work on them. [`build`] fills it.
//! - A [`World`] puts accounts behind the janitor's ports, and can make any call fail.
//! - A [`Deployment`] runs the real intake and engine on a world's events.
//! - A [`Laptop`] runs the real command, from its words to its exit status. A [`Script`] is what its `guard` runs.
//! - A [`KubeCluster`] is what its `drain` finds inside a cluster.
//!
//! ```
//! use janitor_sim::{Account, Deployment};
//!
//! let mut account = Account::new();
//! let shop = account.eksctl_cluster("shop");
//! let leak = account.leak(&shop.network).id();
//! account.fail_stack(&shop.stack);
//!
//! let mut janitor = Deployment::new(account);
//! janitor.settle();
//!
//! assert!(!janitor.account().exists(&leak));
//! assert!(!janitor.account().exists(&shop.stack));
//! ```

mod account;
pub mod build;
pub mod demo;
mod deployment;
mod kubernetes;
mod laptop;
mod stored;
mod world;

pub use account::{ACCOUNT_ID, Account, Caller, Destroy, HOME_REGION, JANITOR_ROLE, Moment, Resources};
use chrono::TimeDelta;
pub use deployment::{Deployment, Limit, SWEEPER_TIMEOUT, Services};
pub use kubernetes::{KubeCluster, KubeClusters};
pub use laptop::{Laptop, Program, Ran, Script};
pub use stored::assert_holds;
pub use world::{Call, Change, Chaos, Fault, MemoryFiles, Operator, World};

pub const fn seconds(count: i64) -> TimeDelta {
    TimeDelta::seconds(count)
}

pub const fn minutes(count: i64) -> TimeDelta {
    TimeDelta::minutes(count)
}

pub const fn hours(count: i64) -> TimeDelta {
    TimeDelta::hours(count)
}
