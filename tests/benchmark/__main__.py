"""Measures the packaged functions' cold start, memory and size beside a Python handler. Needs Linux, for /proc."""

import argparse
import contextlib
import json
import re
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import certifi
import trustme

from .stand_in import Call, StandIn

HERE = Path(__file__).parent
MEGABYTE = 1_000_000
# The Rust SDK reads the first, and boto3 the second.
ROOTS_VARIABLES = ("SSL_CERT_FILE", "AWS_CA_BUNDLE")
SETTINGS = {
    "AWS_REGION": "eu-west-1",
    "AWS_DEFAULT_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "AWS_LAMBDA_FUNCTION_NAME": "benchmark",
    "AWS_LAMBDA_FUNCTION_VERSION": "1",
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "128",
    "JANITOR_TABLE": "jobs",
    "JANITOR_QUEUE_URL": "tickets",
    "JANITOR_TOPIC_ARN": "notices",
    "JANITOR_ACCOUNT": "123456789012",
    "JANITOR_SWEEPER_ROLE": "sweeper",
    "JANITOR_DEPLOYMENT": "benchmark",
    "JANITOR_MODE": "fix",
    "JANITOR_STACK_NAME_PATTERN": "*",
    "JANITOR_CLUSTER_NAME_PATTERN": "*",
    "JANITOR_ROLE_NAME_PATTERN": "eksctl-*",
    "JANITOR_RETRY": "true",
    "JANITOR_TERMINATE_ORPHAN_NODES": "false",
    "JANITOR_REMOVE_UNOWNED_INTERFACES": "false",
}


@dataclass
class Run:
    milliseconds: float
    megabytes: float
    calls: list[Call]
    items: dict[str, Any]
    ticket: str


@dataclass
class Certificates:
    server: ssl.SSLContext
    roots: Path

    @classmethod
    def issue(cls, folder: Path) -> Self:
        """The roots are Mozilla's and the stand-in's own, so that a function loads as many as it would on Lambda."""
        authority, server = trustme.CA(key_type=trustme.KeyType.RSA), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA).configure_cert(server)
        # Left to choose, OpenSSL agrees on P-384 with rustls and on the much cheaper X25519 with boto3.
        server.set_ecdh_curve("X25519")
        (folder / "roots.pem").write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        return cls(server, folder / "roots.pem")


def cold_start(command: list[str], event: object, items: dict[str, Any], certificates: Certificates) -> Run:
    with contextlib.closing(StandIn(certificates.server)) as aws:
        aws.items = dict(items)
        aws.events.put(event)
        environment = SETTINGS | aws.variables() | dict.fromkeys(ROOTS_VARIABLES, str(certificates.roots))
        began = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            try:
                outcome, reply = aws.replies.get(timeout=30)
                elapsed = time.perf_counter() - began
                (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            finally:
                process.kill()
    if outcome != "response" or b"itemIdentifier" in reply:
        sys.exit(f"error: {command[0]} failed: {reply!r}")
    return Run(elapsed * 1000, int(kibibytes) * 1024 / MEGABYTE, aws.calls, aws.items, aws.ticket)


def compare(folder: Path, name: str, event: object, items: dict[str, Any], times: int) -> Run:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        certificates = Certificates.issue(Path(scratch))
        for _ in range(times):
            ours.append(cold_start([str(folder / name / "bootstrap")], event, items, certificates))
            theirs.append(cold_start([sys.executable, str(HERE / "handler.py")], ours[-1].calls, {}, certificates))
            if ours[-1].calls != theirs[-1].calls:
                sys.exit(f"error: the baseline made other calls than {name}")
    rust, python = (statistics.median(run.milliseconds for run in runs) for runs in (ours, theirs))
    peaks = (max(run.megabytes for run in runs) for runs in (ours, theirs))
    zipped = (folder / f"{name}.zip").stat().st_size / MEGABYTE
    print(
        f"| {name} | {len(ours[0].calls)} | {rust:.0f} ms | {python:.0f} ms | {python / rust:.1f} "
        f"| {next(peaks):.1f} MB | {next(peaks):.1f} MB | {zipped:.1f} MB |"
    )
    return ours[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmark", description=__doc__)
    parser.add_argument("folder", type=Path, help="what `make package` left: target/lambda")
    parser.add_argument("--times", type=int, default=15, help="cold starts of each, in turn")
    arguments = parser.parse_args()
    print("| Function | AWS calls | First reply | In Python | Times faster | Peak memory | In Python | Zipped |")
    print("|---|---|---|---|---|---|---|---|")
    event = json.loads((HERE.parent / "events/delete-cluster.json").read_text())
    opened = compare(arguments.folder, "intake", event, {}, arguments.times)
    batch = {"Records": [{"messageId": "1", "body": opened.ticket}]}
    swept = compare(arguments.folder, "sweeper", batch, opened.items, arguments.times)
    if ("ec2", "DeleteNetworkInterface") not in swept.calls:
        sys.exit("error: the sweeper did not remove the leak, so that was no whole look")


main()
