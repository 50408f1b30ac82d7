//! Finds the stacks that made a cluster or an instance profile.
//!
//! CloudFormation can be searched only by the resource's name, and names are used again. It ignores the resource's type
//! and gives a single stack, which may have made another resource of that name, or one that is long gone. Unless that
//! stack can be shown to be the right one, the other stacks are searched too.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use itertools::Itertools;

use super::life::Clusters;
use crate::Time;
use crate::inventory::{Known, Unknown};
use crate::model::ClusterRecord;
use crate::model::*;
use crate::recognise;
use crate::tree::{Tree, resources_of_any};

/// A search costs one call for each stack, so the number is limited.
const MAX_SEARCHED_STACKS: usize = 300;
/// A record of a cluster's deletion is trusted to be the latest for this long. After that, another cluster of the same
/// name may have come and gone without a record.
const RECORD_SUFFICES_FOR: TimeDelta = TimeDelta::hours(1);
/// CloudFormation lists a stack with the time at which its last operation began. The operation may create or delete a
/// cluster up to this much later.
const LONGEST_STACK_OPERATION: TimeDelta = TimeDelta::hours(36);
/// The most by which the clocks of two AWS services are assumed to differ.
const CLOCKS_DIFFER_BY: TimeDelta = TimeDelta::minutes(1);

impl<'a> Clusters<'a> {
    /// When the last cluster of this name in this VPC began to be deleted, if anything shows that.
    pub fn deletion_began(&self, name: &ClusterName, vpc: &VpcId) -> Known<Option<Time>> {
        match self.last_record(name, vpc)? {
            Some(ClusterRecord { ending_at: Some(time), .. }) => return Ok(Some(time)),
            None if !self.records(name, Some(vpc))?.is_empty() => return Ok(None),
            _ => {}
        }
        let mut latest = None;
        for stack in self.stacks(name, Some(vpc))? {
            let own = resources_of_any(self.inventory, &stack)?.iter().filter(|it| it.is_cluster() && it.id == name);
            latest = own.filter(|it| it.status == DELETE_COMPLETE).map(|it| it.changed_at).fold(latest, Option::max);
        }
        Ok(latest)
    }

    /// The stacks that made a cluster of this name in this VPC. CDK's cluster has no stack tag, so its stack is
    /// searched for.
    pub fn stacks(&self, name: &ClusterName, vpc: Option<&VpcId>) -> Known<BTreeSet<StackIdBuf>> {
        self.stacks_of_all_with_name(name, vpc, None)
    }

    /// The root stacks that are deleted together with a cluster and still exist: the cluster's own first, then those of
    /// its nodegroups.
    pub fn roots_that_go_with(&self, name: &ClusterName, vpc: Option<&VpcId>) -> Known<Vec<&'a Stack>> {
        let inventory = self.inventory;
        let living = self.living(name, vpc)?;
        let (own, all) = (
            self.stacks(name, vpc.or(living.and_then(|it| it.vpc.as_deref()))),
            inventory.subjects.all_stacks.get(&()),
        );
        let mut ids = Vec::new();
        for stack in own? {
            if living.map_or(Ok(true), |cluster| self.is_own_stack(&stack, cluster))? {
                ids.push(stack);
            }
        }
        // eksctl also tags the stack of each service account and add-on with the cluster's name. Those are left out,
        // because they never stop a deletion.
        let is_eksctls = |stack: &&Stack| {
            recognise::eksctl_cluster(&stack.tags) == Some(name)
                && (recognise::is_eksctl_nodegroup(&stack.tags) || stack.name == format!("eksctl-{name}-cluster"))
        };
        ids.extend(all?.iter().filter(is_eksctls).map(|it| it.id.clone()));
        let roots = ids.iter().map(|id| inventory.root_of(id)).collect_vec().into_iter().collect::<Known<Vec<_>>>()?;
        Ok(roots.into_iter().flatten().filter(|it| it.status != DELETE_COMPLETE).unique_by(|it| &it.id).collect())
    }

    /// When the first cluster of this name that is known to have lived in this VPC was created.
    pub fn first_created(&self, name: &ClusterName, vpc: &VpcId) -> Known<Option<Time>> {
        let recorded = self.records(name, Some(vpc))?.into_iter().filter_map(|it| it.created_at);
        Ok(recorded.chain(self.living(name, Some(vpc))?.and_then(|it| it.created_at)).min())
    }

    /// The stacks of a cluster that is not on record. A thing that is older than every known cluster of its name shows
    /// that there was such an earlier cluster.
    pub fn stacks_of_earlier_cluster(
        &self,
        name: &ClusterName,
        vpc: &VpcId,
        thing_made_at: Time,
    ) -> Known<BTreeSet<StackIdBuf>> {
        if self.first_created(name, vpc)?.is_none_or(|first| first <= thing_made_at + CLOCKS_DIFFER_BY) {
            return Ok(BTreeSet::new());
        }
        Ok(&self.stacks_of_all_with_name(name, Some(vpc), Some(thing_made_at))? - &self.stacks(name, Some(vpc))?)
    }

    /// `unrecorded_at` is a time at which a further cluster of this name, of which there is no record, lived in the
    /// VPC.
    fn stacks_of_all_with_name(
        &self,
        name: &ClusterName,
        vpc: Option<&VpcId>,
        unrecorded_at: Option<Time>,
    ) -> Known<BTreeSet<StackIdBuf>> {
        if !is_cluster_name(name) {
            return Ok(BTreeSet::new());
        }
        let (living, records) = (self.living(name, vpc), self.records(name, vpc));
        let (living, mut known) = (living?, records?);
        // A record with no times does not help to narrow the search, so it is dropped.
        known.retain(|it| it.created_at.or(it.ending_at).is_some());
        known.extend(living.map(|cluster| ClusterRecord {
            stack: cluster.tags.stack().map(StackId::to_owned),
            created_at: cluster.created_at,
            ..ClusterRecord::default()
        }));
        known.extend(unrecorded_at.map(|time| ClusterRecord { created_at: Some(time), ..ClusterRecord::default() }));
        let own = self.tree.into_iter().flat_map(Tree::members).filter(|(_, it)| it.is_cluster() && it.id == name);
        let own = own.map(|(stack, _)| &*stack.id).collect_vec();
        let is_recent = |time: Time| self.inventory.read_at < time + RECORD_SUFFICES_FOR;
        let knows_the_last =
            living.is_some() || !own.is_empty() || known.iter().filter_map(|it| it.ending_at).any(is_recent);
        let mut stacks: BTreeSet<&StackId> = known.iter().filter_map(|it| it.stack.as_deref()).chain(own).collect();
        if known.is_empty() || !knows_the_last || without_stack(&known).next().is_some() {
            let found = self.search_for_cluster(name, vpc, &known, &stacks)?;
            stacks.extend(found);
        }
        Ok(stacks.into_iter().map(StackId::to_owned).collect())
    }

    /// Whether one of [`Self::stacks`] made this living cluster, and not an earlier cluster of the same name.
    pub fn is_own_stack(&self, stack: &StackId, cluster: &Cluster) -> Known<bool> {
        let Some(tagged) = cluster.tags.stack() else {
            let mut resources = resources_of_any(self.inventory, stack)?.iter();
            return Ok(resources.any(|it| it.is_cluster() && it.id == cluster.name && !is_older(it, cluster)));
        };
        Ok(tagged == stack)
    }

    pub fn stacks_of_profile(&self, name: &str) -> Known<Vec<&'a StackId>> {
        let Some(first_found) = self.first_stack_with(name)? else { return Ok(Vec::new()) };
        let is_match = |_: &StackId, it: &StackResource| it.kind == resource_type::PROFILE && it.id == name;
        // A name that CloudFormation generated ends in random letters, so no other stack can have used it.
        let is_generated =
            |it: &StackResource| name.starts_with(&format!("{}-{}-", name_of(first_found), it.logical_id));
        if self.find_in(first_found, is_match)?.is_some_and(is_generated) {
            return Ok(vec![first_found]);
        }
        self.search(name, first_found, |_| true, is_match)
    }

    /// `certain` are the stacks that are already known to have made a cluster of this name in this VPC.
    fn search_for_cluster(
        &self,
        name: &ClusterName,
        vpc: Option<&VpcId>,
        known: &[ClusterRecord],
        certain: &BTreeSet<&StackId>,
    ) -> Known<Vec<&'a StackId>> {
        let Some(first_found) = self.first_stack_with(name)? else { return Ok(Vec::new()) };
        let living = self.living(name, vpc)?;
        let elsewhere = self.inventory.cluster(name)?.filter(|_| living.is_none());
        let is_match = |stack: &StackId, it: &StackResource| {
            it.is_cluster() && it.id == name && !elsewhere.is_some_and(|other| made(stack, it, other))
        };
        let found = self.find_in(first_found, is_match)?;
        let is_the_only_one =
            |cluster: &&Cluster| !without_stack(known).any(|it| is_recreated(it.created_at, cluster.created_at));
        let only_one = living.filter(is_the_only_one);
        if found.zip(only_one).is_some_and(|(it, cluster)| !it.has_failed() && made(first_found, it, cluster)) {
            return Ok(vec![first_found]);
        }
        let stacks_in_vpc = self.stacks_with_a_group(name, vpc.or(living.and_then(|it| it.vpc.as_deref())))?;
        let mut last_here = None;
        for stack in certain.iter().copied().chain(stacks_in_vpc.contains(first_found).then_some(first_found)) {
            last_here = last_here.max(self.find_in(stack, is_match)?.and_then(|it| it.changed_at));
        }
        // A cluster takes over what an earlier cluster of the same name left in its VPC. So the search need not go back
        // further than the last cluster that is known to have lived here. If that time is not known, no stack is left
        // out.
        let of_records = without_stack(known).map(|record| {
            let ended = record.ending_at.filter(|_| last_here.is_some());
            ended.or(record.created_at).map(|time| time - LONGEST_STACK_OPERATION)
        });
        let since = of_records.chain(last_here.map(Some)).min().flatten();
        let may_match =
            |it: &StackSummary| stacks_in_vpc.contains(&*it.id) || it.changed_at.is_none_or(|time| Some(time) >= since);
        self.search(name, first_found, may_match, is_match)
    }

    /// The stacks that have a security group in the VPC. A stack that makes a cluster also makes a group for its
    /// control plane, so these are likely candidates. Groups that eksctl tagged for another cluster are left out.
    fn stacks_with_a_group(&self, cluster: &ClusterName, vpc: Option<&VpcId>) -> Known<BTreeSet<&'a StackId>> {
        let groups = vpc.map(|vpc| self.inventory.candidates.groups_in.get(vpc)).transpose()?.into_iter().flatten();
        let groups = groups.filter(|it| recognise::eksctl_cluster(&it.tags).is_none_or(|its| its == cluster));
        Ok(groups.filter_map(|it| it.tags.stack()).collect())
    }

    fn first_stack_with(&self, name: &str) -> Known<Option<&'a StackId>> {
        let inventory = self.inventory;
        Ok(inventory.subjects.stack_listing.get(&(inventory.region.clone(), name.into()))?.as_deref())
    }

    fn find_in(
        &self,
        stack: &StackId,
        is_match: impl Fn(&StackId, &StackResource) -> bool,
    ) -> Known<Option<&'a StackResource>> {
        Ok(resources_of_any(self.inventory, stack)?.iter().find(|it| is_match(stack, it)))
    }

    fn search(
        &self,
        name: &str,
        first_found: &'a StackId,
        may_match: impl Fn(&StackSummary) -> bool,
        is_match: impl Fn(&StackId, &StackResource) -> bool,
    ) -> Known<Vec<&'a StackId>> {
        let others = self.inventory.subjects.stack_summaries.get(&())?.iter();
        let others = others.filter(|it| it.id != first_found && may_match(it)).map(|it| &*it.id).collect_vec();
        if others.len() > MAX_SEARCHED_STACKS {
            return Err(Unknown::TooManyStacks(name.into()));
        }
        let stacks = [first_found].into_iter().chain(others);
        let searched = stacks.map(|stack| Ok(self.find_in(stack, &is_match)?.map(|_| stack))).collect_vec();
        searched.into_iter().filter_map(Known::transpose).collect()
    }
}

/// The records of those clusters for which no record names a stack.
fn without_stack(known: &[ClusterRecord]) -> impl Iterator<Item = &ClusterRecord> {
    let has_stack = |created_at| known.iter().any(|it| it.stack.is_some() && !is_recreated(it.created_at, created_at));
    known.iter().filter(move |it| !has_stack(it.created_at))
}

/// Whether this stack's resource is the one that created this living cluster.
fn made(stack: &StackId, resource: &StackResource, cluster: &Cluster) -> bool {
    let by_time = || {
        let are_dated = cluster.created_at.and(resource.changed_at).is_some();
        resource.kind != resource_type::CLUSTER && are_dated && !is_older(resource, cluster)
    };
    resource.remains() && cluster.tags.stack().map_or_else(by_time, |own| own == stack)
}

/// Whether CloudFormation last touched the resource before the cluster was made.
fn is_older(resource: &StackResource, cluster: &Cluster) -> bool {
    resource
        .changed_at
        .zip(cluster.created_at)
        .is_some_and(|(changed, created_at)| changed + CLOCKS_DIFFER_BY < created_at)
}
