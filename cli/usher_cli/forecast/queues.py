"""Reads the LocalQueue that a job names and its ClusterQueue, and finds what is wrong with them."""

from usher_cli.forecast.forecast import Forecast, Outlook, QueueReason
from usher_cli.forecast.objects import Objects
from usher_cli.inspection.label_selectors import selector_of
from usher_core.model.manifest import dig
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.queues import ClusterQueue, LocalQueue
from usher_core.model.resources import (
    ADMISSION_CHECKS,
    CLUSTER_QUEUES,
    LOCAL_QUEUES,
    NAMESPACES,
    RESOURCE_FLAVORS,
    Ref,
)
from usher_core.model.text import sentence, suggestion
from usher_core.rules.steps import Absent

_NAME_LABEL = "kubernetes.io/metadata.name"


def local_queue(objects: Objects, namespace: str, name: str) -> LocalQueue | Absent:
    found = objects.get(Ref(LOCAL_QUEUES, namespace, name)) if name else Absent.MISSING
    return found if isinstance(found, Absent) else LocalQueue.model_validate(found)


def cluster_queue(objects: Objects, local: LocalQueue | Absent) -> ClusterQueue | Absent:
    if isinstance(local, Absent):
        return local
    name = local.spec.cluster_queue
    found = objects.get(Ref(CLUSTER_QUEUES, "", name)) if name else Absent.MISSING
    return found if isinstance(found, Absent) else ClusterQueue.model_validate(found)


def queue_fault(objects: Objects, namespace: str, name: str) -> Forecast | None:
    local = local_queue(objects, namespace, name)
    if isinstance(local, Absent):
        return _no_local_queue(objects, namespace, name) if local is Absent.MISSING else None
    queue = cluster_queue(objects, local)
    if queue is Absent.MISSING:
        fed = local.spec.cluster_queue
        return Forecast(
            Outlook.NEVER,
            QueueReason.CLUSTER_QUEUE_NOT_FOUND,
            f"LocalQueue {name!r} feeds ClusterQueue {fed!r}, which {_absent(objects)}.",
            f"{suggestion(fed, objects.names(CLUSTER_QUEUES))}Have it created, or use another queue.",
        )
    if isinstance(queue, Absent):
        return _stopped_or_inactive(local)
    if selects(objects, queue, namespace) is False:
        return not_selected(queue, namespace)
    # A LocalQueue is inactive whenever its ClusterQueue is, and only the latter says why.
    return _stopped_or_inactive(queue) or _incomplete(objects, queue) or _stopped_or_inactive(local)


def selects(objects: Objects, queue: ClusterQueue, namespace: str) -> bool | None:
    """Whether the ClusterQueue selects the namespace, or None if that depends on labels that are hidden."""
    if queue.spec.namespace_selector is None:
        return False
    selector = selector_of(queue.spec.namespace_selector.model_dump(by_alias=True))
    named = {_NAME_LABEL: namespace}
    if all(each.key == _NAME_LABEL for each in selector.requirements):
        return selector.selects(named)
    found = objects.get(Ref(NAMESPACES, "", namespace))
    if isinstance(found, Absent):
        return None
    return selector.selects((dig(found, "metadata", "labels") or {}) | named)


def not_selected(queue: ClusterQueue, namespace: str) -> Forecast:
    if queue.spec.namespace_selector is None:
        cause, change = "has no namespaceSelector, so it takes jobs from no namespace", "set to {}"
    else:
        selector = selector_of(queue.spec.namespace_selector.model_dump(by_alias=True))
        cause = f"takes jobs only from namespaces with {selector}, and {namespace!r} is not one"
        change = "changed, or the namespace's labels"
    return Forecast(
        Outlook.NEVER,
        QueueReason.NAMESPACE_NOT_SELECTED,
        f"ClusterQueue {queue.name!r} {cause}.",
        "Use another queue.",
        f"Or have its spec.namespaceSelector {change}.",
    )


def _no_local_queue(objects: Objects, namespace: str, name: str) -> Forecast:
    local = [LocalQueue.model_validate(found) for found in objects.all(LOCAL_QUEUES, namespace)]
    feeders = [queue.name for queue in local if queue.spec.cluster_queue == name]
    if feeders or isinstance(objects.get(Ref(CLUSTER_QUEUES, "", name)), dict):
        return Forecast(
            Outlook.NEVER,
            QueueReason.CLUSTER_QUEUE_NAMED,
            f"{name!r} is a ClusterQueue, but the label {QUEUE_LABEL} must name a LocalQueue.",
            f"Set the label to {' or '.join(map(repr, feeders))}, which feeds that ClusterQueue."
            if feeders
            else f"Have a LocalQueue for it created in namespace {namespace!r}, and name that.",
        )
    return Forecast(
        Outlook.NEVER,
        QueueReason.LOCAL_QUEUE_NOT_FOUND,
        f"LocalQueue {name!r} of namespace {namespace!r} {_absent(objects)}.",
        f"{suggestion(name, (queue.name for queue in local))}Correct the label {QUEUE_LABEL}, "
        f"or create {name!r}.",
    )


def _incomplete(objects: Objects, queue: ClusterQueue) -> Forecast | None:
    """Return the forecast if a flavor or an admission check that the ClusterQueue names is missing.

    A queue from a file has no status to report that. A kind of which the files have no object is not checked.
    """
    checks = queue.spec.admission_checks_strategy.admission_checks
    needed = [Ref(RESOURCE_FLAVORS, "", each.name) for each in queue.spec.flavors]
    for ref in [*needed, *(Ref(ADMISSION_CHECKS, "", each.name) for each in checks)]:
        if objects.get(ref) is Absent.MISSING and (objects.is_live or objects.all(ref.resource)):
            lack = f"its {ref.resource.kind} {ref.name!r} {_absent(objects)}"
            return Forecast(
                Outlook.WAITS,
                QueueReason.QUEUE_INACTIVE,
                f"ClusterQueue {queue.name!r} is inactive: {lack}.",
                f"{suggestion(ref.name, objects.names(ref.resource))}Have it created, or the name corrected.",
            )
    return None


def _absent(objects: Objects) -> str:
    return "does not exist" if objects.is_live else "is not in the input"


def _stopped_or_inactive(queue: LocalQueue | ClusterQueue) -> Forecast | None:
    called = f"{type(queue).__name__} {queue.name!r}"
    if queue.spec.stopped:
        return Forecast(
            Outlook.WAITS,
            QueueReason.QUEUE_STOPPED,
            f"{called} is stopped: its stopPolicy is {queue.spec.stop_policy}.",
            "Have its stopPolicy set to None, or use another queue.",
        )
    if inactive := queue.status.inactive:
        return Forecast(
            Outlook.WAITS,
            QueueReason.QUEUE_INACTIVE,
            sentence(f"{called} is inactive ({inactive.reason}): {inactive.message}"),
            "Have its administrator put that right, or use another queue.",
        )
    return None
