//! A retry deletes all that remains of a stack, so every remaining resource is checked for vetoes.

use super::Gate;
use super::vetoes::no_keep_tag;
use crate::model::resource_type::VPC;
use crate::model::*;
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Veto};
use crate::plan::retriable::Lookup;
use crate::recognise;
use crate::tree::Tree;

impl Gate<'_> {
    /// Passes if no veto forbids deleting the cluster that has this name now.
    pub fn no_veto_on_deleting_cluster(&self, name: &ClusterName) -> Judged {
        stop_if(!is_cluster_name(name), KeepReason::UnknownId)?;
        stop_if(self.inventory.cluster(name)?.is_some_and(|it| it.protected), Veto::Protected)?;
        self.no_veto_on_current_cluster(name)
    }

    pub(super) fn no_veto_on_resource(
        &self,
        tree: &Tree<'_>,
        stack: &Stack,
        resource: &StackResource,
        lookup: Lookup,
    ) -> Judged {
        let (id, subjects, owners) = (resource.id.as_str(), &self.inventory.subjects, &self.inventory.owners);
        let tagged = |cluster: Option<&ClusterName>, name: &str| -> Judged {
            let (kind, stack) = (resource.kind.clone(), stack.id.clone());
            let name = ResourceName { kind, cluster: cluster.map(Into::into), name: name.into(), stack };
            no_keep_tag(owners.resource_tags.get(&name)?)
        };
        let in_vpc = |tags: &Tags, vpc: Option<&VpcId>| {
            all([no_keep_tag(tags), vpc.map_or(Ok(()), |it| self.no_veto_on_vpc(it))])
        };
        match lookup {
            Lookup::Vpc => owners.vpcs.find(VpcId::new(id))?.map_or(Ok(()), |it| no_keep_tag(&it.tags)),
            Lookup::Subnet => subjects.subnets.find(id)?.map_or(Ok(()), |it| in_vpc(&it.tags, Some(&it.vpc))),
            Lookup::Gateway => {
                subjects.gateways.find(id)?.map_or(Ok(()), |it| in_vpc(&it.tags, it.attached_to.as_deref()))
            }
            Lookup::Attachment => {
                tree.attached_vpc(id).map_or_else(|| self.no_vpc_is_kept(), |vpc| self.no_veto_on_vpc(vpc))
            }
            Lookup::Group => self.no_veto_on_group_id(id),
            Lookup::Rule if is_id("sgr", id) => subjects.rules.find(id)?.map_or(Ok(()), |rule| {
                let groups = [&rule.group].into_iter().chain(&rule.peer).map(|group| self.no_veto_on_group_id(group));
                all([no_keep_tag(&rule.tags)].into_iter().chain(groups))
            }),
            // An old rule's physical id does not identify the rule, so its VPC is unknown.
            Lookup::Rule => self.no_vpc_is_kept(),
            Lookup::InVpc => all([self.ec2_ids_have_no_keep_tag(id), self.in_no_kept_vpc(resource)]),
            Lookup::Ec2 => self.ec2_ids_have_no_keep_tag(id),
            Lookup::ScalingGroup => {
                let is_its_node = |it: &&Instance| it.is_alive() && recognise::scaling_group_of(it) == Some(id);
                let instances = owners.instances_in.get(&None).map_err(Objection::from);
                let nodes = instances.and_then(|all| no_node_is_kept(all.iter().filter(is_its_node)));
                all([no_keep_tag(owners.scaling_group_tags.get(id)?), self.in_no_kept_vpc(resource), nodes])
            }
            Lookup::Cluster => self.no_veto_on_deleting_cluster(ClusterName::new(id)),
            Lookup::Nodegroup => {
                self.no_veto_on_deleting_nodegroup(&NodegroupId::parse(id).ok_or(KeepReason::UnknownId)?)
            }
            Lookup::ClusterPart => {
                let places = tree.places_of(resource);
                stop_if(places.is_empty(), KeepReason::UnknownId)?;
                all(places.into_iter().flat_map(|(cluster, name)| {
                    [tagged(Some(cluster), name), self.no_veto_on_current_cluster(cluster)]
                }))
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
                    .map(|it| stop_if(!tree.deletes(self.inventory, Some(VPC), &it.id)?, KeepReason::VpcNotDoomed));
                all(go_next.chain([stop_if(vpcs.is_empty(), KeepReason::VpcNotDoomed)]))
            }
            Lookup::Nothing => Ok(()),
        }
    }

    fn no_veto_on_group_id(&self, id: &str) -> Judged {
        stop_if(!is_id("sg", id), KeepReason::UnknownId)?;
        self.inventory.subjects.groups.find(id)?.map_or(Ok(()), |group| self.no_veto_on_group(group))
    }

    /// Checks the cluster that has this name now, and its VPC. EKS deletes by name, so this is the cluster that a
    /// deletion would reach.
    fn no_veto_on_current_cluster(&self, name: &ClusterName) -> Judged {
        let Some(cluster) = self.inventory.cluster(name)? else { return Ok(()) };
        all([
            self.no_veto_on_cluster(name, None),
            cluster.vpc.as_deref().map_or_else(|| self.no_vpc_is_kept(), |vpc| self.no_veto_on_vpc(vpc)),
        ])
    }

    /// Checks a nodegroup together with all that its deletion takes: its nodes and its remote access group.
    pub(super) fn no_veto_on_deleting_nodegroup(&self, id: &NodegroupId) -> Judged {
        let Some(nodegroup) = self.inventory.subjects.nodegroup.get(id)? else { return Ok(()) };
        let group = nodegroup.remote_access_group.as_deref().map_or(Ok(()), |group| self.no_veto_on_group_id(group));
        let nodes = self.live_nodes_of(id).map_err(Objection::from).and_then(no_node_is_kept);
        all([self.no_veto_on_nodegroup(id), self.no_veto_on_current_cluster(&id.cluster), group, nodes])
    }

    /// Checks every EC2 resource that a physical id names. One id can name several, as a route's includes its route
    /// table's. An Elastic IP is named by its address.
    fn ec2_ids_have_no_keep_tag(&self, physical_id: &str) -> Judged {
        let is_ec2s = |part: &&str| part.rsplit_once('-').is_some_and(|(prefix, _)| is_id(prefix, part));
        let address = physical_id.parse::<std::net::Ipv4Addr>().is_ok().then_some(physical_id);
        let ids = physical_id.split('|').filter(is_ec2s).chain(address);
        all(ids.map(|id| stop_if(self.inventory.owners.ec2_kept.find(id)?.is_some(), Veto::KeepTag)))
    }

    /// Passes if the resource is not in a VPC that has the keep tag. Most regions have no such VPC, and then the
    /// resource need not be located.
    fn in_no_kept_vpc(&self, resource: &StackResource) -> Judged {
        let may_be_in = match self.no_vpc_is_kept() {
            Err(Objection::Keep(it @ KeepReason::MayBeInKeptVpc(_))) => it,
            settled @ (Ok(()) | Err(_)) => return settled,
        };
        match self.inventory.owners.vpcs_of.get(&(resource.kind.clone(), resource.id.clone()))? {
            Some(vpcs) => all(vpcs.iter().map(|vpc| self.no_veto_on_vpc(vpc))),
            None => Err(may_be_in.into()),
        }
    }

    /// Passes if no VPC in the region has the keep tag. This is the check for a resource whose VPC cannot be found.
    fn no_vpc_is_kept(&self) -> Judged {
        let kept = self.inventory.owners.kept_vpcs.get(&())?.first();
        kept.map_or(Ok(()), |vpc| Err(KeepReason::MayBeInKeptVpc(vpc.clone()).into()))
    }
}

fn no_node_is_kept<'a>(nodes: impl IntoIterator<Item = &'a Instance>) -> Judged {
    let kept = nodes.into_iter().find(|node| node.tags.say_keep());
    kept.map_or(Ok(()), |node| Err(KeepReason::Vetoed(node.id.clone()).into()))
}
