"""Writes the Terraform module's variables, and the settings of its resources. Run it with `make generate`."""

import re
import subprocess
from collections import defaultdict
from functools import partial

from infra.derive import hcl, source
from infra.derive.hcl import snake_case
from infra.derive.source import INFRA, Json

MODULE = INFRA / "terraform"
TOFU = INFRA.parent / ".venv/conda/bin/tofu"
HEADER = "# Written from ../template.yaml by `make generate`. Change that file, not this one.\n"

# For each type, the local that holds its resources, and the service and the path in their ARNs.
TYPES = {
    "AWS::Chatbot::MicrosoftTeamsChannelConfiguration": ("teams_channels", "", ""),
    "AWS::Chatbot::SlackChannelConfiguration": ("slack_channels", "", ""),
    "AWS::CloudTrail::Trail": ("trails", "", ""),
    "AWS::CloudWatch::Alarm": ("alarms", "cloudwatch", "alarm:{}"),
    "AWS::CloudWatch::Dashboard": ("dashboards", "", ""),
    "AWS::DynamoDB::Table": ("tables", "dynamodb", "table/{}"),
    "AWS::Events::EventBus": ("buses", "events", "event-bus/{}"),
    "AWS::Events::Rule": ("rules", "events", "rule/{}"),
    "AWS::IAM::ManagedPolicy": ("policies", "iam", "policy/{}"),
    "AWS::IAM::Role": ("roles", "iam", "role/{}"),
    "AWS::KMS::Key": ("keys", "", ""),
    "AWS::Lambda::EventSourceMapping": ("event_sources", "", ""),
    "AWS::Lambda::Function": ("functions", "lambda", "function:{}"),
    "AWS::Lambda::Permission": ("permissions", "", ""),
    "AWS::Logs::LogGroup": ("log_groups", "logs", "log-group:{}:*"),
    "AWS::S3::Bucket": ("buckets", "s3", "{}"),
    "AWS::S3::BucketPolicy": ("bucket_policies", "", ""),
    "AWS::SNS::Subscription": ("subscriptions", "", ""),
    "AWS::SNS::Topic": ("topics", "sns", "{}"),
    "AWS::SNS::TopicPolicy": ("topic_policies", "", ""),
    "AWS::SQS::Queue": ("queues", "sqs", "{}"),
    "AWS::SQS::QueuePolicy": ("queue_policies", "", ""),
}
NAME_PROPERTIES = ("AlarmName", "ConfigurationName", "DashboardName", "Name", "QueueName", "TopicName", "TrailName")
# The command finds the table by its name, and a bucket's must be unique in all of AWS.
SPECIAL_NAMES = {
    "Table": "${AWS::StackName}-jobs",
    "TrailBucket": "${AWS::StackName}-trail-${AWS::AccountId}-${AWS::Region}",
}
PSEUDO_PARAMETERS = {
    "AWS::AccountId": "local.account",
    "AWS::Partition": "local.partition",
    "AWS::StackName": "var.name",
    "AWS::URLSuffix": "local.dns_suffix",
}


class Scope:
    """What the names in one template stand for.

    Every name and ARN follows from the variables, so that a plan shows each policy in full.
    """

    def __init__(self, template: Json, region: str, arguments: dict[str, str]) -> None:
        self.resources: Json = template["Resources"]
        self.known = PSEUDO_PARAMETERS | {"AWS::Region": region} | arguments

    def resolve(self, reference: str) -> str:
        if reference in self.known:
            return self.known[reference]
        logical, _, attribute = reference.partition(".")
        kind = self.resources[logical]["Type"]
        if kind == "AWS::KMS::Key":
            return f'aws_kms_key.this["{snake_case(logical)}"].{"arn" if attribute else "key_id"}'
        if attribute == "Arn" or (not attribute and kind in ("AWS::SNS::Topic", "AWS::IAM::ManagedPolicy")):
            return hcl.interpolated(self._arn(logical), self.resolve)
        if not attribute and kind == "AWS::SQS::Queue":
            url = "https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/" + self._name(logical)
            return hcl.interpolated(url, self.resolve)
        return hcl.interpolated(self._name(logical), self.resolve)

    def settings(self, logical: str) -> str:
        """The resource's properties, with its region and its name."""
        properties = {k: v for k, v in self.resources[logical]["Properties"].items() if k not in NAME_PROPERTIES}
        own = {"Name": {"Fn::Sub": self._name(logical)}, "Region": {"Ref": "AWS::Region"}}
        return hcl.expression(own | properties, self.resolve)

    def _name(self, logical: str) -> str:
        properties = self.resources[logical]["Properties"]
        for name in NAME_PROPERTIES:
            if name in properties:
                return str(properties[name]["Fn::Sub"])
        words = snake_case(re.sub("(Alarm|Function|Logs|Policy|Role|Rule)$", "", logical)).replace("_", "-")
        return SPECIAL_NAMES.get(logical, "${AWS::StackName}-" + words)

    def _arn(self, logical: str) -> str:
        resource, name = self.resources[logical], self._name(logical)
        _, service, path = TYPES[resource["Type"]]
        if bus := resource["Properties"].get("EventBusName"):
            name = f"{self._name(bus['Ref'])}/{name}"
        region = "" if service in ("iam", "s3") else "${AWS::Region}"
        account = "" if service == "s3" else "${AWS::AccountId}"
        return f"arn:${{AWS::Partition}}:{service}:{region}:{account}:{path.format(name)}"


def files() -> dict[str, str]:
    """By name."""
    template = _named_after_module(source.without_stack_set(source.janitor()))
    variables = [_variable(name, parameter) for name, parameter in template["Parameters"].items()]
    texts = {"parameters.tf": "\n".join(variables), "template.tf": _locals(template)}
    return {name: _formatted(f"{HEADER}\n{text}") for name, text in texts.items()}


def _named_after_module(template: Json) -> Json:
    """A stack names its forwarders after its id, which the module lacks."""

    def change(node: Json) -> object:
        form = node.get("Fn::Sub", "")
        form = form if isinstance(form, str) else form[0]
        prefix = "eks-janitor-${InstallId}"
        return {"Fn::Sub": form.replace(prefix, "${AWS::StackName}-forwarder")} if prefix in form else node

    return source.rewrite(template, change)


def _locals(template: Json) -> str:
    arguments = {name: _argument(name, parameter) for name, parameter in template["Parameters"].items()}
    home = Scope(template, "local.region", arguments)
    handed_on = source.janitor()["Resources"]["Forwarder"]["Properties"]["Parameters"]
    given = {it["ParameterKey"]: it["ParameterValue"] for it in handed_on if it["ParameterKey"] != "InstallId"}
    given = {name: hcl.expression(value, home.resolve) for name, value in given.items()}
    other = Scope(_named_after_module(source.forwarder()), "region", given)

    maps: dict[str, list[str]] = defaultdict(list)
    for logical, resource in home.resources.items():
        entry = f"{snake_case(logical)} = {home.settings(logical)}"
        maps[TYPES[resource["Type"]][0]].append(_optional(entry, resource))
    for logical, resource in other.resources.items():
        entry = f'"${{region}}/{snake_case(logical)}" => {other.settings(logical)}'
        maps[TYPES[resource["Type"]][0]].append(f"{{ for region in var.regions : {entry} }}")
    for key, output in template["Outputs"].items():
        maps["outputs"].append(_optional(f"{key} = {hcl.expression(output['Value'], home.resolve)}", output))

    write = partial(hcl.expression, resolve=home.resolve)
    conditions = "".join(f"{snake_case(name)} = {write(rule)}\n" for name, rule in template["Conditions"].items())
    blocks = [f"{name} = merge(\n" + "".join(f"{part},\n" for part in parts) + ")\n" for name, parts in maps.items()]
    return "\n".join(f"locals {{\n{block}}}\n" for block in [conditions, *blocks])


def _optional(entry: str, owner: Json) -> str:
    text = f"{{\n{entry}\n}}" if "\n" in entry else f"{{ {entry} }}"
    if "Condition" not in owner:
        return text
    # Not `condition ? map : {}`, which makes Terraform look for one type that fits both.
    return f"{{ for key, value in {text} : key => value if {hcl.condition(owner['Condition'])} }}"


def _type(name: str, parameter: Json) -> str:
    if parameter["Type"] == "CommaDelimitedList" or name.endswith("Pattern"):
        return "list(string)"
    if parameter.get("AllowedValues") == ["true", "false"]:
        return "bool"
    return str(parameter["Type"]).lower()


def _argument(name: str, parameter: Json) -> str:
    """The variable, as the value that the template's parameter would have."""
    variable = f"var.{snake_case(name)}"
    if name.endswith("Pattern"):
        return f'join(",", {variable})'
    return f"tostring({variable})" if _type(name, parameter) == "bool" else variable


def _variable(name: str, parameter: Json) -> str:
    kind, value, default = _type(name, parameter), _argument(name, parameter), parameter.get("Default")
    write = partial(hcl.expression, resolve=str)
    check = rule = None
    if kind == "bool":
        default = default == "true"
    elif kind == "list(string)":
        default = [default] if default else []
    if "AllowedPattern" in parameter:
        pattern, rule = write(parameter["AllowedPattern"]), parameter["ConstraintDescription"]
        check = f"can(regex({pattern}, {value}))"
        if parameter["Type"] == "CommaDelimitedList":
            check = f'alltrue([for item in {value} : item != "" && can(regex({pattern}, item))])'
        if "MaxLength" in parameter:
            check += f" && length({value}) <= {parameter['MaxLength']}"
    elif kind != "bool":
        check = f"contains({write(parameter['AllowedValues'])}, {value})"
        rule = "must be one of " + ", ".join(map(str, parameter["AllowedValues"]))

    def for_lists(text: str) -> str:
        return write(re.sub(",? separated by commas", "", text))

    text = f"description = {for_lists(parameter['Description'].replace('this stack', 'this module'))}\n"
    text += f"type = {kind}\n" + ("" if default is None else f"default = {write(default)}\n") + "nullable = false\n"
    if check:
        text += (
            f"\nvalidation {{\ncondition = {check}\nerror_message = {for_lists(f'{snake_case(name)} {rule}.')}\n}}\n"
        )
    return f'variable "{snake_case(name)}" {{\n{text}}}\n'


def _formatted(text: str) -> str:
    return subprocess.run([TOFU, "fmt", "-"], input=text, env={}, text=True, stdout=subprocess.PIPE, check=True).stdout


if __name__ == "__main__":
    for file_name, content in files().items():
        (MODULE / file_name).write_text(content)
