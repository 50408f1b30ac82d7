//! One region of an account, behind the engine's ports, with what the operator's flags allow in it.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use janitor_core::error::{CloudResult, ErrorKind};
use janitor_core::intake::TargetSpec;
use janitor_core::inventory::Inventory;
use janitor_core::job::Memory;
use janitor_core::local::Local;
use janitor_core::plan::{NextStep, Plan, PlanInput, plan, traces};
use janitor_core::ports::{Clock, Cloud, Regions};
use janitor_core::report::Report;
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use janitor_core::text::Command;

use crate::failure::Failure;

/// A look fails when something vanishes in the middle of it, which is common during a deletion.
const MAX_LOOKS: usize = 3;

#[derive(Clone)]
pub struct Account<'a> {
    pub clouds: &'a dyn Regions<dyn Cloud>,
    pub clock: &'a dyn Clock,
    pub id: String,
    pub region: String,
    /// As given with `--profile`.
    pub profile: Option<String>,
    pub settings: Settings,
}

impl Account<'_> {
    pub fn local(&self) -> Local<'_> {
        let Self { clouds, clock, id, region, settings, .. } = self;
        Local { cloud: clouds.region(region), clock: *clock, account: id, region, settings }
    }

    /// Reads what `judge` asks for. Returns its answer, and all that was read.
    pub async fn observe<T>(&self, judge: impl Fn(&Inventory) -> T) -> CloudResult<(T, Inventory)> {
        for _ in 1..MAX_LOOKS {
            match self.local().observe(&judge).await {
                Err(error) if matches!(error.kind, ErrorKind::Gone | ErrorKind::Transient) => {}
                answer => return answer,
            }
            self.clock.sleep(TimeDelta::seconds(1)).await;
        }
        self.local().observe(&judge).await
    }

    pub async fn resolve(&self, named: &TargetSpec) -> Result<Target, Failure> {
        match named.resolve(&*self.clouds.region(&self.region), &self.id).await? {
            // A balancer or an interface can outlast every group with the cluster's tag, and `scan` lists those too.
            Ok(Target::Cluster { name, named, .. }) => {
                let (mut traces, inventory) = self.observe(traces).await?;
                Failure::of_calls(&inventory.failures)?;
                Ok(Target::Cluster { vpcs: traces.remove(&name).unwrap_or_else(BTreeSet::new), name, named })
            }
            Ok(target) => Ok(target),
            Err(cause) => Err(nothing_to_help(&cause, &self.id, &self.region)),
        }
    }

    pub fn advice(&self) -> Advice<'_> {
        Advice { settings: &self.settings, profile: self.profile.as_deref() }
    }
}

pub fn nothing_to_help(cause: &str, account: &str, region: &str) -> Failure {
    Failure::new(
        cause,
        format!(
            "Check the name, and that account {account} and region {region} are meant. `eks-janitor scan` lists what \
             is stuck, and `eks-janitor preflight` looks at a live cluster."
        ),
    )
}

/// The plan of a new job, with all that a person would want named.
pub fn first_plan(inventory: &Inventory, target: &Target, settings: &Settings) -> Plan {
    plan(
        inventory,
        PlanInput { target, settings, memory: &Memory::default(), opened_at: inventory.read_at, thorough: true },
    )
}

/// The flags that a suggested command needs, if it is to mean the same account and the same plan as this one.
#[derive(Clone, Copy)]
pub struct Advice<'a> {
    pub settings: &'a Settings,
    pub profile: Option<&'a str>,
}

impl Advice<'_> {
    #[must_use]
    pub fn complete(self, mut report: Report) -> Report {
        let of_items = report.items.iter_mut().filter_map(|item| item.next.as_mut());
        of_items.chain(&mut report.next).for_each(|step| self.complete_step(step));
        report.items.iter_mut().filter_map(|item| item.restore.as_mut()).for_each(|it| *it = self.command(it));
        report
    }

    pub fn complete_step(self, step: &mut NextStep) {
        step.command = step.command.as_deref().map(|command| self.command(command));
    }

    /// `aws`, `eksctl` and `eks-janitor` all take `--profile`.
    pub fn command(self, text: &str) -> String {
        let profile = self.profile.filter(|_| text.split(' ').next() != Some("kubectl"));
        profile.into_iter().fold(Command::new(text), |command, name| command.flag("profile", name)).to_string()
    }
}
