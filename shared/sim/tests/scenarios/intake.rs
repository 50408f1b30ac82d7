//! Events that are wrong, foreign or incomplete, and requests as people write them.

use janitor_core::intake::{Envelope, Handled};
use janitor_core::model::resource_type::STACK;
use janitor_core::report::Outcome;
use janitor_core::target::Target;
use janitor_sim::{Account, Caller, Deployment, Fault};
use serde_json::{Value, json};

use crate::support::*;

/// A deployment, and one real event of each trigger that AWS sends: all are still true.
fn triggers() -> (Deployment, Vec<Envelope>) {
    let (mut aws, net, stack) = vpc_stack();
    let (group, gateway) = (aws.cluster(&net, "shop"), aws.gateway(&net));
    aws.cluster(&net, "blog");
    let workers = aws.nodegroup(&net, "blog", "workers");
    aws.balancer(&net, "classic", "edge", &[]);
    aws.fail_stack(&stack);
    aws.set_resource_status(&stack, "VPC", "DELETE_IN_PROGRESS", "");
    aws.delete_cluster("shop", Caller::User).unwrap();
    aws.delete_nodegroup(&workers.id, Caller::User).unwrap();
    aws.delete_group(&group, Caller::User).unwrap_err();
    aws.delete_subnet(&net.subnet, Caller::User).unwrap_err();
    aws.delete_vpc(&net.vpc, Caller::User).unwrap_err();
    aws.detach_gateway(&gateway, Caller::User).unwrap_err();
    let events = std::mem::take(&mut aws.events);
    (Deployment::new(aws), events)
}

#[track_caller]
fn assert_ignored(janitor: &Deployment, event: &Envelope, cause: &str) {
    let handled = janitor.handle(event);
    assert!(matches!(&handled, Ok(Handled::Ignored(given)) if given.contains(cause)), "{handled:?} for {event:?}");
    assert_eq!(janitor.jobs(), []);
}

#[test]
fn each_trigger_finds_its_target() {
    let (janitor, events) = triggers();
    let kinds = events.iter().map(|event| match janitor.handle(event).unwrap() {
        Handled::Passed(targets) => json!(targets[0])["kind"].clone(),
        Handled::Ignored(cause) => panic!("{cause}"),
    });
    let expected = ["stack", "stack", "deleted-cluster", "nodegroup", "security-group", "subnet", "vpc", "gateway"];
    assert_eq!(kinds.collect::<Vec<_>>(), expected);
}

#[test]
fn another_account_region_or_source_is_ignored() {
    let (janitor, events) = triggers();
    for event in events {
        assert_ignored(&janitor, &Envelope { account: "444455556666".into(), ..event.clone() }, "444455556666");
        assert_ignored(&janitor, &Envelope { region: "us-east-2".into(), ..event.clone() }, "us-east-2");
        assert_ignored(&janitor, &Envelope { source: "aws.s3".into(), ..event.clone() }, "no trigger");
        assert_ignored(&janitor, &Envelope { detail_type: "Object Created".into(), ..event }, "no trigger");
    }
    assert_ignored(&janitor, &Envelope::default(), "account");
}

#[test]
fn a_stack_id_of_another_account_is_ignored() {
    let (janitor, mut events) = triggers();
    events[0].detail["stack-id"] = "arn:aws:cloudformation:eu-west-1:444455556666:stack/app/1".into();
    assert_ignored(&janitor, &events[0], "not a stack of this account");
}

#[test]
fn a_malformed_detail_is_ignored() {
    let (janitor, events) = triggers();
    for (event, detail) in itertools::iproduct!(&events, [json!(null), json!("text"), json!(7), json!([]), json!({})]) {
        assert_ignored(&janitor, &Envelope { detail, ..event.clone() }, "");
    }
}

/// The JSON pointer of everything inside `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, inner)| (format!("{at}/{key}"), inner));
    fields.flat_map(|(pointer, inner)| pointers(inner, &pointer).into_iter().chain([pointer])).collect()
}

#[test]
fn a_missing_or_mistyped_field_never_leads_to_another_target() {
    let (janitor, events) = triggers();
    let title = |event: &Envelope| match janitor.handle(event).expect("bad input is not retried") {
        Handled::Passed(targets) => Some(targets[0].title()),
        Handled::Ignored(_) => None,
    };
    for event in &events {
        let target = title(event);
        let wrong = [json!(null), json!(""), json!(-1e300), json!([]), json!({"a": 1})];
        for (pointer, value) in itertools::iproduct!(pointers(&event.detail, ""), wrong) {
            let mut damaged = event.clone();
            *damaged.detail.pointer_mut(&pointer).unwrap() = value;
            assert!([&None, &target].contains(&&title(&damaged)), "{damaged:?}");
        }
    }
}

#[test]
fn a_nodegroups_cluster_is_found_under_either_key_of_the_request() {
    let (janitor, events) = triggers();
    for key in ["name", "clusterName"] {
        let detail =
            json!({"eventName": "DeleteNodegroup", "requestParameters": {key: "blog", "nodegroupName": "workers"}});
        let handled = janitor.handle(&Envelope { detail, ..events[3].clone() }).unwrap();
        assert!(matches!(&handled, Handled::Passed(it) if it[0].title() == "nodegroup blog/workers"), "{handled:?}");
    }
}

#[test]
fn refusals_of_the_janitor_and_of_aws_itself_are_ignored() {
    let (mut aws, net, group, _) = group_stack();
    aws.leak(&net).in_group(&group);
    aws.delete_group(&group, Caller::Janitor).unwrap_err();
    aws.delete_group(&group, Caller::Eks).unwrap_err();
    let mut events = std::mem::take(&mut aws.events);
    let janitor = Deployment::new(aws);
    assert_ignored(&janitor, &events[0], "the janitor's own call");
    assert_ignored(&janitor, &events[1], "eks.amazonaws.com");
    events[1].detail["userIdentity"]["invokedBy"] = "cloudformation.amazonaws.com".into();
    assert_ignored(&janitor, &events[1], "cloudformation.amazonaws.com");
}

#[test]
fn a_call_that_succeeded_or_was_forbidden_is_no_refusal() {
    let (janitor, mut events) = triggers();
    for code in [json!(null), json!("Client.UnauthorizedOperation")] {
        events[4].detail["errorCode"] = code;
        assert_ignored(&janitor, &events[4], "DependencyViolation");
    }
}

#[test]
fn the_clean_up_of_an_update_or_a_rollback_is_no_deletion() {
    for status in ["UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "ROLLBACK_IN_PROGRESS", "ROLLBACK_FAILED"] {
        let (mut aws, net, group, stack) = group_stack();
        aws.leak(&net).in_group(&group);
        aws.set_stack_status(&stack, status, "The following resource(s) failed to delete: [Nodes]. ");
        aws.set_resource_status(&stack, "Nodes", "DELETE_IN_PROGRESS", "");
        aws.set_resource_status(&stack, "Nodes", "DELETE_FAILED", "has a dependent object");
        assert_eq!(run(aws).jobs(), []);
    }
}

#[test]
fn a_late_event_does_not_reach_a_new_stack_of_the_same_name() {
    let (mut aws, net, group, stack) = group_stack();
    let leak = aws.leak(&net).in_group(&group).id();
    aws.fail_stack(&stack);
    aws.delete_interface(&leak).unwrap();
    aws.delete_stack(&stack).unwrap();
    aws.wait(janitor_sim::minutes(5));
    aws.stack("app").network(&net);
    aws.leak(&net);
    assert_eq!(run(aws).jobs(), []);
}

#[test]
fn a_passing_failure_asks_for_the_event_again() {
    let (janitor, events) = triggers();
    janitor.world().fail_calls("cloudformation:DescribeStacks", 0..1, Fault::Throttled);
    janitor.handle(&events[0]).unwrap_err();
    assert!(matches!(janitor.handle(&events[0]), Ok(Handled::Passed(_))));
}

#[test]
fn a_request_may_give_a_name_or_an_arn_with_stray_spaces() {
    let (mut aws, net, group, nested) = group_stack();
    aws.leak(&net).in_group(&group);
    let root = aws.stack("platform").with("App", STACK, &nested).id();
    aws.fail_stack(&root);
    let janitor = Deployment::new(aws);
    let arn = |resource: String| format!("arn:aws:{}", resource.replacen(':', ":eu-west-1:111122223333:", 1));
    let stack = Target::Stack { id: root.clone().into() };
    let cluster = Target::Cluster { name: "shop".into(), vpcs: [].into(), named: true };
    let requests = [
        (json!({"stack": "platform"}), stack.clone()),
        (json!({"stack": format!(" {root}\n"), "region": " eu-west-1 "}), stack.clone()),
        (json!({"stack": "app"}), stack),
        (json!({"cluster": "\tshop "}), cluster.clone()),
        (json!({"cluster": arn("eks:cluster/shop".into())}), cluster),
        (json!({"securityGroup": arn(format!("ec2:security-group/{group}"))}), Target::SecurityGroup { id: group }),
        (json!({"subnet": format!("{} ", net.subnet)}), Target::Subnet { id: net.subnet }),
        (json!({"vpc": net.vpc, "dryRun": false}), Target::Vpc { id: net.vpc.into() }),
    ];
    for (detail, target) in requests {
        let request = janitor.account().request(detail);
        assert_eq!(janitor.handle(&request), Ok(Handled::Passed(vec![target])));
    }
}

#[test]
fn a_bad_request_is_answered_once_with_its_cause() {
    let requests = [
        (json!("app"), "not a JSON object"),
        (json!({}), "exactly one of"),
        (json!({"stack": "app", "cluster": "shop"}), "exactly one of"),
        (json!({"stack": "app", "dryrun": true}), "unknown key \"dryrun\""),
        (json!({"stack": "app", "dryRun": "true"}), "dryRun must be true or false"),
        (json!({"stack": 7}), "stack must be a string"),
        (json!({"stack": " "}), "is not a stack's name or id"),
        (json!({"stack": "missing"}), "stack missing does not exist"),
        (json!({"stack": "app"}), "stack app is CREATE_COMPLETE"),
        (json!({"stack": "app", "region": "us-east-2"}), "region us-east-2 is not covered"),
        (json!({"cluster": "arn:aws:eks:eu-west-1:444455556666:cluster/shop"}), "belongs to account 444455556666"),
        (json!({"cluster": "arn:aws:eks:us-east-2:111122223333:cluster/shop", "region": "eu-west-1"}), "the ARN says"),
        (json!({"vpc": "subnet-0a1b2c3d"}), "is not a VPC's id"),
        (json!({"securityGroup": "sg-*"}), "is not a security group's id"),
        (json!({"subnet": "subnet-0a1b2c3d"}), "does not exist"),
    ];
    for (detail, cause) in requests {
        let (mut aws, net, group, _) = group_stack();
        aws.leak(&net).in_group(&group);
        let request = aws.request(detail);
        aws.events.push(request);
        let janitor = run(aws);
        janitor.assert_changed([]);
        let report = janitor.report();
        assert!(report.outcome == Outcome::Refused && report.headline.contains(cause), "{report}");
    }
}

#[test]
fn a_request_for_a_cluster_that_left_nothing_is_still_answered() {
    assert_eq!(ask(Account::new(), json!({"cluster": "shop"})).report().outcome, Outcome::Resolved);
}
