//! The fence: an admission policy that stops Argo CD, Flux or any operator from putting back what a drain deletes.

use janitor_core::model::ClusterName;
use janitor_core::text::Command;
use serde_json::json;

use super::objects::{GATEWAY, INGRESS, NODE_CLAIM, NODE_POOL, Object, ObjectKind, POLICY, POLICY_BINDING, SERVICE};
use super::permit::ClusterAddress;

pub(super) const NAME: &str = "eks-janitor-drain";

/// A Service that is a LoadBalancer already may still be updated. Otherwise its finalizer could never be taken off.
const IS_ALLOWED: &str = "request.resource.resource == 'services' && \
    (object.spec.type != 'LoadBalancer' || (oldObject != null && oldObject.spec.type == 'LoadBalancer'))";

pub(crate) fn command_to_lift(cluster: &ClusterName, region: &str) -> Command {
    Command::new("eks-janitor drain").flag("cluster", cluster).flag("region", region).switch("lift")
}

/// The fence's objects, in the order in which they are created.
pub(super) fn parts(cluster: &ClusterAddress) -> [Object; 2] {
    let lift = command_to_lift(&cluster.name, &cluster.region);
    let rule = |kind: ObjectKind| {
        let operations = if kind == SERVICE { json!(["CREATE", "UPDATE"]) } else { json!(["CREATE"]) };
        json!({"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [kind.plural], "operations": operations})
    };
    let policy = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": ([INGRESS, SERVICE, GATEWAY, NODE_POOL, NODE_CLAIM].map(rule))},
        "validations": [{
            "expression": IS_ALLOWED,
            "message": format!("this cluster has been drained for its deletion. `{lift}` undoes that"),
        }],
    });
    let binding = json!({"policyName": NAME, "validationActions": ["Deny"]});
    [(POLICY, "ValidatingAdmissionPolicy", policy), (POLICY_BINDING, "ValidatingAdmissionPolicyBinding", binding)].map(|(kind, name, spec)| {
        let json = json!({"apiVersion": format!("{}/v1", kind.group), "kind": name, "metadata": {"name": NAME}, "spec": spec});
        Object { kind, json }
    })
}
