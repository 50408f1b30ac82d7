//! What the deployment's parameters, or the command line's flags, allow.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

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
    /// A glob as IAM reads it: `*` and `?`.
    pub stack_name_pattern: String,
    pub role_name_pattern: String,
    pub terminate_orphan_nodes: bool,
    pub remove_unowned_interfaces: bool,
    /// Cluster names that an operator has sworn are gone. EKS must still agree.
    pub vouched_gone: BTreeSet<String>,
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
            role_name_pattern: "eksctl-*".into(),
            terminate_orphan_nodes: false,
            remove_unowned_interfaces: false,
            vouched_gone: BTreeSet::new(),
            operator: false,
        }
    }
}
