//! Who makes what: every description, tag and name by which a resource is recognised.
//!
//! The rules see only the answers, so supporting a new controller changes this module alone.

mod services;

use std::collections::BTreeSet;

#[cfg(test)]
pub(crate) use services::SERVICES;
pub use services::{KnownService, Listing, Service};
pub(crate) use services::{ServiceKind, service_kind};

use crate::Time;
use crate::model::{
    Balancer, ClusterName, ClusterNameBuf, Endpoint, Instance, Interface, NodegroupId, SecurityGroup, Tags,
    is_cluster_name, is_id,
};

pub const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";
/// Only EKS can write it, so it shows that a name was an EKS cluster's.
const EKS_CLUSTER_TAG: &str = "aws:eks:cluster-name";

/// Tags whose value is the name of the owning cluster. `karpenter.sh/discovery` is a selector, and not one of them.
pub const CLUSTER_NAME_TAGS: [&str; 10] = [
    EKS_CLUSTER_TAG,
    "eks:cluster-name",
    "eks:eks-cluster-name",
    "cluster.k8s.amazonaws.com/name",
    "elbv2.k8s.aws/cluster",
    "ingress.k8s.aws/cluster",
    "kubernetes.io/cluster-name",
    "KubernetesCluster",
    "karpenter.sh/managed-by",
    "ebs.csi.aws.com/cluster-name",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwningCluster {
    Untagged,
    Cluster(ClusterNameBuf),
    /// Tagged for several clusters, or `shared` with one: nobody's to remove.
    Shared(BTreeSet<ClusterNameBuf>),
}

impl OwningCluster {
    pub fn of(tags: &Tags) -> Self {
        let mut shared = false;
        let mut names = BTreeSet::new();
        for (key, value) in &tags.0 {
            if let Some(name) = key.strip_prefix(CLUSTER_TAG_PREFIX) {
                shared |= value != "owned";
                names.insert(name.into());
            } else if CLUSTER_NAME_TAGS.contains(&key.as_str()) && !value.is_empty() {
                names.insert(value.into());
            }
        }
        if shared || names.len() > 1 {
            return Self::Shared(names);
        }
        names.pop_first().map_or(Self::Untagged, Self::Cluster)
    }

    /// The owner of a thing that has both sets of tags.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Untagged, owner) | (owner, Self::Untagged) => owner,
            (a, b) if a == b => a,
            (a, b) => Self::Shared(a.names().into_iter().chain(b.names()).map(ClusterName::to_owned).collect()),
        }
    }

    pub fn names(&self) -> Vec<&ClusterName> {
        match self {
            Self::Untagged => Vec::new(),
            Self::Cluster(name) => vec![name],
            Self::Shared(names) => names.iter().map(ClusterNameBuf::as_id).collect(),
        }
    }

    pub fn cluster(&self) -> Option<&ClusterName> {
        match self {
            Self::Cluster(name) => Some(name),
            Self::Untagged | Self::Shared(_) => None,
        }
    }

    pub fn mentions(&self, cluster: &ClusterName) -> bool {
        self.names().contains(&cluster)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InterfaceMaker<'a> {
    PodNetwork(PodNetwork),
    ControlPlane {
        cluster: &'a ClusterName,
    },
    /// `path` is as in [`crate::model::Balancer::path`].
    Balancer {
        path: &'a str,
    },
    Endpoint {
        id: &'a str,
    },
    Lambda,
    /// A service that the janitor only names.
    Service(Service<'a>),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodNetwork {
    VpcCni,
    Cilium,
    Trunk,
    Branch,
    AutoMode,
}

impl PodNetwork {
    pub fn what(self) -> &'static str {
        match self {
            Self::VpcCni => "VPC CNI ENI",
            Self::Cilium => "Cilium ENI",
            Self::Trunk => "trunk ENI of the VPC resource controller",
            Self::Branch => "branch ENI of the VPC resource controller",
            Self::AutoMode => "Auto Mode ENI",
        }
    }

    /// An ordinary secondary interface, which a running instance can lose.
    pub fn may_be_detached(self) -> bool {
        matches!(self, Self::VpcCni | Self::Cilium)
    }
}

/// The id with this prefix in an interface's description.
pub(crate) fn described_id<'a>(interface: &'a Interface, prefix: &str) -> Option<&'a str> {
    interface.description.split([' ', '(', ')']).find(|word| is_id(prefix, word))
}

/// Descriptions decide, because the VPC CNI also puts its tags on interfaces that it merely finds on its node.
pub fn of_interface(interface: &Interface) -> InterfaceMaker<'_> {
    let description = interface.description.as_str();
    let word = |prefix: &str| described_id(interface, prefix);
    let of_a_service =
        interface.requester_managed || interface.attachment.as_ref().is_some_and(|a| a.instance.is_none());

    if let Some(network) = pod_network(interface) {
        return InterfaceMaker::PodNetwork(network);
    }
    if let Some(cluster) = control_plane_of(interface) {
        return InterfaceMaker::ControlPlane { cluster };
    }
    if let Some(path) = description.strip_prefix("ELB ").filter(|_| of_a_service) {
        return InterfaceMaker::Balancer { path };
    }
    if let Some(id) = word("vpce").filter(|_| of_a_service) {
        return InterfaceMaker::Endpoint { id };
    }
    if interface.kind == "lambda" || description.starts_with("AWS Lambda VPC ENI") {
        return InterfaceMaker::Lambda;
    }
    if let Some(KnownService { owner, id_prefix, listing, .. }) = services::of_interface(interface) {
        return InterfaceMaker::Service(Service { owner, id: word(id_prefix), listing: Some(*listing) });
    }
    let ordinary = matches!(interface.kind.as_str(), "interface" | "efa" | "efa-only");
    if interface.instance().is_none() && (of_a_service || interface.operator.is_some() || !ordinary) {
        return InterfaceMaker::Service(Service { owner: "an AWS service", id: None, listing: None });
    }
    InterfaceMaker::Unknown
}

/// The cluster whose control plane made this interface.
pub(crate) fn control_plane_of(interface: &Interface) -> Option<&ClusterName> {
    interface.description.strip_prefix("Amazon EKS ").map(ClusterName::new)
}

fn pod_network(interface: &Interface) -> Option<PodNetwork> {
    let disowned = interface.tags.get("node.k8s.amazonaws.com/no_manage").is_some_and(|value| value != "false");
    match interface.description.as_str() {
        _ if disowned => None,
        _ if interface.tags.has("eks:kubernetes-cni-node-name") => Some(PodNetwork::AutoMode),
        _ if interface.requester_managed => None,
        "aws-k8s-trunk-eni" => Some(PodNetwork::Trunk),
        "aws-k8s-branch-eni" => Some(PodNetwork::Branch),
        description => described_node(description).map(|(network, _)| network),
    }
}

fn described_node(description: &str) -> Option<(PodNetwork, &str)> {
    let cni = description.strip_prefix("aws-K8S-").map(|id| (PodNetwork::VpcCni, id));
    let cilium = || Some((PodNetwork::Cilium, description.strip_prefix("Cilium-CNI (")?.strip_suffix(')')?));
    cni.or_else(cilium).filter(|(_, id)| is_id("i", id))
}

/// Every instance that a pod network's interface names. There are two if it was moved to another node.
pub fn nodes_named_by(interface: &Interface) -> BTreeSet<&str> {
    let tagged =
        ["node.k8s.amazonaws.com/instance_id", "eks:kubernetes-cni-node-name"].map(|key| interface.tags.get(key));
    let described = described_node(&interface.description).map(|(_, id)| id);
    tagged.into_iter().chain([described]).flatten().filter(|id| is_id("i", id)).collect()
}

/// Cilium's own name for its cluster: `default`, any alias, or by chance that of the EKS cluster.
pub(crate) fn cilium_cluster(interface: &Interface) -> Option<&ClusterName> {
    interface.tags.get("io.cilium/cluster-name").map(ClusterName::new)
}

/// A node's first interface outlives the node if its launch template says so. It has no description, and only the tags
/// that the VPC CNI or Karpenter put on it.
pub(crate) fn is_nodes_primary(interface: &Interface) -> bool {
    interface.description.is_empty()
        && !interface.requester_managed
        && (!nodes_named_by(interface).is_empty() || interface.tags.has("karpenter.sh/nodepool"))
}

/// EC2 keeps no creation time for an interface. Newer VPC CNIs write one.
pub fn created_at(interface: &Interface) -> Option<Time> {
    interface.tags.get("node.k8s.amazonaws.com/createdAt")?.parse().ok()
}

/// Each controller's things have one of these, so IAM allows the deletion of no others.
pub const CONTROLLER_TAGS: [&str; 5] = [
    "eks:eks-cluster-name",
    "elbv2.k8s.aws/cluster",
    "ingress.k8s.aws/cluster",
    "kubernetes.io/ingress-name",
    "kubernetes.io/service-name",
];

/// The Kubernetes controller that made a load balancer, a target group or a group, by the tags that only it writes.
///
/// A cluster's name is not enough: people put that on their own target groups, so that a controller may use them.
pub fn controller(tags: &Tags) -> Option<&'static str> {
    let tracks = |prefixes: &[&str]| {
        prefixes.iter().any(|p| tags.has(&format!("{p}/stack")) || tags.has(&format!("{p}/resource")))
    };
    let of_version_2 =
        ["ingress.k8s.aws", "service.k8s.aws", "gateway.k8s.aws.alb", "gateway.k8s.aws.nlb", "elbv2.k8s.aws"];
    let of_auto_mode = [
        "ingress.eks.amazonaws.com",
        "service.eks.amazonaws.com",
        "gateway.eks.amazonaws.com.alb",
        "gateway.eks.amazonaws.com.nlb",
    ];
    let [is_auto_modes, is_version_2s, names_cluster, names_ingress, names_service] =
        CONTROLLER_TAGS.map(|it| tags.has(it));
    if is_auto_modes && tracks(&of_auto_mode) {
        Some("Auto Mode")
    } else if is_version_2s && tracks(&of_version_2) {
        Some("the AWS Load Balancer Controller")
    } else if names_cluster || names_ingress {
        Some("the ALB Ingress Controller")
    } else if names_service {
        Some("the Kubernetes cloud provider")
    } else {
        None
    }
}

/// Its controller runs on the cluster's nodes. Auto Mode's and the cloud provider's run in the control plane.
pub fn needs_controller_pod(tags: &Tags) -> bool {
    tags.has("elbv2.k8s.aws/cluster") && controller(tags).is_some()
}

/// Whether a controller made up the name. The forms are `k8s-…-<hash>`, the cloud provider's `a` and 31 hex digits,
/// and the first ALB controller's `<hash>-…-<hash>`. A name such as `k8s-public`, with no hash, is a person's.
pub(crate) fn has_generated_name(balancer: &Balancer) -> bool {
    let is_hex = |text: &str, digits| text.len() == digits && text.bytes().all(|b| b.is_ascii_hexdigit());
    match balancer.name().split('-').collect::<Vec<_>>()[..] {
        // A network balancer in front of an Ingress has that one's name, cut to make room for this ending.
        ["k8s", _, .., hash, "nlb"] => (6..=10).any(|digits| is_hex(hash, digits)),
        ["k8s", _, .., hash] => is_hex(hash, 10),
        [name] => name.starts_with('a') && is_hex(name, 32),
        [first, _, _, .., last] => is_hex(first, 8) && is_hex(last, 4),
        _ => false,
    }
}

/// EKS deletes Auto Mode's load balancers, target groups and security groups with their cluster.
pub(crate) fn is_made_by_auto_mode(tags: &Tags) -> bool {
    tags.has("eks:eks-cluster-name") && controller(tags).is_some()
}

/// Lambda names an ENI after the first function that needed it, and may add a random id to that.
pub(crate) fn is_eni_of_function(interface: &Interface, function: &str) -> bool {
    let rest = interface.description.strip_prefix("AWS Lambda VPC ENI-").and_then(|it| it.strip_prefix(function));
    rest.is_some_and(|rest| rest.is_empty() || (rest.starts_with('-') && rest.len() == "-".len() + UUID_CHARS))
}

const UUID_CHARS: usize = 36;

/// Who made an instance profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProfileMaker<'a> {
    /// Karpenter or Auto Mode made it for a cluster. Not every version says in which region that is.
    NodeClass {
        cluster: &'a ClusterName,
        region: Option<&'a str>,
    },
    /// It has no tags, and only its name has Karpenter's form: this cluster's name and a number.
    NamedLikeKarpenters {
        cluster: &'a ClusterName,
    },
    /// EKS made it for a managed nodegroup, and deletes it with that.
    Nodegroup,
    Unknown,
}

/// Karpenter puts the region and the cluster in the path since 1.7, and before that in tags.
pub(crate) fn of_profile<'a>(path: &'a str, name: &'a str, tags: &'a Tags) -> ProfileMaker<'a> {
    if let ["", "karpenter", region, cluster, ..] = path.split('/').collect::<Vec<_>>()[..] {
        return ProfileMaker::NodeClass { cluster: ClusterName::new(cluster), region: Some(region) };
    }
    if let Some(cluster) = tags.get("eks:eks-cluster-name").filter(|_| tags.has("eks:kubernetes-node-class-name")) {
        return ProfileMaker::NodeClass { cluster: ClusterName::new(cluster), region: None };
    }
    if name.strip_prefix("eks-").is_some_and(|rest| rest.len() == UUID_CHARS) {
        return ProfileMaker::Nodegroup;
    }
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    match name.rsplit_once('_').filter(|(cluster, number)| is_cluster_name(cluster) && is_number(number)) {
        Some((cluster, _)) if tags.0.is_empty() => {
            ProfileMaker::NamedLikeKarpenters { cluster: ClusterName::new(cluster) }
        }
        Some((cluster, _))
            if tags.has("karpenter.k8s.aws/ec2nodeclass")
                && OwningCluster::of(tags).cluster() == Some(ClusterName::new(cluster)) =>
        {
            ProfileMaker::NodeClass {
                cluster: ClusterName::new(cluster),
                region: tags.get("topology.kubernetes.io/region"),
            }
        }
        _ => ProfileMaker::Unknown,
    }
}

/// The Service or Ingress that a balancer served.
pub fn workload(tags: &Tags) -> Option<&str> {
    let tracked = || tags.0.iter().find(|(key, _)| key.ends_with("/stack")).map(|(_, value)| value.as_str());
    tags.get("kubernetes.io/service-name").or_else(tracked)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupMaker {
    Eks,
    Controller(&'static str),
    GuardDuty,
    /// EKS makes one for a nodegroup with SSH access. No tag names its cluster, so only the nodegroup can say whose it is.
    RemoteAccess,
    Service(&'static KnownService),
    Unknown,
}

impl GroupMaker {
    /// Made for a cluster that its tags name.
    pub fn is_of_cluster(self) -> bool {
        matches!(self, Self::Eks | Self::Controller(_))
    }
}

pub fn of_group(group: &SecurityGroup) -> GroupMaker {
    let (name, description, tags) = (&group.name, &group.description, &group.tags);
    if tags.has(EKS_CLUSTER_TAG) {
        GroupMaker::Eks
    } else if let Some(service) = services::of_group(group) {
        GroupMaker::Service(service)
    } else if let Some(controller) = controller(tags) {
        GroupMaker::Controller(controller)
    } else if name.starts_with("k8s-elb-") && description.starts_with("Security group for Kubernetes ELB ") {
        GroupMaker::Controller("the Kubernetes cloud provider")
    } else if name.starts_with("k8s-") && description.starts_with("[k8s] ") {
        GroupMaker::Controller("a load balancer controller")
    } else if is_guardduty_managed(tags) && *name == format!("GuardDutyManagedSecurityGroup-{}", group.vpc) {
        GroupMaker::GuardDuty
    } else if name.starts_with("eks-remoteAccess-") {
        GroupMaker::RemoteAccess
    } else {
        GroupMaker::Unknown
    }
}

/// The EKS cluster whose own group this is.
pub fn eks_cluster_of(group: &SecurityGroup) -> Option<&ClusterName> {
    group.tags.get(EKS_CLUSTER_TAG).map(ClusterName::new)
}

/// Tagged `owned` by this cluster and no other. People also put a cluster's name on groups that are meant to outlive it.
pub fn is_owned_by(tags: &Tags, cluster: &ClusterName) -> bool {
    tags.has(&format!("{CLUSTER_TAG_PREFIX}{cluster}")) && OwningCluster::of(tags).cluster() == Some(cluster)
}

pub fn is_guardduty_endpoint(endpoint: &Endpoint) -> bool {
    let service = endpoint.service.trim_end_matches("-fips");
    is_guardduty_managed(&endpoint.tags)
        && service.starts_with("com.amazonaws.")
        && service.ends_with(".guardduty-data")
}

fn is_guardduty_managed(tags: &Tags) -> bool {
    tags.get("GuardDutyManaged").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Launched by a Karpenter that the customer runs: Auto Mode's nodes have the same tags, and are EKS's to end.
pub fn is_karpenter_node(instance: &Instance) -> bool {
    let tags = &instance.tags;
    (tags.has("karpenter.sh/nodepool") || tags.has("karpenter.sh/provisioner-name"))
        && instance.operator.is_none()
        && scaling_group_of(instance).is_none()
        && nodegroup_of(instance).is_none()
}

pub fn scaling_group_of(instance: &Instance) -> Option<&str> {
    instance.tags.get("aws:autoscaling:groupName")
}

pub fn nodegroup_of(instance: &Instance) -> Option<NodegroupId> {
    let cluster = instance.tags.get("eks:cluster-name").or(instance.tags.get(EKS_CLUSTER_TAG))?;
    NodegroupId::parse(&format!("{cluster}/{}", instance.tags.get("eks:nodegroup-name")?))
}

/// The cluster of a stack that eksctl made. Stack names cannot tell, since a cluster's name may hold hyphens.
pub fn eksctl_cluster(stack_tags: &Tags) -> Option<&ClusterName> {
    stack_tags
        .get("alpha.eksctl.io/cluster-name")
        .or(stack_tags.get("eksctl.cluster.k8s.io/v1alpha1/cluster-name"))
        .map(ClusterName::new)
}

pub fn is_eksctl_nodegroup(stack_tags: &Tags) -> bool {
    stack_tags.has("alpha.eksctl.io/nodegroup-name") || stack_tags.has("eksctl.io/v1alpha2/nodegroup-name")
}

/// One of these is on whatever Kubernetes makes in EBS, even if no tag names its cluster.
pub const CSI_TAGS: [&str; 2] = ["ebs.csi.aws.com/cluster", CLAIM_TAG];
const CLAIM_TAG: &str = "kubernetes.io/created-for/pvc/name";

/// The claim that a volume was made for.
pub fn volume_claim(tags: &Tags) -> Option<&str> {
    tags.get(CLAIM_TAG)
}

/// Whether EKS's refusal to delete a cluster says that it has capabilities.
pub(crate) fn blames_capabilities(message: &str) -> bool {
    message.to_lowercase().contains("capabilit")
}

/// Whether it blames Fargate profiles that nobody is deleting. One that is being deleted passes by itself.
pub(crate) fn blames_fargate_profiles(message: &str) -> bool {
    let message = message.to_lowercase();
    message.contains("fargate") && !message.contains("deleting")
}
