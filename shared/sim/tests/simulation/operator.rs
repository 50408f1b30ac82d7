//! The commands that an operator runs beside the deployed janitor, with the same patterns and permits.

use chrono::TimeDelta;
use fastrand::Rng;
use janitor_core::ports::Clock;
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use janitor_sim::{Deployment, seconds};

use crate::site::{Fate, Site};

/// Any target, at any time. The operator vouches only for what the site's tool does mean to delete.
pub fn schedule(janitor: &Deployment, rng: &mut Rng, settings: &Settings, site: &Site) {
    if rng.u8(..if site.veto.is_some() { 2 } else { 6 }) > 0 {
        return;
    }
    let (delay, mut settings) = (seconds(rng.i64(0..3000)), settings.clone());
    let for_group = site.fate == Fate::Ends && rng.bool();
    let for_vpc = for_group && site.owns_vpc;
    let (target, vouches) = match (rng.u8(..6), site.stacks()) {
        (0, stacks) if !stacks.is_empty() => (Target::Stack { id: stacks[rng.usize(..2)].clone() }, (false, false)),
        (1, _) => (Target::SecurityGroup { id: site.cluster_group.clone() }, (for_group, false)),
        (2, _) => (Target::Subnet { id: site.network.subnet.clone() }, (false, for_vpc)),
        (3, _) => (Target::Vpc { id: site.network.vpc.clone() }, (false, for_vpc)),
        _ => (Target::Cluster { name: site.cluster.name.clone(), vpcs: [].into(), named: true }, (for_group, for_vpc)),
    };
    match target {
        Target::Cluster { .. } => (settings.with_groups, settings.with_vpc) = vouches,
        _ => settings.being_deleted = vouches.0 || vouches.1,
    }
    let vouched = [(&site.group_vouched, vouches.0), (&site.vpc_vouched, vouches.1)];
    vouched.into_iter().filter(|it| it.1).for_each(|(since, _)| since.set(janitor.world().now() + delay));
    janitor.command(delay, target, settings);
}

/// What the notice advises when a destroy is run again too long after its cluster's end for refusals to count.
pub fn vouch_for_the_rest(janitor: &Deployment, settings: &Settings, site: &Site) {
    let group = (Target::SecurityGroup { id: site.cluster_group.clone() }, &site.group_vouched);
    let vpc = site.owns_vpc.then(|| (Target::Vpc { id: site.network.vpc.clone() }, &site.vpc_vouched));
    for (target, vouched) in [group].into_iter().chain(vpc) {
        vouched.set(janitor.world().now());
        janitor.command(TimeDelta::zero(), target, Settings { being_deleted: true, ..settings.clone() });
    }
}
