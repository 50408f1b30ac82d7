//! The record of every change, written before the call that makes it, and of every report.
//!
//! Each batch of calls has a page of its own, so the journal can outgrow no item.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Time;
use crate::plan::Stuck;
use crate::report::{Item, Report};

pub(super) const PAGE_VERSION: u32 = 2;

/// Ten entries with definitions of this size fit in one item of DynamoDB.
const MAX_DEFINITION_IN_ENTRY: usize = 30 << 10;
/// This much of a longer definition fits in one item, even if JSON has to escape every byte of it.
const PART_BYTES: usize = 150 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub version: u32,
    pub number: u64,
    pub at: Time,
    /// What the entries held up.
    pub stuck: Vec<Stuck>,
    pub entries: Vec<Entry>,
    /// On the page with which the job closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    /// A part of a long definition, as JSON text. Such a page has nothing else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition_part: Option<String>,
}

impl Page {
    pub fn new(number: u64, at: Time, entries: Vec<Entry>) -> Self {
        Self { version: PAGE_VERSION, number, at, stuck: Vec::new(), entries, report: None, definition_part: None }
    }

    /// Moves each long definition out of its entry, to pages of its own. Those must be written before this one.
    pub(crate) fn split_off_long_definitions(&mut self, numbers: &mut impl Iterator<Item = u64>) -> Option<Vec<Self>> {
        let mut parts = Vec::new();
        for entry in &mut self.entries {
            let text = entry.definition.to_string();
            let mut rest = if text.len() > MAX_DEFINITION_IN_ENTRY { text.as_str() } else { "" };
            while !rest.is_empty() {
                let (part, after) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
                let number = numbers.next()?;
                parts.push(Self { definition_part: Some(part.into()), ..Self::new(number, self.at, Vec::new()) });
                entry.definition_pages.push(number);
                (entry.definition, rest) = (Value::Null, after);
            }
        }
        Some(parts)
    }

    /// Puts the long definitions of one job's journal back in their entries.
    pub fn join_long_definitions(pages: &mut [Self]) {
        let parts = pages.iter_mut().filter_map(|page| Some((page.number, page.definition_part.take()?)));
        let parts: BTreeMap<_, _> = parts.collect();
        let entries = pages.iter_mut().flat_map(|page| &mut page.entries);
        for entry in entries.filter(|entry| !entry.definition_pages.is_empty()) {
            let text: String = entry.definition_pages.iter().filter_map(|number| parts.get(number)).cloned().collect();
            entry.definition = serde_json::from_str(&text).unwrap_or(Value::String(text));
        }
    }

    /// Pages are numbered from the job's revision, so that a look after a crash can never overwrite one.
    pub(crate) fn first_number(revision: u64) -> u64 {
        revision * 1000
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub item: Item,
    pub result: CallResult,
    /// The thing as it stood: its address, tags, rules and listeners.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub definition: Value,
    /// The numbers of the pages that hold the definition instead, if it is long.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definition_pages: Vec<u64>,
}

impl Entry {
    pub fn new(item: Item, result: CallResult, definition: Value) -> Self {
        Self { item, result, definition, definition_pages: Vec::new() }
    }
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
    /// It would have been made, but for report mode.
    Planned,
}

impl CallResult {
    pub fn may_have_changed(&self) -> bool {
        matches!(self, Self::Done | Self::Unconfirmed)
    }
}
