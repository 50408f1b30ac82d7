//! The rules for the policies and instance profiles that are left on a role which failed to delete.

use super::Rules;
use crate::model::resource_type::{NODEGROUP, PROFILE, ROLE};
use crate::model::{Cluster, ClusterName, NodegroupId, Profile, Role};
use crate::plan::candidate::{Candidate, Change, Purpose};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::users::{Resource, User};
use crate::recognise::{self, ProfileMaker};

impl<'a> Rules<'a> {
    /// Proposes `change`, which takes a policy or an instance profile off a node role, once the role's last instance
    /// has ended. The gate checks the role's other users, as it does for the retry.
    pub fn unused_role(&self, role: &'a Role, change: Change<'a>) -> Judged<Candidate<'a>> {
        let tree = self.deletion.tree().filter(|tree| tree.root().is_being_deleted());
        let has_failed = tree.is_some_and(|tree| tree.remaining(ROLE).any(|it| it.id == role.name && it.has_failed()));
        stop_if(!has_failed, KeepReason::NotBeingDeleted)?;
        self.is_node_role(role)?;
        if let Change::LeaveProfile { profile, .. } = change {
            self.profile_is_left_over(role, profile)?;
        }
        let has_instances =
            self.ownership.users_of(Resource::Role(role))?.iter().any(|it| matches!(it, User::Instance { .. }));
        Ok(Candidate::new(change, Proof::RoleUnused, Purpose::PreparesRetry)
            .after_if(has_instances, WaitReason::AfterTheRest))
    }

    /// Passes if the role trusts only EC2. Use by an instance is the only use of a role that the janitor can see.
    pub fn is_node_role(&self, role: &Role) -> Judged {
        stop_if(!role.trusts_only("ec2"), KeepReason::RoleServesOthers(role.trusts.clone()))
    }

    /// Whether the stack deletes an instance profile, or EKS deletes it with one of the stack's nodegroups.
    pub fn profile_goes_with_deletion(&self, profile: &Profile) -> Judged<bool> {
        if self.deletion.deletes(self.inventory, Some(PROFILE), &profile.name)? {
            return Ok(true);
        }
        if recognise::of_profile(profile.path(), &profile.name, &Default::default()) != ProfileMaker::Nodegroup {
            return Ok(false);
        }
        // The profile might belong to a nodegroup outside the stack. Such a nodegroup is found separately, as a user of
        // the role.
        let resources = self.deletion.tree().into_iter().flat_map(|tree| tree.remaining(NODEGROUP));
        for id in resources.filter_map(|resource| NodegroupId::parse(&resource.id)) {
            if self.inventory.subjects.nodegroup.get(&id)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Passes if Karpenter or Auto Mode made the instance profile for a cluster that EKS no longer has. Any other
    /// profile can start a node with the role at any time.
    pub fn profile_is_left_over(&self, role: &Role, profile: &Profile) -> Judged {
        let in_use = || Objection::from(KeepReason::ProfileInUse(profile.name.clone()));
        let tags = self.inventory.owners.profile_tags.get(&profile.name)?;
        let (name, region) = match recognise::of_profile(profile.path(), &profile.name, tags) {
            ProfileMaker::NodeClass { cluster, region } => (cluster, region),
            // A profile that a person named may end in a number too, so the role or its stack must also name that
            // cluster.
            ProfileMaker::NamedLikeKarpenters { cluster } if self.is_for_cluster(role, cluster) => (cluster, None),
            ProfileMaker::NamedLikeKarpenters { .. } | ProfileMaker::Nodegroup | ProfileMaker::Unknown => {
                return Err(in_use());
            }
        };
        let covered = self.ownership.covered_regions()?;
        stop_if(region.is_some_and(|region| covered.iter().all(|it| *it != region)), in_use())?;
        let clusters = self.ownership.in_every_region(|it| vec![self.inventory.owners.clusters_in_region.get(it)])?;
        let is_it = |(cluster, its_region): &(&Cluster, &str)| {
            cluster.name == name && region.is_none_or(|it| it == *its_region)
        };
        all(clusters.into_iter().filter(is_it).map(|(cluster, its_region)| {
            match self.objection_to_live_cluster(cluster) {
                _ if its_region != self.inventory.region => Err(in_use()),
                _ if self.retry_ends_cluster(cluster)? => Ok(()),
                Objection::Wait(reason) => Err(reason.into()),
                Objection::Keep(_) | Objection::Veto(..) => Err(in_use()),
            }
        }))
    }

    fn is_for_cluster(&self, role: &Role, cluster: &ClusterName) -> bool {
        role.name.contains(cluster.as_str())
            || self.deletion.tree().is_some_and(|tree| tree.clusters().contains(&cluster))
    }
}
