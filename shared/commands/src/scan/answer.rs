//! What a scan found, as JSON has it.

use std::cmp::Reverse;

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::error::CloudError;
use janitor_core::{JSON_VERSION, Time};

use janitor_core::leftovers::Leftovers;
use janitor_core::report::MonthlyCost;
use janitor_core::scan::{Row, State, cost_of, one_row_per_cluster};
use serde::Serialize;

use super::{AgeLimit, split_by_age};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    version: u32,
    /// Those that were scanned, in any account.
    pub regions: Vec<String>,
    /// The most expensive first. At equal cost by region and cluster, with those that are only probably gone last.
    pub found: Vec<Row>,
    /// Names that EKS does not know, whose nodes or balancers are at work.
    pub in_use: Vec<Row>,
    pub errors: Vec<RegionError>,
    /// Of all that was found, each thing counted once.
    pub monthly_cost: Option<MonthlyCost>,
    /// One for each account and region that was scanned.
    pub scanned: Vec<Scanned>,
    /// Regions that the organisation's policy forbids.
    pub forbidden: Vec<Place>,
    pub failed_profiles: Vec<AccountError>,
    /// What `--older-than` left out, as newer or undated.
    pub newer: Vec<String>,
    #[serde(skip)]
    pub(super) older_than: Option<TimeDelta>,
    #[serde(skip)]
    pub(super) at: Time,
}

/// One region of one account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub account: String,
    pub profile: Option<String>,
    pub region: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scanned {
    #[serde(flatten)]
    pub place: Place,
    /// What names no cluster, and the kinds that could not be looked for. It counts for no total and no exit status.
    pub unattributed: Leftovers,
    pub is_whole: bool,
}

#[derive(Debug, Serialize)]
pub struct RegionError {
    pub region: String,
    #[serde(flatten)]
    pub error: CloudError,
}

#[derive(Debug, Serialize)]
pub struct AccountError {
    pub profile: String,
    pub cause: String,
    pub remedy: String,
}

impl Scan {
    /// Of no region yet.
    pub fn new(older_than: Option<TimeDelta>) -> Self {
        let (regions, found, in_use, errors, monthly_cost, scanned, forbidden, failed_profiles, newer, at) =
            Default::default();
        Self {
            version: JSON_VERSION,
            regions,
            found,
            in_use,
            errors,
            monthly_cost,
            scanned,
            forbidden,
            failed_profiles,
            newer,
            older_than,
            at,
        }
    }
    pub(super) fn has_read(&self, place: &Place) -> bool {
        self.places().any(|it| it.account == place.account && it.region == place.region)
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &Place> {
        self.scanned.iter().map(|it| &it.place)
    }

    pub(super) fn place_of(&self, row: &Row) -> Option<&Place> {
        self.places().find(|it| row.report.account.as_ref() == Some(&it.account) && row.report.region == it.region)
    }

    pub(super) fn note(
        &mut self,
        place: Place,
        rows: Vec<Row>,
        limit: Option<&AgeLimit>,
        unattributed: Leftovers,
        failures: Vec<CloudError>,
    ) {
        let (in_use, found): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.state == State::InUse);
        let (found, newer) = split_by_age(found, limit);
        self.newer.extend(
            newer.into_iter().map(|row| row.cluster.map_or_else(|| row.report.target.title(), String::from)).unique(),
        );
        let found = one_row_per_cluster(found);
        self.monthly_cost = MonthlyCost::total(self.monthly_cost.take().into_iter().chain(cost_of(&found)));
        self.found.extend(found);
        self.found.sort_by_key(|row| Reverse(row.monthly_usd()));
        self.in_use.extend(in_use);
        let is_whole = failures.is_empty();
        self.errors.extend(failures.into_iter().map(|error| RegionError { region: place.region.clone(), error }));
        self.scanned.push(Scanned { place, unattributed, is_whole });
        self.regions = self.places().map(|it| it.region.clone()).unique().collect();
    }
}
