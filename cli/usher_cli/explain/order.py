"""Who is ahead in a ClusterQueue, in Kueue's order: usage if it shares fairly, then priority, then time."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from typing import Self

from usher_cli.common.inspection import Inspection
from usher_cli.explain.explanation import Row, Section
from usher_cli.explain.fair_sharing import FairSharing, fair_sharing_of
from usher_cli.explain.kueue_reasons import EvictionReason
from usher_cli.explain.owners import Owners, client_mode_application
from usher_cli.explain.queues import LocalQueue, cluster_queue_of
from usher_core.model.conditions import ConditionType
from usher_core.model.resources import LOCAL_QUEUES, WORKLOADS
from usher_core.model.workload import Workload

_SHOWN = 10
# After these, a Workload queues by the time of its eviction. After a preemption it keeps its place.
_REQUEUED_LAST = (EvictionReason.PODS_READY_TIMEOUT, EvictionReason.ADMISSION_CHECK)


@dataclass(frozen=True)
class QueueOrder:
    own: Workload
    ahead: list[Workload]
    usage: dict[tuple[str, str], float]
    fair_sharing: FairSharing
    complete: bool
    owners: Owners

    @classmethod
    def of(cls, inspection: Inspection, own: Workload, cluster_queue: str) -> Self:
        client = inspection.client
        fair_sharing = fair_sharing_of(client, cluster_queue_of(inspection))
        usage = {
            (local.metadata.namespace, local.name): fair_sharing.usage(local)
            for local in map(LocalQueue.model_validate, client.visible(LOCAL_QUEUES, inspection.namespace))
            if local.spec.cluster_queue == cluster_queue and not local.spec.stopped
        }
        usage.setdefault(_queue_of(own), 0)

        def rank(workload: Workload) -> tuple[float, int, datetime | None, str]:
            priority = workload.spec.priority or 0
            return usage[_queue_of(workload)], -priority, _queued_at(workload), workload.metadata.uid

        visible = client.visible(WORKLOADS, inspection.namespace)
        others = (
            Workload.model_validate(found)
            for found in visible
            if (found["metadata"]["namespace"], found["spec"].get("queueName")) in usage
            and found["metadata"]["uid"] != own.metadata.uid
        )
        ahead = sorted((other for other in others if is_queued(other) and rank(other) < rank(own)), key=rank)
        complete = client.may_list(LOCAL_QUEUES) and client.may_list(WORKLOADS)
        return cls(own, ahead, usage, fair_sharing, complete, Owners(visible))

    @property
    def position(self) -> str:
        count = len(self.ahead)
        who = {0: "Nobody is", 1: "1 Workload is"}.get(count, f"{count} Workloads are")
        return f"{who} ahead of it{'' if self.complete else ', of those that you may list'}."

    def section(self) -> Section:
        notes = [self.position, *filter(None, [self.fair_sharing.note])]
        rows, shown = [], 0
        for _, group in islice(groupby(self.ahead, key=_row_key), _SHOWN):
            alike = list(group)
            rows.append(self._row(shown + 1, alike[0], len(alike)))
            shown += len(alike)
        if len(self.ahead) > shown:
            notes.append(f"The first {shown} are shown.")
        return Section("Order", notes, [*rows, self._row(len(self.ahead) + 1, self.own)] if rows else [])

    def _row(self, place: int, workload: Workload, count: int = 1) -> Row:
        usage = (
            {} if self.fair_sharing.weights is None else {"usage": f"{self.usage[_queue_of(workload)]:.4g}"}
        )
        return {
            "place": place,
            "job": self.owners.of(workload, count),
            "queue": workload.spec.queue_name,
            **usage,
            "priority": workload.spec.priority or 0,
        }


def is_queued(workload: Workload) -> bool:
    out = workload.reserved or workload.finished or workload.dequeued or backs_off(workload)
    return workload.spec.active and not out


def backs_off(workload: Workload) -> bool:
    requeued = workload.condition(ConditionType.REQUEUED)
    return requeued is not None and requeued.status == "False" and requeued.reason in _REQUEUED_LAST


def _row_key(workload: Workload) -> tuple[str, str, str, int | None]:
    """A job's extras that follow one another share a row, so that they crowd out no job."""
    whose = client_mode_application(workload) or workload.guarantee or workload.name
    return *_queue_of(workload), whose, workload.spec.priority


def _queue_of(workload: Workload) -> tuple[str, str]:
    return workload.metadata.namespace, workload.spec.queue_name


def _queued_at(workload: Workload) -> datetime | None:
    eviction = workload.if_true(ConditionType.EVICTED)
    if eviction and eviction.reason in _REQUEUED_LAST:
        return eviction.last_transition_time
    return workload.metadata.creation_timestamp
