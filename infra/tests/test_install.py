"""install.py, from a release's folder, against moto."""

import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import pytest
from boto3 import Session
from botocore.stub import Stubber
from moto.cloudformation import parsing
from moto.cloudformation.models import Stack
from moto.ec2.models.availability_zones_and_regions import RegionsAndZonesBackend
from moto.events.models import EventBus

from infra import install

Install = Callable[..., tuple[int, str]]

NO_TRAIL = "warning: the account has no CloudTrail trail"

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse .* but it's not supported by moto")


@pytest.fixture(autouse=True)
def moto_as_cloudformation(monkeypatch: pytest.MonkeyPatch) -> None:
    """moto has no alarms, gives a bus no name, keeps AWS::NoValue in a list, and prints a list as Python does."""
    evaluate = parsing.clean_json

    def evaluated(node: object, resources: parsing.ResourceMap) -> object:
        if isinstance(node, dict) and node.get("Fn::GetAtt", [""])[0].endswith("Alarm"):
            return node["Fn::GetAtt"][0]
        value = evaluate(node, resources)
        if isinstance(value, EventBus):
            return value.name
        return [item for item in value if item is not None] if isinstance(value, list) else value

    def described(stack: Stack) -> list[dict[str, str]]:
        values = {k: ",".join(v) if isinstance(v, list) else v for k, v in stack.stack_parameters.items()}
        return [{"ParameterKey": name, "ParameterValue": value} for name, value in values.items()]

    monkeypatch.setattr(parsing, "clean_json", evaluated)
    monkeypatch.setattr(Stack, "parameter_list", property(described))


@pytest.fixture
def folder(release: Path, tmp_path: Path) -> Path:
    return Path(shutil.copytree(release, tmp_path / "release"))


@pytest.fixture
def run(aws: Session, folder: Path, capsys: pytest.CaptureFixture[str]) -> Install:
    def run(*arguments: str) -> tuple[int, str]:
        status = install.main(list(arguments), folder)
        lines = capsys.readouterr().err.splitlines(keepends=True)
        return status, "".join(line for line in lines if not line.startswith(NO_TRAIL))

    return run


@pytest.fixture
def units(aws: Session) -> dict[str, str]:
    """An organisation that trusts StackSets."""
    client = aws.client("organizations")
    client.create_organization()
    client.enable_aws_service_access(ServicePrincipal=install.STACK_SETS)
    ids = {"root": client.list_roots()["Roots"][0]["Id"]}
    for name, parent in (("dev", "root"), ("prod", "root"), ("sandbox", "dev")):
        ids[name] = client.create_organizational_unit(ParentId=ids[parent], Name=name)["OrganizationalUnit"]["Id"]
    return ids


def parameters(aws: Session, stack: str) -> dict[str, str]:
    (found,) = aws.client("cloudformation").describe_stacks(StackName=stack)["Stacks"]
    return {it["ParameterKey"]: it["ParameterValue"] for it in found["Parameters"]}


def assert_refused(aws: Session, outcome: tuple[int, str], cause: str) -> None:
    assert outcome[0] == 2
    assert cause in outcome[1]
    assert aws.client("s3").list_buckets()["Buckets"] == []
    assert aws.client("cloudformation").list_stacks()["StackSummaries"] == []


def test_one_account_is_installed_and_an_update_keeps_its_settings(aws: Session, run: Install) -> None:
    assert run("account", "Mode=report", "ClusterNamePattern= ci-*, pr-*\r") == (0, "")
    first = parameters(aws, "eks-janitor")
    stored = aws.client("s3").list_objects_v2(Bucket=first["CodeBucket"])["Contents"]
    assert first["CodePrefix"] + "sweeper-x86_64.zip" in [it["Key"] for it in stored]

    assert run("account", "Architecture=arm64") == (0, "")
    second = parameters(aws, "eks-janitor")
    assert (second["Mode"], second["ClusterNamePattern"]) == ("report", "ci-*, pr-*")
    assert second["CodePrefix"] != first["CodePrefix"]


def test_an_account_with_no_trail_is_warned(aws: Session, folder: Path, capsys: pytest.CaptureFixture[str]) -> None:
    def is_warned(*settings: str) -> bool:
        assert install.main(["account", "Mode=report", *settings], folder) == 0
        return NO_TRAIL in capsys.readouterr().err

    assert is_warned()
    bucket = parameters(aws, "eks-janitor")["CodeBucket"]
    aws.client("cloudtrail").create_trail(Name="here", S3BucketName=bucket)
    assert not is_warned()
    assert is_warned("Regions=us-east-1")


def test_a_first_install_must_say_its_mode(aws: Session, run: Install) -> None:
    cause = "no stack eks-janitor in eu-west-1, and a first install must say Mode=fix or Mode=report"
    assert_refused(aws, run("account"), cause)
    assert_refused(aws, run("account", "Retry=false"), cause)
    assert run("account", "Mode=fix") == (0, "")
    assert parameters(aws, "eks-janitor")["Mode"] == "fix"


def test_an_update_aimed_at_the_wrong_region_installs_nothing(aws: Session, run: Install) -> None:
    assert run("account", "Mode=report") == (0, "")
    status, error = run("account", "--region", "us-east-1")
    assert (status, "must say Mode=" in error) == (2, True)
    assert aws.client("cloudformation", region_name="us-east-1").list_stacks()["StackSummaries"] == []


@pytest.mark.parametrize(
    ("scope", "stack", "boundary"),
    [
        ("account", "eks-janitor", {"PermissionsBoundary": "arn:aws:iam::123456789012:policy/boundary"}),
        ("organization", "eks-janitor-hub", {"PermissionsBoundaryName": "boundary"}),
    ],
)
def test_an_update_widens_nothing_that_it_leaves_out(
    aws: Session, run: Install, units: dict[str, str], scope: str, stack: str, boundary: dict[str, str]
) -> None:
    limits = {"Mode": "report", "Retry": "false"} | boundary
    limits |= dict.fromkeys(("StackNamePattern", "ClusterNamePattern", "RoleNamePattern"), "ci-*")
    limits |= {"OrganizationalUnits": units["dev"]} if scope == "organization" else {}
    assert run(scope, *(f"{name}={value}" for name, value in limits.items())) == (0, "")
    assert run(scope, "Architecture=arm64") == (0, "")
    assert parameters(aws, stack).items() >= (limits | {"Architecture": "arm64"}).items()


def test_the_hub_names_the_units_that_fix_whatever_its_mode(
    folder: Path, units: dict[str, str], capsys: pytest.CaptureFixture[str]
) -> None:
    lists = [f"OrganizationalUnits={units['prod']}", f"FixOrganizationalUnits={units['dev']}"]
    assert install.main(["organization", "Mode=report", *lists], folder) == 0
    assert f"{units['prod']} in report mode, {units['dev']} in fix mode" in capsys.readouterr().out


def test_an_opt_in_region_is_trusted_until_it_is_gone(
    aws: Session, run: Install, monkeypatch: pytest.MonkeyPatch
) -> None:
    (region,) = (it for it in RegionsAndZonesBackend.regions if it.name == "me-south-1")
    monkeypatch.setattr(region, "opt_in_status", "opted-in")
    for regions, trusted in [("us-east-1,me-south-1", "me-south-1"), ("us-east-1", "me-south-1"), ("us-east-1", "")]:
        assert run("account", "Mode=report", f"Regions={regions}") == (0, "")
        assert parameters(aws, "eks-janitor")["OptInRegions"] == trusted


def test_the_hub_is_installed_and_a_unit_moves_to_fix(aws: Session, run: Install, units: dict[str, str]) -> None:
    arn = f"arn:aws:organizations::123456789012:ou/o-ab12cd34ef/{units['dev']}"
    assert run("organization", f"OrganizationalUnits={arn}, {units['prod']},") == (0, "")
    given = parameters(aws, "eks-janitor-hub")
    assert (given["Mode"], given["OrganizationalUnits"]) == ("report", f"{units['dev']},{units['prod']}")

    status, error = run("organization", f"FixOrganizationalUnits={units['dev']}")
    assert (status, "is in both" in error) == (2, True)
    moved = f"OrganizationalUnits={units['prod']}", f"FixOrganizationalUnits={units['dev']}"
    assert run("organization", *moved) == (0, "")
    assert parameters(aws, "eks-janitor-hub")["FixOrganizationalUnits"] == units["dev"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("Mode=dry", "Mode must be one of fix, report"),
        ("mode=report", "there is no setting 'mode'"),
        ("report", "is not NAME=VALUE"),
        ("Regions=Ireland", "Regions must be region names"),
        ("Regions=us-east-7", "no such region"),
        ("Regions=us-east-1, eu-west-1", "own region"),
        ("Regions=me-south-1", "has not enabled"),
        ("StackNamePattern=a,,b", "StackNamePattern must be up to 10"),
        ("ClusterNamePattern=", "ClusterNamePattern must be up to 10"),
        ("SlackChannel=#ops", "SlackChannel must be a workspace id"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_made(aws: Session, run: Install, setting: str, cause: str) -> None:
    assert_refused(aws, run("account", "Mode=report", setting), cause)


def test_bad_units_are_refused_before_anything_is_made(aws: Session, run: Install, units: dict[str, str]) -> None:
    for given, cause in [
        ("", "name the OUs"),
        ("Workloads", "must be ids of OUs"),
        ("ou-ab12-cd34ef56", "has no OU ou-ab12-cd34ef56"),
        ("r-nowhere", "is not this organisation's root"),
        (f"{units['root']},{units['sandbox']}", "is inside"),
    ]:
        assert_refused(aws, run("organization", f"OrganizationalUnits={given}"), cause)
    aws.client("organizations").disable_aws_service_access(ServicePrincipal=install.STACK_SETS)
    assert_refused(aws, run("organization", f"OrganizationalUnits={units['dev']}"), "activate-organizations-access")


def test_a_missing_or_damaged_zip_is_refused_before_anything_is_made(aws: Session, run: Install, folder: Path) -> None:
    (folder / "sweeper-x86_64.zip").write_bytes(b"cut short")
    assert_refused(aws, run("account", "Mode=report"), "sweeper-x86_64.zip does not match SHA256SUMS")
    (folder / "intake-x86_64.zip").unlink()
    assert_refused(aws, run("account", "Mode=report"), "intake-x86_64.zip is not in")


def test_a_bucket_that_lambda_cannot_use_is_refused(aws: Session, run: Install) -> None:
    assert_refused(aws, run("account", "Mode=report", "--bucket", "nowhere"), "has no bucket nowhere")
    aws.client("s3", region_name="us-east-1").create_bucket(Bucket="far-away")
    status, error = run("account", "Mode=report", "--bucket", "far-away")
    assert (status, "is in us-east-1" in error) == (2, True)


@pytest.mark.parametrize(
    ("region", "suffix"),
    [
        ("eu-west-1", "amazonaws.com"),
        ("us-gov-west-1", "amazonaws.com"),
        ("cn-north-1", "amazonaws.com.cn"),
        ("eusc-de-east-1", "amazonaws.eu"),
    ],
)
def test_the_templates_address_has_its_partitions_suffix(aws: Session, region: str, suffix: str) -> None:
    url = install.object_url(Session(region_name=region), "code", "v1/account.json")
    assert url == f"https://s3.{region}.{suffix}/code/v1/account.json"


@pytest.mark.parametrize("region", ["us-gov-west-1", "cn-north-1"])
@pytest.mark.parametrize("scope", ["account", "organization"])
def test_a_channel_is_refused_where_amazon_q_has_none(aws: Session, run: Install, scope: str, region: str) -> None:
    outcome = run(scope, "--region", region, "Mode=report", "SlackChannel=T0123ABCD/C0456EFGH")
    assert_refused(Session(region_name=region), outcome, "Amazon Q has no chat channels in GovCloud or China")


def test_govcloud_gets_a_template_with_no_chat_types(aws: Session, run: Install) -> None:
    assert run("account", "--region", "us-gov-west-1", "Mode=report") == (0, "")
    body = str(aws.client("cloudformation", region_name="us-gov-west-1").get_template(StackName="eks-janitor"))
    assert ("SweeperFunction" in body, "AWS::Chatbot" in body) == (True, False)


def test_a_channel_that_is_taken_is_answered_with_the_chat_topic(aws: Session) -> None:
    """moto has no chat channels, so CloudFormation's replies are scripted."""
    stack, now = install.Stack(aws, "eks-janitor", {}), datetime.now(UTC)
    failure = {
        **{"StackId": "id", "StackName": "eks-janitor", "EventId": "1", "Timestamp": now},
        **{"LogicalResourceId": "SlackConfiguration", "ResourceStatus": "CREATE_FAILED"},
        "ResourceStatusReason": "Slack channel C0456EFGH has already been configured",
    }
    rolled_back = {"StackName": "eks-janitor", "CreationTime": now, "StackStatus": "ROLLBACK_COMPLETE"}
    with Stubber(stack.client) as replies:
        replies.add_response("create_stack", {})
        replies.add_response("describe_stacks", {"Stacks": [rolled_back]})
        replies.add_response("describe_stack_events", {"StackEvents": [failure]})
        with pytest.raises(install.Refusal, match=r"(?s)SlackConfiguration: Slack channel .*CreateChatTopic=true"):
            stack.deploy({})


def test_somebody_elses_stack_is_not_overwritten(aws: Session, run: Install) -> None:
    body = '{"Resources": {"Queue": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "orders"}}}}'
    aws.client("cloudformation").create_stack(StackName="orders", TemplateBody=body)
    status, error = run("account", "--stack-name", "orders")
    assert (status, "is not one that this command or SAM made" in error) == (2, True)
