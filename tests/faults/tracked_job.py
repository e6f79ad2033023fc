"""One job's name in the rig, with what its user, Kueue and its operator really did.

Kueue, the operator and the garbage collector are scripted. A move returns the object whose event it causes.
"""

from dataclasses import dataclass

from tests.faults.promises import (
    FLAVORS,
    has_quota,
    is_sized_as,
    lands_on,
    pool_asked_for,
    size,
    uid,
)
from usher_core.model import names
from usher_core.model.kind import SuspendEffect
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS, Ref

OWN_TOLERATION = {"key": "house", "operator": "Exists"}


@dataclass(eq=False)
class Grant:
    """What Kueue reserved, which may be for an earlier version of the Workload."""

    size: list
    queue: str
    pinned: str | None
    pool: str


class TrackedJob:
    def __init__(self, rig, name):
        self.rig, self.name, self.uid = rig, name, None
        # These outlive a deletion: the pods by their job's UID, and the UID of a submission under way.
        self.pods, self.submitting, self.restarting = {}, None, False

    # What is stored.

    def manifest(self):
        return self.rig.job(self.name)

    def workload(self):
        return self.rig.workload(self.name)

    def suspended(self):
        return self.rig.ns.suspended(self.name)

    def state(self):
        return self.rig.ns.state(self.name)

    def message(self):
        return self.rig.ns.message(self.name)

    def has_quota(self):
        return has_quota(self.workload())

    @property
    def over(self):
        return self.phase in ("succeeded", "failed")

    def pod_field(self, field):
        """Where the spec has a field of the workers' pods."""
        path, patch = [], self.rig.ns.jobs.worker_pods(**{field: "here"})
        while patch != "here":
            ((key, patch),) = patch.items()
            path.append(key)
        return ("spec", *path)

    def is_placed(self, manifest, grant):
        """Whether the workers that this spec makes would land on the flavor that is charged for them."""
        fields = (dig(manifest, *self.pod_field(field)) for field in ("nodeSelector", "tolerations"))
        return lands_on(grant.pool, *fields)

    # The user.

    def arrive(self, workers=2, priority=None, pinned=None):
        self.workers, self.queue, self.priority, self.pinned = workers, "team", priority, pinned
        self.phase = self.granted = self.started_under = self.cached = None
        self.excused = self.displaced = False
        self.wishes, self.unprompted_starts, self.submissions = {}, 0, 0
        selector = {"disk": "ssd", **({"pool": pinned} if pinned else {})}
        spec = self.rig.ns.jobs.worker_pods(nodeSelector=selector, tolerations=[OWN_TOLERATION])
        job = self.rig.ns.submit(self.name, workers=workers, priority=priority, spec=spec)
        self.uid = uid(job)
        return job

    def depart(self):
        self.uid = None
        return self.rig.ns.delete(self.name)

    def patch(self, patch):
        job = self.rig.ns.admin.patch(self.rig.ns.ref(self.name), patch, None)
        self.unprompted_starts = 0
        self.check_cover(job)
        return job

    def check_cover(self, job):
        """Once a started job has left its admission, Usher may stop it, even if it has come back since."""
        if grant := self.started_under:
            displaced = not self.is_placed(job, grant)
            self.excused |= displaced or not is_sized_as(self, grant)
            self.displaced |= displaced and not self.rig.ns.kind.observe(job).suspended

    def resize(self, workers, **metadata):
        self.workers = workers
        return self.patch({"metadata": metadata, "spec": self.rig.ns.jobs.resized(workers)})

    def pin(self, pool, **metadata):
        """None also removes the pool that a start has placed."""
        self.pinned = pool
        return self.patch(
            {"metadata": metadata, "spec": self.rig.ns.jobs.worker_pods(nodeSelector={"pool": pool})}
        )

    def set(self, section, key, value):
        self.wishes[key] = value
        return self.patch({"metadata": {section: {key: value}}})

    def move_to(self, queue):
        self.queue = queue
        return self.set("labels", names.QUEUE_LABEL, queue)

    def prioritize(self, priority):
        self.priority = priority
        return self.set("labels", names.PRIORITY_CLASS_LABEL, priority)

    def suspend(self):
        """As a manifest that is applied again does."""
        self.unprompted_starts = 0
        return self.rig.ns.set_suspend(True, self.name)

    def delete_workload(self):
        workload, self.unprompted_starts = self.workload(), 0
        self.rig.ns.admin.delete(self.rig.ns.workload_ref(self.name), None)
        return self.workload() or workload

    # Kueue.

    def admit(self, view=None, pool="spot"):
        """`view` is the Workload as Kueue's cache has it."""
        rig, view = self.rig, view or self.workload()
        pinned = pool_asked_for(view)
        pool = pinned if pinned in FLAVORS else pool
        self.granted, self.cached = Grant(size(view), view["spec"]["queueName"], pinned, pool), None
        rig.kueue.admit(
            self.name,
            flavors=self.flavors(pool),
            counts={name: count for name, count, _ in size(view)},
            usage=self.usage(view),
            generation=view["metadata"]["generation"],
        )
        return self.workload()

    def usage(self, view):
        """Only the grades of an elastic job's blocks depend on what Kueue records as charged."""
        return {}

    def flavors(self, pool):
        return dict.fromkeys((self.rig.ns.jobs.leader, self.rig.ns.jobs.workers), f"faults-{pool}")

    def evict(self, reason="Preempted"):
        self.unprompted_starts = 0
        self.rig.kueue.evict(self.name, reason)
        return self.workload()

    def set_active(self, active):
        workload = self.rig.ns.edit_workload({"spec": {"active": active}}, self.name)
        return self.evict("Deactivated") if has_quota(workload) and not active else workload

    # The operator.

    def begin_submit(self):
        self.submitting, self.phase = self.uid, "submitting"
        self.restarting, self.submissions = self.submissions > 0, self.submissions + 1
        # Pods carry the Workload's name, as they would get it from the placed template.
        name = dig(self.workload(), "metadata", "name")
        self._pod = {"annotations": {names.WORKLOAD_ANNOTATION: name} if name else {}}
        return self.rig.operator.begin_submit(self.name)

    def finish_submit(self):
        operator, job_uid, self.submitting = self.rig.operator, self.submitting, None
        if job_uid != self.uid:
            self.pods[job_uid] = operator.add_pods(self.name, self.rig.ns.jobs.leader, 1, **self._pod)
            return None
        self.phase = "submitted" if operator.finish_submit(self.name, **self._pod) else "hung"
        known = {uid(pod) for pods in self.pods.values() for pod in pods}
        leaders = self.rig.ns.jobs.pod_labels(self.name, self.rig.ns.jobs.leader).items()
        stored = (pod for pod in self.rig.store.all("pods") if leaders <= pod["metadata"]["labels"].items())
        self.pods[job_uid] = [pod for pod in stored if uid(pod) not in known]
        self.rig.tally["lost status"] += self.phase == "hung"
        return self.manifest()

    def add_workers(self):
        rig = self.rig
        self.pods[self.uid] += rig.operator.add_pods(
            self.name, rig.ns.jobs.workers, self.workers, **self._pod
        )
        return self.report("running")

    def launch(self):
        self.begin_submit()
        self.finish_submit()
        return self.add_workers()

    def notice_edit(self):
        self.phase = "invalidated"
        return self.rig.operator.notice_edit(self.name)

    def report(self, phase):
        self.phase = phase
        return self.rig.operator.report(phase, self.name)

    def conclude(self):
        return self.report("succeeded" if self.rig.ns.jobs.can_succeed else "failed")

    def wind_down(self):
        """The operator's answer to a stop. Its pods linger."""
        runs_on = self.rig.ns.kind.suspend_effect is SuspendEffect.NOTHING
        return self.conclude() if runs_on else self.report("stopped")

    def reap(self, job_uid=None):
        """Only a pod with Usher's label has events."""
        event = None
        for key in [job_uid] if job_uid else list(self.pods):
            for pod in self.pods.pop(key):
                self.rig.ns.admin.delete(Ref(PODS, self.rig.ns.name, pod["metadata"]["name"]), None)
                event = pod if names.MANAGED_LABEL in pod["metadata"]["labels"] else event
        return event
