//! CloudWatch metrics, as log lines in the embedded metric format.

use itertools::Itertools;
use janitor_aws::function::metric_line;
use janitor_core::engine::Turn;
use janitor_core::plan::Kind;
use janitor_core::prices::Usd;
use janitor_core::report::{Outcome, Status};
use serde_json::Value;

pub struct Metrics {
    /// The name of the janitor's stack.
    pub deployment: String,
}

#[derive(Debug, PartialEq)]
struct Sample {
    name: &'static str,
    value: Value,
    unit: &'static str,
    kind: Option<Kind>,
}

impl Sample {
    fn count(name: &'static str, value: usize) -> Self {
        Self { name, value: value.into(), unit: "Count", kind: None }
    }
}

impl Metrics {
    pub fn record(&self, turn: &Turn) {
        for sample in samples(turn).iter() {
            println!("{}", self.line(sample));
        }
    }

    /// A failed message does not count among Lambda's errors, so the alarm needs this.
    pub fn record_failure(&self) {
        println!("{}", self.line(&Sample::count("LookFailed", 1)));
    }

    fn line(&self, sample: &Sample) -> Value {
        metric_line(&self.deployment, sample.name, sample.value.clone(), sample.unit, sample.kind)
    }
}

fn samples(turn: &Turn) -> Vec<Sample> {
    let changed = |status: Status| turn.changed.iter().filter(move |item| item.status == status);
    let removed = changed(Status::Removed).counts_by(|item| item.kind).into_iter();
    let mut samples = removed.map(|(kind, n)| Sample { kind: Some(kind), ..Sample::count("Removed", n) }).collect_vec();
    samples.push(Sample::count("Retried", changed(Status::Retried).count()));
    samples.extend(turn.look_failed.then(|| Sample::count("LookFailed", 1)));
    let stopped: Usd = changed(Status::Removed).filter_map(|item| item.monthly_usd).sum();
    samples.push(Sample { name: "MonthlyCostStopped", value: f64::from(stopped).into(), unit: "None", kind: None });
    // A plan is no outcome: dry runs must not move the figures.
    if let Some(report) = turn.report.as_ref().filter(|report| report.outcome != Outcome::Planned) {
        samples.push(Sample::count("Kept", report.counts.kept));
        for (outcome, name) in
            [(Outcome::Resolved, "Resolved"), (Outcome::Blocked, "Blocked"), (Outcome::GaveUp, "GaveUp")]
        {
            samples.push(Sample::count(name, (report.outcome == outcome).into()));
        }
        if report.outcome == Outcome::Resolved {
            let value = (report.finished_at - report.opened_at).num_seconds().into();
            samples.push(Sample { name: "TimeToResolve", value, unit: "Seconds", kind: None });
        }
    }
    samples.retain(|sample| sample.value.as_f64() > Some(0.0));
    samples
}

#[cfg(test)]
mod tests {
    use janitor_core::report::Report;
    use serde_json::json;

    use super::*;

    fn turn(outcome: &str) -> Turn {
        let item =
            |kind, status| json!({"id": "x", "kind": kind, "what": "", "status": status, "code": "", "reason": ""});
        let changed =
            [("interface", "removed"), ("interface", "removed"), ("interface", "detached"), ("stack", "retried")];
        let report = json!({
            "version": 1, "outcome": outcome, "headline": "", "target": {"kind": "vpc", "id": "v"}, "region": "r",
            "openedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:01:30Z",
            "counts": {"removed": 2, "retried": 1, "wouldRemove": 0, "waiting": 0, "kept": 3, "volumes": 0},
            "stuck": [], "items": [], "volumes": [], "next": [], "omitted": [],
        });
        Turn {
            changed: changed.map(|(kind, status)| serde_json::from_value(item(kind, status)).unwrap()).into(),
            report: Some(serde_json::from_value::<Report>(report).unwrap()),
            look_failed: false,
        }
    }

    fn values(outcome: &str) -> Vec<(&'static str, i64)> {
        samples(&turn(outcome)).into_iter().map(|it| (it.name, it.value.as_i64().unwrap())).collect()
    }

    #[test]
    fn a_turn_counts_its_changes_and_its_outcome() {
        let changes = [("Removed", 2), ("Retried", 1)];
        assert_eq!(values("resolved"), [&changes[..], &[("Kept", 3), ("Resolved", 1), ("TimeToResolve", 90)]].concat());
        assert_eq!(values("gave-up"), [&changes[..], &[("Kept", 3), ("GaveUp", 1)]].concat());
        assert_eq!(values("planned"), changes);
    }

    #[test]
    fn only_what_was_removed_counts_as_cost_stopped() {
        let mut turn = turn("resolved");
        for item in &mut turn.changed {
            item.monthly_usd = Some(16.43.into());
        }
        let stopped = samples(&turn).into_iter().find(|it| it.name == "MonthlyCostStopped");
        assert_eq!(stopped.unwrap().value, json!(32.86));
    }

    #[test]
    fn a_line_holds_every_member_that_its_directive_names() {
        let line = Metrics { deployment: "janitor".into() }.line(&samples(&turn("resolved"))[0]);
        let directive = &line["_aws"]["CloudWatchMetrics"][0];
        assert_eq!(directive["Dimensions"], json!([["Deployment"], ["Deployment", "Kind"]]));
        assert_eq!(directive["Metrics"], json!([{"Name": "Removed", "Unit": "Count"}]));
        assert_eq!(json!([line["Deployment"], line["Kind"], line["Removed"]]), json!(["janitor", "interface", 2]));
    }
}
