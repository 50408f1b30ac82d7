//! CloudWatch metrics, as log lines in the embedded metric format.

use chrono::Utc;
use itertools::Itertools;
use janitor_core::engine::{Overseer, Turn};
use janitor_core::error::CloudError;
use janitor_core::plan::Kind;
use janitor_core::report::{Outcome, Status};
use serde_json::{Value, json};

pub struct Metrics {
    /// The name of the janitor's stack.
    pub deployment: String,
}

#[derive(Debug, PartialEq)]
struct Sample {
    name: &'static str,
    value: i64,
    unit: &'static str,
    kind: Option<Kind>,
}

impl Sample {
    fn count(name: &'static str, value: usize) -> Self {
        Self { name, value: value as i64, unit: "Count", kind: None }
    }
}

impl Metrics {
    pub fn record(&self, turn: &Turn) {
        samples(turn).iter().for_each(|sample| println!("{}", self.line(sample)));
    }

    /// A failed message does not count among Lambda's errors, so the alarm needs this.
    pub fn record_failure(&self) {
        println!("{}", self.line(&Sample::count("LookFailed", 1)));
    }

    fn line(&self, sample: &Sample) -> Value {
        let mut line = json!({"Deployment": self.deployment, sample.name: sample.value});
        let mut dimensions = vec![vec!["Deployment"]];
        if let Some(kind) = sample.kind {
            line["Kind"] = kind.name().into();
            dimensions.push(vec!["Deployment", "Kind"]);
        }
        let metrics = [json!({"Name": sample.name, "Unit": sample.unit})];
        line["_aws"] = json!({
            "Timestamp": Utc::now().timestamp_millis(),
            "CloudWatchMetrics": [{"Namespace": "EksJanitor", "Dimensions": dimensions, "Metrics": metrics}],
        });
        line
    }
}

impl Overseer for Metrics {
    fn look_failed(&self, _error: &CloudError) {
        self.record_failure();
    }
}

fn samples(turn: &Turn) -> Vec<Sample> {
    let changed = |status: Status| turn.changed.iter().filter(move |item| item.status == status);
    let removed = changed(Status::Removed).counts_by(|item| item.kind).into_iter();
    let mut samples = removed.map(|(kind, n)| Sample { kind: Some(kind), ..Sample::count("Removed", n) }).collect_vec();
    samples.push(Sample::count("Retried", changed(Status::Retried).count()));
    // A plan is no outcome: dry runs must not move the figures.
    if let Some(report) = turn.report.as_ref().filter(|report| report.outcome != Outcome::Planned) {
        samples.push(Sample::count("Kept", report.counts.kept));
        for (outcome, name) in
            [(Outcome::Resolved, "Resolved"), (Outcome::Blocked, "Blocked"), (Outcome::GaveUp, "GaveUp")]
        {
            samples.push(Sample::count(name, (report.outcome == outcome).into()));
        }
        if report.outcome == Outcome::Resolved {
            let value = (report.finished_at - report.opened_at).num_seconds();
            samples.push(Sample { name: "TimeToResolve", value, unit: "Seconds", kind: None });
        }
    }
    samples.retain(|sample| sample.value > 0);
    samples
}
