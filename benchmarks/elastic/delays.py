"""From a pod's change to Usher's answer, as a watch sees it. Nothing but the pod's event can cause it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from queue import SimpleQueue
from statistics import median

from benchmarks import rig
from benchmarks.elastic.spark import Spark, spark_in_a_queue
from benchmarks.integrations import Integrations
from benchmarks.rig import Row
from tests.conformance.history import charged, is_gated
from tests.harness.scripted import condition
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, WORKLOADS
from usher_functions.standalone.events import Event

ROUNDS = 15
# So that no earlier event is still under way, and could bring the answer.
_PAUSE_SECONDS = 0.5


def measure(crds: Path, kueue: Path, adapter: Path | None) -> Iterator[Row]:
    delays: dict[str, list[float]] = defaultdict(list)
    with (
        rig.control_plane([crds]) as sandbox,
        Integrations(sandbox, [crds], kueue, adapter).usher(),
        spark_in_a_queue(sandbox, cpus=3) as spark,
        spark.watching() as events,
    ):
        for number in range(ROUNDS):
            for step, seconds in _one_job(spark, events, f"job-{number}"):
                delays[step].append(1000 * seconds)
    for step, each in delays.items():
        figure = f"median {median(each):.0f} ms, longest {max(each):.0f} ms"
        yield Row(step, "within a second", figure, max(each) <= 1000)


def _one_job(spark: Spark, events: SimpleQueue[Event], name: str) -> Iterator[tuple[str, float]]:
    def delay(action: Callable[[], object], kind: str, answered: Callable[[Manifest], object]) -> float:
        """A deleted object is passed to `answered` as an empty one."""
        time.sleep(_PAUSE_SECONDS)
        while not events.empty():
            events.get()
        began = time.perf_counter()
        action()
        while True:
            event = events.get(timeout=60)
            if event["kind"] == kind and answered({} if event["type"].endswith(".delete") else event["data"]):
                return time.perf_counter() - began

    def ungated(pod: str) -> float:
        return delay(lambda: spark.create_pod(job, "executor", pod), PODS.kind, lambda p: not is_gated(p))

    def ready(pod: str) -> float:
        return delay(lambda: spark.set_phase(pod, "Running"), WORKLOADS.kind, _is_ready)

    def released(pod: str) -> float:
        return delay(lambda: spark.delete_pod(pod), WORKLOADS.kind, lambda workload: not charged(workload))

    driver, placed, extra = (f"{name}-{suffix}" for suffix in ("driver", "exec-1", "exec-2"))
    delay(lambda: spark.submit_dynamic(name, 1, 2), rig.JOBS.kind, lambda j: not j["spec"].get("suspend"))
    job = spark.ns.job(name)
    spark.start_driver(job)
    spark.set_phase(driver, "Running")
    yield "An executor is created, until it is ungated into a place", ungated(placed)
    yield "A job's last pod is ready, until `PodsReady`", ready(placed)
    yield "An extra is created, until Kueue has admitted it and it is ungated", ungated(extra)
    yield "An extra is ready, until `PodsReady`", ready(extra)
    yield "An extra is gone, until its quota is free", released(extra)

    def deactivate() -> None:
        spark.ns.edit_workload({"spec": {"active": False}}, name)

    delay(deactivate, rig.JOBS.kind, lambda stopped: stopped["spec"].get("suspend"))
    spark.operator.report("stopped", name)
    spark.delete_pod(placed)
    yield "An evicted job's last pod is gone, until its quota is free", released(driver)


def _is_ready(workload: Manifest) -> bool:
    return condition(workload, "PodsReady") == ("True", "Started")
