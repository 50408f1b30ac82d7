//! Puts the janitor's own events on the default bus.

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use janitor_core::error::CloudResult;
use janitor_core::intake::SOURCE;

use crate::Aws;
use crate::error::{Classify, answered};

pub(crate) const PUT_EVENTS: &str = "events:PutEvents";

/// Returns the event's id, if the reply gives it.
pub(crate) async fn put_event(aws: &Aws, detail_type: &str, detail: String) -> CloudResult<Option<String>> {
    let entry = PutEventsRequestEntry::builder().source(SOURCE).detail_type(detail_type).detail(detail);
    let call = aws_sdk_eventbridge::Client::new(&aws.config).put_events().entries(entry.build());
    let Some(entry) = call.send().await.during(PUT_EVENTS)?.entries.into_iter().flatten().next() else {
        return Ok(None);
    };
    // An entry can fail inside a successful reply.
    match entry.error_code() {
        Some(code) => Err(answered(PUT_EVENTS, 200, code, entry.error_message().unwrap_or_default())),
        None => Ok(entry.event_id),
    }
}
