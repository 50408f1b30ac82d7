//! A target as a person names it, in a request event, on the command line or in a pasted error.

use crate::model::{Arn, ClusterName, NodegroupId, is_cluster_name, is_id, is_one_name, is_stack_name};
use crate::text::{clean, shorten};

const MAX_CHARS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SpecKind {
    SecurityGroup,
    Subnet,
    Vpc,
    Gateway,
    Stack,
    Cluster,
    Nodegroup,
}

impl SpecKind {
    const ALL: [Self; 7] =
        [Self::SecurityGroup, Self::Subnet, Self::Vpc, Self::Gateway, Self::Stack, Self::Cluster, Self::Nodegroup];

    /// The service and the start of the resource in its ARN, and in words what is expected.
    fn form(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::SecurityGroup => ("ec2", "security-group/", "a security group's id (sg-...)"),
            Self::Subnet => ("ec2", "subnet/", "a subnet's id (subnet-...)"),
            Self::Vpc => ("ec2", "vpc/", "a VPC's id (vpc-...)"),
            Self::Gateway => ("ec2", "internet-gateway/", "an internet gateway's id (igw-...)"),
            Self::Stack => ("cloudformation", "stack/", "a stack's name or id"),
            Self::Cluster => ("eks", "cluster/", "a cluster's name or ARN"),
            Self::Nodegroup => ("eks", "nodegroup/", "a nodegroup's CLUSTER/NAME or ARN"),
        }
    }

    fn takes(self, name: &str) -> bool {
        match self {
            Self::SecurityGroup => is_id("sg", name),
            Self::Subnet => is_id("subnet", name),
            Self::Vpc => is_id("vpc", name),
            Self::Gateway => is_id("igw", name),
            Self::Stack => is_stack_name(name),
            Self::Cluster => is_one_name(name),
            Self::Nodegroup => NodegroupId::parse(name).is_some_and(|id| is_cluster_name(&id.name)),
        }
    }

    /// It is known by an EC2 id.
    pub fn is_network(self) -> bool {
        self <= Self::Gateway
    }
}

/// Checked for its form, and not yet for whether it exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetSpec {
    pub kind: SpecKind,
    /// As given, but trimmed.
    value: String,
}

impl TargetSpec {
    /// `text` is a name, an id or an ARN. A VPC may be given by its internet gateway.
    pub fn parse(kind: SpecKind, text: &str) -> Result<Self, String> {
        let spec = Self { kind, value: clean(text).to_owned() };
        let spec = if kind == SpecKind::Vpc && is_id("igw", spec.name()) {
            Self { kind: SpecKind::Gateway, ..spec }
        } else {
            spec
        };
        let (service, resource, expected) = spec.kind.form();
        let is_its_arn = spec.arn().is_none_or(|arn| arn.service == service && arn.resource.starts_with(resource));
        match spec.kind.takes(spec.name()) && is_its_arn && spec.value.len() <= MAX_CHARS {
            true => Ok(spec),
            false => Err(format!("{:?} is not {expected}", shorten(&spec.value, 80))),
        }
    }

    /// An EC2 id or an ARN, which say by themselves what they are.
    pub fn recognise(text: &str) -> Option<Self> {
        let mut specs = SpecKind::ALL.into_iter().filter_map(|kind| Self::parse(kind, text).ok());
        specs.find(|it| it.kind.is_network() || it.arn().is_some())
    }

    pub fn as_given(&self) -> &str {
        &self.value
    }

    pub(crate) fn arn(&self) -> Option<Arn<'_>> {
        Arn::parse(&self.value)
    }

    /// The name and the region in `shop.eu-west-1.eksctl.io`, as eksctl calls a cluster in a kubeconfig. Its contexts
    /// have `user@` in front.
    fn eksctl_name(&self) -> Option<(&str, &str)> {
        let text = self.value.rsplit('@').next().filter(|_| self.kind == SpecKind::Cluster && self.arn().is_none())?;
        text.strip_suffix(".eksctl.io")?.split_once('.')
    }

    /// A nodegroup's is `CLUSTER/NAME`.
    pub fn name(&self) -> &str {
        match (self.arn(), self.eksctl_name()) {
            (Some(arn), _) if self.kind == SpecKind::Nodegroup => {
                let path = arn.resource.trim_start_matches("nodegroup/");
                path.match_indices('/').nth(1).map_or(path, |(end, _)| &path[..end])
            }
            (Some(arn), _) => arn.name(),
            (None, Some((name, _))) => name,
            (None, None) => &self.value,
        }
    }

    /// The name of the cluster, in a spec for a cluster or for one of its nodegroups.
    pub fn cluster_name(&self) -> &ClusterName {
        ClusterName::new(self.name().split('/').next().unwrap_or_default())
    }

    /// The region, if the way in which it was named tells.
    pub fn region(&self) -> Option<&str> {
        self.arn().map(|arn| arn.region).or(self.eksctl_name().map(|(_, region)| region))
    }

    /// The account, if it was named by ARN.
    pub fn account(&self) -> Option<&str> {
        self.arn().map(|arn| arn.account)
    }

    /// Why it cannot be meant in this account. Only a namesake could be here.
    pub fn of_another_account(&self, account: &str) -> Option<String> {
        let its = self.account().filter(|its| *its != account)?;
        Some(format!("{} belongs to account {its}, and this is {account}", self.name()))
    }
}
