"""Reads the Workloads that bear on some ClusterQueues, so that one job's forecast needs no whole cluster."""

from collections.abc import Collection, Sequence

from usher_cli.forecast.objects import Objects, parsed
from usher_core.model.queues import LocalQueue
from usher_core.model.resources import LOCAL_QUEUES, WORKLOADS
from usher_core.model.workload import Workload

# Beyond this, one list of all namespaces is faster than a list of each.
_MOST_NAMESPACES = 250


def workloads_near(objects: Objects, cluster_queues: Collection[str], namespace: str) -> Sequence[Workload]:
    """Return the visible Workloads of `namespace`, and of those with a LocalQueue for these ClusterQueues."""
    if not (objects.is_live and objects.may_list(WORKLOADS) and objects.may_list(LOCAL_QUEUES)):
        return parsed(objects, Workload, WORKLOADS, namespace)
    feeding = (
        each
        for each in parsed(objects, LocalQueue, LOCAL_QUEUES)
        if each.spec.cluster_queue in cluster_queues
    )
    namespaces = sorted({namespace, *(each.metadata.namespace for each in feeding)})
    if len(namespaces) > _MOST_NAMESPACES:
        return parsed(objects, Workload, WORKLOADS)
    return [workload for each in namespaces for workload in workloads_in(objects, each)]


def workloads_in(objects: Objects, namespace: str) -> Sequence[Workload]:
    return objects.memo.get(
        (workloads_in, namespace), lambda: [*map(Workload.model_validate, objects.all(WORKLOADS, namespace))]
    )
