//! The janitor's changes: shown to witnesses, held to EC2's rate limit, applied and recorded.

use janitor_core::Time;
use janitor_core::error::{CloudError, CloudResult};
use janitor_core::plan::{Action, RetrySubject};
use janitor_core::ports::Clock;

use super::World;
use crate::{Account, Caller};

/// One call by which the janitor asked to change the account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub at: Time,
    /// As IAM names it.
    pub action: &'static str,
    /// The thing's id. For what is taken off a role, `role/name`.
    pub id: String,
    /// A retry's request token.
    pub token: Option<String>,
    /// Why the account said no.
    pub error: Option<CloudError>,
}

pub(super) type Witness = Box<dyn Fn(&Account, &Change)>;

/// All of them share one bucket.
pub(super) const ELB_READS: &str = "elasticloadbalancing:Describe";

/// The token bucket for one action in one region.
pub(super) struct Bucket {
    spent: f64,
    at: Time,
}

impl World {
    /// Shows `witness` each change as it arrives, with the true state of the account just before it.
    pub fn witness(&self, witness: impl Fn(&Account, &Change) + 'static) {
        self.0.witnesses.borrow_mut().push(Box::new(witness));
    }

    pub(super) async fn remove(&self, region: &str, action: &Action) -> CloudResult<()> {
        let (name, id, verb) = describe(action);
        self.change(region, name, &id, verb, None, |account| match action {
            Action::DeleteInterface { id } => account.delete_interface(id),
            Action::DetachInterface { attachment, .. } => account.detach_interface(attachment),
            Action::DeleteClassicBalancer { name: id } | Action::DeleteBalancer { arn: id } => {
                account.delete_balancer(id)
            }
            Action::DeleteTargetGroup { arn } => account.delete_target_group(arn),
            Action::RevokeRule(rule) => account.revoke_rule(&rule.id),
            Action::DeleteGroup { id } => account.delete_group(id, Caller::Janitor),
            Action::DeleteEndpoint { id } => account.delete_endpoint(id),
            Action::TerminateInstance { id } => account.terminate_instance(id),
            Action::DetachPolicy { role, policy_arn } => account.detach_policy(role, policy_arn),
            Action::LeaveProfile { role, profile } => account.leave_profile(role, profile),
        })
        .await
    }

    pub(super) async fn retry(&self, region: &str, subject: &RetrySubject, token: &str) -> CloudResult<()> {
        let (name, id, verb) = match subject {
            RetrySubject::Stack(id) => ("cloudformation:DeleteStack", id.to_string(), "retries the deletion of"),
            RetrySubject::Nodegroup(id) => ("eks:DeleteNodegroup", id.to_string(), "retries the deletion of nodegroup"),
        };
        self.change(region, name, &id, verb, Some(token), |account| match subject {
            RetrySubject::Stack(id) => account.delete_stack(id),
            RetrySubject::Nodegroup(id) => account.delete_nodegroup(id, Caller::Janitor),
        })
        .await
    }

    async fn change(
        &self,
        region: &str,
        action: &'static str,
        id: &str,
        verb: &str,
        token: Option<&str>,
        apply: impl FnOnce(&mut Account) -> CloudResult<()>,
    ) -> CloudResult<()> {
        self.call(action, || {
            let mut account = self.account_in(region);
            let change = Change { at: self.now(), action, id: id.into(), token: token.map(Into::into), error: None };
            for witness in self.0.witnesses.borrow().iter() {
                witness(&account, &change);
            }
            self.0.faults.borrow_mut().maybe_lag(&account, change.at);
            // Before whatever the change itself adds to the history.
            let place = account.history.len();
            let answer = self.take_token(region, action).and_then(|()| apply(&mut account));
            if answer.is_ok() {
                account.note("janitor", format!("{verb} {}", short(id)));
                account.history[place..].rotate_right(1);
            }
            self.0.changes.borrow_mut().push(Change { error: answer.clone().err(), ..change });
            answer
        })
        .await
    }

    pub(super) fn take_token(&self, region: &str, action: &'static str) -> CloudResult<()> {
        let (size, refill_per_second) = match action {
            ELB_READS => (40.0, 10.0),
            "ec2:DeleteNetworkInterface" => (100.0, 5.0),
            "ec2:DeleteVpcEndpoints" => (4.0, 0.3),
            _ if action.starts_with("ec2:") => (50.0, 5.0),
            _ => return Ok(()),
        };
        let (mut buckets, now) = (self.0.buckets.borrow_mut(), self.now());
        let bucket = buckets.entry((region.into(), action)).or_insert(Bucket { spent: 0.0, at: now });
        let spent = (bucket.spent - (now - bucket.at).as_seconds_f64() * refill_per_second).max(0.0) + 1.0;
        if spent > size {
            self.0.throttled.set(self.0.throttled.get() + 1);
            return Err(super::faults::throttled(action));
        }
        *bucket = Bucket { spent, at: now };
        Ok(())
    }
}

/// The IAM action, its subject's id, and the deed in words.
fn describe(action: &Action) -> (&'static str, String, &'static str) {
    match action {
        Action::DeleteInterface { id } => ("ec2:DeleteNetworkInterface", id.clone(), "deletes interface"),
        Action::DetachInterface { id, .. } => ("ec2:DetachNetworkInterface", id.clone(), "detaches interface"),
        Action::DeleteClassicBalancer { name: id } | Action::DeleteBalancer { arn: id } => {
            ("elasticloadbalancing:DeleteLoadBalancer", id.clone(), "deletes load balancer")
        }
        Action::DeleteTargetGroup { arn } => {
            ("elasticloadbalancing:DeleteTargetGroup", arn.clone(), "deletes target group")
        }
        Action::RevokeRule(rule) if rule.egress => ("ec2:RevokeSecurityGroupEgress", rule.id.clone(), "revokes rule"),
        Action::RevokeRule(rule) => ("ec2:RevokeSecurityGroupIngress", rule.id.clone(), "revokes rule"),
        Action::DeleteGroup { id } => ("ec2:DeleteSecurityGroup", id.clone(), "deletes security group"),
        Action::DeleteEndpoint { id } => ("ec2:DeleteVpcEndpoints", id.clone(), "deletes endpoint"),
        Action::TerminateInstance { id } => ("ec2:TerminateInstances", id.clone(), "terminates instance"),
        Action::DetachPolicy { .. } => ("iam:DetachRolePolicy", action.changed_id(), "detaches policy"),
        Action::LeaveProfile { role, profile } => {
            ("iam:RemoveRoleFromInstanceProfile", format!("{role}/{profile}"), "ends the profile membership")
        }
    }
}

/// The name in an ARN, which comes just before its random suffix.
fn short(id: &str) -> &str {
    id.rsplit('/').nth(1).filter(|_| id.starts_with("arn:")).unwrap_or(id)
}
