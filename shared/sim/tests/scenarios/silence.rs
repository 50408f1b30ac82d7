//! Failures that the janitor cannot mend, and that somebody must hear of all the same.

use insta::assert_snapshot;
use janitor_core::model::ComponentKind;
use janitor_core::model::resource_type::*;
use janitor_core::report::{Outcome, Status};
use janitor_sim::{Account, Caller, minutes};
use serde_json::json;

use crate::support::*;

const PATCH: &str = "Custom::AWSCDK-EKS-KubernetesPatch";
const POLICY: &str = "arn:aws:iam::111122223333:policy/KarpenterController-shop";

#[test]
fn a_failed_patch_and_certificate_leave_the_cluster_billed() {
    let (mut aws, net, _, stack) = group_stack();
    aws.cluster(&net, "shop");
    let certificate = "arn:aws:acm:eu-west-1:111122223333:certificate/1a2b";
    let nested = aws.stack("app-dns").with("Certificate", "AWS::CertificateManager::Certificate", certificate);
    let nested = nested.failing(9, "Certificate is in use").id();
    let root = aws.extend_stack(&stack).with_service_role().stopping_at_failure().with("Dns", STACK, &nested);
    root.with("Cluster", CDK_CLUSTER, "shop").with("DnsPatch", PATCH, "patch").failing(9, "kubectl is not logged in");
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    assert_snapshot!(janitor.notices());
}

#[test]
fn a_newer_cluster_of_the_name_is_not_said_to_be_the_stacks() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    aws.extend_stack(&shop.stack).with("Pages", "AWS::S3::Bucket", "pages").failing(9, "It is not empty");
    aws.fail_stack(&shop.stack);
    aws.wait(minutes(30));
    let elsewhere = aws.network();
    aws.cluster(&elsewhere, "shop");
    let notices = run(aws).notices();
    assert!(notices.contains("A newer one is now called shop") && !notices.contains("still up"), "{notices}");
}

#[test]
fn any_tie_to_eks_brings_a_notice_and_a_website_gets_none() {
    type Tie = fn(&mut Account, &str);
    let ties: [(Tie, usize); 5] = [
        (|_, _| {}, 0),
        (|aws, stack| aws.tag(stack, "alpha.eksctl.io/cluster-name", "shop"), 1),
        (|aws, stack| drop(aws.extend_stack(stack).with("Access", ACCESS_ENTRY, "admin|shop")), 1),
        (|aws, stack| drop(aws.extend_stack(stack).with("Policy", MANAGED_POLICY, POLICY).failing(9, "attached")), 1),
        (
            |aws, stack| {
                let gone = aws.stack("site-eks").with("Patch", PATCH, "patch").id();
                aws.extend_stack(stack).with("Eks", STACK, &gone);
            },
            1,
        ),
    ];
    for (number, (tie, notices)) in ties.into_iter().enumerate() {
        let mut aws = Account::new();
        let stack = aws.stack("site").with("Pages", "AWS::S3::Bucket", "pages").failing(9, "It is not empty").id();
        tie(&mut aws, &stack);
        let janitor = fix(aws, &stack);
        janitor.assert_changed([]);
        assert_eq!(janitor.notices().matches("--retain-resources Pages").count(), notices, "tie {number}");
    }
}

#[test]
fn an_address_range_is_retried_once_its_subnets_are_gone_and_names_one_that_is_not() {
    for has_outside_subnet in [false, true] {
        let (mut aws, net, _, stack) = group_stack();
        let range = "vpc-cidr-assoc-0a1b2c3d";
        aws.extend_stack(&stack).with("Range", RANGE, &format!("{range}|{}", net.vpc)).failing(1, "It has a subnet");
        aws.has.range_of_subnet.extend(has_outside_subnet.then(|| (net.subnet.clone(), range.to_owned())));
        let janitor = fix(aws, &stack);
        match has_outside_subnet {
            true => janitor.assert_kept(&net.subnet, "never-removed"),
            false => janitor.assert_gone(&stack),
        }
    }
}

#[test]
fn a_refused_delete_cluster_names_only_a_failed_nodegroup_and_does_so_once() {
    for (status, notices) in [("CREATE_FAILED", 1), ("DELETE_FAILED", 1), ("ACTIVE", 0), ("DELETING", 0)] {
        let mut aws = Account::new();
        let net = aws.network();
        aws.cluster(&net, "shop");
        aws.nodegroup(&net, "shop", "workers");
        aws.leak(&net).of_cluster("shop");
        aws.has.nodegroups.get_mut("shop/workers").unwrap().status = status.into();
        for delay in [0, 5, 10] {
            aws.after(minutes(delay), |aws| drop(aws.delete_cluster("shop", Caller::User)));
        }
        let janitor = run(aws);
        janitor.assert_changed([]);
        assert_eq!(janitor.notices().matches("aws eks delete-nodegroup").count(), notices, "{status}");
    }
}

#[test]
fn a_clusters_notice_does_not_call_the_way_clear_while_its_stack_is_failed() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    aws.leak(&shop.network).of_cluster("shop").in_group(&shop.eks_group);
    aws.database(&shop.network);
    aws.fail_stack(&shop.stack);
    aws.events.clear();
    let notice = ask(aws, json!({"cluster": "shop"})).notices();
    assert!(
        notice.contains("its stack is still failed") && notice.contains("fix --stack eksctl-shop-cluster"),
        "{notice}"
    );
}

#[test]
fn a_regional_nat_gateway_is_named_though_it_has_no_interface() {
    let (mut aws, net, stack) = vpc_stack();
    let gateway = "nat-0a1b2c3d";
    aws.has.others.insert(gateway.into(), Default::default());
    aws.has.vpc_of_other.insert(gateway.into(), net.vpc.clone().into());
    aws.component(&net, ComponentKind::RouteTable);
    fix(aws, &stack).assert_kept(gateway, "never-removed");
}

#[test]
fn a_refusal_with_no_blocker_in_sight_is_told_too() {
    let mut aws = Account::new();
    let net = aws.network();
    let blocker = aws.database(&net).id();
    aws.delete_subnet(&net.subnet, Caller::User).unwrap_err();
    aws.has.interfaces.remove(&blocker);
    let refusal = aws.events[0].clone();
    for minute in 1..40 {
        let refusal = refusal.clone();
        aws.after(minutes(minute), |aws| aws.events.push(refusal));
    }
    let janitor = run(aws);
    assert_eq!(janitor.report().outcome, Outcome::GaveUp);
    assert_snapshot!(janitor.notices());
}

#[test]
fn a_mistyped_cluster_has_no_trace_and_is_offered_near_names() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.eks_group(&net, "checkout");
    aws.cluster(&net, "chekcout-2");
    aws.cluster(&net, "billing");
    assert_snapshot!(ask(aws, json!({"cluster": "chekcout"})).notices());
}

#[test]
fn the_heading_counts_the_things_that_are_labelled_kept() {
    let (mut aws, net, stack) = vpc_stack();
    let group = aws.eks_group(&net, "shop").id();
    let (node, database) = (aws.instance(&net, &[&group]).id(), aws.database(&net).id());
    let janitor = fix(aws, &stack);
    let notice = janitor.notices();
    assert!(notice.contains("2 things need you") && notice.matches("KEPT").count() == 2, "{notice}");
    assert_eq!([node, database, group].map(|id| janitor.item(&id, Status::Kept).follows), [false, false, true]);
}
