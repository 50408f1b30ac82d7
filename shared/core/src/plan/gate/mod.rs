//! The gate: the only code that can make a [`Removal`] or a [`Retry`], without which no adapter changes anything.
//!
//! A rule has already proved the thing dead. The gate then asks:
//!
//! - whether anybody has said that it must stay all the same. This file says which questions each change must pass,
//!   and `vetoes.rs` has the questions;
//! - for a change that finishes somebody's deletion, whether that is still wanted (`attempt.rs`), and whether a
//!   bystander uses what the deletion would take away (`bystanders.rs`);
//! - whether an operator who is asked to confirm has agreed (`consent.rs`).
//!
//! `retry.rs` has the conditions of a retry, and `remaining.rs` asks about each resource that it would delete.
//!
//! Every answer comes from the inventory. A fact that was not read, or could not be, is an objection like any veto, and
//! so keeps the thing. No `match` here has a wildcard arm: a new kind of change does not compile until it has its questions.
#![deny(clippy::wildcard_enum_match_arm)]

mod attempt;
mod authorisation;
mod bystanders;
mod consent;
mod remaining;
mod retry;
#[cfg(test)]
mod tests;
mod vetoes;

pub(super) use retry::Obstacle;
pub use retry::{MAX_RETRIES, Retry, RetrySubject};
use vetoes::no_keep_tag;

use super::candidate::{Action, Candidate, Change, Deleter, Doom, Purpose, is_aws_managed};
use super::deletion::{Deletion, NetworkPart, PartKind};
use super::input::PlanInput;
use super::intent::ChangeKind;
use super::objection::{Answers, Judged, Objection, all, stop_if};
use super::ownership::Ownership;
use super::reasons::{KeepReason, Proof, Veto, WaitReason};
use super::rules::{Moment, Rules, Teardown};
use super::thing::Thing;
use crate::cluster::Life;
use crate::inventory::Inventory;
use crate::model::resource_type::{EGRESS, INGRESS};
use crate::model::*;
use crate::recognise::{self, InterfaceMaker, OwningCluster};
use crate::settings::matches;
use crate::table::Field;

/// Permission to make one call that changes the account. Its fields are private, so only the gate can create one.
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
    ownership: Ownership<'a>,
    pub rules: Rules<'a>,
    /// The rules as they would answer once a retry had deleted the stack's own cluster and nodes.
    rules_after_retry: Rules<'a>,
    answers: Answers,
}

impl<'a> Gate<'a> {
    pub fn new(inventory: &'a Inventory, input: PlanInput<'a>, deletion: &'a Deletion<'a>) -> Self {
        Self {
            inventory,
            input,
            deletion,
            ownership: Ownership::new(inventory, input, deletion.tree()),
            rules: Rules::new(inventory, input, deletion, Moment::Now),
            rules_after_retry: Rules::new(inventory, input, deletion, Moment::AfterRetry),
            answers: Answers::default(),
        }
    }

    /// Turns a candidate into a removal, unless a question objects. `thing` describes the candidate as the operator was
    /// shown it.
    pub fn admit(&self, candidate: Candidate<'a>, thing: &Thing) -> Judged<Removal> {
        let Candidate { change, proof, purpose, after } = candidate;
        // Both checks are run before either result is used, so that one round of reads fetches the facts for both.
        let (may_change, serves_purpose) = (self.may_change(&self.rules, change), self.purpose_is_served(purpose));
        all([may_change, serves_purpose])?;
        after.map_or(Ok(()), Err)?;
        let is_detach = matches!(change, Change::DetachInterface { .. });
        let kind = if is_detach { ChangeKind::Detach } else { ChangeKind::Remove(thing.kind) };
        stop_if(!self.input.intent.has_consent(kind, thing), WaitReason::NeedsYes(proof.clone()))?;
        Ok(Removal { action: change.action(), proof })
    }

    /// The questions that every change must pass, whatever its purpose.
    fn may_change(&self, rules: &Rules<'a>, change: Change<'a>) -> Judged {
        self.may_change_alone(change)?;
        if let Change::DeleteBalancer(balancer) = change { self.tied_balancers_go(rules, balancer) } else { Ok(()) }
    }

    fn may_change_alone(&self, change: Change<'a>) -> Judged {
        self.rules.has_no_failed_call(&change.action().changed_id())?;
        all([self.no_veto_on_change(change), self.no_veto_on_job(), self.stack_may_be_helped()])
    }

    fn purpose_is_served(&self, purpose: Purpose<'a>) -> Judged {
        match purpose {
            Purpose::RemovesLeak => Ok(()),
            Purpose::Finishes(Doom { by, affects }) => {
                let is_wanted = match by {
                    Deleter::Service => self.is_still_wanted(),
                    Deleter::RefusedCalls => self.no_veto_on_refused_teardowns(),
                    // Nothing more needs asking here: the rules accept the operator's word only while the intent says
                    // that it counts.
                    Deleter::Operator => Ok(()),
                };
                // If both checks object, the bystander is the one that is reported, because asking for the deletion
                // again would not get past a bystander.
                all([self.has_no_bystander(&self.rules, affects), is_wanted])
            }
            Purpose::PreparesRetry => self.retry_can_follow(),
        }
    }

    /// A network load balancer can forward to an application load balancer. Neither is deleted unless the other is
    /// deleted too.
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
            // ELB refuses to delete a load balancer that is registered as a target, and the janitor would not try
            // again. So the one in front goes first.
            Err(WaitReason::AfterFront(group.arn.clone()).into())
        });
        all(behind.chain(in_front))
    }

    /// Passes if no veto covers a live cluster's load balancer, or the security groups and target groups that its
    /// controller would delete with it.
    pub fn no_veto_on_live_balancer(&self, balancer: &'a Balancer) -> Judged {
        for id in &balancer.groups {
            let group = self.inventory.group(&balancer.vpc, id)?.filter(|it| recognise::of_group(it).is_of_cluster());
            group.map_or(Ok(()), |it| no_keep_tag(&it.tags))?;
        }
        for group in self.rules.target_groups_of(balancer)? {
            recognise::controller(&group.tags).map_or(Ok(()), |_| no_keep_tag(&group.tags))?;
        }
        let is_controllers = recognise::controller(&balancer.tags).is_some();
        let owner = OwningCluster::of(&balancer.tags);
        let is_not_adopted = if is_controllers { self.rules.made_by_its_controller(balancer, &owner) } else { Ok(()) };
        all([self.no_veto_on_change(Change::DeleteBalancer(balancer)), is_not_adopted])
    }

    /// Passes if no veto covers what the job helps to delete. Such a veto stops every change of the job.
    pub fn no_veto_on_job(&self) -> Judged {
        self.answers.once("job", "", || match self.deletion {
            Deletion::Stack(tree) => {
                let vpcs = tree.vpcs(self.inventory, StackResource::is_begun)?;
                // If the stack shows no VPC, the cluster that has the name now is checked.
                let vpcs = if vpcs.is_empty() { vec![None] } else { vpcs.into_iter().map(Some).collect() };
                let clusters =
                    itertools::iproduct!(tree.clusters(), vpcs).map(|(name, vpc)| self.no_veto_on_cluster(name, vpc));
                all([self.no_veto_on_stack(&tree.root().id)].into_iter().chain(clusters))
            }
            Deletion::Nodegroup(nodegroup) => self.no_veto_on_nodegroup(&nodegroup.id),
            Deletion::Cluster { name, vpcs } => all(vpcs.iter().map(|vpc| self.no_veto_on_cluster(name, Some(vpc)))),
            Deletion::Named(parts) => {
                let groups = parts.iter().filter(|part| matches!(part.kind, PartKind::Group(_)));
                all(groups.map(|group| self.no_veto_on_stack_if_any(Ok(group.tags.stack()))))
            }
            Deletion::Nothing => Err(KeepReason::NotBeingDeleted.into()),
        })
    }

    /// Passes if no veto covers a cluster whose teardown is the evidence that the job's target is being deleted.
    fn no_veto_on_refused_teardowns(&self) -> Judged {
        let Deletion::Named(parts) = self.deletion else { return Err(KeepReason::NotBeingDeleted.into()) };
        let of_part = |part: &NetworkPart<'a>| {
            all(self.rules.teardowns_refused(*part)?.iter().map(|teardown| match teardown {
                Teardown::Dooms { cluster } => self.no_veto_on_cluster(cluster, Some(part.vpc)),
                Teardown::Ending(_) | Teardown::AwaitsRefusals { .. } => Ok(()),
            }))
        };
        all(parts.iter().map(of_part))
    }

    /// The vetoes that every change to a role must pass.
    pub fn no_veto_on_role(&self, role: &Role) -> Judged {
        let pattern = &self.input.settings.role_name_pattern;
        let outside = Veto::OutsidePattern { parameter: "RoleNamePattern", pattern: pattern.clone() };
        all([no_keep_tag(&role.tags), stop_if(!matches(pattern, &role.name), outside)])
    }

    /// Passes if the load balancer has no deletion protection, and if none of its cluster's target groups behind it has
    /// the keep tag. Such a target group would lose its traffic.
    fn balancer_is_unprotected(&self, balancer: &Balancer) -> Judged {
        if balancer.is_classic() {
            return Ok(());
        }
        let attributes = self.inventory.balancing.balancer_attributes.get(&balancer.id).map_err(Objection::from);
        let target_groups = self.inventory.target_groups_behind(balancer)?.into_iter();
        let target_groups = target_groups
            .filter(|group| OwningCluster::of(&group.tags) != OwningCluster::Untagged)
            .map(|group| stop_if(group.tags.say_keep(), KeepReason::ForeignTargetGroup(group.arn.clone())));
        all([attributes.and_then(|it| stop_if(it.say_protected(), Veto::Protected))].into_iter().chain(target_groups))
    }

    fn no_veto_on_change(&self, change: Change<'_>) -> Judged {
        match change {
            Change::DeleteInterface(interface) => self.no_veto_on_eni(interface),
            Change::DetachInterface { interface, instance, .. } => {
                all([self.no_veto_on_eni(interface), no_keep_tag(&instance.tags)])
            }
            Change::DeleteBalancer(balancer) => all([
                self.balancer_is_unprotected(balancer),
                self.no_veto_on_thing_in_vpc(&balancer.tags, &balancer.vpc, balancer.created_at),
                all(balancer.groups.iter().map(|group| self.no_veto_on_held_group(&balancer.vpc, group))),
                self.no_veto_through_enis_of(&balancer.vpc, balancer.path()),
            ]),
            // A target group can outlive its VPC, so EC2 need not list that VPC.
            Change::DeleteTargetGroup(group) => self.no_veto_on_tags_or_owners(&group.tags, &group.vpc, None),
            Change::DeleteGroup(group) => self.no_veto_on_group(group),
            Change::RevokeRule { rule, group, named } => {
                let stack = self.ownership.stack_of(if rule.egress { EGRESS } else { INGRESS }, &rule.id);
                all([
                    no_keep_tag(&rule.tags),
                    self.no_veto_on_group(group),
                    self.no_veto_on_group(named),
                    self.no_veto_on_stack_if_any(stack),
                ])
            }
            Change::DeleteEndpoint(endpoint) => all([
                self.no_veto_on_thing_in_vpc(&endpoint.tags, &endpoint.vpc, None),
                self.no_veto_through_enis_of(&endpoint.vpc, &endpoint.id),
            ]),
            Change::TerminateInstance(instance) => {
                let vpc = instance.vpc.as_deref().ok_or(KeepReason::InstanceAlive)?;
                let interfaces = self.inventory.interfaces_on(vpc, &instance.id).map_err(Into::into);
                let is_protected =
                    self.inventory.owners.instance_is_protected.get(&instance.id).map_err(Objection::from);
                all([
                    is_protected.and_then(|is_on| stop_if(*is_on, Veto::Protected)),
                    self.no_veto_on_thing_in_vpc(&instance.tags, vpc, None),
                    interfaces.and_then(|it| self.no_veto_through_enis(it.into_iter())),
                ])
            }
            Change::DetachPolicy { role, policy_arn } => {
                let by_stack =
                    if is_aws_managed(policy_arn) { Ok(()) } else { self.no_veto_on_policy_attachments(policy_arn) };
                all([self.no_veto_on_role(role), by_stack])
            }
            Change::LeaveProfile { role, profile } => {
                all([self.no_veto_on_role(role), self.no_veto_on_profile(&profile.name)])
            }
        }
    }

    fn no_veto_on_eni(&self, interface: &Interface) -> Judged {
        let (vpc, nodes) = (&interface.vpc, self.ownership.nodes_of(interface)?);
        let control_plane = recognise::control_plane_of(interface).map(|name| self.no_veto_on_cluster(name, Some(vpc)));
        let has_node = !nodes.is_empty();
        let of_nodes = nodes.into_iter().map(|node| self.no_veto_on_node(node, vpc));
        // The cluster name that Cilium writes proves nothing. But it may be the name of an EKS cluster, and then that
        // cluster's vetoes count.
        let cilium =
            recognise::cilium_cluster(interface).map(|name| match self.ownership.clusters.life(name, Some(vpc))? {
                Life::Unproven => Ok(()),
                Life::Alive(_) | Life::Ending(_) | Life::Dead(_) => self.no_veto_on_cluster(name, Some(vpc)),
            });
        // An ENI with no creation time is dated by its node: EC2 forgets a terminated node within about an hour, so the
        // ENI of a node that EC2 still knows was in use just now.
        let made_at = recognise::created_at(interface).or(has_node.then_some(self.inventory.read_at));
        all([self.no_veto_on_thing_in_vpc(&interface.tags, vpc, made_at), self.no_veto_on_what_eni_holds(interface)]
            .into_iter()
            .chain(cilium)
            .chain(control_plane)
            .chain(of_nodes))
    }

    fn no_veto_on_group(&self, group: &SecurityGroup) -> Judged {
        all([
            self.no_veto_on_thing_in_vpc(&group.tags, &group.vpc, None),
            self.no_veto_on_held_group(&group.vpc, &group.id),
        ])
    }

    fn no_veto_on_thing_in_vpc(&self, tags: &Tags, vpc: &VpcId, made_at: Option<crate::Time>) -> Judged {
        all([self.no_veto_on_tags_or_owners(tags, vpc, made_at), self.vpc_is_listed(vpc)])
    }

    /// The vetoes that apply to everything in a VPC: the thing's own keep tag, and those on its VPC, its clusters and
    /// the stack that made it.
    fn no_veto_on_tags_or_owners(&self, tags: &Tags, vpc: &VpcId, made_at: Option<crate::Time>) -> Judged {
        all([
            no_keep_tag(tags),
            self.no_veto_on_vpc(vpc),
            self.no_veto_on_tagged_clusters(tags, vpc),
            self.no_veto_on_earlier_clusters(tags, vpc, made_at),
            self.no_veto_on_stack_if_any(Ok(tags.stack())),
        ])
    }

    /// Checks the ENIs of a load balancer or an endpoint: their own keep tags, and the vetoes on the resources that
    /// they hold.
    fn no_veto_through_enis_of(&self, vpc: &VpcId, path_or_id: &str) -> Judged {
        const OWNER: Field<Interface> = Field {
            name: "load balancer or endpoint",
            values: |interface| match recognise::of_interface(interface) {
                InterfaceMaker::Balancer { path: owner } | InterfaceMaker::Endpoint { id: owner } => vec![owner],
                InterfaceMaker::PodNetwork(_)
                | InterfaceMaker::ControlPlane { .. }
                | InterfaceMaker::Lambda
                | InterfaceMaker::Service(_)
                | InterfaceMaker::Unknown => Vec::new(),
            },
        };
        self.no_veto_through_enis(self.inventory.candidates.interfaces_in.search(vpc, &OWNER, path_or_id)?.into_iter())
    }

    fn no_veto_through_enis<'i>(&self, interfaces: impl Iterator<Item = &'i Interface>) -> Judged {
        all(interfaces.flat_map(|it| [no_keep_tag(&it.tags), self.no_veto_on_what_eni_holds(it)]))
    }

    fn no_veto_on_what_eni_holds(&self, interface: &Interface) -> Judged {
        let groups = interface.groups.iter().map(|group| self.no_veto_on_held_group(&interface.vpc, group));
        let gateway = interface.has_public_address.then(|| self.no_veto_on_held_gateway(&interface.vpc));
        all(groups.chain([self.no_veto_on_held_subnet(&interface.subnet)]).chain(gateway))
    }
}
