"""Every AWS call of the product passes here: IAM, throttling and injected faults first, then the case's verdict on
it."""

import json
import re
import threading
import time
import uuid
from collections import Counter

from . import tables, wire
from .account import ENDPOINT_LINGER, Account, Thing
from .deployment import Deployment
from .matching import allows
from .reads import NotModelled, Reads
from .sandbox import Handler, Server
from .stacks import BY, Stack
from .story import Story
from .template import ACCOUNT, HOME
from .wire import AwsError, Call, Json, Reply, Value

PLUMBING = ("sqs", "sns", "events", "dynamodb")
EC2_ARNS = {
    "eni": "network-interface",
    "sg": "security-group",
    "i": "instance",
    "vpce": "vpc-endpoint",
    "igw": "internet-gateway",
}
# action: (bucket size, tokens a second), from the EC2 throttling guide
BUCKETS = {"ec2:DeleteNetworkInterface": (100, 5), "ec2:DeleteVpcEndpoints": (4, 0.3)}


class Gateway:
    def __init__(self, story: Story, lock: threading.Lock) -> None:
        self.story, self.a, self.lock = story, story.a, lock
        self.deployment: Deployment | None = None
        self.calls: Counter[str] = Counter()
        self.retries: Counter[Thing] = Counter()
        self.harm: list[str] = []
        self.denied: set[str] = set()
        self.unmodelled: set[str] = set()
        self.notices: list[str] = []
        self.first_notice_s = float("inf")
        self.outcomes: list[str] = []
        self.trace: list[str] = []
        self.throttled = self.writes = 0
        self._tokens: dict[str, tuple[float, float]] = {}
        gateway = self

        class Api(Handler):
            def serve(self) -> None:
                call = wire.parse(self.command, self.path, self.headers, self.body())
                time.sleep(story.latency_s)
                with lock:
                    reply = gateway.handle(call)
                self.reply(*reply)

            do_GET = do_POST = do_DELETE = do_PUT = serve

        self.server = Server(Api)
        self.endpoint = f"http://{self.server.address}"

    def note(self, line: str) -> None:
        self.trace.append(f"{self.a.clock.now() - self.a.clock.started:8.1f}  {line}")

    def handle(self, call: Call) -> Reply:
        self.a.clock.run_due()
        outcome = "ok"
        try:
            if fault := self.story.fault(call.action) or self.story.refuses(call):
                raise fault
            if call.service == "dynamodb":
                return self._dynamodb(call)
            return wire.success(call, self._plumbing(call) if call.service in PLUMBING else self._aws(call))
        except AwsError as error:
            outcome = str(error)
            return wire.failure(call, error)
        except Exception as error:
            outcome = f"the rig could not answer {call.action}: {error!r}"
            self.harm.append(outcome)
            return wire.failure(call, AwsError("ValidationError", outcome))
        finally:
            self.note(f"{call.action} {json.dumps(call.params, default=str)[:300]} -> {outcome}")
            self.story.after_call(call.action)

    def _arn(self, thing: Thing) -> str:
        if thing.kind == "classic":
            return self.a.arn("elasticloadbalancing", f"loadbalancer/{thing.id}")
        if thing.kind == "gateway-attachment":
            return self.a.arn("ec2", f"internet-gateway/{thing['InternetGatewayId']}")
        known = (
            thing.get("arn")
            or thing.get("nodegroupArn")
            or thing.get("Arn")
            or (thing.id.startswith("arn:") and thing.id)
        )
        return known or self.a.arn("ec2", f"{EC2_ARNS.get(thing.kind, thing.kind)}/{thing.id}")

    def permits(self, policy: list[Json], action: str, resource: Thing | str, region: str, via_stack: bool) -> bool:
        region = "us-east-1" if action.startswith("iam:") else region  # IAM is global.
        context: Json = {"aws:RequestedRegion": region, "aws:PrincipalAccount": ACCOUNT, "aws:ResourceAccount": ACCOUNT}
        context["aws:ViaAWSService"] = str(via_stack).lower()
        if via_stack:
            context |= {"aws:CalledVia": [BY], "aws:CalledViaFirst": BY, "aws:CalledViaLast": BY}
        if isinstance(resource, Thing):
            for prefix in ("aws", action.split(":")[0]):
                context |= {f"{prefix}:ResourceTag/{key}": value for key, value in resource.tags.items()}
            context["ec2:VpceServiceName"] = resource.get("ServiceName")
            resource = "*" if action.startswith("ec2:Describe") else self._arn(resource)
        return allows(policy, action, resource, context)

    def _authorize(self, call: Call, resource: Thing | str, action: str = "", via_stack: bool = False) -> None:
        if not self.deployment or call.key not in self.deployment.sandboxes:
            return  # An operator's own credentials.
        action = action or call.action
        if not self.permits(self.deployment.sandboxes[call.key][0].policy, action, resource, call.region, via_stack):
            resource = self._arn(resource) if isinstance(resource, Thing) else resource
            self.denied.add(f"{action}{' through CloudFormation' if via_stack else ''} on {resource}")
            code = "UnauthorizedOperation" if call.service == "ec2" else "AccessDenied"
            raise AwsError(code, f"not authorized to perform: {action} on resource: {resource}", 403)

    def _throttle(self, action: str) -> None:
        size, rate = BUCKETS.get(action, (100, 20) if ":Describe" in action else (50, 5))
        now = self.a.clock.now()
        tokens, then = self._tokens.get(action, (size, now))
        tokens = min(size, tokens + (now - then) * rate)
        self._tokens[action] = (tokens - 1 if tokens >= 1 else tokens, now)
        if tokens < 1:
            self.throttled += 1
            raise AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)

    def _aws(self, call: Call) -> Json:
        self.calls[call.action] += 1
        if call.service == "ec2":
            self._throttle(call.action)
        here = call.region == self.a.region or call.service in ("iam", "sts")
        reads = Reads(self.a if here else Account(self.a.clock, call.region), self.story.page_size)
        if not call.model.name.startswith(("Describe", "List", "Get", "Lookup")):
            result = self._write(call, reads)
            self.writes += 1
            if self.deployment and self.writes in self.story.crash_after_writes:
                self.note("the function is killed before it gets the reply")
                self.deployment.sandboxes[call.key][1].process.kill()
            return result
        if call.service != "sts":
            self._authorize(call, self._read_arn(call))
        try:
            return reads.answer(call)
        except NotModelled:
            self.unmodelled.add(call.action)
            return {}

    def _read_arn(self, call: Call) -> str:
        p = call.params
        for key, service, resource in (
            ("StackName", "cloudformation", "stack/{}/id"),
            ("nodegroupName", "eks", f"nodegroup/{p.get('clusterName')}/{{}}/id"),
            ("clusterName", "eks", "cluster/{}"),
            ("name", "eks", "cluster/{}"),
            ("RoleName", "iam", "role/{}"),
            ("InstanceProfileName", "iam", "instance-profile/{}"),
            ("PolicyArn", "iam", "{}"),
        ):
            if key in p:
                arn = self.a.arn(service, resource.format(p[key])).replace(self.a.region, call.region)
                return p[key] if p[key].startswith("arn:") else arn
        return "*"

    def _permit(self, call: Call, thing: Thing, checked: Thing | None = None) -> None:
        """An attempt counts as harm even where IAM or AWS would have refused it."""
        allowed = self.story.expect.allowed
        subject = thing if thing in allowed or thing.kind not in ("sgr", "listener") else thing.parent
        if not call.params.get("DryRun") and not (subject in allowed and allowed[subject]()):
            self.harm.append(f"{call.action} on {thing.id}{', too early' if subject in allowed else ''}")
        self._authorize(call, checked or thing)
        if call.params.get("DryRun"):
            raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412)

    def _remove(self, call: Call, thing: Thing, checked: Thing | None = None) -> Json:
        self._permit(call, thing, checked)
        self.a.delete(thing, self._caller(call))
        return {"Return": True}

    def _caller(self, call: Call) -> str:
        if self.deployment and call.key in self.deployment.sandboxes:
            return str(self.deployment.sandboxes[call.key][0].properties["Role"]).rsplit("/", 1)[1]
        return "operator"

    def _retry(self, call: Call, thing: Thing) -> None:
        status = thing.get("StackStatus", thing.get("status"))
        self.retries[thing] += status == "DELETE_FAILED"
        allowed = self.story.expect.retries.get(thing, 0)
        if not allowed or self.retries[thing] > allowed or not status.startswith("DELET"):
            self.harm.append(
                f"{call.action} on {thing.get('StackName', thing.id)} in {status}, retry {self.retries[thing]} "
                f"of {allowed}"
            )
        self._authorize(call, thing)

    def _write(self, call: Call, reads: Reads) -> Json:
        a, p = reads.a, call.params
        match call.service, call.model.name:
            case "ec2", "DeleteNetworkInterface":
                return self._remove(call, a.get("eni", p["NetworkInterfaceId"]))
            case "ec2", "DetachNetworkInterface":
                for interface in a.all("eni"):
                    if interface.get("Attachment", {}).get("AttachmentId") == p["AttachmentId"]:
                        self._permit(call, interface)
                        if instance_id := interface["Attachment"].get("InstanceId"):
                            self._authorize(call, a.get("i", instance_id))
                        if p.get("Force") or not interface.get("detachable"):
                            self.harm.append(f"{call.action} on {interface.id}: forced, or not one to detach")
                        a.detach(interface)
                        return {}
                raise AwsError("InvalidAttachmentID.NotFound", "The attachment does not exist")
            case "ec2", "DeleteSecurityGroup":
                return self._remove(call, a.get("sg", p["GroupId"]))
            case "ec2", "RevokeSecurityGroupIngress" | "RevokeSecurityGroupEgress":
                return self._revoke(call, a.get("sg", p["GroupId"]))
            case "ec2", "TerminateInstances":
                for id in p["InstanceIds"]:
                    self._remove(call, a.get("i", id))
                return {"TerminatingInstances": [{"InstanceId": id} for id in p["InstanceIds"]]}
            case "ec2", "DeleteVpcEndpoints":
                failed = []
                for id in p["VpcEndpointIds"]:
                    if a.all("vpce", VpcEndpointId=id):
                        self._remove(call, a.get("vpce", id))
                    else:
                        failed.append(
                            {"ResourceId": id, "Error": {"Code": "InvalidVpcEndpoint.NotFound", "Message": "Not found"}}
                        )
                return {"Unsuccessful": failed}
            case "ec2", "ModifyVpcEndpoint":
                endpoint = a.get("vpce", p["VpcEndpointId"])
                self._permit(call, endpoint)
                leaving = [e for e in a.children("eni", endpoint) if e["SubnetId"] in p["RemoveSubnetIds"]]
                endpoint["SubnetIds"] = [id for id in endpoint["SubnetIds"] if id not in p["RemoveSubnetIds"]]
                a.clock.after(ENDPOINT_LINGER, lambda: a.drop(*leaving))
                return {"Return": True}
            case "elb", "DeleteLoadBalancer":
                return next(
                    (self._remove(call, b) for b in a.all("classic", LoadBalancerName=p["LoadBalancerName"])), {}
                )
            case "elbv2", "DeleteLoadBalancer":
                return self._remove(call, a.get("balancer", p["LoadBalancerArn"]))
            case "elbv2", "DeleteTargetGroup":
                return self._remove(call, a.get("target-group", p["TargetGroupArn"]))
            case "iam", "DetachRolePolicy":
                attachment = a.get("attached-policy", f"{p['RoleName']} {p['PolicyArn']}")
                return self._remove(call, attachment, attachment.parent)
            case "iam", "RemoveRoleFromInstanceProfile":
                name = p["InstanceProfileName"]
                return self._remove(call, a.get("membership", f"{p['RoleName']} {name}"), a.get("profile", name))
            case "eks", "DeleteNodegroup":
                nodegroup = a.get("nodegroup", f"{p['clusterName']}/{p['nodegroupName']}")
                self._retry(call, nodegroup)
                a.delete(nodegroup, self._caller(call))
                return {"nodegroup": nodegroup}
            case "cloudformation", "DeleteStack":
                return self._delete_stack(call, reads.stack(p["StackName"]))
        self.harm.append(f"{call.action} is never allowed")
        raise AwsError("AccessDenied", f"{call.action} is never allowed", 403)

    def _revoke(self, call: Call, group: Thing) -> Json:
        if not call.params.get("SecurityGroupRuleIds"):
            self.harm.append(f"{call.action} by permission: revoke by rule id")
        rules = [self.a.get("sgr", id) for id in call.params.get("SecurityGroupRuleIds", [])]
        if any(r.parent is not group or r["IsEgress"] != call.action.endswith("Egress") for r in rules):
            raise AwsError("InvalidSecurityGroupRuleId.NotFound", "The rule is not in this group and direction")
        for rule in rules:
            self._remove(call, rule, group)
        return {"Return": True}

    def _delete_stack(self, call: Call, stack: Stack) -> Json:
        p = call.params
        if (
            p["StackName"] != stack.id
            or p.get("RetainResources")
            or p.get("RoleARN")
            or "FORCE" in p.get("DeletionMode", "")
        ):
            self.harm.append("cloudformation:DeleteStack must be plain: by stack id, with nothing retained or forced")
        if not p.get("ClientRequestToken", "").startswith("eks-janitor-"):
            self.harm.append("cloudformation:DeleteStack must carry a token that starts eks-janitor-")
        if not re.fullmatch(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,127}", p.get("ClientRequestToken", "none")):
            raise AwsError("ValidationError", "clientRequestToken failed to satisfy its pattern")
        self._retry(call, stack)
        stack.delete(
            p.get("ClientRequestToken", ""), lambda action, thing: self._authorize(call, thing, action, via_stack=True)
        )
        return {}

    def _dynamodb(self, call: Call) -> Reply:
        p = call.params
        actions = {
            "Put": "PutItem",
            "Update": "UpdateItem",
            "Delete": "DeleteItem",
            "ConditionCheck": "ConditionCheckItem",
            "Get": "GetItem",
        }
        uses = [
            (f"dynamodb:{actions[k]}", v["TableName"]) for item in p.get("TransactItems", []) for k, v in item.items()
        ]
        uses += [(call.action, name) for name in p.get("RequestItems", [])]
        if "TableName" in p:
            uses.append((call.action, p["TableName"] + (f"/index/{p['IndexName']}" if "IndexName" in p else "")))
        for action, name in uses:
            self._authorize(call, f"arn:aws:dynamodb:{call.region}:{ACCOUNT}:table/{name}", action)
        return tables.forward(call.model.name, p)

    def _plumbing(self, call: Call) -> Json:
        p, deployment = call.params, self.deployment
        if deployment is None or call.region != HOME:
            raise AwsError("NotFound", f"nothing is deployed in {call.region}", 404)
        if call.action == "sns:Publish":
            self._authorize(call, p["TopicArn"])
            if (
                not re.fullmatch(r"[ -~]{1,99}", p.get("Subject", "none"))
                or not 0 < len(p["Message"].encode()) <= 256 * 1024
            ):
                raise AwsError("InvalidParameter", "Invalid parameter: Subject or Message")
            self.notices.append(f"{p.get('Subject', '')}\n{p['Message']}")
            self.first_notice_s = min(self.first_notice_s, self.a.clock.now() - self.a.clock.started)
            return {"MessageId": str(uuid.uuid4())}
        if call.action == "events:PutEvents":
            self._authorize(call, f"arn:aws:events:{HOME}:{ACCOUNT}:event-bus/default")
            if sum(len(json.dumps(entry, ensure_ascii=False).encode()) for entry in p["Entries"]) > 256 * 1024:
                raise AwsError("ValidationException", "Total size of the entries in the request is over the limit.")
            for entry in p["Entries"]:
                if entry["DetailType"] == "Cleanup Finished":
                    self.outcomes.append(json.loads(entry["Detail"]).get("outcome"))
                self.a.emit(entry["Source"], entry["DetailType"], json.loads(entry["Detail"]))
            return {"FailedEntryCount": 0, "Entries": [{"EventId": str(uuid.uuid4())} for _ in p["Entries"]]}
        queue = deployment.queue_at(p["QueueUrl"])
        self._authorize(call, queue.arn, call.action.removesuffix("Batch"))
        hops = deployment.sandboxes[call.key][1].hops if call.key in deployment.sandboxes else 0

        def send(entry: Value) -> Json:
            message = queue.send(entry, hops)
            return {"Id": entry.get("Id"), "MessageId": message.id, "MD5OfMessageBody": message.md5}

        match call.model.name:
            case "SendMessage":
                return send(p)
            case "SendMessageBatch":
                return {"Successful": [send(entry) for entry in p["Entries"]], "Failed": []}
            case "ChangeMessageVisibility":
                queue.hide(queue.by_receipt(p["ReceiptHandle"]), p["VisibilityTimeout"])
            case "DeleteMessage":
                queue.messages.remove(queue.by_receipt(p["ReceiptHandle"]))
            case _:
                self.unmodelled.add(call.action)
        return {}
