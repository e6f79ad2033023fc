"""Moves a job's extras to a new priority, so that no waiting extra ever outranks a running one or the job.

Otherwise Kueue would preempt for the waiting extra. The job's Workload records the priority that its extras
have settled at. Waiting extras have the lower of that and the job's priority, and running ones the higher. So
a change first moves one group away from the other, which follows once the record has caught up.
"""

from usher_core.model import names
from usher_core.model.classes import PriorityClass
from usher_core.model.names import Action
from usher_core.model.resources import WORKLOAD_PRIORITY_CLASSES, WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules.records.guarantee import EXTRAS_DUE, Guarantee, Queueing, extras_not_at
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Absent, Find, Get, Write
from usher_core.rules.workload import workload_writes


def follow_job(snapshot: Snapshot, guarantee: Guarantee) -> Write | None:
    """Settle the extras at the job's priority, or at its class's value if that is lower.

    Kueue copies a class's new value to the job's Workload. The admission policy has it wait for this.
    """
    if not guarantee.expects_extras:
        return None
    target, ref = guarantee.job_priority, guarantee.workload.spec.priority_class_ref
    may_differ = not snapshot.can_skip_class_read(guarantee)
    if may_differ and ref and ref.kind == WORKLOAD_PRIORITY_CLASSES.kind:
        found = snapshot.get(Get(Ref(WORKLOAD_PRIORITY_CLASSES, "", ref.name), PriorityClass.model_validate))
        target = target if isinstance(found, Absent) else min(target, found.value)
    return settle(snapshot, guarantee, target)


def before_first_extra(guarantee: Guarantee) -> Write | None:
    """Record the extras' priority in a reserved run. Until then it has none, so its class is never reread."""
    return None if guarantee.expects_extras else _record(guarantee.workload, str(guarantee.job_priority))


def settle(snapshot: Snapshot, guarantee: Guarantee, target: int) -> Write | None:
    """Return the next write towards extras that have settled at `target`, or None once they have."""
    workload, (settled, *_) = guarantee.workload, guarantee.extras_priorities
    if workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION) == str(target):
        return None
    if target < guarantee.priority_for(has_quota=False):
        # The target is recorded first, so that no new extra is queued above it meanwhile.
        return _record(workload, f"{settled} {target}")
    selector = extras_not_at(workload.name, guarantee.priority_for(has_quota=target > settled))
    lagging = Find(WORKLOADS, Workload.model_validate, snapshot.ref.namespace, selector)
    for listed in snapshot.require_all(lagging) if target != settled else ():
        # Each extra is read singly, because a write does not refresh the list.
        extra = snapshot.workload(listed.name) if _update_for(listed, guarantee) else None
        if extra and (write := _update_for(extra, guarantee)):
            return write
    return _record(workload, str(target))


def follow(extra: Workload, queueing: Queueing) -> Write | None:
    """Give an extra its priority. Only its labels are compared, so that an administrator's edit stays."""
    labels = queueing.priority_labels
    if all(extra.metadata.labels.get(key) == value for key, value in labels.items()):
        return None
    labels = {**labels, names.JOB_UID_LABEL: queueing.job_uid}
    patch = {"metadata": {"labels": labels}, "spec": {"priority": queueing.priority}}
    return workload_writes.edit(Action.UPDATE_PRIORITY, extra, patch)


def _update_for(extra: Workload, guarantee: Guarantee) -> Write | None:
    return follow(extra, guarantee.queueing(extra.pod_name, has_quota=extra.has_quota))


def _record(workload: Workload, value: str) -> Write:
    return workload_writes.annotate(
        Action.SETTLE_PRIORITY, workload, {names.EXTRAS_PRIORITY_ANNOTATION: value, **EXTRAS_DUE}
    )
