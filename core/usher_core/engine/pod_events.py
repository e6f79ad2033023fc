"""What the event about a pod, or about a Workload of an elastic run, can bear on.

A pod changes a dozen times in its life, and a job may have thousands. Most changes need no request at
all, and only a few need the job, whose reconcile lists every pod. Like all screening, this goes by a
payload that may be old or forged, and a sweep makes up for what it leaves out.
"""

import sys
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from usher_core.model.conditions import ConditionType
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules.records.guarantee import Guarantee, is_promoted, may_wait_for_slots

# Two of the numbers of running executors below which a job is reconciled.
NEVER, ALWAYS = 0, sys.maxsize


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
        has_a_step = not pod.terminating and (pod.gated or (pod.ready and pod.ungated_as_extra))
        return bool(pod.guarantee_name) and (self.has_ended or has_a_step)

    @property
    def may_bear_on_job(self) -> bool:
        """On its readiness, on the release of its quota, or on the warning for pods beyond that."""
        pod = self.pod
        if pod.has_no_queued_driver:
            return False
        if self.has_ended or (self.change is Change.ADD and not pod.gated):
            return True
        return pod.ready if pod.guarantee_name else pod.status.phase != "Pending"

    def bears_on_job_below(self, guarantee: Guarantee | None) -> int:
        """For an elastic executor: its job is reconciled only if fewer executors run than this."""
        if not self.has_ended:
            is_ready = guarantee is not None and guarantee.workload.if_true(ConditionType.PODS_READY)
            never_gated = self.change is Change.ADD and not self.pod.gated
            return NEVER if is_ready and not never_gated else ALWAYS
        was_beyond = self.pod.gated or self.pod.ungated_as_extra
        if guarantee and guarantee.takes_executors:
            is_whole = guarantee.count and not guarantee.free_slots
            return NEVER if was_beyond and is_whole else max(1, guarantee.count)
        # The release waits for a place's holder, and for an executor that was never gated.
        return NEVER if was_beyond and not (guarantee and self.pod.name in guarantee.slots) else ALWAYS


def extra_needs_its_pod(extra: Workload, change: Change) -> bool:
    """A new one is checked too, since the job's priority may have changed as it was made."""
    if change is not Change.UPDATE or extra.deleting or extra.finished:
        return True
    if extra.if_true(ConditionType.EVICTED):
        return extra.has_quota
    if not extra.has_quota:
        return may_wait_for_slots(extra)
    return extra.admitted and not extra.if_true(ConditionType.PODS_READY)


def is_only_about_slots(workload: Workload, change: Change, now: datetime) -> bool:
    """Whether an update leaves a steady run's job nothing to do, so that no claim has to read the job."""
    guarantee = Guarantee.of(workload)
    if change is not Change.UPDATE or guarantee is None or not guarantee.takes_executors:
        return False
    losses = guarantee.losses
    if (
        guarantee.has_yet_to_return
        or not guarantee.is_settled
        or losses.needs_event(now)
        or losses.crash_loop(now)
    ):
        return False
    return bool(guarantee.slots.last_claim or guarantee.promoted.last_claim)


def changes_rivals(workload: Workload, change: Change, now: datetime) -> bool:
    """Whether the event outdates a search for the jobs that wait, or for a session's promoted extras."""
    if workload.guarantee_name:
        return change is Change.DELETE and is_promoted(workload)
    return not is_only_about_slots(workload, change, now)
