"""Finds resources, statements and actions in a template."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from infra.derive.source import Json


def of_type(kind: str, resources: Json) -> dict[str, Json]:
    return {name: resource["Properties"] for name, resource in resources.items() if resource["Type"] == kind}


def statements(node: object) -> Iterator[Json]:
    """Every policy statement under `node`, in both arms of any condition."""
    if isinstance(node, dict) and "Effect" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from statements(child)


def statement(sid: str, node: object) -> Json:
    (found,) = (candidate for candidate in statements(node) if candidate["Sid"] == sid)
    return found


def actions(node: object, effect: str = "Allow") -> set[str]:
    named = [statement["Action"] for statement in statements(node) if statement["Effect"] == effect]
    return {action for entry in named for action in ([entry] if isinstance(entry, str) else entry)}


def changes(granted: set[str]) -> set[str]:
    return {action for action in granted if not re.search(":(Describe|Get|List)", action)}


def uncovered(needed: set[str], patterns: set[str]) -> set[str]:
    return {action for action in needed if not any(fnmatchcase(action, pattern) for pattern in patterns)}


def handler_needs(kind: str, handler: str) -> set[str]:
    """The rights that AWS declares for creating or deleting a type of resource."""
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", kind).schema
    return set(schema.get("handlers", {}).get(handler, {}).get("permissions", []))
