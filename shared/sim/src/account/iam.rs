//! IAM's changes. Like IAM itself, none of them asks whether an instance still depends on the role.

use janitor_core::error::CloudResult;

use super::{Account, Api};

const MISSING: &str = "NoSuchEntity";

impl Account {
    pub fn detach_policy(&mut self, role: &str, policy_arn: &str) -> CloudResult<()> {
        let api = Api("iam:DetachRolePolicy");
        let policies = &mut api.found(self.has.roles.get_mut(role), MISSING)?.policies;
        policies.remove(api.found(policies.iter().position(|it| it == policy_arn), MISSING)?);
        Ok(())
    }

    pub fn leave_profile(&mut self, role: &str, profile: &str) -> CloudResult<()> {
        let api = Api("iam:RemoveRoleFromInstanceProfile");
        let profiles = &mut api.found(self.has.roles.get_mut(role), MISSING)?.profiles;
        profiles.remove(api.found(profiles.iter().position(|it| it.name == profile), MISSING)?);
        Ok(())
    }

    pub(super) fn delete_profile(&mut self, name: &str) {
        for role in self.has.roles.values_mut() {
            role.profiles.retain(|it| it.name != name);
        }
        self.has.others.remove(name);
    }

    pub(super) fn delete_role(&mut self, name: &str) -> CloudResult<()> {
        let api = Api("iam:DeleteRole");
        let role = api.found(self.has.roles.get(name), MISSING)?;
        let unless = |is_clear: bool, duty: &str| {
            api.refuse_if(!is_clear, "DeleteConflict", &format!("Cannot delete entity, must {duty} first."))
        };
        unless(role.policies.is_empty(), "detach all policies")?;
        unless(role.profiles.is_empty(), "remove roles from instance profile")?;
        unless(role.inline_policies.is_empty(), "delete policies")?;
        self.has.roles.remove(name);
        Ok(())
    }
}
