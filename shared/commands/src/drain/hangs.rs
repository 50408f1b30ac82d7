//! Names what stalls a deletion inside a cluster, in the cases that no drain overrides. Nothing here changes the
//! cluster.

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::report::{Item, Status};
use janitor_core::text::{Command, NextStep, shorten};
use serde_json::Value;

use super::connection::{ClusterResult, Connection};
use super::controller::{Controller, is_clearable, is_scheduled};
use super::fence::command_to_lift;
use super::objects::*;
use super::view::ClusterView;
use crate::failure::Failure;

/// A deletion whose controller is alive counts as hanging only after this long.
const HANGS_AFTER: TimeDelta = TimeDelta::minutes(5);

/// The controller behind a finalizer, by a part of the finalizer's name. The first match counts.
const CONTROLLERS: [(&str, &str); 10] = [
    (".services.k8s.aws", "an AWS Controller for Kubernetes (ACK)"),
    ("karpenter.", "Karpenter"),
    (".k8s.aws", "the AWS Load Balancer Controller"),
    ("service.kubernetes.io/", "EKS's control plane"),
    ("eks.amazonaws.com", "EKS"),
    ("argoproj.io", "Argo CD"),
    ("fluxcd.io", "Flux"),
    ("crossplane.io", "Crossplane"),
    ("kubernetes.io/pvc-protection", "Kubernetes, until no pod uses it"),
    ("foregroundDeletion", "Kubernetes, until what it owns is gone"),
];

/// The code of an object whose finalizer only a drain would get past.
pub(super) const CONTROLLER_DEAD: &str = "controller-dead";

pub(super) fn waiting_for_finalizers(object: &Object, status: Status) -> Item {
    match finalizers_in_words(object).as_str() {
        "" => object.item(status, "ending", "it is about to go"),
        finalizers => object.item(status, "finalizer", format!("it waits for the finalizer {finalizers}")),
    }
}

fn finalizers_in_words(object: &Object) -> String {
    let named = |finalizer: &str| match CONTROLLERS.iter().find(|(part, _)| finalizer.contains(part)) {
        Some((_, controller)) => format!("{finalizer} of {controller}"),
        None => format!("{finalizer} of the controller of {}", finalizer.split('/').next().unwrap_or_default()),
    };
    object.finalizers().map(named).join(", and ")
}

/// Describes hanging objects. Its `kubectl` commands name their context, so that none can reach another cluster.
pub(super) struct Hangs<'a> {
    pub connection: &'a Connection<'a>,
    pub view: &'a ClusterView,
}

impl Hangs<'_> {
    /// The objects whose deletion hangs on a finalizer, or would. A running drain describes these in its own plan
    /// instead.
    pub fn of_finalizers(&self) -> Vec<Item> {
        let now = self.connection.context.now();
        let controller_is_dead = Controller(self.view).looks_dead(now);
        let hang = |object: &Object| {
            if controller_is_dead && object.finalizers().any(is_clearable) {
                let verb = if object.is_ending() { "waits" } else { "would wait" };
                let reason =
                    format!("it {verb} for the finalizer {}, which has no ready pod", finalizers_in_words(object));
                let next = NextStep::new("Start the controller again, and leave it until these objects are gone", None);
                return Some(Item { next: Some(next), ..object.item(Status::Kept, CONTROLLER_DEAD, reason) });
            }
            let is_overdue = object.ending_since().is_some_and(|since| now >= since + HANGS_AFTER);
            is_overdue.then(|| Item {
                next: Some(self.step_for_slow(object)),
                ..waiting_for_finalizers(object, Status::Waiting)
            })
        };
        self.view.objects.iter().filter(|object| object.kind != NAMESPACE).filter_map(hang).collect()
    }

    /// The step for an object whose controller is alive, but does not finish deleting it.
    pub fn step_for_slow(&self, object: &Object) -> NextStep {
        match Controller(self.view).deployment().filter(|_| object.finalizers().any(is_clearable)) {
            Some(controller) => {
                let logs = Command::new("kubectl logs").words([&*format!("deployment/{}", controller.name())]);
                let advice = "Its controller may have lost its IAM role or its way to AWS. To read that one's log";
                NextStep::new(advice, Some(self.in_cluster(logs, controller)))
            }
            None => NextStep::new("To see why its controller has not finished", Some(self.kubectl("describe", object))),
        }
    }

    pub fn of_routes(&self, routes: &[Object]) -> Vec<Item> {
        let reason = "before version 3.0, the load balancer controller will not finish a Gateway that has routes";
        let item = |route: &Object| route.item(Status::Kept, "holds-gateway", reason);
        routes.iter().map(|route| self.kept(item(route), route, "If the route can be deleted", "delete")).collect()
    }

    /// The fence of an earlier drain, if it is still up.
    pub fn of_fence(&self) -> Option<Item> {
        let Connection { context, cluster, .. } = self.connection;
        let reason = "an earlier drain's fence is up, and refuses new load balancers and nodes";
        let item = self.view.of(POLICY_BINDING).next()?.item(Status::Kept, "fenced", reason);
        let mut next =
            NextStep::new("If the cluster is to stay", Some(command_to_lift(&cluster.name, &context.region)));
        context.flags.complete_step(&mut next);
        Some(Item { next: Some(next), ..item })
    }

    /// The webhooks and APIServices that have no pod behind them.
    pub fn of_extensions(&self) -> Vec<Item> {
        let advice = "Start its pods again. Or, if they are gone for good";
        let webhooks = self.view.webhooks().filter_map(|configuration| {
            let reason = format!(
                "no pod answers for {}, so it refuses all that it checks",
                self.view.dead_hooks(configuration).first()?
            );
            Some(self.kept(configuration.item(Status::Kept, "webhook-dead", reason), configuration, advice, "delete"))
        });
        let reason = "it is not available, so no namespace can finish its deletion";
        let services = self
            .view
            .dead_api_services()
            .map(|it| self.kept(it.item(Status::Kept, "api-service-dead", reason), it, advice, "delete"));
        webhooks.chain(services).collect()
    }

    /// What is left in the namespaces that are being deleted. Kinds that a drain handles itself are left out.
    pub async fn of_namespaces(&self) -> Vec<Item> {
        let mut items = Vec::new();
        for namespace in self.view.of(NAMESPACE).filter(|it| it.is_ending()) {
            let stuck = |reason: String| {
                self.kept(namespace.item(Status::Kept, "namespace-stuck", reason), namespace, "To see more", "describe")
            };
            for condition in each(&namespace.json, "/status/conditions").filter(|it| it["status"] == "True") {
                let message = text(condition, "/message");
                match text(condition, "/type") {
                    "NamespaceContentRemaining" => {
                        for kind in remaining_kinds(message) {
                            items.extend(
                                self.left_in(namespace, &kind).await.unwrap_or_else(|it| {
                                    vec![stuck(format!("{kind} are left in it, and {}", it.cause))]
                                }),
                            );
                        }
                    }
                    "NamespaceFinalizersRemaining" => {}
                    _ => items.push(stuck(shorten(message, 300))),
                }
            }
            items.extend(
                namespace.finalizers().next().map(|_| stuck(waiting_for_finalizers(namespace, Status::Kept).reason)),
            );
        }
        items
    }

    async fn left_in(&self, namespace: &Object, kind: &ObjectKind) -> Result<Vec<Item>, Failure> {
        if kind.to_string() == "secrets" {
            return Err(Failure::new("the janitor reads no Secret", ""));
        }
        let has_finalizer = |it: &Value| each(it, "/metadata/finalizers").next().is_some();
        let listed = self.connection.objects(kind, Some(namespace.name()), &has_finalizer).await?;
        let objects = listed.into_iter().filter(|it| !it.can_have_balancer() && it.kind != TARGET_BINDING);
        let advice = "It blocks its namespace's deletion. That finalizer may guard data, so let its controller finish. To see why it has not";
        Ok(objects.map(|it| self.kept(waiting_for_finalizers(&it, Status::Kept), &it, advice, "describe")).collect())
    }

    /// What stops Karpenter from emptying the nodes of these NodeClaims.
    pub async fn of_evictions(&self, claims: &[&Object]) -> ClusterResult<Vec<Item>> {
        let nodes = claims.iter().filter_map(|claim| claim.node()).collect_vec();
        if nodes.is_empty() {
            return Ok(Vec::new());
        }
        let mut pods = self.connection.objects(&POD, None, &|pod| nodes.contains(&text(pod, "/spec/nodeName"))).await?;
        pods.retain(is_scheduled);
        let is_spent = |budget: &Value| budget["status"]["disruptionsAllowed"].as_u64().unwrap_or(0) == 0;
        let budgets = self.connection.objects(&DISRUPTION_BUDGET, None, &is_spent).await?;

        let is_pinned = |pod: &&Object| {
            pod.json["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].as_str().is_some_and(|it| it != "false")
        };
        let pinned = pods.iter().filter(is_pinned).map(|pod| {
            (pod, "do-not-disrupt", "it has the annotation karpenter.sh/do-not-disrupt, so its node waits".to_owned())
        });
        let holding = budgets.iter().filter_map(|budget| {
            let pod = pods.iter().find(|pod| budget.selects(pod))?;
            Some((
                budget,
                "disruption-budget",
                format!("it allows no eviction, so the node of pod {} waits", pod.name()),
            ))
        });
        let item = |(object, code, reason): (&Object, _, String)| {
            self.kept(object.item(Status::Kept, code, reason), object, "If its workload can be stopped", "delete")
        };
        Ok(pinned.chain(holding).map(item).collect())
    }

    /// The step that sets up the `kubectl` context, if any of these items has a `kubectl` command.
    pub fn step_to_reach(&self, items: &[Item]) -> Option<NextStep> {
        let mut commands = items.iter().filter_map(|item| item.next.as_ref()?.command.as_ref());
        commands.any(|command| command.starts_with("kubectl ")).then(|| {
            NextStep::new("The kubectl commands above need this first", Some(self.connection.command_to_reach()))
        })
    }

    fn kept(&self, item: Item, object: &Object, advice: &str, verb: &str) -> Item {
        Item { next: Some(NextStep::new(advice, Some(self.kubectl(verb, object)))), ..item }
    }

    fn kubectl(&self, verb: &str, object: &Object) -> Command {
        self.in_cluster(
            Command::new(&format!("kubectl {verb}")).words([&*object.kind.to_string(), object.name()]),
            object,
        )
    }

    fn in_cluster(&self, command: Command, object: &Object) -> Command {
        let command = object.namespace().iter().fold(command, |command, name| command.flag("namespace", name));
        command.flag("context", &self.connection.kubectl_context())
    }
}

/// Reads the kinds from a message such as `Some resources are remaining: dbinstances.rds.services.k8s.aws has 1
/// resource instances, pods. has 2 …`.
fn remaining_kinds(message: &str) -> Vec<ObjectKind> {
    message
        .split(' ')
        .tuple_windows()
        .filter(|(_, next)| *next == "has")
        .map(|(kind, _)| ObjectKind::parse(kind))
        .collect()
}
