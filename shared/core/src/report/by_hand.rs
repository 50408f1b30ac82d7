//! How a person gets each kind of thing out of the way. If the thing has an owner that would create it again, the step
//! acts on that owner.

use itertools::Itertools;

use crate::inventory::Inventory;
use crate::model::{ClusterName, ComponentKind, Database, is_id};
use crate::plan::{Detail, Thing};
use crate::recognise::{Listing, ServiceKind};
use crate::text::{Command, NextStep};

pub(super) struct ByHand<'a> {
    pub thing: &'a Thing,
    pub inventory: &'a Inventory,
}

/// What to do, as the second half of a sentence, and the command that does it.
pub(super) struct ManualStep {
    instruction: String,
    pub command: Option<Command>,
}

impl ManualStep {
    fn new(instruction: impl Into<String>, command: Command) -> Self {
        Self { instruction: instruction.into(), command: Some(command) }
    }

    pub fn when(self, condition: &str) -> NextStep {
        let joint = if condition.ends_with(", so") { " " } else { ", " };
        NextStep::new(format!("{condition}{joint}{}", self.instruction), self.command)
    }
}

impl ByHand<'_> {
    fn aws(&self, words: &str, flag: &str, value: &str) -> Command {
        let elsewhere = match &self.thing.detail {
            Detail::Instance { region, .. } => region.as_ref(),
            _ => None,
        };
        Command::aws(words, elsewhere.unwrap_or(&self.inventory.region)).flag(flag, value)
    }

    pub fn removal(&self) -> ManualStep {
        let (id, vpc) = (self.thing.id.as_str(), self.thing.vpc.as_deref().unwrap_or_default());
        let delete = |words: &str, flag: &str| ManualStep::new("delete it", self.aws(words, flag, id));
        let iam = |words: &str, role: &str| Command::new(&format!("aws iam {words}")).flag("role-name", role);
        match &self.thing.detail {
            Detail::Unseen | Detail::Role | Detail::StackResource { .. } => {
                ManualStep { instruction: "remove it by hand".into(), command: None }
            }
            Detail::Interface | Detail::LambdaInterface => {
                delete("ec2 delete-network-interface", "network-interface-id")
            }
            Detail::ServiceInterface { .. } => self.removal_of_owner(),
            Detail::Instance { nodegroup: Some(it), .. } => ManualStep::new(
                "delete its nodegroup, which would replace it",
                self.aws("eks delete-nodegroup", "cluster-name", &it.cluster).flag("nodegroup-name", &it.name),
            ),
            Detail::Instance { scaling_group: Some(group), .. } => ManualStep::new(
                "empty its Auto Scaling group, which would replace it",
                self.aws("autoscaling update-auto-scaling-group", "auto-scaling-group-name", group)
                    .flag("min-size", "0")
                    .flag("max-size", "0")
                    .flag("desired-capacity", "0"),
            ),
            Detail::Instance { .. } => {
                ManualStep::new("terminate it", self.aws("ec2 terminate-instances", "instance-ids", id))
            }
            Detail::Balancer { classic: true, .. } => delete("elb delete-load-balancer", "load-balancer-name"),
            Detail::Balancer { .. } => delete("elbv2 delete-load-balancer", "load-balancer-arn"),
            Detail::TargetGroup => delete("elbv2 delete-target-group", "target-group-arn"),
            Detail::Group { .. } => delete("ec2 delete-security-group", "group-id"),
            Detail::ServiceGroup(listing) => ManualStep::new(
                "change what makes that service need it. To list its settings",
                self.list(*listing, None),
            ),
            Detail::Rule { group, egress } => {
                let words =
                    if *egress { "ec2 revoke-security-group-egress" } else { "ec2 revoke-security-group-ingress" };
                ManualStep::new("revoke it", self.aws(words, "group-id", group).flag("security-group-rule-ids", id))
            }
            Detail::Endpoint => delete("ec2 delete-vpc-endpoints", "vpc-endpoint-ids"),
            Detail::Subnet => delete("ec2 delete-subnet", "subnet-id"),
            Detail::Vpc => delete("ec2 delete-vpc", "vpc-id"),
            Detail::RegionalNatGateway => delete("ec2 delete-nat-gateway", "nat-gateway-id"),
            Detail::Attachment { gateway } => ManualStep::new(
                "detach the gateway",
                self.aws("ec2 detach-internet-gateway", "internet-gateway-id", gateway).flag("vpc-id", id),
            ),
            Detail::Component(kind) => {
                let detach = |words, flag| ManualStep::new("detach it", self.aws(words, flag, id).flag("vpc-id", vpc));
                match kind {
                    ComponentKind::RouteTable => delete("ec2 delete-route-table", "route-table-id"),
                    ComponentKind::NetworkAcl => delete("ec2 delete-network-acl", "network-acl-id"),
                    ComponentKind::InternetGateway => detach("ec2 detach-internet-gateway", "internet-gateway-id"),
                    ComponentKind::VpnGateway => detach("ec2 detach-vpn-gateway", "vpn-gateway-id"),
                    ComponentKind::EgressOnlyGateway => {
                        delete("ec2 delete-egress-only-internet-gateway", "egress-only-internet-gateway-id")
                    }
                    ComponentKind::Peering => delete("ec2 delete-vpc-peering-connection", "vpc-peering-connection-id"),
                    ComponentKind::TransitAttachment => {
                        delete("ec2 delete-transit-gateway-vpc-attachment", "transit-gateway-attachment-id")
                    }
                }
            }
            Detail::Cluster => delete("eks delete-cluster", "name"),
            Detail::Nodegroup(it) => ManualStep::new(
                "delete it",
                self.aws("eks delete-nodegroup", "cluster-name", &it.cluster).flag("nodegroup-name", &it.name),
            ),
            Detail::FargateProfile { cluster, name } => ManualStep::new(
                "delete it",
                self.aws("eks delete-fargate-profile", "cluster-name", cluster).flag("fargate-profile-name", name),
            ),
            Detail::Capability { cluster, name: Some(name) } => ManualStep::new(
                "delete it",
                self.aws("eks delete-capability", "cluster-name", cluster).flag("capability-name", name),
            ),
            Detail::Capability { cluster, name: None } => ManualStep::new(
                "delete it with `aws eks delete-capability`. To list them",
                self.aws("eks list-capabilities", "cluster-name", cluster),
            ),
            Detail::InlinePolicy { role, name } => {
                ManualStep::new("delete it", iam("delete-role-policy", role).flag("policy-name", name))
            }
            Detail::Policy { role, arn } => {
                ManualStep::new("detach it", iam("detach-role-policy", role).flag("policy-arn", arn))
            }
            Detail::Membership { role, profile } => ManualStep::new(
                "take the role out of the profile",
                iam("remove-role-from-instance-profile", role).flag("instance-profile-name", profile),
            ),
            Detail::Stack { id } => {
                ManualStep::new("delete it", self.aws("cloudformation delete-stack", "stack-name", id))
            }
        }
    }

    /// The step for an AWS service's ENI, which only its owner can remove. No step here deletes data.
    fn removal_of_owner(&self) -> ManualStep {
        let Detail::ServiceInterface { kind, owner_id, mount_target, listing, .. } = &self.thing.detail else {
            unreachable!("only a service's interface has an owner")
        };
        match (kind, owner_id, mount_target) {
            (ServiceKind::NatGateway, Some(id), _) => {
                ManualStep::new("delete the gateway", self.aws("ec2 delete-nat-gateway", "nat-gateway-id", id))
            }
            (ServiceKind::TransitAttachment, Some(id), _) => ManualStep::new(
                "delete the attachment",
                self.aws("ec2 delete-transit-gateway-vpc-attachment", "transit-gateway-attachment-id", id),
            ),
            (ServiceKind::FileSystem, _, Some(id)) => ManualStep::new(
                "delete its mount target, which leaves the files as they are",
                self.aws("efs delete-mount-target", "mount-target-id", id),
            ),
            (ServiceKind::Database, ..) => {
                let vpc = self.thing.vpc.as_deref().filter(|it| is_id("vpc", it)).unwrap_or_default();
                let query = format!(
                    "DBInstances[?DBSubnetGroup.VpcId=='{vpc}'].[DBInstanceIdentifier,DBSubnetGroup.DBSubnetGroupName,TagList]"
                );
                let instruction =
                    "have its owner move or delete the database. To see the tags and subnet group of each in this VPC";
                ManualStep::new(instruction, self.aws("rds describe-db-instances", "query", &query))
            }
            _ => match (listing, owner_id) {
                (Some(listing), Some(id)) => {
                    ManualStep::new("delete or move its owner. To see that", self.list(*listing, Some(id)))
                }
                (Some(listing), None) => {
                    ManualStep::new("delete or move its owner. To list those", self.list(*listing, None))
                }
                (None, _) => ManualStep::new("delete or move its owner. To see who made the ENI", self.who_made_it()),
            },
        }
    }

    fn list(&self, listing: Listing, owner_id: Option<&str>) -> Command {
        let command = Command::aws(listing.words, listing.region.unwrap_or(&self.inventory.region));
        match owner_id {
            Some(id) => command.flag(listing.id_flag, id),
            // QuickSight is the one service that must be told the caller's account.
            None if listing.words.starts_with("quicksight ") => command.flag("aws-account-id", &self.inventory.account),
            None => command,
        }
    }

    fn who_made_it(&self) -> Command {
        let attribute = format!("AttributeKey=ResourceName,AttributeValue={}", self.thing.id);
        self.aws("cloudtrail lookup-events", "lookup-attributes", &attribute)
    }

    /// The databases that an RDS ENI may belong to. RDS does not say which it is, so they are matched by subnet and
    /// security groups.
    pub fn databases(&self) -> Vec<&Database> {
        let (Detail::ServiceInterface { kind: ServiceKind::Database, subnet, .. }, Some((_, groups))) =
            (&self.thing.detail, &self.thing.groups)
        else {
            return Vec::new();
        };
        let is_its =
            |it: &&Database| it.subnets.contains(subnet) && it.groups.iter().sorted().eq(groups.iter().sorted());
        self.inventory.subjects.databases.get(&()).into_iter().flatten().filter(is_its).collect()
    }

    /// The step that takes these security groups off a thing which stays. `None` if that cannot be done, or would be
    /// undone by the thing's owner.
    pub fn take_off(&self, held: &[String]) -> Option<ManualStep> {
        let (interface, groups) = self.thing.groups.as_ref()?;
        let mut rest = groups.iter().filter(|it| !held.contains(it)).map(String::as_str).collect_vec();
        // AWS requires at least one security group, so the VPC's default group replaces the last one.
        let is_replaced = rest.is_empty();
        if is_replaced {
            let all = self.inventory.candidates.groups_in.get(self.thing.vpc.as_ref()?).ok()?;
            rest.push(&all.iter().find(|it| it.name == "default" && !held.contains(&it.id))?.id);
        }
        let id = self.thing.id.as_str();
        let command = match &self.thing.detail {
            Detail::Interface | Detail::Instance { scaling_group: None, nodegroup: None, .. } => self
                .aws("ec2 modify-network-interface-attribute", "network-interface-id", interface)
                .list("groups", rest),
            Detail::Endpoint => {
                let remove = self.aws("ec2 modify-vpc-endpoint", "vpc-endpoint-id", id);
                let remove = remove.list("remove-security-group-ids", held.iter().map(String::as_str));
                if is_replaced { remove.list("add-security-group-ids", rest) } else { remove }
            }
            Detail::Balancer { classic: true, .. } => self
                .aws("elb apply-security-groups-to-load-balancer", "load-balancer-name", id)
                .list("security-groups", rest),
            Detail::Balancer { .. } => {
                self.aws("elbv2 set-security-groups", "load-balancer-arn", id).list("security-groups", rest)
            }
            Detail::ServiceInterface { mount_target: Some(id), .. } => {
                self.aws("efs modify-mount-target-security-groups", "mount-target-id", id).list("security-groups", rest)
            }
            Detail::ServiceInterface { kind: ServiceKind::Database, .. } => {
                let owners = self.databases().into_iter().unique_by(|it| it.cluster.as_ref().unwrap_or(&it.id));
                let modify = match owners.exactly_one().ok()? {
                    Database { cluster: Some(id), .. } => {
                        self.aws("rds modify-db-cluster", "db-cluster-identifier", id)
                    }
                    Database { id, .. } => self.aws("rds modify-db-instance", "db-instance-identifier", id),
                };
                modify.list("vpc-security-group-ids", rest)
            }
            _ => return None,
        };
        let instead =
            if is_replaced { " This puts the VPC's default group in its place, so check that one's rules" } else { "" };
        Some(ManualStep::new(format!("if you take the group off it.{instead}").trim_end_matches('.'), command))
    }

    /// The step for a thing of a live cluster. The cluster would only create the thing again, so the change is made in
    /// the cluster.
    pub fn in_live_cluster(&self, cluster: &ClusterName, holds: &[String]) -> NextStep {
        let reach = self.aws("eks update-kubeconfig", "name", cluster);
        let only_uses_groups = holds.iter().all(|id| is_id("sg", id));
        match &self.thing.detail {
            Detail::Balancer { workload, .. } => {
                let name = workload.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
                NextStep::new(
                    format!("Delete or change its Service or Ingress{name}. To reach that cluster"),
                    Some(reach),
                )
            }
            Detail::Instance { scaling_group: None, nodegroup: None, .. } => {
                NextStep::new("Change or delete the NodePool that launches it. To reach that cluster", Some(reach))
            }
            Detail::Instance { .. } => self.removal().when("If its pods can be stopped"),
            Detail::Cluster if only_uses_groups => NextStep::new(
                "The cluster's owner must give it other security groups, or delete it. To see its tags and groups",
                Some(
                    self.aws("eks describe-cluster", "name", cluster)
                        .flag("query", "cluster.[tags,resourcesVpcConfig]"),
                ),
            ),
            _ => NextStep::new(
                "It is kept while that cluster lives. Ask the cluster's owner, whom its tags may name",
                Some(self.aws("eks describe-cluster", "name", cluster).flag("query", "cluster.tags")),
            ),
        }
    }

    /// The step for a load balancer that ELB says is in use. ELB does not say whether the user is an endpoint service
    /// or CloudFront.
    pub fn what_uses_balancer(&self) -> NextStep {
        match self.thing.id.contains(":loadbalancer/app/") {
            true => NextStep::new(
                "Delete what uses it, most likely a CloudFront VPC origin. To list those",
                Some(Command::new("aws cloudfront list-vpc-origins")),
            ),
            false => NextStep::new(
                "Delete what uses it: an endpoint service, or else a CloudFront VPC origin. To list the endpoint services",
                Some(Command::aws("ec2 describe-vpc-endpoint-service-configurations", &self.inventory.region)),
            ),
        }
    }

    /// The step for a thing that was still being waited for when the job closed.
    pub fn if_it_stays(&self) -> NextStep {
        let (id, vpc) = (self.thing.id.as_str(), self.thing.vpc.as_deref().filter(|it| is_id("vpc", it)));
        let see =
            |advice: &str, command| NextStep::new(format!("If it does not go by itself, {advice}"), Some(command));
        let is_detached = self.thing.is_detached_interface() == Some(true);
        match (&self.thing.detail, vpc) {
            (Detail::LambdaInterface, Some(vpc)) if !is_detached => {
                let query = format!("Functions[?VpcConfig.VpcId=='{vpc}'].[FunctionName,VpcConfig]");
                see("a function still uses it. To list them", self.aws("lambda list-functions", "query", &query))
            }
            (Detail::Interface, _) if !is_detached => see("see what AWS last did with it", self.who_made_it()),
            (Detail::Cluster, _) => see("see what EKS is doing", self.aws("eks list-updates", "name", id)),
            (Detail::Nodegroup(it) | Detail::Instance { nodegroup: Some(it), .. }, _) => {
                let describe = self.aws("eks describe-nodegroup", "cluster-name", &it.cluster);
                see(
                    "read the nodegroup's health",
                    describe.flag("nodegroup-name", &it.name).flag("query", "nodegroup.health"),
                )
            }
            _ => self.removal().when("If it does not go by itself, and nothing needs it"),
        }
    }
}
