//! For each kind of thing, the blocker that it is. `None` means that it goes with what is being deleted anyway.

use chrono::TimeDelta;
use itertools::Itertools;

use super::{Blocker, Walk};
use crate::inventory::Known;
use crate::model::resource_type::{NODEGROUP, SCALING_GROUP};
use crate::model::*;
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::plan::thing::Thing;
use crate::recognise::{self, GroupMaker, InterfaceMaker, Owner, PodNetwork, Service};

/// A service that has left an interface detached for this long will not come back for it.
pub(super) const ABANDONED_AFTER: TimeDelta = TimeDelta::minutes(30);

impl<'a> Walk<'a> {
    /// The interface, or the owner that it stands for.
    pub(super) fn behind(&self, interface: &'a Interface) -> Option<Blocker> {
        if self.scope.stack_will_delete(&interface.id) {
            return None;
        }
        if interface.is_crowd() {
            return Some(Blocker::staying(Thing::crowd(interface), KeepReason::NeverRemoved));
        }
        // Another account's interface is alive, whatever this account can list.
        if let Err(objection) = self.rules.in_this_account(interface.account.as_ref()) {
            let thing =
                interface.instance().map_or_else(|| Thing::described_interface(interface), Thing::unlisted_instance);
            return Some(Blocker::staying(thing.through(interface), objection));
        }
        let found = match recognise::of_interface(interface) {
            InterfaceMaker::PodNetwork(network) if interface.is_detached() => {
                Ok(Some(self.judge(self.pod_interface(interface, network), self.rules.leaked_interface(interface))))
            }
            InterfaceMaker::PodNetwork(network) => self.in_use(interface, Some(network)),
            InterfaceMaker::ControlPlane { cluster } => self.control_plane(interface, cluster),
            InterfaceMaker::Balancer { path } => self.balancer_behind(interface, path),
            InterfaceMaker::Endpoint { id } => self.endpoint_behind(interface, id),
            InterfaceMaker::Lambda => Ok(Some(self.released(interface, "Lambda"))),
            InterfaceMaker::Service(service) => Ok(self.of_service(interface, &service)),
            InterfaceMaker::Unknown if interface.is_detached() => {
                Ok(Some(self.judge(Thing::described_interface(interface), self.rules.unowned_interface(interface))))
            }
            InterfaceMaker::Unknown => self.in_use(interface, None),
        };
        let blocker =
            found.unwrap_or_else(|unknown| Some(Blocker::staying(Thing::described_interface(interface), unknown)))?;
        Some(Blocker { thing: blocker.thing.through(interface), ..blocker })
    }

    fn pod_interface(&self, interface: &Interface, network: PodNetwork) -> Thing {
        let owner = self.rules.owners.cluster_of(interface).unwrap_or(Owner::Untagged);
        Thing { cluster: owner.cluster().map(str::to_owned), ..Thing::interface(interface, network.what()) }
    }

    fn in_use(&self, interface: &'a Interface, network: Option<PodNetwork>) -> Known<Option<Blocker>> {
        let itself =
            || network.map_or_else(|| Thing::described_interface(interface), |it| self.pod_interface(interface, it));
        if interface.status == "detaching" || interface.attachment.as_ref().is_some_and(|it| it.status == "detaching") {
            return Ok(Some(Blocker::staying(itself(), WaitReason::Detaching)));
        }
        let Some(id) = interface.instance() else {
            let reason = if network.is_some() { KeepReason::ServesPod } else { KeepReason::NeverRemoved };
            return Ok(Some(Blocker::staying(itself(), reason)));
        };
        let Some(instance) = self.inventory.owners.instances.find(id)? else {
            return Ok(Some(Blocker::staying(Thing::unlisted_instance(id), KeepReason::InstanceAlive)));
        };
        let blocker = self.instance(instance)?;
        // Unless it can be taken off an instance that stays, it counts as that instance.
        if blocker.as_ref().is_some_and(Blocker::is_kept) && network.is_some() {
            let thing = itself();
            let thing = Thing { what: format!("{} attached to {id}", thing.what), ..thing };
            let spare = self.judge(thing, self.rules.spare_interface(interface, instance));
            if spare.judged.is_ok() {
                return Ok(Some(spare));
            }
        }
        Ok(blocker)
    }

    pub(super) fn instance(&self, instance: &'a Instance) -> Known<Option<Blocker>> {
        let (thing, scope) = (Thing::instance(instance), self.scope);
        if let Some(ending) = self.rules.ending(instance)? {
            return Ok(Some(Blocker::staying(thing, ending)));
        }
        let goes_with_stack = scope.stack_will_delete(&instance.id)
            || recognise::scaling_group_of(instance).is_some_and(|it| scope.stack_will_delete_named(SCALING_GROUP, it))
            || recognise::nodegroup_of(instance)
                .is_some_and(|it| scope.stack_will_delete_named(NODEGROUP, &it.to_string()));
        Ok((!goes_with_stack).then(|| self.judge(thing, self.rules.orphan_node(instance))))
    }

    fn control_plane(&self, interface: &'a Interface, name: &str) -> Known<Option<Blocker>> {
        let mut blocker = match self.inventory.cluster_in(name, &interface.vpc)? {
            Some(cluster) if !cluster.is_ending() && self.scope.stack_will_delete_cluster(name) => return Ok(None),
            Some(cluster) => Blocker::staying(
                Thing { what: "EKS control plane".into(), ..Thing::cluster(name) },
                self.rules.lives(cluster),
            ),
            None => match self.rules.leaked_control_plane_interface(interface, name) {
                Ok(candidate) => self.judge(Thing::described_interface(interface), Ok(candidate)),
                Err(_) => self.released(interface, "EKS"),
            },
        };
        blocker.thing.cluster = Some(name.into());
        Ok(Some(blocker))
    }

    /// Its owner is gone, and `service` should free it in its own time.
    fn released(&self, interface: &Interface, service: &'static str) -> Blocker {
        let since = self.input.memory.detached_since.get(&interface.id).filter(|_| interface.is_detached());
        match since.is_some_and(|time| self.inventory.read_at >= *time + ABANDONED_AFTER) {
            true => Blocker::staying(Thing::described_interface(interface), KeepReason::Abandoned(service)),
            false => Blocker::staying(Thing::described_interface(interface), WaitReason::BeingReleased(service)),
        }
    }

    fn of_service(&self, interface: &Interface, service: &Service<'_>) -> Option<Blocker> {
        let thing = Thing::service_interface(interface, service);
        if service.id.is_some_and(|id| self.scope.stack_will_delete(id)) || self.goes_with_vpc(&thing, &interface.vpc) {
            return None;
        }
        let unnamed = || interface.operator.as_deref().or(interface.requester.as_deref()).or(Some(&interface.kind));
        let detail = if service.listing.is_some() { service.id } else { unnamed() };
        let owner = detail.map_or(service.owner.to_owned(), |detail| format!("{} ({detail})", service.owner));
        Some(Blocker::staying(thing, KeepReason::ServiceOwned(owner)))
    }

    pub(super) fn goes_with_vpc(&self, thing: &Thing, vpc: &str) -> bool {
        self.scope.stated_vpc == Some(vpc) && thing.is_part_of_network()
    }

    fn balancer_behind(&self, interface: &Interface, path: &str) -> Known<Option<Blocker>> {
        let candidates = &self.inventory.candidates;
        let listing = if path.contains('/') { &candidates.v2_balancers_in } else { &candidates.classic_balancers_in };
        Ok(match listing.get(&Some(interface.vpc.clone()))?.iter().find(|balancer| balancer.path() == path) {
            Some(balancer) => self.balancer(balancer),
            None => Some(self.released(interface, "Elastic Load Balancing")),
        })
    }

    fn endpoint_behind(&self, interface: &Interface, id: &str) -> Known<Option<Blocker>> {
        let endpoints = self.inventory.candidates.endpoints_in.get(&interface.vpc)?;
        Ok(match endpoints.iter().find(|it| it.id == id && it.state != "deleted") {
            Some(endpoint) => self.endpoint(endpoint),
            None => Some(self.released(interface, "PrivateLink")),
        })
    }

    pub(super) fn endpoint(&self, endpoint: &'a Endpoint) -> Option<Blocker> {
        let thing = Thing::endpoint(endpoint);
        Some(match endpoint.state.as_str() {
            "deleted" => return None,
            "deleting" => Blocker::staying(thing, WaitReason::BeingReleased("PrivateLink")),
            _ if self.scope.stack_will_delete(&endpoint.id) => return None,
            _ if recognise::is_guardduty_endpoint(endpoint) => {
                self.judge(thing, self.rules.guardduty_endpoint(endpoint, || self.all_but_guardduty_go(&endpoint.vpc)))
            }
            _ => Blocker::staying(thing, KeepReason::NeverRemoved),
        })
    }

    fn all_but_guardduty_go(&self, vpc: &str) -> Judged {
        let endpoints = self.inventory.candidates.endpoints_in.get(vpc)?;
        let is_guarddutys = |interface: &Interface| match recognise::of_interface(interface) {
            InterfaceMaker::Endpoint { id } => {
                endpoints.iter().any(|it| it.id == id && recognise::is_guardduty_endpoint(it))
            }
            _ => false,
        };
        let others = self.inventory.candidates.interfaces_in.get(vpc)?.iter().filter(|it| !is_guarddutys(it));
        all(others.filter_map(|it| Some((it, self.behind(it)?))).map(|(interface, blocker)| match blocker.judged {
            Ok(_)
            | Err(Objection::Wait(WaitReason::Unchecked(_) | WaitReason::NeedsYes(_) | WaitReason::AfterFront(_))) => {
                Ok(())
            }
            // Lambda's interface looks the same while a live function uses it. The others' owners are seen to be gone.
            Err(Objection::Wait(WaitReason::BeingReleased(_)))
                if recognise::of_interface(interface) != InterfaceMaker::Lambda =>
            {
                Ok(())
            }
            // It may yet turn out to be alive.
            Err(Objection::Wait(_)) => Err(WaitReason::VpcEmptying.into()),
            Err(shared @ Objection::Keep(KeepReason::Veto(Veto::VpcKeepTag(_)))) => Err(shared),
            Err(Objection::Keep(_) | Objection::Veto(..)) => {
                Err(KeepReason::VpcInUse(blocker.thing.short_id().into()).into())
            }
        }))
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
            GroupMaker::GuardDuty => self.rules.guardduty_group(group, || self.all_but_guardduty_go(&group.vpc)),
            _ => self.rules.dead_clusters_group(group),
        };
        Some(self.judge(thing, answer).unless(|| {
            // Only a rule that stays holds the group back. The others are revoked first, by this same plan.
            let rules =
                self.rules_naming(group)?.into_iter().filter_map(|(rule, has_it)| self.rule(rule, has_it, group));
            let kept_rules = rules.map(|rule| stop_if(rule.is_kept(), KeepReason::UsedBy(rule.thing.id))).collect_vec();
            all([self.users_go(group)].into_iter().chain(kept_rules))
        }))
    }

    /// With the VPC, with the job's own stack, or with that stack's cluster or nodegroup.
    fn goes_anyway(&self, group: &SecurityGroup) -> Known<bool> {
        if group.name == "default" || self.scope.stack_will_delete(&group.id) || self.scope.dooms_group(&group.id) {
            return Ok(true);
        }
        if let Some(name) = recognise::eks_cluster_of(group).filter(|name| self.scope.stack_will_delete_cluster(name)) {
            return Ok(self.inventory.cluster_in(name, &group.vpc)?.is_some_and(|it| !it.is_ending()));
        }
        let resources = self.scope.tree.iter().flat_map(|tree| tree.remaining(NODEGROUP));
        for id in resources.filter_map(|resource| NodegroupId::parse(&resource.id)) {
            let nodegroup = self.inventory.subjects.nodegroup.get(&id)?;
            if nodegroup.as_ref().is_some_and(|it| it.remote_access_group.as_ref() == Some(&group.id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn users_go(&self, group: &SecurityGroup) -> Judged {
        all(self.rules.members(group)?.into_iter().map(|interface| match self.behind(interface) {
            Some(blocker) => stop_if(blocker.is_kept(), KeepReason::UsedBy(blocker.thing.short_id().into())),
            None => Err(KeepReason::UsedBy(interface.id.clone()).into()),
        }))?;
        match recognise::of_group(group) {
            GroupMaker::Controller(_) => self.balancers_go(&group.vpc, |it| it.groups.contains(&group.id)),
            _ => Ok(()),
        }
    }

    /// Each with the group that has it. A group's own rules do not hold it, nor do those of a peered VPC.
    pub(super) fn rules_naming(&self, group: &SecurityGroup) -> Known<Vec<(&'a SecurityGroupRule, &'a SecurityGroup)>> {
        let candidates = &self.inventory.candidates;
        let others = candidates.groups_in.get(&group.vpc)?.iter();
        let others = others.filter(|it| it.id != group.id && it.names_groups.contains(&group.id));
        let mut found = Vec::new();
        for (rules, other) in others.map(|it| (candidates.rules_in.get(&it.id), it)).collect_vec() {
            found.extend(rules?.iter().filter(|rule| rule.peer.as_ref() == Some(&group.id)).map(|rule| (rule, other)));
        }
        Ok(found)
    }

    /// `None` also if only the stack's own resources use the named group: the rule matters once they are gone.
    pub(super) fn rule(
        &self,
        rule: &'a SecurityGroupRule,
        group: &'a SecurityGroup,
        named: &'a SecurityGroup,
    ) -> Option<Blocker> {
        let is_filled_by_stack =
            |members: Vec<_>| !members.is_empty() && members.into_iter().all(|it| self.behind(it).is_none());
        let is_doomed = self.scope.dooms_group(&named.id);
        if self.scope.stack_will_delete(&rule.id)
            || (is_doomed && self.rules.members(named).is_ok_and(is_filled_by_stack))
        {
            return None;
        }
        let cluster = Owner::of(&named.tags).cluster().filter(|_| !is_doomed).map(str::to_owned);
        let thing = Thing { cluster, ..Thing::rule(rule, group) };
        Some(self.judge(thing, self.rules.rule_naming_empty_group(rule, group, named)).unless(|| self.users_go(named)))
    }
}
