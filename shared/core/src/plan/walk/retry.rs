//! What stands between a failed deletion and its retry, and the roles that are stripped just before one.

use itertools::Itertools;

use super::findings::Findings;
use super::{Blocker, Walk};
use crate::inventory::Known;
use crate::model::resource_type::{PROFILE, ROLE};
use crate::model::*;
use crate::plan::candidate::Change;
use crate::plan::gate::Retry;
use crate::plan::input::Phase;
use crate::plan::objection::{Judged, Objection, all};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::plan::retriable::lookup;
use crate::plan::scope::Subject;
use crate::plan::thing::{Kind, Thing};
use crate::recognise;
use crate::tree::{Tree, is_left_behind};

pub(super) enum RetryDecision {
    No,
    Yes(Box<Retry>),
    /// Nothing is in the way, and the settings leave the retry to a person.
    TurnedOff,
}

impl Findings<'_> {
    /// Adds whatever prevents a retry to the findings. There is a retry only if there are none at all.
    pub fn decide_retry(&mut self) -> RetryDecision {
        let Walk { scope, rules, gate, .. } = self.walk;
        let thing = match (&scope.tree, scope.failed_nodegroup) {
            (Some(tree), _) if tree.root().status == ROLLBACK_FAILED => {
                self.add_failures(tree);
                self.add_obstacle(Thing::stack(&tree.root().id), KeepReason::RollbackFailed);
                None
            }
            (Some(tree), _) if scope.phase != Phase::Running => {
                self.add_failures(tree);
                self.add_what_remains(tree);
                Some(Thing::stack(&tree.root().id))
            }
            (None, Some(nodegroup)) => Some(Thing::nodegroup(&nodegroup.id).tagged(&nodegroup.tags)),
            _ => None,
        };
        if let Some(thing) = &thing {
            // A stack that is none of the janitor's business is only named for what failed in it.
            let is_wanted = if scope.phase == Phase::Foreign { Ok(()) } else { gate.is_wanted() };
            // Past a hundred refusals every id counts as refused. That must not blame a retry which was never tried.
            let refused = if self.is_empty() { rules.not_refused_before(&thing.id) } else { Ok(()) };
            self.unless_passed(thing, all([gate.job(), is_wanted, rules.has_retries_left(), refused]));
        }
        self.add_roles(thing.is_some());

        let Some(thing) = thing.filter(|_| self.is_empty()) else { return RetryDecision::No };
        let admitted = match (&scope.tree, scope.failed_nodegroup) {
            (Some(tree), _) => gate.admit_stack(tree),
            (None, Some(nodegroup)) => gate.admit_nodegroup(nodegroup),
            (None, None) => return RetryDecision::No,
        };
        match admitted {
            Ok(retry) => retry.map_or(RetryDecision::TurnedOff, |it| RetryDecision::Yes(Box::new(it))),
            Err(objection) => {
                self.unless_passed(&thing, Err(objection));
                RetryDecision::No
            }
        }
    }

    /// A fact that is still to be read is no obstacle to name: the gate gives no retry without it.
    fn unless_passed(&mut self, thing: &Thing, check: Judged) {
        match check {
            Err(objection) if objection.is_not_read() => self.is_unsure = true,
            Err(Objection::Veto(shield, veto)) => self.add_obstacle(Thing::shield(&shield), veto),
            Err(objection) => self.add_obstacle(thing.clone(), objection),
            Ok(()) => {}
        }
    }

    fn add_failures(&mut self, tree: &Tree<'_>) {
        for (stack, resource) in tree.members() {
            self.unless_passed(
                &Thing::stack_resource(stack, resource),
                self.walk.rules.failure_is_understood(resource),
            );
        }
    }

    fn add_what_remains(&mut self, tree: &Tree<'_>) {
        let Walk { input, rules, gate, .. } = self.walk;
        let has_service_role = tree.root().service_role.is_some();
        let remaining = tree.members().filter(|(_, it)| it.remains() && rules.failure_is_understood(it).is_ok());
        let (listed, unlisted): (Vec<_>, Vec<_>) =
            remaining.partition(|(_, it)| lookup(&it.kind, has_service_role).is_some());
        for (stack, resource) in unlisted {
            self.unless_passed(&Thing::stack_resource(stack, resource), gate.resource(tree, stack, resource));
        }
        // The rest costs calls, and can change nothing while something else is in the way.
        let is_plan_for_person = input.thorough && !self.has_keeps();
        if !(self.is_empty() || is_plan_for_person) || gate.job().is_err_and(|it| !it.is_not_read()) {
            return;
        }
        // A failed role's blockers are added last, but they already explain why the stack stopped short of its cluster.
        let mut memory = self.memory.clone();
        let roles = tree.remaining(ROLE).filter(|it| it.has_failed());
        let blocked = roles.filter(|it| self.walk.blockers_of_role(it).is_ok_and(|it| !it.is_empty()));
        memory.blocked.extend(blocked.map(|it| it.id.clone()));
        for (stack, resource) in listed {
            // `fix --stack` could not help where no blocker was ever seen, so that reason comes first.
            let check = match (gate.resource(tree, stack, resource), rules.was_held_up(tree, stack, resource, &memory))
            {
                (unwanted @ Err(Objection::Keep(KeepReason::MayHaveBeenKept)), held_up) => all([held_up, unwanted]),
                (admitted, held_up) => all([admitted, held_up]),
            };
            if check.is_ok()
                && gate.still_works(resource) == Ok(true)
                && is_left_behind(self.walk.inventory, stack, resource) != Ok(true)
            {
                let noun = if resource.is_cluster() { "cluster" } else { "nodegroup" };
                self.retry_deletes.push(format!("{noun} {}", resource.id));
            }
            self.unless_passed(&Thing::stack_resource(stack, resource), check);
        }
    }

    /// A role is stripped only when the retry can follow at once.
    fn add_roles(&mut self, has_failed: bool) {
        let mut removals = Vec::new();
        for root in &self.walk.scope.roots {
            let Subject::Role(resource) = root.subject else { continue };
            let outcome = self.walk.blockers_of_role(resource).map(|blockers| {
                let (parts, others): (Vec<_>, Vec<_>) =
                    blockers.into_iter().partition(Blocker::is_part_of_role_that_may_go);
                self.add_all(root, others);
                removals.push((root, parts));
            });
            self.unless_unseen(root, outcome);
        }
        let is_ready: Judged = match (self.has_keeps(), has_failed && self.is_empty() && !self.is_unsure) {
            (true, _) => Err(KeepReason::RetryNotReady.into()),
            (false, false) => Err(WaitReason::AfterTheRest.into()),
            (false, true) => Ok(()),
        };
        for (root, parts) in removals {
            self.add_all(root, parts.into_iter().map(|it| it.unless(|| is_ready.clone())));
        }
    }
}

impl Blocker {
    fn is_part_of_role_that_may_go(&self) -> bool {
        matches!(self.thing.kind, Kind::PolicyAttachment | Kind::ProfileMembership) && !self.is_kept()
    }
}

impl<'a> Walk<'a> {
    fn blockers_of_role(&self, resource: &StackResource) -> Known<Vec<Blocker>> {
        let Some(role) = self.inventory.candidates.role.get(&resource.id)? else { return Ok(Vec::new()) };
        let users = self.rules.users_of(role);
        let mut blockers: Vec<_> =
            users.iter().flatten().map(|&(it, region)| self.user(role, it, region)).try_collect()?;
        // CloudFormation deletes the inline policies that it knows. Only its failure can show that there are others.
        if resource.reason.contains("must delete policies") {
            let inline = role.inline_policies.iter().map(|name| Thing::inline_policy(&role.name, name));
            blockers.extend(inline.map(|thing| Blocker::staying(thing, KeepReason::NeverRemoved)));
        }
        let policies =
            role.policies.iter().map(|arn| (Thing::policy(role, arn), Change::DetachPolicy { role, policy_arn: arn }));
        let profiles = role.profiles.iter().filter(|it| !self.scope.stack_will_delete_named(PROFILE, &it.name));
        let profiles =
            profiles.map(|profile| (Thing::membership(role, profile), Change::LeaveProfile { role, profile }));
        let parts = policies.chain(profiles).collect_vec();
        let nodegroups = if parts.is_empty() { Ok(Vec::new()) } else { self.rules.nodegroups_using(role) };
        blockers.extend(nodegroups.iter().flatten().map(|&(nodegroup, region)| {
            Blocker::staying(
                Thing::nodegroup_in(&nodegroup.id, region, &self.inventory.region),
                KeepReason::UsesRole(role.name.clone()),
            )
        }));
        // What is wrong with the role is said once, and not for each of its parts.
        let of_role = all([
            users.map(drop),
            nodegroups.map(drop),
            if parts.is_empty() { Ok(()) } else { self.rules.is_node_role(role) },
        ]);
        if let Err(objection) = of_role.clone() {
            blockers.push(self.judge(Thing::role(role), Err(objection)));
        }
        blockers.extend(parts.into_iter().map(|(thing, change)| match of_role {
            Ok(()) => self.judge(thing, self.rules.unused_role(role, change)),
            Err(_) => Blocker::staying(thing, KeepReason::RetryNotReady),
        }));
        Ok(blockers)
    }

    /// An instance that uses the role is waited for if AWS or the janitor is going to end it.
    fn user(&self, role: &Role, instance: &'a Instance, region: &str) -> Known<Blocker> {
        let uses_role = Objection::from(KeepReason::UsesRole(role.name.clone()));
        if region != self.inventory.region {
            let objection =
                if instance.is_ending() { WaitReason::NodeEnding(instance.id.clone()).into() } else { uses_role };
            return Ok(Blocker::staying(Thing::instance_elsewhere(instance, region), objection));
        }
        let may_be_ended = self.rules.ending(instance)?.is_some()
            || instance.operator.is_some()
            || (recognise::is_karpenter_node(instance) && self.input.settings.terminate_orphan_nodes);
        let blocker = if may_be_ended { self.instance(instance)? } else { None };
        let staying = || Blocker::staying(Thing { vpc: None, cluster: None, ..Thing::instance(instance) }, uses_role);
        Ok(blocker.filter(|it| !it.is_kept()).unwrap_or_else(staying))
    }
}
