//! A deleter that has no stack, as Terraform has none: only CloudTrail shows what it is doing.

use std::collections::VecDeque;

use janitor_core::Time;

use chrono::TimeDelta;
use janitor_core::model::resource_type::{CLUSTER, GROUP, NODEGROUP, SUBNET, VPC};

use super::deletion::{Attempt, PATIENCE};
use super::{Account, Caller};
use crate::seconds;

/// Providers before 6 try a VPC for this long.
const VPC_PATIENCE: TimeDelta = crate::minutes(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destroy {
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

struct Run {
    number: usize,
    left: VecDeque<(String, String)>,
    /// When it turned to the first of those that are left.
    since: Time,
}

impl Account {
    /// Deletes these in order, each given by CloudFormation's type name and physical id. Stops at the first failure.
    pub fn destroy(&mut self, resources: &[(&str, &str)]) {
        let left = resources.iter().map(|&(kind, id)| (kind.into(), id.into())).collect();
        self.destroys.push(Destroy::Running);
        self.work_on_destroy(Run { number: self.destroys.len() - 1, left, since: self.now });
    }

    /// In the order in which they began.
    pub fn destroys(&self) -> &[Destroy] {
        &self.destroys
    }

    /// As by Ctrl-C. What AWS has begun goes on.
    pub fn cancel_destroy(&mut self, number: usize) {
        if self.destroys[number] == Destroy::Running {
            self.print("Interrupt received.\nError: execution halted");
            self.note("Terraform", "the destroy is cancelled");
            self.destroys[number] = Destroy::Cancelled;
        }
    }

    fn work_on_destroy(&mut self, mut run: Run) {
        if self.destroys[run.number] == Destroy::Cancelled {
            return;
        }
        while let Some((kind, id)) = run.left.front() {
            let patience = if kind == VPC { VPC_PATIENCE } else { PATIENCE };
            let (resource_type, elapsed) = (words_for(kind).0, (self.now - run.since).num_seconds());
            let (address, shown_id) = (format!("{resource_type}.this"), id.replace('/', ":"));
            self.print(&match elapsed {
                0 => format!("{address}: Destroying... [id={shown_id}]"),
                _ => format!("{address}: Still destroying... [id={shown_id}, {elapsed}s elapsed]"),
            });
            match self.attempt(kind, id, run.since == self.now, Caller::User) {
                Attempt::Done => {
                    self.print(&format!("{address}: Destruction complete after {elapsed}s"));
                    run.left.pop_front();
                    run.since = self.now;
                }
                Attempt::Held(message) if self.now >= run.since + patience => return self.fail_destroy(&run, &message),
                Attempt::Failed(message) => return self.fail_destroy(&run, &message),
                Attempt::Underway | Attempt::Held(_) => {
                    return self.after(seconds(20), move |account| account.work_on_destroy(run));
                }
            }
        }
        self.note("Terraform", "the destroy is complete");
        self.destroys[run.number] = Destroy::Succeeded;
    }

    fn fail_destroy(&mut self, run: &Run, message: &str) {
        let (kind, id) = &run.left[0];
        self.print(&format!("Error: deleting {} ({}): {message}", words_for(kind).1, id.replace('/', ":")));
        self.note("Terraform", format!("the destroy fails: {message}"));
        self.destroys[run.number] = Destroy::Failed;
    }
}

/// Terraform's resource type for one of CloudFormation's, and its name in an error.
fn words_for(kind: &str) -> (&'static str, &'static str) {
    match kind {
        CLUSTER => ("aws_eks_cluster", "EKS Cluster"),
        NODEGROUP => ("aws_eks_node_group", "EKS Node Group"),
        GROUP => ("aws_security_group", "Security Group"),
        SUBNET => ("aws_subnet", "EC2 Subnet"),
        VPC => ("aws_vpc", "EC2 VPC"),
        _ => ("aws_other", "Other"),
    }
}
