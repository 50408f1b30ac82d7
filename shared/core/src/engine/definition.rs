//! A thing as it stood before its removal, for whoever must find out what it was, or make it again.

use serde_json::{Value, json};

use crate::inventory::{Inventory, Known, Table, all_known};
use crate::model::Balancer;
use crate::plan::{Finding, Kind};

/// Asks `inventory` for listeners and rules, so call it through the observer. A thing whose definition cannot be read is
/// not removed.
pub(super) fn of(finding: &Finding, inventory: &Inventory) -> Known<Value> {
    let (id, candidates, subjects) = (finding.thing.id.as_str(), &inventory.candidates, &inventory.subjects);
    Ok(match finding.thing.kind {
        Kind::Interface => {
            let lists = [&candidates.interfaces_using, &candidates.interfaces_on];
            json!(all(&candidates.interfaces_in).chain(lists.into_iter().flat_map(all)).find(|it| it.id == id))
        }
        Kind::LoadBalancer => {
            let mut balancers = all(&candidates.classic_balancers_in).chain(all(&candidates.v2_balancers_in));
            balancers.find(|it| it.id == id).map_or(Ok(Value::Null), |it| of_balancer(it, inventory))?
        }
        Kind::TargetGroup => {
            let mut definition = json!(all(&candidates.target_groups_in).find(|it| it.arn == id));
            definition["targets"] = json!(inventory.balancing.targets.peek(id));
            definition
        }
        Kind::SecurityGroup => {
            let mut definition = json!(all(&candidates.groups_in).chain(all(&subjects.groups)).find(|it| it.id == id));
            definition["rules"] = json!(candidates.rules_in.get(id)?);
            definition
        }
        Kind::Rule => json!(all(&candidates.rules_in).find(|it| it.id == id)),
        Kind::Endpoint => json!(all(&candidates.endpoints_in).find(|it| it.id == id)),
        Kind::Instance => {
            json!(all(&inventory.owners.instances).chain(all(&inventory.owners.instances_in)).find(|it| it.id == id))
        }
        Kind::PolicyAttachment | Kind::ProfileMembership => {
            json!(candidates.role.answers().flatten().find(|it| id.split('/').next() == Some(&it.name)))
        }
        Kind::Role | Kind::Nodegroup | Kind::Cluster | Kind::Stack | Kind::KubernetesObject | Kind::Other => {
            Value::Null
        }
    })
}

fn of_balancer(balancer: &Balancer, inventory: &Inventory) -> Known<Value> {
    let (balancing, mut definition) = (&inventory.balancing, json!(balancer));
    let attributes = balancing.balancer_attributes.get(&balancer.id);
    if balancer.is_classic() {
        definition["targets"] = json!(balancing.targets.peek(&balancer.id));
    } else {
        let listeners = balancing.listeners.get(&balancer.id)?.iter().map(|listener| {
            let mut with_rules = json!(listener);
            // Only an application load balancer's listeners have rules.
            if let Some(arn) = listener.arn.as_ref().filter(|_| balancer.kind == "application") {
                with_rules["rules"] = json!(balancing.listener_rules.get(arn)?);
            }
            Ok(with_rules)
        });
        definition["listeners"] = all_known(listeners)?.into();
    }
    definition["attributes"] = json!(attributes?);
    Ok(definition)
}

fn all<K: Ord, V>(table: &Table<K, Vec<V>>) -> impl Iterator<Item = &V> {
    table.answers().flatten()
}
