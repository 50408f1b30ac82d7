//! A deployed janitor's patterns do not bind `fix`. But somebody chose them, so `fix` says when it goes beyond them.

use janitor_aws::deployment::Outputs;
use janitor_core::inventory::Inventory;
use janitor_core::plan::{Finding, Plan};
use janitor_core::settings::{Settings, matches};
use janitor_core::target::Target;
use janitor_core::text::Command;

use crate::account::first_plan;

/// Each is `None` if there is no deployment, or it does not say.
#[derive(Clone, Debug, Default)]
pub struct DeployedPatterns {
    pub stacks: Option<String>,
    pub clusters: Option<String>,
    pub roles: Option<String>,
}

impl From<Outputs> for DeployedPatterns {
    fn from(outputs: Outputs) -> Self {
        Self {
            stacks: outputs.stack_name_pattern,
            clusters: outputs.cluster_name_pattern,
            roles: outputs.role_name_pattern,
        }
    }
}

impl DeployedPatterns {
    /// What to say if they would have shielded something that `plan` changes.
    pub(super) fn warning(
        &self,
        inventory: &Inventory,
        target: &Target,
        own: &Settings,
        plan: &Plan,
    ) -> Option<String> {
        let theirs = self.on_top_of(own);
        let narrower = (theirs != *own).then(|| first_plan(inventory, target, &theirs))?;
        let goes = |it: &&Finding| it.verdict.leads_to_removal();
        let still_go: std::collections::BTreeSet<_> =
            narrower.findings.iter().filter(goes).map(|it| &it.thing.id).collect();
        let shielded = plan.findings.iter().filter(goes).map(|it| &it.thing.id).filter(|id| !still_go.contains(id));
        let retries = |plan: &Plan| plan.retry.is_some() || plan.retry_follows;
        let retry = (retries(plan) && !retries(&narrower)).then(|| format!("the retry of {}", target.title()));
        self.sentence(own, shielded.cloned().chain(retry).collect())
    }

    /// The same for what a running job comes upon, as far as the name of each thing's cluster tells.
    pub(super) fn warning_of_new(&self, own: &Settings, findings: &[&Finding]) -> Option<String> {
        let pattern = self.clusters.as_deref()?;
        let is_outside = |it: &&&Finding| it.thing.cluster.as_ref().is_some_and(|name| !matches(pattern, name));
        self.sentence(own, findings.iter().filter(is_outside).map(|it| it.thing.id.clone()).collect())
    }

    fn on_top_of(&self, own: &Settings) -> Settings {
        let own = own.clone();
        Settings {
            stack_name_pattern: self.stacks.clone().unwrap_or(own.stack_name_pattern),
            cluster_name_pattern: self.clusters.clone().unwrap_or(own.cluster_name_pattern),
            role_name_pattern: self.roles.clone().unwrap_or(own.role_name_pattern),
            ..own
        }
    }

    fn sentence(&self, own: &Settings, mut shielded: Vec<String>) -> Option<String> {
        const MAX_LISTED: usize = 10;
        if shielded.len() > MAX_LISTED {
            let rest = shielded.split_off(MAX_LISTED).len();
            shielded.push(format!("and {rest} more"));
        }
        let flags = [
            ("stack-name-pattern", &self.stacks, &own.stack_name_pattern),
            ("cluster-name-pattern", &self.clusters, &own.cluster_name_pattern),
            ("role-name-pattern", &self.roles, &own.role_name_pattern),
        ];
        let differing =
            flags.into_iter().filter_map(|(flag, theirs, own)| Some((flag, theirs.as_ref().filter(|it| *it != own)?)));
        let advice = differing.fold(Command::new("To keep to them, give"), |it, (flag, value)| it.flag(flag, value));
        (!shielded.is_empty()).then(|| {
            let shielded = shielded.join(", ");
            format!("The deployed janitor's patterns would have shielded {shielded}. They do not bind `fix`. {advice}")
        })
    }
}
