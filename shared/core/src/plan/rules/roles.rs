//! What is left on a role that failed to delete (row 7).

use wildmatch::WildMatch;

use super::{Holder, Judge};
use crate::inventory::Known;
use crate::model::{Profile, Role, StackResource, resource_type};
use crate::plan::verdict::{Judged, stop_if};
use crate::plan::{Action, Kind, Pending, Proof, Refusal, Thing};

impl Judge<'_> {
    /// Any removal among these must still wait until the retry is otherwise ready.
    pub fn holders_of_role(&self, resource: &StackResource) -> Known<Vec<Holder>> {
        let Some(role) = self.inventory.candidates.role.get(&resource.id)? else { return Ok(Vec::new()) };
        let mut holders = self.users_of(role)?;
        let profiles: Vec<_> =
            role.profiles.iter().filter(|it| !self.is_stacks_named(resource_type::PROFILE, &it.name)).collect();
        // CloudFormation deletes the inline policies that it knows. Only its failure can show that there are others.
        if resource.reason.contains("must delete policies") {
            holders.extend(role.inline_policies.iter().map(|name| {
                let thing = Thing::new(Kind::Other, &format!("{}/{name}", role.name), "inline policy");
                let listing = Some(("iam list-role-policies", vec![("role-name", role.name.clone())]));
                Holder::held(Thing { listing, ..thing }, Refusal::NeverRemoved)
            }));
        }
        if role.policies.is_empty() && profiles.is_empty() {
            return Ok(holders);
        }
        let allowed = self.may_change(role);
        if let Err(hold) = allowed.clone() {
            holders.push(Holder::held(Thing::role(&role.name), hold));
        }
        let allowed = allowed.map_err(|_| Refusal::RetryNotReady.into());
        holders.extend(role.policies.iter().map(|arn| self.policy(role, arn, allowed.clone())));
        holders.extend(profiles.into_iter().map(|profile| self.membership(role, profile, allowed.clone())));
        Ok(holders)
    }

    fn may_change(&self, role: &Role) -> Judged<()> {
        let pattern = &self.brief.settings.role_name_pattern;
        let is_ec2 = |principal: &String| ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"].contains(&principal.as_str());
        stop_if(role.tags.say_keep(), Refusal::KeepTag)?;
        stop_if(
            !WildMatch::new(pattern).matches(&role.name),
            Refusal::OutsidePattern { parameter: "RoleNamePattern", pattern: pattern.clone() },
        )?;
        stop_if(
            role.trusts.is_empty() || !role.trusts.iter().all(is_ec2),
            Refusal::RoleServesOthers(role.trusts.clone()),
        )
    }

    /// IAM is global, so the role may be in use far from its stack.
    fn users_of(&self, role: &Role) -> Known<Vec<Holder>> {
        let (inventory, mut users) = (self.inventory, Vec::new());
        if role.profiles.is_empty() {
            return Ok(users);
        }
        let mut regions = self.brief.settings.regions.clone();
        if regions.is_empty() {
            regions.extend(inventory.subjects.enabled_regions.get(&())?.iter().cloned());
        }
        regions.insert(inventory.region.clone());
        let keys = itertools::iproduct!(&regions, &role.profiles)
            .map(|(region, profile)| (region.clone(), profile.arn.clone()));
        let listings: Vec<_> = keys.map(|key| (inventory.owners.instances_using.get(&key), key.0)).collect();
        for (instances, region) in listings {
            for instance in instances?.iter().filter(|it| !it.is_terminated()) {
                let mut thing = Thing { vpc: None, cluster: None, ..Thing::instance(instance) };
                if region != inventory.region {
                    (thing.what, thing.listing) = (format!("{} in {region}", thing.what), None);
                }
                let ending = if region == inventory.region { self.ending(instance)? } else { None };
                users.push(match ending.or(instance.is_ending().then(|| Pending::NodeEnding(instance.id.clone()))) {
                    Some(pending) => Holder::held(thing, pending),
                    None => Holder::held(thing, Refusal::UsesRole(role.name.clone())),
                });
            }
        }
        Ok(users)
    }

    fn policy(&self, role: &Role, arn: &str, allowed: Judged<()>) -> Holder {
        let id = format!("{}/{}", role.name, arn.rsplit('/').next().unwrap_or(arn));
        let action = Action::DetachPolicy { role: role.name.clone(), policy_arn: arn.into() };
        let judged = allowed.and_then(|()| self.approve(&id, action, Proof::RoleUnused));
        Holder { thing: Thing::new(Kind::PolicyAttachment, &id, "attachment of a managed policy"), judged }
    }

    fn membership(&self, role: &Role, profile: &Profile, allowed: Judged<()>) -> Holder {
        let id = format!("{}/{}", role.name, profile.name);
        let action = Action::LeaveProfile { role: role.name.clone(), profile: profile.name.clone() };
        let judged = allowed.and_then(|()| {
            stop_if(self.inventory.owners.profile_tags.get(&profile.name)?.say_keep(), Refusal::KeepTag)?;
            self.approve(&id, action, Proof::RoleUnused)
        });
        let listing = Some(("iam get-instance-profile", vec![("instance-profile-name", profile.name.clone())]));
        Holder {
            thing: Thing { listing, ..Thing::new(Kind::ProfileMembership, &id, "membership of an instance profile") },
            judged,
        }
    }
}
