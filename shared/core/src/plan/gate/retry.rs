//! Whether a failed stack or nodegroup may be deleted again. Every condition of a retry is in this file.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use itertools::Itertools;

use super::Gate;
use crate::Time;
use crate::inventory::Known;
use crate::model::resource_type::{NODEGROUP, ROLE, STACK};
use crate::model::*;
use crate::output::Sign;
use crate::plan::deletion::Deletion;
use crate::plan::intent::{ChangeKind, Wanted};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::plan::retriable::{Lookup, lookup};
use crate::plan::thing::Thing;
use crate::plan::users::Resource;
use crate::text::shorten;
use crate::tree::{Tree, template_retains};

pub const MAX_RETRIES: u32 = 3;
/// For this long after a retry, a status that still says "failed" is taken for a stale read.
const RETRY_SHOWS_WITHIN: TimeDelta = TimeDelta::seconds(30);
/// A live neighbour can have thousands of ENIs, and naming a few of them is enough.
const MAX_BYSTANDERS_NAMED: usize = 10;

/// Permission to ask AWS again for a deletion that failed. Its fields are private, so only the gate can create one.
#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    subject: RetrySubject,
    thing: Thing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RetrySubject {
    /// The stack's id.
    Stack(StackIdBuf),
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

/// Something that prevents a retry, with the reason.
pub(in crate::plan) type Obstacle = (Thing, Objection);

fn obstacle(thing: impl FnOnce() -> Thing, check: Judged) -> Option<Obstacle> {
    check.err().map(|objection| (thing(), objection))
}

impl<'a> Gate<'a> {
    /// Returns `None` if nothing is in the way but the janitor is not to make the retry: either the settings leave it
    /// to a person, or a guarded command does its own deleting.
    pub fn admit_retry(&self) -> Judged<Option<Retry>> {
        self.nothing_prevents_retry()?;
        let settings = self.input.settings;
        let (subject, is_allowed) = match self.deletion {
            Deletion::Stack(tree) => {
                (RetrySubject::Stack(tree.root().id.clone()), settings.retries_stack(&tree.root().name))
            }
            Deletion::Nodegroup(nodegroup) => (RetrySubject::Nodegroup(nodegroup.id.clone()), settings.retry),
            Deletion::Cluster { .. } | Deletion::Named(_) | Deletion::Nothing => {
                return Err(KeepReason::RetryNotReady.into());
            }
        };
        let is_allowed = is_allowed && self.input.intent.may_retry();
        let thing = self.failed_thing().ok_or(KeepReason::RetryNotReady)?;
        stop_if(is_allowed && !self.input.intent.has_consent(ChangeKind::Retry, &thing), WaitReason::RetryNeedsYes)?;
        Ok(is_allowed.then_some(Retry { subject, thing }))
    }

    /// Passes if a retry could follow at once. This is asked of a change that is made only just before a retry. The
    /// objection is kept general, because the retry's obstacles are listed as findings of their own.
    pub(super) fn retry_can_follow(&self) -> Judged {
        self.nothing_prevents_retry().map_err(|objection| match objection {
            objection if objection.is_not_read() => objection,
            Objection::Wait(_) => WaitReason::AfterTheRest.into(),
            Objection::Keep(_) | Objection::Veto(..) => KeepReason::RetryNotReady.into(),
        })
    }

    fn nothing_prevents_retry(&self) -> Judged {
        self.answers.once("retry", "", || {
            stop_if(self.failed_thing().is_none(), WaitReason::AfterTheRest)?;
            let none_of = |obstacles: Vec<Obstacle>| all(obstacles.into_iter().map(|(_, objection)| Err(objection)));
            all([none_of(self.evident_obstacles()), self.stack_may_be_helped()])?;
            all([none_of(self.further_obstacles(&self.input.memory.blocked)), self.is_still_wanted()])
        })
    }

    /// The stack or nodegroup, if it has failed to delete and every read agrees on that. While a listing lags behind,
    /// the failure's reason is unknown, and that reason may be a veto.
    pub fn failed_thing(&self) -> Option<Thing> {
        match self.deletion {
            _ if !self.deletion.has_failed() || self.retry_shows_by().is_some() => None,
            Deletion::Stack(tree) => (!tree.lags_behind_failure()).then(|| Thing::stack(&tree.root().id)),
            Deletion::Nodegroup(nodegroup) => Some(Thing::nodegroup(&nodegroup.id).tagged(&nodegroup.tags)),
            Deletion::Cluster { .. } | Deletion::Named(_) | Deletion::Nothing => None,
        }
    }

    /// The time by which AWS must show the retry that the job has just made. `None` if the job has made no retry, or
    /// that time has passed.
    pub fn retry_shows_by(&self) -> Option<Time> {
        let shown_by = self.input.memory.retried_at.map(|time| time + RETRY_SHOWS_WITHIN);
        shown_by.filter(|time| self.inventory.read_at < *time)
    }

    /// The obstacles that take few calls to find. They are reported even while something else is in the way.
    pub fn evident_obstacles(&self) -> Vec<Obstacle> {
        let mut obstacles = self.failures_of_other_kinds();
        if let Some(tree) = self.deletion.tree() {
            for (stack, resource) in remaining(tree).filter(|(_, it)| lookup_of(tree, it).is_none()) {
                let check = self.unless_retained(stack, resource, Err(KeepReason::MayContainData.into()));
                obstacles.extend(obstacle(|| Thing::stack_resource(stack, resource), check));
            }
        }
        let times = self.input.memory.retries;
        let has_retries_left =
            stop_if(times >= MAX_RETRIES, KeepReason::RetriesSpent { times, last: self.last_failure() });
        let of_whole =
            all([self.no_veto_on_job(), self.has_no_standing_stack(), has_retries_left, self.has_its_service_role()]);
        obstacles.extend(self.failed_thing().and_then(|thing| obstacle(|| thing, of_whole)));
        obstacles
    }

    /// The resources that failed for a cause that the janitor does not understand. A retry would only repeat such a
    /// failure.
    pub fn failures_of_other_kinds(&self) -> Vec<Obstacle> {
        let members = self.deletion.tree().into_iter().flat_map(Tree::members);
        let failed = members.filter(|(_, resource)| resource.has_failed() && !resource.is_understood());
        failed
            .map(|(stack, it)| (Thing::stack_resource(stack, it), KeepReason::FailedOtherwise(gist(&it.reason)).into()))
            .collect()
    }

    /// If the operator's error text says that the stack's role cannot be assumed, this asks IAM whether the role is
    /// still missing.
    fn has_its_service_role(&self) -> Judged {
        let is_in_doubt = self.input.settings.stated.signs.contains(&Sign::RoleCannotBeAssumed);
        let root = self.deletion.tree().filter(|_| is_in_doubt).map(Tree::root);
        stop_if(root.map_or(Ok(false), |root| self.inventory.lacks_service_role(root))?, KeepReason::ServiceRoleGone)
    }

    /// Passes unless the nodegroup belongs to a stack that still exists. Only that stack may delete it.
    fn has_no_standing_stack(&self) -> Judged {
        let Deletion::Nodegroup(nodegroup) = self.deletion else { return Ok(()) };
        let root = self.ownership.root_of_nodegroup(&nodegroup.id)?;
        root.map_or(Ok(()), |root| Err(KeepReason::StackOwned(root.name.clone()).into()))
    }

    /// The obstacles that take many calls to find: the vetoes, working clusters and nodes, and bystanders of all that a
    /// retry would delete. `blocked` has the ids of the resources that the job has seen with something in their way.
    pub fn further_obstacles(&self, blocked: &BTreeSet<String>) -> Vec<Obstacle> {
        match self.deletion {
            Deletion::Stack(tree) => self.obstacles_in(tree, blocked),
            Deletion::Nodegroup(nodegroup) => {
                let may_lose_nodes = self.nodes_work(nodegroup).map_err(Objection::from).and_then(|works| {
                    let was_blocked = || Ok(blocked.contains(&nodegroup.id.to_string()));
                    if works { self.may_delete_what_works(&nodegroup.status, was_blocked) } else { Ok(()) }
                });
                let has_no_failed_call = self.rules.has_no_failed_call(&nodegroup.id.to_string());
                let check =
                    all([self.no_veto_on_deleting_nodegroup(&nodegroup.id), may_lose_nodes, has_no_failed_call]);
                Vec::from_iter(obstacle(|| Thing::nodegroup(&nodegroup.id).tagged(&nodegroup.tags), check))
            }
            Deletion::Cluster { .. } | Deletion::Named(_) | Deletion::Nothing => Vec::new(),
        }
    }

    fn obstacles_in(&self, tree: &Tree<'a>, blocked: &BTreeSet<String>) -> Vec<Obstacle> {
        let root = tree.root();
        let mut obstacles =
            Vec::from_iter(obstacle(|| Thing::stack(&root.id), self.rules.has_no_failed_call(&root.name)));
        let mut affected = Vec::new();
        // A resource with no physical id was never created.
        for (stack, resource) in remaining(tree).filter(|(_, it)| !it.id.is_empty()) {
            let Some(lookup) = lookup_of(tree, resource) else { continue };
            let thing = || Thing::stack_resource(stack, resource);
            let used = self.affected_by_deleting(tree, resource, lookup);
            let check = all([
                self.no_veto_on_resource(tree, stack, resource, lookup),
                self.was_not_recreated(tree, stack, resource),
                self.may_delete_if_it_works(tree, resource, blocked),
                used.as_ref().map(drop).map_err(Clone::clone),
            ]);
            obstacles.extend(obstacle(thing, self.unless_retained(stack, resource, check)));
            affected.extend(used.into_iter().flatten().map(|used| (stack, resource, used)));
        }
        for (stack, resource, used) in affected {
            let is_clear = self.has_no_bystander(&self.rules_after_retry, used);
            if self.unless_retained(stack, resource, is_clear).is_err() {
                obstacles.extend(self.bystanders_as_obstacles(used, || Thing::stack_resource(stack, resource)));
            }
        }
        obstacles
    }

    /// If the users of `resource` cannot be listed, the obstacle is reported against `itself`.
    fn bystanders_as_obstacles(&self, resource: Resource<'a>, itself: impl FnOnce() -> Thing) -> Vec<Obstacle> {
        let bystanders = match self.bystanders(&self.rules_after_retry, resource) {
            Ok(bystanders) => bystanders,
            Err(objection) => return vec![(itself(), objection)],
        };
        let named =
            bystanders.into_iter().sorted_by_key(|(_, objection)| !objection.keeps()).map(|(user, objection)| {
                let objection = match objection {
                    objection if objection.is_lack_of_facts() || !objection.keeps() => objection,
                    Objection::Keep(_) | Objection::Veto(..) | Objection::Wait(_) => {
                        KeepReason::Bystander(resource.name()).into()
                    }
                };
                (Thing::of_user(self.inventory, user), objection)
            });
        named.unique_by(|(thing, _)| thing.id.clone()).take(MAX_BYSTANDERS_NAMED).collect()
    }

    /// Drops the objection if the template retains the resource, since a retry would not delete it. The template is
    /// read only if there is an objection.
    fn unless_retained(&self, stack: &Stack, resource: &StackResource, check: Judged) -> Judged {
        match check {
            Err(objection) if !objection.is_not_read() && template_retains(self.inventory, stack, resource)? => Ok(()),
            check => check,
        }
    }

    /// Passes unless the cluster or nodegroup has been created again. EKS deletes by name, so the retry would reach the
    /// new one.
    fn was_not_recreated(&self, tree: &Tree<'_>, stack: &Stack, resource: &StackResource) -> Judged {
        let Some((_, created_at, tags)) = self.eks_state_of(resource)? else { return Ok(()) };
        let began_at = tree.root().deletion_began.or(resource.changed_at);
        let is_another_stacks = tags.get("aws:cloudformation:stack-id").is_some_and(|id| id != stack.id);
        let is_newer = created_at.zip(began_at).is_some_and(|(created_at, began_at)| created_at > began_at);
        stop_if(is_another_stacks || is_newer, KeepReason::Recreated)
    }

    /// The status, the creation time and the tags of a resource that is a cluster or a nodegroup, if EKS has it.
    fn eks_state_of(&self, resource: &StackResource) -> Known<Option<(&'a str, Option<Time>, &'a Tags)>> {
        Ok(match NodegroupId::parse(&resource.id).filter(|_| resource.kind == NODEGROUP) {
            Some(id) => {
                self.inventory.subjects.nodegroup.get(&id)?.as_ref().map(|it| (&*it.status, it.created_at, &it.tags))
            }
            None if resource.is_cluster() => {
                self.inventory.cluster(ClusterName::new(&resource.id))?.map(|it| (&*it.status, it.created_at, &it.tags))
            }
            None => None,
        })
    }

    fn may_delete_if_it_works(&self, tree: &Tree<'_>, resource: &StackResource, blocked: &BTreeSet<String>) -> Judged {
        if !self.resource_works(resource)? {
            return Ok(());
        }
        let status = self.eks_state_of(resource)?.map_or("running", |(status, ..)| status);
        self.may_delete_what_works(status, || self.failure_is_explained(tree, resource, blocked))
    }

    /// Whether a retry may delete a cluster or nodes that still work. Unless the janitor saw what stopped the deletion,
    /// the failure may have been somebody's way of saying no.
    fn may_delete_what_works(&self, status: &str, is_explained: impl FnOnce() -> Known<bool>) -> Judged {
        match self.wanted() {
            Wanted::Nothing | Wanted::WhatIsDead => Err(KeepReason::MayHaveBeenKept.into()),
            Wanted::SameAttempt => stop_if(!is_explained()?, KeepReason::LiveWithoutBlocker(status.into())),
            Wanted::Everything => Ok(()),
        }
    }

    /// Whether the job saw a blocker of this resource, or of one of its nodegroups. If CloudFormation never reached the
    /// resource, a blocker of any resource that failed is enough.
    fn failure_is_explained(
        &self,
        tree: &Tree<'_>,
        resource: &StackResource,
        blocked: &BTreeSet<String>,
    ) -> Known<bool> {
        let is_its_nodegroup = |failed: &StackResource| {
            failed.kind == NODEGROUP && NodegroupId::parse(&failed.id).is_some_and(|id| id.cluster == resource.id)
        };
        let is_same = |failed: &StackResource| failed.id == resource.id && failed.kind == resource.kind;
        for failed in tree.resources().filter(|it| it.has_failed()) {
            let has_parts = |role: &Role| !role.policies.is_empty() || !role.profiles.is_empty();
            // A role's policies and instance profiles are removed only after this check has passed, so they count as a
            // blocker while they are still there.
            let was_blocked = blocked.contains(&failed.id)
                || (failed.kind == ROLE
                    && self.inventory.candidates.role.get(&failed.id)?.as_ref().is_some_and(has_parts));
            if was_blocked && (!resource.has_failed() || is_same(failed) || is_its_nodegroup(failed)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The clusters and nodes that still work and that a retry would delete, in words.
    pub fn working_things(&self) -> Vec<String> {
        if let Deletion::Nodegroup(nodegroup) = self.deletion {
            return Vec::from_iter(
                (self.nodes_work(nodegroup) == Ok(true)).then(|| format!("nodegroup {}", nodegroup.id)),
            );
        }
        let working = self.deletion.tree().into_iter().flat_map(remaining).filter(|(stack, resource)| {
            self.resource_works(resource) == Ok(true) && template_retains(self.inventory, stack, resource) != Ok(true)
        });
        working.map(|(_, it)| format!("{} {}", if it.is_cluster() { "cluster" } else { "nodegroup" }, it.id)).collect()
    }

    fn last_failure(&self) -> Option<String> {
        if let Deletion::Nodegroup(nodegroup) = self.deletion {
            return nodegroup.issues.first().map(|issue| gist(issue));
        }
        let failed = self.deletion.tree()?.resources().find(|it| it.has_failed() && it.kind != STACK)?;
        Some(format!("{}: {}", failed.logical_id, gist(&failed.reason)))
    }
}

/// The resources that a retry would try to delete. Those that failed for a cause that the janitor does not understand
/// are left out, because they prevent the retry anyway.
fn remaining<'a>(tree: &Tree<'a>) -> impl Iterator<Item = (&'a Stack, &'a StackResource)> {
    tree.members().filter(|(_, it)| it.remains() && (it.is_understood() || !it.has_failed()))
}

fn lookup_of(tree: &Tree<'_>, resource: &StackResource) -> Option<Lookup> {
    lookup(&resource.kind, tree.root().service_role.is_some())
}

/// A failure's message without CloudFormation's wrapping and request ids, which differ on every attempt.
fn gist(reason: &str) -> String {
    let message = reason.strip_prefix("Resource handler returned message: \"").unwrap_or(reason);
    let end = [" (Service:", " (Status Code:", "\" (RequestToken:"].iter().filter_map(|mark| message.find(mark)).min();
    shorten(message[..end.unwrap_or(message.len())].trim(), 200)
}
