//! Sends a report to people through SNS, and to programs through EventBridge.

use async_trait::async_trait;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use janitor_core::error::CloudResult;
use janitor_core::intake::SOURCE;
use janitor_core::ports::Notifier;
use janitor_core::report::{DETAIL_TYPE, Report};

use crate::Aws;
use crate::error::{Classify, answered};
use crate::store::json;

pub struct Publisher {
    aws: Aws,
    topic: String,
}

impl Publisher {
    pub fn new(aws: &Aws, topic_arn: &str) -> Self {
        Self { aws: aws.clone(), topic: topic_arn.into() }
    }
}

#[async_trait(?Send)]
impl Notifier for Publisher {
    /// The event goes first: a failure repeats both, and a program minds a duplicate less than a person does.
    async fn publish(&self, report: &Report) -> CloudResult<()> {
        let (report, action) = (report.fitted(), "events:PutEvents");
        let entry = PutEventsRequestEntry::builder().source(SOURCE).detail_type(DETAIL_TYPE).detail(json(&report));
        let put = aws_sdk_eventbridge::Client::new(&self.aws.config).put_events().entries(entry.build());
        // An entry can fail inside a successful reply.
        for entry in put.send().await.during(action)?.entries() {
            if let Some(code) = entry.error_code() {
                return Err(answered(action, 200, code, entry.error_message().unwrap_or_default()));
            }
        }
        let notice = aws_sdk_sns::Client::new(&self.aws.config).publish().topic_arn(&self.topic);
        notice.subject(report.subject()).message(report.to_string()).send().await.during("sns:Publish").map(drop)
    }
}
