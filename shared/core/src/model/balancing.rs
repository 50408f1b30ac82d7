use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tags;
use crate::Time;
use crate::model::VpcIdBuf;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balancer {
    /// The name of a classic balancer, and the ARN of any other.
    pub id: String,
    pub vpc: VpcIdBuf,
    /// `classic`, or ELB's own word: `application`, `network`, `gateway`.
    pub kind: String,
    pub groups: Vec<String>,
    #[serde(default)]
    pub created_at: Option<Time>,
    /// Its DNS name.
    #[serde(default)]
    pub address: String,
    /// Of a classic balancer. Any other's take a call of their own.
    #[serde(default)]
    pub listeners: Vec<Listener>,
    /// `internet-facing` or `internal`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub scheme: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<String>,
    /// The rest of what ELB lists for it. Only its record needs that.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub settings: Value,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listener {
    /// A classic balancer's listeners have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arn: Option<String>,
    pub protocol: String,
    pub port: i32,
    /// Target groups, the port of a classic balancer's instances, or the kind of any other action.
    pub forwards_to: Vec<String>,
    pub certificates: Vec<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub settings: Value,
}

/// A load balancer's attributes, by ELB's names for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes(pub BTreeMap<String, String>);

impl Attributes {
    pub const PROTECTION: &str = "deletion_protection.enabled";

    /// For a balancer that is not classic. It counts as protected unless ELB says that it is not.
    pub fn say_protected(&self) -> bool {
        self.0.get(Self::PROTECTION).is_none_or(|value| value != "false")
    }
}

impl Balancer {
    pub const CLASSIC: &str = "classic";

    pub fn is_classic(&self) -> bool {
        self.kind == Self::CLASSIC
    }

    pub fn name(&self) -> &str {
        self.path().split('/').nth(1).unwrap_or(&self.id)
    }

    /// What follows `ELB ` in the description of its interfaces.
    pub fn path(&self) -> &str {
        self.id.split_once(":loadbalancer/").map_or(&self.id, |(_, path)| path)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetGroup {
    pub arn: String,
    pub vpc: VpcIdBuf,
    /// ARNs. A deleted balancer stays listed here for some seconds.
    pub balancers: Vec<String>,
    /// Its targets are application load balancers.
    #[serde(default)]
    pub fronts_balancer: bool,
    /// Its protocol, port and health check. Only its record needs them.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub settings: Value,
    pub tags: Tags,
}

/// A load balancer's target: an instance id, an address or an ARN.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LbTarget {
    pub id: String,
    pub healthy: bool,
}
