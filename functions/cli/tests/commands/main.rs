//! The commands on the in-memory account, in one test binary because each links the EC2 SDK.

mod explain;
mod fix;
mod fix_all;
mod flags;
mod formats;
mod guard;
mod offline;
mod operator;
mod preflight;
mod printed_commands;
mod rights;
mod scan;
mod scan_costs;

use clap::Parser;
use eks_janitor::account::Account;
use eks_janitor::args::{self, Cli, Command};
use eks_janitor::output::Answer;
use janitor_core::intake::TargetSpec;
use janitor_core::report::Layout;
use janitor_sim::build::EksctlCluster;
use janitor_sim::{ACCOUNT_ID, HOME_REGION, World};

const NARROW: Layout = Layout { width: 80, most_ids: 4, ..Layout::NOTICE };

/// With the settings that these flags of `fix` give.
fn account<'a>(world: &'a World, flags: &[&str]) -> Account<'a> {
    let Command::Fix(fix) = Cli::parse_from(["eks-janitor", "fix", "--all"].iter().chain(flags)).command else {
        unreachable!()
    };
    let settings = fix.permits.settings().unwrap();
    Account { clouds: world, clock: world, id: ACCOUNT_ID.into(), region: HOME_REGION.into(), profile: None, settings }
}

fn named(key: &str, text: &str) -> TargetSpec {
    args::named(key, text).unwrap()
}

/// The answer's text on one line, so that a test need not know where it wraps.
fn words(answer: &impl Answer) -> String {
    answer.text(NARROW).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn changed(world: &World) -> Vec<String> {
    world.changes().iter().map(|change| change.id.clone()).collect()
}

/// An eksctl cluster whose stack failed on one leaked interface.
fn stuck_shop() -> (World, EksctlCluster, String) {
    let mut aws = janitor_sim::Account::new();
    let shop = aws.eksctl_cluster("shop");
    let leak = aws.leak(&shop.network).id();
    aws.fail_stack(&shop.stack);
    (World::new(aws), shop, leak)
}
