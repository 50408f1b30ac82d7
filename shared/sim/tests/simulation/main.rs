//! Deterministic simulation: each seed is an account, a schedule of deletions and faults, and one run of the janitor.
//!
//! ```text
//! SIM_SEEDS=1000000 cargo test --profile simulation -p janitor-sim --test simulation -- --nocapture
//! SIM_FIRST_SEED=1234 SIM_SEEDS=1 cargo test -p janitor-sim --test simulation -- --nocapture
//! ```
//!
//! The second replays one seed, and prints its history and its notices.

mod drains;
mod litter;
mod noise;
mod operator;
mod properties;
mod scenario;
mod second_thoughts;
mod shields;
mod site;
mod tenants;
mod truth;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, panic, thread};

use itertools::Itertools;

const DEFAULT_SEEDS: u64 = 2000;

/// How often each thing happened, by name.
type Tally = BTreeMap<&'static str, usize>;

/// A run that did none of these would pass without showing anything.
const MUST_HAPPEN: [&str; 23] = [
    "ec2:DeleteNetworkInterface",
    "ec2:DetachNetworkInterface",
    "elasticloadbalancing:DeleteLoadBalancer",
    "elasticloadbalancing:DeleteTargetGroup",
    "ec2:DeleteSecurityGroup",
    "ec2:RevokeSecurityGroupIngress",
    "ec2:DeleteVpcEndpoints",
    "iam:DetachRolePolicy",
    "iam:RemoveRoleFromInstanceProfile",
    "ec2:TerminateInstances",
    "cloudformation:DeleteStack",
    "eks:DeleteNodegroup",
    properties::FINISHED,
    properties::RESCUED,
    properties::RESCUED_WITHOUT_STACK,
    properties::BY_COMMAND,
    properties::SPARED,
    properties::TENANTS,
    properties::VETOED,
    properties::SPENT_RETRIES,
    drains::DRAINED,
    drains::NO_PERMIT,
    drains::VETOED,
];

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Every tenth seed also has a drain, which may start real programs and so costs more than the rest.
fn check(seed: u64, is_verbose: bool) -> Tally {
    let mut tally = properties::check(seed, is_verbose);
    tally.extend((seed % 10 == 5).then(|| drains::check(seed)).into_iter().flatten());
    tally
}

#[test]
fn every_seed_keeps_the_promises() {
    let (first, count) = (setting("SIM_FIRST_SEED", 0), setting("SIM_SEEDS", DEFAULT_SEEDS));
    let (next, first_failure) = (AtomicU64::new(first), AtomicU64::new(u64::MAX));
    let tally = Mutex::new(Tally::new());
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < first_failure.load(Ordering::Relaxed).min(first + count)) {
            match panic::catch_unwind(|| check(seed, count == 1)) {
                Ok(counts) => counts.into_iter().for_each(|(it, n)| *tally.lock().unwrap().entry(it).or_default() += n),
                Err(_) => drop(first_failure.fetch_min(seed, Ordering::Relaxed)),
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });

    let (seed, tally) = (first_failure.into_inner(), tally.into_inner().unwrap());
    assert!(seed == u64::MAX, "seed {seed} is the first to fail: replay it with SIM_FIRST_SEED={seed} SIM_SEEDS=1");
    println!("{count} seeds\n{}", tally.iter().map(|(name, count)| format!("{count:10} {name}")).join("\n"));
    let missing = MUST_HAPPEN.into_iter().filter(|name| tally.get(name).is_none_or(|count| *count == 0)).collect_vec();
    assert!(count < DEFAULT_SEEDS || missing.is_empty(), "the generator never led to {missing:?}");
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..10 {
        let [first, second] = [seed; 2].map(|seed| {
            let mut janitor = scenario::Scenario::generate(seed).janitor;
            janitor.settle();
            (janitor.world().calls().clone(), janitor.reports())
        });
        assert_eq!(first, second, "seed {seed}");
    }
}
