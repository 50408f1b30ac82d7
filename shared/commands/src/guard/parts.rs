//! Finds a cluster's nodegroups and stacks, and polls them for the changes that would have sent an event.

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::cluster::Clusters;
use janitor_core::error::CloudResult;
use janitor_core::inventory::{Inventory, Known};
use janitor_core::model::resource_type::{NODEGROUP, TRIGGERS};
use janitor_core::model::{
    ClusterName, ClusterNameBuf, DELETE_COMPLETE, DELETE_FAILED, DELETE_IN_PROGRESS, Nodegroup, Stack, StackId,
};
use janitor_core::ports::Cloud;
use janitor_core::recognise::{self, OwningCluster};
use janitor_core::target::Target;
use janitor_core::tree::Tree;

/// What one poll of a nodegroup or a stack has shown.
#[derive(Default)]
pub(super) struct Poll {
    /// The target whose job should be woken.
    pub wakes: Option<Target>,
    /// Somebody has begun to delete the nodegroup or stack since the previous poll.
    pub deletion_began: bool,
    /// The deletion has failed since the previous poll.
    pub has_failed: bool,
}

pub(super) struct WatchedNodegroup {
    /// The nodegroup as the last poll showed it. `None` once it has gone.
    last: Option<Nodegroup>,
    has_job: bool,
}

impl WatchedNodegroup {
    pub fn all_of(inventory: &Inventory, cluster: &ClusterName) -> Known<Vec<Self>> {
        let nodegroups =
            if inventory.cluster(cluster)?.is_some() { inventory.nodegroups_of(cluster)? } else { Vec::new() };
        Ok(nodegroups.into_iter().map(|it| Self { last: Some(it.clone()), has_job: false }).collect())
    }

    /// Polls the nodegroup. A deletion that had failed before `guard` began is not this command's, and wakes no job.
    pub async fn poll(&mut self, cloud: &dyn Cloud) -> CloudResult<Poll> {
        let Some(before) = &self.last else { return Ok(Poll::default()) };
        let now = cloud.nodegroup(&before.id).await?.filter(|it| it.created_at == before.created_at);
        let has_changed = now.as_ref().is_none_or(|it| it.status != before.status);
        let wakes = match &now {
            Some(it) if it.is_ending() => has_changed || !self.has_job,
            Some(it) => has_changed && it.failed_to_delete(),
            None => self.has_job,
        };
        let change = Poll {
            wakes: wakes.then(|| Target::Nodegroup { id: before.id.clone(), created_at: before.created_at }),
            deletion_began: !before.is_ending() && (wakes || now.is_none()),
            has_failed: has_changed && now.as_ref().is_some_and(Nodegroup::failed_to_delete),
        };
        (self.last, self.has_job) = (now, self.has_job || wakes);
        Ok(change)
    }
}

pub(super) struct WatchedStack {
    /// The root stack, as the last poll showed it.
    pub last: Stack,
    /// The names of the clusters that the stack made, or made nodes for.
    pub clusters: BTreeSet<ClusterNameBuf>,
    /// The command's output says that this stack has failed. A failure from before the first poll then counts too.
    pub is_named_as_failed: bool,
    /// The logical ids that CloudFormation was deleting at the last poll.
    busy: BTreeSet<String>,
    /// A job has been woken for the stack, because AWS has shown that it is being deleted.
    pub has_job: bool,
}

impl WatchedStack {
    fn new(root: &Stack, clusters: BTreeSet<ClusterNameBuf>) -> Self {
        Self { last: root.clone(), clusters, is_named_as_failed: false, busy: BTreeSet::new(), has_job: false }
    }

    /// The root stack above the stack that has this name or id. `None` if there is no such stack.
    pub fn named(inventory: &Inventory, name_or_id: &StackId) -> Known<Option<Self>> {
        let Some(root) = inventory.root_of(name_or_id)? else { return Ok(None) };
        let made = Tree::read(inventory, root)?.clusters();
        let clusters = made.into_iter().chain(recognise::eksctl_cluster(&root.tags)).map(ClusterName::to_owned);
        Ok(Some(Self::new(root, clusters.collect())))
    }

    /// The root stacks above the stacks that made the cluster and its nodes.
    pub fn all_of(inventory: &Inventory, name: &ClusterName) -> Known<Vec<Self>> {
        if inventory.subjects.all_stacks.get(&())?.is_empty() {
            return Ok(Vec::new());
        }
        let (mut roots, mut of_nodes) = (Clusters::of(inventory).roots_that_go_with(name, None)?, Vec::new());
        if let Some(cluster) = inventory.cluster(name)? {
            for nodegroup in inventory.nodegroups_of(name)? {
                let owning = || {
                    Ok(inventory.subjects.stack_owning.get(&(NODEGROUP.into(), nodegroup.id.to_string()))?.as_deref())
                };
                of_nodes.extend(nodegroup.tags.stack().map_or_else(owning, |it| Ok(Some(it)))?);
            }
            let nodes = inventory.owners.instances_in.get(&cluster.vpc)?.iter();
            of_nodes.extend(
                nodes.filter(|it| OwningCluster::of(&it.tags).cluster() == Some(name)).filter_map(|it| it.tags.stack()),
            );
        }
        for stack in of_nodes.into_iter().unique() {
            roots.extend(inventory.root_of(stack)?);
        }
        Ok(roots.into_iter().unique_by(|it| &it.id).map(|root| Self::new(root, [name.to_owned()].into())).collect())
    }

    /// Polls the stack. A deletion that had failed before `guard` began wakes no job while the cluster lives.
    pub async fn poll(&mut self, cloud: &dyn Cloud, is_cluster_gone: bool) -> CloudResult<Poll> {
        let (before, target) = (&self.last, Target::Stack { id: self.last.id.clone() });
        let was_running = before.status == DELETE_IN_PROGRESS;
        if before.status == DELETE_COMPLETE {
            return Ok(Poll::default());
        }
        if was_running && self.has_job {
            let resources = cloud.stack_resources(&before.id).await?;
            let busy = resources.into_iter().filter(|it| it.status == DELETE_IN_PROGRESS).collect_vec();
            let wakes =
                busy.iter().any(|it| TRIGGERS.contains(&it.kind.as_str()) && !self.busy.contains(&it.logical_id));
            self.busy = busy.into_iter().map(|it| it.logical_id).collect();
            if !self.busy.is_empty() {
                return Ok(Poll { wakes: wakes.then_some(target), ..Poll::default() });
            }
        }
        let now = cloud.stack(&before.id).await?;
        let now = now.unwrap_or_else(|| Stack { status: DELETE_COMPLETE.into(), ..before.clone() });
        let has_changed = (&now.status, now.deletion_began) != (&before.status, before.deletion_began);
        let (is_deletion, wakes) = match now.status.as_str() {
            DELETE_IN_PROGRESS => (true, has_changed || !self.has_job),
            DELETE_FAILED => (true, has_changed || ((is_cluster_gone || self.is_named_as_failed) && !self.has_job)),
            DELETE_COMPLETE => (true, self.has_job),
            _ => (false, false),
        };
        let has_failed = has_changed && now.status == DELETE_FAILED;
        (self.last, self.has_job) = (now, self.has_job || wakes);
        Ok(Poll {
            wakes: wakes.then_some(target),
            deletion_began: is_deletion && has_changed && !was_running,
            has_failed,
        })
    }
}
