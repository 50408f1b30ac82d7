//! Finds what is in the way, and takes each blocker through its rule and the gate.
//!
//! `chain` follows what holds what, `blockers` finds the owner behind each interface and asks for its verdict,
//! `retry` adds what prevents a retry, and `findings` collects the answers.

mod balancers;
mod blockers;
mod chain;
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

/// Something in the way, with what its rule and the gate say of it.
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

    /// Whether it is removed now, or once what comes before it has gone.
    fn would_go(&self) -> bool {
        self.judged.as_ref().err().is_none_or(|it| matches!(it, Objection::Wait(reason) if reason.leads_to_removal()))
    }

    /// Shows a thing as kept if `check` finds that what it must wait for stays. That spares a call which AWS would
    /// refuse, and a wait that could never end.
    fn unless(self, check: impl FnOnce() -> Judged) -> Self {
        match self.would_go().then(check) {
            // It is not being removed anyway, so a saved inventory that lacks the fact can still show it as dead.
            Some(Err(objection)) if objection.is_not_read() && self.judged.is_err() => self,
            Some(Err(objection)) => Self::staying(self.thing, objection),
            Some(Ok(())) | None => self,
        }
    }
}

impl<'a> Walk<'a> {
    pub fn plan(self) -> Plan {
        let mut found = Findings::new(self);
        for root in &self.scope.roots {
            found.follow(root);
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
            // It stays either way. The tag is the reason to give, unless the janitor would never remove it anyway.
            Err(objection) if thing.keep_key.is_some() && objection != KeepReason::InstanceAlive.into() => {
                Err(Veto::KeepTag.into())
            }
            Err(objection) => Err(objection),
        };
        Blocker { thing, judged }
    }
}
