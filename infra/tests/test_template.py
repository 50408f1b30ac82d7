"""What cfn-lint cannot know about the SAM template."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pytest
from cfnlint.api import lint
from cfnlint.decode import cfn_yaml
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

Json = dict[str, Any]

TEXT = (Path(__file__).parents[1] / "template.yaml").read_text()
RESOURCES: Json = cfn_yaml.loads(TEXT)["Resources"]
FORWARDER = "".join(RESOURCES["Forwarder"]["Properties"]["TemplateBody"])  # The parser rejects its own str subclass.
CHANGE_POLICIES = [RESOURCES["SweepPolicy"], RESOURCES["RetryPolicy"]]

# What eksctl's stacks contain, and so what a retry must be able to delete.
RETRIED_TYPES = [
    "AutoScaling::AutoScalingGroup",
    "CloudFormation::Stack",
    "EC2::EIP",
    "EC2::EgressOnlyInternetGateway",
    "EC2::InternetGateway",
    "EC2::LaunchTemplate",
    "EC2::NatGateway",
    "EC2::PlacementGroup",
    "EC2::Route",
    "EC2::RouteTable",
    "EC2::SecurityGroup",
    "EC2::SecurityGroupEgress",
    "EC2::SecurityGroupIngress",
    "EC2::Subnet",
    "EC2::SubnetCidrBlock",
    "EC2::SubnetRouteTableAssociation",
    "EC2::TransitGatewayAttachment",
    "EC2::VPC",
    "EC2::VPCCidrBlock",
    "EC2::VPCEndpoint",
    "EC2::VPCGatewayAttachment",
    "EKS::AccessEntry",
    "EKS::Cluster",
    "EKS::Nodegroup",
    "IAM::InstanceProfile",
    "IAM::Role",
]


def of_type(kind: str, resources: Json = RESOURCES) -> dict[str, Json]:
    return {name: resource["Properties"] for name, resource in resources.items() if resource["Type"] == kind}


def statements(node: object) -> Iterator[Json]:
    """Every policy statement under `node`, in both arms of any condition."""
    if isinstance(node, dict) and "Effect" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from statements(child)


def actions(node: object, effect: str = "Allow") -> set[str]:
    named = [statement["Action"] for statement in statements(node) if statement["Effect"] == effect]
    return {action for entry in named for action in ([entry] if isinstance(entry, str) else entry)}


def changes(granted: set[str]) -> set[str]:
    return {action for action in granted if not re.search(":(Describe|Get|List)", action)}


def uncovered(needed: set[str], patterns: set[str]) -> set[str]:
    return {action for action in needed if not any(fnmatchcase(action, pattern) for pattern in patterns)}


def statement(sid: str) -> Json:
    (found,) = (candidate for candidate in statements(RESOURCES) if candidate["Sid"] == sid)
    return found


def test_other_regions_forward_what_the_home_region_listens_for() -> None:
    home = {
        name: rule["EventPattern"]
        for name, rule in of_type("AWS::Events::Rule").items()
        if "EventPattern" in rule and "EventBusName" not in rule
    }
    forwarded = of_type("AWS::Events::Rule", cfn_yaml.loads(FORWARDER)["Resources"])
    assert {name: rule["EventPattern"] for name, rule in forwarded.items()} == home
    taken = RESOURCES["ForwardedRule"]["Properties"]["EventPattern"]["source"]
    assert set(taken) == {source for pattern in home.values() for source in pattern["source"]}


def test_the_forwarder_lints_and_its_rule_names_fit() -> None:
    assert lint(FORWARDER) == []
    for rule in of_type("AWS::Events::Rule", cfn_yaml.loads(FORWARDER)["Resources"]).values():
        assert len(rule["Name"]["Fn::Sub"].replace("${InstallId}", "x" * 36)) <= 64


@pytest.mark.parametrize("name", of_type("AWS::Events::Rule"))
def test_a_rule_may_reach_the_intake_and_its_dead_letters(name: str) -> None:
    arn = {"Fn::GetAtt": [name, "Arn"]}
    (target,) = RESOURCES[name]["Properties"]["Targets"]
    assert target["Arn"] == {"Fn::GetAtt": ["IntakeFunction", "Arn"]}
    assert target["DeadLetterConfig"]["Arn"] == {"Fn::GetAtt": ["IntakeDeadLetterQueue", "Arn"]}
    assert arn in [permission["SourceArn"] for permission in of_type("AWS::Lambda::Permission").values()]
    assert json.dumps(arn) in json.dumps(statement("TakeUndeliveredEvents"))


def test_outside_fix_mode_the_functions_change_only_their_own_plumbing() -> None:
    assert [policy["Condition"] for policy in CHANGE_POLICIES] == ["Fixes", "Retries"]
    granted = actions([RESOURCES[role]["Properties"]["Policies"] for role in ("IntakeRole", "SweeperRole")])
    assert {action.split(":")[0] for action in changes(granted)} == {"dynamodb", "events", "kms", "logs", "sns", "sqs"}


def test_the_guardrails_cover_every_change() -> None:
    # vpce:AllowMultiRegion is a permission and not a call.
    granted = changes(actions(CHANGE_POLICIES)) - {"vpce:AllowMultiRegion"}
    assert uncovered(granted, actions(statement("NeverChangeWhatIsKept"), "Deny")) == set()
    assert uncovered(granted, actions(statement("NeverLeaveCoveredRegions"), "Deny") | {"iam:*"}) == set()


def test_kept_things_stay_readable() -> None:
    reads = actions(statement("ReadAccount"))
    assert uncovered(reads, actions(statement("NeverChangeWhatIsKept"), "Deny")) == reads


def test_only_cloudformation_can_use_the_retry_rights() -> None:
    conditions = [granted["Condition"]["ForAnyValue:StringEquals"] for granted in statements(RESOURCES["RetryPolicy"])]
    assert conditions == [{"aws:CalledVia": "cloudformation.amazonaws.com"}] * 4


@pytest.mark.parametrize("kind", RETRIED_TYPES)
def test_a_retry_has_the_rights_that_the_delete_handler_declares(kind: str) -> None:
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", f"AWS::{kind}").schema
    needed = set(schema["handlers"]["delete"]["permissions"])
    granted = [RESOURCES["RetryPolicy"], statement("RetryNodegroups"), statement("ReadAccount")]
    assert uncovered(needed, actions(granted)) == set()


def test_policies_fit_iams_limits() -> None:
    def size(document: object) -> int:
        # An intrinsic is counted as written. The margin is for parameters and names that turn out longer.
        return len(json.dumps(document, separators=(",", ":"))) + 1000

    assert max(size(policy["PolicyDocument"]) for policy in of_type("AWS::IAM::ManagedPolicy").values()) <= 6144
    assert max(size(role.get("Policies")) for role in of_type("AWS::IAM::Role").values()) <= 10240


def test_every_statement_has_a_sid() -> None:
    assert [found for found in statements(RESOURCES) if "Sid" not in found] == []


def test_every_role_takes_the_boundary() -> None:
    boundary = {"Fn::If": ["HasBoundary", {"Ref": "PermissionsBoundary"}, {"Ref": "AWS::NoValue"}]}
    assert [
        name for name, role in of_type("AWS::IAM::Role").items() if role.get("PermissionsBoundary") != boundary
    ] == []


def test_what_outlives_the_stack_cannot_collide_with_a_later_install() -> None:
    retained = {name: r for name, r in RESOURCES.items() if r.get("DeletionPolicy", "").startswith("Retain")}
    assert set(retained) == {"IntakeLogs", "SweeperLogs", "TrailBucket"}
    assert [key for resource in retained.values() for key in resource["Properties"] if key.endswith("Name")] == []


def test_no_partition_is_hard_coded() -> None:
    assert "arn:aws" not in TEXT


def test_the_dashboard_is_json_and_shows_every_alarm() -> None:
    body = json.loads(RESOURCES["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"])
    shown = body["widgets"][0]["properties"]["alarms"]
    assert set(shown) == {f"${{{name}.Arn}}" for name in of_type("AWS::CloudWatch::Alarm")}


def test_no_output_or_resource_is_named_like_a_list_parameter() -> None:
    """`sam deploy` resolves such a name to the list, and crashes. `sam validate` does not notice."""
    template = cfn_yaml.loads(TEXT)
    lists = {name for name, parameter in template["Parameters"].items() if "List" in parameter["Type"]}
    assert lists
    assert lists.isdisjoint([*template["Outputs"], *RESOURCES])
