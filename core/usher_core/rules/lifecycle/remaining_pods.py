"""Waits for the pods that keep the quota of a job that is stopping, has ended or is deleted.

After an eviction or a deletion the wait has a deadline, since a tenant can make a pod that nothing else
would ever remove. Usher then deletes the pods that are proven to be the job's, and ignores any other.

No event marks the deadline's start or its end, so each may be noticed only by the next sweep. A job that
cannot be suspended keeps its quota past the deadline, since its operator would only make its pods again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import timestamp
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Awaited, Done, Write
from usher_core.rules.workload import workload_writes

# A job that stops within this time, as most do, is spared the write that starts the deadline.
_USUAL_STOP = timedelta(seconds=30)


@dataclass(frozen=True)
class Remaining:
    pods: Sequence[Pod]
    """The pods that remain. It is empty if no list was made, because an awaited pod is still there."""
    awaited: Awaited | None = None

    def with_awaited(self, step: Write | Done) -> Write | Done:
        """Add the awaited pods to a `Done`, and have it look again if a remaining pod sends no events."""
        if not isinstance(step, Done):
            return step
        has_events = all(pod.has_events for pod in self.pods)
        return replace(step, look_again=step.look_again or not has_events, awaited=self.awaited)


def wait_for(
    snapshot: Snapshot,
    job: Job | None,
    workload: Workload | None,
    now: datetime,
    *,
    listing: Callable[[], list[Pod]],
    leftovers: Callable[[list[Pod]], list[Pod]] = lambda _: [],
) -> Write | Remaining | None:
    """Return the next write towards an end of the pods, or the pods to wait for, or None once there are none.

    `listing` lists the pods. `leftovers` picks those that nothing else will remove, to delete at once.
    """
    deadline = overdue_since(snapshot, workload, now)
    basis = pods.waiting_basis(job, workload, "overdue" if deadline else "stopping")
    if awaited := snapshot.still_awaited(basis, lambda pod: pod.uses_quota(now)):
        return note_long_wait(snapshot, workload, now) or Remaining((), awaited)
    remaining = listing()
    own = _deletable(snapshot, remaining, job, workload)
    if deadline:
        remaining, to_delete = _past_deadline(job, own, deadline)
    else:
        own_names = {pod.name for pod in own}
        to_delete = [pod for pod in leftovers(remaining) if pod.name in own_names]
    if to_delete:
        return _delete(snapshot, to_delete, basis)
    if not remaining:
        return None
    has_ended = job is not None and job.progress.finished
    if has_ended and workload and not own:
        # No pod is surely the job's, so its quota waits no longer than it would after an eviction.
        if workload.suspended_at is None:
            return note_suspension(workload, now)
        if now >= _deadline(snapshot, workload.suspended_at):
            return None
    # An ended job's driver may be retained for long, and must not keep its executors' quota from going back.
    to_end = [pod for pod in remaining if not (has_ended and pod.is_driver)]
    return note_long_wait(snapshot, workload, now) or Remaining(remaining, pods.to_await(basis, to_end))


def overdue_since(snapshot: Snapshot, workload: Workload | None, now: datetime) -> datetime | None:
    """Return the deadline of an evicted or deleted Workload, if it has passed."""
    if workload is None or workload.suspended_at is None or _asked_back_at(workload) is None:
        return None
    deadline = _deadline(snapshot, workload.suspended_at)
    return deadline if now >= deadline else None


def note_long_wait(snapshot: Snapshot, workload: Workload | None, now: datetime) -> Write | None:
    """Start a slow stop's deadline. It runs from this write, so a job gets its time if Usher was down."""
    asked = _asked_back_at(workload) if workload and workload.has_quota else None
    usual = min(_USUAL_STOP, timedelta(seconds=snapshot.settings.eviction_seconds))
    return note_suspension(workload, now) if workload and asked and now >= asked + usual else None


def note_suspension(workload: Workload, now: datetime) -> Write | None:
    """Record when Usher began to wait, and keep that wait from blocking the admission of other jobs."""
    if workload.suspended_at is None:
        return workload_writes.annotate(
            Action.NOTE_SUSPENSION, workload, {names.SUSPENDED_AT_ANNOTATION: timestamp(now)}
        )
    return workload_writes.stop_blocking_admission(workload, now)


def _deadline(snapshot: Snapshot, suspended_at: datetime) -> datetime:
    return suspended_at + timedelta(seconds=snapshot.settings.eviction_seconds)


def _asked_back_at(workload: Workload) -> datetime | None:
    eviction = workload.if_true(ConditionType.EVICTED)
    times = (workload.metadata.deletion_timestamp, eviction and eviction.last_transition_time)
    return min((time for time in times if isinstance(time, datetime)), default=None)


def _deletable(snapshot: Snapshot, found: list[Pod], job: Job | None, workload: Workload | None) -> list[Pod]:
    """Return the pods that are proven to be the job's, and that Usher is allowed to delete."""
    if job:
        own = pods.proven(found, job.metadata.uid, job.workload_names)
    else:
        own = pods.proven(found, workload.job_uid, [workload.name]) if workload else []
    if Action.DELETE_POD not in snapshot.refusals:
        return own
    # The admission policy protects a pod that has none of Usher's marks, whoever it names as its owner.
    return [pod for pod in own if pod.has_events or pod.terminating]


def _past_deadline(job: Job | None, own: list[Pod], deadline: datetime) -> tuple[list[Pod], list[Pod]]:
    """Return the pods that are still waited for after the deadline, and the pods to delete."""
    # A tenant's controller may make a deleted pod again and again, so newer pods are ignored. That of an
    # operator that is down stops when the operator is back, so until then they are waited for.
    older = [pod for pod in own if (pod.metadata.creation_timestamp or deadline) <= deadline]
    waited_for = own if job and not job.operator_has_stopped else older
    return waited_for, [pod for pod in older if pod.live or pod.has_long_grace]


def _delete(snapshot: Snapshot, to_delete: list[Pod], basis: str) -> Write:
    """Delete the pods. The admission policy may refuse that once, if any of them lacks Usher's label."""
    is_refusable = Action.DELETE_POD not in snapshot.refusals and not all(p.has_events for p in to_delete)
    return replace(pods.delete(*to_delete), refusable=is_refusable, awaited=pods.to_await(basis, to_delete))
