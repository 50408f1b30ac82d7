//! The rules for ENIs: leaked ones, a dead cluster's attached ones, and those of unknown origin.

use std::collections::BTreeSet;
use std::rc::Rc;

use chrono::TimeDelta;

use super::Rules;
use crate::inventory::Known;
use crate::model::{ClusterName, Instance, Interface, VpcId, resource_type};
use crate::plan::candidate::{Candidate, Change, Doom, Purpose};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::users::{EniOwner, Resource};
use crate::recognise::{self, InterfaceMaker, OwningCluster, ServiceKind};

/// For this long after an ENI's creation, EC2 may not list its new instance yet. The VPC CNI's own clean-up allows the
/// same time.
const YOUNG_FOR: TimeDelta = TimeDelta::minutes(5);
/// A service that has left an ENI detached for this long will not come back for it.
pub(in crate::plan) const ABANDONED_AFTER: TimeDelta = TimeDelta::minutes(30);

impl<'a> Rules<'a> {
    /// Whether an ENI is deleted together with something that is being deleted anyway, and so needs no rule.
    pub fn goes_with_deletion(&self, interface: &Interface, owner: &EniOwner<'_>) -> Judged<bool> {
        let is_nat_gateways =
            matches!(owner, EniOwner::Service(_)) && recognise::service_kind(interface) == ServiceKind::NatGateway;
        Ok(self.deletion.takes_eni(self.inventory, interface, owner)?
            || (is_nat_gateways && self.operator_deletes_vpc(&interface.vpc)?))
    }

    /// Applies the rule for an ENI's owner, or for the ENI itself if it has no owner.
    pub fn judge_eni(&self, interface: &'a Interface, owner: &EniOwner<'a>) -> Judged<Candidate<'a>> {
        Err(match *owner {
            EniOwner::Instance(instance) => return self.judge_instance(instance),
            EniOwner::Balancer(balancer) => return self.idle_balancer(balancer),
            EniOwner::Endpoint(endpoint) => return self.guardduty_endpoint(endpoint),
            EniOwner::Detached if matches!(recognise::of_interface(interface), InterfaceMaker::PodNetwork(_)) => {
                return self.leaked_interface(interface);
            }
            EniOwner::Detached => return self.unowned_interface(interface),
            EniOwner::GoneCluster(name) => {
                return self
                    .leaked_control_plane_interface(interface, name)
                    .map_err(|_| self.wait_for_release(interface, "EKS"));
            }
            EniOwner::Cluster(cluster) => self.objection_to_live_cluster(cluster),
            EniOwner::Gone { service } => self.wait_for_release(interface, service),
            EniOwner::Lambda => self.wait_for_release(interface, "Lambda"),
            EniOwner::Detaching => WaitReason::Detaching.into(),
            EniOwner::Service(ref service) => KeepReason::ServiceOwned(service.owner_of(interface)).into(),
            EniOwner::OtherAccount(account) => KeepReason::OtherAccount(account.into()).into(),
            EniOwner::UnlistedInstance(_) => KeepReason::InstanceAlive.into(),
            EniOwner::Pod => KeepReason::ServesPod.into(),
            EniOwner::Crowd | EniOwner::Unknown => KeepReason::NeverRemoved.into(),
        })
    }

    /// Waits for `service` to delete its ENI, until the ENI has been detached for so long that it counts as abandoned.
    fn wait_for_release(&self, interface: &Interface, service: &'static str) -> Objection {
        let since = self.input.memory.detached_since.get(&interface.id).filter(|_| interface.is_detached());
        match since.is_some_and(|time| self.inventory.read_at >= *time + ABANDONED_AFTER) {
            true => KeepReason::Abandoned(service).into(),
            false => WaitReason::BeingReleased(service).into(),
        }
    }

    /// Proposes deleting a pod network's detached ENI whose node or cluster is gone.
    pub fn leaked_interface(&self, interface: &'a Interface) -> Judged<Candidate<'a>> {
        self.has_no_other_owner(&interface.id, &interface.tags, interface.account.as_ref())?;
        let owner = self.ownership.cluster_of(interface)?;
        if let OwningCluster::Shared(names) = owner {
            return Err(KeepReason::Shared(names).into());
        }
        let proof = match self.nodes_are_gone(interface) {
            // The nodes usually settle the question, so the cluster is not asked about until they have been read.
            Err(by_nodes) if !by_nodes.is_not_read() => self.outlived_its_cluster(interface, &owner, by_nodes),
            settled => settled,
        };
        Candidate::leak(Change::DeleteInterface(interface), proof?).provided(self.no_unseen_node_lives(interface))
    }

    /// Passes unless a node that EC2 does not list is alive all the same. EC2 hides some instances, and lists a new one
    /// late. Another ENI that is in use, and is attached to the node or names it, shows that the node lives.
    fn no_unseen_node_lives(&self, interface: &Interface) -> Judged {
        all(recognise::nodes_named_by(interface).into_iter().map(|id| {
            if self.inventory.owners.instances.find(id)?.is_some() {
                return Ok(());
            }
            let vpc = &interface.vpc;
            let lives = self.nodes_in_use(vpc)?.contains(id)
                || (self.inventory.has_crowd(vpc) && !self.inventory.interfaces_on(vpc, id)?.is_empty());
            stop_if(lives, KeepReason::UnseenNodeLives(id.into()))
        }))
    }

    /// The ids of all the instances that an ENI in use in this VPC is attached to or names.
    fn nodes_in_use(&self, vpc: &VpcId) -> Known<Rc<BTreeSet<&'a str>>> {
        let interfaces = self.inventory.candidates.interfaces_in.get(vpc)?;
        let list = || {
            let in_use = interfaces.iter().filter(|it| !it.is_detached());
            Rc::new(in_use.flat_map(|it| recognise::nodes_named_by(it).into_iter().chain(it.instance())).collect())
        };
        Ok(self.nodes_in_use.borrow_mut().entry(vpc.into()).or_insert_with(list).clone())
    }

    /// Proves an ENI dead by its cluster's death. `by_nodes` is why the ENI's nodes proved nothing, and remains the
    /// objection if the cluster is not dead either.
    fn outlived_its_cluster(&self, interface: &Interface, owner: &OwningCluster, by_nodes: Objection) -> Judged<Proof> {
        // A new cluster's CNI can be configured with a dead cluster's name. The tags of the ENI's live node then show
        // the real cluster.
        let is_anothers =
            |node: &&Instance| node.is_alive() && owner.clone().and(OwningCluster::of(&node.tags)) != *owner;
        stop_if(self.ownership.nodes_of(interface)?.iter().any(is_anothers), by_nodes.clone())?;
        let vpc = &interface.vpc;
        let proof = self.owner_is_dead(vpc, owner);
        match proof.and_then(|it| self.made_in_its_lifetime(vpc, owner, recognise::created_at(interface)).map(|()| it))
        {
            Ok(proof) => Ok(proof),
            Err(objection) if objection.is_lack_of_facts() => Err(objection),
            Err(ending @ Objection::Wait(_)) if by_nodes == WaitReason::OwnerMayLive.into() => Err(ending),
            Err(_) => Err(by_nodes),
        }
    }

    fn nodes_are_gone(&self, interface: &Interface) -> Judged<Proof> {
        let old_at =
            recognise::created_at(interface).map(|time| time + YOUNG_FOR).filter(|time| self.inventory.read_at < *time);
        let proofs = recognise::nodes_named_by(interface).into_iter().map(|id| {
            match (self.inventory.owners.instances.find(id)?, old_at) {
                (Some(node), _) if node.is_terminated() || self.retry_ends_instance(node)? => {
                    Ok(Proof::NodeTerminated(id.into()))
                }
                (Some(node), _) if node.is_ending() => Err(WaitReason::NodeEnding(id.into()).into()),
                (Some(_), _) => Err(WaitReason::NodeAlive(id.into()).into()),
                (None, Some(until)) => Err(WaitReason::TooYoung { until }.into()),
                (None, None) => Ok(Proof::NodeForgotten(id.into())),
            }
        });
        proofs.collect::<Judged<Vec<_>>>()?.pop().ok_or(WaitReason::OwnerMayLive.into())
    }

    /// Proposes deleting an ENI of a dead cluster's control plane, which EKS has detached and no service manages any
    /// more.
    pub fn leaked_control_plane_interface(
        &self,
        interface: &'a Interface,
        cluster: &ClusterName,
    ) -> Judged<Candidate<'a>> {
        let is_let_go = interface.is_detached() && !interface.requester_managed && interface.operator.is_none();
        stop_if(!is_let_go, KeepReason::NeverRemoved)?;
        self.has_no_other_owner(&interface.id, &interface.tags, interface.account.as_ref())?;
        let owner = OwningCluster::Cluster(cluster.into()).and(OwningCluster::of(&interface.tags));
        Ok(Candidate::leak(Change::DeleteInterface(interface), self.owner_is_dead(&interface.vpc, &owner)?))
    }

    /// Proposes detaching a dead cluster's secondary ENI from its instance, if that frees a doomed resource.
    pub fn detachable_interface(&self, interface: &'a Interface, instance: &'a Instance) -> Judged<Candidate<'a>> {
        let attachment = interface.attachment.as_ref().filter(|it| it.status == "attached" && is_detachable(interface));
        let attachment = attachment.ok_or(KeepReason::InstanceAlive)?;
        stop_if(instance.operator.is_some(), KeepReason::InstanceAlive)?;
        self.has_no_other_owner(&interface.id, &interface.tags, interface.account.as_ref())?;
        let owner = OwningCluster::of(&interface.tags).and(OwningCluster::of(&instance.tags));
        let proof = self.owner_is_dead(&interface.vpc, &owner)?;
        self.made_in_its_lifetime(&interface.vpc, &owner, recognise::created_at(interface))?;

        let mut frees = self.doomed_held_by(interface)?;
        // Some resources are doomed only because their VPC is. The node stays, so it is a bystander of that deletion.
        frees.retain(|(_, doom)| !matches!(doom.affects, Resource::Vpc(_)));
        let siblings = self.inventory.interfaces_on(&interface.vpc, &instance.id)?.into_iter();
        for staying in siblings.filter(|it| it.id != interface.id && (!is_detachable(it) || it.tags.say_keep())) {
            let held_anyway = self.doomed_held_by(staying)?;
            frees.retain(|(id, _)| held_anyway.iter().all(|(other, _)| other != id));
        }
        let (_, doom) = frees.first().ok_or(KeepReason::InstanceAlive)?;
        let purpose = Purpose::Finishes(Doom { affects: Resource::PodEni { interface, node: instance }, ..*doom });
        Ok(Candidate::new(Change::DetachInterface { interface, attachment, instance }, proof, purpose))
    }

    /// Proposes deleting a detached ENI of unknown origin that holds a doomed resource, if the settings allow that.
    pub fn unowned_interface(&self, interface: &'a Interface) -> Judged<Candidate<'a>> {
        let shared = match OwningCluster::of(&interface.tags) {
            OwningCluster::Shared(names) => Err(KeepReason::Shared(names).into()),
            OwningCluster::Untagged | OwningCluster::Cluster(_) => Ok(()),
        };
        all([
            self.has_no_other_owner(&interface.id, &interface.tags, interface.account.as_ref()),
            shared,
            stop_if(!self.input.settings.remove_unowned_interfaces, KeepReason::Unowned),
        ])?;
        // The list starts with the narrowest resource: a group, then the subnet, then the VPC.
        let (_, doom) = self.doomed_held_by(interface)?.into_iter().next().ok_or(KeepReason::Unowned)?;
        // Nothing shows who made the ENI, so the lack of a stack tag is not trusted and CloudFormation is asked.
        let stack = self.ownership.stack_of(resource_type::INTERFACE, &interface.id).map_err(Objection::from);
        let has_no_stack = stack.and_then(|stack| stack.map_or(Ok(()), |it| Err(self.left_to_stack(it))));
        Candidate::new(Change::DeleteInterface(interface), Proof::UnownedByChoice, Purpose::Finishes(doom))
            .provided(has_no_stack)
    }
}

fn is_detachable(interface: &Interface) -> bool {
    matches!(recognise::of_interface(interface), InterfaceMaker::PodNetwork(network) if network.may_be_detached())
        && interface.attachment.as_ref().is_some_and(|it| it.device_index.is_some_and(|index| index > 0))
}
