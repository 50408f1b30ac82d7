//! The `Cleanup Requested` event, and the stack that somebody names.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::error::CloudResult;
use crate::model::{NodegroupId, Stack, StackId, name_of};
use crate::target::{SpecKind, Target, TargetSpec};
use crate::text::shorten;

pub const SOURCE: &str = "eks-janitor";
pub const DETAIL_TYPE: &str = "Cleanup Requested";

const KEYS: [(&str, SpecKind); 5] = [
    ("stack", SpecKind::Stack),
    ("cluster", SpecKind::Cluster),
    ("securityGroup", SpecKind::SecurityGroup),
    ("subnet", SpecKind::Subnet),
    ("vpc", SpecKind::Vpc),
];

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
        let keys = KEYS.iter().map(|(key, _)| key).join(", ");
        let fields = detail.as_object().ok_or("the detail is not a JSON object")?;
        let (mut targets, mut region, mut dry_run) = (Vec::new(), None, false);
        for (key, value) in fields {
            let text = || value.as_str().ok_or(format!("{key} must be a string"));
            match (key.as_str(), KEYS.iter().find(|(known, _)| known == key)) {
                ("dryRun", _) => dry_run = value.as_bool().ok_or("dryRun must be true or false")?,
                ("region", _) => region = Some(shorten(text()?.trim(), 40)),
                (_, Some((_, kind))) => targets.push(TargetSpec::parse(*kind, text()?)?),
                (key, None) => {
                    let key = shorten(key, 60);
                    return Err(format!("unknown key {key:?}: give one of {keys}, and optionally region and dryRun"));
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
        let key = KEYS.iter().find(|(_, kind)| *kind == self.named.kind).map_or("vpc", |(key, _)| key);
        let mut detail = json!({key: self.named.as_given(), "dryRun": self.dry_run});
        if let Some(region) = &self.region {
            detail["region"] = region.as_str().into();
        }
        detail
    }
}

/// The target that `spec` stands for. The inner error is why there is nothing to help.
pub async fn resolve(
    spec: &TargetSpec,
    account: &str,
    is_helped: fn(&Stack) -> bool,
    find_stack: impl AsyncFn(&StackId) -> CloudResult<Option<Stack>>,
) -> CloudResult<Result<Target, String>> {
    if let Some(cause) = spec.of_another_account(account) {
        return Ok(Err(cause));
    }
    let id = spec.name().to_owned();
    Ok(Ok(match spec.kind {
        SpecKind::Stack => {
            // CloudFormation takes an ARN only with the id at its end, which policies and people leave out.
            let has_id =
                spec.arn().and_then(|arn| arn.resource.split('/').nth(2)).is_some_and(|it| !matches!(it, "" | "*"));
            return root_above(if has_id { spec.as_given() } else { &id }, is_helped, find_stack).await;
        }
        SpecKind::Cluster => Target::Cluster { name: id.into(), vpcs: BTreeSet::new(), named: true },
        SpecKind::Nodegroup => {
            Target::Nodegroup { id: NodegroupId::parse(&id).expect("its form was checked"), created_at: None }
        }
        SpecKind::SecurityGroup => Target::SecurityGroup { id },
        SpecKind::Subnet => Target::Subnet { id },
        SpecKind::Gateway => Target::Gateway { id },
        SpecKind::Vpc => Target::Vpc { id: id.into() },
    }))
}

pub(super) async fn root_above(
    name_or_id: &str,
    is_helped: fn(&Stack) -> bool,
    find_stack: impl AsyncFn(&StackId) -> CloudResult<Option<Stack>>,
) -> CloudResult<Result<Target, String>> {
    let mut found = find_stack(StackId::new(name_or_id)).await?;
    if let Some(root) = found.as_ref().and_then(|stack| stack.root.clone()) {
        found = find_stack(&root).await?;
    }
    Ok(match found {
        Some(stack) if is_helped(&stack) => Ok(Target::Stack { id: stack.id }),
        Some(stack) => Err(format!(
            "stack {} is {}, and only a deletion that is running or has failed is helped",
            stack.name, stack.status
        )),
        None => Err(format!("stack {} does not exist", name_of(name_or_id))),
    })
}
