//! Load balancers and target groups.

use std::net::IpAddr;

use super::Rules;
use crate::inventory::{Known, all_known};
use crate::model::{Balancer, LbTarget, SecurityGroup, Tags, TargetGroup, is_id};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::recognise::{self, GroupMaker, InterfaceMaker, Owner};

impl<'a> Rules<'a> {
    /// A controller's load balancer that outlived its cluster, and serves nothing.
    pub fn idle_balancer(&self, balancer: &'a Balancer) -> Judged<Candidate<'a>> {
        let Balancer { id, vpc, tags, .. } = balancer;
        let owner = self.controllers_cluster(id, tags)?;
        // These will be asked for. Asking now spares a second reading of the owners, which must come after them.
        self.inventory.candidates.interfaces_in.prefetch(vpc);
        self.inventory.candidates.groups_in.prefetch(vpc);
        let groups = self.target_groups_of(balancer)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        // The gate will ask for this. It is read before the targets, whose health goes stale sooner.
        if !balancer.is_classic() {
            self.inventory.balancing.balancer_attributes.prefetch(id);
        }
        all([
            self.is_idle(balancer),
            self.forwards_only_to_its_own(balancer, &owner, &groups),
            self.made_in_its_lifetime(vpc, &owner, balancer.created_at),
            self.made_by_its_controller(balancer, &owner),
        ])?;
        let is_stale = groups.iter().map(|it| &it.arn).chain([id]).any(|id| self.targets_are_stale(id));
        Candidate::leak(Change::DeleteBalancer(balancer), proof)
            .after_if(is_stale, WaitReason::LaterPass)
            .provided(self.its_controller_is_dead(balancer))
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

    /// A balancer that is not classic may only redirect, or forward to somebody else's target group.
    fn forwards_only_to_its_own(&self, balancer: &Balancer, owner: &Owner, groups: &[&TargetGroup]) -> Judged {
        stop_if(groups.is_empty() && !balancer.is_classic(), KeepReason::NoTargetGroup)?;
        all(groups.iter().map(|group| {
            let has_same_owner = self.controllers_cluster(&group.arn, &group.tags).is_ok_and(|it| it == *owner);
            stop_if(!has_same_owner, KeepReason::ForeignTargetGroup(group.arn.clone()))
        }))
    }

    /// A controller adopts any balancer that has its tags. People make one beforehand, so that it outlives the cluster.
    pub fn made_by_its_controller(&self, balancer: &Balancer, owner: &Owner) -> Judged {
        let Some(name) = owner.cluster().filter(|_| !recognise::has_generated_name(balancer)) else { return Ok(()) };
        let clusters = self.owners.clusters;
        let born = match clusters.living(name, Some(&balancer.vpc))? {
            Some(cluster) => cluster.created_at,
            None => clusters.last_record(name, &balancer.vpc)?.and_then(|record| record.created_at),
        };
        stop_if(born.is_none() || balancer.created_at <= born, KeepReason::MayBeAdopted)
    }

    /// One controller gives all its balancers a common group, and lets that group in to its cluster's nodes. So the
    /// controller lives if another of those balancers serves, or if a live cluster's group has a rule for the group.
    fn its_controller_is_dead(&self, balancer: &Balancer) -> Judged {
        let vpc = &balancer.vpc;
        let groups = all_known(balancer.groups.iter().map(|id| self.inventory.group(vpc, id)))?.into_iter().flatten();
        let common: Vec<_> = groups.filter(|it| matches!(recognise::of_group(it), GroupMaker::Controller(_))).collect();
        if common.is_empty() {
            return Ok(());
        }
        let has_common = |ids: &[String]| common.iter().any(|group| ids.contains(&group.id));
        let siblings = self.inventory.balancers_in(vpc)?.filter(|it| it.id != balancer.id && has_common(&it.groups));
        let siblings = siblings.map(|sibling| match self.is_idle(sibling) {
            Err(Objection::Keep(KeepReason::HealthyTarget(_) | KeepReason::LiveTarget(_))) => {
                Err(KeepReason::SiblingServes(sibling.path().into()).into())
            }
            answer => answer,
        });
        let admitting = self.inventory.candidates.groups_in.get(vpc)?.iter().filter(|it| has_common(&it.names_groups));
        all(siblings.chain(admitting.map(|group| self.is_no_live_clusters(group))))
    }

    fn is_no_live_clusters(&self, group: &SecurityGroup) -> Judged {
        all(Owner::of(&group.tags).names().into_iter().map(|name| {
            match self.inventory.cluster_in(name, &group.vpc)? {
                Some(cluster) if self.retry_ends_cluster(cluster)? => Ok(()),
                Some(cluster) if cluster.is_ending() => Err(self.lives(cluster)),
                Some(_) => Err(KeepReason::LiveClusterAdmits { cluster: name.into(), group: group.id.clone() }.into()),
                None => Ok(()),
            }
        }))
    }

    /// The target groups through which network balancers forward to this application balancer.
    pub fn fronts_of(&self, id: &str, vpc: &str) -> Known<Vec<&'a TargetGroup>> {
        if !id.contains(":loadbalancer/app/") {
            return Ok(Vec::new());
        }
        let groups = self.inventory.target_groups_in(vpc)?.iter().filter(|group| group.fronts_balancer);
        let with_targets = all_known(groups.map(|it| Ok((it, self.inventory.balancing.targets.get(&it.arn)?))))?;
        let fronts = with_targets.into_iter().filter(|(_, targets)| targets.iter().any(|target| target.id == id));
        Ok(fronts.map(|(group, _)| group).collect())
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
        Ok(Candidate::leak(Change::DeleteTargetGroup(group), proof)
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
            // The gate keeps a balancer for as long as one that it forwards to stays.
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
        if self.retry_ends_instance(node)? {
            return Ok(());
        }
        let is_outsider = Owner::of(&node.tags) != *owner;
        if backend.healthy || is_outsider {
            return Err(self.ending(node)?.map_or_else(|| in_service(backend), Objection::from));
        }
        Ok(())
    }

    fn address_is_idle(&self, backend: &LbTarget, address: IpAddr, vpc: &str, owner: &Owner) -> Judged<()> {
        let idle = match self.inventory.interface_at(vpc, address)? {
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
