//! The commands that an operator runs beside the deployed janitor, with the same patterns and permits.

use chrono::TimeDelta;
use fastrand::Rng;
use janitor_core::model::ClusterName;
use janitor_core::ports::Clock;
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use janitor_sim::{Deployment, HOME_REGION, Script, minutes, seconds};

use crate::site::{Fate, Site};

/// Any command, at any time. The operator says only of what the site's tool does mean to delete that it is going.
pub fn schedule(janitor: &Deployment, rng: &mut Rng, settings: &Settings, site: &Site, all: &[Site]) {
    if rng.u8(..if site.veto.is_some() { 2 } else { 5 }) > 0 {
        return;
    }
    let delay = seconds(rng.i64(0..3000));
    if rng.u8(..4) == 0 {
        return other_than_fix(janitor, rng, delay, settings, site, all);
    }
    let for_group = site.fate == Fate::Ends && rng.bool();
    let for_vpc = for_group && site.owns_vpc;
    let (target, says) = match (rng.u8(..6), site.stacks()) {
        (0, stacks) if !stacks.is_empty() => {
            (Target::Stack { id: (stacks[rng.usize(..2)].clone()).into() }, (false, false))
        }
        (1, _) => (Target::SecurityGroup { id: site.cluster_group.clone() }, (for_group, false)),
        (2, _) => (Target::Subnet { id: site.network.subnet.clone() }, (false, for_vpc)),
        (3, _) => (Target::Vpc { id: site.network.vpc.clone().into() }, (false, for_vpc)),
        _ => (Target::named_cluster(ClusterName::new(&site.cluster.name)), (for_group, for_vpc)),
    };
    // A VPC that goes takes its groups with it.
    let stated = [(&site.group_stated, says.0 || says.1), (&site.vpc_stated, says.1)];
    stated.into_iter().filter(|it| it.1).for_each(|(since, _)| since.set(janitor.world().now() + delay));
    janitor.fix(
        delay,
        target,
        settings.stating(|it| (it.with_groups, it.with_vpc, it.being_deleted) = (says.0, says.1, says.0 || says.1)),
    );
}

fn other_than_fix(
    janitor: &Deployment,
    rng: &mut Rng,
    delay: TimeDelta,
    settings: &Settings,
    site: &Site,
    all: &[Site],
) {
    let (laptop, name) = (janitor.laptop(), &site.cluster.name);
    let fix = settings.fix_command(&Target::named_cluster(ClusterName::new(name)), HOME_REGION).unwrap().to_string();
    let (delay, line) = match rng.u8(..5) {
        0 => (delay, "scan".into()),
        1 => (delay, fix.replace(" fix ", " preflight ")),
        2 => (delay, fix.replace(&format!("--cluster {name} "), "--all --yes ")),
        _ => {
            // It stands for a script that waits while the site's own tool runs, and may pass on what every tool prints.
            let (world, site) = (janitor.world().clone(), site.clone());
            let ends = move |_, took| (site.is_torn_down(&world.account()) || took > minutes(30)).then_some(0);
            let script = Script::new(janitor.world(), |_, _| {}, ends);
            let is_printing = rng.bool();
            all.iter().filter(|_| is_printing).for_each(|site| site.is_overheard.set(true));
            laptop.guarding(if is_printing { script.printing() } else { script });
            (TimeDelta::zero(), fix.replace(" fix ", " guard ") + " -- ./teardown.sh")
        }
    };
    janitor.run_beside(delay, laptop, &line);
}

/// What the notice advises when a destroy is run again too long after its cluster's end for refusals to count.
pub fn say_that_the_rest_is_going(janitor: &Deployment, settings: &Settings, site: &Site) {
    let group = (Target::SecurityGroup { id: site.cluster_group.clone() }, &site.group_stated);
    let vpc = site.owns_vpc.then(|| (Target::Vpc { id: site.network.vpc.clone().into() }, &site.vpc_stated));
    for (target, stated) in [group].into_iter().chain(vpc) {
        stated.set(janitor.world().now());
        janitor.fix(TimeDelta::zero(), target, settings.stating(|it| it.being_deleted = true));
    }
}
