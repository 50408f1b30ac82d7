//! Kubernetes clusters in memory, on the world's clock. The end-to-end tests and the trials have a real API server.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::LocalBoxStream;
use janitor_commands::drain::{
    ApiServer, Change, Filter, KubeError, KubeResult, Kubernetes, Listing, ListingVersion, ObjectKind, Verb,
};
use janitor_core::Time;
use janitor_core::ports::Clock;
use serde_json::{Value, json};

use crate::{World, seconds};

/// The clusters that a laptop can reach, by endpoint.
#[derive(Default)]
pub struct KubeClusters(RefCell<BTreeMap<String, Rc<KubeCluster>>>);

/// A cluster whose controllers take half a minute for each object.
pub struct KubeCluster {
    pub world: World,
    objects: RefCell<Vec<Stored>>,
    /// Each change that was asked for, as `verb plural`, with its time.
    pub changes: RefCell<Vec<(Time, String)>>,
    /// The cluster stops answering after so many changes.
    pub answers_left: Cell<usize>,
    /// During this time every call fails with this error.
    pub outage: RefCell<Option<(Range<Time>, KubeError)>>,
    /// The age in seconds of the oldest token that any call has had.
    pub oldest_token: Cell<i64>,
    /// Karpenter cannot empty its nodes.
    pub has_pinned_nodes: Cell<bool>,
}

struct Stored {
    plural: String,
    json: Value,
    /// Listings do not show the object before this time.
    made_at: Time,
    ending_since: Option<Time>,
}

impl KubeClusters {
    /// Gives this EKS cluster an API server with a ready load balancer controller, and a pool that has one node.
    pub fn add(&self, world: &World, name: &str) -> Rc<KubeCluster> {
        let endpoint = format!("https://{name}.example");
        let mut account = world.account();
        account.has.clusters.get_mut(name).expect("EKS has it").endpoint = Some((endpoint.clone(), String::new()));
        drop(account);
        let cluster = Rc::new(KubeCluster {
            world: world.clone(),
            objects: RefCell::default(),
            changes: RefCell::default(),
            answers_left: usize::MAX.into(),
            outage: RefCell::default(),
            oldest_token: Cell::default(),
            has_pinned_nodes: Cell::default(),
        });
        let controller = json!({"metadata.namespace": "kube-system", "status": {"readyReplicas": 1}});
        cluster.add("deployments", "Deployment", "aws-load-balancer-controller", controller);
        cluster.add("nodepools", "NodePool", "default", json!({}));
        let claim = json!({
            "metadata.labels": {"karpenter.sh/nodepool": "default"},
            "metadata.finalizers": ["karpenter.sh/termination"],
            "status": {"nodeName": "node-1"},
        });
        cluster.add("nodeclaims", "NodeClaim", "default-x1", claim);
        self.0.borrow_mut().insert(endpoint, cluster.clone());
        cluster
    }
}

impl KubeCluster {
    /// A key of `fields` is a top-level field, or `metadata.` and a field of that.
    pub fn add(&self, plural: &str, kind: &str, name: &str, fields: Value) {
        self.add_at(self.world.now(), plural, kind, name, fields);
    }

    pub fn add_at(&self, made_at: Time, plural: &str, kind: &str, name: &str, fields: Value) {
        let mut json = json!({"kind": kind, "metadata": {"name": name, "uid": format!("{plural}/{name}")}});
        for (key, value) in fields.as_object().into_iter().flatten() {
            match key.strip_prefix("metadata.") {
                Some(field) => json["metadata"][field] = value.clone(),
                None => json[key] = value.clone(),
            }
        }
        self.objects.borrow_mut().push(Stored { plural: plural.into(), json, made_at, ending_since: None });
    }

    /// The controller deletes the load balancer with this id when the Ingress is deleted.
    pub fn add_ingress(&self, name: &str, balancer: &str) {
        let fields = json!({
            "metadata.namespace": "default",
            "metadata.finalizers": ["ingress.k8s.aws/resources"],
            "balancer": balancer,
        });
        self.add("ingresses", "Ingress", name, fields);
    }

    pub fn has(&self, plural: &str) -> bool {
        self.reconcile();
        self.stores(plural)
    }

    pub fn is_fenced(&self) -> bool {
        self.has("validatingadmissionpolicybindings")
    }

    /// Takes away every object of a kind at once, whatever its finalizers.
    pub fn remove(&self, plural: &str) {
        self.objects.borrow_mut().retain(|object| object.plural != plural);
    }

    /// Asks for the deletion of every object of a kind, as `kubectl delete` would.
    pub fn delete(&self, plural: &str) {
        let mut objects = self.objects.borrow_mut();
        for object in objects.iter_mut().filter(|object| object.plural == plural) {
            object.end(self.world.now());
        }
    }

    /// The changes, without their times.
    pub fn changed(&self) -> Vec<String> {
        self.changes.borrow().iter().map(|(_, change)| change.clone()).collect()
    }

    fn stores(&self, plural: &str) -> bool {
        self.objects.borrow().iter().any(|object| object.plural == plural)
    }

    /// Does what the controllers would have done by now. The load balancer controller runs on the pool's node.
    fn reconcile(&self) {
        if !self.stores("nodepools") {
            self.remove("deployments");
            self.delete("nodeclaims");
        }
        let (now, has_controller) = (self.world.now(), self.stores("deployments"));
        self.objects.borrow_mut().retain(|Stored { plural, json, ending_since, .. }| {
            let is_attended = if plural == "nodeclaims" { !self.has_pinned_nodes.get() } else { has_controller };
            let is_finished = is_attended && ending_since.is_some_and(|since| now >= since + seconds(30));
            if let Some(balancer) = json["balancer"].as_str().filter(|_| is_finished) {
                self.world.account().delete_balancer(balancer).expect("no drain deletes a protected one's Ingress");
            }
            !is_finished && (ending_since.is_none() || json["metadata"]["finalizers"][0].is_string())
        });
    }
}

impl Stored {
    fn end(&mut self, now: Time) {
        self.json["metadata"]["deletionTimestamp"] = json!(self.ending_since.get_or_insert(now));
    }
}

impl Kubernetes for KubeClusters {
    fn client(&self, endpoint: &str, _authority: &str, token: &str) -> KubeResult<Box<dyn ApiServer>> {
        let cluster = self.0.borrow().get(endpoint).cloned().ok_or(KubeError::Unreachable("no route".into()))?;
        let signed_at = token.rsplit('-').next().and_then(|time| time.parse().ok()).expect("it ends in its time");
        Ok(Box::new(Client { cluster, signed_at }))
    }
}

struct Client {
    cluster: Rc<KubeCluster>,
    signed_at: i64,
}

impl Client {
    fn call(&self) -> KubeResult<&KubeCluster> {
        let (cluster, now) = (&*self.cluster, self.cluster.world.now());
        cluster.oldest_token.set(cluster.oldest_token.get().max(now.timestamp() - self.signed_at));
        cluster.reconcile();
        match &*cluster.outage.borrow() {
            Some((time, error)) if time.contains(&now) => Err(error.clone()),
            _ if cluster.answers_left.get() == 0 => Err(KubeError::Unreachable("the line is dead".into())),
            _ => Ok(cluster),
        }
    }
}

#[async_trait(?Send)]
impl ApiServer for Client {
    async fn list(
        &self,
        kind: &ObjectKind,
        _namespace: Option<&str>,
        wanted: Filter<'_>,
    ) -> KubeResult<Option<Listing>> {
        let (stored, now) = (self.call()?.objects.borrow(), self.cluster.world.now());
        let listed = stored.iter().filter(|it| it.plural == kind.plural && it.made_at <= now && wanted(&it.json));
        Ok(Some(Listing { objects: listed.map(|object| object.json.clone()).collect(), ..Listing::default() }))
    }

    /// Every watch breaks off at once, so a drain has to poll.
    async fn deletions(&self, _: &ObjectKind, _: &ListingVersion) -> KubeResult<LocalBoxStream<'static, String>> {
        self.call().map(|_| futures::stream::empty().boxed_local())
    }

    async fn apply(&self, change: &Change) -> KubeResult<()> {
        let (cluster, object, now) = (self.call()?, change.object(), self.cluster.world.now());
        cluster.answers_left.set(cluster.answers_left.get() - 1);
        let mut objects = cluster.objects.borrow_mut();
        let mut stored = objects.iter_mut().find(|stored| stored.json["metadata"]["uid"] == object.uid());
        let verb = match change.verb() {
            Verb::Create => "create",
            Verb::Delete => {
                if let Some(stored) = &mut stored {
                    stored.end(now);
                }
                "delete"
            }
            Verb::Strip(left) => {
                if let Some(stored) = &mut stored {
                    stored.json["metadata"]["finalizers"] = json!(left);
                }
                "strip"
            }
        };
        drop(objects);
        if *change.verb() == Verb::Create {
            let kind = object.json["kind"].as_str().unwrap_or_default();
            cluster.add(&object.kind.plural, kind, object.name(), json!({}));
        }
        cluster.changes.borrow_mut().push((now, format!("{verb} {}", object.kind.plural)));
        self.call().map(drop)
    }
}
