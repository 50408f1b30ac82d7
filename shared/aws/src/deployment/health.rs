//! The state of a deployment's rules, subscriptions and queues.

use aws_sdk_eventbridge::Client as Events;
use aws_sdk_sqs::types::QueueAttributeName;
use janitor_core::error::CloudResult;
use janitor_core::model::Arn;
use janitor_core::ports::Stacks;

use super::Deployment;
use crate::error::{Classify, gather, required, unless_gone};
use crate::stacks::CloudFormation;

/// How the template's forwarder ends the name of each of its rules.
const FORWARDERS: [&str; 5] = ["stack", "resource", "eks", "ec2", "request"];

/// An EventBridge rule that the deployment should have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    pub name: String,
    pub bus: Option<String>,
    /// `None` if the rule does not exist.
    pub enabled: Option<bool>,
    /// ARNs.
    pub targets: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subscribers {
    pub confirmed: usize,
    pub pending: usize,
}

impl Deployment {
    /// The rules of the stack itself.
    pub async fn rules(&self) -> CloudResult<Vec<Rule>> {
        let stacks = CloudFormation(aws_sdk_cloudformation::Client::new(&self.aws.config));
        let (events, mut rules) = (Events::new(&self.aws.config), Vec::new());
        for resource in stacks.stack_resources(&self.outputs.stack_id).await? {
            if resource.kind == "AWS::Events::Rule" && !resource.id.is_empty() {
                let (bus, name) = bus_and_name(&resource.id);
                rules.push(rule(&events, bus, name).await?);
            }
        }
        Ok(rules)
    }

    /// The rules that the StackSet puts in one of the other regions.
    pub async fn forwarders(&self, region: &str) -> CloudResult<Vec<Rule>> {
        let install = self.outputs.stack_id.rsplit('/').next().unwrap_or_default();
        let (events, mut rules) = (Events::new(&self.aws.config_in(region)), Vec::new());
        for ending in FORWARDERS {
            rules.push(rule(&events, None, &format!("eks-janitor-{install}-{ending}")).await?);
        }
        Ok(rules)
    }

    pub async fn subscribers(&self) -> CloudResult<Subscribers> {
        let list = aws_sdk_sns::Client::new(&self.aws.config).list_subscriptions_by_topic();
        let items = list.topic_arn(&self.outputs.topic).into_paginator().items().send();
        let arns = gather("sns:ListSubscriptionsByTopic", items, |it| it.subscription_arn.unwrap_or_default()).await?;
        // SNS puts a word in place of the ARN of a subscription that is unconfirmed or deleted.
        Ok(Subscribers {
            confirmed: arns.iter().filter(|arn| Arn::parse(arn).is_some()).count(),
            pending: arns.iter().filter(|arn| *arn == "PendingConfirmation").count(),
        })
    }

    /// SQS's estimate.
    pub async fn messages_in(&self, queue_url: &str) -> CloudResult<usize> {
        let (action, name) = ("sqs:GetQueueAttributes", QueueAttributeName::ApproximateNumberOfMessages);
        let call = aws_sdk_sqs::Client::new(&self.aws.config).get_queue_attributes().queue_url(queue_url);
        let reply = call.attribute_names(name.clone()).send().await.during(action)?;
        required(action, reply.attributes().and_then(|it| it.get(&name)?.parse().ok()))
    }
}

async fn rule(events: &Events, bus: Option<&str>, name: &str) -> CloudResult<Rule> {
    let mut rule = Rule { name: name.into(), bus: bus.map(str::to_owned), ..Rule::default() };
    let describe = events.describe_rule().name(name).set_event_bus_name(rule.bus.clone());
    if let Some(reply) = unless_gone(describe.send().await.during("events:DescribeRule"))? {
        rule.enabled = Some(reply.state().is_some_and(|state| state.as_str().starts_with("ENABLED")));
        // A rule has at most five targets, so there is one page.
        let list = events.list_targets_by_rule().rule(name).set_event_bus_name(rule.bus.clone());
        let reply = list.send().await.during("events:ListTargetsByRule")?;
        rule.targets = reply.targets().iter().map(|target| target.arn().to_owned()).collect();
    }
    Ok(rule)
}

/// CloudFormation knows a rule by its name, by `bus|name` or by its ARN.
fn bus_and_name(physical_id: &str) -> (Option<&str>, &str) {
    let path = Arn::parse(physical_id).and_then(|arn| arn.resource.strip_prefix("rule/")).unwrap_or(physical_id);
    path.rsplit_once(['|', '/']).map_or((None, path), |(bus, name)| (Some(bus), name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_found_by_each_form_of_physical_id() {
        assert_eq!(bus_and_name("patrol"), (None, "patrol"));
        assert_eq!(bus_and_name("forwarded|all"), (Some("forwarded"), "all"));
        assert_eq!(bus_and_name("arn:aws:events:eu-west-1:1:rule/patrol"), (None, "patrol"));
        assert_eq!(bus_and_name("arn:aws:events:eu-west-1:1:rule/forwarded/all"), (Some("forwarded"), "all"));
    }

    #[test]
    fn the_forwarders_are_the_templates() {
        let template = include_str!("../../../../infra/template.yaml");
        let named = template.split("\"eks-janitor-${InstallId}-").skip(1).filter_map(|rest| rest.split('"').next());
        assert_eq!(named.collect::<Vec<_>>(), FORWARDERS);
    }
}
