"""Holds the code, the template and the manual's policies together. A Rust test keeps infra/contract.json true."""

import json
import re

import pytest
from cfnlint.data import AdditionalSpecs
from cfnlint.helpers import load_resource

from infra.derive import source
from infra.derive.source import Json
from infra.tests.evaluation import ACCOUNT, EVERYTHING_ON, Deployed
from infra.tests.policies import actions, changes, handler_needs, of_type, statements, uncovered

RESOURCES = Deployed(source.janitor(), EVERYTHING_ON).resources()
CONTRACT = json.loads((source.INFRA / "contract.json").read_text())
CALLS = {name: set(listed) for name, listed in CONTRACT["actions"].items()}
FUNCTIONS = ("Intake", "Sweeper")
RETRIABLE_TYPES = sorted(CONTRACT["retriableTypes"])
RETRIES = {"cloudformation:DeleteStack", "eks:DeleteNodegroup"}
# The intake finds stacks, and opens jobs.
OF_INTAKE = {
    *("cloudformation:DescribeStacks", "cloudformation:ListStacks", "cloudformation:ListStackResources"),
    *("dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:Query", "sqs:SendMessage"),
}

# Lambda and SNS make these calls with a function's role: to write its log, to poll its queue and to encrypt a notice.
MADE_BY_AWS = {
    *("logs:CreateLogStream", "logs:PutLogEvents"),
    *("sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"),
    *("kms:Decrypt", "kms:GenerateDataKey"),
}
# AWS asks for no right to this.
OPEN_TO_ALL = {"sts:GetCallerIdentity"}
# The engine asks for this only when it is given no regions, and a function always has its own.
FOR_ALL_REGIONS = {"ec2:DescribeRegions"}


def properties(logical: str) -> Json:
    found: Json = RESOURCES[logical]["Properties"]
    return found


def granted_to(function: str) -> set[str]:
    """For its own calls, and so without what only CloudFormation may use."""
    return actions(
        [properties(f"{function}Role")["Policies"], RESOURCES["SweepPolicy"] if function == "Sweeper" else []]
    )


def needed_to_delete(kind: str) -> set[str]:
    """AWS's handlers also declare a few actions that IAM does not have, and that cfn-lint refuses in a policy."""
    services = load_resource(AdditionalSpecs, "Policies.json")

    def exists(action: str) -> bool:
        service, name = action.lower().split(":")
        return service in services and (name in services[service]["Actions"] or name.endswith("*"))

    return set(filter(exists, handler_needs(kind, "delete")))


def called_by(function: str) -> set[str]:
    if function == "Sweeper":
        return (CALLS["reads"] | CALLS["changes"] | CALLS["ownServices"]) - FOR_ALL_REGIONS
    return OF_INTAKE


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_call_is_granted(function: str) -> None:
    assert uncovered(called_by(function), granted_to(function) | OPEN_TO_ALL) == set()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_grant_is_called(function: str) -> None:
    assert granted_to(function) - called_by(function) - MADE_BY_AWS == set()


def test_what_only_the_command_calls_changes_nothing() -> None:
    assert (
        changes(CALLS["signingIn"] | CALLS["inspecting"])
        - {"dynamodb:Query", "dynamodb:Scan", "logs:FilterLogEvents", "cloudtrail:LookupEvents"}
        == set()
    )


def documented_policies() -> list[Json]:
    page = (source.INFRA.parent / "docs/iam.md").read_text()
    return [json.loads(block.replace("ACCOUNT", ACCOUNT)) for block in re.findall(r"(?s)```json\n(.*?)```", page)]


def test_the_manuals_policies_have_every_call_and_no_other() -> None:
    reading, clearing = (
        {"Statement": [s for s in it["Statement"] if s["Effect"] == "Allow"]} for it in documented_policies()
    )
    assert actions(reading) == (CALLS["reads"] | CALLS["signingIn"]) - OPEN_TO_ALL
    assert actions(clearing) == CALLS["changes"] - RETRIES - {"ec2:TerminateInstances"}
    named = set(re.findall(r"`([a-z0-9]+:[A-Z]\w+)`", (source.INFRA.parent / "docs/iam.md").read_text()))
    assert (CALLS["inspecting"] | CALLS["changes"]) - actions(clearing) - named == set()


def test_the_guards_policy_is_no_wider_than_the_sweepers() -> None:
    def conditions(policies: object, effect: str, action: str) -> list[object]:
        matching = [it for it in statements(policies) if it["Effect"] == effect and "Action" in it]
        return [it.get("Condition") for it in matching if not uncovered({action}, actions({**it, "Effect": "Allow"}))]

    guards = documented_policies()[1]
    sweepers = [properties("SweeperRole")["Policies"], RESOURCES["SweepPolicy"]]
    for action in CALLS["changes"] - RETRIES - {"ec2:TerminateInstances"}:
        for effect in ("Allow", "Deny"):
            assert conditions(guards, effect, action) == conditions(sweepers, effect, action), action


@pytest.mark.parametrize("kind", RETRIABLE_TYPES)
def test_a_retry_has_the_rights_that_the_delete_handler_declares(kind: str) -> None:
    assert uncovered(needed_to_delete(kind), granted_to("Sweeper") | actions(RESOURCES["RetryPolicy"])) == set()


def test_a_retry_has_no_right_that_no_retriable_type_needs() -> None:
    needed = {action for kind in RETRIABLE_TYPES for action in needed_to_delete(kind)}
    assert changes(actions(RESOURCES["RetryPolicy"])) - needed == set()


def test_the_rules_send_the_events_that_the_intake_knows() -> None:
    """The end-to-end tests give the intake each of these samples."""
    samples = [json.loads(it.read_text()) for it in (source.INFRA.parent / "tests/events").glob("*.json")]
    patterns = [rule["EventPattern"] for rule in of_type("AWS::Events::Rule", source.forwarder()["Resources"]).values()]
    details = [(it["source"][0], it.get("detail", {})) for it in patterns]
    details = [(origin, branch) for origin, detail in details for branch in detail.get("$or", [detail])]

    calls = {(origin, name) for origin, detail in details for name in detail.get("eventName", [])}
    assert calls == {(it["source"], it["detail"]["eventName"]) for it in samples if "eventName" in it["detail"]}
    codes = {code for _, detail in details for code in detail.get("errorCode", []) if isinstance(code, str)}
    sampled = {it["detail"]["errorCode"] for it in samples if "errorCode" in it["detail"]}
    assert {it.removeprefix("Client.") for it in codes} == {it.removeprefix("Client.") for it in sampled}
    assert {kind for _, detail in details for kind in detail.get("resource-type", [])} == set(CONTRACT["triggerTypes"])
    assert {it["detail-type"][0] for it in patterns} <= {it["detail-type"] for it in samples}


def test_iam_lets_go_the_balancers_of_the_controllers_that_the_code_knows() -> None:
    deletions = [
        it for it in statements(RESOURCES) if "elasticloadbalancing:DeleteLoadBalancer" in it.get("Action", [])
    ]
    required = {key.removeprefix("aws:ResourceTag/") for it in deletions for key in it["Condition"]["Null"]}
    assert required == set(CONTRACT["controllerTags"])


def test_the_timeouts_fit_each_other() -> None:
    timeout, redelivery = properties("SweeperFunction")["Timeout"], properties("Queue")["VisibilityTimeout"]
    seconds = CONTRACT["seconds"]
    # A lease must outlast its function, and a job must not be given up while its message can still come back.
    assert seconds["windDown"] < timeout < seconds["lease"] < redelivery < seconds["abandonedAfter"]
    (hours,) = re.findall(r"rate\((\d+) hours?\)", properties("PatrolRule")["ScheduleExpression"])
    assert int(hours) * 3600 < seconds["patrolCovers"]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_gets_the_variables_that_it_reads(function: str) -> None:
    assert set(CONTRACT["variables"][function]) == properties(f"{function}Function")["Environment"]["Variables"].keys()


def test_alarms_and_the_dashboard_show_only_metrics_that_a_function_writes() -> None:
    alarms = of_type("AWS::CloudWatch::Alarm", RESOURCES).values()
    shown = {alarm["MetricName"] for alarm in alarms if alarm["Namespace"] == "EksJanitor"}
    widgets = json.loads(properties("Dashboard")["DashboardBody"])["widgets"]
    shown |= {line[1] for it in widgets for line in it["properties"].get("metrics", []) if line[0] == "EksJanitor"}
    assert shown - set(CONTRACT["metrics"]) == set()


def test_history_reads_the_log_that_the_hub_writes() -> None:
    assert f"LogGroupName: {CONTRACT['hubLogGroup']}\n" in (source.INFRA / "hub.yaml").read_text()


def test_with_no_pattern_iam_allows_the_retries_that_the_code_makes() -> None:
    deployed = Deployed(source.janitor(), {})
    resources = deployed.resources()
    (retries,) = [it for it in statements(resources) if it.get("Sid") == "RetryStacks"]
    assert retries["Resource"] == [f"arn:*:cloudformation:*:*:stack/{CONTRACT['retriedByDefault']}/*"]
    assert resources["SweeperFunction"]["Properties"]["Environment"]["Variables"]["JANITOR_STACK_NAME_PATTERN"] == ""
    assert deployed.outputs()["StackNamePattern"] == "*"


def test_the_mode_must_be_chosen() -> None:
    assert "Default" not in source.janitor()["Parameters"]["Mode"]
