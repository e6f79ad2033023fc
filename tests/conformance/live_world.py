"""A World in which Kueue and Usher move by themselves, so that a test acts and then waits."""

import re
import time
from itertools import pairwise

from tests.conformance.history import (
    first_excess,
    is_extra,
    is_queued_driver,
    pods_without_quota,
    revision,
    story,
)
from tests.harness.scripted import condition
from tests.harness.usher import SERVICE_ACCOUNT
from tests.harness.world import World
from usher_cli.sandbox import KUEUE_USER
from usher_cli.sandbox.process import poll
from usher_core.model.errors import NotFound
from usher_core.model.manifest import dig
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, PODS, WORKLOADS, Ref
from usher_functions.standalone.events import ping_event

# Longer than the second for which Kueue batches updates.
_QUIET_SECONDS = 1.5


class LiveWorld(World):
    patience_seconds = 60

    def __init__(self, installation, jobs):
        super().__init__(installation.sandbox, jobs)
        self.installation = installation
        self.kueue = None
        installation.complaints.clear()

    def __exit__(self, *_):
        # The admission policy lets only Usher delete an extra's Workload, which it does when the pod is gone.
        poll(self._clear_extras, self.patience_seconds)
        super().__exit__()

    def _clear_extras(self):
        if extras := self.extras():
            pods = f"/api/v1/namespaces/{self.namespace}/pods"
            self.admin.request("DELETE", pods, body={"gracePeriodSeconds": 0})
        return not extras

    def own(self, name):
        """A name for a cluster-wide object that no other test has."""
        return f"{self.namespace}-{name}"

    # What an administrator does.

    def queue(self, cpus, flavors=None, **spec):
        """LocalQueue `team`, on a ClusterQueue with this many CPUs of each flavor."""
        flavors = flavors or {"any": {}}
        for name, flavor in flavors.items():
            self.flavor(self.own(name), **flavor)
        spec |= {"namespaceSelector": {}, "resourceGroups": self._quota(cpus, flavors)}
        self.create(CLUSTER_QUEUES, self.namespace, spec=spec)
        self.create(LOCAL_QUEUES, "team", spec={"clusterQueue": self.namespace})

    def edit_queue(self, **spec):
        self.admin.patch(Ref(CLUSTER_QUEUES, "", self.namespace), {"spec": spec}, None)

    def set_quota(self, cpus):
        self.edit_queue(resourceGroups=self._quota(cpus, ["any"]))

    def priority(self, name, value):
        return self.workload_priority_class(self.own(name), value)["metadata"]["name"]

    def _quota(self, cpus, flavors):
        resources = [{"name": "cpu", "nominalQuota": cpus}, {"name": "memory", "nominalQuota": "1Ti"}]
        quotas = [{"name": self.own(name), "resources": resources} for name in flavors]
        return [{"coveredResources": ["cpu", "memory"], "flavors": quotas}]

    def resume_as_advised(self):
        """Makes the one change that the command in Usher's message makes."""
        (name,) = re.findall(r"`kueuectl resume workload ([^ `]+)[^`]*`", self.message())
        self.admin.patch(Ref(WORKLOADS, self.namespace, name), {"spec": {"active": True}}, None)

    # Waiting.

    def until(self, happened, name="job"):
        if not poll(happened, self.patience_seconds):
            self.sandbox.check()
            raise AssertionError(f"{self._standing(name)}\n{story(self.changes())}")

    def _standing(self, name):
        try:
            return f"{name} is still {self.state(name)}: {self.message(name)}"
        except NotFound:
            return f"{name} is gone"

    def reaches(self, state, name="job"):
        self.until(lambda: self.state(name) == state, name)

    def has(self, type_, status, reason, name="job"):
        self.until(lambda: condition(self.workload(name), type_) == (status, reason), name)

    def runs(self, name="job", workers=2):
        """Waits for the start, plays the operator, and waits for Kueue to be told of the pods."""
        self.reaches("Running", name)
        self.operator.run(name, workers)
        self.has("PodsReady", "True", "Started", name)

    def is_evicted(self, reason, name="job"):
        """Waits for the stop, sees that the quota outlasts the pods, and plays the operator."""
        self.reaches("Stopping", name)
        assert condition(self.workload(name), "Evicted") == ("True", reason)
        assert reason in self.message(name)
        assert (self.suspended(name), self.has_quota(name)) == (True, True)
        self.operator.stop(name)

    def stays_deactivated(self):
        self.until(lambda: self.state() == "Pending" and not self.has_quota())
        self.settles()
        assert (self.workload()["spec"]["active"], self.suspended(), self.has_quota()) == (False, True, False)

    def settles(self):
        """Waits for a spell in which neither Usher nor Kueue writes, which a write fight never leaves."""
        spells = (self._writes_during(lambda: time.sleep(_QUIET_SECONDS)) for _ in range(10))
        assert any(not writes for writes in spells), self._writes_during(lambda: time.sleep(_QUIET_SECONDS))

    def rests(self):
        """Waits until the Broker holds no event either, not even one to retry."""
        self.settles()
        assert self.installation.broker.drain(self.patience_seconds)

    # What is true after every scenario.

    def check_quiet(self):
        self.settles()
        writes = self._writes_during(self.sweep)
        assert not writes, f"A sweep wrote {writes}\n{story(self.changes())}"
        assert not self.installation.complaints, self.installation.complaints

    def check_promises(self):
        self.check_quiet()
        changes = self.changes()
        assert not self.starts_on_the_wrong_quota(), story(changes)
        uncovered = pods_without_quota(changes, self.kind.pod_label)
        assert not uncovered, f"Pods without quota, and since when: {uncovered}\n{story(changes)}"
        excess = first_excess(changes)
        assert not excess, f"Live pods exceeded the ClusterQueue's quota at {excess}\n{story(changes)}"

    def starts_on_the_wrong_quota(self):
        return [
            job["metadata"]["name"]
            for job, workload in self.starts()
            if condition(workload, "Admitted") != ("True", "Admitted")
            or granted(workload) != asked(workload)
            or not _grants(workload, self.kind.pod_sets(job))
        ]

    def extras(self):
        """The Workloads of extra executors, by the name of their pod."""
        return {w["metadata"]["ownerReferences"][0]["name"]: w for w in self.workloads() if is_extra(w)}

    def writes_on_the_job(self, since, name="job"):
        """Usher's, since that mark of the audit log."""
        job = (self.kind.resource.plural, self.namespace, name)
        requests = self.sandbox.requests(SERVICE_ACCOUNT, since)
        return [r for r in requests if (r.resource, r.namespace, r.name) == job and r.verb != "get"]

    def versions(self, resource):
        return [change.manifest for change in self.changes() if change.manifest["kind"] == resource.kind]

    def changes(self):
        return self.installation.history.of(self.namespace)

    def starts(self):
        """Each version of a job that lifted its hold, with its Workload at that moment."""
        jobs = [
            job
            for job in self.versions(self.kind.resource)
            if job["kind"] != PODS.kind or is_queued_driver(job)
        ]
        jobs.sort(key=lambda job: job["metadata"]["uid"])
        starts = [
            job
            for before, job in pairwise(jobs)
            if self.kind.observe(before).suspended and not self.kind.observe(job).suspended
        ]
        return [(job, self._workload_at(job)) for job in sorted(starts, key=revision)]

    def started_in_order(self):
        return [job["metadata"]["name"] for job, _ in self.starts()]

    def _workload_at(self, job):
        earlier = (w for w in reversed(self.versions(WORKLOADS)) if revision(w) < revision(job))
        return next(
            w for w in earlier if w["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
        )

    def sweep(self):
        self.installation.broker.publish(ping_event())
        assert self.installation.broker.drain(self.patience_seconds)

    def _writes_during(self, action):
        mark = self.sandbox.audit_mark()
        action()
        return [
            (user, request.verb, request.uri)
            for user in (SERVICE_ACCOUNT, KUEUE_USER)
            for request in self.sandbox.requests(user, mark)
            if request.namespace == self.namespace and request.verb not in ("get", "list", "watch")
            # Kueue's recorder writes the count of a repeated Event on a clock of its own.
            if (user, request.verb, request.resource) != (KUEUE_USER, "patch", "events")
        ]


def asked(workload):
    return {pod_set["name"]: pod_set["count"] for pod_set in workload["spec"]["podSets"]}


def granted(workload):
    assignments = dig(workload, "status", "admission", "podSetAssignments") or ()
    return {assignment["name"]: assignment["count"] for assignment in assignments}


def _grants(workload, pod_sets):
    """Whether each pod set has its count. A default guarantee may be anything from that to the maximum."""

    def allows(pod_set, count):
        if pod_set.elastic is None:
            return count == pod_set.count
        least = max(1, pod_set.count)
        return least <= count <= (least if pod_set.elastic.is_chosen else pod_set.elastic.most or count)

    counts = granted(workload)
    return list(counts) == [each.name for each in pod_sets] and all(
        allows(p, counts[p.name]) for p in pod_sets
    )
