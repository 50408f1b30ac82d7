//! CloudTrail's event history, which every account has, with a trail or without.

use aws_config::SdkConfig;
use aws_sdk_cloudtrail::types::{Event, LookupAttribute, LookupAttributeKey};
use janitor_core::Time;
use janitor_core::error::CloudResult;
use janitor_core::ports::ClusterDeletion;
use serde_json::Value;

use crate::error::{gather, required};

const ACTION: &str = "cloudtrail:LookupEvents";

pub(crate) async fn cluster_deletions(config: &SdkConfig) -> CloudResult<Vec<ClusterDeletion>> {
    let by_name =
        LookupAttribute::builder().attribute_key(LookupAttributeKey::EventName).attribute_value("DeleteCluster");
    let call = aws_sdk_cloudtrail::Client::new(config).lookup_events();
    let events = call.lookup_attributes(required(ACTION, by_name.build().ok())?).into_paginator().items().send();
    Ok(gather(ACTION, events, |event| deletion(&event)).await?.into_iter().flatten().collect())
}

/// ECS has a call of the same name. The history lists no resources for EKS's calls, so the record itself is read.
fn deletion(event: &Event) -> Option<ClusterDeletion> {
    let record: Value = serde_json::from_str(event.cloud_trail_event()?).ok()?;
    let cluster = record["requestParameters"]["name"].as_str()?.to_owned();
    let at = Time::from_timestamp(event.event_time()?.secs(), 0)?;
    (event.event_source()? == "eks.amazonaws.com").then_some(ClusterDeletion { cluster: cluster.into(), at })
}
