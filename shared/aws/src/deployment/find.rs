//! Finds a deployment by its name: as a stack, as a stack of the organisation's StackSet, or as the Terraform module.

use std::collections::HashMap;

use aws_sdk_cloudformation::types::{Stack, StackStatus};
use aws_sdk_dynamodb::types::AttributeValue;
use janitor_core::error::CloudResult;
use janitor_core::ports::Patterns;

use super::{Absent, Deployment, Outputs};
use crate::Aws;
use crate::error::{Classify, gather, required, unless_gone};

type Found = Result<Deployment, Absent>;
type Item = HashMap<String, AttributeValue>;

impl Deployment {
    /// Looks in the home region of `aws`. It takes two calls to learn that there is none.
    pub async fn find(aws: &Aws, name_or_id: &str) -> CloudResult<Result<Self, Absent>> {
        match as_stack(aws, name_or_id).await? {
            Err(Absent::NoStack) if !name_or_id.contains(':') => by_table(aws, name_or_id).await,
            found => Ok(found),
        }
    }

    /// The same in one call, where [`Self::may_have_other_form`] has said no.
    pub async fn find_stack(aws: &Aws, name_or_id: &str) -> CloudResult<Result<Self, Absent>> {
        as_stack(aws, name_or_id).await
    }

    /// `false` if no region can have it as a Terraform module or a StackSet's stack, since the account has no role of
    /// theirs. IAM is global, so this saves asking each region's DynamoDB.
    pub async fn may_have_other_form(aws: &Aws, name: &str) -> bool {
        // CloudFormation cuts a stack's name short in the names of its roles.
        let prefixes = [format!("{name}-"), format!("StackSet-{name}-").chars().take(20).collect()];
        let roles = aws_sdk_iam::Client::new(&aws.config).list_roles().max_items(1000).into_paginator().items().send();
        let names = gather("iam:ListRoles", roles, |it| it.role_name).await;
        names.ok().is_none_or(|names| names.iter().any(|role| prefixes.iter().any(|it| role.starts_with(it.as_str()))))
    }
}

async fn as_stack(aws: &Aws, name_or_id: &str) -> CloudResult<Found> {
    let action = "cloudformation:DescribeStacks";
    let call = aws_sdk_cloudformation::Client::new(&aws.config).describe_stacks().stack_name(name_or_id);
    let Some(reply) = unless_gone(call.send().await.during(action))? else { return Ok(Err(Absent::NoStack)) };
    let outputs = stack_outputs(required(action, reply.stacks().first())?);
    Ok(outputs.map(|outputs| Deployment { aws: aws.clone(), outputs, listed_rules: None }))
}

/// A deployment that has no stack of its name has a table of its name. Terraform puts its outputs in it.
async fn by_table(aws: &Aws, name: &str) -> CloudResult<Found> {
    let get = aws_sdk_dynamodb::Client::new(&aws.config).get_item().table_name(format!("{name}-jobs"));
    let get = get.key("pk", AttributeValue::S("deployment".into())).key("sk", AttributeValue::S("-".into()));
    match unless_gone(get.send().await.during("dynamodb:GetItem")) {
        Ok(None) => Ok(Err(Absent::NoStack)),
        Ok(Some(reply)) => match reply.item() {
            Some(item) => Ok(as_module(aws, name, item)),
            None => as_member(aws, name).await,
        },
        // The table has other keys, so it is somebody else's.
        Err(error) if error.code == "ValidationException" => Ok(Err(Absent::NoStack)),
        Err(error) => Err(error),
    }
}

fn as_module(aws: &Aws, name: &str, item: &Item) -> Found {
    let value = |key: &str| item.get(key)?.as_s().ok().map(String::as_str);
    let outputs = Outputs { stack_id: name.into(), ..outputs(value)? };
    Ok(Deployment { aws: aws.clone(), outputs, listed_rules: Some(list(value("Rules"))) })
}

/// StackSets ends the name of each stack that it makes with a random id.
async fn as_member(aws: &Aws, name: &str) -> CloudResult<Found> {
    let prefix = format!("StackSet-{name}-member-");
    let standing = StackStatus::values().iter().map(|it| StackStatus::from(*it));
    let standing = standing.filter(|status| *status != StackStatus::DeleteComplete).collect();
    let call = aws_sdk_cloudformation::Client::new(&aws.config).list_stacks().set_stack_status_filter(Some(standing));
    let names = gather("cloudformation:ListStacks", call.into_paginator().items().send(), |it| it.stack_name).await?;
    match names.into_iter().flatten().find(|stack| stack.starts_with(&prefix)) {
        Some(stack) => as_stack(aws, &stack).await,
        None => Ok(Err(Absent::NoStack)),
    }
}

fn stack_outputs(stack: &Stack) -> Result<Outputs, Absent> {
    if stack.stack_status() == Some(&StackStatus::DeleteComplete) {
        return Err(Absent::NoStack);
    }
    let output = |key: &str| stack.outputs().iter().find(|it| it.output_key() == Some(key))?.output_value();
    Ok(Outputs {
        stack_id: stack.stack_id().unwrap_or_default().into(),
        stack_status: stack.stack_status().map_or("", |it| it.as_str()).into(),
        ..outputs(output)?
    })
}

fn outputs<'a>(value: impl Fn(&str) -> Option<&'a str>) -> Result<Outputs, Absent> {
    let optional = |key| value(key).map(str::to_owned);
    let needed = |key| optional(key).ok_or(Absent::LacksOutput(key));
    Ok(Outputs {
        table: needed("TableName")?,
        topic: needed("TopicArn")?,
        sweeper_dead_letters: needed("SweeperDeadLetterQueueUrl")?,
        intake_dead_letters: needed("IntakeDeadLetterQueueUrl")?,
        intake_function: needed("IntakeFunctionArn")?,
        mode: needed("Mode")?,
        other_regions: list(value("OtherRegions")),
        forwarded_bus: optional("ForwardedEventBusName"),
        patterns: Patterns {
            stacks: needed("StackNamePattern")?,
            clusters: needed("ClusterNamePattern")?,
            roles: needed("RoleNamePattern")?,
        },
        forwarder_prefix: optional("ForwarderPrefix"),
        forwarding_dead_letters: optional("ForwardingDeadLetterQueueUrl"),
        chat_topic: optional("ChatTopicArn"),
        hub_bus: optional("HubBusArn"),
        ..Outputs::default()
    })
}

fn list(text: Option<&str>) -> Vec<String> {
    text.unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use aws_sdk_cloudformation::types::Output;

    use super::*;
    use crate::replay::Replay;

    #[test]
    fn every_output_that_is_read_is_the_templates() {
        let (_, section) = include_str!("../../../../infra/template.yaml").split_once("\nOutputs:").unwrap();
        outputs(|key| {
            assert!(section.contains(&format!("\n  {key}:\n")), "{key}");
            Some("x")
        })
        .unwrap();
    }

    #[test]
    fn a_stack_that_does_not_say_its_patterns_is_not_taken_to_have_none() {
        let keys = "TableName TopicArn SweeperDeadLetterQueueUrl IntakeDeadLetterQueueUrl IntakeFunctionArn Mode";
        let outputs = keys.split(' ').map(|key| Output::builder().output_key(key).output_value("x").build());
        let stack = Stack::builder().set_outputs(Some(outputs.collect())).build();
        assert_eq!(stack_outputs(&stack).err(), Some(Absent::LacksOutput("StackNamePattern")));
    }

    #[tokio::test]
    async fn no_table_or_somebody_elses_means_no_deployment_and_a_denied_one_does_not() {
        let no_stack = "<ErrorResponse><Error><Code>ValidationError</Code>\
                        <Message>Stack with id eks-janitor does not exist</Message></Error></ErrorResponse>";
        for (code, expected) in [
            ("ResourceNotFoundException", Some(Absent::NoStack)),
            ("ValidationException", Some(Absent::NoStack)),
            ("AccessDeniedException", None),
        ] {
            let replay = Replay::of(&[(400, no_stack), (400, &format!(r#"{{"__type":"{code}"}}"#))]);
            let found = Deployment::find(&replay.config.clone().into(), "eks-janitor").await;
            assert_eq!((found.ok().map(|it| it.err().unwrap()), replay.requests().len()), (expected, 2), "{code}");
        }
    }
}
