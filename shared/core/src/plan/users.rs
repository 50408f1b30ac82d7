//! The one answer to "who uses this resource?". The answer comes from what AWS lists, and never from a list of the
//! services that are known to matter. An ENI of a service that nobody has heard of is a user like any other.
#![deny(clippy::wildcard_enum_match_arm)]

use std::collections::BTreeSet;
use std::net::IpAddr;

use itertools::Itertools;

use super::objection::{Judged, stop_if};
use super::ownership::Ownership;
use super::reasons::KeepReason;
use crate::inventory::{Inventory, Known, Unknown, all_known};
use crate::model::*;
use crate::recognise::{self, InterfaceMaker, OwningCluster, Service};

/// Something that a change would take away, and that others may use.
#[derive(Clone, Copy)]
pub(super) enum Resource<'a> {
    Group(&'a SecurityGroup),
    Subnet(&'a Subnet),
    /// A VPC also stands for its address ranges and for all that carries its traffic, such as NAT gateways and routes.
    Vpc(&'a VpcId),
    Role(&'a Role),
    /// An instance profile, by its ARN.
    Profile(&'a str),
    /// A cluster also stands for its add-ons, access entries and Fargate profiles.
    Cluster(&'a Cluster),
    /// An ENI that is attached to a node of a dead cluster, whose pods may still be serving.
    PodEni {
        interface: &'a Interface,
        node: &'a Instance,
    },
}

impl Resource<'_> {
    /// The resource's name in a sentence. No two resources have the same name.
    pub fn name(self) -> String {
        match self {
            Self::Group(SecurityGroup { id, .. }) | Self::Subnet(Subnet { id, .. }) => id.clone(),
            Self::Vpc(id) => id.into(),
            Self::Role(role) => format!("role {}", role.name),
            Self::Profile(arn) => format!("instance profile {}", last_part(arn)),
            Self::Cluster(cluster) => format!("cluster {}", cluster.name),
            Self::PodEni { interface, .. } => interface.id.clone(),
        }
    }
}

/// Something that uses a [`Resource`]. Users that can have a role come with their region, because IAM is global.
#[derive(Clone, Copy)]
pub(super) enum User<'a> {
    Interface(&'a Interface),
    Instance {
        instance: &'a Instance,
        region: &'a str,
    },
    Cluster {
        cluster: &'a Cluster,
        region: &'a str,
    },
    Nodegroup {
        nodegroup: &'a Nodegroup,
        region: &'a str,
    },
    FargateProfile {
        cluster: &'a ClusterName,
        name: &'a str,
    },
    Profile {
        role: &'a Role,
        profile: &'a Profile,
    },
    /// A healthy target of a load balancer. `of` is a classic balancer's name or a target group's ARN.
    Target {
        of: &'a str,
        vpc: &'a VpcId,
        target: &'a LbTarget,
    },
}

impl<'a> Ownership<'a> {
    pub fn users_of(&self, resource: Resource<'a>) -> Judged<Vec<User<'a>>> {
        let inventory = self.inventory;
        Ok(match resource {
            Resource::Group(group) => inventory.interfaces_using(group)?.into_iter().map(User::Interface).collect(),
            Resource::Subnet(subnet) => {
                let in_vpc = inventory.candidates.interfaces_in.get(&subnet.vpc)?;
                in_vpc.iter().filter(|it| it.subnet == subnet.id).map(User::Interface).collect()
            }
            Resource::Vpc(vpc) => self.users_of_vpc(vpc)?,
            Resource::Role(role) => self.users_of_role(role)?,
            Resource::Profile(arn) => self.instances_with(&[arn])?,
            Resource::Cluster(cluster) => self.users_of_cluster(cluster)?,
            Resource::PodEni { interface, node } => {
                let owner = OwningCluster::of(&interface.tags).and(OwningCluster::of(&node.tags));
                let of_cluster = owner.names().into_iter().map(|name| self.targets_of_cluster(name, &interface.vpc));
                all_known(of_cluster.chain([self.targets_on(interface)]))?.concat()
            }
        })
    }

    /// Nodegroups are not listed here: a nodegroup is always in its cluster's VPC, so the cluster stands for it.
    fn users_of_vpc(&self, vpc: &VpcId) -> Known<Vec<User<'a>>> {
        let (inventory, region) = (self.inventory, &self.inventory.region);
        let interfaces = inventory.candidates.interfaces_in.get(vpc);
        let instances = inventory.owners.instances_in.get(&Some(vpc.into()));
        let clusters = self.clusters.living_in(vpc)?.into_iter().map(|cluster| User::Cluster { cluster, region });
        let instances = instances?.iter().map(|instance| User::Instance { instance, region });
        Ok(clusters.chain(instances).chain(interfaces?.iter().map(User::Interface)).collect())
    }

    fn users_of_cluster(&self, cluster: &'a Cluster) -> Known<Vec<User<'a>>> {
        let (inventory, region, name) = (self.inventory, &self.inventory.region, &*cluster.name);
        let nodegroups = inventory.nodegroups_of(name);
        let profiles = inventory.owners.fargate_profile_names.get(name);
        let instances = inventory.owners.instances_in.get(&cluster.vpc);
        let targets = cluster.vpc.as_deref().map_or(Ok(Vec::new()), |vpc| self.targets_of_cluster(name, vpc));
        let nodes = instances?.iter().filter(|it| OwningCluster::of(&it.tags).mentions(name));
        Ok(itertools::chain!(
            nodegroups?.into_iter().map(|nodegroup| User::Nodegroup { nodegroup, region }),
            profiles?.iter().map(|profile| User::FargateProfile { cluster: name, name: profile }),
            nodes.map(|instance| User::Instance { instance, region }),
            targets?,
        )
        .collect())
    }

    /// The healthy targets of the load balancers and target groups that have a cluster's tags.
    fn targets_of_cluster(&self, name: &ClusterName, vpc: &'a VpcId) -> Known<Vec<User<'a>>> {
        let (balancers, target_groups) = (self.inventory.balancers_in(vpc), self.inventory.target_groups_in(vpc));
        let is_its = |tags: &Tags| OwningCluster::of(tags).mentions(name);
        let (classic, others): (Vec<_>, Vec<_>) =
            balancers?.filter(|it| is_its(&it.tags)).partition(|it| it.is_classic());
        let is_behind_one = |group: &TargetGroup| others.iter().any(|it| group.balancers.contains(&it.id));
        let groups = target_groups?.iter().filter(|group| is_its(&group.tags) || is_behind_one(group));
        self.healthy_targets(classic.into_iter().map(|it| &it.id).chain(groups.map(|it| &it.arn)), vpc)
    }

    /// The healthy targets whose address is on this ENI, in any target group of the VPC.
    fn targets_on(&self, interface: &'a Interface) -> Known<Vec<User<'a>>> {
        let groups = self.inventory.target_groups_in(&interface.vpc)?.iter().map(|group| &group.arn);
        let mut targets = self.healthy_targets(groups, &interface.vpc)?;
        let is_on_it = |target: &LbTarget| target.id.parse::<IpAddr>().is_ok_and(|it| interface.has_address(it));
        targets.retain(|user| matches!(user, User::Target { target, .. } if is_on_it(target)));
        Ok(targets)
    }

    fn healthy_targets(&self, ids: impl Iterator<Item = &'a String>, vpc: &'a VpcId) -> Known<Vec<User<'a>>> {
        let targets_of = |of: &'a String| {
            let healthy = self.inventory.balancing.targets.get(of)?.iter().filter(|target| target.healthy);
            Ok(healthy.map(|target| User::Target { of, vpc, target }).collect_vec())
        };
        Ok(all_known(ids.map(targets_of))?.concat())
    }

    /// A nodegroup or an instance profile counts even while it has no node, because it needs the role for the next one.
    /// Only a service that the role trusts can use the role, so other services are not asked.
    fn users_of_role(&self, role: &'a Role) -> Judged<Vec<User<'a>>> {
        let owners = &self.inventory.owners;
        let has_role = |arn: &Option<String>| arn.as_deref().is_some_and(|arn| last_part(arn) == role.name);
        let instances = self.instances_with(&role.profiles.iter().map(|it| it.arn.as_str()).collect_vec());
        let nodegroups = match role.may_trust("ec2") {
            true => self.in_every_region(|region| vec![owners.nodegroups_in.get(region)]),
            false => Ok(Vec::new()),
        };
        let clusters = match role.may_trust("eks") {
            true => self.in_every_region(|region| vec![owners.clusters_in_region.get(region)]),
            false => Ok(Vec::new()),
        };
        let nodegroups = nodegroups?.into_iter().filter(|(nodegroup, _)| has_role(&nodegroup.role));
        let clusters = clusters?.into_iter().filter(|(cluster, _)| has_role(&cluster.role));
        Ok(itertools::chain!(
            instances?,
            nodegroups.map(|(nodegroup, region)| User::Nodegroup { nodegroup, region }),
            clusters.map(|(cluster, region)| User::Cluster { cluster, region }),
            role.profiles.iter().map(|profile| User::Profile { role, profile }),
        )
        .collect())
    }

    fn instances_with(&self, profile_arns: &[&str]) -> Judged<Vec<User<'a>>> {
        if profile_arns.is_empty() {
            return Ok(Vec::new());
        }
        let using = &self.inventory.owners.instances_using;
        let listings = |region: &str| profile_arns.iter().map(|&arn| using.get(&(region.into(), arn.into()))).collect();
        let instances = self.in_every_region(listings)?.into_iter().filter(|(it, _)| !it.is_terminated());
        Ok(instances.map(|(instance, region)| User::Instance { instance, region }).collect())
    }

    /// Collects a listing from every covered region. A region that the organisation forbids is a reason to keep,
    /// because instances that were launched before the ban go on running.
    pub fn in_every_region<T>(
        &self,
        listings: impl Fn(&str) -> Vec<Known<&'a Vec<T>>>,
    ) -> Judged<Vec<(&'a T, &'a str)>> {
        let regions = self.covered_regions()?;
        let answers = regions.iter().map(|&region| (region, listings(region))).collect_vec();
        let (mut found, mut forbidden) = (Vec::new(), BTreeSet::new());
        for (region, listings) in answers {
            for listing in listings {
                let is_forbidden = matches!(&listing, Err(Unknown::Failed(it)) if it.is_forbidden_by_organisation());
                if is_forbidden && *region != self.inventory.region {
                    forbidden.insert(region.clone());
                } else {
                    found.extend(listing?.iter().map(|thing| (thing, region.as_str())));
                }
            }
        }
        let allowed = regions.into_iter().filter(|region| !forbidden.contains(*region)).cloned().collect();
        stop_if(!forbidden.is_empty(), KeepReason::RegionsForbidden { forbidden, allowed })?;
        Ok(found)
    }
}

/// The name in a role's or a profile's ARN, which may have a path before it.
fn last_part(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// What an ENI belongs to. The ENI is deleted or kept together with its owner.
#[derive(Clone)]
pub(super) enum EniOwner<'a> {
    /// The ENI belongs to the account with this id, whose resources cannot be listed from here.
    OtherAccount(&'a str),
    /// The entry stands for many ENIs of instances and pods, which were too many to list one by one.
    Crowd,
    Instance(&'a Instance),
    /// The ENI is attached to the instance with this id, which EC2 does not list.
    UnlistedInstance(&'a str),
    /// A pod with security groups of its own.
    Pod,
    Cluster(&'a Cluster),
    /// The ENI belonged to the control plane of this cluster, which EKS no longer has.
    GoneCluster(&'a ClusterName),
    Balancer(&'a Balancer),
    Endpoint(&'a Endpoint),
    /// The ENI belonged to a load balancer or an endpoint that has been deleted. `service` will delete the ENI.
    Gone {
        service: &'static str,
    },
    Lambda,
    Service(Service<'a>),
    /// The ENI is being detached, and will then belong to nothing.
    Detaching,
    Detached,
    /// The ENI is in use, and nothing shows who uses it.
    Unknown,
}

pub(super) fn owner_of_eni<'a>(inventory: &'a Inventory, interface: &'a Interface) -> Known<EniOwner<'a>> {
    if interface.is_crowd() {
        return Ok(EniOwner::Crowd);
    }
    if let Some(account) = interface.account.as_ref().filter(|account| **account != inventory.account) {
        return Ok(EniOwner::OtherAccount(account));
    }
    let (candidates, vpc) = (&inventory.candidates, &interface.vpc);
    Ok(match recognise::of_interface(interface) {
        InterfaceMaker::ControlPlane { cluster } => {
            inventory.cluster_in(cluster, vpc)?.map_or(EniOwner::GoneCluster(cluster), EniOwner::Cluster)
        }
        InterfaceMaker::Balancer { path } => {
            let listing =
                if path.contains('/') { &candidates.v2_balancers_in } else { &candidates.classic_balancers_in };
            let balancer = listing.search(&Some(vpc.clone()), &crate::inventory::ID_OR_PATH, path)?.pop();
            balancer.map_or(EniOwner::Gone { service: "Elastic Load Balancing" }, EniOwner::Balancer)
        }
        InterfaceMaker::Endpoint { id } => {
            let endpoint = candidates.endpoints_in.get(vpc)?.iter().find(|it| it.id == id && it.state != "deleted");
            endpoint.map_or(EniOwner::Gone { service: "PrivateLink" }, EniOwner::Endpoint)
        }
        InterfaceMaker::Lambda => EniOwner::Lambda,
        InterfaceMaker::Service(service) => EniOwner::Service(service),
        maker @ (InterfaceMaker::PodNetwork(_) | InterfaceMaker::Unknown) => match interface.instance() {
            _ if interface.is_detached() => EniOwner::Detached,
            _ if interface.is_detaching() => EniOwner::Detaching,
            Some(id) => inventory.owners.instances.find(id)?.map_or(EniOwner::UnlistedInstance(id), EniOwner::Instance),
            None if maker == InterfaceMaker::Unknown => EniOwner::Unknown,
            None => EniOwner::Pod,
        },
    })
}
