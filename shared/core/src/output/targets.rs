//! Collects the targets that an output names.

use std::collections::BTreeSet;

use super::MAX_TARGETS;
use crate::target::{SpecKind, TargetSpec};

/// Adds to a list for as long as it has room. Returns whether anything was left out.
pub(super) fn add<T: Ord>(list: &mut BTreeSet<T>, new: impl IntoIterator<Item = T>) -> bool {
    let mut is_full = false;
    for item in new {
        if list.len() < MAX_TARGETS {
            list.insert(item);
        } else {
            is_full |= !list.contains(&item);
        }
    }
    is_full
}

/// Terraform writes a nodegroup as `CLUSTER:NAME`.
pub(super) fn spec(kind: SpecKind, text: &str) -> Option<TargetSpec> {
    let text = if kind == SpecKind::Nodegroup { &text.replace(':', "/") } else { text };
    TargetSpec::parse(kind, text).ok()
}
