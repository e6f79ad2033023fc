"""Reads a job's LocalQueue and its ClusterQueue."""

from usher_cli.forecast.objects import Objects
from usher_core.model.queues import ClusterQueue, LocalQueue
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, Ref
from usher_core.rules.steps import Absent


def local_queue(objects: Objects, namespace: str, name: str) -> LocalQueue | Absent:
    found = objects.get(Ref(LOCAL_QUEUES, namespace, name)) if name else Absent.MISSING
    return found if isinstance(found, Absent) else LocalQueue.model_validate(found)


def cluster_queue(objects: Objects, local: LocalQueue | Absent) -> ClusterQueue | Absent:
    if isinstance(local, Absent):
        return local
    name = local.spec.cluster_queue
    found = objects.get(Ref(CLUSTER_QUEUES, "", name)) if name else Absent.MISSING
    return found if isinstance(found, Absent) else ClusterQueue.model_validate(found)
