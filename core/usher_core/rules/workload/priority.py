"""Decides which priority a Workload has, and when that may change."""

from dataclasses import dataclass
from datetime import datetime

from usher_core.model import names
from usher_core.model.classes import PriorityClass
from usher_core.model.manifest import Manifest
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.resources import PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES, Ref
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting import marks
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Reads, Snapshot
from usher_core.rules.steps import Absent, Find, Get, Write
from usher_core.rules.workload import extras_priority, workload_writes

DEFAULT_SOURCE = "default"
UNRESOLVED_SOURCE = "unresolved"
DEFAULT_CLASS = Ref(WORKLOAD_PRIORITY_CLASSES, "", names.DEFAULT_PRIORITY_CLASS)


@dataclass(frozen=True)
class Priority:
    source: str
    """The class that the job asked for. It is recorded, so that nothing is resolved twice."""
    value: int | None
    class_ref: Ref | None = None

    @property
    def spec(self) -> Manifest:
        ref = self.class_ref
        reference = ref and {"group": ref.resource.group, "kind": ref.resource.kind, "name": ref.name}
        return {"priority": self.value, "priorityClassRef": reference}


def pod_classes(demand: Demand) -> list[Ref]:
    named = (pod_set.pod.priority_class_name for pod_set in demand.pod_sets)
    return [Ref(PRIORITY_CLASSES, "", name) for name in dict.fromkeys(named) if name]


def class_asked_for(job: Job) -> Ref | None:
    if name := job.metadata.labels.get(names.PRIORITY_CLASS_LABEL):
        return Ref(WORKLOAD_PRIORITY_CLASSES, "", name)
    return next(iter(pod_classes(job.demand)), None) if isinstance(job.demand, Demand) else None


def is_outdated(job: Job, workload: Workload) -> bool:
    asked = class_asked_for(job)
    if asked is None and not isinstance(job.demand, Demand):
        # The job cannot be sized, so its pods may name a class that Usher does not see.
        return False
    return _source(asked) != workload.annotation(names.PRIORITY_SOURCE_ANNOTATION)


def missing_pod_class(snapshot: Snapshot, demand: Demand, workload: Workload | None) -> Notice | None:
    """Return a notice if the pods name a missing PriorityClass, since they could never be created."""
    checked = {pod_set.pod.priority_class_name for pod_set in workload.spec.pod_sets} if workload else set()
    unchecked = (ref for ref in pod_classes(demand) if ref.name not in checked)
    return next((_not_found(ref) for ref in unchecked if _read(snapshot, ref) is Absent.MISSING), None)


def for_new_workload(snapshot: Snapshot, job: Job) -> Priority | Notice:
    asked = class_asked_for(job)
    resolved = resolve(snapshot, asked)
    if asked is None and isinstance(resolved, Notice):
        return Priority(UNRESOLVED_SOURCE, None)
    return resolved


def of_pod(reads: Reads, pod: Pod) -> Priority | Notice:
    """Return the priority of an executor whose driver is not queued, or why it cannot be resolved."""
    if name := pod.labels.get(names.PRIORITY_CLASS_LABEL):
        return resolve(reads, Ref(WORKLOAD_PRIORITY_CLASSES, "", name))
    name = pod.spec.priority_class_name
    return resolve(reads, Ref(PRIORITY_CLASSES, "", name) if name else None)


def follow(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Write | Notice | None:
    """Update an existing Workload's priority to the job's class, or return why it stays as it is."""
    if not is_outdated(job, workload):
        return None
    asked = class_asked_for(job)
    repairing = asked is None and workload.annotation(names.PRIORITY_SOURCE_ANNOTATION) == UNRESOLVED_SOURCE
    if repairing and workload.spec.priority is not None:
        return workload_writes.annotate(
            Action.KEEP_PRIORITY, workload, {names.PRIORITY_SOURCE_ANNOTATION: DEFAULT_SOURCE}
        )
    if workload.reserved and not repairing and not _may_change_while_reserved(workload, asked):
        return _frozen(workload, asked)
    resolved = _standing_warning(snapshot, job, asked) or resolve(snapshot, asked)
    if isinstance(resolved, Notice):
        return resolved
    value, guarantee = resolved.value or 0, Guarantee.of(workload)
    # An extra that outranked its lowered job for a moment would have Kueue preempt that job.
    lowers_extras = guarantee and guarantee.takes_executors and value < guarantee.job_priority
    if guarantee and lowers_extras and (write := extras_priority.settle(snapshot, guarantee, value)):
        return write
    patch = {
        "metadata": {"annotations": {names.PRIORITY_SOURCE_ANNOTATION: resolved.source}},
        "spec": {"priority": resolved.value} if repairing and workload.reserved else resolved.spec,
    }
    origin = resolved.class_ref or "no class"
    notice = Notice(Reason.PRIORITY_UPDATED, f"Priority is now {resolved.value}, from {origin}")
    event = marks.announce(job, notice, now, occasion=workload.metadata.resource_version)
    return workload_writes.edit(Action.UPDATE_PRIORITY, workload, patch, then=event)


def _may_change_while_reserved(workload: Workload, asked: Ref | None) -> bool:
    current = workload.spec.priority_class_ref
    if current is None or asked is None:
        return False
    return current.kind == asked.resource.kind == WORKLOAD_PRIORITY_CLASSES.kind


def _standing_warning(snapshot: Snapshot, job: Job, asked: Ref | None) -> Notice | None:
    possible = (_unreadable(asked), _unreadable(DEFAULT_CLASS), *([_not_found(asked)] if asked else []))
    return snapshot.standing_notice(job, possible)


def resolve(snapshot: Reads, asked: Ref | None) -> Priority | Notice:
    if asked is None or asked.resource == PRIORITY_CLASSES:
        # Kueue's webhooks give the default class to any job without the label, so it outranks the pods'
        # class.
        default = _read(snapshot, DEFAULT_CLASS)
        if default is Absent.FORBIDDEN:
            return _unreadable(DEFAULT_CLASS)
        if not isinstance(default, Absent):
            return Priority(_source(asked), default.value, DEFAULT_CLASS)
    if asked is None:
        return _global_default(snapshot)
    found = _read(snapshot, asked)
    if isinstance(found, Absent):
        return _not_found(asked) if found is Absent.MISSING else _unreadable(asked)
    return Priority(_source(asked), found.value, asked)


def _global_default(snapshot: Reads) -> Priority | Notice:
    classes = snapshot.find(Find(PRIORITY_CLASSES, PriorityClass.model_validate))
    if isinstance(classes, Absent):
        return _unreadable(None)
    defaults = sorted((found.value, found.name) for found in classes if found.global_default)
    if not defaults:
        return Priority(DEFAULT_SOURCE, 0)
    value, name = defaults[0]
    return Priority(DEFAULT_SOURCE, value, Ref(PRIORITY_CLASSES, "", name))


def _read(snapshot: Reads, ref: Ref) -> PriorityClass | Absent:
    return snapshot.get(Get(ref, PriorityClass.model_validate))


def _source(asked: Ref | None) -> str:
    return f"{asked.resource.kind}/{asked.name}" if asked else DEFAULT_SOURCE


def _not_found(ref: Ref) -> Notice:
    cause = f"{ref.resource.kind} {ref.name!r} does not exist"
    if ref.resource == PRIORITY_CLASSES:
        remedy = f"Correct the pods' priorityClassName, or create {ref.name!r}"
        return Notice(Reason.PRIORITY_CLASS_NOT_FOUND, cause, remedy)
    remedy = f"Correct the label {names.PRIORITY_CLASS_LABEL}, or create {ref.name!r}"
    return Notice(Reason.WORKLOAD_PRIORITY_CLASS_NOT_FOUND, cause, remedy)


def _unreadable(asked: Ref | None) -> Notice:
    resource = asked.resource if asked else PRIORITY_CLASSES
    wanted = f"{resource.kind} {asked.name!r}" if asked else "the default PriorityClass"
    return Notice(
        Reason.PRIORITY_CLASS_UNREADABLE,
        f"Usher is forbidden to read {wanted}",
        f"Let it get and list {resource.qualified_name}",
    )


def _frozen(workload: Workload, asked: Ref | None) -> Notice:
    wanted = f"{asked.resource.kind} {asked.name!r}" if asked else "the default priority"
    return Notice(
        Reason.PRIORITY_CLASS_FROZEN,
        f"The change to {wanted} applies once the quota is released, since Kueue freezes the class",
        f"Meanwhile, spec.priority of Workload {workload.name} can be changed",
    )
