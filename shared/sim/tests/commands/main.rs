//! The commands on the in-memory account. Each is opened as the real one is, and most are run from their words.

mod causes;
mod drain;
mod explain;
mod fix;
mod fix_all;
mod flags;
mod fleet;
mod formats;
mod from_error;
mod guard;
mod guard_learning;
mod guard_output;
mod history;
mod last_step;
mod operator;
mod preflight;
mod printed_commands;
mod records;
mod scan;
mod scan_costs;

use clap::Parser;
use janitor_commands::answer::Answer;
use janitor_commands::args::{self, Cli, Command};
use janitor_commands::context::Context;
use janitor_core::report::Layout;
use janitor_core::settings::Settings;
use janitor_core::target::{SpecKind, TargetSpec};
use janitor_sim::build::EksctlCluster;
use janitor_sim::{ACCOUNT_ID, HOME_REGION, Laptop, World};

const NARROW: Layout = Layout { width: 80, most_ids: 4, ..Layout::NOTICE };

/// As `fix` with these flags opens it, on a machine that has no records yet.
fn account(world: &World, flags: &[&str]) -> Context<'static> {
    let cli = Cli::parse_from(["eks-janitor", "fix", "--all"].iter().chain(flags));
    let Command::Fix(fix) = cli.command else { unreachable!() };
    let settings = fix.permits.on_top_of(Settings::default(), ACCOUNT_ID, HOME_REGION).unwrap();
    let laptop: &Laptop = Box::leak(Laptop::new(world).into());
    futures::executor::block_on(Context::open(
        &laptop.operator,
        &*laptop.files,
        HOME_REGION,
        settings,
        cli.global.run_flags(),
    ))
    .unwrap()
}

fn named(key: &str, text: &str) -> TargetSpec {
    let kind = match key {
        "stack" => SpecKind::Stack,
        "cluster" => SpecKind::Cluster,
        "nodegroup" => SpecKind::Nodegroup,
        "securityGroup" => SpecKind::SecurityGroup,
        "subnet" => SpecKind::Subnet,
        _ => SpecKind::Vpc,
    };
    args::spec(kind, text).unwrap()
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
