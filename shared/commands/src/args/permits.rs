//! The flags that stand for a deployment's parameters, and those with which an operator says what no read could show.

use clap::Args;
use janitor_core::settings::Settings;
use janitor_core::target::{SpecKind, TargetSpec};
use janitor_core::text::clean;

use super::target::spec;
use super::values::{region, trimmed};
use crate::failure::Failure;

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "What may be removed")]
pub struct Permits {
    /// Also terminate a dead cluster's Karpenter instances
    #[arg(long)]
    terminate_orphan_nodes: bool,
    /// Also delete detached ENIs that the janitor does not recognise, if they hold what is being deleted
    #[arg(long)]
    remove_unowned_interfaces: bool,
    /// You know that these clusters are gone, so also remove what they left. EKS must not know them
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    cluster_is_gone: Vec<String>,
    /// You are deleting the target, which is a security group, subnet or VPC
    #[arg(long)]
    being_deleted: bool,
    /// You are deleting the cluster's VPC too
    #[arg(long)]
    with_vpc: bool,
    /// You are also deleting the security groups that are tagged as the cluster's own
    #[arg(long)]
    with_groups: bool,
    /// Look for a deleted cluster's things in this VPC only
    #[arg(long, value_name = "ID")]
    in_vpc: Option<String>,
    /// Clear the way, and leave it to you to delete the stack or nodegroup again
    #[arg(long)]
    no_retry: bool,
    /// Work only on stacks whose name matches one of these, with * and ? as wildcards [default: *]
    #[arg(long, value_name = "PATTERNS", value_parser = trimmed)]
    stack_name_pattern: Vec<String>,
    /// Work only on clusters whose name matches one of these [default: *]
    #[arg(long, value_name = "PATTERNS", value_parser = trimmed)]
    cluster_name_pattern: Vec<String>,
    /// Detach policies and profiles only from roles whose name matches one of these [default: eksctl-*]
    #[arg(long, value_name = "PATTERNS", value_parser = trimmed)]
    role_name_pattern: Vec<String>,
    /// Look for instances that use a role in these regions only [default: all that are enabled]
    #[arg(long, value_name = "REGIONS", value_delimiter = ',', value_parser = region)]
    regions: Vec<String>,
}

impl Permits {
    /// `settings` with these flags on top. An ARN of any other account or region is refused: only another cluster of the same name could be here.
    pub fn on_top_of(&self, mut settings: Settings, account: &str, region: &str) -> Result<Settings, Failure> {
        let stated = &mut settings.stated;
        for cluster in self.gone_clusters()? {
            stated.gone.insert(name_in(account, region, "cluster-is-gone", &cluster)?.into());
        }
        stated.in_vpc = self
            .vpc()?
            .map(|vpc| name_in(account, region, "in-vpc", &vpc))
            .transpose()?
            .or(stated.in_vpc.take().map(Into::into))
            .map(Into::into);
        stated.being_deleted |= self.being_deleted;
        stated.with_vpc |= self.with_vpc;
        stated.with_groups |= self.with_groups;
        let list = |given: &[String], otherwise| if given.is_empty() { otherwise } else { given.join(",") };
        Ok(Settings {
            terminate_orphan_nodes: self.terminate_orphan_nodes || settings.terminate_orphan_nodes,
            remove_unowned_interfaces: self.remove_unowned_interfaces || settings.remove_unowned_interfaces,
            retry: !self.no_retry && settings.retry,
            stack_name_pattern: list(&self.stack_name_pattern, settings.stack_name_pattern),
            cluster_name_pattern: list(&self.cluster_name_pattern, settings.cluster_name_pattern),
            role_name_pattern: list(&self.role_name_pattern, settings.role_name_pattern),
            regions: if self.regions.is_empty() { settings.regions } else { self.regions.iter().cloned().collect() },
            ..settings
        })
    }

    /// Refuses, with no call to AWS, what is malformed or means nothing for targets of these kinds.
    pub(crate) fn check(&self, kinds: &[SpecKind]) -> Result<(), Failure> {
        let (is_cluster, is_network) = (kinds.contains(&SpecKind::Cluster), kinds.iter().any(|it| it.is_network()));
        let is_retriable = is_cluster || kinds.contains(&SpecKind::Stack) || kinds.contains(&SpecKind::Nodegroup);
        self.gone_clusters().and(self.vpc())?;
        let for_cluster = "It goes with --cluster. For a VPC, a subnet or a group there is --being-deleted.";
        let for_network =
            "It goes with --security-group, --subnet or --vpc. For a cluster there are --with-vpc and --with-groups.";
        let flags = [
            ("being-deleted", self.being_deleted && !is_network, for_network),
            ("with-vpc", self.with_vpc && !is_cluster, for_cluster),
            ("with-groups", self.with_groups && !is_cluster, for_cluster),
            ("in-vpc", self.in_vpc.is_some() && !is_cluster, "It goes with --cluster."),
            ("no-retry", self.no_retry && !is_retriable, "It goes with --stack, --nodegroup or --cluster."),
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
        self.cluster_is_gone.iter().filter(|it| !is_pattern(it)).map(|it| spec(SpecKind::Cluster, it)).collect()
    }

    fn vpc(&self) -> Result<Option<TargetSpec>, Failure> {
        self.in_vpc.as_deref().map(|it| spec(SpecKind::Vpc, it)).transpose()
    }
}

/// An ARN with a wildcard is no pattern, but a malformed ARN.
fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?']) && !text.contains(':')
}

fn name_in(account: &str, region: &str, flag: &str, spec: &TargetSpec) -> Result<String, Failure> {
    let name = spec.name();
    for (part, its, ours) in [("account", spec.account(), account), ("region", spec.region(), region)] {
        if let Some(its) = its.filter(|its| *its != ours) {
            return Err(Failure::new(
                format!("--{flag}: {name} belongs to {part} {its}, and this is {ours}"),
                format!("Choose its own account and region with --profile and --region. A {name} here is another one."),
            ));
        }
    }
    Ok(name.into())
}
