"""A throwaway stack with a leaked interface in it."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError

from .deletion import Deletion

KEEP_TAG = "eks-janitor/keep"
POLL_SECONDS = 10
TEMPLATE = Path(__file__).with_name("template.yaml")


class SmokeError(Exception):
    """The test could not be carried out, which says nothing about the janitor."""


class Sandbox:
    def __init__(self, session: Session, name: str, timeout_seconds: float) -> None:
        self.name = name
        self._timeout_seconds = timeout_seconds
        self._stacks = session.client("cloudformation")
        self._ec2 = session.client("ec2")
        self._events = session.client("events")
        self._interface_id: str | None = None
        self._stack_id = self._stacks.create_stack(
            StackName=name, TemplateBody=TEMPLATE.read_text(), Capabilities=["CAPABILITY_IAM"]
        )["StackId"]

    def plant_leak(self, *, kept: bool) -> None:
        """Makes what the VPC CNI leaves behind: a detached interface that names an instance EC2 does not know."""
        self._stacks.get_waiter("stack_create_complete").wait(
            StackName=self._stack_id, WaiterConfig={"Delay": POLL_SECONDS}
        )
        stack = self._stacks.describe_stacks(StackName=self._stack_id)["Stacks"][0]
        outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
        tags = {"Name": self.name} | ({KEEP_TAG: "true"} if kept else {})
        self._interface_id = self._ec2.create_network_interface(
            SubnetId=outputs["SubnetId"],
            Groups=[outputs["GroupId"]],
            Description=f"aws-K8S-i-0{secrets.token_hex(8)}",
            TagSpecifications=[
                {"ResourceType": "network-interface", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
            ],
        )["NetworkInterface"]["NetworkInterfaceId"]

    def leak_exists(self) -> bool:
        if self._interface_id is None:
            return False
        found = self._ec2.describe_network_interfaces(
            Filters=[{"Name": "network-interface-id", "Values": [self._interface_id]}]
        )
        return bool(found["NetworkInterfaces"])

    def release_leak(self) -> None:
        if self._interface_id is not None:
            self._ec2.delete_tags(Resources=[self._interface_id], Tags=[{"Key": KEEP_TAG}])

    def delete_stack(self) -> None:
        self._stacks.delete_stack(StackName=self._stack_id)

    def request_cleanup(self) -> None:
        detail = json.dumps({"stack": self._stack_id})
        reply = self._events.put_events(
            Entries=[{"Source": "eks-janitor", "DetailType": "Cleanup Requested", "Detail": detail}]
        )
        if reply["FailedEntryCount"]:
            raise SmokeError(f"EventBridge refused the request: {reply['Entries'][0].get('ErrorMessage')}")

    def watch(self, until: Callable[[Deletion], bool]) -> Deletion:
        """The deletion once `until` holds, or as it stands when the time is up."""
        deadline = time.monotonic() + self._timeout_seconds
        while True:
            pages = self._stacks.get_paginator("describe_stack_events").paginate(StackName=self._stack_id)
            deletion = Deletion([event for page in pages for event in page["StackEvents"]])
            if until(deletion) or time.monotonic() >= deadline:
                return deletion
            time.sleep(POLL_SECONDS)

    def clean_up(self) -> None:
        try:
            if self._interface_id is not None and self.leak_exists():
                self._ec2.delete_network_interface(NetworkInterfaceId=self._interface_id)
            status = self._stacks.describe_stacks(StackName=self._stack_id)["Stacks"][0]["StackStatus"]
            if status != "DELETE_COMPLETE":
                self.delete_stack()
                self._stacks.get_waiter("stack_delete_complete").wait(StackName=self._stack_id)
        except (BotoCoreError, ClientError) as error:
            raise SmokeError(
                f"could not clean up; delete the interface and stack named {self.name}: {error}"
            ) from error


@contextmanager
def sandbox(session: Session, name: str, timeout_seconds: float) -> Iterator[Sandbox]:
    made = Sandbox(session, name, timeout_seconds)
    try:
        yield made
    finally:
        made.clean_up()
