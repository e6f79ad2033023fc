"""Keeps a job from waiting twice behind the burst of another queue.

Events are delivered in about the order of their sending. If that of a new job was long under way, so
will be that of its admission. The request that queued the job then waits a moment for Kueue instead.
For the burst's own jobs that would only hold up the threads, so each queue gets this once in a while.
"""

import time
from collections.abc import Generator
from datetime import timedelta
from threading import Lock

LATE = timedelta(seconds=5)
QUIET_SECONDS = 30
PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5)
MAX_WAITING = 2


class Backlog:
    def __init__(self) -> None:
        self._busy_until: dict[tuple[str, str], float] = {}
        self._waiting = 0
        self._lock = Lock()

    def pauses(self, namespace: str, queue: str, delay: timedelta) -> Generator[None, None, None]:
        """For a job that was just queued. Yields after each pause, if it is to wait at all. Close it."""
        if delay < LATE or not self._take_turn((namespace, queue)):
            return
        try:
            for seconds in PAUSES:
                time.sleep(seconds)
                yield
        finally:
            with self._lock:
                self._waiting -= 1

    def _take_turn(self, queue: tuple[str, str]) -> bool:
        now = time.monotonic()
        with self._lock:
            busy = {each: until for each, until in self._busy_until.items() if until > now}
            self._busy_until = busy | {queue: now + QUIET_SECONDS}
            may_wait = queue not in busy and self._waiting < MAX_WAITING
            self._waiting += may_wait
        return may_wait
