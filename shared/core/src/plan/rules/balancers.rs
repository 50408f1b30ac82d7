//! The rules for load balancers and target groups.

use std::net::IpAddr;

use super::Rules;
use crate::inventory::{Known, all_known};
use crate::model::{Balancer, LbTarget, SecurityGroup, Tags, TargetGroup, VpcId, is_id};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::recognise::{self, GroupMaker, InterfaceMaker, OwningCluster};

impl<'a> Rules<'a> {
    /// Proposes deleting a controller's load balancer that has outlived its cluster and serves nothing.
    pub fn idle_balancer(&self, balancer: &'a Balancer) -> Judged<Candidate<'a>> {
        let Balancer { id, vpc, tags, .. } = balancer;
        let owner = self.owner_if_made_by_controller(id, tags)?;
        // The gate will need these listings. The owners must be read after every candidate, so asking now saves reading
        // the owners twice.
        self.inventory.candidates.interfaces_in.prefetch(vpc);
        self.inventory.candidates.groups_in.prefetch(vpc);
        let groups = self.target_groups_of(balancer)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        self.is_in_batch(id, vpc)?;
        // The gate will need the attributes. Asking now has them read before the targets, whose health goes stale
        // sooner.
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

    pub(super) fn is_idle(&self, balancer: &Balancer) -> Judged {
        let (vpc, owner) = (&balancer.vpc, OwningCluster::of(&balancer.tags));
        self.answers.once("idle", &balancer.id, || match balancer.is_classic() {
            true => self.serves_nothing(&balancer.id, vpc, &owner),
            false => all(self.target_groups_of(balancer)?.iter().map(|it| self.serves_nothing(&it.arn, vpc, &owner))),
        })
    }

    /// Passes if every target group belongs to the load balancer's own cluster. A load balancer that is not classic and
    /// has no target group is kept, because it may serve redirects.
    fn forwards_only_to_its_own(&self, balancer: &Balancer, owner: &OwningCluster, groups: &[&TargetGroup]) -> Judged {
        stop_if(groups.is_empty() && !balancer.is_classic(), KeepReason::NoTargetGroup)?;
        all(groups.iter().map(|group| {
            let has_same_owner = self.owner_if_made_by_controller(&group.arn, &group.tags).is_ok_and(|it| it == *owner);
            stop_if(!has_same_owner, KeepReason::ForeignTargetGroup(group.arn.clone()))
        }))
    }

    /// Passes unless a person may have made the load balancer. A controller adopts any load balancer that has its tags,
    /// and people create one beforehand precisely so that it outlives the cluster.
    pub fn made_by_its_controller(&self, balancer: &Balancer, owner: &OwningCluster) -> Judged {
        let Some(name) = owner.cluster().filter(|_| !recognise::has_generated_name(balancer)) else { return Ok(()) };
        let clusters = self.ownership.clusters;
        let cluster_created_at = match clusters.living(name, Some(&balancer.vpc))? {
            Some(cluster) => cluster.created_at,
            None => clusters.last_record(name, &balancer.vpc)?.and_then(|record| record.created_at),
        };
        stop_if(cluster_created_at.is_none() || balancer.created_at <= cluster_created_at, KeepReason::MayBeAdopted)
    }

    /// A controller gives all its load balancers one shared security group, and lets that group in to its cluster's
    /// nodes. So the controller is alive if another of those load balancers serves traffic, or if a live cluster's
    /// group has a rule for the shared group.
    fn its_controller_is_dead(&self, balancer: &Balancer) -> Judged {
        let vpc = &balancer.vpc;
        let groups = all_known(balancer.groups.iter().map(|id| self.inventory.group(vpc, id)))?.into_iter().flatten();
        let of_controller = groups.filter(|it| matches!(recognise::of_group(it), GroupMaker::Controller(_)));
        all(of_controller
            .map(|group| self.answers.once("controller", &group.id, || self.shows_no_live_controller(group))))
    }

    fn shows_no_live_controller(&self, group: &SecurityGroup) -> Judged {
        let siblings = self.inventory.balancers_using(group)?.into_iter().map(|sibling| {
            match self.is_idle_by_survey(sibling)?.unwrap_or_else(|| self.is_idle(sibling)) {
                Err(Objection::Keep(KeepReason::HealthyTarget(_) | KeepReason::LiveTarget(_))) => {
                    Err(KeepReason::SiblingServes(sibling.path().into()).into())
                }
                answer => answer,
            }
        });
        let admitting = self.inventory.groups_naming(group)?.into_iter();
        all(siblings.chain(admitting.map(|group| self.belongs_to_no_live_cluster(group))))
    }

    fn belongs_to_no_live_cluster(&self, group: &SecurityGroup) -> Judged {
        all(OwningCluster::of(&group.tags).names().into_iter().map(|name| {
            match self.inventory.cluster_in(name, &group.vpc)? {
                Some(cluster) if self.retry_ends_cluster(cluster)? => Ok(()),
                Some(cluster) if cluster.is_ending() => Err(self.objection_to_live_cluster(cluster)),
                Some(_) => Err(KeepReason::LiveClusterAdmits { cluster: name.into(), group: group.id.clone() }.into()),
                None => Ok(()),
            }
        }))
    }

    /// The target groups through which network load balancers forward to this application load balancer.
    pub fn fronts_of(&self, id: &str, vpc: &VpcId) -> Known<Vec<&'a TargetGroup>> {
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

    /// Proposes deleting a controller's target group that has outlived its cluster, once no load balancer uses it.
    pub fn idle_target_group(&self, group: &'a TargetGroup) -> Judged<Candidate<'a>> {
        let TargetGroup { arn, vpc, tags, balancers, .. } = group;
        let owner = self.owner_if_made_by_controller(arn, tags)?;
        let proof = self.owner_is_dead(vpc, &owner)?;
        if balancers.is_empty() {
            self.is_in_batch(arn, vpc)?;
            self.serves_nothing(arn, vpc, &owner)?;
        }
        Ok(Candidate::leak(Change::DeleteTargetGroup(group), proof)
            .after_if(!balancers.is_empty(), WaitReason::AfterBalancer)
            .after_if(self.targets_are_stale(arn), WaitReason::LaterPass))
    }

    fn owner_if_made_by_controller(&self, id: &str, tags: &Tags) -> Judged<OwningCluster> {
        self.has_no_other_owner(id, tags, None)?;
        stop_if(recognise::controller(tags).is_none(), KeepReason::NotFromKubernetes)?;
        Ok(OwningCluster::of(tags))
    }

    /// Passes if no target of this classic load balancer or target group is healthy, and none is alive outside the dead
    /// cluster.
    fn serves_nothing(&self, id: &str, vpc: &VpcId, owner: &OwningCluster) -> Judged<()> {
        all(self.inventory.balancing.targets.get(id)?.iter().map(|lb_target| match lb_target.id.parse::<IpAddr>() {
            Ok(address) => self.address_is_idle(lb_target, address, vpc, owner),
            Err(_) if is_id("i", &lb_target.id) => self.node_is_idle(lb_target, &lb_target.id, owner),
            // The target is another load balancer. If it belongs to the same cluster, the gate keeps this one for as
            // long as that one stays.
            Err(_) if lb_target.id.contains(":loadbalancer/") && !lb_target.healthy => {
                let behind = self.inventory.balancers_in(vpc)?.find(|it| it.id == lb_target.id);
                stop_if(behind.is_some_and(|it| OwningCluster::of(&it.tags) != *owner), in_service(lb_target))
            }
            // The target is a Lambda function, or a load balancer that is healthy.
            Err(_) => Err(in_service(lb_target)),
        }))
    }

    fn node_is_idle(&self, lb_target: &LbTarget, id: &str, owner: &OwningCluster) -> Judged<()> {
        let node = self.inventory.owners.instances.find(id)?;
        let Some(node) = node.filter(|node| !node.is_terminated()) else {
            return stop_if(lb_target.healthy, in_service(lb_target));
        };
        if self.retry_ends_instance(node)? {
            return Ok(());
        }
        let is_outsider = OwningCluster::of(&node.tags) != *owner;
        if lb_target.healthy || is_outsider {
            return Err(self.wait_if_ending(node)?.map_or_else(|| in_service(lb_target), Objection::from));
        }
        Ok(())
    }

    fn address_is_idle(&self, lb_target: &LbTarget, address: IpAddr, vpc: &VpcId, owner: &OwningCluster) -> Judged<()> {
        let idle = match self.inventory.interface_at(vpc, address)? {
            Some(interface) => match (interface.instance(), recognise::of_interface(interface)) {
                (Some(node), InterfaceMaker::PodNetwork(_) | InterfaceMaker::Unknown)
                    if self.inventory.owners.instances.find(node)?.is_some() =>
                {
                    return self.node_is_idle(lb_target, node, owner);
                }
                (None, InterfaceMaker::PodNetwork(_)) => {
                    interface.is_detached() || OwningCluster::of(&interface.tags) == *owner
                }
                _ => false,
            },
            // An address in this VPC that no ENI has is dead. An address outside the VPC may be alive in a peered
            // network, which cannot be seen.
            None => self
                .inventory
                .owners
                .vpcs
                .find(vpc)?
                .is_some_and(|it| it.ranges.iter().any(|range| range.contains(&address))),
        };
        stop_if(lb_target.healthy || !idle, in_service(lb_target))
    }
}

fn in_service(lb_target: &LbTarget) -> Objection {
    let id = lb_target.id.clone();
    if lb_target.healthy { KeepReason::HealthyTarget(id) } else { KeepReason::LiveTarget(id) }.into()
}
