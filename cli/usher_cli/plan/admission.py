"""Whether Kueue would admit a planned Workload, if it were the next to be created."""

from dataclasses import dataclass, field, replace

from usher_cli.plan.input_objects import InputObjects
from usher_cli.scheduling import outlook, queues, tables
from usher_cli.scheduling.forecast import Forecast, Outlook, QueueReason
from usher_cli.scheduling.pending_workload import PendingWorkload
from usher_cli.scheduling.queue_faults import queue_fault
from usher_core.model import names
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.resources import CLUSTER_QUEUES, LIMIT_RANGES, LOCAL_QUEUES
from usher_core.model.workload import Workload
from usher_core.rules.steps import Absent

_NOT_FOUND = (QueueReason.LOCAL_QUEUE_NOT_FOUND, QueueReason.CLUSTER_QUEUE_NOT_FOUND)


@dataclass(frozen=True)
class Admission:
    forecast: Forecast
    details: Manifest = field(default_factory=dict)
    """For programs."""


def admission_of(
    manifest: Manifest, namespace: str, inputs: InputObjects, *, has_priority: bool
) -> Admission | None:
    """None if the input leaves its queues to the cluster."""
    # Without a UID, it is no Workload that the cluster has, nor one that anything was preempted for.
    anew = with_value(manifest, ("metadata",), {"namespace": namespace})
    workload = Workload.model_validate(anew)
    name = workload.spec.queue_name
    local = queues.local_queue(inputs, namespace, name)
    shared = queues.cluster_queue(inputs, local)
    if shared is Absent.MISSING and not (inputs.is_live or _should_have_it(inputs, namespace, local)):
        return None
    if fault := queue_fault(inputs, namespace, name):
        in_files = fault.reason in _NOT_FOUND and not inputs.is_live
        return Admission(replace(fault, cause=f"Going by the input: {fault.cause}") if in_files else fault)
    if isinstance(local, Absent) or isinstance(shared, Absent):
        hidden = (
            f"LocalQueue {name!r}"
            if isinstance(local, Absent)
            else f"ClusterQueue {local.spec.cluster_queue!r}"
        )
        remedy = "Ask for the right to read it, or add it to the input."
        return Admission(
            Forecast(Outlook.UNKNOWN, QueueReason.PENDING, f"You may not read {hidden}.", remedy)
        )
    pending = PendingWorkload(inputs, workload, local, shared)
    found = outlook.forecast(pending)
    if found.outlook is not Outlook.NEVER and not inputs.may_list(LIMIT_RANGES, namespace):
        found = replace(
            found, doubts=(*found.doubts, "LimitRanges are out of sight, and can add to its requests.")
        )
    if found.outlook in (Outlook.WAITS, Outlook.PREEMPTS) and not has_priority:
        found = replace(found, doubts=(*found.doubts, "Its priority is out of sight, and was taken to be 0."))
    return Admission(found, {} if pending.shared.has_a_cycle else _details(pending, found))


def _should_have_it(inputs: InputObjects, namespace: str, local: queues.LocalQueue | Absent) -> bool:
    """An input with some such queues is taken to have all. A default queue may be there for its own sake."""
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
