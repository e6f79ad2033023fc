"""The requests that an event's reconcile leaves out, since the job shows the answer or another event follows.

A sweep leaves none out. So a mark that is old or forged can delay a change only until the next sweep.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Awaited


@dataclass(frozen=True)
class EventSnapshot(Snapshot):
    """A snapshot of a job for an event about it, its Workload or one of its pods."""

    pods_changed: bool = False
    """Whether the event was about one of its pods."""
    awaited: Awaited | None = None
    """The pods that this process's last reconcile of the job waited for."""
    is_lone_arrival: bool = False
    """Whether the event is the job's creation, and this process has seen no other for a few seconds."""

    def can_skip_predecessor_search(self) -> bool:
        """Skip the search for an earlier job of this name. Its deletion has an event of its own."""
        return True

    def can_skip_old_name_lookup(self, job: Job) -> bool:
        """A new job is searched for by UID anyway, which also finds a Workload under its old name."""
        return not job.state

    def can_skip_class_read(self, guarantee: Guarantee) -> bool:
        """Skip the class of a job whose extras have its priority. A change to a class has its own event."""
        return guarantee.is_settled

    def can_expect_admission(self, job: Job) -> bool:
        """Treat a new job as one that fits: plan its start, and write no mark until Kueue has answered.

        That answer is an event. Should Kueue give none, the sweep marks the job.
        """
        return not job.state

    def arrived_alone(self) -> bool:
        """Trust the queue's status for a job that follows no other closely. It has had time to catch up."""
        return self.is_lone_arrival

    def can_keep_charge(self, job: Job, *bases: str) -> bool:
        """Keep a charge that is for the present pod sets. A change to a pod default has its own event."""
        return job.metadata.annotations.get(names.REQUESTS_BASIS_ANNOTATION) in bases

    def can_keep_readiness(self, job: Job, workload: Workload, needed: int) -> bool:
        """Keep PodsReady as it is, if too few slots are claimed or the operator's status agrees with it."""
        guarantee = None if workload.has_been_ready else Guarantee.of(workload)
        # With no slot claimed, the executors may have lost their gate, and would never claim one.
        if guarantee and 0 < len(guarantee.slots) < min(needed, guarantee.count):
            return True
        if self.pods_changed:
            return False
        if not workload.if_true(ConditionType.PODS_READY):
            return not job.progress.started
        # In an elastic run some executors are always pending, which its operator reports as missing.
        return not job.progress.degraded or (job.start is not None and not job.start.is_reserved)

    def standing_notice(self, job: Job, possible: Iterable[Notice]) -> Notice | None:
        """Return the job's missing-class notice, if it has one. Creating the class has its own event."""
        return next((notice for notice in possible if notice in job.notices), None)

    def still_awaited(self, basis: str, is_awaited: Callable[[Pod], bool]) -> Awaited | None:
        """Return what the last list awaited, if one of those pods still keeps the job waiting.

        That pod will have an event of its own, so the others need not be listed now.
        """
        if self.awaited is None or self.awaited.basis != basis:
            return None
        pods = map(self.pod, self.awaited.pod_names)
        return self.awaited if any(pod and is_awaited(pod) for pod in pods) else None
