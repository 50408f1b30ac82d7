//! What is left on a role that failed to delete.

use super::Rules;
use crate::model::resource_type::{NODEGROUP, PROFILE, ROLE};
use crate::model::{Cluster, NodegroupId, Profile, Role};
use crate::plan::candidate::{Candidate, Change, Purpose};
use crate::plan::objection::{Judged, Objection, all, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::users::{Resource, User};
use crate::recognise::{self, ProfileMaker};

impl<'a> Rules<'a> {
    /// `change` takes a policy or a profile off a node role, once its last instance has ended. The gate asks about its other
    /// users, as it does for the retry.
    pub fn unused_role(&self, role: &'a Role, change: Change<'a>) -> Judged<Candidate<'a>> {
        let tree = self.deletion.tree().filter(|tree| tree.root().is_being_deleted());
        let has_failed = tree.is_some_and(|tree| tree.remaining(ROLE).any(|it| it.id == role.name && it.has_failed()));
        stop_if(!has_failed, KeepReason::NotBeingDeleted)?;
        self.is_node_role(role)?;
        if let Change::LeaveProfile { profile, .. } = change {
            self.profile_is_left_over(role, profile)?;
        }
        let has_instances =
            self.owners.users_of(Resource::Role(role))?.iter().any(|it| matches!(it, User::Instance { .. }));
        Ok(Candidate::new(change, Proof::RoleUnused, Purpose::PreparesRetry)
            .after_if(has_instances, WaitReason::AfterTheRest))
    }

    /// Only an instance's use of a role can be seen, so the role must trust nothing else.
    pub fn is_node_role(&self, role: &Role) -> Judged {
        stop_if(!role.trusts_only("ec2"), KeepReason::RoleServesOthers(role.trusts.clone()))
    }

    /// Whether the stack deletes an instance profile, or EKS does with one of the stack's nodegroups.
    pub fn profile_goes_with_deletion(&self, profile: &Profile) -> Judged<bool> {
        if self.deletion.deletes(self.inventory, Some(PROFILE), &profile.name)? {
            return Ok(true);
        }
        if recognise::of_profile(profile.path(), &profile.name, &Default::default()) != ProfileMaker::Nodegroup {
            return Ok(false);
        }
        // Any other nodegroup that has the role is a user of it by itself.
        let resources = self.deletion.tree().into_iter().flat_map(|tree| tree.remaining(NODEGROUP));
        for id in resources.filter_map(|resource| NodegroupId::parse(&resource.id)) {
            if self.inventory.subjects.nodegroup.get(&id)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Passes if Karpenter or Auto Mode made the profile for a cluster that EKS no longer has. Any other profile can
    /// start a node with the role at any time.
    pub fn profile_is_left_over(&self, role: &Role, profile: &Profile) -> Judged {
        let in_use = || Objection::from(KeepReason::ProfileInUse(profile.name.clone()));
        let tags = self.inventory.owners.profile_tags.get(&profile.name)?;
        let (name, region) = match recognise::of_profile(profile.path(), &profile.name, tags) {
            ProfileMaker::NodeClass { cluster, region } => (cluster, region),
            // A person's profile may end in a number too, so the role or its stack must name that cluster as well.
            ProfileMaker::NamedLikeKarpenters { cluster } if self.is_for_cluster(role, cluster) => (cluster, None),
            ProfileMaker::NamedLikeKarpenters { .. } | ProfileMaker::Nodegroup | ProfileMaker::Unknown => {
                return Err(in_use());
            }
        };
        let covered = self.owners.covered_regions()?;
        stop_if(region.is_some_and(|region| covered.iter().all(|it| *it != region)), in_use())?;
        let clusters = self.owners.in_every_region(|it| vec![self.inventory.owners.clusters_in_region.get(it)])?;
        let is_it = |(cluster, its_region): &(&Cluster, &str)| {
            cluster.name == name && region.is_none_or(|it| it == *its_region)
        };
        all(clusters.into_iter().filter(is_it).map(|(cluster, its_region)| match self.lives(cluster) {
            _ if its_region != self.inventory.region => Err(in_use()),
            _ if self.retry_ends_cluster(cluster)? => Ok(()),
            Objection::Wait(reason) => Err(reason.into()),
            Objection::Keep(_) | Objection::Veto(..) => Err(in_use()),
        }))
    }

    fn is_for_cluster(&self, role: &Role, cluster: &str) -> bool {
        role.name.contains(cluster) || self.deletion.tree().is_some_and(|tree| tree.clusters().contains(&cluster))
    }
}
