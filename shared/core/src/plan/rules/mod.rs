//! The rules of proof. Each returns a [`Removal`], or the first thing that holds it back.

mod balancers;
mod clusters;
mod groups;
mod guardduty;
mod instances;
mod interfaces;
mod roles;

use super::scope::tree::Tree;
use super::scope::{Parent, Scope, root_of};
use super::verdict::{Hold, Judged, stop_if};
use super::{Action, Brief, Proof, Refusal, Removal, Thing};
use crate::inventory::{Inventory, Known};
use crate::model::{Tags, name_of, resource_type};

pub(super) struct Judge<'a> {
    pub inventory: &'a Inventory,
    pub brief: Brief<'a>,
    pub scope: &'a Scope<'a>,
}

/// Something in the way, with the verdict of its row.
pub(super) struct Holder {
    pub thing: Thing,
    pub judged: Judged,
}

impl Holder {
    pub fn held(thing: Thing, why: impl Into<Hold>) -> Self {
        Self { thing, judged: Err(why.into()) }
    }

    pub fn is_kept(&self) -> bool {
        matches!(self.judged, Err(Hold::Keep(_)))
    }
}

impl Judge<'_> {
    /// The one place where a [`Removal`] is made.
    fn approve(&self, id: &str, action: Action, proof: Proof) -> Judged {
        self.not_refused_before(id)?;
        Ok(Removal { action, proof })
    }

    pub fn not_refused_before(&self, id: &str) -> Judged<()> {
        match self.brief.memory.refusal_of(id) {
            Some(it) => Err(Refusal::CallRefused { action: it.action.clone(), code: it.code.clone() }.into()),
            None => Ok(()),
        }
    }

    /// What keeps any EC2 or ELB resource, whoever made it.
    fn unclaimed(&self, id: &str, tags: &Tags, account: Option<&String>) -> Judged<()> {
        stop_if(tags.say_keep(), Refusal::KeepTag)?;
        self.in_this_account(account)?;
        let retainer = self.scope.tree.as_ref().filter(|tree| tree.retains(id)).map(|tree| tree.root().name.as_str());
        match tags.stack().or(retainer) {
            Some(stack) => Err(Refusal::StackOwned(name_of(stack).into()).into()),
            None => Ok(()),
        }
    }

    /// In a shared VPC other accounts' things can be seen, and their owners cannot.
    fn in_this_account(&self, account: Option<&String>) -> Judged<()> {
        match account.filter(|account| **account != self.inventory.account) {
            Some(account) => Err(Refusal::OtherAccount(account.clone()).into()),
            None => Ok(()),
        }
    }

    /// The job's own stack is still to delete it.
    pub fn is_stacks(&self, id: &str) -> bool {
        self.scope.tree.as_ref().is_some_and(|tree| tree.will_delete(id))
    }

    pub fn is_stacks_named(&self, kind: &str, name: &str) -> bool {
        self.scope.tree.as_ref().is_some_and(|tree| tree.will_delete_named(kind, name))
    }

    pub fn vpc_allows(&self, vpc: &str) -> Judged<()> {
        let kept = self.inventory.owners.vpcs.find(vpc)?.is_some_and(|it| it.tags.say_keep());
        stop_if(kept, Refusal::VpcKeepTag(vpc.into()))
    }

    /// What stops every action of this job: a veto on its target, or on the stack that its target belongs to.
    pub fn veto(&self) -> Known<Option<(Thing, Refusal)>> {
        if self.scope.veto.is_some() {
            return Ok(self.scope.veto.clone());
        }
        let (inventory, subjects) = (self.inventory, &self.inventory.subjects);
        let parent = match self.scope.parent {
            Parent::None => None,
            Parent::Stack(stack) => Some(stack),
            Parent::OfCluster(name) => self.stack_of_cluster(name)?,
        };
        let Some(parent) = parent else { return Ok(None) };
        // The parent may be a nested stack that is already deleted, and so no part of its root's tree.
        if let Some(stack) = subjects.stack.get(parent)?.as_ref().filter(|stack| stack.tags.say_keep()) {
            return Ok(Some((Thing::stack(&stack.name), Refusal::KeepTag)));
        }
        match root_of(inventory, parent)? {
            Some(root) => Ok(Tree::read(inventory, root)?.veto(self.brief.settings)),
            None => Ok(None),
        }
    }

    fn stack_of_cluster(&self, name: &str) -> Known<Option<&str>> {
        let subjects = &self.inventory.subjects;
        let Some(stack) = subjects.stack_owning.get(&(resource_type::CLUSTER.into(), name.into()))? else {
            return Ok(None);
        };
        // A stack that stands, around a cluster of this name that lives, is a namesake's.
        let stands =
            subjects.stack_resources.get(stack)?.iter().any(|it| it.id == name && it.remains() && !it.is_begun());
        let namesake = stands && self.inventory.cluster(name)?.is_some_and(|cluster| !cluster.is_ending());
        Ok((!namesake).then_some(stack))
    }
}
