"""What the functions of one process share."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Self
from weakref import WeakValueDictionary

from usher_core.client.cluster import Cluster
from usher_core.engine.cache import Cache
from usher_core.kinds import queued_kinds
from usher_core.model.kind import Kind
from usher_core.model.settings import Settings
from usher_functions.source_tokens import SourceTokens
from usher_functions.telemetry.observer import Observer


class KeyedLock:
    """Lets one thread at a time work on a job.

    This only saves requests: Usher's own writes cause events that would race with the reconcile that made
    them, and lose at the API server. No promise depends on it, since replicas share no lock.
    """

    def __init__(self, patience_seconds: float = 2) -> None:
        self._patience_seconds = patience_seconds
        self._locks: WeakValueDictionary[Hashable, Lock] = WeakValueDictionary()
        self._waiting: dict[Hashable, list[str]] = {}
        self._guard = Lock()

    @contextmanager
    def lock(self, key: Hashable) -> Iterator[bool]:
        """Yield whether the lock was got in time. If not, the caller goes ahead as another replica would."""
        with self._guard:
            lock = self._locks.setdefault(key, Lock())
        is_ours = lock.acquire(timeout=self._patience_seconds)
        try:
            yield is_ours
        finally:
            if is_ours:
                lock.release()

    @contextmanager
    def coalesce(self, key: Hashable, work: Hashable, item: str = "") -> Iterator[list[str]]:
        """Yield, under the lock, the items of every thread that came for this work while the first waited.

        Each later thread gets an empty list at once. The first has yet to read anything, so it will see all
        that they would have.
        """
        with self._guard:
            items = self._waiting.setdefault((key, work), [])
            items.append(item)
            is_first = len(items) == 1
        if not is_first:
            yield []
            return
        with self.lock(key):
            with self._guard:
                del self._waiting[key, work]
            yield items


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    settings: Settings
    kinds: Sequence[Kind]
    locks: KeyedLock = field(default_factory=KeyedLock)
    cache: Cache = field(default_factory=Cache)
    source_tokens: SourceTokens = field(default_factory=SourceTokens)
    observer: Observer = field(default_factory=Observer)

    @classmethod
    def from_environment(cls) -> Self:
        """Build the context. This opens no connection, so it is safe before the server forks."""
        settings = Settings.from_environment(os.environ)
        return cls(Cluster.from_environment(settings.api_timeout_seconds), settings, queued_kinds())

    def observed_by(self, observer: Observer) -> Self:
        self.cluster.on_request = observer.requested
        return replace(self, observer=observer)
