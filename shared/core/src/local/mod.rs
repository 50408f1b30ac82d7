//! The engine with its job, queue and notice in memory, for the command line: it needs no deployment.

mod jobs;
mod region;
mod store;

pub use jobs::LocalJobs;
pub use region::Local;
pub use store::MemoryStore;

use crate::engine::EngineHooks;
use crate::error::CloudResult;
use crate::inventory::Inventory;
use crate::memory::Memory;
use crate::observe::Observer;
use crate::plan::{PlanInput, plan};
use crate::report::{Closing, Report};
use crate::settings::Settings;
use crate::target::Target;

impl Local<'_> {
    /// Reads what `judge` asks for. Returns its answer, and all that was read.
    pub async fn observe<T>(&self, judge: impl Fn(&Inventory) -> T) -> CloudResult<(T, Inventory)> {
        let mut inventory = Inventory::new(self.account, self.region, self.clock.now());
        let answer =
            Observer { cloud: &*self.cloud, store: &MemoryStore::default() }.observe(&mut inventory, judge).await?;
        Ok((answer, inventory))
    }

    /// Runs the target's job to its end.
    pub async fn run(&self, target: &Target, hooks: &dyn EngineHooks) -> CloudResult<Report> {
        LocalJobs::new(self.clone()).run(target, &Memory::default(), hooks).await
    }
}

/// What a new job would find and do. Pure, so it also explains a saved inventory.
pub fn explain(inventory: &Inventory, target: &Target, settings: &Settings) -> Report {
    let input =
        PlanInput { target, settings, memory: &Memory::default(), opened_at: inventory.read_at, thorough: true };
    let plan = plan(inventory, input);
    Closing::of_plan(target, &plan, inventory.read_at).report(&plan, inventory)
}
