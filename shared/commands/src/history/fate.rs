//! What has become of the things that report mode would have removed. One that is in use again would have been a
//! wrong deletion.

use itertools::Itertools;
use janitor_core::error::CloudError;
use janitor_core::inventory::{Inventory, Known};
use janitor_core::model::{Interface, VpcId};
use janitor_core::plan::Kind;
use janitor_core::recognise::{self, InterfaceMaker};

use super::job::{Fate, PastChange, PastJob};
use crate::context::Context;

impl Fate {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Gone => "it has since gone",
            Self::StillIdle => "it is still idle",
            Self::BackInUse => "it CAME BACK INTO USE",
        }
    }

    fn in_use_if(condition: bool) -> Self {
        if condition { Self::BackInUse } else { Self::StillIdle }
    }
}

/// Fills in each fate. With `checks_targets`, a job whose target has gone since is no longer stuck.
pub(super) async fn check(context: &Context<'_>, jobs: &mut [PastJob], checks_targets: bool) -> Vec<CloudError> {
    let mut errors = Vec::new();
    for (region, mut jobs) in jobs.iter_mut().into_group_map_by(|job| job.region.clone()) {
        let judge = |inventory: &Inventory| {
            let of_job = |job: &&mut PastJob| {
                let is_over = checks_targets && job.is_stuck && inventory.is_gone(&job.target) == Ok(true);
                (is_over, job.planned.iter().map(|it| fate(inventory, it).ok().flatten()).collect_vec())
            };
            jobs.iter().map(of_job).collect_vec()
        };
        let (answers, inventory) = match (Context { region, ..context.clone() }).look(judge).await {
            Ok(looked) => looked,
            Err(error) => {
                errors.push(error);
                continue;
            }
        };
        errors.extend(inventory.failures);
        for (job, (is_over, fates)) in jobs.iter_mut().zip(answers) {
            job.is_stuck &= !is_over;
            for (change, fate) in job.planned.iter_mut().zip(fates) {
                change.since = fate;
            }
        }
    }
    errors
}

/// `None` where the record does not say enough to tell.
fn fate(inventory: &Inventory, change: &PastChange) -> Known<Option<Fate>> {
    let (id, then, candidates) = (change.item.id.as_str(), &change.definition, &inventory.candidates);
    let vpc = VpcId::new(then["vpc"].as_str().unwrap_or_default());
    let serves = |id: &str| Ok(inventory.balancing.targets.get(id)?.iter().any(|it| it.healthy));
    let has_workers = |group: &str| Ok(candidates.interfaces_using.get(group)?.iter().any(is_at_work));
    let target_groups = || candidates.target_groups_in.get(&Some(vpc.into()));
    let is_in_use: Option<Known<bool>> = match change.item.kind {
        Kind::Interface => {
            let instance_then = then["attachment"]["instance"].as_str();
            inventory
                .subjects
                .interfaces
                .find(id)?
                .map(|it| Ok(!it.is_detached() && (instance_then.is_none() || it.instance() != instance_then)))
        }
        Kind::SecurityGroup => inventory.subjects.groups.find(id)?.map(|_| has_workers(id)),
        Kind::Rule => inventory.subjects.rules.find(id)?.map(|it| it.peer.as_deref().map_or(Ok(false), has_workers)),
        Kind::Instance => {
            let cluster_lives = || Ok(inventory.cluster(change.item.cluster.as_deref().unwrap_or_default())?.is_some());
            inventory.owners.instances.find(id)?.filter(|it| it.is_alive()).map(|_| cluster_lives())
        }
        Kind::PolicyAttachment | Kind::ProfileMembership => {
            let (name, part) = id.split_once('/').unwrap_or_default();
            let role = candidates.role.get(name)?.as_ref();
            let role = role.filter(|role| {
                role.policies.iter().any(|it| it.ends_with(part)) || role.profiles.iter().any(|it| it.name == part)
            });
            let has_users = |arn: &String| {
                Ok(!inventory.owners.instances_using.get(&(inventory.region.clone(), arn.clone()))?.is_empty())
            };
            role.map(|role| any(role.profiles.iter().map(|it| has_users(&it.arn))))
        }
        _ if vpc.is_empty() => return Ok(None),
        Kind::LoadBalancer => {
            inventory.balancers_in(vpc)?.find(|it| it.id == id).map(|balancer| match balancer.is_classic() {
                true => serves(id),
                false => any(inventory.target_groups_behind(balancer)?.iter().map(|it| serves(&it.arn))),
            })
        }
        Kind::TargetGroup => target_groups()?.iter().find(|it| it.arn == id).map(|_| serves(id)),
        Kind::Endpoint => {
            let found = candidates.endpoints_in.get(vpc)?.iter().find(|it| it.id == id && it.state != "deleted");
            found.map(|_| Ok(candidates.interfaces_in.get(vpc)?.iter().any(is_at_work)))
        }
        Kind::Role | Kind::Nodegroup | Kind::Cluster | Kind::Stack | Kind::KubernetesObject | Kind::Other => {
            return Ok(None);
        }
    };
    Ok(Some(is_in_use.transpose()?.map_or(Fate::Gone, Fate::in_use_if)))
}

/// A balancer's or an endpoint's own interfaces are attached however idle it is.
fn is_at_work(interface: &Interface) -> bool {
    !interface.is_detached()
        && !matches!(
            recognise::of_interface(interface),
            InterfaceMaker::Balancer { .. } | InterfaceMaker::Endpoint { .. }
        )
}

fn any(answers: impl Iterator<Item = Known<bool>>) -> Known<bool> {
    Ok(answers.collect_vec().into_iter().collect::<Known<Vec<_>>>()?.contains(&true))
}
