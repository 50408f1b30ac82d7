//! The rules of proof. Each returns either a candidate, with the proof that the thing is dead, or an objection.
//!
//! A rule does not check vetoes and cannot remove anything. The gate does both. `docs/safety.md` describes the rules
//! for users.

mod balancers;
mod batch;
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
use super::objection::{Answers, Judged, Objection};
use super::ownership::Ownership;
use super::reasons::{KeepReason, WaitReason};
use crate::cluster::Evidence;
use crate::inventory::{Inventory, Known};
use crate::model::{ClusterNameBuf, DELETE_IN_PROGRESS, StackId, Tags, VpcIdBuf, name_of};
use crate::target::Target;

/// All that a rule may consult.
pub(super) struct Rules<'a> {
    inventory: &'a Inventory,
    input: PlanInput<'a>,
    pub deletion: &'a Deletion<'a>,
    pub ownership: Ownership<'a>,
    moment: Moment,
    /// What has been found out so far about each cluster's death, by VPC and name.
    pub deaths: RefCell<BTreeMap<(VpcIdBuf, ClusterNameBuf), Judged<Evidence>>>,
    answers: Answers,
    /// By VPC, the nodes that an ENI in use names. It is remembered because each of thousands of leaked ENIs may ask.
    nodes_in_use: RefCell<BTreeMap<VpcIdBuf, Rc<BTreeSet<&'a str>>>>,
    /// By VPC, the load balancers and target groups that this look judges. `None` if it judges all.
    batches: RefCell<BTreeMap<VpcIdBuf, Option<Rc<batch::Batch<'a>>>>>,
}

/// The moment that the rules answer for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    Now,
    /// The moment at which a retry has deleted the stack's own cluster and nodes, and has reached its network. No
    /// answer for this moment is ever acted on: it only says what the janitor would remove then.
    AfterRetry,
}

impl<'a> Rules<'a> {
    pub fn new(inventory: &'a Inventory, input: PlanInput<'a>, deletion: &'a Deletion<'a>, moment: Moment) -> Self {
        Self {
            inventory,
            input,
            deletion,
            ownership: Ownership::new(inventory, input, deletion.tree()),
            moment,
            deaths: RefCell::default(),
            answers: Answers::default(),
            nodes_in_use: RefCell::default(),
            batches: RefCell::default(),
        }
    }

    pub fn moment(&self) -> Moment {
        self.moment
    }

    /// Passes unless one of the janitor's own calls for this thing has failed for good. Such a call is not made again
    /// until the job is reopened.
    pub fn has_no_failed_call(&self, id: &str) -> Judged {
        match self.input.memory.failed_call_for(id) {
            Some(it) if it.cause.contains("cannot be assumed") => Err(KeepReason::ServiceRoleGone.into()),
            Some(it) => Err(KeepReason::CallFailed { action: it.action.clone(), code: it.code.clone() }.into()),
            None => Ok(()),
        }
    }

    /// Passes if neither another account nor a stack owns the thing. Only a stack may delete its own resources.
    fn has_no_other_owner(&self, id: &str, tags: &Tags, account: Option<&String>) -> Judged {
        self.in_this_account(account)?;
        let retainer = self.deletion.tree().filter(|tree| tree.retains(id));
        match (retainer, tags.stack()) {
            (Some(tree), _) => Err(KeepReason::StackOwned(tree.root().name.clone()).into()),
            (None, Some(stack)) => Err(self.left_to_stack(stack)),
            (None, None) => Ok(()),
        }
    }

    fn left_to_stack(&self, stack: &StackId) -> Objection {
        match self.is_another_deletion(stack) {
            Ok(true) => WaitReason::OtherDeletion(format!("stack {}", name_of(stack))).into(),
            Ok(false) | Err(_) => KeepReason::StackOwned(name_of(stack).into()).into(),
        }
    }

    /// Whether a stack other than the job's own is being deleted right now, or has an open job that may retry it.
    pub fn is_another_deletion(&self, stack: &StackId) -> Known<bool> {
        let Some(root) = self.inventory.root_of(stack)?.filter(|it| it.is_being_deleted()) else { return Ok(false) };
        let target = Target::Stack { id: root.id.clone() };
        Ok(target != *self.input.target && (root.status == DELETE_IN_PROGRESS || self.inventory.job_of(&target)?.open))
    }

    /// Passes unless another account owns the thing. In a shared VPC other accounts' ENIs and groups can be seen, but
    /// the resources that use them cannot.
    pub fn in_this_account(&self, account: Option<&String>) -> Judged {
        match account.filter(|account| **account != self.inventory.account) {
            Some(account) => Err(KeepReason::OtherAccount(account.clone()).into()),
            None => Ok(()),
        }
    }
}
