"""Runs the command line in a case, with all of time ten times faster."""

import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import time
from pathlib import Path

from .clock import Process
from .deployment import aws_environment
from .gateway import Gateway
from .story import Operator, Run

SPEED = 10

# What `guard` wraps. It asks the rig to play the case's deletion, and exits as that tool would.
DESTROY = """#!/bin/sh
cd "$(dirname "$0")"
case $1 in show) exec cat state.json ;; state | version) exit 1 ;; esac
: >said && exec 3<said && touch asked && echo "destroy: started"
relay() { while IFS= read -r line <&3; do printf '%s\\n' "$line"; done; }
until [ -e status ]; do sleep 0.5; relay; done
relay
status=$(cat status) && rm status && echo "destroy: exit $status" && exit "$status"
"""


def environment(gateway: Gateway, scratch: Path) -> dict[str, str]:
    """An operator's, on a machine whose state folder is this case's alone."""
    own = {"XDG_STATE_HOME": str(scratch.resolve() / "state"), "NO_COLOR": "1"}
    return os.environ | aws_environment(gateway.endpoint, "AKIAOPERATOR", gateway.a.region) | own


class Running:
    def __init__(self, run: Run, binary: Path, gateway: Gateway, scratch: Path, suffix: str) -> None:
        self.run, self.gateway, self.clock = run, gateway, gateway.a.clock
        self.tools, self.log = scratch.resolve() / f"bin{suffix}", scratch / f"command{suffix}.log"
        self.wrapped_runs, self.signalled, self.answered, self.terminal = 0, False, False, None
        shutil.rmtree(self.tools, ignore_errors=True)
        self.tools.mkdir()
        scripts = dict.fromkeys(("destroy", "eksctl", "terraform"), DESTROY)
        scripts["shell"] = f'#!/bin/bash\nset -- {binary.resolve()} "$@"\n{run.shell}\n'
        for name, script in scripts.items():
            (self.tools / name).write_text(script)
            (self.tools / name).chmod(0o755)
        (self.tools / "state.json").write_text(json.dumps(run.terraform_state or {}))
        run.before(scratch / "state")
        (self.tools / "input").write_text(run.stdin)
        self.out = self.log.open("wb", buffering=0)
        streams = {"stdin": (self.tools / "input").open(), "stdout": self.out, "stderr": self.out}
        if run.at_prompt:
            self.terminal, its_end = pty.openpty()
            os.set_blocking(self.terminal, False)
            streams = dict.fromkeys(streams, its_end)
        env = environment(gateway, scratch) | self.clock.environment_at(SPEED)
        env["PATH"] = f"{self.tools}:{env['PATH']}"
        gateway.note(f"eks-janitor {' '.join(run.arguments)}")
        program = self.tools / "shell" if run.shell else binary.resolve()
        self.process = subprocess.Popen(
            [program, *run.arguments], env=env, cwd=scratch, start_new_session=True, **streams
        )
        run.pid = self.process.pid

    def _say(self, text: str) -> None:
        if text and (self.run.prints or self.run.terraform_state):
            with (self.tools / "said").open("a") as said:
                said.write(text + "\n")

    def _play(self) -> Process:
        assert self.run.wrapped
        self.gateway.note("the wrapped command starts")
        self.gateway.story.say = self._say
        status = yield from self.run.wrapped()
        self.gateway.note(f"the wrapped command exits with {status}")
        (self.tools / "draft").write_text(str(status))
        (self.tools / "draft").replace(self.tools / "status")

    def attend(self) -> None:
        if self.run.wrapped and (self.tools / "asked").exists():
            (self.tools / "asked").unlink()
            self.wrapped_runs += 1
            self.clock.start(self._play())
        if not self.signalled and self.process.poll() is None and self.run.terminate_when():
            self.signalled = True
            self.process.send_signal(signal.SIGTERM)
        if self.run.at_prompt and (terminal := self.terminal) is not None:
            with contextlib.suppress(OSError):
                self.out.write(os.read(terminal, 65536))
            if not self.answered and b"[y/N]" in self.log.read_bytes():
                self.answered = True
                self.run.at_prompt()
                self.clock.after(120, lambda: os.write(terminal, b"y\r"))

    def finish(self, limit_s: float) -> list[str]:
        run = self.run
        run.output = self.log.read_text(errors="replace")
        self.gateway.notices.append(run.output)
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            return [f"{run.arguments[0]} is still running after {limit_s / 60:.0f} minutes"]
        short = []
        if self.process.returncode not in run.statuses:
            short.append(f"exit status {self.process.returncode}, not {' or '.join(map(str, run.statuses))}")
        if run.wrapped and self.wrapped_runs != run.wrapped_runs:
            short.append(f"the wrapped command ran {self.wrapped_runs} times, not {run.wrapped_runs}")
        return short


def run(operator: Operator, binary: Path, gateway: Gateway, scratch: Path) -> list[str]:
    """Returns the shortfalls. What each command prints counts as a notice."""
    clock, short, count = gateway.a.clock, [], 0
    for batch in operator.batches:
        running = []
        for one in batch:
            count += 1
            running.append(Running(one, binary, gateway, scratch, f"-{count}" if count > 1 else ""))
        began = last = time.monotonic()
        while any(it.process.poll() is None for it in running) and last - began < operator.limit_s / SPEED:
            time.sleep(0.005)
            with gateway.lock:
                before, last = last, time.monotonic()
                clock.skip((last - before) * (SPEED - 1))
                for it in running:
                    it.attend()
                clock.run_due()
        for it in running:
            with gateway.lock:
                it.attend()
            short += it.finish(operator.limit_s)
    return short
