"""One region of an AWS account: what exists, what blocks what, and how long each deletion takes."""

import random
import uuid
from collections.abc import Callable
from typing import Any

from .clock import Clock, Process
from .template import ACCOUNT
from .wire import AwsError, Json, Value, iso

# Seconds. AWS documents none of these; they are typical of public reports.
DETACH, TERMINATE, BALANCER_LINGER, ENDPOINT_LINGER = 4, 75, 70, 120
CLUSTER_DELETION, NODEGROUP_DRAIN, NODEGROUP_PATIENCE = 540, 120, 300

NOT_FOUND = {
    "eni": "InvalidNetworkInterfaceID.NotFound",
    "sg": "InvalidGroup.NotFound",
    "sgr": "InvalidSecurityGroupRuleId.NotFound",
    "subnet": "InvalidSubnetID.NotFound",
    "vpc": "InvalidVpcID.NotFound",
    "i": "InvalidInstanceID.NotFound",
    "vpce": "InvalidVpcEndpointId.NotFound",
    "balancer": "LoadBalancerNotFound",
    "classic": "LoadBalancerNotFound",
    "target-group": "TargetGroupNotFound",
    "cluster": "ResourceNotFoundException",
    "nodegroup": "ResourceNotFoundException",
}


class Thing(dict[str, Any]):
    """A resource. Its items are the fields of AWS's own Describe reply."""

    def __init__(self, kind: str, id: str, tags: dict[str, str] | None, fields: Json) -> None:
        super().__init__(fields)
        self.kind, self.id, self.tags = kind, id, dict(tags or {})
        self.gone = False
        self.parent: Thing | None = None
        self.refusal: Callable[[], AwsError | None] = lambda: None

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __bool__(self) -> bool:
        return True


class Account:
    def __init__(self, clock: Clock, region: str) -> None:
        self.clock, self.region = clock, region
        self.random = random.Random(1)
        self.things: dict[str, dict[str, Thing]] = {}
        self.has_trail = True
        self.history: list[tuple[float, Json]] = []
        self.on_event: Callable[[Json], None] = lambda event: None

    def new_id(self, prefix: str) -> str:
        return f"{prefix}-0{self.random.getrandbits(64):016x}"

    def arn(self, service: str, resource: str) -> str:
        return f"arn:aws:{service}:{'' if service == 'iam' else self.region}:{ACCOUNT}:{resource}"

    def add(self, kind: str, id: str, tags: dict[str, str] | None = None, /, **fields: Value) -> Thing:
        thing = self.things.setdefault(kind, {})[id] = Thing(kind, id, tags, fields)
        return thing

    def all(self, kind: str, /, **fields: Value) -> list[Thing]:
        return [t for t in self.things.get(kind, {}).values() if all(t.get(k) == v for k, v in fields.items())]

    def children(self, kind: str, parent: Thing) -> list[Thing]:
        return [thing for thing in self.all(kind) if thing.parent is parent]

    def get(self, kind: str, id: str) -> Thing:
        if id not in self.things.get(kind, {}):
            status = 404 if kind in ("cluster", "nodegroup", "role", "profile") else 400
            raise AwsError(NOT_FOUND.get(kind, "NoSuchEntity"), f"The {kind} '{id}' does not exist", status)
        return self.things[kind][id]

    def drop(self, *things: Thing) -> None:
        for thing in things:
            if not thing.gone:
                thing.gone = True
                del self.things[thing.kind][thing.id]

    def emit(self, source: str, detail_type: str, detail: Json, resources: list[str] | None = None) -> None:
        event = {"version": "0", "id": str(uuid.uuid4()), "detail-type": detail_type, "source": source}
        event |= {"account": ACCOUNT, "time": iso(self.clock.now()), "region": self.region}
        self.on_event(event | {"resources": resources or [], "detail": detail})

    def trail(self, service: str, name: str, by: str, request: Json, outcome: Json | AwsError) -> None:
        """`by` is a role name, or the service that made the call on someone's behalf."""
        identity = {"type": "AssumedRole", "accountId": ACCOUNT, "principalId": "AROAEXAMPLE:session"}
        identity["arn"] = f"arn:aws:sts::{ACCOUNT}:assumed-role/{by.split('.')[0]}/session"
        via_service = by.endswith(".amazonaws.com")
        detail: Json = {
            "eventVersion": "1.10",
            "userIdentity": identity | ({"invokedBy": by} if via_service else {}),
            "eventTime": iso(self.clock.now()),
            "eventSource": f"{service}.amazonaws.com",
            "eventName": name,
            "awsRegion": self.region,
            "sourceIPAddress": by if via_service else "192.0.2.1",
            "userAgent": by,
            "requestParameters": request,
            "responseElements": None if isinstance(outcome, AwsError) else outcome,
            "requestID": str(uuid.uuid4()),
            "eventID": str(uuid.uuid4()),
            "readOnly": False,
            "eventType": "AwsApiCall",
            "managementEvent": True,
            "recipientAccountId": ACCOUNT,
            "eventCategory": "Management",
        }
        if isinstance(outcome, AwsError):
            detail |= {
                "errorCode": ("Client." if service == "ec2" else "") + outcome.code,
                "errorMessage": outcome.message,
            }
        self.history.append((self.clock.now(), detail))
        if self.has_trail:
            self.emit(f"aws.{service}", "AWS API Call via CloudTrail", detail)

    def delete(self, thing: Thing, by: str) -> None:
        """The one API call that deletes `thing`. It raises as AWS would; slow deletions go on in the background."""
        if error := thing.refusal():
            raise error
        match thing.kind:
            case "sg":
                self._delete_unless_held(thing, by, "DeleteSecurityGroup", {"groupId": thing.id})
                self.drop(*self.all("sgr", GroupId=thing.id))
            case "subnet":
                self._delete_unless_held(thing, by, "DeleteSubnet", {"subnetId": thing.id})
            case "vpc":
                self._delete_unless_held(thing, by, "DeleteVpc", {"vpcId": thing.id})
                self.drop(*self.all("sg", VpcId=thing.id))
            case "gateway-attachment":
                request = {"internetGatewayId": thing["InternetGatewayId"], "vpcId": thing["VpcId"]}
                self._delete_unless_held(thing, by, "DetachInternetGateway", request)
            case "igw":
                self._delete_unless_held(thing, by, "DeleteInternetGateway", {"internetGatewayId": thing.id})
            case "eni" if thing["Status"] != "available":
                raise AwsError("InvalidParameterValue", f"Network interface '{thing.id}' is currently in use.")
            case "i":
                self.clock.start(self._terminate(thing))
            case "classic" | "balancer":
                self._delete_balancer(thing)
            case "target-group" if thing["LoadBalancerArns"]:
                raise AwsError(
                    "ResourceInUse", f"Target group '{thing.id}' is currently in use by a listener or a rule"
                )
            case "vpce":
                thing["State"] = "deleting"
                self.clock.after(ENDPOINT_LINGER, lambda: self.drop(thing, *self.children("eni", thing)))
            case "cluster":
                self._delete_cluster(thing, by)
            case "nodegroup":
                self._delete_nodegroup(thing, by)
            case "asg":
                self.clock.start(self._drain(thing))
            case "role" if self.children("membership", thing):
                raise AwsError(
                    "DeleteConflict", "Cannot delete entity, must remove roles from instance profile first.", 409
                )
            case "role" if self.children("attached-policy", thing):
                raise AwsError("DeleteConflict", "Cannot delete entity, must detach all policies first.", 409)
            case "profile":
                self.drop(thing, *self.all("membership", Profile=thing.id))
            case "bucket":
                raise AwsError("BucketNotEmpty", "The bucket you tried to delete is not empty", 409)
            case _:
                self.drop(thing)

    def _held(self, thing: Thing) -> str | None:
        id, interfaces = thing.id, self.all("eni")
        match thing.kind:
            case "sg":
                rules = list(self.all("sgr", ReferencedGroupInfo={"GroupId": id, "UserId": ACCOUNT}))
                members = any(g["GroupId"] == id for eni in interfaces for g in eni["Groups"])
                if members or any(rule["GroupId"] != id for rule in rules):
                    return f"resource {id} has a dependent object"
            case "subnet" if self.all("eni", SubnetId=id):
                return f"The subnet '{id}' has dependencies and cannot be deleted."
            case "vpc":
                kinds = ("subnet", "sg", "gateway-attachment", "vpce", "rtb")
                inside = [t for k in kinds for t in self.all(k, VpcId=id)]
                if any(t.get("GroupName") != "default" for t in inside):
                    return f"The vpc '{id}' has dependencies and cannot be deleted."
            case "gateway-attachment" if any("Association" in e for e in self.all("eni", VpcId=thing["VpcId"])):
                return (
                    f"Network {thing['VpcId']} has some mapped public address(es). "
                    "Please unmap those public address(es) before detaching the gateway."
                )
            case "igw" if self.all("gateway-attachment", InternetGatewayId=id):
                return f"The internetGateway '{id}' has dependencies and cannot be deleted."
        return None

    def _delete_unless_held(self, thing: Thing, by: str, name: str, request: Json) -> None:
        if reason := self._held(thing):
            error = AwsError("DependencyViolation", reason)
            self.trail("ec2", name, by, request, error)
            raise error
        self.trail("ec2", name, by, request, {"_return": True})
        self.drop(thing)

    def detach(self, interface: Thing) -> None:
        attachment = interface["Attachment"]
        if attachment["DeviceIndex"] == 0:
            raise AwsError("OperationNotPermitted", "The network interface at device index 0 cannot be detached.")
        if "InstanceId" not in attachment:
            raise AwsError("AuthFailure", "You do not have permission to access the specified resource.")
        attachment["Status"] = "detaching"
        self.clock.after(DETACH, lambda: self.release(interface))

    def release(self, interface: Thing) -> None:
        interface.pop("Attachment", None)
        interface["Status"] = "available"

    def _terminate(self, instance: Thing) -> Process:
        if instance["State"]["Name"] in ("shutting-down", "terminated"):
            return
        instance["State"] = {"Name": "shutting-down", "Code": 32}
        yield instance.get("shutdown_s", TERMINATE)
        instance["State"] = {"Name": "terminated", "Code": 48}
        for field in ("VpcId", "SubnetId", "SecurityGroups", "IamInstanceProfile"):
            instance.pop(field, None)
        instance.gone = True  # It stays visible to DescribeInstances.
        for interface in self.all("eni"):
            attachment = interface.get("Attachment", {})
            if attachment.get("InstanceId") == instance.id:
                self.drop(interface) if attachment["DeleteOnTermination"] else self.release(interface)

    def _drain(self, group: Thing) -> Process:
        for instance in self.children("i", group):
            self.delete(instance, "autoscaling.amazonaws.com")
        yield TERMINATE + 5
        self.drop(group)

    def _delete_balancer(self, balancer: Thing) -> None:
        if balancer.get("protected"):
            message = f"Load balancer '{balancer.id}' cannot be deleted because deletion protection is enabled"
            raise AwsError("OperationNotPermitted", message)
        self.drop(balancer, *self.children("listener", balancer))
        for group in self.children("target-group", balancer):
            self.clock.after(10, group["LoadBalancerArns"].clear)
        self.clock.after(balancer.get("linger_s", BALANCER_LINGER), lambda: self.drop(*self.children("eni", balancer)))

    def _delete_cluster(self, cluster: Thing, by: str) -> None:
        error = None
        if self.children("nodegroup", cluster):
            error = AwsError("ResourceInUseException", "Cluster has nodegroups attached", 409)
        elif cluster["status"] == "UPDATING":
            message = f"Cannot delete because cluster {cluster.id} currently has an update in progress"
            error = AwsError("ResourceInUseException", message, 409)
        elif cluster["status"] != "DELETING":
            cluster["status"] = "DELETING"
            self.clock.after(cluster.get("deletion_s", CLUSTER_DELETION), lambda: self._end_cluster(cluster))
        self.trail("eks", "DeleteCluster", by, {"name": cluster.id}, error or {"cluster": dict(cluster)})
        if error:
            raise error

    def _end_cluster(self, cluster: Thing) -> None:
        """EKS tries its own security group once, before any caller can, and abandons it if anything holds it."""
        interfaces = self.children("eni", cluster)
        self.drop(cluster)
        self.clock.after(cluster.get("linger_s", 0), lambda: self.drop(*interfaces))
        self.clock.after(0, lambda: [self.try_delete(g, "eks.amazonaws.com") for g in self.children("sg", cluster)])

    def try_delete(self, thing: Thing, by: str) -> AwsError | None:
        try:
            if not thing.gone:
                self.delete(thing, by)
        except AwsError as error:
            return error
        return None

    def _delete_nodegroup(self, nodegroup: Thing, by: str) -> None:
        if nodegroup["status"] != "DELETING":
            nodegroup["status"], nodegroup["health"] = "DELETING", {"issues": []}
            self.clock.start(self._end_nodegroup(nodegroup))
        request = {"name": nodegroup["clusterName"], "nodegroupName": nodegroup["nodegroupName"]}
        self.trail("eks", "DeleteNodegroup", by, request, {"nodegroup": dict(nodegroup)})

    def _end_nodegroup(self, nodegroup: Thing) -> Process:
        if nodes := [node for node in self.children("i", nodegroup) if not node.gone]:
            yield NODEGROUP_DRAIN
            for node in nodes:
                self.delete(node, "autoscaling.amazonaws.com")
            yield TERMINATE
        for group in self.children("sg", nodegroup):
            for _ in range(NODEGROUP_PATIENCE // 20):
                yield 20
                if not self.try_delete(group, "eks-nodegroup.amazonaws.com"):
                    break
            else:
                issue = {"code": "Ec2SecurityGroupDeletionFailure", "resourceIds": [group.id]}
                issue["message"] = "DependencyViolation - resource has a dependent object"
                nodegroup["status"], nodegroup["health"] = "DELETE_FAILED", {"issues": [issue]}
                return
        self.drop(nodegroup)
