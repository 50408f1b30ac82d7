//! Turns a seed into an account, a schedule and a deployment.

use fastrand::Rng;
use itertools::Itertools;
use janitor_core::intake::Envelope;
use janitor_core::model::name_of;
use janitor_core::settings::Settings;
use janitor_sim::{Account, Chaos, Deployment, World, minutes, seconds};

use crate::litter::{Effect, Litter};
use crate::shields::{Attention, Veto};
use crate::site::{Fate, Site};
use crate::tenants::Tenants;
use crate::truth::{Incarnation, Truth};
use crate::{noise, operator, second_thoughts};

/// One name is the start of another, so that an inexact match does harm.
const NAMES: [&str; 3] = ["shop", "shop-2", "blog"];

pub struct Scenario {
    pub janitor: Deployment,
    pub settings: Settings,
    pub truth: Truth,
    pub tenants: Tenants,
    /// Each with the worst that anything does to its teardown: [`Effect::HoldsVpc`] is settled one way or the other.
    pub sites: Vec<(Site, Effect)>,
    /// A cluster whose deletion somebody begins, and gives up.
    pub spared: Option<Incarnation>,
    /// Sent before the janitor was deployed.
    pub missed: Vec<Envelope>,
    pub chaos: Chaos,
    /// The janitor was there from the start, and nothing fails.
    pub is_calm: bool,
}

impl Scenario {
    pub fn generate(seed: u64) -> Self {
        let (mut rng, mut aws, truth) = (Rng::with_seed(seed), Account::new(), Truth::default());
        let settings = Settings {
            terminate_orphan_nodes: rng.bool(),
            remove_unowned_interfaces: rng.bool(),
            ..Settings::default()
        };
        let tenants = Tenants::default();
        let sites = generate_sites(&mut aws, &mut rng, &truth, &tenants, &settings);
        let all = sites.iter().map(|(site, _)| site.clone()).collect_vec();
        let settings = narrowed(settings, &all);
        for site in &all {
            noise::schedule(&mut aws, &mut rng, site, &all);
            let site = site.clone();
            aws.after(seconds(rng.i64(10..600)), move |aws| site.tear_down(aws));
        }

        let is_calm = rng.u8(..4) == 0;
        if !is_calm && rng.u8(..4) == 0 {
            aws.wait(minutes(rng.i64(5..90)));
        }
        let missed = std::mem::take(&mut aws.events);
        aws.patrol();
        let (world, chaos) = (World::new(aws), if is_calm { Chaos::default() } else { generate_chaos(&mut rng) });
        world.unleash(chaos);
        let is_thorough = rng.u16(..500) == 0;
        if !is_thorough {
            world.hurry();
        }
        let janitor = Deployment::with(world, settings.clone());
        janitor.services().checks_records.set(is_thorough);
        for site in &all {
            site.shields
                .attention
                .get_or_init(|| Attention { is_full: is_calm, notices: janitor.services().reports.clone() });
            operator::schedule(&janitor, &mut rng, &settings, site, &all);
        }
        let spared = second_thoughts::add(&janitor, &mut rng, &truth);
        Self { janitor, settings, truth, tenants, sites, spared, missed, chaos, is_calm }
    }
}

/// Where a site's veto is a pattern, that pattern lists every other name.
fn narrowed(mut settings: Settings, sites: &[Site]) -> Settings {
    let (outside, inside): (Vec<_>, Vec<_>) = sites.iter().partition(|it| it.veto == Some(Veto::ClusterOutsidePattern));
    if !outside.is_empty() {
        let names = inside.iter().map(|it| it.cluster.name.as_str());
        settings.cluster_name_pattern = names.chain(["*-alias", "*-kops", "spared"]).join(",");
    }
    let outside = sites.iter().filter_map(|it| it.veto?.stack_outside_pattern(it)).collect_vec();
    if !outside.is_empty() {
        let names = sites.iter().flat_map(Site::stacks).map(|id| name_of(id));
        settings.stack_name_pattern =
            names.filter(|it| !outside.contains(it)).chain(["old-*", second_thoughts::STACK_NAME]).join(",");
    }
    settings
}

fn generate_sites(
    aws: &mut Account,
    rng: &mut Rng,
    truth: &Truth,
    tenants: &Tenants,
    settings: &Settings,
) -> Vec<(Site, Effect)> {
    let (common, mut names, mut sites) = (aws.network(), NAMES, Vec::<(Site, Effect)>::new());
    rng.shuffle(&mut names);
    let names = &names[..match rng.u8(..20) {
        0 => 3,
        1..4 => 2,
        _ => 1,
    }];
    // With nothing but garbage about, a teardown gets to its end, where most removals are.
    let is_tidy = rng.bool();
    noise::add_earlier_namesakes(aws, rng, names);
    if rng.bool() {
        // It shields nothing of its tenants'.
        let stack = aws.stack("network").network(&common).id();
        aws.protect(&stack);
    }
    for name in names {
        // A host that something else stops may have a veto, which would reach its guest.
        let host = sites.iter_mut().find(|(host, effect)| host.owns_vpc && *effect != Effect::Stops);
        let network = match (rng.u8(..5), host) {
            // It lives in a VPC that its neighbour's teardown wants to delete.
            (0, Some((host, effect))) => {
                *effect = Effect::Stops;
                Some(host.network.clone())
            }
            (0..=2, _) => Some(common.clone()),
            _ => None,
        };
        let site = Site::generate(aws, rng, truth, name, network, is_tidy);
        let vpc_owner =
            sites.iter().map(|(it, _)| it).chain([&site]).find(|it| it.owns_vpc && it.network == site.network);
        let mut effects = Litter { aws, rng, truth, settings, site: &site, vpc_owner, has_kept_something: false }
            .scatter(is_tidy || site.veto.is_some());
        if site.fate == Fate::Ends && rng.u8(..4) == 0 {
            let is_same_vpc = site.network == common && rng.bool();
            let network = if is_same_vpc { common.clone() } else { aws.network() };
            noise::reuse_name(aws, site.clone(), network, seconds(rng.i64(20..120)), 60);
            effects.extend(is_same_vpc.then_some(Effect::Stops));
        }
        if is_tidy && rng.u8(..5) < 2 {
            tenants.add(aws, rng, truth, &site);
            effects.push(Effect::Stops);
        }
        effects.extend(site.veto.map(|_| Effect::Stops));
        let settled = effects.into_iter().map(|effect| match effect {
            Effect::HoldsVpc if site.owns_vpc && site.fate == Fate::Ends => Effect::Stops,
            Effect::HoldsVpc => Effect::None,
            effect => effect,
        });
        let worst = settled.max().unwrap_or(Effect::None);
        sites.push((site, worst));
    }
    sites
}

/// Each kind of fault is off in some runs, so that one does not always hide another.
fn generate_chaos(rng: &mut Rng) -> Chaos {
    let seed = rng.u64(..);
    let mut chance = |most: f64| if rng.bool() { most * rng.f64() } else { 0.0 };
    Chaos {
        seed,
        failed_calls: chance(0.04),
        crashes: chance(0.02),
        stale_reads: chance(0.5),
        lost_events: chance(0.8),
        duplicates: chance(0.4),
        late_events: chance(0.6),
    }
}
