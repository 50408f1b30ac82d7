//! What a job is about.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::{NodegroupId, name_of};
use crate::text::Command;

/// The one thing that a job helps to delete, or cleans up after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Target {
    /// A root stack, by id: a name can be reused within minutes.
    Stack {
        id: String,
    },
    /// The subject of a successful `DeleteCluster`.
    DeletedCluster(Deletion),
    /// What a cluster of this name left in `vpcs` and in each VPC that holds a group with its tag.
    Cluster {
        name: String,
        vpcs: BTreeSet<String>,
        /// Somebody gave this name, which counts as proof in an empty VPC. A scan that merely found it does not.
        named: bool,
    },
    Nodegroup {
        id: NodegroupId,
        created_at: Option<Time>,
    },
    SecurityGroup {
        id: String,
    },
    Subnet {
        id: String,
    },
    Vpc {
        id: String,
    },
    /// An internet gateway that could not be detached.
    Gateway {
        id: String,
    },
    /// A live cluster that EKS refused to delete. Its job only names a failed nodegroup that is to blame.
    RefusedCluster {
        name: String,
    },
    /// A request that cannot be served. As a job it is answered once, however often it is delivered.
    BadRequest {
        cause: String,
    },
}

/// The record of a successful `DeleteCluster`. EKS forgets all of this when the cluster ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    pub name: String,
    pub vpc: String,
    pub created_at: Option<Time>,
    /// The stack that the cluster's tags name.
    pub stack: Option<String>,
    /// The cluster had the keep tag.
    pub keep: bool,
}

/// Ends the key of a record that is no job, and only notes the keep tag of a cluster whose deletion has not begun.
pub(crate) const TAG_NOTE: &str = "/keep-tag";

/// Where a job is stored. The deleted clusters of one VPC share a `family`, so that one query finds them all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobKey {
    pub family: String,
    pub member: String,
}

impl JobKey {
    pub fn family_of_deletions(region: &str, vpc: &str) -> String {
        format!("{region}/deleted-clusters/{vpc}")
    }

    /// For a job that belongs to one request and not to a target: a dry run or a refusal.
    pub fn of_request(id: &str) -> Self {
        Self { family: format!("request/{id}"), member: "-".into() }
    }
}

impl std::fmt::Display for JobKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.family, self.member)
    }
}

impl Target {
    pub fn key(&self, region: &str) -> JobKey {
        let born = |time: &Option<Time>| time.map_or(0, |time| time.timestamp());
        let (family, member) = match self {
            Self::DeletedCluster(it) => {
                (JobKey::family_of_deletions(region, &it.vpc), format!("{}/{}", it.name, born(&it.created_at)))
            }
            Self::Nodegroup { id, created_at } => (format!("{region}/nodegroup/{id}"), born(created_at).to_string()),
            Self::Cluster { name, .. } => (format!("{region}/cluster/{name}"), "-".into()),
            Self::RefusedCluster { name } => (format!("{region}/refused-cluster/{name}"), "-".into()),
            Self::Stack { id }
            | Self::SecurityGroup { id }
            | Self::Subnet { id }
            | Self::Vpc { id }
            | Self::Gateway { id } => (format!("{region}/{id}"), "-".into()),
            Self::BadRequest { .. } => (format!("{region}/bad-request"), "-".into()),
        };
        JobKey { family, member }
    }

    /// The name, if it is a cluster.
    pub fn cluster(&self) -> Option<&str> {
        match self {
            Self::DeletedCluster(Deletion { name, .. })
            | Self::Cluster { name, .. }
            | Self::RefusedCluster { name } => Some(name),
            _ => None,
        }
    }

    /// The id, if it is one of the EC2 resources that a refused call can name.
    pub(crate) fn network_resource(&self) -> Option<&str> {
        match self {
            Self::SecurityGroup { id } | Self::Subnet { id } | Self::Vpc { id } | Self::Gateway { id } => Some(id),
            _ => None,
        }
    }

    /// How a person would call it.
    pub fn title(&self) -> String {
        match self {
            Self::Stack { id } => name_of(id).to_owned(),
            Self::DeletedCluster(Deletion { name, .. })
            | Self::Cluster { name, .. }
            | Self::RefusedCluster { name } => format!("cluster {name}"),
            Self::Nodegroup { id, .. } => format!("nodegroup {id}"),
            Self::SecurityGroup { id } => format!("security group {id}"),
            Self::Subnet { id } => format!("subnet {id}"),
            Self::Vpc { id } => format!("VPC {id}"),
            Self::Gateway { id } => format!("internet gateway {id}"),
            Self::BadRequest { .. } => "request".into(),
        }
    }

    /// `eks-janitor fix` for this target, where the command line can name it.
    pub fn fix_command(&self, region: &str) -> Option<Command> {
        let (flag, value) = match self {
            Self::Stack { id } => ("stack", name_of(id).to_owned()),
            Self::DeletedCluster(Deletion { name, .. }) | Self::Cluster { name, .. } => ("cluster", name.clone()),
            Self::Nodegroup { id, .. } => ("nodegroup", id.to_string()),
            Self::SecurityGroup { id } => ("security-group", id.clone()),
            Self::Subnet { id } => ("subnet", id.clone()),
            // The flag takes a gateway's id for its VPC.
            Self::Vpc { id } | Self::Gateway { id } => ("vpc", id.clone()),
            Self::RefusedCluster { .. } | Self::BadRequest { .. } => return None,
        };
        Some(Command::new("eks-janitor fix").flag(flag, &value).flag("region", region))
    }
}
