"""Keeps the burst of one queue from delaying the new jobs of another more than it must.

Events are delivered in about the order of their sending. If that of a new job was long under way, so will
be those of its Workload. For the first such job of a queue, the request waits a moment for Kueue instead.
Further ones are the burst. They get only a Workload, whose event will bring their mark or their start.
"""

import time
from collections.abc import Callable
from datetime import timedelta
from threading import Lock, Semaphore

LATE = timedelta(seconds=5)
QUIET_SECONDS = 30
PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5)
MAX_WAITING = 2


class Backlog:
    def __init__(self) -> None:
        self._busy_until: dict[tuple[str, str], float] = {}
        self._lock, self._waiting = Lock(), Semaphore(MAX_WAITING)

    def is_first(self, namespace: str, queue: str) -> bool:
        """Notes a late job."""
        now = time.monotonic()
        with self._lock:
            busy = {each: until for each, until in self._busy_until.items() if until > now}
            self._busy_until = busy | {(namespace, queue): now + QUIET_SECONDS}
        return (namespace, queue) not in busy

    def wait_for(self, answered: Callable[[], bool]) -> None:
        """Asks a few times, unless that would hold up too many threads."""
        if not self._waiting.acquire(blocking=False):
            return
        try:
            for seconds in PAUSES:
                time.sleep(seconds)
                if answered():
                    return
        finally:
            self._waiting.release()
