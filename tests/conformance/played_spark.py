"""Plays Spark's driver and the kubelet beside a real Kueue, one executor at a time."""

from contextlib import suppress
from itertools import count

from tests.conformance.api_requests import bind, delete
from tests.conformance.history import is_gated
from tests.conformance.spark_pods import executor_labels, pod_from_template, reference_to
from tests.deploy import spark_pods
from usher_core.kinds import DRIVER_POD
from usher_core.model import names
from usher_core.model.errors import Conflict
from usher_core.model.resources import PODS, Ref


class PlayedSpark:
    """A driver and an executor need one CPU each by default. Executors go by the names of their pods."""

    def __init__(self, ns, wait, operator):
        self.ns, self.wait, self.operator = ns, wait, operator
        self._numbers = count(1)

    def submit_dynamic(self, guarantee=1, name="job", cores=1, **options):
        """Submit an elastic job. A `guarantee` of None asks for the default."""
        conf = {"spark.dynamicAllocation.enabled": "true", "spark.executor.instances": str(guarantee or 0)}
        conf["spark.executor.cores"] = str(cores)
        annotations = {} if guarantee is None else {names.MIN_EXECUTORS_ANNOTATION: str(guarantee)}
        self.ns.submit(name, spec={"sparkConf": conf}, annotations=annotations, **options)

    def driver_runs(self, job="job"):
        self.wait.reaches("Running", job)
        if self.ns.kind is DRIVER_POD:
            self.operator.set_phase(self.ns.pod(job), "Running")
            return
        driver = pod_from_template(self.ns.jobs, self.ns.job(job), "driver", self.driver_of(job))
        driver["metadata"]["ownerReferences"] = [reference_to(self.ns.job(job), blockOwnerDeletion=True)]
        self.operator.set_phase(self.ns.admin.create(PODS, driver), "Running")
        self.operator.report("running", job)

    def starts_dynamic(self, guarantee=1, **options):
        """Start an elastic job, and return the executors that fill its slots."""
        self.submit_dynamic(guarantee, **options)
        self.driver_runs()
        placed = [self.grows() for _ in range(guarantee)]
        self.wait.has("PodsReady", "True", "Started")
        return placed

    def asks(self, sidecar=None, name=None, job="job", labels=None):
        """`sidecar` has the requests of a container that a webhook injects."""
        name = name or f"{job}-exec-{next(self._numbers)}"
        pod = self._executor(job, name)
        pod["metadata"]["labels"] |= labels or {}
        if sidecar:
            pod["spec"]["containers"] += [
                {"name": "proxy", "image": "none", "resources": {"requests": sidecar}}
            ]
        assert is_gated(self.ns.admin.create(PODS, pod))
        return name

    def _executor(self, job, name):
        if self.ns.kind is DRIVER_POD:
            driver = self.ns.pod(job)
            pod = spark_pods.executor(executor_labels(driver), owner=reference_to(driver))
            pod["metadata"] |= {"namespace": self.ns.name, "name": name}
            return pod
        pod = pod_from_template(self.ns.jobs, self.ns.job(job), "executor", name)
        pod["metadata"]["ownerReferences"] = [reference_to(self.ns.pod(self.driver_of(job)))]
        return pod

    def bind(self, name):
        """A bound pod that is deleted stays until `exits`."""
        # Under Knative a real scheduler runs, which may have been first.
        with suppress(Conflict):
            bind(self.ns.admin, self.ns.pod(name))

    def executor_runs(self, executor):
        self.wait.is_ungated(executor)
        self.bind(executor)
        self.operator.set_phase(self.ns.pod(executor), "Running")
        return executor

    def grows(self, **options):
        return self.executor_runs(self.asks(**options))

    def exits(self, *executors):
        for executor in executors:
            delete(self.ns.admin, Ref(PODS, self.ns.name, executor), gracePeriodSeconds=0)

    def driver_of(self, job="job"):
        return job if self.ns.kind is DRIVER_POD else f"{job}-driver"
