//! All that `guard` follows: the clusters that it was given, and what the command's output says is being deleted.
//!
//! The output does not name an account. So an id counts only once `guard` has seen that it exists here, and a stack
//! only once AWS shows that it is being deleted.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use janitor_core::error::CloudResult;
use janitor_core::model::{ClusterName, DELETE_IN_PROGRESS, StackId, VpcIdBuf};
use janitor_core::output::{Output, Sign};
use janitor_core::plan::Naming;
use janitor_core::target::{SpecKind, Target, TargetSpec};

use super::cluster::WatchedCluster;
use super::jobs::GuardJobs;
use super::log::Log;
use super::parts::WatchedStack;
use crate::context::Context;
use crate::failure::Failure;

pub(super) struct Followed<'a> {
    context: &'a Context<'a>,
    log: &'a Log<'a>,
    pub clusters: Vec<WatchedCluster<'a>>,
    pub stacks: Vec<WatchedStack>,
    /// By VPC, the EC2 resources that the output has named and that `guard` has seen to exist.
    pub resources: BTreeMap<VpcIdBuf, BTreeSet<String>>,
    /// The things that this run's output has named and that AWS has already been asked about.
    looked_up: BTreeSet<TargetSpec>,
}

impl<'a> Followed<'a> {
    pub fn new(context: &'a Context<'a>, log: &'a Log<'a>, given: &[TargetSpec]) -> Self {
        let clusters = given.iter().map(|cluster| WatchedCluster::new(context, log, cluster.cluster_name())).collect();
        Self { context, log, clusters, stacks: Vec::new(), resources: BTreeMap::new(), looked_up: BTreeSet::new() }
    }

    pub async fn read_given_clusters(&mut self, gives_warnings: bool) {
        for position in 0..self.clusters.len() {
            self.read_cluster(position, true, gives_warnings).await.unwrap_or_else(|failure| self.log.fault(failure));
        }
    }

    async fn read_cluster(&mut self, position: usize, was_given: bool, gives_warnings: bool) -> Result<(), Failure> {
        let cluster = &mut self.clusters[position];
        cluster.read(was_given).await?;
        if cluster.is_read() {
            // If the nodegroups and stacks cannot be read, the cluster itself is still guarded.
            let stacks = cluster.read_parts(gives_warnings).await.map_err(|error| self.log.fault(error));
            for stack in stacks.into_iter().flatten() {
                self.add_stack(stack);
            }
        }
        Ok(())
    }

    fn add_stack(&mut self, stack: WatchedStack) {
        match self.stacks.iter_mut().find(|known| known.last.id == stack.last.id) {
            Some(known) => {
                known.clusters.extend(stack.clusters);
                known.is_named_as_failed |= stack.is_named_as_failed;
            }
            None => self.stacks.push(stack),
        }
    }

    /// Forgets what the previous run named and deleted, because each run has its own output.
    pub fn begin_run(&mut self) {
        self.looked_up.clear();
        for cluster in &mut self.clusters {
            (cluster.saw_deletion, cluster.saw_failure) = (false, false);
        }
    }

    /// Starts to follow whatever is new in the output. A thing that cannot be looked up now is tried again at the next
    /// call.
    pub async fn follow(&mut self, output: &Output, jobs: &GuardJobs<'_>) -> Result<(), Failure> {
        let eksctls_cluster =
            output.hints.iter().filter(|it| it.kind == SpecKind::Cluster && output.shows(Sign::Eksctl));
        let named = output.deleting.iter().chain(&output.failed).chain(eksctls_cluster);
        let named = named.filter(|spec| self.is_here(spec));
        let (ids, others): (Vec<_>, Vec<_>) =
            named.filter(|spec| !self.looked_up.contains(spec)).unique().partition(|spec| spec.kind.is_network());
        for spec in others {
            match spec.kind {
                SpecKind::Stack => self.follow_stack(spec).await?,
                _ => self.follow_cluster(spec.cluster_name()).await?,
            }
            self.looked_up.insert(spec.clone());
        }
        for stack in &mut self.stacks {
            stack.is_named_as_failed |= output.failed.iter().any(|spec| names_stack(spec, stack));
        }
        if !ids.is_empty() {
            self.follow_resources(&ids, jobs).await?;
            self.looked_up.extend(ids.into_iter().cloned());
        }
        Ok(())
    }

    /// Whether a thing may be in this account and region. Only an ARN can show that it is not.
    fn is_here(&self, spec: &TargetSpec) -> bool {
        spec.of_another_account(self.context.account()).is_none()
            && spec.region().is_none_or(|region| region == self.context.region)
    }

    async fn follow_cluster(&mut self, name: &ClusterName) -> Result<(), Failure> {
        match self.clusters.iter().position(|cluster| cluster.name == name) {
            Some(position) if self.clusters[position].is_read() => Ok(()),
            Some(position) => self.read_cluster(position, false, true).await,
            None => {
                self.clusters.push(WatchedCluster::new(self.context, self.log, name));
                let read = self.read_cluster(self.clusters.len() - 1, false, true).await;
                let unread = self.clusters.pop_if(|cluster| !cluster.is_read());
                if unread.is_none()
                    && let Some(warning) = self.context.warning_for_clusters([name])
                {
                    self.log.say(&warning);
                }
                read
            }
        }
    }

    async fn follow_stack(&mut self, spec: &TargetSpec) -> Result<(), Failure> {
        if !self.stacks.iter().any(|stack| names_stack(spec, stack)) {
            let (stack, _) = self
                .context
                .look_fully(|inventory| WatchedStack::named(inventory, StackId::new(spec.as_given())))
                .await?;
            for stack in stack.into_iter().flatten() {
                self.add_stack(stack);
            }
        }
        Ok(())
    }

    async fn follow_resources(&mut self, ids: &[&TargetSpec], jobs: &GuardJobs<'_>) -> Result<(), Failure> {
        for target in self.context.resolve_all(ids.iter().copied(), Naming::ByError).await?.0 {
            match target {
                Target::Resources { vpc, ids } => {
                    jobs.note_deleted_by_command(&ids);
                    let all = self.resources.entry(vpc.clone()).or_default();
                    all.extend(ids);
                    jobs.wake(&Target::Resources { vpc, ids: all.clone() }).await;
                }
                // The resource belongs to a stack that is being deleted, so that stack is followed instead.
                Target::Stack { id } => {
                    if let Ok(stack) = TargetSpec::parse(SpecKind::Stack, &id) {
                        self.follow_stack(&stack).await?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether `guard` has seen, in its own account and region, a thing that the output names.
    pub fn has_seen(&self, spec: &TargetSpec) -> bool {
        self.is_here(spec)
            && match spec.kind {
                SpecKind::Stack => self.stacks.iter().any(|stack| stack.has_job && names_stack(spec, stack)),
                SpecKind::Cluster | SpecKind::Nodegroup => self.clusters.iter().any(|cluster| {
                    cluster.name == spec.cluster_name()
                        && (cluster.saw_deletion || (cluster.is_read() && !cluster.is_alive()))
                }),
                _ => self.resources.values().any(|ids| ids.contains(spec.name())),
            }
    }

    /// Polls every cluster and stack, and returns the outcome of each poll. `is_final_poll` means that no further poll
    /// may come.
    pub async fn poll(&mut self, jobs: &GuardJobs<'_>, with_parts: bool, is_final_poll: bool) -> Vec<CloudResult<()>> {
        let mut outcomes = Vec::new();
        for cluster in &mut self.clusters {
            outcomes.push(cluster.poll(jobs, is_final_poll).await);
            if with_parts {
                outcomes.push(cluster.poll_nodegroups(jobs).await);
            }
        }
        // The loop goes by position, because following a stack's cluster can append that cluster's other stacks.
        let mut position = 0;
        while position < self.stacks.len() {
            if with_parts || !self.has_cluster_of(&self.stacks[position]) {
                outcomes.push(self.poll_stack(position, jobs).await);
            }
            position += 1;
        }
        outcomes
    }

    fn has_cluster_of(&self, stack: &WatchedStack) -> bool {
        self.clusters.iter().any(|cluster| stack.clusters.contains(&cluster.name))
    }

    async fn poll_stack(&mut self, position: usize, jobs: &GuardJobs<'_>) -> CloudResult<()> {
        let stack = &mut self.stacks[position];
        let (had_job, names) = (stack.has_job, stack.clusters.clone());
        let is_cluster_gone = self.clusters.iter().any(|it| names.contains(&it.name) && it.is_gone() && !it.is_reused);
        let poll = stack.poll(&*self.context.cloud(), is_cluster_gone).await?;
        let has_begun = poll.wakes.is_some() && !had_job;
        // The stack's clusters are followed too. Each is a target for what it leaves behind, and its keep tag must be
        // read before it goes.
        for name in names.iter().filter(|_| has_begun) {
            self.follow_cluster(name).await.unwrap_or_else(|failure| self.log.fault(failure));
        }
        for cluster in self.clusters.iter_mut().filter(|cluster| names.contains(&cluster.name)) {
            cluster.note(&poll);
        }
        if let Some(target) = &poll.wakes {
            jobs.wake(target).await;
        }
        Ok(())
    }

    pub fn has_stack_in_progress(&self) -> bool {
        self.stacks.iter().any(|stack| stack.has_job && stack.last.status == DELETE_IN_PROGRESS)
    }

    /// The statuses of a cluster's stacks.
    pub fn stack_statuses<'s>(&'s self, cluster: &'s ClusterName) -> impl Iterator<Item = &'s str> {
        self.stacks.iter().filter(move |stack| stack.clusters.contains(cluster)).map(|stack| stack.last.status.as_str())
    }

    /// Whether this run has been seen to delete a cluster, a part of one, or something in its VPC.
    pub fn has_deleted_something(&self) -> bool {
        let is_of_this_run = |id: &String| self.looked_up.iter().any(|spec| spec.name() == id);
        let mut vpcs = self.resources.iter().filter(|(_, ids)| ids.iter().any(is_of_this_run)).map(|(vpc, _)| vpc);
        self.clusters.iter().any(|cluster| cluster.saw_deletion)
            || vpcs.any(|vpc| self.clusters.iter().any(|cluster| cluster.has_vpc(vpc)))
    }

    pub async fn rest_of_networks(&self) -> CloudResult<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for cluster in &self.clusters {
            ids.extend(cluster.rest_of_network().await?);
        }
        Ok(ids)
    }
}

fn names_stack(spec: &TargetSpec, stack: &WatchedStack) -> bool {
    spec.kind == SpecKind::Stack && (spec.as_given() == stack.last.id || spec.as_given() == stack.last.name)
}
