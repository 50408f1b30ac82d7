//! What the deployment's parameters, or the command line's flags, allow.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::model::{ClusterNameBuf, VpcIdBuf, is_one_name};
use crate::output::Sign;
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
    /// This and the next two are read by [`matches`]. This one may be empty: see [`Self::retries_stack`].
    pub stack_name_pattern: String,
    pub cluster_name_pattern: String,
    pub role_name_pattern: String,
    /// Whether a failed stack or nodegroup may be deleted again.
    pub retry: bool,
    pub terminate_orphan_nodes: bool,
    pub remove_unowned_interfaces: bool,
    #[serde(flatten)]
    pub stated: Stated,
}

/// What an operator says, which no read could show. A deployed janitor has none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stated {
    /// These clusters are gone. EKS must still agree.
    #[serde(rename = "vouched_gone")]
    pub gone: BTreeSet<ClusterNameBuf>,
    /// The target, which is groups, subnets, gateways or a VPC, is being deleted.
    pub being_deleted: bool,
    /// The target, a cluster, takes its VPC with it.
    pub with_vpc: bool,
    /// The same for the groups that are tagged as that cluster's own.
    pub with_groups: bool,
    /// A cluster that is given by name is looked for in this VPC only.
    pub in_vpc: Option<VpcIdBuf>,
    /// The ids of what the operator's own tool is deleting, going by its output.
    pub by_tool: BTreeSet<String>,
    /// What else that output shows. It can only ever change what a report says, or keep something.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub signs: BTreeSet<Sign>,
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
            stated: Stated::default(),
        }
    }
}

/// The stacks that are retried when `StackNamePattern` is left empty.
pub const RETRIED_BY_DEFAULT: &str = "eksctl-*";

impl Settings {
    /// Whether the way of this stack may be cleared.
    pub fn helps_stack(&self, name: &str) -> bool {
        self.stack_name_pattern.is_empty() || matches(&self.stack_name_pattern, name)
    }

    /// `DeleteStack` borrows a stack's service role, which may delete anything. So with no pattern given, only eksctl's
    /// stacks are retried.
    pub fn retries_stack(&self, name: &str) -> bool {
        let pattern = if self.stack_name_pattern.is_empty() { RETRIED_BY_DEFAULT } else { &self.stack_name_pattern };
        self.retry && matches(pattern, name)
    }

    /// The same settings, with more that the operator says.
    #[must_use]
    pub fn stating(&self, change: impl FnOnce(&mut Stated)) -> Self {
        let mut settings = self.clone();
        change(&mut settings.stated);
        settings
    }

    /// `eks-janitor fix` for a target, with the flags that stand for these settings.
    pub fn fix_command(&self, target: &Target, region: &str) -> Option<Command> {
        let (usual, stated, is_cluster) = (Self::default(), &self.stated, target.cluster().is_some());
        let switches = [
            ("terminate-orphan-nodes", self.terminate_orphan_nodes),
            ("remove-unowned-interfaces", self.remove_unowned_interfaces),
            ("no-retry", !self.retry && target.retriable().is_some()),
            ("being-deleted", stated.being_deleted && target.is_network()),
            ("with-vpc", stated.with_vpc && is_cluster),
            ("with-groups", stated.with_groups && is_cluster),
        ];
        let patterns = [
            ("stack-name-pattern", &self.stack_name_pattern, &usual.stack_name_pattern),
            ("cluster-name-pattern", &self.cluster_name_pattern, &usual.cluster_name_pattern),
            ("role-name-pattern", &self.role_name_pattern, &usual.role_name_pattern),
        ];
        let regions = (!self.regions.is_empty()).then(|| self.regions.iter().join(","));
        let flags = itertools::chain!(
            patterns
                .into_iter()
                .filter(|(_, given, usual)| given != usual && !given.is_empty())
                .map(|(name, given, _)| (name, given.as_str())),
            regions.iter().map(|regions| ("regions", regions.as_str())),
            // A name from a tag could otherwise be read as a list, a pattern or an ARN.
            stated.gone.iter().filter(|name| is_one_name(name)).map(|name| ("cluster-is-gone", name.as_str())),
            stated.in_vpc.iter().filter(|_| is_cluster).map(|vpc| ("in-vpc", vpc.as_str())),
        );
        let switched = switches.into_iter().filter(|(_, is_on)| *is_on);
        let command = switched.fold(target.command("fix", region)?, |command, (name, _)| command.switch(name));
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
