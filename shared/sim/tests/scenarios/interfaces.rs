//! Rows 1, 2 and 9: detached leaks, attached secondary interfaces, and interfaces of unknown make.

use janitor_core::report::{Outcome, Status};
use janitor_core::settings::Settings;
use janitor_sim::{Account, Deployment, minutes};
use serde_json::json;

use crate::support::*;

#[test]
fn a_leak_goes_when_its_node_is_terminated_though_its_cluster_lives() {
    let (mut aws, net, group, stack) = group_stack();
    aws.cluster(&net, "shop");
    let leak = aws.leak(&net).of_cluster("shop").in_group(&group).id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([&leak, &stack]);
    janitor.assert_removed(&leak, "node-terminated");
    janitor.assert_gone(&stack);
    assert_eq!(janitor.report().outcome, Outcome::Resolved);
}

#[test]
fn every_pod_network_is_recognised() {
    let (mut aws, net, group, stack) = group_stack();
    let node = aws.terminated_node().id();
    let named = "node.k8s.amazonaws.com/instance_id";
    let leaks = [
        aws.interface(&net, &format!("aws-K8S-{node}")).in_group(&group).id(),
        aws.interface(&net, &format!("Cilium-CNI ({node})")).in_group(&group).id(),
        aws.interface(&net, "aws-k8s-trunk-eni").tag(named, &node).in_group(&group).id(),
        aws.interface(&net, "aws-k8s-branch-eni").tag(named, &node).in_group(&group).id(),
        aws.interface(&net, "").tag("eks:kubernetes-cni-node-name", &node).in_group(&group).id(),
    ];
    let janitor = fix(aws, &stack);
    leaks.iter().for_each(|leak| janitor.assert_removed(leak, "node-terminated"));
}

#[test]
fn the_cnis_tags_without_its_description_prove_nothing() {
    let (mut aws, net, group, stack) = group_stack();
    let fixed = aws.leak(&net).of_cluster("shop").in_group(&group).with(|it| it.description = "licence".into()).id();
    let disowned = aws.leak(&net).in_group(&group).tag("node.k8s.amazonaws.com/no_manage", "true").id();
    aws.eks_group(&net, "shop");
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept(&fixed, "unknown-make");
    janitor.assert_kept(&disowned, "unknown-make");
}

#[test]
fn a_leak_goes_when_ec2_has_forgotten_its_node() {
    let (mut aws, net, group, stack) = group_stack();
    let node = aws.forgotten_node();
    let leak = aws.cni_interface(&net, &node).in_group(&group).id();
    fix(aws, &stack).assert_removed(&leak, "node-forgotten");
}

#[test]
fn a_young_interface_of_an_unknown_node_goes_only_once_it_is_five_minutes_old() {
    let (mut aws, net, group, _) = group_stack();
    let (node, made) = (aws.forgotten_node(), aws.now());
    let leak = aws.cni_interface(&net, &node).in_group(&group);
    let leak = leak.tag("node.k8s.amazonaws.com/createdAt", &made.to_rfc3339()).id();
    let janitor = ask(aws, json!({"securityGroup": group}));
    janitor.assert_removed(&leak, "node-forgotten");
    assert!((minutes(5)..minutes(6)).contains(&(janitor.world().changes()[0].at - made)));
}

#[test]
fn a_young_interface_of_a_node_that_ec2_does_not_list_yet_is_left_to_it() {
    let (mut aws, net, _, _) = group_stack();
    let (node, now) = (aws.instance(&net, &[]).id(), aws.now());
    aws.has.unlisted_until.insert(node.clone(), now + minutes(2));
    let fresh = aws.cni_interface(&net, &node).tag("node.k8s.amazonaws.com/createdAt", &now.to_rfc3339()).id();
    let janitor = ask(aws, json!({"subnet": net.subnet}));
    janitor.assert_awaited(&fresh, "node-alive");
}

#[test]
fn a_detached_interface_of_a_running_or_stopped_node_is_awaited() {
    for state in ["running", "stopped"] {
        let (mut aws, net, group, stack) = group_stack();
        let node = aws.instance(&net, &[]).with(|it| it.state = state.into()).id();
        let spare = aws.cni_interface(&net, &node).in_group(&group).id();
        fix(aws, &stack).assert_awaited(&spare, "node-alive");
    }
}

#[test]
fn an_interface_that_was_moved_to_a_live_node_is_awaited() {
    let (mut aws, net, group, stack) = group_stack();
    let node = aws.instance(&net, &[]).id();
    let moved = aws.leak(&net).tag("node.k8s.amazonaws.com/instance_id", &node).in_group(&group).id();
    fix(aws, &stack).assert_awaited(&moved, "node-alive");
}

#[test]
fn a_leak_of_a_live_node_goes_when_the_nodes_cluster_is_dead() {
    let (mut aws, net, group, stack) = group_stack();
    aws.eks_group(&net, "shop");
    let node = aws.node(&net, "shop", &[]).id();
    let untagged = aws.cni_interface(&net, &node).in_group(&group).id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([&untagged, &stack]);
    janitor.assert_removed(&untagged, "cluster-dead");
}

#[test]
fn a_leak_with_no_single_owner_is_kept_whatever_its_node() {
    let (mut aws, net, group, stack) = group_stack();
    let of_two = aws.leak(&net).of_cluster("shop").owned_by("blog").in_group(&group).id();
    let shared = aws.leak(&net).tag("kubernetes.io/cluster/shop", "shared").in_group(&group).id();
    let janitor = fix(aws, &stack);
    janitor.assert_kept(&of_two, "shared");
    janitor.assert_kept(&shared, "shared");
}

#[test]
fn a_branch_interface_that_serves_a_pod_has_no_attachment_and_is_kept() {
    let (mut aws, net, group, stack) = group_stack();
    aws.eks_group(&net, "shop");
    let branch = aws.interface(&net, "aws-k8s-branch-eni").owned_by("shop").in_group(&group);
    let branch = branch.with(|it| it.status = "in-use".into()).id();
    fix(aws, &stack).assert_kept(&branch, "serves-pod");
}

#[test]
fn another_accounts_interface_is_kept_though_its_node_is_unknown_here() {
    let (mut aws, net, stack) = vpc_stack();
    let node = aws.forgotten_node();
    let foreign = aws.cni_interface(&net, &node).with(|it| it.account = Some("444455556666".into())).id();
    fix(aws, &stack).assert_kept(&foreign, "other-account");
}

#[test]
fn a_leak_that_holds_nothing_of_the_target_is_out_of_scope() {
    let (mut aws, net, group, stack) = group_stack();
    let leak = aws.leak(&net).in_group(&group).id();
    aws.leak(&net);
    fix(aws, &stack).assert_changed([&leak, &stack]);
}

/// A node of `shop` whose secondary interface alone holds the stack's group. Returns the node, then the interface.
fn attached_scene(adjust: impl FnOnce(&mut Account, &str)) -> (Deployment, String, String) {
    let (mut aws, net, group, stack) = group_stack();
    aws.eks_group(&net, "shop");
    let node = aws.node(&net, "shop", &[]).id();
    let secondary = aws.pod_interface(&net, &node).in_group(&group).id();
    adjust(&mut aws, &node);
    (fix(aws, &stack), node, secondary)
}

#[test]
fn a_dead_clusters_secondary_interface_is_detached_and_then_deleted() {
    let (janitor, node, secondary) = attached_scene(|_, _| {});
    let actions: Vec<_> = janitor.world().changes().iter().map(|it| (it.action, it.error.is_none())).collect();
    let expected = ["ec2:DetachNetworkInterface", "ec2:DeleteNetworkInterface", "cloudformation:DeleteStack"];
    assert_eq!(actions, expected.map(|action| (action, true)));
    janitor.assert_removed(&secondary, "cluster-dead");
    assert!(janitor.account().exists(&node));
}

#[test]
fn nothing_is_detached_from_a_node_with_the_keep_tag_or_a_second_cluster() {
    for (key, value) in [("eks-janitor/keep", ""), ("kubernetes.io/cluster/blog", "owned")] {
        let (janitor, node, _) = attached_scene(|aws, node| aws.tag(node, key, value));
        janitor.assert_changed([]);
        janitor.assert_kept(&node, "instance-alive");
    }
}

#[test]
fn nothing_is_detached_from_a_live_clusters_node() {
    let (mut aws, net, group, stack) = group_stack();
    aws.cluster(&net, "shop");
    let node = aws.node(&net, "shop", &[]).id();
    aws.pod_interface(&net, &node).in_group(&group);
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept(&node, "cluster-alive");
}

#[test]
fn nothing_is_detached_from_a_node_that_holds_the_group_anyway() {
    let (mut aws, net, group, stack) = group_stack();
    aws.eks_group(&net, "shop");
    let node = aws.node(&net, "shop", &[&group]).id();
    aws.pod_interface(&net, &node).in_group(&group);
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    assert_eq!(janitor.item(&node, Status::Kept).interfaces.len(), 2);
}

#[test]
fn nothing_is_detached_for_a_group_that_is_merely_named() {
    let (mut aws, net, group, _) = group_stack();
    aws.eks_group(&net, "shop");
    let node = aws.node(&net, "shop", &[]).id();
    aws.pod_interface(&net, &node).in_group(&group);
    let janitor = ask(aws, json!({"securityGroup": group}));
    janitor.assert_changed([]);
    janitor.assert_kept(&node, "instance-alive");
}

fn removing_unowned() -> Settings {
    Settings { remove_unowned_interfaces: true, ..Settings::default() }
}

#[test]
fn an_unknown_interface_is_kept_with_the_command_that_deletes_it() {
    let (mut aws, net, group, stack) = group_stack();
    let unknown = aws.interface(&net, "").in_group(&group).id();
    let janitor = fix(aws, &stack);
    janitor.assert_kept(&unknown, "unknown-make");
    let command = format!("aws ec2 delete-network-interface --region eu-west-1 --network-interface-id {unknown}");
    assert_eq!(janitor.item(&unknown, Status::Kept).next.unwrap().command, Some(command));
}

#[test]
fn an_unknown_interface_goes_by_choice_unless_a_service_or_a_stack_has_it() {
    let (mut aws, net, group, stack) = group_stack();
    let others = aws.group(&net, "others").id();
    aws.extend_stack(&stack).with("Others", "AWS::EC2::SecurityGroup", &others);
    let unknown = aws.interface(&net, "").in_group(&group).id();
    let managed = aws.interface(&net, "").in_group(&others).with(|it| it.requester_managed = true).id();
    let declared = aws.interface(&net, "").in_group(&others).id();
    let beside_them = aws.interface(&net, "").in_group(&others).id();
    aws.stack("licence").with("Address", "AWS::EC2::NetworkInterface", &declared);
    let janitor = fix_with(aws, &stack, removing_unowned());
    janitor.assert_removed(&unknown, "unowned");
    janitor.assert_kept(&managed, "service-owned");
    janitor.assert_kept(&declared, "stack-owned");
    // Its going would free nothing, since bystanders use the same group.
    janitor.assert_kept(&beside_them, "held");
}

#[test]
fn an_unknown_interface_stays_when_what_it_holds_is_merely_named() {
    let (mut aws, net, group, _) = group_stack();
    let unknown = aws.interface(&net, "").in_group(&group).id();
    aws.request(json!({"securityGroup": group}));
    run_with(aws, removing_unowned()).assert_kept(&unknown, "unknown-make");
}
