//! Adds what stands between a failed deletion and its retry, and the policies and instance profiles that are taken off
//! roles just before a retry.

use itertools::Itertools;

use super::findings::Findings;
use super::{Blocker, Walk};
use crate::inventory::Known;
use crate::model::*;
use crate::plan::candidate::Change;
use crate::plan::gate::{Obstacle, Retry};
use crate::plan::input::Phase;
use crate::plan::kind::Kind;
use crate::plan::objection::{Judged, Objection, all};
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::plan::scope::{ChainStart, StartKind};
use crate::plan::thing::Thing;
use crate::plan::users::{Resource, User};
use crate::recognise;

pub(super) enum RetryDecision {
    No,
    Yes(Box<Retry>),
    /// Nothing is in the way, and the settings leave the retry to a person.
    TurnedOff,
}

impl<'a> Findings<'a> {
    /// Adds whatever prevents a retry to the findings. The gate is asked for a retry only if there are no findings at
    /// all.
    pub fn decide_retry(&mut self) -> RetryDecision {
        let Walk { scope, gate, input, .. } = self.walk;
        let failed = gate.failed_thing();
        if let Some(tree) = scope.tree().filter(|tree| tree.root().status == ROLLBACK_FAILED) {
            self.add_obstacles(gate.failures_of_other_kinds());
            self.add_obstacle(Thing::stack(&tree.root().id), KeepReason::RollbackFailed);
        } else if let Some(thing) = &failed {
            self.add_obstacles(gate.evident_obstacles());
            // For a stack that is none of the janitor's business, only the resources that failed are reported.
            if scope.phase != Phase::Foreign {
                self.add_obstacles(gate.stack_may_be_helped().err().map(|objection| (thing.clone(), objection)));
            }
        }
        let parts_of_roles = self.add_users_of_roles();

        // The remaining checks cost many calls, and cannot lead to a retry while something else is in the way.
        let is_worth_asking = self.is_empty() || (input.thorough && !self.has_keeps());
        if let Some(thing) = failed.as_ref().filter(|_| is_worth_asking) {
            self.add_obstacles(gate.further_obstacles(&self.memory.blocked));
            if let Err(objection) = gate.is_still_wanted().or_else(|it| if self.has_keeps() { Ok(()) } else { Err(it) })
            {
                self.add_obstacles([(thing.clone(), objection)]);
            }
            self.retry_deletes = gate.working_things();
        }
        self.add_parts_of_roles(parts_of_roles);

        let Some(thing) = failed.filter(|_| self.is_empty()) else { return RetryDecision::No };
        match gate.admit_retry() {
            Ok(retry) => retry.map_or(RetryDecision::TurnedOff, |it| RetryDecision::Yes(Box::new(it))),
            Err(objection) => {
                self.add_obstacles([(thing, objection)]);
                RetryDecision::No
            }
        }
    }

    fn add_obstacles(&mut self, obstacles: impl IntoIterator<Item = Obstacle>) {
        for (thing, objection) in obstacles {
            match objection {
                // A fact that is still to be read is not reported as an obstacle. The gate allows no retry without that
                // fact anyway.
                objection if objection.is_not_read() => {}
                Objection::Veto(source, veto) => self.add_obstacle(Thing::veto_source(&source), veto),
                objection => self.add_obstacle(thing, objection),
            }
        }
    }

    /// Adds the users of each role that failed to delete. Returns the policies and instance profiles that may be taken
    /// off those roles.
    fn add_users_of_roles(&mut self) -> Vec<(&'a ChainStart<'a>, Vec<Blocker>)> {
        let mut removable = Vec::new();
        for start in &self.walk.scope.starts {
            let StartKind::Role(resource) = start.kind else { continue };
            let outcome = self.walk.blockers_of_role(resource).map(|blockers| {
                let (parts, others): (Vec<_>, Vec<_>) = blockers.into_iter().partition(Blocker::waits_only_for_retry);
                self.add_all(start, others);
                removable.push((start, parts));
            });
            self.add_if_unreadable(start, outcome);
        }
        removable
    }

    /// A role's policies and instance profiles are removed last, so that the retry can follow at once.
    fn add_parts_of_roles(&mut self, removable: Vec<(&ChainStart<'_>, Vec<Blocker>)>) {
        let is_last: Judged = match (self.has_keeps(), self.is_empty()) {
            (true, _) => Err(KeepReason::RetryNotReady.into()),
            (false, false) => Err(WaitReason::AfterTheRest.into()),
            (false, true) => Ok(()),
        };
        for (start, parts) in removable {
            self.add_all(start, parts.into_iter().map(|part| part.unless(|| is_last.clone())));
        }
    }
}

impl Blocker {
    fn waits_only_for_retry(&self) -> bool {
        matches!(self.thing.kind, Kind::PolicyAttachment | Kind::ProfileMembership)
            && (self.would_go() || self.judged == Err(KeepReason::RetryNotReady.into()))
    }
}

impl<'a> Walk<'a> {
    fn blockers_of_role(&self, resource: &StackResource) -> Known<Vec<Blocker>> {
        let Some(role) = self.inventory.candidates.role.get(&resource.id)? else { return Ok(Vec::new()) };
        let users = self.rules.ownership.users_of(Resource::Role(role));
        let mut blockers = Vec::new();
        for user in users.iter().flatten() {
            blockers.extend(self.user_of_role(role, *user)?);
        }
        // CloudFormation deletes the inline policies that it knows of. Only the reason for its failure shows whether
        // the role has others.
        if resource.reason.contains("must delete policies") {
            let inline = role.inline_policies.iter().map(|name| Thing::inline_policy(&role.name, name));
            blockers.extend(inline.map(|thing| Blocker::staying(thing, KeepReason::NeverRemoved)));
        }
        let policies =
            role.policies.iter().map(|arn| (Thing::policy(role, arn), Change::DetachPolicy { role, policy_arn: arn }));
        let profiles = role.profiles.iter().filter(|it| self.rules.profile_goes_with_deletion(it) == Ok(false));
        let profiles =
            profiles.map(|profile| (Thing::membership(role, profile), Change::LeaveProfile { role, profile }));
        let parts = policies.chain(profiles).collect_vec();

        // An objection to the role is reported once, on the role, and not again for each of its policies and profiles.
        let may_be_stripped = if parts.is_empty() {
            Ok(())
        } else {
            all([self.gate.no_veto_on_role(role), self.rules.is_node_role(role)])
        };
        let of_role = all([users.map(drop), may_be_stripped]);
        if let Err(objection) = of_role.clone() {
            blockers.push(Blocker::staying(Thing::role(role), objection));
        }
        blockers.extend(parts.into_iter().map(|(thing, change)| match of_role {
            Ok(()) => self.judge(thing, self.rules.unused_role(role, change)),
            Err(_) if role.tags.say_keep() => Blocker::staying(thing, Veto::KeepTag),
            Err(_) => Blocker::staying(thing, KeepReason::RetryNotReady),
        }));
        Ok(blockers)
    }

    /// Waits for a user of the role if AWS or the janitor is going to end it, and keeps any other. Instance profiles
    /// are judged separately, as parts of the role.
    fn user_of_role(&self, role: &Role, user: User<'a>) -> Known<Option<Blocker>> {
        let thing = Thing::of_user(self.inventory, user);
        let going = match user {
            User::Instance { instance, region } if region != self.inventory.region => instance
                .is_ending()
                .then(|| Blocker::staying(thing.clone(), WaitReason::NodeEnding(instance.id.clone()))),
            User::Instance { instance, .. } => {
                let may_be_ended = self.rules.wait_if_ending(instance)?.is_some()
                    || instance.operator.is_some()
                    || (recognise::is_karpenter_node(instance) && self.input.settings.terminate_orphan_nodes);
                may_be_ended.then(|| self.judge(thing.clone(), self.rules.judge_instance(instance)))
            }
            User::Nodegroup { nodegroup, region } if region == self.inventory.region => {
                if self.scope.deletion().takes_nodegroup(self.inventory, &nodegroup.id)? {
                    return Ok(None);
                }
                Some(Blocker::staying(thing.clone(), self.rules.objection_to_nodegroup(nodegroup)))
            }
            User::Nodegroup { .. } => None,
            // The gate reports a cluster that uses the role, as a bystander of the retry.
            _ => return Ok(None),
        };
        let staying =
            || Blocker::staying(Thing { vpc: None, cluster: None, ..thing }, KeepReason::UsesRole(role.name.clone()));
        Ok(Some(going.filter(|blocker| !blocker.is_kept()).unwrap_or_else(staying)))
    }
}
