//! AWS's own services, whose ENIs and security groups the janitor only ever names.

use crate::model::{Interface, SecurityGroup};

/// The service behind an ENI or a security group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service<'a> {
    /// The owner in words: `an RDS database`.
    pub owner: &'static str,
    /// The owner's id, where the description gives it.
    pub id: Option<&'a str>,
    pub listing: Option<Listing>,
}

/// The `aws` command that lists a service's resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listing {
    pub words: &'static str,
    /// The flag that takes an owner's id. It is empty if the ENIs' descriptions give none.
    pub id_flag: &'static str,
    /// Is set for a service whose API is in one region only.
    pub region: Option<&'static str>,
}

impl Service<'_> {
    /// The owner in words, with its id or else with whatever the ENI says of its maker.
    pub(crate) fn owner_of(&self, interface: &Interface) -> String {
        let maker = || interface.operator.as_deref().or(interface.requester.as_deref()).unwrap_or(&interface.kind);
        let detail = if self.listing.is_some() { self.id } else { Some(maker()) };
        detail.map_or(self.owner.to_owned(), |detail| format!("{} ({detail})", self.owner))
    }
}

/// The services whose ENIs have a next step of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ServiceKind {
    Database,
    FileSystem,
    NatGateway,
    TransitAttachment,
    Other,
}

#[derive(Debug, PartialEq, Eq)]
pub struct KnownService {
    pub(crate) owner: &'static str,
    pub(crate) listing: Listing,
    /// How the description of its ENIs starts.
    description: Option<&'static str>,
    /// The values of `InterfaceType` that only its ENIs have.
    types: &'static [&'static str],
    pub(super) kind: ServiceKind,
    /// The prefix of the owner's id, where the description holds that.
    pub(super) id_prefix: &'static str,
}

const fn service(owner: &'static str, words: &'static str) -> KnownService {
    let listing = Listing { words, id_flag: "", region: None };
    KnownService { owner, listing, description: None, types: &[], kind: ServiceKind::Other, id_prefix: "" }
}

impl KnownService {
    const fn described(self, start: &'static str) -> Self {
        Self { description: Some(start), ..self }
    }

    const fn typed(self, types: &'static [&'static str]) -> Self {
        Self { types, ..self }
    }

    const fn of_kind(self, kind: ServiceKind) -> Self {
        Self { kind, ..self }
    }

    const fn with_id(self, id_prefix: &'static str, id_flag: &'static str) -> Self {
        Self { id_prefix, listing: Listing { id_flag, ..self.listing }, ..self }
    }

    const fn only_in(self, region: &'static str) -> Self {
        Self { listing: Listing { region: Some(region), ..self.listing }, ..self }
    }
}

const GLOBAL_ACCELERATOR: KnownService = service("Global Accelerator", "globalaccelerator list-accelerators")
    .typed(&["global_accelerator_managed"])
    .only_in("us-west-2");
const FIREWALL_MANAGER: KnownService =
    service("Firewall Manager, which puts it back while a policy covers the VPC", "fms list-policies");

pub(crate) const SERVICES: &[KnownService] = &[
    service("an RDS database", "rds describe-db-instances")
        .described("RDSNetworkInterface")
        .of_kind(ServiceKind::Database),
    service("an RDS proxy", "rds describe-db-proxies").described("Network interface for DBProxy"),
    service("an EFS file system", "efs describe-mount-targets")
        .described("EFS mount target for")
        .typed(&["efs"])
        .of_kind(ServiceKind::FileSystem)
        .with_id("fs", "file-system-id"),
    service("an FSx file system", "fsx describe-file-systems")
        .described("[Do not detach or untag] Amazon FSx")
        .with_id("fs", "file-system-ids"),
    service("a NAT gateway", "ec2 describe-nat-gateways")
        .described("Interface for NAT Gateway")
        .typed(&["natGateway", "nat_gateway"])
        .of_kind(ServiceKind::NatGateway)
        .with_id("nat", "nat-gateway-ids"),
    service("a transit gateway attachment", "ec2 describe-transit-gateway-vpc-attachments")
        .described("Network Interface for Transit Gateway Attachment")
        .typed(&["transit_gateway"])
        .of_kind(ServiceKind::TransitAttachment)
        .with_id("tgw-attach", "transit-gateway-attachment-ids"),
    service("an ElastiCache cluster", "elasticache describe-cache-clusters").described("ElastiCache"),
    service("a Redshift cluster", "redshift describe-clusters").described("RedshiftNetworkInterface"),
    service("a Route 53 Resolver endpoint", "route53resolver list-resolver-endpoints").described("Route 53 Resolver"),
    service("a CloudFront VPC origin", "cloudfront list-vpc-origins").described("CloudFront configured ENI"),
    service("an ECS task", "ecs list-clusters").described("arn:aws:ecs:"),
    // A VPC resource controller's trunk and branch ENIs are known by their descriptions before it comes to this.
    service("ENI trunking, most likely ECS's", "ecs list-clusters").typed(&["trunk", "branch"]),
    service("a load balancer", "elbv2 describe-load-balancers").typed(&[
        "load_balancer",
        "network_load_balancer",
        "gateway_load_balancer",
    ]),
    service("a VPC endpoint", "ec2 describe-vpc-endpoints").typed(&["vpc_endpoint", "gateway_load_balancer_endpoint"]),
    service("an EC2 Instance Connect endpoint", "ec2 describe-instance-connect-endpoints")
        .typed(&["ec2_instance_connect_endpoint"])
        .with_id("eice", "instance-connect-endpoint-ids"),
    service("an API Gateway VPC link", "apigatewayv2 get-vpc-links").typed(&["api_gateway_managed"]),
    service("a QuickSight VPC connection", "quicksight list-vpc-connections").typed(&["quicksight"]),
    service("an IoT rule's VPC destination", "iot list-topic-rule-destinations").typed(&["iot_rules_managed"]),
    service("a CodeConnections host", "codeconnections list-hosts").typed(&["aws_codestar_connections_managed"]),
    service("an Elastic VMware Service environment", "evs list-environments").typed(&["evs"]),
    service("Bedrock AgentCore", "bedrock-agentcore-control list-agent-runtimes").typed(&["agentic_ai"]),
    GLOBAL_ACCELERATOR,
    FIREWALL_MANAGER,
];

/// An ENI's type is the surer sign, since anybody can write a description. One that an instance has goes with that.
pub(super) fn of_interface(interface: &Interface) -> Option<&'static KnownService> {
    let has_type =
        |service: &&KnownService| interface.instance().is_none() && service.types.contains(&&*interface.kind);
    let has_description =
        |service: &&KnownService| service.description.is_some_and(|it| interface.description.starts_with(it));
    SERVICES.iter().find(has_type).or_else(|| SERVICES.iter().find(has_description))
}

pub(super) fn of_group(group: &SecurityGroup) -> Option<&'static KnownService> {
    if group.name.starts_with("FMManagedSecurityGroup") || group.tags.has("FMManaged") {
        Some(&FIREWALL_MANAGER)
    } else {
        (group.tags.get("AWSServiceName") == Some("GlobalAccelerator")).then_some(&GLOBAL_ACCELERATOR)
    }
}

pub(crate) fn service_kind(interface: &Interface) -> ServiceKind {
    of_interface(interface).map_or(ServiceKind::Other, |service| service.kind)
}
