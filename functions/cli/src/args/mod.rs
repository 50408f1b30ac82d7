//! The commands and their flags.

mod deployed;
mod guard;
mod permits;
mod scan;
mod target;
mod values;

use std::path::PathBuf;

use chrono::TimeDelta;
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
pub use deployed::Deployed;
pub use guard::Guard;
pub use permits::{Permits, Place};
pub use scan::ScanFlags;
pub(crate) use target::TargetKind;
pub use target::{TargetFlags, named};
pub(crate) use values::{clean, region};
use values::{duration, trimmed, url};

const TARGET_FLAGS: [&str; 6] = ["stack", "cluster", "nodegroup", "security_group", "subnet", "vpc"];

/// Finds what holds up the deletion of an EKS cluster or its stacks, and removes what is provably dead
#[derive(Debug, Parser)]
#[command(
    name = "eks-janitor",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  eks-janitor demo
  eks-janitor guard --cluster shop -- terraform destroy
  eks-janitor scan --all-regions
  eks-janitor explain --stack eksctl-shop-cluster
  eks-janitor fix --stack eksctl-shop-cluster

Exit status:
  0  nothing is in the way, or all was resolved
  1  something is or would be in the way
  2  an error"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The region [default: that of an ARN, AWS_REGION or the profile]
    #[arg(long, global = true, value_parser = region)]
    pub region: Option<String>,
    /// A profile of the AWS configuration, SSO ones too [default: AWS_PROFILE]
    #[arg(long, global = true, value_parser = trimmed)]
    pub profile: Option<String>,
    /// Send every AWS call here [default: AWS_ENDPOINT_URL]
    #[arg(long, global = true, value_name = "URL", value_parser = url)]
    pub endpoint_url: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// List every id, and not just the first few of a kind
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what holds a target, and what `fix` would do. Reads only
    #[command(after_help = "\
Examples:
  eks-janitor explain --stack eksctl-shop-cluster
  eks-janitor explain --security-group sg-0123456789abcdef0 --format mermaid
  eks-janitor explain --cluster shop --save shop.json
  eks-janitor explain --from shop.json")]
    Explain(Explain),
    /// Show the plan, ask, then remove what is provably dead and retry
    #[command(after_help = "\
Examples:
  eks-janitor fix --stack eksctl-shop-cluster
  eks-janitor fix --cluster shop --terminate-orphan-nodes
  eks-janitor fix --vpc vpc-0123456789abcdef0 --being-deleted
  eks-janitor fix --all --yes --timeout 20m")]
    Fix(Fix),
    /// Run the command that deletes a cluster, and clear its way meanwhile
    #[command(after_help = guard::EXAMPLES)]
    Guard(Guard),
    /// Show what would block a live cluster's deletion or be left behind
    #[command(after_help = scan::PREFLIGHT_EXAMPLES)]
    Preflight {
        /// The cluster's name or ARN
        #[arg(long, value_name = "NAME")]
        cluster: String,
        /// The VPC will be deleted too, by something other than the cluster's stack
        #[arg(long)]
        with_vpc: bool,
    },
    /// List what is stuck, what dead clusters left, and what it costs. Reads only
    #[command(after_help = scan::SCAN_EXAMPLES)]
    Scan {
        /// Scan every region that is enabled in the account
        #[arg(long)]
        all_regions: bool,
        #[command(flatten)]
        flags: ScanFlags,
    },
    /// Ask the deployed janitor to take up a target
    #[command(after_help = "\
Examples:
  eks-janitor request --stack eksctl-shop-cluster --wait
  eks-janitor request --cluster shop --in-region us-east-1 --dry-run --wait")]
    Request(Request),
    /// List the deployed janitor's jobs, and what they removed
    #[command(after_help = "\
Examples:
  eks-janitor history
  eks-janitor history shop --limit 5 --json")]
    History(History),
    /// Check the deployment: trail, rules, forwarders, subscription, dead letters
    #[command(after_help = "\
Examples:
  eks-janitor doctor
  eks-janitor doctor --deployment janitor-staging --region eu-west-1")]
    Doctor(Deployed),
    /// Watch a failed deletion being fixed, in memory. Needs no AWS account
    Demo,
    /// Print a completion script for a shell
    #[command(after_help = "\
Examples:
  source <(eks-janitor completions bash)
  eks-janitor completions fish > ~/.config/fish/completions/eks-janitor.fish")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("subject").required(true).args(TARGET_FLAGS).arg("from")))]
pub struct Explain {
    /// Write all that was read to this file, for --from. - is standard output
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    pub save: Option<PathBuf>,
    /// How to print the result [default: text]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub deployed: Deployed,
    #[command(flatten)]
    pub target: TargetFlags,
    /// An inventory that --save wrote, or - for standard input. Needs no AWS account
    #[arg(long, value_name = "FILE", help_heading = "Target (give one)")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub permits: Permits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Mermaid,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("subject").required(true).args(TARGET_FLAGS).arg("all")))]
pub struct Fix {
    /// Do not ask. Needed where there is no terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Stop after this long, such as 90s or 20m, and report what is left
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<TimeDelta>,
    #[command(flatten)]
    pub deployed: Deployed,
    #[command(flatten)]
    pub target: TargetFlags,
    /// All that `scan` finds in the region
    #[arg(long, help_heading = "Target (give one)")]
    pub all: bool,
    #[command(flatten)]
    pub permits: Permits,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("subject").required(true).args(TARGET_FLAGS)))]
#[command(mut_arg("nodegroup", |it| it.hide(true)))]
pub struct Request {
    /// The target's region, if that is not the janitor's own
    #[arg(long, value_name = "REGION", value_parser = region)]
    pub in_region: Option<String>,
    /// Have it plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Wait for the job to close, and print its report
    #[arg(long)]
    pub wait: bool,
    /// The longest to wait
    #[arg(long, value_name = "SECONDS", default_value_t = 10_800, requires = "wait")]
    pub timeout: u32,
    #[command(flatten)]
    pub deployed: Deployed,
    #[command(flatten)]
    pub target: TargetFlags,
}

#[derive(Debug, Args)]
pub struct History {
    /// Only jobs whose target's name or id contains this
    #[arg(value_parser = trimmed)]
    pub name: Option<String>,
    /// The most jobs to list, newest first
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
    #[command(flatten)]
    pub deployed: Deployed,
}
