//! EKS's reads.

use std::convert::identity;

use janitor_core::error::CloudResult;
use janitor_core::model::{Cluster, ClusterName, ClusterNameBuf, Nodegroup, NodegroupId};

use crate::clock::time;
use crate::convert::word;
use crate::error::{Classify, gather, required, unless_gone};

pub(super) struct Eks(pub aws_sdk_eks::Client);

impl Eks {
    pub async fn cluster(&self, name: &str) -> CloudResult<Option<Cluster>> {
        let action = "eks:DescribeCluster";
        let Some(reply) = unless_gone(self.0.describe_cluster().name(name).send().await.during(action))? else {
            return Ok(None);
        };
        let it = required(action, reply.cluster)?;
        Ok(Some(Cluster {
            name: name.into(),
            status: word(it.status),
            is_private: it
                .resources_vpc_config
                .as_ref()
                .is_some_and(|it| it.endpoint_private_access && !it.endpoint_public_access),
            endpoint: it.endpoint.zip(it.certificate_authority.and_then(|it| it.data)),
            vpc: it.resources_vpc_config.and_then(|it| it.vpc_id).filter(|vpc| !vpc.is_empty()).map(Into::into),
            created_at: time(it.created_at),
            protected: it.deletion_protection.unwrap_or_default(),
            role: it.role_arn,
            issuer: it.identity.and_then(|it| it.oidc?.issuer),
            tags: it.tags.into_iter().flatten().collect(),
        }))
    }

    pub async fn nodegroup(&self, id: &NodegroupId) -> CloudResult<Option<Nodegroup>> {
        let action = "eks:DescribeNodegroup";
        let call = self.0.describe_nodegroup().cluster_name(&id.cluster).nodegroup_name(&id.name);
        let Some(reply) = unless_gone(call.send().await.during(action))? else { return Ok(None) };
        let it = required(action, reply.nodegroup)?;
        let issues = it.health.and_then(|it| it.issues).into_iter().flatten();
        let scaling_groups = it.resources.iter().flat_map(|resources| resources.auto_scaling_groups());
        Ok(Some(Nodegroup {
            scaling_groups: scaling_groups.filter_map(|group| group.name.clone()).collect(),
            id: id.clone(),
            status: word(it.status),
            created_at: time(it.created_at),
            changed_at: time(it.modified_at),
            role: it.node_role,
            remote_access_group: it
                .resources
                .and_then(|it| it.remote_access_security_group)
                .filter(|id| !id.is_empty()),
            issues: issues.map(|it| format!("{}: {}", word(it.code), word(it.message))).collect(),
            tags: it.tags.into_iter().flatten().collect(),
        }))
    }

    pub async fn cluster_names(&self) -> CloudResult<Vec<ClusterNameBuf>> {
        gather("eks:ListClusters", self.0.list_clusters().into_paginator().items().send(), Into::into).await
    }

    pub async fn nodegroup_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        let items = self.0.list_nodegroups().cluster_name(cluster).into_paginator().items().send();
        gather("eks:ListNodegroups", items, identity).await
    }

    /// A cluster that goes in the middle of this has none.
    pub async fn all_clusters(&self) -> CloudResult<Vec<Cluster>> {
        let mut found = Vec::new();
        for name in self.cluster_names().await? {
            found.extend(self.cluster(&name).await?);
        }
        Ok(found)
    }

    pub async fn all_nodegroups(&self) -> CloudResult<Vec<Nodegroup>> {
        let mut found = Vec::new();
        for cluster in self.cluster_names().await? {
            for name in unless_gone(self.nodegroup_names(ClusterName::new(&cluster)).await)?.unwrap_or_default() {
                found.extend(self.nodegroup(&NodegroupId { cluster: cluster.clone(), name }).await?);
            }
        }
        Ok(found)
    }

    pub async fn capability_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        let items = self.0.list_capabilities().cluster_name(cluster).into_paginator().items().send();
        gather("eks:ListCapabilities", items, |it| it.capability_name.unwrap_or_default()).await
    }

    pub async fn fargate_profile_names(&self, cluster: &ClusterName) -> CloudResult<Vec<String>> {
        let items = self.0.list_fargate_profiles().cluster_name(cluster).into_paginator().items().send();
        gather("eks:ListFargateProfiles", items, identity).await
    }
}
