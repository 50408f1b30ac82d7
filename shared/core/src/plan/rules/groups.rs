//! Security groups, and the rules that name them.

use super::Rules;
use crate::model::{SecurityGroup, SecurityGroupRule};
use crate::plan::candidate::{Candidate, Change, Purpose};
use crate::plan::objection::{Judged, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::recognise::{self, GroupMaker, Owner};

impl<'a> Rules<'a> {
    /// A group that EKS or a load balancer controller made for a dead cluster, once nothing uses it.
    pub fn dead_clusters_group(&self, group: &'a SecurityGroup) -> Judged<Candidate<'a>> {
        self.once_unused(Candidate::leak(Change::DeleteGroup(group), self.is_dead_clusters(group)?), group)
    }

    /// A rule in `group` that names a doomed or removable group, once that has no member whose traffic it could carry.
    pub fn rule_naming_empty_group(
        &self,
        rule: &'a SecurityGroupRule,
        group: &'a SecurityGroup,
        named: &'a SecurityGroup,
    ) -> Judged<Candidate<'a>> {
        self.in_this_account(group.account.as_ref())?;
        let is_leak = stop_if(!is_from_kubernetes(named), KeepReason::GroupNotDoomed)
            .and_then(|()| self.is_dead_clusters(named))
            .and_then(|_| self.not_refused_before(&named.id));
        let purpose = match is_leak {
            Ok(()) => Purpose::RemovesLeak,
            Err(objection) => Purpose::Finishes(self.doom_of_group(named)?.ok_or(objection)?),
        };
        let proof = Proof::NamesEmptyGroup(named.id.clone());
        self.once_unused(Candidate::new(Change::RevokeRule { rule, group, named }, proof, purpose), named)
    }

    fn is_dead_clusters(&self, group: &SecurityGroup) -> Judged<Proof> {
        self.unclaimed(&group.id, &group.tags, group.account.as_ref())?;
        if let GroupMaker::Service(service) = recognise::of_group(group) {
            return Err(KeepReason::ServiceOwned(service.owner.into()).into());
        }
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
        let candidate =
            candidate.after_if(!self.inventory.interfaces_using(group)?.is_empty(), WaitReason::AfterHolders);
        candidate
            .after_if(has_balancer == Ok(true), WaitReason::AfterBalancer)
            .provided(has_balancer.map(drop).map_err(Into::into))
    }
}

fn is_from_kubernetes(group: &SecurityGroup) -> bool {
    recognise::of_group(group).is_of_cluster() && group.name != "default"
}
