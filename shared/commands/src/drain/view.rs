//! What one read of a cluster shows.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::*;

#[derive(Clone, Debug, Default)]
pub(super) struct ClusterView {
    /// The objects that a drain needs to know about, and any object that has a keep mark.
    pub objects: Vec<Object>,
    /// The version of the listing of each kind that the cluster has.
    pub versions: BTreeMap<ObjectKind, ListingVersion>,
    /// The nodes of the ready pods behind each Service, by `NAMESPACE/NAME`. A Service with no ready pod is left out,
    /// and an unknown node has an empty name.
    pub served_from: BTreeMap<String, Vec<String>>,
}

impl ClusterView {
    pub fn of(&self, kind: ObjectKind) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(move |object| object.kind == kind)
    }

    /// The Ingresses, Gateways and LoadBalancer Services.
    pub fn with_balancers(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| object.can_have_balancer())
    }

    pub fn webhooks(&self) -> impl Iterator<Item = &Object> {
        self.of(VALIDATING_WEBHOOK).chain(self.of(MUTATING_WEBHOOK))
    }

    pub fn routes_of(&self, gateway: &Object) -> Vec<&Object> {
        self.objects.iter().filter(|it| ROUTES.contains(&it.kind) && it.is_route_of(gateway)).collect()
    }

    /// The nodes of the ready pods behind the Service that a webhook or an APIService refers to.
    pub fn nodes_serving(&self, service: &Value) -> &[String] {
        let path = format!("{}/{}", text(service, "/namespace"), text(service, "/name"));
        self.served_from.get(&path).map_or(&[], Vec::as_slice)
    }

    /// The names of a configuration's webhooks that reject every call, because no pod answers for them.
    pub fn dead_hooks<'a>(&self, configuration: &'a Object) -> Vec<&'a str> {
        let is_dead = |hook: &&Value| {
            let service = &hook["clientConfig"]["service"];
            hook["failurePolicy"] != "Ignore" && service.is_object() && self.nodes_serving(service).is_empty()
        };
        each(&configuration.json, "/webhooks").filter(is_dead).map(|hook| text(hook, "/name")).collect()
    }

    pub fn dead_api_services(&self) -> impl Iterator<Item = &Object> {
        let is_unavailable = |condition: &Value| condition["type"] == "Available" && condition["status"] == "False";
        self.of(API_SERVICE).filter(move |service| each(&service.json, "/status/conditions").any(is_unavailable))
    }
}

pub(super) fn is_karpenters_pod(pod: &Value) -> bool {
    pod["metadata"]["labels"]["app.kubernetes.io/name"] == "karpenter"
}
