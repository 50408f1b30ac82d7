//! The deletion that a job helps, as AWS shows it now, and the resources that the deletion takes with it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::input::PlanInput;
use super::ownership::Ownership;
use super::users::{EniOwner, Resource};
use crate::Time;
use crate::inventory::{Inventory, Known, all_known};
use crate::model::resource_type::*;
use crate::model::*;
use crate::recognise::{self, OwningCluster};
use crate::target::Target;
use crate::tree::Tree;

pub(super) enum Deletion<'a> {
    /// A root stack that is being deleted or has failed to delete. An operator may also ask about a stack whose
    /// rollback failed.
    Stack(Tree<'a>),
    /// A nodegroup that is being deleted or has failed to delete, unless that is part of a stack's deletion.
    Nodegroup(&'a Nodegroup),
    /// A cluster, with the VPCs in which it is gone or is being deleted.
    Cluster { name: &'a ClusterName, vpcs: Vec<&'a VpcId> },
    /// EC2 resources that somebody has named. Naming them does not show that they are being deleted.
    Named(Vec<NetworkPart<'a>>),
    /// The target is gone, or nobody is deleting it.
    Nothing,
}

/// A security group, a subnet, an attached internet gateway or a VPC.
#[derive(Clone, Copy)]
pub(super) struct NetworkPart<'a> {
    pub id: &'a str,
    pub vpc: &'a VpcId,
    pub tags: &'a Tags,
    pub kind: PartKind<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum PartKind<'a> {
    Group(&'a SecurityGroup),
    Subnet(&'a Subnet),
    Gateway,
    Vpc,
}

impl<'a> NetworkPart<'a> {
    /// Returns `None` if there is no such resource. A gateway counts only while it is attached.
    pub fn find(inventory: &'a Inventory, id: &str) -> Known<Option<Self>> {
        let subjects = &inventory.subjects;
        Ok(match id.split('-').next() {
            Some("sg") => subjects.groups.find(id)?.map(Self::group),
            Some("subnet") => subjects.subnets.find(id)?.map(Self::subnet),
            Some("igw") => subjects.gateways.find(id)?.and_then(|gateway| {
                let vpc = gateway.attached_to.as_deref()?;
                Some(Self { id: &gateway.id, vpc, tags: &gateway.tags, kind: PartKind::Gateway })
            }),
            _ => {
                let vpc = inventory.owners.vpcs.find(VpcId::new(id))?;
                vpc.map(|vpc| Self { id: &vpc.id, vpc: &vpc.id, tags: &vpc.tags, kind: PartKind::Vpc })
            }
        })
    }

    /// Returns those of the resources that exist.
    pub fn find_all<'i>(inventory: &'a Inventory, ids: impl IntoIterator<Item = &'i str>) -> Known<Vec<Self>> {
        let found = all_known(ids.into_iter().map(|id| Self::find(inventory, id)))?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The resource whose users would be affected if this part were deleted. For a gateway that is the whole VPC, since
    /// the gateway carries the VPC's traffic.
    pub fn resource(self) -> Resource<'a> {
        match self.kind {
            PartKind::Group(group) => Resource::Group(group),
            PartKind::Subnet(subnet) => Resource::Subnet(subnet),
            PartKind::Gateway | PartKind::Vpc => Resource::Vpc(self.vpc),
        }
    }

    pub fn group(group: &'a SecurityGroup) -> Self {
        Self { id: &group.id, vpc: &group.vpc, tags: &group.tags, kind: PartKind::Group(group) }
    }

    pub fn subnet(subnet: &'a Subnet) -> Self {
        Self { id: &subnet.id, vpc: &subnet.vpc, tags: &subnet.tags, kind: PartKind::Subnet(subnet) }
    }
}

impl<'a> Deletion<'a> {
    pub fn of(inventory: &'a Inventory, input: PlanInput<'a>) -> Known<Self> {
        match input.target {
            Target::Stack { id } => Self::of_stack(inventory, input, id),
            Target::Nodegroup { id, created_at } => Self::of_nodegroup(inventory, input, id, *created_at),
            Target::DeletedCluster(record) => {
                let is_same_and_ending =
                    |living: &Cluster| living.is_ending() && !is_recreated(living.created_at, record.created_at);
                let has_gone = inventory.cluster_in(&record.name, &record.vpc)?.is_none_or(is_same_and_ending);
                Ok(if has_gone { Self::Cluster { name: &record.name, vpcs: vec![&record.vpc] } } else { Self::Nothing })
            }
            Target::Cluster { name, vpcs, .. } => Self::of_named_cluster(inventory, input, name, vpcs),
            Target::SecurityGroup { .. }
            | Target::Subnet { .. }
            | Target::Vpc { .. }
            | Target::Gateway { .. }
            | Target::Resources { .. } => {
                NetworkPart::find_all(inventory, input.target.network_resources()).map(Self::Named)
            }
            Target::RefusedCluster { .. } | Target::BadRequest { .. } => Ok(Self::Nothing),
        }
    }

    fn of_stack(inventory: &'a Inventory, input: PlanInput<'a>, id: &StackId) -> Known<Self> {
        let root = inventory.subjects.stack.get(id)?.as_ref().filter(|it| it.root.is_none() && it.id == id);
        let is_explained = |root: &Stack| root.status == ROLLBACK_FAILED && input.intent.is_from_operator();
        match root.filter(|root| root.is_being_deleted() || is_explained(root)) {
            Some(root) => Tree::read(inventory, root).map(Self::Stack),
            None => Ok(Self::Nothing),
        }
    }

    fn of_nodegroup(
        inventory: &'a Inventory,
        input: PlanInput<'a>,
        id: &NodegroupId,
        created_at: Option<Time>,
    ) -> Known<Self> {
        let found = inventory.subjects.nodegroup.get(id)?.as_ref();
        let found = found.filter(|it| it.is_being_deleted() && !is_recreated(it.created_at, created_at));
        let Some(nodegroup) = found else { return Ok(Self::Nothing) };
        let root = Ownership::new(inventory, input, None).root_of_nodegroup(id)?;
        Ok(if root.is_some_and(Stack::is_being_deleted) { Self::Nothing } else { Self::Nodegroup(nodegroup) })
    }

    fn of_named_cluster(
        inventory: &'a Inventory,
        input: PlanInput<'a>,
        name: &'a ClusterName,
        given: &'a BTreeSet<VpcIdBuf>,
    ) -> Known<Self> {
        let groups = inventory.candidates.cluster_groups.get(&())?;
        let tagged =
            groups.iter().filter(|group| OwningCluster::of(&group.tags).mentions(name)).map(|group| &group.vpc);
        let only_vpc = input.settings.stated.in_vpc.as_ref();
        let living = inventory.cluster(name)?.filter(|it| !it.is_ending());
        let vpcs = tagged
            .chain(given)
            .chain(&input.memory.vpcs)
            .filter(|vpc| only_vpc.is_none_or(|only| only == *vpc))
            .filter(|vpc| living.is_none_or(|cluster| !cluster.may_live_in(vpc)));
        Ok(Self::Cluster { name, vpcs: vpcs.map(VpcIdBuf::as_id).sorted().dedup().collect() })
    }

    pub fn tree(&self) -> Option<&Tree<'a>> {
        if let Self::Stack(tree) = self { Some(tree) } else { None }
    }

    /// Whether the deletion is that of a stack or a nodegroup in `DELETE_FAILED`.
    pub fn has_failed(&self) -> bool {
        match self {
            Self::Stack(tree) => tree.root().status == DELETE_FAILED,
            Self::Nodegroup(nodegroup) => nodegroup.failed_to_delete(),
            Self::Cluster { .. } | Self::Named(_) | Self::Nothing => false,
        }
    }

    /// When the deletion failed, as far as AWS says.
    pub fn failed_at(&self) -> Option<Time> {
        match self {
            Self::Stack(tree) if self.has_failed() => tree.failed_at(),
            Self::Nodegroup(nodegroup) if self.has_failed() => nodegroup.changed_at,
            _ => None,
        }
    }

    /// Whether the stack is still to delete a resource with this id. A resource that the template retains does not
    /// count. Pass no `kind` only for an id that no other type of resource can have.
    pub fn deletes(&self, inventory: &Inventory, kind: Option<&str>, id: &str) -> Known<bool> {
        self.tree().map_or(Ok(false), |tree| tree.deletes(inventory, kind, id))
    }

    pub fn takes_cluster(&self, inventory: &Inventory, name: &ClusterName) -> Known<bool> {
        Ok(self.deletes(inventory, Some(CLUSTER), name)? || self.deletes(inventory, Some(CDK_CLUSTER), name)?)
    }

    pub fn takes_nodegroup(&self, inventory: &Inventory, id: &NodegroupId) -> Known<bool> {
        match self {
            Self::Nodegroup(nodegroup) => Ok(nodegroup.id == *id),
            _ => self.deletes(inventory, Some(NODEGROUP), &id.to_string()),
        }
    }

    /// CloudFormation writes a Fargate profile's id in three ways.
    pub fn takes_fargate_profile(&self, inventory: &Inventory, cluster: &ClusterName, name: &str) -> Known<bool> {
        Ok(self.deletes(inventory, Some(CDK_FARGATE_PROFILE), name)?
            || self.deletes(inventory, Some(FARGATE_PROFILE), &format!("{cluster}|{name}"))?
            || self.deletes(inventory, Some(FARGATE_PROFILE), &format!("{cluster}/{name}"))?)
    }

    /// Whether the deletion terminates an instance: as a resource of the stack, with the instance's scaling group or
    /// nodegroup, or with its Auto Mode cluster.
    pub fn takes_instance(&self, inventory: &Inventory, instance: &Instance) -> Known<bool> {
        let with_scaling_group = |group| self.deletes(inventory, Some(SCALING_GROUP), group);
        let with_nodegroup = |id| self.takes_nodegroup(inventory, &id);
        Ok(self.deletes(inventory, None, &instance.id)?
            || recognise::scaling_group_of(instance).map_or(Ok(false), with_scaling_group)?
            || recognise::nodegroup_of(instance).map_or(Ok(false), with_nodegroup)?
            || (instance.operator.is_some() && self.takes_cluster_of(inventory, &instance.tags)?))
    }

    /// Whether the deletion deletes an ENI: as a resource of the stack, or because AWS deletes the ENI with its owner.
    pub fn takes_eni(&self, inventory: &Inventory, interface: &Interface, owner: &EniOwner<'_>) -> Known<bool> {
        let deletes = |id: &str| self.deletes(inventory, None, id);
        let takes_owner = match owner {
            EniOwner::Instance(instance) => self.takes_instance(inventory, instance)?,
            EniOwner::Cluster(cluster) => self.takes_cluster(inventory, &cluster.name)?,
            EniOwner::Balancer(balancer) => {
                deletes(&balancer.id)?
                    || (recognise::is_made_by_auto_mode(&balancer.tags)
                        && self.takes_cluster_of(inventory, &balancer.tags)?)
            }
            EniOwner::Endpoint(endpoint) => deletes(&endpoint.id)?,
            EniOwner::Service(service) => service.id.map_or(Ok(false), deletes)?,
            EniOwner::Lambda => {
                let mut functions = self.tree().into_iter().flat_map(|tree| tree.remaining(FUNCTION));
                let function = functions.find(|function| recognise::is_eni_of_function(interface, &function.id));
                function.map_or(Ok(false), |function| self.deletes(inventory, Some(FUNCTION), &function.id))?
            }
            EniOwner::Pod => self.takes_cluster_of(inventory, &interface.tags)?,
            EniOwner::OtherAccount(_)
            | EniOwner::Crowd
            | EniOwner::UnlistedInstance(_)
            | EniOwner::GoneCluster(_)
            | EniOwner::Gone { .. }
            | EniOwner::Detaching
            | EniOwner::Detached
            | EniOwner::Unknown => false,
        };
        Ok(takes_owner || deletes(&interface.id)?)
    }

    fn takes_cluster_of(&self, inventory: &Inventory, tags: &Tags) -> Known<bool> {
        OwningCluster::of(tags).cluster().map_or(Ok(false), |name| self.takes_cluster(inventory, name))
    }
}
