"""All that a process keeps between events. `rules.remembering` says what that may be."""

import time
from collections import OrderedDict
from collections.abc import Iterable
from threading import Lock

from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Ref
from usher_core.rules.steps import Answer, Awaited, Read

ANSWER_SECONDS = 1.0
MAX_VERSIONS = 10_000
"""Enough for the events that a burst leaves waiting in the Broker."""


class Answers:
    """Answers that are dropped together, at a fixed age or when none has been asked for in a while."""

    def __init__(self, lifetimes: int) -> None:
        self._lifetimes = lifetimes
        self._answers: dict[Read, Answer] = {}
        self._idle_at = self._old_at = 0.0
        self._lock = Lock()

    def current(self) -> dict[Read, Answer]:
        """Ask before reading, so that an answer which was under way as these were dropped goes with them."""
        with self._lock:
            if (now := time.monotonic()) >= min(self._idle_at, self._old_at):
                self._answers, self._old_at = {}, now + self._lifetimes * ANSWER_SECONDS
            self._idle_at = now + ANSWER_SECONDS
            return self._answers

    def drop(self) -> None:
        with self._lock:
            self._old_at = 0.0


class Memory:
    def __init__(self) -> None:
        self.answers = Answers(lifetimes=1)
        self.rivals = Answers(lifetimes=30)
        self._versions: OrderedDict[tuple[Ref, str], None] = OrderedDict()
        self._awaited: OrderedDict[Ref, Awaited] = OrderedDict()
        self._lock = Lock()

    def awaited(self, job: Ref) -> Awaited | None:
        return self._awaited.get(job)

    def await_pods(self, job: Ref, awaited: Awaited | None) -> None:
        with self._lock:
            self._awaited.pop(job, None)
            if awaited:
                self._awaited[job] = awaited
            if len(self._awaited) > MAX_VERSIONS:
                self._awaited.popitem(last=False)

    def expect_echoes(self, versions: Iterable[tuple[Ref, str]]) -> None:
        with self._lock:
            self._versions.update(dict.fromkeys(versions))
            while len(self._versions) > MAX_VERSIONS:
                self._versions.popitem(last=False)

    def is_echo(self, ref: Ref, payload: Manifest | None) -> bool:
        """True once for each version, so that an event which someone sends again is acted on."""
        key = ref, str(dig(payload, "metadata", "resourceVersion"))
        with self._lock:
            expected = key in self._versions
            self._versions.pop(key, None)
        return expected
