"""One namespace and its ClusterQueue, in which the operators, the drivers and the kubelet take turns."""

from collections import defaultdict
from contextlib import suppress

from tests.conformance.history import charged, is_live
from tests.conformance.judge import Judge
from tests.conformance.live import Quota
from tests.conformance.soak.driver import Driver
from tests.conformance.soak.jobs import APACHE, DRIVER_POD, KUBEFLOW
from tests.conformance.soak.judge import JOB_LABEL
from tests.conformance.soak.kubelet import Kubelet
from tests.conformance.soak.operators import Operator
from tests.conformance.spark_pods import submit_driver
from tests.deploy import spark_pods
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.namespace import Namespace
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.manifest import dig
from usher_core.model.resources import CLUSTER_QUEUES, PODS, Ref

_CPUS = 9
_PRIORITIES = {"low": 10, "middle": 20, "high": 30}


class Players:
    """The namespace is never cleaned up, since the sandbox ends with the soak."""

    def __init__(self, installation, preemption, random):
        self.ns = Namespace(installation.sandbox, ApacheApplications()).__enter__()
        self.installation, self.judge = installation, Judge(self.ns, installation)
        self.preemption, self._random = preemption, random
        self.kubelet = Kubelet(self.ns.admin, random)
        self.submitted, self.unfinished, self.pods = {}, {}, []
        self.operators, self._drivers = {}, {}
        for kind, jobs in ((APACHE, ApacheApplications()), (KUBEFLOW, KubeflowApplications())):
            of_kind = Namespace(installation.sandbox, jobs, name=self.ns.name)
            self.operators[kind] = Operator(of_kind, self.submitted, random)
        quota = Quota(self.ns)
        quota.queue(_CPUS, preemption={"withinClusterQueue": preemption})
        self.priorities = [quota.priority(name, value) for name, value in _PRIORITIES.items()]

    def add(self, job):
        self.submitted[job.name] = self.unfinished[job.name] = job
        if operator := self.operators.get(job.kind):
            typed = {"executor": {"cores": job.cores}, "image": "spark"} if job.kind == KUBEFLOW else {}
            spec = {"sparkConf": job.settings(), **typed}
            operator.ns.submit(job.name, workers=job.least, labels=job.labels, spec=spec)
        elif job.kind == DRIVER_POD:
            labels = job.labels | {JOB_LABEL: job.name}
            submit_driver(self.ns.admin, self.ns.name, job.name, labels, job.settings())
        else:
            # A session's own pod, such as a notebook, is in no queue.
            self.ns.create(PODS, job.name, {"labels": {JOB_LABEL: job.name}}, spec=spark_pods.pod()["spec"])

    def ref_of(self, job):
        operator = self.operators.get(job.kind)
        return operator.ns.ref(job.name) if operator else Ref(PODS, self.ns.name, job.name)

    def step(self):
        """Gives each player one turn. One whose write meets a newer object tries again at its next."""
        for operator in self.operators.values():
            with suppress(NotFound):
                operator.finish_submissions()
        self.pods = [{"apiVersion": "v1", "kind": "Pod"} | p for p in self.ns.admin.list(PODS, self.ns.name)]
        drivers, executors = {}, defaultdict(list)
        for pod in self.pods:
            if name := dig(pod, "metadata", "labels", JOB_LABEL):
                if pod["metadata"]["labels"].get("spark-role") == "executor":
                    executors[_driver_uid(pod)].append(pod)
                else:
                    drivers[name] = pod
        self._step_operators(drivers)
        self._step_spark(drivers, executors)
        for pod in self.pods:
            with suppress(Conflict, NotFound):
                self.kubelet.step(pod)

    def _step_operators(self, drivers):
        going = {
            name
            for name, pod in drivers.items()
            if self.submitted[name].kind not in self.operators and is_live(pod)
        }
        for operator in self.operators.values():
            for stored in self.ns.admin.list(operator.ns.kind.resource, self.ns.name):
                name = stored["metadata"]["name"]
                with suppress(NotFound):
                    operator.step(stored, drivers.get(name))
                if not operator.has_ended(name):
                    going.add(name)
        self.unfinished = {name: job for name, job in self.unfinished.items() if name in going}

    def _step_spark(self, drivers, executors):
        for name, pod in drivers.items():
            if self.kubelet.runs(pod):
                uid = pod["metadata"]["uid"]
                if uid not in self._drivers:
                    self._drivers[uid] = Driver(
                        self.submitted[name], self.ns.admin, self.kubelet, self._random
                    )
                self._drivers[uid].step(pod, executors.pop(uid, []))
        # An executor that runs exits on losing its driver. One that waits stays.
        for executor in filter(self.kubelet.runs, (each for left in executors.values() for each in left)):
            self.kubelet.end(executor, 1)

    def leftovers(self):
        """Describes whatever has yet to end or to give its quota back."""
        pods = (pod["metadata"] for pod in self.pods if is_live(pod))
        queue = self.ns.admin.get(Ref(CLUSTER_QUEUES, "", self.ns.name)).get("status", {})
        return [
            *(f"job {name}" for name in self.unfinished),
            *(f"pod {pod['name']}" for pod in pods if JOB_LABEL in pod["labels"]),
            *(f"quota of {each['metadata']['name']}" for each in self.ns.workloads() if charged(each)),
            *(f"{queue[key]} {key}" for key in ("pendingWorkloads", "reservingWorkloads") if queue.get(key)),
        ]


def _driver_uid(executor):
    """Is None once the garbage collector has dropped the reference to a driver that is gone."""
    owners = executor["metadata"].get("ownerReferences", ())
    return next((owner["uid"] for owner in owners if owner["kind"] == "Pod"), None)
