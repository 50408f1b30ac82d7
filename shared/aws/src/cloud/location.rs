//! Where a stack's resource is: its VPC, or the subnets in its address range.

use std::net::Ipv4Addr;

use aws_sdk_ec2::types::Filter;
use itertools::{Itertools, chain};
use janitor_core::error::CloudResult;
use janitor_core::model::{Subnet, VpcIdBuf, is_id};

use super::ec2::{Ec2, filter, tags};
use super::network::networks;
use crate::error::{Classify, gather};

type Vpcs = CloudResult<Vec<VpcIdBuf>>;

impl Ec2 {
    /// By the first part of a physical id that tells. Empty for a resource that is gone, or is in no VPC.
    pub async fn vpcs_of(&self, physical_id: &str) -> CloudResult<Option<Vec<VpcIdBuf>>> {
        for id in physical_id.split('|') {
            let by = |name: &str| filter(name, [id]);
            let kind = id.rsplit_once('-').map(|(prefix, _)| prefix).filter(|prefix| is_id(prefix, id));
            return Ok(Some(match kind {
                Some("vpc") => vec![id.into()],
                Some("rtb") => self.of_route_tables(by("route-table-id")).await?,
                Some("rtbassoc") => self.of_route_tables(by("association.route-table-association-id")).await?,
                Some("vpce") => self.endpoints(by("vpc-endpoint-id")).await?.into_iter().map(|it| it.vpc).collect(),
                Some("nat") => self.of_nat_gateway(by("nat-gateway-id")).await?,
                Some("eipalloc") => self.of_address(by("allocation-id")).await?,
                Some("eigw") => self.of_egress_only_gateway(id).await?,
                Some("tgw-attach") => self.of_transit_attachment(by("transit-gateway-attachment-id")).await?,
                Some("vpc-cidr-assoc") => self.range(id).await?.map(|(vpc, _)| vpc.into()).into_iter().collect(),
                Some("subnet-cidr-assoc") => self.of_subnets(by("ipv6-cidr-block-association.association-id")).await?,
                None if id.parse::<Ipv4Addr>().is_ok() => self.of_address(by("public-ip")).await?,
                _ => continue,
            }));
        }
        Ok(None)
    }

    pub async fn vpcs_of_scaling_group(&self, autoscaling: &aws_sdk_autoscaling::Client, name: &str) -> Vpcs {
        let reply = autoscaling.describe_auto_scaling_groups().auto_scaling_group_names(name).send().await;
        let reply = reply.during("autoscaling:DescribeAutoScalingGroups")?;
        let lists = reply.auto_scaling_groups().iter().filter_map(|it| it.vpc_zone_identifier());
        let subnets = lists.flat_map(|it| it.split(',')).map(str::trim).filter(|it| !it.is_empty()).collect_vec();
        if subnets.is_empty() { Ok(Vec::new()) } else { self.of_subnets(filter("subnet-id", subnets)).await }
    }

    pub async fn subnets_in_range(&self, association: &str) -> CloudResult<Vec<Subnet>> {
        let Some((vpc, range)) = self.range(association).await? else { return Ok(Vec::new()) };
        let items = self.0.describe_subnets().filters(filter("vpc-id", [&vpc])).into_paginator().items().send();
        let found = gather("ec2:DescribeSubnets", items, |subnet| {
            let v6 = subnet.ipv6_cidr_block_association_set().iter().map(|it| it.ipv6_cidr_block());
            let is_inside = networks(chain([subnet.cidr_block()], v6)).iter().any(|own| range.contains(own));
            is_inside.then(|| Subnet {
                id: subnet.subnet_id.unwrap_or_default(),
                vpc: vpc.clone().into(),
                tags: tags(subnet.tags),
            })
        });
        Ok(found.await?.into_iter().flatten().collect())
    }

    /// The VPC and the addresses of an association. Its id does not say which of the two kinds it is.
    async fn range(&self, association: &str) -> CloudResult<Option<(String, ipnet::IpNet)>> {
        for name in ["cidr-block-association.association-id", "ipv6-cidr-block-association.association-id"] {
            let reply = self.0.describe_vpcs().filters(filter(name, [association])).send().await;
            for vpc in reply.during("ec2:DescribeVpcs")?.vpcs() {
                let v4 = vpc.cidr_block_association_set().iter().map(|it| (it.association_id(), it.cidr_block()));
                let v6 =
                    vpc.ipv6_cidr_block_association_set().iter().map(|it| (it.association_id(), it.ipv6_cidr_block()));
                let its = v4.chain(v6).filter(|(id, _)| *id == Some(association)).map(|(_, range)| range);
                if let Some(found) = vpc.vpc_id.clone().zip(networks(its).pop()) {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    async fn of_subnets(&self, filter: Filter) -> Vpcs {
        Ok(self.subnets(filter).await?.into_iter().map(|it| it.vpc).unique().collect())
    }

    async fn of_route_tables(&self, filter: Filter) -> Vpcs {
        let items = self.0.describe_route_tables().filters(filter).into_paginator().items().send();
        gather("ec2:DescribeRouteTables", items, |it| it.vpc_id.unwrap_or_default().into()).await
    }

    async fn of_nat_gateway(&self, filter: Filter) -> Vpcs {
        let items = self.0.describe_nat_gateways().filter(filter).into_paginator().items().send();
        gather("ec2:DescribeNatGateways", items, |it| it.vpc_id.unwrap_or_default().into()).await
    }

    async fn of_transit_attachment(&self, filter: Filter) -> Vpcs {
        let items = self.0.describe_transit_gateway_vpc_attachments().filters(filter).into_paginator().items().send();
        gather("ec2:DescribeTransitGatewayVpcAttachments", items, |it| it.vpc_id.unwrap_or_default().into()).await
    }

    async fn of_egress_only_gateway(&self, id: &str) -> Vpcs {
        let items = self.0.describe_egress_only_internet_gateways().into_paginator().items().send();
        let found = gather("ec2:DescribeEgressOnlyInternetGateways", items, |it| {
            it.attachments.filter(|_| it.egress_only_internet_gateway_id.as_deref() == Some(id))
        });
        Ok(found.await?.into_iter().flatten().flatten().filter_map(|it| it.vpc_id).map(Into::into).collect())
    }

    /// An address is in the VPC of the interface that has it.
    async fn of_address(&self, by: Filter) -> Vpcs {
        let reply = self.0.describe_addresses().filters(by).send().await.during("ec2:DescribeAddresses")?;
        match reply.addresses().iter().find_map(|it| it.network_interface_id()) {
            Some(id) => {
                Ok(self.interfaces(filter("network-interface-id", [id])).await?.into_iter().map(|it| it.vpc).collect())
            }
            None => Ok(Vec::new()),
        }
    }
}
