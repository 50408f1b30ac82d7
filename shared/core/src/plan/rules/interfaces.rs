//! Network interfaces: leaks (row 1), attached ones (row 2), unknown ones (row 9), and whom the rest belong to.

use chrono::TimeDelta;

use super::clusters::lives;
use super::{Holder, Judge};
use crate::inventory::Known;
use crate::makers::{self, InterfaceMaker, Owner, PodNetwork, Service};
use crate::model::{Group, Instance, Interface, resource_type};
use crate::plan::verdict::{Hold, Judged, all, stop_if};
use crate::plan::{Action, Kind, Pending, Proof, Refusal, Thing};

/// EC2 may not know a new instance yet. The VPC CNI's own sweep allows the same time.
const YOUNG_FOR: TimeDelta = TimeDelta::minutes(5);

impl<'a> Judge<'a> {
    pub fn members(&self, group: &Group) -> Known<Vec<&'a Interface>> {
        let candidates = &self.inventory.candidates;
        let listed = match self.scope.spans(&group.vpc) {
            true => candidates.interfaces_in.get(&group.vpc)?,
            false => candidates.interfaces_using.get(&group.id)?,
        };
        Ok(listed.iter().filter(|interface| interface.groups.contains(&group.id)).collect())
    }

    /// The interface, or the owner that it stands for. `None` if that goes with the job's own stack.
    pub fn holder_behind(&self, interface: &Interface) -> Option<Holder> {
        if self.is_stacks(&interface.id) {
            return None;
        }
        let found = match makers::of_interface(interface) {
            InterfaceMaker::PodNetwork(network) if interface.is_detached() => Ok(Some(self.leak(interface, network))),
            InterfaceMaker::PodNetwork(network) => self.in_use(interface, Some(network)),
            InterfaceMaker::ControlPlane { cluster } => self.control_plane(interface, cluster),
            InterfaceMaker::Balancer { path } => self.balancer_behind(interface, path),
            InterfaceMaker::Endpoint { id } => self.endpoint_behind(interface, id),
            InterfaceMaker::Lambda => Ok(Some(released(interface, "Lambda"))),
            InterfaceMaker::Service(service) => Ok(self.of_service(interface, &service)),
            InterfaceMaker::Unknown if interface.is_detached() => {
                Ok(Some(Holder { thing: Thing::described_interface(interface), judged: self.unowned(interface) }))
            }
            InterfaceMaker::Unknown => self.in_use(interface, None),
        };
        let holder =
            found.unwrap_or_else(|unknown| Some(Holder::held(Thing::described_interface(interface), unknown)))?;
        Some(Holder { thing: holder.thing.through(interface), ..holder })
    }

    /// From its own tags, or else from its nodes'.
    pub fn owner_of(&self, interface: &Interface) -> Known<Owner> {
        let mut owner = Owner::of(&interface.tags);
        if owner == Owner::Untagged {
            for node in interface.instance().into_iter().chain(makers::nodes_named_by(interface)) {
                owner = owner
                    .and(self.inventory.owners.instances.find(node)?.map_or(Owner::Untagged, |it| Owner::of(&it.tags)));
            }
        }
        Ok(owner)
    }

    fn leak(&self, interface: &Interface, network: PodNetwork) -> Holder {
        let mut thing = Thing::interface(interface, network.what());
        thing.cluster = self.owner_of(interface).ok().and_then(|owner| owner.cluster().map(str::to_owned));
        let delete = Action::DeleteInterface { id: interface.id.clone() };
        Holder { thing, judged: self.is_leaked(interface).and_then(|proof| self.approve(&interface.id, delete, proof)) }
    }

    /// Row 1.
    fn is_leaked(&self, interface: &Interface) -> Judged<Proof> {
        self.unclaimed(&interface.id, &interface.tags, interface.account.as_ref())?;
        let owner = self.owner_of(interface)?;
        if let Owner::Shared(names) = owner {
            return Err(Refusal::Shared(names).into());
        }
        let by_nodes = match self.nodes_are_gone(interface) {
            // The nodes usually settle it, so the cluster is not asked about before they are read.
            settled @ (Ok(_) | Err(Hold::Keep(Refusal::NotRead))) => return settled,
            Err(hold) => hold,
        };
        match self.owner_is_dead(&interface.vpc, &owner) {
            Ok(proof) => Ok(proof),
            Err(unseen @ Hold::Keep(Refusal::Unreadable { .. } | Refusal::NotRead)) => Err(unseen),
            Err(ending @ Hold::Wait(_)) if by_nodes == Pending::OwnerMayLive.into() => Err(ending),
            Err(_) => Err(by_nodes),
        }
    }

    fn nodes_are_gone(&self, interface: &Interface) -> Judged<Proof> {
        let old_at =
            makers::created_at(interface).map(|time| time + YOUNG_FOR).filter(|time| self.inventory.read_at < *time);
        let proofs = makers::nodes_named_by(interface).into_iter().map(|id| {
            match (self.inventory.owners.instances.find(id)?, old_at) {
                (Some(node), _) if node.is_terminated() => Ok(Proof::NodeTerminated(id.into())),
                (Some(node), _) if node.is_ending() => Err(Pending::NodeEnding(id.into()).into()),
                (Some(_), _) => Err(Pending::NodeAlive(id.into()).into()),
                (None, Some(until)) => Err(Pending::TooYoung { until }.into()),
                (None, None) => Ok(Proof::NodeForgotten(id.into())),
            }
        });
        proofs.collect::<Judged<Vec<_>>>()?.pop().ok_or(Pending::OwnerMayLive.into())
    }

    fn in_use(&self, interface: &Interface, network: Option<PodNetwork>) -> Known<Option<Holder>> {
        let itself = || match network {
            Some(network) => Thing {
                cluster: Owner::of(&interface.tags).cluster().map(str::to_owned),
                ..Thing::interface(interface, network.what())
            },
            None => Thing::described_interface(interface),
        };
        if interface.status == "detaching" || interface.attachment.as_ref().is_some_and(|it| it.status == "detaching") {
            return Ok(Some(Holder::held(itself(), Pending::Detaching)));
        }
        let Some(id) = interface.instance() else {
            let refusal = if network.is_some() { Refusal::ServesPod } else { Refusal::NeverRemoved };
            return Ok(Some(Holder::held(itself(), refusal)));
        };
        let Some(instance) = self.inventory.owners.instances.find(id)? else {
            let hold = self.in_this_account(interface.account.as_ref()).err().unwrap_or(Refusal::InstanceAlive.into());
            return Ok(Some(Holder::held(Thing::instance_by_id(id, "instance"), hold)));
        };
        let holder = self.instance(instance)?;
        if holder.as_ref().is_some_and(Holder::is_kept)
            && network.is_some_and(PodNetwork::may_be_detached)
            && let Ok(removal) = self.detach(interface, instance)
        {
            let cluster = self.owner_of(interface)?.cluster().map(str::to_owned);
            let what = format!("{} attached to {id}", itself().what);
            return Ok(Some(Holder { thing: Thing { cluster, what, ..itself() }, judged: Ok(removal) }));
        }
        Ok(holder)
    }

    /// Row 2. Whatever holds it back, the interface counts as its instance.
    fn detach(&self, interface: &Interface, instance: &Instance) -> Judged {
        let secondary = interface
            .attachment
            .as_ref()
            .filter(|it| it.status == "attached" && it.device_index.is_some_and(|index| index > 0));
        let attachment = secondary.ok_or(Refusal::InstanceAlive)?.id.clone();
        let mut frees = self.scope.doomed_held_by(interface);
        stop_if(frees.is_empty() || instance.operator.is_some(), Refusal::InstanceAlive)?;
        stop_if(instance.tags.say_keep(), Refusal::KeepTag)?;
        self.unclaimed(&interface.id, &interface.tags, interface.account.as_ref())?;
        let proof = self.owner_is_dead(&interface.vpc, &Owner::of(&interface.tags).and(Owner::of(&instance.tags)))?;

        let siblings = self
            .inventory
            .candidates
            .interfaces_in
            .get(&interface.vpc)?
            .iter()
            .filter(|it| it.instance() == Some(&instance.id));
        for staying in siblings.filter(|it| !is_detachable(it)) {
            frees = &frees - &self.scope.doomed_held_by(staying);
        }
        stop_if(frees.is_empty(), Refusal::InstanceAlive)?;
        self.approve(&interface.id, Action::DetachInterface { id: interface.id.clone(), attachment }, proof)
    }

    /// Row 9.
    fn unowned(&self, interface: &Interface) -> Judged {
        let holds_doomed = !self.scope.doomed_held_by(interface).is_empty();
        let shared = match Owner::of(&interface.tags) {
            Owner::Shared(names) => Err(Refusal::Shared(names).into()),
            Owner::Untagged | Owner::Cluster(_) => Ok(()),
        };
        all([
            self.unclaimed(&interface.id, &interface.tags, interface.account.as_ref()),
            shared,
            stop_if(!self.brief.settings.remove_unowned_interfaces || !holds_doomed, Refusal::Unowned),
        ])?;
        self.approve(&interface.id, Action::DeleteInterface { id: interface.id.clone() }, Proof::UnownedByChoice)
    }

    fn control_plane(&self, interface: &Interface, name: &str) -> Known<Option<Holder>> {
        let mut holder = match self.inventory.cluster(name)?.filter(|cluster| cluster.may_live_in(&interface.vpc)) {
            Some(cluster) if !cluster.is_ending() && self.is_stacks_named(resource_type::CLUSTER, name) => {
                return Ok(None);
            }
            Some(cluster) => {
                Holder::held(Thing { what: "EKS control plane".into(), ..Thing::cluster(name) }, lives(cluster))
            }
            None => released(interface, "EKS"),
        };
        holder.thing.cluster = Some(name.into());
        Ok(Some(holder))
    }

    fn of_service(&self, interface: &Interface, service: &Service<'_>) -> Option<Holder> {
        if service.id.is_some_and(|id| self.is_stacks(id)) {
            return None;
        }
        let mut thing = Thing::new(Kind::Interface, &interface.id, "interface");
        let detail = match service.listing {
            Some((words, flag)) => {
                thing.listing = Some((words, service.id.map(|id| (flag, id.to_owned())).into_iter().collect()));
                service.id
            }
            None => {
                thing = Thing::described_interface(interface);
                interface.operator.as_deref().or(interface.requester.as_deref()).or(Some(&interface.kind))
            }
        };
        let owner = detail.map_or(service.owner.to_owned(), |detail| format!("{} ({detail})", service.owner));
        Some(Holder::held(thing, Refusal::ServiceOwned(owner)))
    }
}

/// Row 10: its owner is gone, and `service` frees it in its own time.
pub(super) fn released(interface: &Interface, service: &'static str) -> Holder {
    Holder::held(Thing::described_interface(interface), Pending::BeingReleased(service))
}

fn is_detachable(interface: &Interface) -> bool {
    matches!(makers::of_interface(interface), InterfaceMaker::PodNetwork(network) if network.may_be_detached())
        && interface.attachment.as_ref().is_some_and(|it| it.device_index.is_some_and(|index| index > 0))
        && !interface.tags.say_keep()
}
