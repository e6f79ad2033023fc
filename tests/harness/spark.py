"""A stand-in for Spark's driver and the kubelet."""

import itertools

from tests.harness.drivers import GATE, container
from usher_core.kinds import DRIVER_POD
from usher_core.model import names
from usher_core.model.resources import PODS


class ScriptedSpark:
    """Creates, changes and deletes pods, and delivers the event of each change to Usher."""

    def __init__(self, ns, usher, operator):
        self.ns, self.usher, self.operator = ns, usher, operator
        self._executor_ids = itertools.count(1)

    def request(self, count=1, name="job", **pod):
        """Create executors of the job, and return their names."""
        if self.ns.kind is DRIVER_POD:
            return self._request_for_driver_pod(count, name, **pod)
        return self._added(self.operator.request_executors(name, count, **pod))

    def request_in_client_mode(self, labels=None):
        own = {names.GUARANTEE_LABEL: names.NO_GUARANTEE, names.QUEUE_LABEL: "team"}
        return self._added([self.create_executor(own | (labels or {}))])[0]

    def enter(self, executor, phase):
        assert self.usher.notify(self.operator.set_phase(self.ns.pod(executor), phase)) == 204

    def remove(self, name):
        pod = self.ns.pod(name)
        self.ns.admin.delete(self.ns.pod_ref(name), None)
        assert self.usher.notify(pod, "delete") == 204

    def crash(self, executor, exit_code=1, reason="Error", ago=0):
        """Crash the pod and delete it before the crash's event arrives. Return the pod in that event."""
        crashed = self.operator.crash(self.ns.pod(executor), exit_code, reason, ago)
        self.ns.admin.delete(self.ns.pod_ref(executor), None)
        assert self.usher.notify(crashed) == 204
        return crashed

    def create_executor(self, labels, owners=(), **requests):
        """Create a gated executor without a template, and deliver no event."""
        name = f"exec-{next(self._executor_ids)}"
        labels = {"spark-role": "executor", names.MANAGED_LABEL: "true", **labels}
        spec = {"containers": [container("executor", **requests)], "schedulingGates": [GATE]}
        return self.ns.create(PODS, name, {"labels": labels, "ownerReferences": list(owners)}, spec=spec)

    def _request_for_driver_pod(self, count, name, **requests):
        driver = self.ns.job(name)["metadata"]
        labels = {
            names.OWNER_LABEL: driver["labels"][names.OWNER_LABEL],
            names.GUARANTEE_LABEL: driver["annotations"][names.WORKLOAD_ANNOTATION],
        }
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": driver["uid"], "controller": True}
        return self._added([self.create_executor(labels, [owner], **requests) for _ in range(count)])

    def _added(self, pods):
        assert {self.usher.notify(pod, "add") for pod in pods} == {204}
        return [pod["metadata"]["name"] for pod in pods]
