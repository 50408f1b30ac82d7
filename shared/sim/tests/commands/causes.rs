//! For a cluster or a stack that is not going, every command names what AWS would refuse. Statuses and totals are true.

use janitor_core::model::{DELETE_FAILED, name_of};
use janitor_core::ports::Clock;
use janitor_sim::build::EksctlCluster;
use janitor_sim::{Account, Caller, Laptop, Ran, Script, World, minutes};

use crate::{changed, stuck_shop};

const EKSCTL_BEGINS: &str = "[ℹ]  deleting EKS cluster \"shop\"\n";

fn pasted(world: &World, command: &str, text: &str) -> Ran {
    Laptop { standard_input: text.into(), ..Laptop::new(world) }.run(&format!("{command} --from-error -"))
}

fn live_shop(change: impl FnOnce(&mut Account, &EksctlCluster)) -> World {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    change(&mut aws, &shop);
    World::new(aws)
}

/// Returns the nodegroup's id.
fn hang(aws: &mut Account, shop: &EksctlCluster, for_minutes: i64) -> String {
    let (id, now) = (aws.nodegroup(&shop.network, "shop", "workers").id.to_string(), aws.now());
    let nodegroup = aws.has.nodegroups.get_mut(&id).unwrap();
    (nodegroup.status, nodegroup.changed_at) = ("DELETING".into(), Some(now - minutes(for_minutes)));
    nodegroup.scaling_groups = vec!["eks-workers-1a2b".into()];
    id
}

#[test]
fn explain_guard_and_preflight_name_the_same_cause_and_change_nothing() {
    type Case = (fn(&mut Account, &EksctlCluster), &'static str);
    let cases: [Case; 4] = [
        (|aws, _| aws.protect("shop"), "update-cluster-config --region eu-west-1 --name shop --no-deletion-protection"),
        (|aws, shop| aws.protect(&shop.stack), "--no-enable-termination-protection"),
        (|aws, _| drop(aws.has.fargate_profiles.insert("shop".into(), vec!["jobs".into()])), "fargate-profile"),
        (|aws, shop| drop(hang(aws, shop, 61)), "--auto-scaling-group-name eks-workers-1a2b"),
    ];
    for (change, command) in cases {
        let world = live_shop(change);
        let failing = Script::new(&world, |_, _| {}, |_, _| Some(1));
        for ran in [
            pasted(&world, "explain", "Error: failed to delete cluster \"shop\""),
            Laptop::new(&world).guarding(failing).run("guard --cluster shop -- ./teardown.sh"),
            Laptop::new(&world).run("preflight --cluster shop"),
        ] {
            ran.assert(ran.status.min(1), &[command]).assert_lacks(&["other security groups", "finalizer"]);
        }
        assert_eq!(changed(&world), [""; 0]);
    }
}

#[test]
fn the_cause_that_eksctls_output_states_decides_the_last_step() {
    let world = live_shop(|aws, shop| aws.protect(&shop.stack));
    let again = "eksctl delete cluster --name shop --region eu-west-1";
    for (line, cause, last) in [
        (
            "[!]  1 pods are unevictable from node a",
            "PodDisruptionBudget",
            format!("{again} --disable-nodegroup-eviction"),
        ),
        ("waiting for CloudFormation stack \"eksctl-shop-nodegroup-a\"", "Nothing in AWS is in its way", again.into()),
        (
            "[✖]  disabling termination protection on stack \"eksctl-shop-cluster\": AccessDenied",
            "KEPT eksctl-shop-cluster",
            again.into(),
        ),
    ] {
        let ran = pasted(&world, "explain", &format!("{EKSCTL_BEGINS}{line}\n"));
        assert!(ran.assert(1, &[cause]).words().ends_with(&last), "{}", ran.stdout);
    }
}

#[test]
fn a_nodegroup_is_named_as_a_cause_only_where_eks_has_blamed_it() {
    let world = live_shop(|aws, shop| drop(aws.nodegroup(&shop.network, "shop", "workers")));
    let refusal = "Error: deleting EKS Cluster (shop): operation error EKS: DeleteCluster, ResourceInUseException";
    pasted(&world, "explain", refusal).assert(1, &["eks delete-nodegroup"]);
    pasted(&world, "explain", EKSCTL_BEGINS).assert_lacks(&["delete-nodegroup"]);
}

#[test]
fn a_rolled_back_stack_that_keeps_the_clusters_name_is_named_with_its_protection() {
    let mut aws = Account::new();
    let stack = aws.stack("eksctl-shop-cluster").tag("alpha.eksctl.io/cluster-name", "shop").id();
    aws.set_stack_status(&stack, "ROLLBACK_COMPLETE", "");
    aws.protect(&stack);
    let world = World::new(aws);
    for (command, status) in
        [("explain --cluster shop", 1), ("fix --cluster shop --yes", 1), ("explain --stack eksctl-shop-cluster", 2)]
    {
        Laptop::new(&world)
            .run(command)
            .assert(status, &["ROLLBACK_COMPLETE", "--no-enable-termination-protection", "delete-stack"]);
    }
    assert_eq!(changed(&world), [""; 0]);
}

#[test]
fn a_deleted_service_role_is_named_until_it_has_been_made_again() {
    let mut aws = Account::new();
    let network = aws.network();
    let stack = aws.cdk_cluster_in(&network, "shop");
    let leak = aws.leak(&network).in_group(&stack.shared_group).id();
    aws.fail_stack(&stack.stack);
    aws.has.interfaces.remove(&leak);
    let (name, role) = aws.has.roles.remove_entry("cdk-cfn-exec-role").unwrap();
    let world = World::new(aws);
    let error =
        format!("{}: destroy failed ValidationError: Role x is invalid or cannot be assumed", name_of(&stack.stack));
    pasted(&world, "fix --yes", &error).assert(1, &["--role-arn"]).assert_lacks(&["eks-janitor fix"]);
    world.account().has.roles.insert(name, role);
    pasted(&world, "fix --yes", &error).assert(0, &["retried"]).assert_lacks(&["--role-arn"]);
}

#[test]
fn awss_own_services_are_named_and_their_groups_are_nobodys_to_destroy() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.service_interface(&network, "anything").with(|it| it.kind = "global_accelerator_managed".into());
    aws.group(&network, "FMManagedSecurityGroup1a2b").tag("FMManaged", "true");
    let ran = Laptop::new(&World::new(aws)).run(&format!("explain --vpc {} --being-deleted", network.vpc));
    ran.assert(
        1,
        &["Global Accelerator", "list-accelerators --region us-west-2", "Firewall Manager, which puts it back"],
    );
    ran.assert_lacks(&["delete-security-group"]);
}

#[test]
fn fix_of_a_cluster_finishes_its_failed_stack_or_says_that_it_has_not() {
    let (world, shop, _) = stuck_shop();
    Laptop::new(&world).run("fix --cluster shop --yes --no-retry").assert(1, &["its stack is still failed"]);
    Laptop::new(&world).run("explain --cluster shop").assert(1, &["its stack is still failed"]);
    Laptop::new(&world).run("explain --stack eksctl-shop-cluster").assert(1, &["ready to be retried"]);
    Laptop::new(&world).run("fix --cluster shop --yes").assert(0, &["retried"]);
    assert!(!world.account().exists(&shop.stack));
}

#[test]
fn fix_of_a_cluster_never_deletes_the_cluster_itself() {
    let mut stack = String::new();
    let world = live_shop(|aws, shop| {
        stack.clone_from(&shop.stack);
        let group = aws.group(&shop.network, "early").id();
        aws.extend_stack(&shop.stack)
            .with("Early", "AWS::EC2::SecurityGroup", &group)
            .deleted_first()
            .stopping_at_failure();
        aws.leak(&shop.network).in_group(&group);
        aws.fail_stack(&shop.stack);
    });
    Laptop::new(&world).run("fix --cluster shop --yes").assert(1, &["fix --stack eksctl-shop-cluster"]);
    assert!(world.account().stack_status(&stack) == DELETE_FAILED && world.account().exists("shop"));
}

#[test]
fn a_nodegroup_that_has_hung_for_an_hour_is_in_the_way() {
    for (for_minutes, status) in [(59, 0), (60, 1)] {
        let world = live_shop(|aws, shop| {
            hang(aws, shop, for_minutes);
            aws.has.instances.clear();
            aws.has.interfaces.retain(|_, interface| interface.instance().is_none());
        });
        for command in ["explain --nodegroup shop/workers", "scan"] {
            Laptop::new(&world).run(command).assert(status, &[]);
        }
    }
    let world = live_shop(|aws, shop| drop(hang(aws, shop, 90)));
    let began = world.now();
    Laptop::new(&world)
        .run("fix --nodegroup shop/workers --yes")
        .assert(1, &["eks-workers-1a2b", "still up and billed"]);
    assert!(world.now() < began + minutes(1));
}

#[test]
fn fix_all_and_the_next_scan_agree_on_what_is_still_billed_and_count_the_instances() {
    let mut aws = Account::new();
    let (idle, inhabited) = (aws.network(), aws.network());
    aws.eks_group(&idle, "shop");
    aws.ingress(&idle, "shop", "front");
    aws.nat_gateway(&idle);
    aws.volume("blog", "data", 100);
    let group = aws.eks_group(&inhabited, "wiki").id();
    aws.karpenter_node(&inhabited, "wiki", &[&group]);
    let laptop = Laptop::new(&World::new(aws));
    let (fixed, scanned) = (laptop.run("fix --all --yes --json").json(), laptop.run("scan --json").json());
    let billed = |cost: &serde_json::Value| (cost["billedUsd"].as_f64(), cost["unpricedInstances"].as_u64());
    assert_eq!([billed(&fixed["monthlyCost"]), billed(&scanned["monthlyCost"])], [(Some(40.85), Some(1)); 2]);
    for command in ["fix --all --yes", "scan"] {
        laptop.run(command).assert(1, &["Still billed: about $41 a month, and 1 instance, which is not priced"]);
    }
}

#[test]
fn a_scan_lists_a_cluster_with_a_failed_stack_once() {
    for has_proof in [true, false] {
        let mut aws = Account::new();
        let network = aws.network();
        let shop = aws.eksctl_cluster_in(&network, "shop");
        aws.database(&network).in_group(&shop.shared_group);
        let ingress = aws.ingress(&network, "shop", "front");
        aws.fail_stack(&shop.stack);
        if has_proof {
            aws.eks_group(&network, "shop");
        }
        let laptop = Laptop::new(&World::new(aws));
        let found = laptop.run("scan --json").json()["found"].take();
        let [row] = &found.as_array().unwrap()[..] else { panic!("{found:#}") };
        assert!(row["state"] == "failed" && row.to_string().contains(&ingress.balancer), "{row:#}");
        assert_eq!(row["command"].as_str().unwrap().contains("--cluster shop"), has_proof);
    }
}

#[test]
fn a_load_balancers_record_is_whole_however_long_and_it_stays_if_that_cannot_be_read() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    let ingress = aws.ingress(&network, "shop", "front");
    aws.eks_group(&network, "shop");
    let rules: Vec<_> = (0..3000).map(|n| serde_json::json!({"priority": n, "path": "\"é/".repeat(60)})).collect();
    aws.has.listener_rules.insert(ingress.balancer.clone(), rules.clone());
    aws.delete_cluster("shop", Caller::User).unwrap();
    aws.wait(minutes(15));
    let world = World::new(aws);
    let laptop = Laptop::new(&world);
    for action in ["DescribeListeners", "DescribeRules"] {
        world.fail(&format!("elasticloadbalancing:{action}"), janitor_sim::Fault::Denied);
        laptop.run("fix --cluster shop --yes").assert(2, &[action]);
        assert!(world.account().exists(&ingress.balancer));
        world.heal();
    }
    laptop.run("fix --cluster shop --yes").assert(0, &[]);
    let record =
        laptop.run(&format!("history {} --json", ingress.balancer)).json()["jobs"][0]["changes"][0]["definition"]
            .take();
    assert_eq!((&record["scheme"], &record["subnets"][0]), (&"internet-facing".into(), &network.subnet.into()));
    assert!(record["attributes"].is_object() && record["listeners"][0]["rules"] == serde_json::json!(rules));
    assert!(laptop.files.files.borrow().values().all(|text| text.len() < 400 << 10));
}
