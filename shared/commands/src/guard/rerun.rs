//! Whether a failed command is run again. Running it again finishes somebody's deletion. So the cause of its failure
//! must have been removed, and nothing may show that somebody stopped it.

use janitor_core::model::DELETE_FAILED;
use janitor_core::output::{Output, Sign};
use janitor_core::plan::{Naming, is_ready_for_rerun};
use janitor_core::target::{SpecKind, Target};

use super::followed::Followed;
use super::jobs::{GuardJobs, rules_out_rerun};
use crate::context::Context;
use crate::failure::Failure;

pub(super) enum Decision {
    RunAgain,
    /// The command did not fail, or the cause of its failure is still there. The reports say what is in the way.
    No,
    /// The command's way is clear, but for this reason a person must decide whether to run it again.
    LeftToPerson(String),
}

pub(super) struct Rerun<'a> {
    pub context: &'a Context<'a>,
    pub jobs: &'a GuardJobs<'a>,
    pub followed: &'a Followed<'a>,
    pub output: &'a Output,
    /// The command line names Terraform or OpenTofu.
    pub is_terraform: bool,
}

impl Rerun<'_> {
    pub async fn decide(&self) -> Result<Decision, Failure> {
        let run = self.jobs.run();
        if !run.has_failed() || !self.failure_is_cured(run.is_eksctl).await? {
            return Ok(Decision::No);
        }
        let mut clusters = self.followed.clusters.iter();
        // Terraform also exits with status 1 when a person stops it. While a cluster lives, only the failure of one of
        // its stacks or nodegroups shows that it was AWS that stopped the command.
        let may_have_been_stopped = !run.is_eksctl && clusters.clone().any(|it| it.is_alive() && !it.saw_failure);
        let reason = if let Some(cluster) = clusters.find(|cluster| cluster.is_reused || !cluster.is_read()) {
            format!("the name {} may now belong to another cluster", cluster.name)
        } else if let Some(reason) = rules_out_rerun(self.output, run.is_eksctl) {
            reason.into()
        } else if may_have_been_stopped {
            "somebody may have stopped it".into()
        } else if !run.may_run_again {
            "--retries allows no more runs".into()
        } else {
            return Ok(Decision::RunAgain);
        };
        Ok(Decision::LeftToPerson(reason))
    }

    async fn failure_is_cured(&self, is_eksctl: bool) -> Result<bool, Failure> {
        let Self { jobs, followed, output, .. } = self;
        let tells_what_it_deletes = self.is_terraform || output.shows(Sign::Terraform) || output.shows(Sign::Deletion);
        if is_eksctl {
            // A rerun of eksctl is of use only while the cluster lives and no stack is failed. eksctl stops at once if
            // its cluster has gone, and skips a nodegroup's stack that is still failed.
            let has_failed_stack = followed.stacks.iter().any(|stack| stack.last.status == DELETE_FAILED);
            let cluster_lives = followed.clusters.iter().any(|cluster| cluster.is_alive());
            Ok(jobs.has_retried.get() && !has_failed_stack && cluster_lives && !jobs.is_blocked())
        } else if tells_what_it_deletes || !output.failed.is_empty() {
            let all_were_seen = output.failed.iter().all(|spec| followed.has_seen(spec));
            Ok(!output.failed.is_empty() && all_were_seen && self.failed_targets_are_ready().await?)
        } else {
            Ok(jobs.has_deleted_something.get() && jobs.has_helped.get() && !jobs.is_blocked())
        }
    }

    /// Reads afresh what is in the way of each target that the command failed on. A target that has gone counts as
    /// ready.
    async fn failed_targets_are_ready(&self) -> Result<bool, Failure> {
        let (clusters, others): (Vec<_>, Vec<_>) =
            self.output.failed.iter().partition(|spec| spec.kind == SpecKind::Cluster);
        let has_gone = |name| self.followed.clusters.iter().any(|cluster| cluster.name == name && cluster.is_gone());
        let mut targets = Vec::new();
        for spec in others {
            targets.extend(self.context.resolve_one(spec, Naming::ByError).await?.ok());
        }
        let settings = self.jobs.settings();
        let are_ready = |inventory: &_| {
            let answers: Vec<_> =
                targets.iter().map(|it: &Target| is_ready_for_rerun(inventory, it, &settings)).collect();
            answers.into_iter().all(|is_ready| is_ready)
        };
        Ok(clusters.iter().all(|spec| has_gone(spec.name())) && self.context.look_fully(are_ready).await?.0)
    }
}
