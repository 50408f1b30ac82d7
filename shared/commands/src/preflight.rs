//! `preflight`: what would block a live cluster's deletion, or be left behind by it.

use itertools::Itertools;
use janitor_core::JSON_VERSION;
use janitor_core::inventory::Unknown;
use janitor_core::leftovers::{Leftovers, gaps};
use janitor_core::model::{ClusterName, ClusterNameBuf, RemnantKind, Selection, VpcIdBuf};
use janitor_core::preflight::{Forecast, forecast};
use janitor_core::report::{self, Item, Layout, LeftVolume, MonthlyCost, RunFlags, Status, paragraph};
use janitor_core::target::{Target, TargetSpec};
use janitor_core::text::{NextStep, count};
use serde::Serialize;

use crate::answer::{Answer, Exit};
use crate::context::Context;
use crate::drain::{Inside, Kubernetes, look_inside};
use crate::failure::Failure;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preflight {
    version: u32,
    pub cluster: ClusterNameBuf,
    pub region: String,
    pub vpc: VpcIdBuf,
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
    /// All that would stay outside the VPC, those volumes included.
    pub leftovers: Leftovers,
    /// If nothing of all this were removed.
    pub monthly_cost: Option<MonthlyCost>,
    /// The Kubernetes objects that hang, or would in a destroy.
    pub hangs: Vec<Item>,
    /// What else may stop the destroy, most of it inside Kubernetes.
    pub inside: Vec<NextStep>,
}

pub async fn run(
    context: &Context<'_>,
    kubernetes: &dyn Kubernetes,
    cluster: &TargetSpec,
) -> Result<Preflight, Failure> {
    let (name, Context { region, settings, flags, .. }) = (cluster.cluster_name(), context);
    if let Some(cause) = cluster.of_another_account(context.account()) {
        return Err(context.nothing_to_help(&cause));
    }
    // A forecast with holes in it must not pass for an all-clear.
    let (answer, inventory) = context.look_fully(|inventory| forecast(inventory, name, settings)).await?;
    if let Err(Unknown::Failed(error)) =
        inventory.subjects.remnants.get(&(RemnantKind::Volume, Selection::OfCluster(name.into())))
    {
        return Err((*error).into());
    }
    match answer {
        Ok(Some(forecast)) => {
            Ok(Preflight::of(forecast, look_inside(context, kubernetes, name).await, name, region, flags))
        }
        Err(Unknown::Damaged(record)) => Err(Failure::new(
            format!("a record does not open: {record}"),
            "Use the release that wrote it, or delete it.",
        )),
        Err(Unknown::TooManyStacks(_)) => Err(Failure::new(
            format!("there are too many stacks to search for the one that made cluster {name}"),
            "Its deletion can still be guarded. Whatever a veto on that stack could cover is then kept, and reported.",
        )),
        _ => {
            let explain =
                Target::named_cluster(name).command("explain", region).map(|it| flags.command(&it.to_string()));
            Err(Failure::new(
                format!("EKS has no cluster {name} in a VPC of account {}, {region}", context.account()),
                format!("Check the name and the region. If it is deleted, run `{}`.", explain.unwrap_or_default()),
            ))
        }
    }
}

impl Preflight {
    fn of(forecast: Forecast, inside: Inside, name: &ClusterName, region: &str, flags: &RunFlags) -> Self {
        let Forecast { vpc, with_vpc, stacks, mut items, volumes, leftovers, warnings } = forecast;
        for item in &mut items {
            flags.complete_item(item);
        }
        let with =
            |status, follows| items.iter().filter(|it| it.status == status && it.follows == follows).cloned().collect();
        Self {
            version: JSON_VERSION,
            cluster: name.into(),
            region: region.into(),
            vpc,
            with_vpc,
            stacks,
            needs_person: with(Status::Kept, false),
            janitor_clears: with(Status::WouldRemove, false),
            janitor_clears_afterwards: with(Status::Kept, true),
            waits: with(Status::Waiting, false),
            volumes,
            monthly_cost: MonthlyCost::of(&items, &leftovers),
            leftovers,
            hangs: inside.items,
            inside: [warnings, inside.next].concat(),
        }
    }

    /// Each part of the headline, with its number.
    fn counts(&self) -> impl Iterator<Item = String> {
        let clears = self.janitor_clears.len() + self.janitor_clears_afterwards.len();
        let counts = [
            (self.needs_person.len(), "thing needs you", "things need you"),
            (self.hangs.len(), "thing hangs inside it", "things hang inside it"),
            (clears, "thing for the janitor", "things for the janitor"),
            (self.waits.len(), "thing to wait for", "things to wait for"),
            (self.volumes.len(), "volume is kept", "volumes are kept"),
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
            none if none.is_empty() && self.leftovers.is_empty() => {
                "nothing would block its deletion or be left behind".into()
            }
            none if none.is_empty() => "nothing would block its deletion".into(),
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
        if !self.leftovers.things.is_empty() {
            text += "\nWould be kept outside the VPC, unless your own tool deletes it. The janitor never does\n";
            text += &report::list_leftovers(&self.leftovers.things, layout);
        }
        if !self.inside.is_empty() || !self.hangs.is_empty() {
            text += &format!("\nWhat else may stop the destroy\n{}", report::list_items(&self.hangs, layout));
            text.extend(self.inside.iter().map(|step| report::render_step("  ", step, layout)));
        }
        let cost =
            self.monthly_cost.as_ref().map(|it| format!("All this costs {}, going by {}.", it.billed(), it.basis));
        let remarks = [gaps(&self.leftovers.not_looked_at), cost, Some(self.assumption())];
        text + &remarks.iter().flatten().map(|it| format!("\n{}", paragraph("", it, layout))).join("")
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Ok(Exit::in_the_way_if(self.counts().next().is_some()))
    }
}
