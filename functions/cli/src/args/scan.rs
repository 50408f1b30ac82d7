//! The flags and examples of `scan` and `preflight`.

use clap::Args;

pub(super) const PREFLIGHT_EXAMPLES: &str = "\
Examples:
  eks-janitor preflight --cluster shop
  eks-janitor preflight --cluster shop --with-vpc && terraform destroy";

pub(super) const SCAN_EXAMPLES: &str = "\
Examples:
  eks-janitor scan --region eu-west-1
  eks-janitor scan --all-regions --json";

#[derive(Debug, Default, Args)]
pub struct ScanFlags {}
