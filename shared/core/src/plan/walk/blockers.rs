//! Judges each kind of thing as a blocker. `None` means that the thing is no blocker, because it is deleted with
//! something that is being deleted anyway.

use itertools::Itertools;

use super::{Blocker, Walk};
use crate::inventory::Known;
use crate::model::resource_type::NODEGROUP;
use crate::model::*;
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::KeepReason;
use crate::plan::thing::Thing;
use crate::plan::users::{EniOwner, owner_of_eni};
use crate::recognise::{self, GroupMaker, InterfaceMaker, OwningCluster};

impl<'a> Walk<'a> {
    /// The instance, load balancer or endpoint that owns this ENI, or else the ENI itself.
    pub(super) fn owner_of_eni(&self, interface: &'a Interface) -> Option<Blocker> {
        let owner = match owner_of_eni(self.inventory, interface) {
            Ok(owner) => owner,
            Err(unknown) => return Some(Blocker::staying(Thing::described_interface(interface), unknown)),
        };
        // An owner that AWS is already ending is a blocker to wait for. If a template cannot be read, the ENI is left
        // out here, and the gate prevents the retry.
        let is_ending = match owner {
            EniOwner::Instance(instance) => self.rules.wait_if_ending(instance) != Ok(None),
            EniOwner::Cluster(cluster) => cluster.is_ending(),
            EniOwner::Endpoint(endpoint) => endpoint.state == "deleting",
            _ => false,
        };
        if !is_ending && self.rules.goes_with_deletion(interface, &owner) != Ok(false) {
            return None;
        }
        let is_pod_networks = matches!(recognise::of_interface(interface), InterfaceMaker::PodNetwork(_));
        let with_cluster = |thing: Thing| {
            let cluster = self.rules.ownership.cluster_of(interface).unwrap_or(OwningCluster::Untagged);
            Thing { cluster: cluster.cluster().map(ClusterName::to_owned), ..thing }
        };
        let thing = Thing::owner_of_eni(interface, &owner);
        let thing = if is_pod_networks && thing.id == interface.id && !interface.is_crowd() {
            with_cluster(thing)
        } else {
            thing
        };
        let blocker = match self.rules.judge_eni(interface, &owner) {
            // An ENI of a service or of another account stays because of its owner, so a keep tag on it is not reported
            // as the reason.
            Err(objection @ Objection::Keep(KeepReason::ServiceOwned(_) | KeepReason::OtherAccount(_))) => {
                Blocker::staying(thing, objection)
            }
            answer => self.judge(thing, answer),
        };
        // An ENI is normally reported as its instance. The exception is a pod network's ENI that can be detached from
        // an instance which stays.
        if let (EniOwner::Instance(instance), true) = (owner, is_pod_networks && blocker.is_kept())
            && let Ok(spare) = self.rules.detachable_interface(interface, instance)
        {
            let itself = with_cluster(Thing::any_interface(interface));
            let spare =
                self.judge(Thing { what: format!("{} attached to {}", itself.what, instance.id), ..itself }, Ok(spare));
            if spare.would_go() {
                return Some(spare);
            }
        }
        Some(blocker)
    }

    /// Whether the thing is deleted with a VPC that the operator says is being deleted.
    pub(super) fn goes_with_vpc(&self, thing: &Thing, vpc: &VpcId) -> bool {
        thing.is_part_of_network() && self.rules.operator_deletes_vpc(vpc) == Ok(true)
    }

    pub(super) fn endpoint(&self, endpoint: &'a Endpoint) -> Option<Blocker> {
        let goes_with_stack = endpoint.state != "deleting" && self.scope.stack_will_delete(&endpoint.id);
        (endpoint.state != "deleted" && !goes_with_stack)
            .then(|| self.judge(Thing::endpoint(endpoint), self.rules.guardduty_endpoint(endpoint)))
    }

    pub(super) fn group(&self, group: &'a SecurityGroup) -> Option<Blocker> {
        let thing = Thing::group(group);
        match self.goes_anyway(group) {
            Ok(true) => return None,
            Ok(false) if group.tags.stack().is_none() && self.goes_with_vpc(&thing, &group.vpc) => return None,
            Ok(false) => {}
            Err(unknown) => return Some(Blocker::staying(thing, unknown)),
        }
        let answer = match recognise::of_group(group) {
            GroupMaker::GuardDuty => self.rules.guardduty_group(group),
            _ => self.rules.dead_clusters_group(group),
        };
        Some(self.judge(thing, answer).unless(|| {
            // Only a rule that is kept stops the group's removal. The other rules are revoked first, by this same plan.
            let rules = self
                .rules_naming(group)?
                .into_iter()
                .filter_map(|(rule, owning_group)| self.rule(rule, owning_group, group));
            let kept_rules = rules.map(|rule| stop_if(rule.is_kept(), KeepReason::UsedBy(rule.thing.id))).collect_vec();
            all([self.users_go(group)].into_iter().chain(kept_rules))
        }))
    }

    /// Whether the group is deleted anyway: with its VPC, with the job's own stack, or with that stack's cluster or
    /// nodegroup.
    fn goes_anyway(&self, group: &'a SecurityGroup) -> Known<bool> {
        if group.name == "default" || self.scope.stack_will_delete(&group.id) || self.is_doomed(group) {
            return Ok(true);
        }
        if let Some(name) = recognise::eks_cluster_of(group).filter(|name| self.scope.stack_will_delete_cluster(name)) {
            return Ok(self.inventory.cluster_in(name, &group.vpc)?.is_some_and(|it| !it.is_ending()));
        }
        let resources = self.scope.tree().into_iter().flat_map(|tree| tree.remaining(NODEGROUP));
        for id in resources.filter_map(|resource| NodegroupId::parse(&resource.id)) {
            let nodegroup = self.inventory.subjects.nodegroup.get(&id)?;
            if nodegroup.as_ref().is_some_and(|it| it.remote_access_group.as_ref() == Some(&group.id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_doomed(&self, group: &'a SecurityGroup) -> bool {
        self.scope.starts_from_group(&group.id) && self.rules.doom_of_group(group).is_ok_and(|doom| doom.is_some())
    }

    fn users_go(&self, group: &SecurityGroup) -> Judged {
        all(self.inventory.interfaces_using(group)?.into_iter().map(|interface| match self.owner_of_eni(interface) {
            Some(blocker) => stop_if(blocker.is_kept(), KeepReason::UsedBy(blocker.thing.short_id().into())),
            None => Err(KeepReason::UsedBy(interface.id.clone()).into()),
        }))?;
        match recognise::of_group(group) {
            GroupMaker::Controller(_) => self.balancers_go(self.inventory.balancers_using(group)?),
            _ => Ok(()),
        }
    }

    /// The rules of other groups that name this group, each with the group that it belongs to. A group's own rules do
    /// not hold it, and nor do rules in a peered VPC.
    pub(super) fn rules_naming(&self, group: &SecurityGroup) -> Known<Vec<(&'a SecurityGroupRule, &'a SecurityGroup)>> {
        let candidates = &self.inventory.candidates;
        let others = self.inventory.groups_naming(group)?.into_iter().filter(|other| other.id != group.id);
        let mut found = Vec::new();
        for (rules, other) in others.map(|it| (candidates.rules_in.get(&it.id), it)).collect_vec() {
            found.extend(rules?.iter().filter(|rule| rule.peer.as_ref() == Some(&group.id)).map(|rule| (rule, other)));
        }
        Ok(found)
    }

    /// Queues the reads for [`Self::rules_naming`] early, so that the owners need not be read a second time after them.
    pub(super) fn prefetch_rules_naming(&self, group: &SecurityGroup) {
        let _ = self.rules_naming(group);
    }

    /// Also returns `None` while only the stack's own resources use the named group. The rule becomes a blocker once
    /// they have gone.
    pub(super) fn rule(
        &self,
        rule: &'a SecurityGroupRule,
        group: &'a SecurityGroup,
        named: &'a SecurityGroup,
    ) -> Option<Blocker> {
        let is_filled_by_stack =
            |members: Vec<_>| !members.is_empty() && members.into_iter().all(|it| self.owner_of_eni(it).is_none());
        let is_doomed = self.is_doomed(named);
        if self.scope.stack_will_delete(&rule.id)
            || (is_doomed && self.inventory.interfaces_using(named).is_ok_and(is_filled_by_stack))
        {
            return None;
        }
        let cluster = OwningCluster::of(&named.tags).cluster().filter(|_| !is_doomed).map(ClusterName::to_owned);
        let thing = Thing { cluster, ..Thing::rule(rule, group) };
        let mut blocker = self.judge(thing, self.rules.rule_naming_empty_group(rule, group, named));
        // The VPC's bystander may not be listed anywhere under this group. So the rule gets a reason of its own, which
        // asks a person to act.
        if let Err(Objection::Keep(KeepReason::VpcInUse(user))) = blocker.judged {
            blocker.judged = Err(KeepReason::VpcStays(user).into());
        }
        Some(blocker.unless(|| self.users_go(named)))
    }
}
