//! The flags that stand for a deployment's parameters, and those with which an operator vouches for something.

use clap::Args;
use janitor_core::intake::TargetSpec;
use janitor_core::settings::Settings;

use super::target::{TargetKind, named};
use super::values::{clean, region, trimmed};
use crate::failure::Failure;

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "What may be removed")]
pub struct Permits {
    /// Also a dead cluster's Karpenter instances
    #[arg(long)]
    terminate_orphan_nodes: bool,
    /// Also detached interfaces of unknown make that hold a resource being deleted
    #[arg(long)]
    remove_unowned_interfaces: bool,
    /// Also what these clusters left: you vouch that they are gone. EKS must agree
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    cluster_is_gone: Vec<String>,
    /// You vouch that the target, a security group, subnet or VPC, is being deleted
    #[arg(long)]
    being_deleted: bool,
    /// You vouch that the cluster's VPC is deleted with it
    #[arg(long)]
    with_vpc: bool,
    /// You vouch that the security groups tagged as the cluster's own are deleted with it
    #[arg(long)]
    with_groups: bool,
    /// Look for a deleted cluster's things in this VPC only
    #[arg(long, value_name = "ID")]
    in_vpc: Option<String>,
    /// Clear the way, and leave it to you to delete the stack or nodegroup again
    #[arg(long)]
    no_retry: bool,
    /// Help only stacks whose name matches one of these, with * and ? as wildcards [default: *]
    #[arg(long, value_name = "PATTERNS", value_parser = trimmed)]
    stack_name_pattern: Vec<String>,
    /// Help only clusters whose name matches one of these [default: *]
    #[arg(long, value_name = "PATTERNS", value_parser = trimmed)]
    cluster_name_pattern: Vec<String>,
    /// Free only roles whose name matches one of these [default: eksctl-*]
    #[arg(long, value_name = "PATTERNS", value_parser = trimmed)]
    role_name_pattern: Vec<String>,
    /// Look for instances that use a role in these regions only [default: all that are enabled]
    #[arg(long, value_name = "REGIONS", value_delimiter = ',', value_parser = region)]
    regions: Vec<String>,
}

/// The account and the region in which a command works.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub account: &'a str,
    pub region: &'a str,
}

impl Permits {
    pub fn settings(&self) -> Result<Settings, Failure> {
        self.on_top_of(Settings::default())
    }

    /// With no place to compare it with, an ARN is refused.
    pub fn on_top_of(&self, settings: Settings) -> Result<Settings, Failure> {
        self.apply(settings, None)
    }

    /// `settings` with these flags on top. An ARN of any other place is refused: only its namesake could be here.
    pub fn in_place(&self, settings: Settings, place: Place<'_>) -> Result<Settings, Failure> {
        self.apply(settings, Some(place))
    }

    fn apply(&self, mut settings: Settings, place: Option<Place<'_>>) -> Result<Settings, Failure> {
        for cluster in self.gone_clusters()? {
            settings.vouched_gone.insert(name_in(place, "cluster-is-gone", &cluster)?);
        }
        let in_vpc = self.vpc()?.map(|vpc| name_in(place, "in-vpc", &vpc)).transpose()?;
        let list = |given: &[String], otherwise| if given.is_empty() { otherwise } else { given.join(",") };
        Ok(Settings {
            terminate_orphan_nodes: self.terminate_orphan_nodes || settings.terminate_orphan_nodes,
            remove_unowned_interfaces: self.remove_unowned_interfaces || settings.remove_unowned_interfaces,
            being_deleted: self.being_deleted || settings.being_deleted,
            with_vpc: self.with_vpc || settings.with_vpc,
            with_groups: self.with_groups || settings.with_groups,
            in_vpc: in_vpc.or(settings.in_vpc),
            retry: !self.no_retry && settings.retry,
            stack_name_pattern: list(&self.stack_name_pattern, settings.stack_name_pattern),
            cluster_name_pattern: list(&self.cluster_name_pattern, settings.cluster_name_pattern),
            role_name_pattern: list(&self.role_name_pattern, settings.role_name_pattern),
            regions: if self.regions.is_empty() { settings.regions } else { self.regions.iter().cloned().collect() },
            operator: true,
            ..settings
        })
    }

    /// Refuses, with no call to AWS, what is malformed or means nothing for the target.
    pub(crate) fn check(&self, target: TargetKind) -> Result<(), Failure> {
        use TargetKind::{All, Cluster, Guarded, Network, Retriable};
        let is_cluster = matches!(target, Cluster | Guarded);
        self.gone_clusters().and(self.vpc())?;
        let for_cluster = "It goes with --cluster. For a VPC, a subnet or a group there is --being-deleted.";
        let for_network =
            "It goes with --security-group, --subnet or --vpc. For a cluster there are --with-vpc and --with-groups.";
        let flags = [
            ("being-deleted", self.being_deleted && target != Network, for_network),
            ("with-vpc", self.with_vpc && !is_cluster, for_cluster),
            ("with-groups", self.with_groups && !is_cluster, for_cluster),
            ("in-vpc", self.in_vpc.is_some() && !is_cluster, "It goes with --cluster."),
            (
                "no-retry",
                self.no_retry && !matches!(target, Retriable | All | Guarded),
                "Only a stack or a nodegroup is retried.",
            ),
        ];
        match flags.into_iter().find(|(_, is_misplaced, _)| *is_misplaced) {
            Some((flag, _, remedy)) => Err(Failure::new(format!("--{flag} does not fit this target"), remedy)),
            None => Ok(()),
        }
    }

    /// The values of `--cluster-is-gone` that have wildcards, as one list. No settings ever hold them.
    pub fn gone_patterns(&self) -> Option<String> {
        let patterns: Vec<_> = self.cluster_is_gone.iter().filter(|it| is_pattern(it)).map(|it| clean(it)).collect();
        (!patterns.is_empty()).then(|| patterns.join(","))
    }

    /// For where nobody can confirm what a pattern matched, which `why` says.
    pub(crate) fn refuse_gone_patterns(&self, why: &str) -> Result<(), Failure> {
        let Some(patterns) = self.gone_patterns() else { return Ok(()) };
        Err(Failure::new(
            format!("--cluster-is-gone {patterns:?} is a pattern, and {why}"),
            "Give exact names, or run `fix` in a terminal without --yes, and confirm what it matched.",
        ))
    }

    fn gone_clusters(&self) -> Result<Vec<TargetSpec>, Failure> {
        self.cluster_is_gone.iter().filter(|it| !is_pattern(it)).map(|it| named("cluster", it)).collect()
    }

    fn vpc(&self) -> Result<Option<TargetSpec>, Failure> {
        self.in_vpc.as_deref().map(|it| named("vpc", it)).transpose()
    }
}

/// An ARN with a wildcard is no pattern, but a malformed ARN.
fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?']) && !text.contains(':')
}

fn name_in(place: Option<Place<'_>>, flag: &str, spec: &TargetSpec) -> Result<String, Failure> {
    let name = spec.name();
    let parts =
        [("account", spec.account(), place.map(|it| it.account)), ("region", spec.region(), place.map(|it| it.region))];
    for (part, its, ours) in parts {
        if let Some(its) = its.filter(|its| Some(*its) != ours) {
            return Err(Failure::new(
                format!("--{flag}: {name} belongs to {part} {its}, and this is {}", ours.unwrap_or("not known")),
                format!("Choose its own account and region with --profile and --region. A {name} here is another one."),
            ));
        }
    }
    Ok(name.into())
}
