"""The parts of a fault test: a namespace, its jobs, the stand-ins, and watched replicas of Usher."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tests.faults import promises
from tests.faults.elastic.facts import is_block, is_executor
from tests.faults.promises import FLAVORS, owner, size
from tests.faults.replica import Replica
from tests.faults.store import Store
from tests.faults.tracked_job import TrackedJob
from tests.harness.namespace import Namespace
from tests.harness.scripted import ScriptedKueue, ScriptedOperator
from usher_core.model.errors import NotFound
from usher_core.model.resources import PODS, WORKLOAD_PRIORITY_CLASSES, WORKLOADS, Ref

EXHAUSTIVE = bool(os.environ.get("USHER_TEST_EXHAUSTIVE"))
CLASSES = {"faults-low": 10, "faults-high": 1000}
SIZES = (1, 2, 3)
# They differ only past the point where a Workload's name cuts them.
NAMES = [f"nightly-revenue-report-for-every-region-part{number}" for number in range(3)]


@dataclass(frozen=True)
class Suite:
    """What differs between fixed jobs, elastic jobs and driver pods. Each function takes the rig."""

    job_class: type = TrackedJob
    judge: Callable = promises.judge_write
    """Checks each of Usher's writes on a job, a Workload or a pod."""
    check_settled: Callable = lambda rig: None
    """Checks the objects once the sweep has nothing left to write."""
    duties: Callable = lambda rig, admitting: []
    """Returns what will happen sooner or later, beyond what each job's operator has to do."""
    clear: Callable = lambda rig: None
    """Removes what a test left besides its jobs."""


@contextmanager
def rig_for(sandbox, jobs, suite):
    rig = Rig(sandbox, jobs, suite)
    with rig.ns:
        rig.prepare()
        yield rig
        rig.check_store()
        rig.clear()


class Rig:
    """Holds the parts together, and tallies what Usher did. The tests of a module share one."""

    def __init__(self, sandbox, jobs, suite):
        self._suite, self.store = suite, Store([jobs.kind.resource, WORKLOADS, PODS])
        admin = self.store.client(sandbox.kubeconfig, self._note_write)
        self.ns = Namespace(sandbox, jobs, admin=admin, mirror=self)
        self.kueue, self.operator = ScriptedKueue(self.ns), ScriptedOperator(self.ns)
        # However slow the machine is, only `much_later` ever gives up on an operator's answer.
        self.first, self.second = (Replica(self, hold_answer_seconds=3600) for _ in range(2))
        self.much_later = Replica(self, hold_answer_seconds=0)
        self.tracked, self.classes, self.sizes = {}, set(), {}
        self.executors = self.notebook = None
        """The suites that have executors set these."""
        self.acts, self.event = [], None
        """The acts of a scenario that are still to come, and the object that the last one changed."""
        self.staged = None
        """The job, if it is as a `Stage` left it."""
        self.only_executors_changed = False
        """Whether nothing else was changed since the last sweep that had nothing to write."""

    def prepare(self):
        """Create the queue, and learn the size of the Workload for each number of workers."""
        for pool, tolerations in FLAVORS.items():
            self.ns.flavor(f"faults-{pool}", nodeLabels={"pool": pool}, tolerations=tolerations)
        # The queue is so small that each executor changes a grade. A start on its first flavor is planned.
        self.ns.queue([f"faults-{pool}" for pool in FLAVORS], cpu=8)
        self.ns.activate_queue()
        for workers in SIZES:
            self.clear()
            self.first.notify(self.subject.arrive(workers))
            self.sizes[workers] = size(self.subject.workload())
        self.clear()

    def clear(self):
        self._suite.clear(self)
        self.only_executors_changed = False
        for job in self.tracked.values():
            if job.uid:
                job.depart()
            job.reap()
        for workload in self.workloads():
            ref = Ref(WORKLOADS, self.ns.name, workload["metadata"]["name"])
            with suppress(NotFound):
                self.ns.admin.patch(ref, {"metadata": {"finalizers": None}}, None)
                self.ns.admin.delete(ref, None)
        self.restore_classes()
        self.store.lose_events()
        self.tally, self.warned = Counter(), []
        self.tracked = {name: self._suite.job_class(self, name) for name in NAMES}
        self.subject, self.rival = self.tracked[NAMES[0]], self.tracked[NAMES[1]]
        self.any_rival = False

    def check_store(self):
        for resource in (self.ns.kind.resource, WORKLOADS, PODS):
            self.store.check(resource.plural, self.ns.admin.list(resource, self.ns.name))

    def job(self, name):
        if manifest := self.store.get(self.ns.kind.resource.plural, name):
            return manifest
        raise NotFound(name)

    def workloads(self):
        return self.store.all("workloads")

    def workload(self, name):
        """Return the Workload of that name, or that of the present job, since a predecessor's may linger."""
        if name not in self.tracked:
            return self.store.get("workloads", name)
        return next((w for w in self.workloads() if owner(w) == self.tracked[name].uid), None)

    def job_of(self, workload):
        return self.tracked[workload["metadata"]["ownerReferences"][0]["name"]]

    def action_for(self, manifest):
        metadata = manifest["metadata"]
        if manifest["kind"] == PODS.kind:
            return "update" if self.store.get("pods", metadata["name"]) else "delete"
        is_job = manifest["kind"] == self.ns.kind.resource.kind
        return "delete" if is_job and metadata["uid"] != self.tracked[metadata["name"]].uid else "update"

    def settle(self, replica=None):
        """Check promise 6: the sweep alone converges, and then writes nothing."""
        replica = replica or self.second
        for _ in range(3):
            status = replica.sweep()
            if not replica.writes:
                assert status == 204
                self._suite.check_settled(self)
                self.only_executors_changed = not self.classes_unreadable
                return
        raise AssertionError(f"6: the sweep keeps writing: {replica.writes}")

    def toggle_class(self, name):
        self.classes ^= {name}
        if name in self.classes:
            return self.ns.workload_priority_class(name, CLASSES[name])
        self.ns.admin.delete(Ref(WORKLOAD_PRIORITY_CLASSES, "", name), None)
        return None

    def restore_classes(self):
        self.classes_unreadable = False
        for name in sorted(CLASSES.keys() - self.classes):
            self.toggle_class(name)

    def add_rival(self):
        """Submit a job that only waits, in the subject's queue. Kueue would give it the flavor `spot`."""
        self.any_rival = True
        self.rival.arrive(1, "faults-high")

    def orphans(self):
        """Return the Workloads whose job is gone, except blocks, which are checked at every rest."""
        return [w for w in self.workloads() if not is_block(w) and owner(w) != self.job_of(w).uid]

    def _note_write(self, manifest):
        self.only_executors_changed &= bool(manifest and (is_executor(manifest) or is_block(manifest)))

    def judge(self, call, before, after, seen):
        self._suite.judge(self, call, before, after, seen)

    def duties(self, admitting):
        return self._suite.duties(self, admitting)
