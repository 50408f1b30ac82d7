//! A retry deletes all that remains of a stack, so every remaining resource must pass the gate.

use super::Gate;
use super::vetoes::no_keep_tag;
use crate::inventory::Known;
use crate::model::resource_type::{ACCESS_ENTRY, CDK_CLUSTER, CLUSTER, NODEGROUP, SCALING_GROUP, VPC};
use crate::model::*;
use crate::plan::intent::ChangeKind;
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::plan::retriable::{Lookup, lookup};
use crate::plan::thing::Thing;
use crate::recognise;
use crate::tree::{Tree, is_left_behind};

/// Permission to ask again for a deletion. Its fields are private to the gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    subject: RetrySubject,
    thing: Thing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RetrySubject {
    /// By id.
    Stack(String),
    Nodegroup(NodegroupId),
}

impl Retry {
    pub fn subject(&self) -> &RetrySubject {
        &self.subject
    }

    pub fn thing(&self) -> &Thing {
        &self.thing
    }
}

impl Gate<'_> {
    /// `None` if nothing shields the stack, but retries are turned off.
    pub fn admit_stack(&self, tree: &Tree<'_>) -> Judged<Option<Retry>> {
        let root = tree.root();
        stop_if(root.status != DELETE_FAILED, KeepReason::RetryNotReady)?;
        let remaining = tree.members().filter(|(_, it)| it.remains()).map(|(stack, it)| self.resource(tree, stack, it));
        all([self.stack(&root.id), self.job(), self.is_wanted()].into_iter().chain(remaining))?;
        self.if_allowed(RetrySubject::Stack(root.id.clone()), Thing::stack(&root.id))
    }

    pub fn admit_nodegroup(&self, nodegroup: &Nodegroup) -> Judged<Option<Retry>> {
        stop_if(!nodegroup.failed_to_delete(), KeepReason::RetryNotReady)?;
        all([self.whole_nodegroup(&nodegroup.id), self.job()])?;
        self.if_allowed(RetrySubject::Nodegroup(nodegroup.id.clone()), Thing::nodegroup(&nodegroup.id))
    }

    fn if_allowed(&self, subject: RetrySubject, thing: Thing) -> Judged<Option<Retry>> {
        stop_if(self.settings.retry && !self.intent.has_consent(ChangeKind::Retry, &thing), WaitReason::RetryNeedsYes)?;
        Ok(self.settings.retry.then_some(Retry { subject, thing }))
    }

    /// Whether a stack's resource is a cluster or nodes that still work.
    pub fn still_works(&self, resource: &StackResource) -> Known<bool> {
        let (inventory, id) = (self.inventory, resource.id.as_str());
        Ok(match resource.kind.as_str() {
            CLUSTER | CDK_CLUSTER => inventory.cluster(id)?.is_some_and(|it| !it.is_ending() && it.status != "FAILED"),
            NODEGROUP => match NodegroupId::parse(id) {
                Some(id) => inventory
                    .subjects
                    .nodegroup
                    .get(&id)?
                    .as_ref()
                    .is_some_and(|it| !it.is_ending() && !it.has_failed()),
                None => false,
            },
            SCALING_GROUP => {
                let mut instances = inventory.owners.instances_in.get(&None)?.iter();
                instances.any(|it| it.is_alive() && recognise::scaling_group_of(it) == Some(id))
            }
            _other => false,
        })
    }

    /// What shields the cluster that has this name now from being deleted.
    pub fn deletion_of_cluster(&self, name: &str) -> Judged {
        stop_if(!is_cluster_name(name), KeepReason::UnknownId)?;
        stop_if(self.inventory.cluster(name)?.is_some_and(|it| it.protected), Veto::Protected)?;
        self.living_cluster(name)
    }

    /// Passes a resource that a retry may delete, and one that the template would leave behind.
    pub fn resource(&self, tree: &Tree<'_>, stack: &Stack, resource: &StackResource) -> Judged {
        let may_be_deleted = match lookup(&resource.kind, tree.root().service_role.is_some()) {
            None => Err(KeepReason::MayHoldData.into()),
            // It was never made.
            Some(_) if resource.id.is_empty() => Ok(()),
            Some(lookup) => {
                let is_wanted = || {
                    if self.still_works(resource)? {
                        self.intent.to_delete_what_lives(tree.failed_at())
                    } else {
                        Ok(())
                    }
                };
                all([self.unshielded(tree, stack, resource, lookup), is_wanted()])
            }
        };
        match may_be_deleted {
            Err(objection) if !objection.is_not_read() && is_left_behind(self.inventory, stack, resource)? => Ok(()),
            answer => answer,
        }
    }

    fn unshielded(&self, tree: &Tree<'_>, stack: &Stack, resource: &StackResource, lookup: Lookup) -> Judged {
        let (id, subjects, owners) = (resource.id.as_str(), &self.inventory.subjects, &self.inventory.owners);
        let tagged = |cluster: Option<&str>, name: &str| -> Judged {
            let (kind, stack) = (resource.kind.clone(), stack.id.clone());
            let name = ResourceName { kind, cluster: cluster.map(Into::into), name: name.into(), stack };
            no_keep_tag(owners.resource_tags.get(&name)?)
        };
        let in_vpc = |tags: &Tags, vpc: Option<&str>| all([no_keep_tag(tags), vpc.map_or(Ok(()), |it| self.vpc(it))]);
        match lookup {
            Lookup::Vpc => owners.vpcs.find(id)?.map_or(Ok(()), |it| no_keep_tag(&it.tags)),
            Lookup::Subnet => subjects.subnets.find(id)?.map_or(Ok(()), |it| in_vpc(&it.tags, Some(&it.vpc))),
            Lookup::Gateway => {
                subjects.gateways.find(id)?.map_or(Ok(()), |it| in_vpc(&it.tags, it.attached_to.as_deref()))
            }
            Lookup::Attachment => tree.attached_vpc(id).map_or_else(|| self.no_vpc_is_kept(), |vpc| self.vpc(vpc)),
            Lookup::Group => self.group_by_id(id),
            Lookup::Rule if is_id("sgr", id) => subjects.rules.find(id)?.map_or(Ok(()), |rule| {
                let groups = [&rule.group].into_iter().chain(&rule.peer).map(|group| self.group_by_id(group));
                all([no_keep_tag(&rule.tags)].into_iter().chain(groups))
            }),
            // An old rule's physical id says nothing.
            Lookup::Rule => self.no_vpc_is_kept(),
            Lookup::InVpc => all([self.ec2_tags(id), self.in_no_kept_vpc(resource)]),
            Lookup::Ec2 => self.ec2_tags(id),
            Lookup::ScalingGroup => {
                let nodes = self.no_node_is_kept(None, |it| recognise::scaling_group_of(it) == Some(id));
                all([no_keep_tag(owners.scaling_group_tags.get(id)?), self.in_no_kept_vpc(resource), nodes])
            }
            Lookup::Cluster => self.deletion_of_cluster(id),
            Lookup::Nodegroup => self.whole_nodegroup(&NodegroupId::parse(id).ok_or(KeepReason::UnknownId)?),
            Lookup::ClusterPart => {
                let places = places_of(tree, resource);
                stop_if(places.is_empty(), KeepReason::UnknownId)?;
                all(places
                    .into_iter()
                    .flat_map(|(cluster, name)| [tagged(Some(cluster), name), self.living_cluster(cluster)]))
            }
            Lookup::Role => no_keep_tag(owners.role_tags.get(id)?),
            Lookup::Profile => no_keep_tag(owners.profile_tags.get(id)?),
            Lookup::Function => {
                let declared = || self.inventory.declaration(&stack.id, &resource.logical_id);
                let in_no_kept_vpc = self
                    .no_vpc_is_kept()
                    .or_else(|objection| stop_if(declared()?.is_none_or(|it| it.in_vpc), objection));
                all([tagged(None, id), in_no_kept_vpc])
            }
            Lookup::Tagged => tagged(None, id),
            Lookup::DefaultGroupHook => {
                let vpcs: Vec<_> = tree.resources().filter(|it| it.kind == VPC).collect();
                let go_next = vpcs
                    .iter()
                    .map(|it| stop_if(!tree.will_delete_vpc(self.inventory, &it.id)?, KeepReason::VpcNotDoomed));
                all(go_next.chain([stop_if(vpcs.is_empty(), KeepReason::VpcNotDoomed)]))
            }
            Lookup::Nothing => Ok(()),
        }
    }

    fn group_by_id(&self, id: &str) -> Judged {
        stop_if(!is_id("sg", id), KeepReason::UnknownId)?;
        self.inventory.subjects.groups.find(id)?.map_or(Ok(()), |group| self.group(group))
    }

    /// The cluster that has this name now, and its VPC. The deletion goes by name, so that is the one it would reach.
    fn living_cluster(&self, name: &str) -> Judged {
        let Some(cluster) = self.inventory.cluster(name)? else { return Ok(()) };
        all([
            self.cluster(name, None),
            cluster.vpc.as_deref().map_or_else(|| self.no_vpc_is_kept(), |vpc| self.vpc(vpc)),
        ])
    }

    /// A nodegroup takes its nodes and its remote access group with it.
    fn whole_nodegroup(&self, id: &NodegroupId) -> Judged {
        let Some(nodegroup) = self.inventory.subjects.nodegroup.get(id)? else { return Ok(()) };
        let group = nodegroup.remote_access_group.as_deref().map_or(Ok(()), |group| self.group_by_id(group));
        let vpc = self.inventory.cluster(&id.cluster)?.and_then(|it| it.vpc.clone());
        let nodes = self.no_node_is_kept(vpc, |it| recognise::nodegroup_of(it).as_ref() == Some(id));
        all([self.nodegroup(id), self.living_cluster(&id.cluster), group, nodes])
    }

    fn no_node_is_kept(&self, vpc: Option<String>, is_its: impl Fn(&Instance) -> bool) -> Judged {
        let mut nodes = self.inventory.owners.instances_in.get(&vpc)?.iter().filter(|it| it.is_alive() && is_its(it));
        nodes.find(|it| it.tags.say_keep()).map_or(Ok(()), |it| Err(KeepReason::Vetoed(it.id.clone()).into()))
    }

    /// A physical id may join several, as a route's does its table's, and an address is known by its number.
    fn ec2_tags(&self, physical_id: &str) -> Judged {
        let is_ec2s = |part: &&str| part.rsplit_once('-').is_some_and(|(prefix, _)| is_id(prefix, part));
        let address = physical_id.parse::<std::net::Ipv4Addr>().is_ok().then_some(physical_id);
        let ids = physical_id.split('|').filter(is_ec2s).chain(address);
        all(ids.map(|id| stop_if(self.inventory.owners.ec2_kept.find(id)?.is_some(), Veto::KeepTag)))
    }

    /// Most regions have no VPC with the keep tag, and then nothing needs to be located.
    fn in_no_kept_vpc(&self, resource: &StackResource) -> Judged {
        let may_be_in = match self.no_vpc_is_kept() {
            Err(Objection::Keep(it @ KeepReason::MayBeInKeptVpc(_))) => it,
            settled @ (Ok(()) | Err(_)) => return settled,
        };
        match self.inventory.owners.vpcs_of.get(&(resource.kind.clone(), resource.id.clone()))? {
            Some(vpcs) => all(vpcs.iter().map(|vpc| self.vpc(vpc))),
            None => Err(may_be_in.into()),
        }
    }

    /// For a resource whose VPC cannot be found.
    fn no_vpc_is_kept(&self) -> Judged {
        let kept = self.inventory.owners.kept_vpcs.get(&())?.first();
        kept.map_or(Ok(()), |vpc| Err(KeepReason::MayBeInKeptVpc(vpc.clone()).into()))
    }
}

/// The cluster and the name of a cluster's part. A physical id that lacks the cluster is tried with each of the stack's.
fn places_of<'a>(tree: &Tree<'a>, resource: &'a StackResource) -> Vec<(&'a str, &'a str)> {
    let id = resource.id.as_str();
    let given = match resource.kind == ACCESS_ENTRY {
        true => id.rsplit_once('|').map(|(principal, cluster)| (cluster, principal)),
        false => id.split_once(['|', '/']),
    };
    match given.filter(|(cluster, _)| is_cluster_name(cluster)) {
        Some(place) => vec![place],
        None => tree.clusters().into_iter().map(|cluster| (cluster, id)).collect(),
    }
}
