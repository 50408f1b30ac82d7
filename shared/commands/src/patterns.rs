//! A deployed janitor's patterns bind whatever nobody has named. A target that the operator names overrides them, but
//! somebody chose them, so the command says when it goes beyond them.

use itertools::Itertools;
use janitor_core::inventory::Inventory;
use janitor_core::model::ClusterName;
use janitor_core::plan::{Naming, Plan, fresh_plan};
use janitor_core::settings::{Settings, matches};
use janitor_core::target::Target;
use janitor_core::text::Command;

use crate::context::Context;

const MAX_LISTED: usize = 10;

impl Context<'_> {
    /// The settings with the deployed janitor's patterns, but for those that the operator has given.
    pub(crate) fn bound_settings(&self) -> Settings {
        let (mut settings, usual) = (self.settings.clone(), Settings::default());
        let Ok(Some(deployed)) = self.records.deployed() else { return settings };
        let theirs = deployed.patterns.clone();
        for (own, usual, theirs) in [
            (&mut settings.stack_name_pattern, usual.stack_name_pattern, theirs.stacks),
            (&mut settings.cluster_name_pattern, usual.cluster_name_pattern, theirs.clusters),
            (&mut settings.role_name_pattern, usual.role_name_pattern, theirs.roles),
        ] {
            if *own == usual {
                *own = theirs;
            }
        }
        settings
    }

    /// What to say if they would have shielded something that `plan` changes.
    pub(crate) fn warning_for_plan(
        &self,
        inventory: &Inventory,
        target: &Target,
        naming: Naming,
        plan: &Plan,
    ) -> Option<String> {
        let bound = Some(self.bound_settings()).filter(|it| *it != self.settings)?;
        let narrower = fresh_plan(inventory, target, &bound, naming);
        self.warning(plan.changes(target).difference(&narrower.changes(target)).cloned().collect())
    }

    /// The same for those of these clusters that are outside them.
    pub(crate) fn warning_for_clusters<'n>(&self, names: impl IntoIterator<Item = &'n ClusterName>) -> Option<String> {
        let pattern = self.bound_settings().cluster_name_pattern;
        let outside =
            names.into_iter().filter(|name| !matches(&pattern, name) && pattern != self.settings.cluster_name_pattern);
        self.warning(outside.unique().map(|name| format!("cluster {name}")).collect())
    }

    fn warning(&self, mut shielded: Vec<String>) -> Option<String> {
        if shielded.len() > MAX_LISTED {
            let rest = shielded.split_off(MAX_LISTED).len();
            shielded.push(format!("and {rest} more"));
        }
        let (own, bound) = (&self.settings, self.bound_settings());
        let flags = [
            ("stack-name-pattern", &bound.stack_name_pattern, &own.stack_name_pattern),
            ("cluster-name-pattern", &bound.cluster_name_pattern, &own.cluster_name_pattern),
            ("role-name-pattern", &bound.role_name_pattern, &own.role_name_pattern),
        ];
        let differing = flags.into_iter().filter(|(_, theirs, own)| theirs != own);
        let advice = differing.fold(Command::new("To keep to them, give"), |it, (flag, value, _)| it.flag(flag, value));
        (!shielded.is_empty()).then(|| {
            let shielded = shielded.join(", ");
            format!("The deployed janitor's patterns exclude {shielded}. They do not apply to a target that you name. {advice}")
        })
    }
}
