//! Clusters, their nodes and those nodes' interfaces, roles and volumes.

use janitor_core::model::*;

use super::{Network, New};
use crate::{ACCOUNT_ID, Account, seconds};

/// A managed nodegroup with one node.
#[derive(Clone, Debug)]
pub struct ManagedNodes {
    pub id: NodegroupId,
    pub node: String,
    pub remote_access_group: String,
}

impl Account {
    /// An `ACTIVE` EKS cluster. Returns its own security group.
    pub fn cluster(&mut self, network: &Network, name: &str) -> String {
        self.creating_cluster(network, name);
        self.activate_cluster(network, name)
    }

    /// A cluster that EKS has accepted, and has made nothing for yet.
    pub fn creating_cluster(&mut self, network: &Network, name: &str) {
        assert!(!self.has.clusters.contains_key(name), "cluster {name} exists");
        let cluster = Cluster {
            name: name.into(),
            status: "CREATING".into(),
            vpc: Some(network.vpc.clone().into()),
            created_at: Some(self.now() - seconds(1)),
            ..Cluster::default()
        };
        self.has.clusters.insert(name.into(), cluster);
    }

    /// Gives a new cluster its control plane. Returns its own security group.
    pub fn activate_cluster(&mut self, network: &Network, name: &str) -> String {
        self.set_cluster_status(name, "ACTIVE");
        let group = self.eks_group(network, name).id();
        self.service_interface(network, &format!("Amazon EKS {name}")).in_group(&group);
        group
    }

    pub fn set_cluster_status(&mut self, name: &str, status: &str) {
        self.has.clusters.get_mut(name).unwrap_or_else(|| panic!("there is no cluster {name}")).status = status.into();
    }

    /// The security group that EKS makes for a cluster. With no cluster, it is what a deleted one left.
    pub fn eks_group(&mut self, network: &Network, cluster: &str) -> New<'_, SecurityGroup> {
        self.group(network, &format!("eks-cluster-sg-{cluster}-1"))
            .tag("aws:eks:cluster-name", cluster)
            .owned_by(cluster)
    }

    /// Running, with a primary interface in `groups`.
    pub fn instance(&mut self, network: &Network, groups: &[&str]) -> New<'_, Instance> {
        let id = self.new_id("i");
        let primary = self.interface(network, "").with(|it| it.groups.extend(groups.iter().map(|&id| id.into()))).id();
        self.attach(&primary, &id);
        let vpc = Some(network.vpc.clone());
        let instance = Instance {
            id: id.clone(),
            state: "running".into(),
            vpc: vpc.map(Into::into),
            launched_at: Some(self.now()),
            ..Instance::default()
        };
        New::add(&mut self.has.instances, id, instance)
    }

    /// A self-managed node.
    pub fn node(&mut self, network: &Network, cluster: &str, groups: &[&str]) -> New<'_, Instance> {
        self.instance(network, groups).owned_by(cluster)
    }

    pub fn karpenter_node(&mut self, network: &Network, cluster: &str, groups: &[&str]) -> New<'_, Instance> {
        self.node(network, cluster, groups).tag("eks:eks-cluster-name", cluster).tag("karpenter.sh/nodepool", "default")
    }

    pub fn auto_mode_node(&mut self, network: &Network, cluster: &str, groups: &[&str]) -> New<'_, Instance> {
        self.karpenter_node(network, cluster, groups).with(|it| it.operator = Some("eks.amazonaws.com".into()))
    }

    /// Terminated just now, so EC2 will know it for another hour.
    pub fn terminated_node(&mut self) -> New<'_, Instance> {
        let id = self.new_id("i");
        self.has.terminated_at.insert(id.clone(), self.now());
        let instance = Instance { id: id.clone(), state: "terminated".into(), ..Instance::default() };
        New::add(&mut self.has.instances, id, instance)
    }

    /// The id of an instance that EC2 does not know.
    pub fn forgotten_node(&mut self) -> String {
        self.new_id("i")
    }

    pub fn nodegroup(&mut self, network: &Network, cluster: &str, name: &str) -> ManagedNodes {
        let id = NodegroupId { cluster: cluster.into(), name: name.into() };
        let remote_access_group = self.group(network, &format!("eks-remoteAccess-{name}")).id();
        let node = self.node(network, cluster, &[&remote_access_group]);
        let node = node.tag("eks:cluster-name", cluster).tag("eks:nodegroup-name", name).id();
        let nodegroup = Nodegroup {
            id: id.clone(),
            status: "ACTIVE".into(),
            created_at: Some(self.now() - seconds(1)),
            remote_access_group: Some(remote_access_group.clone()),
            ..Nodegroup::default()
        };
        self.has.nodegroups.insert(id.to_string(), nodegroup);
        ManagedNodes { id, node, remote_access_group }
    }

    /// Made by the VPC CNI for `node`, and detached.
    pub fn cni_interface(&mut self, network: &Network, node: &str) -> New<'_, Interface> {
        self.interface(network, &format!("aws-K8S-{node}")).tag("node.k8s.amazonaws.com/instance_id", node)
    }

    /// A VPC CNI interface that is attached to `node`, and ends with it.
    pub fn pod_interface(&mut self, network: &Network, node: &str) -> New<'_, Interface> {
        let id = self.cni_interface(network, node).id();
        self.attach(&id, node);
        New::existing(&mut self.has.interfaces, id)
    }

    /// A VPC CNI interface that is attached to `node`, and will be left behind when that ends.
    pub fn future_leak(&mut self, network: &Network, node: &str) -> New<'_, Interface> {
        let id = self.pod_interface(network, node).id();
        self.has.outlive_instance.insert(id.clone());
        New::existing(&mut self.has.interfaces, id)
    }

    /// A detached VPC CNI interface whose node is terminated.
    pub fn leak(&mut self, network: &Network) -> New<'_, Interface> {
        let node = self.terminated_node().id();
        self.cni_interface(network, &node)
    }

    /// As the instance's next device.
    pub fn attach(&mut self, interface: &str, instance: &str) {
        let devices = self.has.interfaces.values().filter(|it| it.instance() == Some(instance)).count();
        let attachment = Attachment {
            id: self.new_id("eni-attach"),
            instance: Some(instance.into()),
            device_index: Some(devices as i32),
            status: "attached".into(),
        };
        let interface = self.has.interfaces.get_mut(interface).unwrap_or_else(|| panic!("there is no {interface}"));
        (interface.status, interface.attachment) = ("in-use".into(), Some(attachment));
    }

    /// Trusts EC2 alone.
    pub fn role(&mut self, name: &str) -> New<'_, Role> {
        let role = Role { name: name.into(), trusts: vec!["ec2.amazonaws.com".into()], ..Role::default() };
        New::add(&mut self.has.roles, name.into(), role)
    }

    /// Attaches a managed policy that the role's stack does not know of. Returns its ARN.
    pub fn attach_policy(&mut self, role: &str, policy: &str) -> String {
        let arn = format!("arn:aws:iam::aws:policy/{policy}");
        New::existing(&mut self.has.roles, role.into()).policies.push(arn.clone());
        arn
    }

    /// The instance profile `<cluster>_1234`, as Karpenter makes it for a cluster of this region. Returns its ARN.
    pub fn karpenters_profile(&mut self, role: &str, cluster: &str) -> String {
        let name = format!("{cluster}_1234");
        let arn = self.profile(role, &name);
        self.tag(&name, "karpenter.k8s.aws/ec2nodeclass", "default");
        self.tag(&name, &format!("kubernetes.io/cluster/{cluster}"), "owned");
        self.tag(&name, "topology.kubernetes.io/region", &self.region.clone());
        arn
    }

    /// An instance profile that holds `role`. Returns its ARN.
    pub fn profile(&mut self, role: &str, name: &str) -> String {
        let arn = format!("arn:aws:iam::{ACCOUNT_ID}:instance-profile/{name}");
        New::existing(&mut self.has.roles, role.into()).profiles.push(Profile { name: name.into(), arn: arn.clone() });
        self.has.others.insert(name.into(), Tags::default());
        arn
    }
}
