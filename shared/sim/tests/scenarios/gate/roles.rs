//! The questions that stripping a role must pass.

use janitor_core::model::Declaration;
use janitor_core::model::resource_type::{MANAGED_POLICY, PROFILE, ROLE};

use super::*;

const NODES: &str = "eksctl-nodes";
const KARPENTERS: &str = "shop_1234";
const OWN_POLICY: &str = "arn:aws:iam::111122223333:policy/platform/Extra";

impl Scene {
    fn failed_role(&mut self) {
        self.aws.role(NODES);
        self.aws.extend_stack(&self.stack).with("Role", ROLE, NODES);
        self.aws.set_resource_status(&self.stack, "Role", DELETE_FAILED, "must detach all policies first");
    }

    /// Each returns the id of what there is to take off the role.
    fn role_in_profile_of(&mut self, cluster: &str) -> String {
        self.failed_role();
        self.aws.karpenters_profile(NODES, cluster);
        format!("{NODES}/{cluster}_1234")
    }

    fn role_with_policy(&mut self) -> String {
        self.failed_role();
        self.aws.has.roles.get_mut(NODES).unwrap().policies.push(OWN_POLICY.into());
        format!("{NODES}/{OWN_POLICY}")
    }
}

#[test]
fn the_roles_tag_keeps_its_policy() {
    shields_in_failed_stack(NO_READ, |s| {
        let id = s.role_with_policy();
        s.keep(NODES);
        id
    });
}

#[test]
fn the_roles_tag_keeps_its_profile() {
    shields_in_failed_stack(NO_READ, |s| {
        let id = s.role_in_profile_of("shop");
        s.keep(NODES);
        id
    });
}

#[test]
fn each_part_of_a_kept_role_gives_the_tag_as_its_reason() {
    let mut s = Scene::new(true);
    let policy = s.role_with_policy();
    s.aws.karpenters_profile(NODES, "shop");
    s.aws.keep(NODES);
    let janitor = fix(s.aws, &s.stack);
    janitor.assert_kept(&policy, "keep-tag");
    janitor.assert_kept(&format!("{NODES}/{KARPENTERS}"), "keep-tag");
}

#[test]
fn a_profiles_tag() {
    shields_in_failed_stack("iam:GetInstanceProfile", |s| {
        let id = s.role_in_profile_of("shop");
        s.keep(KARPENTERS);
        id
    });
}

#[test]
fn a_profiles_stack() {
    shields_in_failed_stack(OWNING_STACK, |s| {
        let id = s.role_in_profile_of("shop");
        let stack = s.stack_with(PROFILE, KARPENTERS);
        s.protect(&stack);
        id
    });
}

#[test]
fn a_profiles_stack_among_later_ones_that_claim_the_name() {
    shields_in_failed_stack(NO_READ, |s| {
        let id = s.role_in_profile_of("shop");
        let stack = s.stack_with(PROFILE, KARPENTERS);
        s.protect(&stack);
        s.aws.wait(janitor_sim::hours(1));
        (0..8).for_each(|_| drop(s.stack_with(PROFILE, KARPENTERS)));
        id
    });
}

#[test]
fn a_profiles_stack_in_another_region() {
    shields_in_failed_stack(NO_READ, |s| s.role_in_profile_of(if s.has_veto { "borrowed" } else { "shop" }));
}

#[test]
fn the_stack_that_attached_a_policy() {
    shields_in_failed_stack("cloudformation:GetTemplate", |s| {
        let id = s.role_with_policy();
        let declaration = Declaration { lists_roles: s.has_veto, ..Declaration::default() };
        let stack = s.aws.stack("policies").with("Extra", MANAGED_POLICY, OWN_POLICY).declared(declaration).id();
        s.aws.protect(&stack);
        id
    });
}

#[test]
fn two_policies_of_one_name_can_each_be_restored() {
    let mut s = Scene::new(false);
    let (ours, amazons) = (s.role_with_policy(), s.aws.attach_policy(NODES, "Extra"));
    let janitor = fix(s.aws, &s.stack);
    for (id, arn) in [(ours, OWN_POLICY), (format!("{NODES}/Extra"), &amazons)] {
        assert!(janitor.restore_command(&id).contains(&format!("--policy-arn {arn}")));
    }
}
