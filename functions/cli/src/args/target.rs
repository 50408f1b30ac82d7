//! The flags that name a target.

use clap::Args;
use janitor_core::intake::TargetSpec;
use janitor_core::target::Target;

use super::values::clean;
use crate::failure::Failure;

#[derive(Debug, Args)]
#[command(next_help_heading = "Target (give one)")]
pub struct TargetFlags {
    /// A stack that is being deleted or failed to be, by name or id
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// What a deleted cluster left behind, by name or ARN
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// A nodegroup that is being deleted or failed to be, or its ARN
    #[arg(long, value_name = "CLUSTER/NAME")]
    nodegroup: Option<String>,
    /// A security group, by id or ARN
    #[arg(long, value_name = "ID")]
    security_group: Option<String>,
    /// A subnet, by id or ARN
    #[arg(long, value_name = "ID")]
    subnet: Option<String>,
    /// A VPC, by its id or ARN, or by those of its internet gateway
    #[arg(long, value_name = "ID")]
    vpc: Option<String>,
}

/// Targets, as far as they differ in the flags that they take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TargetKind {
    /// A stack or a nodegroup.
    Retriable,
    Cluster,
    /// A security group, a subnet or a VPC.
    Network,
    /// `fix --all`.
    All,
    /// The clusters of `guard`, with their nodegroups and stacks.
    Guarded,
}

impl TargetKind {
    pub fn of(target: &Target) -> Self {
        match target {
            Target::Stack { .. } | Target::Nodegroup { .. } => Self::Retriable,
            _ if target.cluster().is_some() => Self::Cluster,
            _ => Self::Network,
        }
    }
}

impl TargetFlags {
    pub fn named(&self) -> Result<Option<TargetSpec>, Failure> {
        let flags = [
            ("stack", &self.stack),
            ("cluster", &self.cluster),
            ("nodegroup", &self.nodegroup),
            ("securityGroup", &self.security_group),
            ("subnet", &self.subnet),
            ("vpc", &self.vpc),
        ];
        flags.into_iter().find_map(|(key, value)| Some(named(key, value.as_deref()?))).transpose()
    }

    /// With no target, that of `fix --all`.
    pub(crate) fn kind(&self) -> TargetKind {
        match self {
            Self { stack: Some(_), .. } | Self { nodegroup: Some(_), .. } => TargetKind::Retriable,
            Self { cluster: Some(_), .. } => TargetKind::Cluster,
            Self { security_group: None, subnet: None, vpc: None, .. } => TargetKind::All,
            _ => TargetKind::Network,
        }
    }

    pub(crate) fn check_fits_a_request(&self) -> Result<(), Failure> {
        let remedy =
            "The deployed janitor takes one up when it is deleted. Use `eks-janitor fix --nodegroup` meanwhile.";
        self.nodegroup.as_ref().map_or(Ok(()), |_| Err(Failure::new("a request cannot name a nodegroup", remedy)))
    }

    pub fn required(&self) -> Result<TargetSpec, Failure> {
        self.named()?.ok_or_else(|| Failure::new("no target was given", "Run the command with --help to list them."))
    }
}

/// `key` is as in a request. An id of another kind is refused with the flag that takes it.
pub fn named(key: &str, text: &str) -> Result<TargetSpec, Failure> {
    let text = clean(text);
    let fits = |key: &str| TargetSpec::parse(key, text).is_ok();
    // An EC2 id is also a well-formed name, so those flags come first.
    let by_id = [("securityGroup", "security-group"), ("subnet", "subnet"), ("vpc", "vpc")];
    let by_arn = [("stack", "stack"), ("cluster", "cluster"), ("nodegroup", "nodegroup")]
        .into_iter()
        .filter(|_| text.starts_with("arn:"));
    let its_flag = by_id.into_iter().chain(by_arn).find(|(other, _)| fits(other)).filter(|(other, _)| *other != key);
    match (TargetSpec::parse(key, text), its_flag) {
        (Ok(named), None) => Ok(named),
        (Ok(_), Some((_, flag))) => {
            Err(Failure::new(format!("{text:?} is an EC2 id, not a {key}'s name"), format!("It goes with --{flag}.")))
        }
        (Err(cause), Some((_, flag))) => Err(Failure::new(cause, format!("It goes with --{flag}."))),
        (Err(cause), None) => Err(Failure::new(cause, "Give it as AWS prints it, or give its ARN.")),
    }
}
