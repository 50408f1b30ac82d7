//! The permit, without which the gate allows no change. A permit names one cluster, whose destroy is certain to follow.
//!
//! If the command or its plan cannot be read, there is no permit.

use janitor_core::Time;
use janitor_core::model::{Cluster, ClusterName, ClusterNameBuf};
use janitor_core::target::TargetSpec;

use crate::context::Context;
use crate::tool::{GuardedCommand, SavedPlan, Tool, Variables};

/// The three parts of a cluster's ARN.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterAddress {
    pub account: String,
    pub region: String,
    pub name: ClusterNameBuf,
}

impl ClusterAddress {
    pub(crate) fn here(context: &Context<'_>, name: &ClusterName) -> Self {
        Self { account: context.account().into(), region: context.region.clone(), name: name.into() }
    }

    fn of_arn(arn: &TargetSpec) -> Option<Self> {
        Some(Self { account: arn.account()?.into(), region: arn.region()?.into(), name: arn.name().into() })
    }
}

impl std::fmt::Display for ClusterAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cluster {} in account {}, {}", self.name, self.account, self.region)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Permit {
    cluster: ClusterAddress,
    created_at: Option<Time>,
}

impl Permit {
    pub fn is_for(&self, address: &ClusterAddress, cluster: &Cluster) -> bool {
        self.cluster == *address && self.created_at == cluster.created_at
    }
}

/// The evidence that a cluster is about to be destroyed.
#[derive(Clone, Debug)]
pub struct Grounds {
    /// The clusters that the command deletes. `None` if there is only the person's word for it.
    deletes: Option<Vec<ClusterAddress>>,
    /// The person has agreed in advance. Otherwise they must type the cluster's name.
    pub is_agreed: bool,
    /// The flags with which the person could agree in advance.
    pub flags_to_agree: &'static str,
}

impl Grounds {
    /// The grounds when `drain` is run by itself. The error says why there are none.
    pub fn of_persons_word(yes: bool, profile_in_doubt: Option<String>) -> Result<Self, String> {
        profile_in_doubt.map_or(Ok(Self { deletes: None, is_agreed: yes, flags_to_agree: "--yes" }), Err)
    }

    /// The grounds that a guarded command gives. `plan` is Terraform's saved plan. `aimed_at` is the cluster that the
    /// arguments of `eksctl` or `aws` name, in the account and the region that the command itself will use.
    pub(crate) fn of_command(
        command: &GuardedCommand,
        plan: Option<&Result<SavedPlan, String>>,
        aimed_at: Option<Result<ClusterAddress, String>>,
        yes: bool,
        profile_in_doubt: Option<String>,
    ) -> Result<Self, String> {
        let unread = || "what the command deletes could not be read".to_owned();
        match &command.tool {
            Tool::Terraform(terraform) => {
                let plan = plan.ok_or_else(unread)?.as_ref().map_err(String::clone)?;
                Ok(Self {
                    deletes: Some(plan.deletes.iter().filter_map(ClusterAddress::of_arn).collect()),
                    // `--yes` never answers Terraform's own prompt, so the command must have `-auto-approve`.
                    is_agreed: terraform.is_approved() && (command.is_plain || yes),
                    flags_to_agree: if command.is_plain {
                        "-auto-approve to the command"
                    } else {
                        "-auto-approve and --yes"
                    },
                })
            }
            Tool::Eksctl(arguments) | Tool::Aws(arguments) => {
                let cluster = aimed_at.ok_or_else(unread)??;
                let word = Self::of_persons_word(yes, profile_in_doubt.filter(|_| arguments.profile.is_none()))?;
                Ok(Self { deletes: Some(Vec::from_iter(arguments.deletes_cluster.then_some(cluster))), ..word })
            }
            Tool::Unreadable => Err("only a shell could work out the script's first command".into()),
            Tool::Other => Self::of_persons_word(yes, profile_in_doubt),
        }
    }

    /// Passes if these grounds are for this cluster. The error says why they are not.
    pub fn cover(&self, cluster: &ClusterAddress) -> Result<(), String> {
        match &self.deletes {
            Some(deleted) if !deleted.contains(cluster) => Err(match deleted.first() {
                Some(other) => format!("the command deletes {other}, and this is {cluster}"),
                None => "the command leaves it standing".into(),
            }),
            Some(_) | None => Ok(()),
        }
    }

    /// `typed` is what the person answered when they were asked for the cluster's name.
    pub(super) fn permit(&self, address: &ClusterAddress, cluster: &Cluster, typed: Option<&str>) -> Option<Permit> {
        let is_granted = self.cover(address).is_ok() && (self.is_agreed || typed == Some(&address.name));
        is_granted.then(|| Permit { cluster: address.clone(), created_at: cluster.created_at })
    }
}

/// Returns a warning if the janitor and the AWS CLI would use different profiles. The CLI prefers `AWS_DEFAULT_PROFILE`
/// to `AWS_PROFILE`, and the SDK ignores it. The cluster's name could then mean two clusters in two accounts.
pub(crate) fn profile_in_doubt(given: Option<&str>, variables: Variables<'_>) -> Option<String> {
    let theirs = variables("AWS_DEFAULT_PROFILE").filter(|profile| !profile.is_empty())?;
    let ours = given.map(str::to_owned).or_else(|| variables("AWS_PROFILE")).unwrap_or_else(|| "default".into());
    (ours != theirs).then(|| {
        format!(
            "AWS_DEFAULT_PROFILE is {theirs}, and the janitor uses profile {ours}: give --profile {theirs}, or unset it"
        )
    })
}
