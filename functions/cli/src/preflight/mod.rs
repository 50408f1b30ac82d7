//! `preflight`: what would block a live cluster's deletion, or be left behind by it.

mod forecast;
mod teardown;

use itertools::Itertools;
use janitor_core::intake::TargetSpec;
use janitor_core::inventory::{Inventory, Known};
use janitor_core::job::FORMAT_VERSION;
use janitor_core::model::resource_type;
use janitor_core::report::{Item, Layout, LeftVolume, Status};
use janitor_core::text::count;
use serde::Serialize;
use teardown::Teardown;

use crate::account::{Account, nothing_to_help};
use crate::args::{Global, Permits, named};
use crate::connect::Connection;
use crate::failure::Failure;
use crate::output::{Answer, Exit, Output, paragraph, while_showing};
use janitor_core::report;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preflight {
    version: u32,
    pub cluster: String,
    pub region: String,
    pub vpc: String,
    /// Whether the VPC is taken to be deleted too.
    pub with_vpc: bool,
    /// The names of the stacks that are taken to be deleted.
    pub stacks: Vec<String>,
    pub needs_person: Vec<Item>,
    pub janitor_clears: Vec<Item>,
    /// Held only by something that needs a person.
    pub janitor_clears_afterwards: Vec<Item>,
    pub waits: Vec<Item>,
    pub volumes: Vec<LeftVolume>,
}

pub(crate) async fn command(global: &Global, cluster: &str, with_vpc: bool, output: Output) -> Result<Exit, Failure> {
    let cluster = named("cluster", cluster)?;
    let connection = Connection::open(global, cluster.region()).await?;
    let account = connection.account(Permits::default().settings()?);
    output.show(&while_showing("Reading the account", run(&account, &cluster, with_vpc)).await?)
}

pub async fn run(account: &Account<'_>, cluster: &TargetSpec, with_vpc: bool) -> Result<Preflight, Failure> {
    let (name, Account { id, region, .. }) = (cluster.name(), account);
    // This refuses the ARN of another account's cluster, which may have a namesake here.
    cluster.resolve(&*account.clouds.region(region), id).await?.map_err(|cause| nothing_to_help(&cause, id, region))?;
    let (answer, inventory) = account.observe(|inventory| foresee(inventory, account, name, with_vpc)).await?;
    // A forecast with holes in it must not pass for an all-clear.
    Failure::of_calls(&inventory.failures)?;
    answer.ok().flatten().ok_or_else(|| {
        Failure::new(
            format!("EKS has no cluster {name} in a VPC of account {id}, {region}"),
            format!("Check the name and the region. If it is deleted, run `eks-janitor explain --cluster {name}`."),
        )
    })
}

fn foresee(now: &Inventory, account: &Account<'_>, name: &str, with_vpc: bool) -> Known<Option<Preflight>> {
    let Some(teardown) = Teardown::read(now, name)? else { return Ok(None) };
    let volumes = forecast::volumes(now, name);
    let mut items = forecast::items(now, &teardown, with_vpc, &account.settings)?;
    items.iter_mut().filter_map(|item| item.next.as_mut()).for_each(|step| account.advice().complete_step(step));
    let with =
        |status, follows| items.iter().filter(|it| it.status == status && it.follows == follows).cloned().collect();
    Ok(Some(Preflight {
        version: FORMAT_VERSION,
        cluster: name.into(),
        region: now.region.clone(),
        with_vpc: with_vpc || teardown.has(resource_type::VPC, &teardown.vpc),
        stacks: teardown.stacks.iter().map(|stack| stack.name.clone()).collect(),
        vpc: teardown.vpc,
        needs_person: with(Status::Kept, false),
        janitor_clears: with(Status::WouldRemove, false),
        janitor_clears_afterwards: with(Status::Kept, true),
        waits: with(Status::Waiting, false),
        volumes: volumes?,
    }))
}

impl Preflight {
    /// Each part of the headline, with its number.
    fn counts(&self) -> impl Iterator<Item = String> {
        let clears = self.janitor_clears.len() + self.janitor_clears_afterwards.len();
        let counts = [
            (self.needs_person.len(), "thing needs you", "things need you"),
            (clears, "thing for the janitor", "things for the janitor"),
            (self.waits.len(), "thing to wait for", "things to wait for"),
            (self.volumes.len(), "volume stays", "volumes stay"),
        ];
        counts.into_iter().filter(|(n, ..)| *n > 0).map(|(n, one, many)| count(n, one, many))
    }

    fn assumption(&self) -> String {
        let what = match &self.stacks[..] {
            [] => "the cluster, its nodegroups and the groups tagged as its own".to_owned(),
            [stack] => format!("stack {stack}"),
            stacks => format!("stacks {}", stacks.join(", ")),
        };
        match self.with_vpc {
            true => format!("This assumes the deletion of {what}, and of {}.", self.vpc),
            false => format!("This assumes the deletion of {what}. If {} goes too, add --with-vpc.", self.vpc),
        }
    }
}

impl Answer for Preflight {
    fn text(&self, layout: Layout) -> String {
        let summary = match self.counts().join(", ") {
            none if none.is_empty() => "nothing would block its deletion or be left behind".into(),
            counts => counts,
        };
        let mut text = paragraph("", &format!("cluster {} ({}): {summary}", self.cluster, self.region), layout);
        for (title, items) in [
            ("Needs a person", &self.needs_person),
            ("The janitor would clear, once the cluster is gone", &self.janitor_clears),
            ("The janitor would clear, once a person has done their part", &self.janitor_clears_afterwards),
            ("The janitor would wait for", &self.waits),
        ] {
            if !items.is_empty() {
                text += &format!("\n{title}\n{}", report::list_items(items, layout));
            }
        }
        if !self.volumes.is_empty() {
            text += "\nVolumes that would stay and be billed. They hold data, so they are never removed\n";
        }
        for LeftVolume { id, size_gib, claim, .. } in self.volumes.iter().take(layout.most_ids) {
            let claim = claim.as_ref().map(|claim| format!(", claim {claim}")).unwrap_or_default();
            text += &paragraph("  ", &format!("{id}  {size_gib} GiB{claim}"), layout);
        }
        if self.volumes.len() > layout.most_ids {
            text += &format!("  and {} more\n", self.volumes.len() - layout.most_ids);
        }
        text + "\n" + &paragraph("", &self.assumption(), layout)
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Ok(Exit::in_the_way_if(self.counts().next().is_some()))
    }
}
