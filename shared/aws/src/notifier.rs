//! Sends a report to people through SNS, and to programs through EventBridge.

use async_trait::async_trait;
use janitor_core::error::{CloudResult, ErrorKind};
use janitor_core::ports::Notifier;
use janitor_core::report::{DETAIL_TYPE, Report};

use crate::Aws;
use crate::error::Classify;
use crate::events::put_event;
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
        let report = report.fitted();
        match put_event(&self.aws, DETAIL_TYPE, json(&report)).await {
            Err(error) if error.kind == ErrorKind::Transient => return Err(error),
            // Trying again would not help, and people must still hear of what was removed.
            Err(error) => tracing::error!(%error, "the notice goes without its event"),
            Ok(_) => {}
        }
        let notice = aws_sdk_sns::Client::new(&self.aws.config).publish().topic_arn(&self.topic);
        notice.subject(report.subject()).message(report.to_string()).send().await.during("sns:Publish").map(drop)
    }
}

#[cfg(test)]
mod tests {
    use janitor_core::inventory::Inventory;
    use janitor_core::target::Target;

    use super::*;
    use crate::replay::Replay;

    async fn publish(event_reply: (u16, &str)) -> (CloudResult<()>, usize) {
        let replay = Replay::of(&[event_reply, (200, "<PublishResponse><PublishResult/></PublishResponse>")]);
        let target = Target::BadRequest { cause: "why".into() };
        let report = janitor_core::local::explain(&Inventory::default(), &target, &Default::default());
        (Publisher::new(&replay.config.clone().into(), "topic").publish(&report).await, replay.requests().len())
    }

    #[tokio::test]
    async fn an_event_that_may_go_later_holds_the_notice_back() {
        let (outcome, calls) = publish((200, r#"{"Entries":[{"ErrorCode":"InternalFailure"}]}"#)).await;
        assert_eq!((outcome.unwrap_err().code.as_str(), calls), ("InternalFailure", 1));
    }

    #[tokio::test]
    async fn an_event_that_is_denied_does_not() {
        assert_eq!(publish((400, r#"{"__type":"AccessDeniedException"}"#)).await, (Ok(()), 2));
    }
}
