"""Keeps Spark's time for one queue: real time while anything happens there, and faster in between.

So hours of tasks take minutes, while a delay of Usher, Kueue or the API server counts for as long as it took.
The exception is a silence of over two seconds on a machine that is not busy, whose rest counts fiftyfold.
"""

import math
import time
from collections.abc import Iterator
from pathlib import Path

_QUIET_SECONDS = 2
"""How long nothing must have happened. Kueue gathers its reasons to look at a queue again for a second."""
_FAST = 50
_LONGEST_STEP_SECONDS = 0.5
_BUSY_SHARE = 0.85


class Machine:
    """Tells whether the cores are so busy that a silence may only be an event that waits for its turn."""

    def __init__(self) -> None:
        self._read_at, self._ticks, self._is_busy = time.monotonic(), _idle_and_all_ticks(), False

    @property
    def is_busy(self) -> bool:
        if time.monotonic() - self._read_at >= 0.5:
            before, self._ticks, self._read_at = self._ticks, _idle_and_all_ticks(), time.monotonic()
            idle, total = (now - then for now, then in zip(self._ticks, before, strict=True))
            self._is_busy = idle < (1 - _BUSY_SHARE) * total
        return self._is_busy


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._active_at = -math.inf

    def note_activity(self) -> None:
        self._active_at = time.monotonic()

    def advance(self, real_seconds: float, *, may_hurry: bool) -> Iterator[None]:
        """Move on in short steps, and yield after each. Any activity ends the fast ones."""
        self.now += real_seconds
        yield
        for _ in range(round(real_seconds * _FAST / _LONGEST_STEP_SECONDS) if may_hurry else 0):
            if time.monotonic() - self._active_at < _QUIET_SECONDS:
                return
            self.now += _LONGEST_STEP_SECONDS
            yield


def _idle_and_all_ticks() -> tuple[int, int]:
    ticks = [int(word) for word in Path("/proc/stat").read_text().partition("\n")[0].split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)
