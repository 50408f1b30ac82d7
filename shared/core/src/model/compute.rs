use serde::{Deserialize, Serialize};

use super::Tags;
use crate::Time;
use crate::model::{ClusterNameBuf, VpcId, VpcIdBuf};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub id: String,
    pub state: String,
    pub vpc: Option<VpcIdBuf>,
    /// The service that manages it, as EKS does in Auto Mode.
    pub operator: Option<String>,
    /// When it was last started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launched_at: Option<Time>,
    pub tags: Tags,
}

impl Instance {
    pub fn is_terminated(&self) -> bool {
        self.state == "terminated"
    }

    pub fn is_ending(&self) -> bool {
        self.state == "shutting-down"
    }

    /// A stopped instance is alive: somebody may start it again.
    pub fn is_alive(&self) -> bool {
        !self.is_terminated() && !self.is_ending()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub name: ClusterNameBuf,
    pub status: String,
    pub vpc: Option<VpcIdBuf>,
    pub created_at: Option<Time>,
    pub protected: bool,
    /// The ARN of the role that its control plane acts as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The URL of its OIDC issuer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// Its API server's URL, and the certificate authority for that, in base 64.
    #[serde(skip)]
    pub endpoint: Option<(String, String)>,
    /// Its API server answers only inside its network.
    #[serde(default)]
    pub is_private: bool,
    pub tags: Tags,
}

impl Cluster {
    pub fn is_ending(&self) -> bool {
        self.status == "DELETING"
    }

    /// A cluster works unless it is being deleted or has failed to be made.
    pub fn works(&self) -> bool {
        !self.is_ending() && self.status != "FAILED"
    }

    /// A cluster whose VPC is not known may live in any.
    pub fn may_live_in(&self, vpc: &VpcId) -> bool {
        self.vpc.as_deref().is_none_or(|own| own == vpc)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodegroupId {
    pub cluster: ClusterNameBuf,
    pub name: String,
}

impl NodegroupId {
    /// From CloudFormation's physical id, `cluster/name`.
    pub fn parse(physical_id: &str) -> Option<Self> {
        let (cluster, name) = physical_id.split_once('/')?;
        (super::is_cluster_name(cluster) && !name.is_empty())
            .then(|| Self { cluster: cluster.into(), name: name.into() })
    }
}

impl std::fmt::Display for NodegroupId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.cluster, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nodegroup {
    pub id: NodegroupId,
    pub status: String,
    pub created_at: Option<Time>,
    #[serde(default)]
    pub changed_at: Option<Time>,
    pub remote_access_group: Option<String>,
    /// The names of the Auto Scaling groups that EKS made for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scaling_groups: Vec<String>,
    /// The ARN of its nodes' role.
    #[serde(default)]
    pub role: Option<String>,
    /// Its health issues, each as `Code: message`.
    pub issues: Vec<String>,
    pub tags: Tags,
}

impl Nodegroup {
    pub fn is_ending(&self) -> bool {
        self.status == "DELETING"
    }

    /// It will not change until somebody deletes it.
    pub(crate) fn has_failed(&self) -> bool {
        self.status == "CREATE_FAILED" || self.failed_to_delete()
    }

    pub fn failed_to_delete(&self) -> bool {
        self.status == "DELETE_FAILED"
    }

    /// Somebody has begun its deletion, which is running or has failed.
    pub fn is_being_deleted(&self) -> bool {
        self.is_ending() || self.failed_to_delete()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub name: String,
    /// Everyone whom its trust policy allows: services, ARNs and `*`. Empty if the policy could not be understood.
    pub trusts: Vec<String>,
    /// ARNs of the attached policies.
    pub policies: Vec<String>,
    pub inline_policies: Vec<String>,
    pub profiles: Vec<Profile>,
    pub tags: Tags,
}

impl Role {
    /// Whether a service, such as `ec2`, may be able to act as the role. A policy that was not understood may let any.
    pub fn may_trust(&self, service: &str) -> bool {
        self.trusts.is_empty() || self.trusts.iter().any(|it| it == "*" || is_principal_of(service, it))
    }

    pub fn trusts_only(&self, service: &str) -> bool {
        !self.trusts.is_empty() && self.trusts.iter().all(|it| is_principal_of(service, it))
    }
}

fn is_principal_of(service: &str, principal: &str) -> bool {
    principal.strip_prefix(service).is_some_and(|rest| rest == ".amazonaws.com" || rest == ".amazonaws.com.cn")
}

/// An instance profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    pub arn: String,
}

impl Profile {
    /// Such as `/` or `/karpenter/eu-west-1/shop/1a2b/`.
    pub fn path(&self) -> &str {
        let resource = self.arn.split_once(":instance-profile").map_or("/", |(_, resource)| resource);
        resource.strip_suffix(&self.name).unwrap_or(resource)
    }
}

/// An RDS instance, with what it takes to tell which interfaces are its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Database {
    pub id: String,
    /// Its Aurora cluster, which is what has the security groups.
    pub cluster: Option<String>,
    pub subnets: Vec<String>,
    pub groups: Vec<String>,
}
