"""Holds the Rust and the template together. Each side is read from its source, and no list is copied here."""

import json
import re
from datetime import timedelta

import pytest
from cfnlint.data import AdditionalSpecs
from cfnlint.helpers import load_resource

from infra.derive import source
from infra.derive.source import Json
from infra.tests import rust
from infra.tests.evaluation import EVERYTHING_ON, Deployed
from infra.tests.policies import actions, changes, handler_needs, of_type, statements, uncovered

RESOURCES = Deployed(source.janitor(), EVERYTHING_ON).resources()
CORE = rust.code("shared/core/src")
# Only the command looks at a deployment, and with its user's own rights.
ADAPTERS = rust.code("shared/aws/src", without="deployment")
FUNCTIONS = ("Intake", "Sweeper")
RETRIABLE_TYPES = sorted(rust.resource_types("OF_EKSCTL", CORE))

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
        return rust.actions_reached(rust.code("functions/sweeper/src") + CORE, ADAPTERS) - FOR_ALL_REGIONS
    # The intake is handed these three ports and no others.
    ports = ("stacks", "store", "queue")
    intake = rust.code("shared/core/src/intake", "shared/core/src/dispatch.rs")
    calls = rust.found(rf"\b(?:{'|'.join(ports)})\s*\.(\w+\()", intake)
    return rust.actions_reached(" ".join(calls), rust.code(*(f"shared/aws/src/{port}.rs" for port in ports)))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_call_is_granted(function: str) -> None:
    assert uncovered(called_by(function), granted_to(function) | OPEN_TO_ALL) == set()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_grant_is_called(function: str) -> None:
    assert granted_to(function) - called_by(function) - MADE_BY_AWS == set()


def test_what_only_the_command_calls_changes_nothing() -> None:
    only_the_command = rust.found(rust.ACTION, ADAPTERS) - called_by("Sweeper")
    assert changes(only_the_command) - {"dynamodb:Scan"} == set()


@pytest.mark.parametrize("kind", RETRIABLE_TYPES)
def test_a_retry_has_the_rights_that_the_delete_handler_declares(kind: str) -> None:
    assert uncovered(needed_to_delete(kind), granted_to("Sweeper") | actions(RESOURCES["RetryPolicy"])) == set()


def test_a_retry_has_no_right_that_no_retriable_type_needs() -> None:
    needed = {action for kind in RETRIABLE_TYPES for action in needed_to_delete(kind)}
    assert changes(actions(RESOURCES["RetryPolicy"])) - needed == set()


def test_the_rules_send_the_events_that_the_intake_knows() -> None:
    intake = rust.code("shared/core/src/intake")
    patterns = [rule["EventPattern"] for rule in of_type("AWS::Events::Rule", source.forwarder()["Resources"]).values()]
    details = [(it["source"][0], it.get("detail", {})) for it in patterns]
    details = [(origin, branch) for origin, detail in details for branch in detail.get("$or", [detail])]

    calls = {f'"{origin}", "{name}"' for origin, detail in details for name in detail.get("eventName", [])}
    assert calls == rust.found(r'\(("aws\.\w+", "[A-Z]\w+")\)', intake)
    codes = {code for _, detail in details for code in detail.get("errorCode", []) if isinstance(code, str)}
    assert {code.removeprefix("Client.") for code in codes} == rust.found(r'error_code.*Some\("(\w+)"\)', intake)
    kinds = {kind for _, detail in details for kind in detail.get("resource-type", [])}
    assert kinds == rust.resource_types("TRIGGERS", CORE)
    assert [it["detail-type"] for it in patterns if f'"{it["detail-type"][0]}"' not in intake] == []


def test_iam_lets_go_the_balancers_of_the_controllers_that_the_code_knows() -> None:
    deletions = [it for it in statements(RESOURCES) if "elasticloadbalancing:DeleteLoadBalancer" in it["Action"]]
    required = {key.removeprefix("aws:ResourceTag/") for it in deletions for key in it["Condition"]["Null"]}
    controller = rust.definitions(rust.code("shared/core/src/makers.rs"))["controller"]
    assert required == rust.found(r'tags\.has\("([^"]+)"\)', controller)


def test_the_timeouts_fit_each_other() -> None:
    timeout = timedelta(seconds=properties("SweeperFunction")["Timeout"])
    redelivery = timedelta(seconds=properties("Queue")["VisibilityTimeout"])
    # A lease must outlast its function, and a job must not be given up while its message can still come back.
    assert rust.duration("WIND_DOWN", CORE) < timeout < rust.duration("LEASE", CORE) < redelivery
    assert redelivery < rust.duration("ABANDONED_AFTER", rust.code("shared/core/src/record.rs"))
    (hours,) = re.findall(r"rate\((\d+) hours?\)", properties("PatrolRule")["ScheduleExpression"])
    assert timedelta(hours=int(hours)) < rust.duration("PATROL_COVERS", CORE)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_gets_the_variables_that_it_reads(function: str) -> None:
    text = rust.code(f"functions/{function.lower()}/src/main.rs", "shared/aws/src/function.rs")
    structs = "".join(rust.found(r"(?s)#\[derive\(Deserialize\)\]\nstruct \w+ \{(.*?)\n\}", text))
    read = {f"JANITOR_{field.upper()}" for field in rust.found(r"(?m)^    (\w+):", structs)}
    assert read == properties(f"{function}Function")["Environment"]["Variables"].keys()


def test_alarms_and_the_dashboard_show_only_metrics_that_a_function_writes() -> None:
    alarms = of_type("AWS::CloudWatch::Alarm", RESOURCES).values()
    shown = {alarm["MetricName"] for alarm in alarms if alarm["Namespace"] == "EksJanitor"}
    widgets = json.loads(properties("Dashboard")["DashboardBody"])["widgets"]
    shown |= {line[1] for it in widgets for line in it["properties"].get("metrics", []) if line[0] == "EksJanitor"}
    assert shown - rust.found(r'"(\w+)"', rust.code("functions/intake/src", "functions/sweeper/src")) == set()
