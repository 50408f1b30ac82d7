//! Network interfaces: leaked ones, a dead cluster's attached ones, and those of unknown origin.

use chrono::TimeDelta;

use super::RuleContext;
use crate::model::{Instance, Interface, resource_type};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::recognise::{self, InterfaceMaker, Owner};

/// EC2 may not know a new instance yet. The VPC CNI's own sweep allows the same time.
const YOUNG_FOR: TimeDelta = TimeDelta::minutes(5);

impl<'a> RuleContext<'a> {
    /// A pod network's detached interface whose node or cluster is gone.
    pub fn leaked_interface(&self, interface: &'a Interface) -> Judged<Candidate<'a>> {
        self.unclaimed(&interface.id, &interface.tags, interface.account.as_ref())?;
        let owner = self.owners.cluster_of(interface)?;
        if let Owner::Shared(names) = owner {
            return Err(KeepReason::Shared(names).into());
        }
        let proof = match self.nodes_are_gone(interface) {
            // The nodes usually settle it, so the cluster is not asked about before they are read.
            Err(by_nodes) if !by_nodes.is_not_read() => self.outlived_its_cluster(interface, &owner, by_nodes),
            settled => settled,
        };
        Candidate::new(Change::DeleteInterface(interface), proof?).provided(self.no_unseen_node_lives(interface))
    }

    /// EC2 hides some instances, and lists a new one late. An interface that is attached to it shows it all the same.
    fn no_unseen_node_lives(&self, interface: &Interface) -> Judged {
        all(recognise::nodes_named_by(interface).into_iter().map(|id| {
            let is_unseen = self.inventory.owners.instances.find(id)?.is_none();
            stop_if(
                is_unseen && !self.inventory.interfaces_on(&interface.vpc, id)?.is_empty(),
                KeepReason::UnseenNodeLives(id.into()),
            )
        }))
    }

    /// `by_nodes` is why its nodes prove nothing, which is the answer unless its cluster is dead.
    fn outlived_its_cluster(&self, interface: &Interface, owner: &Owner, by_nodes: Objection) -> Judged<Proof> {
        // A new cluster's CNI can run under a dead one's name. Its node's own tags then tell.
        let is_anothers = |node: &&Instance| node.is_alive() && owner.clone().and(Owner::of(&node.tags)) != *owner;
        stop_if(self.owners.nodes_of(interface)?.iter().any(is_anothers), by_nodes.clone())?;
        let vpc = &interface.vpc;
        let proof = self.owner_is_dead(vpc, owner);
        match proof.and_then(|it| self.made_in_its_lifetime(vpc, owner, recognise::created_at(interface)).map(|()| it))
        {
            Ok(proof) => Ok(proof),
            Err(
                unseen
                @ Objection::Keep(KeepReason::Unreadable(_) | KeepReason::DamagedRecord(_) | KeepReason::NotRead),
            ) => Err(unseen),
            Err(ending @ Objection::Wait(_)) if by_nodes == WaitReason::OwnerMayLive.into() => Err(ending),
            Err(_) => Err(by_nodes),
        }
    }

    fn nodes_are_gone(&self, interface: &Interface) -> Judged<Proof> {
        let old_at =
            recognise::created_at(interface).map(|time| time + YOUNG_FOR).filter(|time| self.inventory.read_at < *time);
        let proofs = recognise::nodes_named_by(interface).into_iter().map(|id| {
            match (self.inventory.owners.instances.find(id)?, old_at) {
                (Some(node), _) if node.is_terminated() => Ok(Proof::NodeTerminated(id.into())),
                (Some(node), _) if node.is_ending() => Err(WaitReason::NodeEnding(id.into()).into()),
                (Some(_), _) => Err(WaitReason::NodeAlive(id.into()).into()),
                (None, Some(until)) => Err(WaitReason::TooYoung { until }.into()),
                (None, None) => Ok(Proof::NodeForgotten(id.into())),
            }
        });
        proofs.collect::<Judged<Vec<_>>>()?.pop().ok_or(WaitReason::OwnerMayLive.into())
    }

    /// A dead cluster's control plane interface, which EKS detached and no service manages.
    pub fn leaked_control_plane_interface(&self, interface: &'a Interface, cluster: &str) -> Judged<Candidate<'a>> {
        let is_let_go = interface.is_detached() && !interface.requester_managed && interface.operator.is_none();
        stop_if(!is_let_go, KeepReason::NeverRemoved)?;
        self.unclaimed(&interface.id, &interface.tags, interface.account.as_ref())?;
        let owner = Owner::Cluster(cluster.into()).and(Owner::of(&interface.tags));
        Ok(Candidate::new(Change::DeleteInterface(interface), self.owner_is_dead(&interface.vpc, &owner)?))
    }

    /// A dead cluster's secondary interface, if taking it off its instance frees something doomed.
    pub fn spare_interface(&self, interface: &'a Interface, instance: &'a Instance) -> Judged<Candidate<'a>> {
        let attachment = interface.attachment.as_ref().filter(|it| it.status == "attached" && is_detachable(interface));
        let attachment = attachment.ok_or(KeepReason::InstanceAlive)?;
        let mut frees = self.scope.doomed_held_by(interface);
        stop_if(frees.is_empty() || instance.operator.is_some(), KeepReason::InstanceAlive)?;
        self.unclaimed(&interface.id, &interface.tags, interface.account.as_ref())?;
        let owner = Owner::of(&interface.tags).and(Owner::of(&instance.tags));
        let proof = self.owner_is_dead(&interface.vpc, &owner)?;
        self.made_in_its_lifetime(&interface.vpc, &owner, recognise::created_at(interface))?;

        let siblings =
            self.inventory.interfaces_on(&interface.vpc, &instance.id)?.into_iter().filter(|it| it.id != interface.id);
        for staying in siblings.filter(|it| !is_detachable(it) || it.tags.say_keep()) {
            frees = &frees - &self.scope.doomed_held_by(staying);
        }
        stop_if(frees.is_empty(), KeepReason::InstanceAlive)?;
        Ok(Candidate::new(Change::DetachInterface { interface, attachment, instance }, proof))
    }

    /// A detached interface of unknown origin that holds something doomed, where the settings allow its removal.
    pub fn unowned_interface(&self, interface: &'a Interface) -> Judged<Candidate<'a>> {
        let holds_doomed = !self.scope.doomed_held_by(interface).is_empty();
        let shared = match Owner::of(&interface.tags) {
            Owner::Shared(names) => Err(KeepReason::Shared(names).into()),
            Owner::Untagged | Owner::Cluster(_) => Ok(()),
        };
        all([
            self.unclaimed(&interface.id, &interface.tags, interface.account.as_ref()),
            shared,
            stop_if(!self.input.settings.remove_unowned_interfaces || !holds_doomed, KeepReason::Unowned),
        ])?;
        // Nothing shows its maker, so the lack of a stack's tags is not relied on.
        let stack = self.owners.stack_of(resource_type::INTERFACE, &interface.id).map_err(Objection::from);
        let has_no_stack = stack.and_then(|stack| stack.map_or(Ok(()), |it| Err(self.left_to_stack(it))));
        Candidate::new(Change::DeleteInterface(interface), Proof::UnownedByChoice).provided(has_no_stack)
    }
}

fn is_detachable(interface: &Interface) -> bool {
    matches!(recognise::of_interface(interface), InterfaceMaker::PodNetwork(network) if network.may_be_detached())
        && interface.attachment.as_ref().is_some_and(|it| it.device_index.is_some_and(|index| index > 0))
}
