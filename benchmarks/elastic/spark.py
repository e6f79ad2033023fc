"""A namespace with a queue, in which scripted writes play Kubeflow's operator, Spark and the kubelet."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from benchmarks import rig
from tests.conformance.api_requests import bind
from tests.conformance.spark_pods import pod_from_template
from tests.harness.jobs import KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.scripted import ScriptedOperator
from usher_cli.sandbox import Sandbox
from usher_core.model import names
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_functions.standalone.events import Event
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import subscriptions


@contextmanager
def spark_in_a_queue(sandbox: Sandbox, cpus: int) -> Iterator["Spark"]:
    with Namespace(sandbox, KubeflowApplications()) as ns:
        yield Spark(ns, cpus)


class Spark:
    def __init__(self, ns: Namespace, cpus: int) -> None:
        self.ns, self.operator = ns, ScriptedOperator(ns)
        rig.queue(ns.sandbox, ns.name, cpus, preemption={"withinClusterQueue": "LowerPriority"})

    def submit_dynamic(
        self,
        name: str,
        least: int,
        most: int,
        annotations: dict[str, str] | None = None,
        driver_cpus: float = 1,
    ) -> None:
        """Without `annotations`, `least` is its guarantee. Each CPU comes with 2 GiB of memory."""

        def pod(cpus: float) -> Manifest:
            return {
                "cores": 1,
                "coreRequest": str(cpus),
                "memory": f"{2048 * cpus:.0f}m",
                "memoryOverhead": "0",
            }

        spec = {
            "image": "spark:4.0.0",
            "dynamicAllocation": {"enabled": True, "minExecutors": least, "maxExecutors": most},
            "driver": pod(driver_cpus),
            "executor": pod(1),
        }
        annotations = {names.MIN_EXECUTORS_ANNOTATION: str(least)} if annotations is None else annotations
        self.ns.submit(name, workers=least, spec=spec, annotations=annotations)

    def create_pod(self, job: Manifest, role: str, name: str) -> Manifest:
        return self.ns.admin.create(PODS, pod_from_template(self.ns.jobs, job, role, name))

    def start_driver(self, job: Manifest) -> Manifest:
        name = job["metadata"]["name"]
        driver = self.create_pod(job, "driver", f"{name}-driver")
        self.operator.report("running", name)
        return driver

    def bind(self, pod: Manifest) -> None:
        """Put the pod on a node, without which its deletion would have no grace period."""
        with suppress(NotFound, Conflict):
            bind(self.ns.admin, pod)

    def set_phase(self, pod: str, phase: str) -> None:
        with suppress(NotFound):
            self.operator.set_phase({"metadata": {"name": pod}}, phase)

    def delete_pod(self, pod: str) -> None:
        with suppress(NotFound):
            self.ns.admin.delete(Ref(PODS, self.ns.name, pod), None, grace_seconds=0)

    @contextmanager
    def watching(self) -> Iterator[SimpleQueue[Event]]:
        """Yield the events that Usher's sources send about this namespace."""
        events: SimpleQueue[Event] = SimpleQueue()

        def keep(event: Event) -> None:
            if event["namespace"] == self.ns.name:
                events.put(event)

        source = Source(self.ns.admin, keep, print)
        source.start(each for each in subscriptions() if each.resource in (rig.JOBS, WORKLOADS, PODS))
        try:
            yield events
        finally:
            source.stop()
