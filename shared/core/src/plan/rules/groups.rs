//! The rules of proof for security groups, and for the security group rules that name them.

use super::Rules;
use crate::model::{SecurityGroup, SecurityGroupRule};
use crate::plan::candidate::{Candidate, Change, Purpose};
use crate::plan::objection::{Judged, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::recognise::{self, GroupMaker, OwningCluster};

impl<'a> Rules<'a> {
    /// Proposes deleting a group that EKS or a load balancer controller made for a dead cluster, once nothing uses the
    /// group.
    pub fn dead_clusters_group(&self, group: &'a SecurityGroup) -> Judged<Candidate<'a>> {
        self.once_unused(Candidate::leak(Change::DeleteGroup(group), self.belongs_to_dead_cluster(group)?), group)
    }

    /// Proposes revoking a rule of `group` that names a doomed or removable group. The rule waits until the named group
    /// has no members, so that it carries no traffic.
    pub fn rule_naming_empty_group(
        &self,
        rule: &'a SecurityGroupRule,
        group: &'a SecurityGroup,
        named: &'a SecurityGroup,
    ) -> Judged<Candidate<'a>> {
        self.in_this_account(group.account.as_ref())?;
        let is_leak = stop_if(!is_from_kubernetes(named), KeepReason::GroupNotDoomed)
            .and_then(|()| self.belongs_to_dead_cluster(named))
            .and_then(|_| self.has_no_failed_call(&named.id));
        let purpose = match is_leak {
            Ok(()) => Purpose::RemovesLeak,
            Err(objection) => Purpose::Finishes(self.doom_of_group(named)?.ok_or(objection)?),
        };
        let proof = Proof::NamesEmptyGroup(named.id.clone());
        self.once_unused(Candidate::new(Change::RevokeRule { rule, group, named }, proof, purpose), named)
    }

    fn belongs_to_dead_cluster(&self, group: &SecurityGroup) -> Judged<Proof> {
        self.has_no_other_owner(&group.id, &group.tags, group.account.as_ref())?;
        if let GroupMaker::Service(service) = recognise::of_group(group) {
            return Err(KeepReason::ServiceOwned(service.owner.into()).into());
        }
        stop_if(recognise::of_group(group) == GroupMaker::RemoteAccess, KeepReason::NoCluster)?;
        stop_if(!is_from_kubernetes(group), KeepReason::NotFromKubernetes)?;
        self.owner_is_dead(&group.vpc, &OwningCluster::of(&group.tags))
    }

    pub(super) fn once_unused(&self, candidate: Candidate<'a>, group: &SecurityGroup) -> Judged<Candidate<'a>> {
        // A load balancer that is still being created has its security groups before it has an ENI, so the ENIs alone
        // would not show it.
        let has_balancer = match recognise::of_group(group) {
            GroupMaker::Controller(_) => self.inventory.balancers_using(group).map(|balancers| !balancers.is_empty()),
            _ => Ok(false),
        };
        let candidate =
            candidate.after_if(!self.inventory.interfaces_using(group)?.is_empty(), WaitReason::AfterBlockers);
        candidate
            .after_if(has_balancer == Ok(true), WaitReason::AfterBalancer)
            .provided(has_balancer.map(drop).map_err(Into::into))
    }
}

fn is_from_kubernetes(group: &SecurityGroup) -> bool {
    recognise::of_group(group).is_of_cluster() && group.name != "default"
}
