//! The one table of list prices. It leaves out traffic, discounts and the differences between regions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::GIB;

/// Where and when the prices below held.
pub const BASIS: &str = "us-east-1 list prices of June 2026";

// For a month of 730 hours.
pub(crate) const BALANCER: Usd = Usd(1643);
pub(crate) const CLASSIC_BALANCER: Usd = Usd(1825);
pub(crate) const NAT_GATEWAY: Usd = Usd(3285);
pub(crate) const ADDRESS: Usd = Usd(365);
pub(crate) const ENDPOINT_PER_ZONE: Usd = Usd(730);
/// In standard support. Extended support costs six times as much.
pub(crate) const CONTROL_PLANE: Usd = Usd(7300);
pub(crate) const SNAPSHOT_PER_GIB: Usd = Usd(5);
pub(crate) const LOGS_PER_GIB: Usd = Usd(3);
pub(crate) const VOLUME_PER_GIB: [(&str, Usd); 2] = [("gp2", Usd(10)), ("gp3", Usd(8))];

/// US dollars a month: whole cents inside, so that sums are exact, and a number of dollars in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);

    pub(crate) fn times(self, count: usize) -> Self {
        Self(self.0 * count as u64)
    }

    /// For a price per GiB.
    pub(crate) fn for_bytes(self, bytes: u64) -> Self {
        Self(self.0.saturating_mul(bytes).saturating_add(GIB / 2) / GIB)
    }

    /// `about $16 a month`.
    pub fn a_month(self) -> String {
        format!("about {self} a month")
    }
}

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self((dollars * 100.0).round() as u64)
    }
}

impl From<Usd> for f64 {
    fn from(usd: Usd) -> Self {
        usd.0 as f64 / 100.0
    }
}

impl std::iter::Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        Self(amounts.map(|it| it.0).sum())
    }
}

/// Cents only below ten dollars, since the figure is approximate.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            cents @ ..1000 => write!(f, "${}.{:02}", cents / 100, cents % 100),
            cents => write!(f, "${}", (cents + 50) / 100),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_in_json_and_rounded_in_text() {
        let sum: Usd = [BALANCER, ADDRESS, LOGS_PER_GIB.for_bytes(GIB / 2)].into_iter().sum();
        assert_eq!(serde_json::to_string(&sum).unwrap(), "20.1");
        assert_eq!(serde_json::from_str::<Usd>("16.43").unwrap(), BALANCER);
        assert_eq!([sum, ADDRESS, NAT_GATEWAY].map(|it| it.to_string()), ["$20", "$3.65", "$33"]);
    }
}
