//! Adds the run's own flags to every printed command, so that the command reaches the same account and the same
//! records.

use super::{Item, Report};
use crate::leftovers::Leftovers;
use crate::text::{Command, NextStep};

/// The flags that choose an account and a deployment, as the run was given them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunFlags {
    pub profile: Option<String>,
    pub endpoint_url: Option<String>,
    /// `None` for [`Self::USUAL_DEPLOYMENT`].
    pub deployment: Option<String>,
}

impl RunFlags {
    /// The stack name under which a deployed janitor is looked for, unless another is given.
    pub const USUAL_DEPLOYMENT: &str = "eks-janitor";

    #[must_use]
    pub fn complete(&self, mut report: Report) -> Report {
        for item in report.items.iter_mut().chain(&mut report.forecast) {
            self.complete_item(item);
        }
        for step in &mut report.next {
            self.complete_step(step);
        }
        self.complete_leftovers(&mut report.leftovers);
        report
    }

    pub fn complete_item(&self, item: &mut Item) {
        if let Some(step) = &mut item.next {
            self.complete_step(step);
        }
        item.restore = item.restore.as_deref().map(|it| self.command(it));
    }

    pub fn complete_leftovers(&self, leftovers: &mut Leftovers) {
        for command in leftovers.things.iter_mut().flat_map(|command| &mut command.commands) {
            *command = self.command(command);
        }
    }

    pub fn complete_step(&self, step: &mut NextStep) {
        step.command = step.command.as_deref().map(|command| self.command(command));
    }

    /// Adds to a command those of the flags that its program accepts.
    pub fn command(&self, command: &str) -> String {
        let all = [("profile", &self.profile), ("endpoint-url", &self.endpoint_url), ("deployment", &self.deployment)];
        let taken = match command.split(' ').next() {
            Some("eks-janitor") => 3,
            Some("aws") => 2,
            Some("eksctl") => 1,
            _ => 0,
        };
        let given = all.into_iter().take(taken).filter_map(|(name, value)| Some((name, value.as_deref()?)));
        let missing = given.filter(|(name, _)| !command.contains(&format!(" --{name} ")));
        missing.fold(Command::new(command), |command, (name, value)| command.flag(name, value)).to_string()
    }
}
