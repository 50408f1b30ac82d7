//! The gate: the only code that can make a [`Removal`] or a [`Retry`], without which no adapter changes anything.
//!
//! A rule has already proved the thing dead. The gate then asks:
//!
//! - whether anybody has said that it must stay all the same. This file says which questions each change must pass,
//!   and `vetoes.rs` has the questions;
//! - for a change that finishes somebody's deletion, whether that is still wanted (`attempt.rs`), and whether a
//!   bystander uses what the deletion would take away (`bystanders.rs`);
//! - whether a person who is being asked has said yes.
//!
//! `retry.rs` has the conditions of a retry, and `remaining.rs` asks about each resource that it would delete.
//!
//! Every answer comes from the inventory. A fact that was not read, or could not be, is an objection like any veto, and
//! so keeps the thing. No `match` here has a wildcard arm: a new kind of change does not compile until it has its questions.
#![deny(clippy::wildcard_enum_match_arm)]

mod attempt;
mod authorisation;
mod bystanders;
mod remaining;
mod retry;
#[cfg(test)]
mod tests;
mod vetoes;

pub(super) use retry::Obstacle;
pub use retry::{MAX_RETRIES, Retry, RetrySubject};
use vetoes::{Answers, no_keep_tag};

use super::candidate::{Action, Candidate, Change, Deleter, Doom, Purpose, is_aws_managed};
use super::deletion::{Deletion, NetworkPart, PartKind};
use super::input::PlanInput;
use super::intent::ChangeKind;
use super::objection::{Judged, Objection, all, stop_if};
use super::ownership::Ownership;
use super::reasons::{KeepReason, Proof, Veto, WaitReason};
use super::rules::{Moment, Rules, Teardown};
use super::thing::Thing;
use crate::cluster::Life;
use crate::inventory::Inventory;
use crate::model::resource_type::{EGRESS, INGRESS};
use crate::model::*;
use crate::recognise::{self, InterfaceMaker, Owner};
use crate::settings::matches;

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
    input: PlanInput<'a>,
    deletion: &'a Deletion<'a>,
    owners: Ownership<'a>,
    pub rules: Rules<'a>,
    /// Says what the janitor would remove once a retry had deleted the stack's own cluster and nodes.
    rules_after_retry: Rules<'a>,
    answers: Answers,
}

impl<'a> Gate<'a> {
    pub fn new(inventory: &'a Inventory, input: PlanInput<'a>, deletion: &'a Deletion<'a>) -> Self {
        Self {
            inventory,
            input,
            deletion,
            owners: Ownership::new(inventory, input, deletion.tree()),
            rules: Rules::new(inventory, input, deletion, Moment::Now),
            rules_after_retry: Rules::new(inventory, input, deletion, Moment::AfterRetry),
            answers: Answers::default(),
        }
    }

    /// `thing` is the candidate's subject as the operator was shown it.
    pub fn admit(&self, candidate: Candidate<'a>, thing: &Thing) -> Judged<Removal> {
        let Candidate { change, proof, purpose, after } = candidate;
        // These are asked together, so that one round of reads answers both.
        let (may_change, serves_purpose) = (self.may_change(&self.rules, change), self.purpose(purpose));
        all([may_change, serves_purpose])?;
        after.map_or(Ok(()), Err)?;
        let is_detach = matches!(change, Change::DetachInterface { .. });
        let kind = if is_detach { ChangeKind::Detach } else { ChangeKind::Remove(thing.kind) };
        stop_if(!self.input.intent.has_consent(kind, thing), WaitReason::NeedsYes(proof.clone()))?;
        Ok(Removal { action: change.action(), proof })
    }

    /// What is asked of every change, whatever its purpose.
    fn may_change(&self, rules: &Rules<'a>, change: Change<'a>) -> Judged {
        self.may_change_alone(change)?;
        if let Change::DeleteBalancer(balancer) = change { self.tied_balancers_go(rules, balancer) } else { Ok(()) }
    }

    fn may_change_alone(&self, change: Change<'a>) -> Judged {
        self.rules.not_refused_before(&change.action().subject())?;
        all([self.change(change), self.job(), self.is_ours_to_help()])
    }

    fn purpose(&self, purpose: Purpose<'a>) -> Judged {
        match purpose {
            Purpose::RemovesLeak => Ok(()),
            Purpose::Finishes(Doom { by, forecast }) => {
                let is_wanted = match by {
                    Deleter::Service => self.is_still_wanted(),
                    Deleter::RefusedCalls => self.refused_teardowns(),
                    // The operator's word dooms a resource only for as long as it counts.
                    Deleter::Operator => Ok(()),
                };
                // Where both object, the bystander is named, since asking again would not get past it.
                all([self.has_no_bystander(&self.rules, forecast), is_wanted])
            }
            Purpose::PreparesRetry => self.retry_can_follow(),
        }
    }

    /// A network balancer can forward to an application balancer. Neither is deleted unless the other is too.
    fn tied_balancers_go(&self, rules: &Rules<'a>, balancer: &'a Balancer) -> Judged {
        let stays = |id: &str, answer: Judged| match answer {
            Err(objection) if objection.is_not_read() => Err(objection),
            answer => stop_if(answer.is_err_and(|it| it.keeps()), KeepReason::UsedBy(id.into())),
        };
        let balancers = || self.inventory.balancers_in(&balancer.vpc);
        let behind = rules.target_groups_of(balancer)?.into_iter().filter(|group| group.fronts_balancer).map(|group| {
            let targets = self.inventory.balancing.targets.get(&group.arn)?;
            all(balancers()?.filter(|it| targets.iter().any(|target| target.id == it.id)).map(|other| {
                stays(other.path(), rules.idle_balancer(other).and_then(|it| self.may_change_alone(it.change)))
            }))
        });
        let in_front = rules.fronts_of(&balancer.id, &balancer.vpc)?.into_iter().map(|group| {
            let fronts = balancers()?.filter(|it| group.balancers.contains(&it.id)).map(|it| rules.idle_balancer(it));
            let parts = fronts.chain([rules.idle_target_group(group)]);
            all(parts.map(|part| stays(&group.arn, part.and_then(|it| self.may_change(rules, it.change)))))?;
            // ELB would refuse to delete a registered target, and that refusal is final.
            Err(WaitReason::AfterFront(group.arn.clone()).into())
        });
        all(behind.chain(in_front))
    }

    /// What shields a balancer, or the security groups and target groups that its controller would delete with it.
    pub fn balancer_of_live_cluster(&self, balancer: &'a Balancer) -> Judged {
        for id in &balancer.groups {
            let group = self.inventory.group(&balancer.vpc, id)?.filter(|it| recognise::of_group(it).is_of_cluster());
            group.map_or(Ok(()), |it| no_keep_tag(&it.tags))?;
        }
        for group in self.rules.target_groups_of(balancer)? {
            recognise::controller(&group.tags).map_or(Ok(()), |_| no_keep_tag(&group.tags))?;
        }
        let is_controllers = recognise::controller(&balancer.tags).is_some();
        let owner = Owner::of(&balancer.tags);
        let is_not_adopted = if is_controllers { self.rules.made_by_its_controller(balancer, &owner) } else { Ok(()) };
        all([self.change(Change::DeleteBalancer(balancer)), is_not_adopted])
    }

    /// A veto on what the job helps to delete stops the whole job, over and above each thing's own.
    pub fn job(&self) -> Judged {
        self.answers.once("job", "", || match self.deletion {
            Deletion::Stack(tree) => {
                let vpcs = tree.vpcs(self.inventory, StackResource::is_begun)?;
                // With no VPC to go by, a cluster is the one that has its name now.
                let vpcs = if vpcs.is_empty() { vec![None] } else { vpcs.into_iter().map(Some).collect() };
                let clusters = itertools::iproduct!(tree.clusters(), vpcs).map(|(name, vpc)| self.cluster(name, vpc));
                all([self.stack(&tree.root().id)].into_iter().chain(clusters))
            }
            Deletion::Nodegroup(nodegroup) => self.nodegroup(&nodegroup.id),
            Deletion::Cluster { name, vpcs } => all(vpcs.iter().map(|vpc| self.cluster(name, Some(vpc)))),
            Deletion::Named(parts) => {
                let groups = parts.iter().filter(|part| matches!(part.kind, PartKind::Group(_)));
                all(groups.map(|group| self.stack_if_any(Ok(group.tags.stack()))))
            }
            Deletion::Nothing => Err(KeepReason::NotBeingDeleted.into()),
        })
    }

    /// The vetoes of each cluster whose teardown is the evidence that the job's target is being deleted.
    fn refused_teardowns(&self) -> Judged {
        let Deletion::Named(parts) = self.deletion else { return Err(KeepReason::NotBeingDeleted.into()) };
        let of_part = |part: &NetworkPart<'a>| {
            all(self.rules.teardowns_refused(*part)?.iter().map(|teardown| match teardown {
                Teardown::Dooms { cluster } => self.cluster(cluster, Some(part.vpc)),
                Teardown::Ending(_) | Teardown::AwaitsRefusals { .. } => Ok(()),
            }))
        };
        all(parts.iter().map(of_part))
    }

    /// The vetoes that every change to a role must pass.
    pub fn role(&self, role: &Role) -> Judged {
        let pattern = &self.input.settings.role_name_pattern;
        let outside = Veto::OutsidePattern { parameter: "RoleNamePattern", pattern: pattern.clone() };
        all([no_keep_tag(&role.tags), stop_if(!matches(pattern, &role.name), outside)])
    }

    /// Its deletion protection, and the keep tag on a target group that would be left without its traffic.
    fn balancers_own(&self, balancer: &Balancer) -> Judged {
        if balancer.is_classic() {
            return Ok(());
        }
        let attributes = self.inventory.balancing.balancer_attributes.get(&balancer.id).map_err(Objection::from);
        let target_groups = self.inventory.target_groups_behind(balancer)?.into_iter();
        let target_groups = target_groups
            .filter(|group| Owner::of(&group.tags) != Owner::Untagged)
            .map(|group| stop_if(group.tags.say_keep(), KeepReason::ForeignTargetGroup(group.arn.clone())));
        all([attributes.and_then(|it| stop_if(it.say_protected(), Veto::Protected))].into_iter().chain(target_groups))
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
                    self.balancers_own(balancer),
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
                let is_protected =
                    self.inventory.owners.instance_is_protected.get(&instance.id).map_err(Objection::from);
                all([
                    is_protected.and_then(|is_on| stop_if(*is_on, Veto::Protected)),
                    self.thing(&instance.tags, vpc),
                    interfaces.and_then(|it| self.holding_with(it.into_iter())),
                ])
            }
            Change::DetachPolicy { role, policy_arn } => {
                let by_stack = if is_aws_managed(policy_arn) { Ok(()) } else { self.attachments_of(policy_arn) };
                all([self.role(role), by_stack])
            }
            Change::LeaveProfile { role, profile } => all([self.role(role), self.profile(&profile.name)]),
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
