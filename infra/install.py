#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["boto3"]
# ///
"""Installs or updates eks-janitor from the release that this file lies in.

  install.py account Mode=report NotificationEmail=team@example.com
  install.py organization OrganizationalUnits=ou-ab12-cd34ef56

It checks the files and the settings before it creates anything. An account's first install must say Mode. In an
update, a setting that is left out keeps its value.
"""

# One file, because a release carries it to a machine that has no checkout.

from __future__ import annotations

import argparse
import hashlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

try:
    from boto3 import Session
    from botocore.exceptions import BotoCoreError, ClientError, WaiterError
    from botocore.loaders import Loader
except ImportError:
    print("error: this needs boto3: run `pip install boto3` first", file=sys.stderr)
    sys.exit(2)

if TYPE_CHECKING:
    from mypy_boto3_cloudformation.type_defs import ParameterTypeDef, StackTypeDef

Json = dict[str, Any]
Settings = dict[str, str]

STACK_SETS = "member.org.stacksets.cloudformation.amazonaws.com"
CHANNELS = ("SlackChannel", "TeamsChannel")
PARTITIONS_WITHOUT_CHANNELS = ("aws-cn", "aws-us-gov")
UNIT_LISTS = ("OrganizationalUnits", "FixOrganizationalUnits")
WORKED_OUT = ("CodeBucket", "CodePrefix", "ManagementAccountId", "OptInRegions", "OrganizationId")


class Refusal(Exception):
    """Its text names the cause and the remedy."""


@dataclass
class Release:
    folder: Path

    def read(self, name: str) -> bytes:
        """The file, if it is as it was released."""
        for needed in ("SHA256SUMS", name):
            if not (self.folder / needed).is_file():
                raise Refusal(f"{needed} is not in {self.folder}: download the whole release into one folder")
        content = (self.folder / name).read_bytes()
        lines = [line.split() for line in (self.folder / "SHA256SUMS").read_text().splitlines()]
        if [hashlib.sha256(content).hexdigest(), name] not in lines:
            raise Refusal(f"{name} does not match SHA256SUMS: download the release again")
        return content

    def template(self, name: str) -> Json:
        template: Json = json.loads(self.read(name))
        return template


class Upload:
    """The files that CloudFormation fetches from a bucket."""

    def __init__(self, release: Release, templates: list[str], architecture: str) -> None:
        names = [*templates, f"intake-{architecture}.zip", f"sweeper-{architecture}.zip"]
        self.files = {name: release.read(name) for name in names}
        # Named after its content, because CloudFormation updates a function only when its key changes.
        self.prefix = f"eks-janitor/{hashlib.sha256(b''.join(self.files.values())).hexdigest()[:16]}/"

    def to(self, aws: Session, bucket: str, owner: str) -> None:
        print(f"Uploading to s3://{bucket}/{self.prefix}", flush=True)
        for name, content in self.files.items():
            # Whoever can write to the bucket chooses the code, so it must be this account's.
            aws.client("s3").put_object(Bucket=bucket, Key=self.prefix + name, Body=content, ExpectedBucketOwner=owner)


class Stack:
    def __init__(self, aws: Session, name: str, template: Json) -> None:
        self.client, self.name, self.template = aws.client("cloudformation"), name, template
        self.found = self._describe()
        if not self.found:
            return
        status = self.found["StackStatus"]
        # The CDK's stack has this description too, but other logical ids and none of the parameters.
        if self.found.get("Description") != template["Description"] or "Mode" not in self.previous():
            raise Refusal(f"stack {name} is not one that this command or SAM made: update it the way it was made")
        if status == "ROLLBACK_COMPLETE":
            raise Refusal(f"stack {name} failed when it was first made: delete it, and run this again")
        if not status.endswith("_COMPLETE"):
            raise Refusal(f"stack {name} is {status}: run this again once that is over or mended")

    def previous(self) -> Settings:
        parameters = self.found.get("Parameters", []) if self.found else []
        return {it["ParameterKey"]: it.get("ParameterValue", "") for it in parameters}

    def outputs(self) -> Settings:
        return {it["OutputKey"]: it["OutputValue"] for it in (self.found.get("Outputs", []) if self.found else [])}

    def settings(self, given: Settings) -> Settings:
        """A value for each parameter: the given one, or else the stack's, or else the default."""
        declared, previous = self.template["Parameters"], self.previous()
        for name, parameter in declared.items():
            if "Default" not in parameter and name not in (*given, *previous, *WORKED_OUT):
                raise Refusal(
                    f"there is no stack {self.name} in {self.client.meta.region_name}, and a first install must say "
                    + " or ".join(f"{name}={value}" for value in parameter.get("AllowedValues", ["VALUE"]))
                )
        settings = {name: previous.get(name, str(it.get("Default", ""))) for name, it in declared.items()}
        return settings | given

    def deploy(self, settings: Settings, url: str | None = None) -> None:
        parameters: list[ParameterTypeDef] = [{"ParameterKey": k, "ParameterValue": v} for k, v in settings.items()]
        request: Json = {"StackName": self.name, "Parameters": parameters, "Capabilities": ["CAPABILITY_IAM"]}
        request |= {"TemplateURL": url} if url else {"TemplateBody": json.dumps(self.template)}
        print(f"{'Updating' if self.found else 'Creating'} stack {self.name}. Ctrl-C ends only the wait.", flush=True)
        try:
            if self.found:
                self.client.update_stack(**request)
            else:
                self.client.create_stack(**request)
            waiter = self.client.get_waiter("stack_update_complete" if self.found else "stack_create_complete")
            # A StackSet over a large organisation takes hours.
            waiter.wait(StackName=self.name, WaiterConfig={"Delay": 10, "MaxAttempts": 6 * 60 * 12})
        except ClientError as error:
            if "No updates are to be performed" not in str(error):
                raise
        except WaiterError as error:
            cause = self._first_failure() or str(error)
            if "has already been configured" in cause:
                cause += (
                    "\nAn account may have one Amazon Q configuration for a channel. Leave the channel empty, and add "
                    "the chat topic to that configuration. A hub always has the topic; an account needs "
                    "CreateChatTopic=true."
                )
            raise Refusal(f"stack {self.name} was not deployed: {cause}") from error
        self.found = self._describe()

    def _describe(self) -> StackTypeDef | None:
        try:
            return self.client.describe_stacks(StackName=self.name)["Stacks"][0]
        except ClientError as error:
            if "does not exist" in str(error):
                return None
            raise

    def _first_failure(self) -> str | None:
        """Of the latest deployment. Later failures only follow from it."""
        failure = None
        pages = self.client.get_paginator("describe_stack_events").paginate(StackName=self.name)
        for event in (event for page in pages for event in page["StackEvents"]):
            reason = event.get("ResourceStatusReason", "")
            if event["ResourceStatus"].endswith("_FAILED"):
                failure = f"{event['LogicalResourceId']}: {reason}"
            elif reason == "User Initiated":
                break
        return failure


def parse_settings(arguments: list[str], template: Json) -> Settings:
    return dict(parse_setting(argument, template["Parameters"]) for argument in arguments)


def parse_setting(argument: str, declared: Json) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in argument.partition("="))
    if not equals:
        raise Refusal(f"{argument!r} is not NAME=VALUE; put quotes around a value that has a space")
    names = [known for known in declared if known not in WORKED_OUT]
    if name in CHANNELS and name not in names:
        raise Refusal(f"{name} cannot be set: Amazon Q has no chat channels in GovCloud or China")
    if name not in names:
        raise Refusal(f"there is no setting {name!r}; there are {', '.join(sorted(names))}")
    parameter, values = declared[name], [value]
    if parameter["Type"] == "CommaDelimitedList":
        # Of an OU's ARN, only the id counts.
        values = list(dict.fromkeys(re.sub(r"^arn:.*/", "", item) for item in items(value)))
    for item in values:
        allowed = [str(choice) for choice in parameter.get("AllowedValues", [item])]
        if item not in allowed:
            raise Refusal(f"{name} must be one of {', '.join(allowed)}; got {item!r}")
        if not re.fullmatch(parameter.get("AllowedPattern", ".*"), item) or len(item) > parameter.get(
            "MaxLength", 4096
        ):
            raise Refusal(f"{name} {parameter['ConstraintDescription']}; got {item!r}")
    return name, ",".join(values)


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def template_file(aws: Session, stem: str) -> str:
    lacks_channels = aws.get_partition_for_region(aws.region_name) in PARTITIONS_WITHOUT_CHANNELS
    return f"{stem}-no-channels.json" if lacks_channels else f"{stem}.json"


def object_url(aws: Session, bucket: str, key: str) -> str:
    """As CloudFormation reaches it, whatever endpoint this machine is set to use."""
    suffixes = {it["partition"]: it["dnsSuffix"] for it in Loader().load_data("endpoints")["partitions"]}
    return f"https://s3.{aws.region_name}.{suffixes[aws.get_partition_for_region(aws.region_name)]}/{bucket}/{key}"


def check_regions(aws: Session, regions: list[str]) -> set[str]:
    """Returns the regions that this account has opted in to."""
    known = aws.client("ec2").describe_regions(AllRegions=True)["Regions"]
    statuses = {region["RegionName"]: region["OptInStatus"] for region in known}
    for region in regions:
        if region == aws.region_name:
            raise Refusal(f"Regions must not name the janitor's own region, {region}, which is always covered")
        if region not in statuses:
            raise Refusal(f"Regions names {region}, and there is no such region")
        if statuses[region] == "not-opted-in":
            raise Refusal(f"Regions names {region}, which this account has not enabled")
    return {region for region, status in statuses.items() if status == "opted-in"}


def warn_without_trail(aws: Session, other_regions: list[str]) -> None:
    """With no trail, EventBridge is not told of the calls that Terraform and people make."""
    try:
        trails = aws.client("cloudtrail").describe_trails(includeShadowTrails=True)["trailList"]
    except (BotoCoreError, ClientError) as error:
        print(f"warning: could not check that the account has a CloudTrail trail: {error}", file=sys.stderr)
        return
    if not any(trail.get("IsMultiRegionTrail") or not other_regions for trail in trails):
        print(
            "warning: the account has no CloudTrail trail for the janitor's regions, so it will hear only of "
            "CloudFormation's deletions, and not of Terraform's. To add one, run this again with CreateTrail=true.",
            file=sys.stderr,
        )


def check_organization(aws: Session, account: str) -> Settings:
    """Returns the parameters that name the organisation."""
    client = aws.client("organizations")
    organization = client.describe_organization()["Organization"]
    management = organization["MasterAccountId"]
    if account != management:
        try:
            delegates = client.list_delegated_administrators(ServicePrincipal=STACK_SETS)["DelegatedAdministrators"]
        except client.exceptions.AccessDeniedException:
            delegates = []
        if account not in [delegate["Id"] for delegate in delegates]:
            raise Refusal(
                f"account {account} is neither the management account ({management}) nor a delegated administrator "
                "of StackSets that may call organizations:ListDelegatedAdministrators"
            )
    pages = client.get_paginator("list_aws_service_access_for_organization").paginate()
    if STACK_SETS not in pages.search("EnabledServicePrincipals[].ServicePrincipal"):
        raise Refusal(
            "StackSets has no trusted access to the organisation: in the management account, run "
            "`aws cloudformation activate-organizations-access`"
        )
    return {"OrganizationId": organization["Id"], "ManagementAccountId": management}


def check_units(aws: Session, units: list[str]) -> None:
    client = aws.client("organizations")
    roots = [root["Id"] for root in client.list_roots()["Roots"]]

    def ancestors(unit: str) -> Iterator[str]:
        while unit not in roots:
            unit = client.list_parents(ChildId=unit)["Parents"][0]["Id"]
            yield unit

    for unit in units:
        if units.count(unit) > 1:
            raise Refusal(f"{unit} is in both {' and '.join(UNIT_LISTS)}: give both lists, with it in one")
        if unit.startswith("r-") and unit not in roots:
            raise Refusal(f"{unit} is not this organisation's root, which is {roots[0]}")
        try:
            if unit not in roots:
                client.describe_organizational_unit(OrganizationalUnitId=unit)
        except client.exceptions.OrganizationalUnitNotFoundException as error:
            raise Refusal(f"this organisation has no OU {unit}") from error
        if outer := next((ancestor for ancestor in ancestors(unit) if ancestor in units), None):
            raise Refusal(f"{unit} is inside {outer}, which already covers it: name only one of them")


def own_bucket(aws: Session, account: str) -> str:
    """Made if need be. S3 makes a new bucket private and encrypted."""
    client, name = aws.client("s3"), f"eks-janitor-code-{account}-{aws.region_name}"
    place: Json = {"CreateBucketConfiguration": {"LocationConstraint": aws.region_name}}
    try:
        client.create_bucket(Bucket=name, **({} if aws.region_name == "us-east-1" else place))
    except client.exceptions.BucketAlreadyOwnedByYou:
        pass
    except client.exceptions.BucketAlreadyExists as error:
        raise Refusal(f"another account has the bucket {name}: name one of your own with --bucket") from error
    return name


def check_bucket(aws: Session, name: str, account: str) -> None:
    try:
        region = aws.client("s3").head_bucket(Bucket=name, ExpectedBucketOwner=account).get("BucketRegion")
    except ClientError as error:
        raise Refusal(f"account {account} has no bucket {name} that you may use: name one with --bucket") from error
    if region not in (None, aws.region_name):
        raise Refusal(f"bucket {name} is in {region}, and Lambda takes code only from its own, {aws.region_name}")


def install_account(aws: Session, account: str, release: Release, options: argparse.Namespace) -> Stack:
    file = template_file(aws, "account")
    stack = Stack(aws, options.stack_name or "eks-janitor", release.template(file))
    settings = stack.settings(parse_settings(options.settings, stack.template))
    upload = Upload(release, [file], settings["Architecture"])
    opted_in = check_regions(aws, items(settings["Regions"]))
    # A region that is being dropped stays trusted for this update, which has to delete its forwarder.
    regions = {*items(settings["Regions"]), *items(stack.previous().get("Regions", ""))}
    settings["OptInRegions"] = ",".join(sorted(regions & opted_in))

    bucket = options.bucket or settings["CodeBucket"] or own_bucket(aws, account)
    check_bucket(aws, bucket, account)
    upload.to(aws, bucket, account)
    url = object_url(aws, bucket, upload.prefix + file)
    stack.deploy(settings | {"CodeBucket": bucket, "CodePrefix": upload.prefix}, url)
    if settings["CreateTrail"] != "true":
        warn_without_trail(aws, items(settings["Regions"]))
    return stack


def install_organization(aws: Session, account: str, release: Release, options: argparse.Namespace) -> Stack:
    if options.bucket:
        raise Refusal("--bucket is for one account: the hub makes its own")
    stack = Stack(aws, options.stack_name or "eks-janitor-hub", release.template(template_file(aws, "hub")))
    settings = stack.settings(parse_settings(options.settings, stack.template))
    upload = Upload(release, ["member.json", "member-forwarder.json"], settings["Architecture"])
    units = [unit for name in UNIT_LISTS for unit in items(settings[name])]
    if not units and not stack.found:
        raise Refusal("name the OUs to cover, or the root: OrganizationalUnits=ou-ab12-cd34ef56")
    check_regions(aws, items(settings["Regions"]))
    settings |= check_organization(aws, account) | {"CodePrefix": upload.prefix}
    check_units(aws, units)

    # The StackSets need the code, and the code needs the hub's bucket.
    if not stack.found:
        stack.deploy(settings | dict.fromkeys(UNIT_LISTS, ""))
    upload.to(aws, stack.outputs()["CodeBucketName"], account)
    stack.deploy(settings)
    modes = [f"{unit} in {settings['Mode']} mode" for unit in items(settings["OrganizationalUnits"])]
    modes += [f"{unit} in fix mode" for unit in items(settings["FixOrganizationalUnits"])]
    print(f"The hub covers {', '.join(modes) or 'no OU, and so no account'}.")
    return stack


def main(arguments: list[str], folder: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scope", choices=["account", "organization", "organisation"])
    parser.add_argument("settings", nargs="*", default=[], metavar="NAME=VALUE", help="a parameter of the template")
    parser.add_argument("--region", type=str.strip, help="the janitor's own region")
    parser.add_argument("--profile", type=str.strip)
    parser.add_argument("--stack-name", type=str.strip, help="eks-janitor or eks-janitor-hub by default")
    parser.add_argument("--bucket", type=str.strip, help="a bucket of this account and region, for the code")
    options = parser.parse_intermixed_args(arguments)
    try:
        aws = Session(region_name=options.region, profile_name=options.profile)
        if not aws.region_name:
            raise Refusal("no region is set: give --region")
        account = aws.client("sts").get_caller_identity()["Account"]
        install = install_account if options.scope == "account" else install_organization
        stack = install(aws, account, Release(folder), options)
    except (Refusal, BotoCoreError, ClientError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(f"{stack.name} is deployed in account {account}, {aws.region_name}, with Mode={stack.previous()['Mode']}.")
    print(f"Notices go to {stack.outputs()['TopicArn']}. To check an account, run `eks-janitor doctor` in it.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Path(__file__).parent))
