//! The commands and their flags.

mod guard;
mod history;
mod permits;
mod scan;
mod target;
mod values;

use std::path::PathBuf;

use chrono::TimeDelta;
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
pub use guard::Guard;
pub use history::History;
use janitor_core::report::RunFlags;
use janitor_core::text::clean;
pub use permits::Permits;
pub use scan::Scan;
pub use target::{TargetFlags, Targets, spec};
pub use values::{Since, region};
use values::{age, timeout, trimmed, url};

/// Finds what blocks the deletion of an EKS cluster or its stacks, and removes what is provably dead
#[derive(Debug, Parser)]
#[command(
    name = "eks-janitor",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  eks-janitor demo
  eks-janitor fix --from-error destroy.log
  eks-janitor guard -- terraform destroy
  eks-janitor scan --all-regions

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
    /// The name or id of the deployed janitor's stack, or `none` not to look for one
    #[arg(long, global = true, value_name = "STACK", env = "EKS_JANITOR_DEPLOYMENT", default_value = RunFlags::USUAL_DEPLOYMENT)]
    pub deployment: String,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// List every id, and the ENIs through which each thing holds another
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Global {
    pub fn run_flags(&self) -> RunFlags {
        // A CI system sets a variable that has no value to nothing.
        let deployment = Some(clean(&self.deployment)).filter(|it| !["", RunFlags::USUAL_DEPLOYMENT].contains(it));
        RunFlags {
            profile: self.profile.clone(),
            endpoint_url: self.endpoint_url.clone(),
            deployment: deployment.map(Into::into),
        }
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what holds a target, and what `fix` would do. Reads only
    #[command(after_help = "\
Examples:
  eks-janitor explain --from-error destroy.log
  eks-janitor explain --stack eksctl-shop-cluster
  eks-janitor explain sg-0123456789abcdef0 --format mermaid
  eks-janitor explain --cluster shop --save shop.json
  eks-janitor explain --from shop.json")]
    Explain(Explain),
    /// Show the plan, ask, then remove what is provably dead and retry
    #[command(after_help = "\
Examples:
  eks-janitor fix --from-error destroy.log
  eks-janitor fix --stack eksctl-shop-cluster
  eks-janitor fix --cluster shop --terminate-orphan-nodes
  eks-janitor fix --vpc vpc-0123456789abcdef0 --being-deleted
  eks-janitor fix --all --older-than 7d --yes --timeout 20m")]
    Fix(Fix),
    /// Run the command that deletes a cluster, and clear its way meanwhile
    #[command(after_help = guard::EXAMPLES)]
    Guard(Guard),
    /// Take a live cluster out of service, so that its destroy cannot hang inside Kubernetes
    #[command(after_help = "\
Examples:
  eks-janitor drain --cluster shop --dry-run
  eks-janitor drain --cluster shop && terraform destroy
  eks-janitor drain --cluster shop --lift")]
    Drain(Drain),
    /// Show what would block a live cluster's deletion or be left behind. Reads only
    #[command(after_help = "\
Examples:
  eks-janitor preflight --cluster shop
  eks-janitor preflight --cluster shop --with-vpc && terraform destroy")]
    Preflight(Preflight),
    /// List what is stuck, what dead clusters left, and what it costs. Reads only
    #[command(after_help = scan::EXAMPLES)]
    Scan(Scan),
    /// Ask the deployed janitor to work on a target
    #[command(after_help = "\
Examples:
  eks-janitor request --stack eksctl-shop-cluster --wait
  eks-janitor request --cluster shop --in-region us-east-1 --dry-run --wait")]
    Request(Request),
    /// List what was removed, would have been, or is still blocked
    #[command(after_help = history::EXAMPLES)]
    History(History),
    /// Check the deployment: trail, rules, forwarders, subscription, dead letters
    #[command(after_help = "\
Examples:
  eks-janitor doctor
  eks-janitor doctor --deployment janitor-staging --region eu-west-1")]
    Doctor,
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
#[command(group(ArgGroup::new("subject").required(true)))]
pub struct Explain {
    /// Write all that was read to this file, for --from. - is standard output
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    pub save: Option<PathBuf>,
    /// How to print the result [default: text]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub targets: Targets,
    /// An inventory that --save wrote, or - for standard input. Needs no AWS account
    #[arg(long, value_name = "FILE", group = "subject", help_heading = target::HEADING)]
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
#[command(group(ArgGroup::new("subject").required(true)))]
pub struct Fix {
    /// Do not ask. Needed where there is no terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Stop after this long, such as 90s or 20m, and report what is left
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub timeout: Option<TimeDelta>,
    /// With --all: only what was deleted at least this long ago, such as 12h or 30d
    #[arg(long, value_name = "TIME", value_parser = age)]
    pub older_than: Option<TimeDelta>,
    #[command(flatten)]
    pub targets: Targets,
    /// All that `scan` finds in the region
    #[arg(long, group = "subject", help_heading = target::HEADING)]
    pub all: bool,
    #[command(flatten)]
    pub permits: Permits,
}

#[derive(Debug, Args)]
pub struct Drain {
    /// The cluster's name or ARN
    #[arg(long, value_name = "NAME")]
    pub cluster: String,
    /// Do not ask. Needed where there is no terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Undo a drain: remove its fence, and write out the manifests that it deleted
    #[arg(long, conflicts_with = "dry_run")]
    pub lift: bool,
    /// Stop waiting after this long, and report what is left [default: 20m]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub timeout: Option<TimeDelta>,
}

#[derive(Debug, Args)]
#[command(mut_arg("being_deleted", |it| it.hide(true)), mut_arg("no_retry", |it| it.hide(true)))]
pub struct Preflight {
    /// The cluster's name or ARN
    #[arg(long, value_name = "NAME")]
    pub cluster: String,
    #[command(flatten)]
    pub permits: Permits,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("subject").required(true)))]
#[command(mut_arg("nodegroup", |it| it.hide(true)))]
pub struct Request {
    /// The target's region, if that is not the janitor's own
    #[arg(long, value_name = "REGION", value_parser = region)]
    pub in_region: Option<String>,
    /// Only report what it would do
    #[arg(long)]
    pub dry_run: bool,
    /// Wait for the job to close, and print its report
    #[arg(long)]
    pub wait: bool,
    /// The longest to wait
    #[arg(long, value_name = "TIME", default_value = "3h", value_parser = timeout, requires = "wait")]
    pub timeout: TimeDelta,
    #[command(flatten)]
    pub target: TargetFlags,
}
