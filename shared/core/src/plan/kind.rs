//! The sorts of resource that a finding can be about.

use serde::{Deserialize, Serialize};

/// What sort of resource a thing is. Removals within one plan are made in this order, so rules are revoked before the
/// groups that they name are deleted.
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
    KubernetesObject,
    Other,
}

impl Kind {
    /// The kind's name in JSON and in metrics.
    pub fn name(self) -> String {
        crate::text::json_word(self)
    }

    /// The kind's name in a sentence.
    pub fn noun(self) -> String {
        match self {
            Self::Interface => "ENI".into(),
            Self::Rule => "security group rule".into(),
            Self::Endpoint => "VPC endpoint".into(),
            Self::KubernetesObject => "Kubernetes object".into(),
            Self::Other => "other thing".into(),
            kind => kind.name().replace('-', " "),
        }
    }
}
