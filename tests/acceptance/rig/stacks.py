"""CloudFormation's deletion of a stack: waves of resources, each retried until its patience runs out."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass

from .account import Account, Thing
from .clock import Process
from .wire import AwsError, Json

BY = "cloudformation.amazonaws.com"
PATIENCE, RETRY_EVERY = 960, 20

# kind: (resource type, the actions that its delete handler needs; the last one does the deleting)
TYPES = {
    "sg": ("AWS::EC2::SecurityGroup", "ec2:DescribeSecurityGroups ec2:DeleteSecurityGroup"),
    "sgr": ("AWS::EC2::SecurityGroupIngress", "ec2:DescribeSecurityGroupRules ec2:RevokeSecurityGroupIngress"),
    "subnet": ("AWS::EC2::Subnet", "ec2:DescribeSubnets ec2:DeleteSubnet"),
    "vpc": ("AWS::EC2::VPC", "ec2:DescribeVpcs ec2:DeleteVpc"),
    "igw": ("AWS::EC2::InternetGateway", "ec2:DescribeInternetGateways ec2:DeleteInternetGateway"),
    "gateway-attachment": ("AWS::EC2::VPCGatewayAttachment", "ec2:DescribeInternetGateways ec2:DetachInternetGateway"),
    "vpce": ("AWS::EC2::VPCEndpoint", "ec2:DescribeVpcEndpoints ec2:DeleteVpcEndpoints"),
    "cluster": ("AWS::EKS::Cluster", "eks:DescribeCluster eks:DeleteCluster"),
    "nodegroup": ("AWS::EKS::Nodegroup", "eks:DescribeNodegroup eks:DeleteNodegroup"),
    "asg": ("AWS::AutoScaling::AutoScalingGroup", "autoscaling:DeleteAutoScalingGroup"),
    "profile": ("AWS::IAM::InstanceProfile", "iam:RemoveRoleFromInstanceProfile iam:DeleteInstanceProfile"),
    "role": (
        "AWS::IAM::Role",
        "iam:GetRole iam:ListRolePolicies iam:DeleteRolePolicy iam:DetachRolePolicy iam:DeleteRole",
    ),
    "database": ("AWS::RDS::DBInstance", "rds:DeleteDBInstance"),
    "bucket": ("AWS::S3::Bucket", "s3:DeleteBucket"),
    "cidr": ("AWS::EC2::VPCCidrBlock", "ec2:DescribeVpcs ec2:DisassociateVpcCidrBlock"),
    "other": ("", ""),  # Its type is in its `ResourceType` field.
    "stack": ("AWS::CloudFormation::Stack", "cloudformation:DescribeStacks cloudformation:DeleteStack"),
}

Authorize = Callable[[str, Thing], None]
"""Raises unless the caller's credentials, as CloudFormation forwards them, allow an action on a resource."""


@dataclass
class Resource:
    logical: str
    thing: Thing
    type: str
    changed: float
    status: str = "CREATE_COMPLETE"
    reason: str | None = None

    def summary(self) -> Json:
        return {
            "LogicalResourceId": self.logical,
            "PhysicalResourceId": self.thing.id,
            "ResourceType": self.type,
            "ResourceStatus": self.status,
            "ResourceStatusReason": self.reason,
            "LastUpdatedTimestamp": self.changed,
            "Timestamp": self.changed,
        }


class Stack(Thing):
    def __init__(self, account: Account, name: str, waves: list[dict[str, Thing]], tags: dict[str, str] | None) -> None:
        id = account.arn("cloudformation", f"stack/{name}/{uuid.UUID(int=account.random.getrandbits(128))}")
        created = account.clock.now() - 7 * 86400
        fields = {"StackId": id, "StackName": name, "StackStatus": "CREATE_COMPLETE", "CreationTime": created}
        super().__init__("stack", id, tags, fields | {"EnableTerminationProtection": False})
        self.account, self.token = account, ""
        self.events: list[Json] = []
        self.tokens: set[str] = set()
        self.failures = 0
        self.waves = [
            [Resource(name, t, TYPES[t.kind][0] or t["ResourceType"], created) for name, t in wave.items()]
            for wave in waves
        ]
        account.things.setdefault("stack", {})[id] = self
        for resource in self.resources:
            if isinstance(resource.thing, Stack):
                resource.thing["ParentId"] = id
                resource.thing.set_root(id)
            elif resource.thing.kind in ("sg", "subnet", "vpc", "igw", "cluster"):
                marks = {"stack-id": id, "stack-name": name, "logical-id": resource.logical}
                resource.thing.tags |= self.tags | {f"aws:cloudformation:{k}": v for k, v in marks.items()}

    @property
    def resources(self) -> list[Resource]:
        return [resource for wave in self.waves for resource in wave]

    def set_root(self, id: str) -> None:
        self["RootId"] = id
        for resource in self.resources:
            if isinstance(resource.thing, Stack):
                resource.thing.set_root(id)

    def _record(self, fields: Json, status: str, reason: str | None, kind: str, detail: Json) -> None:
        now = self.account.clock.now()
        event = {"StackId": self.id, "StackName": self["StackName"], "EventId": str(uuid.uuid4()), "Timestamp": now}
        event |= {"ResourceStatus": status, "ResourceStatusReason": reason, "ClientRequestToken": self.token or None}
        self.events.insert(0, fields | event)
        detail |= {"stack-id": self.id, "status-details": {"status": status, "status-reason": reason or ""}}
        detail["client-request-token"] = self.token or None
        self.account.emit("aws.cloudformation", f"CloudFormation {kind} Status Change", detail, [self.id])

    def set_status(self, status: str, reason: str | None = None) -> None:
        self.update(StackStatus=status, StackStatusReason=reason)
        fields = {
            "LogicalResourceId": self["StackName"],
            "PhysicalResourceId": self.id,
            "ResourceType": TYPES["stack"][0],
        }
        self._record(fields, status, reason, "Stack", {})

    def set_resource(self, resource: Resource, status: str, reason: str | None = None) -> None:
        resource.status, resource.reason, resource.changed = status, reason, self.account.clock.now()
        detail = {"logical-resource-id": resource.logical, "physical-resource-id": resource.thing.id}
        self._record(resource.summary(), status, reason, "Resource", detail | {"resource-type": resource.type})

    def delete(self, token: str = "", authorize: Authorize | None = None) -> None:
        if self["EnableTerminationProtection"]:
            message = f"Stack [{self['StackName']}] cannot be deleted while TerminationProtection is enabled"
            raise AwsError("ValidationError", message)
        if token and token in self.tokens:
            raise AwsError("TokenAlreadyExistsException", "A client request token already exists.")
        self.tokens.add(token)
        if self["StackStatus"] not in ("DELETE_IN_PROGRESS", "DELETE_COMPLETE"):
            self.token = token
            self.account.clock.start(self._delete(None if "RoleARN" in self else authorize))

    def _delete(self, authorize: Authorize | None) -> Process:
        self["DeletionTime"] = self.account.clock.now()
        self.set_status("DELETE_IN_PROGRESS", "User Initiated")
        for wave in self.waves:
            for resource in wave:
                if resource.thing.get("retained"):
                    self.set_resource(resource, "DELETE_SKIPPED")
                elif resource.status != "DELETE_COMPLETE":
                    self.account.clock.start(self.delete_resource(resource, authorize))
            while any(resource.status == "DELETE_IN_PROGRESS" for resource in wave):
                yield 2
            if self.get("stops_at_failure") and any(resource.status == "DELETE_FAILED" for resource in wave):
                break
        if failed := [r.logical for r in self.resources if r.status == "DELETE_FAILED"]:
            self.failures += 1
            self.set_status("DELETE_FAILED", f"The following resource(s) failed to delete: [{', '.join(failed)}]. ")
        else:
            self.gone = True  # It stays visible by id.
            self.set_status("DELETE_COMPLETE")

    def delete_resource(self, resource: Resource, authorize: Authorize | None = None) -> Process:
        thing, began = resource.thing, self.account.clock.now()
        self.set_resource(resource, "DELETE_IN_PROGRESS")
        yield 1
        try:
            for action in TYPES[thing.kind][1].split() if authorize and not thing.gone else []:
                authorize(action, thing)  # type: ignore[misc]
            if isinstance(thing, Stack):
                thing.delete(self.token and f"{self.token}-nested", authorize)
            while not isinstance(thing, Stack) and (error := self.account.try_delete(thing, BY)):
                if error.code != "DependencyViolation" or self.account.clock.now() - began > PATIENCE:
                    raise error
                yield RETRY_EVERY
            while not thing.gone:
                if thing.get("status") == "DELETE_FAILED":
                    raise AwsError(
                        "Internal", f"Nodegroup {thing['nodegroupName']} failed to stabilize: Internal Failure"
                    )
                if thing.get("StackStatus") == "DELETE_FAILED":
                    raise AwsError("Internal", f"Embedded stack {thing.id} was not successfully deleted")
                yield 5
        except AwsError as error:
            self.set_resource(resource, "DELETE_FAILED", self._reason(error))
        else:
            self.set_resource(resource, "DELETE_COMPLETE")

    def _reason(self, error: AwsError) -> str:
        request = uuid.uuid4()
        if error.code == "Internal":
            return error.message
        if self.get("old_wording"):
            return (
                f"{error.message} (Service: AmazonEC2; Status Code: 400; Error Code: {error.code}; Request ID: "
                f"{request})"
            )
        message = f"{error.message} (Status Code: {error.status}, Request ID: {request})"
        return (
            f'Resource handler returned message: "{message}" (RequestToken: {request}, HandlerErrorCode: '
            "InvalidRequest)"
        )
