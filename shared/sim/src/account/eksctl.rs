//! `eksctl delete cluster`. It never finishes a stack that has failed: it skips a nodegroup's, and stops at once if the
//! cluster has gone.

use janitor_core::model::{DELETE_FAILED, DELETE_IN_PROGRESS, name_of};

use super::{Account, Destroy};
use crate::seconds;

struct Run {
    number: usize,
    /// The stacks that it has yet to see deleted, with the cluster's own first.
    left: Vec<String>,
    skipped: Vec<String>,
    waits_for_last: bool,
}

impl Account {
    /// The cluster's own stack is the last of `stacks`. Without `waits`, eksctl does not wait for that one.
    pub fn eksctl_delete_cluster(&mut self, cluster: &str, stacks: &[String], waits: bool) {
        let number = self.destroys.len();
        self.destroys.push(Destroy::Running);
        self.print(&format!("[ℹ]  deleting EKS cluster \"{cluster}\""));
        if !self.has.clusters.contains_key(cluster) {
            self.print(&format!(
                "Error: unable to describe cluster control plane: No cluster found for name: {cluster}."
            ));
            self.destroys[number] = Destroy::Failed;
            return;
        }
        let is_skipped = |id: &String| Some(id) != stacks.last() && self.stack_status(id) == DELETE_FAILED;
        let (skipped, left) = stacks.iter().rev().filter(|id| self.exists(id)).cloned().partition(is_skipped);
        self.begin_next_stack(Run { number, left, skipped, waits_for_last: waits });
    }

    fn begin_next_stack(&mut self, run: Run) {
        let Some(stack) = run.left.last().cloned() else { return self.end_eksctl(&run) };
        self.print(&format!("[ℹ]  will delete stack \"{}\"", name_of(&stack)));
        self.unprotect_stack(&stack);
        self.delete_stack(&stack).expect("its protection is off");
        if run.left.len() == 1 && !run.waits_for_last { self.end_eksctl(&run) } else { self.await_stack(run, stack) }
    }

    fn await_stack(&mut self, mut run: Run, stack: String) {
        match self.stack_status(&stack) {
            DELETE_IN_PROGRESS => {
                self.print(&format!("[ℹ]  waiting for CloudFormation stack \"{}\"", name_of(&stack)));
                self.after(seconds(30), move |account| account.await_stack(run, stack));
            }
            DELETE_FAILED => {
                self.print(
                    "[✖]  waiter state transitioned to Failure\nError: failed to delete cluster with nodegroup(s)",
                );
                self.destroys[run.number] = Destroy::Failed;
            }
            _ => {
                run.left.pop();
                self.begin_next_stack(run);
            }
        }
    }

    fn end_eksctl(&mut self, run: &Run) {
        let skipped: Vec<_> = run.skipped.iter().map(|id| name_of(id)).collect();
        self.destroys[run.number] = if skipped.is_empty() { Destroy::Succeeded } else { Destroy::Failed };
        match skipped.is_empty() {
            true => self.print("[✔]  all cluster resources were deleted"),
            false => self.print(&format!("[!]  found the following undeleted stacks: {}", skipped.join(","))),
        }
    }
}
