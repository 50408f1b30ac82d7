//! A deployed janitor, as the command line sees it: found by its stack's outputs, and sent requests.

mod health;
mod trails;

pub use health::{Rule, Subscribers};
use janitor_core::error::CloudResult;
use janitor_core::intake::{REQUEST_DETAIL_TYPE, Request};

use crate::error::{Classify, required, unless_gone};
use crate::events::{PUT_EVENTS, put_event};
use crate::{Aws, DynamoStore};

/// The stack's identity and outputs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outputs {
    pub stack_id: String,
    pub stack_status: String,
    pub table: String,
    pub topic: String,
    pub sweeper_dead_letters: String,
    pub intake_dead_letters: String,
    pub intake_function: String,
    pub mode: String,
    /// The covered regions, without the stack's own.
    pub other_regions: Vec<String>,
    pub forwarded_bus: Option<String>,
    /// Each pattern is a comma-separated list, or `None` if the deployment does not say.
    pub stack_name_pattern: Option<String>,
    pub cluster_name_pattern: Option<String>,
    pub role_name_pattern: Option<String>,
}

/// Why a stack name leads to no janitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    NoStack,
    LacksOutput(&'static str),
}

pub struct Deployment {
    aws: Aws,
    pub outputs: Outputs,
}

impl Deployment {
    /// Looks in the home region of `aws`.
    pub async fn find(aws: &Aws, name_or_id: &str) -> CloudResult<Result<Self, Absent>> {
        let action = "cloudformation:DescribeStacks";
        let call = aws_sdk_cloudformation::Client::new(&aws.config).describe_stacks().stack_name(name_or_id);
        let Some(reply) = unless_gone(call.send().await.during(action))? else { return Ok(Err(Absent::NoStack)) };
        let outputs = outputs_of(required(action, reply.stacks().first())?);
        Ok(outputs.map(|outputs| Self { aws: aws.clone(), outputs }))
    }

    pub fn store(&self) -> DynamoStore {
        DynamoStore::new(&self.aws, &self.outputs.table)
    }

    /// Returns the event's id, under which the answer will be stored.
    pub async fn send(&self, request: &Request) -> CloudResult<String> {
        required(PUT_EVENTS, put_event(&self.aws, REQUEST_DETAIL_TYPE, request.detail().to_string()).await?)
    }
}

fn outputs_of(stack: &aws_sdk_cloudformation::types::Stack) -> Result<Outputs, Absent> {
    let stack_status = stack.stack_status().map_or("", |it| it.as_str());
    if stack_status == janitor_core::model::DELETE_COMPLETE {
        return Err(Absent::NoStack);
    }
    let optional = |key| stack.outputs().iter().find(|it| it.output_key() == Some(key))?.output_value();
    let needed = |key| optional(key).map(str::to_owned).ok_or(Absent::LacksOutput(key));
    // Version 0.1 has its patterns only as parameters.
    let parameter = |key| stack.parameters().iter().find(|it| it.parameter_key() == Some(key))?.parameter_value();
    let pattern = |key| optional(key).or_else(|| parameter(key)).map(str::to_owned);
    let regions = optional("OtherRegions").unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty());
    Ok(Outputs {
        stack_id: stack.stack_id().unwrap_or_default().into(),
        stack_status: stack_status.into(),
        table: needed("TableName")?,
        topic: needed("TopicArn")?,
        sweeper_dead_letters: needed("SweeperDeadLetterQueueUrl")?,
        intake_dead_letters: needed("IntakeDeadLetterQueueUrl")?,
        intake_function: needed("IntakeFunctionArn")?,
        mode: needed("Mode")?,
        other_regions: regions.map(str::to_owned).collect(),
        forwarded_bus: optional("ForwardedEventBusName").map(str::to_owned),
        stack_name_pattern: pattern("StackNamePattern"),
        cluster_name_pattern: pattern("ClusterNamePattern"),
        role_name_pattern: pattern("RoleNamePattern"),
    })
}

#[cfg(test)]
mod tests {
    use aws_sdk_cloudformation::types::{Output, Stack};

    #[test]
    fn every_output_that_is_read_is_the_templates() {
        let (_, section) = include_str!("../../../../infra/template.yaml").split_once("\nOutputs:").unwrap();
        let keys = section.lines().filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':'));
        let outputs = keys.map(|key| Output::builder().output_key(key).output_value("x").build());
        let found = super::outputs_of(&Stack::builder().set_outputs(Some(outputs.collect())).build()).unwrap();
        assert_eq!((found.other_regions, found.forwarded_bus), (vec!["x".into()], Some("x".into())));
    }
}
