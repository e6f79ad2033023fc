"""Grades a block by the share of its ClusterQueue that its job would hold with it.

The larger the share, the lower the block ranks. So Kueue's own order and its preemption move quota from the
jobs that hold most to those that hold least. Each preemption puts quota into a strictly better grade, so they
come to an end. A share is that of the resource of which the job holds the largest part.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from usher_core.model.classes import PriorityClass
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts, add_amounts
from usher_core.model.queues import ClusterQueue, FlavorResource
from usher_core.model.quota_tree import Node
from usher_core.model.resources import PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES
from usher_core.model.spark_settings import EXTRA_PENDING_PODS, MOST_PENDING_PODS
from usher_core.model.workload import Workload
from usher_core.rules.executors import waiting_jobs
from usher_core.rules.records.block import Group, Rank
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Absent, Find
from usher_core.rules.workload import capacity

MAX_GRADES = 48
PROMOTED_PER_SESSION = 4
"""How many executors in client mode are promoted: the default guarantee of a job whose pods are alike."""

# Each grade is for a share 1.2 times that of the one before. Where the next class leaves room for only a few
# grades, they are wider, so as to reach down to this part of the queue.
_FINEST, _COARSEST, _SMALLEST_SHARE = 1.2, 2.0, 1 / 64


def room_below(job_priority: int, class_values: Iterable[int]) -> int:
    """Return how many grades fit above the next lower class. A job with no class has priority 0."""
    lower = [value for value in (0, *class_values) if value < job_priority]
    return min(MAX_GRADES, job_priority - max(lower) - 1) if lower else MAX_GRADES


@dataclass(frozen=True)
class Scale:
    """What a job's share is measured against: its ClusterQueue, and the cluster's priority classes."""

    queue: ClusterQueue
    quota: Node
    totals: Amounts
    """All that the queue could use, over its flavors and with what it may borrow."""
    class_values: frozenset[int] = frozenset()

    @classmethod
    def of(cls, reads: Reads, namespace: str, local_queue: str) -> Self | None:
        """Return the scale of a LocalQueue's jobs, or None if the queue or the classes cannot be read."""
        queue = capacity.cluster_queue_behind(reads, namespace, local_queue)
        if isinstance(queue, Absent):
            return None
        values: set[int] = set()
        for resource in (WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES):
            classes = reads.find(Find(resource, PriorityClass.model_validate, shared_from=0))
            if classes is Absent.FORBIDDEN:
                return None
            values.update(() if isinstance(classes, Absent) else (each.value for each in classes))
        return replace(cls.of_queue(reads, queue), class_values=frozenset(values))

    @classmethod
    def of_queue(cls, reads: Reads, queue: ClusterQueue) -> Self:
        """Return a scale without the classes, which measures shares but cannot grade them."""
        quota = capacity.quota_of(reads, queue, shared=True)
        return cls(queue, quota, add_amounts(*({key.resource: quota.most(key)} for key in queue.spec.quotas)))

    def share(self, amounts: Amounts) -> float:
        parts = (
            float(amounts.get(name, 0)) / float(total) for name, total in self.totals.items() if total > 0
        )
        return max(parts, default=0)

    def grade(self, job_priority: int, share: float) -> int:
        """Return how far below its job a block ranks, if the job holds that share with it."""
        grades = max(1, room_below(job_priority, self.class_values))
        width = min(_COARSEST, max(_FINEST, _SMALLEST_SHARE ** (-1 / grades)))
        return max(1, grades - math.floor(-math.log(min(1, share), width))) if share else 1


@dataclass(frozen=True)
class Holding:
    """What a job holds, counted from its guarantee through some of its blocks."""

    guarantee: Guarantee | None
    amounts: Amounts
    executors: int
    promoted: int = 0
    lowest: Rank | None = None
    """The lowest rank among the blocks that are not promoted."""

    @classmethod
    def of(cls, guarantee: Guarantee | None) -> Self:
        return cls(guarantee, held_by(guarantee.workload), guarantee.count) if guarantee else cls(None, {}, 0)

    def promotions_left(self, size: Amounts) -> int:
        allowed = self.guarantee.promotions(size) if self.guarantee else PROMOTED_PER_SESSION
        return max(0, allowed - self.promoted)

    def rank_of_next(self, scale: Scale | None, known: Rank, size: Amounts, count: int) -> Rank:
        """Return the rank of one more block, of `count` pods of `size`.

        It is never above that of the job's earlier blocks, which it could otherwise preempt. With no scale,
        its `known` grade stays.
        """
        if 0 < count <= self.promotions_left(size):
            return replace(known, grade=0)
        share = scale.share(self.with_more(size, count)) if scale else 0
        grade = scale.grade(known.job_priority, share) if scale else max(1, known.grade)
        least = known.job_priority - self.lowest.priority if self.lowest else 1
        return replace(known, grade=max(grade, least))

    def with_more(self, size: Amounts, count: int) -> Amounts:
        return add_amounts(self.amounts, {name: amount * count for name, amount in size.items()})

    def with_block(self, rank: Rank, size: Amounts, count: int) -> Self:
        # A block that is too large to be promoted uses up the promotions, or a later one would preempt it.
        return replace(
            self,
            amounts=self.with_more(size, count),
            executors=self.executors + count,
            promoted=self.promoted + min(count, self.promotions_left(size)),
            lowest=self.lowest if rank.is_promoted else rank,
        )


def held_by(workload: Workload) -> Amounts:
    return add_amounts(*map(workload.charged, workload.assignments))


def likely_executors(reads: Reads, workload: Workload, most: int | None) -> int:
    """Return how many executors an admitted job can expect: an equal share of its queue, up to `most`.

    Spark may leave that many waiting, since a block asks only for executors that exist. Return 0 if the share
    is within what any job may leave waiting.
    """
    executors, most = workload.pod_set(EXECUTOR_POD_SET), min(most or MOST_PENDING_PODS, MOST_PENDING_PODS)
    if executors is None or most <= (usual := executors.count + EXTRA_PENDING_PODS):
        return 0
    queue = capacity.cluster_queue(reads, workload.cluster_queue)
    if isinstance(queue, Absent):
        return 0
    room = capacity.most_pods(reads, queue, executors)
    # The queue's status spares the list where many others wait, or where few have quota.
    if room // (queue.status.pending_workloads + 1) <= usual:
        return 0
    if room >= most * (queue.status.reserving_workloads + 1):
        return most
    holders = waiting_jobs.holders_in(reads, queue, workload.ref.namespace)
    others = sum(not each.guarantee_name and each.ref != workload.ref for each in holders)
    share = min(most, room // (others + 1))
    return share if share > usual else 0


def obtainable(
    reads: Reads, scale: Scale, group: Group, holding: Holding, job_priority: int, pod: Pod, most: int
) -> int:
    """Return how many such pods, up to `most`, the job can get without holding more than those who pay.

    This is only an estimate, since Kueue chooses the victims, and grants fewer pods if it finds too few.
    """
    jobs: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    holders = waiting_jobs.holders_in(reads, scale.queue, group.namespace)
    for workload in holders:
        theirs = (
            Group.of(workload) if workload.guarantee_name else Group(workload.ref.namespace, workload.name)
        )
        if theirs != group:
            share = scale.share(held_by(workload))
            jobs[theirs.namespace, theirs.key].append((workload.spec.priority or 0, share))
    # The queue's status lags, so it may not show the quota that the job's last block has just given back.
    quota = capacity.quota_of(reads, scale.queue, waiting_jobs.total_usage(holders), shared=True)

    def room(key: FlavorResource) -> Fraction:
        # Nominal quota that the queue has lent can be taken back too.
        return max(quota.available(key), quota.total(key) - quota.used[key])

    size = pod.requests
    unused = capacity.usable_slots(reads, scale.queue, room, pod.spec, size)

    def is_obtainable(count: int) -> bool:
        level = scale.share(holding.with_more(size, count))
        priority = job_priority - scale.grade(job_priority, level)
        spare = sum(_spare(each, job_priority, priority, level) for each in jobs.values())
        return (count - unused) * scale.share(size) <= spare + 1e-9

    return capacity.largest_count(1, most, is_obtainable)


def _spare(workloads: list[tuple[int, float]], job_priority: int, priority: int, level: float) -> float:
    """Return the share that one job can lose to a block of `priority`. A peer has to keep `level`."""
    lower = sum(share for theirs, share in workloads if theirs < priority)
    if all(theirs < job_priority for theirs, _ in workloads):
        return lower
    return max(0, min(lower, sum(share for _, share in workloads) - level))
