//! How a blocker is named to a person.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::makers::{self, GroupMaker, Owner};
use crate::model::*;
use crate::text::{Command, shorten};

/// In the order of removal within one plan: rules come before the groups that they name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Instance,
    LoadBalancer,
    Endpoint,
    TargetGroup,
    Interface,
    Rule,
    SecurityGroup,
    PolicyAttachment,
    ProfileMembership,
    Role,
    Nodegroup,
    Cluster,
    Stack,
    Other,
}

impl Kind {
    /// As in JSON and in metrics.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Thing {
    pub kind: Kind,
    pub id: String,
    /// What it is and whose, in words.
    pub what: String,
    pub cluster: Option<String>,
    pub vpc: Option<String>,
    /// The interfaces through which it holds something, each with its status.
    pub interfaces: BTreeMap<String, String>,
    /// The AWS command that shows it: its words, then a flag with its value.
    pub(super) listing: Option<(&'static str, Vec<(&'static str, String)>)>,
}

impl Thing {
    pub(super) fn new(kind: Kind, id: &str, what: impl Into<String>) -> Self {
        let (id, what) = (id.to_owned(), what.into());
        Self { kind, id, what, cluster: None, vpc: None, interfaces: BTreeMap::new(), listing: None }
    }

    /// `app/name/1a2b` for a balancer's ARN, and otherwise the id.
    pub(super) fn short_id(&self) -> &str {
        self.id.split_once(":loadbalancer/").map_or(&self.id, |(_, path)| path)
    }

    /// Shown by `aws <words> --<flag> <id>`.
    pub(super) fn shown_by(mut self, words: &'static str, flag: &'static str) -> Self {
        self.listing = Some((words, vec![(flag, self.id.clone())]));
        self
    }

    pub(super) fn through(mut self, interface: &Interface) -> Self {
        self.interfaces.insert(interface.id.clone(), interface.status.clone());
        self.vpc = Some(interface.vpc.clone());
        self
    }

    fn placed(mut self, vpc: Option<&str>, tags: &Tags) -> Self {
        self.vpc = vpc.map(str::to_owned);
        self.cluster = Owner::of(tags).cluster().map(str::to_owned);
        self
    }

    pub(super) fn show_command(&self, region: &str) -> Option<Command> {
        let (words, flags) = self.listing.as_ref()?;
        Some(flags.iter().fold(Command::aws(words, region), |command, (flag, value)| command.flag(flag, value)))
    }

    pub(super) fn interface(interface: &Interface, what: impl Into<String>) -> Self {
        Self::new(Kind::Interface, &interface.id, what)
            .shown_by("ec2 describe-network-interfaces", "network-interface-ids")
            .through(interface)
    }

    pub(super) fn described_interface(interface: &Interface) -> Self {
        match interface.description.as_str() {
            "" => Self::interface(interface, "interface with no description"),
            description => Self::interface(interface, format!("interface \"{}\"", shorten(description, 80))),
        }
    }

    pub(super) fn instance(instance: &Instance) -> Self {
        let what = match (makers::nodegroup_of(instance), makers::scaling_group_of(instance), &instance.operator) {
            _ if makers::is_karpenter_node(instance) => "Karpenter node".to_owned(),
            (Some(nodegroup), ..) => format!("node of nodegroup {nodegroup}"),
            (_, Some(group), _) => format!("instance of Auto Scaling group {group}"),
            (.., Some(operator)) => format!("instance managed by {operator}"),
            _ => match (instance.tags.get("Name"), Owner::of(&instance.tags).cluster()) {
                (Some(name), _) => format!("instance \"{}\"", shorten(name, 80)),
                (None, Some(cluster)) => format!("node of cluster {cluster}"),
                (None, None) => "instance".to_owned(),
            },
        };
        Self::instance_by_id(&instance.id, what).placed(instance.vpc.as_deref(), &instance.tags)
    }

    pub(super) fn instance_by_id(id: &str, what: impl Into<String>) -> Self {
        Self::new(Kind::Instance, id, what).shown_by("ec2 describe-instances", "instance-ids")
    }

    pub(super) fn balancer(balancer: &Balancer) -> Self {
        let what = format!("{} load balancer{}", balancer.kind, serving(&balancer.tags));
        let thing = Self::new(Kind::LoadBalancer, &balancer.id, what).placed(Some(&balancer.vpc), &balancer.tags);
        if balancer.is_classic() {
            thing.shown_by("elb describe-load-balancers", "load-balancer-names")
        } else {
            thing.shown_by("elbv2 describe-load-balancers", "load-balancer-arns")
        }
    }

    pub(super) fn target_group(group: &TargetGroup) -> Self {
        Self::new(Kind::TargetGroup, &group.arn, format!("target group{}", serving(&group.tags)))
            .placed(Some(&group.vpc), &group.tags)
            .shown_by("elbv2 describe-target-health", "target-group-arn")
    }

    pub(super) fn group(group: &Group) -> Self {
        let what = match makers::of_group(group) {
            GroupMaker::Eks => "EKS's own cluster security group".to_owned(),
            GroupMaker::Controller(controller) => format!("security group made by {controller}"),
            GroupMaker::GuardDuty => "GuardDuty's security group".to_owned(),
            GroupMaker::Unknown => format!("security group \"{}\"", shorten(&group.name, 80)),
        };
        Self::new(Kind::SecurityGroup, &group.id, what)
            .placed(Some(&group.vpc), &group.tags)
            .shown_by("ec2 describe-security-groups", "group-ids")
    }

    pub(super) fn rule(rule: &Rule, holder: &Group) -> Self {
        let traffic = match (rule.protocol.as_str(), rule.ports) {
            ("-1", _) => "all traffic".to_owned(),
            (protocol, Some((from, to))) if from == to => format!("{protocol} {from}"),
            (protocol, Some((from, to))) => format!("{protocol} {from}-{to}"),
            (protocol, None) => format!("protocol {protocol}"),
        };
        let direction = if rule.egress { "egress" } else { "ingress" };
        let what = format!("{direction} rule for {traffic} in {} \"{}\"", holder.id, shorten(&holder.name, 60));
        Self { vpc: Some(holder.vpc.clone()), ..Self::new(Kind::Rule, &rule.id, what) }
            .shown_by("ec2 describe-security-group-rules", "security-group-rule-ids")
    }

    pub(super) fn endpoint(endpoint: &Endpoint) -> Self {
        let what = match makers::is_guardduty_endpoint(endpoint) {
            true => "GuardDuty's VPC endpoint".to_owned(),
            false => format!("VPC endpoint for {}", endpoint.service),
        };
        Self { vpc: Some(endpoint.vpc.clone()), ..Self::new(Kind::Endpoint, &endpoint.id, what) }
            .shown_by("ec2 describe-vpc-endpoints", "vpc-endpoint-ids")
    }

    pub(super) fn subnet(id: &str) -> Self {
        Self::new(Kind::Other, id, "subnet").shown_by("ec2 describe-subnets", "subnet-ids")
    }

    pub(super) fn vpc(id: &str) -> Self {
        Self::new(Kind::Other, id, "VPC").shown_by("ec2 describe-vpcs", "vpc-ids")
    }

    pub(super) fn fixture(id: &str, kind: FixtureKind) -> Self {
        let (what, words, flag) = match kind {
            FixtureKind::RouteTable => ("route table", "ec2 describe-route-tables", "route-table-ids"),
            FixtureKind::NetworkAcl => ("network ACL", "ec2 describe-network-acls", "network-acl-ids"),
            FixtureKind::InternetGateway => {
                ("internet gateway", "ec2 describe-internet-gateways", "internet-gateway-ids")
            }
            FixtureKind::EgressOnlyGateway => (
                "egress-only gateway",
                "ec2 describe-egress-only-internet-gateways",
                "egress-only-internet-gateway-ids",
            ),
            FixtureKind::VpnGateway => ("VPN gateway", "ec2 describe-vpn-gateways", "vpn-gateway-ids"),
            FixtureKind::Peering => {
                ("peering connection", "ec2 describe-vpc-peering-connections", "vpc-peering-connection-ids")
            }
            FixtureKind::TransitAttachment => (
                "transit gateway attachment",
                "ec2 describe-transit-gateway-vpc-attachments",
                "transit-gateway-attachment-ids",
            ),
        };
        Self::new(Kind::Other, id, what).shown_by(words, flag)
    }

    pub(super) fn cluster(name: &str) -> Self {
        Self::new(Kind::Cluster, name, "EKS cluster").shown_by("eks describe-cluster", "name")
    }

    pub(super) fn nodegroup(id: &NodegroupId) -> Self {
        let flags = vec![("cluster-name", id.cluster.clone()), ("nodegroup-name", id.name.clone())];
        Self {
            listing: Some(("eks describe-nodegroup", flags)),
            ..Self::new(Kind::Nodegroup, &id.to_string(), "nodegroup")
        }
    }

    pub(super) fn role(name: &str) -> Self {
        Self::new(Kind::Role, name, "IAM role").shown_by("iam list-attached-role-policies", "role-name")
    }

    pub(super) fn stack(name_or_id: &str) -> Self {
        Self::new(Kind::Stack, name_of(name_or_id), "stack").shown_by("cloudformation describe-stacks", "stack-name")
    }

    pub(super) fn stack_resource(resource: &StackResource) -> Self {
        let id = if resource.id.is_empty() { &resource.logical_id } else { &resource.id };
        Self::new(Kind::Other, id, format!("{} ({})", resource.logical_id, resource.kind))
    }
}

fn serving(tags: &Tags) -> String {
    makers::workload(tags).map(|workload| format!(" of {}", shorten(workload, 80))).unwrap_or_default()
}
