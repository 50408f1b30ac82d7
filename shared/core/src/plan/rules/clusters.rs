//! When a cluster name is dead in one VPC.

use chrono::TimeDelta;

use super::RuleContext;
use crate::Time;
use crate::cluster::{Evidence, Life};
use crate::model::{Cluster, DELETE_IN_PROGRESS, Instance, is_cluster_name};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::scope::Subject;
use crate::recognise::Owner;
use crate::target::Target;

/// A cluster's controllers stop well within this time of its `DeleteCluster`.
const CONTROLLERS_END_WITHIN: TimeDelta = TimeDelta::hours(1);

impl RuleContext<'_> {
    /// The proof that the one cluster which owns a thing is dead.
    pub(super) fn owner_is_dead(&self, vpc: &str, owner: &Owner) -> Judged<Proof> {
        match owner {
            Owner::Cluster(name) => Ok(Proof::ClusterDead { name: name.clone(), evidence: self.dead(vpc, name)? }),
            Owner::Shared(names) => Err(KeepReason::Shared(names.clone()).into()),
            Owner::Untagged => Err(KeepReason::NoCluster.into()),
        }
    }

    /// A new cluster's controllers can run under a dead one's name, and what they make has its tags.
    pub(super) fn made_in_its_lifetime(&self, vpc: &str, owner: &Owner, created_at: Option<Time>) -> Judged {
        let (Some(name), Some(created_at)) = (owner.cluster(), created_at) else { return Ok(()) };
        let clusters = self.owners.clusters;
        let by_then = clusters.deletion_began(name, vpc)?.map(|it| it + CONTROLLERS_END_WITHIN);
        let gone_at = clusters.last_record(name, vpc)?.and_then(|it| it.gone_at);
        stop_if(by_then.into_iter().chain(gone_at).any(|end| created_at > end), KeepReason::MadeLater(name.into()))
    }

    /// Where the target, a cluster of which an operator says that more goes with it, is dead.
    pub fn vpcs_of_dead_target(&self) -> Vec<String> {
        let stated = &self.input.settings.stated;
        let is_asked = (stated.with_vpc || stated.with_groups || !stated.by_tool.is_empty())
            && self.input.target.cluster().is_some()
            && self.input.intent.to_doom_as_stated();
        let vacated = self.scope.subjects().filter(|_| is_asked).filter_map(|subject| match *subject {
            Subject::Leftovers { cluster, vpc, .. } if self.dead(vpc, cluster).is_ok() => Some(vpc.to_owned()),
            _ => None,
        });
        vacated.collect()
    }

    pub fn dead(&self, vpc: &str, name: &str) -> Judged<Evidence> {
        let key = (vpc.to_owned(), name.to_owned());
        let known = self.deaths.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = self.prove_dead(vpc, name);
            self.deaths.borrow_mut().insert(key, answer.clone());
            answer
        })
    }

    fn prove_dead(&self, vpc: &str, name: &str) -> Judged<Evidence> {
        match self.owners.clusters.life(name, Some(vpc))? {
            Life::Alive(cluster) | Life::Ending(cluster) => return Err(self.lives(cluster)),
            Life::Dead(evidence) => return Ok(evidence),
            Life::Unproven => {}
        }
        // A name with dots is a self-managed cluster's, which may only be asleep.
        let asked_for = matches!(self.input.target, Target::Cluster { name: asked, named: true, .. } if asked == name)
            && is_cluster_name(name);
        if !asked_for && !self.scope.dooms_network(vpc) {
            return Err(KeepReason::ClusterUnproven(name.into()).into());
        }
        match self.nothing_lives_in(vpc) {
            Ok(()) => Ok(Evidence::EmptyVpc),
            Err(Objection::Keep(KeepReason::VpcInUse(_))) => Err(KeepReason::ClusterUnproven(name.into()).into()),
            Err(objection) => Err(objection),
        }
    }

    /// Keeps with [`KeepReason::VpcInUse`] if an instance or an EKS cluster lives in the VPC, and waits if all are ending.
    pub(super) fn nothing_lives_in(&self, vpc: &str) -> Judged<()> {
        let (inventory, owners) = (self.inventory, &self.inventory.owners);
        let interfaces = inventory.candidates.interfaces_in.get(vpc)?;
        let instances = owners.instances_in.get(&Some(vpc.into()))?;
        let in_use = |id: &str| Err(KeepReason::VpcInUse(id.into()).into());
        if let Some(instance) = instances.iter().find(|it| it.is_alive()) {
            return in_use(&instance.id);
        }
        // Another account's instances and clusters show only through their interfaces.
        if let Some(interface) = interfaces.iter().find(|it| self.in_this_account(it.account.as_ref()).is_err()) {
            return in_use(&interface.id);
        }
        let unseen =
            interfaces.iter().filter_map(|it| it.instance()).filter(|id| instances.iter().all(|it| it.id != *id));
        let unseen = unseen.map(|id| match owners.instances.find(id)? {
            Some(instance) if !instance.is_alive() => Ok(()),
            _ => in_use(id),
        });
        let clusters = owners.cluster_names.get(&())?.iter().map(|name| match inventory.cluster(name)? {
            Some(cluster) if cluster.may_live_in(vpc) && cluster.is_ending() => Err(self.lives(cluster)),
            Some(cluster) if cluster.may_live_in(vpc) => in_use(&format!("cluster {name}")),
            _ => Ok(()),
        });
        let ending = instances
            .iter()
            .filter(|it| it.is_ending())
            .map(|it: &Instance| Err(WaitReason::NodeEnding(it.id.clone()).into()));
        all(unseen.chain(clusters).chain(ending))
    }

    /// A cluster is waited for while it is being deleted, or another stack's deletion is about to come to it.
    pub fn lives(&self, cluster: &Cluster) -> Objection {
        let root = cluster
            .tags
            .stack()
            .filter(|_| !cluster.is_ending() && !self.scope.stack_will_delete_cluster(&cluster.name));
        let root = root.and_then(|stack| self.inventory.root_of(stack).ok()?);
        if cluster.is_ending() || root.is_some_and(|it| it.status == DELETE_IN_PROGRESS) {
            WaitReason::ClusterBusy { name: cluster.name.clone(), status: cluster.status.clone() }.into()
        } else {
            KeepReason::ClusterAlive(cluster.name.clone()).into()
        }
    }
}
