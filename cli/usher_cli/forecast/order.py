"""Who is ahead in a ClusterQueue, in Kueue's order: usage if it shares fairly, then priority, then time."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from usher_cli.forecast.fair_sharing import FairSharing, fair_sharing_of
from usher_cli.forecast.kueue_reasons import EvictionReason
from usher_cli.forecast.objects import Objects, parsed
from usher_cli.forecast.owners import Owners
from usher_cli.forecast.queues import cluster_queue
from usher_core.model.conditions import ConditionType
from usher_core.model.queues import LocalQueue
from usher_core.model.resources import LOCAL_QUEUES, WORKLOADS
from usher_core.model.workload import Workload

# After these, a Workload queues by the time of its eviction. After a preemption it keeps its place.
_REQUEUED_LAST = (EvictionReason.PODS_READY_TIMEOUT, EvictionReason.ADMISSION_CHECK)
_NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class QueueOrder:
    own: Workload
    ahead: list[Workload]
    in_sight: int
    """How many of the queue's waiting Workloads are."""
    usage: dict[tuple[str, str], float]
    fair_sharing: FairSharing
    complete: bool
    owners: Owners

    @classmethod
    def of(cls, objects: Objects, own: Workload, queue: LocalQueue) -> Self:
        namespace = own.metadata.namespace
        fair_sharing = fair_sharing_of(objects, cluster_queue(objects, queue))
        usage = {
            (local.metadata.namespace, local.name): fair_sharing.usage(local)
            for local in parsed(objects, LocalQueue, LOCAL_QUEUES, namespace)
            if local.spec.cluster_queue == queue.spec.cluster_queue and not local.spec.stopped
        }
        usage.setdefault(queue_of(own), 0)

        def rank(workload: Workload) -> tuple[float, int, datetime, str]:
            priority = workload.spec.priority or 0
            return usage[queue_of(workload)], -priority, queued_at(workload), workload.metadata.uid

        visible = parsed(objects, Workload, WORKLOADS, namespace)
        queued = [each for each in visible if queue_of(each) in usage and is_queued(each)]
        ahead = sorted((each for each in queued if each.ref != own.ref and rank(each) < rank(own)), key=rank)
        complete = objects.may_list(LOCAL_QUEUES) and objects.may_list(WORKLOADS)
        return cls(own, ahead, len(queued), usage, fair_sharing, complete, Owners(visible))

    @property
    def position(self) -> str:
        count = len(self.ahead)
        who = {0: "Nobody is", 1: "1 Workload is"}.get(count, f"{count} Workloads are")
        return f"{who} ahead of it{'' if self.complete else ', of those that you may list'}."

    @property
    def may_overtake(self) -> bool:
        """Whether a higher priority would move it up."""
        return bool(self.ahead) and self.fair_sharing.weights is None


def is_queued(workload: Workload) -> bool:
    out = workload.reserved or workload.finished or workload.dequeued or backs_off(workload)
    return workload.spec.active and not out


def backs_off(workload: Workload) -> bool:
    requeued = workload.condition(ConditionType.REQUEUED)
    return requeued is not None and requeued.status == "False" and requeued.reason in _REQUEUED_LAST


def queue_of(workload: Workload) -> tuple[str, str]:
    return workload.metadata.namespace, workload.spec.queue_name


def queued_at(workload: Workload) -> datetime:
    eviction = workload.if_true(ConditionType.EVICTED)
    requeued = eviction.last_transition_time if eviction and eviction.reason in _REQUEUED_LAST else None
    return requeued or workload.metadata.creation_timestamp or _NOT_YET_CREATED
