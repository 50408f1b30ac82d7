//! What a job is about: the state of its deletion, the resources that are stuck, and which of them are doomed.

mod eks;
mod named;
mod stack;
pub mod tree;

use std::collections::BTreeSet;

pub(super) use stack::attached_vpc;
use tree::Tree;

use super::verdict::Hold;
use super::{Brief, Phase, Refusal, Stuck, Thing};
use crate::inventory::{Inventory, Known};
use crate::model::*;
use crate::probe::Watch;
use crate::target::Target;

/// Where a chain of holders begins.
pub(super) struct Root<'a> {
    pub stuck: Stuck,
    /// The physical id of the stack resource that this holds up.
    pub resource: &'a str,
    pub subject: Subject<'a>,
}

pub(super) enum Subject<'a> {
    Group(&'a Group),
    Subnet(&'a Subnet),
    Vpc(&'a str),
    /// A VPC that the stack will reach after its subnets. It is not doomed yet.
    NextVpc(&'a str),
    /// The attachment of an internet gateway to this VPC.
    Attachment(&'a str),
    Gateway(&'a Gateway),
    Cluster(&'a str),
    Role(&'a StackResource),
    Leftovers {
        cluster: &'a str,
        vpc: &'a str,
        ending: bool,
    },
    /// Nothing is looked at on its behalf: it is itself the finding.
    Held(Box<Thing>, Hold),
}

/// Where to find the stack whose veto binds a job that is not that stack's own.
pub(super) enum Parent<'a> {
    None,
    Stack(&'a str),
    OfCluster(&'a str),
}

pub(super) struct Scope<'a> {
    pub phase: Phase,
    pub roots: Vec<Root<'a>>,
    /// The target, if that is a stack.
    pub tree: Option<Tree<'a>>,
    pub parent: Parent<'a>,
    /// A veto that the target itself carries.
    pub veto: Option<(Thing, Refusal)>,
    /// The target, if that is a nodegroup that failed to delete and has no stack.
    pub failed_nodegroup: Option<&'a Nodegroup>,
    /// Somebody was allowed to begin this deletion. Otherwise the target is merely named, and nothing is doomed.
    pub is_deletion: bool,
    pub watch: Watch,
}

impl<'a> Scope<'a> {
    pub fn of(inventory: &'a Inventory, brief: Brief<'a>) -> Self {
        let mut scope = Self {
            phase: Phase::Stopped,
            roots: Vec::new(),
            tree: None,
            parent: Parent::None,
            veto: None,
            failed_nodegroup: None,
            is_deletion: false,
            watch: Watch::default(),
        };
        let (outcome, thing) = match brief.target {
            Target::Stack { id } => (scope.add_stack(inventory, brief, id), Thing::stack(id)),
            Target::DeletedCluster(it) => (scope.add_deleted_cluster(inventory, brief, it), Thing::cluster(&it.name)),
            Target::Cluster { name, vpcs, .. } => {
                (scope.add_named_cluster(inventory, brief, name, vpcs), Thing::cluster(name))
            }
            Target::Nodegroup { id, created_at } => {
                (scope.add_nodegroup(inventory, brief, id, *created_at), Thing::nodegroup(id))
            }
            Target::SecurityGroup { id } => {
                (scope.add_named_group(inventory, id), Thing::new(super::Kind::SecurityGroup, id, "security group"))
            }
            Target::Subnet { id } => (scope.add_named_subnet(inventory, id), Thing::subnet(id)),
            Target::Vpc { id } => (scope.add_named_vpc(inventory, id), Thing::vpc(id)),
            Target::Gateway { id } => {
                (scope.add_named_gateway(inventory, id), Thing::fixture(id, FixtureKind::InternetGateway))
            }
            Target::BadRequest { cause } => return Self { phase: Phase::NoDeletion(cause.clone()), ..scope },
        };
        if let Err(unknown) = outcome {
            let stuck = Stuck { id: thing.id.clone(), label: thing.what.clone() };
            scope.roots = vec![Root { stuck, resource: "", subject: Subject::Held(Box::new(thing), unknown.into()) }];
        }
        scope
    }

    fn add_root(&mut self, label: &str, id: &str, resource: &'a str, subject: Subject<'a>) {
        self.roots.push(Root { stuck: Stuck { id: id.into(), label: label.into() }, resource, subject });
    }

    fn doomed(&self) -> impl Iterator<Item = &Subject<'a>> {
        self.roots.iter().filter(|_| self.is_deletion).map(|root| &root.subject)
    }

    pub fn dooms_group(&self, id: &str) -> bool {
        self.doomed().any(|subject| matches!(subject, Subject::Group(group) if group.id == id))
    }

    /// Whether the VPC itself, or one of its subnets, is doomed.
    pub fn dooms_network(&self, vpc: &str) -> bool {
        self.doomed().any(|subject| match subject {
            Subject::Vpc(id) => *id == vpc,
            Subject::Subnet(subnet) => subnet.vpc == vpc,
            _ => false,
        })
    }

    /// The doomed groups, subnet and gateway attachment that an interface holds directly.
    pub fn doomed_held_by(&self, interface: &Interface) -> BTreeSet<&'a str> {
        let held = self.doomed().filter_map(|subject| match subject {
            Subject::Group(group) if interface.groups.contains(&group.id) => Some(group.id.as_str()),
            Subject::Subnet(subnet) if interface.subnet == subnet.id => Some(subnet.id.as_str()),
            Subject::Attachment(vpc) if interface.vpc == *vpc && interface.has_public_address => Some(*vpc),
            _ => None,
        });
        held.collect()
    }

    /// Whether all interfaces of this VPC are read anyway, so that a group's need no call of their own.
    pub fn spans(&self, vpc: &str) -> bool {
        self.roots.iter().any(|root| match &root.subject {
            Subject::Subnet(subnet) => subnet.vpc == vpc,
            Subject::Vpc(id) | Subject::Attachment(id) | Subject::Leftovers { vpc: id, .. } => *id == vpc,
            _ => false,
        })
    }
}

/// `subject`, unless the resource has the keep tag.
fn unless_kept<'a>(tags: &Tags, thing: impl FnOnce() -> Thing, subject: Subject<'a>) -> Subject<'a> {
    if tags.say_keep() { Subject::Held(Box::new(thing()), Refusal::KeepTag.into()) } else { subject }
}

fn group_subject(group: &Group) -> Subject<'_> {
    unless_kept(&group.tags, || Thing::group(group), Subject::Group(group))
}

fn subnet_subject(subnet: &Subnet) -> Subject<'_> {
    unless_kept(&subnet.tags, || Thing::subnet(&subnet.id), Subject::Subnet(subnet))
}

/// The root above a stack, which may be the stack itself.
pub(super) fn root_of<'a>(inventory: &'a Inventory, name_or_id: &str) -> Known<Option<&'a Stack>> {
    match inventory.subjects.stack.get(name_or_id)? {
        Some(Stack { root: Some(root), .. }) => Ok(inventory.subjects.stack.get(root)?.as_ref()),
        stack => Ok(stack.as_ref()),
    }
}
