//! A live cluster as `preflight` shows it: what would block its deletion, or be left behind by it.

mod items;
mod teardown;

use teardown::Teardown;

use crate::inventory::{Inventory, Known};
use crate::leftovers::{self, Leftover, Leftovers};
use crate::model::{ClusterName, RemnantKind, VpcIdBuf, resource_type};
use crate::report::{Diagnosis, Item, LeftVolume, Report};
use crate::settings::Settings;
use crate::target::Target;
use crate::text::NextStep;

pub struct Forecast {
    pub vpc: VpcIdBuf,
    /// Whether the VPC is taken to be deleted too.
    pub with_vpc: bool,
    /// The names of the stacks that are taken to be deleted.
    pub stacks: Vec<String>,
    pub items: Vec<Item>,
    pub volumes: Vec<LeftVolume>,
    /// Without commands, since the cluster still uses them.
    pub leftovers: Leftovers,
    /// What may stop a destroy, and would not stop every destroy.
    pub warnings: Vec<NextStep>,
}

/// `None` if there is no such cluster in a VPC.
pub fn forecast(now: &Inventory, name: &ClusterName, settings: &Settings) -> Known<Option<Forecast>> {
    let Some(teardown) = Teardown::read(now, name)? else { return Ok(None) };
    let with_vpc = settings.stated.with_vpc || settings.stated.by_tool.contains(teardown.vpc.as_str());
    let mut leftovers = leftovers::of_living_cluster(now, &teardown.cluster);
    leftovers.things.retain(|it| !goes_with(&teardown, it));
    for leftover in &mut leftovers.things {
        leftover.commands.clear();
    }
    Ok(Some(Forecast {
        items: items::items(now, &teardown, with_vpc, settings)?,
        with_vpc: with_vpc || teardown.has(resource_type::VPC, &teardown.vpc),
        stacks: teardown.stacks.iter().map(|stack| stack.name.clone()).collect(),
        vpc: teardown.vpc,
        volumes: LeftVolume::among(&leftovers.things),
        leftovers,
        warnings: Diagnosis::before_destroy(now).steps(name),
    }))
}

/// In report mode nothing is cleared, so a deletion stops at its first blocker and the later ones are never met. These
/// are what the janitor would go on to find, if a stack or nodegroup is the start of its cluster's teardown.
pub fn what_would_follow(now: &Inventory, report: &Report, settings: &Settings) -> Vec<Item> {
    let living =
        report.cluster.as_ref().filter(|_| report.target.retriable().is_some()).map(|name| Teardown::read(now, name));
    let mut found = match (living, &report.target) {
        (Some(Ok(Some(teardown))), _) if !teardown.cluster.is_ending() => items::items(now, &teardown, false, settings),
        (_, Target::Stack { id }) => items::of_rest_of_stack(now, id, settings),
        _ => Ok(Vec::new()),
    }
    .unwrap_or_default();
    found.retain(|it| report.items.iter().all(|known| known.id != it.id));
    for item in &mut found {
        item.next = None;
    }
    found
}

/// eksctl deletes the provider itself, outside any stack.
fn goes_with(teardown: &Teardown, thing: &Leftover) -> bool {
    teardown.resources.iter().any(|it| it.id == thing.id)
        || (thing.kind == RemnantKind::OidcProvider && teardown.is_by_eksctl())
}
