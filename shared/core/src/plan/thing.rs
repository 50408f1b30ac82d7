//! How a blocker is described to a person.

use super::candidate::Change;
use super::kind::Kind;
use super::objection::VetoSource;
use super::users::{EniOwner, User, owner_of_eni};
use crate::inventory::Inventory;
use crate::model::*;
use crate::recognise::{self, GroupMaker, InterfaceMaker, Listing, OwningCluster, Service, ServiceKind};
use crate::text::{quoted, shorten};

/// A blocker as a report shows it. No verdict is ever based on a `Thing`.
#[derive(Clone, Debug, PartialEq)]
pub struct Thing {
    pub kind: Kind,
    pub id: String,
    /// What the thing is and who it belongs to, in words.
    pub what: String,
    pub cluster: Option<ClusterNameBuf>,
    pub vpc: Option<VpcIdBuf>,
    /// The ENIs through which the thing holds something, each with its status, in the order of their ids. This is not a
    /// map, because a look may have 20,000 things with one ENI each, and the smallest map takes ten times the room.
    pub interfaces: Vec<(String, String)>,
    /// The id of the first of those ENIs, with its security groups.
    pub(crate) groups: Option<(String, Vec<String>)>,
    /// The key of the keep tag as it was typed, if the thing has that tag.
    pub(crate) keep_key: Option<String>,
    /// EKS, or something that runs in a cluster, created the thing.
    pub(crate) is_from_kubernetes: bool,
    pub(crate) detail: Detail,
}

/// What a next step needs to know about a thing, in addition to its id.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Detail {
    Unseen,
    Interface,
    LambdaInterface,
    ServiceInterface {
        kind: ServiceKind,
        owner_id: Option<String>,
        mount_target: Option<String>,
        subnet: String,
        listing: Option<Listing>,
    },
    Instance {
        scaling_group: Option<String>,
        nodegroup: Option<NodegroupId>,
        /// The instance's region, if that is not the job's region.
        region: Option<String>,
    },
    Balancer {
        classic: bool,
        workload: Option<String>,
    },
    TargetGroup,
    Group {
        is_made_by_person: bool,
    },
    ServiceGroup(Listing),
    Rule {
        group: String,
        egress: bool,
    },
    Endpoint,
    Subnet,
    Vpc,
    Component(ComponentKind),
    RegionalNatGateway,
    /// The thing is the VPC that this gateway is attached to.
    Attachment {
        gateway: String,
    },
    Cluster,
    Nodegroup(NodegroupId),
    FargateProfile {
        cluster: ClusterNameBuf,
        name: String,
    },
    /// The name is `None` if only EKS's refusal shows that there is a capability.
    Capability {
        cluster: ClusterNameBuf,
        name: Option<String>,
    },
    Role,
    InlinePolicy {
        role: String,
        name: String,
    },
    Policy {
        role: String,
        arn: String,
    },
    Membership {
        role: String,
        profile: String,
    },
    Stack {
        id: StackIdBuf,
    },
    StackResource {
        stack: StackIdBuf,
        logical_id: String,
        kind: String,
    },
}

impl Thing {
    pub(crate) fn new(kind: Kind, id: &str, what: impl Into<String>, detail: Detail) -> Self {
        let (id, what, interfaces) = (id.to_owned(), what.into(), Vec::new());
        Self {
            kind,
            id,
            what,
            cluster: None,
            vpc: None,
            interfaces,
            groups: None,
            keep_key: None,
            is_from_kubernetes: false,
            detail,
        }
    }

    /// Whether the thing is an ordinary part of a network. The tool that deletes a VPC has most likely created such
    /// parts, and so deletes them first.
    pub fn is_part_of_network(&self) -> bool {
        use ComponentKind::*;
        matches!(
            self.detail,
            Detail::Subnet
                | Detail::Group { is_made_by_person: true }
                | Detail::Component(RouteTable | NetworkAcl | InternetGateway | EgressOnlyGateway | VpnGateway)
                | Detail::RegionalNatGateway
                | Detail::ServiceInterface { kind: ServiceKind::NatGateway, .. }
        )
    }

    /// For the ENI of a NAT gateway or a similar service, the id of that owner. Otherwise the thing's own id.
    pub(crate) fn owner_id(&self) -> &str {
        match &self.detail {
            Detail::ServiceInterface { owner_id: Some(id), .. } => id,
            _ => &self.id,
        }
    }

    /// The thing's id, with a load balancer's ARN shortened to `app/name/1a2b`.
    pub(super) fn short_id(&self) -> &str {
        self.id.split_once(":loadbalancer/").map_or(&self.id, |(_, path)| path)
    }

    /// `None` if the thing is not itself an ENI.
    pub(crate) fn is_detached_interface(&self) -> Option<bool> {
        self.interfaces.iter().find(|(id, _)| *id == self.id).map(|(_, status)| status == "available")
    }

    pub(crate) fn add_interface(&mut self, id: String, status: String) {
        if let Err(position) = self.interfaces.binary_search_by(|(known, _)| known.cmp(&id)) {
            self.interfaces.insert(position, (id, status));
        }
    }

    pub(crate) fn through(mut self, interface: &Interface) -> Self {
        self.add_interface(interface.id.clone(), interface.status.clone());
        self.groups.get_or_insert_with(|| (interface.id.clone(), interface.groups.clone()));
        self.vpc = Some(interface.vpc.clone());
        self.is_from_kubernetes |= matches!(
            recognise::of_interface(interface),
            InterfaceMaker::PodNetwork(_) | InterfaceMaker::ControlPlane { .. }
        );
        self
    }

    pub(super) fn tagged(self, tags: &Tags) -> Self {
        Self { keep_key: tags.keep_key().map(str::to_owned), ..self }
    }

    fn placed(self, vpc: Option<&VpcId>, tags: &Tags) -> Self {
        let cluster = OwningCluster::of(tags).cluster().map(ClusterName::to_owned);
        Self {
            vpc: vpc.map(VpcId::to_owned),
            cluster,
            is_from_kubernetes: recognise::controller(tags).is_some(),
            ..self.tagged(tags)
        }
    }

    pub(super) fn interface(interface: &Interface, what: impl Into<String>) -> Self {
        Self::new(Kind::Interface, &interface.id, what, Detail::Interface).tagged(&interface.tags).through(interface)
    }

    pub(super) fn described_interface(interface: &Interface) -> Self {
        let thing = match interface.description.as_str() {
            _ if recognise::is_nodes_primary(interface) => Self {
                cluster: OwningCluster::of(&interface.tags).cluster().map(ClusterName::to_owned),
                ..Self::interface(interface, "primary ENI of a node")
            },
            "" => Self::interface(interface, "ENI with no description"),
            description => Self::interface(interface, format!("ENI {}", quoted(description, 80))),
        };
        match recognise::of_interface(interface) {
            InterfaceMaker::Lambda => Self { detail: Detail::LambdaInterface, ..thing },
            _ => thing,
        }
    }

    /// Describes a pod network's ENI by the network that made it, and any other ENI by its description.
    pub(super) fn any_interface(interface: &Interface) -> Self {
        match recognise::of_interface(interface) {
            InterfaceMaker::PodNetwork(network) => Self::interface(interface, network.what()),
            _ => Self::described_interface(interface),
        }
    }

    /// Describes the instance, load balancer or other owner of an ENI, or else the ENI itself.
    pub(super) fn owner_of_eni(interface: &Interface, owner: &EniOwner<'_>) -> Self {
        let thing = match *owner {
            EniOwner::Crowd => return Self::crowd(interface),
            EniOwner::Instance(instance) => Self::instance(instance),
            EniOwner::UnlistedInstance(id) => Self::unlisted_instance(id),
            EniOwner::OtherAccount(_) => {
                interface.instance().map_or_else(|| Self::described_interface(interface), Self::unlisted_instance)
            }
            EniOwner::Cluster(Cluster { name, .. }) => {
                Self { what: "EKS control plane".into(), cluster: Some(name.clone()), ..Self::cluster(name) }
            }
            EniOwner::GoneCluster(name) => Self { cluster: Some(name.into()), ..Self::described_interface(interface) },
            EniOwner::Balancer(balancer) => Self::balancer(balancer),
            EniOwner::Endpoint(endpoint) => Self::endpoint(endpoint),
            EniOwner::Service(ref service) => Self::service_interface(interface, service),
            EniOwner::Pod
            | EniOwner::Gone { .. }
            | EniOwner::Lambda
            | EniOwner::Detaching
            | EniOwner::Detached
            | EniOwner::Unknown => Self::any_interface(interface),
        };
        thing.through(interface)
    }

    pub(super) fn of_user(inventory: &Inventory, user: User<'_>) -> Self {
        match user {
            User::Interface(interface) => match owner_of_eni(inventory, interface) {
                Ok(ref owner @ EniOwner::Service(ref service)) => Self {
                    what: format!("ENI of {}", service.owner_of(interface)),
                    ..Self::owner_of_eni(interface, owner)
                },
                Ok(owner) => Self::owner_of_eni(interface, &owner),
                Err(_) => Self::described_interface(interface),
            },
            User::Instance { instance, region } if region == inventory.region => Self::instance(instance),
            User::Instance { instance, region } => Self::instance_elsewhere(instance, region),
            User::Cluster { cluster, region } if region == inventory.region => Self::cluster(&cluster.name),
            User::Cluster { cluster, region } => {
                Self::new(Kind::Cluster, &cluster.name, format!("EKS cluster in {region}"), Detail::Unseen)
            }
            User::Nodegroup { nodegroup, region } => Self::nodegroup_in(&nodegroup.id, region, &inventory.region),
            User::FargateProfile { cluster, name } => Self::fargate_profile(cluster, name),
            User::Profile { role, profile } => Self::membership(role, profile),
            User::Target { of, target, .. } => {
                Self::new(Kind::Other, &target.id, format!("healthy target of {}", name_of(of)), Detail::Unseen)
            }
        }
    }

    /// Describes the one entry that stands for all the ENIs that were too many to list.
    pub(super) fn crowd(crowd: &Interface) -> Self {
        Self::new(Kind::Other, &crowd.id, &crowd.description, Detail::Unseen)
    }

    pub(crate) fn service_interface(interface: &Interface, service: &Service<'_>) -> Self {
        let detail = Detail::ServiceInterface {
            kind: recognise::service_kind(interface),
            owner_id: service.id.map(str::to_owned),
            mount_target: recognise::described_id(interface, "fsmt").map(str::to_owned),
            subnet: interface.subnet.clone(),
            listing: service.listing,
        };
        match service.listing {
            Some(_) => Self { detail, ..Self::interface(interface, "ENI") },
            None => Self { detail, ..Self::described_interface(interface) },
        }
    }

    pub fn instance(instance: &Instance) -> Self {
        let (nodegroup, scaling_group) = (recognise::nodegroup_of(instance), recognise::scaling_group_of(instance));
        let what = match (&nodegroup, scaling_group, &instance.operator) {
            _ if recognise::is_karpenter_node(instance) => "Karpenter node".to_owned(),
            (Some(nodegroup), ..) => format!("node of nodegroup {nodegroup}"),
            (_, Some(group), _) => format!("instance of Auto Scaling group {group}"),
            (.., Some(operator)) => format!("instance managed by {operator}"),
            _ => match (instance.tags.get("Name"), OwningCluster::of(&instance.tags).cluster()) {
                (Some(name), _) => format!("instance {}", quoted(name, 80)),
                (None, Some(cluster)) => format!("node of cluster {cluster}"),
                (None, None) => "instance".to_owned(),
            },
        };
        let detail = Detail::Instance { scaling_group: scaling_group.map(str::to_owned), nodegroup, region: None };
        let thing =
            Self::new(Kind::Instance, &instance.id, what, detail).placed(instance.vpc.as_deref(), &instance.tags);
        Self { is_from_kubernetes: recognise::is_karpenter_node(instance), ..thing }
    }

    pub(super) fn instance_elsewhere(instance: &Instance, elsewhere: &str) -> Self {
        let mut thing = Self { vpc: None, cluster: None, ..Self::instance(instance) };
        if let Detail::Instance { region, .. } = &mut thing.detail {
            *region = Some(elsewhere.into());
        }
        Self { what: format!("{} in {elsewhere}", thing.what), ..thing }
    }

    /// Describes an instance that EC2 does not list, and that is known only through an ENI attached to it.
    pub(super) fn unlisted_instance(id: &str) -> Self {
        Self::instance(&Instance { id: id.into(), ..Instance::default() })
    }

    pub(super) fn balancer(balancer: &Balancer) -> Self {
        let what = format!("{} load balancer{}", balancer.kind, serving(&balancer.tags));
        let workload = recognise::workload(&balancer.tags).map(|it| shorten(it, 80));
        Self::new(Kind::LoadBalancer, &balancer.id, what, Detail::Balancer { classic: balancer.is_classic(), workload })
            .placed(Some(&balancer.vpc), &balancer.tags)
    }

    pub(super) fn target_group(group: &TargetGroup) -> Self {
        Self::new(Kind::TargetGroup, &group.arn, format!("target group{}", serving(&group.tags)), Detail::TargetGroup)
            .placed(Some(&group.vpc), &group.tags)
    }

    pub(super) fn group(group: &SecurityGroup) -> Self {
        let maker = recognise::of_group(group);
        let what = match maker {
            GroupMaker::Eks => "EKS's own cluster security group".to_owned(),
            GroupMaker::Controller(controller) => format!("security group made by {controller}"),
            GroupMaker::GuardDuty => "GuardDuty's security group".to_owned(),
            GroupMaker::RemoteAccess => {
                let nodegroup =
                    group.tags.get("eks:nodegroup-name").map(|it| quoted(it, 80)).unwrap_or("a nodegroup".into());
                format!("remote access security group that EKS made for {nodegroup}")
            }
            GroupMaker::Service(_) | GroupMaker::Unknown => format!("security group {}", quoted(&group.name, 80)),
        };
        let detail = match maker {
            GroupMaker::Service(service) => Detail::ServiceGroup(service.listing),
            _ => Detail::Group { is_made_by_person: maker == GroupMaker::Unknown },
        };
        let thing = Self::new(Kind::SecurityGroup, &group.id, what, detail).placed(Some(&group.vpc), &group.tags);
        Self { is_from_kubernetes: maker.is_of_cluster(), ..thing }
    }

    pub(super) fn rule(rule: &SecurityGroupRule, group: &SecurityGroup) -> Self {
        let traffic = match (rule.protocol.as_str(), rule.ports) {
            ("-1", _) => "all traffic".to_owned(),
            (protocol, Some((from, to))) if from == to => format!("{protocol} {from}"),
            (protocol, Some((from, to))) => format!("{protocol} {from}-{to}"),
            (protocol, None) => format!("protocol {protocol}"),
        };
        let direction = if rule.egress { "egress" } else { "ingress" };
        let what = format!("{direction} rule for {traffic} in {} {}", group.id, quoted(&group.name, 60));
        let detail = Detail::Rule { group: group.id.clone(), egress: rule.egress };
        let is_from_kubernetes = recognise::of_group(group).is_of_cluster();
        Self {
            vpc: Some(group.vpc.clone()),
            is_from_kubernetes,
            ..Self::new(Kind::Rule, &rule.id, what, detail).tagged(&rule.tags)
        }
    }

    pub(crate) fn endpoint(endpoint: &Endpoint) -> Self {
        let what = match recognise::is_guardduty_endpoint(endpoint) {
            true => "GuardDuty's VPC endpoint".to_owned(),
            false => format!("VPC endpoint for {}", endpoint.service),
        };
        let thing = Self::new(Kind::Endpoint, &endpoint.id, what, Detail::Endpoint).tagged(&endpoint.tags);
        Self { vpc: Some(endpoint.vpc.clone()), ..thing }
    }

    pub(super) fn subnet(id: &str) -> Self {
        Self::new(Kind::Other, id, "subnet", Detail::Subnet)
    }

    pub(super) fn vpc(id: &VpcId) -> Self {
        Self::new(Kind::Other, id, "VPC", Detail::Vpc)
    }

    pub(super) fn component(id: &str, kind: ComponentKind) -> Self {
        let what = match kind {
            ComponentKind::RouteTable => "route table",
            ComponentKind::NetworkAcl => "network ACL",
            ComponentKind::InternetGateway => "internet gateway",
            ComponentKind::EgressOnlyGateway => "egress-only gateway",
            ComponentKind::VpnGateway => "VPN gateway",
            ComponentKind::Peering => "peering connection",
            ComponentKind::TransitAttachment => "transit gateway attachment",
        };
        Self::new(Kind::Other, id, what, Detail::Component(kind))
    }

    pub(super) fn regional_nat_gateway(id: &str) -> Self {
        Self::new(Kind::Other, id, "regional NAT gateway", Detail::RegionalNatGateway)
    }

    pub(super) fn cluster(name: &ClusterName) -> Self {
        Self::new(Kind::Cluster, name, "EKS cluster", Detail::Cluster)
    }

    pub(super) fn nodegroup(id: &NodegroupId) -> Self {
        Self::new(Kind::Nodegroup, &id.to_string(), "nodegroup", Detail::Nodegroup(id.clone()))
    }

    /// A nodegroup outside the job's own region gets no detail, so that no command is printed for the wrong region.
    pub(super) fn nodegroup_in(id: &NodegroupId, region: &str, own_region: &str) -> Self {
        match region == own_region {
            true => Self::nodegroup(id),
            false => Self::new(Kind::Nodegroup, &id.to_string(), format!("nodegroup in {region}"), Detail::Unseen),
        }
    }

    pub(super) fn fargate_profile(cluster: &ClusterName, name: &str) -> Self {
        let detail = Detail::FargateProfile { cluster: cluster.into(), name: name.into() };
        Self::new(Kind::Other, &format!("{cluster}/{name}"), "Fargate profile", detail)
    }

    pub(super) fn capability(cluster: &ClusterName, name: Option<&str>) -> Self {
        let detail = Detail::Capability { cluster: cluster.into(), name: name.map(Into::into) };
        Self::new(Kind::Other, &format!("{cluster}/{}", name.unwrap_or("capabilities")), "EKS capability", detail)
    }

    pub(super) fn role(role: &Role) -> Self {
        Self::new(Kind::Role, &role.name, "IAM role", Detail::Role).tagged(&role.tags)
    }

    pub(super) fn inline_policy(role: &str, name: &str) -> Self {
        let detail = Detail::InlinePolicy { role: role.into(), name: name.into() };
        Self::new(Kind::Other, &format!("{role}/{name}"), "inline policy", detail)
    }

    pub(super) fn policy(role: &Role, policy_arn: &str) -> Self {
        let id = Change::DetachPolicy { role, policy_arn }.action().changed_id();
        let detail = Detail::Policy { role: role.name.clone(), arn: policy_arn.into() };
        Self::new(Kind::PolicyAttachment, &id, "attachment of a managed policy", detail)
    }

    pub(super) fn membership(role: &Role, profile: &Profile) -> Self {
        let id = Change::LeaveProfile { role, profile }.action().changed_id();
        let detail = Detail::Membership { role: role.name.clone(), profile: profile.name.clone() };
        Self::new(Kind::ProfileMembership, &id, "membership of an instance profile", detail)
    }

    pub(super) fn stack(name_or_id: &StackId) -> Self {
        Self::new(Kind::Stack, name_of(name_or_id), "stack", Detail::Stack { id: name_or_id.into() })
    }

    /// A stack can be listed once for its termination protection and once for its status. Findings are unique by kind
    /// and id, so the protection is given a different kind.
    pub(super) fn protection_of(stack: &Stack) -> Self {
        Self { kind: Kind::Other, ..Self::stack(&stack.id) }
    }

    pub(super) fn stack_resource(stack: &Stack, resource: &StackResource) -> Self {
        let StackResource { id, logical_id, kind, .. } = resource;
        let detail =
            Detail::StackResource { stack: stack.id.clone(), logical_id: logical_id.clone(), kind: kind.clone() };
        Self::new(Kind::Other, if id.is_empty() { logical_id } else { id }, format!("{logical_id} ({kind})"), detail)
    }

    pub(super) fn veto_source(source: &VetoSource) -> Self {
        match source {
            VetoSource::Stack(id) => Self::stack(id),
            VetoSource::Cluster(name) => Self::cluster(name),
            VetoSource::Nodegroup(id) => Self::nodegroup(id),
        }
    }
}

fn serving(tags: &Tags) -> String {
    recognise::workload(tags).map(|workload| format!(" of {}", shorten(workload, 80))).unwrap_or_default()
}
