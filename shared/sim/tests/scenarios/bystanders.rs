//! What a retry would take from somebody who is not going, each beside the same stack with nobody in the way. The
//! simulation's tenants try these at random.

use janitor_core::model::resource_type::*;
use janitor_core::model::{DELETE_FAILED, NodegroupId};
use janitor_core::settings::Settings;
use janitor_sim::build::Network;
use janitor_sim::{ACCOUNT_ID, Account, Caller, Laptop, World, hours, minutes};
use serde_json::json;

use crate::support::*;

/// Adds to the stack `app`, which fails on a leak before it comes to anything else. `has_user` is off in the near miss.
/// Returns the id of the bystander.
type Build = fn(&mut Account, &Network, &str, bool) -> String;

/// With the bystander the leak goes and nothing else does, even by `fix --stack`. Without it the stack is deleted.
#[track_caller]
fn assert_spares(build: Build) {
    for has_user in [true, false] {
        let (mut aws, net, group, stack) = group_stack();
        aws.extend_stack(&stack).deleted_first().stopping_at_failure().with_service_role();
        let leak = aws.leak(&net).of_cluster("shop").in_group(&group).id();
        let bystander = build(&mut aws, &net, &stack, has_user);
        let janitor = fix(aws, &stack);
        if has_user {
            janitor.assert_kept(&bystander, "bystander");
            janitor.laptop().run("fix --stack app --yes").assert(1, &[]);
            janitor.assert_changed([&leak]);
        } else {
            janitor.assert_gone(&stack);
        }
    }
}

fn add_route(aws: &mut Account, net: &Network, stack: &str) {
    let route = "rtb-0a1b2c3d|0.0.0.0/0";
    aws.extend_stack(stack).with("DefaultRoute", "AWS::EC2::Route", route).deleted_late();
    aws.has.vpc_of_other.insert(route.into(), net.vpc.clone().into());
}

#[test]
fn a_route_stays_for_an_eni_of_a_service_that_nobody_has_heard_of() {
    assert_spares(|aws, net, stack, has_user| {
        add_route(aws, net, stack);
        let place = if has_user { aws.subnet(&net.vpc) } else { aws.network() };
        aws.service_interface(&place, "Quantum Ledger Bridge").id()
    });
}

#[test]
fn a_route_stays_for_a_cluster_that_has_no_eni_yet() {
    assert_spares(|aws, net, stack, has_user| {
        add_route(aws, net, stack);
        let place = if has_user { net.clone() } else { aws.network() };
        aws.creating_cluster(&place, "neighbour");
        "neighbour".into()
    });
}

#[test]
fn a_stacks_rule_stays_while_both_its_groups_have_members() {
    assert_spares(|aws, net, stack, has_user| {
        let [clients, servers] = ["clients", "servers"].map(|name| aws.group(net, name).id());
        let rule = aws.rule(&servers, &clients).id();
        aws.extend_stack(stack).with("Access", INGRESS, &rule).deleted_late();
        if has_user {
            aws.instance(net, &[&clients]);
        }
        aws.database(net).in_group(&servers).id()
    });
}

#[test]
fn a_stacks_rule_that_cannot_be_found_by_its_id_stays_for_anything_in_the_vpc() {
    assert_spares(|aws, net, stack, has_user| {
        aws.extend_stack(stack).with("Access", INGRESS, "Access").deleted_late();
        let elsewhere = aws.network();
        aws.database(if has_user { net } else { &elsewhere }).id()
    });
}

#[test]
fn a_role_stays_for_a_nodegroup_with_no_node() {
    assert_spares(|aws, _, stack, has_user| {
        let (role, elsewhere) = (aws.role("nodes").id(), aws.network());
        aws.extend_stack(stack).with("Role", ROLE, &role);
        aws.cluster(&elsewhere, "prod");
        let nodes = aws.nodegroup(&elsewhere, "prod", "batch");
        aws.shut_down(&nodes.node);
        let arn = format!("arn:aws:iam::{ACCOUNT_ID}:role/{}", if has_user { "nodes" } else { "nodes-2" });
        aws.has.nodegroups.get_mut("prod/batch").unwrap().role = Some(arn);
        nodes.id.to_string()
    });
}

#[test]
fn a_profile_stays_for_an_instance_in_another_vpc() {
    assert_spares(|aws, _, stack, has_user| {
        let (role, elsewhere) = (aws.role("nodes").id(), aws.network());
        let (arn, instance) = (aws.profile(&role, "nodes-profile"), aws.instance(&elsewhere, &[]).id());
        aws.extend_stack(stack).with("Profile", PROFILE, "nodes-profile");
        aws.has.instance_profiles.extend(has_user.then(|| (instance.clone(), arn)));
        instance
    });
}

#[test]
fn a_cluster_stays_for_a_node_that_is_not_the_stacks() {
    assert_spares(|aws, net, stack, has_user| {
        aws.cluster(net, "shop");
        aws.extend_stack(stack).with("ControlPlane", CLUSTER, "shop");
        aws.node(net, if has_user { "shop" } else { "shop-2" }, &[]).id()
    });
}

#[test]
fn a_cluster_stays_while_its_balancer_has_a_healthy_target_that_is_not_going() {
    assert_spares(|aws, net, stack, has_user| {
        aws.cluster(net, "shop");
        aws.extend_stack(stack).with("ControlPlane", CLUSTER, "shop");
        let ingress = aws.ingress(net, "shop", "web");
        aws.register(&ingress.targets, "192.168.4.4", has_user);
        "192.168.4.4".into()
    });
}

#[test]
fn a_karpenter_profile_keeps_its_role_while_its_cluster_lives() {
    for (cluster, is_freed) in [("prod", false), ("gone", true)] {
        let mut aws = Account::new();
        let (role, net) = (aws.role("eksctl-nodes").id(), aws.network());
        aws.cluster(&net, "prod");
        aws.karpenters_profile(&role, cluster);
        let stack = aws.stack("app").with("Role", ROLE, &role).id();
        assert_eq!(fix(aws, &stack).changed().is_empty(), !is_freed, "{cluster}");
    }
}

#[test]
fn no_eni_is_detached_while_a_balancer_of_its_dead_cluster_serves() {
    for serves in [true, false] {
        let (mut aws, net, group, stack) = group_stack();
        aws.eks_group(&net, "shop");
        let node = aws.node(&net, "shop", &[]).id();
        let (eni, ingress) = (aws.pod_interface(&net, &node).in_group(&group).id(), aws.ingress(&net, "shop", "web"));
        aws.register(&ingress.targets, &node, serves);
        assert_eq!(fix(aws, &stack).changed().contains(&eni), !serves);
    }
}

#[test]
fn a_pasted_vpc_error_revokes_no_rule_in_a_vpc_that_has_a_bystander() {
    for has_database in [true, false] {
        let mut aws = Account::new();
        let net = aws.network();
        aws.eks_group(&net, "shop");
        let [clients, orders] = ["batch-clients", "orders"].map(|name| aws.group(&net, name).id());
        let rule = aws.rule(&orders, &clients).id();
        if has_database {
            aws.database(&net).in_group(&orders);
        }
        let world = World::new(aws);
        let error =
            format!("Error: deleting EC2 VPC ({0}): DependencyViolation: The vpc '{0}' has dependencies", net.vpc);
        Laptop { standard_input: error.into(), ..Laptop::new(&world) }.run("fix --from-error - --yes");
        assert_eq!(world.account().exists(&rule), has_database);
    }
}

#[test]
fn a_balancer_stays_if_a_live_cluster_admits_its_group_or_a_person_named_it() {
    for sign in ["none", "admitted", "k8s-public"] {
        let mut aws = Account::new();
        let net = aws.network();
        aws.eks_group(&net, "shop");
        let (live_group, ingress) = (aws.cluster(&net, "shop-v2"), aws.ingress(&net, "shop", "web"));
        let mut balancer = ingress.balancer;
        if sign == "admitted" {
            aws.rule(&live_group, &ingress.group);
        } else if sign == "k8s-public" {
            let tags = aws.has.balancers[&balancer].tags.clone();
            balancer = aws.balancer(&net, "application", sign, &[]).with(|it| it.tags = tags.clone()).id();
            aws.target_group(&net, sign, &[&balancer]).tags = tags;
        }
        let janitor = ask(aws, json!({"cluster": "shop"}));
        assert_eq!(janitor.account().exists(&balancer), sign != "none", "{sign}\n{}", janitor.notices());
    }
}

#[test]
fn nodes_that_run_on_in_a_failed_nodegroup_are_deleted_only_by_name() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let nodes = aws.nodegroup(&net, "shop", "workers");
    let stack = aws.stack("eksctl-shop-nodegroup-workers").with("Nodes", NODEGROUP, "shop/workers").id();
    aws.has.nodegroups.get_mut("shop/workers").unwrap().status = DELETE_FAILED.into();
    aws.set_resource_status(&stack, "Nodes", DELETE_FAILED, "PodEvictionFailure");
    aws.set_stack_status(&stack, DELETE_FAILED, "");
    aws.after(hours(15), Account::patrol);
    aws.after(hours(16), |aws| drop(aws.request(json!({"stack": "eksctl-shop-nodegroup-workers"}))));
    let janitor = run(aws);
    janitor.laptop().run("fix --all --yes");
    janitor.assert_changed([]);
    janitor.laptop().run("fix --stack eksctl-shop-nodegroup-workers --yes").assert(0, &["nodegroup shop/workers"]);
    janitor.assert_gone(&nodes.node);
}

#[test]
fn a_cluster_that_gets_a_node_after_its_failure_has_been_taken_back() {
    for is_taken_back in [true, false] {
        let (mut aws, net, group, stack) = group_stack();
        aws.extend_stack(&stack).deleted_first().stopping_at_failure();
        aws.cluster(&net, "shop");
        aws.extend_stack(&stack).with("ControlPlane", CLUSTER, "shop");
        aws.leak(&net).in_group(&group);
        if !is_taken_back {
            aws.ingress(&net, "shop", "web");
        }
        aws.fail_stack(&stack);
        aws.wait(minutes(10));
        if is_taken_back {
            aws.ingress(&net, "shop", "web");
        }
        let janitor = run(aws);
        assert_eq!(janitor.account().exists("shop"), is_taken_back, "{}", janitor.notices());
    }
}

#[test]
fn somebodys_new_deletion_is_a_new_attempt() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    aws.keep(&leak);
    let mut janitor = run(aws);
    janitor.account().untag(&leak, janitor_core::model::KEEP_TAG);
    // Only the event of the second failure arrives.
    janitor.account().after(hours(5), {
        let stack = stack.clone();
        move |aws| {
            aws.set_resource_status(&stack, "Nodes", DELETE_FAILED, "resource has a dependent object");
            aws.set_stack_status(&stack, DELETE_FAILED, "");
        }
    });
    janitor.settle();
    janitor.assert_gone(&stack);
}

#[test]
fn a_nodegroup_that_is_deleted_again_is_a_new_attempt() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let nodes = aws.nodegroup(&net, "shop", "workers");
    let database = aws.database(&net).in_group(&nodes.remote_access_group).id();
    aws.delete_nodegroup(&nodes.id, Caller::User).unwrap();
    aws.after(hours(5), move |aws| {
        aws.has.interfaces.remove(&database);
        aws.leak(&net).in_group(&nodes.remote_access_group);
        aws.delete_nodegroup(&NodegroupId::parse("shop/workers").unwrap(), Caller::User).unwrap();
    });
    run(aws).assert_gone("shop/workers");
}

#[test]
fn with_no_pattern_any_stacks_way_is_cleared_and_only_eksctls_are_retried() {
    for (name, is_retried) in [("app", false), ("eksctl-shop-cluster", true)] {
        let mut aws = Account::new();
        let net = aws.network();
        let group = aws.group(&net, "nodes").id();
        let (leak, stack) = (aws.leak(&net).in_group(&group).id(), aws.stack(name).with("Nodes", GROUP, &group).id());
        let janitor = fix_with(aws, &stack, Settings { stack_name_pattern: String::new(), ..Settings::default() });
        assert_eq!([&leak, &stack].map(|id| !janitor.account().exists(id)), [true, is_retried]);
        let last_step = format!("eks-janitor fix --stack {name} --region eu-west-1\n");
        assert!(is_retried || janitor.notices().contains(&last_step), "{}", janitor.notices());
    }
}
