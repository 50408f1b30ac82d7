"""The Terraform module: OpenTofu's own checks, and its plan against the template."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from infra.derive import source, terraform
from infra.derive.hcl import snake_case
from infra.derive.source import Json
from infra.derive.terraform import MODULE, TOFU
from infra.tests.evaluation import EVERYTHING_ON, HOME, INSTALL_ID, Deployed

Tofu = Callable[..., str]

RESOURCES: Json = source.janitor()["Resources"]


def parsed(key: str) -> Callable[[Json], object]:
    return lambda planned: json.loads(planned[key])


# For each type of the template: Terraform's type, and where its plan has each property that is compared.
COMPARED: dict[str, tuple[str, dict[str, str | Callable[[Json], object]]]] = {
    "AWS::Chatbot::MicrosoftTeamsChannelConfiguration": (
        "aws_chatbot_teams_channel_configuration",
        {"GuardrailPolicies": "guardrail_policy_arns", "SnsTopicArns": "sns_topic_arns", "TeamId": "team_id"},
    ),
    "AWS::Chatbot::SlackChannelConfiguration": (
        "aws_chatbot_slack_channel_configuration",
        {"GuardrailPolicies": "guardrail_policy_arns", "SnsTopicArns": "sns_topic_arns", "IamRoleArn": "iam_role_arn"},
    ),
    "AWS::CloudTrail::Trail": ("aws_cloudtrail", {"S3BucketName": "s3_bucket_name", "IsLogging": "enable_logging"}),
    "AWS::CloudWatch::Alarm": (
        "aws_cloudwatch_metric_alarm",
        {
            "Dimensions": lambda it: [{"Name": name, "Value": value} for name, value in it["dimensions"].items()],
            **{
                name: snake_case(name)
                for name in (
                    *("AlarmActions", "ComparisonOperator", "EvaluationPeriods", "MetricName", "Namespace"),
                    *("Period", "Statistic", "Threshold", "TreatMissingData"),
                )
            },
        },
    ),
    "AWS::CloudWatch::Dashboard": ("aws_cloudwatch_dashboard", {"DashboardBody": "dashboard_body"}),
    "AWS::DynamoDB::Table": ("aws_dynamodb_table", {"BillingMode": "billing_mode"}),
    "AWS::Events::EventBus": ("aws_cloudwatch_event_bus", {"Name": "name"}),
    "AWS::Events::Rule": (
        "aws_cloudwatch_event_rule",
        {
            "EventBusName": "event_bus_name",
            "EventPattern": parsed("event_pattern"),
            "ScheduleExpression": "schedule_expression",
        },
    ),
    "AWS::IAM::ManagedPolicy": ("aws_iam_policy", {"PolicyDocument": parsed("policy")}),
    "AWS::IAM::Role": (
        "aws_iam_role",
        {"AssumeRolePolicyDocument": parsed("assume_role_policy"), "PermissionsBoundary": "permissions_boundary"},
    ),
    "AWS::KMS::Key": ("aws_kms_key", {"KeyPolicy": parsed("policy"), "EnableKeyRotation": "enable_key_rotation"}),
    "AWS::Lambda::EventSourceMapping": (
        "aws_lambda_event_source_mapping",
        {name: snake_case(name) for name in ("BatchSize", "EventSourceArn", "FunctionName", "FunctionResponseTypes")},
    ),
    "AWS::Lambda::Function": (
        "aws_lambda_function",
        {
            "DeadLetterConfig": lambda it: {"TargetArn": it["dead_letter_config"][0]["target_arn"]},
            "Environment": lambda it: {"Variables": it["environment"][0]["variables"]},
            **{name: snake_case(name) for name in ("Architectures", "MemorySize", "Role", "Runtime", "Timeout")},
        },
    ),
    "AWS::Lambda::Permission": (
        "aws_lambda_permission",
        {name: snake_case(name) for name in ("Action", "FunctionName", "Principal", "SourceArn")},
    ),
    "AWS::Logs::LogGroup": ("aws_cloudwatch_log_group", {"RetentionInDays": "retention_in_days"}),
    "AWS::S3::Bucket": ("aws_s3_bucket", {}),
    "AWS::S3::BucketPolicy": ("aws_s3_bucket_policy", {"Bucket": "bucket", "PolicyDocument": parsed("policy")}),
    "AWS::SNS::Subscription": ("aws_sns_topic_subscription", {"Endpoint": "endpoint", "TopicArn": "topic_arn"}),
    "AWS::SNS::Topic": ("aws_sns_topic", {"DisplayName": "display_name"}),
    "AWS::SNS::TopicPolicy": (
        "aws_sns_topic_policy",
        {"Topics": lambda it: [it["arn"]], "PolicyDocument": parsed("policy")},
    ),
    "AWS::SQS::Queue": (
        "aws_sqs_queue",
        {"MessageRetentionPeriod": "message_retention_seconds", "VisibilityTimeout": "visibility_timeout_seconds"},
    ),
    "AWS::SQS::QueuePolicy": (
        "aws_sqs_queue_policy",
        {"Queues": lambda it: [it["queue_url"]], "PolicyDocument": parsed("policy")},
    ),
}


@pytest.fixture(scope="module")
def tofu(tmp_path_factory: pytest.TempPathFactory, release: Path, moto_port: int) -> Tofu:
    """Runs OpenTofu in a copy of the module. With the provider overridden, it needs no `init` and asks no registry."""
    home = tmp_path_factory.mktemp("tofu")
    module = shutil.copytree(MODULE, home / "module")
    provider = next(TOFU.parents[1].glob("plugins/**/terraform-provider-aws*")).parent
    (home / "tofurc").write_text(f'provider_installation {{\ndev_overrides {{ "hashicorp/aws" = "{provider}" }}\n}}\n')
    environment = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{moto_port}",
        "AWS_REGION": HOME,
        "AWS_SECRET_ACCESS_KEY": "testing",
        "HOME": str(home),
        "PATH": os.defpath,
        "TF_CLI_ARGS": "-no-color",
        "TF_CLI_CONFIG_FILE": str(home / "tofurc"),
        "TF_VAR_binaries": str(release),
    }

    def run(*arguments: str) -> str:
        ran = subprocess.run([TOFU, *arguments], cwd=module, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    return run


class Plan:
    def __init__(self, tofu: Tofu, settings: dict[str, str]) -> None:
        def variable(name: str, value: str) -> str:
            is_list = name == "Regions" or name.endswith("Pattern")
            return f"-var={snake_case(name)}={json.dumps(value.split(',')) if is_list else value}"

        tofu("plan", "-out=plan", *(variable(*setting) for setting in settings.items()))
        resources = json.loads(tofu("show", "-json", "plan"))["planned_values"]["root_module"]["resources"]
        self.resources = {(it["type"], it.get("index", "")): it["values"] for it in resources}

    def of_type(self, kind: str) -> dict[str, Json]:
        return {key: values for (other, key), values in self.resources.items() if other == kind}


class Comparison:
    """The plan beside the template's resources, named as the plan names them, and keyed as it keys them."""

    def __init__(self, tofu: Tofu, settings: dict[str, str]) -> None:
        self.plan = Plan(tofu, settings)
        whole = Deployed(source.janitor(), settings, namer=self._name)
        home = Deployed(source.without_stack_set(source.janitor()), settings, namer=self._name)
        self.outputs = self._renamed(home.outputs())
        self.expected = {snake_case(name): it | {"Region": HOME} for name, it in home.resources().items()}
        for region in filter(None, settings.get("Regions", "").split(",")):
            given = whole.resources()["Forwarder"]["Properties"]["Parameters"]
            other = Deployed(source.forwarder(), {it["ParameterKey"]: it["ParameterValue"] for it in given}, region)
            self.expected |= {
                f"{region}/{snake_case(k)}": it | {"Region": region} for k, it in other.resources().items()
            }
        self.expected = self._renamed(self.expected)

    def of_type(self, kind: str) -> dict[str, Json]:
        return {key: it["Properties"] for key, it in self.expected.items() if it["Type"] == kind}

    def _name(self, logical: str) -> str:
        kind = COMPARED.get(RESOURCES[logical]["Type"], ("", {}))[0]
        planned = self.plan.resources.get((kind, snake_case(logical)), {})
        return str(next((planned[it] for it in ("name", "function_name", "alarm_name", "bucket") if it in planned), ""))

    @staticmethod
    def _renamed(document: Json) -> Json:
        renamed: Json = json.loads(json.dumps(document).replace(f"eks-janitor-{INSTALL_ID}", "eks-janitor-forwarder"))
        return renamed


@pytest.fixture(scope="module", params=[{"Retry": "false"}, EVERYTHING_ON], ids=["least", "everything"])
def both(request: pytest.FixtureRequest, tofu: Tofu) -> Comparison:
    return Comparison(tofu, {"Mode": "fix"} | request.param)


def test_the_generated_files_are_up_to_date() -> None:
    stale = [name for name, text in terraform.files().items() if (MODULE / name).read_text() != text]
    assert stale == [], "run `make generate`"


def test_opentofu_passes_the_module(tofu: Tofu) -> None:
    tofu("fmt", "-check", "-diff", "-recursive")
    tofu("validate")
    assert re.search(r"Success! [1-9]\d* passed", tofu("test"))


def test_the_module_reads_every_property_of_the_template() -> None:
    written = "".join(path.read_text() for path in MODULE.glob("*.tf") if path.name != "template.tf")
    resources = source.without_stack_set(source.janitor())["Resources"] | source.forwarder()["Resources"]
    properties = {name for it in resources.values() for name in it["Properties"]} - set(terraform.NAME_PROPERTIES)
    assert {name for name in properties if not re.search(rf'[."]{name}\b', written)} == set()


@pytest.mark.parametrize("kind", terraform.TYPES)
def test_the_plan_has_the_templates_resources(both: Comparison, kind: str) -> None:
    def comparable(name: str, value: object) -> object:
        if name == "DashboardBody":
            return json.loads(str(value))
        return sorted(value) if name == "AlarmActions" and isinstance(value, list) else value

    planned_kind, places = COMPARED[kind]
    planned, expected = both.plan.of_type(planned_kind), both.of_type(kind)
    assert planned.keys() == expected.keys()
    for key, properties in expected.items():
        assert planned[key].get("region", HOME) == both.expected[key]["Region"]
        for name in places.keys() & properties.keys():
            place = places[name]
            value = planned[key][place] if isinstance(place, str) else place(planned[key])
            assert comparable(name, value) == comparable(name, properties[name]), f"{key}: {name}"


def test_each_role_has_the_templates_policies(both: Comparison) -> None:
    roles = both.of_type("AWS::IAM::Role")
    inline = {
        f"{key}/{it['PolicyName']}": it["PolicyDocument"] for key in roles for it in roles[key].get("Policies", [])
    }
    planned = {
        key: json.loads(it.get("policy", "null")) for key, it in both.plan.of_type("aws_iam_role_policy").items()
    }
    # This one names the key, whose ARN AWS chooses.
    assert planned == inline | {"sweeper_role/encryption": None}

    names = {key: role["name"] for key, role in both.plan.of_type("aws_iam_role").items()}
    attached = {(it["role"], it["policy_arn"]) for it in both.plan.of_type("aws_iam_role_policy_attachment").values()}
    assert attached == {(names[key], arn) for key, role in roles.items() for arn in role.get("ManagedPolicyArns", [])}


def test_each_rule_has_the_templates_target(both: Comparison) -> None:
    def as_in_template(target: Json) -> list[Json]:
        role = {"RoleArn": target["role_arn"]} if target["role_arn"] else {}
        dead_letters = {"Arn": target["dead_letter_config"][0]["arn"]}
        return [{"Id": target["target_id"], "Arn": target["arn"], "DeadLetterConfig": dead_letters} | role]

    planned = {key: as_in_template(it) for key, it in both.plan.of_type("aws_cloudwatch_event_target").items()}
    assert planned == {key: rule["Targets"] for key, rule in both.of_type("AWS::Events::Rule").items()}


def test_a_job_may_wait_and_fail_as_in_the_template(both: Comparison) -> None:
    recursion = both.plan.resources["aws_lambda_function_recursion_config", "sweeper_function"]["recursive_loop"]
    assert recursion == both.expected["sweeper_function"]["Properties"]["RecursiveLoop"]
    redrive = json.loads(both.plan.resources["aws_sqs_queue_redrive_policy", "queue"]["redrive_policy"])
    assert redrive == both.expected["queue"]["Properties"]["RedrivePolicy"]


def test_the_command_finds_the_stacks_outputs_in_the_table(both: Comparison) -> None:
    planned = both.plan.resources["aws_dynamodb_table_item", ""]
    item = {key: value["S"] for key, value in json.loads(planned["item"]).items()}
    rules = both.plan.of_type("aws_cloudwatch_event_rule").values()
    assert set(item.pop("Rules").split(",")) == {
        f"{it['event_bus_name']}|{it['name']}" for it in rules if it["region"] == HOME
    }
    assert (planned["table_name"], item) == ("eks-janitor-jobs", both.outputs | {"pk": "deployment", "sk": "-"})
