"""Measures how soon gated executors run while there is quota for them, beside Kueue's own pod integration."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from statistics import median
from typing import TypeAlias

from benchmarks import rig
from benchmarks.elastic.spark import Spark
from benchmarks.integrations import Integrations
from benchmarks.rig import Row
from tests.conformance.history import is_gated
from tests.conformance.spark_pods import pod_from_template
from tests.harness.jobs import KubeflowApplications
from tests.harness.namespace import Namespace
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import Subscription

ALONE, BURST, LARGE, WAITING, NEWCOMERS = 20, 500, 1000, 2000, 7
GUARANTEED, EXTRAS, PEER = "guaranteed executors", "extras", "the peer"

_PAUSE_SECONDS = 0.15
_TARGETS = {GUARANTEED: 2, EXTRAS: 1.5}

Create: TypeAlias = Callable[[str], object]


class Stopwatch:
    """Times executors from their creation until a watch sees them ungated."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._ungated: SimpleQueue[tuple[str, float]] = SimpleQueue()
        self.source = Source(sandbox.cluster, self._note, print)
        self.source.start([Subscription(PODS)])

    def until_ungated(self, create: Create, pod_names: list[str]) -> float:
        began = time.perf_counter()
        create_all(create, pod_names)
        waiting, at = set(pod_names), began
        while waiting:
            name, at = self._ungated.get(timeout=120)
            waiting.discard(name)
        return at - began

    def _note(self, event: Manifest) -> None:
        if event["type"].endswith(".update") and not is_gated(event["data"]):
            self._ungated.put((event["name"], time.perf_counter()))


def create_all(create: Create, pod_names: list[str]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, pod_names))


def measure(crds: Path, kueue: Path, adapter: Path | None, rounds: int) -> Iterator[Row]:
    alone, burst = defaultdict(list), defaultdict(list)
    for who in [GUARANTEED, EXTRAS, PEER] * rounds:
        with _cluster(crds, kueue, adapter, is_peer=who == PEER) as (sandbox, stopwatch):
            spark = spark_with_queue(sandbox, 10_000)
            slots = ALONE + BURST if who == GUARANTEED else 0
            create = _plain_pods(spark) if who == PEER else running_job(spark, "job", slots)
            pods = executor_names("job", ALONE + BURST)
            burst[who].append(stopwatch.until_ungated(create, pods[:BURST]))
            for pod in pods[BURST:]:
                time.sleep(_PAUSE_SECONDS)
                alone[who].append(stopwatch.until_ungated(create, [pod]))
    for who, target in _TARGETS.items():
        ours, theirs = median(burst[who]), median(burst[PEER])
        figure = f"{theirs / ours:.2f} times as fast ({ours:.1f} s against {theirs:.1f} s)"
        yield Row(
            f"{BURST} {who} are ungated",
            f"{target} times as fast as the peer",
            figure,
            theirs >= target * ours,
        )
        ours, theirs = 1000 * median(alone[who]), 1000 * median(alone[PEER])
        yield Row(f"One more of those {who}, median", "", f"{ours:.0f} ms against {theirs:.0f} ms")


def measure_large_jobs(crds: Path, kueue: Path, adapter: Path | None) -> Iterator[Row]:
    with _cluster(crds, kueue, adapter) as (sandbox, stopwatch):
        other = spark_with_queue(sandbox, 10_000)

        def first_executors(prefix: str) -> float:
            """Return the median time from a job's submission until its first executor is ungated."""

            def start(name: str) -> None:
                stopwatch.until_ungated(running_job(other, name, 1), executor_names(name, 1))

            waits = []
            for number in range(NEWCOMERS):
                time.sleep(1)
                waits.append(rig.timed(lambda number=number: start(f"{prefix}-{number}")))
            return median(waits)

        first_executors("warm-up")
        idle = first_executors("idle")
        full = running_job(spark_with_queue(sandbox, 10), "full", 0)
        with ThreadPoolExecutor(1) as pool:
            flood = pool.submit(create_all, full, executor_names("full", WAITING))
            during = first_executors("during")
            flood.result()
        after = first_executors("after")
        for when, busy in (
            ("wait", after),
            ("are being created, as fast as the API server takes them", during),
        ):
            figure = f"{busy / idle:.1f} times ({1000 * busy:,.0f} ms against {1000 * idle:,.0f} ms)"
            measure_ = f"A new job's first executor, while {WAITING:,} of another queue {when}"
            yield Row(measure_, "at most 3 times its wait when idle", figure, busy <= 3 * idle)

        spark = spark_with_queue(sandbox, 10_000)
        create, pods = running_job(spark, "large", 0), executor_names("large", LARGE)
        # Spark asks for 10 executors at a time. All at once would need fewer blocks.
        for first in range(0, LARGE, 10):
            stopwatch.until_ungated(create, pods[first : first + 10])
        count = len(spark.ns.workloads())
        yield Row(f"Workloads for a job of {LARGE:,} executors", "under 80", str(count), count < 80)


@contextmanager
def _cluster(
    crds: Path, kueue: Path, adapter: Path | None, *, is_peer: bool = False
) -> Iterator[tuple[Sandbox, Stopwatch]]:
    with rig.control_plane([crds]) as sandbox:
        integrations = Integrations(sandbox, [crds], kueue, adapter)
        with integrations.pod_peer() if is_peer else integrations.usher():
            stopwatch = Stopwatch(sandbox)
            yield sandbox, stopwatch
            stopwatch.source.stop()


def spark_with_queue(sandbox: Sandbox, cpus: int) -> Spark:
    # The namespace is never tidied up, since its control plane ends with it.
    return Spark(Namespace(sandbox, KubeflowApplications()).__enter__(), cpus)


def executor_names(job: str, count: int) -> list[str]:
    return [f"{job}-exec-{number + 1}" for number in range(count)]


def running_job(spark: Spark, name: str, slots: int) -> Create:
    """Start a job with that many free slots, and return how to create one of its executors."""
    spark.submit_dynamic(name, max(slots, 1), 2 * WAITING)
    while spark.ns.suspended(name):
        time.sleep(0.01)
    job = spark.ns.job(name)
    spark.start_driver(job)
    if not slots:
        # A guarantee has at least one slot.
        spark.create_pod(job, "executor", f"{name}-exec-0")
        poll(lambda: not spark.ns.gated(f"{name}-exec-0"), 60)
    return _creating(spark, pod_from_template(spark.ns.jobs, job, "executor", ""))


def _plain_pods(spark: Spark) -> Create:
    """Return how to create the same executor with a queue label, for which Kueue makes a Workload itself."""
    spark.submit_dynamic("job", 1, 1)
    pod = pod_from_template(spark.ns.jobs, spark.ns.job(), "executor", "")
    pod["metadata"]["labels"][names.QUEUE_LABEL] = "team"
    return _creating(spark, pod)


def _creating(spark: Spark, pod: Manifest) -> Create:
    return lambda name: spark.ns.admin.create(PODS, pod | {"metadata": pod["metadata"] | {"name": name}})
