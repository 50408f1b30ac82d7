//! Row 6: GuardDuty's endpoint and group.

use janitor_core::model::resource_type::SUBNET;
use janitor_sim::Account;
use janitor_sim::build::Network;
use serde_json::json;

use crate::support::*;

#[test]
fn the_pair_goes_with_an_empty_vpc() {
    let (mut aws, net, stack) = vpc_stack();
    let guard = aws.guardduty(&net);
    let janitor = fix(aws, &stack);
    janitor.assert_changed([&guard.endpoint, &guard.group, &stack]);
    janitor.assert_removed(&guard.endpoint, "vpc-empty");
    janitor.assert_gone(&stack);
}

#[test]
fn the_pair_stays_while_there_is_anything_to_guard() {
    let residents: [fn(&mut Account, &Network); 4] = [
        |aws, net| drop(aws.instance(net, &[])),
        |aws, net| drop(aws.database(net)),
        |aws, net| drop(aws.interface(net, "reserved")),
        |aws, net| aws.creating_cluster(net, "blog"),
    ];
    for move_in in residents {
        let (mut aws, net, stack) = vpc_stack();
        let (guard, elsewhere) = (aws.guardduty(&net), aws.subnet(&net.vpc));
        move_in(&mut aws, &elsewhere);
        let janitor = fix(aws, &stack);
        janitor.assert_changed([]);
        janitor.assert_kept(&guard.endpoint, "vpc-in-use");
    }
}

#[test]
fn the_pair_stays_when_the_stack_has_a_subnet_and_not_the_vpc() {
    let mut aws = Account::new();
    let net = aws.network();
    let guard = aws.guardduty(&net);
    let stack = aws.stack("app").with("Subnet", SUBNET, &net.subnet).id();
    fix(aws, &stack).assert_kept(&guard.endpoint, "vpc-not-doomed");
}

#[test]
fn the_pair_stays_when_the_vpc_is_merely_named() {
    let (mut aws, net, _) = vpc_stack();
    let guard = aws.guardduty(&net);
    let janitor = ask(aws, json!({"vpc": net.vpc}));
    janitor.assert_kept(&guard.endpoint, "vpc-not-doomed");
    janitor.assert_kept(&guard.group, "vpc-not-doomed");
}

#[test]
fn an_endpoint_needs_both_the_tag_and_the_service() {
    let (mut aws, net, stack) = vpc_stack();
    let untagged = aws.endpoint(&net, "guardduty-data", &[]).id();
    let mistagged = aws.endpoint(&net, "sts", &[]).tag("GuardDutyManaged", "true").id();
    let janitor = fix(aws, &stack);
    janitor.assert_kept(&untagged, "never-removed");
    janitor.assert_kept(&mistagged, "never-removed");
}
