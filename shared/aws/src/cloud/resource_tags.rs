//! The tags of a stack's resources that no listing shows. Each service is asked itself where the SDK here allows.

use janitor_core::error::CloudResult;
use janitor_core::model::resource_type::*;
use janitor_core::model::{Arn, ResourceName, Tags};

use super::AwsCloud;
use super::ec2::filter;
use crate::convert::tags;
use crate::error::{Classify, gather, unless_gone};

pub(super) async fn read(cloud: &AwsCloud, resource: &ResourceName) -> CloudResult<Tags> {
    let (eks, name) = (&cloud.eks().0, resource.name.as_str());
    let of_eks = match (resource.kind.as_str(), resource.cluster.as_deref()) {
        (ACCESS_ENTRY, Some(cluster)) => {
            let reply = eks.describe_access_entry().cluster_name(cluster).principal_arn(name).send().await;
            unless_gone(reply.during("eks:DescribeAccessEntry"))?.and_then(|it| it.access_entry?.tags)
        }
        (ADDON, Some(cluster)) => {
            let reply = eks.describe_addon().cluster_name(cluster).addon_name(name).send().await;
            unless_gone(reply.during("eks:DescribeAddon"))?.and_then(|it| it.addon?.tags)
        }
        (_, Some(cluster)) => {
            let reply = eks.describe_fargate_profile().cluster_name(cluster).fargate_profile_name(name).send().await;
            unless_gone(reply.during("eks:DescribeFargateProfile"))?.and_then(|it| it.fargate_profile?.tags)
        }
        (OIDC_PROVIDER | CDK_OIDC_PROVIDER, None) => return of_provider(cloud, name).await,
        (FUNCTION, None) => return of_function(cloud, &resource.stack, name).await,
        (PLACEMENT_GROUP, None) => return of_placement_group(cloud, name).await,
        (kind, None) => return from_tagging_api(cloud, kind, name).await,
    };
    Ok(of_eks.into_iter().flatten().collect())
}

async fn of_provider(cloud: &AwsCloud, arn: &str) -> CloudResult<Tags> {
    let reply = cloud.iam().0.get_open_id_connect_provider().open_id_connect_provider_arn(arn).send().await;
    let found = unless_gone(reply.during("iam:GetOpenIDConnectProvider"))?;
    Ok(tags(found.and_then(|it| it.tags), |tag| (Some(tag.key), Some(tag.value))))
}

async fn of_function(cloud: &AwsCloud, stack: &str, name: &str) -> CloudResult<Tags> {
    let place = stack.split(":stack/").next().unwrap_or(stack).replace(":cloudformation:", ":lambda:");
    let call = aws_sdk_lambda::Client::new(&cloud.config).list_tags().resource(format!("{place}:function:{name}"));
    let found = unless_gone(call.send().await.during("lambda:ListTags"))?;
    Ok(found.and_then(|it| it.tags).into_iter().flatten().collect())
}

/// CloudFormation knows it by its name, and EC2's tags by its id.
async fn of_placement_group(cloud: &AwsCloud, name: &str) -> CloudResult<Tags> {
    let reply = cloud.ec2().0.describe_placement_groups().filters(filter("group-name", [name])).send().await;
    let found = reply.during("ec2:DescribePlacementGroups")?.placement_groups.into_iter().flatten().next();
    Ok(super::ec2::tags(found.and_then(|it| it.tags)))
}

/// A physical id is an ARN or only its last part, so the type's tagged resources are listed and their ends compared.
async fn from_tagging_api(cloud: &AwsCloud, kind: &str, name: &str) -> CloudResult<Tags> {
    let call = aws_sdk_resourcegroupstagging::Client::new(&cloud.config).get_resources();
    let call = match kind {
        _ if Arn::parse(name).is_some() => call.resource_arn_list(name),
        EVENT_RULE => call.resource_type_filters("events:rule"),
        TRUST_ANCHOR => call.resource_type_filters("rolesanywhere"),
        // The other types have no name but an ARN, so nothing can be tagged under this id.
        _ => return Ok(Tags::default()),
    };
    // A rule on a bus of its own is `bus|name` to CloudFormation, and `bus/name` in its ARN.
    let end = name.replace('|', "/");
    let is_it = |arn: &str| arn.strip_suffix(&end).is_some_and(|start| start.is_empty() || start.ends_with([':', '/']));
    let found = gather("tag:GetResources", call.into_paginator().items().send(), |it| {
        it.tags.filter(|_| it.resource_arn.as_deref().is_some_and(is_it))
    });
    Ok(found.await?.into_iter().flatten().flatten().map(|tag| (tag.key, tag.value)).collect())
}
