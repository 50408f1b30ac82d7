//! What is left on a role that failed to delete.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::RuleContext;
use crate::inventory::{Known, Unknown};
use crate::model::{Instance, Nodegroup, Role};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::intent::{DeletionEvidence, Intent};
use crate::plan::objection::{Judged, stop_if};
use crate::plan::reasons::{KeepReason, Proof, Veto, WaitReason};
use crate::settings::matches;

impl<'a> RuleContext<'a> {
    /// `change` takes a policy or a profile off a node role that no instance uses.
    pub fn unused_role(&self, role: &Role, change: Change<'a>) -> Judged<Candidate<'a>> {
        stop_if(self.scope.doom != DeletionEvidence::Certain, KeepReason::NotBeingDeleted)?;
        self.is_node_role(role)?;
        let (instances, nodegroups) = (self.users_of(role), self.nodegroups_using(role));
        let is_used = !instances?.is_empty() || !nodegroups?.is_empty();
        Ok(Candidate::new(change, Proof::RoleUnused).after_if(is_used, WaitReason::AfterTheRest))
    }

    /// Only an instance's use of a role can be seen, so the role must trust nothing else.
    pub fn is_node_role(&self, role: &Role) -> Judged {
        let pattern = &self.input.settings.role_name_pattern;
        let is_ec2 = |principal: &String| ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"].contains(&principal.as_str());
        stop_if(
            !matches(pattern, &role.name),
            Veto::OutsidePattern { parameter: "RoleNamePattern", pattern: pattern.clone() },
        )?;
        stop_if(
            role.trusts.is_empty() || !role.trusts.iter().all(is_ec2),
            KeepReason::RoleServesOthers(role.trusts.clone()),
        )
    }

    /// Each with its region: IAM is global, so the role may be in use far from its stack.
    pub fn users_of(&self, role: &Role) -> Judged<Vec<(&'a Instance, &'a str)>> {
        if role.profiles.is_empty() {
            return Ok(Vec::new());
        }
        let using = &self.inventory.owners.instances_using;
        let users = self.in_every_region(|region| {
            role.profiles.iter().map(|it| using.get(&(region.into(), it.arn.clone()))).collect()
        })?;
        Ok(users.into_iter().filter(|(it, _)| !it.is_terminated()).collect())
    }

    /// A nodegroup needs its role for the next node, even while it has none.
    pub fn nodegroups_using(&self, role: &Role) -> Judged<Vec<(&'a Nodegroup, &'a str)>> {
        let all = self.in_every_region(|region| vec![self.inventory.owners.nodegroups_in.get(region)])?.into_iter();
        let uses_it = |it: &Nodegroup| it.role.as_ref().is_some_and(|arn| arn.rsplit('/').next() == Some(&role.name));
        Ok(all.filter(|(it, _)| uses_it(it) && !Intent::to_help_nodegroup(it)).collect())
    }

    fn in_every_region<T>(&self, listings: impl Fn(&str) -> Vec<Known<&'a Vec<T>>>) -> Judged<Vec<(&'a T, &'a str)>> {
        let (regions, mut found, mut forbidden) = (self.owners.covered_regions()?, Vec::new(), BTreeSet::new());
        for (listing, region) in
            regions.iter().flat_map(|&region| listings(region).into_iter().map(move |it| (it, region))).collect_vec()
        {
            match listing {
                Err(Unknown::Failed(error))
                    if error.is_forbidden_by_organisation() && *region != self.inventory.region =>
                {
                    forbidden.insert(region.clone());
                }
                listing => found.extend(listing?.iter().map(|it| (it, region.as_str()))),
            }
        }
        // What was launched before its region was forbidden runs on.
        let allowed = regions.into_iter().filter(|it| !forbidden.contains(*it)).cloned().collect();
        stop_if(!forbidden.is_empty(), KeepReason::RegionsForbidden { forbidden, allowed })?;
        Ok(found)
    }
}
