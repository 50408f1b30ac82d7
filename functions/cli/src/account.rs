//! One region of an account, behind the engine's ports, with what the operator's flags allow in it.

use std::collections::BTreeSet;
use std::slice;

use chrono::TimeDelta;
use janitor_core::error::{CloudResult, ErrorKind};
use janitor_core::intake::TargetSpec;
use janitor_core::inventory::Inventory;
use janitor_core::job::Memory;
use janitor_core::leftovers::Leftovers;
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
        let cloud = self.clouds.region(&self.region);
        let refuse = |cause: String| nothing_to_help(&cause, &self.id, &self.region);
        match named.resolve_for_operator(&*cloud, &self.id).await?.map_err(refuse)? {
            Target::Cluster { name, named, .. } => {
                Ok(Target::Cluster { vpcs: self.vpcs_of(&name).await?, name, named })
            }
            Target::Gateway { id } => {
                match cloud.gateways(slice::from_ref(&id)).await?.pop().map(|it| it.attached_to) {
                    Some(Some(vpc)) => Ok(Target::Vpc { id: vpc }),
                    Some(None) => Err(Failure::new(
                        format!("internet gateway {id} is attached to no VPC, so nothing holds it"),
                        "Run the destroy again, or give the VPC's own id.",
                    )),
                    None => Err(refuse(format!("internet gateway {id} does not exist"))),
                }
            }
            target => Ok(target),
        }
    }

    /// Where to look for what a cluster left. A balancer or an interface can outlast every group with its tag.
    async fn vpcs_of(&self, cluster: &str) -> Result<BTreeSet<String>, Failure> {
        if let Some(vpc) = &self.settings.in_vpc {
            let exists = !self.clouds.region(&self.region).vpcs(slice::from_ref(vpc)).await?.is_empty();
            let missing = || nothing_to_help(&format!("VPC {vpc} does not exist"), &self.id, &self.region);
            return exists.then(|| [vpc.clone()].into()).ok_or_else(missing);
        }
        let (mut traces, inventory) = self.observe(traces).await?;
        Failure::of_calls(&inventory.failures)?;
        Ok(traces.remove(cluster).unwrap_or_default())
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

/// What a suggested command needs, if it is to mean the same account and the same plan as this one.
#[derive(Clone, Copy)]
pub struct Advice<'a> {
    pub settings: &'a Settings,
    pub profile: Option<&'a str>,
}

impl<'a> Advice<'a> {
    /// The same, for a command that was given this `--endpoint-url`.
    pub fn at(self, endpoint_url: Option<&'a str>) -> SessionFlags<'a> {
        SessionFlags { profile: self.profile, endpoint_url }
    }

    #[must_use]
    pub fn complete(self, report: Report) -> Report {
        self.at(None).complete(report)
    }

    pub fn complete_step(self, step: &mut NextStep) {
        self.at(None).complete_step(step);
    }

    pub fn command(self, text: &str) -> String {
        self.at(None).command(text)
    }
}

/// The flags that chose the account. Without them, a suggested command would go to another one.
#[derive(Clone, Copy, Default)]
pub struct SessionFlags<'a> {
    pub profile: Option<&'a str>,
    pub endpoint_url: Option<&'a str>,
}

impl SessionFlags<'_> {
    #[must_use]
    pub fn complete(self, mut report: Report) -> Report {
        let of_items = report.items.iter_mut().filter_map(|item| item.next.as_mut());
        of_items.chain(&mut report.next).for_each(|step| self.complete_step(step));
        report.items.iter_mut().filter_map(|item| item.restore.as_mut()).for_each(|it| *it = self.command(it));
        self.complete_leftovers(&mut report.leftovers);
        report
    }

    pub(crate) fn complete_leftovers(self, leftovers: &mut Leftovers) {
        leftovers.things.iter_mut().flat_map(|it| &mut it.commands).for_each(|it| *it = self.command(it));
    }

    pub fn complete_step(self, step: &mut NextStep) {
        step.command = step.command.as_deref().map(|command| self.command(command));
    }

    /// Adds those of the flags that the command's program takes.
    pub fn command(self, command: &str) -> String {
        let (profile, endpoint) = (("profile", self.profile), ("endpoint-url", self.endpoint_url));
        let flags = match command.split(' ').next() {
            Some("aws" | "eks-janitor") => vec![profile, endpoint],
            Some("eksctl") => vec![profile],
            _ => Vec::new(),
        };
        let given = flags.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.fold(Command::new(command), |command, (name, value)| command.flag(name, value)).to_string()
    }
}
