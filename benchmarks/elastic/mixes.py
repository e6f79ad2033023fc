"""The same jobs on the same quota, elastic and then reserved, under a real Kueue."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks import rig
from benchmarks.elastic.driver import Driver, Stage
from benchmarks.elastic.spark import Spark, spark_in_a_queue
from benchmarks.integrations import Integrations
from benchmarks.rig import Row
from tests.conformance.history import is_gated, needs_quota, suspended
from usher_core.model import names
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.spark_settings import MAX_PENDING
from usher_functions.standalone.events import Event


class Mix(NamedTuple):
    name: str
    jobs: int
    most: int
    cpus: int
    stages: Sequence[Stage]


LEAST = 1
WITH_A_TAIL = Mix("parallel work and then a tail", 12, 20, 42, [Stage(100, seconds=2), Stage(1, seconds=30)])
ALL_PARALLEL = Mix("all work parallel", 12, 20, 42, [Stage(115, seconds=2)])
# The worst case for elastic executors: every job shrinks to its guarantee, and reserving wastes nothing.
BACKLOG = Mix("a long backlog", 22, 10, 22, [Stage(50, seconds=3)])

_TICK_SECONDS = 0.05
_PATIENCE_SECONDS = 1200


class Sample(NamedTuple):
    """In CPUs. Every pod has one."""

    seconds: float
    reserved: int
    in_pods: int
    used: int
    """By drivers, and by executors that have a task."""


@dataclass(frozen=True)
class Run:
    samples: Sequence[Sample]
    lost_seconds: float

    @property
    def seconds(self) -> float:
        return self.samples[-1].seconds

    def share_without(self, use: Callable[[Sample], int]) -> float:
        spans = [(after.seconds - sample.seconds, sample) for sample, after in pairwise(self.samples)]
        return 1 - sum(s * use(sample) for s, sample in spans) / sum(
            s * sample.reserved for s, sample in spans
        )


def compare(crds: Path, kueue: Path, adapter: Path | None, plot: Path | None) -> Iterator[Row]:
    def both(mix: Mix) -> tuple[Run, Run]:
        elastic, reserved = (_play(crds, kueue, adapter, mix, reserved) for reserved in (False, True))
        return elastic, reserved

    if plot:
        # Before the long runs, since matplotlib may be missing.
        from benchmarks.elastic.plot import draw

    elastic, reserved = both(WITH_A_TAIL)
    yield from _rows(WITH_A_TAIL, elastic, reserved, has_targets=True)
    if plot:
        draw({"Elastic": elastic.samples, "Reserved": reserved.samples}, WITH_A_TAIL.cpus, plot)
    for mix in (ALL_PARALLEL, BACKLOG):
        yield from _rows(mix, *both(mix), has_targets=False)


def _rows(mix: Mix, elastic: Run, reserved: Run, *, has_targets: bool) -> Iterator[Row]:
    def row(measure: str, result: str, target: str = "", met: bool | None = None) -> Row:
        judged = has_targets and target
        return Row(
            f"{mix.jobs} jobs, {mix.name}: {measure}",
            target if judged else "",
            result,
            met if judged else None,
        )

    ratio = reserved.seconds / elastic.seconds
    figure = f"elastic {elastic.seconds:.0f} s; reserved {reserved.seconds:.0f} s ({ratio:.2f} times)"
    yield row("time until all have finished", figure, "1.8 times sooner or more", ratio >= 1.8)
    ours, theirs = (run.share_without(lambda sample: sample.used) for run in (elastic, reserved))
    figure = f"elastic {ours:.1%}; reserved {theirs:.1%}"
    yield row("reserved CPU time with no driver or task", figure, "under 10%", ours < 0.1)
    ours, theirs = (run.share_without(lambda sample: sample.in_pods) for run in (elastic, reserved))
    yield row("reserved CPU time with no pod", f"elastic {ours:.1%}; reserved {theirs:.1%}")
    figure = f"elastic {elastic.lost_seconds:.1f}; reserved {reserved.lost_seconds:.1f}"
    yield row("executor-seconds lost to preemption", figure)


def _play(crds: Path, kueue: Path, adapter: Path | None, mix: Mix, reserved: bool) -> Run:
    with (
        rig.control_plane([crds]) as sandbox,
        Integrations(sandbox, [crds], kueue, adapter).usher(),
        spark_in_a_queue(sandbox, mix.cpus) as spark,
        spark.watching() as events,
    ):
        jobs, samples, began = _Jobs(spark, mix), list[Sample](), time.monotonic()
        annotations = {names.EXECUTORS_ANNOTATION: "reserved"} if reserved else {}
        for number in range(mix.jobs):
            spark.submit_dynamic(f"job-{number}", LEAST, mix.most, annotations)
        while not jobs.done:
            time.sleep(_TICK_SECONDS)
            if (now := time.monotonic() - began) > _PATIENCE_SECONDS:
                raise RuntimeError(f"The jobs have not finished. In CPUs: {samples[-1]}")
            while not events.empty():
                jobs.see(events.get(), now)
            jobs.step(now)
            samples.append(jobs.sample(now))
        return Run(samples, jobs.finish())


class _Jobs:
    """Plays the operator, the drivers and the kubelet. A pod runs as soon as it has no gate."""

    def __init__(self, spark: Spark, mix: Mix) -> None:
        self._spark, self._mix = spark, mix
        self._drivers: dict[str, Driver] = {}
        self._started: dict[str, Manifest] = {}
        self._running: set[str] = set()
        self._reserved: dict[str, int] = {}
        self._in_pods: dict[str, bool] = {}
        # One thread for each job keeps its writes in order, and the clock going.
        self._writers: dict[str, ThreadPoolExecutor] = {}
        self._writes: list[Future[object]] = []

    @property
    def done(self) -> bool:
        return sum(driver.done for driver in self._drivers.values()) == self._mix.jobs

    def see(self, event: Event, now: float) -> None:
        manifest, deleted = event["data"], event["type"].endswith(".delete")
        name = manifest["metadata"]["name"]
        if manifest["kind"] == WORKLOADS.kind:
            self._reserved[name] = 0 if deleted else sum(suspended(manifest).values())
        elif manifest["kind"] == PODS.kind:
            self._see_pod(manifest, deleted, now)
        elif not manifest["spec"].get("suspend") and name not in self._started:
            most_pending = int(dig(manifest, "spec", "sparkConf", MAX_PENDING) or self._mix.most)
            self._drivers[name] = Driver(name, self._mix.stages, LEAST, self._mix.most, most_pending)
            self._started[name], self._writers[name] = manifest, ThreadPoolExecutor(1)
            self._write(name, self._spark.start_driver, manifest)

    def _see_pod(self, pod: Manifest, deleted: bool, now: float) -> None:
        name, job = pod["metadata"]["name"], pod["metadata"]["labels"][self._spark.ns.kind.pod_label]
        was_ungated, self._in_pods[name] = self._in_pods.get(name), needs_quota(pod) and not deleted
        if deleted:
            self._drivers[job].loses(name, now)
        elif pod["status"]["phase"] == "Running" and name == f"{job}-driver":
            self._running.add(job)
        elif pod["status"]["phase"] == "Running":
            self._drivers[job].registers(name, now)
        elif pod["status"]["phase"] == "Pending" and not (is_gated(pod) or was_ungated):
            self._write(job, self._spark.set_phase, name, "Running")

    def step(self, now: float) -> None:
        for job in list(self._running):
            wanted, unwanted = self._drivers[job].step(now)
            for pod in unwanted:
                self._write(job, self._spark.delete_pod, pod)
            for pod in wanted:
                self._write(job, self._spark.create_pod, self._started[job], "executor", pod)
            if self._drivers[job].done:
                self._running.remove(job)
                self._write(job, self._spark.set_phase, f"{job}-driver", "Succeeded")
                self._write(job, self._spark.operator.report, "succeeded", job)

    def sample(self, now: float) -> Sample:
        used = sum(1 + self._drivers[job].busy for job in self._running)
        return Sample(now, sum(self._reserved.values()), sum(self._in_pods.values()), used)

    def finish(self) -> float:
        """Raises what any write raised. Returns the work that was lost."""
        for write in self._writes:
            write.result()
        return sum(driver.lost_seconds for driver in self._drivers.values())

    def _write(self, job: str, action: Callable[..., object], *arguments: object) -> None:
        self._writes.append(self._writers[job].submit(action, *arguments))
