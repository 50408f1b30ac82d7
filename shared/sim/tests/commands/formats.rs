//! What earlier releases saved and printed. The files in `format-1/` and `format-2/` are never edited.

use janitor_core::job::stored::{self, SavedInventory};
use janitor_core::report::Report;
use janitor_sim::{Account, Laptop, World, assert_holds};
use serde_json::{Value, json};

/// Each is `explain --save` and `--json` of one run: on an eksctl stack that a classic load balancer holds, on what a
/// cluster with the keep tag left, and on a pasted error.
const RUNS: [(&str, &str); 3] = [
    (include_str!("format-1/inventory.json"), include_str!("format-1/report.json")),
    (include_str!("format-1/kept-inventory.json"), include_str!("format-1/kept-report.json")),
    (include_str!("format-2/inventory.json"), include_str!("format-2/report.json")),
];

/// Format 2 has these elsewhere, or no longer needs them. The verdicts show that they were carried over.
const MOVED: [(&str, &[&str]); 5] = [
    ("", &["version"]),
    ("/settings", &["operator"]),
    ("/inventory", &["sightings"]),
    ("/inventory/subjects", &["deleted_stack_resources", "fixtures_in", "volumes_of", "stack_resources"]),
    ("/inventory/owners", &["backends", "balancer_is_protected", "deletions", "jobs"]),
];

#[test]
fn an_inventory_and_a_report_open_whole() {
    for (inventory, report) in RUNS {
        let mut saved: Value = serde_json::from_str(inventory).unwrap();
        for (object, fields) in MOVED.into_iter().filter(|_| inventory.contains(r#""version":1"#)) {
            saved.pointer_mut(object).unwrap().as_object_mut().unwrap().retain(|key, _| !fields.contains(&&**key));
        }
        // Format 3 reads all of a load balancer's attributes, and its protection is one of those.
        saved.as_object_mut().unwrap().remove("version");
        saved.pointer_mut("/inventory/balancing").map(|it| it.as_object_mut().unwrap().remove("balancer_is_protected"));
        assert_holds(&json!(stored::open::<SavedInventory>(inventory).unwrap()), &saved, "");
        assert_holds(&json!(stored::open::<Report>(report).unwrap()), &serde_json::from_str(report).unwrap(), "");
    }
}

#[test]
fn an_inventory_gets_the_verdicts_that_it_got_when_it_was_saved() {
    let verdicts = |report: Report| {
        let items: Vec<_> = report.items.into_iter().map(|it| (it.id, it.status, it.code)).collect();
        (report.outcome, report.headline, items, report.volumes)
    };
    // A balancer whose name does not end in a hash is a person's, so the one in the files gets a controller's name.
    let renamed = |text: &str| text.replace("k8s-front", "k8s-front-5d41402abc");
    for (inventory, report) in RUNS.map(|(inventory, report)| (renamed(inventory), renamed(report))) {
        let laptop = Laptop { standard_input: inventory.into(), ..Laptop::new(&World::new(Account::new())) };
        assert_eq!(
            verdicts(laptop.run("explain --from - --json").reports().remove(0)),
            verdicts(stored::open(&report).unwrap())
        );
    }
}
