"""A namespace in which Kueue and Usher move by themselves, and what an administrator does to its queue."""

import re
from contextlib import contextmanager

from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from usher_cli.sandbox.process import poll
from usher_core.model.manifest import dig
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, WORKLOADS, Ref

PREEMPTION = {"withinClusterQueue": "LowerPriority"}


@contextmanager
def live_namespace(installation, jobs, **options):
    installation.complaints.clear()
    with Namespace(installation.sandbox, jobs, **options) as ns:
        try:
            yield ns
        finally:
            # Only Usher may delete a block, which it does once its pods are gone.
            poll(lambda: _clear_blocks(ns), 60)


def _clear_blocks(ns):
    if blocks := ns.blocks():
        remove_pods(ns)
    return not blocks


def remove_pods(ns):
    ns.admin.request("DELETE", f"/api/v1/namespaces/{ns.name}/pods", body={"gracePeriodSeconds": 0})


class Quota:
    """Creates and edits the namespace's ClusterQueue and its priority classes."""

    def __init__(self, ns):
        self.ns = ns

    def queue(self, cpus, flavors=None, **spec):
        """Create the LocalQueue `team`, on a ClusterQueue with this many CPUs of each flavor."""
        flavors = flavors or {"any": {}}
        for name, flavor in flavors.items():
            self.ns.flavor(self.ns.own(name), **flavor)
        spec |= {"namespaceSelector": {}, "resourceGroups": self._quota(cpus, flavors)}
        self.ns.create(CLUSTER_QUEUES, self.ns.name, spec=spec)
        self.ns.create(LOCAL_QUEUES, "team", spec={"clusterQueue": self.ns.name})

    def another_queue(self, name, cpus, **spec):
        """Create a LocalQueue of that name, on a ClusterQueue of its own with the same flavor."""
        spec |= {"namespaceSelector": {}, "resourceGroups": self._quota(cpus, ["any"])}
        self.ns.create(CLUSTER_QUEUES, self.ns.own(name), spec=spec)
        self.ns.create(LOCAL_QUEUES, name, spec={"clusterQueue": self.ns.own(name)})

    def edit_queue(self, **spec):
        self.ns.admin.patch(Ref(CLUSTER_QUEUES, "", self.ns.name), {"spec": spec}, None)

    def set_quota(self, cpus):
        self.edit_queue(resourceGroups=self._quota(cpus, ["any"]))

    def priority(self, name, value):
        return self.ns.workload_priority_class(self.ns.own(name), value)["metadata"]["name"]

    def _quota(self, cpus, flavors):
        resources = [{"name": "cpu", "nominalQuota": cpus}, {"name": "memory", "nominalQuota": "1Ti"}]
        quotas = [{"name": self.ns.own(name), "resources": resources} for name in flavors]
        return [{"coveredResources": ["cpu", "memory"], "flavors": quotas}]


def resume_as_advised(ns):
    """Make the one change that the command in Usher's message makes."""
    (name,) = re.findall(r"`kueuectl resume workload ([^ `]+)[^`]*`", ns.message())
    ns.admin.patch(Ref(WORKLOADS, ns.name, name), {"spec": {"active": True}}, None)


def block_has(ns, executor, type_):
    """Return the status of that condition on the block that the executor has a slot in, or waits for."""
    return (condition(ns.workload(executor), type_) or [None])[0]


def asked(workload):
    return {pod_set["name"]: pod_set["count"] for pod_set in workload["spec"]["podSets"]}


def granted(workload):
    assignments = dig(workload, "status", "admission", "podSetAssignments") or ()
    return {assignment["name"]: assignment["count"] for assignment in assignments}
