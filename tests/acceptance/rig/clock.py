"""Wall time that can jump forward. Child processes follow it through libfaketime."""

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

Process = Iterator[float]
"""Something that happens over time: a generator that yields the seconds to wait before its next step."""


LIBFAKETIME = str(Path(__file__).parents[3] / ".venv/conda/lib/faketime/libfaketimeMT.so.1")


class Clock:
    def __init__(self, scratch: Path) -> None:
        self._skipped = 0.0
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._file = scratch / "faketime"
        self.started = time.time()
        self.frozen = False

    def now(self) -> float:
        return time.time() + self._skipped

    def skip(self, seconds: float) -> None:
        self._skipped += max(seconds, 0)

    def show_children(self) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(f"+{self._skipped:.3f}\n")
        draft.replace(self._file)

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (self.now() + seconds, next(self._order), action))

    def start(self, process: Process) -> None:
        wait = next(process, None)
        if wait is not None:
            self.after(wait, lambda: self.start(process))

    def run_due(self) -> None:
        while not self.frozen and self._timers and self._timers[0][0] <= self.now():
            heapq.heappop(self._timers)[2]()

    def next_due(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def environment_at(self, speed: int) -> dict[str, str]:
        """For a process whose clocks and sleeps all run `speed` times faster from now on."""
        return {"LD_PRELOAD": LIBFAKETIME, "FAKETIME": f"+{self._skipped:.3f} x{speed}"}

    def environment(self) -> dict[str, str]:
        self.show_children()
        return {
            "LD_PRELOAD": LIBFAKETIME,
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
