//! `scan`: every stuck stack and every dead cluster's leftovers.

mod survey;
mod table;

use futures::{StreamExt, stream};
use janitor_core::error::CloudError;
use janitor_core::job::FORMAT_VERSION;
pub use janitor_core::plan::traces;
use janitor_core::report::Layout;
use serde::Serialize;
pub use survey::{Row, State, survey};

use crate::account::Account;
use crate::args::{Global, Permits, ScanFlags};
use crate::connect::Connection;
use crate::failure::Failure;
use crate::output::{Answer, Exit, Output, while_showing};

const REGIONS_AT_ONCE: usize = 4;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    version: u32,
    pub regions: Vec<String>,
    /// By region and cluster, with those that are only probably gone last.
    pub found: Vec<Row>,
    /// Names that EKS does not know, whose nodes or balancers are at work.
    pub in_use: Vec<Row>,
    pub errors: Vec<RegionError>,
}

#[derive(Debug, Serialize)]
pub struct RegionError {
    pub region: String,
    #[serde(flatten)]
    pub error: CloudError,
}

pub(crate) async fn command(
    global: &Global,
    all_regions: bool,
    _: &ScanFlags,
    output: Output,
) -> Result<Exit, Failure> {
    let connection = Connection::open(global, None).await?;
    let account = connection.account(Permits::default().settings()?);
    output.show(&while_showing("Scanning", run(&account, all_regions)).await?)
}

pub async fn run(account: &Account<'_>, all_regions: bool) -> Result<Scan, Failure> {
    let mut regions = vec![account.region.clone()];
    if all_regions {
        regions = account.clouds.region(&account.region).enabled_regions().await?;
        regions.sort();
    }
    let surveys = regions.iter().map(async |region| {
        let account = Account { region: region.clone(), ..account.clone() };
        (region, account.observe(|inventory| survey(inventory, account.advice())).await)
    });
    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for (region, surveyed) in stream::iter(surveys).buffered(REGIONS_AT_ONCE).collect::<Vec<_>>().await {
        // Organisations often deny whole regions, which must not hide what the others hold.
        let (found, failures) = match surveyed {
            Ok((found, inventory)) => (found, inventory.failures),
            Err(error) => (Vec::new(), vec![error]),
        };
        rows.extend(found);
        errors.extend(failures.into_iter().map(|error| RegionError { region: region.clone(), error }));
    }
    let (in_use, found) = rows.into_iter().partition(|row| row.state == State::InUse);
    Ok(Scan { version: FORMAT_VERSION, regions, found, in_use, errors })
}

impl Answer for Scan {
    fn text(&self, layout: Layout) -> String {
        table::render(self, layout)
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Failure::of_calls(&self.errors.iter().map(|it| it.error.clone()).collect::<Vec<_>>())?;
        Ok(Exit::in_the_way_if(!self.found.is_empty()))
    }
}
