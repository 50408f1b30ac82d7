"""Works out a template as CloudFormation would, for given parameters."""

import re
from collections.abc import Callable

from infra.derive.source import NO_VALUE, Json

ACCOUNT = "123456789012"
HOME = "eu-west-1"
INSTALL_ID = "install"

# With these, every conditional resource and statement exists.
EVERYTHING_ON = {
    "Regions": "us-east-1,us-west-2",
    "StackNamePattern": "eksctl-ci-*, preview-*",
    "ClusterNamePattern": "ci-*,preview-*",
    "RoleNamePattern": "nodes-*,karpenter-*",
    "TerminateOrphanNodes": "true",
    "RemoveUnownedInterfaces": "true",
    "NotificationEmail": "ops@example.com",
    "TopicNotices": "needs-person",
    "SlackChannel": "T0123ABCD/C0456EFGH",
    "TeamsChannel": "11111111-1111-1111-1111-111111111111/22222222-2222-2222-2222-222222222222/19%3Aa%40thread.tacv2",
    "CreateChatTopic": "true",
    "ChatNotices": "all",
    "HubAccountId": "999999999999",
    "PermissionsBoundary": f"arn:aws:iam::{ACCOUNT}:policy/boundary",
    "CreateTrail": "true",
    "Architecture": "arm64",
    "LogRetentionDays": "30",
}

ARNS = {
    "AWS::CloudWatch::Alarm": "cloudwatch:{region}:{account}:alarm:{name}",
    "AWS::DynamoDB::Table": "dynamodb:{region}:{account}:table/{name}",
    "AWS::Events::EventBus": "events:{region}:{account}:event-bus/{name}",
    "AWS::Events::Rule": "events:{region}:{account}:rule/{name}",
    "AWS::IAM::ManagedPolicy": "iam::{account}:policy/{name}",
    "AWS::IAM::Role": "iam::{account}:role/{name}",
    "AWS::KMS::Key": "kms:{region}:{account}:key/{name}",
    "AWS::Lambda::Function": "lambda:{region}:{account}:function:{name}",
    "AWS::Logs::LogGroup": "logs:{region}:{account}:log-group:{name}:*",
    "AWS::S3::Bucket": "s3:::{name}",
    "AWS::SNS::Topic": "sns:{region}:{account}:{name}",
    "AWS::SQS::Queue": "sqs:{region}:{account}:{name}",
}


class Deployed:
    """`namer` gives the physical name of a resource whose template does not."""

    def __init__(
        self,
        template: Json,
        settings: dict[str, str],
        region: str = HOME,
        account: str = ACCOUNT,
        namer: Callable[[str], str] = str,
    ) -> None:
        self.template, self.region, self.account, self.namer = template, region, account, namer
        self.values: Json = {
            "AWS::AccountId": account,
            "AWS::NoValue": NO_VALUE,
            "AWS::Partition": "aws",
            "AWS::Region": region,
            "AWS::StackId": f"arn:aws:cloudformation:{region}:{account}:stack/eks-janitor/{INSTALL_ID}",
            "AWS::StackName": "eks-janitor",
            "AWS::URLSuffix": "amazonaws.com",
        }
        assert settings.keys() <= template["Parameters"].keys()
        if "Default" not in template["Parameters"].get("Mode", {}):
            settings = {"Mode": "fix"} | settings
        for name, parameter in template["Parameters"].items():
            value = settings[name] if name in settings else str(parameter["Default"])
            readers: Json = {"CommaDelimitedList": lambda text: text.split(","), "Number": int, "String": str}
            self.values[name] = readers[parameter["Type"]](value)

    def resources(self) -> Json:
        return self._section("Resources")

    def outputs(self) -> dict[str, str]:
        return {key: output["Value"] for key, output in self._section("Outputs").items()}

    def arn(self, logical: str) -> str:
        resource, name = self.template["Resources"][logical], self._name(logical)
        if bus := resource["Properties"].get("EventBusName"):
            name = f"{self._value(bus)}/{name}"
        return "arn:aws:" + ARNS[resource["Type"]].format(region=self.region, account=self.account, name=name)

    def _section(self, name: str) -> Json:
        return {key: self._value(entry) for key, entry in self.template[name].items() if self._exists(entry)}

    def _exists(self, entry: Json) -> bool:
        return "Condition" not in entry or self._value({"Condition": entry["Condition"]}) is True

    def _name(self, logical: str) -> str:
        resource = self.template["Resources"][logical]
        assert self._exists(resource), f"{logical} is referred to, and does not exist"
        for key in ("Name", resource["Type"].split("::")[-1] + "Name"):
            if key in resource["Properties"]:
                return str(self._value(resource["Properties"][key]))
        return self.namer(logical)

    def _reference(self, reference: str) -> object:
        if reference in self.values:
            return self.values[reference]
        logical, _, attribute = reference.partition(".")
        match self.template["Resources"][logical]["Type"], attribute:
            case (_, "Arn") | ("AWS::SNS::Topic" | "AWS::IAM::ManagedPolicy", ""):
                return self.arn(logical)
            case "AWS::SQS::Queue", "":
                return f"https://sqs.{self.region}.amazonaws.com/{self.account}/{self._name(logical)}"
        return self._name(logical)

    def _value(self, node: object) -> object:
        if isinstance(node, list):
            return [value for value in map(self._value, node) if value != NO_VALUE]
        if not isinstance(node, dict):
            return node
        if "Fn::If" in node:
            name, yes, no = node["Fn::If"]
            return self._value(yes if self._value({"Condition": name}) else no)
        return self._call({key: value for key, it in node.items() if (value := self._value(it)) != NO_VALUE})

    def _call(self, node: Json) -> object:
        match node:
            case {"Ref": name}:
                return self._reference(name)
            case {"Fn::GetAtt": path}:
                return self._reference(".".join(path))
            case {"Fn::Sub": argument}:
                form, own = (argument, {}) if isinstance(argument, str) else argument
                return re.sub(
                    r"\$\{(.+?)\}", lambda it: str(own[it[1]] if it[1] in own else self._reference(it[1])), form
                )
            case {"Fn::Join": [delimiter, items]}:
                return delimiter.join(items)
            case {"Fn::Split": [delimiter, text]}:
                return text.split(delimiter)
            case {"Fn::Select": [index, items]}:
                return items[index]
            case {"Condition": str(name)} if len(node) == 1:
                return self._value(self.template["Conditions"][name])
            case {"Fn::Equals": [left, right]}:
                return left == right
            case {"Fn::Not": [value]}:
                return not value
            case {"Fn::And": values}:
                return all(values)
            case {"Fn::Or": values}:
                return any(values)
        return node
