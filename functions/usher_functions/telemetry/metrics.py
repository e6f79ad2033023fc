"""Defines and records every metric.

No attribute names a job. Their values come from Usher's code, or are the names of namespaces and of what an
administrator has set up in Kueue.
"""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from opentelemetry.metrics import CallbackOptions, Histogram, Meter, Observation

from usher_core.client.cluster import ApiRequest
from usher_core.engine.census import UNKNOWN, Census
from usher_core.model.names import State
from usher_functions.telemetry.observer import Handled

T = TypeVar("T")

_WORK_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
# Kueue records an admission to the second, and a lost event delays a start until the next sweep.
_WAIT_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800)


class Metrics:
    def __init__(self, meter: Meter, *, is_scraped: bool) -> None:
        def gauge(name: str, unit: str, description: str, *keys: str) -> _Gauge:
            made = _Gauge(keys, repeats=is_scraped)
            meter.create_observable_gauge(name, [made.take], unit, description)
            return made

        def seconds(name: str, description: str, bounds: tuple[float, ...] = _WORK_SECONDS) -> Histogram:
            return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=bounds)

        self._events = meter.create_counter("usher.events", "{event}", "Events, by outcome.")
        self._event_time = seconds("usher.event.duration", "The time to answer an event.")
        self._reconcile_time = seconds("usher.reconcile.duration", "The time to reconcile one job.")
        self._requests = meter.create_counter("usher.api.requests", "{request}", "API server requests.")
        self._request_time = seconds("usher.api.request.duration", "The time of an API server request.")
        self._start_delay = seconds("usher.job.start.delay", "From admission to start.", _WAIT_SECONDS)
        self._sweeps = meter.create_counter("usher.sweeps", "{sweep}", "Sweeps that ended, by outcome.")
        self._used = meter.create_counter("usher.usage", "s", "Resource-seconds of quota that has gone back.")
        self._preempted = meter.create_counter("usher.executors.preempted", "{pod}", "Preempted extras.")
        self._jobs = gauge("usher.jobs", "{job}", "Jobs that a sweep counted.", "state", "reason")
        self._executors = gauge("usher.executors", "{pod}", "Executors.", "state", "cluster_queue")
        self._stalled = gauge("usher.stalled", "s", "The age of the oldest stall.", "cause", "cluster_queue")
        self._counted = gauge("usher.jobs.counted", "s", "When a sweep last counted, in Unix time.")

    def requested(self, request: ApiRequest) -> None:
        code = str(request.status or "none")
        self._requests.add(1, {"method": request.method, "resource": request.resource, "code": code})
        self._request_time.record(request.seconds, {"method": request.method})

    def handled(self, kind: str, handled: Handled) -> None:
        journal, error = handled.journal, {"error": handled.error} if handled.error else {}
        self._events.add(1, {"kind": kind, "outcome": handled.outcome, **error})
        self._event_time.record(handled.seconds, {"kind": kind})
        for resource, seconds in journal.reconcile_times:
            self._reconcile_time.record(seconds, {"kind": resource.qualified_name})
        for resource, seconds in journal.start_delays:
            self._start_delay.record(seconds, {"kind": resource.qualified_name})
        for namespace, used in journal.used:
            for key, amount in used.items():
                # A scrape would overwrite an attribute that is called `namespace`.
                self._used.add(amount, {"job_namespace": namespace, **key._asdict()})
        for queue, count in journal.preempted.items():
            self._preempted.add(count, {"cluster_queue": queue})
        if sweep := journal.sweep:
            self._sweeps.add(1, {"outcome": "failed" if sweep.failed else "sound"})
            if sweep.census is not None:
                self._count(sweep.census)

    def _count(self, census: Census) -> None:
        now = time.time()
        self._jobs.set({(str(state), ""): 0 for state in (*State, UNKNOWN)} | _flat(census.jobs))
        self._executors.set(_flat(census.executors))
        self._stalled.set({key: max(0, now - at.timestamp()) for key, at in _flat(census.stalled).items()})
        self._counted.set({(): now})


def _flat(nested: Mapping[str, Mapping[str, T]]) -> dict[tuple[str, ...], T]:
    return {(outer, inner): value for outer, each in nested.items() for inner, value in each.items()}


class _Gauge:
    """A gauge that exports each value once, unless it `repeats`, as it has to for a scrape.

    The SDK's own gauge would push a value long after another replica had a newer one.
    """

    def __init__(self, keys: Sequence[str], *, repeats: bool) -> None:
        self._keys, self._repeats = keys, repeats
        self._unsent: deque[list[Observation]] = deque(maxlen=1)
        self._last: Mapping[tuple[str, ...], float] = {}

    def set(self, values: Mapping[tuple[str, ...], float]) -> None:
        # A series that has nothing left is set to 0. If it merely ended, a query would keep its last value.
        ended = {labels: 0 for labels, value in self._last.items() if value}
        self._last = {**ended, **values}
        self._unsent.append(
            [Observation(n, dict(zip(self._keys, labels, strict=True))) for labels, n in self._last.items()]
        )

    def take(self, _: CallbackOptions) -> list[Observation]:
        with suppress(IndexError):
            return self._unsent[-1] if self._repeats else self._unsent.pop()
        return []
