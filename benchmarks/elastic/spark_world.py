"""A namespace with a queue, in which scripted writes play Kubeflow's operator, Spark and the kubelet."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from benchmarks import rig
from tests.conformance.spark_pods import pod_from_template
from tests.harness.jobs import KubeflowApplications
from tests.harness.world import World
from usher_cli.sandbox import Sandbox
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_functions.standalone.events import Event
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import subscriptions


class SparkWorld(World):
    def __init__(self, sandbox: Sandbox, cpus: int) -> None:
        super().__init__(sandbox, KubeflowApplications())
        self._cpus = cpus

    def __enter__(self) -> "SparkWorld":
        super().__enter__()
        rig.queue(
            self.sandbox, self.namespace, self._cpus, preemption={"withinClusterQueue": "LowerPriority"}
        )
        return self

    def submit_dynamic(
        self, name: str, least: int, most: int, annotations: dict[str, str] | None = None
    ) -> None:
        """Without `annotations`, `least` is its guarantee."""
        one_cpu = {"cores": 1, "memory": "1g"}
        spec = {
            "image": "spark:4.0.0",
            "dynamicAllocation": {"enabled": True, "minExecutors": least, "maxExecutors": most},
            "driver": one_cpu,
            "executor": one_cpu,
        }
        annotations = {names.MIN_EXECUTORS_ANNOTATION: str(least)} if annotations is None else annotations
        self.submit(name, workers=least, spec=spec, annotations=annotations)

    def create_pod(self, job: Manifest, role: str, name: str) -> Manifest:
        return self.admin.create(PODS, pod_from_template(self.jobs, job, role, name))

    def start_driver(self, job: Manifest) -> Manifest:
        name = job["metadata"]["name"]
        driver = self.create_pod(job, "driver", f"{name}-driver")
        self.operator.report("running", name)
        return driver

    def set_phase(self, pod: str, phase: str) -> None:
        with suppress(NotFound):
            self.operator.set_phase({"metadata": {"name": pod}}, phase)

    def delete_pod(self, pod: str) -> None:
        with suppress(NotFound):
            self.admin.delete(Ref(PODS, self.namespace, pod), None)

    @contextmanager
    def watching(self) -> Iterator[SimpleQueue[Event]]:
        """The events that Usher's sources send about this namespace."""
        events: SimpleQueue[Event] = SimpleQueue()

        def keep(event: Event) -> None:
            if event["namespace"] == self.namespace:
                events.put(event)

        source = Source(self.admin, keep, print)
        source.start(each for each in subscriptions() if each.resource in (rig.JOBS, WORKLOADS, PODS))
        try:
            yield events
        finally:
            source.stop()
