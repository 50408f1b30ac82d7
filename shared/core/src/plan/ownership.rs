//! Whose a thing is: the cluster, the nodegroup and the stack behind it, and what is on record about them.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use itertools::Itertools;

use super::hold::{Judged, stop_if};
use super::input::PlanInput;
use super::reasons::Refusal;
use super::tree::{Tree, resources_of_any};
use crate::Time;
use crate::inventory::{DeletionJob, Inventory, Known};
use crate::makers::{self, Owner};
use crate::model::*;
use crate::target::{TAG_NOTE, Target};

/// A search costs one call for each stack.
const MAX_SEARCHED_STACKS: usize = 300;
/// After this long, another cluster of the same name may have come and gone without a record.
const RECORD_SUFFICES_FOR: TimeDelta = TimeDelta::hours(1);

#[derive(Clone, Copy)]
pub(super) struct Ownership<'a> {
    pub inventory: &'a Inventory,
    pub input: PlanInput<'a>,
    /// The job's own stack, whose resources are known without a look-up.
    pub tree: Option<&'a Tree<'a>>,
}

/// What some record says of a cluster that had a certain name in a certain VPC.
pub(super) struct ClusterRecord<'a> {
    pub had_keep_tag: bool,
    stack: Option<&'a str>,
    created_at: Option<Time>,
    deletion_began: Option<Time>,
}

impl<'a> Ownership<'a> {
    /// The instances that an interface is attached to or names, as far as EC2 still knows them.
    pub fn nodes_of(&self, interface: &Interface) -> Known<Vec<&'a Instance>> {
        let ids = interface.instance().into_iter().chain(makers::nodes_named_by(interface));
        let nodes = ids.map(|id| self.inventory.owners.instances.find(id)).collect_vec();
        nodes.into_iter().filter_map(Result::transpose).collect()
    }

    /// From its own tags, or else from its nodes'.
    pub fn cluster_of(&self, interface: &Interface) -> Known<Owner> {
        match Owner::of(&interface.tags) {
            Owner::Untagged => {
                Ok(self.nodes_of(interface)?.iter().fold(Owner::Untagged, |owner, it| owner.and(Owner::of(&it.tags))))
            }
            owner => Ok(owner),
        }
    }

    /// With no VPC, the cluster of this name wherever it lives.
    pub fn living(&self, name: &str, vpc: Option<&str>) -> Known<Option<&'a Cluster>> {
        Ok(self.inventory.cluster(name)?.filter(|it| vpc.is_none_or(|vpc| it.may_live_in(vpc))))
    }

    /// All that any job has noted. A name can be used again, and its things' tags cannot tell which cluster made them.
    pub fn records(&self, name: &str, vpc: Option<&str>) -> Known<Vec<ClusterRecord<'a>>> {
        let (memory, is_there) = (self.input.memory, |its: &str| vpc.is_none_or(|vpc| vpc == its));
        let stored = vpc.map(|vpc| self.inventory.owners.deletions.get(vpc)).transpose()?.into_iter().flatten();
        // A tag that was noted before the deletion began may have been lifted since. The cluster itself then tells.
        let living = self.living(name, vpc)?;
        let is_outdated = |job: &DeletionJob| {
            living.is_some_and(|it| !is_another_incarnation(it.created_at, job.deletion.created_at))
                && job.key.member.ends_with(TAG_NOTE)
        };
        let stored = stored.filter(|job| !is_outdated(job)).map(|job| (&job.deletion, job.called_at));
        let own = match self.input.target {
            Target::DeletedCluster(deletion) => Some((deletion, None)),
            _ => None,
        };
        let called = stored.chain(own).filter(|(it, _)| it.name == name && is_there(&it.vpc));
        let called = called.map(|(it, deletion_began)| ClusterRecord {
            had_keep_tag: it.keep,
            stack: it.stack.as_deref(),
            created_at: it.created_at,
            deletion_began,
        });
        let seen = memory.sightings.iter().filter(|it| it.name == name && is_there(&it.vpc)).map(|it| ClusterRecord {
            had_keep_tag: it.keep,
            stack: it.stack.as_deref(),
            created_at: it.created_at,
            deletion_began: it.ending_at,
        });
        let mut records = called.chain(seen).collect_vec();
        if memory.cluster_said_keep && self.input.target.cluster() == Some(name) {
            records.push(ClusterRecord { had_keep_tag: true, stack: None, created_at: None, deletion_began: None });
        }
        Ok(records)
    }

    /// When the last cluster of this name in this VPC began to be deleted, if anything shows that.
    pub fn deletion_began(&self, name: &str, vpc: &str) -> Judged<Option<Time>> {
        if let Some(time) = self.records(name, Some(vpc))?.iter().filter_map(|it| it.deletion_began).max() {
            return Ok(Some(time));
        }
        let mut latest = None;
        for stack in self.stacks_of_cluster(name, Some(vpc))? {
            let own = resources_of_any(self.inventory, stack)?.iter().filter(|it| it.is_cluster() && it.id == name);
            latest = own.filter(|it| it.status == DELETE_COMPLETE).map(|it| it.changed_at).fold(latest, Option::max);
        }
        Ok(latest)
    }

    /// The stacks that made a cluster of this name there. CDK's cluster has no tag to say so, and is searched for.
    pub fn stacks_of_cluster(&self, name: &str, vpc: Option<&str>) -> Judged<BTreeSet<&'a str>> {
        if !is_cluster_name(name) {
            return Ok(BTreeSet::new());
        }
        let (living, records) = (self.living(name, vpc), self.records(name, vpc));
        let (living, records) = (living?, records?);
        let known = records.iter().map(|it| (it.created_at, it.stack));
        let known = known.chain(living.map(|it| (it.created_at, it.tags.stack()))).collect_vec();
        let mut stacks: BTreeSet<&str> = known.iter().filter_map(|(_, stack)| *stack).collect();
        let has_stack = |born| known.iter().any(|(it, stack)| stack.is_some() && !is_another_incarnation(*it, born));
        let own = self.tree.into_iter().flat_map(Tree::members).filter(|(_, it)| it.is_cluster() && it.id == name);
        let own = own.map(|(stack, _)| stack.id.as_str()).collect_vec();
        let is_recent = |time: Time| self.inventory.read_at < time + RECORD_SUFFICES_FOR;
        let knows_the_last =
            living.is_some() || !own.is_empty() || records.iter().filter_map(|it| it.deletion_began).any(is_recent);
        if known.is_empty() || !knows_the_last || !known.iter().all(|(born, _)| has_stack(*born)) {
            let elsewhere = self.inventory.cluster(name)?.filter(|_| living.is_none());
            let is_namesakes = |stack: &str, it: &StackResource| elsewhere.is_some_and(|other| made(stack, it, other));
            let is_wanted = |stack: &str, it: &StackResource| it.is_cluster() && !is_namesakes(stack, it);
            stacks.extend(self.stacks_with(name, is_wanted, living)?);
        }
        stacks.extend(own);
        Ok(stacks)
    }

    /// Whether one of [`Self::stacks_of_cluster`] made this living cluster, and not an earlier one of its name.
    pub fn is_own_stack(&self, stack: &str, cluster: &Cluster) -> Known<bool> {
        let Some(tagged) = cluster.tags.stack() else {
            let mut resources = resources_of_any(self.inventory, stack)?.iter();
            return Ok(resources.any(|it| it.is_cluster() && it.id == cluster.name && !is_older(it, cluster)));
        };
        Ok(tagged == stack)
    }

    /// The stacks that have a wanted resource of this name.
    ///
    /// CloudFormation finds a name's stack whatever the type, and gives one answer, which may be a namesake's stack or
    /// one whose resource is long gone. Unless it is seen to have made the `living` cluster, the others are searched.
    pub fn stacks_with(
        &self,
        name: &str,
        is_wanted: impl Fn(&str, &StackResource) -> bool,
        living: Option<&Cluster>,
    ) -> Judged<Vec<&'a str>> {
        let (inventory, subjects) = (self.inventory, &self.inventory.subjects);
        let find = |stack: &str| -> Known<_> {
            Ok(resources_of_any(inventory, stack)?.iter().find(|it| it.id == name && is_wanted(stack, it)))
        };
        let Some(answer) = subjects.stack_listing.get(&(inventory.region.clone(), name.into()))? else {
            return Ok(Vec::new());
        };
        let found = find(answer)?;
        if found.zip(living).is_some_and(|(it, cluster)| !it.has_failed() && made(answer, it, cluster)) {
            return Ok(vec![answer]);
        }
        let mut others = subjects.stack_summaries.get(&())?.iter().filter(|it| it.id != *answer).collect_vec();
        // Only a stack that has changed since then can have made the name's next bearer.
        let since = found.and_then(|it| it.changed_at);
        others.retain(|it| it.changed_at.is_none_or(|time| Some(time) >= since));
        if others.len() > MAX_SEARCHED_STACKS {
            others.retain(|it| it.status != DELETE_COMPLETE);
        }
        stop_if(others.len() > MAX_SEARCHED_STACKS, Refusal::StackUnknown(name.into()))?;
        let searched = others.iter().map(|it| Ok(find(&it.id)?.map(|_| it.id.as_str()))).collect_vec();
        let searched = searched.into_iter().filter_map(Known::transpose).collect::<Known<Vec<_>>>()?;
        Ok(found.map(|_| answer.as_str()).into_iter().chain(searched).collect())
    }

    /// The stack of a resource that has no tag to say so, and an id that nothing else can have.
    pub fn stack_of(&self, kind: &str, id: &str) -> Known<Option<&'a str>> {
        match self.tree.into_iter().flat_map(Tree::members).find(|(_, it)| it.kind == kind && it.id == id) {
            Some((stack, _)) => Ok(Some(&stack.id)),
            None => Ok(self.inventory.subjects.stack_owning.get(&(kind.into(), id.into()))?.as_deref()),
        }
    }

    pub fn stack_of_nodegroup(&self, id: &NodegroupId) -> Known<Option<&'a str>> {
        match self.inventory.subjects.nodegroup.get(id)?.as_ref().and_then(|it| it.tags.stack()) {
            Some(stack) => Ok(Some(stack)),
            None => self.stack_of(resource_type::NODEGROUP, &id.to_string()),
        }
    }

    /// The nodegroup whose remote access group this is.
    pub fn nodegroup_of(&self, group: &Group) -> Known<Option<&'a Nodegroup>> {
        let inventory = self.inventory;
        let is_its = |it: &&Nodegroup| it.remote_access_group.as_ref() == Some(&group.id);
        let already_read = inventory.subjects.nodegroup.answers().flatten().find(is_its);
        if already_read.is_some() || !makers::is_remote_access_group(group) {
            return Ok(already_read);
        }
        for name in inventory.owners.cluster_names.get(&())? {
            if inventory.cluster_in(name, &group.vpc)?.is_some() {
                // Reading them is enough: the next pass finds the right one among those already read.
                self.nodegroups_of(name)?;
            }
        }
        Ok(None)
    }

    /// Where something global, such as a role, may be in use.
    pub fn covered_regions(&self) -> Known<BTreeSet<&'a String>> {
        let mut regions: BTreeSet<&String> = self.input.settings.regions.iter().collect();
        if regions.is_empty() {
            regions.extend(self.inventory.subjects.enabled_regions.get(&())?);
        }
        regions.insert(&self.inventory.region);
        Ok(regions)
    }

    pub fn nodegroups_of(&self, cluster: &str) -> Known<Vec<&'a Nodegroup>> {
        let ids = self.inventory.owners.nodegroup_names.get(cluster)?.iter();
        let ids = ids.map(|name| NodegroupId { cluster: cluster.into(), name: name.clone() });
        let found = ids.map(|id| self.inventory.subjects.nodegroup.get(&id).map(Option::as_ref)).collect_vec();
        found.into_iter().filter_map(Known::transpose).collect()
    }
}

/// Whether this resource of this stack stands for this living cluster.
fn made(stack: &str, resource: &StackResource, cluster: &Cluster) -> bool {
    let by_time = || {
        let are_dated = cluster.created_at.and(resource.changed_at).is_some();
        resource.kind != resource_type::CLUSTER && are_dated && !is_older(resource, cluster)
    };
    resource.remains() && cluster.tags.stack().map_or_else(by_time, |own| own == stack)
}

/// Whether CloudFormation last touched the resource before the cluster was made. The two clocks may differ a little.
fn is_older(resource: &StackResource, cluster: &Cluster) -> bool {
    resource.changed_at.zip(cluster.created_at).is_some_and(|(changed, born)| changed + TimeDelta::minutes(1) < born)
}
