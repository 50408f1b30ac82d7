//! The scope of a stack's job: each resource that CloudFormation has started to delete or has failed to delete.

use chrono::TimeDelta;

use super::{Scope, StartKind, start_kind_of, unless_kept};
use crate::inventory::Known;
use crate::model::resource_type::*;
use crate::model::*;
use crate::plan::deletion::NetworkPart;
use crate::plan::hang::hang_of;
use crate::plan::input::Phase;
use crate::plan::objection::Objection;
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::plan::thing::Thing;
use crate::tree::Tree;
use crate::watch::Probe;

impl<'a> Scope<'a> {
    pub(super) fn add_stack(&mut self, id: &StackId) -> Known<()> {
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
            // The listing of resources does not show the failure's reason yet, and that reason may be a veto.
            self.phase = Phase::Running;
            self.watch.look_no_later_than(inventory.read_at + TimeDelta::seconds(20));
        } else if !self.await_own_retry()
            && failed_only_otherwise(tree)
            // The stacks of Karpenter and of add-ons fail on their managed policies. They are reported although they
            // contain no EKS resource.
            && !tree.resources().any(|it| it.kind == MANAGED_POLICY && it.has_failed())
            && !tree.has_tie_to_eks(inventory)?
        {
            self.phase = Phase::Foreign;
        }
        for (stack, resource) in tree.members().filter(|(_, it)| it.is_begun() && it.is_understood()) {
            if let Err(unknown) = self.add_resource(tree, stack, resource) {
                self.add_for(resource, decided(stack, resource, unknown));
            }
        }
        self.put_narrowest_first();
        for vpc in tree.remaining(VPC).filter(|it| !it.is_begun()) {
            if self.gate.rules.network_is_doomed(VpcId::new(&vpc.id)) == Ok(true) {
                self.add_for(vpc, StartKind::NextVpc(VpcId::new(&vpc.id)));
            }
        }
        Ok(())
    }

    /// Waits for AWS to show a retry that the job has just made. Returns whether there is such a retry.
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
        // Without CloudTrail no job is opened for the cluster. This job then watches the cluster itself, so that a keep
        // tag is seen before it disappears with the cluster.
        for resource in tree.resources().filter(|it| it.is_cluster() && it.remains()) {
            if let Ok(Some(cluster)) = inventory.cluster(ClusterName::new(&resource.id))
                && !cluster.vpc.iter().any(|vpc| {
                    inventory.records.clusters_in.get(vpc).is_ok_and(|it| it.open_job_of(&cluster.name).is_some())
                })
            {
                self.watch.still.add(Probe::Cluster { name: cluster.name.clone(), status: cluster.status.clone() });
            }
        }
    }

    fn add_for(&mut self, resource: &'a StackResource, kind: StartKind<'a>) {
        self.add_start(&resource.logical_id, &resource.id, &resource.id, kind);
    }

    /// Starts a chain at a stack's resource, unless the resource is already gone.
    fn add_resource(&mut self, tree: &Tree<'a>, stack: &Stack, resource: &'a StackResource) -> Known<()> {
        let (id, subjects) = (resource.id.as_str(), &self.inventory.subjects);
        let kind = match resource.kind.as_str() {
            GROUP if is_id("sg", id) => subjects.groups.find(id)?.map(NetworkPart::group).map(start_kind_of),
            SUBNET if is_id("subnet", id) => subjects.subnets.find(id)?.map(NetworkPart::subnet).map(start_kind_of),
            VPC if is_id("vpc", id) => Some(StartKind::Vpc(VpcId::new(id))),
            ATTACHMENT => Some(
                tree.attached_vpc(id)
                    .map_or_else(|| decided(stack, resource, KeepReason::UnknownId), StartKind::Attachment),
            ),
            NODEGROUP => match NodegroupId::parse(id) {
                Some(nodegroup) => return self.add_stacks_nodegroup(resource, &nodegroup),
                None => Some(decided(stack, resource, KeepReason::UnknownId)),
            },
            // These types need no chain until they have failed. They either fail at once, or wait only for a resource
            // that has a chain of its own.
            GATEWAY | RANGE | CLUSTER | CDK_CLUSTER | ROLE if !resource.has_failed() => None,
            GATEWAY if is_id("igw", id) => subjects.gateways.find(id)?.map(StartKind::Gateway),
            RANGE => Some(match id.split('|').find(|part| is_id("vpc-cidr-assoc", part)) {
                Some(association) => StartKind::Range(association),
                None => decided(stack, resource, KeepReason::UnknownId),
            }),
            CLUSTER | CDK_CLUSTER if is_cluster_name(id) => Some(StartKind::Cluster(ClusterName::new(id))),
            ROLE if !id.is_empty() => Some(StartKind::Role(resource)),
            // Whatever holds a subnet's address range also holds the subnet, which CloudFormation deletes next.
            STACK | SUBNET_RANGE => None,
            _ => Some(decided(stack, resource, KeepReason::UnknownId)),
        };
        if let Some(kind) = kind {
            self.add_for(resource, kind);
        }
        Ok(())
    }

    fn add_stacks_nodegroup(&mut self, resource: &'a StackResource, id: &NodegroupId) -> Known<()> {
        let Some(nodegroup) = self.inventory.subjects.nodegroup.get(id)? else { return Ok(()) };
        if self.gate.rules.hangs(nodegroup) {
            self.add_for(resource, StartKind::Decided(Box::new(Thing::nodegroup(id)), hang_of(nodegroup).into()));
        } else if resource.has_failed() && matches!(nodegroup.status.as_str(), "DELETING" | "UPDATING" | "CREATING") {
            let busy = WaitReason::NodegroupBusy { id: id.clone(), status: nodegroup.status.clone() };
            self.add_for(resource, StartKind::Decided(Box::new(Thing::nodegroup(id)), busy.into()));
        }
        self.add_remote_access_group(nodegroup, &resource.logical_id, &resource.id)
    }

    /// EKS creates a nodegroup's remote access group and deletes it with the nodegroup, so the group is in no stack.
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
            let kind = unless_kept(
                &nodegroup.tags,
                || Thing::nodegroup(&nodegroup.id),
                start_kind_of(NetworkPart::group(group)),
            );
            self.add_start(&format!("{label} (its remote access group)"), id, resource, kind);
        }
        Ok(())
    }
}

fn decided<'a>(stack: &Stack, resource: &StackResource, why: impl Into<Objection>) -> StartKind<'a> {
    StartKind::Decided(Box::new(Thing::stack_resource(stack, resource)), why.into())
}

/// Whether every failure in the stack has a cause that the janitor does not understand. Nested stacks are ignored,
/// because one fails whenever something in it does.
fn failed_only_otherwise(tree: &Tree<'_>) -> bool {
    let mut failures = tree.resources().filter(|it| it.has_failed() && it.kind != STACK).peekable();
    failures.peek().is_some() && failures.all(|it| !it.is_understood())
}
