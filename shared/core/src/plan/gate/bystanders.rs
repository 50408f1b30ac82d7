//! Who would be hurt by finishing a deletion. Each user of a resource that the deletion takes away must be shown to be
//! going too. Any other user is a bystander.

use std::net::IpAddr;

use itertools::Itertools;

use super::Gate;
use crate::inventory::all_known;
use crate::model::*;
use crate::plan::candidate::{Candidate, Purpose};
use crate::plan::deletion::Deletion;
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::plan::retriable::Lookup;
use crate::plan::rules::{Moment, Rules};
use crate::plan::thing::Thing;
use crate::plan::users::{EniOwner, Resource, User, owner_of_eni};
use crate::recognise::OwningCluster;
use crate::tree::Tree;

/// A user that is not known to be going, with the reason. If the reason is a wait, the user may yet turn out to be
/// going.
pub(in crate::plan) type Bystander<'a> = (User<'a>, Objection);

impl<'a> Gate<'a> {
    /// Passes if every user of `resource` is going. A removal that finishes the deletion of `resource` must pass this.
    pub fn has_no_bystander(&self, rules: &Rules<'a>, resource: Resource<'a>) -> Judged {
        let question = if rules.moment() == Moment::Now { "bystanders" } else { "bystanders after a retry" };
        self.answers.once(question, &resource.name(), || {
            let is_vpc = matches!(resource, Resource::Vpc(_));
            all(self.bystanders(rules, resource)?.into_iter().map(|(user, objection)| {
                let id = || Thing::of_user(self.inventory, user).short_id().to_owned();
                Err(match objection {
                    objection if objection.is_lack_of_facts() => objection,
                    Objection::Wait(_) if is_vpc => WaitReason::VpcEmptying.into(),
                    Objection::Wait(_) => WaitReason::AfterBlockers.into(),
                    Objection::Keep(_) | Objection::Veto(..) if is_vpc => KeepReason::VpcInUse(id()).into(),
                    Objection::Keep(_) | Objection::Veto(..) => KeepReason::UsedBy(id()).into(),
                })
            }))
        })
    }

    /// Passes if running a failed command again would hurt no user of this job's target.
    pub fn rerun_has_no_bystander(&self) -> Judged {
        match self.deletion {
            Deletion::Named(parts) => all(parts.iter().map(|part| self.has_no_bystander(&self.rules, part.resource()))),
            Deletion::Stack(_) | Deletion::Nodegroup(_) | Deletion::Cluster { .. } | Deletion::Nothing => {
                all(self.further_obstacles(&Default::default()).into_iter().map(|(_, objection)| Err(objection)))
            }
        }
    }

    pub fn bystanders(&self, rules: &Rules<'a>, resource: Resource<'a>) -> Judged<Vec<Bystander<'a>>> {
        let users = self.ownership.users_of(resource)?.into_iter();
        Ok(users.filter_map(|user| Some((user, self.is_going(rules, user, resource).err()?))).collect())
    }

    /// Passes if the user is going: the deletion takes it, the janitor will remove it, or AWS is releasing it.
    fn is_going(&self, rules: &Rules<'a>, user: User<'a>, resource: Resource<'a>) -> Judged {
        let (inventory, deletion) = (self.inventory, self.deletion);
        let stays = || Objection::from(KeepReason::NeverRemoved);
        match user {
            User::Instance { instance, region } if region != inventory.region => {
                Err(if instance.is_ending() { WaitReason::NodeEnding(instance.id.clone()).into() } else { stays() })
            }
            User::Cluster { region, .. } | User::Nodegroup { region, .. } if region != inventory.region => Err(stays()),
            User::Instance { instance, .. } if deletion.takes_instance(inventory, instance)? => Ok(()),
            User::Instance { instance, .. } => self.will_be_removed(rules, rules.judge_instance(instance), resource),
            User::Cluster { cluster, .. } => {
                stop_if(!deletion.takes_cluster(inventory, &cluster.name)?, rules.objection_to_live_cluster(cluster))
            }
            User::Nodegroup { nodegroup, .. } if deletion.takes_nodegroup(inventory, &nodegroup.id)? => Ok(()),
            User::Nodegroup { nodegroup, .. } => Err(rules.objection_to_nodegroup(nodegroup)),
            User::FargateProfile { cluster, name } => {
                stop_if(!deletion.takes_fargate_profile(inventory, cluster, name)?, stays())
            }
            User::Profile { profile, .. } if rules.profile_goes_with_deletion(profile)? => Ok(()),
            User::Profile { role, profile } => rules.profile_is_left_over(role, profile),
            User::Interface(interface) => self.eni_is_going(rules, interface, resource),
            User::Target { vpc, target, .. } => self.target_is_going(rules, vpc, target, resource),
        }
    }

    fn eni_is_going(&self, rules: &Rules<'a>, interface: &'a Interface, resource: Resource<'a>) -> Judged {
        let owner = owner_of_eni(self.inventory, interface)?;
        if rules.goes_with_deletion(interface, &owner)? {
            return Ok(());
        }
        match (self.will_be_removed(rules, rules.judge_eni(interface, &owner), resource), owner) {
            (Err(objection), EniOwner::Instance(instance)) if objection.keeps() => self
                .will_be_removed(rules, rules.detachable_interface(interface, instance), resource)
                .or(Err(objection)),
            (answer, _) => answer,
        }
    }

    /// A healthy load balancer target counts as going only if the node that it runs on is going.
    fn target_is_going(&self, rules: &Rules<'a>, vpc: &VpcId, target: &LbTarget, resource: Resource<'a>) -> Judged {
        let serves = || Objection::from(KeepReason::HealthyTarget(target.id.clone()));
        let node = match target.id.parse::<IpAddr>() {
            Ok(address) => self.inventory.interface_at(vpc, address)?.and_then(Interface::instance),
            Err(_) if is_id("i", &target.id) => Some(target.id.as_str()),
            Err(_) => {
                // The target may be another load balancer of the same cluster. That one is not a bystander itself, and
                // its own targets are checked separately.
                let behind = self.inventory.balancers_in(vpc)?.find(|it| it.id == target.id);
                let cluster = if let Resource::Cluster(cluster) = resource { Some(&cluster.name) } else { None };
                let is_own =
                    behind.zip(cluster).is_some_and(|(it, name)| OwningCluster::of(&it.tags).cluster() == Some(name));
                return stop_if(!is_own, serves());
            }
        };
        let instance = self.inventory.owners.instances.find(node.ok_or_else(serves)?)?.ok_or_else(serves)?;
        self.is_going(rules, User::Instance { instance, region: &self.inventory.region }, resource)
    }

    /// Passes if the janitor will make the proposed change sooner or later, or if AWS is already removing the thing.
    fn will_be_removed(&self, rules: &Rules<'a>, answer: Judged<Candidate<'a>>, resource: Resource<'a>) -> Judged {
        let passes = answer.and_then(|candidate| {
            self.may_change(rules, candidate.change)?;
            stop_if(matches!(candidate.after, Some(WaitReason::Unchecked(_))), KeepReason::NotRead)?;
            // A change that finishes another deletion must have no bystander of its own. That is not asked if the
            // question about `resource` already covers it, which also prevents endless recursion.
            match candidate.purpose {
                Purpose::Finishes(doom) if !covers(resource, doom.affects) => {
                    self.has_no_bystander(rules, doom.affects)
                }
                Purpose::Finishes(_) | Purpose::RemovesLeak | Purpose::PreparesRetry => Ok(()),
            }
        });
        match passes {
            Err(Objection::Wait(reason)) if reason.is_release() || matches!(reason, WaitReason::AfterFront(_)) => {
                Ok(())
            }
            passes => passes,
        }
    }

    /// The resources whose users would lose something if a retry deleted this remaining resource of the stack.
    pub(super) fn affected_by_deleting(
        &self,
        tree: &Tree<'a>,
        resource: &'a StackResource,
        lookup: Lookup,
    ) -> Judged<Vec<Resource<'a>>> {
        let (inventory, subjects, id) = (self.inventory, &self.inventory.subjects, resource.id.as_str());
        let vpcs = |vpcs: Vec<&'a VpcId>| vpcs.into_iter().map(Resource::Vpc).collect();
        Ok(match lookup {
            Lookup::Group => Vec::from_iter(subjects.groups.find(id)?.map(Resource::Group)),
            Lookup::Subnet => Vec::from_iter(subjects.subnets.find(id)?.map(Resource::Subnet)),
            Lookup::Rule if is_id("sgr", id) => self.affected_by_revoking(id)?,
            // Older stacks give a rule a physical id by which EC2 cannot find it. The rule's groups are then unknown, so
            // everything in the VPC counts as its user.
            Lookup::Rule => vpcs(self.vpcs_shown_by(tree)?),
            Lookup::Vpc => vec![Resource::Vpc(VpcId::new(id))],
            Lookup::Gateway => {
                vpcs(Vec::from_iter(subjects.gateways.find(id)?.and_then(|it| it.attached_to.as_deref())))
            }
            Lookup::Attachment => vpcs(vec![tree.attached_vpc(id).ok_or(KeepReason::UnknownId)?]),
            Lookup::InVpc => match inventory.owners.vpcs_of.get(&(resource.kind.clone(), id.into()))? {
                Some(found) => vpcs(found.iter().map(VpcIdBuf::as_id).collect()),
                None => vpcs(self.vpcs_shown_by(tree)?),
            },
            Lookup::Role => Vec::from_iter(inventory.candidates.role.get(id)?.as_ref().map(Resource::Role)),
            Lookup::Profile => Vec::from_iter(subjects.profile_arn.get(id)?.as_deref().map(Resource::Profile)),
            Lookup::Cluster => Vec::from_iter(inventory.cluster(ClusterName::new(id))?.map(Resource::Cluster)),
            Lookup::ClusterPart => {
                let clusters = tree.places_of(resource).into_iter().map(|(cluster, _)| inventory.cluster(cluster));
                all_known(clusters)?.into_iter().flatten().map(Resource::Cluster).collect()
            }
            // Whether nodes may be deleted is decided by intent, in `retry.rs`. For the other types, AWS has no way to
            // list users.
            Lookup::Nodegroup
            | Lookup::ScalingGroup
            | Lookup::Ec2
            | Lookup::Function
            | Lookup::Tagged
            | Lookup::DefaultGroupHook
            | Lookup::Nothing => Vec::new(),
        })
    }

    /// A security group rule carries traffic between the members of two groups, or between one group's members and an
    /// address range. Nobody loses traffic if all the members on one side are going.
    fn affected_by_revoking(&self, id: &str) -> Judged<Vec<Resource<'a>>> {
        let subjects = &self.inventory.subjects;
        let Some(rule) = subjects.rules.find(id)? else { return Ok(Vec::new()) };
        let sides = all_known([&rule.group].into_iter().chain(&rule.peer).map(|it| subjects.groups.find(it)))?;
        let sides = sides.into_iter().flatten().map(Resource::Group).collect_vec();
        let is_empty = sides.iter().map(|side| self.has_no_bystander(&self.rules_after_retry, *side)).collect_vec();
        Ok(if is_empty.iter().any(Result::is_ok) { Vec::new() } else { sides })
    }

    /// The VPCs that the stack's other resources and clusters are in. They stand in for the VPC of a resource whose id
    /// does not reveal it.
    fn vpcs_shown_by(&self, tree: &Tree<'a>) -> Judged<Vec<&'a VpcId>> {
        let mut vpcs = tree.vpcs(self.inventory, StackResource::remains)?;
        for name in tree.clusters() {
            vpcs.extend(self.inventory.cluster(name)?.and_then(|cluster| cluster.vpc.as_deref()));
        }
        stop_if(vpcs.is_empty(), KeepReason::UnknownId)?;
        Ok(vpcs)
    }
}

/// Whether checking `resource` for bystanders makes it needless to check `other`, which a change to one of the users of
/// `resource` would affect. A VPC covers itself. A group or a subnet is always covered, because an ENI that holds
/// `resource` may be removed for the sake of `resource` alone.
fn covers(resource: Resource<'_>, other: Resource<'_>) -> bool {
    match other {
        Resource::Group(_) | Resource::Subnet(_) => true,
        Resource::Vpc(_) => matches!(resource, Resource::Vpc(_)),
        Resource::PodEni { .. } | Resource::Role(_) | Resource::Profile(_) | Resource::Cluster(_) => false,
    }
}
