"""Runs the acceptance cases against a SAM template and its binaries."""

import argparse
import fnmatch
import inspect
import json
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

from .command import environment
from .template import TemplateError, UnknownParameter
from .trial import Script, Trial, Verdict


@cache
def load(folder: Path) -> dict[str, Script]:
    return {
        f"{path.stem}/{name}": script
        for path in sorted(folder.glob("*.py"))
        for name, script in runpy.run_path(str(path), run_name=path.stem).items()
        if inspect.isfunction(script) and script.__module__ == path.stem and not name.startswith("_")
    }


def without_product(script: Script, scratch: Path, oracle: bool) -> Verdict:
    with closing(Trial(script, scratch)) as trial:
        if oracle:
            trial.start_oracle()
        trial.start_unguarded(reruns=oracle)
        trial.run()
        return trial.verdict()


def self_check(cases: dict[str, Script], out: Path) -> int:
    """A case that expects work must fail with no janitor, and pass with the oracle."""
    broken = 0
    for name, script in cases.items():
        alone, helped = without_product(script, out / name, False), without_product(script, out / name, True)
        problem = "passes with no janitor" if alone.done_s is not None and not alone.problems else ""
        problem = "" if name.startswith("quiet/") else problem
        problem = problem or ("" if name.endswith("_by_patrol") else "; ".join(helped.problems))
        broken += bool(problem)
        print(
            f"{'FAIL' if problem else 'ok  '} {name:72} "
            f"{problem or (helped.done_s and f'floor {helped.done_s:.0f} s') or ''}"
        )
    print(f"{len(cases) - broken} passed, {broken} failed")
    return broken


def play(name: str, cases: Path, out: Path, template: Path, bin_dir: Path) -> tuple[dict[str, Any], set[str]]:
    """Plays one case in a worker process. Returns its figures, and the reads that the rig answered as empty."""
    script = load(cases)[name]
    floor, unknown = without_product(script, out / name, True).done_s, []
    with closing(Trial(script, out / name)) as trial:
        if trial.case.operator:
            trial.run_command(template, bin_dir)
        else:
            try:
                trial.deploy(template, bin_dir)
                trial.run()
            except UnknownParameter as error:
                unknown = [f"the template has no parameter {error}"]
        verdict, deployment = trial.verdict(), trial.deployment
        verdict.shortfalls[:0] = unknown
    timed = not verdict.problems and not name.endswith("_by_patrol") and not trial.case.crash_after_writes
    lag = max(verdict.done_s - floor, 0) if timed and verdict.done_s and floor else None
    row = {"case": name, "problems": verdict.problems, "harm": bool(verdict.harm), "lag_s": lag}
    row |= {
        "calls": trial.gateway.calls.total(),
        "throttled": trial.gateway.throttled,
        "invocations": deployment.invocations if deployment else 0,
        "billed_s": deployment.billed_s if deployment else 0,
        "peak_mb": max((s.peak_mb for _, s in deployment.sandboxes.values()), default=0) if deployment else 0,
    }
    return row, trial.gateway.unmodelled


def judge(names: list[str], cases: Path, out: Path, template: Path, bin_dir: Path, jobs: int) -> int:
    rows, unmodelled = [], set()
    print(f"     {'case':72} {'lag s':>6} {'calls':>6} {'invoked':>7} {'billed s':>8} {'MB':>4}", flush=True)
    with ProcessPoolExecutor(jobs) as workers:
        for row, empty in workers.map(partial(play, cases=cases, out=out, template=template, bin_dir=bin_dir), names):
            rows.append(row)
            unmodelled |= empty
            lag = "" if row["lag_s"] is None else f"{row['lag_s']:.0f}"
            figures = f"{row['calls']:6} {row['invocations']:7} {row['billed_s']:8.1f} {row['peak_mb']:4.0f}"
            print(f"{'FAIL' if row['problems'] else 'ok  '} {row['case']:72} {lag:>6} {figures}", flush=True)
            for line in row["problems"][:8]:
                print(f"       {line}", flush=True)
    (out / "results.json").write_text(json.dumps(rows, indent=1))
    lags, failed = [r["lag_s"] for r in rows if r["lag_s"] is not None] or [0], sum(bool(r["problems"]) for r in rows)
    print(f"answered as empty: {', '.join(sorted(unmodelled)) or 'nothing'}")
    print(f"AWS calls: {sum(r['calls'] for r in rows)}")
    print(f"traces, notices and function logs: {out}")
    print(
        f"cases with harm: {sum(r['harm'] for r in rows)}; lag: median {statistics.median(lags):.0f} s, "
        f"worst {max(lags):.0f} s"
    )
    print(f"{len(rows) - failed} passed, {failed} failed")
    return failed


def stuck(script: Script, out: Path, at: float, command: list[str]) -> int:
    """Plays the case with no janitor, then runs a command against the account, with AWS's waits 10 times faster."""
    with closing(Trial(script, out)) as trial:
        if at:
            trial.run(at)
        else:
            trial.clock.frozen = True
        env = environment(trial.gateway, out) | trial.clock.environment()
        process = subprocess.Popen(command, env=env)
        while process.poll() is None:
            time.sleep(0.01)
            if at:
                with trial.lock:
                    trial.clock.skip(0.09)
                    trial.clock.show_children()
                    trial.clock.run_due()
        verdict = trial.verdict()
    print(
        f"rig: {trial.gateway.calls.total()} calls, {trial.gateway.writes} writes; "
        f"{'; '.join(verdict.problems) or 'as expected'}",
        file=sys.stderr,
    )
    return 3 if verdict.harm else process.returncode


def main() -> int:
    ours, command = (
        (sys.argv[1:], []) if "--" not in sys.argv else (sys.argv[1 : (n := sys.argv.index("--"))], sys.argv[n + 1 :])
    )
    parser = argparse.ArgumentParser(
        prog="run", description=__doc__, usage="run [options] [pattern ...] [-- command ...]"
    )
    parser.add_argument("pattern", nargs="*", help="part of a case's name; every case by default")
    parser.add_argument("--template", type=Path, default=Path("infra/template.yaml"))
    parser.add_argument("--bin-dir", type=Path, default=Path("target/debug"))
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent.parent / "cases")
    parser.add_argument("--out", type=Path, help="folder for traces and results.json")
    parser.add_argument("--jobs", type=int, default=2, help="how many cases are played at a time")
    parser.add_argument("--list", action="store_true", help="print each case and its story")
    parser.add_argument("--self-check", action="store_true", help=self_check.__doc__)
    parser.add_argument(
        "--at", type=float, default=5400, help="with a command: seconds into the story; 0 freezes it at its start"
    )
    args = parser.parse_args(ours)
    cases = {
        n: s for n, s in load(args.cases).items() if any(fnmatch.fnmatch(n, f"*{p}*") for p in args.pattern or [""])
    }
    out = args.out or Path(tempfile.mkdtemp(prefix="acceptance-"))
    if not cases or (command and len(cases) > 1):
        parser.error(f"{len(cases)} cases match")
    if args.list:
        print("\n".join(f"{name}\n    {' '.join((script.__doc__ or '').split())}" for name, script in cases.items()))
        return 0
    if command:
        return stuck(*cases.values(), out, args.at, command)
    try:
        if args.self_check:
            return int(bool(self_check(cases, out)))
        return int(bool(judge(list(cases), args.cases, out, args.template, args.bin_dir, args.jobs)))
    except (TemplateError, FileNotFoundError) as error:
        print(f"cannot deploy: {error}")
        return 2


if __name__ == "__main__":
    sys.exit(main())
