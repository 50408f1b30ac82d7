//! What a job is about.

mod spec;

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::spec::{SpecKind, TargetSpec};
use crate::Time;
use crate::model::{ClusterName, ClusterNameBuf, ClusterRecord, StackIdBuf, VpcId, VpcIdBuf};
use crate::model::{NodegroupId, is_one_name, name_of};
use crate::text::Command;

/// The one thing that a job helps to delete, or cleans up after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Target {
    /// A root stack, by id: a name can be reused within minutes.
    Stack {
        id: StackIdBuf,
    },
    /// The subject of a successful `DeleteCluster`.
    DeletedCluster(ClusterRecord),
    /// What a cluster of this name left in `vpcs` and in each VPC that holds a group with its tag.
    Cluster {
        name: ClusterNameBuf,
        vpcs: BTreeSet<VpcIdBuf>,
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
        id: VpcIdBuf,
    },
    /// An internet gateway that could not be detached.
    Gateway {
        id: String,
    },
    /// Groups, subnets and gateways of one VPC, and maybe that VPC, which an operator gave together.
    Resources {
        vpc: VpcIdBuf,
        ids: BTreeSet<String>,
    },
    /// A live cluster that EKS refused to delete. Its job only names a cause that will not pass by itself.
    RefusedCluster {
        name: ClusterNameBuf,
        /// The refusal blamed its capabilities.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_capabilities: bool,
        /// The refusal blamed its Fargate profiles.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_fargate_profiles: bool,
    },
    /// A request that cannot be served. As a job it is answered once, however often it is delivered.
    BadRequest {
        cause: String,
    },
}

/// Where a job is stored. The recorded clusters of one VPC share a `family`, so that one query finds them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey {
    pub family: String,
    pub member: String,
}

impl JobKey {
    pub fn family_of_clusters(region: &str, vpc: &VpcId) -> String {
        format!("{region}/deleted-clusters/{vpc}")
    }

    /// The cluster's name, for a member of such a family.
    pub(crate) fn cluster(&self) -> &str {
        self.member.split('/').next().unwrap_or_default()
    }

    /// The family of the records that say which targets were reported as stuck.
    pub const FOLLOW_UPS: &str = "follow-up";

    pub(crate) fn of_follow_up(&self) -> Self {
        Self { family: Self::FOLLOW_UPS.into(), member: self.to_string() }
    }

    pub fn is_follow_up(&self) -> bool {
        self.family == Self::FOLLOW_UPS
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
                (JobKey::family_of_clusters(region, &it.vpc), format!("{}/{}", it.name, born(&it.created_at)))
            }
            Self::Nodegroup { id, created_at } => (format!("{region}/nodegroup/{id}"), born(created_at).to_string()),
            Self::Cluster { name, .. } => (format!("{region}/cluster/{name}"), "-".into()),
            Self::RefusedCluster { name, .. } => (format!("{region}/refused-cluster/{name}"), "-".into()),
            Self::Resources { vpc, .. } => (format!("{region}/resources/{vpc}"), "-".into()),
            Self::Stack { id } => (format!("{region}/{id}"), "-".into()),
            Self::Vpc { id } => (format!("{region}/{id}"), "-".into()),
            Self::SecurityGroup { id } | Self::Subnet { id } | Self::Gateway { id } => {
                (format!("{region}/{id}"), "-".into())
            }
            Self::BadRequest { .. } => (format!("{region}/bad-request"), "-".into()),
        };
        JobKey { family, member }
    }

    /// The name, if it is a cluster.
    pub fn cluster(&self) -> Option<&ClusterName> {
        match self {
            Self::DeletedCluster(ClusterRecord { name, .. })
            | Self::Cluster { name, .. }
            | Self::RefusedCluster { name, .. } => Some(name),
            _ => None,
        }
    }

    /// The ids, if it is one or more of the EC2 resources that a refused call can name.
    pub fn network_resources(&self) -> Vec<&str> {
        match self {
            Self::SecurityGroup { id } | Self::Subnet { id } | Self::Gateway { id } => vec![id],
            Self::Vpc { id } => vec![id],
            Self::Resources { ids, .. } => ids.iter().map(String::as_str).collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_network(&self) -> bool {
        !self.network_resources().is_empty()
    }

    /// `stack` or `nodegroup`, if its deletion can be retried.
    pub fn retriable(&self) -> Option<&'static str> {
        match self {
            Self::Stack { .. } => Some("stack"),
            Self::Nodegroup { .. } => Some("nodegroup"),
            _ => None,
        }
    }

    /// A cluster as somebody would name it.
    pub fn named_cluster(name: &ClusterName) -> Self {
        Self::Cluster { name: name.into(), vpcs: BTreeSet::new(), named: true }
    }

    /// How a person would call it.
    pub fn title(&self) -> String {
        match self {
            Self::Stack { id } => name_of(id).to_owned(),
            Self::DeletedCluster(ClusterRecord { name, .. })
            | Self::Cluster { name, .. }
            | Self::RefusedCluster { name, .. } => format!("cluster {name}"),
            Self::Nodegroup { id, .. } => format!("nodegroup {id}"),
            Self::SecurityGroup { id } => format!("security group {id}"),
            Self::Subnet { id } => format!("subnet {id}"),
            Self::Vpc { id } => format!("VPC {id}"),
            Self::Gateway { id } => format!("internet gateway {id}"),
            Self::Resources { vpc, ids } => match ids.iter().exactly_one() {
                Ok(id) => id.clone(),
                Err(_) => format!("{} resources in {vpc}", ids.len()),
            },
            Self::BadRequest { .. } => "request".into(),
        }
    }

    /// `eks-janitor VERB` for this target, where the command line can name it.
    pub fn command(&self, verb: &str, region: &str) -> Option<Command> {
        let command = Command::new(&format!("eks-janitor {verb}"));
        let command = match self {
            Self::Stack { id } => command.flag("stack", name_of(id)),
            Self::DeletedCluster(ClusterRecord { name, .. }) | Self::Cluster { name, .. } if is_one_name(name) => {
                command.flag("cluster", name)
            }
            Self::Nodegroup { id, .. } => command.flag("nodegroup", &id.to_string()),
            Self::SecurityGroup { id } => command.flag("security-group", id),
            Self::Subnet { id } => command.flag("subnet", id),
            Self::Vpc { id } => command.flag("vpc", id),
            Self::Gateway { .. } | Self::Resources { .. } => command.words(self.network_resources()),
            _ => return None,
        };
        Some(command.flag("region", region))
    }
}
