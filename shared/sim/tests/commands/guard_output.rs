//! `guard` around commands that print what they are deleting. It is given no cluster.

use janitor_core::model::resource_type::{CLUSTER, GROUP, SUBNET, VPC};
use janitor_core::model::{DELETE_FAILED, name_of};
use janitor_sim::build::Network;
use janitor_sim::{Account, Caller, Laptop, Ran, Script, World, minutes};

use crate::changed;
use crate::guard::{shop, terraform};

/// Returns the number of runs too.
fn guard(world: &World, script: Script, words: &str) -> (Ran, usize) {
    let started = script.started.clone();
    let ran = Laptop::new(world).guarding(script.printing()).run(&format!("guard {words}"));
    (ran, started.take().len())
}

/// Its first run prints these lines, and fails after a minute. Any later run passes.
fn failing_with(world: &World, lines: &str) -> Script {
    let lines = lines.to_owned();
    let begins = move |aws: &mut Account, run| aws.print(if run == 1 { &lines } else { "" });
    Script::new(world, begins, |run, took| (took >= minutes(1)).then_some((run == 1).into()))
}

/// Cluster `shop` has gone, and has left EKS's group and an Ingress's load balancer. GuardDuty is in its VPC.
fn after_the_cluster() -> (World, Network, String) {
    let mut aws = Account::new();
    let network = aws.network();
    aws.eks_group(&network, "shop");
    aws.ingress(&network, "shop", "front");
    let endpoint = aws.guardduty(&network).endpoint;
    (World::new(aws), network, endpoint)
}

fn failed_call_for(subnet: &str) -> String {
    format!(
        "aws_subnet.a: Destroying... [id={subnet}]\nError: deleting EC2 Subnet ({subnet}): DependencyViolation: The \
         subnet '{subnet}' has dependencies and cannot be deleted."
    )
}

#[test]
fn a_script_that_runs_terraform_passes_first_time_with_no_flag() {
    let (world, network, _) = shop();
    world.account().guardduty(&network);
    let nodes = world.account().group(&network, "nodes").owned_by("shop").id();
    let default = world.account().has.groups.values().find(|it| it.name == "default").unwrap().id.clone();
    world.account().rule(&default, &nodes);
    let resources = [(CLUSTER, "shop"), (GROUP, &nodes), (SUBNET, &network.subnet), (VPC, &network.vpc)];
    let (ran, runs) = guard(&world, Script::terraform(&world, &resources), "-- make destroy");
    ran.assert(0, &["guarding cluster shop"]);
    assert!(runs == 1 && !world.account().exists(&network.vpc));
}

#[test]
fn a_second_destroy_passes_though_its_cluster_has_gone() {
    let (world, network, _) = after_the_cluster();
    let (ran, runs) = guard(&world, terraform(&world, &network), "-- make destroy");
    assert!(ran.status == 0 && runs == 1 && !world.account().exists(&network.vpc), "{}", ran.stderr);
}

#[test]
fn a_plan_a_refresh_or_a_mention_is_no_target() {
    let (world, Network { vpc, subnet, .. }, _) = after_the_cluster();
    let lines = format!(
        "aws_vpc.this: Refreshing state... [id={vpc}]\n  # aws_subnet.a will be destroyed\n  - id = \"{subnet}\" -> null\n\
         Destroy cancelled."
    );
    let (ran, runs) = guard(&world, failing_with(&world, &lines), "-- make destroy");
    assert_eq!((ran.status, runs, changed(&world)), (1, 1, vec![]));
}

#[test]
fn output_dooms_nothing_where_a_cluster_lives() {
    let (world, network, _) = shop();
    world.account().guardduty(&network);
    let [group, other] = ["app", "db"].map(|name| world.account().group(&network, name).id());
    world.account().rule(&other, &group);
    let lines = format!("aws_security_group.app: Destroying... [id={group}]\n{}", failed_call_for(&network.subnet));
    let (_, runs) = guard(&world, failing_with(&world, &lines), "-- make destroy");
    assert_eq!((runs, changed(&world)), (1, vec![]));
}

#[test]
fn a_command_is_run_again_only_if_all_that_it_failed_on_is_cured() {
    for (more, expected_runs) in [
        ("", 2),
        ("make: *** [Makefile:2: destroy] Error 1", 2),
        ("Error: deleting RDS DB Instance (orders): InvalidParameterCombination: deletion protection", 1),
        ("Interrupt received.", 1),
        ("aws_db_instance.orders: Modifying... [id=orders]", 1),
        (&failed_call_for("subnet-0123456789abcdef0"), 1),
    ] {
        let (world, network, _) = after_the_cluster();
        let lines = format!("{}\n{more}", failed_call_for(&network.subnet));
        let (ran, runs) = guard(&world, failing_with(&world, &lines), "-- make destroy");
        assert_eq!(runs, expected_runs, "{more}\n{}", ran.stderr);
    }
    let (world, network, _) = after_the_cluster();
    let database = world.account().database(&network).id();
    let (ran, runs) = guard(&world, failing_with(&world, &failed_call_for(&network.subnet)), "-- make destroy");
    assert!(runs == 1 && ran.words().contains(&database), "{}", ran.stderr);
}

#[test]
fn a_terraform_that_names_no_failed_target_is_never_run_again() {
    let (world, _, ingress) = shop();
    let begins = |aws: &mut Account, _| {
        aws.print("aws_eks_cluster.this: Destroying... [id=shop]");
        aws.delete_cluster("shop", Caller::User).unwrap();
    };
    let (_, runs) = guard(&world, Script::new(&world, begins, |_, took| (took > minutes(1)).then_some(1)), "-- make");
    assert!(runs == 1 && !world.account().exists(&ingress.balancer));
}

#[test]
fn a_destroy_in_another_account_gets_no_all_clear_and_no_second_run() {
    let (world, ..) = shop();
    let lines =
        format!("aws_eks_cluster.this: Destroying... [id=shop]\n{}", failed_call_for("subnet-0123456789abcdef0"));
    let (ran, runs) = guard(&world, failing_with(&world, &lines), "-- make destroy");
    ran.assert(1, &["another account or region"]).assert_lacks(&["nothing is"]);
    assert_eq!((runs, changed(&world)), (1, vec![]));
}

/// Lambda keeps an interface in the group until two minutes after the stack has failed.
fn hold_until_it_fails(aws: &mut Account, network: &Network, group: &str, stack: &str) {
    fn release(aws: &mut Account, interface: String, stack: String) {
        match aws.stack_status(&stack) {
            DELETE_FAILED => aws.after(minutes(2), move |aws| drop(aws.has.interfaces.remove(&interface))),
            _ => aws.after(minutes(1), |aws| release(aws, interface, stack)),
        }
    }
    let interface = aws.service_interface(network, "AWS Lambda VPC ENI-hook").in_group(group).id();
    release(aws, interface, stack.into());
}

#[test]
fn the_guard_finishes_the_stacks_that_eksctl_cannot() {
    for (is_of_nodes, waits, expected_runs) in [(true, true, 2), (false, true, 1), (false, false, 1)] {
        let mut aws = Account::new();
        let shop = aws.eksctl_cluster("shop");
        let workers = aws.eksctl_nodegroup(&shop, "workers");
        let (group, stack) =
            if is_of_nodes { (&workers.group, &workers.stack) } else { (&shop.shared_group, &shop.stack) };
        hold_until_it_fails(&mut aws, &shop.network, group, stack);
        let world = World::new(aws);
        let script = Script::eksctl(&world, "shop", &[&workers.stack, &shop.stack], waits);
        let (ran, runs) = guard(&world, script, "--timeout 2h -- eksctl delete cluster shop");
        assert_eq!((ran.status, runs), (0, expected_runs), "{is_of_nodes} {waits}\n{}", ran.stderr);
        assert!(!world.account().exists(&shop.stack) && changed(&world).contains(stack));
    }
}

#[test]
fn eksctl_does_not_end_well_beside_a_failed_stack_and_gets_no_hint_for_terraform() {
    for waits in [true, false] {
        let mut aws = Account::new();
        let shop = aws.eksctl_cluster("shop");
        let database = aws.database(&shop.network).in_group(&shop.shared_group).id();
        let world = World::new(aws);
        let script = Script::eksctl(&world, "shop", &[&shop.stack], waits);
        let (ran, runs) = guard(&world, script, "--timeout 2h -- eksctl delete cluster shop");
        ran.assert(1, &[name_of(&shop.stack), &database]).assert_lacks(&["terraform", "--no-retry"]);
        assert_eq!(runs, 1);
    }
}

#[test]
fn karpenters_nodes_are_warned_of_unless_the_flag_deals_with_them() {
    for flag in ["", "--terminate-orphan-nodes"] {
        let (world, network, _) = shop();
        world.account().karpenter_node(&network, "shop", &[]);
        let (ran, _) = guard(&world, failing_with(&world, ""), &format!("--cluster shop {flag} -- make destroy"));
        assert_eq!(
            ran.words().contains("warning: cluster shop has 1 Karpenter node"),
            flag.is_empty(),
            "{}",
            ran.stderr
        );
    }
}
