//! Security groups (row 4) and the rules that name them (row 5).

use super::{Holder, Judge};
use crate::inventory::Known;
use crate::makers::{self, GroupMaker, Owner};
use crate::model::{Group, NodegroupId, Rule, resource_type};
use crate::plan::verdict::{Judged, all, stop_if};
use crate::plan::{Action, Pending, Proof, Refusal, Thing};

impl<'a> Judge<'a> {
    /// `None` if the group goes with the VPC, with the job's own stack, or with that stack's cluster or nodegroup.
    pub fn group(&self, group: &Group) -> Option<Holder> {
        let thing = Thing::group(group);
        match self.goes_with_stack(group) {
            Ok(true) => None,
            Ok(false) => Some(Holder { thing, judged: self.delete_group(group) }),
            Err(unknown) => Some(Holder::held(thing, unknown)),
        }
    }

    fn goes_with_stack(&self, group: &Group) -> Known<bool> {
        if group.name == "default" || self.is_stacks(&group.id) {
            return Ok(true);
        }
        if let Some(name) =
            makers::eks_cluster_of(group).filter(|name| self.is_stacks_named(resource_type::CLUSTER, name))
        {
            return Ok(self.inventory.cluster(name)?.is_some_and(|it| it.may_live_in(&group.vpc) && !it.is_ending()));
        }
        let resources = self.scope.tree.iter().flat_map(|tree| tree.remaining(resource_type::NODEGROUP));
        for id in resources.filter_map(|resource| NodegroupId::parse(&resource.id)) {
            if self
                .inventory
                .subjects
                .nodegroup
                .get(&id)?
                .as_ref()
                .is_some_and(|it| it.remote_access_group.as_ref() == Some(&group.id))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn delete_group(&self, group: &Group) -> Judged {
        let proof = match makers::of_group(group) {
            GroupMaker::GuardDuty => self.guardduty_may_go(&group.id, &group.vpc, &group.tags)?,
            GroupMaker::Eks | GroupMaker::Controller(_) | GroupMaker::Unknown => self.is_dead_clusters(group)?,
        };
        let rules = self.rules_naming(group)?.into_iter().filter_map(|(rule, holder)| self.rule(rule, holder, group));
        let emptiness = self.is_unused(group);
        // A rule that is to be revoked holds nothing back: one plan revokes before it deletes.
        let kept_rules = rules.map(|rule| stop_if(rule.is_kept(), Refusal::HeldBy(rule.thing.id)));
        all([emptiness].into_iter().chain(kept_rules))?;
        self.approve(&group.id, Action::DeleteGroup { id: group.id.clone() }, proof)
    }

    /// Row 4, but for the group's members.
    pub fn is_dead_clusters(&self, group: &Group) -> Judged<Proof> {
        self.unclaimed(&group.id, &group.tags, group.account.as_ref())?;
        let from_kubernetes = matches!(makers::of_group(group), GroupMaker::Eks | GroupMaker::Controller(_));
        stop_if(!from_kubernetes || group.name == "default", Refusal::NotFromKubernetes)?;
        self.not_refused_before(&group.id)?;
        self.owner_is_dead(&group.vpc, &Owner::of(&group.tags))
    }

    fn is_unused(&self, group: &Group) -> Judged<()> {
        let members = self.members(group)?.into_iter().map(|interface| match self.holder_behind(interface) {
            Some(holder) if !holder.is_kept() => Err(Pending::AfterHolders.into()),
            Some(holder) => Err(Refusal::HeldBy(holder.thing.short_id().into()).into()),
            None => Err(Refusal::HeldBy(interface.id.clone()).into()),
        });
        all(members)?;
        // A balancer that is still being built has its groups before it has an interface.
        if matches!(makers::of_group(group), GroupMaker::Controller(_)) {
            self.balancers_are_gone(
                self.balancers_in(&group.vpc)?.filter(|balancer| balancer.groups.contains(&group.id)),
            )?;
        }
        Ok(())
    }

    /// Each with the group that holds it. A group's own rules do not hold it, nor do those of a peered VPC.
    pub fn rules_naming(&self, group: &Group) -> Known<Vec<(&'a Rule, &'a Group)>> {
        let candidates = &self.inventory.candidates;
        let others = candidates
            .groups_in
            .get(&group.vpc)?
            .iter()
            .filter(|it| it.id != group.id && it.names_groups.contains(&group.id));
        let listings: Vec<_> = others.map(|holder| (candidates.rules_in.get(&holder.id), holder)).collect();
        let mut found = Vec::new();
        for (rules, holder) in listings {
            found.extend(rules?.iter().filter(|rule| rule.peer.as_ref() == Some(&group.id)).map(|rule| (rule, holder)));
        }
        Ok(found)
    }

    /// `None` if the rule, or what fills the group that it names, goes with the job's own stack.
    pub fn rule(&self, rule: &Rule, holder: &Group, named: &Group) -> Option<Holder> {
        let is_filled_by_stack =
            |members: Vec<_>| !members.is_empty() && members.into_iter().all(|it| self.holder_behind(it).is_none());
        let is_doomed = self.scope.dooms_group(&named.id);
        if self.is_stacks(&rule.id) || (is_doomed && self.members(named).is_ok_and(is_filled_by_stack)) {
            return None;
        }
        let cluster = Thing::group(named).cluster.filter(|_| !is_doomed);
        Some(Holder { thing: Thing { cluster, ..Thing::rule(rule, holder) }, judged: self.revoke(rule, holder, named) })
    }

    /// Row 5.
    fn revoke(&self, rule: &Rule, holder: &Group, named: &Group) -> Judged {
        stop_if(rule.tags.say_keep() || holder.tags.say_keep(), Refusal::KeepTag)?;
        self.in_this_account(holder.account.as_ref())?;
        if !self.scope.dooms_group(&named.id) {
            stop_if(
                !matches!(makers::of_group(named), GroupMaker::Eks | GroupMaker::Controller(_)),
                Refusal::GroupNotDoomed,
            )?;
            self.is_dead_clusters(named)?;
        }
        self.is_unused(named)?;
        self.approve(&rule.id, Action::RevokeRule(rule.clone()), Proof::NamesEmptyGroup(named.id.clone()))
    }
}
