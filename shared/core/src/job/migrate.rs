//! Each earlier format, rewritten as the next. No other code knows that there was an earlier format.
//!
//! Nothing here may panic on a damaged document: what does not have the expected shape is left for serde to refuse.

use serde_json::{Value, json};

use crate::model::{Attributes, GIB};

/// Format 1 noted a living cluster's keep tag in a record of its own, whose key ended in this.
const TAG_NOTE: &str = "/keep-tag";

pub(super) fn job_from_1(job: &mut Value) {
    // It may have been open before, and then it shows no intent.
    if job["work"]["told"].as_str().is_some_and(|told| !told.is_empty()) {
        job["reopened_at"] = job["opened_at"].clone();
    }
    let (at, memory) = (job["updated_at"].clone(), &job["work"]["memory"]);
    let from_groups = list(&memory["eks_groups"]).map(|it| json!({"vpc": it[0], "name": it[1]}));
    let mut clusters: Vec<_> = list(&memory["sightings"]).map(|it| sighting(it, &at)).chain(from_groups).collect();
    let unshared: Vec<_> = list(&job["work"]["unshared_tags"]).map(|it| sighting(it, &at)).collect();

    if job["target"]["kind"] == "deleted-cluster" {
        let mut record = called(&job["target"], job);
        if memory["cluster_said_keep"] == true {
            record["keep"] = true.into();
        }
        if record["stack"].is_null() {
            record["stack"] = memory["cluster_stack"].clone();
        }
        // A later sighting without the tag lifts a note of it.
        let own = clusters.iter().find(|it| it["name"] == record["name"] && it["createdAt"] == record["createdAt"]);
        if let Some(seen) = own.filter(|it| it["keep"] == false && record["keep"] == false) {
            record["tagsReadAt"] = seen["tagsReadAt"].clone();
        }
        job["target"] = record;
    } else if let Some(name) = job["target"]["name"].as_str().filter(|_| memory["cluster_said_keep"] == true) {
        clusters.extend(list(&memory["vpcs"]).map(|vpc| json!({"name": name, "vpc": vpc, "keep": true})));
    }
    set(job, "/work/memory", "clusters", clusters.into());
    set(job, "/work", "unshared", unshared.into());
}

/// Format 2 did not say which failure a job had closed on. So that is taken to be any before its last look, or for an
/// open job any before it was last taken up again.
pub(super) fn job_from_2(job: &mut Value) {
    let handed_back_at = if job["open"] == true { &job["reopened_at"] } else { &job["work"]["looked_at"] }.clone();
    set(job, "/work/memory", "handed_back_at", handed_back_at);
    if list(&job["requests"]).next().is_some() {
        job["requested_at"] = job["updated_at"].clone();
    }
}

/// A recorded deletion, with what its job knew of the call.
fn called(deletion: &Value, job: &Value) -> Value {
    let mut record = Value::Object(deletion.as_object().cloned().unwrap_or_default());
    if job["key"]["member"].as_str().is_some_and(|it| it.ends_with(TAG_NOTE)) {
        record["tagsReadAt"] = job["updated_at"].clone();
    } else {
        record["endingAt"] = job[if job["called_at"].is_null() { "opened_at" } else { "called_at" }].clone();
        record["deletedBy"] = job["called_by"].clone();
    }
    record
}

fn sighting(seen: &Value, at: &Value) -> Value {
    let read_at = if seen["ending_at"].is_null() { at } else { &seen["ending_at"] };
    json!({
        "name": seen["name"], "vpc": seen["vpc"], "createdAt": seen["created_at"], "stack": seen["stack"],
        "keep": seen["keep"], "endingAt": seen["ending_at"], "tagsReadAt": read_at,
    })
}

pub(super) fn saved_inventory_from_1(saved: &mut Value) {
    let old = saved["inventory"].clone();
    let (subjects, owners, at) = (&old["subjects"], &old["owners"], &old["read_at"]);

    let resources = list(&subjects["deleted_stack_resources"]).chain(list(&subjects["stack_resources"]));
    set(saved, "/inventory/subjects", "stack_resources", resources.cloned().collect());
    set(saved, "/inventory/subjects", "components_in", list(&subjects["fixtures_in"]).cloned().collect());
    let volumes = answers(
        &subjects["volumes_of"],
        |cluster| json!(["volume", {"of-cluster": cluster}]),
        |volumes| {
            let bytes = |it: &Value| it["size_gib"].as_u64().and_then(|size| size.checked_mul(GIB));
            list(volumes)
                .map(|it| json!({"id": it["id"], "bytes": bytes(it), "in_use": it["attached"], "tags": it["tags"]}))
                .collect()
        },
    );
    set(saved, "/inventory/subjects", "remnants", list(&subjects["remnants"]).cloned().chain(volumes).collect());

    let table = |name: &str| list(&owners[name]).cloned().collect::<Value>();
    let balancing = json!({"targets": table("backends"), "balancer_is_protected": table("balancer_is_protected")});
    set(saved, "/inventory", "balancing", balancing);
    let clusters_in = answers(&owners["deletions"], Value::clone, |jobs| {
        let record = |old: &Value| {
            let job = json!({"key": old["key"], "called_at": old["called_at"], "called_by": old["called_by"], "opened_at": at, "updated_at": at});
            called(&old["deletion"], &job)
        };
        let keys: Value = list(jobs).map(|it| json!([it["key"], it["open"]])).collect();
        json!({"clusters": list(jobs).map(record).collect::<Value>(), "jobs": keys})
    });
    set(saved, "/inventory", "records", json!({"clusters_in": clusters_in, "jobs": table("jobs")}));
    set(saved, "/inventory", "sightings", list(&old["sightings"]).map(|it| sighting(it, at)).collect());
}

/// Format 2 has only one of a load balancer's attributes. An inventory from before regional NAT gateways were read
/// is explained as it was then, with none.
pub(super) fn saved_inventory_from_2(saved: &mut Value) {
    let old = saved["inventory"].clone();
    let attributes = |is_protected: &Value| json!({Attributes::PROTECTION: is_protected.to_string()});
    let attributes = answers(&old["balancing"]["balancer_is_protected"], Value::clone, attributes);
    set(saved, "/inventory/balancing", "balancer_attributes", attributes.into());
    if old["subjects"]["regional_nat_gateways_in"].is_null() {
        let none = answers(&old["owners"]["vpcs"], Value::clone, |_| json!([]));
        set(saved, "/inventory/subjects", "regional_nat_gateways_in", none.into());
    }
}

/// A table's pairs, with new keys and answers. A failure stays as it is.
fn answers(table: &Value, key: impl Fn(&Value) -> Value, answer: impl Fn(&Value) -> Value) -> Vec<Value> {
    let converted = |pair: &Value| pair[1].get("Ok").map_or(pair[1].clone(), |it| json!({"Ok": answer(it)}));
    list(table).map(|pair| json!([key(&pair[0]), converted(pair)])).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn set(document: &mut Value, object: &str, field: &str, value: Value) {
    document.pointer_mut(object).and_then(Value::as_object_mut).map(|it| it.insert(field.into(), value));
}
