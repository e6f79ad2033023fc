"""A world with two watched replicas of Usher, and jobs that remember what was really done to them."""

import os
from collections import Counter
from contextlib import suppress

from tests.faults import promises
from tests.faults.promises import FLAVORS, owner, size
from tests.faults.replica import Replica
from tests.faults.store import Store
from tests.faults.tracked_job import TrackedJob
from tests.harness.world import World
from usher_core.model.errors import NotFound
from usher_core.model.resources import PODS, WORKLOAD_PRIORITY_CLASSES, WORKLOADS, Ref

EXHAUSTIVE = bool(os.environ.get("USHER_TEST_EXHAUSTIVE"))
CLASSES = {"faults-low": 10, "faults-high": 1000}
SIZES = (1, 2, 3)
# They differ only past the point where a Workload's name cuts them.
NAMES = [f"nightly-revenue-report-for-every-region-part{number}" for number in range(3)]


class JudgedWorld(World):
    job_class = TrackedJob

    def __enter__(self):
        self.store = Store([self.kind.resource, WORKLOADS, PODS])
        self.admin = self.store.client(self.sandbox.kubeconfig, self.note_write)
        super().__enter__()
        # However slow the machine is, only `much_later` ever gives up on an operator's answer.
        self.first, self.second = (Replica(self, hold_answer_seconds=3600) for _ in range(2))
        self.much_later = Replica(self, hold_answer_seconds=0)
        for pool, tolerations in FLAVORS.items():
            self.flavor(f"faults-{pool}", nodeLabels={"pool": pool}, tolerations=tolerations)
        self.tracked, self.classes, self.sizes = {}, set(), {}
        for workers in SIZES:
            self.clear()
            self.first.notify(self.subject.arrive(workers))
            self.sizes[workers] = size(self.subject.workload())
        self.clear()
        return self

    def clear(self):
        for job in self.tracked.values():
            if job.uid:
                job.depart()
            job.reap()
        for workload in self.workloads():
            ref = Ref(WORKLOADS, self.namespace, workload["metadata"]["name"])
            with suppress(NotFound):
                self.admin.patch(ref, {"metadata": {"finalizers": None}}, None)
                self.admin.delete(ref, None)
        self.restore_classes()
        self.store.events.clear()
        self.tally, self.warned = Counter(), []
        self.tracked = {name: self.job_class(self, name) for name in NAMES}
        self.subject = self.tracked[NAMES[0]]

    def check_store(self):
        for resource in (self.kind.resource, WORKLOADS, PODS):
            self.store.check(resource.plural, self.admin.list(resource, self.namespace))

    def note_write(self, manifest):
        """Called for each write that is not Usher's."""

    def judge(self, call, before, after, seen):
        """Called for each write of Usher's on a job, a Workload or a pod."""
        if call.plural == "pods":
            promises.judge_pod_write(self, call, before)
        elif call.plural == "workloads":
            promises.judge_workload_write(self, before, after, seen)
            if before and after and before["spec"] != after["spec"] and not promises.has_quota(before):
                self.job_of(before).cached = before
        else:
            promises.judge_job_write(self.tracked[call.name], before, after, seen)

    def job(self, name):
        if manifest := self.store.get(self.kind.resource.plural, name):
            return manifest
        raise NotFound(name)

    def workloads(self):
        return self.store.all("workloads")

    def workload(self, name):
        """That of the present job, since a predecessor's may linger."""
        return next((w for w in self.workloads() if owner(w) == self.tracked[name].uid), None)

    def job_of(self, workload):
        return self.tracked[workload["metadata"]["ownerReferences"][0]["name"]]

    def duties(self, admitting):
        """What will happen sooner or later, beyond what each job's operator has to do."""
        return []

    def orphans(self):
        return [workload for workload in self.workloads() if owner(workload) != self.job_of(workload).uid]

    def action_for(self, manifest):
        metadata = manifest["metadata"]
        if manifest["kind"] == PODS.kind:
            return "update" if self.store.get("pods", metadata["name"]) else "delete"
        is_job = manifest["kind"] == self.kind.resource.kind
        return "delete" if is_job and metadata["uid"] != self.tracked[metadata["name"]].uid else "update"

    def settle(self, replica=None):
        """Promise 6: the sweep alone converges, and then writes nothing."""
        replica = replica or self.second
        for _ in range(3):
            status = replica.sweep()
            if not replica.writes:
                assert status == 204
                return
        raise AssertionError(f"6: the sweep keeps writing: {replica.writes}")

    def toggle_class(self, name):
        self.classes ^= {name}
        if name in self.classes:
            return self.workload_priority_class(name, CLASSES[name])
        self.admin.delete(Ref(WORKLOAD_PRIORITY_CLASSES, "", name), None)
        return None

    def restore_classes(self):
        self.classes_unreadable = False
        for name in sorted(CLASSES.keys() - self.classes):
            self.toggle_class(name)
