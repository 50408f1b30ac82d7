//! When a cluster name is dead in one VPC.

use super::Judge;
use crate::makers::{self, Owner};
use crate::model::{Cluster, Instance};
use crate::plan::verdict::{Hold, Judged, all};
use crate::plan::{Evidence, Pending, Proof, Refusal};
use crate::target::Target;

impl Judge<'_> {
    /// The proof that the one cluster which owns a thing is dead.
    pub(super) fn owner_is_dead(&self, vpc: &str, owner: &Owner) -> Judged<Proof> {
        match owner {
            Owner::Cluster(name) => Ok(Proof::ClusterDead { name: name.clone(), evidence: self.dead(vpc, name)? }),
            Owner::Shared(names) => Err(Refusal::Shared(names.clone()).into()),
            Owner::Untagged => Err(Refusal::NoCluster.into()),
        }
    }

    pub fn dead(&self, vpc: &str, name: &str) -> Judged<Evidence> {
        if let Some(cluster) = self.inventory.cluster(name)?.filter(|cluster| cluster.may_live_in(vpc)) {
            return Err(lives(cluster));
        }
        // EKS's "no" alone proves nothing: kOps uses the same tags, and controllers run under other names.
        if let Some(evidence) = self.was_an_eks_cluster(vpc, name)? {
            return Ok(evidence);
        }
        if self.brief.settings.vouched_gone.contains(name) {
            return Ok(Evidence::Vouched);
        }
        let asked_for = matches!(self.brief.target, Target::Cluster { name: asked, named: true, .. } if asked == name);
        if !asked_for && !self.scope.dooms_network(vpc) {
            return Err(Refusal::ClusterUnproven(name.into()).into());
        }
        match self.nothing_lives_in(vpc) {
            Ok(()) => Ok(Evidence::EmptyVpc),
            Err(Hold::Keep(Refusal::VpcInUse(_))) => Err(Refusal::ClusterUnproven(name.into()).into()),
            Err(hold) => Err(hold),
        }
    }

    fn was_an_eks_cluster(&self, vpc: &str, name: &str) -> Judged<Option<Evidence>> {
        let inventory = self.inventory;
        let own_record = matches!(self.brief.target, Target::DeletedCluster(it) if it.name == name && it.vpc == vpc);
        if own_record || inventory.owners.deletions.get(vpc)?.iter().any(|job| job.deletion.name == name) {
            return Ok(Some(Evidence::DeleteClusterRecord));
        }
        if let Some(tree) = &self.scope.tree
            && tree.deleted_clusters(inventory)?.contains(name)
        {
            return Ok(Some(Evidence::StackResource));
        }
        // Remembered, because this job may itself have removed that group.
        let had_group = self.brief.memory.eks_groups.contains(&(vpc.into(), name.into()))
            || inventory.candidates.groups_in.get(vpc)?.iter().any(|group| makers::eks_cluster_of(group) == Some(name));
        Ok(had_group.then_some(Evidence::EksGroup))
    }

    /// Keeps with [`Refusal::VpcInUse`] if an instance or an EKS cluster lives in the VPC, and waits if all are ending.
    pub(super) fn nothing_lives_in(&self, vpc: &str) -> Judged<()> {
        let (inventory, owners) = (self.inventory, &self.inventory.owners);
        let interfaces = inventory.candidates.interfaces_in.get(vpc)?;
        let instances = owners.instances_in.get(&Some(vpc.into()))?;
        let in_use = |id: &str| Err(Refusal::VpcInUse(id.into()).into());
        if let Some(instance) = instances.iter().find(|it| it.is_alive()) {
            return in_use(&instance.id);
        }
        // Another account's instances show only through their interfaces.
        let unseen =
            interfaces.iter().filter_map(|it| it.instance()).filter(|id| instances.iter().all(|it| it.id != *id));
        let unseen = unseen.map(|id| match owners.instances.find(id)? {
            Some(instance) if !instance.is_alive() => Ok(()),
            _ => in_use(id),
        });
        let clusters = owners.cluster_names.get(&())?.iter().map(|name| match inventory.cluster(name)? {
            Some(cluster) if cluster.may_live_in(vpc) && cluster.is_ending() => Err(lives(cluster)),
            Some(cluster) if cluster.may_live_in(vpc) => in_use(&format!("cluster {name}")),
            _ => Ok(()),
        });
        let ending = instances
            .iter()
            .filter(|it| it.is_ending())
            .map(|it: &Instance| Err(Pending::NodeEnding(it.id.clone()).into()));
        all(unseen.chain(clusters).chain(ending))
    }
}

pub(super) fn lives(cluster: &Cluster) -> Hold {
    if cluster.is_ending() {
        Pending::ClusterBusy { name: cluster.name.clone(), status: cluster.status.clone() }.into()
    } else {
        Refusal::ClusterAlive(cluster.name.clone()).into()
    }
}
