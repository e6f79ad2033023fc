"""The lists, requests and bytes that start and evict a small and a large job, under a real Kueue.

The functions run in this process with 8 threads, as in one pod, so each byte can be counted.
"""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import urllib3

from benchmarks import rig
from benchmarks.integrations import Integrations
from benchmarks.rig import Row
from tests.conformance.history import is_gated
from tests.conformance.spark_pods import pod_from_template
from tests.harness.drivers import DriverPods
from tests.harness.elastic import dynamic
from tests.harness.jobs import KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from tests.harness.steps import Steps
from tests.harness.usher import Usher
from tests.harness.wire import Call, TappedCluster
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, WORKLOADS
from usher_functions.standalone.events import Event
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import subscriptions

SIZES = (100, 1000)
SUBMITTED, FIXED, ELASTIC = "A spark-submit job", "An application", "An elastic application"

_THREADS = 8
_QUIET_SECONDS = 2
_PATIENCE_SECONDS = 600


@dataclass
class Traffic:
    lists: int = 0
    requests: int = 0
    response_bytes: int = 0

    def __str__(self) -> str:
        return f"{self.lists} lists, {self.requests:,} requests, {self.response_bytes / 1e6:.1f} MB"


def measure(crds: Path, kueue: Path) -> Iterator[Row]:
    sizes = " and of ".join(f"{size:,}" for size in SIZES)
    for job in (SUBMITTED, FIXED, ELASTIC):
        starts, evictions = zip(*(_start_and_evict(job, size, crds, kueue) for size in SIZES), strict=True)
        for what, (small, large) in (("starts", starts), ("is evicted", evictions)):
            # Ten times the executors may take one more round for the last of them, in each of two waits.
            is_flat = large.lists <= small.lists + 8
            yield Row(f"{job} of {sizes} executors {what}", "lists do not grow", f"{small}; {large}", is_flat)


def _start_and_evict(job: str, size: int, crds: Path, kueue: Path) -> tuple[Traffic, Traffic]:
    with ExitStack() as stack:
        sandbox = stack.enter_context(rig.control_plane([crds]))
        stack.enter_context(Integrations(sandbox, [crds], kueue, None).kueue())
        # It is never tidied up, since its control plane ends with it.
        jobs = DriverPods() if job == SUBMITTED else KubeflowApplications()
        steps = Steps.of(Namespace(sandbox, jobs).__enter__())
        rig.queue(sandbox, steps.ns.name, cpus=2 * size)
        usher = stack.enter_context(_serving(steps))
        start = usher.traffic_of(lambda: _start(steps, size, is_elastic=job == ELASTIC))
        return start, usher.traffic_of(lambda: _evict(steps))


def _start(steps: Steps, size: int, *, is_elastic: bool) -> None:
    """Submit the job, make its pods, and let them become ready in a seeded random order."""
    steps.ns.submit(workers=1 if is_elastic else size, **({"spec": dynamic(most=size)} if is_elastic else {}))
    _wait_until(lambda: not steps.ns.suspended())
    job = steps.ns.job()
    driver = job if job["kind"] == PODS.kind else _create(steps, job, "driver", "job-driver")
    _run(steps, driver)
    if driver is not job:
        steps.operator.report("running")
    executors = [_create(steps, job, "executor", f"job-exec-{number + 1}", driver) for number in range(size)]
    _wait_until(lambda: not any(map(is_gated, _pods(steps))))
    for executor in random.Random(1).sample(executors, size):
        _run(steps, executor)
    _wait_until(lambda: condition(steps.ns.workload(), "PodsReady") == ("True", "Started"))


def _evict(steps: Steps) -> None:
    """Have Kueue evict the job, and play its operator, the garbage collector and the kubelet."""
    steps.ns.edit_workload({"spec": {"active": False}})
    if steps.ns.kind.resource != PODS:
        _wait_until(steps.ns.suspended)
        for pod in _pods(steps):
            steps.ns.admin.delete(steps.ns.pod_ref(pod["metadata"]["name"]), None)
        steps.operator.report("stopped")

    def remove_terminating() -> bool:
        left = _pods(steps)
        terminating = [pod for pod in left if "deletionTimestamp" in pod["metadata"]]
        for pod in random.Random(2).sample(terminating, len(terminating)):
            steps.ns.admin.delete(steps.ns.pod_ref(pod["metadata"]["name"]), None, grace_seconds=0)
        return not left

    _wait_until(remove_terminating)
    _wait_until(lambda: not steps.ns.has_quota())


def _create(steps: Steps, job: Manifest, role: str, name: str, *owners: Manifest) -> Manifest:
    references = [
        {"apiVersion": "v1", "kind": "Pod", "name": each["metadata"]["name"], "uid": each["metadata"]["uid"]}
        for each in owners
    ]
    if steps.ns.kind.resource == PODS:
        marks = job["metadata"]["labels"] | job["metadata"]["annotations"]
        labels = {
            names.OWNER_LABEL: marks[names.OWNER_LABEL],
            names.GUARANTEE_LABEL: marks[names.WORKLOAD_ANNOTATION],
        }
        return dict(steps.spark.create_executor(labels, references))
    pod = pod_from_template(steps.ns.jobs, job, role, name)
    return dict(
        steps.ns.admin.create(PODS, pod | {"metadata": pod["metadata"] | {"ownerReferences": references}})
    )


def _run(steps: Steps, pod: Manifest) -> None:
    """Bind the pod, so that a deletion leaves it terminating, and make it ready."""
    name = pod["metadata"]["name"]
    binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": "node"}}
    steps.ns.admin.request("POST", f"/api/v1/namespaces/{steps.ns.name}/pods/{name}/binding", body=binding)
    steps.operator.set_phase(pod, "Running")


def _pods(steps: Steps) -> list[Manifest]:
    return list(steps.ns.admin.list(PODS, steps.ns.name))


def _wait_until(happened: Callable[[], object]) -> None:
    def after_a_pause() -> bool:
        time.sleep(0.5)
        return bool(happened())

    if not poll(after_a_pause, _PATIENCE_SECONDS):
        raise RuntimeError("The job is stuck.")


class _Usher:
    def __init__(self, steps: Steps, threads: ThreadPoolExecutor) -> None:
        self._functions = Usher.of(steps.ns, cluster_class=TappedCluster, warm=True)
        self._functions.cluster.tap = self._tap
        self._threads, self._lock = threads, Lock()
        self._traffic, self._last_request = Traffic(), 0.0

    def send(self, event: Event) -> None:
        self._threads.submit(lambda: self._functions.deliver(event) == 503 and self.send(event))

    def traffic_of(self, action: Callable[[], None]) -> Traffic:
        self._traffic = Traffic()
        action()
        _wait_until(lambda: time.monotonic() > self._last_request + _QUIET_SECONDS)
        return self._traffic

    def _tap(self, call: Call, send: Callable[[], urllib3.HTTPResponse]) -> urllib3.HTTPResponse:
        response = send()
        with self._lock:
            self._last_request = time.monotonic()
            self._traffic.requests += 1
            self._traffic.response_bytes += len(response.data)
            # The further pages of a list are not counted as lists.
            self._traffic.lists += not (call.writes or call.name or "continue=" in call.query)
        return response


@contextmanager
def _serving(steps: Steps) -> Iterator[_Usher]:
    with ThreadPoolExecutor(_THREADS) as threads:
        usher = _Usher(steps, threads)
        source = Source(steps.ns.admin, usher.send, print)
        source.start(each for each in subscriptions() if each.resource in (rig.JOBS, WORKLOADS, PODS))
        try:
            yield usher
        finally:
            source.stop()
