//! What the plan and its gate delete and strip, each beside its near misses.

use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::model::Cluster;
use janitor_core::report::Status;
use serde_json::{Value, json};

use super::aws_view::AwsView;
use super::gate::Verb;
use super::objects::*;
use super::permit::{ClusterAddress, Grounds, Permit};
use super::plan::{Memory, Plan, plan};
use super::view::ClusterView;

const OF_INGRESS: &str = "ingress.k8s.aws/resources";
const CONTROLLER: &str = "aws-load-balancer-controller";

/// A cluster that has its permit, needs no fence, and has lost its load balancer controller.
struct Scene {
    permit: Option<Permit>,
    view: ClusterView,
    aws: AwsView,
    memory: Memory,
}

fn scene() -> Scene {
    let (address, cluster) = (ClusterAddress::default(), Cluster::default());
    let permit = Grounds::of_persons_word(true, None).unwrap().permit(&address, &cluster, None);
    let aws = AwsView { cluster: Some((address, cluster)), ..AwsView::default() };
    Scene { permit, view: ClusterView::default(), aws, memory: Memory::default() }
}

impl Scene {
    /// The object's uid is its name. It has a load balancer of that name, with no veto.
    fn with(mut self, kind: ObjectKind, name: &str, fields: &[(&str, Value)]) -> Self {
        let mut json = json!({"kind": kind.plural, "metadata": {"name": name, "uid": name, "namespace": "web"}});
        json["spec"]["type"] = json!((kind == SERVICE).then_some("LoadBalancer"));
        for (path, value) in fields {
            *path.split(' ').fold(&mut json, |it, key| &mut it[key]) = value.clone();
        }
        self.aws.balancers_of.insert(name.into(), vec![name.into()]);
        self.aws.clear_balancers.insert(name.into());
        self.view.objects.push(Object { kind, json });
        self
    }

    fn ending(self, kind: ObjectKind, name: &str, finalizers: &[&str]) -> Self {
        let fields = [("metadata deletionTimestamp", json!("now")), ("metadata finalizers", json!(finalizers))];
        self.with(kind, name, &fields)
    }

    fn with_controller(self, ready: u32, version: &str) -> Self {
        let containers = json!([{"image": format!("public.ecr.aws/eks/{CONTROLLER}:{version}")}]);
        let fields = [("status readyReplicas", json!(ready)), ("spec template spec containers", containers)];
        self.with(DEPLOYMENT, "controller", &fields)
    }

    /// The pool has one node, which has the pool's name.
    fn with_pool(self, name: &str) -> Self {
        let claim = [("metadata labels", json!({"karpenter.sh/nodepool": name})), ("status nodeName", json!(name))];
        self.with(NODE_POOL, name, &[]).with(NODE_CLAIM, &format!("{name}-claim"), &claim)
    }

    fn and(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn plan_after(mut self, seconds: i64) -> Plan {
        let now = Time::default() + TimeDelta::seconds(seconds);
        [Time::default(), now].into_iter().for_each(|time| self.memory.note(&self.view, &self.aws, time));
        plan(self.permit.as_ref(), &self.view, &self.aws, &self.memory, now)
    }

    fn changes(self) -> String {
        let word = |verb: &Verb| match verb {
            Verb::Strip(left) => format!("strip{}", left.iter().map(|it| format!(" but {it}")).join("")),
            other => format!("{other:?}").to_lowercase(),
        };
        self.plan_after(60).changes.iter().map(|it| format!("{} {}", word(it.verb()), it.object().name())).join(", ")
    }
}

#[test]
fn a_permit_opens_the_gate_for_its_own_cluster_only() {
    let others: [fn(&mut Scene); 6] = [
        |it| it.permit = None,
        |it| it.aws.cluster = None,
        |it| it.aws.cluster.as_mut().unwrap().0.name = "other".into(),
        |it| it.aws.cluster.as_mut().unwrap().0.region = "other".into(),
        |it| it.aws.cluster.as_mut().unwrap().0.account = "other".into(),
        |it| it.aws.cluster.as_mut().unwrap().1.created_at = Some(Time::default()),
    ];
    assert_eq!(scene().with(INGRESS, "a", &[]).changes(), "delete a");
    for change in others {
        assert_eq!(scene().with(INGRESS, "a", &[]).and(change).changes(), "");
    }
}

#[test]
fn objects_with_balancers_go_first_then_pools_and_nothing_else_ever() {
    let others = || {
        let scene = scene().with(NODE_POOL, "pool", &[]).with(NAMESPACE, "web", &[]).with(DEPLOYMENT, "app", &[]);
        scene.with(TARGET_BINDING, "own", &[]).with(SERVICE, "inner", &[("spec type", json!("ClusterIP"))])
    };
    assert_eq!(
        others().with(INGRESS, "a", &[]).with(SERVICE, "b", &[]).with(GATEWAY, "c", &[]).changes(),
        "delete a, delete b, delete c"
    );
    assert_eq!(others().ending(INGRESS, "a", &["example.com/other"]).changes(), "");
    assert_eq!(others().changes(), "delete pool");
    let lingering = others().and(|it| {
        it.memory.balancers.insert("a".into(), false);
        it.aws.balancers_in_vpc.insert("a".into());
    });
    assert_eq!(lingering.changes(), "", "AWS still lists a balancer");
    let built_in = [("metadata labels", json!({"app.kubernetes.io/managed-by": "eks"}))];
    assert_eq!(scene().with(NODE_POOL, "system", &built_in).changes(), "");
}

#[test]
fn nothing_is_deleted_before_the_fence_is_whole_where_there_can_be_one() {
    let versions = || [POLICY, POLICY_BINDING].map(|kind| (kind, Default::default())).into();
    let unfenced = || scene().with(INGRESS, "a", &[]).and(|it| it.view.versions = versions());
    assert_eq!(unfenced().changes(), "create eks-janitor-drain, create eks-janitor-drain");
    assert_eq!(unfenced().with(POLICY, "eks-janitor-drain", &[]).changes(), "create eks-janitor-drain");
    let comes_back = |it: &mut Scene| _ = it.memory.deletions.insert("ingresses web/a".into(), 3);
    assert_eq!(scene().with(INGRESS, "a", &[]).and(comes_back).changes(), "");
}

#[test]
fn a_veto_anywhere_refuses_every_change() {
    let marks = [
        ("metadata annotations", json!({"eks-janitor/keep": ""})),
        ("metadata labels", json!({"EKS-Janitor/Keep": "false"})),
    ];
    let busy = || scene().with(INGRESS, "a", &[]).ending(INGRESS, "b", &[OF_INGRESS]).with_pool("pool");
    assert_eq!(busy().changes(), "delete a, strip b");
    for (kind, mark) in
        [INGRESS, SERVICE, GATEWAY, NAMESPACE, NODE, NODE_POOL, NODE_CLAIM].into_iter().cartesian_product(marks)
    {
        let plan = busy().with(kind, "marked", &[mark]).plan_after(60);
        assert!(plan.is_vetoed && plan.changes.is_empty() && plan.items[0].id == "web/marked", "{plan:?}");
    }
    let in_aws = |it: &mut Scene| it.aws.vetoes.push(it.view.objects[0].item(Status::Kept, "veto", ""));
    assert_eq!(busy().and(in_aws).changes(), "");
}

#[test]
fn an_object_stays_until_the_vetoes_of_its_balancers_have_been_read() {
    assert_eq!(scene().with(INGRESS, "a", &[]).and(|it| it.aws.clear_balancers.clear()).changes(), "");
    assert_eq!(scene().with(INGRESS, "a", &[]).and(|it| it.aws.balancers_of.clear()).changes(), "");
}

#[test]
fn a_pool_stays_if_it_runs_the_only_pods_of_something_that_the_destroy_needs() {
    let service = json!({"namespace": "web", "name": "engine"});
    let served_from = |nodes: &[&str]| {
        let nodes = nodes.iter().map(ToString::to_string).collect();
        scene().with_pool("a").with_pool("b").and(|it| _ = it.view.served_from.insert("web/engine".into(), nodes))
    };
    let hook = |operation, policy| {
        let hook = json!({"clientConfig": {"service": service}, "rules": [{"operations": [operation]}], "failurePolicy": policy});
        [("webhooks", json!([hook]))]
    };
    for (nodes, operation, policy, expected) in [
        (&["a"][..], "DELETE", "Fail", "delete b"),
        (&["b"], "*", "Fail", "delete a"),
        (&["a", "b"], "DELETE", "Fail", "delete b"),
        (&["a", "of-a-nodegroup"], "DELETE", "Fail", "delete a, delete b"),
        (&["a"], "CREATE", "Fail", "delete a, delete b"),
        (&["a"], "DELETE", "Ignore", "delete a, delete b"),
    ] {
        assert_eq!(served_from(nodes).with(VALIDATING_WEBHOOK, "w", &hook(operation, policy)).changes(), expected);
    }
    assert_eq!(served_from(&["a"]).with(API_SERVICE, "metrics", &[("spec service", service)]).changes(), "delete b");

    let with_controller =
        || scene().with_pool("a").with_controller(1, "v3.0.0").with(POD, CONTROLLER, &[("spec nodeName", json!("a"))]);
    assert_eq!(with_controller().changes(), "delete a");
    let finalizer = [("metadata finalizers", json!(["elbv2.k8s.aws/resources"]))];
    assert_eq!(with_controller().with(TARGET_BINDING, "terraforms", &finalizer).plan_after(0).needed_pools, ["a"]);
}

#[test]
fn only_the_dead_balancer_controllers_finalizers_are_stripped() {
    for finalizer in [OF_INGRESS, "group.ingress.k8s.aws/shared", "service.k8s.aws/resources", "gateway.k8s.aws/nlb"] {
        assert_eq!(
            scene().ending(INGRESS, "a", &[finalizer, "example.com/data"]).changes(),
            "strip but example.com/data a"
        );
    }
    for finalizer in [
        "aga.k8s.aws/resources",
        "service.kubernetes.io/load-balancer-cleanup",
        "ingress.k8s.aws/other",
        "x.ingress.k8s.aws/resources",
    ] {
        assert_eq!(scene().ending(INGRESS, "a", &[finalizer]).changes(), "");
    }
    for kind in [NODE_CLAIM, NODE_POOL, NAMESPACE] {
        assert_eq!(scene().ending(kind, "a", &[OF_INGRESS, "karpenter.sh/termination"]).changes(), "");
    }
}

#[test]
fn a_controller_that_is_ready_or_starting_is_not_dead() {
    let stranded = || scene().ending(INGRESS, "a", &[OF_INGRESS]);
    assert_eq!(stranded().with_controller(0, "v3.0.0").changes(), "strip a");
    assert_eq!(stranded().with_controller(1, "v3.0.0").changes(), "");
    assert!(stranded().plan_after(5).changes.is_empty(), "a controller under another name may be at work");
    let pod = [("spec nodeName", json!("node")), ("metadata creationTimestamp", json!(Time::default()))];
    let starting = || stranded().with_controller(0, "v3.0.0").with(POD, CONTROLLER, &pod);
    assert_eq!([299, 300].map(|seconds| starting().plan_after(seconds).changes.len()), [0, 1]);
}

#[test]
fn a_gateways_routes_are_named_at_once_if_the_controller_is_too_old_to_finish_it() {
    for (version, gateway, is_held) in [("v2.17.1", "g", true), ("v3.0.0", "g", false), ("v2.17.1", "other", false)] {
        let route = [("spec parentRefs", json!([{"name": gateway}]))];
        let scene = scene().with_controller(1, version).ending(GATEWAY, "g", &["gateway.k8s.aws/alb"]);
        let plan = scene.with(ROUTES[0].clone(), "route", &route).plan_after(0);
        assert_eq!([!plan.blocking_routes.is_empty(), !plan.has(Status::Waiting)], [is_held; 2], "{plan:?}");
    }
}

#[test]
fn a_binding_is_stripped_if_it_is_ending_or_the_controller_made_it() {
    let finalizer = || ("metadata finalizers", json!(["elbv2.k8s.aws/resources"]));
    let label = || ("metadata labels", json!({"ingress.k8s.aws/stack-name": "a"}));
    let generated = || scene().with(TARGET_BINDING, "t", &[finalizer(), label()]);
    assert_eq!(generated().changes(), "strip t");
    assert_eq!(generated().ending(INGRESS, "a", &["example.com/other"]).changes(), "");
    assert_eq!(scene().with(TARGET_BINDING, "t", &[finalizer()]).changes(), "");
    assert_eq!(scene().ending(TARGET_BINDING, "t", &["elbv2.k8s.aws/resources"]).changes(), "strip t");
}

#[test]
fn a_webhook_goes_only_if_it_is_the_dead_controllers_own_and_has_refused() {
    const OWN: &str = "vingress.elbv2.k8s.aws";
    let with_hooks = |names: &[&str], rejecter: &str| {
        let service = json!({"namespace": "kube-system", "name": "hooks"});
        let hooks = names.iter().map(|name| json!({"name": name, "clientConfig": {"service": service}})).collect();
        let scene = scene().ending(INGRESS, "a", &[OF_INGRESS]).with(VALIDATING_WEBHOOK, "w", &[("webhooks", hooks)]);
        scene
            .and(|it| _ = it.memory.failed_changes.insert("a".into(), format!("failed calling webhook \"{rejecter}\"")))
    };
    let has_pod = |it: &mut Scene| _ = it.view.served_from.insert("kube-system/hooks".into(), vec!["node".into()]);
    assert_eq!(with_hooks(&[OWN], OWN).changes(), "delete w");
    assert_eq!(with_hooks(&[OWN], OWN).and(|it| it.memory.failed_changes.clear()).changes(), "strip a");
    assert_eq!(with_hooks(&[OWN], OWN).and(has_pod).changes(), "");
    assert_eq!(with_hooks(&[OWN], OWN).with_controller(1, "v3.0.0").changes(), "");
    assert_eq!(with_hooks(&[OWN], "validate.kyverno.svc").changes(), "");
    assert_eq!(with_hooks(&["validate.kyverno.svc"], "validate.kyverno.svc").changes(), "");
    assert_eq!(with_hooks(&[OWN, "validate.kyverno.svc"], OWN).changes(), "");
}
