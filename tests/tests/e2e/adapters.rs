//! Each read of the adapters against moto, an independent check of filters and wire formats.

use std::collections::HashMap;
use std::rc::Rc;

use janitor_core::model::{ClusterName, ComponentKind, GIB, NodegroupId, RemnantKind, Selection, StackId, VpcId};
use janitor_core::ports::Cloud;
use janitor_tests::{Moto, REGION};

const NETWORK: &str = r#"
ec2 = boto3.client("ec2")
def tagged(kind, tags): return [{"ResourceType": kind, "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}]
vpc, elsewhere = (ec2.create_vpc(CidrBlock=f"10.{n}.0.0/16")["Vpc"]["VpcId"] for n in (0, 1))
subnet, subnet2 = (
    ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZone=f"eu-west-1{zone}")["Subnet"]["SubnetId"]
    for n, zone in enumerate("ab"))
group = ec2.create_security_group(
    VpcId=vpc, GroupName="nodes", Description="d",
    TagSpecifications=tagged("security-group", {"kubernetes.io/cluster/shop": "owned"}))["GroupId"]
def launch(**more): return ec2.run_instances(ImageId="ami-12345678", MinCount=1, MaxCount=1, SubnetId=subnet, **more)["Instances"][0]["InstanceId"]
"#;

struct Account {
    cloud: Rc<dyn Cloud>,
    ids: HashMap<String, String>,
    _moto: Moto,
}

impl Account {
    /// Each string that the script leaves in a variable can be had by that variable's name.
    fn with(script: &str) -> Self {
        let moto = Moto::start();
        let printed = moto.python(&format!(
            "{NETWORK}\n{script}\nprint(json.dumps({{k: v for k, v in globals().items() if type(v) is str}}))"
        ));
        Self { cloud: moto.aws().cloud(REGION), ids: serde_json::from_str(&printed).unwrap(), _moto: moto }
    }

    fn id(&self, name: &str) -> &str {
        &self.ids[name]
    }

    fn ids(&self, names: &[&str]) -> Vec<String> {
        names.iter().map(|name| self.id(name).to_owned()).collect()
    }
}

#[tokio::test]
async fn groups_rules_and_interfaces() {
    let it = Account::with(
        r#"
database = ec2.create_security_group(VpcId=vpc, GroupName="database", Description="d")["GroupId"]
permission = {"IpProtocol": "tcp", "FromPort": 5432, "ToPort": 5433, "UserIdGroupPairs": [{"GroupId": group}]}
rule = ec2.authorize_security_group_egress(GroupId=database, IpPermissions=[permission])["SecurityGroupRules"][0]["SecurityGroupRuleId"]
free = ec2.create_network_interface(SubnetId=subnet, Groups=[group], PrivateIpAddress="10.0.0.9", Description="spare",
    TagSpecifications=tagged("network-interface", {"EKS-Janitor/Keep": ""}))["NetworkInterface"]["NetworkInterfaceId"]
node = launch(SecurityGroupIds=[database])
unknown = "eni-00000000000000000"
address, plain_address = (
    ec2.allocate_address(TagSpecifications=tagged("elastic-ip", {key: "x"}))["PublicIp"] for key in ("eks-janitor/keep", "Name"))
"#,
    );
    let (cloud, vpc) = (&it.cloud, it.id("vpc"));
    assert_eq!(cloud.vpcs(&[it.id("vpc").into()]).await.unwrap()[0].ranges, ["10.0.0.0/16".parse().unwrap()]);
    assert_eq!(cloud.subnets(&it.ids(&["subnet"])).await.unwrap()[0].vpc, vpc);
    assert_eq!(cloud.subnets_in(VpcId::new(vpc)).await.unwrap().len(), 2);
    assert_eq!(cloud.groups_in(&[it.id("vpc").into()]).await.unwrap().len(), 3);
    assert_eq!(cloud.groups(&it.ids(&["database"])).await.unwrap()[0].names_groups, it.ids(&["group"]));
    assert_eq!(
        cloud.cluster_groups().await.unwrap().into_iter().map(|it| it.id).collect::<Vec<_>>(),
        it.ids(&["group"])
    );
    let rules = cloud.rules_in(&it.ids(&["database"])).await.unwrap();
    let rule = rules.iter().find(|rule| rule.id == it.id("rule")).unwrap();
    assert_eq!((rule.egress, rule.peer.as_deref(), rule.ports), (true, Some(it.id("group")), Some((5432, 5433))));

    let free = cloud.interfaces(&it.ids(&["free", "unknown"])).await.unwrap();
    assert!(free.len() == 1 && free[0].is_detached() && free[0].description == "spare", "{free:?}");
    assert_eq!(free[0].addresses, ["10.0.0.9/32".parse().unwrap()]);
    assert_eq!(cloud.detached_interfaces().await.unwrap(), free);
    assert_eq!(cloud.interfaces_using(&it.ids(&["group"])).await.unwrap(), free);
    assert!(
        cloud
            .interfaces_in(&[it.id("vpc").into()])
            .await
            .unwrap()
            .iter()
            .any(|eni| eni.instance() == Some(it.id("node")))
    );
    assert_eq!(cloud.interfaces_in(&[it.id("elsewhere").into()]).await, Ok(vec![]));
    let asked = it.ids(&["free", "group", "address", "plain_address"]);
    assert_eq!(cloud.ec2_kept(&asked).await, Ok(it.ids(&["free", "address"])));
}

#[tokio::test]
async fn what_holds_a_vpc_without_an_interface() {
    let it = Account::with(
        r#"
table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
acl = ec2.create_network_acl(VpcId=vpc)["NetworkAcl"]["NetworkAclId"]
gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
egress, _ = (ec2.create_egress_only_internet_gateway(VpcId=it)["EgressOnlyInternetGateway"]["EgressOnlyInternetGatewayId"] for it in (vpc, elsewhere))
vpn = ec2.create_vpn_gateway(Type="ipsec.1")["VpnGateway"]["VpnGatewayId"]
ec2.attach_vpn_gateway(VpnGatewayId=vpn, VpcId=vpc)
peering, ended = (ec2.create_vpc_peering_connection(VpcId=elsewhere, PeerVpcId=vpc)["VpcPeeringConnection"]["VpcPeeringConnectionId"] for _ in "ab")
ec2.delete_vpc_peering_connection(VpcPeeringConnectionId=ended)
hub = ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
transit = ec2.create_transit_gateway_vpc_attachment(TransitGatewayId=hub, VpcId=vpc, SubnetIds=[subnet])["TransitGatewayVpcAttachment"]["TransitGatewayAttachmentId"]
endpoint = ec2.create_vpc_endpoint(VpcId=vpc, ServiceName="com.amazonaws.eu-west-1.s3")["VpcEndpoint"]["VpcEndpointId"]
"#,
    );
    let components = it.cloud.components_in(VpcId::new(it.id("vpc"))).await.unwrap();
    let expected = [
        (ComponentKind::RouteTable, it.id("table")),
        (ComponentKind::NetworkAcl, it.id("acl")),
        (ComponentKind::InternetGateway, it.id("gateway")),
        (ComponentKind::EgressOnlyGateway, it.id("egress")),
        (ComponentKind::VpnGateway, it.id("vpn")),
        (ComponentKind::Peering, it.id("peering")),
        (ComponentKind::TransitAttachment, it.id("transit")),
    ];
    assert_eq!(components.iter().map(|it| (it.kind, it.id.as_str())).collect::<Vec<_>>(), expected);
    assert_eq!(
        it.cloud.gateways(&it.ids(&["gateway"])).await.unwrap()[0].attached_to.as_deref(),
        Some(VpcId::new(it.id("vpc")))
    );
    let endpoint = it.cloud.endpoints_in(VpcId::new(it.id("vpc"))).await.unwrap().remove(0);
    assert_eq!((endpoint.id.as_str(), endpoint.state.as_str()), (it.id("endpoint"), "available"));
}

#[tokio::test]
async fn instances_and_roles() {
    let it = Account::with(
        r#"
iam, keep = boto3.client("iam"), [{"Key": "eks-janitor/keep", "Value": ""}]
trust = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}]}
rights = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]})
iam.create_role(RoleName="node", AssumeRolePolicyDocument=json.dumps(trust), Tags=keep)
policy = iam.create_policy(PolicyName="baseline", PolicyDocument=rights)["Policy"]["Arn"]
iam.attach_role_policy(RoleName="node", PolicyArn=policy)
iam.put_role_policy(RoleName="node", PolicyName="inline", PolicyDocument=rights)
profile = iam.create_instance_profile(InstanceProfileName="nodes", Tags=keep)["InstanceProfile"]["Arn"]
iam.add_role_to_instance_profile(InstanceProfileName="nodes", RoleName="node")
plain, guarded, ended = launch(), launch(), launch()
ec2.modify_instance_attribute(InstanceId=guarded, DisableApiTermination={"Value": True})
ec2.terminate_instances(InstanceIds=[ended])
ec2.create_launch_template(LaunchTemplateName="nodes", LaunchTemplateData={"ImageId": "ami-12345678"})
boto3.client("autoscaling").create_auto_scaling_group(
    AutoScalingGroupName="pool", MinSize=0, MaxSize=0, VPCZoneIdentifier=subnet, LaunchTemplate={"LaunchTemplateName": "nodes"}, Tags=keep)
"#,
    );
    let cloud = &it.cloud;
    assert!(cloud.instances(&it.ids(&["ended"])).await.unwrap()[0].is_terminated());
    assert_eq!(cloud.instances_in(&Some(it.id("vpc").into())).await.unwrap().len(), 2);
    assert_eq!(cloud.instances_in(&None).await.unwrap().len(), 2);
    assert_eq!(cloud.instance_is_protected(it.id("guarded")).await, Ok(true));
    assert_eq!(cloud.instance_is_protected(it.id("plain")).await, Ok(false));
    assert!(cloud.enabled_regions().await.unwrap().contains(&"us-west-2".into()));

    let role = cloud.role("node").await.unwrap().unwrap();
    assert_eq!(
        [role.trusts, role.policies, role.inline_policies],
        [["ec2.amazonaws.com"], [it.id("policy")], ["inline"]]
    );
    assert_eq!(role.profiles[0].arn, it.id("profile"));
    assert_eq!(cloud.role("absent").await, Ok(None));
    for tags in
        [cloud.role_tags("node").await, cloud.profile_tags("nodes").await, cloud.scaling_group_tags("pool").await]
    {
        assert!(tags.unwrap().say_keep());
    }
    assert_eq!(cloud.profile_tags("absent").await, Ok(Default::default()));
}

#[tokio::test]
async fn balancers_and_their_targets() {
    let it = Account::with(
        r#"
elb, v2, node = boto3.client("elb"), boto3.client("elbv2"), launch()
tags = lambda value: [{"Key": "kubernetes.io/service-name", "Value": value}]
elb.create_load_balancer(LoadBalancerName="classic", Subnets=[subnet], SecurityGroups=[group], Tags=tags("web/old"),
    Listeners=[{"Protocol": "tcp", "LoadBalancerPort": 80, "InstancePort": 80}])
elb.register_instances_with_load_balancer(LoadBalancerName="classic", Instances=[{"InstanceId": node}])
balancer = v2.create_load_balancer(Name="front", Subnets=[subnet, subnet2], SecurityGroups=[group], Tags=tags("web/new"))["LoadBalancers"][0]["LoadBalancerArn"]
v2.modify_load_balancer_attributes(LoadBalancerArn=balancer, Attributes=[{"Key": "deletion_protection.enabled", "Value": "true"}])
unguarded = v2.create_load_balancer(Name="back", Subnets=[subnet, subnet2])["LoadBalancers"][0]["LoadBalancerArn"]
used, *_ = (v2.create_target_group(Name=f"g{n}", VpcId=vpc, Protocol="HTTP", Port=80, Tags=tags(f"g{n}"))["TargetGroups"][0]["TargetGroupArn"] for n in range(25))
v2.register_targets(TargetGroupArn=used, Targets=[{"Id": node}])
function = v2.create_target_group(Name="function", TargetType="lambda")["TargetGroups"][0]["TargetGroupArn"]
for port, arn in enumerate((used, function), 80):
    forward = [{"Type": "forward", "TargetGroupArn": arn}]
    listener = v2.create_listener(LoadBalancerArn=balancer, Protocol="HTTP", Port=port, DefaultActions=forward)["Listeners"][0]["ListenerArn"]
v2.create_rule(ListenerArn=listener, Priority=7, Conditions=[{"Field": "path-pattern", "Values": ["/api/*"]}], Actions=forward)
"#,
    );
    let (cloud, vpc) = (&it.cloud, &Some(it.id("vpc").into()));
    let classic = cloud.classic_balancers_in(vpc).await.unwrap().remove(0);
    assert_eq!(
        (classic.tags.get("kubernetes.io/service-name"), classic.groups.clone()),
        (Some("web/old"), it.ids(&["group"]))
    );
    let front = cloud.v2_balancers_in(vpc).await.unwrap().remove(0);
    assert_eq!((front.kind.as_str(), front.tags.get("kubernetes.io/service-name")), ("application", Some("web/new")));
    assert_eq!(cloud.classic_balancers_in(&Some(it.id("elsewhere").into())).await, Ok(vec![]));
    assert_eq!(cloud.v2_balancers_in(&Some(it.id("elsewhere").into())).await, Ok(vec![]));
    for (name, is_protected) in [("balancer", true), ("unguarded", false)] {
        assert_eq!(cloud.balancer_attributes(it.id(name)).await.unwrap().say_protected(), is_protected);
    }
    assert!(serde_json::to_string(&cloud.balancer_attributes("classic").await.unwrap()).unwrap().contains("idle"));
    assert_eq!(cloud.listeners(&front.id).await.unwrap().len(), 2);
    let [rule] = &cloud.listener_rules(it.id("listener")).await.unwrap()[..] else { panic!("one rule was made") };
    assert!(rule["priority"] == "7" && rule["conditions"][0]["values"][0] == "/api/*", "{rule}");
    assert_eq!(rule["actions"][0]["target_group_arn"], it.id("function"));

    let groups = cloud.target_groups_in(vpc).await.unwrap();
    assert_eq!(groups.iter().filter(|it| it.tags.has("kubernetes.io/service-name")).count(), 25);
    let forwarded: Vec<_> = groups.into_iter().filter(|it| it.balancers.contains(&front.id)).map(|it| it.arn).collect();
    assert_eq!(forwarded, it.ids(&["function", "used"]), "a group of Lambda targets is in no VPC, and must be seen");
    for id in ["classic", it.id("used")] {
        let targets = cloud.targets(id).await.unwrap();
        assert!(targets.len() == 1 && targets[0].id == it.id("node") && targets[0].healthy, "{targets:?}");
    }
}

#[tokio::test]
async fn clusters_and_stacks() {
    let it = Account::with(
        r#"
eks, role = boto3.client("eks"), "arn:aws:iam::123456789012:role/eks"
eks.create_cluster(name="shop", roleArn=role, resourcesVpcConfig={"subnetIds": [subnet]}, tags={"team": "web"})
eks.create_nodegroup(clusterName="shop", nodegroupName="workers", subnets=[subnet], nodeRole=role)
eks.create_fargate_profile(clusterName="shop", fargateProfileName="jobs", podExecutionRoleArn=role, selectors=[{"namespace": "a"}])
template = {"Resources": {"Network": {"Type": "AWS::EC2::VPC", "Properties": {"CidrBlock": "10.9.0.0/16"}}}}
stack = boto3.client("cloudformation").create_stack(
    StackName="network", TemplateBody=json.dumps(template), Tags=[{"Key": "eks-janitor/keep", "Value": "yes"}])["StackId"]
"#,
    );
    let cloud = &it.cloud;
    let cluster = cloud.cluster(ClusterName::new("shop")).await.unwrap().unwrap();
    assert_eq!((cluster.status.as_str(), cluster.tags.get("team")), ("ACTIVE", Some("web")));
    assert!(cluster.created_at.is_some() && cluster.may_live_in(VpcId::new(it.id("vpc"))));
    assert_eq!(cloud.cluster(ClusterName::new("sho")).await, Ok(None));
    assert_eq!(cloud.cluster_names().await.unwrap(), ["shop"]);
    assert_eq!(cloud.nodegroup_names(ClusterName::new("shop")).await.unwrap(), ["workers"]);
    assert_eq!(cloud.fargate_profile_names(ClusterName::new("shop")).await.unwrap(), ["jobs"]);
    assert_eq!(cloud.nodegroup(&NodegroupId::parse("shop/workers").unwrap()).await.unwrap().unwrap().status, "ACTIVE");
    assert_eq!(cloud.nodegroup(&NodegroupId::parse("shop/absent").unwrap()).await, Ok(None));

    let stack = cloud.stack(StackId::new("network")).await.unwrap().unwrap();
    assert!(stack.id == it.id("stack") && stack.root.is_none() && stack.tags.say_keep(), "{stack:?}");
    assert_eq!(cloud.stack(StackId::new("absent")).await, Ok(None));
    let resource = cloud.stack_resources(&stack.id).await.unwrap().remove(0);
    assert_eq!((resource.logical_id.as_str(), resource.kind.as_str()), ("Network", "AWS::EC2::VPC"));
    assert_eq!(cloud.all_stacks().await, Ok(vec![stack]));
}

#[tokio::test]
async fn what_is_left_outside_the_vpc() {
    let it = Account::with(
        r#"
own = {"kubernetes.io/cluster/shop": "owned"}
def disk(tags): return ec2.create_volume(Size=7, VolumeType="gp3", AvailabilityZone="eu-west-1a", TagSpecifications=tagged("volume", tags))["VolumeId"]
free, used, nameless, _ = disk(own), disk(own), disk({"ebs.csi.aws.com/cluster": "true"}), disk({"Name": "x"})
ec2.attach_volume(VolumeId=used, InstanceId=launch(), Device="/dev/sdf")
snapshot = ec2.create_snapshot(VolumeId=free, TagSpecifications=tagged("snapshot", own))["SnapshotId"]
idle, taken = (ec2.allocate_address(TagSpecifications=tagged("elastic-ip", own))["AllocationId"] for _ in "ab")
ec2.associate_address(AllocationId=taken, InstanceId=launch())
for name in ("/aws/eks/shop/cluster", "/aws/eks/shop-2/cluster", "/aws/lambda/shop"):
    boto3.client("logs").create_log_group(logGroupName=name)
ec2.create_launch_template(LaunchTemplateName="karpenter.k8s.aws/17", LaunchTemplateData={"ImageId": "ami-12345678"},
    TagSpecifications=tagged("launch-template", own))
iam, iam_tags = boto3.client("iam"), [{"Key": "team", "Value": "shop"}]
iam.create_role(RoleName="node", AssumeRolePolicyDocument="{}")
iam.create_instance_profile(InstanceProfileName="shop_17", Path="/karpenter/eu-west-1/shop/1a/", Tags=iam_tags)
iam.add_role_to_instance_profile(InstanceProfileName="shop_17", RoleName="node")
provider = iam.create_open_id_connect_provider(Url="https://oidc.eks.eu-west-1.amazonaws.com/id/A1", ThumbprintList=["a" * 40], Tags=iam_tags)["OpenIDConnectProviderArn"]
boto3.client("eks").create_cluster(name="live", roleArn="arn:aws:iam::123456789012:role/node", resourcesVpcConfig={"subnetIds": [subnet]})
"#,
    );
    let list = async |kind, selection: &Selection| it.cloud.remnants(&(kind, selection.clone())).await.unwrap();
    let (all, shop, one) = (Selection::All, Selection::OfCluster("shop".into()), |id: &str| Selection::One(id.into()));

    let volumes = list(RemnantKind::Volume, &shop).await;
    let volumes: Vec<_> = volumes.iter().map(|it| (&*it.id, &*it.class, it.bytes, it.in_use)).collect();
    assert_eq!(volumes, [(it.id("free"), "gp3", Some(7 * GIB), false), (it.id("used"), "gp3", Some(7 * GIB), true)]);
    assert!(list(RemnantKind::Volume, &all).await.iter().any(|found| found.id == it.id("nameless")));
    let snapshots = list(RemnantKind::Snapshot, &shop).await;
    assert_eq!(
        snapshots.iter().map(|it| (&*it.id, it.bytes)).collect::<Vec<_>>(),
        [(it.id("snapshot"), Some(7 * GIB))]
    );
    let addresses = list(RemnantKind::Address, &all).await;
    let addresses: Vec<_> = addresses.iter().map(|it| (&*it.id, it.in_use, it.tags.0.len())).collect();
    assert_eq!(addresses, [(it.id("idle"), false, 1), (it.id("taken"), true, 1)]);
    assert_eq!([list(RemnantKind::LogGroup, &shop).await.len(), list(RemnantKind::LogGroup, &all).await.len()], [1, 2]);
    let template = &list(RemnantKind::LaunchTemplate, &all).await[0];
    assert_eq!((&*template.name, template.tags.0.len()), ("karpenter.k8s.aws/17", 1));

    let profile = &list(RemnantKind::InstanceProfile, &all).await[0];
    assert_eq!((&*profile.name, &profile.members[..]), ("/karpenter/eu-west-1/shop/1a/", &["node".to_owned()][..]));
    assert!(list(RemnantKind::InstanceProfile, &one("shop_17")).await[0].tags.has("team"));
    assert_eq!(list(RemnantKind::InstanceProfile, &one("gone_1")).await, []);
    assert_eq!(list(RemnantKind::OidcProvider, &all).await[0].id, it.id("provider"));
    assert!(list(RemnantKind::OidcProvider, &one(it.id("provider"))).await[0].tags.has("team"));
    assert!(
        it.cloud
            .cluster(ClusterName::new("live"))
            .await
            .unwrap()
            .unwrap()
            .issuer
            .unwrap()
            .starts_with("https://oidc.eks.")
    );

    let vpcs = ["vpc", "elsewhere"].map(|name| it.id(name).into());
    assert_eq!(it.cloud.groups_in(&vpcs).await.unwrap().len(), 3);
    assert_eq!(it.cloud.interfaces_in(&vpcs).await.unwrap().len(), 2);
}
