//! The SDK's tags and enums as ours, and its settings for another region.

use aws_config::{Region, SdkConfig};
use janitor_core::model::Tags;

/// Each service has a tag type of its own.
pub(crate) fn tags<Tag>(list: Option<Vec<Tag>>, split: fn(Tag) -> (Option<String>, Option<String>)) -> Tags {
    list.into_iter().flatten().map(split).filter_map(|(key, value)| Some((key?, value.unwrap_or_default()))).collect()
}

/// One of the SDK's enums in AWS's own spelling, which the enums do not always have a variant for.
pub(crate) fn word(value: Option<impl AsRef<str>>) -> String {
    value.map(|it| it.as_ref().to_owned()).unwrap_or_default()
}

pub(crate) fn in_region(config: &SdkConfig, region: &str) -> SdkConfig {
    config.to_builder().region(Region::new(region.to_owned())).build()
}
