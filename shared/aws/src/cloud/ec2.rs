//! The EC2 client, its filters and its tags.

use std::net::Ipv4Addr;

use aws_sdk_ec2::types::{Filter, OperatorResponse, Tag};
use itertools::Itertools;
use janitor_core::error::CloudResult;
use janitor_core::model::Tags;

use crate::error::{Classify, gather};

/// The largest page. A paginated call also draws on a larger rate budget than one that is not.
pub(super) const PAGE: i32 = 1000;

pub(super) struct Ec2(pub aws_sdk_ec2::Client);

impl Ec2 {
    pub async fn enabled_regions(&self) -> CloudResult<Vec<String>> {
        let reply = self.0.describe_regions().send().await.during("ec2:DescribeRegions")?;
        Ok(reply.regions.into_iter().flatten().filter_map(|it| it.region_name).collect())
    }

    pub async fn kept(&self, ids: &[String]) -> CloudResult<Vec<String>> {
        let (addresses, ids): (Vec<_>, Vec<_>) = ids.iter().partition(|id| id.parse::<Ipv4Addr>().is_ok());
        let mut kept = if ids.is_empty() { Vec::new() } else { self.kept_by_id(ids).await? };
        if !addresses.is_empty() {
            let call = self.0.describe_addresses().filters(filter("public-ip", addresses));
            let found = call.send().await.during("ec2:DescribeAddresses")?.addresses.into_iter().flatten();
            kept.extend(found.filter_map(|it| it.public_ip.filter(|_| tags(it.tags).say_keep())));
        }
        Ok(kept)
    }

    /// The key is not filtered on, because filters mind case and the keep tag does not.
    async fn kept_by_id(&self, ids: Vec<&String>) -> CloudResult<Vec<String>> {
        let call = self.0.describe_tags().filters(filter("resource-id", ids)).max_results(PAGE);
        let kept = gather("ec2:DescribeTags", call.into_paginator().items().send(), |it| {
            it.resource_id.filter(|_| Tags::from_iter(it.key.map(|key| (key, ""))).say_keep())
        });
        Ok(kept.await?.into_iter().flatten().unique().collect())
    }
}

/// Matches these values exactly: EC2 would read `*` and `?` in them as wildcards.
pub(super) fn filter(name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Filter {
    let literal = |value: &str| value.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
    filter_by(name, values.into_iter().map(|value| literal(value.as_ref())))
}

pub(super) fn filter_by(name: &str, patterns: impl IntoIterator<Item = String>) -> Filter {
    Filter::builder().name(name).set_values(Some(patterns.into_iter().collect())).build()
}

pub(super) fn tags(list: Option<Vec<Tag>>) -> Tags {
    crate::convert::tags(list, |tag| (tag.key, tag.value))
}

/// The service that manages a resource, if one does.
pub(super) fn operator(operator: Option<OperatorResponse>) -> Option<String> {
    operator.filter(|it| it.managed == Some(true)).map(|it| it.principal.unwrap_or_else(|| "AWS".into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_from_the_account_is_no_wildcard() {
        assert_eq!(super::filter("tag-key", [r"a*b?c\"]).values(), [r"a\*b\?c\\"]);
    }
}
