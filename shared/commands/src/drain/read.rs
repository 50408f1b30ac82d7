//! Reads a cluster into a [`ClusterView`]. No Secret is ever read.

use super::connection::{ClusterResult, Connection};
use super::controller::is_controllers_workload;
use super::fence;
use super::objects::*;
use super::view::{ClusterView, is_karpenters_pod};
use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::Value;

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

impl ClusterView {
    pub async fn read(connection: &Connection<'_>) -> ClusterResult<Self> {
        let mut view = Self::default();
        // One call is made by itself first, so that the concurrent ones share its token and what it learns about the
        // server.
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
    ) -> ClusterResult<()> {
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
}
