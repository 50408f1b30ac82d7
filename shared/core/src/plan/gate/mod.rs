//! The gate: the only code that can make a [`Removal`] or a [`Retry`], without which no adapter changes anything.
//!
//! A rule has already proved the thing dead. The gate asks whether the deletion is still wanted, which `intent.rs`
//! answers, and whether anybody has said that the thing must stay all the same:
//!
//! - this file says which questions each change must pass;
//! - `vetoes.rs` has the questions;
//! - `retry.rs` puts them to everything that a retry would delete.
//!
//! Every answer comes from the inventory. A fact that was not read, or could not be, is an error like any veto, and so
//! keeps the thing. No `match` here has a wildcard arm: a new kind of change does not compile until it has its questions.
#![deny(clippy::wildcard_enum_match_arm)]

mod authorisation;
mod retry;
#[cfg(test)]
mod tests;
mod vetoes;

pub use retry::{Retry, RetrySubject};
use vetoes::{Answers, no_keep_tag};

use super::candidate::{Action, Candidate, Change, is_aws_managed};
use super::input::DeletionOwner;
use super::intent::{ChangeKind, Intent};
use super::objection::{Judged, all, stop_if};
use super::ownership::Ownership;
use super::reasons::{KeepReason, Proof, Veto, WaitReason};
use super::thing::Thing;
use crate::cluster::Life;
use crate::inventory::Inventory;
use crate::model::resource_type::{EGRESS, INGRESS};
use crate::model::*;
use crate::recognise::Owner;
use crate::recognise::{self, InterfaceMaker};
use crate::settings::Settings;

/// Permission to make one call. Its fields are private to the gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    action: Action,
    proof: Proof,
}

impl Removal {
    pub fn action(&self) -> &Action {
        &self.action
    }

    pub fn proof(&self) -> &Proof {
        &self.proof
    }
}

pub(super) struct Gate<'a> {
    inventory: &'a Inventory,
    owners: Ownership<'a>,
    settings: &'a Settings,
    intent: &'a Intent,
    /// Whose deletion the job helps. A veto on one of them stops the whole job, over and above each thing's own.
    on_behalf_of: &'a [DeletionOwner<'a>],
    answers: Answers,
}

impl<'a> Gate<'a> {
    pub fn new(owners: Ownership<'a>, intent: &'a Intent, on_behalf_of: &'a [DeletionOwner<'a>]) -> Self {
        let (inventory, settings) = (owners.inventory, owners.input.settings);
        Self { inventory, owners, settings, intent, on_behalf_of, answers: Answers::default() }
    }

    /// `thing` is the candidate's subject as the operator was shown it.
    pub fn admit(&self, candidate: Candidate<'_>, thing: &Thing) -> Judged<Removal> {
        let Candidate { change, proof, after, on_behalf_of } = candidate;
        all([self.change(change), self.parties(on_behalf_of), self.job(), self.is_wanted()])?;
        after.map_or(Ok(()), Err)?;
        let kind = if matches!(change, Change::DetachInterface { .. }) {
            ChangeKind::Detach
        } else {
            ChangeKind::Remove(thing.kind)
        };
        stop_if(!self.intent.has_consent(kind, thing), WaitReason::NeedsYes(proof.clone()))?;
        Ok(Removal { action: change.action(), proof })
    }

    /// Asked of every change for a stack.
    pub fn is_wanted(&self) -> Judged {
        let Some(tree) = self.owners.clusters.tree else { return Ok(()) };
        let has_tie = || Ok(self.owners.input.memory.was_blocked_by_kubernetes || tree.has_tie_to_eks(self.inventory)?);
        self.answers.once("intent", "", || self.intent.to_help_stack(tree.root(), has_tie))
    }

    /// What shields a balancer, or the groups that its controller would delete with it.
    pub fn balancer_of_live_cluster(&self, balancer: &Balancer) -> Judged {
        let is_protected =
            !balancer.is_classic() && *self.inventory.balancing.balancer_is_protected.get(&balancer.id)?;
        stop_if(is_protected, Veto::Protected)?;
        let target_groups = self.inventory.target_groups_behind(balancer)?.into_iter();
        all(target_groups.filter(|it| Owner::of(&it.tags) != Owner::Untagged).map(|it| no_keep_tag(&it.tags)))?;
        for id in &balancer.groups {
            let group = self.inventory.group(&balancer.vpc, id)?.filter(|it| recognise::of_group(it).is_of_cluster());
            group.map_or(Ok(()), |it| no_keep_tag(&it.tags))?;
        }
        self.change(Change::DeleteBalancer(balancer))
    }

    pub fn job(&self) -> Judged {
        self.parties(self.on_behalf_of)
    }

    fn parties(&self, parties: &[DeletionOwner<'_>]) -> Judged {
        all(parties.iter().map(|party| match *party {
            DeletionOwner::Stack(id) => self.stack(id),
            DeletionOwner::Cluster { name, vpc } => self.cluster(name, vpc),
            DeletionOwner::Nodegroup(id) => self.nodegroup(id),
        }))
    }

    fn change(&self, change: Change<'_>) -> Judged {
        match change {
            Change::DeleteInterface(interface) => self.interface(interface),
            Change::DetachInterface { interface, instance, .. } => {
                all([self.interface(interface), no_keep_tag(&instance.tags)])
            }
            Change::DeleteBalancer(balancer) => {
                let is_its =
                    |it: &Interface| recognise::of_interface(it) == InterfaceMaker::Balancer { path: balancer.path() };
                all([
                    self.dated_thing(&balancer.tags, &balancer.vpc, balancer.created_at),
                    all(balancer.groups.iter().map(|group| self.holding_group(&balancer.vpc, group))),
                    self.holding_through(&balancer.vpc, is_its),
                ])
            }
            // Unlike the rest, a target group can outlive its VPC.
            Change::DeleteTargetGroup(group) => self.tags_and_owners(&group.tags, &group.vpc, None),
            Change::DeleteGroup(group) => self.group(group),
            Change::RevokeRule { rule, group, named } => {
                let stack = self.owners.stack_of(if rule.egress { EGRESS } else { INGRESS }, &rule.id);
                all([no_keep_tag(&rule.tags), self.group(group), self.group(named), self.stack_if_any(stack)])
            }
            Change::DeleteEndpoint(endpoint) => {
                let is_its =
                    |it: &Interface| recognise::of_interface(it) == InterfaceMaker::Endpoint { id: &endpoint.id };
                all([self.thing(&endpoint.tags, &endpoint.vpc), self.holding_through(&endpoint.vpc, is_its)])
            }
            Change::TerminateInstance(instance) => {
                let vpc = instance.vpc.as_deref().ok_or(KeepReason::InstanceAlive)?;
                let interfaces = self.inventory.interfaces_on(vpc, &instance.id).map_err(Into::into);
                all([self.thing(&instance.tags, vpc), interfaces.and_then(|it| self.holding_with(it.into_iter()))])
            }
            Change::DetachPolicy { role, policy_arn } => {
                let by_stack = if is_aws_managed(policy_arn) { Ok(()) } else { self.attachments_of(policy_arn) };
                all([no_keep_tag(&role.tags), by_stack])
            }
            Change::LeaveProfile { role, profile } => all([no_keep_tag(&role.tags), self.profile(&profile.name)]),
        }
    }

    fn interface(&self, interface: &Interface) -> Judged {
        let (vpc, nodes) = (&interface.vpc, self.owners.nodes_of(interface)?);
        let control_plane = recognise::control_plane_of(interface).map(|name| self.cluster(name, Some(vpc)));
        let has_node = !nodes.is_empty();
        let of_nodes = nodes.into_iter().map(|node| self.node(node, vpc));
        // Cilium's name for its cluster proves nothing, but it may be an EKS cluster's, and then that one's vetoes count.
        let cilium =
            recognise::cilium_cluster(interface).map(|name| match self.owners.clusters.life(name, Some(vpc))? {
                Life::Unproven => Ok(()),
                Life::Alive(_) | Life::Ending(_) | Life::Dead(_) => self.cluster(name, Some(vpc)),
            });
        // An interface is no older than its node, and a node that EC2 still knows was running an hour ago.
        let made_at = recognise::created_at(interface).or(has_node.then_some(self.inventory.read_at));
        all([self.dated_thing(&interface.tags, vpc, made_at), self.holding(interface)]
            .into_iter()
            .chain(cilium)
            .chain(control_plane)
            .chain(of_nodes))
    }

    fn group(&self, group: &SecurityGroup) -> Judged {
        all([self.thing(&group.tags, &group.vpc), self.holding_group(&group.vpc, &group.id)])
    }

    fn thing(&self, tags: &Tags, vpc: &str) -> Judged {
        self.dated_thing(tags, vpc, None)
    }

    fn dated_thing(&self, tags: &Tags, vpc: &str, made_at: Option<crate::Time>) -> Judged {
        all([self.tags_and_owners(tags, vpc, made_at), self.vpc_is_listed(vpc)])
    }

    /// What is asked of everything in a VPC: its own tag, its VPC, its clusters, and the stack that made it.
    fn tags_and_owners(&self, tags: &Tags, vpc: &str, made_at: Option<crate::Time>) -> Judged {
        all([
            no_keep_tag(tags),
            self.vpc(vpc),
            self.clusters_in(tags, vpc),
            self.earlier_clusters_in(tags, vpc, made_at),
            self.stack_if_any(Ok(tags.stack())),
        ])
    }

    /// What a balancer, an endpoint or an instance holds through its interfaces, and those interfaces' own tags.
    fn holding_through(&self, vpc: &str, is_its: impl Fn(&Interface) -> bool) -> Judged {
        self.holding_with(self.inventory.candidates.interfaces_in.get(vpc)?.iter().filter(|it| is_its(it)))
    }

    fn holding_with<'i>(&self, interfaces: impl Iterator<Item = &'i Interface>) -> Judged {
        all(interfaces.flat_map(|it| [no_keep_tag(&it.tags), self.holding(it)]))
    }

    fn holding(&self, interface: &Interface) -> Judged {
        let groups = interface.groups.iter().map(|group| self.holding_group(&interface.vpc, group));
        let gateway = interface.has_public_address.then(|| self.holding_gateway(&interface.vpc));
        all(groups.chain([self.holding_subnet(&interface.subnet)]).chain(gateway))
    }
}
