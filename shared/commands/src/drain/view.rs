//! What one reading of a cluster shows. No Secret is ever read.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::Value;

use super::connection::{Connection, Step};
use super::controller::is_controllers_workload;
use super::fence;
use super::objects::*;
use super::port::ListingVersion;

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    /// Of each kind, those that a drain goes by, and any with a keep mark.
    pub objects: Vec<Object>,
    /// For each kind that the cluster has.
    pub versions: BTreeMap<ObjectKind, ListingVersion>,
    /// For each Service that has a ready pod, as `NAMESPACE/NAME`: the nodes of those pods. An unknown node is empty.
    pub served_from: BTreeMap<String, Vec<String>>,
}

type Wanted = fn(&Value) -> bool;

const ALWAYS_READ: [(ObjectKind, Wanted); 14] = [
    (INGRESS, |_| true),
    (SERVICE, |it| it["spec"]["type"] == "LoadBalancer"),
    (GATEWAY, |_| true),
    (TARGET_BINDING, |_| true),
    (NODE_POOL, |_| true),
    (NODE_CLAIM, |_| true),
    (NODE, |_| false),
    (NAMESPACE, |_| true),
    (DEPLOYMENT, is_controllers_workload),
    (VALIDATING_WEBHOOK, |_| true),
    (MUTATING_WEBHOOK, |_| true),
    (API_SERVICE, |it| it["spec"]["service"].is_object()),
    (POLICY, |it| it["metadata"]["name"] == fence::NAME),
    (POLICY_BINDING, |it| it["metadata"]["name"] == fence::NAME),
];

impl View {
    pub async fn read(connection: &Connection<'_>) -> Step<Self> {
        let mut view = Self::default();
        // One call comes first, so that the others share its token and what it learns of the server.
        for slice in connection.objects(&ENDPOINT_SLICE, None, &|_| true).await? {
            let ready = each(&slice.json, "/endpoints").filter(|endpoint| endpoint["conditions"]["ready"] != false);
            let nodes = ready.map(|endpoint| text(endpoint, "/nodeName").to_owned()).collect_vec();
            let service = slice.namespace().zip(slice.label("kubernetes.io/service-name"));
            if let Some((namespace, name)) = service.filter(|_| !nodes.is_empty()) {
                view.served_from.entry(format!("{namespace}/{name}")).or_default().extend(nodes);
            }
        }
        view.add(connection, ALWAYS_READ.map(|(kind, wanted)| (kind, None, wanted)).into()).await?;
        view.add(connection, view.further_listings()).await?;
        Ok(view)
    }

    /// The listings that matter only because of what the first ones have shown.
    fn further_listings(&self) -> Vec<(ObjectKind, Option<String>, Wanted)> {
        let mut listings: Vec<(_, _, Wanted)> = Vec::new();
        if self.of(GATEWAY).next().is_some() {
            listings.extend(ROUTES.map(|kind| (kind, None, (|_| true) as Wanted)));
        }
        if self.of(NODE_POOL).any(|pool| !pool.is_ending() && !pool.is_built_in()) {
            let has_finalizer: Wanted = |it| each(it, "/metadata/finalizers").next().is_some();
            listings.extend(CONTROLLERS_OTHER_KINDS.map(|kind| (kind, None, has_finalizer)));
            listings.push((POD, None, |it| is_controllers_workload(it) || is_karpenters_pod(it)));
        } else {
            let namespaces = self.of(DEPLOYMENT).filter_map(Object::namespace).unique();
            listings.extend(namespaces.map(|it| (POD, Some(it.to_owned()), is_controllers_workload as Wanted)));
        }
        listings
    }

    async fn add(
        &mut self,
        connection: &Connection<'_>,
        listings: Vec<(ObjectKind, Option<String>, Wanted)>,
    ) -> Step<()> {
        let calls = listings.iter().map(async |(kind, namespace, wanted)| {
            connection.list(kind, namespace.as_deref(), &|object| wanted(object) || has_keep_mark(object)).await
        });
        for ((kind, ..), listing) in listings.iter().zip(try_join_all(calls).await?) {
            let Some((version, objects)) = listing else { continue };
            self.versions.insert(kind.clone(), version);
            self.objects.extend(objects);
        }
        Ok(())
    }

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

    /// The nodes of the ready pods behind a Service, as a webhook or an APIService refers to one.
    pub fn nodes_serving(&self, service: &Value) -> &[String] {
        let path = format!("{}/{}", text(service, "/namespace"), text(service, "/name"));
        self.served_from.get(&path).map_or(&[], Vec::as_slice)
    }

    /// The names of a configuration's webhooks that refuse every call, since no pod answers for them.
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
