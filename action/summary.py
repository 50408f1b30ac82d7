"""The report of `guard` or `fix`, for the job summary."""

import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# GitHub drops a summary of over 1 MiB, and a character takes up to 4 bytes.
MAX_CHARS = 200_000
MAX_ITEMS = 100


def markdown(command: str, status: int, body: str) -> str:
    """All of `body` is in one code block, whose fence is longer than any in it, so none of it is markup."""
    if len(body) > MAX_CHARS:
        body = body[:MAX_CHARS].rpartition("\n")[0] + "\n(The rest is in the report.)"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    outcome = "passed" if status == 0 else f"ended with status {status}"
    return f"### eks-janitor {command} {outcome}\n\n{fence}text\n{body}\n{fence}\n"


def text(document: Json) -> str:
    paragraphs = [list(_report(report)) for report in document.get("reports", [])] or [
        ["The janitor changed nothing, and has no report."]
    ]
    paragraphs += [[f"The guard's own fault: {fault}"] for fault in document.get("faults", [])]
    if document.get("runs", 1) > 1:
        paragraphs.append([f"The command ran {document['runs']} times."])
    return "\n\n".join("\n".join(map(_printable, lines)) for lines in paragraphs)


def _report(report: Json) -> Iterator[str]:
    yield report["headline"]
    # What needs a person comes first, so that it is never what is left out.
    items = sorted(report["items"], key=lambda item: item["status"] != "kept")
    for item in items[:MAX_ITEMS]:
        yield f"  {item['status']:<12} {item['id']}  {item['what']}: {item['reason']}"
        yield from _step(item.get("next"), " " * 15)
        if restore := item.get("restore"):
            yield from _step({"advice": "To restore it", "command": restore}, " " * 15)
    if more := len(items[MAX_ITEMS:]) + sum(omitted["count"] for omitted in report["omitted"]):
        yield f"  and {more} more"
    leftovers = report.get("leftovers", {})
    things = leftovers.get("things", [])
    for thing in things[:MAX_ITEMS]:
        doubt = " (it may be a live cluster's)" if thing["probable"] else ""
        yield f"  {'left behind':<12} {thing['id']}  {thing['what']}: {thing['evidence']}{doubt}"
    if more := len(things[MAX_ITEMS:]) + leftovers.get("omitted", 0):
        yield f"  and {more} more left behind"
    for step in report["next"]:
        yield from _step(step, "")


def _step(step: Json | None, indent: str) -> Iterator[str]:
    if step:
        yield indent + step["advice"]
        if step.get("command"):
            yield f"{indent}  {step['command']}"


def _printable(line: str) -> str:
    """So that a name cannot start a line of its own, or turn the text round."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
