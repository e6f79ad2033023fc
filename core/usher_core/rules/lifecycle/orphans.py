"""Workloads whose job is gone, or has been replaced by another of the same name."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import is_pod_kind
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import ALL
from usher_core.model.view import Object
from usher_core.model.workload import Workload, owner_key
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.placement_record import StartRecord
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Done, Find, Write
from usher_core.rules.workload import ownership, workload_writes


def of_this_name(snapshot: Snapshot, *, search: bool = True) -> list[str]:
    """Usher's Workloads for any job that has had this name."""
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
        # Read after the Workload. An earlier "not found" may predate the job that owns it.
        job = snapshot.job(after=name)
        if (
            job
            and not job.deleting
            and job.owns(workload)
            and ownership.workload_of(snapshot, job) == workload
        ):
            continue
        if not workload.deleting:
            # Without a garbage collector, removing the finalizer alone would free nothing.
            return workload_writes.delete(workload)
        if workload.has_quota and (waiting := _await_pods(snapshot, workload, job, now)):
            kept.append(waiting)
        elif write := workload_writes.remove_finalizer(workload):
            return write
    return max(kept, key=lambda waiting: waiting.look_again, default=Done())


def _owned_by_this_name(snapshot: Snapshot, workload: Workload) -> bool:
    return workload.is_ushers and workload.metadata.labels.get(names.OWNER_LABEL) == owner_key(snapshot.ref)


def _await_pods(snapshot: Snapshot, workload: Workload, job: Job | None, now: datetime) -> Done | None:
    since = None if is_pod_kind(snapshot.kind) else _may_be_submitting_since(workload)
    if since and now < since + timedelta(seconds=snapshot.settings.hold_answer_seconds):
        return Done(True, "A deleted job's operator may still be creating a pod.")
    successor = job if job and not (job.deleting and job.owns(workload)) else None
    left = pods.left_behind(snapshot, workload, successor, now)
    return Done(pods.end_unnoticed(left), "A deleted job's pods are still terminating.") if left else None


def _may_be_submitting_since(workload: Workload) -> datetime | None:
    """No status is left to say whether the operator was in the middle of creating a pod."""
    if workload.has_been_ready and not workload.if_true(ConditionType.PODS_READY):
        return workload.metadata.deletion_timestamp
    start = StartRecord.parse(workload.annotation(names.PLACEMENT_ANNOTATION))
    return start.started_at if start and (start.resumed or not workload.has_been_ready) else None
