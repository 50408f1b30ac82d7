//! The tags and the place of a stack's resources, from which the gate learns of a veto on a retry.

use janitor_core::model::resource_type::*;
use janitor_core::model::{KEEP_TAG, ResourceName, VpcId};
use janitor_core::ports::Reads;

use super::{cloud, success};

fn resource(kind: &str, cluster: Option<&str>, name: &str) -> ResourceName {
    let stack = "arn:aws:cloudformation:eu-west-1:111122223333:stack/app/1".into();
    ResourceName { kind: kind.into(), cluster: cluster.map(Into::into), name: name.into(), stack }
}

#[tokio::test]
async fn the_keep_tag_is_seen_wherever_its_service_shows_it_and_a_denial_is_no_empty_answer() {
    let map = format!(r#"{{"{KEEP_TAG}": ""}}"#);
    let of_eks = |field: &str| format!(r#"{{"{field}": {{"tags": {map}}}}}"#);
    let listed = |arn: &str| {
        format!(
            r#"{{"ResourceTagMappingList": [{{"ResourceARN": "{arn}", "Tags": [{{"Key": "{KEEP_TAG}", "Value": ""}}]}}]}}"#
        )
    };
    let of_iam = format!("<Tags><member><Key>{KEEP_TAG}</Key><Value></Value></member></Tags>");
    let of_ec2 = format!("<tagSet><item><key>{KEEP_TAG}</key><value></value></item></tagSet>");
    let of_ec2 = format!("<placementGroupSet><item>{of_ec2}</item></placementGroupSet>");
    let machine = "arn:aws:states:eu-west-1:111122223333:stateMachine:waiter";
    for (resource, reply, asked) in [
        (resource(ACCESS_ENTRY, Some("shop"), "dev"), of_eks("accessEntry"), "/clusters/shop/access-entries/dev"),
        (resource(ADDON, Some("shop"), "coredns"), of_eks("addon"), "/clusters/shop/addons/coredns"),
        (resource(FARGATE_PROFILE, Some("shop"), "f"), of_eks("fargateProfile"), "/clusters/shop/fargate-profiles/f"),
        (
            resource(FUNCTION, None, "f"),
            format!(r#"{{"Tags": {map}}}"#),
            "lambda%3Aeu-west-1%3A111122223333%3Afunction%3Af",
        ),
        (resource(OIDC_PROVIDER, None, "arn:x"), success("GetOpenIDConnectProvider", &of_iam), "Arn=arn:x"),
        (resource(PLACEMENT_GROUP, None, "pg"), success("DescribePlacementGroups", &of_ec2), "Value.1=pg"),
        (resource("AWS::StepFunctions::StateMachine", None, machine), listed(machine), machine),
        (resource(EVENT_RULE, None, "bus|spot"), listed("arn:aws:events:r:1:rule/bus/spot"), "events:rule"),
    ] {
        let (cloud, replay) = cloud(&[(200, &reply), (403, "")]);
        assert!(cloud.resource_tags(&resource).await.unwrap().say_keep(), "{resource:?}");
        assert!(replay.requests()[0].contains(asked), "{:?}", replay.requests());
        assert!(cloud.resource_tags(&resource).await.is_err(), "{resource:?}");
    }
    let (cloud, _) = cloud(&[(200, &listed("arn:aws:events:r:1:rule/other-spot"))]);
    assert!(!cloud.resource_tags(&resource(EVENT_RULE, None, "spot")).await.unwrap().say_keep());
}

#[tokio::test]
async fn a_resource_is_placed_in_its_vpc_by_its_physical_id() {
    let set = |operation: &str, name: &str| {
        success(operation, &format!("<{name}><item><vpcId>vpc-1</vpcId></item></{name}>"))
    };
    let address = "<addressesSet><item><networkInterfaceId>eni-1</networkInterfaceId></item></addressesSet>";
    for (id, replies, filter) in [
        ("rtb-0123abcd|0.0.0.0/0", vec![set("DescribeRouteTables", "routeTableSet")], "route-table-id"),
        (
            "rtbassoc-0123abcd",
            vec![set("DescribeRouteTables", "routeTableSet")],
            "association.route-table-association-id",
        ),
        ("vpce-0123abcd", vec![set("DescribeVpcEndpoints", "vpcEndpointSet")], "vpc-endpoint-id"),
        ("nat-0123abcd", vec![set("DescribeNatGateways", "natGatewaySet")], "nat-gateway-id"),
        (
            "tgw-attach-0123abcd",
            vec![set("DescribeTransitGatewayVpcAttachments", "transitGatewayVpcAttachments")],
            "transit-gateway-attachment-id",
        ),
        (
            "subnet-cidr-assoc-0123abcd",
            vec![set("DescribeSubnets", "subnetSet")],
            "ipv6-cidr-block-association.association-id",
        ),
        (
            "203.0.113.7",
            vec![success("DescribeAddresses", address), set("DescribeNetworkInterfaces", "networkInterfaceSet")],
            "public-ip",
        ),
    ] {
        let (cloud, replay) = cloud(&replies.iter().map(|it| (200, it.as_str())).collect::<Vec<_>>());
        assert_eq!(cloud.vpcs_of(&(String::new(), id.into())).await, Ok(Some(vec!["vpc-1".into()])), "{id}");
        assert!(replay.requests()[0].contains(&format!("Filter.1.Name={filter}&")), "{:?}", replay.requests());
    }
    assert_eq!(cloud(&[]).0.vpcs_of(&(String::new(), "app-Route-1A2B3C".into())).await, Ok(None));
}

#[tokio::test]
async fn only_the_subnets_inside_an_address_range_hold_it() {
    let range = |id: &str, block: &str| {
        format!("<item><associationId>{id}</associationId><cidrBlock>{block}</cidrBlock></item>")
    };
    let ranges = range("main", "10.0.0.0/16") + &range("pods", "100.64.0.0/16");
    let vpc = format!(
        "<vpcSet><item><vpcId>vpc-1</vpcId><cidrBlockAssociationSet>{ranges}</cidrBlockAssociationSet></item></vpcSet>"
    );
    let subnet =
        |id: &str, block: &str| format!("<item><subnetId>{id}</subnetId><cidrBlock>{block}</cidrBlock></item>");
    let subnets = subnet("subnet-1", "10.0.1.0/24") + &subnet("subnet-2", "100.64.0.0/19");
    let (cloud, _) = cloud(&[
        (200, &success("DescribeVpcs", &vpc)),
        (200, &success("DescribeSubnets", &format!("<subnetSet>{subnets}</subnetSet>"))),
    ]);
    let found = cloud.subnets_in_range("pods").await.unwrap();
    assert_eq!(found.iter().map(|it| it.id.as_str()).collect::<Vec<_>>(), ["subnet-2"]);
}

#[tokio::test]
async fn a_regional_nat_gateway_is_found_without_an_interface() {
    let gateways =
        [("nat-1", "zonal", "available"), ("nat-2", "regional", "available"), ("nat-3", "regional", "deleted")];
    let items = gateways.map(|(id, mode, state)| {
        format!("<item><natGatewayId>{id}</natGatewayId><availabilityMode>{mode}</availabilityMode><state>{state}</state></item>")
    });
    let (cloud, _) =
        cloud(&[(200, &success("DescribeNatGateways", &format!("<natGatewaySet>{}</natGatewaySet>", items.concat())))]);
    assert_eq!(cloud.regional_nat_gateways_in(VpcId::new("vpc-1")).await.unwrap(), ["nat-2"]);
}
