//! CloudFormation's deletion of a stack: stage by stage, with an event for each change of status.

use itertools::Itertools;
use janitor_core::error::CloudResult;
use janitor_core::model::resource_type::*;
use janitor_core::model::*;
use serde_json::json;

use super::deletion::{Attempt, PATIENCE};
use super::{Account, Api, Caller};
use crate::seconds;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Deployed {
    pub stack: Stack,
    pub members: Vec<Member>,
    /// Later stages are never reached after a failure. Otherwise they are tried, and fail in turn.
    pub stops_at_failure: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Member {
    pub resource: StackResource,
    pub declaration: Declaration,
    /// The reasons with which its next deletions fail, whatever the account holds.
    pub failures: Vec<String>,
    /// When CloudFormation comes to it. Lower stages go first.
    pub stage: u8,
}

impl Deployed {
    pub fn is_deleted(&self) -> bool {
        self.stack.status == DELETE_COMPLETE
    }
}

pub(crate) const LAST_STAGE: u8 = 4;

/// Stands in for a template's dependencies, which follow from the types in eksctl's stacks.
pub(crate) fn stage_of(kind: &str) -> u8 {
    match kind {
        CLUSTER | CDK_CLUSTER => 1,
        GROUP | SUBNET | ATTACHMENT | PROFILE => 2,
        ROLE | GATEWAY => 3,
        VPC => LAST_STAGE,
        _ => 0,
    }
}

impl Account {
    /// A call on a stack that is missing or already being deleted succeeds and does nothing.
    pub fn delete_stack(&mut self, name_or_id: &str) -> CloudResult<()> {
        let Some(Deployed { stack, .. }) = self.has.stack(name_or_id) else { return Ok(()) };
        let message = "it cannot be deleted while TerminationProtection is enabled";
        Api("cloudformation:DeleteStack").refuse_if(stack.protected, "ValidationError", message)?;
        if stack.status != DELETE_IN_PROGRESS && stack.status != DELETE_COMPLETE {
            let (id, now) = (stack.id.clone(), self.now);
            self.deployed(&id).stack.deletion_began.get_or_insert(now);
            self.set_stack_status(&id, DELETE_IN_PROGRESS, "User Initiated");
            self.after(seconds(2), move |account| account.begin_stage(id.into(), 0));
        }
        Ok(())
    }

    /// Deletes a stack with no janitor about, until it fails. Only the event of that failure is left on the bus.
    pub fn fail_stack(&mut self, id: &str) {
        self.delete_stack(id).expect("the stack's deletion is accepted");
        self.wait_while(|account| account.stack_status(id) == DELETE_IN_PROGRESS);
        assert_eq!(self.stack_status(id), DELETE_FAILED, "nothing held {id}");
        self.events.retain(|it| it.detail["stack-id"] == id && it.detail.get("resource-type").is_none());
        self.events.drain(..self.events.len() - 1);
    }

    /// As CloudFormation does, 90 days after a stack's deletion.
    pub fn forget_stack(&mut self, id: &str) {
        self.has.stacks.remove(id).expect("the stack exists");
    }

    pub fn stack_status(&self, id: &str) -> &str {
        &self.has.stacks[id].stack.status
    }

    /// Sets a status and sends its event, for states that no deletion leads to, such as an update's.
    pub fn set_stack_status(&mut self, id: &str, status: &str, reason: &str) {
        let stack = &mut self.deployed(id).stack;
        (stack.status, stack.reason) = (status.into(), reason.into());
        self.note("CloudFormation", format!("stack {} is {status}", name_of(id)));
        let detail = json!({"stack-id": id, "status-details": {"status": status, "status-reason": reason}});
        self.emit("aws.cloudformation", "CloudFormation Stack Status Change", detail);
    }

    /// The same for one resource.
    pub fn set_resource_status(&mut self, id: &str, logical_id: &str, status: &str, reason: &str) {
        let now = self.now;
        let resource = &mut self.member(id, logical_id).resource;
        (resource.status, resource.reason, resource.changed_at) = (status.into(), reason.into(), Some(now));
        let detail = json!({
            "stack-id": id,
            "logical-resource-id": logical_id,
            "physical-resource-id": resource.id,
            "resource-type": resource.kind,
            "status-details": {"status": status, "status-reason": reason},
        });
        self.emit("aws.cloudformation", "CloudFormation Resource Status Change", detail);
    }

    pub(super) fn attempt_nested(&mut self, id: &str, is_first: bool) -> Attempt {
        if is_first && let Err(error) = self.delete_stack(id) {
            return Attempt::Failed(error.message);
        }
        match self.stack_status(id) {
            DELETE_COMPLETE => Attempt::Done,
            DELETE_FAILED => Attempt::Failed(format!("Embedded stack {id} was not successfully deleted")),
            _ => Attempt::Underway,
        }
    }

    pub(crate) fn deployed(&mut self, id: &str) -> &mut Deployed {
        self.has.stacks.get_mut(id).unwrap_or_else(|| panic!("there is no stack {id}"))
    }

    fn member(&mut self, id: &str, logical_id: &str) -> &mut Member {
        let found = self.deployed(id).members.iter_mut().find(|it| it.resource.logical_id == logical_id);
        found.unwrap_or_else(|| panic!("{id} has no resource {logical_id}"))
    }

    fn begin_stage(&mut self, id: String, stage: u8) {
        let is_due = |it: &&Member| it.resource.remains() && it.stage == stage;
        for Member { resource, declaration, .. } in
            self.deployed(&id).members.iter().filter(is_due).cloned().collect_vec()
        {
            let status = if declaration.retained { DELETE_SKIPPED } else { DELETE_IN_PROGRESS };
            self.set_resource_status(&id, &resource.logical_id, status, "");
        }
        self.after(seconds(1), move |account| account.work_on_stage(id, stage, true));
    }

    fn work_on_stage(&mut self, id: String, stage: u8, is_first: bool) {
        let resources = self.deployed(&id).members.iter().map(|it| &it.resource);
        let mut is_busy = false;
        for resource in resources.filter(|it| it.status == DELETE_IN_PROGRESS).cloned().collect_vec() {
            is_busy |= !self.work_on_resource(&id, &resource, is_first);
        }
        if is_busy {
            return self.after(seconds(20), move |account| account.work_on_stage(id, stage, false));
        }
        let deployed = self.deployed(&id);
        let failed = deployed.members.iter().filter(|it| it.resource.has_failed() && it.stage <= stage);
        let failed = failed.map(|it| &it.resource.logical_id).join(", ");
        if stage < LAST_STAGE && (failed.is_empty() || !deployed.stops_at_failure) {
            self.begin_stage(id, stage + 1);
        } else if failed.is_empty() {
            self.set_stack_status(&id, DELETE_COMPLETE, "");
        } else {
            let reason = format!("The following resource(s) failed to delete: [{failed}]. ");
            self.set_stack_status(&id, DELETE_FAILED, &reason);
        }
    }

    /// Returns whether CloudFormation has finished with it, either way.
    fn work_on_resource(&mut self, id: &str, resource: &StackResource, is_first: bool) -> bool {
        let attempt = match self.member(id, &resource.logical_id).failures.pop() {
            Some(reason) => Attempt::Failed(reason),
            None => self.attempt(&resource.kind, &resource.id, is_first, Caller::CloudFormation),
        };
        match attempt {
            Attempt::Underway => return false,
            Attempt::Held(_) if resource.changed_at > Some(self.now - PATIENCE) => return false,
            Attempt::Done => self.set_resource_status(id, &resource.logical_id, DELETE_COMPLETE, ""),
            Attempt::Held(message) | Attempt::Failed(message) => {
                self.note("CloudFormation", format!("gives up on {}: {message}", resource.logical_id));
                let reason = format!("Resource handler returned message: \"{message}\" (RequestToken: 5e1c)");
                self.set_resource_status(id, &resource.logical_id, DELETE_FAILED, &reason);
            }
        }
        true
    }
}
