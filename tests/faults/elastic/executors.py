"""What Spark, the kubelet, Kueue and an administrator do to executors and extras. All are scripted."""

from copy import deepcopy
from itertools import count

from tests.faults.elastic.facts import extra_of, in_client_mode, is_executor, is_extra, is_live, name, slots
from tests.faults.promises import FLAVORS, deleting, has_quota, is_true, owner, pool_asked_for, uid
from usher_core.kinds import DRIVER_POD
from usher_core.model.resources import PODS, WORKLOADS, Ref


class Executors:
    """A pod or an extra is passed as any version of its manifest."""

    def __init__(self, rig):
        self.rig, self._numbers = rig, count(1)
        self._job_label = "spark-app-selector" if rig.ns.kind is DRIVER_POD else rig.ns.kind.pod_label
        # The UIDs of the pods whose own quota Kueue has asked back, and of those whose quota was deleted.
        self.evicted, self.lost = set(), set()
        # The UIDs of the pods that were preempted, that crashed, and that Usher has counted.
        self.preempted, self.crashed, self.counted = set(), set(), set()
        self.names_used, self.any_oversized = [], False

    def pods(self):
        return [pod for pod in self.rig.store.all("pods") if is_executor(pod)]

    def extras(self):
        return [workload for workload in self.rig.workloads() if is_extra(workload)]

    def stored(self, pod):
        return next((each for each in self.pods() if uid(each) == uid(pod)), None)

    def extra(self, pod):
        return extra_of(pod, self.rig.workloads())

    def job_of(self, pod):
        if in_client_mode(pod):
            return self.rig.notebook
        return self.rig.tracked[pod["metadata"]["labels"][self._job_label]]

    def drivers(self):
        """Return the drivers that can still ask for executors."""
        clients = [*self.rig.tracked.values(), self.rig.notebook]
        return [each.driver for each in clients if each and each.driver]

    def goes_before_its_driver(self, pod, guarantee):
        ending = guarantee and (deleting(guarantee) or is_true(guarantee, "Evicted"))
        return self.rig.ns.kind is DRIVER_POD and ending and name(pod) in slots(guarantee)

    def has_outlived_its_driver(self, pod):
        return not in_client_mode(pod) and owner(pod) not in map(uid, self.rig.store.all("pods"))

    def has_lost_its_driver(self, pod):
        """Whether the executor's driver pod has ended or is gone."""
        return not in_client_mode(pod) and owner(pod) not in map(
            uid, filter(is_live, self.rig.store.all("pods"))
        )

    # Spark.

    def request(self, job, pod_name=None, oversized=False):
        """An oversized one has a sidecar that a webhook injected."""
        template, driver = deepcopy(job.template), job.driver["metadata"]
        spec, metadata = template["spec"], template["metadata"]
        spec["containers"][-1] |= {"name": "spark", "image": "none"}
        if oversized:
            self.any_oversized = True
            spec["containers"].append(
                {"name": "mesh", "image": "none", "resources": {"requests": {"cpu": "1"}}}
            )
        metadata |= {
            "name": pod_name or f"{job.name}-exec-{next(self._numbers)}",
            "namespace": self.rig.ns.name,
            "labels": metadata["labels"] | self.rig.ns.jobs.pod_labels(job.name, "executor"),
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": driver["name"], "uid": driver["uid"]}
            ],
        }
        self.names_used.append(metadata["name"])
        return self.rig.ns.admin.create(PODS, {"apiVersion": "v1", "kind": "Pod", **template})

    def delete(self, pod):
        """One that has a node is then terminating, until `remove`."""
        self.rig.ns.admin.delete(self._ref(PODS, pod), None)

    # The scheduler and the kubelet.

    def run(self, pod):
        binding = {"metadata": {"name": name(pod)}, "target": {"kind": "Node", "name": "node-1"}}
        self.rig.ns.admin.request("POST", f"{self._path(pod)}/binding", body=binding)
        self.rig.operator.set_phase(pod, "Running")

    def end(self, pod, phase="Succeeded"):
        if phase == "Failed":
            self.crashed.add(uid(pod))
        self.rig.operator.set_phase(pod, phase)

    def remove(self, pod):
        self.rig.ns.admin.request("DELETE", self._path(pod), body={"gracePeriodSeconds": 0})

    # Kueue.

    def admit(self, extra, pool="spot", check=None):
        pinned = pool_asked_for(extra)
        flavors = {"executor": f"faults-{pinned if pinned in FLAVORS else pool}"}
        checks = [{"name": "capacity", "state": check}] if check else []
        self.rig.kueue.admit(name(extra), flavors=flavors, checks=checks)

    def evict(self, extra, reason="Preempted"):
        self.evicted.add(owner(extra))
        if reason == "Preempted":
            self.preempted.add(owner(extra))
        self.rig.kueue.evict(name(extra), reason)

    def finish(self, extra):
        """As its pod integration does, once the owner is gone."""
        self.rig.kueue.write(name(extra), [("Finished", True, "OwnerNotFound")])

    # An administrator.

    def set_active(self, extra, active):
        self.rig.ns.admin.patch(self._ref(WORKLOADS, extra), {"spec": {"active": active}}, None)

    def delete_extra(self, extra):
        """The admission policy refuses this while it has quota, but a cluster may be without the policy."""
        if has_quota(self.rig.workload(name(extra))):
            self.lost.add(owner(extra))
        self.rig.ns.admin.delete(self._ref(WORKLOADS, extra), None)

    def _ref(self, resource, manifest):
        return Ref(resource, self.rig.ns.name, name(manifest))

    def _path(self, pod):
        return f"/api/v1/namespaces/{self.rig.ns.name}/pods/{name(pod)}"
