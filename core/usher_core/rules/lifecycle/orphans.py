"""Cleans up the Workloads whose job is gone, or has been replaced by another of the same name."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial

from usher_core.model import names
from usher_core.model.kind import is_pod_kind
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import ALL
from usher_core.model.view import Object
from usher_core.model.workload import Workload, owner_key
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import remaining_pods
from usher_core.rules.lifecycle.remaining_pods import Remaining
from usher_core.rules.records.start import PROMPTLY, StartRecord
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Done, Find, Write
from usher_core.rules.workload import accounting, ownership, workload_writes


def of_this_name(snapshot: Snapshot, *, search: bool = True) -> list[str]:
    """Return the names of Usher's Workloads for any job that has had this name."""
    selector = ALL.equals(names.OWNER_LABEL, owner_key(snapshot.ref))
    read = Find(WORKLOADS, Object.model_validate, snapshot.ref.namespace, selector, cached=True)
    if not search and read not in snapshot.answers:
        return []
    return [found.name for found in snapshot.require_all(read)]


def clean_up(snapshot: Snapshot, candidates: Iterable[str], now: datetime) -> Write | Done:
    kept: list[Done] = []
    for name in dict.fromkeys(candidates):
        workload = snapshot.workload(name)
        if workload is None or not _owned_by_this_name(snapshot, workload):
            continue
        # The job is read after the Workload. An earlier "not found" may predate the job that owns it.
        job = snapshot.job(after=name)
        has_live_owner = job and not job.deleting and job.owns(workload)
        if job and has_live_owner and ownership.workload_of(snapshot, job) == workload:
            continue
        if not workload.deleting:
            # Without a garbage collector, removing the finalizer alone would free nothing.
            return workload_writes.delete(workload)
        if workload.has_quota and (waiting := _await_pods(snapshot, workload, job, now)):
            if isinstance(waiting, Write):
                return waiting
            if write := accounting.before_waiting(snapshot, workload, now):
                return write
            kept.append(waiting)
        elif write := workload_writes.remove_finalizer(workload):
            return write
    return max(kept, key=lambda waiting: waiting.look_again, default=Done())


def _owned_by_this_name(snapshot: Snapshot, workload: Workload) -> bool:
    return workload.is_ushers and workload.metadata.labels.get(names.OWNER_LABEL) == owner_key(snapshot.ref)


def _await_pods(
    snapshot: Snapshot, workload: Workload, job: Job | None, now: datetime
) -> Write | Done | None:
    since = None if is_pod_kind(snapshot.kind) else _may_be_submitting_since(workload)
    if since and now < since + timedelta(seconds=snapshot.settings.hold_answer_seconds):
        submitting = Done(True, "A deleted job's operator may still be creating a pod.")
        return workload_writes.stop_blocking_admission(workload, now) or submitting
    successor = job if job and not (job.deleting and job.owns(workload)) else None
    left = partial(pods.left_by_deletion, snapshot, workload, successor, now)
    remaining = remaining_pods.wait_for(snapshot, None, workload, now, listing=left)
    if not isinstance(remaining, Remaining):
        return remaining
    terminating = remaining.with_awaited(Done(detail="A deleted job's pods are still terminating."))
    return workload_writes.stop_blocking_admission(workload, now) or terminating


def _may_be_submitting_since(workload: Workload) -> datetime | None:
    """Return since when a deleted job's operator may be creating a pod. No status is left to tell.

    This misses a job that is deleted during its operator's own restart, before Usher has heard of that.
    """
    if workload.has_lost_pods:
        return workload.metadata.deletion_timestamp
    start = StartRecord.on(workload)
    if not (start and start.started_at and (start.resumed or not workload.has_been_ready)):
        return None
    return start.started_at + PROMPTLY if start.planned else start.started_at
