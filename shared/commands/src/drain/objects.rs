//! The kinds of object that a drain reads, and the few fields of them that it uses.

use std::borrow::Cow;

use janitor_core::Time;
use janitor_core::model::Tags;
use janitor_core::plan::Kind;
use janitor_core::report::{Item, Status};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKind {
    /// Empty for the core group.
    pub group: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

const fn kind(group: &'static str, plural: &'static str) -> ObjectKind {
    ObjectKind { group: Cow::Borrowed(group), plural: Cow::Borrowed(plural) }
}

const ADMISSION: &str = "admissionregistration.k8s.io";
const GATEWAYS: &str = "gateway.networking.k8s.io";

pub(super) const INGRESS: ObjectKind = kind("networking.k8s.io", "ingresses");
pub(super) const SERVICE: ObjectKind = kind("", "services");
pub(super) const GATEWAY: ObjectKind = kind(GATEWAYS, "gateways");
pub(super) const TARGET_BINDING: ObjectKind = kind("elbv2.k8s.aws", "targetgroupbindings");
pub(super) const NODE_POOL: ObjectKind = kind("karpenter.sh", "nodepools");
pub(super) const NODE_CLAIM: ObjectKind = kind("karpenter.sh", "nodeclaims");
pub(super) const NODE: ObjectKind = kind("", "nodes");
pub(super) const NAMESPACE: ObjectKind = kind("", "namespaces");
pub(super) const DEPLOYMENT: ObjectKind = kind("apps", "deployments");
pub(super) const POD: ObjectKind = kind("", "pods");
pub(super) const DISRUPTION_BUDGET: ObjectKind = kind("policy", "poddisruptionbudgets");
pub(super) const ENDPOINT_SLICE: ObjectKind = kind("discovery.k8s.io", "endpointslices");
pub(super) const API_SERVICE: ObjectKind = kind("apiregistration.k8s.io", "apiservices");
pub(super) const VALIDATING_WEBHOOK: ObjectKind = kind(ADMISSION, "validatingwebhookconfigurations");
pub(super) const MUTATING_WEBHOOK: ObjectKind = kind(ADMISSION, "mutatingwebhookconfigurations");
pub(super) const POLICY: ObjectKind = kind(ADMISSION, "validatingadmissionpolicies");
pub(super) const POLICY_BINDING: ObjectKind = kind(ADMISSION, "validatingadmissionpolicybindings");
/// The kinds that attach themselves to a Gateway.
pub(super) const ROUTES: [ObjectKind; 5] = [
    kind(GATEWAYS, "httproutes"),
    kind(GATEWAYS, "grpcroutes"),
    kind(GATEWAYS, "tcproutes"),
    kind(GATEWAYS, "tlsroutes"),
    kind(GATEWAYS, "udproutes"),
];
/// The other kinds on which the load balancer controller puts a finalizer.
pub(super) const CONTROLLERS_OTHER_KINDS: [ObjectKind; 5] = [
    kind(GATEWAYS, "gatewayclasses"),
    kind("gateway.k8s.aws", "loadbalancerconfigurations"),
    kind("gateway.k8s.aws", "targetgroupconfigurations"),
    kind("gateway.k8s.aws", "listenerruleconfigurations"),
    kind("aga.k8s.aws", "globalaccelerators"),
];

impl ObjectKind {
    /// Parses a name such as `dbinstances.rds.services.k8s.aws` or `pods.`.
    pub(super) fn parse(text: &str) -> Self {
        let (plural, group) = text.split_once('.').unwrap_or((text, ""));
        Self { group: group.to_owned().into(), plural: plural.to_owned().into() }
    }
}

/// Writes the kind as `kubectl` accepts it.
impl std::fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{}.{}", self.plural, self.group).trim_end_matches('.'))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: ObjectKind,
    pub json: Value,
}

/// The text at a JSON pointer. Empty if there is none.
pub(super) fn text<'a>(json: &'a Value, pointer: &str) -> &'a str {
    json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The array at a JSON pointer. Empty if there is none.
pub(super) fn each<'a>(json: &'a Value, pointer: &str) -> std::slice::Iter<'a, Value> {
    json.pointer(pointer).and_then(Value::as_array).map(|it| it.iter()).unwrap_or_default()
}

/// Whether an object has the keep tag's key as a label or an annotation.
pub(super) fn has_keep_mark(json: &Value) -> bool {
    let marks = ["labels", "annotations"].into_iter().filter_map(|it| json["metadata"][it].as_object()).flatten();
    Tags(marks.map(|(key, _)| (key.clone(), String::new())).collect()).say_keep()
}

impl Object {
    pub fn name(&self) -> &str {
        text(&self.json, "/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.json["metadata"]["namespace"].as_str()
    }

    pub fn uid(&self) -> &str {
        text(&self.json, "/metadata/uid")
    }

    pub fn version(&self) -> &str {
        text(&self.json, "/metadata/resourceVersion")
    }

    /// The namespace and the name, as in `web/front`. Just the name if there is no namespace.
    pub(super) fn path(&self) -> String {
        self.namespace().map_or(self.name().into(), |namespace| format!("{namespace}/{}", self.name()))
    }

    /// The kind and the path, as in `Ingress web/front`.
    pub(super) fn title(&self) -> String {
        format!("{} {}", text(&self.json, "/kind"), self.path())
    }

    pub(super) fn is_ending(&self) -> bool {
        !self.json["metadata"]["deletionTimestamp"].is_null()
    }

    pub(super) fn finalizers(&self) -> impl Iterator<Item = &str> {
        each(&self.json, "/metadata/finalizers").filter_map(Value::as_str)
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["labels"][key].as_str()
    }

    pub(super) fn says_keep(&self) -> bool {
        has_keep_mark(&self.json)
    }

    /// When somebody asked for the object's deletion.
    pub(super) fn ending_since(&self) -> Option<Time> {
        text(&self.json, "/metadata/deletionTimestamp").parse().ok()
    }

    /// Whether this is one of Auto Mode's built-in NodePools. A drain leaves those alone, because EKS ends their nodes
    /// with the cluster.
    pub(super) fn is_built_in(&self) -> bool {
        self.label("app.kubernetes.io/managed-by") == Some("eks")
    }

    /// The name of the node that a pod runs on, or that a NodeClaim stands for.
    pub(super) fn node(&self) -> Option<&str> {
        self.json["spec"]["nodeName"].as_str().or(self.json["status"]["nodeName"].as_str())
    }

    /// Whether this object is deleted with `owner`. Kubernetes follows owner references, and Karpenter deletes a
    /// NodeClaim with the NodePool that its label names.
    pub(super) fn goes_with(&self, owner: &Self) -> bool {
        each(&self.json, "/metadata/ownerReferences").any(|it| it["uid"] == owner.uid())
            || (self.kind == NODE_CLAIM
                && owner.kind == NODE_POOL
                && self.label("karpenter.sh/nodepool") == Some(owner.name()))
    }

    /// Whether the object is of a kind that can have a load balancer.
    pub(super) fn can_have_balancer(&self) -> bool {
        [INGRESS, GATEWAY].contains(&self.kind) || (self.kind == SERVICE && self.json["spec"]["type"] == "LoadBalancer")
    }

    /// Whether the object is a TargetGroupBinding that the controller made, and so deletes with an Ingress or a
    /// Service.
    pub(super) fn is_generated_binding(&self) -> bool {
        let mut labels = self.json["metadata"]["labels"].as_object().into_iter().flatten();
        self.kind == TARGET_BINDING && labels.any(|(key, _)| key.contains(".k8s.aws") && key.contains("/stack"))
    }

    /// The host names of the object's load balancers, in lower case.
    pub(super) fn addresses(&self) -> impl Iterator<Item = String> {
        let of_balancer = each(&self.json, "/status/loadBalancer/ingress").map(|it| text(it, "/hostname"));
        let all = of_balancer.chain(each(&self.json, "/status/addresses").map(|it| text(it, "/value")));
        all.filter(|it| !it.is_empty()).map(str::to_lowercase)
    }

    /// The names that a controller gives this object in its load balancer's tags. Ingresses that share a load balancer
    /// are named by their group.
    pub(super) fn names_in_tags(&self) -> impl Iterator<Item = String> {
        let annotated = self.json["metadata"]["annotations"]["alb.ingress.kubernetes.io/group.name"].as_str();
        let groups = self.finalizers().filter_map(|it| it.strip_prefix("group.ingress.k8s.aws/")).chain(annotated);
        groups.map(str::to_owned).chain([self.path()])
    }

    /// Whether this route is attached to that Gateway.
    pub(super) fn is_route_of(&self, gateway: &Self) -> bool {
        each(&self.json, "/spec/parentRefs").any(|parent| {
            parent["name"] == gateway.name()
                && parent["namespace"].as_str().or(self.namespace()) == gateway.namespace()
                && parent["kind"].as_str().is_none_or(|kind| kind == "Gateway")
        })
    }

    /// Whether this disruption budget's selector matches that pod.
    pub(super) fn selects(&self, pod: &Self) -> bool {
        let selector = &self.json["spec"]["selector"];
        let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
        let is_met = |rule: &Value| {
            let label = pod.label(text(rule, "/key"));
            let is_listed = each(rule, "/values").any(|value| value.as_str() == label);
            match text(rule, "/operator") {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => label.is_some(),
                _ => label.is_none(),
            }
        };
        selector.is_object()
            && self.namespace() == pod.namespace()
            && labels.all(|(key, value)| pod.label(key) == value.as_str())
            && each(selector, "/matchExpressions").all(is_met)
    }

    /// The object without the fields that the server has added, so that `kubectl apply` accepts it.
    pub(super) fn manifest(&self) -> Value {
        let mut manifest = self.json.clone();
        manifest.as_object_mut().map(|it| it.remove("status"));
        let is_authored =
            |key: &String, _: &mut Value| ["name", "namespace", "labels", "annotations"].contains(&key.as_str());
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            metadata.retain(is_authored);
        }
        if let Some(spec) = manifest.get_mut("spec").and_then(Value::as_object_mut).filter(|_| self.kind == SERVICE) {
            // The cluster assigned these addresses to the Service, and may have given them to another Service since.
            spec.retain(|key, _| !key.starts_with("clusterIP"));
        }
        manifest
    }

    pub(super) fn item(&self, status: Status, code: &str, reason: impl Into<String>) -> Item {
        Item::new(Kind::KubernetesObject, &self.path(), text(&self.json, "/kind"), status, code, reason)
    }
}

/// The point at which a watch must begin in order to continue from a listing.
#[derive(Clone, Debug, Default)]
pub struct ListingVersion {
    /// The API version, such as `karpenter.sh/v1`. The other versions of a group need not have the kind.
    pub api: String,
    pub resource: String,
}
