//! Turns the patterns of `--cluster-is-gone` into exact names, for a person to confirm.

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::cluster::Clusters;
use janitor_core::inventory::Inventory;
use janitor_core::model::{ClusterNameBuf, VpcIdBuf};
use janitor_core::plan::{Naming, fresh_plan, traces};
use janitor_core::settings::{Settings, matches};
use janitor_core::target::Target;

/// The clusters that a pattern matches, of those that have left something where `fix` is to work.
pub(super) struct Matched {
    patterns: String,
    pub gone: BTreeSet<ClusterNameBuf>,
    /// EKS knows the name, or its nodes run. Only an exact name counts for such a one.
    alive: BTreeSet<ClusterNameBuf>,
}

impl Matched {
    /// With no targets, in the whole region.
    pub fn find(inventory: &Inventory, patterns: &str, targets: Option<&[Target]>, settings: &Settings) -> Self {
        let vpcs_of = |target| fresh_plan(inventory, target, settings, Naming::ByName).memory.vpcs;
        let vpcs: Option<BTreeSet<_>> = targets.map(|all| all.iter().flat_map(vpcs_of).collect());
        let is_in_scope = |its: &BTreeSet<VpcIdBuf>| vpcs.as_ref().is_none_or(|vpcs| !vpcs.is_disjoint(its));
        let found = traces(inventory).into_iter().filter(|(name, its)| matches(patterns, name) && is_in_scope(its));
        let clusters = Clusters::of(inventory);
        let is_gone =
            |name: &ClusterNameBuf| (clusters.living(name, None), clusters.shows_life(name)) == (Ok(None), Ok(false));
        let (gone, alive) = found.map(|(name, _)| name).partition(is_gone);
        Self { patterns: patterns.into(), gone, alive }
    }

    pub fn describe(&self) -> String {
        let matched = match self.gone.iter().join(", ").as_str() {
            "" => "matches no cluster that is gone and has left something here".into(),
            names => format!("takes these clusters as gone: {names}"),
        };
        let left_out = match self.alive.iter().join(", ").as_str() {
            "" => String::new(),
            names => format!(" It leaves out these, which EKS knows or whose nodes run: {names}."),
        };
        format!("--cluster-is-gone {} {matched}.{left_out}", self.patterns)
    }
}
