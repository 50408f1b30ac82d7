//! What holds a VPC without having an interface in it.

use itertools::{Itertools, chain};
use janitor_core::error::CloudResult;
use janitor_core::model::{ComponentKind, VpcComponent, VpcId};

use super::ec2::{Ec2, filter};
use crate::convert::word;
use crate::error::{Classify, gather};

/// EC2 goes on listing a connection in these states for a while, though it holds nothing.
const ENDED: [&str; 5] = ["deleted", "detached", "failed", "rejected", "expired"];

type Ids = CloudResult<Vec<Option<String>>>;

impl Ec2 {
    pub async fn components_in(&self, vpc: &VpcId) -> CloudResult<Vec<VpcComponent>> {
        let gateways = self.gateways(filter("attachment.vpc-id", [vpc])).await?;
        let peerings = chain(self.peerings("requester", vpc).await?, self.peerings("accepter", vpc).await?);
        let by_kind = [
            (ComponentKind::RouteTable, self.route_tables(vpc).await?),
            (ComponentKind::NetworkAcl, self.network_acls(vpc).await?),
            (ComponentKind::InternetGateway, gateways.into_iter().map(|it| Some(it.id)).collect()),
            (ComponentKind::EgressOnlyGateway, self.egress_only_gateways(vpc).await?),
            (ComponentKind::VpnGateway, self.vpn_gateways(vpc).await?),
            (ComponentKind::Peering, peerings.unique().collect()),
            (ComponentKind::TransitAttachment, self.transit_attachments(vpc).await?),
        ];
        let components = by_kind.map(|(kind, ids)| ids.into_iter().flatten().map(move |id| VpcComponent { id, kind }));
        Ok(components.into_iter().flatten().collect())
    }

    pub async fn regional_nat_gateways_in(&self, vpc: &VpcId) -> CloudResult<Vec<String>> {
        let items = self.0.describe_nat_gateways().filter(filter("vpc-id", [vpc])).into_paginator().items().send();
        let ids = gather("ec2:DescribeNatGateways", items, |it| {
            it.nat_gateway_id.filter(|_| word(it.availability_mode) == "regional" && is_live(it.state))
        });
        Ok(ids.await?.into_iter().flatten().collect())
    }

    async fn route_tables(&self, vpc: &VpcId) -> Ids {
        let items = self.0.describe_route_tables().filters(filter("vpc-id", [vpc])).into_paginator().items().send();
        gather("ec2:DescribeRouteTables", items, |table| {
            let is_main = table.associations().iter().any(|it| it.main == Some(true));
            table.route_table_id.filter(|_| !is_main)
        })
        .await
    }

    async fn network_acls(&self, vpc: &VpcId) -> Ids {
        let items = self.0.describe_network_acls().filters(filter("vpc-id", [vpc])).into_paginator().items().send();
        gather("ec2:DescribeNetworkAcls", items, |it| it.network_acl_id.filter(|_| it.is_default != Some(true))).await
    }

    /// This listing has no filter for the VPC.
    async fn egress_only_gateways(&self, vpc: &VpcId) -> Ids {
        let items = self.0.describe_egress_only_internet_gateways().into_paginator().items().send();
        gather("ec2:DescribeEgressOnlyInternetGateways", items, |gateway| {
            let holds = gateway.attachments().iter().any(|it| it.vpc_id() == Some(vpc) && is_live(it.state()));
            gateway.egress_only_internet_gateway_id.filter(|_| holds)
        })
        .await
    }

    async fn vpn_gateways(&self, vpc: &VpcId) -> Ids {
        let call = self.0.describe_vpn_gateways().filters(filter("attachment.vpc-id", [vpc]));
        let gateways = call.send().await.during("ec2:DescribeVpnGateways")?.vpn_gateways.into_iter().flatten();
        let attached = gateways.filter(|gateway| {
            gateway.vpc_attachments().iter().any(|it| it.vpc_id() == Some(vpc) && is_live(it.state()))
        });
        Ok(attached.map(|it| it.vpn_gateway_id).collect())
    }

    async fn peerings(&self, side: &str, vpc: &VpcId) -> Ids {
        let call = self.0.describe_vpc_peering_connections().filters(filter(&format!("{side}-vpc-info.vpc-id"), [vpc]));
        gather("ec2:DescribeVpcPeeringConnections", call.into_paginator().items().send(), |peering| {
            let joins =
                chain(peering.requester_vpc_info(), peering.accepter_vpc_info()).any(|it| it.vpc_id() == Some(vpc));
            peering
                .vpc_peering_connection_id
                .filter(|_| joins && is_live(peering.status.and_then(|peering| peering.code)))
        })
        .await
    }

    async fn transit_attachments(&self, vpc: &VpcId) -> Ids {
        let call = self.0.describe_transit_gateway_vpc_attachments().filters(filter("vpc-id", [vpc]));
        gather("ec2:DescribeTransitGatewayVpcAttachments", call.into_paginator().items().send(), |it| {
            it.transit_gateway_attachment_id.filter(|_| is_live(it.state))
        })
        .await
    }
}

fn is_live(state: Option<impl AsRef<str>>) -> bool {
    !ENDED.contains(&word(state).as_str())
}
