//! The record of every change, written before the call that makes it.
//!
//! Each batch of calls has a page of its own, so the journal can outgrow no item.

use serde::{Deserialize, Serialize};

use super::item::Item;
use crate::Time;
use crate::plan::Stuck;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub version: u32,
    pub number: u64,
    pub at: Time,
    /// What the entries held up.
    pub stuck: Vec<Stuck>,
    pub entries: Vec<Entry>,
}

impl Page {
    /// Pages are numbered from the job's revision, so that a look after a crash can never overwrite one.
    pub(crate) fn first_number(revision: u64) -> u64 {
        revision * 1000
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub item: Item,
    pub result: CallResult,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallResult {
    /// The call was about to be made, and no clear answer is on record.
    Unconfirmed,
    /// It succeeded, or the thing was already gone.
    Done,
    /// Holds AWS's error code.
    Refused(String),
    NotMade,
}

impl CallResult {
    pub fn may_have_changed(&self) -> bool {
        matches!(self, Self::Done | Self::Unconfirmed)
    }
}
