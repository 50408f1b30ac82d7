//! What commit 7edc108 saved and printed. The files in `format-1/` are never edited.

use eks_janitor::explain::Saved;
use janitor_core::job;
use janitor_core::report::Report;
use janitor_sim::assert_holds;
use serde_json::{Value, json};

/// `explain --save` and `--json` of one run, on an eksctl stack that a classic load balancer holds.
const INVENTORY: &str = include_str!("format-1/inventory.json");
const REPORT: &str = include_str!("format-1/report.json");

fn stored(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn an_inventory_and_a_report_open_whole() {
    assert_holds(&json!(job::open::<Saved>(INVENTORY).unwrap()), &stored(INVENTORY), "");
    assert_holds(&json!(job::open::<Report>(REPORT).unwrap()), &stored(REPORT), "");
}

#[test]
fn an_inventory_gets_the_verdicts_that_it_got_when_it_was_saved() {
    let verdicts = |report: Report| {
        let items: Vec<_> = report.items.into_iter().map(|it| (it.id, it.status, it.code)).collect();
        (report.outcome, report.headline, items)
    };
    let today = job::open::<Saved>(INVENTORY).unwrap().explain(None).unwrap().report;
    assert_eq!(verdicts(today), verdicts(job::open(REPORT).unwrap()));
}
