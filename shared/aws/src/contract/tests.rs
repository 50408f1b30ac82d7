use itertools::Itertools;
use janitor_core::model::resource_type;
use janitor_core::{engine, intake, job, plan, recognise};
use serde::Serialize;
use serde_json::json;

use super::*;
use crate::function::{CommonVariables, IntakeVariables, SweeperVariables, TopicVariables};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../infra/contract.json");

fn variables<T: Default + Serialize>() -> Vec<String> {
    json!(T::default()).as_object().unwrap().keys().map(|it| format!("JANITOR_{}", it.to_uppercase())).collect()
}

#[test]
fn the_file_that_the_templates_tests_read_is_up_to_date() {
    let contract = json!({
        "actions": {
            "reads": reads::ACTIONS.iter().sorted().dedup().collect_vec(),
            "changes": CHANGES,
            "ownServices": OWN_SERVICES,
            "signingIn": SIGNING_IN,
            "inspecting": INSPECTING,
        },
        "retriableTypes": plan::RETRIABLE_TYPES[..],
        "retriedByDefault": janitor_core::settings::RETRIED_BY_DEFAULT,
        "triggerTypes": resource_type::TRIGGERS,
        "controllerTags": recognise::CONTROLLER_TAGS,
        "seconds": {
            "windDown": engine::WIND_DOWN.num_seconds(),
            "lease": engine::LEASE.num_seconds(),
            "abandonedAfter": job::record::ABANDONED_AFTER.num_seconds(),
            "patrolCovers": intake::PATROL_COVERS.num_seconds(),
        },
        "variables": {
            "Intake": ([variables::<CommonVariables>(), variables::<IntakeVariables>()].concat()),
            "Sweeper": ([variables::<CommonVariables>(), variables::<SweeperVariables>(), variables::<TopicVariables>()].concat()),
        },
        "metrics": METRICS,
        "hubLogGroup": crate::signed_in::HUB_LOG_GROUP,
    });
    if std::env::var_os("WRITE_CONTRACT").is_some() {
        std::fs::write(FILE, format!("{contract:#}\n")).unwrap();
    }
    let written: serde_json::Value = serde_json::from_slice(&std::fs::read(FILE).unwrap()).unwrap();
    assert_eq!(written, contract, "run `make generate`");
}
