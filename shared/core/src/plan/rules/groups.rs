//! Security groups, and the rules that name them.

use super::RuleContext;
use crate::inventory::Known;
use crate::model::{Interface, SecurityGroup, SecurityGroupRule};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::objection::{Judged, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::recognise::{self, GroupMaker, Owner};

impl<'a> RuleContext<'a> {
    /// A group that EKS or a load balancer controller made for a dead cluster, once nothing uses it.
    pub fn dead_clusters_group(&self, group: &'a SecurityGroup) -> Judged<Candidate<'a>> {
        self.once_unused(Candidate::new(Change::DeleteGroup(group), self.is_dead_clusters(group)?), group)
    }

    /// A rule in `group` that names a doomed or removable group, once that has no member whose traffic it could carry.
    pub fn rule_naming_empty_group(
        &self,
        rule: &'a SecurityGroupRule,
        group: &'a SecurityGroup,
        named: &'a SecurityGroup,
    ) -> Judged<Candidate<'a>> {
        self.in_this_account(group.account.as_ref())?;
        if !self.scope.dooms_group(&named.id) {
            stop_if(!is_from_kubernetes(named), KeepReason::GroupNotDoomed)?;
            self.is_dead_clusters(named)?;
            self.not_refused_before(&named.id)?;
        }
        let proof = Proof::NamesEmptyGroup(named.id.clone());
        self.once_unused(Candidate::new(Change::RevokeRule { rule, group, named }, proof), named)
    }

    fn is_dead_clusters(&self, group: &SecurityGroup) -> Judged<Proof> {
        self.unclaimed(&group.id, &group.tags, group.account.as_ref())?;
        stop_if(recognise::of_group(group) == GroupMaker::RemoteAccess, KeepReason::NoCluster)?;
        stop_if(!is_from_kubernetes(group), KeepReason::NotFromKubernetes)?;
        self.owner_is_dead(&group.vpc, &Owner::of(&group.tags))
    }

    pub(super) fn once_unused(&self, candidate: Candidate<'a>, group: &SecurityGroup) -> Judged<Candidate<'a>> {
        // A balancer that is still being built has its groups before it has an interface.
        let has_balancer = match recognise::of_group(group) {
            GroupMaker::Controller(_) => {
                self.inventory.balancers_in(&group.vpc).map(|mut all| all.any(|it| it.groups.contains(&group.id)))
            }
            _ => Ok(false),
        };
        let candidate = candidate.after_if(!self.members(group)?.is_empty(), WaitReason::AfterHolders);
        candidate
            .after_if(has_balancer == Ok(true), WaitReason::AfterBalancer)
            .provided(has_balancer.map(drop).map_err(Into::into))
    }

    /// The interfaces that use a group.
    pub fn members(&self, group: &SecurityGroup) -> Known<Vec<&'a Interface>> {
        let candidates = &self.inventory.candidates;
        let listed = match self.scope.spans(&group.vpc) {
            true => candidates.interfaces_in.get(&group.vpc)?,
            false => candidates.interfaces_using.get(&group.id)?,
        };
        Ok(listed.iter().filter(|interface| interface.groups.contains(&group.id)).collect())
    }
}

fn is_from_kubernetes(group: &SecurityGroup) -> bool {
    recognise::of_group(group).is_of_cluster() && group.name != "default"
}
