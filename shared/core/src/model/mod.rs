//! AWS resources, reduced to the fields that a verdict can depend on.
//!
//! Statuses stay in AWS's own words and are only ever compared with known values, so a new one means "keep".

mod balancing;
mod cluster_record;
mod compute;
mod crowd;
mod ids;
mod network;
mod remnant;
mod stack;

use std::collections::BTreeMap;

pub use balancing::*;
pub use cluster_record::*;
pub use compute::*;
pub use crowd::*;
pub use ids::*;
pub use network::*;
pub use remnant::*;
use serde::{Deserialize, Serialize};
pub use stack::*;

/// The most ids that are asked about in one call. EC2's filters take 200.
pub const MAX_IDS: usize = 200;

/// Wins over every proof, whatever its value.
pub const KEEP_TAG: &str = "eks-janitor/keep";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tags(pub BTreeMap<String, String>);

impl Tags {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// In any case and with stray spaces: whoever typed it meant "keep".
    pub fn say_keep(&self) -> bool {
        self.keep_key().is_some()
    }

    /// The keep tag as it was typed.
    pub(crate) fn keep_key(&self) -> Option<&str> {
        self.0.keys().map(String::as_str).find(|key| key.trim().eq_ignore_ascii_case(KEEP_TAG))
    }

    /// The id, or else the name, of the stack that made the resource.
    pub fn stack(&self) -> Option<&StackId> {
        self.get("aws:cloudformation:stack-id").or(self.get("aws:cloudformation:stack-name")).map(StackId::new)
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

/// Whether `text` is an EC2 id with this prefix (`sg`, `subnet`, `i`).
pub fn is_id(prefix: &str, text: &str) -> bool {
    let digits = text.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-')).unwrap_or_default();
    (8..=17).contains(&digits.len()) && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether CloudFormation could have a stack of this name.
pub fn is_stack_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// Whether the command line takes this as one cluster's name. A self-managed cluster's may have dots.
pub fn is_one_name(name: &str) -> bool {
    is_cluster_name(&name.replace('.', "-")) && !name.ends_with(".eksctl.io")
}

/// Whether EKS could have a cluster of this name.
pub fn is_cluster_name(name: &str) -> bool {
    name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arn<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", _, service, region, account, resource] => Some(Self { service, region, account, resource }),
            _ => None,
        }
    }

    /// `shop` for `cluster/shop` and for `stack/shop/1a2b`.
    pub fn name(&self) -> &'a str {
        self.resource.split('/').nth(1).unwrap_or(self.resource)
    }
}

/// The name inside an ARN, or the text itself.
pub fn name_of(name_or_arn: &str) -> &str {
    Arn::parse(name_or_arn).map_or(name_or_arn, |arn| arn.name())
}

/// Whether two creation times belong to two clusters or nodegroups that had the same name. The creation time is EKS's
/// only mark of identity, and its events and replies round that time differently.
pub fn is_recreated(created_at: Option<crate::Time>, recorded: Option<crate::Time>) -> bool {
    created_at.zip(recorded).is_some_and(|(a, b)| (a - b).abs() > chrono::TimeDelta::seconds(1))
}

/// Whether the text has the form of a region's name, such as `eu-west-1`.
pub fn is_region(text: &str) -> bool {
    let Some((words, number)) = text.rsplit_once('-') else { return false };
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    text.len() <= 40 && words.contains('-') && words.split('-').all(is_word) && number.parse::<u8>().is_ok()
}
