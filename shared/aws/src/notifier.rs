//! Sends a report to people through SNS, and to programs through EventBridge.

use async_trait::async_trait;
use aws_sdk_sns::types::MessageAttributeValue;
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::job::stored::to_json;
use janitor_core::ports::Notifier;
use janitor_core::report::{DETAIL_TYPE, Outcome, Report};
use janitor_core::text::json_word;
use serde::Deserialize;

use crate::error::Classify;
use crate::events::put_event;

use crate::{Aws, chat};

/// The notices that a topic gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Notices {
    #[default]
    All,
    NeedsPerson,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    /// The JSON that Amazon Q Developer passes on to Slack and Teams.
    Chat,
}

/// A topic, and what its subscribers want.
#[derive(Clone, Debug)]
pub struct Audience {
    pub topic_arn: String,
    pub format: Format,
    pub notices: Notices,
}

pub struct Publisher {
    aws: Aws,
    own: Audience,
    copies: Vec<Audience>,
    on_loss: Box<dyn Fn()>,
}

impl Publisher {
    /// Sends every notice as text to the janitor's own topic.
    pub fn new(aws: &Aws, topic_arn: &str) -> Self {
        let own = Audience { topic_arn: topic_arn.into(), format: Format::Text, notices: Notices::All };
        Self { aws: aws.clone(), own, copies: Vec::new(), on_loss: Box::new(|| ()) }
    }

    /// Narrows what the janitor's own topic gets.
    #[must_use]
    pub fn only(mut self, notices: Notices) -> Self {
        self.own.notices = notices;
        self
    }

    #[must_use]
    pub fn with_copies(mut self, copies: impl IntoIterator<Item = Audience>) -> Self {
        self.copies.extend(copies);
        self
    }

    /// `on_loss` is called for each event or copy that is given up, which no error tells of.
    #[must_use]
    pub fn on_loss(mut self, on_loss: impl Fn() + 'static) -> Self {
        self.on_loss = Box::new(on_loss);
        self
    }

    async fn send(&self, report: &Report, audience: &Audience) -> CloudResult<()> {
        let needs_person = needs_person(report);
        if audience.notices == Notices::NeedsPerson && !needs_person {
            return Ok(());
        }
        // The own topic is in the janitor's account. A copy's may be in the hub's.
        let account = chat::id(self.own.topic_arn.split(':').nth(4).unwrap_or_default());
        let message = match audience.format {
            Format::Text => report.to_string(),
            Format::Chat => chat::notification(report, account).to_string(),
        };
        let mut call = aws_sdk_sns::Client::new(&self.aws.config).publish().topic_arn(&audience.topic_arn);
        for (name, value) in [
            ("outcome", json_word(report.outcome).as_str()),
            ("account", account),
            ("region", chat::id(&report.region)),
            ("needsPerson", needs_person.to_string().as_str()),
        ] {
            let value = MessageAttributeValue::builder().data_type("String").string_value(value);
            call = call.message_attributes(name, value.build().expect("it has its data type"));
        }
        call.subject(report.subject()).message(message).send().await.during("sns:Publish").map(drop)
    }

    fn give_up(&self, what: &str, error: &CloudError) {
        tracing::error!(%error, what, "a part of the notice was not delivered");
        (self.on_loss)();
    }
}

fn needs_person(report: &Report) -> bool {
    match report.outcome {
        Outcome::Blocked | Outcome::GaveUp | Outcome::Refused => true,
        // A plan changes nothing, so whatever it found is still in the way.
        Outcome::Planned => report.has_blockers(),
        // Such as running the destroy again.
        Outcome::Resolved => !report.next.is_empty(),
    }
}

#[async_trait(?Send)]
impl Notifier for Publisher {
    /// An error repeats all that went before it. So the event goes first, because a program minds a duplicate less
    /// than a person does, and the copies go last and return none.
    async fn publish(&self, report: &Report) -> CloudResult<()> {
        let report = report.fitted();
        self.send_event(&report).await?;
        self.send(&report, &self.own).await?;
        for audience in &self.copies {
            if let Err(error) = self.send(&report, audience).await {
                self.give_up(&audience.topic_arn, &error);
            }
        }
        Ok(())
    }

    async fn send_event(&self, report: &Report) -> CloudResult<()> {
        match put_event(&self.aws, DETAIL_TYPE, to_json(report)).await {
            Err(error) if error.kind == ErrorKind::Transient => return Err(error),
            // Trying again would not help, and people must still hear of what was removed.
            Err(error) => self.give_up(DETAIL_TYPE, &error),
            Ok(_) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use janitor_core::inventory::Inventory;
    use janitor_core::plan::{Naming, fresh_plan};
    use janitor_core::report::{Closing, Counts};
    use janitor_core::target::Target;
    use janitor_core::text::NextStep;

    use super::*;
    use crate::replay::Replay;

    const PUT: (u16, &str) = (200, r#"{"Entries":[{"EventId":"1"}]}"#);
    const PUBLISHED: (u16, &str) = (200, "<PublishResponse><PublishResult/></PublishResponse>");

    pub(crate) fn refusal(cause: &str) -> Report {
        let target = Target::BadRequest { cause: cause.into() };
        let inventory = Inventory::default();
        let plan = fresh_plan(&inventory, &target, &Default::default(), Naming::ByName);
        Closing::of_plan(&target, &plan, inventory.read_at).report(&plan, &inventory)
    }

    fn publisher(replay: &Replay) -> Publisher {
        Publisher::new(&replay.config.clone().into(), "arn:aws:sns:eu-west-1:111122223333:own")
    }

    fn hub_chat(notices: Notices) -> Audience {
        Audience { topic_arn: "arn:aws:sns:eu-west-1:999999999999:chat".into(), format: Format::Chat, notices }
    }

    async fn publish(event_reply: (u16, &str)) -> (CloudResult<()>, usize) {
        let replay = Replay::of(&[event_reply, PUBLISHED]);
        (publisher(&replay).publish(&refusal("why")).await, replay.requests().len())
    }

    #[test]
    fn a_person_is_needed_unless_nothing_is_left_to_do() {
        let needs = |outcome, would_remove, steps| {
            let (counts, next) = (Counts { would_remove, ..Counts::default() }, vec![NextStep::new("Go", None); steps]);
            needs_person(&Report { outcome, counts, next, ..refusal("") })
        };
        assert!([Outcome::Blocked, Outcome::GaveUp, Outcome::Refused].into_iter().all(|it| needs(it, 0, 0)));
        assert_eq!([needs(Outcome::Resolved, 0, 0), needs(Outcome::Resolved, 0, 1)], [false, true]);
        assert_eq!([needs(Outcome::Planned, 0, 1), needs(Outcome::Planned, 1, 1)], [false, true]);
    }

    #[tokio::test]
    async fn a_routine_notice_goes_only_to_those_who_want_all() {
        let routine = Report { outcome: Outcome::Resolved, next: Vec::new(), ..refusal("") };
        let replay = Replay::of(&[PUT, PUBLISHED, PUBLISHED, PUBLISHED]);
        let copies = [hub_chat(Notices::NeedsPerson), hub_chat(Notices::All)];
        publisher(&replay).only(Notices::NeedsPerson).with_copies(copies).publish(&routine).await.unwrap();
        let [_event, copy] = &replay.requests()[..] else { panic!("{:?}", replay.requests()) };
        assert!(copy.contains("999999999999:chat") && copy.contains("StringValue=111122223333"), "{copy}");
    }

    #[tokio::test]
    async fn a_refused_copy_is_counted_and_neither_repeats_nor_stops_the_others() {
        let denied = (403, "<ErrorResponse><Error><Code>AuthorizationError</Code></Error></ErrorResponse>");
        let (replay, lost) = (Replay::of(&[PUT, PUBLISHED, denied, PUBLISHED]), Rc::new(Cell::new(0)));
        let counter = lost.clone();
        let publisher = publisher(&replay).with_copies([hub_chat(Notices::All), hub_chat(Notices::All)]);
        let outcome = publisher.on_loss(move || counter.set(counter.get() + 1)).publish(&refusal("why")).await;
        assert_eq!((outcome, lost.get(), replay.requests().len()), (Ok(()), 1, 4));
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
