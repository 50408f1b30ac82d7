//! The only code that can make a [`Change`], without which nothing in a cluster is changed.
//!
//! The gate opens only with a permit for this very cluster, and only if there is no veto anywhere in it. A half-drained
//! cluster does not work, so a veto on any part stops the whole drain.

use std::collections::BTreeMap;

use janitor_core::model::KEEP_TAG;
use janitor_core::report::{Item, Status};
use janitor_core::text::NextStep;

use super::aws_view::AwsView;
use super::controller::is_clearable;
use super::fence;
use super::objects::*;
use super::permit::Permit;
use super::pools::needed_pools;
use super::view::ClusterView;

/// Permission for one change to a cluster. The call must be conditional on the object's uid and version, so that it
/// misses an object which has been replaced or marked as kept since.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    object: Object,
    verb: Verb,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    Create,
    Delete,
    /// Takes finalizers off the object, and leaves it these.
    Strip(Vec<String>),
}

impl Change {
    pub fn object(&self) -> &Object {
        &self.object
    }

    pub fn verb(&self) -> &Verb {
        &self.verb
    }

    /// The change that deletes a part of the fence. It needs no permit, because giving a cluster back is safe whatever
    /// its vetoes.
    pub(super) fn lifting(part: Object) -> Option<Self> {
        ([POLICY, POLICY_BINDING].contains(&part.kind) && part.name() == fence::NAME)
            .then_some(Self { object: part, verb: Verb::Delete })
    }
}

/// All that forbids the drain: the vetoes that AWS shows, and every keep mark in the cluster.
pub(super) fn vetoes(view: &ClusterView, aws: &AwsView) -> Vec<Item> {
    let marked = view.objects.iter().filter(|object| object.says_keep()).map(|object| Item {
        next: Some(NextStep::new("Only its owner should take that off", None)),
        ..object.item(Status::Kept, "veto", format!("it is marked {KEEP_TAG}"))
    });
    aws.vetoes.iter().cloned().chain(marked).collect()
}

pub(super) struct Gate<'a> {
    view: &'a ClusterView,
    aws: &'a AwsView,
    needed_pools: BTreeMap<&'a str, String>,
    controller_is_dead: bool,
}

impl<'a> Gate<'a> {
    pub fn open(permit: &Permit, view: &'a ClusterView, aws: &'a AwsView, controller_is_dead: bool) -> Option<Self> {
        let (address, cluster) = aws.cluster.as_ref()?;
        let is_open = permit.is_for(address, cluster) && vetoes(view, aws).is_empty();
        is_open.then(|| Self { view, aws, needed_pools: needed_pools(view), controller_is_dead })
    }

    pub fn fence(&self) -> Vec<Change> {
        let is_missing = |part: &Object| {
            self.view.versions.contains_key(&part.kind) && self.view.of(part.kind.clone()).next().is_none()
        };
        let parts = self.aws.cluster.iter().flat_map(|(address, _)| fence::parts(address));
        parts.filter(is_missing).map(|object| Change { object, verb: Verb::Create }).collect()
    }

    /// Allows deleting an object that has load balancers, or a NodePool. NodePools go only after every load balancer,
    /// since the controller may run on their nodes.
    pub fn delete(&self, object: &Object) -> Option<Change> {
        let is_spare_pool = object.kind == NODE_POOL
            && !object.is_built_in()
            && !self.needed_pools.contains_key(object.uid())
            && self.view.with_balancers().next().is_none();
        let may = !object.is_ending() && (is_spare_pool || self.has_no_veto_in_aws(object));
        may.then(|| Change { object: object.clone(), verb: Verb::Delete })
    }

    pub fn strip(&self, object: &Object) -> Option<Change> {
        let (stripped, left): (Vec<_>, Vec<_>) =
            object.finalizers().map(str::to_owned).partition(|it| is_clearable(it));
        let is_due = if object.kind == TARGET_BINDING {
            // The controller would have deleted a binding that it made. Any other binding is stripped only once its
            // owner has deleted it.
            object.is_ending() || (object.is_generated_binding() && self.view.with_balancers().next().is_none())
        } else {
            object.is_ending() && self.has_no_veto_in_aws(object)
        };
        let may = is_due && !stripped.is_empty() && self.controller_is_dead;
        may.then(|| Change { object: object.clone(), verb: Verb::Strip(left) })
    }

    /// Allows deleting the dead controller's own webhook, and only after that webhook has been seen to reject a change.
    pub fn delete_webhook(&self, configuration: &Object, error: &str) -> Option<Change> {
        let may = self.controller_is_dead && is_controllers_dead_webhook(self.view, configuration, error);
        may.then(|| Change { object: configuration.clone(), verb: Verb::Delete })
    }

    /// Whether the object can have load balancers, and all those that it has were just found to have no veto.
    fn has_no_veto_in_aws(&self, object: &Object) -> bool {
        let are_clear = |names: &Vec<String>| names.iter().all(|name| self.aws.clear_balancers.contains(name));
        object.can_have_balancer() && self.aws.balancers_of.get(object.uid()).is_some_and(are_clear)
    }
}

/// Whether `error` came from this configuration, and all of its webhooks are the controller's and have no pod.
pub(super) fn is_controllers_dead_webhook(view: &ClusterView, configuration: &Object, error: &str) -> bool {
    let is_controllers = each(&configuration.json, "/webhooks")
        .all(|hook| [".elbv2.k8s.aws", ".aga.k8s.aws"].iter().any(|end| text(hook, "/name").ends_with(end)));
    let has_rejected = view.dead_hooks(configuration).iter().any(|name| error.contains(&format!("\"{name}\"")));
    is_controllers && has_rejected && !configuration.is_ending()
}
