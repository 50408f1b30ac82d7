//! The NodePools that must stay, because the destroy would hang without something that runs only on them.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::controller::{Controller, is_its_finalizer, is_scheduled};
use super::objects::*;
use super::view::{ClusterView, is_karpenters_pod};

/// What the destroy needs each such NodePool for, by the pool's uid.
pub(super) fn needed_pools(view: &ClusterView) -> BTreeMap<&str, String> {
    let pool_of = |node: &str| {
        let claim = view.of(NODE_CLAIM).find(|claim| claim.node() == Some(node))?;
        view.of(NODE_POOL).find(|pool| claim.goes_with(pool) && !pool.is_built_in())
    };
    let mut needed = BTreeMap::new();
    for (what, nodes) in needed_workloads(view) {
        // If any pod runs on a node that the drain leaves alone, the workload survives and needs no pool.
        let Some(pools) = nodes.into_iter().map(pool_of).collect::<Option<Vec<_>>>() else { continue };
        if !pools.iter().any(|pool| needed.contains_key(pool.uid())) {
            needed.extend(pools.into_iter().find(|pool| !pool.is_ending()).map(|pool| (pool.uid(), what)));
        }
    }
    needed
}

/// The workloads that a destroy needs, each in words and with the nodes of its ready pods.
fn needed_workloads(view: &ClusterView) -> Vec<(String, Vec<&str>)> {
    let nodes_serving = |service: &Value| view.nodes_serving(service).iter().map(String::as_str).collect_vec();
    let hooks = view.webhooks().flat_map(|configuration| each(&configuration.json, "/webhooks"));
    let hooks = hooks.filter(|hook| hook["failurePolicy"] != "Ignore" && checks_deletions(hook)).map(|hook| {
        let what = format!("webhook {}, which checks deletions", text(hook, "/name"));
        (what, nodes_serving(&hook["clientConfig"]["service"]))
    });
    let api_services = view.of(API_SERVICE).map(|service| {
        let what = format!("APIService {}, without which no namespace can be deleted", service.name());
        (what, nodes_serving(&service.json["spec"]["service"]))
    });
    let controller = outlasting_finalizer(view).map(|object| {
        let what = format!("the load balancer controller, whose finalizer is still on {}", object.title());
        (what, Controller(view).scheduled_pods().filter_map(Object::node).collect())
    });
    let karpenter = view.of(POD).filter(|pod| is_karpenters_pod(&pod.json) && is_scheduled(pod));
    let karpenter = ("Karpenter itself".to_owned(), karpenter.filter_map(Object::node).collect());
    hooks.chain(api_services).chain(controller).chain([karpenter]).collect()
}

fn checks_deletions(hook: &Value) -> bool {
    each(hook, "/rules").flat_map(|rule| each(rule, "/operations")).any(|verb| verb == "DELETE" || verb == "*")
}

/// Finds an object that has one of the load balancer controller's finalizers, and that the drain does not delete.
fn outlasting_finalizer(view: &ClusterView) -> Option<&Object> {
    let goes_with_drain = |object: &Object| {
        object.can_have_balancer() || (object.is_generated_binding() && view.with_balancers().next().is_some())
    };
    view.objects.iter().find(|object| !goes_with_drain(object) && object.finalizers().any(is_its_finalizer))
}
