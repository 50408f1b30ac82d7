//! The flags and examples of `scan`.

use chrono::TimeDelta;
use clap::Args;
use itertools::Itertools;
use janitor_core::text::clean;

use super::values::{age, region, trimmed};

pub(super) const EXAMPLES: &str = "\
Examples:
  eks-janitor scan --region eu-west-1
  eks-janitor scan --all-regions --json
  eks-janitor scan --older-than 30d --script > clean-up.sh
  eks-janitor scan --profiles 'dev-*,staging' --regions eu-west-1,us-east-1 --csv > dead.csv";

#[derive(Debug, Args)]
pub struct Scan {
    /// Scan every region that is enabled in the account
    #[arg(long)]
    pub all_regions: bool,
    /// Scan these regions, separated by commas
    #[arg(long, value_name = "LIST", value_parser = regions, conflicts_with = "all_regions")]
    regions: Vec<List>,
    /// Scan the accounts of these profiles, separated by commas, with * and ? as wildcards
    #[arg(long, value_name = "LIST", value_parser = profiles)]
    profiles: Vec<List>,
    /// Print one line of CSV for each thing
    #[arg(long)]
    pub csv: bool,
    /// Print the commands that would clean up, as a shell script to review
    #[arg(long, conflicts_with = "csv")]
    pub script: bool,
    /// Only what was deleted at least this long ago, such as 12h or 30d
    #[arg(long, value_name = "TIME", value_parser = age)]
    pub older_than: Option<TimeDelta>,
}

/// The value of one flag, which may be repeated.
#[derive(Clone, Debug)]
struct List(Vec<String>);

impl Scan {
    pub fn regions(&self) -> Vec<String> {
        self.regions.iter().flat_map(|list| &list.0).unique().cloned().collect()
    }

    pub fn profiles(&self) -> Vec<String> {
        self.profiles.iter().flat_map(|list| &list.0).unique().cloned().collect()
    }
}

impl List {
    /// A stray comma, or the lines of a file, are as good as the clean form.
    fn parse(text: &str, entry: fn(&str) -> Result<String, &'static str>) -> Result<Self, &'static str> {
        let entries = text.split([',', '\n']).filter(|it| !clean(it).is_empty()).map(entry);
        Some(Self(entries.try_collect()?)).filter(|list| !list.0.is_empty()).ok_or("it is empty")
    }
}

fn regions(text: &str) -> Result<List, &'static str> {
    List::parse(text, region)
}

fn profiles(text: &str) -> Result<List, &'static str> {
    List::parse(text, trimmed)
}
