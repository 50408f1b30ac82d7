//! Row 7: what is left on a role that failed to delete.

use janitor_core::model::resource_type::{GROUP, ROLE};
use janitor_core::report::Status;
use janitor_core::settings::Settings;
use janitor_sim::{Account, Deployment, World};

use crate::support::*;

const NAME: &str = "eksctl-shop-NodeRole";
const POLICY: &str = "eksctl-shop-NodeRole/CloudWatchAgentServerPolicy";
const MEMBERSHIP: &str = "eksctl-shop-NodeRole/shop_1234";

/// A stack whose role has a policy and a profile that the stack does not know. Returns the profile's ARN last.
fn scene() -> (Account, String, String) {
    let mut aws = Account::new();
    aws.role(NAME);
    aws.attach_policy(NAME, "CloudWatchAgentServerPolicy");
    let profile = aws.karpenters_profile(NAME, "shop");
    let stack = aws.stack("app").with("NodeRole", ROLE, NAME).id();
    (aws, stack, profile)
}

fn launch(aws: &mut Account, profile: &str) -> String {
    let net = aws.network();
    let instance = aws.instance(&net, &[]).id();
    aws.has.instance_profiles.insert(instance.clone(), profile.into());
    instance
}

#[test]
fn an_unused_node_role_is_stripped_and_each_step_can_be_undone() {
    let (aws, stack, _) = scene();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([POLICY, MEMBERSHIP, &stack]);
    janitor.assert_gone(NAME);
    let restore = |id| janitor.restore_command(id);
    assert!(restore(POLICY).starts_with("aws iam attach-role-policy --role-name eksctl-shop-NodeRole --policy-arn "));
    assert!(restore(MEMBERSHIP).starts_with("aws iam add-role-to-instance-profile "));
}

#[test]
fn a_role_that_an_instance_uses_is_left_whole() {
    let (mut aws, stack, profile) = scene();
    let instance = launch(&mut aws, &profile);
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept(&instance, "uses-role");
}

#[test]
fn a_role_that_an_instance_in_another_covered_region_uses_is_left_whole() {
    let (mut aws, stack, profile) = scene();
    aws.fail_stack(&stack);
    let (world, mut far) = (World::new(aws), Account::in_region("us-east-2"));
    let instance = launch(&mut far, &profile);
    world.add_region(far);
    let mut janitor = Deployment::with(world, Settings::default());
    janitor.settle();
    janitor.assert_changed([]);
    assert!(janitor.item(&instance, Status::Kept).what.ends_with("in us-east-2"));
}

#[test]
fn a_role_is_stripped_once_its_last_instance_has_ended() {
    let (mut aws, stack, profile) = scene();
    let instance = launch(&mut aws, &profile);
    aws.fail_stack(&stack);
    aws.shut_down(&instance);
    let mut janitor = Deployment::new(aws);
    janitor.world().witness(move |aws, _| assert!(!aws.exists(&instance)));
    janitor.settle();
    janitor.assert_gone(&stack);
}

#[test]
fn a_role_that_trusts_more_than_ec2_or_whose_trust_is_unclear_is_left_whole() {
    for trusts in [vec!["ec2.amazonaws.com".into(), "pods.eks.amazonaws.com".into()], vec![]] {
        let (mut aws, stack, _) = scene();
        aws.has.roles.get_mut(NAME).unwrap().trusts = trusts;
        let janitor = fix(aws, &stack);
        janitor.assert_changed([]);
        janitor.assert_kept(NAME, "role-serves-others");
    }
}

#[test]
fn a_role_outside_the_pattern_is_left_whole() {
    let (aws, stack, _) = scene();
    let janitor = fix_with(aws, &stack, Settings { role_name_pattern: "ci-*".into(), ..Settings::default() });
    janitor.assert_changed([]);
    janitor.assert_kept(NAME, "outside-pattern");
}

#[test]
fn the_keep_tag_on_the_role_or_the_profile_leaves_it_whole() {
    for (tagged, named) in [(NAME, NAME), ("shop_1234", MEMBERSHIP)] {
        let (mut aws, stack, _) = scene();
        aws.keep(tagged);
        let janitor = fix(aws, &stack);
        janitor.assert_changed([]);
        janitor.assert_kept(named, "keep-tag");
    }
}

#[test]
fn a_role_is_left_whole_while_anything_else_prevents_the_retry() {
    let (mut aws, stack, _) = scene();
    let net = aws.network();
    let group = aws.group(&net, "nodes").id();
    aws.database(&net).in_group(&group);
    aws.extend_stack(&stack).with("Nodes", GROUP, &group);
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept(POLICY, "retry-not-ready");
}

#[test]
fn a_role_is_stripped_last() {
    let (mut aws, stack, _) = scene();
    let net = aws.network();
    let group = aws.group(&net, "nodes").id();
    let leak = aws.leak(&net).in_group(&group).id();
    aws.extend_stack(&stack).with("Nodes", GROUP, &group);
    fix(aws, &stack).assert_changed([&leak, POLICY, MEMBERSHIP, &stack]);
}

#[test]
fn an_inline_policy_is_named_and_never_deleted() {
    let mut aws = Account::new();
    aws.role(NAME).inline_policies.push("by-hand".into());
    let stack = aws.stack("app").with("NodeRole", ROLE, NAME).id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept("eksctl-shop-NodeRole/by-hand", "never-removed");
}
