//! Whether the cluster of a given name is alive or dead. Every rule, command and report asks here.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::inventory::{Inventory, Known, Unknown};
use crate::model::{Cluster, SecurityGroup};
use crate::model::{ClusterName, ClusterNameBuf, ClusterRecord, VpcId};
use crate::recognise::{self, OwningCluster};
use crate::tree::Tree;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life<'a> {
    Alive(&'a Cluster),
    /// The cluster is `DELETING`, which counts as alive.
    Ending(&'a Cluster),
    Dead(Evidence),
    /// EKS has no such cluster. That alone proves nothing, because kOps uses the same tags, and a live cluster's
    /// controllers can be configured with another name.
    Unproven,
}

/// What shows that a cluster is dead, in addition to EKS saying that it has no such cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    DeletionOnRecord,
    /// An earlier look saw the cluster alive, or saw the proof of its death.
    OnRecord,
    StackResource,
    EksGroup,
    /// The operator says that the cluster is gone.
    Stated,
    /// Nothing in the VPC could be running a cluster. Only the planner gives this answer, since it counts only if the
    /// VPC is being deleted or somebody has asked about the cluster by name.
    EmptyVpc,
}

/// Answers questions about clusters, from an inventory and from what the caller knows besides.
#[derive(Clone, Copy)]
pub struct Clusters<'a> {
    pub inventory: &'a Inventory,
    /// The clusters that the job has seen itself.
    pub seen: &'a [ClusterRecord],
    /// The job's own stack, whose resources are known without a look-up.
    pub tree: Option<&'a Tree<'a>>,
    /// The names that an operator says are gone.
    pub stated_gone: Option<&'a BTreeSet<ClusterNameBuf>>,
}

impl<'a> Clusters<'a> {
    /// For a caller that knows nothing besides the inventory.
    pub fn of(inventory: &'a Inventory) -> Self {
        Self { inventory, seen: &[], tree: None, stated_gone: None }
    }

    /// Whether the cluster lives in this VPC or, with no VPC, anywhere in the region.
    pub fn life(&self, name: &ClusterName, vpc: Option<&VpcId>) -> Known<Life<'a>> {
        Ok(match self.living(name, vpc)? {
            Some(cluster) if cluster.is_ending() => Life::Ending(cluster),
            Some(cluster) => Life::Alive(cluster),
            None => self.evidence(name, vpc)?.map_or(Life::Unproven, Life::Dead),
        })
    }

    fn evidence(&self, name: &ClusterName, vpc: Option<&VpcId>) -> Known<Option<Evidence>> {
        let records = self.records(name, vpc)?;
        let has_group = || match vpc {
            Some(vpc) => Ok(!self.eks_groups(name, vpc)?.is_empty()),
            None => Ok(self.inventory.candidates.cluster_groups.get(&())?.iter().any(|it| is_eks_group(it, name))),
        };
        Ok(if records.iter().any(|it| it.ending_at.is_some()) {
            Some(Evidence::DeletionOnRecord)
        } else if self
            .tree
            .map(|it| it.deleted_clusters(self.inventory))
            .transpose()?
            .is_some_and(|it| it.contains(name))
        {
            Some(Evidence::StackResource)
        } else if has_group()? {
            Some(Evidence::EksGroup)
        } else if !records.is_empty() || (vpc.is_none() && *self.inventory.records.proven_gone.get(name)?) {
            Some(Evidence::OnRecord)
        } else {
            self.stated_gone.is_some_and(|it| it.contains(name)).then_some(Evidence::Stated)
        })
    }

    /// Whether nodes with the cluster's tags run anywhere in the region. Karpenter's nodes do not count, because they
    /// outlive their cluster.
    pub fn shows_life(&self, name: &ClusterName) -> Known<bool> {
        let mut instances = self.inventory.owners.instances_in.get(&None)?.iter();
        Ok(instances
            .any(|it| it.is_alive() && OwningCluster::of(&it.tags).mentions(name) && !recognise::is_karpenter_node(it)))
    }

    /// The cluster of this name, if EKS has one in this VPC. With no VPC, wherever it lives.
    pub fn living(&self, name: &ClusterName, vpc: Option<&VpcId>) -> Known<Option<&'a Cluster>> {
        Ok(self.inventory.cluster(name)?.filter(|it| vpc.is_none_or(|vpc| it.may_live_in(vpc))))
    }

    /// All the clusters that live in a VPC, including those that are being deleted.
    pub fn living_in(&self, vpc: &VpcId) -> Known<Vec<&'a Cluster>> {
        let names = self.inventory.owners.cluster_names.get(&())?.iter();
        names.map(|name| self.living(name, Some(vpc))).collect_vec().into_iter().filter_map(Result::transpose).collect()
    }

    /// The cluster names that are on record in a VPC or that a security group there is tagged with, whether the
    /// clusters live or not.
    pub fn names_in(&self, vpc: &VpcId) -> Known<BTreeSet<ClusterNameBuf>> {
        let (groups, stored) =
            (self.inventory.candidates.groups_in.get(vpc), self.inventory.records.clusters_in.get(vpc));
        let tagged =
            groups?.iter().filter_map(|group| OwningCluster::of(&group.tags).cluster().map(ClusterName::to_owned));
        let recorded = stored?.clusters.iter().chain(self.seen).filter(|record| record.vpc == vpc);
        Ok(tagged.chain(recorded.map(|record| record.name.clone())).collect())
    }

    /// One record for each cluster that has had this name in this VPC. All of them matter, because a resource's tags
    /// cannot tell which of those clusters created it.
    pub fn records(&self, name: &ClusterName, vpc: Option<&VpcId>) -> Known<Vec<ClusterRecord>> {
        let stored = vpc.map(|vpc| self.inventory.records.clusters_in.get(vpc)).transpose()?;
        if let Some(damaged) = stored.and_then(|it| it.damaged.get(name)) {
            return Err(Unknown::Damaged(damaged.clone()));
        }
        let mut records = Vec::new();
        for record in stored.into_iter().flat_map(|it| &it.clusters).chain(self.seen) {
            if record.name == name && vpc.is_none_or(|vpc| vpc == record.vpc) {
                record.add_to(&mut records);
            }
        }
        // If the cluster still exists, its current tags show whether the keep tag has been removed since the record was
        // made.
        for now in self.living(name, vpc)?.and_then(|it| ClusterRecord::of(it, self.inventory.read_at)).iter() {
            for record in records.iter_mut().filter(|record| record.is_same_cluster(now)) {
                record.merge(now);
            }
        }
        Ok(records)
    }

    /// The record of the last cluster of this name in this VPC. `None` if there is no record, or if one of EKS's own
    /// security groups shows that another cluster of the name has come and gone since.
    pub fn last_record(&self, name: &ClusterName, vpc: &VpcId) -> Known<Option<ClusterRecord>> {
        let records = self.records(name, Some(vpc))?.into_iter();
        let last = records.max_by_key(|it| it.ending_at.or(it.created_at).or(it.gone_at));
        Ok(match last.as_ref().and_then(|it| it.groups_left.as_ref()) {
            Some(left) if !self.eks_groups(name, vpc)?.is_subset(left) => None,
            _ => last,
        })
    }

    /// The record to store for a cluster that has been found dead in this VPC. `None` if its death is on record
    /// already.
    pub fn news_of_death(&self, name: &ClusterName, vpc: &VpcId) -> Known<Option<ClusterRecord>> {
        let last = self.last_record(name, vpc)?.unwrap_or_default();
        let were_read = self.inventory.candidates.groups_in.peek(vpc).is_some();
        let groups_left = were_read.then(|| self.eks_groups(name, vpc)).transpose()?;
        let (name, vpc, gone_at) = (name.into(), vpc.into(), Some(self.inventory.read_at));
        Ok(last.gone_at.is_none().then_some(ClusterRecord { name, vpc, gone_at, groups_left, ..last }))
    }

    fn eks_groups(&self, name: &ClusterName, vpc: &VpcId) -> Known<BTreeSet<String>> {
        let groups = self.inventory.candidates.groups_in.get(vpc)?.iter();
        Ok(groups.filter(|it| is_eks_group(it, name)).map(|it| it.id.clone()).collect())
    }
}

fn is_eks_group(group: &SecurityGroup, cluster: &ClusterName) -> bool {
    recognise::eks_cluster_of(group) == Some(cluster)
}
