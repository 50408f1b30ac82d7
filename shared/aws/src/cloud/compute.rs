//! Instances and their Auto Scaling groups.

use aws_sdk_ec2::types::{Filter, InstanceAttributeName, Reservation};
use janitor_core::error::CloudResult;
use janitor_core::model::{Instance, Tags};

use super::ec2::{Ec2, operator, tags};
use crate::convert::word;
use crate::error::{Classify, gather};

/// EC2 describes each node with all its interfaces and addresses, so a page of the largest size can fill a function's memory.
const INSTANCES_PER_PAGE: i32 = 100;

impl Ec2 {
    pub async fn instances(&self, filter: Option<Filter>) -> CloudResult<Vec<Instance>> {
        let call = self.0.describe_instances().set_filters(filter.map(|it| vec![it])).include_managed_resources(true);
        let reservations = call.max_results(INSTANCES_PER_PAGE).into_paginator().items().send();
        Ok(gather("ec2:DescribeInstances", reservations, instances).await?.concat())
    }

    /// Not by a filter on the known states, which would hide an instance in a new one.
    pub async fn unterminated_instances(&self, filter: Option<Filter>) -> CloudResult<Vec<Instance>> {
        Ok(self.instances(filter).await?.into_iter().filter(|it| !it.is_terminated()).collect())
    }

    pub async fn instance_is_protected(&self, id: &str) -> CloudResult<bool> {
        let call = self.0.describe_instance_attribute().instance_id(id);
        let reply = call.attribute(InstanceAttributeName::DisableApiTermination).send().await;
        Ok(reply.during("ec2:DescribeInstanceAttribute")?.disable_api_termination.and_then(|it| it.value)
            != Some(false))
    }
}

fn instances(reservation: Reservation) -> Vec<Instance> {
    let convert = |instance: aws_sdk_ec2::types::Instance| Instance {
        id: instance.instance_id.unwrap_or_default(),
        state: word(instance.state.and_then(|it| it.name)),
        vpc: instance.vpc_id.map(Into::into),
        operator: operator(instance.operator),
        launched_at: crate::clock::time(instance.launch_time),
        tags: tags(instance.tags),
    };
    reservation.instances.into_iter().flatten().map(convert).collect()
}

pub(super) async fn scaling_group_tags(client: &aws_sdk_autoscaling::Client, name: &str) -> CloudResult<Tags> {
    let filter = aws_sdk_autoscaling::types::Filter::builder().name("auto-scaling-group").values(name).build();
    let items = client.describe_tags().filters(filter).into_paginator().items().send();
    Ok(crate::convert::tags(Some(gather("autoscaling:DescribeTags", items, |it| (it.key, it.value)).await?), |pair| {
        pair
    }))
}
