//! Whether CloudTrail passes a region's EKS and EC2 calls on to EventBridge.

use aws_sdk_cloudtrail::Client;
use aws_sdk_cloudtrail::types::{AdvancedEventSelector, EventSelector, ReadWriteType, Trail};
use janitor_core::error::CloudResult;

use super::Deployment;
use crate::error::{Classify, required};

impl Deployment {
    /// The name of a trail that is logging this region's write management events.
    pub async fn logging_trail(&self, region: &str) -> CloudResult<Option<String>> {
        let describe = Client::new(&self.aws.config_in(region)).describe_trails().include_shadow_trails(true);
        let mut found = Ok(None);
        for trail in describe.send().await.during("cloudtrail:DescribeTrails")?.trail_list() {
            match self.logs_writes(trail, region).await {
                Ok(true) => return Ok(Some(trail.name().unwrap_or_default().into())),
                Ok(false) => {}
                // An organisation's trail may be unreadable, which matters only if no other will do.
                Err(error) => found = Err(error),
            }
        }
        found
    }

    async fn logs_writes(&self, trail: &Trail, region: &str) -> CloudResult<bool> {
        let arn = required("cloudtrail:DescribeTrails", trail.trail_arn())?;
        let client = Client::new(&self.aws.config_in(trail.home_region().unwrap_or(region)));
        let status = client.get_trail_status().name(arn).send().await.during("cloudtrail:GetTrailStatus")?;
        if status.is_logging() != Some(true) {
            return Ok(false);
        }
        let reply = client.get_event_selectors().trail_name(arn).send().await.during("cloudtrail:GetEventSelectors")?;
        Ok(select_writes(reply.event_selectors(), reply.advanced_event_selectors()))
    }
}

/// A trail with no selectors logs all management events.
fn select_writes(basic: &[EventSelector], advanced: &[AdvancedEventSelector]) -> bool {
    let basic_does = |it: &EventSelector| {
        it.include_management_events() != Some(false) && it.read_write_type() != Some(&ReadWriteType::ReadOnly)
    };
    let advanced_does = |selector: &AdvancedEventSelector| {
        let wanted =
            |name| selector.field_selectors().iter().find(|field| field.field() == name).map(|field| field.equals());
        wanted("eventCategory").is_some_and(|values| values.iter().any(|value| value == "Management"))
            && wanted("readOnly").is_none_or(|values| values.iter().any(|value| value == "false"))
    };
    (basic.is_empty() && advanced.is_empty()) || basic.iter().any(basic_does) || advanced.iter().any(advanced_does)
}

#[cfg(test)]
mod tests {
    use aws_sdk_cloudtrail::types::AdvancedFieldSelector;

    use super::*;

    #[test]
    fn only_selectors_of_write_management_events_count() {
        let basic = |management, kind| {
            let selector = EventSelector::builder().include_management_events(management).read_write_type(kind);
            select_writes(&[selector.build()], &[])
        };
        assert!(select_writes(&[], &[]));
        assert!(basic(true, ReadWriteType::WriteOnly));
        assert!(!basic(true, ReadWriteType::ReadOnly));
        assert!(!basic(false, ReadWriteType::All));

        let advanced = |fields: &[(&str, &str)]| {
            let fields =
                fields.iter().map(|(name, value)| AdvancedFieldSelector::builder().field(*name).equals(*value));
            let fields = fields.map(|field| field.build().unwrap()).collect();
            select_writes(&[], &[AdvancedEventSelector::builder().set_field_selectors(Some(fields)).build().unwrap()])
        };
        assert!(advanced(&[("eventCategory", "Management")]));
        assert!(advanced(&[("eventCategory", "Management"), ("readOnly", "false")]));
        assert!(!advanced(&[("eventCategory", "Management"), ("readOnly", "true")]));
        assert!(!advanced(&[("eventCategory", "Data")]));
    }
}
