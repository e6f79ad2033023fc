"""Stands in for Knative's Broker: delivers events from threads, retries them, and delivers their replies."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from usher_functions.standalone.events import Event, Message, Sink

# A waiting event takes about this much memory besides its body.
_OVERHEAD_BYTES = 2048


@dataclass(frozen=True)
class Limits:
    concurrency: int = 8
    backlog_bytes: int = 64 * 2**20
    # The retries take about 220 s in all. A retry is how Usher looks again while pods terminate, so a
    # longer pause would leave freed quota unused.
    retries: int = 20
    first_delay_seconds: float = 0.2
    longest_delay_seconds: float = 15

    def delay_seconds(self, failures: int) -> float:
        return min(self.first_delay_seconds * 2.0**failures, self.longest_delay_seconds)


class _Delivery(NamedTuple):
    due: float
    order: int
    failures: int
    message: Message


class Broker:
    """Delivers events to one function. Like Knative's, it keeps no order, and drops its backlog on exit."""

    def __init__(self, url: str, warn: Callable[[str], None], limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._sink = Sink(url, self._limits.concurrency)
        self._warn = warn
        self._waiting: list[_Delivery] = []
        self._order = itertools.count()
        self._backlog_bytes = 0
        self._closed = False
        self._lock = threading.Lock()
        self._work = threading.Condition(self._lock)
        self._room = threading.Condition(self._lock)

    def __enter__(self) -> Self:
        for _ in range(self._limits.concurrency):
            threading.Thread(target=self._deliver_for_ever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._work.notify_all()
            self._room.notify_all()
        self._sink.close()

    def publish(self, event: Event) -> None:
        """Add the event to the backlog.

        This blocks while the backlog is full, so that further changes wait at the API server.
        """
        message = Message.of(event)
        with self._lock:
            self._room.wait_for(lambda: self._closed or self._backlog_bytes < self._limits.backlog_bytes)
            if not self._closed:
                self._schedule(message)

    def drain(self, seconds: float) -> bool:
        """Wait for the backlog to empty, retries and replies included. Return whether it did in time."""
        with self._lock:
            return self._room.wait_for(lambda: self._backlog_bytes == 0, seconds)

    def _deliver_for_ever(self) -> None:
        while (delivery := self._next()) is not None:
            message, failures = delivery.message, delivery.failures
            answer = self._sink.send(message)
            again = answer.worth_retrying and failures < self._limits.retries
            if not (answer.accepted or again or self._closed):
                self._warn(f"Dropped {message} after {answer} on try {failures + 1}.")
            with self._lock:
                # A retry or a reply replaces the finished delivery. Waiting for room here could deadlock.
                if again:
                    self._schedule(message, failures + 1, self._limits.delay_seconds(failures))
                elif answer.reply is not None:
                    self._schedule(answer.reply)
                self._backlog_bytes -= _cost(message)
                self._room.notify_all()

    def _schedule(self, message: Message, failures: int = 0, delay: float = 0) -> None:
        self._backlog_bytes += _cost(message)
        heapq.heappush(
            self._waiting, _Delivery(time.monotonic() + delay, next(self._order), failures, message)
        )
        self._work.notify()

    def _next(self) -> _Delivery | None:
        with self._lock:
            while not self._closed:
                remaining = self._waiting[0].due - time.monotonic() if self._waiting else None
                if remaining is not None and remaining <= 0:
                    delivery = heapq.heappop(self._waiting)
                    if self._waiting:
                        # This thread may have been the only one that was waiting with a timeout.
                        self._work.notify()
                    return delivery
                self._work.wait(remaining)
        return None


def _cost(message: Message) -> int:
    return len(message.body) + _OVERHEAD_BYTES
