//! The Lambda function that takes one look at one job for each queue message.

mod batch;
mod metrics;

use janitor_aws::function::{Function, metric_line, variables};
use janitor_aws::{Audience, Aws, Format, Notices, Publisher};
use janitor_core::engine::Engine;
use janitor_core::settings::{Mode, Settings};
use lambda_runtime::{Error, service_fn};
use serde::Deserialize;

use crate::batch::Sweeper;
use crate::metrics::Metrics;

/// A deployment that lacks one fails rather than runs with wider settings. The first release's template does not set
/// the optional ones, and had no such limits.
#[derive(Deserialize)]
struct Variables {
    deployment: String,
    mode: Mode,
    stack_name_pattern: String,
    cluster_name_pattern: Option<String>,
    role_name_pattern: String,
    retry: Option<bool>,
    terminate_orphan_nodes: bool,
    remove_unowned_interfaces: bool,
}

/// Where notices go.
#[derive(Deserialize)]
struct Topics {
    topic_arn: String,
    chat_topic_arn: Option<String>,
    hub_topic_arn: Option<String>,
    hub_chat_topic_arn: Option<String>,
    #[serde(default)]
    topic_notices: Notices,
    #[serde(default)]
    chat_notices: Notices,
}

impl Topics {
    fn publisher(self, aws: &Aws) -> Publisher {
        let copies = [
            (self.chat_topic_arn, Format::Chat, self.chat_notices),
            (self.hub_topic_arn, Format::Text, self.topic_notices),
            (self.hub_chat_topic_arn, Format::Chat, self.chat_notices),
        ];
        let copies =
            copies.into_iter().filter_map(|(arn, format, notices)| Some(Audience { topic_arn: arn?, format, notices }));
        Publisher::new(aws, &self.topic_arn).only(self.topic_notices).with_copies(copies)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let function = Function::start().await.map_err(|error| error.to_string())?;
    let given: Variables = variables().map_err(|error| error.to_string())?;
    let topics: Topics = variables().map_err(|error| error.to_string())?;
    let usual = Settings::default();
    let settings = Settings {
        mode: given.mode,
        regions: function.regions.clone(),
        stack_name_pattern: given.stack_name_pattern,
        cluster_name_pattern: given.cluster_name_pattern.unwrap_or(usual.cluster_name_pattern.clone()),
        role_name_pattern: given.role_name_pattern,
        retry: given.retry.unwrap_or(usual.retry),
        terminate_orphan_nodes: given.terminate_orphan_nodes,
        remove_unowned_interfaces: given.remove_unowned_interfaces,
        ..usual
    };
    let deployment = given.deployment.clone();
    let count_loss = move || println!("{}", metric_line(&deployment, "NoticeFailed", 1.into(), "Count", None));
    let metrics = Metrics { deployment: given.deployment };
    let engine = Engine {
        clouds: &function.aws,
        jobs: function.jobs(),
        notifier: &topics.publisher(&function.aws).on_loss(count_loss),
        overseer: &metrics,
        account: &function.account,
        settings: &settings,
    };
    let sweeper = Sweeper { engine, queue: &function.queue, metrics: &metrics };
    lambda_runtime::run(service_fn(|event| async { Ok::<_, Error>(sweeper.handle(event).await) })).await
}
