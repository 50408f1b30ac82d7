//! Load balancers and target groups (row 3).

use std::net::IpAddr;

use super::interfaces::released;
use super::{Holder, Judge};
use crate::inventory::Known;
use crate::makers::{self, InterfaceMaker, Owner};
use crate::model::{Backend, Balancer, Interface, Tags, TargetGroup, is_id};
use crate::plan::verdict::{Hold, Judged, all, stop_if};
use crate::plan::{Action, Pending, Proof, Refusal, Thing};

impl<'a> Judge<'a> {
    pub fn balancers_in(&self, vpc: &str) -> Known<impl Iterator<Item = &'a Balancer> + use<'a>> {
        let (candidates, vpc) = (&self.inventory.candidates, Some(vpc.to_owned()));
        let (classic, v2) = (candidates.classic_balancers_in.get(&vpc), candidates.v2_balancers_in.get(&vpc));
        Ok(classic?.iter().chain(v2?))
    }

    pub fn target_groups_in(&self, vpc: &str) -> Known<&'a Vec<TargetGroup>> {
        self.inventory.candidates.target_groups_in.get(&Some(vpc.to_owned()))
    }

    pub(super) fn balancer_behind(&self, interface: &Interface, path: &str) -> Known<Option<Holder>> {
        let candidates = &self.inventory.candidates;
        let listing = if path.contains('/') { &candidates.v2_balancers_in } else { &candidates.classic_balancers_in };
        Ok(match listing.get(&Some(interface.vpc.clone()))?.iter().find(|balancer| balancer.path() == path) {
            Some(balancer) => self.balancer(balancer),
            None => Some(match self.in_this_account(interface.account.as_ref()) {
                Ok(()) => released(interface, "Elastic Load Balancing"),
                Err(hold) => Holder::held(Thing::described_interface(interface), hold),
            }),
        })
    }

    /// `None` if the balancer goes with the job's own stack.
    pub fn balancer(&self, balancer: &Balancer) -> Option<Holder> {
        (!self.is_stacks(&balancer.id))
            .then(|| Holder { thing: Thing::balancer(balancer), judged: self.delete_balancer(balancer) })
    }

    fn delete_balancer(&self, balancer: &Balancer) -> Judged {
        let Balancer { id, vpc, tags, .. } = balancer;
        let owner = self.controllers_cluster(id, tags)?;
        if balancer.is_classic() {
            let proof = self.owner_is_dead(vpc, &owner)?;
            self.serves_nothing(id, vpc, &owner)?;
            return self.approve(id, Action::DeleteClassicBalancer { name: id.clone() }, proof);
        }
        let groups: Vec<_> = self.target_groups_in(vpc)?.iter().filter(|group| group.balancers.contains(id)).collect();
        let proof = self.owner_is_dead(vpc, &owner)?;
        let protected = self.inventory.owners.balancer_is_protected.get(id).map_err(Hold::from);
        let targets = groups.iter().map(|group| {
            self.serves_nothing(&group.arn, vpc, &owner)?;
            let same_owner = self.controllers_cluster(&group.arn, &group.tags).is_ok_and(|it| it == owner);
            stop_if(!same_owner, Refusal::ForeignTargetGroup(group.arn.clone()))
        });
        let own = [
            protected.and_then(|on| stop_if(*on, Refusal::Protected)),
            stop_if(groups.is_empty(), Refusal::NoTargetGroup),
        ];
        all(own.into_iter().chain(targets))?;
        self.approve(id, Action::DeleteBalancer { arn: id.clone() }, proof)
    }

    pub fn target_group(&self, group: &TargetGroup) -> Option<Holder> {
        (!self.is_stacks(&group.arn))
            .then(|| Holder { thing: Thing::target_group(group), judged: self.delete_target_group(group) })
    }

    fn delete_target_group(&self, group: &TargetGroup) -> Judged {
        let TargetGroup { arn, vpc, tags, balancers } = group;
        let proof: Proof = self.owner_is_dead(vpc, &self.controllers_cluster(arn, tags)?)?;
        if !balancers.is_empty() {
            self.balancers_are_gone(self.balancers_in(vpc)?.filter(|balancer| balancers.contains(&balancer.id)))?;
        }
        self.serves_nothing(arn, vpc, &Owner::of(tags))?;
        stop_if(!balancers.is_empty(), Pending::AfterBalancer)?;
        self.approve(arn, Action::DeleteTargetGroup { arn: arn.clone() }, proof)
    }

    /// A balancer's parts share its fate.
    pub(super) fn balancers_are_gone<'b>(&self, balancers: impl Iterator<Item = &'b Balancer>) -> Judged<()> {
        all(balancers.map(|balancer| match self.balancer(balancer) {
            Some(holder) if !holder.is_kept() => Err(Pending::AfterBalancer.into()),
            _ => Err(Refusal::HeldBy(balancer.path().into()).into()),
        }))
    }

    fn controllers_cluster(&self, id: &str, tags: &Tags) -> Judged<Owner> {
        self.unclaimed(id, tags, None)?;
        stop_if(makers::controller(tags).is_none(), Refusal::NotFromKubernetes)?;
        Ok(Owner::of(tags))
    }

    /// No target is healthy, and none is alive outside the dead cluster.
    fn serves_nothing(&self, id: &str, vpc: &str, owner: &Owner) -> Judged<()> {
        all(self.inventory.owners.backends.get(id)?.iter().map(|backend| match backend.id.parse::<IpAddr>() {
            Ok(address) => self.address_is_idle(backend, address, vpc, owner),
            Err(_) if is_id("i", &backend.id) => self.node_is_idle(backend, &backend.id, owner),
            // A function, or another balancer.
            Err(_) => Err(in_service(backend)),
        }))
    }

    fn node_is_idle(&self, backend: &Backend, id: &str, owner: &Owner) -> Judged<()> {
        let node = self.inventory.owners.instances.find(id)?;
        let Some(node) = node.filter(|node| !node.is_terminated()) else {
            return stop_if(backend.healthy, in_service(backend));
        };
        let is_outsider = Owner::of(&node.tags) != *owner;
        if backend.healthy || is_outsider {
            return Err(self.ending(node)?.map_or_else(|| in_service(backend), Hold::from));
        }
        Ok(())
    }

    fn address_is_idle(&self, backend: &Backend, address: IpAddr, vpc: &str, owner: &Owner) -> Judged<()> {
        let interfaces = self.inventory.candidates.interfaces_in.get(vpc)?;
        let idle = match interfaces.iter().find(|it| it.addresses.iter().any(|range| range.contains(&address))) {
            Some(interface) => match (interface.instance(), makers::of_interface(interface)) {
                (Some(node), InterfaceMaker::PodNetwork(_) | InterfaceMaker::Unknown)
                    if self.inventory.owners.instances.find(node)?.is_some() =>
                {
                    return self.node_is_idle(backend, node, owner);
                }
                (None, InterfaceMaker::PodNetwork(_)) => {
                    interface.is_detached() || Owner::of(&interface.tags) == *owner
                }
                _ => false,
            },
            // An address of this VPC that no interface has is dead. One in a peered network cannot be seen.
            None => self
                .inventory
                .owners
                .vpcs
                .find(vpc)?
                .is_some_and(|it| it.ranges.iter().any(|range| range.contains(&address))),
        };
        stop_if(backend.healthy || !idle, in_service(backend))
    }
}

fn in_service(backend: &Backend) -> Hold {
    let id = backend.id.clone();
    if backend.healthy { Refusal::HealthyTarget(id) } else { Refusal::LiveTarget(id) }.into()
}
