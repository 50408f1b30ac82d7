//! What a job is about: the state of its deletion, and the resources from which to look for blockers.
//!
//! Nothing here allows a change. A resource that is left out only leaves its blockers unseen.

mod eks;
mod named;
mod stack;

use super::deletion::{Deletion, NetworkPart, PartKind};
use super::gate::Gate;
use super::input::{Phase, PlanInput, Stuck};
use super::objection::Objection;
use super::reasons::Veto;
use super::thing::{Detail, Kind, Thing};
use crate::inventory::{Inventory, Known, Unknown};
use crate::model::*;
use crate::target::Target;
use crate::tree::Tree;
use crate::watch::Watch;

/// Where a chain of blockers begins.
pub(super) struct Root<'a> {
    pub stuck: Stuck,
    /// The physical id of the stack resource, or the id of the nodegroup, that this holds up.
    pub resource: String,
    pub subject: Subject<'a>,
}

pub(super) enum Subject<'a> {
    Group(&'a SecurityGroup),
    Subnet(&'a Subnet),
    Vpc(&'a str),
    /// A VPC that the deletion will reach after its subnets. It is not doomed yet.
    NextVpc(&'a str),
    /// The attachment of an internet gateway to this VPC.
    Attachment(&'a str),
    Gateway(&'a Gateway),
    /// One of a VPC's address ranges, by the id of its association.
    Range(&'a str),
    Cluster(&'a str),
    Role(&'a StackResource),
    Leftovers {
        cluster: &'a str,
        vpc: &'a str,
        ending: bool,
    },
    /// Nothing is looked at on its behalf: it is itself the finding.
    Settled(Box<Thing>, Objection),
}

impl<'a> Subject<'a> {
    /// The VPC that it is, or is in.
    pub fn vpc(&self) -> Option<&'a str> {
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
    pub roots: Vec<Root<'a>>,
    pub watch: Watch,
}

impl<'a> Scope<'a> {
    /// `unknown` is why the state of the deletion could not be read, if it could not.
    pub fn of(inventory: &'a Inventory, input: PlanInput<'a>, gate: &'a Gate<'a>, unknown: Option<&Unknown>) -> Self {
        let mut scope =
            Self { inventory, input, gate, phase: Phase::Stopped, roots: Vec::new(), watch: Watch::default() };
        let outcome = unknown.map_or_else(|| scope.add_target(), |unknown| Err(unknown.clone()));
        if let Err(unknown) = outcome {
            let thing = thing_of(input.target);
            let (id, label) = (thing.id.clone(), thing.what.clone());
            scope.roots.clear();
            scope.add_root(&label, &id, "", Subject::Settled(Box::new(thing), unknown.into()));
        }
        // Where all the ENIs of a VPC are read anyway, those of a group need no call of their own.
        for subject in scope.subjects().filter(|it| !matches!(it, Subject::Group(_) | Subject::NextVpc(_))) {
            if let Some(vpc) = subject.vpc() {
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

    /// The target, if that is a stack.
    pub fn tree(&self) -> Option<&'a Tree<'a>> {
        self.deletion().tree()
    }

    fn add_root(&mut self, label: &str, id: &str, resource: &str, subject: Subject<'a>) {
        self.roots.push(Root {
            stuck: Stuck { id: id.into(), label: label.into() },
            resource: resource.into(),
            subject,
        });
    }

    /// For an EC2 resource with no stack.
    fn add_part(&mut self, part: NetworkPart<'a>) {
        let label = match part.kind {
            PartKind::Group(_) => "Security group",
            PartKind::Subnet(_) => "Subnet",
            PartKind::Gateway => "Internet gateway",
            PartKind::Vpc => "VPC",
        };
        self.roots.retain(|root| root.resource != part.id);
        self.add_root(label, part.id, part.id, subject_of(part));
    }

    /// So that each blocker is shown under the narrowest thing that it holds.
    fn put_narrowest_first(&mut self) {
        self.roots.sort_by_key(|root| match root.subject {
            Subject::Attachment(_) => 1,
            Subject::Vpc(_) | Subject::NextVpc(_) => 2,
            _ => 0,
        });
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Subject<'a>> {
        self.roots.iter().map(|root| &root.subject)
    }

    pub fn starts_from_group(&self, id: &str) -> bool {
        self.subjects().any(|subject| matches!(subject, Subject::Group(group) if group.id == id))
    }

    /// The job's own stack is still to delete this EC2 resource, which makes it no blocker.
    pub fn stack_will_delete(&self, id: &str) -> bool {
        self.tree().is_some_and(|tree| tree.will_delete(id))
    }

    pub fn stack_will_delete_named(&self, kind: &str, name: &str) -> bool {
        self.tree().is_some_and(|tree| tree.will_delete_named(kind, name))
    }

    pub fn stack_will_delete_cluster(&self, name: &str) -> bool {
        self.tree().is_some_and(|tree| tree.will_delete_cluster(name))
    }
}

/// A resource with the keep tag is not meant to go, so nothing is cleared out of its way.
fn unless_kept<'a>(tags: &Tags, thing: impl FnOnce() -> Thing, subject: Subject<'a>) -> Subject<'a> {
    if tags.say_keep() { Subject::Settled(Box::new(thing().tagged(tags)), Veto::KeepTag.into()) } else { subject }
}

fn subject_of(part: NetworkPart<'_>) -> Subject<'_> {
    match part.kind {
        PartKind::Group(group) => unless_kept(part.tags, || Thing::group(group), Subject::Group(group)),
        PartKind::Subnet(subnet) => unless_kept(part.tags, || Thing::subnet(part.id), Subject::Subnet(subnet)),
        PartKind::Gateway => {
            let thing = || Thing::component(part.id, ComponentKind::InternetGateway);
            unless_kept(part.tags, thing, Subject::Attachment(part.vpc))
        }
        PartKind::Vpc => Subject::Vpc(part.id),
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
