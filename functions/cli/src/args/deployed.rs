//! The flag that names a deployed janitor.

use clap::Args;

#[derive(Debug, Args)]
pub struct Deployed {
    /// The name or id of the janitor's own stack
    #[arg(long, value_name = "STACK", env = "EKS_JANITOR_DEPLOYMENT", default_value = Self::DEFAULT)]
    pub deployment: String,
}

impl Deployed {
    pub(crate) const DEFAULT: &str = "eks-janitor";
}
