//! `explain`: what holds a target, and what `fix` would do.

mod mermaid;

use itertools::Itertools;
use janitor_core::JSON_VERSION;
use janitor_core::error::CloudError;
use janitor_core::inventory::Inventory;
use janitor_core::job::stored::{SavedInventory, Stored};
use janitor_core::plan::{Naming, fresh_plan};
use janitor_core::report::{Closing, Layout, Outcome, Report, RunFlags};
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::answer::{Answer, Exit, name_leftovers_once, render_reports};
use crate::context::Context;
use crate::failure::Failure;
use crate::targets::Asked;

/// Reads all that an explanation needs. The rest is done on the result, so that a saved one is explained alike.
pub async fn read(context: &Context<'_>, asked: &Asked) -> Result<SavedInventory, Failure> {
    let resolved = context.resolve(asked).await?;
    let (naming, settings) = (resolved.naming, resolved.settings(&context.settings));
    let judge = |inventory: &Inventory| {
        for target in resolved.targets.iter() {
            drop(report(inventory, target, &settings, naming));
        }
    };
    let ((), inventory) = context.look(judge).await?;
    let mut targets = resolved.targets.into_iter();
    let target = targets.next().expect("there is a target, or it would have been refused");
    Ok(SavedInventory {
        version: SavedInventory::VERSION,
        target,
        more_targets: targets.collect(),
        naming,
        settings,
        inventory,
    })
}

/// `is_list` if the JSON is to be a list of reports, however many there are.
pub fn explain(saved: &SavedInventory, flags: &RunFlags, is_list: bool) -> Result<Explanation, Failure> {
    let SavedInventory { inventory, settings, naming, .. } = saved;
    let targets = [&saved.target].into_iter().chain(&saved.more_targets);
    let mut reports = targets.map(|it| flags.complete(report(inventory, it, settings, *naming))).collect_vec();
    unless_all_refused(&reports)?;
    name_leftovers_once(&mut reports);
    Ok(Explanation { is_list: is_list || reports.len() > 1, reports, failures: inventory.failures.clone() })
}

/// What a new job would find and do.
pub(crate) fn report(inventory: &Inventory, target: &Target, settings: &Settings, naming: Naming) -> Report {
    let plan = fresh_plan(inventory, target, settings, naming);
    Closing::of_plan(target, &plan, inventory.read_at).report(&plan, inventory)
}

/// A target that does not exist, or that nobody is deleting, is a mistake in the command.
pub(crate) fn unless_all_refused(reports: &[Report]) -> Result<(), Failure> {
    let Some(first) = reports.first().filter(|_| reports.iter().all(|it| it.outcome == Outcome::Refused)) else {
        return Ok(());
    };
    let account = first.account.as_deref().unwrap_or_default();
    Err(Failure::nothing_to_help(&first.headline, account, &first.region).with_steps(&first.next))
}

#[derive(Debug)]
pub struct Explanation {
    pub reports: Vec<Report>,
    is_list: bool,
    failures: Vec<CloudError>,
}

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.is_list {
            true => json!({"version": JSON_VERSION, "reports": self.reports}).serialize(serializer),
            false => self.reports[0].serialize(serializer),
        }
    }
}

impl Answer for Explanation {
    fn text(&self, layout: Layout) -> String {
        render_reports(&self.reports, layout)
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Failure::of_calls(&self.failures).map(|()| Exit::in_the_way_if(self.reports.iter().any(Report::has_blockers)))
    }
}

#[derive(Serialize)]
pub struct Diagram(pub Explanation);

impl Answer for Diagram {
    fn text(&self, layout: Layout) -> String {
        self.0.reports.iter().map(|report| mermaid::draw(report, layout.most_ids)).join("\n")
    }

    fn exit(&self) -> Result<Exit, Failure> {
        self.0.exit()
    }
}
