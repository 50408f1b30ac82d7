//! What the deployment's parameters, or the command line's flags, allow.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::target::Target;
use crate::text::Command;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Fix,
    /// Plan and notify only.
    Report,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub mode: Mode,
    /// Where instances may be using a role. Empty means every region that is enabled in the account.
    pub regions: BTreeSet<String>,
    /// This and the next two are read by [`matches`].
    pub stack_name_pattern: String,
    pub cluster_name_pattern: String,
    pub role_name_pattern: String,
    /// Whether a failed stack or nodegroup may be deleted again.
    pub retry: bool,
    pub terminate_orphan_nodes: bool,
    pub remove_unowned_interfaces: bool,
    /// Cluster names that an operator has sworn are gone. EKS must still agree.
    pub vouched_gone: BTreeSet<String>,
    /// An operator vouches that the target, a group, subnet or VPC, is being deleted.
    pub being_deleted: bool,
    /// An operator vouches that the target, a cluster, takes its VPC with it.
    pub with_vpc: bool,
    /// The same for the groups that are tagged as that cluster's own.
    pub with_groups: bool,
    /// A cluster that is given by name is looked for in this VPC only.
    pub in_vpc: Option<String>,
    /// A person runs this with their own credentials. Unlike a request, which anyone can send, they may end the nodes
    /// of a dead cluster that they name.
    pub operator: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Fix,
            regions: BTreeSet::new(),
            stack_name_pattern: "*".into(),
            cluster_name_pattern: "*".into(),
            role_name_pattern: "eksctl-*".into(),
            retry: true,
            terminate_orphan_nodes: false,
            remove_unowned_interfaces: false,
            vouched_gone: BTreeSet::new(),
            being_deleted: false,
            with_vpc: false,
            with_groups: false,
            in_vpc: None,
            operator: false,
        }
    }
}

impl Settings {
    /// `eks-janitor fix` for a target, with the flags that stand for these settings.
    pub fn fix_command(&self, target: &Target, region: &str) -> Option<Command> {
        let (usual, is_cluster) = (Self::default(), target.cluster().is_some());
        let switches = [
            ("terminate-orphan-nodes", self.terminate_orphan_nodes),
            ("remove-unowned-interfaces", self.remove_unowned_interfaces),
            ("no-retry", !self.retry && matches!(target, Target::Stack { .. } | Target::Nodegroup { .. })),
            ("being-deleted", self.being_deleted && target.network_resource().is_some()),
            ("with-vpc", self.with_vpc && is_cluster),
            ("with-groups", self.with_groups && is_cluster),
        ];
        let patterns = [
            ("stack-name-pattern", &self.stack_name_pattern, &usual.stack_name_pattern),
            ("cluster-name-pattern", &self.cluster_name_pattern, &usual.cluster_name_pattern),
            ("role-name-pattern", &self.role_name_pattern, &usual.role_name_pattern),
        ];
        let regions = (!self.regions.is_empty()).then(|| self.regions.iter().join(","));
        let flags = itertools::chain!(
            patterns.into_iter().filter(|(_, given, usual)| given != usual).map(|(name, given, _)| (name, given)),
            regions.iter().map(|regions| ("regions", regions)),
            self.vouched_gone.iter().map(|name| ("cluster-is-gone", name)),
            self.in_vpc.iter().filter(|_| is_cluster).map(|vpc| ("in-vpc", vpc)),
        );
        let switched = switches.into_iter().filter(|(_, is_on)| *is_on);
        let command = switched.fold(target.fix_command(region)?, |command, (name, _)| command.switch(name));
        Some(flags.fold(command, |command, (name, value)| command.flag(name, value)))
    }
}

/// Whether a name matches one of a comma-separated list of globs, which have `*` and `?` as IAM's do.
pub fn matches(patterns: &str, name: &str) -> bool {
    patterns.split(',').map(str::trim).any(|pattern| !pattern.is_empty() && WildMatch::new(pattern).matches(name))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_name_matches_any_pattern_of_a_list_and_nothing_else() {
        assert!(matches("ci-*, preview-?,", "ci-7") && matches("ci-*, preview-?,", "preview-1"));
        for name in ["prod", "preview-12", "my-ci-7", "CI-7", ""] {
            assert!(!matches("ci-*, preview-?,", name), "{name}");
        }
    }
}
