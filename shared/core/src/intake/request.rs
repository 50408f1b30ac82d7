//! A target as a person names it, in a request event or on the command line.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::error::CloudResult;
use crate::model::{Arn, NodegroupId, ROLLBACK_FAILED, Stack, is_cluster_name, is_id};
use crate::ports::Stacks;
use crate::target::Target;
use crate::text::shorten;

pub const SOURCE: &str = "eks-janitor";
pub const DETAIL_TYPE: &str = "Cleanup Requested";

const KEYS: [&str; 5] = ["stack", "cluster", "securityGroup", "subnet", "vpc"];
/// A target of the command, which a request cannot name.
const NODEGROUP: &str = "nodegroup";
const MAX_CHARS: usize = 400;

/// A target as somebody named it: checked for its form, and not yet for whether it exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetSpec {
    key: &'static str,
    /// As given, but trimmed.
    value: String,
}

impl TargetSpec {
    /// `key` is `stack`, `cluster`, `nodegroup`, `securityGroup`, `subnet` or `vpc`. `text` is a name, an id or an ARN.
    pub fn parse(key: &str, text: &str) -> Result<Self, String> {
        let key = KEYS
            .into_iter()
            .chain([NODEGROUP])
            .find(|known| *known == key)
            .ok_or_else(|| format!("unknown key {:?}", shorten(key, 60)))?;
        let named = Self { key, value: text.trim().to_owned() };
        let name = named.name();
        let (service, resource, expected) = match key {
            "stack" => ("cloudformation", "stack/", "a stack's name or id"),
            "cluster" => ("eks", "cluster/", "a cluster's name or ARN"),
            NODEGROUP => ("eks", "nodegroup/", "a nodegroup's CLUSTER/NAME or ARN"),
            "securityGroup" => ("ec2", "security-group/", "a security group's id (sg-...)"),
            "subnet" => ("ec2", "subnet/", "a subnet's id (subnet-...)"),
            _ if is_id("igw", name) => ("ec2", "internet-gateway/", "an internet gateway's id (igw-...)"),
            _ => ("ec2", "vpc/", "a VPC's id (vpc-...)"),
        };
        let is_well_formed = match key {
            "stack" => {
                name.len() <= 128
                    && name.starts_with(|c: char| c.is_ascii_alphabetic())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            }
            // Dots, because a self-managed cluster's name has them and an operator may vouch for it.
            "cluster" => is_cluster_name(&name.replace('.', "-")),
            NODEGROUP => NodegroupId::parse(name).is_some_and(|id| is_cluster_name(&id.name)),
            "securityGroup" => is_id("sg", name),
            "vpc" => is_id("vpc", name) || is_id("igw", name),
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

    /// The name and the region in `shop.eu-west-1.eksctl.io`, as eksctl calls a cluster in a kubeconfig. Its contexts
    /// have `user@` in front.
    fn eksctl_name(&self) -> Option<(&str, &str)> {
        let text = self.value.rsplit('@').next().filter(|_| self.key == "cluster" && self.arn().is_none())?;
        text.strip_suffix(".eksctl.io")?.split_once('.')
    }

    /// A nodegroup's is `CLUSTER/NAME`.
    pub fn name(&self) -> &str {
        match (self.arn(), self.eksctl_name()) {
            (Some(arn), _) if self.key == NODEGROUP => {
                let path = arn.resource.trim_start_matches("nodegroup/");
                path.match_indices('/').nth(1).map_or(path, |(end, _)| &path[..end])
            }
            (Some(arn), _) => arn.name(),
            (None, Some((name, _))) => name,
            (None, None) => &self.value,
        }
    }

    /// The region, if the way in which it was named tells.
    pub fn region(&self) -> Option<&str> {
        self.arn().map(|arn| arn.region).or(self.eksctl_name().map(|(_, region)| region))
    }

    /// The account, if it was named by ARN.
    pub fn account(&self) -> Option<&str> {
        self.arn().map(|arn| arn.account)
    }

    /// The inner error is why there is nothing to help.
    pub async fn resolve(&self, stacks: &dyn Stacks, account: &str) -> CloudResult<Result<Target, String>> {
        self.resolve_if(Stack::is_being_deleted, stacks, account).await
    }

    /// The same for the command, which also explains a stack whose rollback has failed.
    pub async fn resolve_for_operator(
        &self,
        stacks: &dyn Stacks,
        account: &str,
    ) -> CloudResult<Result<Target, String>> {
        self.resolve_if(|stack| stack.is_being_deleted() || stack.status == ROLLBACK_FAILED, stacks, account).await
    }

    async fn resolve_if(
        &self,
        is_helped: fn(&Stack) -> bool,
        stacks: &dyn Stacks,
        account: &str,
    ) -> CloudResult<Result<Target, String>> {
        if let Some(its) = self.account().filter(|its| *its != account) {
            return Ok(Err(format!("{} belongs to account {its}, and this is {account}", self.name())));
        }
        let id = self.name().to_owned();
        Ok(Ok(match self.key {
            "stack" => {
                // CloudFormation takes an ARN only with the id at its end, which policies and people leave out.
                let has_id =
                    self.arn().and_then(|arn| arn.resource.split('/').nth(2)).is_some_and(|it| !matches!(it, "" | "*"));
                let root = root_if(is_helped, stacks, if has_id { &self.value } else { &id }).await?;
                return Ok(root.map(|root| Target::Stack { id: root.id }));
            }
            "cluster" => Target::Cluster { name: id, vpcs: BTreeSet::new(), named: true },
            NODEGROUP => {
                Target::Nodegroup { id: NodegroupId::parse(&id).expect("its form was checked"), created_at: None }
            }
            "securityGroup" => Target::SecurityGroup { id },
            "subnet" => Target::Subnet { id },
            _ if is_id("igw", &id) => Target::Gateway { id },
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
    root_if(Stack::is_being_deleted, stacks, name_or_id).await
}

async fn root_if(
    is_helped: fn(&Stack) -> bool,
    stacks: &dyn Stacks,
    name_or_id: &str,
) -> CloudResult<Result<Stack, String>> {
    let mut found = stacks.stack(name_or_id).await?;
    if let Some(root) = found.as_ref().and_then(|stack| stack.root.clone()) {
        found = stacks.stack(&root).await?;
    }
    Ok(match found {
        Some(stack) if is_helped(&stack) => Ok(stack),
        Some(stack) => Err(format!(
            "stack {} is {}, and only a deletion that is running or has failed is helped",
            stack.name, stack.status
        )),
        None => Err(format!("stack {} does not exist", Arn::parse(name_or_id).map_or(name_or_id, |arn| arn.name()))),
    })
}
