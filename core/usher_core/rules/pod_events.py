"""What the event about a pod, or about an extra's Workload, can bear on.

A pod changes a dozen times in its life, and a job may have thousands. Most changes need no request at
all, and only a few need the job, whose reconcile lists every pod. Like all screening, this goes by a
payload that may be old or forged, and a sweep makes up for what it leaves out.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from usher_core.model.conditions import ConditionType
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules.guarantee import Guarantee


class Change(StrEnum):
    ADD = "add"
    UPDATE = "update"
    DELETE = "delete"


@dataclass(frozen=True)
class PodEvent:
    pod: Pod
    change: Change
    now: datetime

    @property
    def has_ended(self) -> bool:
        return self.change is Change.DELETE or not self.pod.uses_quota(self.now)

    @property
    def bears_on_executor(self) -> bool:
        pod = self.pod
        if not pod.guarantee or self.has_ended:
            return bool(pod.guarantee)
        return not pod.terminating and (pod.gated or (pod.ready and pod.ungated_as_extra))

    @property
    def may_bear_on_job(self) -> bool:
        """On its readiness, on the release of its quota, or on the warning for pods beyond that."""
        pod = self.pod
        if self.has_ended or (self.change is Change.ADD and not pod.gated):
            return True
        return pod.ready if pod.guarantee else pod.status.phase != "Pending"

    def executors_that_spare_job(self, guarantee: Guarantee | None) -> int | None:
        """With how many running executors an elastic job needs no reconcile. None if with no number."""
        if not self.has_ended:
            is_ready = guarantee is not None and guarantee.workload.if_true(ConditionType.PODS_READY)
            never_gated = self.change is Change.ADD and not self.pod.workload_name
            return 0 if is_ready and not never_gated else None
        if guarantee and guarantee.takes_executors:
            was_beyond = self.pod.gated or self.pod.ungated_as_extra
            is_whole = guarantee.count and not guarantee.free_places
            return 0 if was_beyond and is_whole else max(1, guarantee.count)
        # The release waits for a place's holder. If any were never gated, the last one tells the job.
        return None if guarantee and self.pod.name in guarantee.places else 1


def bears_on_executor(extra: Workload, change: Change) -> bool:
    """A new one is checked too, since the job's priority may have changed as it was made."""
    if change is not Change.UPDATE or extra.deleting or extra.finished:
        return True
    if extra.if_true(ConditionType.EVICTED):
        return extra.has_quota
    return extra.admitted and not extra.if_true(ConditionType.PODS_READY)
