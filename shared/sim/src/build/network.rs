//! VPCs and what sits in them.

use janitor_core::model::*;

use super::New;
use crate::{ACCOUNT_ID, Account};

/// A place to put things: one subnet of a VPC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    pub vpc: String,
    pub subnet: String,
}

#[derive(Clone, Debug)]
pub struct GuardDuty {
    pub endpoint: String,
    pub group: String,
}

impl Account {
    /// A new VPC, `10.0.0.0/16`, with its default group and one subnet.
    pub fn network(&mut self) -> Network {
        let id = self.new_id("vpc");
        let ranges = vec!["10.0.0.0/16".parse().expect("it is a range")];
        self.has.vpcs.insert(id.clone(), Vpc { id: id.clone().into(), ranges, ..Vpc::default() });
        let network = self.subnet(&id);
        self.group(&network, "default");
        network
    }

    pub fn subnet(&mut self, vpc: &str) -> Network {
        let id = self.new_id("subnet");
        self.has.subnets.insert(id.clone(), Subnet { id: id.clone(), vpc: vpc.into(), ..Subnet::default() });
        Network { vpc: vpc.into(), subnet: id }
    }

    /// An internet gateway, attached.
    pub fn gateway(&mut self, network: &Network) -> String {
        let id = self.new_id("igw");
        let gateway = Gateway { id: id.clone(), attached_to: Some(network.vpc.clone().into()), ..Gateway::default() };
        New::add(&mut self.has.gateways, id, gateway).id()
    }

    pub fn component(&mut self, network: &Network, kind: ComponentKind) -> String {
        let id = self.new_id(match kind {
            ComponentKind::RouteTable => "rtb",
            ComponentKind::NetworkAcl => "acl",
            ComponentKind::InternetGateway => return self.gateway(network),
            ComponentKind::EgressOnlyGateway => "eigw",
            ComponentKind::VpnGateway => "vgw",
            ComponentKind::Peering => "pcx",
            ComponentKind::TransitAttachment => "tgw-attach",
        });
        New::add(&mut self.has.components, id, (network.vpc.clone().into(), kind)).id()
    }

    pub fn group(&mut self, network: &Network, name: &str) -> New<'_, SecurityGroup> {
        let id = self.new_id("sg");
        let group = SecurityGroup {
            id: id.clone(),
            vpc: network.vpc.clone().into(),
            account: Some(ACCOUNT_ID.into()),
            name: name.into(),
            ..SecurityGroup::default()
        };
        New::add(&mut self.has.groups, id, group)
    }

    /// A rule in the group `holder` that lets in HTTPS from the group `named`.
    pub fn rule(&mut self, holder: &str, named: &str) -> New<'_, SecurityGroupRule> {
        let id = self.new_id("sgr");
        let rule = SecurityGroupRule {
            id: id.clone(),
            group: holder.into(),
            peer: Some(named.into()),
            protocol: "tcp".into(),
            ports: Some((443, 443)),
            ..SecurityGroupRule::default()
        };
        New::add(&mut self.has.rules, id, rule)
    }

    /// Detached, and in no group.
    pub fn interface(&mut self, network: &Network, description: &str) -> New<'_, Interface> {
        let id = self.new_id("eni");
        let interface = Interface {
            id: id.clone(),
            vpc: network.vpc.clone().into(),
            subnet: network.subnet.clone(),
            account: Some(ACCOUNT_ID.into()),
            description: description.into(),
            kind: "interface".into(),
            status: "available".into(),
            addresses: vec![ipnet::IpNet::from(self.new_address())],
            ..Interface::default()
        };
        New::add(&mut self.has.interfaces, id, interface)
    }

    /// In use by an AWS service, which manages it.
    pub fn service_interface(&mut self, network: &Network, description: &str) -> New<'_, Interface> {
        let id = self.new_id("ela-attach");
        let attachment = Attachment { id, instance: None, device_index: Some(1), status: "attached".into() };
        self.interface(network, description)
            .with(|it| (it.status, it.attachment, it.requester_managed) = ("in-use".into(), Some(attachment), true))
    }

    /// The interface of an RDS database.
    pub fn database(&mut self, network: &Network) -> New<'_, Interface> {
        self.service_interface(network, "RDSNetworkInterface")
    }

    /// An interface endpoint for a service such as `sts`.
    pub fn endpoint(&mut self, network: &Network, service: &str, groups: &[&str]) -> New<'_, Endpoint> {
        let id = self.new_id("vpce");
        let mut interface = self.service_interface(network, &format!("VPC Endpoint Interface {id}"));
        (interface.kind, interface.groups) = ("vpc_endpoint".into(), groups.iter().map(|&it| it.into()).collect());
        let endpoint = Endpoint {
            id: id.clone(),
            vpc: network.vpc.clone().into(),
            service: format!("com.amazonaws.{}.{service}", self.region),
            state: "available".into(),
            ..Endpoint::default()
        };
        New::add(&mut self.has.endpoints, id, endpoint)
    }

    /// Returns its id.
    pub fn nat_gateway(&mut self, network: &Network) -> String {
        let id = self.new_id("nat");
        self.service_interface(network, &format!("Interface for NAT Gateway {id}")).kind = "nat_gateway".into();
        id
    }

    pub fn guardduty(&mut self, network: &Network) -> GuardDuty {
        let name = format!("GuardDutyManagedSecurityGroup-{}", network.vpc);
        let group = self.group(network, &name).tag("GuardDutyManaged", "true").id();
        let endpoint = self.endpoint(network, "guardduty-data", &[&group]).tag("GuardDutyManaged", "true").id();
        GuardDuty { endpoint, group }
    }
}
