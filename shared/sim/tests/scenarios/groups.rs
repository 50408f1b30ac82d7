//! Rows 4 and 5: security groups, and the rules that name them.

use janitor_core::model::resource_type::{GROUP, SUBNET};
use janitor_core::report::Status;
use janitor_sim::Account;
use serde_json::json;

use crate::support::*;

#[test]
fn ekss_group_goes_after_the_leak_that_held_it() {
    let (mut aws, net, stack) = vpc_stack();
    let group = aws.eks_group(&net, "shop").id();
    let leak = aws.leak(&net).in_group(&group).id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([&leak, &group, &stack]);
    janitor.assert_gone(&stack);
}

#[test]
fn a_controllers_group_goes_though_its_balancer_is_long_gone() {
    let (mut aws, net, stack) = vpc_stack();
    let backend = aws.group(&net, "k8s-traffic-shop-1f2e").tag("elbv2.k8s.aws/cluster", "shop");
    let backend = backend.tag("elbv2.k8s.aws/resource", "backend-sg").id();
    fix(aws, &stack).assert_removed(&backend, "cluster-dead");
}

#[test]
fn a_group_that_is_only_tagged_owned_is_kept() {
    let (mut aws, net, stack) = vpc_stack();
    aws.eks_group(&net, "shop");
    let by_hand = aws.group(&net, "shop-nodes").owned_by("shop").id();
    let selected = aws.group(&net, "shop-extra").tag("karpenter.sh/discovery", "shop").id();
    let janitor = fix(aws, &stack);
    janitor.assert_kept(&by_hand, "not-from-kubernetes");
    janitor.assert_kept(&selected, "not-from-kubernetes");
}

#[test]
fn a_group_that_another_stack_owns_is_kept() {
    let (mut aws, net, stack) = vpc_stack();
    let group = aws.eks_group(&net, "shop").id();
    aws.stack("imported").with("Group", GROUP, &group);
    fix(aws, &stack).assert_kept(&group, "stack-owned");
}

#[test]
fn a_dead_clusters_group_with_a_member_is_kept_with_the_rules_that_name_it() {
    let (mut aws, net, stack) = vpc_stack();
    let (group, other) = (aws.eks_group(&net, "shop").id(), aws.group(&net, "cache").id());
    aws.database(&net).in_group(&group);
    let rule = aws.rule(&other, &group).id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept(&group, "held");
    janitor.assert_kept(&rule, "held");
}

#[test]
fn a_member_in_an_associated_vpc_keeps_a_group_and_the_rules_that_name_it() {
    let (mut aws, net, stack) = vpc_stack();
    let (group, other) = (aws.eks_group(&net, "shop").id(), aws.group(&net, "cache").id());
    let associated = aws.network();
    let member = aws.database(&associated).in_group(&group).id();
    let rule = aws.rule(&other, &group).id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept(&rule, "held");
    assert!(janitor.notices().contains(&member));
}

#[test]
fn a_controllers_group_is_kept_for_a_balancer_that_has_no_interface_yet() {
    let (mut aws, net, stack) = vpc_stack();
    aws.eks_group(&net, "shop");
    let ingress = aws.ingress(&net, "shop", "web");
    aws.keep(&ingress.balancer);
    aws.has.interfaces.clear();
    fix(aws, &stack).assert_kept(&ingress.group, "held");
}

#[test]
fn only_the_rules_that_name_the_doomed_group_are_revoked_in_both_directions() {
    let (mut aws, net, group, stack) = group_stack();
    let [database, client] = ["database", "client"].map(|name| aws.group(&net, name).id());
    aws.database(&net).in_group(&database);
    let ingress = aws.rule(&database, &group).id();
    let egress = aws.rule(&database, &group).with(|it| it.egress = true).id();
    aws.rule(&database, &client);
    aws.rule(&group, &group);
    let janitor = fix(aws, &stack);
    assert_eq!(janitor.changed().len(), 3);
    for (rule, direction) in [(&ingress, "ingress"), (&egress, "egress")] {
        janitor.assert_removed(rule, "names-empty-group");
        let needs = janitor.item(rule, Status::Removed).restore_needs.unwrap();
        assert!(needs.contains(&group) && needs.ends_with("since it has gone"), "{needs}");
        let restore = janitor.restore_command(rule);
        assert!(restore.starts_with(&format!("aws ec2 authorize-security-group-{direction} ")), "{restore}");
        assert!(restore.contains(&database) && restore.contains(&group), "{restore}");
    }
    janitor.assert_gone(&stack);
}

#[test]
fn groups_that_name_each_other_both_go() {
    let (mut aws, net, stack) = vpc_stack();
    let (own, service) = (aws.eks_group(&net, "shop").id(), aws.classic_service(&net, "shop", "web"));
    aws.rule(&own, &service.group);
    aws.rule(&service.group, &own);
    let janitor = fix(aws, &stack);
    janitor.assert_removed(&own, "cluster-dead");
    janitor.assert_removed(&service.group, "cluster-dead");
    janitor.assert_gone(&stack);
}

#[test]
fn a_rule_carries_traffic_while_the_doomed_group_has_a_member() {
    let (mut aws, net, group, stack) = group_stack();
    let database = aws.group(&net, "database").id();
    aws.instance(&net, &[&group]);
    let rule = aws.rule(&database, &group).id();
    fix(aws, &stack).assert_kept(&rule, "held");
}

#[test]
fn a_rule_is_kept_for_a_group_that_is_merely_named() {
    let (mut aws, net, group, _) = group_stack();
    let database = aws.group(&net, "database").id();
    let rule = aws.rule(&database, &group).id();
    ask(aws, json!({"securityGroup": group})).assert_kept(&rule, "group-not-doomed");
}

#[test]
fn a_rule_is_kept_by_its_own_tag_or_its_groups() {
    let (mut aws, net, group, stack) = group_stack();
    let [plain, kept] = ["plain", "kept"].map(|name| aws.group(&net, name).id());
    let rules = [&plain, &kept].map(|holder| aws.rule(holder, &group).id());
    aws.keep(&rules[0]);
    aws.keep(&kept);
    let janitor = fix(aws, &stack);
    rules.iter().for_each(|rule| janitor.assert_kept(rule, "keep-tag"));
}

#[test]
fn a_rule_in_a_peered_vpc_holds_nothing_and_is_left() {
    let (mut aws, net, group, stack) = group_stack();
    let peer = aws.network();
    let remote = aws.group(&peer, "remote").id();
    aws.rule(&remote, &group);
    let leak = aws.leak(&net).in_group(&group).id();
    fix(aws, &stack).assert_changed([&leak, &stack]);
}

#[test]
fn a_retained_group_is_never_doomed() {
    let mut aws = Account::new();
    let net = aws.network();
    let [retained, database] = ["retained", "database"].map(|name| aws.group(&net, name).id());
    aws.rule(&database, &retained);
    let stack = aws.stack("app").with("Group", GROUP, &retained).retained().with("Subnet", SUBNET, &net.subnet).id();
    let leak = aws.leak(&net).id();
    fix(aws, &stack).assert_changed([&leak, &stack]);
}

#[test]
fn a_group_that_cloudformation_has_not_reached_is_not_doomed() {
    let (mut aws, net, group, stack) = group_stack();
    let database = aws.group(&net, "database").id();
    aws.rule(&database, &group);
    aws.cluster(&net, "shop");
    aws.extend_stack(&stack).with("ControlPlane", "AWS::EKS::Cluster", "shop");
    aws.delete_stack(&stack).unwrap();
    aws.request(json!({"stack": "app"}));
    let mut janitor = janitor_sim::Deployment::new(aws);
    janitor.run_for(janitor_sim::minutes(8));
    janitor.assert_changed([]);
    janitor.settle();
    janitor.assert_gone(&stack);
}
