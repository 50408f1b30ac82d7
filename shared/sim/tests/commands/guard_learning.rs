//! What `guard` learns from the command's words, before it runs.

use std::fs;

use janitor_sim::{Laptop, Program, Ran, Script, World};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::changed;
use crate::guard::{impatient, shop};

pub const ARN: &str = "arn:aws:eks:eu-west-1:111122223333:cluster/shop";

fn dry_run(world: &World, command: &str) -> Ran {
    Laptop::new(world)
        .guarding(Script::new(world, |_, _| panic!("it ran"), |_, _| None))
        .run(&format!("guard --dry-run -- {command}"))
}

#[test]
fn it_reads_the_arguments_and_the_config_file_of_eksctl_and_aws() {
    let (world, _, ingress) = shop();
    let folder = TempDir::new().unwrap();
    fs::write(
        folder.path().join("c.yaml"),
        "\u{feff}kind: ClusterConfig\r\nmetadata:\r\n  name: shop\r\n  region: eu-west-1\r\n",
    )
    .unwrap();
    for command in [
        "eksctl delete cluster shop --wait",
        "eksctl delete cluster --wait --timeout 40m shop",
        "/usr/bin/eksctl -v 4 delete cluster --name=shop -r eu-west-1",
        &format!("eksctl delete cluster -f {}/c.yaml", folder.path().display()),
        "eksctl delete nodegroup --cluster shop workers",
        "aws --region eu-west-1 eks delete-cluster --name shop",
        "bash -e -c 'set -x\n# Now.\neksctl delete \\\n cluster shop 2>&1 | tee log\necho done'",
    ] {
        dry_run(&world, command).assert(0, &["cluster shop", &ingress.balancer, "dry run"]);
    }
    for command in [
        "eksctl get cluster shop",
        "aws eks describe-cluster --name shop",
        "./teardown.sh shop",
        "bash -c 'export AWS_PROFILE=other\neksctl delete cluster shop'",
        "bash -c 'eksctl delete cluster shop $MORE'",
        "eksctl delete cluster -f missing.yaml",
    ] {
        dry_run(&world, command).assert(0, &["found no cluster", "--cluster"]);
    }
}

#[test]
fn the_state_names_the_cluster_and_dooms_nothing() {
    let (world, network, ingress) = shop();
    let endpoint = world.account().guardduty(&network).endpoint;
    let resource = |kind, id: &str| json!({"mode": "managed", "type": kind, "values": {"id": id, "arn": id, "password": "hunter2"}});
    let resources =
        [resource("aws_eks_cluster", ARN), resource("aws_vpc", &network.vpc), resource("aws_subnet", &network.subnet)];
    let tofu = Program::showing("tofu", &json!({"values": {"root_module": {"resources": resources}}}));
    let laptop = Laptop::new(&world);
    let ran = laptop.guarding(impatient(&world, 1)).run(&format!("guard --json -- {tofu} -chdir=env destroy"));
    ran.assert(1, &["guarding cluster shop"]).assert_lacks(&["hunter2"]);
    assert!(changed(&world).contains(&ingress.balancer) && !changed(&world).contains(&endpoint));
    assert_eq!(tofu.calls(), ["-chdir=env show -json"]);
    assert!(laptop.files.files.borrow().values().all(|it| !it.contains("hunter2")));
}

#[test]
fn a_plan_names_the_clusters_that_it_deletes_and_a_destroy_those_that_its_state_manages() {
    let (world, ..) = shop();
    let plan = |actions: Value| json!({"resource_changes": [{"mode": "managed", "type": "aws_eks_cluster", "change": {"actions": actions, "before": {"arn": ARN}}}]});
    let state = |mode| json!({"values": {"root_module": {"resources": [{"mode": mode, "type": "aws_eks_cluster", "values": {"arn": ARN}}]}}});
    let whole = state("managed");
    for (shown, arguments, is_learnt) in [
        (plan(json!(["delete"])), "apply -lock-timeout 5m destroy.plan", true),
        (plan(json!(["delete", "create"])), "apply replace.plan", false),
        (plan(json!(["update"])), "apply update.plan", false),
        (whole.clone(), "apply -destroy", true),
        (whole.clone(), "apply -var-file prod.tfvars", false),
        (state("data"), "destroy", false),
        (whole, "plan -destroy", false),
        (json!("not a state"), "destroy", false),
    ] {
        let terraform = Program::showing("terraform", &shown);
        let ran = dry_run(&world, &format!("{terraform} {arguments}"));
        assert_eq!(ran.stderr.contains("cluster shop"), is_learnt, "{arguments}: {}", ran.words());
    }
}

#[test]
fn an_empty_or_unknown_cluster_never_stops_the_command() {
    let (world, _, ingress) = shop();
    let laptop = Laptop::new(&world);
    let script = Script::new(&world, |_, _| {}, |_, _| Some(5));
    laptop
        .guarding(script)
        .run("guard --cluster '' -- ./teardown.sh")
        .assert(5, &["shows no deletion that AWS refused", "--cluster"]);
    laptop
        .guarding(impatient(&world, 0))
        .run("guard --cluster ' ' -- eksctl delete cluster shop")
        .assert(0, &["guarding cluster shop"]);
    assert!(!world.account().exists(&ingress.balancer));
}

#[test]
fn the_wrapper_of_setup_terraform_is_named_and_never_shown_the_state() {
    let (world, ..) = shop();
    let real = Program::with_cluster("terraform-bin", "managed", ARN);
    let laptop = Laptop {
        variables: [("TERRAFORM_CLI_PATH".into(), real.path.parent().unwrap().display().to_string())].into(),
        ..Laptop::new(&world)
    };
    let ran = laptop.guarding(impatient(&world, 0)).run("guard --dry-run -- /nowhere/terraform destroy");
    ran.assert(0, &["`terraform_wrapper: false`", "cluster shop"]);
}
