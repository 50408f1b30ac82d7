//! Finds what is in the way, and takes each blocker through its rule and the gate.
//!
//! `chain` follows what holds what. `blockers` finds the owner of each ENI and asks for its verdict. `retry` adds what
//! prevents a retry. `findings` collects the answers, and `conclusion` turns them into a plan.

mod balancers;
mod blockers;
mod chain;
mod conclusion;
mod findings;
mod retry;

use findings::Findings;

use super::candidate::Candidate;
use super::gate::{Gate, Removal};
use super::input::{Phase, PlanInput};
use super::objection::{Judged, Objection};
use super::reasons::{KeepReason, Veto, WaitReason};
use super::rules::Rules;
use super::scope::Scope;
use super::thing::Thing;
use super::verdict::Plan;
use crate::inventory::Inventory;

#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub inventory: &'a Inventory,
    pub input: PlanInput<'a>,
    pub scope: &'a Scope<'a>,
    pub rules: &'a Rules<'a>,
    pub gate: &'a Gate<'a>,
}

/// A thing that is in the way, with the answer of its rule and the gate.
struct Blocker {
    thing: Thing,
    judged: Judged<Removal>,
}

impl Blocker {
    fn staying(thing: Thing, why: impl Into<Objection>) -> Self {
        Self { thing, judged: Err(why.into()) }
    }

    fn is_kept(&self) -> bool {
        self.judged.as_ref().is_err_and(Objection::keeps)
    }

    /// Whether the blocker is removed now, or will be once the things before it have gone.
    fn would_go(&self) -> bool {
        self.judged.as_ref().err().is_none_or(|it| matches!(it, Objection::Wait(reason) if reason.leads_to_removal()))
    }

    /// Replaces a planned removal with the objection of `check`, if there is one. The check asks whether something that
    /// must go first is kept. That saves a call which AWS would refuse, and a wait that could never end.
    fn unless(self, check: impl FnOnce() -> Judged) -> Self {
        match self.would_go().then(check) {
            // The blocker is only waiting, so nothing unsafe follows from the missing fact. A saved inventory can still
            // show the blocker as dead.
            Some(Err(objection)) if objection.is_not_read() && self.judged.is_err() => self,
            Some(Err(objection)) => Self::staying(self.thing, objection),
            Some(Ok(())) | None => self,
        }
    }
}

impl<'a> Walk<'a> {
    pub fn plan(self) -> Plan {
        let mut found = Findings::new(self);
        for start in &self.scope.starts {
            found.follow(start);
        }
        found.follow_target_groups();
        if self.input.thorough || (self.scope.phase != Phase::Running && found.is_settled()) {
            found.add_components();
        }
        let retry = found.decide_retry();
        found.into_plan(retry)
    }

    /// Takes a rule's answer through the gate.
    fn judge(&self, thing: Thing, answer: Judged<Candidate<'a>>) -> Blocker {
        let judged = match answer {
            Ok(candidate) => {
                let unchecked =
                    candidate.after.clone().unwrap_or_else(|| WaitReason::Unchecked(candidate.proof.clone()));
                let admitted = self.gate.admit(candidate, &thing);
                admitted.map_err(|objection| if objection.is_not_read() { unchecked.into() } else { objection })
            }
            // The thing stays in any case. Its keep tag is given as the reason, except on a live instance, which the
            // janitor would never remove anyway.
            Err(objection) if thing.keep_key.is_some() && objection != KeepReason::InstanceAlive.into() => {
                Err(Veto::KeepTag.into())
            }
            Err(objection) => Err(objection),
        };
        Blocker { thing, judged }
    }
}
