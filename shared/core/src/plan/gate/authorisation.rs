//! Whether a deletion failed because its caller was denied a right, which is a veto. The answer is read from the text
//! of the failure's reason. A match can only ever stop a change, so the phrases are chosen to match too much rather
//! than too little.

use crate::model::resource_type::{NODEGROUP, STACK};
use crate::model::{Nodegroup, StackResource};
use crate::plan::reasons::Veto;
use crate::tree::Tree;

const DENIAL_PHRASES: [&str; 13] = [
    "notauthori",
    "unauthori",
    "accessdenied",
    "accessisdenied",
    "permissiondenied",
    "explicitdeny",
    "authfailure",
    "forbidden",
    "nothavepermission",
    "statuscode:403",
    "statuscode:401",
    "cannotbeassumed",
    "invalidcredentials",
];

/// The veto on a stack whose deletion was denied the right to delete one of its resources.
pub(super) fn denial(tree: &Tree<'_>) -> Option<Veto> {
    // A nested stack only repeats the reason of a resource inside it, so that resource is named in preference.
    let denied =
        tree.members().filter(|(_, it)| it.has_failed() && was_denied(it)).min_by_key(|(_, it)| it.kind == STACK);
    let Some((stack, resource)) = denied else {
        return mentions_denial(without_logical_ids(&tree.root().reason))
            .then(|| Veto::NotAuthorised { resource: "it".into() });
    };
    let is_from_handler = resource.kind.starts_with("Custom::") && resource.reason.contains("from custom resource");
    let role = resource.reason.split(":assumed-role/").nth(1).and_then(|rest| rest.split('/').next());
    Some(match (role.filter(|_| is_from_handler), resource.logical_id.clone()) {
        (Some(role), resource) => Veto::OwnRoleDenied { stack: stack.id.clone(), resource, role: role.into() },
        (None, resource) => Veto::NotAuthorised { resource },
    })
}

pub(super) fn nodegroup_was_denied(nodegroup: &Nodegroup) -> bool {
    nodegroup.failed_to_delete() && nodegroup.issues.iter().any(|issue| is_denial(issue))
}

fn was_denied(resource: &StackResource) -> bool {
    match resource.kind.as_str() {
        STACK => mentions_denial(without_logical_ids(&resource.reason)),
        // CloudFormation quotes EKS's health issues in its reason, as `Code: …` or as `Code=…`.
        NODEGROUP => {
            let reason = resource.reason.replace("{Code: ", "\0").replace("Issue(Code=", "\0");
            let mut parts = reason.split('\0');
            parts.next().is_some_and(mentions_denial) || parts.any(is_denial)
        }
        _other => mentions_denial(&resource.reason),
    }
}

/// The health issue `AccessDenied` usually means that nodes cannot join their cluster. It counts as a denial only if it
/// names an action.
fn is_denial(health_issue: &str) -> bool {
    health_issue
        .strip_prefix("AccessDenied")
        .map_or_else(|| mentions_denial(health_issue), |message| message.contains("to perform"))
}

/// A stack's reason ends in a list of logical ids, which may contain any word and so must not be searched.
fn without_logical_ids(reason: &str) -> &str {
    reason.split("failed to delete: [").next().unwrap_or(reason)
}

fn mentions_denial(reason: &str) -> bool {
    let squeezed = reason.to_lowercase().replace(' ', "");
    DENIAL_PHRASES.iter().any(|sign| squeezed.contains(sign))
}
