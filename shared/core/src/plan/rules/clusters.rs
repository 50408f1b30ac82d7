//! The rules that prove a cluster dead in one VPC.

use chrono::TimeDelta;

use super::{Moment, Rules};
use crate::Time;
use crate::cluster::{Evidence, Life};
use crate::inventory::Known;
use crate::model::{Cluster, ClusterName, DELETE_IN_PROGRESS, Instance, VpcId, is_cluster_name};
use crate::plan::objection::{Judged, Objection, all};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::users::{Resource, User};
use crate::recognise::OwningCluster;
use crate::target::Target;

/// A cluster's controllers stop well within this time after its `DeleteCluster`.
const CONTROLLERS_END_WITHIN: TimeDelta = TimeDelta::hours(1);

impl<'a> Rules<'a> {
    /// Proves that the cluster which owns a thing is dead. A thing that belongs to several clusters, or to none, has no
    /// such proof.
    pub(super) fn owner_is_dead(&self, vpc: &VpcId, owner: &OwningCluster) -> Judged<Proof> {
        match owner {
            OwningCluster::Cluster(name) => {
                Ok(Proof::ClusterDead { name: name.clone(), evidence: self.cluster_is_dead(name, vpc)? })
            }
            OwningCluster::Shared(names) => Err(KeepReason::Shared(names.clone()).into()),
            OwningCluster::Untagged => Err(KeepReason::NoCluster.into()),
        }
    }

    /// Passes unless the thing was created after its cluster's end. A new cluster's controllers can be configured with
    /// a dead cluster's name, and what they create then has the dead cluster's tags. So such a thing is kept if
    /// anything runs in the VPC that could have created it.
    pub(super) fn made_in_its_lifetime(&self, vpc: &VpcId, owner: &OwningCluster, created_at: Option<Time>) -> Judged {
        let (Some(name), Some(created_at)) = (owner.cluster(), created_at) else { return Ok(()) };
        let clusters = self.ownership.clusters;
        // The cluster still lives, and only a retry would end it. Nothing can have been created after its end.
        if clusters.living(name, Some(vpc))?.is_some() {
            return Ok(());
        }
        let by_then = clusters.deletion_began(name, vpc)?.map(|began| began + CONTROLLERS_END_WITHIN);
        let gone_at = clusters.last_record(name, vpc)?.and_then(|record| record.gone_at);
        if by_then.into_iter().chain(gone_at).all(|end| created_at <= end) {
            return Ok(());
        }
        match self.no_compute_in(vpc) {
            Err(Objection::Keep(KeepReason::VpcInUse(_))) => Err(KeepReason::MadeLater(name.into()).into()),
            answer => answer,
        }
    }

    pub fn cluster_is_dead(&self, name: &ClusterName, vpc: &VpcId) -> Judged<Evidence> {
        let key = (vpc.to_owned(), name.to_owned());
        let known = self.deaths.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = self.prove_dead(name, vpc, || self.network_is_doomed(vpc));
            self.deaths.borrow_mut().insert(key, answer.clone());
            answer
        })
    }

    /// Finds out whether a cluster is dead. If it is, the plan's conclusion puts that in the job's memory and on record.
    pub fn record_if_dead(&self, name: &ClusterName, vpc: &VpcId) {
        let _ = self.cluster_is_dead(name, vpc);
    }

    /// `network_is_doomed` is called only if the proof would have to be that the VPC is empty.
    pub(super) fn prove_dead(
        &self,
        name: &ClusterName,
        vpc: &VpcId,
        network_is_doomed: impl FnOnce() -> Judged<bool>,
    ) -> Judged<Evidence> {
        match self.ownership.clusters.life(name, Some(vpc))? {
            Life::Alive(cluster) | Life::Ending(cluster) if self.retry_ends_cluster(cluster)? => {
                return Ok(Evidence::StackResource);
            }
            Life::Alive(cluster) | Life::Ending(cluster) => return Err(self.objection_to_live_cluster(cluster)),
            Life::Dead(evidence) => return Ok(evidence),
            Life::Unproven => {}
        }
        // A name that EKS would not accept, such as one with dots, belongs to a self-managed cluster, which may only be
        // scaled to zero.
        let is_asked_for = matches!(self.input.target, Target::Cluster { name: asked, named: true, .. } if asked == name)
            && is_cluster_name(name);
        if !is_asked_for && !network_is_doomed()? {
            return Err(KeepReason::ClusterUnproven(name.into()).into());
        }
        match self.no_compute_in(vpc) {
            Ok(()) => Ok(Evidence::EmptyVpc),
            Err(Objection::Keep(KeepReason::VpcInUse(_))) => Err(KeepReason::ClusterUnproven(name.into()).into()),
            Err(objection) => Err(objection),
        }
    }

    /// Whether a cluster that lives now would be gone at the moment that these rules answer for.
    pub(super) fn retry_ends_cluster(&self, cluster: &Cluster) -> Known<bool> {
        Ok(self.moment == Moment::AfterRetry && self.deletion.takes_cluster(self.inventory, &cluster.name)?)
    }

    /// Whether an instance that runs now would be gone at that moment. An orphan node that the janitor would then
    /// terminate counts too.
    pub(super) fn retry_ends_instance(&self, instance: &'a Instance) -> Known<bool> {
        Ok(self.moment == Moment::AfterRetry
            && (self.deletion.takes_instance(self.inventory, instance)? || self.orphan_node(instance).is_ok()))
    }

    /// Passes if nothing in the VPC could be running a Kubernetes cluster. A live instance or EKS cluster gives
    /// [`KeepReason::VpcInUse`]. If all of them are ending, the answer is to wait.
    pub(super) fn no_compute_in(&self, vpc: &VpcId) -> Judged {
        let in_use = |id: &str| Err(KeepReason::VpcInUse(id.into()).into());
        let vpc = self.inventory.owners.vpcs.find(vpc)?.ok_or_else(|| WaitReason::Unlisted(vpc.into()))?;
        let users = self.ownership.users_of(Resource::Vpc(&vpc.id))?;
        let is_listed =
            |id: &str| users.iter().any(|it| matches!(it, User::Instance { instance, .. } if instance.id == id));
        let is_no_compute = |instance: &Instance| match instance.is_alive() {
            true if self.moment == Moment::AfterRetry && self.deletion.takes_instance(self.inventory, instance)? => {
                Ok(())
            }
            true => in_use(&instance.id),
            false if instance.is_ending() => Err(WaitReason::NodeEnding(instance.id.clone()).into()),
            false => Ok(()),
        };
        all(users.iter().map(|user| match *user {
            User::Cluster { cluster, .. } if self.retry_ends_cluster(cluster)? => Ok(()),
            User::Cluster { cluster, .. } if cluster.is_ending() => Err(self.objection_to_live_cluster(cluster)),
            User::Cluster { cluster, .. } => in_use(&format!("cluster {}", cluster.name)),
            User::Instance { instance, .. } => is_no_compute(instance),
            // Another account's instances and clusters can be seen only through their ENIs. The same goes for instances
            // that EC2 hides.
            User::Interface(eni) if self.in_this_account(eni.account.as_ref()).is_err() => in_use(&eni.id),
            User::Interface(eni) => match eni.instance().filter(|id| !is_listed(id)) {
                Some(id) => self.inventory.owners.instances.find(id)?.map_or_else(|| in_use(id), is_no_compute),
                None => Ok(()),
            },
            User::Nodegroup { .. } | User::FargateProfile { .. } | User::Profile { .. } | User::Target { .. } => Ok(()),
        }))
    }

    /// The objection that a living cluster raises. It is a wait if the cluster is being deleted, or if another stack's
    /// deletion is about to reach it. Otherwise it is a keep.
    pub fn objection_to_live_cluster(&self, cluster: &Cluster) -> Objection {
        let is_own = self.deletion.tree().is_some_and(|tree| tree.will_delete_cluster(&cluster.name));
        let root = cluster.tags.stack().filter(|_| !cluster.is_ending() && !is_own);
        let root = root.and_then(|stack| self.inventory.root_of(stack).ok()?);
        if cluster.is_ending() || root.is_some_and(|it| it.status == DELETE_IN_PROGRESS) {
            WaitReason::ClusterBusy { name: cluster.name.clone(), status: cluster.status.clone() }.into()
        } else {
            KeepReason::ClusterAlive(cluster.name.clone()).into()
        }
    }
}
