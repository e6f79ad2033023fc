"""What one executor costs Usher in a small and in a large job, under a real Kueue.

The functions run in this process and get every event, one at a time, so each byte can be counted.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue

import urllib3

from benchmarks import rig
from benchmarks.elastic.spark import Spark, spark_in_a_queue
from benchmarks.integrations import Integrations
from benchmarks.rig import Row
from tests.conformance.history import is_gated
from tests.harness.usher import Usher
from tests.harness.wire import Call, TappedCluster
from usher_core.model.resources import PODS
from usher_functions.standalone.events import Event

SIZES = (100, 1000)

# Longer than the second for which Kueue batches updates.
_QUIET_SECONDS = 2
_BATCH = 50


@dataclass
class Cost:
    requests: int = 0
    request_bytes: int = 0
    """Of the bodies, in both directions."""
    events: int = 0
    event_bytes: int = 0
    writes: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        requests = f"{self.requests} requests of {self.request_bytes / 1000:.0f} kB"
        return f"{requests}, {self.events} events of {self.event_bytes / 1000:.0f} kB"


@dataclass
class Costs:
    """By what the events were about."""

    executor: Cost = field(default_factory=Cost)
    application: Cost = field(default_factory=Cost)


def measure(crds: Path, kueue: Path) -> Iterator[Row]:
    extra, place = zip(*(_in_a_job_of(size, crds, kueue) for size in SIZES), strict=True)
    writes = max((each.executor.writes + each.application.writes for each in extra), key=Counter.total)
    figure = f"{writes.total()}: " + ", ".join(f"{count} {write}" for write, count in writes.items())
    met = writes.total() <= 6 and not any(write.endswith(rig.JOBS.plural) for write in writes)
    yield Row(
        "Writes for one extra over its life", "at most 5 and its usage, none on the application", figure, met
    )
    sizes = " and of ".join(f"{size:,}" for size in SIZES)
    for measure_, (small, large) in {
        "One more executor over its life": [each.executor for each in extra],
        "The operator's three writes of its state": [each.application for each in extra],
        "An extra moves into a freed place": [each.executor for each in place],
    }.items():
        flat = large.requests <= small.requests and large.request_bytes <= 1.05 * small.request_bytes
        yield Row(f"{measure_}, in a job of {sizes}", "requests do not grow", f"{small}; {large}", flat)


def _in_a_job_of(size: int, crds: Path, kueue: Path) -> tuple[Costs, Costs]:
    """Half of its executors have places, and half are extras."""
    with (
        rig.control_plane([crds]) as sandbox,
        Integrations(sandbox, [crds], kueue, None).kueue(),
        spark_in_a_queue(sandbox, cpus=2 * size) as spark,
        spark.watching() as events,
    ):
        job = _Job(spark, events, size)
        return job.cost_of(job.one_more_executor), job.cost_of(lambda: spark.delete_pod(_executor(size // 4)))


def _executor(number: int) -> str:
    return f"job-0123456789abcdef-exec-{number}"


class _Job:
    def __init__(self, spark: Spark, events: SimpleQueue[Event], size: int) -> None:
        self._spark, self._events, self._size = spark, events, size
        self._usher = Usher.of(spark.ns, cluster_class=TappedCluster)
        self._usher.cluster.tap = self._tap
        self._costs, self._cost = Costs(), Cost()
        spark.submit_dynamic("job", least=size // 2, most=2 * size)
        while spark.ns.suspended():
            self._deliver()
        self._started = spark.ns.job()
        spark.set_phase(spark.start_driver(self._started)["metadata"]["name"], "Running")
        pods = [_executor(number + 1) for number in range(size)]
        for first in range(0, size, _BATCH):
            self._run(pods[first : first + _BATCH])
        self._deliver()

    def one_more_executor(self) -> None:
        pod = _executor(self._size + 1)
        self._run([pod])
        self._spark.delete_pod(pod)
        self._report([pod], "FAILED")

    def cost_of(self, action: Callable[[], None]) -> Costs:
        self._costs = Costs()
        action()
        self._deliver()
        return self._costs

    def _run(self, pods: list[str]) -> None:
        for pod in pods:
            self._spark.create_pod(self._started, "executor", pod)
        self._report(pods, "PENDING")
        while any(map(is_gated, self._spark.ns.admin.list(PODS, self._spark.ns.name))):
            self._deliver()
        for pod in pods:
            self._spark.set_phase(pod, "Running")
        self._report(pods, "RUNNING")

    def _report(self, pods: list[str], state: str) -> None:
        """Kubeflow's operator lists every executor in the application's status."""
        status = {"executorState": dict.fromkeys(pods, state)}
        self._spark.ns.admin.patch(self._spark.ns.ref(), {"status": status}, None, "status")
        self._deliver()

    def _deliver(self) -> None:
        """Until no further event comes."""
        while True:
            try:
                event = self._events.get(timeout=_QUIET_SECONDS)
            except Empty:
                return
            is_application = event["kind"] == rig.JOBS.kind
            self._cost = self._costs.application if is_application else self._costs.executor
            self._cost.events += 1
            self._cost.event_bytes += _size(event)
            if self._usher.deliver(event) == 503:
                self._events.put(event)

    def _tap(self, call: Call, send: Callable[[], urllib3.HTTPResponse]) -> urllib3.HTTPResponse:
        response = send()
        self._cost.requests += 1
        self._cost.request_bytes += len(response.data) + (_size(call.body) if call.body else 0)
        if call.writes:
            self._cost.writes[str(call)] += 1
        return response


def _size(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":")))
