"""The product as its template deploys it: rules, queues, topics, roles and functions, wired together."""

import json
import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from .clock import Clock, Process
from .matching import listed, matches
from .queues import Message, Queue
from .sandbox import Result, Sandbox
from .template import ACCOUNT, HOME, Template, TemplateError, text_of
from .wire import AwsError, Json, Value, iso

RECURSION_LIMIT = 16
MANAGED_POLICIES = {
    "AWSLambdaBasicExecutionRole": ["logs:*"],
    "AWSLambdaSQSQueueExecutionRole": ["logs:*", "sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"],
    "AWSXrayWriteOnlyAccess": ["xray:*"],
    "AWSXRayDaemonWriteAccess": ["xray:*"],
}


@dataclass
class Function:
    arn: str
    binary: Path
    properties: Json
    policy: list[Json]
    idle: list[Sandbox] = field(default_factory=list)
    running: int = 0

    @property
    def timeout(self) -> int:
        return int(self.properties.get("Timeout", 3))


class Deployment:
    """Every method expects `lock` to be held."""

    def __init__(self, template: Template, bin_dir: Path, clock: Clock, lock: threading.Lock, log: IO[bytes]) -> None:
        self.template, self.clock, self.lock, self.log = template, clock, lock, log
        self.sandboxes: dict[str, tuple[Function, Sandbox]] = {}
        self.faults: list[str] = []
        self.errors: list[Any] = []
        self.invocations, self.billed_s = 0, 0.0
        self.queues = {
            template.arn(logical): Queue(template.arn(logical), template.ref(logical), properties, clock)
            for logical, properties in template.of_type("AWS::SQS::Queue").items()
        }
        for queue in self.queues.values():
            queue.dead_letters = self.queues.get(queue.properties.get("RedrivePolicy", {}).get("deadLetterTargetArn"))
        self.functions = {
            template.arn(logical): Function(
                template.arn(logical), _binary(bin_dir, template.binaries[logical]), p, self._policy(p["Role"])
            )
            for logical, p in template.of_type("AWS::Lambda::Function").items()
        }
        self.mappings = list(template.of_type("AWS::Lambda::EventSourceMapping").values())
        for mapping in self.mappings:
            if self.queues[mapping["EventSourceArn"]].visibility < self._function(mapping["FunctionName"]).timeout:
                raise TemplateError("a queue's visibility timeout is less than its function's timeout")
        self.rules = [r for r in template.of_type("AWS::Events::Rule").values() if r.get("State") != "DISABLED"]
        for rule in self.rules:
            for target in rule.get("Targets", []):
                self._check_reachable(target["Arn"])
            if "ScheduleExpression" in rule:
                clock.start(self._schedule(rule["ScheduleExpression"], rule["Targets"]))
        for schedule in template.of_type("AWS::Scheduler::Schedule").values():
            clock.start(self._schedule(schedule["ScheduleExpression"], [schedule["Target"]]))

    def _function(self, name_or_arn: str) -> Function:
        return next(f for arn, f in self.functions.items() if arn.endswith(name_or_arn))

    def _policy(self, role_arn: str) -> list[Json]:
        template = self.template
        logical, role = next(r for r in template.of_type("AWS::IAM::Role").items() if template.arn(r[0]) == role_arn)
        documents = [policy["PolicyDocument"] for policy in role.get("Policies", [])]
        attached = set(role.get("ManagedPolicyArns", []))
        for kind in ("AWS::IAM::Policy", "AWS::IAM::ManagedPolicy"):
            for name, policy in template.of_type(kind).items():
                if template.name(logical) in policy.get("Roles", []) or template.arn(name) in attached:
                    attached.discard(template.arn(name))
                    documents.append(policy["PolicyDocument"])
        for name in (arn.rsplit("/", 1)[-1] for arn in attached):
            if name not in MANAGED_POLICIES:
                raise TemplateError(f"{name} is not modelled: spell out the actions that the function needs")
            documents.append({"Statement": {"Effect": "Allow", "Action": MANAGED_POLICIES[name], "Resource": "*"}})
        return [statement for document in documents for statement in listed(document["Statement"])]

    def _check_reachable(self, arn: str) -> None:
        if arn in self.functions:
            grants = [
                p for p in self.template.of_type("AWS::Lambda::Permission").values() if arn.endswith(p["FunctionName"])
            ]
        elif arn in self.queues:
            grants = [
                p
                for p in self.template.of_type("AWS::SQS::QueuePolicy").values()
                if self.queues[arn].url in p["Queues"]
            ]
        else:
            return
        if "events.amazonaws.com" not in json.dumps(grants):
            raise TemplateError(f"EventBridge has no permission to deliver to {arn}")

    def _schedule(self, expression: str, targets: list[Json]) -> Process:
        rate = re.fullmatch(r"rate\((\d+) (minute|hour|day)s?\)", expression)
        if not rate:
            raise TemplateError(f"only rate(...) schedules are modelled, not {expression}")
        while True:
            yield int(rate[1]) * {"minute": 60, "hour": 3600, "day": 86400}[rate[2]]
            event = {"version": "0", "id": "schedule", "source": "aws.events", "detail-type": "Scheduled Event"}
            event |= {"account": ACCOUNT, "region": HOME, "time": iso(self.clock.now()), "resources": [], "detail": {}}
            for target in targets:
                self._deliver(target, event)

    def publish(self, event: Json) -> None:
        for rule in self.rules:
            pattern = rule.get("EventPattern")
            if pattern and matches(json.loads(pattern) if isinstance(pattern, str) else pattern, event):
                for target in rule.get("Targets", []):
                    self._deliver(target, event)

    def _deliver(self, target: Json, event: Value) -> None:
        if "InputTransformer" in target or "InputPath" in target:
            raise TemplateError("InputTransformer and InputPath are not modelled")
        event = json.loads(target["Input"]) if "Input" in target else event
        if target["Arn"] in self.queues:
            self.queues[target["Arn"]].send({"MessageBody": json.dumps(event)} | target.get("SqsParameters", {}))
        elif target["Arn"] in self.functions:
            self._invoke_async(self.functions[target["Arn"]], event, [60, 120])

    def _invoke_async(self, function: Function, event: Value, retries: list[int]) -> None:
        def done(result: Result) -> None:
            if not result.ok and retries:
                self.clock.after(retries[0], lambda: self._invoke_async(function, event, retries[1:]))
            elif not result.ok:
                self.faults.append(f"an event failed three times: {result.payload}")

        if function.running >= int(function.properties.get("ReservedConcurrentExecutions", 8)):
            self.clock.after(0.05, lambda: self._invoke_async(function, event, retries))
        else:
            self._invoke(function, event, 0, done)

    def poll(self) -> None:
        for mapping in self.mappings:
            queue, function = self.queues[mapping["EventSourceArn"]], self._function(mapping["FunctionName"])
            most = min(int(mapping.get("ScalingConfig", {}).get("MaximumConcurrency", 5)), 8)
            while function.running < most and (batch := queue.receive(int(mapping.get("BatchSize", 10)))):
                self._consume(mapping, queue, function, batch)

    def _consume(self, mapping: Json, queue: Queue, function: Function, batch: list[Message]) -> None:
        def done(result: Result) -> None:
            failed = set()
            if "ReportBatchItemFailures" in mapping.get("FunctionResponseTypes", []) and isinstance(
                result.payload, dict
            ):
                failed = {item["itemIdentifier"] for item in result.payload.get("batchItemFailures") or []}
            if result.ok:
                queue.messages = [m for m in queue.messages if m not in batch or m.id in failed]

        hops = max(message.hops for message in batch)
        if hops >= RECURSION_LIMIT and function.properties.get("RecursiveLoop") != "Allow":
            self.faults.append("Lambda's recursive loop detection dropped a message")
            done(Result(True, None))
        else:
            self._invoke(function, {"Records": [queue.record(m) for m in batch]}, hops, done)

    def _invoke(self, function: Function, event: Value, hops: int, done: Callable[[Result], None]) -> None:
        self.clock.show_children()
        sandbox = function.idle.pop() if function.idle else self._start(function)
        sandbox.hops = hops + 1
        function.running += 1
        self.invocations += 1

        def run() -> None:
            began = time.monotonic()
            result = sandbox.invoke(function.arn, event, function.timeout)
            with self.lock:
                self.billed_s += time.monotonic() - began
                function.running -= 1
                if sandbox.process.poll() is None:
                    function.idle.append(sandbox)
                if not result.ok:
                    self.errors.append(result.payload)
                done(result)

        threading.Thread(target=run, daemon=True).start()

    def _start(self, function: Function) -> Sandbox:
        key, name = f"ASIAFUNCTION{len(self.sandboxes):08}", function.arn.rsplit(":", 1)[1]
        variables = function.properties.get("Environment", {}).get("Variables", {})
        env = {k: text_of(v) for k, v in variables.items()} | self.clock.environment()
        env |= aws_environment(self.template.endpoint, key, HOME) | {
            "PATH": os.environ["PATH"],
            "AWS_LAMBDA_FUNCTION_NAME": name,
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.properties.get("MemorySize", 128)),
            "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{name}",
            "AWS_LAMBDA_LOG_STREAM_NAME": key,
        }
        if log_format := function.properties.get("LoggingConfig", {}).get("LogFormat"):
            env["AWS_LAMBDA_LOG_FORMAT"] = log_format
        sandbox = Sandbox(function.binary, env, self.log, self.clock)
        self.sandboxes[key] = function, sandbox
        return sandbox

    def queue_at(self, url: str) -> Queue:
        for queue in self.queues.values():
            if queue.url == url:
                return queue
        raise AwsError("QueueDoesNotExist", "The specified queue does not exist.")

    @property
    def busy(self) -> bool:
        return any(function.running for function in self.functions.values())

    def close(self) -> None:
        for _, sandbox in self.sandboxes.values():
            sandbox.close()


def aws_environment(endpoint: str, key: str, region: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_SESSION_TOKEN": "local",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _binary(bin_dir: Path, name: str) -> Path:
    for path in (bin_dir / name / "bootstrap", bin_dir / name):
        if path.is_file():
            return path
    raise TemplateError(f"no binary '{name}' in {bin_dir}")
