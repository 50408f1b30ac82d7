"""Reads the product's SAM template as CloudFormation would: the transform, conditions and intrinsic functions."""

import logging
import os
import re
from pathlib import Path

from samtranslator.model.exceptions import InvalidDocumentException
from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse

from .wire import Json, Value

ACCOUNT = "111122223333"
HOME = "eu-west-1"
STACK = "eks-janitor"

logging.getLogger("samtranslator.metrics").setLevel(
    logging.ERROR
)  # It warns of unpublished metrics after every transform.

_NO_VALUE = object()
_ARNS = {
    "AWS::Lambda::Function": f"arn:aws:lambda:{HOME}:{ACCOUNT}:function:",
    "AWS::SQS::Queue": f"arn:aws:sqs:{HOME}:{ACCOUNT}:",
    "AWS::SNS::Topic": f"arn:aws:sns:{HOME}:{ACCOUNT}:",
    "AWS::DynamoDB::Table": f"arn:aws:dynamodb:{HOME}:{ACCOUNT}:table/",
    "AWS::IAM::Role": f"arn:aws:iam::{ACCOUNT}:role/",
    "AWS::IAM::ManagedPolicy": f"arn:aws:iam::{ACCOUNT}:policy/",
    "AWS::Events::Rule": f"arn:aws:events:{HOME}:{ACCOUNT}:rule/",
    "AWS::Events::EventBus": f"arn:aws:events:{HOME}:{ACCOUNT}:event-bus/",
    "AWS::Logs::LogGroup": f"arn:aws:logs:{HOME}:{ACCOUNT}:log-group:",
}


class TemplateError(Exception):
    pass


class UnknownParameter(TemplateError):
    """A case sets a parameter that the template does not have yet."""


class _NoManagedPolicies:
    def load(self) -> Json:
        return {}


class Template:
    """Physical names are `eks-janitor-<logical id>`, whatever name the template asks for."""

    def __init__(self, path: Path, overrides: dict[str, str], endpoint: str) -> None:
        os.environ["AWS_DEFAULT_REGION"] = HOME
        source = yaml_parse(path.read_text())
        declared = source.get("Parameters", {})
        values = {name: text_of(p["Default"]) for name, p in declared.items() if "Default" in p} | overrides
        if unknown := set(overrides) - set(declared):
            raise UnknownParameter(", ".join(sorted(unknown)))
        if odd := set(declared) - set(values):
            raise TemplateError(f"parameters that have no default: {sorted(odd)}")
        self.binaries: dict[str, str] = {}
        for logical, resource in source["Resources"].items():
            if resource["Type"] == "AWS::Serverless::Function":
                named = resource.get("Metadata", {}).get("BuildProperties", {}).get("Binary")
                self.binaries[logical] = named or Path(resource["Properties"]["CodeUri"]).name
                resource["Properties"]["CodeUri"] = "s3://local/code.zip"
        try:
            self.document = transform(source, values, _NoManagedPolicies())
        except InvalidDocumentException as error:
            raise TemplateError("; ".join(cause.message for cause in error.causes)) from error
        self.endpoint = endpoint
        self.values: Json = {
            name: value.split(",") if "List" in declared[name]["Type"] else value for name, value in values.items()
        } | {
            "AWS::AccountId": ACCOUNT,
            "AWS::Region": HOME,
            "AWS::Partition": "aws",
            "AWS::URLSuffix": "amazonaws.com",
            "AWS::StackName": STACK,
            "AWS::StackId": f"arn:aws:cloudformation:{HOME}:{ACCOUNT}:stack/{STACK}/0",
            "AWS::NoValue": _NO_VALUE,
        }

    def of_type(self, kind: str) -> dict[str, Json]:
        return {
            logical: self.resolve(resource.get("Properties", {}))
            for logical, resource in self.document["Resources"].items()
            if resource["Type"] == kind and ("Condition" not in resource or self._condition(resource["Condition"]))
        }

    def name(self, logical: str) -> str:
        fifo = str(self.document["Resources"][logical].get("Properties", {}).get("FifoQueue")).lower() == "true"
        return f"{STACK}-{logical}{'.fifo' if fifo else ''}"

    def arn(self, logical: str) -> str:
        return _ARNS.get(self.document["Resources"][logical]["Type"], "arn:aws:other:::") + self.name(logical)

    def ref(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        kind = self.document["Resources"][name]["Type"]
        if kind == "AWS::SQS::Queue":
            return f"{self.endpoint}/{ACCOUNT}/{self.name(name)}"
        return self.arn(name) if kind in ("AWS::SNS::Topic", "AWS::IAM::ManagedPolicy") else self.name(name)

    def _attribute(self, logical: str, attribute: str) -> Value:
        if attribute.endswith("Arn"):
            return self.arn(logical)
        return self.ref(logical) if attribute == "QueueUrl" else self.name(logical)

    def _condition(self, name: str) -> bool:
        return bool(self.resolve(self.document["Conditions"][name]))

    def _substitute(self, text: str, extra: Json) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1]
            if name.startswith("!"):
                return "${" + name[1:] + "}"
            if name in extra:
                return str(extra[name])
            return str(self._attribute(*name.split(".", 1)) if "." in name else self.ref(name))

        return re.sub(r"\$\{([^}]+)\}", value, text)

    def resolve(self, node: Value) -> Value:
        if isinstance(node, list):
            return [v for v in map(self.resolve, node) if v is not _NO_VALUE]
        if not isinstance(node, dict):
            return node
        key = next(iter(node), "")
        if len(node) != 1 or not (key.startswith("Fn::") or key in ("Ref", "Condition")):
            return {k: v for k, raw in node.items() if (v := self.resolve(raw)) is not _NO_VALUE}
        if key == "Fn::If":
            condition, yes, no = node[key]
            return self.resolve(yes if self._condition(condition) else no)
        match key, self.resolve(node[key]):
            case "Ref", name:
                return self.ref(name)
            case "Condition", name:
                return self._condition(name)
            case "Fn::GetAtt", path:
                return self._attribute(*(path.split(".", 1) if isinstance(path, str) else path))
            case "Fn::Sub", str(text):
                return self._substitute(text, {})
            case "Fn::Sub", [text, extra]:
                return self._substitute(text, extra)
            case "Fn::Join", [glue, parts]:
                return glue.join(map(str, parts))
            case "Fn::Split", [glue, text]:
                return text.split(glue)
            case "Fn::Select", [index, items]:
                return items[int(index)]
            case "Fn::FindInMap", [mapping, first, second]:
                return self.document["Mappings"][mapping][first][second]
            case "Fn::Equals", [left, right]:
                return text_of(left) == text_of(right)
            case "Fn::Not", [value]:
                return not value
            case "Fn::And", parts:
                return all(parts)
            case "Fn::Or", parts:
                return any(parts)
        raise TemplateError(f"the rig cannot evaluate {node}")


def text_of(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
