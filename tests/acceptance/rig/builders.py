"""Resources as their real makers name and tag them."""

import json
from dataclasses import dataclass
from urllib.parse import quote

from .account import Thing
from .stacks import Stack
from .story import Story
from .template import ACCOUNT
from .wire import AwsError, Value, iso

Tags = dict[str, str]
KEEP = {"eks-janitor/keep": "true"}
OTHER_ACCOUNT = "210987654321"


def owned(cluster: str) -> Tags:
    return {f"kubernetes.io/cluster/{cluster}": "owned"}


@dataclass
class Network:
    vpc: Thing
    subnets: list[Thing]
    gateway: Thing
    attachment: Thing
    default_group: Thing

    @property
    def waves(self) -> list[dict[str, Thing]]:
        subnets = {f"Subnet{n}": subnet for n, subnet in enumerate(self.subnets)}
        return [subnets | {"VPCGatewayAttachment": self.attachment}, {"InternetGateway": self.gateway, "VPC": self.vpc}]

    @property
    def terraform_waves(self) -> list[list[Thing]]:
        return [list(wave.values()) for wave in self.waves]


@dataclass
class Cluster:
    thing: Thing
    network: Network
    group: Thing

    @property
    def name(self) -> str:
        return self.thing.id

    def is_gone(self) -> bool:
        return self.thing.gone


@dataclass
class Nodegroup:
    stack: Stack
    node: Thing
    group: Thing
    role: Thing


@dataclass
class Balancer:
    thing: Thing
    groups: list[Thing]
    target_groups: list[Thing]

    @property
    def parts(self) -> list[Thing]:
        return [self.thing, *self.target_groups, *self.groups]


class Case(Story):
    def network(self) -> Network:
        a, vpc_id, igw_id = self.a, self.a.new_id("vpc"), self.a.new_id("igw")
        vpc = a.add("vpc", vpc_id, VpcId=vpc_id, OwnerId=ACCOUNT, State="available", CidrBlock="192.168.0.0/16")
        subnets = [
            a.add("subnet", id, SubnetId=id, VpcId=vpc_id, OwnerId=ACCOUNT) for id in map(a.new_id, ["subnet"] * 2)
        ]
        gateway = a.add("igw", igw_id, InternetGatewayId=igw_id, OwnerId=ACCOUNT)
        attachment = a.add("gateway-attachment", f"IGW|{vpc_id}", InternetGatewayId=igw_id, VpcId=vpc_id)
        return Network(
            vpc, subnets, gateway, attachment, self._group(vpc_id, "default", "default VPC security group", {})
        )

    def _group(self, vpc_id: str, name: str, description: str, tags: Tags | None) -> Thing:
        id = self.a.new_id("sg")
        return self.a.add(
            "sg", id, tags, GroupId=id, GroupName=name, Description=description, VpcId=vpc_id, OwnerId=ACCOUNT
        )

    def group(self, net: Network, name: str, tags: Tags | None = None, description: str = "Managed by hand") -> Thing:
        return self._group(net.vpc.id, name, description, tags)

    def rule(self, group: Thing, peer: Thing | str, port: int = 443, egress: bool = False) -> Thing:
        id = self.a.new_id("sgr")
        rule = self.a.add("sgr", id, SecurityGroupRuleId=id, GroupId=group.id, GroupOwnerId=ACCOUNT, IsEgress=egress)
        rule.update(IpProtocol="tcp", FromPort=port, ToPort=port)
        if isinstance(peer, str):
            rule["CidrIpv4"] = peer
        else:
            rule["ReferencedGroupInfo"] = {"GroupId": peer.id, "UserId": ACCOUNT}
        rule.parent = group
        return rule

    def interface(
        self, subnet: Thing, groups: list[Thing], description: str = "", tags: Tags | None = None, **fields: Value
    ) -> Thing:
        id = self.a.new_id("eni")
        interface = self.a.add("eni", id, tags, NetworkInterfaceId=id, Description=description, Status="available")
        interface.update(SubnetId=subnet.id, VpcId=subnet["VpcId"], OwnerId=ACCOUNT, InterfaceType="interface")
        interface.update(
            Groups=[{"GroupId": g.id, "GroupName": g["GroupName"]} for g in groups], RequesterManaged=False
        )
        interface.update(
            PrivateIpAddress=f"192.168.{self.a.random.randrange(256)}.{self.a.random.randrange(4, 255)}", **fields
        )
        return interface

    def attach(self, interface: Thing, instance: Thing, index: int = 1, leaks: bool = False) -> Thing:
        attachment = {
            "AttachmentId": self.a.new_id("eni-attach"),
            "InstanceId": instance.id,
            "InstanceOwnerId": ACCOUNT,
        }
        attachment |= {"DeviceIndex": index, "Status": "attached", "DeleteOnTermination": not leaks}
        interface.update(Status="in-use", Attachment=attachment | {"AttachTime": self.clock.now() - 3600})
        return interface

    def service_interface(
        self, subnet: Thing, groups: list[Thing], description: str, requester: str, **fields: Value
    ) -> Thing:
        attachment = {"AttachmentId": self.a.new_id("ela-attach"), "InstanceOwnerId": requester, "DeviceIndex": 1}
        attachment |= {"Status": "attached", "DeleteOnTermination": False}
        managed = {"Status": "in-use", "RequesterManaged": True, "RequesterId": requester, "Attachment": attachment}
        return self.interface(subnet, groups, description, **managed | fields)

    def instance(
        self, subnet: Thing, groups: list[Thing], tags: Tags | None = None, parent: Thing | None = None
    ) -> Thing:
        id = self.a.new_id("i")
        instance = self.a.add(
            "i", id, tags, InstanceId=id, State={"Name": "running", "Code": 16}, InstanceType="m5.large"
        )
        instance.update(SubnetId=subnet.id, VpcId=subnet["VpcId"], LaunchTime=self.clock.now() - 7200)
        instance["SecurityGroups"] = self.attach(self.interface(subnet, groups), instance, 0)["Groups"]
        instance.parent = parent
        return instance

    def cni_interface(
        self, subnet: Thing, groups: list[Thing], node_id: str = "", cluster: str = "", age_s: int = 3600
    ) -> Thing:
        """Detached. With no `node_id`, its node ended so long ago that EC2 has forgotten it."""
        node_id = node_id or self.a.new_id("i")
        tags = {
            "node.k8s.amazonaws.com/instance_id": node_id,
            "node.k8s.amazonaws.com/createdAt": iso(self.clock.now() - age_s),
        }
        if cluster:
            tags |= {"cluster.k8s.amazonaws.com/name": cluster, "eks:eni:owner": "amazon-vpc-cni"}
        return self.interface(subnet, groups, f"aws-K8S-{node_id}", tags)

    def leak(self, node: Thing, groups: list[Thing], cluster: str = "") -> Thing:
        """A CNI interface that is attached now, and is left behind when its node ends."""
        return self.attach(
            self.cni_interface(self.a.get("subnet", node["SubnetId"]), groups, node.id, cluster), node, leaks=True
        )

    def cluster(self, name: str, net: Network, groups: list[Thing] | None = None) -> Cluster:
        full = f"eks-cluster-sg-{name}-{self.a.random.randrange(10**9)}"
        description = "EKS created security group applied to ENI that is attached to EKS Control Plane master nodes"
        group = self.group(net, full, owned(name) | {"aws:eks:cluster-name": name, "Name": full}, description)
        self.rule(group, group, 0)
        config = {"vpcId": net.vpc.id, "subnetIds": [s.id for s in net.subnets], "clusterSecurityGroupId": group.id}
        config["securityGroupIds"] = [g.id for g in groups or []]
        cluster = self.a.add("cluster", name, name=name, arn=self.a.arn("eks", f"cluster/{name}"), status="ACTIVE")
        cluster.update(createdAt=self.clock.now(), resourcesVpcConfig=config, version="1.33")
        if self.clock.now() - self.clock.started < 60:
            cluster["createdAt"] -= 7 * 86400
        group.parent = cluster
        for subnet in net.subnets:
            members = [group, *(groups or [])]
            self.service_interface(
                subnet, members, f"Amazon EKS {name}", "602401143452", RequesterManaged=False
            ).parent = cluster
        return Cluster(cluster, net, group)

    def role(self, name: str, trusts: str = "ec2.amazonaws.com") -> Thing:
        role = self.a.add("role", name, RoleName=name, Arn=self.a.arn("iam", f"role/{name}"), Path="/")
        statement = {"Effect": "Allow", "Principal": {"Service": trusts}, "Action": "sts:AssumeRole"}
        role["AssumeRolePolicyDocument"] = quote(json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
        role.update(RoleId="AROAEXAMPLEROLE00001", CreateDate=self.clock.now())
        return role

    def attached_policy(self, role: Thing, name: str) -> Thing:
        arn = f"arn:aws:iam::aws:policy/{name}"
        attachment = self.a.add("attached-policy", f"{role.id} {arn}", PolicyName=name, PolicyArn=arn)
        attachment.parent = role
        return attachment

    def profile(self, name: str, role: Thing, users: list[Thing]) -> tuple[Thing, Thing]:
        """The instance profile, and the role's membership of it."""
        arn = self.a.arn("iam", f"instance-profile/{name}")
        profile = self.a.add("profile", name, InstanceProfileName=name, Arn=arn, Path="/", CreateDate=self.clock.now())
        profile["InstanceProfileId"] = "AIPAEXAMPLEPROFILE01"
        membership = self.a.add("membership", f"{role.id} {name}", Profile=name)
        membership.parent = role
        for instance in users:
            instance["IamInstanceProfile"] = {"Arn": arn}
        return profile, membership

    def stack(self, name: str, *waves: dict[str, Thing], tags: Tags | None = None) -> Stack:
        """`waves` are in the order of deletion."""
        return Stack(self.a, name, list(waves), tags)

    def resource(self, type: str, fails_with: str = "") -> Thing:
        """A stack's resource of a type that the account does not model."""
        thing = self.a.add("other", self.a.new_id("resource"), ResourceType=type)
        if fails_with:
            self.refuse(thing, AwsError("Internal", fails_with))
        return thing

    def cdk_stack(self, name: str, *waves: dict[str, Thing], tags: Tags | None = None) -> Stack:
        """It has a service role, and makes its cluster through a custom resource, which passes on no stack tags."""
        stack = self.stack(name, *waves, tags=tags)
        stack["RoleARN"] = self.a.arn("iam", "role/cdk-cfn-exec-role")
        for resource in stack.resources:
            if resource.thing.kind == "cluster":
                resource.type = "Custom::AWSCDK-EKS-Cluster"
                resource.thing.tags.clear()
        return stack

    def address_range(self, net: Network, subnets: list[Thing], ipv6: bool = False) -> Thing:
        block = self.a.add("cidr", self.a.new_id("vpc-cidr-assoc"), arn=self.a.arn("ec2", f"vpc/{net.vpc.id}"))
        field, whole = ("Ipv6CidrBlock", "2001:db8::/56") if ipv6 else ("CidrBlock", "100.64.0.0/16")
        net.vpc[f"{field}AssociationSet"] = [{"AssociationId": block.id, field: whole}]
        for n, subnet in enumerate(subnets):
            if ipv6:
                subnet["Ipv6CidrBlockAssociationSet"] = [{field: f"2001:db8:0:{n}::/64"}]
            else:
                subnet[field] = f"100.64.{n}.0/24"
        error = AwsError("InvalidCidrBlock.InUse", f"The vpc {net.vpc.id} currently has a subnet within CIDR block")
        self.refuse(block, error, lambda: any(not subnet.gone for subnet in subnets))
        return block

    def terraform_cluster(self, name: str, net: Network | None = None) -> tuple[Cluster, Thing]:
        """The cluster, and the security group that Terraform made for its nodes."""
        cluster = self.cluster(name, net or self.network())
        return cluster, self.group(cluster.network, f"{name}-node-2025", owned(name), "EKS node shared security group")

    def eksctl_cluster(self, name: str, net: Network | None = None) -> tuple[Cluster, Stack]:
        """With no `net`, the stack owns a new one."""
        network = net or self.network()
        control = self.group(network, f"eksctl-{name}-cluster-ControlPlaneSecurityGroup-1AB")
        shared = self.group(network, f"eksctl-{name}-cluster-ClusterSharedNodeSecurityGroup-2CD")
        cluster = self.cluster(name, network, [control])
        rules = {
            "IngressDefaultClusterToNodeSG": self.rule(shared, cluster.group),
            "IngressNodeToDefaultClusterSG": self.rule(cluster.group, shared),
        }
        groups = {"ControlPlaneSecurityGroup": control, "ClusterSharedNodeSecurityGroup": shared}
        waves = [
            rules,
            {"ControlPlane": cluster.thing},
            groups | {"ServiceRole": self.role(f"eksctl-{name}-cluster-ServiceRole-3EF", "eks.amazonaws.com")},
        ]
        stack = self.stack(
            f"eksctl-{name}-cluster",
            *waves,
            *([] if net else network.waves),
            tags={"alpha.eksctl.io/cluster-name": name},
        )
        return cluster, stack

    def _nodegroup_stack(self, cluster: Cluster, name: str, *waves: dict[str, Thing]) -> Stack:
        tags = {"alpha.eksctl.io/cluster-name": cluster.name, "alpha.eksctl.io/nodegroup-name": name}
        return self.stack(f"eksctl-{cluster.name}-nodegroup-{name}", *waves, tags=tags)

    def eksctl_nodegroup(self, cluster: Cluster, name: str) -> Nodegroup:
        prefix = f"eksctl-{cluster.name}-nodegroup-{name}"
        group = self.group(cluster.network, f"{prefix}-SG-4GH", owned(cluster.name))
        scaling, role = self.a.add("asg", f"{prefix}-NodeGroup-5IJ"), self.role(f"{prefix}-NodeInstanceRole-6KL")
        node = self.instance(
            cluster.network.subnets[0],
            [group],
            owned(cluster.name) | {"aws:autoscaling:groupName": scaling.id},
            scaling,
        )
        profile, _ = self.profile(f"{prefix}-NodeInstanceProfile-7MN", role, [node])
        waves = [{"NodeGroup": scaling}, {"SG": group, "NodeInstanceProfile": profile}, {"NodeInstanceRole": role}]
        return Nodegroup(self._nodegroup_stack(cluster, name, *waves), node, group, role)

    def managed_nodegroup(
        self, cluster: Cluster, name: str, groups: list[Thing], ssh: bool = False
    ) -> tuple[Thing, Thing]:
        """The nodegroup and its node. With `ssh`, EKS adds its remote access group to `groups`."""
        nodegroup = self.a.add("nodegroup", f"{cluster.name}/{name}", nodegroupName=name, clusterName=cluster.name)
        nodegroup.update(
            nodegroupArn=self.a.arn("eks", f"nodegroup/{cluster.name}/{name}/1a2b"), status="ACTIVE", resources={}
        )
        nodegroup.update(
            subnets=[s.id for s in cluster.network.subnets], health={"issues": []}, createdAt=self.clock.now() - 86400
        )
        nodegroup.parent = cluster.thing
        if ssh:
            description = "Security group for all nodes in the nodeGroup to allow SSH access"
            groups.append(self.group(cluster.network, "eks-remoteAccess-1a2b", {"eks": name}, description))
            groups[-1].parent, nodegroup["resources"]["remoteAccessSecurityGroup"] = nodegroup, groups[-1].id
        tags = owned(cluster.name) | {
            "eks:cluster-name": cluster.name,
            "aws:eks:cluster-name": cluster.name,
            "eks:nodegroup-name": name,
        }
        return nodegroup, self.instance(cluster.network.subnets[0], groups, tags, nodegroup)

    def eksctl_managed_nodegroup(self, cluster: Cluster, name: str) -> Nodegroup:
        groups = [cluster.group]
        nodegroup, node = self.managed_nodegroup(cluster, name, groups, ssh=True)
        role = self.role(f"eksctl-{cluster.name}-nodegroup-{name}-NodeInstanceRole-6KL")
        stack = self._nodegroup_stack(cluster, name, {"ManagedNodeGroup": nodegroup}, {"NodeInstanceRole": role})
        return Nodegroup(stack, node, groups[-1], role)

    def karpenter_node(self, cluster: Cluster) -> Thing:
        tags = owned(cluster.name) | {"eks:eks-cluster-name": cluster.name, "karpenter.sh/nodepool": "default"}
        return self.instance(
            cluster.network.subnets[0], [cluster.group], tags | {"karpenter.sh/nodeclaim": "default-x7k2p"}
        )

    def _balancer_interfaces(
        self, balancer: Thing, net: Network, groups: list[Thing], name: str, kind: str = "interface"
    ) -> None:
        for subnet in net.subnets:
            fields = {"InterfaceType": kind, "Association": {"PublicIp": "198.51.100.7", "IpOwnerId": "amazon-elb"}}
            self.service_interface(subnet, groups, f"ELB {name}", "amazon-elb", **fields).parent = balancer

    def classic_balancer(self, net: Network, cluster: str, targets: list[Thing] | None = None) -> Balancer:
        """What a Service of type LoadBalancer gets from the cloud provider."""
        name = f"a{self.a.random.getrandbits(124):031x}"
        group = self.group(
            net, f"k8s-elb-{name}", owned(cluster), f"Security group for Kubernetes ELB {name} (web/front)"
        )
        balancer = self.a.add(
            "classic", name, owned(cluster) | {"kubernetes.io/service-name": "web/front"}, LoadBalancerName=name
        )
        balancer.update(
            VPCId=net.vpc.id, Subnets=[s.id for s in net.subnets], SecurityGroups=[group.id], targets=targets or []
        )
        balancer.update(Instances=[{"InstanceId": t.id} for t in targets or []], CreatedTime=self.clock.now() - 600)
        self._balancer_interfaces(balancer, net, [group], name)
        return Balancer(balancer, [group], [])

    def controller_balancer(
        self, net: Network, cluster: str, kind: str = "application", targets: list[Thing] | None = None
    ) -> Balancer:
        """What an Ingress or a Service gets from the AWS Load Balancer Controller."""
        suffix, prefix = f"{self.a.random.getrandbits(40):010x}", "ingress" if kind == "application" else "service"
        name, tags = (
            f"k8s-web-front-{suffix}",
            {"elbv2.k8s.aws/cluster": cluster, f"{prefix}.k8s.aws/stack": "web/front"},
        )
        managed = tags | {f"{prefix}.k8s.aws/resource": "ManagedLBSecurityGroup"}
        backend = {"elbv2.k8s.aws/cluster": cluster, "elbv2.k8s.aws/resource": "backend-sg"}
        groups = [
            self.group(net, name, managed, "[k8s] Managed SecurityGroup for LoadBalancer"),
            self.group(
                net, f"k8s-traffic-{cluster}-{suffix}", backend, "[k8s] Shared Backend SecurityGroup for LoadBalancer"
            ),
        ]
        path = f"{kind[:3]}/{name}/{suffix}"
        arn, target_arn = (
            self.a.arn("elasticloadbalancing", r) for r in (f"loadbalancer/{path}", f"targetgroup/{name}/{suffix}")
        )
        balancer = self.a.add(
            "balancer", arn, tags | {f"{prefix}.k8s.aws/resource": "LoadBalancer"}, LoadBalancerArn=arn
        )
        balancer.update(
            LoadBalancerName=name,
            VpcId=net.vpc.id,
            Type=kind,
            SecurityGroups=[g.id for g in groups],
            State={"Code": "active"},
        )
        balancer.update(AvailabilityZones=[{"SubnetId": s.id} for s in net.subnets], CreatedTime=self.clock.now() - 600)
        target_group = self.a.add(
            "target-group", target_arn, tags | {f"{prefix}.k8s.aws/resource": "web/front:80"}, TargetGroupArn=target_arn
        )
        target_group.update(TargetGroupName=name, VpcId=net.vpc.id, LoadBalancerArns=[arn], targets=targets or [])
        listener_arn = self.a.arn("elasticloadbalancing", f"listener/{path}/1")
        target_group.parent = self.a.add(
            "listener", listener_arn, ListenerArn=listener_arn, LoadBalancerArn=arn
        ).parent = balancer
        self._balancer_interfaces(
            balancer, net, groups, path, "interface" if kind == "application" else "network_load_balancer"
        )
        return Balancer(balancer, groups, [target_group])

    def endpoint(self, net: Network, service: str, group: Thing, tags: Tags | None = None) -> Thing:
        id = self.a.new_id("vpce")
        endpoint = self.a.add(
            "vpce", id, tags, VpcEndpointId=id, VpcId=net.vpc.id, VpcEndpointType="Interface", State="available"
        )
        endpoint.update(
            ServiceName=f"com.amazonaws.{self.a.region}.{service}", OwnerId=ACCOUNT, Groups=[{"GroupId": group.id}]
        )
        interfaces = [
            self.service_interface(
                subnet, [group], f"VPC Endpoint Interface {id}", "727180483921", InterfaceType="vpc_endpoint"
            )
            for subnet in net.subnets
        ]
        for interface in interfaces:
            interface.parent = endpoint
        endpoint.update(SubnetIds=[s.id for s in net.subnets], NetworkInterfaceIds=[i.id for i in interfaces])
        return endpoint

    def guardduty(self, net: Network) -> tuple[Thing, Thing]:
        group = self.group(net, f"GuardDutyManagedSecurityGroup-{net.vpc.id}", {"GuardDutyManaged": "true"})
        return self.endpoint(net, "guardduty-data", group, {"GuardDutyManaged": "true"}), group

    def database(self, net: Network, groups: list[Thing]) -> Thing:
        return self.service_interface(net.subnets[0], groups, "RDSNetworkInterface", "amazon-rds")

    def volume(self, cluster: str) -> Thing:
        id, tags = (
            self.a.new_id("vol"),
            owned(cluster) | {"ebs.csi.aws.com/cluster": "true", "kubernetes.io/created-for/pvc/name": "data"},
        )
        return self.a.add("vol", id, tags, VolumeId=id, State="available", Size=100, VolumeType="gp3")
