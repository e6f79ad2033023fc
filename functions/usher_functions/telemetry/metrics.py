"""Defines and records every metric.

Each attribute's values come from Usher's code or configuration, never from an object.
"""

import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress

from opentelemetry.metrics import CallbackOptions, Histogram, Meter, Observation

from usher_core.client.cluster import ApiRequest
from usher_core.model.names import State
from usher_core.sweep.scope import UNKNOWN
from usher_functions.telemetry.observer import Handled

_WORK_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
# Kueue records an admission to the second, and a lost event delays a start until the next sweep.
_WAIT_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800)


class Metrics:
    def __init__(self, meter: Meter) -> None:
        def seconds(name: str, description: str, bounds: tuple[float, ...] = _WORK_SECONDS) -> Histogram:
            return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=bounds)

        self._events = meter.create_counter("usher.events", "{event}", "Events, by outcome.")
        self._event_time = seconds("usher.event.duration", "The time to answer an event.")
        self._reconcile_time = seconds("usher.reconcile.duration", "The time to reconcile one job.")
        self._requests = meter.create_counter("usher.api.requests", "{request}", "API server requests.")
        self._request_time = seconds("usher.api.request.duration", "The time of an API server request.")
        self._start_delay = seconds("usher.job.start.delay", "From admission to start.", _WAIT_SECONDS)
        self._sweeps = meter.create_counter("usher.sweeps", "{sweep}", "Sweeps that ended, by outcome.")
        self._jobs = _Gauge(meter, "usher.jobs", "{job}", "Jobs that a sweep counted, by state and reason.")
        self._counted = _Gauge(meter, "usher.jobs.counted", "s", "When that was, in Unix time.")
        self._zeros = {(str(state), ""): 0 for state in (*State, UNKNOWN)}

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
        if sweep := journal.sweep:
            self._sweeps.add(1, {"outcome": "failed" if sweep.failed else "sound"})
            if sweep.jobs is not None:
                self._count(sweep.jobs)

    def _count(self, jobs: Mapping[str, Mapping[str, int]]) -> None:
        counts = {(state, reason): n for state, each in jobs.items() for reason, n in each.items()}
        # A series with no jobs left is set to 0. If it merely ended, a query would keep its last value.
        self._zeros = zeros = self._zeros | dict.fromkeys(counts, 0)
        self._jobs.set(Observation(n, {"state": s, "reason": r}) for (s, r), n in (zeros | counts).items())
        self._counted.set([Observation(time.time())])


class _Gauge:
    """A gauge that exports each value once.

    The SDK's own gauge would repeat a value long after another replica had a newer one.
    """

    def __init__(self, meter: Meter, name: str, unit: str, description: str) -> None:
        self._unsent: deque[list[Observation]] = deque(maxlen=1)
        meter.create_observable_gauge(name, [self._take], unit, description)

    def set(self, observations: Iterable[Observation]) -> None:
        self._unsent.append(list(observations))

    def _take(self, _: CallbackOptions) -> list[Observation]:
        with suppress(IndexError):
            return self._unsent.pop()
        return []
