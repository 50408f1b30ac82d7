//! Load balancers and target groups.

use std::net::IpAddr;

use super::RuleContext;
use crate::inventory::Known;
use crate::model::{Balancer, LbTarget, Tags, TargetGroup, is_id};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::recognise::{self, GroupMaker, InterfaceMaker, Owner};

impl<'a> RuleContext<'a> {
    /// A controller's load balancer that outlived its cluster, and serves nothing.
    pub fn idle_balancer(&self, balancer: &'a Balancer) -> Judged<Candidate<'a>> {
        let Balancer { id, vpc, tags, .. } = balancer;
        let owner = self.controllers_cluster(id, tags)?;
        // These will be asked for. Asking now spares a second reading of the owners, which must come after them.
        let candidates = &self.inventory.candidates;
        let _ = (candidates.interfaces_in.get(vpc), candidates.groups_in.get(vpc));
        let groups = self.target_groups_of(balancer)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        all([
            self.is_idle(balancer),
            self.may_lose(balancer, &owner, &groups),
            self.made_in_its_lifetime(vpc, &owner, balancer.created_at),
            self.made_by_its_controller(balancer, &owner),
        ])?;
        let is_stale = groups.iter().map(|it| &it.arn).chain([id]).any(|id| self.targets_are_stale(id));
        Candidate::new(Change::DeleteBalancer(balancer), proof)
            .after_if(is_stale, WaitReason::LaterPass)
            .provided(self.no_sibling_serves(balancer))
    }

    pub fn target_groups_of(&self, balancer: &Balancer) -> Known<Vec<&'a TargetGroup>> {
        if balancer.is_classic() {
            return Ok(Vec::new());
        }
        self.inventory.target_groups_behind(balancer)
    }

    fn is_idle(&self, balancer: &Balancer) -> Judged {
        if let Some(known) = self.idleness.borrow().get(&balancer.id) {
            return known.clone();
        }
        let (vpc, owner) = (&balancer.vpc, Owner::of(&balancer.tags));
        let answer = match balancer.is_classic() {
            true => self.serves_nothing(&balancer.id, vpc, &owner),
            false => all(self.target_groups_of(balancer)?.iter().map(|it| self.serves_nothing(&it.arn, vpc, &owner))),
        };
        self.idleness.borrow_mut().insert(balancer.id.clone(), answer.clone());
        answer
    }

    /// What keeps a balancer that is not classic, even if it is idle.
    fn may_lose(&self, balancer: &Balancer, owner: &Owner, groups: &[&TargetGroup]) -> Judged {
        if balancer.is_classic() {
            return Ok(());
        }
        let protected = self.inventory.balancing.balancer_is_protected.get(&balancer.id).map_err(Objection::from);
        let targets = groups.iter().map(|group| {
            let same_owner = self.controllers_cluster(&group.arn, &group.tags).is_ok_and(|it| it == *owner);
            // A target group that is meant to stay would be left without its traffic.
            stop_if(!same_owner || group.tags.say_keep(), KeepReason::ForeignTargetGroup(group.arn.clone()))
        });
        let own = [
            protected.and_then(|on| stop_if(*on, Veto::Protected)),
            stop_if(groups.is_empty(), KeepReason::NoTargetGroup),
        ];
        all(own.into_iter().chain(targets))
    }

    /// A controller adopts any balancer that has its tags. People make one beforehand, so that it outlives the cluster.
    fn made_by_its_controller(&self, balancer: &Balancer, owner: &Owner) -> Judged {
        let Some(name) = owner.cluster().filter(|_| !recognise::has_generated_name(balancer)) else { return Ok(()) };
        let born = self.owners.clusters.last_record(name, &balancer.vpc)?.and_then(|it| it.created_at);
        stop_if(born.is_none() || balancer.created_at <= born, KeepReason::MayBeAdopted)
    }

    /// One controller gives all its balancers a common group. If any of them serves, that controller is alive.
    fn no_sibling_serves(&self, balancer: &Balancer) -> Judged {
        let groups = balancer.groups.iter().map(|id| self.inventory.group(&balancer.vpc, id));
        let groups = groups.collect::<Vec<_>>().into_iter().collect::<Known<Vec<_>>>()?.into_iter().flatten();
        let common: Vec<_> = groups.filter(|it| matches!(recognise::of_group(it), GroupMaker::Controller(_))).collect();
        if common.is_empty() {
            return Ok(());
        }
        let is_sibling =
            |it: &&Balancer| it.id != balancer.id && common.iter().any(|group| it.groups.contains(&group.id));
        all(self.inventory.balancers_in(&balancer.vpc)?.filter(is_sibling).map(|sibling| match self.is_idle(sibling) {
            Err(Objection::Keep(KeepReason::HealthyTarget(_) | KeepReason::LiveTarget(_))) => {
                Err(KeepReason::SiblingServes(sibling.path().into()).into())
            }
            answer => answer,
        }))
    }

    fn targets_are_stale(&self, id: &str) -> bool {
        let asked_at = self.inventory.balancing.targets.asked_at().get(id);
        asked_at.is_some_and(|time| Some(*time) < self.inventory.targets_fresh_since)
    }

    /// The same for a target group, once no balancer uses it.
    pub fn idle_target_group(&self, group: &'a TargetGroup) -> Judged<Candidate<'a>> {
        let TargetGroup { arn, vpc, tags, balancers, .. } = group;
        let owner = self.controllers_cluster(arn, tags)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        if balancers.is_empty() {
            self.serves_nothing(arn, vpc, &owner)?;
        }
        Ok(Candidate::new(Change::DeleteTargetGroup(group), proof)
            .after_if(!balancers.is_empty(), WaitReason::AfterBalancer)
            .after_if(self.targets_are_stale(arn), WaitReason::LaterPass))
    }

    fn controllers_cluster(&self, id: &str, tags: &Tags) -> Judged<Owner> {
        self.unclaimed(id, tags, None)?;
        stop_if(recognise::controller(tags).is_none(), KeepReason::NotFromKubernetes)?;
        Ok(Owner::of(tags))
    }

    /// No target is healthy, and none is alive outside the dead cluster.
    fn serves_nothing(&self, id: &str, vpc: &str, owner: &Owner) -> Judged<()> {
        all(self.inventory.balancing.targets.get(id)?.iter().map(|backend| match backend.id.parse::<IpAddr>() {
            Ok(address) => self.address_is_idle(backend, address, vpc, owner),
            Err(_) if is_id("i", &backend.id) => self.node_is_idle(backend, &backend.id, owner),
            // The walk keeps a balancer for as long as one that it forwards to stays.
            Err(_) if backend.id.contains(":loadbalancer/") && !backend.healthy => {
                let behind = self.inventory.balancers_in(vpc)?.find(|it| it.id == backend.id);
                stop_if(behind.is_some_and(|it| Owner::of(&it.tags) != *owner), in_service(backend))
            }
            // A function.
            Err(_) => Err(in_service(backend)),
        }))
    }

    fn node_is_idle(&self, backend: &LbTarget, id: &str, owner: &Owner) -> Judged<()> {
        let node = self.inventory.owners.instances.find(id)?;
        let Some(node) = node.filter(|node| !node.is_terminated()) else {
            return stop_if(backend.healthy, in_service(backend));
        };
        let is_outsider = Owner::of(&node.tags) != *owner;
        if backend.healthy || is_outsider {
            return Err(self.ending(node)?.map_or_else(|| in_service(backend), Objection::from));
        }
        Ok(())
    }

    fn address_is_idle(&self, backend: &LbTarget, address: IpAddr, vpc: &str, owner: &Owner) -> Judged<()> {
        let interfaces = self.inventory.candidates.interfaces_in.get(vpc)?;
        let idle = match interfaces.iter().find(|it| it.addresses.iter().any(|range| range.contains(&address))) {
            Some(interface) => match (interface.instance(), recognise::of_interface(interface)) {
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

fn in_service(backend: &LbTarget) -> Objection {
    let id = backend.id.clone();
    if backend.healthy { KeepReason::HealthyTarget(id) } else { KeepReason::LiveTarget(id) }.into()
}
