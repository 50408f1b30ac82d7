//! The flags that name a target.

use clap::Args;
use janitor_core::intake::TargetSpec;

use super::clean;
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
    /// A security group, by id or ARN
    #[arg(long, value_name = "ID")]
    security_group: Option<String>,
    /// A subnet, by id or ARN
    #[arg(long, value_name = "ID")]
    subnet: Option<String>,
    /// A VPC, by id or ARN
    #[arg(long, value_name = "ID")]
    vpc: Option<String>,
}

impl TargetFlags {
    pub fn named(&self) -> Result<Option<TargetSpec>, Failure> {
        let flags = [
            ("stack", &self.stack),
            ("cluster", &self.cluster),
            ("securityGroup", &self.security_group),
            ("subnet", &self.subnet),
            ("vpc", &self.vpc),
        ];
        flags.into_iter().find_map(|(key, value)| Some(named(key, value.as_deref()?))).transpose()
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
    let by_arn = [("stack", "stack"), ("cluster", "cluster")].into_iter().filter(|_| text.starts_with("arn:"));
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
