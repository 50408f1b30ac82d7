//! What a drain does next: a pure function of one read of the cluster and of what the run remembers.
//!
//! The order is the fence, the objects that have load balancers, and then the nodes. Each step follows from what still
//! exists, so a drain that was interrupted anywhere is finished by the next one.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::plan::Kind;
use janitor_core::report::{Item, Status};
use janitor_core::text::NextStep;

use super::aws_view::AwsView;
use super::controller::{Controller, DEAD_WITHOUT_POD_AFTER, Outage, is_clearable};
use super::gate::{Change, Gate, is_controllers_dead_webhook, vetoes};
use super::hangs::waiting_for_finalizers;
use super::journal::DRAINED;
use super::objects::*;
use super::permit::Permit;
use super::pools::needed_pools;
use super::view::ClusterView;

/// Without a fence, something may put an object back each time it is deleted. The drain gives up on the object after
/// this many deletions.
const MAX_DELETIONS: u32 = 3;
/// A controller of unknown version has this long to show that it finishes deleting a Gateway that has routes.
const GATEWAY_GOES_WITHIN: TimeDelta = TimeDelta::minutes(2);

#[derive(Clone, Debug, Default)]
pub(super) struct Memory {
    pub outage: Outage,
    /// When this run first saw each object being deleted, by uid.
    pub ending_since: BTreeMap<String, Time>,
    /// How often each object has been deleted, by title.
    pub deletions: BTreeMap<String, u32>,
    /// The error with which the cluster rejected the last change to an object, by uid.
    pub failed_changes: BTreeMap<String, String>,
    /// The load balancers of the objects that were deleted, by name, each with whether its object's finalizer was
    /// stripped.
    pub balancers: BTreeMap<String, bool>,
}

impl Memory {
    pub fn note(&mut self, view: &ClusterView, aws: &AwsView, now: Time) {
        self.outage.note(Controller(view), now);
        let ending = view.objects.iter().filter(|object| object.is_ending()).map(Object::uid);
        self.ending_since = ending.map(|uid| (uid.into(), *self.ending_since.get(uid).unwrap_or(&now))).collect();
        for object in view.with_balancers().filter(|object| object.is_ending()) {
            self.note_balancers(object, aws, false);
        }
    }

    pub fn note_balancers(&mut self, object: &Object, aws: &AwsView, is_orphaned: bool) {
        for name in aws.balancers_of.get(object.uid()).into_iter().flatten() {
            *self.balancers.entry(name.clone()).or_default() |= is_orphaned;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// A veto forbids the whole drain. The items are then the vetoes.
    pub is_vetoed: bool,
    /// The changes to make now.
    pub changes: Vec<Change>,
    /// All that is left: what is to be deleted now or later, what is waited for, and what stays.
    pub items: Vec<Item>,
    /// The objects that are waited for.
    pub awaited: Vec<Object>,
    /// The load balancers that no controller will delete.
    pub orphans: Vec<String>,
    /// The NodePools that stay because the destroy needs them.
    pub needed_pools: Vec<String>,
    /// The routes that stop an old controller from finishing the deletion of their Gateway.
    pub blocking_routes: Vec<Object>,
}

impl Plan {
    pub fn has(&self, status: Status) -> bool {
        self.items.iter().any(|item| item.status == status)
    }
}

/// With no permit, the plan only shows what a drain would do.
pub(super) fn plan(permit: Option<&Permit>, view: &ClusterView, aws: &AwsView, memory: &Memory, now: Time) -> Plan {
    let vetoes = vetoes(view, aws);
    if !vetoes.is_empty() {
        return Plan { is_vetoed: true, items: vetoes, ..Plan::default() };
    }
    let gate = permit.and_then(|permit| Gate::open(permit, view, aws, memory.outage.shows_it_dead(now)));
    let mut planner = Planner { view, aws, memory, now, gate: gate.as_ref(), plan: Plan::default() };
    for object in view.with_balancers() {
        planner.drain(object, true);
    }
    for binding in view.of(TARGET_BINDING) {
        planner.plan_binding(binding);
    }
    planner.balancers_without_object();
    planner.plan_nodes();
    let mut plan = planner.plan;
    if let Some(fence) = gate.map(|gate| gate.fence()).filter(|fence| !fence.is_empty()) {
        plan.changes = fence;
    }
    plan
}

struct Planner<'a> {
    view: &'a ClusterView,
    aws: &'a AwsView,
    memory: &'a Memory,
    now: Time,
    gate: Option<&'a Gate<'a>>,
    plan: Plan,
}

impl Planner<'_> {
    /// Plans the deletion of an object that has load balancers, or of a NodePool.
    fn drain(&mut self, object: &Object, is_its_turn: bool) {
        let is_held_by_routes = self.is_held_by_routes(object);
        if let Some(error) = self.memory.failed_changes.get(object.uid()) {
            self.after_failed_change(object, error);
        } else if object.is_ending() && is_held_by_routes {
            let reason = "its controller will not finish it while it has routes";
            self.plan.items.push(Item { follows: true, ..object.item(Status::Kept, "has-routes", reason) });
        } else if object.is_ending() {
            self.strip_or_wait(object);
        } else if self.memory.deletions.get(&object.title()).is_some_and(|times| *times >= MAX_DELETIONS) {
            let reason = "something puts it back each time that it is deleted";
            self.keep(object, "comes-back", reason.into(), "Suspend whatever deploys it");
        } else {
            let reason = match object.can_have_balancer() {
                true => "to release any load balancer that it has",
                false => "to end its nodes, once the load balancers are gone",
            };
            self.plan.items.push(object.item(Status::WouldRemove, DRAINED, reason));
            self.plan.changes.extend(self.gate.and_then(|gate| gate.delete(object)).filter(|_| is_its_turn));
        }
    }

    /// Notes the routes that the controller may wait for before it deletes a Gateway. Returns whether it is sure to
    /// wait.
    fn is_held_by_routes(&mut self, object: &Object) -> bool {
        let controller = Controller(self.view);
        let is_controllers_gateway = object.kind == GATEWAY && object.finalizers().any(is_clearable);
        let finishes = controller.finishes_gateways_with_routes();
        if !is_controllers_gateway || !controller.is_ready() || finishes == Some(true) {
            return false;
        }
        let routes = self.view.routes_of(object);
        self.plan.blocking_routes.extend(routes.iter().copied().cloned());
        !routes.is_empty() && (finishes == Some(false) || self.has_been_ending_for(object, GATEWAY_GOES_WITHIN))
    }

    fn has_been_ending_for(&self, object: &Object, time: TimeDelta) -> bool {
        self.memory.ending_since.get(object.uid()).is_some_and(|since| self.now >= *since + time)
    }

    fn plan_binding(&mut self, binding: &Object) {
        if let Some(error) = self.memory.failed_changes.get(binding.uid()) {
            self.after_failed_change(binding, error);
        } else if binding.is_ending() {
            self.strip_or_wait(binding);
        } else {
            self.plan.changes.extend(self.gate.and_then(|gate| gate.strip(binding)));
        }
    }

    /// Plans what follows a rejected change. If the controller's own webhook rejected it, that webhook is deleted once
    /// the controller is dead. Any other cause is left to a person.
    fn after_failed_change(&mut self, object: &Object, error: &str) {
        let mut webhooks = self.view.webhooks().filter(|it| !self.memory.failed_changes.contains_key(it.uid()));
        let Some(webhook) = webhooks.find(|it| is_controllers_dead_webhook(self.view, it, error)) else {
            let reason = format!("the cluster refused the change: {error}");
            return self.keep(object, "call-refused", reason, "Repair or remove what refuses it");
        };
        let change = self.gate.and_then(|gate| gate.delete_webhook(webhook, error));
        self.plan.changes.extend(change.filter(|change| !self.plan.changes.contains(change)));
        let reason = "its controller has no ready pod, and that controller's webhook refuses changes";
        self.plan.items.push(object.item(Status::Waiting, "webhook-dead", reason));
    }

    fn strip_or_wait(&mut self, object: &Object) {
        // A controller that runs under an unusual name may be working on the object, so it is given some time.
        let has_had_time = self.has_been_ending_for(object, DEAD_WITHOUT_POD_AFTER);
        self.plan.changes.extend(self.gate.and_then(|gate| gate.strip(object)).filter(|_| has_had_time));
        let mut item = waiting_for_finalizers(object, Status::Waiting);
        if !Controller(self.view).is_ready() && object.finalizers().any(is_clearable) {
            item.reason += ". That has no ready pod. Unless one starts, the drain takes the finalizer off";
        }
        self.plan.items.push(item);
        self.plan.awaited.push(object.clone());
    }

    fn balancers_without_object(&mut self) {
        let in_use: BTreeSet<_> = self.aws.balancers_of.values().flatten().collect();
        for (name, is_orphaned) in &self.memory.balancers {
            if !self.aws.balancers_in_vpc.contains(name) || in_use.contains(name) {
                continue;
            }
            if *is_orphaned {
                self.plan.orphans.push(name.clone());
            } else {
                let reason = "its object has gone, and AWS still lists it";
                self.plan.items.push(Item::new(
                    Kind::LoadBalancer,
                    name,
                    "load balancer",
                    Status::Waiting,
                    "balancer-ending",
                    reason,
                ));
            }
        }
    }

    fn plan_nodes(&mut self) {
        let has_kept_objects = self.plan.has(Status::Kept);
        let is_their_turn = self.plan.items.is_empty() && self.plan.changes.is_empty();
        let (needed, pools) = (needed_pools(self.view), self.view.of(NODE_POOL).collect_vec());
        for pool in pools.iter().filter(|pool| !pool.is_built_in()) {
            let staying = |code, reason: String| Item { follows: true, ..pool.item(Status::Kept, code, reason) };
            if let Some(what) = needed.get(pool.uid()) {
                self.plan.items.push(staying("destroy-needs-it", format!("its nodes run the only pods of {what}")));
                self.plan.needed_pools.push(pool.name().into());
            } else if has_kept_objects && !pool.is_ending() {
                self.plan.items.push(staying("serves-kept", "its nodes go only after every load balancer".into()));
            } else {
                self.drain(pool, is_their_turn);
            }
        }
        for claim in self.view.of(NODE_CLAIM) {
            let pool = pools.iter().find(|pool| claim.goes_with(pool));
            let had_pool = claim.label("karpenter.sh/nodepool").is_some()
                || each(&claim.json, "/metadata/ownerReferences").next().is_some();
            if pool.is_some_and(|pool| pool.is_built_in() || needed.contains_key(pool.uid())) {
                continue;
            }
            if claim.is_ending() || (had_pool && pool.is_none()) {
                self.plan.items.push(waiting_for_finalizers(claim, Status::Waiting));
                self.plan.awaited.push(claim.clone());
            } else if !had_pool {
                self.keep(claim, "no-pool", "it belongs to no NodePool".into(), "If its node may end, delete it");
            }
        }
    }

    fn keep(&mut self, object: &Object, code: &str, reason: String, advice: &str) {
        let item = object.item(Status::Kept, code, reason);
        self.plan.items.push(Item { next: Some(NextStep::new(advice, None)), ..item });
    }
}

/// Counts objects by kind for a line of progress, as in `2 x Ingress, 1 x Service`.
pub(super) fn tally<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    let counts = objects.into_iter().counts_by(|object| text(&object.json, "/kind")).into_iter().sorted();
    counts.map(|(kind, count)| format!("{count} x {kind}")).join(", ")
}
