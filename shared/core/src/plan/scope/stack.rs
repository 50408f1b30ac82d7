//! The scope of a stack's job: each resource that CloudFormation has begun on or failed on.

use chrono::TimeDelta;
use itertools::Itertools;

use super::{Scope, Subject, group_subject, subnet_subject, unless_kept};
use crate::inventory::{Inventory, Known};
use crate::model::resource_type::*;
use crate::model::*;
use crate::plan::input::{DeletionOwner, Phase, PlanInput};
use crate::plan::intent::{DeletionEvidence, Intent};
use crate::plan::objection::Objection;
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::plan::thing::Thing;
use crate::tree::Tree;
use crate::watch::Probe;

/// For this long after a retry, a status that still says "failed" is taken for a stale read.
pub(super) const RETRY_SHOWS_WITHIN: TimeDelta = TimeDelta::seconds(30);

impl<'a> Scope<'a> {
    pub(super) fn add_stack(&mut self, inventory: &'a Inventory, input: PlanInput<'a>, id: &str) -> Known<()> {
        let stack = match inventory.subjects.stack.get(id)? {
            Some(stack) if stack.status != DELETE_COMPLETE => stack,
            _ => {
                self.phase = Phase::Finished;
                return Ok(());
            }
        };
        if stack.root.is_some() || stack.id != id {
            self.phase = Phase::NoDeletion(format!("{id} is not the id of a root stack"));
            return Ok(());
        }
        // A person may ask what stopped a rollback. Nothing in it is doomed, and it is never deleted.
        let is_explained = stack.status == ROLLBACK_FAILED && input.intent.is_operators();
        if !stack.is_being_deleted() && !is_explained {
            self.phase = Phase::NoDeletion(format!("stack {} is {}: nobody is deleting it", stack.name, stack.status));
            return Ok(());
        }
        let tree = Tree::read(inventory, stack)?;
        self.doom = if is_explained { DeletionEvidence::None } else { DeletionEvidence::Certain };
        if stack.status == DELETE_IN_PROGRESS {
            self.phase = Phase::Running;
            self.watch_progress(inventory, &tree);
        } else if tree.lags_behind_failure() {
            // The reason that the listing does not show yet may be a veto.
            self.phase = Phase::Running;
            self.watch.look_no_later_than(inventory.read_at + TimeDelta::seconds(20));
        } else if !self.awaits_own_retry(inventory, input)
            && failed_only_otherwise(&tree)
            // Karpenter's and the add-ons' stacks fail on their policies, and hold nothing of EKS's.
            && !tree.resources().any(|it| it.kind == MANAGED_POLICY && it.has_failed())
            && !tree.has_tie_to_eks(inventory)?
        {
            self.phase = Phase::Foreign;
        }
        for (stack, resource) in tree.members().filter(|(_, it)| it.is_begun() && it.is_understood()) {
            if let Err(unknown) = self.add_resource(inventory, &tree, stack, resource) {
                self.add_for(resource, held(stack, resource, unknown));
            }
        }
        self.put_narrowest_first();
        for vpc in tree.remaining(VPC).filter(|it| !it.is_begun()) {
            if self.dooms_network(&vpc.id) {
                self.add_for(vpc, Subject::NextVpc(&vpc.id));
            }
        }
        self.add_parties(&tree);
        self.tree = Some(tree);
        Ok(())
    }

    /// The stack, and each of its clusters in each VPC that it shows.
    fn add_parties(&mut self, tree: &Tree<'a>) {
        let of_roots = self.subjects().filter_map(Subject::vpc);
        let own = tree.resources().filter(|it| it.kind == VPC && is_id("vpc", &it.id)).map(|it| it.id.as_str());
        let vpcs = of_roots.chain(own).unique().map(Some).pad_using(1, |_| None).collect_vec();
        let clusters =
            itertools::iproduct!(tree.clusters(), vpcs).map(|(name, vpc)| DeletionOwner::Cluster { name, vpc });
        self.on_behalf_of = [DeletionOwner::Stack(&tree.root().id)].into_iter().chain(clusters).collect();
    }

    pub(super) fn awaits_own_retry(&mut self, inventory: &Inventory, input: PlanInput<'_>) -> bool {
        let shown_by =
            input.memory.retried_at.map(|time| time + RETRY_SHOWS_WITHIN).filter(|time| inventory.read_at < *time);
        if let Some(time) = shown_by {
            self.phase = Phase::Running;
            self.watch.look_no_later_than(time);
        }
        shown_by.is_some()
    }

    fn watch_progress(&mut self, inventory: &Inventory, tree: &Tree<'_>) {
        for (stack, resources) in &tree.stacks {
            if resources.iter().any(|it| it.status == DELETE_IN_PROGRESS && it.kind != STACK) {
                self.watch.still.add(Probe::Resources { stack: stack.id.clone(), busy: Probe::busy(resources) });
            }
        }
        if self.watch.still.0.is_empty() {
            self.watch.still.add(Probe::Stack { id: tree.root().id.clone(), status: DELETE_IN_PROGRESS.into() });
        }
        // With no trail, only this job can see a keep tag before it goes with the cluster.
        for resource in tree.resources().filter(|it| it.is_cluster() && it.remains()) {
            if let Ok(Some(cluster)) = inventory.cluster(&resource.id)
                && !cluster.vpc.iter().any(|vpc| {
                    inventory.records.clusters_in.get(vpc).is_ok_and(|it| it.open_job_of(&cluster.name).is_some())
                })
            {
                self.watch.still.add(Probe::Cluster { name: cluster.name.clone(), status: cluster.status.clone() });
            }
        }
    }

    fn add_for(&mut self, resource: &'a StackResource, subject: Subject<'a>) {
        self.add_root(&resource.logical_id, &resource.id, &resource.id, subject);
    }

    /// Adds nothing for a resource that is already gone.
    fn add_resource(
        &mut self,
        inventory: &'a Inventory,
        tree: &Tree<'a>,
        stack: &Stack,
        resource: &'a StackResource,
    ) -> Known<()> {
        let (id, subjects) = (resource.id.as_str(), &inventory.subjects);
        let subject = match resource.kind.as_str() {
            GROUP if is_id("sg", id) => subjects.groups.find(id)?.map(group_subject),
            SUBNET if is_id("subnet", id) => subjects.subnets.find(id)?.map(subnet_subject),
            VPC if is_id("vpc", id) => Some(Subject::Vpc(id)),
            ATTACHMENT => Some(
                tree.attached_vpc(id).map_or_else(|| held(stack, resource, KeepReason::UnknownId), Subject::Attachment),
            ),
            NODEGROUP => match NodegroupId::parse(id) {
                Some(nodegroup) => return self.add_stacks_nodegroup(inventory, resource, &nodegroup),
                None => Some(held(stack, resource, KeepReason::UnknownId)),
            },
            // These fail at once if they fail at all, or wait only for what is a root already.
            GATEWAY | RANGE | CLUSTER | CDK_CLUSTER | ROLE if !resource.has_failed() => None,
            GATEWAY if is_id("igw", id) => subjects.gateways.find(id)?.map(Subject::Gateway),
            RANGE => Some(match id.split('|').find(|part| is_id("vpc-cidr-assoc", part)) {
                Some(association) => Subject::Range(association),
                None => held(stack, resource, KeepReason::UnknownId),
            }),
            CLUSTER | CDK_CLUSTER if is_cluster_name(id) => Some(Subject::Cluster(id)),
            ROLE if !id.is_empty() => Some(Subject::Role(resource)),
            // What holds a subnet's range holds the subnet, which comes next.
            STACK | SUBNET_RANGE => None,
            _ => Some(held(stack, resource, KeepReason::UnknownId)),
        };
        subject.into_iter().for_each(|subject| self.add_for(resource, subject));
        Ok(())
    }

    fn add_stacks_nodegroup(
        &mut self,
        inventory: &'a Inventory,
        resource: &'a StackResource,
        id: &NodegroupId,
    ) -> Known<()> {
        let Some(nodegroup) = inventory.subjects.nodegroup.get(id)? else { return Ok(()) };
        if resource.has_failed() && matches!(nodegroup.status.as_str(), "DELETING" | "UPDATING" | "CREATING") {
            let busy = WaitReason::NodegroupBusy { id: id.clone(), status: nodegroup.status.clone() };
            self.add_for(resource, Subject::Settled(Box::new(Thing::nodegroup(id)), busy.into()));
        }
        self.add_remote_access_group(inventory, nodegroup, &resource.logical_id, &resource.id)
    }

    /// EKS makes this group and deletes it with the nodegroup, so it is in no stack.
    pub(super) fn add_remote_access_group(
        &mut self,
        inventory: &'a Inventory,
        nodegroup: &'a Nodegroup,
        label: &str,
        resource: &'a str,
    ) -> Known<()> {
        if !Intent::to_help_nodegroup(nodegroup) {
            return Ok(());
        }
        let Some(id) = &nodegroup.remote_access_group else { return Ok(()) };
        if let Some(group) = inventory.subjects.groups.find(id)? {
            let subject = unless_kept(&nodegroup.tags, || Thing::nodegroup(&nodegroup.id), group_subject(group));
            self.add_root(&format!("{label} (its remote access group)"), id, resource, subject);
        }
        Ok(())
    }
}

fn held<'a>(stack: &Stack, resource: &StackResource, why: impl Into<Objection>) -> Subject<'a> {
    Subject::Settled(Box::new(Thing::stack_resource(stack, resource)), why.into())
}

/// A nested stack fails whenever something in it does, so it counts as neither kind.
fn failed_only_otherwise(tree: &Tree<'_>) -> bool {
    let mut failures = tree.resources().filter(|it| it.has_failed() && it.kind != STACK).peekable();
    failures.peek().is_some() && failures.all(|it| !it.is_understood())
}
