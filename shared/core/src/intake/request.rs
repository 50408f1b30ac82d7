//! A target as a person names it, in a request event or on the command line.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::error::CloudResult;
use crate::model::{Arn, Stack, is_cluster_name, is_id};
use crate::ports::Stacks;
use crate::target::Target;
use crate::text::shorten;

pub const SOURCE: &str = "eks-janitor";
pub const DETAIL_TYPE: &str = "Cleanup Requested";

const KEYS: [&str; 5] = ["stack", "cluster", "securityGroup", "subnet", "vpc"];
const MAX_CHARS: usize = 400;

/// A target as somebody named it: checked for its form, and not yet for whether it exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetSpec {
    key: &'static str,
    /// As given, but trimmed.
    value: String,
}

impl TargetSpec {
    /// `key` is one of `stack`, `cluster`, `securityGroup`, `subnet` and `vpc`. `text` is a name, an id or an ARN.
    pub fn parse(key: &str, text: &str) -> Result<Self, String> {
        let key = KEYS
            .into_iter()
            .find(|known| *known == key)
            .ok_or_else(|| format!("unknown key {:?}", shorten(key, 60)))?;
        let named = Self { key, value: text.trim().to_owned() };
        let (service, resource, expected) = match key {
            "stack" => ("cloudformation", "stack/", "a stack's name or id"),
            "cluster" => ("eks", "cluster/", "a cluster's name or ARN"),
            "securityGroup" => ("ec2", "security-group/", "a security group's id (sg-...)"),
            "subnet" => ("ec2", "subnet/", "a subnet's id (subnet-...)"),
            _ => ("ec2", "vpc/", "a VPC's id (vpc-...)"),
        };
        let name = named.name();
        let is_well_formed = match key {
            "stack" => {
                name.len() <= 128
                    && name.starts_with(|c: char| c.is_ascii_alphabetic())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            }
            // Dots, because a self-managed cluster's name has them and an operator may vouch for it.
            "cluster" => is_cluster_name(&name.replace('.', "-")),
            "securityGroup" => is_id("sg", name),
            _ => is_id(key, name),
        };
        let is_its_arn = named.arn().is_none_or(|arn| arn.service == service && arn.resource.starts_with(resource));
        if is_well_formed && is_its_arn && named.value.len() <= MAX_CHARS {
            Ok(named)
        } else {
            Err(format!("{:?} is not {expected}", shorten(&named.value, 80)))
        }
    }

    fn arn(&self) -> Option<Arn<'_>> {
        Arn::parse(&self.value)
    }

    pub fn name(&self) -> &str {
        crate::model::name_of(&self.value)
    }

    /// The region, if it was named by ARN.
    pub fn region(&self) -> Option<&str> {
        self.arn().map(|arn| arn.region)
    }

    /// The inner error is why there is nothing to help.
    pub async fn resolve(&self, stacks: &dyn Stacks, account: &str) -> CloudResult<Result<Target, String>> {
        if let Some(arn) = self.arn().filter(|arn| arn.account != account) {
            return Ok(Err(format!("{} belongs to account {}, and this is {account}", self.name(), arn.account)));
        }
        let id = self.name().to_owned();
        Ok(Ok(match self.key {
            "stack" => {
                return Ok(deleting_root(stacks, &self.value).await?.map(|root| Target::Stack { id: root.id }));
            }
            "cluster" => Target::Cluster { name: id, vpcs: BTreeSet::new(), named: true },
            "securityGroup" => Target::SecurityGroup { id },
            "subnet" => Target::Subnet { id },
            _ => Target::Vpc { id },
        }))
    }
}

/// The detail of a `Cleanup Requested` event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub named: TargetSpec,
    pub region: Option<String>,
    pub dry_run: bool,
}

impl Request {
    /// Strict, unlike the reading of AWS's events: a misspelt `dryRun` must not become a real run.
    pub fn parse(detail: &Value) -> Result<Self, String> {
        let keys = KEYS.join(", ");
        let fields = detail.as_object().ok_or("the detail is not a JSON object")?;
        let (mut targets, mut region, mut dry_run) = (Vec::new(), None, false);
        for (key, value) in fields {
            let text = || value.as_str().ok_or(format!("{key} must be a string"));
            match key.as_str() {
                "dryRun" => dry_run = value.as_bool().ok_or("dryRun must be true or false")?,
                "region" => region = Some(shorten(text()?.trim(), 40)),
                key if KEYS.contains(&key) => targets.push(TargetSpec::parse(key, text()?)?),
                key => {
                    return Err(format!(
                        "unknown key {:?}: give one of {keys}, and optionally region and dryRun",
                        shorten(key, 60)
                    ));
                }
            }
        }
        let named = targets.into_iter().exactly_one().map_err(|_| format!("give exactly one of {keys}"))?;
        match (region, named.region()) {
            (Some(given), Some(own)) if given != own => Err(format!("region is {given}, but the ARN says {own}")),
            (given, own) => Ok(Self { region: given.or(own.map(str::to_owned)), named, dry_run }),
        }
    }

    pub fn detail(&self) -> Value {
        let mut detail = json!({self.named.key: self.named.value, "dryRun": self.dry_run});
        if let Some(region) = &self.region {
            detail["region"] = region.as_str().into();
        }
        detail
    }
}

/// The root above a stack if somebody is deleting that, and otherwise why there is nothing to help.
pub(super) async fn deleting_root(stacks: &dyn Stacks, name_or_id: &str) -> CloudResult<Result<Stack, String>> {
    let mut found = stacks.stack(name_or_id).await?;
    if let Some(root) = found.as_ref().and_then(|stack| stack.root.clone()) {
        found = stacks.stack(&root).await?;
    }
    Ok(match found {
        Some(stack) if stack.is_being_deleted() => Ok(stack),
        Some(stack) => Err(format!(
            "stack {} is {}, and only a deletion that is running or has failed is helped",
            stack.name, stack.status
        )),
        None => Err(format!("stack {} does not exist", Arn::parse(name_or_id).map_or(name_or_id, |arn| arn.name()))),
    })
}
