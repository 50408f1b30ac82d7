//! The AWS Load Balancer Controller: its finalizers, and whether it is running to take them off.

use chrono::TimeDelta;
use janitor_core::Time;
use serde_json::Value;

use super::objects::*;
use super::view::ClusterView;

/// A controller that has no scheduled pod counts as dead after this long. So does one that cannot be found under any of
/// the usual names.
pub(super) const DEAD_WITHOUT_POD_AFTER: TimeDelta = TimeDelta::seconds(10);
/// A controller's pod that is starting has this long to become ready.
const DEAD_WITH_POD_AFTER: TimeDelta = TimeDelta::minutes(5);

/// The finalizers that a drain may take off, because the janitor removes what they protect once the cluster is gone.
/// Any other finalizer may protect data.
const CLEARABLE: [&str; 5] = [
    "ingress.k8s.aws/resources",
    "service.k8s.aws/resources",
    "gateway.k8s.aws/alb",
    "gateway.k8s.aws/nlb",
    "elbv2.k8s.aws/resources",
];

pub(super) fn is_clearable(finalizer: &str) -> bool {
    CLEARABLE.contains(&finalizer) || finalizer.starts_with("group.ingress.k8s.aws/")
}

/// Whether only the controller would take this finalizer off.
pub(super) fn is_its_finalizer(finalizer: &str) -> bool {
    is_clearable(finalizer) || ["gateway.k8s.aws/", "aga.k8s.aws/"].iter().any(|it| finalizer.starts_with(it))
}

/// Whether a Deployment or a pod is the controller. Its chart can be installed under any name, so a match in the name,
/// the label or the image is enough.
pub(super) fn is_controllers_workload(json: &Value) -> bool {
    let names = ["/metadata/name", "/metadata/labels/app.kubernetes.io~1name"].map(|pointer| text(json, pointer));
    let mut signs = images_of(json).chain(names);
    signs.any(|sign| sign.contains("aws-load-balancer-controller") || sign.contains("alb-ingress-controller"))
}

fn images_of(json: &Value) -> impl Iterator<Item = &str> {
    let containers = each(json, "/spec/template/spec/containers").chain(each(json, "/spec/containers"));
    containers.map(|container| text(container, "/image"))
}

#[derive(Clone, Copy)]
pub(super) struct Controller<'a>(pub &'a ClusterView);

impl<'a> Controller<'a> {
    pub fn deployment(self) -> Option<&'a Object> {
        self.0.of(DEPLOYMENT).find(|it| is_controllers_workload(&it.json))
    }

    pub fn is_ready(self) -> bool {
        let mut deployments = self.0.of(DEPLOYMENT).filter(|it| is_controllers_workload(&it.json));
        deployments.any(|it| it.json["status"]["readyReplicas"].as_u64() > Some(0))
    }

    /// The controller's pods that have a node and have not ended.
    pub fn scheduled_pods(self) -> impl Iterator<Item = &'a Object> {
        self.0.of(POD).filter(|pod| is_controllers_workload(&pod.json) && is_scheduled(pod))
    }

    /// Whether the controller has no ready pod, and none that could still be starting.
    pub fn looks_dead(self, now: Time) -> bool {
        let has_had_time = |pod: &Object| last_change_of(pod).is_some_and(|time| now >= time + DEAD_WITH_POD_AFTER);
        !self.is_ready() && self.scheduled_pods().all(has_had_time)
    }

    /// Before version 3.0 the controller will not finish deleting a Gateway that has routes. Returns `None` if the
    /// image does not show the version.
    pub fn finishes_gateways_with_routes(self) -> Option<bool> {
        let major = |image: &str| {
            image.split('@').next()?.rsplit_once(':')?.1.trim_start_matches('v').split_once('.')?.0.parse().ok()
        };
        let its_own = images_of(&self.deployment()?.json).max_by_key(|image| image.contains("controller"))?;
        major(its_own).map(|major: u32| major >= 3)
    }
}

pub(super) fn is_scheduled(pod: &Object) -> bool {
    pod.node().is_some() && !pod.is_ending() && !["Succeeded", "Failed"].contains(&text(&pod.json, "/status/phase"))
}

/// When a pod was created, or last stopped being ready.
fn last_change_of(pod: &Object) -> Option<Time> {
    let ready = each(&pod.json, "/status/conditions").filter(|condition| condition["type"] == "Ready");
    let times = ready.map(|it| text(it, "/lastTransitionTime")).chain([text(&pod.json, "/metadata/creationTimestamp")]);
    times.filter_map(|time| time.parse().ok()).max()
}

/// For how long a drain has seen the controller not working.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outage {
    unready_since: Option<Time>,
    looks_dead_since: Option<Time>,
}

impl Outage {
    pub fn note(&mut self, controller: Controller<'_>, now: Time) {
        self.unready_since = (!controller.is_ready()).then(|| self.unready_since.unwrap_or(now));
        self.looks_dead_since = controller.looks_dead(now).then(|| self.looks_dead_since.unwrap_or(now));
    }

    pub fn shows_it_dead(self, now: Time) -> bool {
        self.looks_dead_since.is_some_and(|since| now >= since + DEAD_WITHOUT_POD_AFTER)
            || self.unready_since.is_some_and(|since| now >= since + DEAD_WITH_POD_AFTER)
    }
}
