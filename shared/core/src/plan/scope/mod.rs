//! What a job is about: the state of its deletion, and the resources from which to look for blockers.
//!
//! Nothing here allows a change. If a resource is left out, its blockers only go unseen.

mod eks;
mod named;
mod stack;

use super::deletion::{Deletion, NetworkPart, PartKind};
use super::gate::Gate;
use super::input::{Phase, PlanInput, Stuck};
use super::kind::Kind;
use super::objection::Objection;
use super::reasons::Veto;
use super::thing::{Detail, Thing};
use crate::inventory::{Inventory, Known, Unknown};
use crate::model::*;
use crate::target::Target;
use crate::tree::Tree;
use crate::watch::Watch;

/// Where a chain of blockers begins.
pub(super) struct ChainStart<'a> {
    pub stuck: Stuck,
    /// The physical id of the stack resource, or the id of the nodegroup, whose deletion depends on this chain.
    pub resource: String,
    pub kind: StartKind<'a>,
}

pub(super) enum StartKind<'a> {
    Group(&'a SecurityGroup),
    Subnet(&'a Subnet),
    Vpc(&'a VpcId),
    /// A VPC that the deletion will reach after its subnets. It is not doomed yet.
    NextVpc(&'a VpcId),
    /// The attachment of an internet gateway to this VPC.
    Attachment(&'a VpcId),
    Gateway(&'a Gateway),
    /// One of a VPC's address ranges, by the id of its association.
    Range(&'a str),
    Cluster(&'a ClusterName),
    Role(&'a StackResource),
    Leftovers {
        cluster: &'a ClusterName,
        vpc: &'a VpcId,
        ending: bool,
    },
    /// No blockers are looked for, because the resource is itself the finding, with this objection.
    Decided(Box<Thing>, Objection),
}

impl<'a> StartKind<'a> {
    /// The VPC that the resource is, or is in.
    pub fn vpc(&self) -> Option<&'a VpcId> {
        match *self {
            Self::Group(SecurityGroup { vpc, .. }) | Self::Subnet(Subnet { vpc, .. }) => Some(vpc),
            Self::Vpc(vpc) | Self::NextVpc(vpc) | Self::Attachment(vpc) | Self::Leftovers { vpc, .. } => Some(vpc),
            _ => None,
        }
    }
}

pub(super) struct Scope<'a> {
    inventory: &'a Inventory,
    input: PlanInput<'a>,
    gate: &'a Gate<'a>,
    pub phase: Phase,
    pub starts: Vec<ChainStart<'a>>,
    pub watch: Watch,
}

impl<'a> Scope<'a> {
    /// `unknown` is why the state of the deletion could not be read. It is `None` if the state was read.
    pub fn of(inventory: &'a Inventory, input: PlanInput<'a>, gate: &'a Gate<'a>, unknown: Option<&Unknown>) -> Self {
        let mut scope =
            Self { inventory, input, gate, phase: Phase::Stopped, starts: Vec::new(), watch: Watch::default() };
        let outcome = unknown.map_or_else(|| scope.add_target(), |unknown| Err(unknown.clone()));
        if let Err(unknown) = outcome {
            let thing = thing_of(input.target);
            let (id, label) = (thing.id.clone(), thing.what.clone());
            scope.starts.clear();
            scope.add_start(&label, &id, "", StartKind::Decided(Box::new(thing), unknown.into()));
        }
        // If all the ENIs of a VPC will be read anyway, asking for them first saves a separate call for those of each
        // group.
        for kind in scope.start_kinds().filter(|it| !matches!(it, StartKind::Group(_) | StartKind::NextVpc(_))) {
            if let Some(vpc) = kind.vpc() {
                inventory.candidates.interfaces_in.prefetch(vpc);
            }
        }
        scope
    }

    fn add_target(&mut self) -> Known<()> {
        match self.input.target {
            Target::Stack { id } => self.add_stack(id),
            Target::DeletedCluster(record) => self.add_deleted_cluster(record),
            Target::Cluster { name, .. } => self.add_named_cluster(name),
            Target::RefusedCluster { name, has_capabilities, has_fargate_profiles } => {
                self.add_refused_cluster(name, *has_capabilities, *has_fargate_profiles)
            }
            Target::Nodegroup { id, created_at } => self.add_nodegroup(id, *created_at),
            Target::SecurityGroup { .. }
            | Target::Subnet { .. }
            | Target::Vpc { .. }
            | Target::Gateway { .. }
            | Target::Resources { .. } => {
                self.add_named();
                Ok(())
            }
            Target::BadRequest { cause } => {
                self.phase = Phase::NoDeletion(cause.clone());
                Ok(())
            }
        }
    }

    pub fn deletion(&self) -> &'a Deletion<'a> {
        self.gate.rules.deletion
    }

    /// The job's stack, if its target is a stack.
    pub fn tree(&self) -> Option<&'a Tree<'a>> {
        self.deletion().tree()
    }

    fn add_start(&mut self, label: &str, id: &str, resource: &str, kind: StartKind<'a>) {
        self.starts.push(ChainStart {
            stuck: Stuck { id: id.into(), label: label.into() },
            resource: resource.into(),
            kind,
        });
    }

    /// Starts a chain at an EC2 resource that is in no stack.
    fn add_part(&mut self, part: NetworkPart<'a>) {
        let label = match part.kind {
            PartKind::Group(_) => "Security group",
            PartKind::Subnet(_) => "Subnet",
            PartKind::Gateway => "Internet gateway",
            PartKind::Vpc => "VPC",
        };
        self.starts.retain(|start| start.resource != part.id);
        self.add_start(label, part.id, part.id, start_kind_of(part));
    }

    /// Sorts the chains so that each blocker is shown under the narrowest resource that it holds.
    fn put_narrowest_first(&mut self) {
        self.starts.sort_by_key(|start| match start.kind {
            StartKind::Attachment(_) => 1,
            StartKind::Vpc(_) | StartKind::NextVpc(_) => 2,
            _ => 0,
        });
    }

    pub fn start_kinds(&self) -> impl Iterator<Item = &StartKind<'a>> {
        self.starts.iter().map(|start| &start.kind)
    }

    pub fn starts_from_group(&self, id: &str) -> bool {
        self.start_kinds().any(|kind| matches!(kind, StartKind::Group(group) if group.id == id))
    }

    /// Whether the job's own stack is still to delete this EC2 resource. Such a resource is not a blocker.
    pub fn stack_will_delete(&self, id: &str) -> bool {
        self.tree().is_some_and(|tree| tree.will_delete(id))
    }

    pub fn stack_will_delete_named(&self, kind: &str, name: &str) -> bool {
        self.tree().is_some_and(|tree| tree.will_delete_named(kind, name))
    }

    pub fn stack_will_delete_cluster(&self, name: &ClusterName) -> bool {
        self.tree().is_some_and(|tree| tree.will_delete_cluster(name))
    }
}

/// A resource with the keep tag is not meant to be deleted, so nothing is cleared out of its way.
fn unless_kept<'a>(tags: &Tags, thing: impl FnOnce() -> Thing, kind: StartKind<'a>) -> StartKind<'a> {
    if tags.say_keep() { StartKind::Decided(Box::new(thing().tagged(tags)), Veto::KeepTag.into()) } else { kind }
}

fn start_kind_of(part: NetworkPart<'_>) -> StartKind<'_> {
    match part.kind {
        PartKind::Group(group) => unless_kept(part.tags, || Thing::group(group), StartKind::Group(group)),
        PartKind::Subnet(subnet) => unless_kept(part.tags, || Thing::subnet(part.id), StartKind::Subnet(subnet)),
        PartKind::Gateway => {
            let thing = || Thing::component(part.id, ComponentKind::InternetGateway);
            unless_kept(part.tags, thing, StartKind::Attachment(part.vpc))
        }
        PartKind::Vpc => StartKind::Vpc(part.vpc),
    }
}

fn thing_of(target: &Target) -> Thing {
    match target {
        Target::Stack { id } => Thing::stack(id),
        Target::DeletedCluster(record) => Thing::cluster(&record.name),
        Target::Cluster { name, .. } | Target::RefusedCluster { name, .. } => Thing::cluster(name),
        Target::Nodegroup { id, .. } => Thing::nodegroup(id),
        Target::SecurityGroup { id } => Thing::new(Kind::SecurityGroup, id, "security group", Detail::Unseen),
        Target::Subnet { id } => Thing::subnet(id),
        Target::Vpc { id } | Target::Resources { vpc: id, .. } => Thing::vpc(id),
        Target::Gateway { id } => Thing::component(id, ComponentKind::InternetGateway),
        Target::BadRequest { .. } => Thing::new(Kind::Other, "", "request", Detail::Unseen),
    }
}
