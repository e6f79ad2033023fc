"""A LiveWorld in which a test plays Spark's driver and the kubelet, one executor at a time."""

from itertools import count

from tests.conformance.api_requests import bind, delete
from tests.conformance.history import is_gated
from tests.conformance.live_world import LiveWorld
from tests.conformance.spark_pods import pod_from_template, reference_to
from tests.harness.jobs import ApacheApplications
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.manifest import dig
from usher_core.model.quantity import parse_quantity
from usher_core.model.queues import ClusterQueue
from usher_core.model.resources import CLUSTER_QUEUES, PODS, WORKLOADS, Ref

PREEMPTION = {"withinClusterQueue": "LowerPriority"}


class LiveElasticWorld(LiveWorld):
    """A driver and an executor need one CPU each. Executors go by the names of their pods."""

    def __init__(self, installation, jobs=None):
        super().__init__(installation, jobs or ApacheApplications())
        self._numbers = count(1)

    def submit_dynamic(self, guarantee=1, name="job", **options):
        """With None, it gets the default guarantee."""
        conf = {"spark.dynamicAllocation.enabled": "true", "spark.executor.instances": str(guarantee or 0)}
        annotations = {} if guarantee is None else {names.MIN_EXECUTORS_ANNOTATION: str(guarantee)}
        self.submit(name, spec={"sparkConf": conf}, annotations=annotations, **options)

    def driver_runs(self, job="job"):
        self.reaches("Running", job)
        driver = pod_from_template(self.jobs, self.job(job), "driver", self.driver_of(job))
        driver["metadata"]["ownerReferences"] = [reference_to(self.job(job), blockOwnerDeletion=True)]
        self.operator.set_phase(self.admin.create(PODS, driver), "Running")
        self.operator.report("running", job)

    def starts_dynamic(self, guarantee=1, **options):
        """Returns the executors that hold its places."""
        self.submit_dynamic(guarantee, **options)
        self.driver_runs()
        placed = [self.grows() for _ in range(guarantee)]
        self.has("PodsReady", "True", "Started")
        return placed

    # What Spark and the kubelet do.

    def asks(self, sidecar=None, name=None, job="job", labels=None):
        """`sidecar` has the requests of a container that a webhook injects."""
        name = name or f"{job}-exec-{next(self._numbers)}"
        pod = self._executor(job, name)
        pod["metadata"]["labels"] |= labels or {}
        if sidecar:
            pod["spec"]["containers"] += [
                {"name": "proxy", "image": "none", "resources": {"requests": sidecar}}
            ]
        assert is_gated(self.admin.create(PODS, pod))
        return name

    def _executor(self, job, name):
        pod = pod_from_template(self.jobs, self.job(job), "executor", name)
        pod["metadata"]["ownerReferences"] = [reference_to(self.pod(self.driver_of(job)))]
        return pod

    def bind(self, name):
        """A bound pod that is deleted stays until `exits`."""
        bind(self.admin, self.pod(name))

    def executor_runs(self, executor):
        self.is_ungated(executor)
        self.bind(executor)
        self.operator.set_phase(self.pod(executor), "Running")
        return executor

    def grows(self, **options):
        return self.executor_runs(self.asks(**options))

    def exits(self, *executors):
        for executor in executors:
            delete(self.admin, Ref(PODS, self.namespace, executor), gracePeriodSeconds=0)

    # Waiting.

    def is_ungated(self, executor):
        self.until(lambda: not dig(self.pod(executor), "spec", "schedulingGates"))

    def is_told_to_stop(self, executor):
        self.until(lambda: "deletionTimestamp" in self.pod(executor)["metadata"])

    def waits_for_quota(self, executor):
        self.until(lambda: self.extra_has(executor, "QuotaReserved") == "False")
        assert is_gated(self.pod(executor))

    def charges(self, cpus):
        """Waits until Kueue counts that many CPUs against the queue."""

        def reserved():
            queue = ClusterQueue.model_validate(self.admin.get(Ref(CLUSTER_QUEUES, "", self.namespace)))
            return sum(amount for key, amount in queue.status.reserved.items() if key.resource == "cpu")

        self.until(lambda: reserved() == parse_quantity(cpus))

    # What is stored.

    def pod(self, name):
        try:
            return self.admin.get(Ref(PODS, self.namespace, name))
        except NotFound:
            return None

    def driver_of(self, job="job"):
        return f"{job}-driver"

    def extra_has(self, executor, type_):
        """The status of that condition on its Workload."""
        return (condition(self.extras().get(executor), type_) or [None])[0]

    def extra_ref(self, executor):
        return Ref(WORKLOADS, self.namespace, self.extras()[executor]["metadata"]["name"])
