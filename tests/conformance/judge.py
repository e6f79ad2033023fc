"""Reads a namespace's history, and checks what has to be true after every scenario."""

from itertools import pairwise

from tests.conformance.history import (
    first_excess,
    is_block,
    is_queued_driver,
    pods_without_quota,
    revision,
    story,
)
from tests.conformance.live import asked, granted
from tests.conformance.waiting import Wait, writes_during
from tests.harness.scripted import condition
from tests.harness.usher import SERVICE_ACCOUNT
from usher_core.model.resources import PODS, WORKLOADS


class Judge:
    def __init__(self, ns, installation):
        self.ns, self.installation = ns, installation

    def check_quiet(self):
        Wait(self.ns, self.installation).settles()
        writes = writes_during(self.ns, self.installation.sweep)
        assert not writes, f"A sweep wrote {writes}\n{story(self.changes())}"
        assert not self.installation.complaints, self.installation.complaints

    def check_promises(self):
        self.check_quiet()
        changes = self.changes()
        assert not self.starts_on_the_wrong_quota(), story(changes)
        uncovered = pods_without_quota(changes, self.ns.kind.pod_label)
        assert not uncovered, f"Pods without quota, and since when: {uncovered}\n{story(changes)}"
        excess = first_excess(changes)
        assert not excess, f"Live pods exceeded the ClusterQueue's quota at {excess}\n{story(changes)}"

    def starts_on_the_wrong_quota(self):
        return [
            job["metadata"]["name"]
            for job, workload in self.starts()
            if condition(workload, "Admitted") != ("True", "Admitted")
            or granted(workload) != asked(workload)
            or not _grants(workload, self.ns.kind.pod_sets(job))
        ]

    def writes_on_the_job(self, since, name="job"):
        """Return Usher's writes on the job since that mark of the audit log."""
        job = (self.ns.kind.resource.plural, self.ns.name, name)
        requests = self.ns.sandbox.requests(SERVICE_ACCOUNT, since)
        return [r for r in requests if (r.resource, r.namespace, r.name) == job and r.verb != "get"]

    def versions(self, resource):
        return [change.manifest for change in self.changes() if change.manifest["kind"] == resource.kind]

    def changes(self):
        return self.installation.history.of(self.ns.name)

    def starts(self):
        """Return each version of a job that unsuspended it, with its Workload at that moment."""
        jobs = [
            job
            for job in self.versions(self.ns.kind.resource)
            if job["kind"] != PODS.kind or is_queued_driver(job)
        ]
        jobs.sort(key=lambda job: job["metadata"]["uid"])
        starts = [
            job
            for before, job in pairwise(jobs)
            if self.ns.kind.observe(before).suspended and not self.ns.kind.observe(job).suspended
        ]
        return [(job, self._workload_at(job)) for job in sorted(starts, key=revision)]

    def started_in_order(self):
        return [job["metadata"]["name"] for job, _ in self.starts()]

    def _workload_at(self, job):
        earlier = (w for w in reversed(self.versions(WORKLOADS)) if revision(w) < revision(job))
        of_jobs = (w for w in earlier if not is_block(w))
        return next(
            w for w in of_jobs if w["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
        )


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
