"""The hub and the members' templates, which find each other by names."""

import json
import re
from fnmatch import fnmatchcase

import pytest
from boto3 import Session

from infra.derive import cloudformation, source
from infra.derive.source import Json
from infra.tests.evaluation import ACCOUNT, HOME, Deployed
from infra.tests.policies import actions, changes, of_type, statement, statements

HUB_ACCOUNT = "999999999999"
REPORT_LOG = "/aws/events/eks-janitor-hub"
SETTINGS = {
    "OrganizationId": "o-ab12cd34ef",
    "ManagementAccountId": HUB_ACCOUNT,
    "OrganizationalUnits": "ou-ab12-11111111",
    "FixOrganizationalUnits": "ou-ab12-22222222",
    "Regions": "us-east-1,af-south-1",
    "PermissionsBoundaryName": "team/boundary",
}


def hub(**settings: str) -> Deployed:
    return Deployed(cloudformation.hub(), SETTINGS | settings, account=HUB_ACCOUNT)


def handed_to(stack_set: str, deployed: Deployed) -> dict[str, str]:
    parameters = deployed.resources()[stack_set]["Properties"]["Parameters"]
    return {it["ParameterKey"]: str(it["ParameterValue"]) for it in parameters}


@pytest.fixture(scope="module")
def member() -> Deployed:
    return Deployed(cloudformation.member(), handed_to("Members", hub(Mode="fix")))


@pytest.fixture(scope="module")
def forwarder() -> Deployed:
    return Deployed(cloudformation.member_forwarder(), handed_to("Forwarders", hub()), region="af-south-1")


@pytest.mark.parametrize("template", [cloudformation.member(), cloudformation.member_forwarder()])
def test_a_member_has_nothing_that_stacksets_refuses(template: Json) -> None:
    assert "Transform" not in template
    assert [it for it in template["Resources"].values() if it["Type"].startswith("AWS::CloudFormation::")] == []


def test_the_hub_is_small_enough_to_be_sent_before_its_bucket_exists() -> None:
    assert len(json.dumps(cloudformation.hub())) <= 51_200


def test_the_hub_starts_in_report_mode_and_fixes_one_list_of_units() -> None:
    assert handed_to("Members", hub())["Mode"] == "report"
    groups = hub().resources()["Members"]["Properties"]["StackInstancesGroup"]
    assert [(it["DeploymentTargets"]["OrganizationalUnitIds"], it["ParameterOverrides"]) for it in groups] == [
        (["ou-ab12-11111111"], [{"ParameterKey": "Mode", "ParameterValue": "report"}]),
        (["ou-ab12-22222222"], [{"ParameterKey": "Mode", "ParameterValue": "fix"}]),
    ]


def test_with_no_unit_the_hub_deploys_to_nobody() -> None:
    resources = hub(OrganizationalUnits="", FixOrganizationalUnits="").resources()
    assert of_type("AWS::CloudFormation::StackSet", resources) == {}


def test_any_but_the_management_account_calls_as_a_delegate() -> None:
    for management, call_as in ((HUB_ACCOUNT, "SELF"), (ACCOUNT, "DELEGATED_ADMIN")):
        stack_sets = of_type("AWS::CloudFormation::StackSet", hub(ManagementAccountId=management).resources())
        assert [it["CallAs"] for it in stack_sets.values()] == [call_as] * 2


def test_a_member_has_the_rights_of_a_single_janitor(member: Deployed) -> None:
    settings = {"Regions": SETTINGS["Regions"], "HubAccountId": HUB_ACCOUNT}
    single, resources = Deployed(source.janitor(), settings).resources(), member.resources()
    for name in ("SweepPolicy", "RetryPolicy"):
        assert resources[name] == single[name]
    assert actions(resources["SweeperRole"]) == actions(single["SweeperRole"])


def test_a_member_sends_to_what_the_hub_makes(member: Deployed) -> None:
    outputs, resources = hub().outputs(), member.resources()
    variables = resources["SweeperFunction"]["Properties"]["Environment"]["Variables"]
    assert variables["JANITOR_HUB_TOPIC_ARN"] == outputs["TopicArn"]
    assert variables["JANITOR_HUB_CHAT_TOPIC_ARN"] == outputs["ChatTopicArn"]
    assert resources["HubReportsRule"]["Properties"]["Targets"][0]["Arn"] == outputs["BusArn"]


@pytest.mark.parametrize("mode", ["report", "fix"])
def test_a_member_reports_to_the_hub_in_either_mode(mode: str) -> None:
    resources = Deployed(cloudformation.member(), handed_to("Members", hub(Mode=mode))).resources()
    sent, kept = resources["HubReportsRule"]["Properties"], hub().resources()["ReportsRule"]["Properties"]
    assert sent["EventPattern"] == kept["EventPattern"]
    allowed = statement("AnnounceOutcomes", resources)["Condition"]["ForAllValues:StringEquals"]
    assert {key.removeprefix("events:"): [value] for key, value in allowed.items()} == sent["EventPattern"]
    (target,) = sent["Targets"]
    assert target["Arn"] == statement("ReportToHub", resources["HubRole"])["Resource"] == hub().arn("Bus")


def test_the_hub_logs_a_whole_report_and_no_other_event(aws: Session) -> None:
    deployed = Deployed(cloudformation.hub(), SETTINGS)
    resources, events, logs = deployed.resources(), aws.client("events"), aws.client("logs")
    rule, bus = resources["ReportsRule"]["Properties"], resources["Bus"]["Properties"]["Name"]
    logs.create_log_group(logGroupName=resources["ReportLog"]["Properties"]["LogGroupName"])
    events.create_event_bus(Name=bus)
    place = {"EventBusName": rule["EventBusName"]}
    events.put_rule(Name=rule["Name"], EventPattern=json.dumps(rule["EventPattern"]), **place)
    events.put_targets(Rule=rule["Name"], Targets=rule["Targets"], **place)

    report = {"outcome": "blocked", "counts": {"kept": 1}}
    for origin, kind in [("eks-janitor", "Cleanup Finished"), ("eks-janitor", "Cleanup Requested"), ("shop", "Sold")]:
        events.put_events(
            Entries=[{"EventBusName": bus, "Source": origin, "DetailType": kind, "Detail": json.dumps(report)}]
        )
    (logged,) = (json.loads(it["message"]) for it in logs.filter_log_events(logGroupName=REPORT_LOG)["events"])
    assert (logged["detail-type"], logged["detail"]) == ("Cleanup Finished", report)
    # moto leaves the account out of what it logs. EventBridge keeps it, unless the target asks for another input.
    assert [target.keys() for target in rule["Targets"]] == [{"Id", "Arn"}]


def test_eventbridge_may_write_to_the_report_log_alone() -> None:
    (granted,) = statements(json.loads(hub().resources()["ReportLogPolicy"]["Properties"]["PolicyDocument"]))
    assert granted["Resource"] == f"arn:aws:logs:{HOME}:{HUB_ACCOUNT}:log-group:{REPORT_LOG}:*"
    assert actions(granted) == {"logs:CreateLogStream", "logs:PutLogEvents"}
    assert "events.amazonaws.com" in granted["Principal"]["Service"]
    assert granted["Condition"] == {"StringEqualsIfExists": {"aws:SourceAccount": HUB_ACCOUNT}}


def test_a_report_that_the_hub_cannot_log_raises_an_alarm() -> None:
    resources, outputs = hub().resources(), hub().outputs()
    alarm, rule = resources["ReportsLostAlarm"]["Properties"], resources["ReportsRule"]["Properties"]
    watched = {it["Name"]: it["Value"] for it in alarm["Dimensions"]}
    assert watched == {"EventBusName": rule["EventBusName"], "RuleName": rule["Name"]}
    assert alarm["AlarmActions"] == [outputs["TopicArn"], outputs["ChatTopicArn"]]


@pytest.fixture(scope="module")
def widgets() -> list[Json]:
    found: list[Json] = json.loads(hub().resources()["Dashboard"]["Properties"]["DashboardBody"])["widgets"]
    return found


def test_the_dashboard_shows_what_members_send_only_as_cells_of_a_table(widgets: list[Json]) -> None:
    assert {(it["type"], it["properties"]["view"]) for it in widgets} == {("log", "table")}
    assert {it["properties"]["query"].split(" | ")[0] for it in widgets} == {f"SOURCE '{REPORT_LOG}'"}


def test_the_dashboard_takes_the_account_from_the_envelope(widgets: list[Json]) -> None:
    queries = [it["properties"]["query"] for it in widgets]
    assert {first for query in queries for first in re.findall(r" by ([\w.]+)", query)} == {"account"}
    assert re.findall(r"\.account|as account", " ".join(queries)) == []


def test_the_dashboard_lists_a_target_by_its_latest_report_in_either_mode(widgets: list[Json]) -> None:
    stuck = widgets[0]["properties"]["query"]
    assert "latest(detail.outcome) as outcome" in stuck
    assert re.findall(r"'([a-z-]+)'", stuck.split("| filter ")[1]) == ["blocked", "gave-up", "planned"]


def test_another_region_forwards_to_what_its_own_account_makes(member: Deployed, forwarder: Deployed) -> None:
    resources, bus = forwarder.resources(), member.arn("ForwardedEventBus")
    rules = of_type("AWS::Events::Rule", resources).values()
    assert (
        {rule["Targets"][0]["Arn"] for rule in rules}
        == {bus, statement("ForwardEvents", resources)["Resource"]}
        == {bus}
    )
    assert all(rule["Name"].startswith(member.outputs()["ForwarderPrefix"] + "-") for rule in rules)
    assert resources["AlarmSubscription"]["Properties"]["Endpoint"] == member.arn("ForwardingDeadLetterQueue")
    allowed = statement("TakeOtherRegionsAlarms", member.resources())["Condition"]["ArnLike"]["aws:SourceArn"]
    assert fnmatchcase(forwarder.arn("AlarmTopic"), allowed)


def test_each_account_uses_its_own_boundary(member: Deployed, forwarder: Deployed) -> None:
    roles = of_type("AWS::IAM::Role", member.resources() | forwarder.resources()).values()
    assert {role["PermissionsBoundary"] for role in roles} == {f"arn:aws:iam::{ACCOUNT}:policy/team/boundary"}


def test_across_accounts_one_may_only_read_the_code_and_report() -> None:
    resources = hub(SlackChannel="T1/C1").resources()
    open_to_all = [it for it in statements(resources) if it["Effect"] == "Allow" and "*" in str(it["Principal"])]
    assert {it["Condition"]["StringEquals"]["aws:PrincipalOrgID"] for it in open_to_all} == {"o-ab12cd34ef"}
    assert changes(actions(open_to_all)) == {"events:PutEvents", "kms:Decrypt", "kms:GenerateDataKey*", "sns:Publish"}
    assert of_type("AWS::IAM::Role", resources).keys() == {"ChatRole"}
