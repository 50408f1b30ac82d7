//! The reads of both Elastic Load Balancing APIs. Neither filters by VPC, so only tags are read selectively.

use std::collections::HashMap;

use janitor_core::error::CloudResult;
use janitor_core::model::{Attributes, Balancer, LbTarget, Listener, Tags, TargetGroup, VpcId};
use serde_json::{Value, json};

use super::listeners::{self, without_nulls};
use crate::clock::time;
use crate::convert::{tags, word};
use crate::error::{Classify, gather};

const TAGGED_PER_CALL: usize = 20;
const DESCRIBE_ATTRIBUTES: &str = "elasticloadbalancing:DescribeLoadBalancerAttributes";
const DESCRIBE_TAGS: &str = "elasticloadbalancing:DescribeTags";
/// A target in any other state, or in none, may be serving.
const NOT_HEALTHY: [&str; 7] =
    ["OutOfService", "initial", "unhealthy", "unhealthy.draining", "unused", "draining", "unavailable"];

pub(super) struct Classic(pub aws_sdk_elasticloadbalancing::Client);

impl Classic {
    pub async fn balancers_in(&self, vpc: Option<&VpcId>) -> CloudResult<Vec<Balancer>> {
        let items = self.0.describe_load_balancers().into_paginator().items().send();
        let mut balancers = gather("elasticloadbalancing:DescribeLoadBalancers", items, |balancer| Balancer {
            id: balancer.load_balancer_name.unwrap_or_default(),
            vpc: balancer.vpc_id.unwrap_or_default().into(),
            kind: Balancer::CLASSIC.into(),
            address: word(balancer.dns_name),
            listeners: balancer
                .listener_descriptions
                .into_iter()
                .flatten()
                .filter_map(|it| it.listener)
                .map(classic_listener)
                .collect(),
            scheme: word(balancer.scheme),
            subnets: balancer.subnets.unwrap_or_default(),
            settings: balancer.health_check.map_or(Value::Null, |check| {
                json!({"health_check": {
                    "target": check.target, "interval": check.interval, "timeout": check.timeout,
                    "healthy_threshold": check.healthy_threshold, "unhealthy_threshold": check.unhealthy_threshold,
                }})
            }),
            groups: balancer.security_groups.unwrap_or_default(),
            created_at: time(balancer.created_time),
            tags: Tags::default(),
        })
        .await?;
        balancers.retain(|it| vpc.is_none_or(|vpc| it.vpc == vpc));
        add_tags(balancers.iter_mut().map(|it| (&it.id, &mut it.tags)), async |names| {
            let reply =
                self.0.describe_tags().set_load_balancer_names(Some(names)).send().await.during(DESCRIBE_TAGS)?;
            let described = reply.tag_descriptions.into_iter().flatten();
            Ok(described
                .map(|description| {
                    (word(description.load_balancer_name), tags(description.tags, |it| (Some(it.key), it.value)))
                })
                .collect())
        })
        .await?;
        Ok(balancers)
    }

    pub async fn targets(&self, name: &str) -> CloudResult<Vec<LbTarget>> {
        let reply = self.0.describe_instance_health().load_balancer_name(name).send().await;
        let states = reply.during("elasticloadbalancing:DescribeInstanceHealth")?.instance_states;
        Ok(states.into_iter().flatten().map(|it| target(it.instance_id, &word(it.state))).collect())
    }

    pub async fn attributes(&self, name: &str) -> CloudResult<Attributes> {
        let reply = self.0.describe_load_balancer_attributes().load_balancer_name(name).send().await;
        let Some(all) = reply.during(DESCRIBE_ATTRIBUTES)?.load_balancer_attributes else {
            return Ok(Attributes::default());
        };
        let (draining, log) = (all.connection_draining.filter(|it| it.enabled), all.access_log.filter(|it| it.enabled));
        let named = [
            ("cross_zone_load_balancing.enabled", all.cross_zone_load_balancing.map(|it| it.enabled.to_string())),
            ("connection_settings.idle_timeout", all.connection_settings.map(|it| it.idle_timeout.to_string())),
            ("connection_draining.timeout", draining.and_then(|it| it.timeout).map(|it| it.to_string())),
            ("access_log.s3_bucket_name", log.as_ref().and_then(|it| it.s3_bucket_name.clone())),
            ("access_log.s3_bucket_prefix", log.and_then(|it| it.s3_bucket_prefix)),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let others = all.additional_attributes.into_iter().flatten().filter_map(|it| it.key.zip(it.value));
        Ok(Attributes(named.chain(others).collect()))
    }
}

pub(super) struct V2(pub aws_sdk_elasticloadbalancingv2::Client);

impl V2 {
    pub async fn balancers_in(&self, vpc: Option<&VpcId>) -> CloudResult<Vec<Balancer>> {
        let items = self.0.describe_load_balancers().into_paginator().items().send();
        let mut balancers = gather("elasticloadbalancing:DescribeLoadBalancers", items, |balancer| Balancer {
            id: balancer.load_balancer_arn.unwrap_or_default(),
            vpc: balancer.vpc_id.unwrap_or_default().into(),
            kind: word(balancer.r#type),
            address: word(balancer.dns_name),
            listeners: Vec::new(),
            scheme: word(balancer.scheme),
            subnets: balancer.availability_zones.into_iter().flatten().filter_map(|zone| zone.subnet_id).collect(),
            settings: balancer.ip_address_type.map_or(Value::Null, |kind| json!({"ip_address_type": kind.as_str()})),
            groups: balancer.security_groups.unwrap_or_default(),
            created_at: time(balancer.created_time),
            tags: Tags::default(),
        })
        .await?;
        balancers.retain(|it| vpc.is_none_or(|vpc| it.vpc == vpc));
        add_tags(balancers.iter_mut().map(|it| (&it.id, &mut it.tags)), async |arns| self.tags(arns).await).await?;
        Ok(balancers)
    }

    pub async fn target_groups_in(&self, vpc: Option<&VpcId>) -> CloudResult<Vec<TargetGroup>> {
        let items = self.0.describe_target_groups().into_paginator().items().send();
        let mut groups = gather("elasticloadbalancing:DescribeTargetGroups", items, |group| TargetGroup {
            arn: group.target_group_arn.unwrap_or_default(),
            vpc: group.vpc_id.unwrap_or_default().into(),
            balancers: group.load_balancer_arns.unwrap_or_default(),
            fronts_balancer: word(group.target_type.clone()) == "alb",
            settings: without_nulls(json!({
                "target_type": word(group.target_type), "protocol": word(group.protocol), "port": group.port,
                "protocol_version": group.protocol_version,
                "health_check": {
                    "protocol": word(group.health_check_protocol), "port": group.health_check_port, "path": group.health_check_path,
                    "interval": group.health_check_interval_seconds, "timeout": group.health_check_timeout_seconds,
                    "healthy_threshold": group.healthy_threshold_count, "unhealthy_threshold": group.unhealthy_threshold_count,
                    "matcher": group.matcher.and_then(|it| it.http_code.or(it.grpc_code)),
                },
            })),
            tags: Tags::default(),
        })
        .await?;
        // A group of Lambda targets is in no VPC, and yet a balancer of this one may forward to it.
        groups.retain(|it| vpc.is_none_or(|vpc| it.vpc == vpc) || (it.vpc.is_empty() && !it.balancers.is_empty()));
        let placed = groups.iter_mut().filter(|it| !it.vpc.is_empty());
        add_tags(placed.map(|it| (&it.arn, &mut it.tags)), async |arns| self.tags(arns).await).await?;
        Ok(groups)
    }

    pub async fn targets(&self, target_group: &str) -> CloudResult<Vec<LbTarget>> {
        let reply = self.0.describe_target_health().target_group_arn(target_group).send().await;
        let targets = reply.during("elasticloadbalancing:DescribeTargetHealth")?.target_health_descriptions;
        let convert = |description: aws_sdk_elasticloadbalancingv2::types::TargetHealthDescription| {
            target(description.target.and_then(|it| it.id), &word(description.target_health.and_then(|it| it.state)))
        };
        Ok(targets.into_iter().flatten().map(convert).collect())
    }

    pub async fn listeners(&self, arn: &str) -> CloudResult<Vec<Listener>> {
        let items = self.0.describe_listeners().load_balancer_arn(arn).into_paginator().items().send();
        gather("elasticloadbalancing:DescribeListeners", items, listeners::listener).await
    }

    pub async fn listener_rules(&self, listener: &str) -> CloudResult<Vec<Value>> {
        let items = self.0.describe_rules().listener_arn(listener).into_paginator().items().send();
        let rules = gather("elasticloadbalancing:DescribeRules", items, |rule| rule).await?.into_iter();
        Ok(rules.filter(|rule| rule.is_default != Some(true)).map(listeners::rule).collect())
    }

    pub async fn attributes(&self, arn: &str) -> CloudResult<Attributes> {
        let reply = self.0.describe_load_balancer_attributes().load_balancer_arn(arn).send().await;
        let attributes = reply.during(DESCRIBE_ATTRIBUTES)?.attributes.into_iter().flatten();
        Ok(Attributes(attributes.filter_map(|it| it.key.zip(it.value)).collect()))
    }

    async fn tags(&self, arns: Vec<String>) -> CloudResult<HashMap<String, Tags>> {
        let reply = self.0.describe_tags().set_resource_arns(Some(arns)).send().await.during(DESCRIBE_TAGS)?;
        let described = reply.tag_descriptions.into_iter().flatten();
        Ok(described
            .map(|description| (word(description.resource_arn), tags(description.tags, |it| (it.key, it.value))))
            .collect())
    }
}

/// One item that has just vanished fails its batch as "gone", and the engine then begins its look again.
async fn add_tags<'a>(
    things: impl Iterator<Item = (&'a String, &'a mut Tags)>,
    read: impl AsyncFn(Vec<String>) -> CloudResult<HashMap<String, Tags>>,
) -> CloudResult<()> {
    for batch in things.collect::<Vec<_>>().chunks_mut(TAGGED_PER_CALL) {
        let mut found = read(batch.iter().map(|(id, _)| (*id).clone()).collect()).await?;
        for (id, tags) in batch {
            **tags = found.remove(*id).unwrap_or_default();
        }
    }
    Ok(())
}

fn target(id: Option<String>, state: &str) -> LbTarget {
    LbTarget { id: id.unwrap_or_default(), healthy: !NOT_HEALTHY.contains(&state) }
}

fn classic_listener(it: aws_sdk_elasticloadbalancing::types::Listener) -> Listener {
    Listener {
        arn: None,
        settings: it.instance_protocol.map_or(Value::Null, |protocol| json!({"instance_protocol": protocol})),
        protocol: it.protocol,
        port: it.load_balancer_port,
        forwards_to: vec![it.instance_port.to_string()],
        certificates: it.ssl_certificate_id.into_iter().collect(),
    }
}
