//! EKS's deletions, which are accepted at once and take minutes.

use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::error::CloudResult;
use janitor_core::model::{Instance, NodegroupId};
use janitor_core::ports::ClusterDeletion;
use serde_json::{Value, json};

use super::{Account, Api, Caller};
use crate::{minutes, seconds};

const CLUSTER_TAKES: TimeDelta = minutes(9);
const DRAINING_TAKES: TimeDelta = seconds(90);
/// For this long EKS tries to delete a nodegroup's remote access group.
const NODEGROUP_PATIENCE: TimeDelta = minutes(12);

impl Account {
    pub fn delete_cluster(&mut self, name: &str, caller: Caller) -> CloudResult<()> {
        let api = Api("eks:DeleteCluster");
        let answer = self.begin_cluster(api, name);
        self.cluster_deletions.push(ClusterDeletion { cluster: name.into(), at: self.now });
        self.trail(caller, api.0, json!({"name": name}), answer)
    }

    pub fn delete_nodegroup(&mut self, id: &NodegroupId, caller: Caller) -> CloudResult<()> {
        let api = Api("eks:DeleteNodegroup");
        let answer = self.begin_nodegroup(api, id);
        self.trail(caller, api.0, json!({"name": id.cluster, "nodegroupName": id.name}), answer)
    }

    fn begin_cluster(&mut self, api: Api, name: &str) -> CloudResult<Value> {
        let has = &mut self.has;
        let cluster = api.found(has.clusters.get_mut(name), "ResourceNotFoundException")?;
        api.refuse_if(cluster.protected, "InvalidRequestException", "The cluster has deletion protection enabled")?;
        let busy = |condition, message| api.refuse_if(condition, "ResourceInUseException", message);
        busy(has.nodegroups.values().any(|it| it.id.cluster == name), "Cluster has nodegroups attached")?;
        busy(has.fargate_profiles.contains_key(name), "Cluster has Fargate profiles attached")?;
        busy(has.capabilities.contains_key(name), "Cluster has capabilities attached")?;
        busy(cluster.status == "UPDATING", "Cannot delete because the cluster has an update in progress")?;
        let response = json!({"cluster": {
            "name": name,
            "status": "DELETING",
            "createdAt": epoch(cluster.created_at),
            "resourcesVpcConfig": {"vpcId": cluster.vpc},
            "tags": cluster.tags,
        }});
        if !cluster.is_ending() {
            cluster.status = "DELETING".into();
            self.note("EKS", format!("cluster {name} is DELETING"));
            self.shut_down_all(|it| it.operator.is_some() && it.tags.get("eks:eks-cluster-name") == Some(name));
            let name = name.to_owned();
            self.after(CLUSTER_TAKES, move |account| account.finish_cluster(&name));
        }
        Ok(response)
    }

    /// EKS tries its own group once, and ends the cluster whether or not that goes.
    fn finish_cluster(&mut self, name: &str) {
        let Some(vpc) = self.has.clusters.remove(name).and_then(|it| it.vpc) else { return };
        let description = format!("Amazon EKS {name}");
        let is_control_plane = |it: &janitor_core::model::Interface| it.vpc == vpc && it.description == description;
        let own_group = self.has.interfaces.values().find(|it| is_control_plane(it)).map(|it| it.groups[0].clone());
        self.has.interfaces.retain(|_, it| !is_control_plane(it));
        let left = own_group.filter(|id| self.delete_group(id, Caller::Eks).is_err());
        let remark = left.map(|id| format!(", but its security group {id} is in use and stays")).unwrap_or_default();
        self.note("EKS", format!("cluster {name} is gone{remark}"));
    }

    fn begin_nodegroup(&mut self, api: Api, id: &NodegroupId) -> CloudResult<Value> {
        let nodegroup = api.found(self.has.nodegroups.get_mut(&id.to_string()), "ResourceNotFoundException")?;
        let response = json!({"nodegroup": {
            "clusterName": id.cluster,
            "nodegroupName": id.name,
            "status": "DELETING",
            "createdAt": epoch(nodegroup.created_at),
        }});
        if !nodegroup.is_ending() {
            (nodegroup.status, nodegroup.issues) = ("DELETING".into(), Vec::new());
            self.note("EKS", format!("nodegroup {id} is DELETING"));
            let (id, give_up_at) = (id.clone(), self.now + NODEGROUP_PATIENCE);
            self.after(DRAINING_TAKES, move |account| account.work_on_nodegroup(id, give_up_at));
        }
        Ok(response)
    }

    fn work_on_nodegroup(&mut self, id: NodegroupId, give_up_at: Time) {
        let key = id.to_string();
        let Some(group) = self.has.nodegroups.get(&key).map(|it| it.remote_access_group.clone()) else { return };
        let has_nodes = self.shut_down_all(|it| {
            it.tags.get("eks:cluster-name") == Some(&id.cluster) && it.tags.get("eks:nodegroup-name") == Some(&id.name)
        });
        if !has_nodes
            && group.is_none_or(|group| !self.exists(&group) || self.delete_group(&group, Caller::Eks).is_ok())
        {
            self.has.nodegroups.remove(&key);
            self.note("EKS", format!("nodegroup {id} is gone"));
        } else if self.now < give_up_at {
            self.after(seconds(30), move |account| account.work_on_nodegroup(id, give_up_at));
        } else {
            let issue = "Ec2SecurityGroupDeletionFailure: DependencyViolation - resource has a dependent object";
            let failed = ("DELETE_FAILED".into(), vec![issue.into()], Some(self.now));
            self.has.nodegroups.entry(key).and_modify(|it| (it.status, it.issues, it.changed_at) = failed);
            self.note("EKS", format!("nodegroup {id} is DELETE_FAILED"));
        }
    }

    /// Returns whether any of them is not terminated yet.
    pub(super) fn shut_down_all(&mut self, chosen: impl Fn(&Instance) -> bool) -> bool {
        let left = self.has.instances.values().filter(|it| !it.is_terminated() && chosen(it));
        let ids: Vec<_> = left.map(|it| it.id.clone()).collect();
        for id in &ids {
            self.shut_down(id);
        }
        !ids.is_empty()
    }
}

fn epoch(time: Option<Time>) -> Option<f64> {
    time.map(|time| time.timestamp_millis() as f64 / 1000.0)
}
