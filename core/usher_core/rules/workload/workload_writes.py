"""Builds the writes that Kueue expects of an integration. Each is guarded by the Workload's version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import cast

from usher_core.model import names
from usher_core.model.conditions import Condition, ConditionReason, ConditionType
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.names import Action
from usher_core.model.workload import Workload
from usher_core.rules.records.start import StartRecord
from usher_core.rules.steps import Announce, Delete, Patch, Write

# After any other eviction it is Kueue that raises Requeued, and only if the reason is the eviction's own.
_REQUEUED_AT_ONCE = (ConditionReason.PREEMPTED, ConditionReason.NODE_FAILURES)
# The used time is cleared, or else Kueue would deactivate a resumed Workload again at once.
TIME_STARTS_AFRESH: Manifest = {"accumulatedPastExecutionTimeSeconds": None}


def condition(type_: ConditionType, status: bool, reason: str, message: str) -> Condition:
    return Condition(type=str(type_), status=str(status), reason=str(reason), message=message)


def waiting_for_start() -> Condition:
    return condition(
        ConditionType.PODS_READY, False, ConditionReason.WAIT_FOR_START, "The pods have not been ready yet"
    )


def report_readiness(workload: Workload, ready: bool, now: datetime) -> Write:
    if ready:
        reason = ConditionReason.RECOVERED if workload.has_been_ready else ConditionReason.STARTED
        message = "The pods that it needs are ready"
    else:
        reason, message = ConditionReason.WAIT_FOR_RECOVERY, "Pods that it needs are not ready"
    readiness = condition(ConditionType.PODS_READY, ready, reason, message)
    return set_conditions(Action.PODS_READY, workload, [readiness], now)


def stop_blocking_admission(workload: Workload, now: datetime) -> Write | None:
    """Set PodsReady on a Workload that only waits to give its quota back.

    With `blockAdmission`, Kueue admits nothing in any queue while one Workload with quota is not ready.
    """
    if workload.if_true(ConditionType.PODS_READY) or not workload.has_quota:
        return None
    lost = workload.has_lost_pods
    reason = ConditionReason.STOPPING_BEFORE_RECOVERY if lost else ConditionReason.STOPPING_BEFORE_START
    readiness = condition(
        ConditionType.PODS_READY, True, reason, "The job is ending, so it needs no more pods"
    )
    return set_conditions(Action.PODS_READY, workload, [readiness], now)


def edit(
    action: Action,
    workload: Workload,
    patch: Manifest,
    *,
    then: Announce | None = None,
    refusable: bool = False,
) -> Write:
    return Write(action, patch_of(workload, patch), then, refusable)


def patch_of(workload: Workload, patch: Manifest) -> Patch:
    if workload.format_version < names.FORMAT_VERSION:
        labels = dig(patch, "metadata", "labels") or {}
        patch = with_value(patch, ("metadata", "labels"), labels | names.FORMAT)
    return Patch(workload.ref, workload.metadata.resource_version, patch)


def annotate(action: Action, workload: Workload, annotations: Mapping[str, str | None]) -> Write:
    return edit(action, workload, {"metadata": {"annotations": dict(annotations)}})


def record_start(workload: Workload, record: StartRecord, sized_from: Mapping[str, str]) -> Write:
    """Record a start, and clear what an earlier run left if Kueue readmitted the Workload before then."""
    last = StartRecord.on(workload)
    # Under the same admission, pods may have slots: from before a pause, or if this replica read an old job.
    same_admission = last is not None and last.is_for(workload)
    earlier = [names.SUSPENDED_AT_ANNOTATION, names.EXCESS_ANNOTATION, names.PLANNED_START_ANNOTATION]
    if not same_admission:
        earlier += [names.EXTRAS_YIELD_ANNOTATION, *(names.ADMISSION_ANNOTATIONS if last else ())]
    priority = {names.EXTRAS_PRIORITY_ANNOTATION: str(workload.spec.priority or 0)}
    has_priority = same_admission and workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION)
    annotations = {
        **dict.fromkeys(filter(workload.annotation, earlier)),
        **({} if record.is_reserved or has_priority else priority),
        **sized_from,
        names.PLACEMENT_ANNOTATION: record.model_dump_json(by_alias=True),
    }
    return edit(Action.RECORD_START, workload, {"metadata": {"annotations": annotations}}, refusable=True)


def reclaim(workload: Workload, counts: Mapping[str, int]) -> Write:
    status = {"reclaimablePods": [{"name": name, "count": count} for name, count in counts.items()]}
    return replace(_edit_status(Action.RECLAIM, workload, status), uncharges=workload)


def delete(workload: Workload) -> Write:
    write = Write(Action.DELETE_WORKLOAD, Delete(workload.ref, workload.metadata.resource_version))
    return write if names.FINALIZER in workload.metadata.finalizers else _as_last(write, workload)


def _as_last(write: Write, workload: Workload) -> Write:
    return replace(write, uncharges=workload, is_last=True)


def remove_finalizer(workload: Workload) -> Write | None:
    if names.FINALIZER not in workload.metadata.finalizers:
        return None
    write = edit(Action.REMOVE_FINALIZER, workload, {"metadata": {"finalizers": _other_finalizers(workload)}})
    return _as_last(write, workload) if workload.deleting else write


def retire(workload: Workload) -> Write | None:
    """Remove the finalizer from an ended job's Workload and label it finished, which is its last write."""
    metadata = workload.metadata
    if names.FINALIZER not in metadata.finalizers and names.FINISHED_LABEL in metadata.labels:
        return None
    patch = {"finalizers": _other_finalizers(workload), "labels": {names.FINISHED_LABEL: "true"}}
    return edit(Action.REMOVE_FINALIZER, workload, {"metadata": patch})


def _other_finalizers(workload: Workload) -> list[str]:
    return [finalizer for finalizer in workload.metadata.finalizers if finalizer != names.FINALIZER]


def finish(workload: Workload, reason: ConditionReason, message: str, now: datetime) -> Write:
    finished = condition(ConditionType.FINISHED, True, reason, message)
    # Kueue can be told to delete finished Workloads at once.
    return _as_last(set_conditions(Action.FINISH, workload, [finished], now), workload)


def dequeue(workload: Workload, message: str, now: datetime) -> Write:
    return set_conditions(Action.DEQUEUE, workload, [_no_quota(message, dequeued=True)], now)


def requeue(workload: Workload, now: datetime) -> Write:
    pending = _no_quota("The workload is queued again", dequeued=False)
    return set_conditions(Action.REQUEUE, workload, [pending], now)


def _no_quota(message: str, *, dequeued: bool) -> Condition:
    reason = ConditionReason.ON_HOLD if dequeued else ConditionReason.PENDING_EVALUATION
    return condition(ConditionType.QUOTA_RESERVED, False, reason, message)


def release(workload: Workload, now: datetime, *, dequeued: bool) -> Write:
    """End an eviction by clearing the admission. `dequeued` keeps the Workload out of the queue for edits."""
    eviction = workload.if_true(ConditionType.EVICTED) or condition(ConditionType.EVICTED, True, "", "")
    changes = [
        _no_quota(eviction.message, dequeued=dequeued),
        condition(
            ConditionType.ADMITTED, False, ConditionReason.NO_RESERVATION, "The workload has no reservation"
        ),
        waiting_for_start(),
        requeued_after(eviction),
    ]
    status: Manifest = {"admission": None, **({"reclaimablePods": None} if workload.reclaimed else {})}
    if eviction.reason == ConditionReason.OUT_OF_TIME:
        status |= TIME_STARTS_AFRESH
    elif (admitted := workload.if_true(ConditionType.ADMITTED)) and admitted.last_transition_time:
        seconds = max(0, int((now - admitted.last_transition_time).total_seconds()))
        past = workload.status.accumulated_past_execution_time_seconds
        status["accumulatedPastExecutionTimeSeconds"] = past + seconds
    return replace(set_conditions(Action.RELEASE, workload, changes, now, status), uncharges=workload)


def requeued_after(eviction: Condition) -> Condition:
    # Kueue adds its cause to the reason when it deactivates, but requeues only on the plain word.
    reason = (
        ConditionReason.DEACTIVATED
        if eviction.reason.startswith(ConditionReason.DEACTIVATED)
        else eviction.reason
    )
    return condition(ConditionType.REQUEUED, reason in _REQUEUED_AT_ONCE, reason, eviction.message)


def set_conditions(
    action: Action,
    workload: Workload,
    changes: list[Condition],
    now: datetime,
    status: Manifest | None = None,
) -> Write:
    conditions = workload.status.conditions
    return _edit_status(action, workload, {**(status or {}), **_changed(workload, conditions, changes, now)})


def with_condition(write: Write, workload: Workload, change: Condition, now: datetime) -> Write:
    """Return a write on the Workload's status, with one more condition set."""
    status = cast(Patch, write.change).patch["status"]
    conditions = [*map(Condition.model_validate, status.get("conditions", ()))] or workload.status.conditions
    status = status | _changed(workload, conditions, [change], now)
    return replace(write, change=_edit_status(write.action, workload, status).change)


def _changed(
    workload: Workload, present: Sequence[Condition], changes: list[Condition], now: datetime
) -> Manifest:
    # The whole list is merge-patched. A server-side apply could not remove what Kueue's field manager owns.
    conditions = {existing.type: existing for existing in present}
    if not workload.spec.active:
        # Kueue sets this again for as long as the Workload is admitted, and would obey it after a resume.
        conditions.pop(ConditionType.DEACTIVATION_TARGET, None)
    for change in changes:
        before = conditions.get(change.type)
        since = before.last_transition_time if before and before.status == change.status else None
        stamp = {
            "last_transition_time": since or now.replace(microsecond=0),
            "observed_generation": workload.metadata.generation,
        }
        conditions[change.type] = change.model_copy(update=stamp)
    dumped = [c.model_dump(mode="json", by_alias=True, exclude_unset=True) for c in conditions.values()]
    return {"conditions": dumped}


def _edit_status(action: Action, workload: Workload, status: Manifest) -> Write:
    version = workload.metadata.resource_version
    return Write(action, Patch(workload.ref, version, {"status": status}, "status"))
