//! The state of a deployment's rules, subscriptions and queues.

use aws_sdk_cloudformation::types::StackResourceSummary;
use aws_sdk_cloudwatch::types::{Dimension, Statistic};
use aws_sdk_eventbridge::Client as Events;
use aws_sdk_sqs::Client as Sqs;
use aws_sdk_sqs::types::QueueAttributeName;
use aws_smithy_types::DateTime;
use chrono::Utc;
use janitor_core::error::CloudResult;
use janitor_core::model::Arn;

use super::Deployment;
use crate::error::{Classify, gather, required, unless_gone};

const DAY_SECONDS: i32 = 24 * 60 * 60;

/// How the template's forwarder ends the name of each of its rules.
const FORWARDERS: [&str; 5] = ["stack", "resource", "eks", "ec2", "request"];

/// An EventBridge rule that the deployment should have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventRule {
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
    /// The rules in the janitor's own region.
    pub async fn rules(&self) -> CloudResult<Vec<EventRule>> {
        let (events, mut rules) = (Events::new(&self.aws.config), Vec::new());
        for id in self.rule_ids().await? {
            let (bus, name) = bus_and_name(&id);
            rules.push(rule(&events, bus, name).await?);
        }
        Ok(rules)
    }

    async fn rule_ids(&self) -> CloudResult<Vec<String>> {
        if let Some(listed) = &self.listed_rules {
            return Ok(listed.clone());
        }
        let list = aws_sdk_cloudformation::Client::new(&self.aws.config).list_stack_resources();
        let items = list.stack_name(&self.outputs.stack_id).into_paginator().items().send();
        let rule_id = |resource: StackResourceSummary| {
            let is_rule = resource.resource_type() == Some("AWS::Events::Rule");
            resource.physical_resource_id.filter(|id| is_rule && !id.is_empty())
        };
        Ok(gather("cloudformation:ListStackResources", items, rule_id).await?.into_iter().flatten().collect())
    }

    /// The rules that forward from one of the other regions.
    pub async fn forwarders(&self, region: &str) -> CloudResult<Vec<EventRule>> {
        let install = self.outputs.stack_id.rsplit('/').next().unwrap_or_default();
        let prefix = self.outputs.forwarder_prefix.clone().unwrap_or_else(|| format!("eks-janitor-{install}"));
        let (events, mut rules) = (Events::new(&self.aws.config_in(region)), Vec::new());
        for ending in FORWARDERS {
            rules.push(rule(&events, None, &format!("{prefix}-{ending}")).await?);
        }
        Ok(rules)
    }

    /// How many events the rule matched in the last 24 hours and then failed to deliver.
    pub async fn failed_invocations(&self, region: &str, rule: &EventRule) -> CloudResult<usize> {
        let dimension = |name, value| Dimension::builder().name(name).value(value).build();
        // The metrics of a rule on the default bus do not name the bus.
        let bus = rule.bus.iter().filter(|bus| *bus != "default").map(|bus| dimension("EventBusName", bus));
        let now = Utc::now().timestamp();
        let call = aws_sdk_cloudwatch::Client::new(&self.aws.config_in(region))
            .get_metric_statistics()
            .namespace("AWS/Events")
            .metric_name("FailedInvocations")
            .set_dimensions(Some(bus.chain([dimension("RuleName", &rule.name)]).collect()))
            .start_time(DateTime::from_secs(now - i64::from(DAY_SECONDS)))
            .end_time(DateTime::from_secs(now))
            .period(DAY_SECONDS)
            .statistics(Statistic::Sum);
        let reply = call.send().await.during("cloudwatch:GetMetricStatistics")?;
        Ok(reply.datapoints().iter().filter_map(|point| point.sum()).sum::<f64>() as usize)
    }

    /// The events that one of the other regions could not forward, or `None` if it has no queue for them.
    pub async fn forwarder_dead_letters(&self, region: &str) -> CloudResult<Option<usize>> {
        let Some(prefix) = &self.outputs.forwarder_prefix else { return Ok(None) };
        let (sqs, action) = (Sqs::new(&self.aws.config_in(region)), "sqs:GetQueueUrl");
        match sqs.get_queue_url().queue_name(format!("{prefix}-dead-letters")).send().await.during(action) {
            Ok(reply) => messages_in(&sqs, required(action, reply.queue_url())?).await.map(Some),
            // SQS has two codes for this, one from each of its protocols.
            Err(error) if error.code.ends_with("NonExistentQueue") || error.code == "QueueDoesNotExist" => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Of the topic and the chat topic together.
    pub async fn subscribers(&self) -> CloudResult<Subscribers> {
        let (sns, mut arns) = (aws_sdk_sns::Client::new(&self.aws.config), Vec::new());
        for topic in [&self.outputs.topic].into_iter().chain(&self.outputs.chat_topic) {
            let items = sns.list_subscriptions_by_topic().topic_arn(topic).into_paginator().items().send();
            let action = "sns:ListSubscriptionsByTopic";
            arns.extend(gather(action, items, |it| it.subscription_arn.unwrap_or_default()).await?);
        }
        // SNS puts a word in place of the ARN of a subscription that is unconfirmed or deleted.
        Ok(Subscribers {
            confirmed: arns.iter().filter(|arn| Arn::parse(arn).is_some()).count(),
            pending: arns.iter().filter(|arn| *arn == "PendingConfirmation").count(),
        })
    }

    /// SQS's estimate.
    pub async fn messages_in(&self, queue_url: &str) -> CloudResult<usize> {
        messages_in(&Sqs::new(&self.aws.config), queue_url).await
    }
}

async fn messages_in(sqs: &Sqs, queue_url: &str) -> CloudResult<usize> {
    let (action, name) = ("sqs:GetQueueAttributes", QueueAttributeName::ApproximateNumberOfMessages);
    let call = sqs.get_queue_attributes().queue_url(queue_url).attribute_names(name.clone());
    let reply = call.send().await.during(action)?;
    required(action, reply.attributes().and_then(|it| it.get(&name)?.parse().ok()))
}

async fn rule(events: &Events, bus: Option<&str>, name: &str) -> CloudResult<EventRule> {
    let mut rule = EventRule { name: name.into(), bus: bus.map(str::to_owned), ..EventRule::default() };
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
        let named = template.split(r#" Name: {"Fn::Sub": "eks-janitor-${InstallId}-"#).skip(1);
        let named = named.filter_map(|rest| rest.split('"').next());
        assert_eq!(named.collect::<Vec<_>>(), FORWARDERS);
    }
}
