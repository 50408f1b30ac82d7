//! Row 8: Karpenter's instances.

use janitor_core::report::Status;
use janitor_core::settings::Settings;
use janitor_sim::build::Network;
use janitor_sim::{Account, Deployment};
use serde_json::json;

use crate::support::*;

fn terminating() -> Settings {
    Settings { terminate_orphan_nodes: true, ..Settings::default() }
}

/// Returns the run, and the instance that `launch` made in the VPC of the dead cluster `shop`.
fn scene(settings: Settings, launch: impl FnOnce(&mut Account, &Network) -> String) -> (Deployment, String) {
    let (mut aws, net, stack) = vpc_stack();
    aws.eks_group(&net, "shop");
    let instance = launch(&mut aws, &net);
    (fix_with(aws, &stack, settings), instance)
}

#[test]
fn an_orphan_is_kept_with_the_command_that_ends_it() {
    let (janitor, node) = scene(Settings::default(), |aws, net| aws.karpenter_node(net, "shop", &[]).id());
    janitor.assert_kept(&node, "orphan-node");
    let command = format!("aws ec2 terminate-instances --region eu-west-1 --instance-ids {node}");
    assert_eq!(janitor.item(&node, Status::Kept).next.unwrap().command, Some(command));
}

#[test]
fn an_orphan_is_terminated_by_choice_and_then_its_leak_goes() {
    let (mut aws, net, stack) = vpc_stack();
    let group = aws.eks_group(&net, "shop").id();
    let node = aws.karpenter_node(&net, "shop", &[&group]).id();
    let leak = aws.future_leak(&net, &node).in_group(&group).id();
    let janitor = fix_with(aws, &stack, terminating());
    janitor.assert_changed([&node, &leak, &group, &stack]);
    janitor.assert_removed(&node, "cluster-dead");
    janitor.assert_gone(&stack);
}

#[test]
fn a_live_or_unproven_clusters_node_is_never_terminated() {
    let (janitor, node) = scene(terminating(), |aws, net| {
        aws.cluster(net, "blog");
        aws.karpenter_node(net, "blog", &[]).id()
    });
    janitor.assert_kept(&node, "cluster-alive");
    let (janitor, node) = scene(terminating(), |aws, net| aws.karpenter_node(net, "kops", &[]).id());
    janitor.assert_kept(&node, "cluster-unproven");
}

#[test]
fn a_node_that_karpenter_did_not_launch_is_never_terminated() {
    let launches: [fn(&mut Account, &Network) -> String; 3] = [
        |aws, net| aws.node(net, "shop", &[]).id(),
        |aws, net| aws.auto_mode_node(net, "shop", &[]).id(),
        |aws, net| aws.karpenter_node(net, "shop", &[]).tag("aws:autoscaling:groupName", "workers").id(),
    ];
    for launch in launches {
        let (janitor, node) = scene(terminating(), launch);
        janitor.assert_kept(&node, "instance-alive");
    }
}

#[test]
fn a_protected_or_kept_orphan_is_never_terminated() {
    for (guard, code) in [(Account::protect as fn(&mut Account, &str), "protected"), (Account::keep, "keep-tag")] {
        let (janitor, node) = scene(terminating(), |aws, net| {
            let node = aws.karpenter_node(net, "shop", &[]).id();
            guard(aws, &node);
            node
        });
        janitor.assert_kept(&node, code);
    }
}

#[test]
fn a_request_cannot_terminate_an_orphan() {
    let (mut aws, net, _) = vpc_stack();
    aws.eks_group(&net, "shop");
    let node = aws.karpenter_node(&net, "shop", &[]).id();
    aws.request(json!({"subnet": net.subnet}));
    aws.request(json!({"cluster": "shop"}));
    run_with(aws, terminating()).assert_kept(&node, "orphan-node");
}
