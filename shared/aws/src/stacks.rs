//! CloudFormation's reads.

use std::rc::Rc;

use async_trait::async_trait;
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{self as sdk, StackStatus};
use janitor_core::error::CloudResult;
use janitor_core::model::{DELETE_COMPLETE, Stack, StackResource};
use janitor_core::ports::{Regions, Stacks};

use crate::Aws;
use crate::clock::time;
use crate::error::{Classify, gather, required, unless_gone};

/// Hands out [`Stacks`] and nothing else, so that a binary which uses it links no call that changes the account.
pub struct StacksOnly(pub Aws);

impl Regions<dyn Stacks> for StacksOnly {
    fn region(&self, name: &str) -> Rc<dyn Stacks> {
        Rc::new(CloudFormation(Client::new(&self.0.config_in(name))))
    }
}

pub(crate) struct CloudFormation(pub Client);

#[async_trait(?Send)]
impl Stacks for CloudFormation {
    async fn stack(&self, name_or_id: &str) -> CloudResult<Option<Stack>> {
        let action = "cloudformation:DescribeStacks";
        let reply = unless_gone(self.0.describe_stacks().stack_name(name_or_id).send().await.during(action))?;
        reply.map(|it| required(action, it.stacks.into_iter().flatten().next().map(stack))).transpose()
    }

    async fn stack_resources(&self, id: &str) -> CloudResult<Vec<StackResource>> {
        let items = self.0.list_stack_resources().stack_name(id).into_paginator().items().send();
        gather("cloudformation:ListStackResources", items, |it| StackResource {
            logical_id: it.logical_resource_id.unwrap_or_default(),
            id: it.physical_resource_id.unwrap_or_default(),
            kind: it.resource_type.unwrap_or_default(),
            status: it.resource_status.map(|it| it.as_str().into()).unwrap_or_default(),
            reason: it.resource_status_reason.unwrap_or_default(),
            changed_at: time(it.last_updated_timestamp),
        })
        .await
    }

    async fn failed_stacks(&self) -> CloudResult<Vec<Stack>> {
        let items = self.0.list_stacks().stack_status_filter(StackStatus::DeleteFailed).into_paginator().items().send();
        gather("cloudformation:ListStacks", items, |it| {
            stack(
                sdk::Stack::builder()
                    .set_stack_id(it.stack_id)
                    .set_stack_name(it.stack_name)
                    .set_stack_status(it.stack_status)
                    .set_stack_status_reason(it.stack_status_reason)
                    .set_root_id(it.root_id)
                    .set_parent_id(it.parent_id)
                    .set_deletion_time(it.deletion_time)
                    .build(),
            )
        })
        .await
    }
}

impl CloudFormation {
    pub async fn all_stacks(&self) -> CloudResult<Vec<Stack>> {
        let items = self.0.describe_stacks().into_paginator().items().send();
        let mut stacks = gather("cloudformation:DescribeStacks", items, stack).await?;
        stacks.retain(|it| it.status != DELETE_COMPLETE);
        Ok(stacks)
    }

    /// CloudFormation looks up by physical id alone, so the stack that it finds may hold a namesake of another type.
    pub async fn stack_owning(&self, kind: &str, id: &str) -> CloudResult<Option<String>> {
        let call = self.0.describe_stack_resources().physical_resource_id(id).send().await;
        let Some(reply) = unless_gone(call.during("cloudformation:DescribeStackResources"))? else { return Ok(None) };
        let resources = reply.stack_resources();
        let Some(stack) = resources.first().and_then(|it| it.stack_id()) else { return Ok(None) };
        let mut owns =
            resources.iter().any(|it| it.resource_type() == Some(kind) && it.physical_resource_id() == Some(id));
        // That reply stops at 100 resources.
        if !owns && resources.len() >= 100 {
            owns = self.stack_resources(stack).await?.iter().any(|it| it.kind == kind && it.id == id);
        }
        Ok(owns.then(|| stack.to_owned()))
    }
}

fn stack(it: sdk::Stack) -> Stack {
    let id = it.stack_id.unwrap_or_default();
    Stack {
        root: it.root_id.or(it.parent_id).filter(|root| !root.is_empty() && *root != id),
        id,
        name: it.stack_name.unwrap_or_default(),
        status: it.stack_status.map(|it| it.as_str().into()).unwrap_or_default(),
        reason: it.stack_status_reason.unwrap_or_default(),
        protected: it.enable_termination_protection.unwrap_or_default(),
        deletion_began: time(it.deletion_time),
        tags: crate::cloud::tags(it.tags, |tag| (tag.key, tag.value)),
    }
}
