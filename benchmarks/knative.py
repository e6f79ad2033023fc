"""Bursts through Knative's real Broker, activator and autoscaler, with various settings."""

import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from itertools import count
from queue import Queue
from statistics import median

from benchmarks import rig
from benchmarks.elastic.ungating import Stopwatch, executor_names, running_job, spark_with_queue
from benchmarks.peer import request_counts
from benchmarks.rig import JOBS, Row
from tests.conformance.knative.installation import DISPATCHER, FILTER, Installation, knative_cluster
from usher_cli.sandbox.process import poll
from usher_core.model.resources import Ref

BURST, URGENT, SMALL_BURST, EXECUTORS = 1_000, 7, 250, 200
# Each is the most replicas, and the concurrency of one.
BOUNDS = ((1, 4), (1, 8), (1, 32), (2, 8), (3, 8), (10, 8))
_PATIENCE_SECONDS = 900


def measure_urgent_job() -> Iterator[Row]:
    with knative_cluster(observed=False) as knative:
        sandbox = knative.sandbox
        # The namespaces come before the sources, which Knative would replace for each new one.
        busy, quiet = (rig.namespace(sandbox, name) for name in ("busy", "quiet"))
        rig.queue(sandbox, busy, cpus=1_000_000)
        rig.queue(sandbox, quiet, cpus=30)
        _install(knative, quiet)
        pids = {"filter": knative.pid_of(FILTER), "dispatcher": knative.pid_of(DISPATCHER)}
        idle = {name: rig.resident_mebibytes(pid) for name, pid in pids.items()}

        urgent, others = (rig.watch_starts(sandbox, namespace) for namespace in (quiet, busy))
        began = time.perf_counter()
        rig.submit(sandbox, [rig.job(busy, f"job-{n}") for n in range(BURST)])
        submitted = time.perf_counter()
        rig.submit(sandbox, [rig.job(quiet, f"urgent-{n}") for n in range(URGENT)])
        waits = [_until_next(urgent) - submitted for _ in range(URGENT)]
        last = max(_until_next(others) for _ in range(BURST)) - began
        peak = {name: rig.resident_mebibytes(pid, peak=True) for name, pid in pids.items()}
    wait = f"{median(waits):.0f} s, and {max(waits):.0f} s for the unluckiest of {URGENT}"
    yield Row(f"An urgent job's wait behind {BURST:,} others", "under 62 s", wait, max(waits) < 62)
    yield Row("Those others", "", f"submitted in {submitted - began:.0f} s, and all started by {last:.0f} s")
    memory = ", ".join(f"{name} {idle[name]:.0f} to {peak[name]:.0f} MiB" for name in pids)
    yield Row("The Broker's memory, idle and at its peak", "", memory)


def measure_bounds() -> Iterator[Row]:
    with knative_cluster(observed=False) as knative:
        sandbox = knative.sandbox
        queues = [spark_with_queue(sandbox, 1_000_000) for _ in BOUNDS]
        rig.queue(sandbox, rig.namespace(sandbox, "quiet"), cpus=30)
        _install(knative, "quiet")
        stopwatch = Stopwatch(sandbox)
        for (most, concurrency), spark in zip(BOUNDS, queues, strict=True):
            knative.scale(1, most, concurrency)
            _until_quiet(knative)
            starts, before = rig.watch_starts(sandbox, spark.ns.name), request_counts(sandbox)
            began = time.perf_counter()
            rig.submit(sandbox, [rig.job(spark.ns.name, f"job-{n}") for n in range(SMALL_BURST)])
            for _ in range(SMALL_BURST):
                starts.get(timeout=_PATIENCE_SECONDS)
            seconds = time.perf_counter() - began
            _until_quiet(knative)
            requests = (request_counts(sandbox) - before).total() / SMALL_BURST

            # The replicas of that burst are still up, and share the events of one job's executors.
            create, before = running_job(spark, "large", EXECUTORS), request_counts(sandbox)
            ungating = stopwatch.until_ungated(create, executor_names("large", EXECUTORS))
            lost = (request_counts(sandbox) - before)["PATCH workloads (conflict)"]
            figure = f"{SMALL_BURST} jobs in {seconds:.1f} s, with {requests:.1f} requests each; "
            figure += f"{EXECUTORS} executors in {ungating:.1f} s, with {lost} claims lost"
            yield Row(f"At most {most} replicas, of concurrency {concurrency}", "", figure)
        stopwatch.source.stop()


def _until_next(starts: Queue[str]) -> float:
    starts.get(timeout=_PATIENCE_SECONDS)
    return time.perf_counter()


def _install(knative: Installation, namespace: str) -> None:
    with redirect_stdout(StringIO()):
        knative.install()
    _until_events_arrive(knative, namespace)


def _until_quiet(knative: Installation) -> None:
    handled = -1
    while handled != (handled := len(knative.log())):
        time.sleep(2)


def _until_events_arrive(knative: Installation, namespace: str) -> None:
    """An adapter can be ready before it watches, and sends nothing for what it missed."""
    cluster, probe, touches = knative.sandbox.cluster, Ref(JOBS, namespace, "probe"), count()
    rig.submit(knative.sandbox, [rig.job(namespace, probe.name)])

    def started() -> bool:
        cluster.patch(probe, {"metadata": {"annotations": {"touch": str(next(touches))}}}, None)
        return poll(lambda: not cluster.get(probe)["spec"].get("suspend"), 1)

    knative.until(started)
    knative.until(lambda: any(entry["object"].startswith("Workload") for entry in knative.log()))
