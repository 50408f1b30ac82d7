"""The smoke test against moto. moto never fails a deletion, so stack events are scripted where one must fail."""

import json
import re
from typing import Any

import pytest
from boto3 import Session

from infra.smoke import scenarios
from infra.smoke.__main__ import main
from infra.smoke.sandbox import KEEP_TAG, sandbox

STACK = "AWS::CloudFormation::Stack"


def deploy_janitor(aws: Session, mode: str = "fix", pattern: str = "*") -> None:
    template = {
        "Resources": {"Queue": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "jobs"}}},
        "Outputs": {"Mode": {"Value": mode}, "StackNamePattern": {"Value": pattern}},
    }
    aws.client("cloudformation").create_stack(StackName="eks-janitor", TemplateBody=json.dumps(template))


def interfaces(aws: Session) -> list[Any]:
    return aws.client("ec2").describe_network_interfaces()["NetworkInterfaces"]


def live_stacks(aws: Session) -> list[str]:
    summaries = aws.client("cloudformation").list_stacks()["StackSummaries"]
    return [stack["StackName"] for stack in summaries if stack["StackStatus"] != "DELETE_COMPLETE"]


def remove_interfaces_on_delete(aws: Session) -> None:
    def remove(**_: object) -> None:
        for interface in interfaces(aws):
            aws.client("ec2").delete_network_interface(NetworkInterfaceId=interface["NetworkInterfaceId"])

    aws.events.register("before-call.cloudformation.DeleteStack", remove)


def event(kind: str, status: str, token: str = "", reason: str = "") -> dict[str, str]:
    return {
        "StackId": "stack",
        "PhysicalResourceId": "stack" if kind == STACK else "resource",
        "LogicalResourceId": kind.rsplit(":", 1)[-1],
        "ResourceType": kind,
        "ResourceStatus": status,
        "ResourceStatusReason": reason,
        "ClientRequestToken": token,
    }


def fail_until_request(aws: Session, then: list[dict[str, str]]) -> list[dict[str, Any]]:
    """Shows a failed stack, and `then` once a request is sent. Returns the requests, with the leak's tags by then."""
    requests: list[dict[str, Any]] = []

    def note(params: dict[str, Any], **_: object) -> None:
        requests.append(params["Entries"][0] | {"tags": [tag["Key"] for tag in interfaces(aws)[0]["TagSet"]]})

    def script(parsed: dict[str, Any], **_: object) -> None:
        parsed["StackEvents"] = [*(then if requests else []), event(STACK, "DELETE_FAILED")]

    aws.events.register("provide-client-params.eventbridge.PutEvents", note)
    aws.events.register("after-call.cloudformation.DescribeStackEvents", script)
    return requests


def test_the_leak_looks_like_the_cnis(aws: Session) -> None:
    with sandbox(aws, "smoke", 0) as made:
        made.plant_leak(kept=True)
        (leak,) = interfaces(aws)
    assert re.fullmatch("aws-K8S-i-[0-9a-f]{17}", leak["Description"])
    assert KEEP_TAG in [tag["Key"] for tag in leak["TagSet"]]


def test_it_cleans_up_when_interrupted(aws: Session) -> None:
    def interrupted() -> None:
        with sandbox(aws, "smoke", 0) as made:
            made.plant_leak(kept=True)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (interfaces(aws), live_stacks(aws)) == ([], [])


def test_both_scenarios_fail_with_no_janitor_at_work(aws: Session, capsys: pytest.CaptureFixture[str]) -> None:
    deploy_janitor(aws, pattern="ci-*,eksctl-*")
    assert main(["--timeout", "0"]) == 1
    assert re.findall(r"(\w+): FAIL", capsys.readouterr().out) == ["early", "retry"]
    assert (interfaces(aws), live_stacks(aws)) == ([], ["eks-janitor"])


def test_early_passes_when_the_leak_goes_in_time(aws: Session) -> None:
    remove_interfaces_on_delete(aws)
    with sandbox(aws, "smoke", 0) as made:
        assert scenarios.early(made).passed


def test_early_fails_when_the_stack_does(aws: Session) -> None:
    fail_until_request(aws, [])
    with sandbox(aws, "smoke", 0) as made:
        verdict = scenarios.early(made)
    assert not verdict.passed
    assert "the stack failed" in verdict.detail


def test_retry_fails_when_a_kept_leak_is_removed(aws: Session) -> None:
    remove_interfaces_on_delete(aws)
    with sandbox(aws, "smoke", 0) as made:
        assert scenarios.retry(made) == (False, "the interface was removed in spite of its keep tag")


@pytest.mark.parametrize(
    ("token", "status", "passed", "detail"),
    [
        ("eks-janitor-1", "DELETE_COMPLETE", True, "aws:CalledVia holds for AWS::EC2::Subnet"),
        ("eks-janitor-1", "DELETE_FAILED", False, "Subnet: not authorized"),
        ("Console-DeleteStack-1", "DELETE_COMPLETE", False, "no retry by the janitor"),
    ],
)
def test_retry_judges_the_janitors_attempt(aws: Session, token: str, status: str, passed: bool, detail: str) -> None:
    attempt = [event(STACK, status, token), event("AWS::EC2::Subnet", status, token, "not authorized")]
    requests = fail_until_request(aws, attempt)
    with sandbox(aws, "smoke", 0) as made:
        verdict = scenarios.retry(made)
    assert verdict.passed == passed
    assert detail in verdict.detail
    (request,) = requests
    assert (request["Source"], request["DetailType"]) == ("eks-janitor", "Cleanup Requested")
    assert ":stack/smoke/" in json.loads(request["Detail"])["stack"]
    assert request["tags"] == ["Name"]


@pytest.mark.parametrize(
    ("mode", "pattern", "arguments", "cause"),
    [
        ("report", "*", [], "needs Mode=fix"),
        ("fix", "ci-*", [], "outside StackNamePattern=ci-*"),
        ("fix", "*", ["--in-region", "us-west-2"], "does not cover us-west-2"),
        ("fix", "*", ["--deployment", "other"], "other does not exist"),
    ],
)
def test_a_hopeless_run_is_refused(
    aws: Session, capsys: pytest.CaptureFixture[str], mode: str, pattern: str, arguments: list[str], cause: str
) -> None:
    deploy_janitor(aws, mode, pattern)
    assert main(arguments) == 2
    assert cause in capsys.readouterr().err
    assert len(aws.client("cloudformation").list_stacks()["StackSummaries"]) == 1
