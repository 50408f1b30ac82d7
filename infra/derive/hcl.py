"""Writes a part of a CloudFormation template as a Terraform expression."""

import json
import re
from collections.abc import Callable

from infra.derive.source import NO_VALUE, Json

Resolve = Callable[[str], str]
"""Gives the expression for a name as Fn::Sub has it: a parameter, a resource or `Resource.Attribute`."""


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def condition(name: str) -> str:
    return f"local.{snake_case(name)}"


def expression(node: object, resolve: Resolve) -> str:
    if isinstance(node, list):
        return _list(node, resolve)
    if isinstance(node, str):
        return _quoted(node)
    if not isinstance(node, dict):
        return json.dumps(node)
    if len(node) == 1 and (call := _intrinsic(node, resolve)):
        return call
    entries = "".join(f"{_key(key)} = {expression(value, resolve)}\n" for key, value in node.items())
    fits_a_line = len(node) == 1 and entries.count("\n") == 1 and len(entries) < 90
    return f"{{ {entries.strip()} }}" if fits_a_line else f"{{\n{entries}}}"


def interpolated(form: str, resolve: Resolve) -> str:
    """`form` is in the syntax of Fn::Sub."""
    is_heredoc = "\n" in form
    text = ""
    for position, part in enumerate(re.split(r"\$\{([^}]+)\}", form)):
        if position % 2 == 0:
            text += part if is_heredoc else _quoted(part)[1:-1]
        elif re.fullmatch(r'"[^"]*"', inner := resolve(part)):
            text += inner[1:-1]
        else:
            text += f"${{{inner}}}"
    return f"<<-EOT\n{text}EOT" if is_heredoc else f'"{text}"'


def _quoted(text: str) -> str:
    return json.dumps(text).replace("${", "$${").replace("%{", "%%{")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z]\w*", key) else _quoted(key)


def _list(items: list[object], resolve: Resolve) -> str:
    written = [expression(item, resolve) for item in items]
    text = ", ".join(written)
    text = f"[{text}]" if len(text) < 90 and "\n" not in text else "[\n" + "".join(f"{it},\n" for it in written) + "]"
    is_sparse = any(isinstance(item, dict) and NO_VALUE in item.get("Fn::If", []) for item in items)
    return f"[for item in {text} : item if item != null]" if is_sparse else text


def _intrinsic(node: Json, resolve: Resolve) -> str | None:
    def of(part: object) -> str:
        return expression(part, resolve)

    match node:
        case {"Ref": "AWS::NoValue"}:
            return "null"
        case {"Ref": name}:
            return resolve(name)
        case {"Fn::GetAtt": [name, attribute]}:
            return resolve(f"{name}.{attribute}")
        case {"Fn::Sub": str(form)}:
            return interpolated(form, resolve)
        case {"Fn::Sub": [form, variables]}:
            return interpolated(form, lambda name: of(variables[name]) if name in variables else resolve(name))
        case {"Fn::Join": ["", {"Fn::Split": [unwanted, text]}]}:
            return f'replace({of(text)}, {of(unwanted)}, "")'
        case {"Fn::Join": [delimiter, items]}:
            return f"join({of(delimiter)}, {of(items)})"
        case {"Fn::Split": [delimiter, text]}:
            return f"split({of(delimiter)}, {of(text)})"
        case {"Fn::Select": [index, items]}:
            return f"element({of(items)}, {index})"
        case {"Fn::If": [name, yes, no]}:
            return f"{condition(name)} ? {of(yes)} : {of(no)}"
        case {"Condition": str(name)}:
            return condition(name)
        case {"Fn::Not": [{"Fn::Equals": [left, right]}]}:
            return f"{of(left)} != {of(right)}"
        case {"Fn::Equals": [left, right]}:
            return f"{of(left)} == {of(right)}"
        case {"Fn::And": parts}:
            return f"alltrue({of(parts)})"
        case {"Fn::Or": parts}:
            return f"anytrue({of(parts)})"
    if next(iter(node)).startswith("Fn::"):
        raise ValueError(f"{node} has no translation to Terraform; add one to {__name__}")
    return None
