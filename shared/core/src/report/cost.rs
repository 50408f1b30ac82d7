//! What the things in a report cost, and the part of a notice that lists what is never removed.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::item::{Item, Status};
use super::listing::{Layout, paragraph};
use crate::leftovers::{Leftover, Leftovers};
use crate::plan::Kind;
use crate::prices::{BASIS, Usd};
use crate::text::{count, inline, plain};

/// The most things of one kind for which commands are printed. The JSON has the commands for all.
const MAX_COMMANDS: usize = 20;

/// US dollars a month, for the things whose price is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MonthlyCost {
    /// The cost of what was removed.
    pub stopped_usd: Usd,
    /// The cost of what is still there, whether it would be removed or not.
    pub billed_usd: Usd,
    /// How many instances are still there. They are billed too, and the figures leave them out.
    #[serde(default)]
    pub unpriced_instances: usize,
    /// Always true, so that no reader takes the figures for a bill.
    pub approximate: bool,
    pub basis: String,
}

impl MonthlyCost {
    /// Returns `None` if none of the things is or was billed.
    pub fn of<'a>(items: impl IntoIterator<Item = &'a Item>, leftovers: &Leftovers) -> Option<Self> {
        let billable = items.into_iter().filter(|it| it.monthly_usd.is_some() || it.kind == Kind::Instance);
        let (stopped, billed): (Vec<_>, Vec<_>) =
            billable.unique_by(|it| &it.id).partition(|it| it.status == Status::Removed);
        let instances = billed.iter().filter(|it| it.kind == Kind::Instance && it.status != Status::Waiting).count();
        let prices = |items: Vec<&'a Item>| items.into_iter().filter_map(|it| it.monthly_usd);
        Self::new(prices(stopped).sum(), prices(billed).chain([leftovers.monthly_usd()]).sum(), instances)
    }

    /// Adds up costs. No thing may be counted in two of them.
    pub fn total(costs: impl IntoIterator<Item = Self>) -> Option<Self> {
        let costs = costs.into_iter().collect_vec();
        let (stopped, billed) = (costs.iter().map(|it| it.stopped_usd), costs.iter().map(|it| it.billed_usd));
        Self::new(stopped.sum(), billed.sum(), costs.iter().map(|it| it.unpriced_instances).sum())
    }

    pub fn new(stopped_usd: Usd, billed_usd: Usd, unpriced_instances: usize) -> Option<Self> {
        let is_anything = stopped_usd.max(billed_usd) > Usd::ZERO || unpriced_instances > 0;
        is_anything.then(|| Self {
            stopped_usd,
            billed_usd,
            unpriced_instances,
            approximate: true,
            basis: BASIS.into(),
        })
    }

    /// What is still billed, such as `about $16 a month, and 2 instances, which are not priced`. Empty if nothing is.
    pub fn billed(&self) -> String {
        let priced = (self.billed_usd > Usd::ZERO).then(|| self.billed_usd.a_month());
        let instances =
            count(self.unpriced_instances, "instance, which is not priced", "instances, which are not priced");
        priced.into_iter().chain((self.unpriced_instances > 0).then_some(instances)).join(", and ")
    }

    pub fn sentence(&self) -> String {
        let stopped = (self.stopped_usd > Usd::ZERO).then(|| format!("Stopped: {}.", self.stopped_usd.a_month()));
        let billed = Some(self.billed()).filter(|it| !it.is_empty()).map(|it| format!("Still billed: {it}."));
        let has_price = self.stopped_usd.max(self.billed_usd) > Usd::ZERO;
        let basis = has_price.then(|| format!("These are {}, without traffic.", self.basis));
        [stopped, billed, basis].into_iter().flatten().join(" ")
    }
}

/// Lists leftovers by kind: the evidence, the things, and the commands that delete them.
pub fn list_leftovers(things: &[Leftover], layout: Layout) -> String {
    let mut text = String::new();
    let key = |it: &Leftover| (it.kind, it.cluster.clone(), it.probable, it.evidence.clone());
    for ((kind, cluster, probable, evidence), group) in
        things.iter().into_group_map_by(|it| key(it)).into_iter().sorted_by(|a, b| a.0.cmp(&b.0))
    {
        let whose = cluster.map(|it| format!(" of cluster {it}")).unwrap_or_default();
        let doubt = if probable { ", probably left over" } else { "" };
        text += &paragraph("  ", &inline(&format!("{}{whose}{doubt}: {evidence}", kind.counted(group.len()))), layout);
        let shown = &group[..group.len().min(layout.most_ids)];
        for thing in shown {
            let price = thing.monthly_usd.filter(|it| *it > Usd::ZERO).map(|it| format!(", {}", it.a_month()));
            let line = format!("{}  {}{}", inline(&thing.id), inline(&thing.what), price.unwrap_or_default());
            text += &paragraph("    ", &line, layout);
        }
        if group.len() > shown.len() {
            text += &format!("    and {} more, which --verbose lists\n", group.len() - shown.len());
        }
        let commanded = shown.iter().take(MAX_COMMANDS).filter(|it| !it.commands.is_empty()).collect_vec();
        if !commanded.is_empty() {
            let which = if commanded.len() < group.len() {
                format!(" (shown for the first {})", commanded.len())
            } else {
                String::new()
            };
            text += &paragraph("    ", &format!("{}{which}:", kind.caution()), layout);
            text.extend(commanded.iter().flat_map(|it| &it.commands).map(|it| format!("      {}\n", plain(it))));
        }
    }
    text
}
