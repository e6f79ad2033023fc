"""Lets one event at a time work on a job, within one process.

This only saves work: Usher's own writes cause events that would race with the reconcile that made them,
and lose at the API server. Correctness never depends on it, since replicas share no lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from weakref import WeakValueDictionary

from usher_core.model.resources import Ref


class Turns:
    def __init__(self, patience_seconds: float = 2) -> None:
        self._patience_seconds = patience_seconds
        self._locks: WeakValueDictionary[Ref, Lock] = WeakValueDictionary()
        self._awaited: set[tuple[Ref, str]] = set()
        self._guard = Lock()

    @contextmanager
    def at(self, ref: Ref) -> Iterator[bool]:
        """Yields whether the turn came. If it did not, the caller goes ahead as another replica would."""
        with self._guard:
            lock = self._locks.setdefault(ref, Lock())
        ours = lock.acquire(timeout=self._patience_seconds)
        try:
            yield ours
        finally:
            if ours:
                lock.release()

    @contextmanager
    def unless_awaited(self, ref: Ref, workload: str) -> Iterator[bool]:
        """Yields False at once if another such caller has yet to begin, and so will see what this one would.

        If that one fails, its own event is delivered again. The Workload tells apart two jobs of one name.
        """
        with self._guard:
            awaited = (ref, workload) in self._awaited
            self._awaited.add((ref, workload))
        if awaited:
            yield False
            return
        with self.at(ref):
            with self._guard:
                self._awaited.remove((ref, workload))
            yield True
