"""Decides whether a wait is over. A mark or a status that is left from earlier does not end it."""

from dataclasses import dataclass
from enum import IntEnum

from usher_cli.inspection.job import Inspection
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import Phase, is_pod_kind
from usher_core.model.manifest import dig
from usher_core.model.names import Reason, State
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent


class Exit(IntEnum):
    """The exit codes of `usher wait`. Code 1 means that it could not look, and 2 that it was used wrongly."""

    SUCCESS = 0
    FAILED = 3
    SCHEDULING_FAILURE = 4
    DEACTIVATED = 5
    DELETED = 6
    TIMEOUT = 7
    NEVER_ADMITTED = 8


@dataclass(frozen=True)
class Outcome:
    exit: Exit
    text: str
    certain: bool = True
    """Whether the outcome is final. One that rests on a mark or a missing queue may be about to change."""


DELETED = Outcome(Exit.DELETED, "was deleted")


def outcome(inspection: Inspection, until: str) -> Outcome | None:
    job = inspection.job
    progress = job.progress
    if job.is_pod and _is_being_killed(job):
        return DELETED
    if progress.finished and not inspection.awaits_rerun:
        if progress.phase is Phase.FAILED:
            return Outcome(Exit.FAILED, "failed")
        return Outcome(Exit.SUCCESS, "succeeded")
    if progress.cancelled and not progress.started:
        return Outcome(Exit.FAILED, "was cancelled")
    if job.deleting:
        return DELETED
    if _is_deactivated(inspection):
        eviction = inspection.workload and inspection.workload.if_true(ConditionType.EVICTED)
        text = f"was deactivated: {eviction.message}" if eviction else "was deactivated"
        return Outcome(Exit.DEACTIVATED, text, certain=inspection.workload is not None)
    if job.state == State.SCHEDULING_FAILURE:
        return _scheduling_failure(inspection)
    runs = progress.started and not (progress.finished or progress.suspended or job.state == State.STOPPING)
    if not (until == "started" and runs):
        return None
    driver = inspection.queued_driver
    return None if driver and driver.job.progress.suspended else Outcome(Exit.SUCCESS, "started")


def _is_being_killed(pod: Job) -> bool:
    """Whether the pod was deleted while it ran, so that its exit code says nothing about its work.

    A pod that had already ended gets no grace period.
    """
    return bool(dig(pod.manifest, "metadata", "deletionGracePeriodSeconds"))


def _is_deactivated(inspection: Inspection) -> bool:
    if inspection.found_workload is Absent.FORBIDDEN:
        return any(notice.reason is Reason.DEACTIVATED for notice in inspection.job.notices)
    return (
        inspection.workload is not None
        and not inspection.workload.spec.active
        and not inspection.workload.finished
    )


def _scheduling_failure(inspection: Inspection) -> Outcome:
    confirmed = inspection.report is not None and inspection.report.state is State.SCHEDULING_FAILURE
    message = inspection.message if confirmed else inspection.job.message
    kind = inspection.job.kind
    # A driver with ConfigMaps failed because of them. Only Usher reads them, and no pod edit mends them.
    unsized = is_pod_kind(kind) and bool(kind.config_maps(inspection.job.manifest))
    return Outcome(Exit.SCHEDULING_FAILURE, f"cannot be queued: {message}", certain=confirmed or unsized)
