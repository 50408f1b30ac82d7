//! Everything that the janitor stores is JSON with a version, and opens in every later release.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::journal::{PAGE_VERSION, Page};
use super::migrate;
use super::record::{JOB_VERSION, Job, JobMessage, MESSAGE_VERSION, SharedTimestamp, TIMESTAMP_VERSION};
use crate::inventory::Inventory;
use crate::plan::Naming;
use crate::report::Report;
use crate::settings::Settings;
use crate::target::Target;

pub trait Stored: Serialize + DeserializeOwned {
    /// The version that this release writes.
    const VERSION: u32;
    /// Each rewrites one version as the next, beginning with version 1.
    const UPGRADES: &[fn(&mut Value)];
}

macro_rules! stored {
    ($($kind:ty: $version:expr, $upgrade:expr;)+) => {$(
        impl Stored for $kind {
            const VERSION: u32 = $version;
            const UPGRADES: &[fn(&mut Value)] = &$upgrade;
        }
    )+};
}

stored! {
    Job: JOB_VERSION, [migrate::job_from_1, migrate::job_from_2];
    Page: PAGE_VERSION, [|_| {}];
    SavedInventory: 3, [migrate::saved_inventory_from_1, migrate::saved_inventory_from_2];
    JobMessage: MESSAGE_VERSION, [];
    SharedTimestamp: TIMESTAMP_VERSION, [];
    Report: crate::JSON_VERSION, [];
}

/// What `explain --save` writes: an inventory, with the question that it answers.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedInventory {
    pub version: u32,
    pub target: Target,
    /// If several were explained together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_targets: Vec<Target>,
    #[serde(default)]
    pub naming: Naming,
    pub settings: Settings,
    pub inventory: Inventory,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {found}, and this release reads up to version {known}")]
    Newer { found: u32, known: u32 },
    #[error("it is cut short or malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// The version is checked first, since a newer format may not parse.
pub fn open<T: Stored>(json: &str) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_str::<Versioned>(json)?.version {
        found if found > T::VERSION => Err(FormatError::Newer { found, known: T::VERSION }),
        found if found == T::VERSION => Ok(serde_json::from_str(json)?),
        found => {
            let mut old = Value::Object(serde_json::from_str(json)?);
            for upgrade in T::UPGRADES.iter().skip(found.saturating_sub(1) as usize) {
                upgrade(&mut old);
            }
            old["version"] = T::VERSION.into();
            Ok(serde_json::from_value(old)?)
        }
    }
}

pub fn to_json(document: &impl Stored) -> String {
    serde_json::to_string(document).expect("the janitor's documents have only strings as keys")
}
