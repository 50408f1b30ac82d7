"""The two matchers that stand between a template and a working deployment: IAM policies and event patterns."""

import re
from typing import Any

from .wire import Json, Value


def listed(value: Value) -> list[Any]:
    return value if isinstance(value, list) else [value]


def like(pattern: str, text: str) -> bool:
    return re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), text, re.S) is not None


def allows(statements: list[Json], action: str, resource: str, context: Json) -> bool:
    context = {key.lower(): value for key, value in context.items()}
    effects = {s["Effect"] for s in statements if _applies(s, action, resource, context)}
    return effects == {"Allow"}


def _applies(statement: Json, action: str, resource: str, context: Json) -> bool:
    def covers(field: str, value: str, fold: Value = str) -> bool:
        patterns = listed(statement.get(field, statement.get("Not" + field, "*")))
        return any(like(fold(p), fold(value)) for p in patterns) != ("Not" + field in statement)

    return (
        covers("Action", action, str.lower)
        and covers("Resource", resource)
        and all(
            _holds(operator, [str(w) for w in listed(wanted)], context.get(key.lower()))
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    )


def _holds(operator: str, wanted: list[str], actual: Value) -> bool:
    quantifier, _, name = operator.rpartition(":")
    if name == "Null":
        return (actual is None) == (wanted[0].lower() == "true")
    negated = "Not" in name
    if actual is None:
        return quantifier != "ForAnyValue" and (name.endswith("IfExists") or negated or quantifier == "ForAllValues")
    if isinstance(actual, list) and not quantifier:
        return False  # A multivalued key such as aws:CalledVia needs a set operator.

    def one(value: str) -> bool:
        if "Like" in name or name.startswith("Arn"):
            return any(like(w, value) for w in wanted) != negated
        if name.startswith("Bool") or "IgnoreCase" in name:
            return (value.lower() in [w.lower() for w in wanted]) != negated
        return (value in wanted) != negated

    return (all if quantifier == "ForAllValues" else any)(one(v) for v in listed(actual))


_ABSENT = object()


def matches(pattern: Json, event: Value) -> bool:
    for key, wanted in pattern.items():
        value = event.get(key, _ABSENT) if isinstance(event, dict) else _ABSENT
        if key == "$or":
            found = any(matches(branch, event) for branch in wanted)
        elif isinstance(wanted, dict):
            found = any(matches(wanted, v) for v in listed(value))
        else:
            leaves = [_ABSENT if isinstance(v, dict) else v for v in listed(value)]
            found = any(_leaf(w, v) for w in wanted for v in leaves)
        if not found:
            return False
    return True


def _leaf(wanted: Value, value: Value) -> bool:
    if not isinstance(wanted, dict):
        return bool(wanted == value)
    ((kind, argument),) = wanted.items()
    if kind == "exists":
        return (value is not _ABSENT) == argument
    if kind == "anything-but":
        return value is not _ABSENT and not any(_leaf(a, value) for a in listed(argument))
    tests = {
        "prefix": str.startswith,
        "suffix": str.endswith,
        "wildcard": lambda text, pattern: like(pattern, text),
        "equals-ignore-case": lambda text, other: text.lower() == other.lower(),
    }
    return isinstance(value, str) and any(tests[kind](value, a) for a in listed(argument))
