//! The flags and examples of `history`.

use clap::Args;
use janitor_core::report::Outcome;

use super::values::{Since, outcome, since, trimmed};

pub(super) const EXAMPLES: &str = "\
Examples:
  eks-janitor history sg-0123456789abcdef0
  eks-janitor history --since 14d --summary
  eks-janitor history --organization --stuck";

#[derive(Debug, Args)]
pub struct History {
    /// Only the targets, and the things that were removed or kept, whose name or id contains this
    #[arg(value_name = "ID", value_parser = trimmed)]
    pub name: Option<String>,
    /// Only since this long ago, such as 7d, or since this day
    #[arg(long, value_name = "TIME", value_parser = since)]
    pub since: Option<Since>,
    /// Only jobs with this outcome: resolved, blocked, gave-up, planned or refused
    #[arg(long, value_parser = outcome)]
    pub outcome: Option<Outcome>,
    /// Only what is stuck now
    #[arg(long)]
    pub stuck: bool,
    /// Give totals, in place of each job
    #[arg(long)]
    pub summary: bool,
    /// Read every member account's reports. Run it in the hub's account and region
    #[arg(long, alias = "organisation")]
    pub organization: bool,
    /// The most jobs to list, newest first
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
}
