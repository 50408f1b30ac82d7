//! What a job is about: the state of its deletion, the resources that are stuck, and which of them are doomed.

mod eks;
mod named;
mod stack;
mod stated;

use std::collections::BTreeSet;

use super::input::{DeletionOwner, Phase, PlanInput, Stuck};
use super::intent::DeletionEvidence;
use super::objection::Objection;
use super::reasons::Veto;
use super::thing::{Detail, Kind, Thing};
use crate::inventory::Inventory;
use crate::model::*;
use crate::target::Target;
use crate::tree::Tree;
use crate::watch::Watch;

/// Where a chain of blockers begins.
pub(super) struct Root<'a> {
    pub stuck: Stuck,
    /// The physical id of the stack resource that this holds up.
    pub resource: &'a str,
    pub subject: Subject<'a>,
    pub doom: DeletionEvidence,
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
    /// A live cluster, of which only the blockers that will not pass by themselves are wanted.
    RefusedCluster {
        name: &'a str,
        has_capabilities: bool,
    },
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
    pub phase: Phase,
    pub roots: Vec<Root<'a>>,
    /// Of the job's own deletion, and so of each root that has no evidence of its own.
    pub doom: DeletionEvidence,
    /// The target, if that is a stack.
    pub tree: Option<Tree<'a>>,
    /// The target, if that is a nodegroup that failed to delete and has no stack.
    pub failed_nodegroup: Option<&'a Nodegroup>,
    pub on_behalf_of: Vec<DeletionOwner<'a>>,
    /// The clusters behind [`DeletionEvidence::Teardown`].
    pub torn_down: Vec<DeletionOwner<'a>>,
    /// The VPC and name of each cluster that more refusals could put there.
    pub found_gone: Vec<(&'a str, &'a str)>,
    /// An operator says that this VPC goes, and so its subnets, gateways, route tables and people's groups do.
    pub stated_vpc: Option<&'a str>,
    pub watch: Watch,
}

impl<'a> Scope<'a> {
    pub fn of(inventory: &'a Inventory, input: PlanInput<'a>) -> Self {
        let mut scope = Self {
            phase: Phase::Stopped,
            roots: Vec::new(),
            doom: DeletionEvidence::None,
            tree: None,
            failed_nodegroup: None,
            on_behalf_of: Vec::new(),
            torn_down: Vec::new(),
            found_gone: Vec::new(),
            stated_vpc: None,
            watch: Watch::default(),
        };
        let (outcome, thing) = match input.target {
            Target::Stack { id } => (scope.add_stack(inventory, input, id), Thing::stack(id)),
            Target::DeletedCluster(it) => (scope.add_deleted_cluster(inventory, input, it), Thing::cluster(&it.name)),
            Target::Cluster { name, vpcs, .. } => {
                (scope.add_named_cluster(inventory, input, name, vpcs), Thing::cluster(name))
            }
            Target::RefusedCluster { name, has_capabilities } => {
                (scope.add_refused_cluster(inventory, name, *has_capabilities), Thing::cluster(name))
            }
            Target::Nodegroup { id, created_at } => {
                (scope.add_nodegroup(inventory, input, id, *created_at), Thing::nodegroup(id))
            }
            Target::SecurityGroup { id } => {
                let thing = Thing::new(Kind::SecurityGroup, id, "security group", Detail::Unseen);
                (scope.add_named(inventory, input), thing)
            }
            Target::Subnet { id } => (scope.add_named(inventory, input), Thing::subnet(id)),
            Target::Vpc { id } | Target::Resources { vpc: id, .. } => {
                (scope.add_named(inventory, input), Thing::vpc(id))
            }
            Target::Gateway { id } => {
                (scope.add_named(inventory, input), Thing::component(id, ComponentKind::InternetGateway))
            }
            Target::BadRequest { cause } => return Self { phase: Phase::NoDeletion(cause.clone()), ..scope },
        };
        if let Err(unknown) = outcome {
            let (id, label) = (thing.id.clone(), thing.what.clone());
            scope.roots.clear();
            scope.add_root(&label, &id, "", Subject::Settled(Box::new(thing), unknown.into()));
        }
        scope
    }

    fn add_root(&mut self, label: &str, id: &str, resource: &'a str, subject: Subject<'a>) {
        self.roots.push(Root {
            stuck: Stuck { id: id.into(), label: label.into() },
            resource,
            subject,
            doom: self.doom,
        });
    }

    /// For an EC2 resource with no stack.
    fn add_network_root(&mut self, id: &'a str, subject: Subject<'a>, doom: DeletionEvidence) {
        let label = match id.split('-').next() {
            Some("sg") => "Security group",
            Some("subnet") => "Subnet",
            Some("igw") => "Internet gateway",
            _ => "VPC",
        };
        self.roots.retain(|root| root.resource != id);
        self.roots.push(Root { stuck: Stuck { id: id.into(), label: label.into() }, resource: id, subject, doom });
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

    /// Those with this much evidence or more.
    pub fn doomed(&self, evidence: DeletionEvidence) -> impl Iterator<Item = &Subject<'a>> {
        self.roots.iter().filter(move |root| root.doom >= evidence).map(|root| &root.subject)
    }

    fn certainly_doomed(&self) -> impl Iterator<Item = &Subject<'a>> {
        self.doomed(DeletionEvidence::Certain)
    }

    pub fn dooms_group(&self, id: &str) -> bool {
        self.doomed(DeletionEvidence::Teardown).any(|it| matches!(it, Subject::Group(group) if group.id == id))
    }

    /// Whether the VPC itself, or one of its subnets, is certainly doomed.
    pub fn dooms_network(&self, vpc: &str) -> bool {
        self.certainly_doomed().any(|subject| match subject {
            Subject::Vpc(id) => *id == vpc,
            Subject::Subnet(subnet) => subnet.vpc == vpc,
            _ => false,
        })
    }

    /// The certainly doomed groups, subnet and gateway attachment that an interface holds directly.
    pub fn doomed_held_by(&self, interface: &Interface) -> BTreeSet<&'a str> {
        let held = self.certainly_doomed().filter_map(|subject| match subject {
            Subject::Group(group) if interface.groups.contains(&group.id) => Some(group.id.as_str()),
            Subject::Subnet(subnet) if interface.subnet == subnet.id => Some(subnet.id.as_str()),
            Subject::Attachment(vpc) if interface.vpc == *vpc && interface.has_public_address => Some(*vpc),
            _ => None,
        });
        held.chain(self.stated_vpc.filter(|vpc| *vpc == interface.vpc)).collect()
    }

    /// Whether all interfaces of this VPC are read anyway, so that a group's need no call of their own.
    pub fn spans(&self, vpc: &str) -> bool {
        self.subjects().any(|subject| match subject {
            Subject::Subnet(subnet) => subnet.vpc == vpc,
            Subject::Vpc(id) | Subject::Attachment(id) | Subject::Leftovers { vpc: id, .. } => *id == vpc,
            _ => false,
        })
    }

    /// The job's own stack is still to delete this EC2 resource, which makes it no blocker.
    pub fn stack_will_delete(&self, id: &str) -> bool {
        self.tree.as_ref().is_some_and(|tree| tree.will_delete(id))
    }

    pub fn stack_will_delete_named(&self, kind: &str, name: &str) -> bool {
        self.tree.as_ref().is_some_and(|tree| tree.will_delete_named(kind, name))
    }

    pub fn stack_will_delete_cluster(&self, name: &str) -> bool {
        self.tree.as_ref().is_some_and(|tree| tree.will_delete_cluster(name))
    }
}

/// A resource with the keep tag is not meant to go, so nothing is cleared out of its way.
fn unless_kept<'a>(tags: &Tags, thing: impl FnOnce() -> Thing, subject: Subject<'a>) -> Subject<'a> {
    if tags.say_keep() { Subject::Settled(Box::new(thing().tagged(tags)), Veto::KeepTag.into()) } else { subject }
}

fn group_subject(group: &SecurityGroup) -> Subject<'_> {
    unless_kept(&group.tags, || Thing::group(group), Subject::Group(group))
}

fn subnet_subject(subnet: &Subnet) -> Subject<'_> {
    unless_kept(&subnet.tags, || Thing::subnet(&subnet.id), Subject::Subnet(subnet))
}
