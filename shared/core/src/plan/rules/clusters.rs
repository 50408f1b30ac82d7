//! When a cluster name is dead in one VPC.

use chrono::TimeDelta;

use super::{Moment, Rules};
use crate::Time;
use crate::cluster::{Evidence, Life};
use crate::inventory::Known;
use crate::model::{Cluster, DELETE_IN_PROGRESS, Instance, is_cluster_name};
use crate::plan::objection::{Judged, Objection, all};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::users::{Resource, User};
use crate::recognise::Owner;
use crate::target::Target;

/// A cluster's controllers stop well within this time of its `DeleteCluster`.
const CONTROLLERS_END_WITHIN: TimeDelta = TimeDelta::hours(1);

impl<'a> Rules<'a> {
    /// The proof that the one cluster which owns a thing is dead.
    pub(super) fn owner_is_dead(&self, vpc: &str, owner: &Owner) -> Judged<Proof> {
        match owner {
            Owner::Cluster(name) => Ok(Proof::ClusterDead { name: name.clone(), evidence: self.dead(vpc, name)? }),
            Owner::Shared(names) => Err(KeepReason::Shared(names.clone()).into()),
            Owner::Untagged => Err(KeepReason::NoCluster.into()),
        }
    }

    /// A new cluster's controllers can run under a dead one's name, and what they make has its tags. So a thing that is
    /// younger than the dead cluster is kept, if anything lives in the VPC that could have made it.
    pub(super) fn made_in_its_lifetime(&self, vpc: &str, owner: &Owner, created_at: Option<Time>) -> Judged {
        let (Some(name), Some(created_at)) = (owner.cluster(), created_at) else { return Ok(()) };
        let clusters = self.owners.clusters;
        // A cluster that only a retry would end has not ended, so nothing is younger than its end.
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

    pub fn dead(&self, vpc: &str, name: &str) -> Judged<Evidence> {
        let key = (vpc.to_owned(), name.to_owned());
        let known = self.deaths.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = self.prove_dead(vpc, name, || self.network_is_doomed(vpc));
            self.deaths.borrow_mut().insert(key, answer.clone());
            answer
        })
    }

    /// `network_is_doomed` is asked only where an empty VPC would have to be the proof.
    pub(super) fn prove_dead(
        &self,
        vpc: &str,
        name: &str,
        network_is_doomed: impl FnOnce() -> Judged<bool>,
    ) -> Judged<Evidence> {
        match self.owners.clusters.life(name, Some(vpc))? {
            Life::Alive(cluster) | Life::Ending(cluster) if self.retry_ends_cluster(cluster)? => {
                return Ok(Evidence::StackResource);
            }
            Life::Alive(cluster) | Life::Ending(cluster) => return Err(self.lives(cluster)),
            Life::Dead(evidence) => return Ok(evidence),
            Life::Unproven => {}
        }
        // A name with dots is a self-managed cluster's, which may only be asleep.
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

    /// Whether the cluster is gone at the moment that these rules answer for, though it lives now.
    pub(super) fn retry_ends_cluster(&self, cluster: &Cluster) -> Known<bool> {
        Ok(self.moment == Moment::AfterRetry && self.deletion.takes_cluster(self.inventory, &cluster.name)?)
    }

    /// The same for an instance. One that the janitor would terminate once its cluster has gone counts too.
    pub(super) fn retry_ends_instance(&self, instance: &'a Instance) -> Known<bool> {
        Ok(self.moment == Moment::AfterRetry
            && (self.deletion.takes_instance(self.inventory, instance)? || self.orphan_node(instance).is_ok()))
    }

    /// Passes if none of the VPC's users could be running a Kubernetes cluster. It keeps with [`KeepReason::VpcInUse`]
    /// for an instance or an EKS cluster that lives, and waits if all of them are ending.
    pub(super) fn no_compute_in(&self, vpc: &str) -> Judged {
        let in_use = |id: &str| Err(KeepReason::VpcInUse(id.into()).into());
        let vpc = self.inventory.owners.vpcs.find(vpc)?.ok_or_else(|| WaitReason::Unlisted(vpc.into()))?;
        let users = self.owners.users_of(Resource::Vpc(&vpc.id))?;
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
            User::Cluster { cluster, .. } if cluster.is_ending() => Err(self.lives(cluster)),
            User::Cluster { cluster, .. } => in_use(&format!("cluster {}", cluster.name)),
            User::Instance { instance, .. } => is_no_compute(instance),
            // Another account's instances and clusters show only through their ENIs, as do those that EC2 hides.
            User::Interface(eni) if self.in_this_account(eni.account.as_ref()).is_err() => in_use(&eni.id),
            User::Interface(eni) => match eni.instance().filter(|id| !is_listed(id)) {
                Some(id) => self.inventory.owners.instances.find(id)?.map_or_else(|| in_use(id), is_no_compute),
                None => Ok(()),
            },
            User::Nodegroup { .. } | User::FargateProfile { .. } | User::Profile { .. } | User::Target { .. } => Ok(()),
        }))
    }

    /// A cluster is waited for while it is being deleted, or another stack's deletion is about to come to it.
    pub fn lives(&self, cluster: &Cluster) -> Objection {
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
