"""The read-only API calls, answered from the account."""

import json
from collections import defaultdict
from functools import cached_property
from typing import Any

from .account import Account, Thing
from .matching import like
from .stacks import Stack
from .template import ACCOUNT
from .wire import AwsError, Call, Json, Value


class NotModelled(Exception):
    pass


# operation: (kind, reply field, id parameter, {filter: path})
EC2_LISTS = {
    "DescribeNetworkInterfaces": ("eni", "NetworkInterfaces", "NetworkInterfaceIds", {
        "network-interface-id": "NetworkInterfaceId", "vpc-id": "VpcId", "subnet-id": "SubnetId", "status": "Status",
        "group-id": "Groups.GroupId", "group-name": "Groups.GroupName", "description": "Description",
        "interface-type": "InterfaceType", "requester-managed": "RequesterManaged", "owner-id": "OwnerId",
        "attachment.instance-id": "Attachment.InstanceId", "attachment.status": "Attachment.Status",
        "association.public-ip": "Association.PublicIp"}),
    "DescribeSecurityGroups": ("sg", "SecurityGroups", "GroupIds", {
        "group-id": "GroupId", "group-name": "GroupName", "vpc-id": "VpcId", "description": "Description",
        "owner-id": "OwnerId", "ip-permission.group-id": "IpPermissions.UserIdGroupPairs.GroupId",
        "egress.ip-permission.group-id": "IpPermissionsEgress.UserIdGroupPairs.GroupId"}),
    "DescribeSecurityGroupRules": ("sgr", "SecurityGroupRules", "SecurityGroupRuleIds", {
        "group-id": "GroupId", "security-group-rule-id": "SecurityGroupRuleId"}),
    "DescribeInstances": ("i", "Reservations", "InstanceIds", {
        "instance-id": "InstanceId", "vpc-id": "VpcId", "subnet-id": "SubnetId", "instance-state-name": "State.Name",
        "instance.group-id": "SecurityGroups.GroupId", "iam-instance-profile.arn": "IamInstanceProfile.Arn",
        "network-interface.vpc-id": "VpcId"}),
    "DescribeSubnets": ("subnet", "Subnets", "SubnetIds", {"subnet-id": "SubnetId", "vpc-id": "VpcId"}),
    "DescribeVpcs": ("vpc", "Vpcs", "VpcIds", {
        "vpc-id": "VpcId", "cidr-block-association.association-id": "CidrBlockAssociationSet.AssociationId",
        "ipv6-cidr-block-association.association-id": "Ipv6CidrBlockAssociationSet.AssociationId"}),
    "DescribeInternetGateways": ("igw", "InternetGateways", "InternetGatewayIds", {
        "internet-gateway-id": "InternetGatewayId", "attachment.vpc-id": "Attachments.VpcId"}),
    "DescribeVpcEndpoints": ("vpce", "VpcEndpoints", "VpcEndpointIds", {
        "vpc-endpoint-id": "VpcEndpointId", "vpc-id": "VpcId", "service-name": "ServiceName",
        "vpc-endpoint-state": "State"}),
    "DescribeRouteTables": ("rtb", "RouteTables", "RouteTableIds", {
        "route-table-id": "RouteTableId", "vpc-id": "VpcId"}),
    "DescribeAddresses": ("eipalloc", "Addresses", "AllocationIds", {"public-ip": "PublicIp"}),
    "DescribeNatGateways": ("nat", "NatGateways", "NatGatewayIds", {
        "nat-gateway-id": "NatGatewayId", "vpc-id": "VpcId", "subnet-id": "SubnetId", "state": "State"}),
    "DescribeVolumes": ("vol", "Volumes", "VolumeIds", {"volume-id": "VolumeId", "status": "State"}),
}  # fmt: skip


def _at(node: Value, path: list[str]) -> list[str]:
    if isinstance(node, list):
        return [value for item in node for value in _at(item, path)]
    if not path:
        return [str(node).lower() if isinstance(node, bool) else str(node)]
    return _at(node[path[0]], path[1:]) if path[0] in node else []


def _health(node: Thing) -> str:
    return str(node.get("health", "healthy")) if node["State"]["Name"] == "running" else "unused"


def tag_list(thing: Thing) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in thing.tags.items()]


class Reads:
    def __init__(self, account: Account, page_size: int | None) -> None:
        self.a, self.page_size = account, page_size

    def answer(self, call: Call) -> Json:
        name, p = call.model.name, call.params
        if call.service == "ec2" and name in EC2_LISTS:
            return self._ec2(name, p)
        method = getattr(self, f"{call.service}_{name}", None)
        if method is None:
            raise NotModelled(call.action)
        return method(p)

    def _page(self, field: str, items: list[Any], p: Json, limit: int, asked: str, given: str | None = None) -> Json:
        """With a page size set, the first page is empty but carries a token, as AWS allows."""
        if self.page_size and asked not in p:
            return {field: [], given or asked: "0"}
        start = int(p.get(asked, 0))
        end = start + min(self.page_size or limit, int(p.get("MaxResults", limit)))
        return {field: items[start:end]} | ({given or asked: str(end)} if end < len(items) else {})

    @cached_property
    def _interfaces_by_instance(self) -> dict[str | None, list[Thing]]:
        found = defaultdict(list)
        for interface in self.a.all("eni"):
            found[interface.get("Attachment", {}).get("InstanceId")].append(interface)
        return found

    def _view(self, thing: Thing) -> Json:
        view = thing | {"Tags": tag_list(thing), "TagSet": tag_list(thing)}
        if thing.kind == "sg":
            rules = self.a.all("sgr", GroupId=thing.id)
            for field, egress in (("IpPermissions", False), ("IpPermissionsEgress", True)):
                by_port: dict[int, Json] = {}
                for rule in (r for r in rules if r["IsEgress"] == egress):
                    ports = {k: rule[k] for k in ("IpProtocol", "FromPort", "ToPort")}
                    entry = by_port.setdefault(rule["FromPort"], ports | {"UserIdGroupPairs": [], "IpRanges": []})
                    if "CidrIpv4" in rule:
                        entry["IpRanges"].append({"CidrIp": rule["CidrIpv4"]})
                    else:
                        entry["UserIdGroupPairs"].append(rule["ReferencedGroupInfo"])
                view[field] = list(by_port.values())
        if thing.kind == "igw":
            attached = self.a.all("gateway-attachment", InternetGatewayId=thing.id)
            view["Attachments"] = [{"VpcId": a["VpcId"], "State": "available"} for a in attached]
        if thing.kind == "i":
            view["NetworkInterfaces"] = self._interfaces_by_instance[thing.id]
        return view

    def _ec2(self, name: str, p: Json) -> Json:
        kind, field, id_parameter, paths = EC2_LISTS[name]
        ids, filters = p.get(id_parameter), p.get("Filters") or p.get("Filter", [])
        if ids and "MaxResults" in p:
            raise AwsError("InvalidParameterCombination", "The parameter MaxResults cannot be used with ids")
        if sum(len(f.get("Values", [])) for f in filters) > 200:
            raise AwsError(
                "FilterLimitExceeded", "The maximum number of filter values specified on a single call is 200"
            )
        things = [self.a.get(kind, id) for id in ids] if ids else self.a.all(kind)
        if not p.get("IncludeManagedResources"):
            things = [t for t in things if not t.get("Operator", {}).get("HiddenByDefault")]
        views = [(thing, self._view(thing)) for thing in things]
        for f in filters:
            key, patterns = f["Name"], f.get("Values")
            if not patterns:
                raise AwsError("InvalidParameterValue", f"The filter '{key}' has no values")
            if not (key in paths or key.startswith("tag:") or key == "tag-key"):
                raise AwsError("InvalidParameterValue", f"The filter '{key}' is invalid, or not modelled by the rig")

            def values(thing: Thing, view: Json, key: str = key) -> list[str]:
                if key in paths:
                    return _at(view, paths[key].split("."))
                return list(thing.tags) if key == "tag-key" else _at(thing.tags, [key[4:]])

            wild = [pattern for pattern in patterns if "*" in pattern or "?" in pattern]
            views = [v for v in views if any(x in patterns or any(like(w, x) for w in wild) for x in values(*v))]
        items = [{"OwnerId": ACCOUNT, "Instances": [view]} if kind == "i" else view for _, view in views]
        return {field: items} if ids else self._page(field, items, p, 1000, "NextToken")

    def ec2_DescribeInstanceAttribute(self, p: Json) -> Json:
        instance = self.a.get("i", p["InstanceId"])
        return {"InstanceId": instance.id, "DisableApiTermination": {"Value": bool(instance.get("protected"))}}

    def ec2_DescribeRegions(self, p: Json) -> Json:
        return {"Regions": [{"RegionName": region} for region in ("eu-west-1", "us-west-2")]}

    def stack(self, name: str) -> Stack:
        for stack in self.a.all("stack"):
            if isinstance(stack, Stack) and (stack.id == name or (stack["StackName"] == name and not stack.gone)):
                return stack
        raise AwsError("ValidationError", f"Stack with id {name} does not exist")

    def cloudformation_DescribeStacks(self, p: Json) -> Json:
        if "StackName" in p:
            return {"Stacks": [self._view(self.stack(p["StackName"]))]}
        return self._page("Stacks", [self._view(s) for s in self.a.all("stack") if not s.gone], p, 100, "NextToken")

    def cloudformation_ListStacks(self, p: Json) -> Json:
        stacks = [
            s for s in self.a.all("stack") if s["StackStatus"] in (p.get("StackStatusFilter") or [s["StackStatus"]])
        ]
        return self._page("StackSummaries", stacks, p, 100, "NextToken")

    def cloudformation_ListStackResources(self, p: Json) -> Json:
        summaries = [r.summary() for r in self.stack(p["StackName"]).resources]
        return self._page("StackResourceSummaries", summaries, p, 100, "NextToken")

    def cloudformation_DescribeStackResources(self, p: Json) -> Json:
        name = p.get("StackName")
        for stack in self.a.all("stack"):
            if isinstance(stack, Stack) and any(r.thing.id == p.get("PhysicalResourceId") for r in stack.resources):
                name = stack.id
        stack = self.stack(name or p["PhysicalResourceId"])
        return {"StackResources": [stack | r.summary() for r in stack.resources][:100]}

    def cloudformation_DescribeStackEvents(self, p: Json) -> Json:
        return self._page("StackEvents", self.stack(p["StackName"]).events, p, 100, "NextToken")

    def eks_DescribeCluster(self, p: Json) -> Json:
        cluster = self.a.get("cluster", p["name"])
        return {"cluster": cluster | {"tags": cluster.tags}}

    def eks_ListClusters(self, p: Json) -> Json:
        return self._page("clusters", [c.id for c in self.a.all("cluster")], p, 100, "nextToken")

    def eks_DescribeNodegroup(self, p: Json) -> Json:
        nodegroup = self.a.get("nodegroup", f"{p['clusterName']}/{p['nodegroupName']}")
        return {"nodegroup": nodegroup | {"tags": nodegroup.tags}}

    def eks_ListNodegroups(self, p: Json) -> Json:
        nodegroups = self.a.children("nodegroup", self.a.get("cluster", p["clusterName"]))
        return self._page("nodegroups", [n["nodegroupName"] for n in nodegroups], p, 100, "nextToken")

    def eks_ListFargateProfiles(self, p: Json) -> Json:
        return {"fargateProfileNames": [profile.id for profile in self.a.all("fargate")]}

    def _tags(self, ids: list[str], field: str) -> Json:
        if not 1 <= len(ids) <= 20:
            raise AwsError("ValidationError", "Between 1 and 20 resources can be described at a time")
        kinds = ["target-group" if ":targetgroup/" in id else "balancer" if ":" in id else "classic" for id in ids]
        return {
            "TagDescriptions": [
                {field: id, "Tags": tag_list(self.a.get(k, id))} for k, id in zip(kinds, ids, strict=True)
            ]
        }

    def elb_DescribeLoadBalancers(self, p: Json) -> Json:
        if names := p.get("LoadBalancerNames"):
            return {"LoadBalancerDescriptions": [self.a.get("classic", name) for name in names]}
        return self._page("LoadBalancerDescriptions", self.a.all("classic"), p, 400, "Marker", "NextMarker")

    def elb_DescribeTags(self, p: Json) -> Json:
        return self._tags(p.get("LoadBalancerNames", []), "LoadBalancerName")

    def elb_DescribeInstanceHealth(self, p: Json) -> Json:
        nodes = self.a.get("classic", p["LoadBalancerName"])["targets"]
        states = ["InService" if _health(node) == "healthy" else "OutOfService" for node in nodes]
        return {
            "InstanceStates": [{"InstanceId": n.id, "State": state} for n, state in zip(nodes, states, strict=True)]
        }

    def elbv2_DescribeLoadBalancers(self, p: Json) -> Json:
        by_name = {b["LoadBalancerName"]: b.id for b in self.a.all("balancer")}
        if ids := p.get("LoadBalancerArns") or [by_name.get(name, name) for name in p.get("Names", [])]:
            return {"LoadBalancers": [self.a.get("balancer", id) for id in ids]}
        return self._page("LoadBalancers", self.a.all("balancer"), p, 400, "Marker", "NextMarker")

    def elbv2_DescribeTags(self, p: Json) -> Json:
        return self._tags(p.get("ResourceArns", []), "ResourceArn")

    def elbv2_DescribeLoadBalancerAttributes(self, p: Json) -> Json:
        protected = bool(self.a.get("balancer", p["LoadBalancerArn"]).get("protected"))
        return {"Attributes": [{"Key": "deletion_protection.enabled", "Value": str(protected).lower()}]}

    def elbv2_DescribeListeners(self, p: Json) -> Json:
        return {"Listeners": self.a.children("listener", self.a.get("balancer", p["LoadBalancerArn"]))}

    def elbv2_DescribeTargetGroups(self, p: Json) -> Json:
        if arns := p.get("TargetGroupArns"):
            return {"TargetGroups": [self.a.get("target-group", arn) for arn in arns]}
        if arn := p.get("LoadBalancerArn"):
            return {"TargetGroups": self.a.children("target-group", self.a.get("balancer", arn))}
        return self._page("TargetGroups", self.a.all("target-group"), p, 400, "Marker", "NextMarker")

    def elbv2_DescribeTargetHealth(self, p: Json) -> Json:
        return {
            "TargetHealthDescriptions": [
                {"Target": {"Id": n.id}, "TargetHealth": {"State": _health(n)}}
                for n in self.a.get("target-group", p["TargetGroupArn"])["targets"]
            ]
        }

    def iam_ListOpenIDConnectProviders(self, p: Json) -> Json:
        return {"OpenIDConnectProviderList": [{"Arn": it.id} for it in self.a.all("oidc")]}

    def iam_GetOpenIDConnectProvider(self, p: Json) -> Json:
        return {"Tags": tag_list(self.a.get("oidc", p["OpenIDConnectProviderArn"]))}

    def iam_GetRole(self, p: Json) -> Json:
        return {"Role": self._view(self.a.get("role", p["RoleName"]))}

    def iam_ListRoleTags(self, p: Json) -> Json:
        return {"Tags": tag_list(self.a.get("role", p["RoleName"])), "IsTruncated": False}

    def iam_ListRolePolicies(self, p: Json) -> Json:
        self.a.get("role", p["RoleName"])
        return {"PolicyNames": [], "IsTruncated": False}

    def iam_ListAttachedRolePolicies(self, p: Json) -> Json:
        return {
            "AttachedPolicies": self.a.children("attached-policy", self.a.get("role", p["RoleName"])),
            "IsTruncated": False,
        }

    def iam_ListEntitiesForPolicy(self, p: Json) -> Json:
        roles = [attachment.parent for attachment in self.a.all("attached-policy", PolicyArn=p["PolicyArn"])]
        return {"PolicyRoles": roles, "PolicyUsers": [], "PolicyGroups": [], "IsTruncated": False}

    def _profile(self, name: str) -> Json:
        roles = [membership.parent for membership in self.a.all("membership", Profile=name)]
        return self._view(self.a.get("profile", name)) | {"Roles": roles}

    def iam_GetInstanceProfile(self, p: Json) -> Json:
        return {"InstanceProfile": self._profile(p["InstanceProfileName"])}

    def iam_ListInstanceProfilesForRole(self, p: Json) -> Json:
        memberships = self.a.children("membership", self.a.get("role", p["RoleName"]))
        return {"InstanceProfiles": [self._profile(m["Profile"]) for m in memberships], "IsTruncated": False}

    def sts_GetCallerIdentity(self, p: Json) -> Json:
        return {
            "Account": ACCOUNT,
            "UserId": "AROAEXAMPLE",
            "Arn": f"arn:aws:sts::{ACCOUNT}:assumed-role/caller/session",
        }

    def cloudtrail_LookupEvents(self, p: Json) -> Json:
        """CloudTrail's event history, which needs no trail. It lists no resources for EKS's calls."""
        events = [
            {"EventId": it["eventID"], "EventName": it["eventName"], "EventSource": it["eventSource"], "EventTime": at}
            | {"CloudTrailEvent": json.dumps(it), "Resources": []}
            for at, it in reversed(self.a.history)
            if p.get("StartTime", 0) <= at <= p.get("EndTime", at)
        ]
        for wanted in p.get("LookupAttributes", []):
            events = [it for it in events if it.get(wanted["AttributeKey"]) == wanted["AttributeValue"]]
        return self._page("Events", events, p, 50, "NextToken")

    def cloudtrail_DescribeTrails(self, p: Json) -> Json:
        trail = {"Name": "main", "TrailARN": self.a.arn("cloudtrail", "trail/main"), "IsMultiRegionTrail": True}
        return {"trailList": [trail] if self.a.has_trail else []}

    def cloudtrail_GetTrailStatus(self, p: Json) -> Json:
        return {"IsLogging": self.a.has_trail}
