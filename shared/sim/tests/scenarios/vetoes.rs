//! What wins over every row.

use janitor_core::model::resource_type::{GROUP, NODEGROUP, STACK};
use janitor_core::settings::Settings;
use janitor_sim::{Account, Caller, Deployment, minutes, seconds};
use serde_json::json;

use crate::support::*;

const FORBIDDEN: &str = "User: deployer is not authorized to perform: ec2:DeleteLaunchTemplate";

#[test]
fn the_keep_tag_holds_with_any_value_case_or_spacing() {
    for (key, value) in [("eks-janitor/keep", "true"), ("eks-janitor/keep", "false"), (" EKS-Janitor/Keep ", "")] {
        let (mut aws, _, leak) = failed_on_a_leak();
        aws.tag(&leak, key, value);
        let janitor = run(aws);
        janitor.assert_changed([]);
        janitor.assert_kept(&leak, "keep-tag");
    }
}

#[test]
fn the_keep_tag_on_a_vpc_covers_all_that_is_in_it() {
    let (mut aws, net, stack) = vpc_stack();
    let (leak, group) = (aws.leak(&net).id(), aws.eks_group(&net, "shop").id());
    let (ingress, guard) = (aws.ingress(&net, "shop", "web"), aws.guardduty(&net));
    aws.keep(&net.vpc);
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    for id in [leak, group, ingress.balancer, guard.endpoint] {
        janitor.assert_kept(&id, "vpc-keep-tag");
    }
}

#[test]
fn the_keep_tag_on_the_stuck_resource_keeps_what_holds_it() {
    let (mut aws, net, group, stack) = group_stack();
    aws.leak(&net).in_group(&group);
    aws.keep(&group);
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept(&group, "keep-tag");
}

#[track_caller]
fn assert_vetoed(code: &str, settings: Settings, veto: impl FnOnce(&mut Account, &str)) {
    let (mut aws, stack, leak) = failed_on_a_leak();
    veto(&mut aws, &stack);
    let janitor = run_with(aws, settings);
    janitor.assert_changed([]);
    janitor.assert_kept(&leak, "vetoed");
    janitor.assert_kept("app", code);
}

#[test]
fn the_keep_tag_on_a_stack_stops_all_action() {
    assert_vetoed("keep-tag", Settings::default(), Account::keep);
}

#[test]
fn termination_protection_stops_all_action() {
    assert_vetoed("protected", Settings::default(), Account::protect);
}

#[test]
fn a_name_outside_the_pattern_stops_all_action() {
    assert_vetoed("outside-pattern", Settings { stack_name_pattern: "app-*".into(), ..Settings::default() }, |_, _| {});
}

#[test]
fn an_authorisation_failure_stops_all_action() {
    for reason in [FORBIDDEN, "AccessDenied", "You are not authorized (Service: Ec2, Status Code: 403)"] {
        let (mut aws, net, group, stack) = group_stack();
        aws.leak(&net).in_group(&group);
        aws.extend_stack(&stack).with("Template", "AWS::EC2::LaunchTemplate", "lt-0a1b2c3d").failing(1, reason);
        let janitor = fix(aws, &stack);
        janitor.assert_changed([]);
        janitor.assert_kept("app", "not-authorised");
    }
}

#[test]
fn a_listing_that_does_not_show_the_failure_yet_cannot_hide_an_authorisation_failure() {
    let (mut aws, _, _, stack) = group_stack();
    aws.set_stack_status(&stack, "DELETE_FAILED", "The following resource(s) failed to delete: [Nodes]. ");
    aws.set_resource_status(&stack, "Nodes", "DELETE_IN_PROGRESS", "");
    aws.after(seconds(15), move |aws| aws.set_resource_status(&stack, "Nodes", "DELETE_FAILED", FORBIDDEN));
    let janitor = run(aws);
    janitor.assert_changed([]);
    janitor.assert_kept("app", "not-authorised");
}

#[test]
fn a_veto_in_a_nested_stack_binds_the_root() {
    let vetoes: [fn(&mut Account, &str); 2] = [Account::keep, |aws, nested| {
        aws.extend_stack(nested).with("Template", "AWS::EC2::LaunchTemplate", "lt-0a1b2c3d").failing(1, FORBIDDEN);
    }];
    for veto in vetoes {
        let (mut aws, net, group, nested) = group_stack();
        let leak = aws.leak(&net).in_group(&group).id();
        let root = aws.stack("platform").with("App", STACK, &nested).id();
        veto(&mut aws, &nested);
        let janitor = fix(aws, &root);
        janitor.assert_changed([]);
        janitor.assert_kept(&leak, "vetoed");
    }
}

#[test]
fn a_stacks_veto_binds_its_clusters_job() {
    let mut aws = Account::new();
    let net = aws.network();
    let shop = aws.eksctl_cluster_in(&net, "shop");
    let ingress = aws.ingress(&net, "shop", "web");
    aws.keep(&shop.stack);
    aws.delete_stack(&shop.stack).unwrap();
    let janitor = run(aws);
    janitor.assert_changed([]);
    janitor.assert_kept(&ingress.balancer, "vetoed");
}

#[test]
fn a_stacks_veto_binds_its_nodegroups_job() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let workers = aws.nodegroup(&net, "shop", "workers");
    let leak = aws.future_leak(&net, &workers.node).in_group(&workers.remote_access_group).id();
    let stack = aws.stack("app").with("Workers", NODEGROUP, "shop/workers").id();
    aws.protect(&stack);
    aws.delete_nodegroup(&workers.id, Caller::User).unwrap();
    let janitor = run(aws);
    janitor.assert_changed([]);
    janitor.assert_kept(&leak, "vetoed");
}

#[test]
fn naming_a_stacks_resource_is_no_way_around_its_veto() {
    let (mut aws, net, group, stack) = group_stack();
    let leak = aws.leak(&net).in_group(&group).id();
    aws.keep(&stack);
    ask(aws, json!({"securityGroup": group})).assert_kept(&leak, "vetoed");
}

#[test]
fn the_keep_tag_on_a_cluster_outlives_it() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let ingress = aws.ingress(&net, "shop", "web");
    aws.keep("shop");
    aws.delete_cluster("shop", Caller::User).unwrap();
    let janitor = run(aws);
    janitor.assert_changed([]);
    janitor.assert_kept(&ingress.balancer, "vetoed");
}

#[test]
fn a_veto_that_comes_in_the_middle_of_a_chain_stops_the_rest() {
    let (mut aws, net, stack) = vpc_stack();
    let service = aws.classic_service(&net, "shop", "web");
    aws.fail_stack(&stack);
    let mut janitor = Deployment::new(aws);
    janitor.run_for(minutes(1));
    janitor.account().protect(&stack);
    janitor.settle();
    janitor.assert_changed([&service.balancer]);
    janitor.assert_kept(&service.group, "vetoed");
}

#[test]
fn one_stacks_veto_does_not_bind_its_neighbour() {
    let (mut aws, net, group, stack) = group_stack();
    let theirs = aws.group(&net, "theirs").id();
    let neighbour = aws.stack("neighbour").with("Group", GROUP, &theirs).id();
    aws.keep(&neighbour);
    let leak = aws.leak(&net).in_group(&group).id();
    fix(aws, &stack).assert_changed([&leak, &stack]);
}
