"""Times each command on a small input and on one a hundred times larger, on the rig's model of AWS. Needs Linux."""

import argparse
import contextlib
import json
import os
import pty
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rig import terraform
from rig.builders import Case, Network
from rig.command import environment
from rig.scenes import dead_cluster
from rig.trial import Trial

MEBIBYTE = 1 << 20
TEMPLATE = Path(__file__).parents[2] / "infra/template.yaml"


@dataclass
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    calls: int


@dataclass
class Bench:
    """An account with one VPC, and a machine that is signed in to it."""

    trial: Trial
    net: Network
    binaries: Path

    @property
    def case(self) -> Case:
        return self.trial.case

    def janitor(self, *words: object, status: int, times: int = 1, terminal: bool = False) -> Timing:
        """The run of median time."""
        runs = [self.time([self.binaries / "eks-janitor", *words], status, terminal) for _ in range(times)]
        return next(run for run in runs if run.seconds == statistics.median_low(it.seconds for it in runs))

    def time(self, words: list[object], status: int, terminal: bool) -> Timing:
        gateway, log = self.trial.gateway, self.trial.scratch / "errors.log"
        ours, theirs = pty.openpty() if terminal else os.pipe()
        calls, began = gateway.calls.total(), time.perf_counter()
        with log.open("wb") as errors:
            reader = subprocess.Popen(["cat"], stdin=ours, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            env = environment(gateway, self.trial.scratch)
            process = subprocess.Popen([str(it) for it in words], env=env, stdout=theirs, stderr=errors)
        os.close(ours)
        os.close(theirs)
        # The kernel's own figure for a child's peak would include this Python process, which it was forked from.
        peak = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with contextlib.suppress(OSError):
                found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = max(peak, *map(int, found), 0)
            time.sleep(0.001 if time.perf_counter() - began < 2 else 0.05)
        seconds, (_, result, usage) = time.perf_counter() - began, ended
        process.returncode = os.waitstatus_to_exitcode(result)
        reader.wait()
        if process.returncode != status or gateway.harm:
            sys.exit(f"error: {words[1:]} ended with {process.returncode}: {gateway.harm} {log.read_text()[-2000:]}")
        return Timing(seconds, usage.ru_utime + usage.ru_stime, peak * 1024 / 1e6, gateway.calls.total() - calls)

    def leak(self, count: int) -> None:
        subnet, groups = self.net.subnets[0], [self.net.default_group]
        self.case.may_remove(*(self.case.cni_interface(subnet, groups) for _ in range(count)))

    def write(self, line: str, size: int, last: str = "") -> Path:
        file = self.trial.scratch / "output.log"
        file.write_text(line * ((size - len(last.encode())) // len(line.encode())) + last)
        return file

    def keep_records(self, count: int) -> None:
        """Fixes one leak, and copies the records of that job until there are so many, each with its own subnet."""
        self.leak(1)
        subnet = self.net.subnets[0].id
        self.janitor("fix", subnet, "--yes", status=0)
        for file in list((self.trial.scratch / "state").rglob("*@*.json")):
            text = file.read_text()
            for number in range(1, count):
                copy = file.with_name(f"{file.stem}{number}.json")
                copy.write_text(text.replace(f'"id":"{subnet}"', f'"id":"subnet-{number:017x}"'))

    def deploy(self) -> None:
        self.trial.deploy(TEMPLATE, self.binaries)
        self.trial.show_deployment()


def explain_leaks(bench: Bench, size: int) -> Timing:
    bench.leak(size)
    return bench.janitor("explain", bench.net.subnets[0].id, status=1, times=3)


def explain_balancers(bench: Bench, size: int) -> Timing:
    dead_cluster(bench.case, "shop", bench.net)
    for _ in range(size):
        bench.case.controller_balancer(bench.net, "shop")
    return bench.janitor("explain", "--cluster", "shop", status=1)


def explain_saved(bench: Bench, size: int) -> Timing:
    bench.leak(size)
    file = bench.trial.scratch / "saved.json"
    bench.janitor("explain", bench.net.subnets[0].id, "--save", file, status=1)
    return bench.janitor("explain", "--from", file, status=1, times=3)


def read_log(line: str) -> Callable[[Bench, int], Timing]:
    def run(bench: Bench, size: int) -> Timing:
        bench.leak(1)
        subnet = bench.net.subnets[0]
        file = bench.write(line.replace("SUBNET", subnet.id), size * 1024, "\n" + terraform.refusal(subnet))
        return bench.janitor("explain", "--from-error", file, status=1, times=3)

    return run


def fix_leaks(bench: Bench, size: int) -> Timing:
    bench.leak(size)
    return bench.janitor("fix", bench.net.subnets[0].id, "--yes", status=0)


def fix_with_records(bench: Bench, size: int) -> Timing:
    if size:
        bench.keep_records(size)
    bench.case.database(bench.net, [bench.net.default_group])
    return bench.janitor("fix", bench.net.vpc.id, "--yes", status=1, times=9)


def scan(bench: Bench, size: int) -> Timing:
    for number in range(size):
        dead_cluster(bench.case, f"pr-{number}", bench.case.network())
    return bench.janitor("scan", status=1, times=3)


def preflight(bench: Bench, size: int) -> Timing:
    cluster = bench.case.cluster("shop", bench.net)
    for _ in range(size):
        bench.case.karpenter_node(cluster)
    return bench.janitor("preflight", "--cluster", "shop", status=1, times=3)


def history(*flags: str) -> Callable[[Bench, int], Timing]:
    def run(bench: Bench, size: int) -> Timing:
        bench.keep_records(size)
        return bench.janitor("history", *flags, status=0, times=3)

    return run


def pass_on(guarded: bool, terminal: bool) -> Callable[[Bench, int], Timing]:
    def run(bench: Bench, size: int) -> Timing:
        file = bench.write("module.app.helm_release.web: Refreshing state... [id=web]\n", size * 1_000_000)
        guard = [bench.binaries / "eks-janitor", "guard", "--"] if guarded else []
        return sorted((bench.time([*guard, "cat", file], 0, terminal) for _ in range(5)), key=lambda it: it.seconds)[2]

    return run


def request(bench: Bench, _: int) -> Timing:
    bench.deploy()
    return bench.janitor("request", "--cluster", "shop", status=0, times=3)


PROGRESS = "aws_eks_cluster.this: Still destroying... [id=shop, 10s elapsed]\n"
JSON_LINE = json.dumps({"@message": "aws_vpc.this: Refreshing state...", "type": "refresh_start"}) + "\n"
LOGS = {
    "ordinary lines": "2026-03-04 09:31:40 waiting for the pods of node ip-10-0-1-17 to be evicted\n",
    "Terraform's progress": PROGRESS,
    "JSON lines": JSON_LINE,
    "a progress spinner": "\x1b[2K\r\x1b[32m|\x1b[0m",
    "one line": "x",
    "nothing but errors": "Error: deleting EC2 Subnet (SUBNET): api error DependencyViolation: it has dependencies\n",
}
ROWS: list[tuple[str, str, tuple[int, ...], Callable[[Bench, int], Timing]]] = [
    ("explain", "leaked ENIs", (50, 5000), explain_leaks),
    ("explain", "load balancers", (3, 300), explain_balancers),
    ("explain --from", "leaked ENIs", (50, 5000), explain_saved),
    *(("explain --from-error", f"KiB of {name}", (655, 65536), read_log(line)) for name, line in LOGS.items()),
    ("fix", "leaked ENIs", (3, 300), fix_leaks),
    ("fix", "records on disk", (0, 10_000), fix_with_records),
    ("scan", "dead clusters", (2, 200), scan),
    ("preflight", "nodes", (5, 500), preflight),
    ("history", "jobs", (100, 10_000), history()),
    ("history --summary", "jobs", (100, 10_000), history("--summary")),
    ("cat", "MB to a pipe", (1, 100), pass_on(guarded=False, terminal=False)),
    ("guard -- cat", "MB to a pipe", (1, 100), pass_on(guarded=True, terminal=False)),
    ("cat", "MB to a terminal", (1, 100), pass_on(guarded=False, terminal=True)),
    ("guard -- cat", "MB to a terminal", (1, 100), pass_on(guarded=True, terminal=True)),
    ("request", "target", (1,), request),
    ("demo", "story", (1,), lambda bench, _: bench.janitor("demo", status=0, times=3)),
]


@contextlib.contextmanager
def new_bench(binaries: Path) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Trial(lambda _: None, Path(scratch))) as trial:
        yield Bench(trial, trial.case.network(), binaries.resolve())


def sweepers_peak(binaries: Path, leaks: int) -> float:
    """The deployed sweeper's peak memory over its first minutes with a subnet that AWS refuses to delete."""
    with new_bench(binaries) as bench:
        bench.leak(leaks)
        bench.deploy()
        bench.case.a.try_delete(bench.net.subnets[0], "terraform")
        bench.trial.run(120, wall_s=900)
        deployment = bench.trial.deployment
        if not deployment or deployment.errors or not bench.trial.gateway.writes:
            sys.exit(f"error: the sweeper removed nothing: {deployment and deployment.errors}")
        return max(sandbox.peak_mb for _, sandbox in deployment.sandboxes.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder that has eks-janitor, intake and sweeper")
    parser.add_argument("only", nargs="?", default="", help="only the rows that contain this")
    arguments = parser.parse_args()
    print("| Command | Input | Time | CPU | Peak memory | AWS calls |\n|---|---|---|---|---|---|")
    for command, unit, sizes, run in ROWS:
        for size in sizes if arguments.only in f"{command} {unit}" else ():
            with new_bench(arguments.binaries) as bench:
                it = run(bench, size)
            figures = f"{it.seconds:.2f} s | {it.cpu_seconds:.2f} s | {it.megabytes:.0f} MB | {it.calls}"
            print(f"| `{command}` | {size:,} {unit} | {figures} |", flush=True)
    if arguments.only in "sweeper":
        print(f"The sweeper's peak with 20,000 leaked ENIs: {sweepers_peak(arguments.binaries, 20_000):.0f} MiB")


if __name__ == "__main__":
    main()
