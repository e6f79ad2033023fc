"""Forecasts whether Kueue would admit a planned Workload, if that were the next Workload to be created."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from usher_cli.commands.plan.input_objects import InputObjects
from usher_cli.forecast import outlook, queues, tables
from usher_cli.forecast.forecast import Forecast, Outlook, QueueReason
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.forecast.queues import queue_fault
from usher_core.model import names
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.queues import LocalQueue, Preemption
from usher_core.model.resources import CLUSTER_QUEUES, LIMIT_RANGES, LOCAL_QUEUES
from usher_core.model.workload import Workload, owner_key
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent


@dataclass(frozen=True)
class Admission:
    forecast: Forecast
    details: Manifest = field(default_factory=dict)
    """The quota, flavors and preempted Workloads behind the forecast, which only `-o` prints."""


def admission_of(job: Job, manifest: Manifest, inputs: InputObjects) -> Admission | None:
    """Return the forecast for the job's Workload, or None if there are no queues to judge it by."""
    namespace, name = inputs.namespace_of(job), job.queue
    local = queues.local_queue(inputs, namespace, name)
    shared = queues.cluster_queue(inputs, local)
    if shared is Absent.MISSING and not (inputs.is_live or _input_is_complete(inputs, namespace, local)):
        return _queue_not_in_input(inputs, namespace, name, local)
    if isinstance(local, Absent) or isinstance(shared, Absent):
        return Admission(queue_fault(inputs, namespace, name) or _queue_unreadable(name, local))
    # The UID is dropped, so that the Workload is not taken for a live one that may have preempted others.
    workload = Workload.model_validate(with_value(manifest, ("metadata",), {"namespace": namespace}))
    pending = PendingWorkload(inputs, workload, local, shared)
    found = outlook.forecast(pending)
    if found.outlook is not Outlook.NEVER:
        found = replace(found, doubts=(*found.doubts, *_doubts(job, pending, found)))
    return Admission(found, {} if pending.shared.has_a_cycle else _details(pending, found))


def _queue_not_in_input(
    inputs: InputObjects, namespace: str, name: str, local: LocalQueue | Absent
) -> Admission | None:
    """Report that the job's queue is not in the input, unless the input has no queues of note.

    A user who passes some queues expects a forecast. A LocalQueue named `default` does not count.
    """
    if not (inputs.all(CLUSTER_QUEUES) or {*inputs.names(LOCAL_QUEUES)} - {names.DEFAULT_QUEUE}):
        return None
    missing = f"LocalQueue {name!r} of namespace {namespace!r}"
    reason = QueueReason.LOCAL_QUEUE_NOT_FOUND
    if isinstance(local, LocalQueue):
        missing, reason = f"ClusterQueue {local.spec.cluster_queue!r}", QueueReason.CLUSTER_QUEUE_NOT_FOUND
    return Admission(
        Forecast(Outlook.UNKNOWN, reason, f"{missing} is not in the input.", "Add it, or use --cluster.")
    )


def _queue_unreadable(name: str, local: LocalQueue | Absent) -> Forecast:
    hidden = (
        f"ClusterQueue {local.spec.cluster_queue!r}"
        if isinstance(local, LocalQueue)
        else f"LocalQueue {name!r}"
    )
    remedy = "Ask for the right to read it. Without --cluster, its file shows if the job could ever fit."
    return Forecast(Outlook.UNKNOWN, QueueReason.PENDING, f"You may not read {hidden}.", remedy)


def _doubts(job: Job, pending: PendingWorkload, found: Forecast) -> Iterator[str]:
    if not pending.objects.may_list(LIMIT_RANGES, pending.namespace):
        yield "LimitRanges are out of sight, and can add to its requests."
    if found.outlook is Outlook.STARTS:
        return
    by_priority = pending.order.ahead or pending.trial.policy != Preemption()
    if pending.workload.spec.priority is None and by_priority:
        yield "Its priority is out of sight, and was taken to be 0."
    own = owner_key(job.ref)
    workloads = (*(holder.workload for holder in pending.shared.holders), *pending.order.ahead)
    if any(
        (w.metadata.namespace, w.metadata.labels.get(names.OWNER_LABEL)) == (pending.namespace, own)
        for w in workloads
    ):
        yield "A job of this name is already there, and is counted as another."


def _input_is_complete(inputs: InputObjects, namespace: str, local: LocalQueue | Absent) -> bool:
    """Return whether the input has other queues of the missing queue's type, and so is taken to have all.

    A LocalQueue named `default` does not count, since it may be there only to give jobs a queue.
    """
    if isinstance(local, Absent):
        return bool(set(inputs.names(LOCAL_QUEUES, namespace)) - {names.DEFAULT_QUEUE})
    return bool(inputs.all(CLUSTER_QUEUES))


def _details(pending: PendingWorkload, found: Forecast) -> Manifest:
    details: Manifest = {"clusterQueue": pending.queue.name, "quota": [*tables.quota(pending)]}
    if found.outlook in (Outlook.STARTS, Outlook.PREEMPTS):
        assignment = pending.trial.assignment
        details["flavors"] = [
            {"pods": request.pods, "flavor": flavor, "resources": sorted(request.amounts)}
            for request, flavor in assignment.flavors.items()
        ]
        details["preempts"] = [
            {"namespace": each.workload.metadata.namespace, "workload": each.workload.name}
            for each in assignment.victims
        ]
    return details
