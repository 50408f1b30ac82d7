//! CloudFormation's reads.

use async_trait::async_trait;
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{self as sdk, StackStatus, TemplateStage};
use janitor_core::error::CloudResult;
use janitor_core::model::{DELETE_COMPLETE, Stack, StackId, StackIdBuf, StackResource, StackSummary, Template};
use janitor_core::ports::Stacks;

use crate::clock::time;
use crate::error::{Classify, gather, required, unless_gone};

pub(crate) struct CloudFormation(pub Client);

#[async_trait(?Send)]
impl Stacks for CloudFormation {
    async fn find(&self, name_or_id: &StackId) -> CloudResult<Option<Stack>> {
        let action = "cloudformation:DescribeStacks";
        let reply = unless_gone(self.0.describe_stacks().stack_name(name_or_id).send().await.during(action))?;
        reply.map(|it| required(action, it.stacks.into_iter().flatten().next().map(stack))).transpose()
    }

    async fn resources(&self, id: &StackId) -> CloudResult<Vec<StackResource>> {
        let items = self.0.list_stack_resources().stack_name(id).into_paginator().items().send();
        gather("cloudformation:ListStackResources", items, |resource| StackResource {
            logical_id: resource.logical_resource_id.unwrap_or_default(),
            id: resource.physical_resource_id.unwrap_or_default(),
            kind: resource.resource_type.unwrap_or_default(),
            status: resource.resource_status.map(|it| it.as_str().into()).unwrap_or_default(),
            reason: resource.resource_status_reason.unwrap_or_default(),
            changed_at: time(resource.last_updated_timestamp),
        })
        .await
    }

    async fn failed(&self) -> CloudResult<Vec<Stack>> {
        let items = self.0.list_stacks().stack_status_filter(StackStatus::DeleteFailed).into_paginator().items().send();
        gather("cloudformation:ListStacks", items, |summary| {
            stack(
                sdk::Stack::builder()
                    .set_stack_id(summary.stack_id)
                    .set_stack_name(summary.stack_name)
                    .set_stack_status(summary.stack_status)
                    .set_stack_status_reason(summary.stack_status_reason)
                    .set_root_id(summary.root_id)
                    .set_parent_id(summary.parent_id)
                    .set_deletion_time(summary.deletion_time)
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

    pub async fn summaries(&self) -> CloudResult<Vec<StackSummary>> {
        gather("cloudformation:ListStacks", self.0.list_stacks().into_paginator().items().send(), |summary| {
            StackSummary {
                changed_at: [summary.creation_time, summary.last_updated_time, summary.deletion_time]
                    .into_iter()
                    .filter_map(time)
                    .max(),
                id: summary.stack_id.unwrap_or_default().into(),
                status: crate::convert::word(summary.stack_status),
            }
        })
        .await
    }

    /// After its transforms, whose resources are the ones that the stack lists.
    pub async fn template(&self, stack: &StackId) -> CloudResult<Template> {
        let call = self.0.get_template().stack_name(stack).template_stage(TemplateStage::Processed);
        Ok(crate::template::read(
            call.send().await.during("cloudformation:GetTemplate")?.template_body().unwrap_or_default(),
        ))
    }

    /// Some of the resources of one stack that has this physical id.
    async fn resources_beside(&self, id: &str) -> CloudResult<Vec<sdk::StackResource>> {
        let call = self.0.describe_stack_resources().physical_resource_id(id).send().await;
        Ok(unless_gone(call.during("cloudformation:DescribeStackResources"))?
            .and_then(|it| it.stack_resources)
            .unwrap_or_default())
    }

    pub async fn stack_listing(&self, id: &str) -> CloudResult<Option<StackIdBuf>> {
        Ok(self.resources_beside(id).await?.into_iter().find_map(|it| it.stack_id).map(Into::into))
    }

    /// CloudFormation looks up by physical id alone, so the stack that it finds may hold a namesake of another type.
    pub async fn stack_owning(&self, kind: &str, id: &str) -> CloudResult<Option<StackIdBuf>> {
        let resources = self.resources_beside(id).await?;
        let Some(stack) = resources.first().and_then(|it| it.stack_id()) else { return Ok(None) };
        let mut owns =
            resources.iter().any(|it| it.resource_type() == Some(kind) && it.physical_resource_id() == Some(id));
        // That reply stops at 100 resources.
        if !owns && resources.len() >= 100 {
            owns = self.resources(StackId::new(stack)).await?.iter().any(|it| it.kind == kind && it.id == id);
        }
        Ok(owns.then(|| stack.to_owned()).map(Into::into))
    }
}

fn stack(it: sdk::Stack) -> Stack {
    let id = it.stack_id.unwrap_or_default();
    Stack {
        root: it.root_id.or(it.parent_id).filter(|root| !root.is_empty() && *root != id).map(Into::into),
        id: id.into(),
        name: it.stack_name.unwrap_or_default(),
        status: it.stack_status.map(|it| it.as_str().into()).unwrap_or_default(),
        reason: it.stack_status_reason.unwrap_or_default(),
        protected: it.enable_termination_protection.unwrap_or_default(),
        deletion_began: time(it.deletion_time),
        service_role: it.role_arn.filter(|it| !it.is_empty()),
        tags: crate::convert::tags(it.tags, |tag| (tag.key, tag.value)),
    }
}
