"""Finds the other Workloads of a ClusterQueue: those that wait and outrank extras, and those with quota."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from fractions import Fraction
from functools import cache, partial

from usher_core.model import names
from usher_core.model.conditions import ConditionType, QuotaReason
from usher_core.model.queues import ClusterQueue, LocalQueue, Usage, usage_of
from usher_core.model.resources import LOCAL_QUEUES, WORKLOADS
from usher_core.model.selector import ALL, Selector
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block
from usher_core.rules.reporting.pending import is_preempting, verdict
from usher_core.rules.snapshot import Reads, find_everywhere
from usher_core.rules.steps import Find
from usher_core.rules.workload import capacity, charge

_UNFINISHED = ALL.lacks(names.FINISHED_LABEL)
_NOT_ORDINARY_EXTRAS = _UNFINISHED.lacks(names.JOB_PRIORITY_LABEL)
# A Kueue that does not tell its reasons apart says `Pending`.
SHORT_OF_QUOTA = (QuotaReason.WAITING_FOR_QUOTA, QuotaReason.PENDING)
# Kueue's reason is about the last flavors that it tried, so among several these may also mean a plain wait.
_OF_ONE_FLAVOR = (QuotaReason.EXCEEDS_MAX_QUOTA, QuotaReason.NO_MATCHING_FLAVOR)


def waiting_in(reads: Reads, queue: ClusterQueue, namespace: str, priority: int) -> Iterator[Workload]:
    """Yield the queue's Workloads of at least `priority` that lack only quota, the highest first."""
    has_choice = any(len(group.flavors) > 1 for group in queue.spec.resource_groups)
    reasons = (*SHORT_OF_QUOTA, *(_OF_ONE_FLAVOR if has_choice else ()))
    pending = _reserved_in(reads, "", namespace, _UNFINISHED)
    local_queues = cache(partial(_local_queues_of, reads, queue, namespace))
    for workload in sorted(pending, key=lambda each: -(each.spec.priority or 0)):
        said = verdict(workload)
        if not _may_be_admitted(workload) or (said and said.reason not in reasons):
            continue
        if (workload.spec.priority or 0) < priority:
            return
        if (workload.metadata.namespace, workload.spec.queue_name) in local_queues():
            yield workload


def first_preempting(
    reads: Reads, queue: ClusterQueue, namespace: str, above: int, now: datetime
) -> Workload | None:
    """Return a waiting Workload with a priority `above` this one, for which quota is being freed.

    Kueue itself keeps blocks behind a waiting job, unless it orders the queue by usage.
    """
    selector = _UNFINISHED if queue.spec.orders_by_usage else _UNFINISHED.has(names.GRADE_LABEL)
    for workload in _reserved_in(reads, "", namespace, selector, shared=False):
        block = Block.of(workload)
        is_due = block and block.is_new(now) and workload.annotation(names.SURPLUS_OF_ANNOTATION)
        is_ahead = (workload.spec.priority or 0) > above and _may_be_admitted(workload)
        if not (is_ahead and (is_preempting(workload) or (is_due and verdict(workload) is None))):
            continue
        if (workload.ref.namespace, workload.spec.queue_name) in _local_queues_of(reads, queue, namespace):
            return workload
    return None


def first_kept_out(
    reads: Reads, queue: ClusterQueue, namespace: str, priority: int, flavors: Collection[str]
) -> Workload | None:
    """Return the first waiting Workload that would get one of `flavors` if the queue's extras were gone."""
    quota = None
    for workload in waiting_in(reads, queue, namespace, priority):
        # Kueue's own figures include the cluster's defaults and its resource transformations.
        recorded = {each.name: each.resources for each in workload.status.resource_requests}
        if any(
            n and name not in queue.spec.covered for each in recorded.values() for name, n in each.items()
        ):
            continue
        quota = quota or capacity.quota_of(
            reads, queue, total_usage(_reserved_in(reads, queue.name, namespace, _NOT_ORDINARY_EXTRAS))
        )
        requests = {
            each.name: recorded.get(each.name) or charge.total([each]) for each in workload.spec.pod_sets
        }
        needs = capacity.assignment(reads, queue, quota.available, workload.spec.pod_sets, requests) or {}
        if any(amount and key.flavor in flavors for each in needs.values() for key, amount in each.items()):
            return workload
    return None


def _may_be_admitted(workload: Workload) -> bool:
    requeued = workload.condition(ConditionType.REQUEUED)
    is_out = workload.deleting or workload.dequeued or (requeued and not requeued.is_true)
    return workload.spec.active and not is_out


def total_usage(workloads: Iterable[Workload]) -> Usage:
    reserved: Usage = defaultdict(Fraction)
    for workload in workloads:
        for key, amount in usage_of(workload).items():
            reserved[key] += amount
    return reserved


def _local_queues_of(reads: Reads, queue: ClusterQueue, namespace: str) -> set[tuple[str, str]]:
    """Return the namespace and the name of each of the ClusterQueue's LocalQueues."""
    found = find_everywhere(reads, Find(LOCAL_QUEUES, LocalQueue.model_validate, shared_from=1), namespace)
    return {(each.metadata.namespace, each.name) for each in found if each.spec.cluster_queue == queue.name}


def holders_in(reads: Reads, queue: ClusterQueue, namespace: str) -> list[Workload]:
    """List all the Workloads that have quota in the queue."""
    return _reserved_in(reads, queue.name, namespace, _UNFINISHED, shared=False)


def _reserved_in(
    reads: Reads,
    queue: str,
    namespace: str,
    selector: Selector,
    *,
    shared: bool = True,
) -> list[Workload]:
    """List the Workloads with quota in `queue`, or without quota if it is ""."""
    fields, shared_from = ALL.equals("status.admission.clusterQueue", queue), 0 if shared else None
    find = Find(WORKLOADS, Workload.model_validate, "", selector, fields=fields, shared_from=shared_from)
    return [
        each
        for each in find_everywhere(reads, find, namespace)
        if not each.finished and each.cluster_queue == queue
    ]
