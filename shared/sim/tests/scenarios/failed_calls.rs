//! What the janitor makes of a call that fails.

use janitor_core::error::ErrorKind;
use janitor_core::report::{Outcome, Status};
use janitor_core::settings::Settings;
use janitor_sim::{Account, Deployment, Fault, World, seconds};
use serde_json::json;

use crate::support::*;

const DELETE_INTERFACE: &str = "ec2:DeleteNetworkInterface";

fn leak_despite(action: &str, times: usize, fault: Fault) -> (Deployment, String, String) {
    let (mut aws, net, group, stack) = group_stack();
    let leak = aws.leak(&net).in_group(&group).id();
    (fix_despite(aws, &stack, action, times, fault), leak, stack)
}

#[test]
fn a_denied_read_of_the_owner_means_keep_and_the_notice_names_the_action() {
    let actions = [
        "eks:DescribeCluster",
        "ec2:DescribeVpcs",
        "ec2:DescribeInstances",
        "elasticloadbalancing:DescribeTargetHealth",
        "elasticloadbalancing:DescribeLoadBalancerAttributes",
    ];
    for action in actions {
        let (mut aws, net, stack) = vpc_stack();
        let ingress = aws.ingress(&net, "shop", "web");
        let janitor = fix_despite(aws, &stack, action, ALWAYS, Fault::Denied);
        janitor.assert_changed([]);
        assert!(janitor.notices().contains(&format!("Allow {action}")), "{}", janitor.notices());
        assert!(janitor.account().exists(&ingress.balancer));
    }
}

#[test]
fn a_denied_listing_is_not_an_empty_one() {
    for action in ["ec2:DescribeNetworkInterfaces", "ec2:DescribeSecurityGroups", "cloudformation:ListStackResources"] {
        let (janitor, ..) = leak_despite(action, ALWAYS, Fault::Denied);
        assert_eq!(janitor.calls_of("cloudformation:DeleteStack"), 0);
        assert_eq!(janitor.report().outcome, Outcome::Blocked);
        assert!(janitor.notices().contains(action), "{}", janitor.notices());
    }
}

#[test]
fn a_denied_look_up_of_the_node_is_not_a_forgotten_node() {
    let (janitor, leak, _) = leak_despite("ec2:DescribeInstances", ALWAYS, Fault::Denied);
    janitor.assert_kept(&leak, "unreadable");
}

#[test]
fn a_stack_that_cannot_be_read_gets_a_notice() {
    let (janitor, ..) = leak_despite("cloudformation:DescribeStacks", ALWAYS, Fault::Denied);
    janitor.assert_changed([]);
    janitor.assert_kept("app", "unreadable");
}

#[test]
fn throttling_means_look_again() {
    for action in ["ec2:Describe", DELETE_INTERFACE, "cloudformation:", "dynamodb:", "sqs:", "sns:"] {
        let (janitor, leak, stack) = leak_despite(action, 2, Fault::Throttled);
        janitor.assert_changed([&leak, &stack]);
        assert_eq!(janitor.report().outcome, Outcome::Resolved, "{action}");
    }
}

#[test]
fn a_job_that_can_never_read_the_account_gives_up_and_says_why() {
    let (janitor, ..) = leak_despite("ec2:DescribeInstances", ALWAYS, Fault::Throttled);
    janitor.assert_changed([]);
    assert_eq!(janitor.report().outcome, Outcome::GaveUp);
    assert!(janitor.notices().contains("ec2:DescribeInstances"));
}

#[test]
fn already_gone_is_success() {
    let (mut aws, net, group, stack) = group_stack();
    let leak = aws.leak(&net).in_group(&group).id();
    aws.fail_stack(&stack);
    let swept = leak.clone();
    aws.after(seconds(5), move |aws| aws.delete_interface(&swept).unwrap());
    let mut janitor = Deployment::new(aws);
    janitor.world().fail_calls("ec2:DescribeNetworkInterfaces", 0..1, Fault::Slow(seconds(10)));
    janitor.settle();
    assert_eq!(janitor.world().changes()[0].error.as_ref().map(|it| it.kind), Some(ErrorKind::Gone));
    janitor.assert_changed([&leak, &stack]);
    assert_eq!(janitor.report().outcome, Outcome::Resolved);
}

#[test]
fn a_removal_whose_answer_was_lost_is_reported_as_such() {
    let (janitor, leak, stack) = leak_despite(DELETE_INTERFACE, 1, Fault::AnswerLost);
    janitor.assert_changed([&leak, &stack]);
    assert!(janitor.item(&leak, Status::Removed).reason.ends_with("(AWS's answer is not on record)"));
}

#[test]
fn in_use_means_look_again_for_an_interface_a_group_or_a_target_group() {
    for action in [DELETE_INTERFACE, "ec2:DeleteSecurityGroup", "elasticloadbalancing:DeleteTargetGroup"] {
        let (mut aws, net, stack) = vpc_stack();
        aws.leak(&net);
        aws.ingress(&net, "shop", "web");
        let janitor = fix_despite(aws, &stack, action, 3, Fault::Error(ErrorKind::InUse, "InUse"));
        assert_eq!(janitor.calls_of(action), 4);
        janitor.assert_gone(&stack);
    }
}

#[test]
fn in_use_is_a_keep_for_a_balancer() {
    let (mut aws, net, stack) = vpc_stack();
    let ingress = aws.ingress(&net, "shop", "web");
    let fault = Fault::Error(ErrorKind::InUse, "ResourceInUse");
    let janitor = fix_despite(aws, &stack, "elasticloadbalancing:DeleteLoadBalancer", 1, fault);
    janitor.assert_changed([]);
    janitor.assert_kept(&ingress.balancer, "call-refused");
}

#[test]
fn any_other_refusal_is_a_keep_until_the_job_reopens() {
    let (mut janitor, leak, stack) = leak_despite(DELETE_INTERFACE, 1, Fault::Denied);
    janitor.assert_kept(&leak, "call-refused");
    janitor.account().request(json!({"stack": "app"}));
    janitor.settle();
    janitor.assert_changed([&leak, &stack]);
}

#[test]
fn a_refused_retry_is_a_keep_and_is_not_counted() {
    let (janitor, ..) = leak_despite("cloudformation:DeleteStack", ALWAYS, Fault::Denied);
    janitor.assert_kept("app", "call-refused");
    assert_eq!((janitor.calls_of("cloudformation:DeleteStack"), janitor.jobs()[0].work.memory.retries), (1, 0));
}

#[test]
fn a_plan_is_not_acted_on_once_it_is_thirty_seconds_old() {
    let (mut aws, net, group, stack) = group_stack();
    let leak = aws.leak(&net).in_group(&group).id();
    aws.fail_stack(&stack);
    let claimed = leak.clone();
    aws.after(seconds(20), move |aws| aws.keep(&claimed));
    let mut janitor = Deployment::new(aws);
    janitor.world().fail_calls("ec2:DescribeInstances", 0..1, Fault::Slow(seconds(31)));
    janitor.settle();
    janitor.assert_kept(&leak, "keep-tag");
}

/// Whichever call is slow, a cluster that is born during it must not lose what it makes.
#[test]
fn owners_are_read_after_candidates() {
    for slow_call in 0..30 {
        let mut aws = Account::new();
        let net = aws.network();
        aws.eks_group(&net, "shop");
        aws.request(json!({"cluster": "shop"}));
        let world = World::new(aws);
        let newborn = std::rc::Rc::new(std::cell::OnceCell::new());
        let born = newborn.clone();
        world.account().after(seconds(10), move |aws| {
            aws.creating_cluster(&net, "shop");
            born.set(aws.classic_service(&net, "shop", "web").balancer).unwrap();
        });
        world.fail_calls("", slow_call..slow_call + 1, Fault::Slow(seconds(15)));
        let mut janitor = Deployment::with(world, Settings::default());
        janitor.settle();
        assert!(janitor.account().exists(newborn.get().unwrap()), "call {slow_call} was slow");
    }
}
