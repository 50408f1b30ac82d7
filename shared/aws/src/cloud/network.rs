//! EC2's network resources.

use std::net::IpAddr;

use aws_sdk_ec2::types::{self as sdk, Filter, NetworkInterface};
use ipnet::IpNet;
use itertools::{Itertools, chain};
use janitor_core::error::CloudResult;
use janitor_core::model::*;

use super::ec2::{Ec2, PAGE, filter, operator, tags};
use crate::convert::word;
use crate::error::gather;

impl Ec2 {
    pub async fn vpcs(&self, filter: Option<Filter>) -> CloudResult<Vec<Vpc>> {
        gather(
            "ec2:DescribeVpcs",
            self.0.describe_vpcs().set_filters(filter.map(|it| vec![it])).into_paginator().items().send(),
            |vpc| {
                // A range that was given up may now be a peer's.
                let is_own = |state: Option<&aws_sdk_ec2::types::VpcCidrBlockState>| {
                    word(state.and_then(|it| it.state())) == "associated"
                };
                let v4 = vpc.cidr_block_association_set().iter().filter(|it| is_own(it.cidr_block_state()));
                let v6 = vpc.ipv6_cidr_block_association_set().iter().filter(|it| is_own(it.ipv6_cidr_block_state()));
                let ranges =
                    chain!([vpc.cidr_block()], v4.map(|it| it.cidr_block()), v6.map(|it| it.ipv6_cidr_block()));
                Vpc { ranges: networks(ranges), id: vpc.vpc_id.unwrap_or_default().into(), tags: tags(vpc.tags) }
            },
        )
        .await
    }

    pub async fn subnets(&self, filter: Filter) -> CloudResult<Vec<Subnet>> {
        let items = self.0.describe_subnets().filters(filter).into_paginator().items().send();
        gather("ec2:DescribeSubnets", items, |subnet| Subnet {
            id: subnet.subnet_id.unwrap_or_default(),
            vpc: subnet.vpc_id.unwrap_or_default().into(),
            tags: tags(subnet.tags),
        })
        .await
    }

    pub async fn gateways(&self, filter: Filter) -> CloudResult<Vec<Gateway>> {
        let items = self.0.describe_internet_gateways().filters(filter).into_paginator().items().send();
        gather("ec2:DescribeInternetGateways", items, |gateway| Gateway {
            id: gateway.internet_gateway_id.unwrap_or_default(),
            attached_to: gateway.attachments.into_iter().flatten().find_map(|it| it.vpc_id).map(Into::into),
            tags: tags(gateway.tags),
        })
        .await
    }

    pub async fn endpoints(&self, filter: Filter) -> CloudResult<Vec<Endpoint>> {
        let items = self.0.describe_vpc_endpoints().filters(filter).into_paginator().items().send();
        gather("ec2:DescribeVpcEndpoints", items, |endpoint| Endpoint {
            id: endpoint.vpc_endpoint_id.unwrap_or_default(),
            vpc: endpoint.vpc_id.unwrap_or_default().into(),
            service: endpoint.service_name.unwrap_or_default(),
            state: word(endpoint.state).to_lowercase(),
            tags: tags(endpoint.tags),
        })
        .await
    }

    pub async fn groups(&self, filter: Filter) -> CloudResult<Vec<SecurityGroup>> {
        let call = self.0.describe_security_groups().filters(filter).max_results(PAGE);
        gather("ec2:DescribeSecurityGroups", call.into_paginator().items().send(), group).await
    }

    pub async fn rules(&self, filter: Filter) -> CloudResult<Vec<SecurityGroupRule>> {
        let call = self.0.describe_security_group_rules().filters(filter).max_results(PAGE);
        gather("ec2:DescribeSecurityGroupRules", call.into_paginator().items().send(), |rule| SecurityGroupRule {
            id: rule.security_group_rule_id.unwrap_or_default(),
            group: rule.group_id.unwrap_or_default(),
            egress: rule.is_egress.unwrap_or_default(),
            peer: rule.referenced_group_info.and_then(|it| it.group_id),
            range: rule.cidr_ipv4.or(rule.cidr_ipv6).or(rule.prefix_list_id),
            protocol: rule.ip_protocol.unwrap_or_default(),
            ports: rule.from_port.zip(rule.to_port),
            description: rule.description.filter(|it| !it.is_empty()),
            tags: tags(rule.tags),
        })
        .await
    }

    pub async fn interfaces(&self, filter: Filter) -> CloudResult<Vec<Interface>> {
        self.each_interface(filter, |it| it).await
    }

    pub async fn interfaces_in(&self, vpcs: &[VpcIdBuf]) -> CloudResult<Vec<Interface>> {
        let mut listing = InterfaceListing::default();
        self.each_interface(filter("vpc-id", vpcs), |it| listing.add(it)).await?;
        Ok(listing.finish())
    }

    async fn each_interface<T>(&self, filter: Filter, mut take: impl FnMut(Interface) -> T) -> CloudResult<Vec<T>> {
        let call = self.0.describe_network_interfaces().filters(filter).include_managed_resources(true);
        let items = call.max_results(PAGE).into_paginator().items().send();
        gather("ec2:DescribeNetworkInterfaces", items, |it| take(interface(it))).await
    }
}

fn group(it: sdk::SecurityGroup) -> SecurityGroup {
    let peers = chain(it.ip_permissions(), it.ip_permissions_egress()).flat_map(|it| it.user_id_group_pairs());
    SecurityGroup {
        names_groups: peers.filter_map(|it| it.group_id.clone()).unique().collect(),
        id: it.group_id.unwrap_or_default(),
        vpc: it.vpc_id.unwrap_or_default().into(),
        account: it.owner_id,
        name: it.group_name.unwrap_or_default(),
        description: it.description.unwrap_or_default(),
        tags: tags(it.tags),
    }
}

fn interface(it: NetworkInterface) -> Interface {
    let addresses = chain!(
        [it.private_ip_address()],
        it.private_ip_addresses().iter().map(|it| it.private_ip_address()),
        it.ipv6_addresses().iter().map(|it| it.ipv6_address()),
        it.ipv4_prefixes().iter().map(|it| it.ipv4_prefix()),
        it.ipv6_prefixes().iter().map(|it| it.ipv6_prefix()),
    );
    Interface {
        addresses: networks(addresses),
        has_public_address: chain(it.association(), it.private_ip_addresses().iter().filter_map(|it| it.association()))
            .any(|it| it.public_ip.is_some()),
        id: it.network_interface_id.unwrap_or_default(),
        vpc: it.vpc_id.unwrap_or_default().into(),
        subnet: it.subnet_id.unwrap_or_default(),
        account: it.owner_id,
        description: it.description.unwrap_or_default(),
        kind: it.interface_type.map_or("interface".into(), |kind| kind.as_str().into()),
        status: word(it.status),
        groups: it.groups.into_iter().flatten().filter_map(|it| it.group_id).collect(),
        attachment: it.attachment.map(|attachment| Attachment {
            id: attachment.attachment_id.unwrap_or_default(),
            instance: attachment.instance_id.filter(|id| !id.is_empty()),
            device_index: attachment.device_index,
            status: word(attachment.status),
        }),
        requester_managed: it.requester_managed.unwrap_or_default(),
        requester: it.requester_id,
        operator: operator(it.operator),
        tags: tags(it.tag_set),
    }
}

/// From addresses and CIDR blocks.
pub(super) fn networks<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Vec<IpNet> {
    let parse = |text: &str| text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    texts.flatten().filter_map(parse).unique().collect()
}
