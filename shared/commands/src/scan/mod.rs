//! `scan`: what is stuck, what dead clusters left, and what that costs, over regions and accounts.

mod age;
mod answer;
mod csv;
mod script;
mod table;

pub(crate) use age::{AgeLimit, split_by_age};
pub use answer::{AccountError, Place, Scan};
use futures::{StreamExt, stream};
use janitor_core::error::CloudError;
use janitor_core::inventory::{Inventory, Unknown};
use janitor_core::ports::{Files, Session};
use janitor_core::report::RunFlags;
use janitor_core::scan::{Row, Survey, survey};
use janitor_core::settings::Settings;
pub use table::gaps;

use crate::context::Context;
use crate::failure::Failure;

const REGIONS_AT_ONCE: usize = 4;

impl Scan {
    /// Adds these regions of an account, but for those that another profile has already shown. Each is opened by
    /// itself, since each may have a janitor of its own.
    pub async fn add(
        &mut self,
        session: &dyn Session,
        files: &dyn Files,
        regions: &[String],
        flags: &RunFlags,
    ) -> Result<(), Failure> {
        let place = |region: &String| Place {
            account: session.account().into(),
            profile: flags.profile.clone(),
            region: region.clone(),
        };
        let places: Vec<_> = regions.iter().map(place).filter(|place| !self.has_read(place)).collect();
        let older_than = self.older_than;
        let surveys = places.into_iter().map(async |place| {
            let context = Context::open(session, files, &place.region, Settings::default(), flags.clone()).await?;
            let (surveyed, limit) = futures::join!(survey_region(&context), AgeLimit::read(&context, older_than));
            Ok::<_, Failure>((surveyed, limit, place))
        });
        self.at = session.now();
        for surveyed in stream::iter(surveys).buffered(REGIONS_AT_ONCE).collect::<Vec<_>>().await {
            match surveyed? {
                (Surveyed::Forbidden, _, place) => self.forbidden.push(place),
                (Surveyed::Failed(error), _, place) => {
                    self.note(place, Vec::new(), None, Default::default(), vec![error])
                }
                (Surveyed::Read(Survey { rows, mut rest }, mut failures), limit, place) => {
                    failures.extend(limit.as_ref().and_then(AgeLimit::error).cloned());
                    flags.complete_leftovers(&mut rest);
                    let complete = |row: Row| Row {
                        command: row.command.map(|it| flags.command(&it)),
                        report: flags.complete(row.report),
                        ..row
                    };
                    self.note(place, rows.into_iter().map(complete).collect(), limit.as_ref(), rest, failures);
                }
            }
        }
        Ok(())
    }
}

enum Surveyed {
    Read(Survey, Vec<CloudError>),
    Failed(CloudError),
    Forbidden,
}

/// Nobody has named any of it, so it is judged as `fix --all` would judge it.
async fn survey_region(context: &Context<'_>) -> Surveyed {
    let settings = context.bound_settings();
    match context.look(|inventory| survey(inventory, &settings)).await {
        Ok((_, inventory)) if is_forbidden(&inventory) => Surveyed::Forbidden,
        Ok((survey, inventory)) => Surveyed::Read(survey, inventory.failures),
        Err(error) => Surveyed::Failed(error),
    }
}

/// A policy that forbids only one service leaves a hole in the scan, and is an error like any other denial.
fn is_forbidden(inventory: &Inventory) -> bool {
    let listings = [inventory.candidates.cluster_groups.get(&()).err(), inventory.subjects.all_stacks.get(&()).err()];
    listings.iter().all(|it| matches!(it, Some(Unknown::Failed(error)) if error.is_forbidden_by_organisation()))
}
