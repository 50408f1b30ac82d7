//! The scope of a stack's job: each resource that CloudFormation has begun on or failed on.

use chrono::TimeDelta;

use super::{Scope, Subject, subject_of, unless_kept};
use crate::inventory::Known;
use crate::model::resource_type::*;
use crate::model::*;
use crate::plan::deletion::NetworkPart;
use crate::plan::hindrance::hang_of;
use crate::plan::input::Phase;
use crate::plan::objection::Objection;
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::plan::thing::Thing;
use crate::tree::Tree;
use crate::watch::Probe;

impl<'a> Scope<'a> {
    pub(super) fn add_stack(&mut self, id: &str) -> Known<()> {
        let inventory = self.inventory;
        let Some(tree) = self.tree() else {
            self.phase = match inventory.subjects.stack.get(id)?.as_ref().filter(|it| it.status != DELETE_COMPLETE) {
                None => Phase::Finished,
                Some(stack) if stack.root.is_some() || stack.id != id => {
                    Phase::NoDeletion(format!("{id} is not the id of a root stack"))
                }
                Some(Stack { name, status, .. }) => {
                    Phase::NoDeletion(format!("stack {name} is {status}: nobody is deleting it"))
                }
            };
            return Ok(());
        };
        let stack = tree.root();
        if stack.status == DELETE_IN_PROGRESS {
            self.phase = Phase::Running;
            self.watch_progress(tree);
        } else if tree.lags_behind_failure() {
            // The reason that the listing does not show yet may be a veto.
            self.phase = Phase::Running;
            self.watch.look_no_later_than(inventory.read_at + TimeDelta::seconds(20));
        } else if !self.await_own_retry()
            && failed_only_otherwise(tree)
            // Karpenter's and the add-ons' stacks fail on their policies, and hold nothing of EKS's.
            && !tree.resources().any(|it| it.kind == MANAGED_POLICY && it.has_failed())
            && !tree.has_tie_to_eks(inventory)?
        {
            self.phase = Phase::Foreign;
        }
        for (stack, resource) in tree.members().filter(|(_, it)| it.is_begun() && it.is_understood()) {
            if let Err(unknown) = self.add_resource(tree, stack, resource) {
                self.add_for(resource, settled(stack, resource, unknown));
            }
        }
        self.put_narrowest_first();
        for vpc in tree.remaining(VPC).filter(|it| !it.is_begun()) {
            if self.gate.rules.network_is_doomed(&vpc.id) == Ok(true) {
                self.add_for(vpc, Subject::NextVpc(&vpc.id));
            }
        }
        Ok(())
    }

    /// Returns whether the job has just made a retry that AWS does not show yet.
    pub(super) fn await_own_retry(&mut self) -> bool {
        let shown_by = self.gate.retry_shows_by();
        if let Some(time) = shown_by {
            self.phase = Phase::Running;
            self.watch.look_no_later_than(time);
        }
        shown_by.is_some()
    }

    fn watch_progress(&mut self, tree: &Tree<'_>) {
        let inventory = self.inventory;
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
    fn add_resource(&mut self, tree: &Tree<'a>, stack: &Stack, resource: &'a StackResource) -> Known<()> {
        let (id, subjects) = (resource.id.as_str(), &self.inventory.subjects);
        let subject = match resource.kind.as_str() {
            GROUP if is_id("sg", id) => subjects.groups.find(id)?.map(NetworkPart::group).map(subject_of),
            SUBNET if is_id("subnet", id) => subjects.subnets.find(id)?.map(NetworkPart::subnet).map(subject_of),
            VPC if is_id("vpc", id) => Some(Subject::Vpc(id)),
            ATTACHMENT => Some(
                tree.attached_vpc(id)
                    .map_or_else(|| settled(stack, resource, KeepReason::UnknownId), Subject::Attachment),
            ),
            NODEGROUP => match NodegroupId::parse(id) {
                Some(nodegroup) => return self.add_stacks_nodegroup(resource, &nodegroup),
                None => Some(settled(stack, resource, KeepReason::UnknownId)),
            },
            // These fail at once if they fail at all, or wait only for what is a root already.
            GATEWAY | RANGE | CLUSTER | CDK_CLUSTER | ROLE if !resource.has_failed() => None,
            GATEWAY if is_id("igw", id) => subjects.gateways.find(id)?.map(Subject::Gateway),
            RANGE => Some(match id.split('|').find(|part| is_id("vpc-cidr-assoc", part)) {
                Some(association) => Subject::Range(association),
                None => settled(stack, resource, KeepReason::UnknownId),
            }),
            CLUSTER | CDK_CLUSTER if is_cluster_name(id) => Some(Subject::Cluster(id)),
            ROLE if !id.is_empty() => Some(Subject::Role(resource)),
            // What holds a subnet's range holds the subnet, which comes next.
            STACK | SUBNET_RANGE => None,
            _ => Some(settled(stack, resource, KeepReason::UnknownId)),
        };
        subject.into_iter().for_each(|subject| self.add_for(resource, subject));
        Ok(())
    }

    fn add_stacks_nodegroup(&mut self, resource: &'a StackResource, id: &NodegroupId) -> Known<()> {
        let Some(nodegroup) = self.inventory.subjects.nodegroup.get(id)? else { return Ok(()) };
        if self.gate.rules.hangs(nodegroup) {
            self.add_for(resource, Subject::Settled(Box::new(Thing::nodegroup(id)), hang_of(nodegroup).into()));
        } else if resource.has_failed() && matches!(nodegroup.status.as_str(), "DELETING" | "UPDATING" | "CREATING") {
            let busy = WaitReason::NodegroupBusy { id: id.clone(), status: nodegroup.status.clone() };
            self.add_for(resource, Subject::Settled(Box::new(Thing::nodegroup(id)), busy.into()));
        }
        self.add_remote_access_group(nodegroup, &resource.logical_id, &resource.id)
    }

    /// EKS makes this group and deletes it with the nodegroup, so it is in no stack.
    pub(super) fn add_remote_access_group(
        &mut self,
        nodegroup: &'a Nodegroup,
        label: &str,
        resource: &str,
    ) -> Known<()> {
        if !nodegroup.is_being_deleted() {
            return Ok(());
        }
        let Some(id) = &nodegroup.remote_access_group else { return Ok(()) };
        if let Some(group) = self.inventory.subjects.groups.find(id)? {
            let subject =
                unless_kept(&nodegroup.tags, || Thing::nodegroup(&nodegroup.id), subject_of(NetworkPart::group(group)));
            self.add_root(&format!("{label} (its remote access group)"), id, resource, subject);
        }
        Ok(())
    }
}

fn settled<'a>(stack: &Stack, resource: &StackResource, why: impl Into<Objection>) -> Subject<'a> {
    Subject::Settled(Box::new(Thing::stack_resource(stack, resource)), why.into())
}

/// A nested stack fails whenever something in it does, so it counts as neither kind.
fn failed_only_otherwise(tree: &Tree<'_>) -> bool {
    let mut failures = tree.resources().filter(|it| it.has_failed() && it.kind != STACK).peekable();
    failures.peek().is_some() && failures.all(|it| !it.is_understood())
}
