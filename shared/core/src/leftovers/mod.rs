//! What dead clusters left outside their VPCs. All of it is reported and never removed: it is data, or its owner's
//! death cannot be proved. So nothing here can make a `Removal`.

mod kinds;
mod search;

use itertools::Itertools;
pub(crate) use search::{Reach, of_dead_cluster, of_living_cluster, of_region};
use serde::{Deserialize, Serialize};

use self::kinds::{Harm, ROWS, Row};
use crate::model::{ClusterNameBuf, RemnantKind};
use crate::prices::Usd;
use crate::text::count;

/// One thing that a cluster left, with the evidence and the commands that a person may run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leftover {
    pub kind: RemnantKind,
    pub id: String,
    /// Absent if nothing says which cluster made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterNameBuf>,
    /// What it is, in words.
    pub what: String,
    pub evidence: String,
    /// It may still be some living cluster's.
    pub probable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size_gib: Option<u64>,
    /// The PersistentVolumeClaim that it was made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// Absent if it is free, or its price is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monthly_usd: Option<Usd>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<crate::Time>,
    /// To be run in this order.
    pub commands: Vec<String>,
}

/// A kind of leftover that could not be looked for, or not to the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NotLookedAt {
    pub kind: RemnantKind,
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Leftovers {
    /// By kind, and the most expensive of a kind first.
    pub things: Vec<Leftover>,
    /// How many more did not fit.
    pub omitted: usize,
    pub not_looked_at: Vec<NotLookedAt>,
}

impl Leftovers {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether something is billed, or will block the cluster's name.
    pub fn matter(&self) -> bool {
        self.things.iter().any(|it| it.kind.row().harm != Harm::UsesQuota)
    }

    pub fn monthly_usd(&self) -> Usd {
        self.things.iter().filter_map(|it| it.monthly_usd).sum()
    }
}

/// `2 volumes, 1 log group`.
pub fn tally<'a>(things: impl IntoIterator<Item = &'a Leftover>) -> String {
    things.into_iter().counts_by(|it| it.kind).into_iter().sorted().map(|(kind, n)| kind.counted(n)).join(", ")
}

/// One sentence, or none if everything was read.
pub fn gaps<'a>(not_looked_at: impl IntoIterator<Item = &'a NotLookedAt>) -> Option<String> {
    let gaps = not_looked_at.into_iter().unique().map(|it| format!("{} ({})", it.kind.row().nouns.1, it.cause));
    Some(gaps.collect_vec()).filter(|it| !it.is_empty()).map(|it| format!("Not checked: {}.", it.join(", ")))
}

impl RemnantKind {
    fn row(self) -> &'static Row {
        ROWS.iter().find(|row| row.kind == self).expect("every kind has a row")
    }

    /// As in JSON.
    pub fn name(self) -> String {
        crate::text::json_word(self)
    }

    /// Its deletion cannot be made good.
    pub fn holds_data(self) -> bool {
        self.row().holds_data
    }

    pub(crate) fn counted(self, n: usize) -> String {
        count(n, self.row().nouns.0, self.row().nouns.1)
    }

    pub fn caution(self) -> &'static str {
        self.row().caution
    }
}
