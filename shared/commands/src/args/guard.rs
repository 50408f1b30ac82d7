//! The flags and examples of `guard`.

use std::ffi::OsString;
use std::path::PathBuf;

use chrono::TimeDelta;
use clap::Args;

use super::permits::Permits;
use super::values::timeout;

pub(super) const EXAMPLES: &str = "\
Examples:
  eks-janitor guard -- terraform destroy -auto-approve
  eks-janitor guard -- eksctl delete cluster shop --wait
  eks-janitor guard -- make destroy
  eks-janitor guard --drain --report guard.json -- tofu destroy
  eks-janitor guard --cluster shop --with-vpc -- ./teardown.sh

The guard reads what the command prints, to learn what it is deleting. The exit status is the command's last.
For `eksctl delete cluster` it says whether the cluster's stacks have gone.";

#[derive(Debug, Args)]
#[command(mut_arg("being_deleted", |it| it.hide(true)))]
pub struct Guard {
    /// The cluster that the command deletes, by name or ARN. May be repeated [default: learnt from the command and its output]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub cluster: Vec<String>,
    /// Say what it would guard and clear, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// First take the cluster out of service, as `drain` does
    #[arg(long)]
    pub drain: bool,
    /// Do not ask before the drain. This never stands in for Terraform's -auto-approve
    #[arg(long, short, requires = "drain")]
    pub yes: bool,
    /// How often the command may be run again, once what it failed on has been cleared
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(..=10))]
    pub retries: u32,
    /// The longest that the guard keeps working after the command has ended
    #[arg(long, value_name = "TIME", default_value = "40m", value_parser = timeout)]
    pub timeout: TimeDelta,
    /// Write the guard's report to this file, as JSON
    #[arg(long, value_name = "FILE", value_parser = file)]
    pub report: Option<PathBuf>,
    /// The deleting command and its arguments. It is run without a shell
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    #[command(flatten)]
    pub permits: Permits,
}

fn file(text: &str) -> Result<PathBuf, &'static str> {
    match text {
        "" | "-" => Err("give a file, since standard output is the command's. --json prints it on standard error"),
        path => Ok(path.into()),
    }
}
