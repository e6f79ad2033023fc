"""What is wrong with the queue that a job names."""

from usher_cli.common.inspection import Inspection
from usher_cli.common.spelling import suggestion
from usher_cli.explain.queues import ClusterQueue, LocalQueue, cluster_queue_of, local_queue_of
from usher_cli.explain.summary import ExplainReason, Summary
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, Ref
from usher_core.model.text import sentence
from usher_core.rules.steps import Absent


def queue_fault(inspection: Inspection) -> Summary | None:
    local = local_queue_of(inspection)
    if isinstance(local, Absent):
        return _no_local_queue(inspection) if local is Absent.MISSING else None
    shared = cluster_queue_of(inspection)
    if shared is Absent.MISSING:
        name = local.spec.cluster_queue
        hint = suggestion(name, inspection.client.names(CLUSTER_QUEUES))
        return Summary(
            ExplainReason.CLUSTER_QUEUE_NOT_FOUND,
            f"LocalQueue {local.name!r} feeds ClusterQueue {name!r}, which does not exist.",
            f"{hint}Have it created, or use another queue.",
        )
    # A LocalQueue is inactive whenever its ClusterQueue is, and only the latter says why.
    return (None if isinstance(shared, Absent) else _stopped_or_inactive(shared)) or _stopped_or_inactive(
        local
    )


def _no_local_queue(inspection: Inspection) -> Summary:
    name = inspection.queue
    local = [
        LocalQueue.model_validate(found)
        for found in inspection.client.all(LOCAL_QUEUES, inspection.namespace)
    ]
    feeders = [queue.name for queue in local if queue.spec.cluster_queue == name]
    if feeders or isinstance(inspection.client.get(Ref(CLUSTER_QUEUES, "", name)), dict):
        return Summary(
            ExplainReason.CLUSTER_QUEUE_NAMED,
            f"{name!r} is a ClusterQueue, but the label {QUEUE_LABEL} must name a LocalQueue.",
            f"Set the label to {' or '.join(map(repr, feeders))}, which feeds that ClusterQueue."
            if feeders
            else f"Have a LocalQueue for it created in namespace {inspection.namespace!r}, and name that.",
        )
    return Summary(
        ExplainReason.LOCAL_QUEUE_NOT_FOUND,
        f"There is no LocalQueue {name!r} in namespace {inspection.namespace!r}.",
        f"{suggestion(name, (queue.name for queue in local))}Correct the label {QUEUE_LABEL}, or create it.",
    )


def _stopped_or_inactive(queue: LocalQueue | ClusterQueue) -> Summary | None:
    called = f"{type(queue).__name__} {queue.name!r}"
    if queue.spec.stopped:
        return Summary(
            ExplainReason.QUEUE_STOPPED,
            f"{called} is stopped: its stopPolicy is {queue.spec.stop_policy}.",
            "Have its stopPolicy set to None, or use another queue.",
        )
    if inactive := queue.status.inactive:
        return Summary(
            ExplainReason.QUEUE_INACTIVE,
            sentence(f"{called} is inactive ({inactive.reason}): {inactive.message}"),
            "Have its administrator put that right, or use another queue.",
        )
    return None
