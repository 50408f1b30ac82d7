use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::Tags;
use crate::model::VpcIdBuf;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub id: String,
    pub vpc: VpcIdBuf,
    pub subnet: String,
    pub account: Option<String>,
    pub description: String,
    /// EC2's `InterfaceType`.
    pub kind: String,
    pub status: String,
    pub groups: Vec<String>,
    pub attachment: Option<Attachment>,
    /// A service manages it: `RequesterManaged`.
    pub requester_managed: bool,
    pub requester: Option<String>,
    /// The service named by `Operator`, when that says managed.
    pub operator: Option<String>,
    pub has_public_address: bool,
    /// Private addresses and delegated prefixes.
    pub addresses: Vec<IpNet>,
    pub tags: Tags,
}

impl Interface {
    /// Only the status can say so: a branch interface that serves a pod has no attachment either.
    pub fn is_detached(&self) -> bool {
        self.status == "available" && self.attachment.as_ref().is_none_or(|a| a.status == "detached")
    }

    pub fn is_detaching(&self) -> bool {
        self.status == "detaching" || self.attachment.as_ref().is_some_and(|it| it.status == "detaching")
    }

    pub fn has_address(&self, address: std::net::IpAddr) -> bool {
        self.addresses.iter().any(|range| range.contains(&address))
    }

    pub fn instance(&self) -> Option<&str> {
        self.attachment.as_ref().filter(|_| !self.is_detached())?.instance.as_deref()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub id: String,
    pub instance: Option<String>,
    pub device_index: Option<i32>,
    pub status: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecurityGroup {
    pub id: String,
    pub vpc: VpcIdBuf,
    pub account: Option<String>,
    pub name: String,
    pub description: String,
    /// The groups that its rules name, in either direction.
    pub names_groups: Vec<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecurityGroupRule {
    pub id: String,
    /// The group that holds the rule.
    pub group: String,
    pub egress: bool,
    /// The group that the rule names, if it is not about addresses.
    pub peer: Option<String>,
    /// Otherwise its address range or prefix list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
    pub protocol: String,
    pub ports: Option<(i32, i32)>,
    pub description: Option<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subnet {
    pub id: String,
    pub vpc: VpcIdBuf,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vpc {
    pub id: VpcIdBuf,
    pub ranges: Vec<IpNet>,
    pub tags: Tags,
}

/// An internet gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gateway {
    pub id: String,
    pub attached_to: Option<VpcIdBuf>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub id: String,
    pub vpc: VpcIdBuf,
    pub service: String,
    /// In lower case.
    pub state: String,
    pub tags: Tags,
}

/// Something with no interface that keeps a VPC from being deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VpcComponent {
    pub id: String,
    pub kind: ComponentKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ComponentKind {
    RouteTable,
    NetworkAcl,
    InternetGateway,
    EgressOnlyGateway,
    VpnGateway,
    Peering,
    TransitAttachment,
}
