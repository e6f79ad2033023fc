"""Plays the users, the operator, the drivers and the kubelet of several queues at once, in one loop."""

import heapq
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import NamedTuple

from benchmarks import rig
from benchmarks.elastic.clock import Clock, Machine
from benchmarks.elastic.driver import Driver
from benchmarks.elastic.mixes import POD_START_SECONDS, Job, Mix
from benchmarks.elastic.spark import Spark
from tests.conformance.history import is_gated
from tests.harness.jobs import KubeflowApplications
from tests.harness.namespace import Namespace
from usher_cli.sandbox import Sandbox
from usher_core.model import names
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.spark_settings import MAX_PENDING
from usher_core.model.workload import Workload
from usher_core.rules.executors.shares import held_by
from usher_core.rules.records.block import Block
from usher_functions.standalone.events import Event
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import subscriptions

_TICK_SECONDS = 0.02
_STALL_SECONDS = 1200


class Sample(NamedTuple):
    seconds: float
    reserved: float
    """The CPUs that Workloads hold."""
    used: float
    """The CPUs of drivers, and of executors that have a task."""


@dataclass
class PlayedJob:
    name: str
    spec: Job
    # One thread for each job keeps its writes in order, and the clock going.
    writer: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    started: Manifest | None = None
    driver: Driver | None = None
    driver_runs_since: float | None = None
    ended: float | None = None


class PlayedQueue:
    """One mix in a ClusterQueue of its own, with its own clock."""

    def __init__(self, sandbox: Sandbox, mix: Mix, *, is_reserved: bool = False) -> None:
        # The namespace is never tidied up, since its control plane ends with it.
        self.spark = Spark(Namespace(sandbox, KubeflowApplications()).__enter__(), mix.cpus)
        self.jobs = {f"job-{n}": PlayedJob(f"job-{n}", spec) for n, spec in enumerate(mix.jobs)}
        self.samples: list[Sample] = []
        self.preempted_at: list[float] = []
        self._clock = Clock()
        self._annotations = {names.EXECUTORS_ANNOTATION: "reserved"} if is_reserved else {}
        self._future = sorted(self.jobs.values(), key=lambda job: job.spec.arrives)
        self._present: list[PlayedJob] = []
        self._starting: list[tuple[float, str, str]] = []
        self._bound: set[str] = set()
        self._reserved: dict[str, float] = {}
        self._blocks_with_a_timer: set[str] = set()
        self._writes: list[Future[object]] = []
        self._progress_at = 0.0

    @property
    def now(self) -> float:
        return self._clock.now

    @property
    def done(self) -> bool:
        return not (self._future or self._present)

    def stop(self) -> None:
        self._future, self._present = [], []

    def executors_with_quota(self) -> list[int]:
        """Return the number of ungated executors of each job. A preempted one counts until it has gone."""
        drivers = (job.driver for job in self.jobs.values())
        return [len(self._bound.intersection(each.executors)) if each else 0 for each in drivers]

    def see(self, event: Event) -> None:
        manifest, is_gone = event["data"], event["type"].endswith(".delete")
        self._clock.note_activity()
        if manifest["kind"] == WORKLOADS.kind:
            workload = Workload.model_validate(manifest)
            has_quota = workload.has_quota and not is_gone
            self._reserved[workload.name] = float(held_by(workload).get("cpu", 0)) if has_quota else 0
            # Usher gives empty slots back, and ends a yield, by timers that run in real time.
            block = None if is_gone else Block.of(workload)
            self._blocks_with_a_timer.discard(workload.name)
            if block and (block.yields or (has_quota and block.charged > len(block.slots))):
                self._blocks_with_a_timer.add(workload.name)
        elif manifest["kind"] == PODS.kind:
            self._see_pod(manifest, is_gone)
        elif not manifest["spec"].get("suspend") and not (job := self.jobs[event["name"]]).started:
            most_pending = int(dig(manifest, "spec", "sparkConf", MAX_PENDING) or job.spec.most)
            job.started, job.driver = (
                manifest,
                Driver(job.name, job.spec.stages, 1, job.spec.most, most_pending),
            )
            self._write(job, self.spark.start_driver, manifest)

    def _see_pod(self, pod: Manifest, is_gone: bool) -> None:
        metadata = pod["metadata"]
        name, job = metadata["name"], self.jobs[metadata["labels"][self.spark.ns.kind.pod_label]]
        if job.driver and (is_gone or "deletionTimestamp" in metadata):
            if (executor := job.driver.executors.get(name)) and executor.preempted_at is None:
                self.preempted_at.append(self.now)
                job.driver.decommissions(name, self.now)
        elif not is_gated(pod) and name not in self._bound:
            self._bound.add(name)
            self._write(job, self.spark.bind, pod)
            heapq.heappush(self._starting, (self.now + POD_START_SECONDS, job.name, name))

    def advance(self, real_seconds: float, *, may_hurry: bool) -> None:
        if self._writes or self._blocks_with_a_timer:
            self._clock.note_activity()
        for _ in self._clock.advance(real_seconds, may_hurry=may_hurry):
            self._step()
        while self._writes and self._writes[0].done():
            self._writes.pop(0).result()

    def _step(self) -> None:
        if self._future and not self._present:
            # Nothing happens in an empty queue, so the clock skips to the next job.
            self._progress_at = self._clock.now = max(self.now, self._future[0].spec.arrives)
        while self._future and self._future[0].spec.arrives <= self.now:
            self._present.append(job := self._future.pop(0))
            spec = job.spec
            self._write(
                job, self.spark.submit_dynamic, job.name, 1, spec.most, self._annotations, spec.driver_cpus
            )
        while self._starting and self._starting[0][0] <= self.now:
            _, job_name, pod = heapq.heappop(self._starting)
            self._start(self.jobs[job_name], pod)
        used = sum(
            self._drive(job, job.driver) for job in self._present[:] if job.driver and job.driver_runs_since
        )
        self.samples.append(Sample(self.now, sum(self._reserved.values()), used))
        if any(job.driver and job.driver.busy for job in self._present):
            self._progress_at = self.now
        if self.now - self._progress_at > _STALL_SECONDS:
            raise RuntimeError(f"No task runs in namespace {self.spark.ns.name}: {self.samples[-1]}")

    def _start(self, job: PlayedJob, pod: str) -> None:
        if pod.endswith("-driver"):
            job.driver_runs_since = self.now
        elif job.driver and pod in job.driver.executors:
            job.driver.registers(pod, self.now)
        else:
            return
        self._write(job, self.spark.set_phase, pod, "Running")

    def _drive(self, job: PlayedJob, driver: Driver) -> float:
        """Let a driver act, and return the CPUs that it and its tasks use."""
        wanted, ended = driver.step(self.now)
        for pod in ended:
            self._write(job, self.spark.delete_pod, pod)
        for pod in wanted:
            self._write(job, self.spark.create_pod, job.started, "executor", pod)
        if driver.done:
            job.ended = self.now
            self._present.remove(job)
            self._write(job, self.spark.set_phase, f"{job.name}-driver", "Succeeded")
            self._write(job, self.spark.operator.report, "succeeded", job.name)
        return job.spec.driver_cpus + driver.busy

    def _write(self, job: PlayedJob, action: Callable[..., object], *arguments: object) -> None:
        self._clock.note_activity()
        self._writes.append(job.writer.submit(action, *arguments))


def play(
    sandbox: Sandbox,
    groups: Iterable[Sequence[PlayedQueue]],
    at_once: int,
    after_step: Callable[[], None] = lambda: None,
) -> None:
    """Play each queue to its end. Those of a group begin together, and only a few groups run `at_once`."""
    waiting, running = list(groups), list[Sequence[PlayedQueue]]()
    by_namespace = {queue.spark.ns.name: queue for group in waiting for queue in group}
    events: SimpleQueue[Event] = SimpleQueue()
    source = Source(sandbox.cluster, events.put, print)
    source.start(each for each in subscriptions() if each.resource in (rig.JOBS, WORKLOADS, PODS))
    before, machine = time.monotonic(), Machine()
    while waiting or running:
        while waiting and len(running) < at_once:
            running.append(waiting.pop(0))
        time.sleep(_TICK_SECONDS)
        elapsed, before = time.monotonic() - before, time.monotonic()
        for _ in range(events.qsize()):
            if queue := by_namespace.get((event := events.get())["namespace"]):
                queue.see(event)
        for queue in (queue for group in running for queue in group if not queue.done):
            queue.advance(elapsed, may_hurry=not machine.is_busy)
        after_step()
        running = [group for group in running if not all(queue.done for queue in group)]
    source.stop()
