//! The rules of proof. Each returns a candidate with the proof that its subject is dead, or an objection.
//!
//! A rule asks about no veto, and removes nothing: both are the gate's. `docs/safety.md` lists the rules by these names.

mod balancers;
mod clusters;
mod doom;
mod groups;
mod guardduty;
mod instances;
mod interfaces;
mod roles;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub(super) use doom::Teardown;
pub(super) use interfaces::ABANDONED_AFTER;

use super::deletion::Deletion;
use super::input::PlanInput;
use super::objection::{Judged, Objection};
use super::ownership::Ownership;
use super::reasons::{KeepReason, WaitReason};
use crate::cluster::Evidence;
use crate::inventory::{Inventory, Known};
use crate::model::{DELETE_IN_PROGRESS, Tags, name_of};
use crate::target::Target;

/// All that a rule may consult.
pub(super) struct Rules<'a> {
    inventory: &'a Inventory,
    input: PlanInput<'a>,
    pub deletion: &'a Deletion<'a>,
    pub owners: Ownership<'a>,
    moment: Moment,
    /// What is known so far of each cluster's death, by VPC and name.
    pub deaths: RefCell<BTreeMap<(String, String), Judged<Evidence>>>,
    /// Whether each balancer serves nothing, by id. All that share a group ask that of each other.
    idleness: RefCell<BTreeMap<String, Judged>>,
    /// By VPC, the nodes that an ENI in use names. Each of thousands of leaks may ask about its own.
    nodes_in_use: RefCell<BTreeMap<String, Rc<BTreeSet<&'a str>>>>,
}

/// The moment that the rules answer for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    Now,
    /// Once a retry has deleted the stack's own cluster and nodes, and has come to its network. No answer for this
    /// moment is ever acted on: it only says what the janitor would remove then.
    AfterRetry,
}

impl<'a> Rules<'a> {
    pub fn new(inventory: &'a Inventory, input: PlanInput<'a>, deletion: &'a Deletion<'a>, moment: Moment) -> Self {
        Self {
            inventory,
            input,
            deletion,
            owners: Ownership::new(inventory, input, deletion.tree()),
            moment,
            deaths: RefCell::default(),
            idleness: RefCell::default(),
            nodes_in_use: RefCell::default(),
        }
    }

    pub fn moment(&self) -> Moment {
        self.moment
    }

    /// A call that AWS has refused for good is not made again until the job reopens.
    pub fn not_refused_before(&self, id: &str) -> Judged {
        match self.input.memory.refusal_of(id) {
            Some(it) if it.cause.contains("cannot be assumed") => Err(KeepReason::ServiceRoleGone.into()),
            Some(it) => Err(KeepReason::CallRefused { action: it.action.clone(), code: it.code.clone() }.into()),
            None => Ok(()),
        }
    }

    /// No other account and no stack owns it. A stack's resource is that stack's to delete.
    fn unclaimed(&self, id: &str, tags: &Tags, account: Option<&String>) -> Judged {
        self.in_this_account(account)?;
        let retainer = self.deletion.tree().filter(|tree| tree.retains(id));
        match (retainer, tags.stack()) {
            (Some(tree), _) => Err(KeepReason::StackOwned(tree.root().name.clone()).into()),
            (None, Some(stack)) => Err(self.left_to_stack(stack)),
            (None, None) => Ok(()),
        }
    }

    fn left_to_stack(&self, stack: &str) -> Objection {
        match self.is_another_deletion(stack) {
            Ok(true) => WaitReason::OtherDeletion(format!("stack {}", name_of(stack))).into(),
            Ok(false) | Err(_) => KeepReason::StackOwned(name_of(stack).into()).into(),
        }
    }

    /// Whether a stack other than the job's own is being deleted right now, or has an open job that may retry it.
    pub fn is_another_deletion(&self, stack: &str) -> Known<bool> {
        let Some(root) = self.inventory.root_of(stack)?.filter(|it| it.is_being_deleted()) else { return Ok(false) };
        let target = Target::Stack { id: root.id.clone() };
        Ok(target != *self.input.target && (root.status == DELETE_IN_PROGRESS || self.inventory.job_of(&target)?.open))
    }

    /// In a shared VPC other accounts' things can be seen, and their owners cannot.
    pub fn in_this_account(&self, account: Option<&String>) -> Judged {
        match account.filter(|account| **account != self.inventory.account) {
            Some(account) => Err(KeepReason::OtherAccount(account.clone()).into()),
            None => Ok(()),
        }
    }
}
