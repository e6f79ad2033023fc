"""Works out who is ahead in a ClusterQueue: by usage under fair sharing, then by priority, then by time.

The order leaves out what Kueue keeps only in memory. That is the penalty for admissions since the last usage
sample, and the precedence of a Workload that is preempting others.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Self

from usher_cli.forecast.kueue_config import kueue_config
from usher_cli.forecast.nearby import workloads_near
from usher_cli.forecast.objects import Objects, parsed
from usher_cli.forecast.owners import Owners
from usher_cli.forecast.queues import cluster_queue
from usher_core.fair_sharing.names import POLICY
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import dig
from usher_core.model.quantity import parse_amounts
from usher_core.model.queues import ClusterQueue, LocalQueue
from usher_core.model.resources import LOCAL_QUEUES, WORKLOADS
from usher_core.model.workload import Workload
from usher_core.rules.steps import Absent


class EvictionReason(StrEnum):
    """Kueue's reasons for an eviction that matter to a forecast, though to none of Usher's rules."""

    PODS_READY_TIMEOUT = "PodsReadyTimeout"
    ADMISSION_CHECK = "AdmissionCheck"


_BY_USAGE = "The LocalQueue that has used least goes first, whatever the priorities"
# After these evictions, a Workload queues by the time of eviction. After a preemption it keeps its position.
_REQUEUED_LAST = (EvictionReason.PODS_READY_TIMEOUT, EvictionReason.ADMISSION_CHECK)
_NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class FairSharing:
    """How Kueue's admission fair sharing counts what each LocalQueue has used."""

    weights: Mapping[str, float] | None = None
    """The weight of each resource, or None if usage plays no part in the order."""
    note: str = ""

    def usage(self, queue: LocalQueue) -> float:
        if self.weights is None:
            return 0
        consumed = dig(queue.status.fair_sharing, "admissionFairSharingStatus", "consumedResources")
        used = sum(self.weights.get(name, 1) * amount for name, amount in parse_amounts(consumed).items())
        share = queue.spec.fair_sharing.weight
        return float(used / share) if share > 0 else math.inf


def _fair_sharing_of(objects: Objects, queue: ClusterQueue | Absent) -> FairSharing:
    if isinstance(queue, Absent):
        return FairSharing(None, "Its ClusterQueue is out of sight, so it is assumed not to order by usage.")
    if not queue.spec.orders_by_usage:
        return FairSharing()
    # Prefer the ConfigMap, which Kueue reads, to a policy that may not have been applied to it yet.
    if config := kueue_config(objects):
        if config.admission_fair_sharing is None:
            note = "The queue asks for fair sharing, but Kueue's ConfigMap does not turn it on."
            return FairSharing(None, note)
        weights = config.admission_fair_sharing.resource_weights or {}
        return FairSharing(weights, f"{_BY_USAGE}. Resource weights are from Kueue's ConfigMap.")
    if spec := dig(objects.get(POLICY), "spec"):
        weights = {entry["name"]: float(entry["weight"]) for entry in spec.get("resourceWeights", ())}
        return FairSharing(weights, f"{_BY_USAGE}. Resource weights are from the FairSharingPolicy.")
    return FairSharing(
        {}, f"{_BY_USAGE}. Kueue's settings are out of sight, so each resource is assumed to weigh 1."
    )


@dataclass(frozen=True)
class QueueOrder:
    own: Workload
    ahead: list[Workload]
    visible_count: int
    """The number of the queue's waiting Workloads that the user may list."""
    usage: dict[tuple[str, str], float]
    fair_sharing: FairSharing
    complete: bool
    owners: Owners

    @classmethod
    def of(cls, objects: Objects, own: Workload, queue: LocalQueue) -> Self:
        namespace = own.metadata.namespace
        fair_sharing = _fair_sharing_of(objects, cluster_queue(objects, queue))
        usage = {
            (local.metadata.namespace, local.name): fair_sharing.usage(local)
            for local in parsed(objects, LocalQueue, LOCAL_QUEUES, namespace)
            if local.spec.cluster_queue == queue.spec.cluster_queue and not local.spec.stopped
        }
        usage.setdefault(queue_of(own), 0)

        def rank(workload: Workload) -> tuple[float, int, datetime, str]:
            priority = workload.spec.priority or 0
            return usage[queue_of(workload)], -priority, queued_at(workload), workload.metadata.uid

        visible = workloads_near(objects, [queue.spec.cluster_queue], namespace)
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
        """Whether a higher priority would move the Workload up."""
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
