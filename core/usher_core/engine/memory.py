"""All that a process keeps between events. `rules.remembering` says what that may be."""

import time
from collections import OrderedDict
from collections.abc import Iterable
from threading import Lock

from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Ref
from usher_core.rules.steps import Answer, Read

ANSWER_SECONDS = 1.0
MAX_VERSIONS = 10_000
"""Enough for the events that a burst leaves waiting in the Broker."""


class Memory:
    def __init__(self) -> None:
        self._answers: dict[Read, Answer] = {}
        self._answers_expire = 0.0
        self._versions: OrderedDict[tuple[Ref, str], None] = OrderedDict()
        self._lock = Lock()

    def answers(self) -> dict[Read, Answer]:
        """Ask before reading, so that an answer which was under way as these were dropped goes with them."""
        with self._lock:
            if (now := time.monotonic()) >= self._answers_expire:
                self._answers, self._answers_expire = {}, now + ANSWER_SECONDS
            return self._answers

    def drop_answers(self) -> None:
        with self._lock:
            self._answers_expire = 0.0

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
