"""Reads facts out of the Rust source. Much of what the template depends on is private, and so cannot be asked for."""

import re
from collections import defaultdict
from datetime import timedelta

from infra.release import ROOT

ACTION = r'"([a-z0-9-]+:[A-Z][A-Za-z]+)"'


def code(*paths: str, without: str = "") -> str:
    """The files and folders as one text, without their tests, comments and imports. `without` is a folder's name."""
    files = [file for path in paths for file in (sorted((ROOT / path).rglob("*.rs")) or [ROOT / path])]
    texts = [file.read_text() for file in files if file.stem != "tests" and without not in file.parts]
    joined = re.sub(r"(?ms)^#\[cfg\(test\)\]\n[^\n]*\{$.*?^\}$", "", "\n".join(texts))
    return re.sub(r"(?m)^\s*//.*|^(pub\S* )?use [^;]*;", "", joined)


def found(pattern: str, text: str) -> set[str]:
    """Never empty, so that a test cannot pass because the source has changed its shape."""
    matches = set(re.findall(pattern, text))
    assert matches, f"the Rust source has nothing like {pattern}"
    return matches


def constant(name: str, text: str) -> str:
    """The expression that it is set to."""
    (value,) = found(rf"(?s)const {name}:[^=]+= (.*?);\n", text)
    return value


def duration(name: str, text: str) -> timedelta:
    unit, number = re.findall(r"TimeDelta::(\w+)\((\d+)\)", constant(name, text))[0]
    return timedelta(**{unit: int(number)})


def resource_types(name: str, text: str) -> set[str]:
    """Those in a constant's list, whether written out or named."""
    value = constant(name, text)
    named = re.findall(r"\b[A-Z][A-Z_]+\b", re.sub(r'"[^"]*"', "", value))
    model = code("shared/core/src/model")
    return found(r'"(AWS::[\w:]+)"', value + "".join(constant(it, model) for it in named))


def definitions(text: str) -> dict[str, str]:
    """The text from each function or constant to the next, by name. Namesakes are joined."""
    parts = re.split(r"(?m)^ {0,4}(?:pub\S* )?(?:async )?(?:fn|const) (\w+)", text)
    joined: dict[str, str] = defaultdict(str)
    for name, body in zip(parts[1::2], parts[2::2], strict=True):
        joined[name] += body
    return dict(joined)


def actions_reached(callers: str, adapters: str) -> set[str]:
    """The actions of the adapters' functions that `callers` names, and of those that they name in turn."""
    unreached, reached = definitions(adapters), ""
    while named := unreached.keys() & set(re.findall(r"\w+(?=\()|(?<=::)\w+|\b[A-Z_]+\b", callers)):
        callers = "".join(unreached.pop(name) for name in named)
        reached += callers
    return found(ACTION, reached)
