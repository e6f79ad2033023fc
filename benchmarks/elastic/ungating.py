"""From the creation of a gated executor until a watch sees it ungated, while there is quota for it."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from statistics import median, quantiles

from benchmarks import rig
from benchmarks.elastic.spark import Spark
from benchmarks.integrations import Integrations
from benchmarks.rig import Row
from tests.conformance.history import is_gated
from tests.harness.jobs import KubeflowApplications
from tests.harness.namespace import Namespace
from usher_cli.sandbox.process import poll
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import Subscription

ALONE, BURST = 100, 500
_PAUSE_SECONDS = 0.15


def measure(crds: Path, kueue: Path, adapter: Path | None) -> Iterator[Row]:
    with rig.control_plane([crds]) as sandbox, Integrations(sandbox, [crds], kueue, adapter).usher():
        # It is never tidied up, since its control plane ends with it.
        spark = Spark(Namespace(sandbox, KubeflowApplications()).__enter__(), cpus=10_000)
        ungated: SimpleQueue[tuple[str, float]] = SimpleQueue()

        def note(event: Manifest) -> None:
            if event["type"].endswith(".update") and not is_gated(event["data"]):
                ungated.put((event["name"], time.perf_counter()))

        source = Source(sandbox.cluster, note, print)
        source.start([Subscription(PODS)])
        for name, quota, places in (("placed", "into a place", ALONE + BURST), ("extra", "as an extra", 0)):
            job = _with_driver(spark, name, places)
            alone = []
            for number in range(1, ALONE + 1):
                time.sleep(_PAUSE_SECONDS)
                alone += _delays(spark, job, range(number, number + 1), ungated)
            burst = _delays(spark, job, range(ALONE + 1, ALONE + BURST + 1), ungated)
            for how, delays in (("alone", alone), (f"in a burst of {BURST}", burst)):
                worst = quantiles(delays, n=100, method="inclusive")[-1]
                figure = f"median {1000 * median(delays):,.0f} ms, 99th percentile {1000 * worst:,.0f} ms"
                yield Row(f"An executor is ungated {quota}, {how}", "", figure)
        source.stop()


def _with_driver(spark: Spark, name: str, places: int) -> Manifest:
    spark.submit_dynamic(name, max(places, 1), 2 * (ALONE + BURST))
    if not poll(lambda: not spark.ns.suspended(name), 60):
        raise RuntimeError(f"{name} did not start: {spark.ns.message(name)}")
    job = spark.ns.job(name)
    spark.start_driver(job)
    if not places:
        # A guarantee has at least one.
        spark.create_pod(job, "executor", f"{name}-exec-0")
    return job


def _delays(
    spark: Spark, job: Manifest, numbers: range, ungated: SimpleQueue[tuple[str, float]]
) -> list[float]:
    def create(number: int) -> tuple[str, float]:
        name, began = f"{job['metadata']['name']}-exec-{number}", time.perf_counter()
        spark.create_pod(job, "executor", name)
        return name, began

    with ThreadPoolExecutor(4) as pool:
        waiting, delays = dict(pool.map(create, numbers)), []
    while waiting:
        name, at = ungated.get(timeout=120)
        if name in waiting:
            delays.append(at - waiting.pop(name))
    return delays
