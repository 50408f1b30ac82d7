//! What both Lambda functions do when they start, and how they write a metric.

use std::collections::BTreeSet;

use janitor_core::job::Dispatcher;
use janitor_core::plan::Kind;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Aws, DynamoStore, Options, SqsQueue, SystemClock};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("a JANITOR_ variable is missing or wrong: {0}")]
    Variable(#[from] envy::Error),
    #[error("AWS_REGION is not set")]
    NoRegion,
}

/// Reads each field of `T` from its variable: `queue_url` from `JANITOR_QUEUE_URL`.
pub fn variables<T: DeserializeOwned>() -> Result<T, StartError> {
    Ok(envy::prefixed("JANITOR_").from_env()?)
}

#[derive(Deserialize)]
struct Variables {
    table: String,
    queue_url: String,
    account: String,
    #[serde(default)]
    regions: Vec<String>,
}

pub struct Function {
    pub aws: Aws,
    pub account: String,
    /// The covered ones, this function's own included.
    pub regions: BTreeSet<String>,
    pub store: DynamoStore,
    pub queue: SqsQueue,
}

impl Function {
    /// Also sends the process's log to standard output, as JSON lines.
    pub async fn start() -> Result<Self, StartError> {
        tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).with_target(false).init();
        let Variables { table, queue_url, account, regions } = variables()?;
        let aws = Aws::load(Options::default()).await;
        let home = aws.home_region().ok_or(StartError::NoRegion)?;
        let regions = regions.iter().map(|it| it.trim()).filter(|it| !it.is_empty()).chain([home]);
        let regions = regions.map(str::to_owned).collect();
        Ok(Self {
            store: DynamoStore::new(&aws, &table),
            queue: SqsQueue::new(&aws, &queue_url),
            aws,
            account,
            regions,
        })
    }

    pub fn jobs(&self) -> Dispatcher<'_> {
        Dispatcher { store: &self.store, queue: &self.queue, clock: &SystemClock }
    }
}

/// A line of the log that CloudWatch turns into a metric, by deployment and also by `kind`.
pub fn metric_line(deployment: &str, name: &str, value: Value, unit: &str, kind: Option<Kind>) -> Value {
    let mut line = json!({"Deployment": deployment, name: value});
    let mut dimensions = vec![vec!["Deployment"]];
    if let Some(kind) = kind {
        line["Kind"] = kind.name().into();
        dimensions.push(vec!["Deployment", "Kind"]);
    }
    line["_aws"] = json!({
        "Timestamp": chrono::Utc::now().timestamp_millis(),
        "CloudWatchMetrics": [{"Namespace": "EksJanitor", "Dimensions": dimensions, "Metrics": [{"Name": name, "Unit": unit}]}],
    });
    line
}
