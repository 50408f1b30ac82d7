//! `drain` and `guard --drain` on a cluster in memory. The simulation tries each command against each veto, and the
//! gate's near misses are tested beside the gate.

use std::rc::Rc;

use janitor_commands::drain::KubeError;
use janitor_core::ports::Clock;
use janitor_sim::{Account, Caller, Fault, KubeCluster, Laptop, Program, Script, minutes, seconds};
use serde_json::{Value, json};

use crate::guard_learning::ARN;

/// Returns the id of the Ingress's balancer too.
fn shop() -> (Laptop, Rc<KubeCluster>, String) {
    let (world, _, ingress) = crate::guard::shop();
    let laptop = Laptop::new(&world);
    let cluster = laptop.clusters.add(&world, "shop");
    cluster.add_ingress("front", &ingress.balancer);
    (laptop, cluster, ingress.balancer)
}

#[test]
fn the_fence_goes_up_then_the_balancers_go_and_then_the_nodes_all_on_record() {
    let (laptop, cluster, balancer) = shop();
    let ran = laptop.answering(&[" shop\r\n"]).run("drain --cluster shop");
    ran.assert(0, &["out of service", "waiting for Ingress default/front", "drained, 2 objects deleted", "--lift"]);
    assert_eq!(
        cluster.changed(),
        [
            "create validatingadmissionpolicies",
            "create validatingadmissionpolicybindings",
            "delete ingresses",
            "delete nodepools"
        ]
    );
    assert!(
        !cluster.world.account().exists(&balancer) && !cluster.has("nodeclaims") && cluster.world.changes().is_empty()
    );
    let record = laptop.run("history default/front --json").json();
    assert_eq!(
        record["jobs"][0]["changes"][0]["definition"]["metadata"],
        json!({"name": "front", "namespace": "default"})
    );
}

#[test]
fn nothing_is_changed_without_its_name_with_a_veto_or_with_no_place_for_records() {
    type Case = (fn(&Laptop, &mut Account), &'static str, u8, &'static str);
    let cases: [Case; 9] = [
        (|_, _| {}, "", 2, "--yes"),
        (|_, _| {}, "--dry-run --yes", 1, "default/front"),
        (|it, _| _ = it.answering(&["y"]), "", 1, "not its name"),
        (|_, aws| aws.keep("shop"), "--yes", 1, "eks-janitor/keep"),
        (|_, aws| aws.protect("shop"), "--yes", 1, "refused"),
        (|_, aws| aws.keep(&aws.has.clusters["shop"].vpc.clone().unwrap()), "--yes", 1, "eks-janitor/keep"),
        (|_, aws| aws.delete_cluster("shop", Caller::User).unwrap(), "--yes", 1, "being deleted"),
        (|it, _| it.files.is_read_only.set(true), "--yes", 2, "XDG_STATE_HOME"),
        (
            |it, _| it.operator.world.fail("elasticloadbalancing:DescribeLoadBalancerAttributes", Fault::Denied),
            "--yes",
            2,
            "DescribeLoadBalancerAttributes",
        ),
    ];
    for (prepare, flags, status, part) in cases {
        let (laptop, cluster, _) = shop();
        prepare(&laptop, &mut cluster.world.account());
        laptop.run(&format!("drain --cluster shop {flags}")).assert(status, &[part]);
        assert_eq!(cluster.changed(), [""; 0]);
    }
}

#[test]
fn a_keep_tag_that_was_just_taken_off_is_waited_out() {
    let (laptop, cluster, _) = shop();
    cluster.world.account().keep("shop");
    laptop.run("drain --cluster shop --yes").assert(1, &["eks-janitor/keep"]);
    cluster.world.account().untag("shop", "eks-janitor/keep");
    laptop.run("drain --cluster shop --yes").assert(0, &["waiting to be sure", "drained, 2 objects deleted"]);
}

#[test]
fn a_veto_that_comes_while_the_question_is_open_holds() {
    for vetoed in ["cluster", "balancer", "target group", "group"] {
        let (laptop, cluster, balancer) = shop();
        let aws = cluster.world.account();
        let id = match vetoed {
            "cluster" => "shop".into(),
            "balancer" => balancer.clone(),
            "target group" => aws.has.target_groups.keys().next().unwrap().clone(),
            _ => aws.has.balancers[&balancer].groups[0].clone(),
        };
        drop(aws);
        let world = cluster.world.clone();
        laptop.meanwhile.set(Some(Box::new(move || world.account().keep(&id))));
        laptop.answering(&["shop"]).run("drain --cluster shop").assert(1, &["eks-janitor/keep"]);
        assert_eq!(cluster.changed(), [""; 0], "{vetoed}");
    }
}

#[test]
fn a_drain_that_is_cut_off_at_any_step_can_be_finished_or_lifted() {
    for (steps, is_finished) in itertools::iproduct!(1..=4, [true, false]) {
        let (laptop, cluster, balancer) = shop();
        cluster.answers_left.set(steps);
        laptop.run("drain --cluster shop --yes").assert(2, &["the line is dead", "--lift"]);
        assert!(laptop.run("history shop --json").json()["jobs"][0]["changes"].as_array().unwrap().len() >= steps);
        cluster.answers_left.set(usize::MAX);
        laptop
            .run(if is_finished { "drain --cluster shop --yes" } else { "drain --cluster shop --lift" })
            .assert(0, &[]);
        assert_eq!([cluster.is_fenced(), cluster.has("validatingadmissionpolicies")], [is_finished; 2]);
        assert!(!is_finished || !(cluster.world.account().exists(&balancer) || cluster.has("nodeclaims")));
    }
}

#[test]
fn a_stalled_drain_names_only_what_holds_its_nodes_overrides_nothing_and_renews_its_token() {
    let (laptop, cluster, _) = shop();
    cluster.has_pinned_nodes.set(true);
    for (name, node) in [("db", "node-1"), ("elsewhere", "node-2")] {
        let pinned = json!({"karpenter.sh/do-not-disrupt": "true"});
        let pod = json!({"metadata.labels": {"app": name}, "metadata.annotations": pinned, "spec": {"nodeName": node}});
        cluster.add("pods", "Pod", &format!("{name}-pod"), pod);
    }
    for (name, app, allowed) in [("db-budget", "db", 0), ("roomy", "db", 1), ("elsewhere-budget", "elsewhere", 0)] {
        let budget =
            json!({"spec": {"selector": {"matchLabels": {"app": app}}}, "status": {"disruptionsAllowed": allowed}});
        cluster.add("poddisruptionbudgets", "PodDisruptionBudget", name, budget);
    }
    let began = cluster.world.now();
    laptop
        .run("drain --cluster shop --yes --timeout 40m")
        .assert(
            1,
            &["db-pod", "db-budget", "karpenter.sh/termination of Karpenter", "--context shop.eu-west-1.111122223333"],
        )
        .assert_lacks(&["roomy", "elsewhere"]);
    assert_eq!(((cluster.world.now() - began).num_minutes(), cluster.changed().len()), (40, 4));
    assert!(cluster.oldest_token.get() < 600, "{}", cluster.oldest_token.get());
}

#[test]
fn a_dead_controllers_balancer_is_named_and_then_cleared_with_its_cluster() {
    let (laptop, cluster, balancer) = shop();
    cluster.remove("deployments");
    laptop
        .run("preflight --cluster shop")
        .assert(1, &["default/front", "would wait for the finalizer ingress.k8s.aws/resources"])
        .assert_lacks(&["eks-janitor drain"]);
    laptop.run("drain --cluster shop --yes").assert(0, &["No controller will delete these load balancers: k8s-front-"]);
    assert!(cluster.changed().contains(&"strip ingresses".into()));
    laptop.guarding(crate::guard::impatient(&cluster.world, 0)).run("guard --cluster shop -- destroy");
    assert!(!cluster.world.account().exists(&balancer));
}

#[test]
fn the_guard_plans_with_the_destroys_own_arguments_and_says_that_a_cluster_which_stands_is_out_of_service() {
    let ((laptop, cluster, _), tofu) = (shop(), Program::with_cluster("tofu", "managed", ARN));
    let script =
        Script::new(&cluster.world, |aws, _| aws.print("helm_release.app: Destroying... [id=app]"), |_, _| Some(7));
    let line =
        format!("guard --drain -- {tofu} -chdir=env destroy -auto-approve -var-file prod.tfvars -target=module.eks");
    laptop
        .guarding(script.printing())
        .run(&line)
        .assert(7, &["the fence is lifted", "out of service", "kubectl apply"]);
    let planned = "-chdir=env plan -var-file prod.tfvars -target=module.eks -destroy -input=false -out=";
    assert!(tofu.calls()[0].starts_with(planned), "{:?}", tofu.calls());
    assert!(!cluster.is_fenced() && !cluster.has("ingresses"));
}

#[test]
fn the_saved_plan_is_applied_only_if_an_approved_destroy_fails_before_it_deletes() {
    for (flags, printed, status, is_applied) in [
        ("-auto-approve", "Error: reading ELBv2 Load Balancers: empty result", 1, true),
        ("-auto-approve", "helm_release.app: Destroying... [id=app]\nError: uninstall failed", 1, false),
        ("-auto-approve", "Interrupt received.", 1, false),
        ("-auto-approve", "", 0, false),
        ("", "Error: reading ELBv2 Load Balancers: empty result", 1, false),
    ] {
        let ((laptop, cluster, _), tofu) = (shop(), Program::with_cluster("tofu", "managed", ARN));
        let script = Script::new(&cluster.world, move |aws, _| aws.print(printed), move |_, _| Some(status)).printing();
        let started = script.started.clone();
        laptop.answering(&["shop"]).guarding(script).run(&format!("guard --drain -- {tofu} destroy {flags}"));
        let verbs: Vec<_> = started.borrow().iter().map(|words| words[1].clone()).collect();
        assert_eq!(verbs, ["destroy", "apply"][..1 + usize::from(is_applied)], "{flags} {printed}");
    }
}

#[test]
fn a_profile_that_only_the_aws_cli_would_use_gives_no_permit() {
    for (words, is_drained) in [
        ("drain --cluster shop --yes", false),
        ("drain --cluster shop --yes --profile staging", true),
        ("guard --drain --yes --cluster shop -- ./teardown.sh", false),
    ] {
        let (mut laptop, cluster, _) = shop();
        laptop.variables.insert("AWS_DEFAULT_PROFILE".into(), "staging".into());
        let ran = laptop.guarding(Script::new(&cluster.world, |_, _| {}, |_, _| Some(0))).run(words);
        assert_eq!(
            [cluster.has("ingresses"), ran.words().contains("--profile staging, or unset it")],
            [!is_drained; 2]
        );
    }
}

#[test]
fn a_lifting_writes_out_what_was_drained_since_the_one_before() {
    let (laptop, cluster, _) = shop();
    let lift = || {
        let ran = laptop.run("drain --cluster shop --lift");
        let files = laptop.files.files.borrow();
        let file = files.iter().find(|(path, _)| ran.words().contains(path.to_str().unwrap()));
        let list: Value = file.map_or(Value::Null, |(_, text)| serde_json::from_str(text).unwrap());
        list["items"].as_array().into_iter().flatten().map(|it| it["metadata"]["name"].clone()).collect::<Vec<_>>()
    };
    laptop.run("drain --cluster shop --yes").assert(0, &[]);
    assert_eq!(lift(), ["front", "default"]);
    cluster.world.account().wait(minutes(1));
    cluster.add("ingresses", "Ingress", "newer", json!({}));
    laptop.run("drain --cluster shop --yes").assert(0, &[]);
    assert_eq!(lift(), ["newer"]);
    assert_eq!(lift(), [""; 0]);
}

#[test]
fn an_outage_is_waited_out_until_the_timeout_and_no_longer() {
    for (lasts, status) in [(minutes(3), 0), (minutes(30), 2)] {
        let (laptop, cluster, _) = shop();
        let begins = cluster.world.now() + seconds(10);
        cluster.outage.replace(Some((begins..begins + lasts, KubeError::Busy("too many requests".into()))));
        laptop.run("drain --cluster shop --yes --timeout 5m").assert(status, &["trying again", "--lift"]);
        assert!(cluster.world.now() < begins + minutes(6));
    }
}

#[test]
fn after_a_failure_the_guard_names_what_hangs_and_advises_a_drain_only_once_a_deletion_has_begun() {
    for has_begun in [false, true] {
        let (laptop, cluster, _) = shop();
        cluster.remove("deployments");
        has_begun.then(|| cluster.delete("ingresses"));
        let ran = laptop
            .guarding(Script::new(&cluster.world, |_, _| {}, |_, _| Some(1)))
            .run("guard --cluster shop -- destroy");
        ran.assert(1, &["default/front", "ingress.k8s.aws/resources", "no ready pod"]);
        assert_eq!(
            ran.last_command().is_some_and(|it| it.starts_with("eks-janitor drain")),
            has_begun,
            "{}",
            ran.words()
        );
    }
}

#[test]
fn the_guards_dry_run_shows_the_drain_and_preflight_names_a_fence() {
    let (laptop, cluster, _) = shop();
    let script = Script::new(&cluster.world, |_, _| panic!("it ran"), |_, _| None);
    let ran = laptop.guarding(script).run("guard --drain --yes --dry-run --cluster shop -- ./teardown.sh");
    ran.assert(0, &["would drain cluster shop", "default/front", "NodePool"]);
    laptop.run("drain --cluster shop --yes").assert(0, &[]);
    laptop
        .run("preflight --cluster shop")
        .assert(1, &["fence is up", "drain --cluster shop --region eu-west-1 --lift"]);
}
