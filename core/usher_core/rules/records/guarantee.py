"""Reads the guarantee of an elastic run from the job's Workload: its slots, and its extras' priority.

Executors are decided from this alone. They never read the job, whose status grows with their number.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts
from usher_core.model.resources import PODS, Ref
from usher_core.model.selector import ALL, Selector
from usher_core.model.workload import Assignment, Workload, pod_label_value, uncovered
from usher_core.rules.records.losses import Losses
from usher_core.rules.records.slots import Slots
from usher_core.rules.records.start import EXECUTOR_POD_SET, ElasticRun, StartRecord

EXTRAS_DUE = {names.EXTRAS_DUE_ANNOTATION: "true"}
"""The annotation on each write that a job's extras may have to act on. Only then are they searched for."""

_LOWEST_PRIORITY = -(2**31)
_PRIORITY_LABELS = (names.JOB_PRIORITY_LABEL, names.PROMOTED_PRIORITY_LABEL)


@dataclass(frozen=True)
class Queueing:
    """The queue and priority of an extra. They come from its job, or in client mode from its own pod."""

    guarantee_name: str
    queue: str
    job_priority: int
    annotations: Mapping[str, str]
    job_uid: str
    promoted: bool = False
    """Whether the extra stands in for a guaranteed executor, and so has the job's own priority."""

    @property
    def priority(self) -> int:
        """The extra's priority. Unless promoted, it is one below its job's, so that equal jobs go first."""
        return self.job_priority if self.promoted else max(_LOWEST_PRIORITY, self.job_priority - 1)

    @property
    def priority_labels(self) -> dict[str, str | None]:
        """The labels that record the job's priority on an extra, so that a selector finds outdated ones."""
        key = names.PROMOTED_PRIORITY_LABEL if self.promoted else names.JOB_PRIORITY_LABEL
        return {**dict.fromkeys(_PRIORITY_LABELS), key: _as_label(self.job_priority)}


def extras_not_at(guarantee_name: str, *job_priorities: int) -> Selector:
    """Select the extras of a job whose labels show none of these priorities."""
    selector = ALL.equals(names.GUARANTEE_LABEL, guarantee_name)
    for key in _PRIORITY_LABELS:
        for priority in sorted(set(job_priorities)):
            selector = selector.differs(key, _as_label(priority))
    return selector


def is_promoted(extra: Workload) -> bool:
    return names.PROMOTED_PRIORITY_LABEL in extra.metadata.labels


def may_wait_for_slots(extra: Workload) -> bool:
    """Whether the Workload is a waiting extra that may lack only the quota of its job's free slots."""
    return not extra.has_quota and names.SPARK_PROFILE_LABEL in extra.metadata.labels


def labelled_priority(extra: Workload) -> int:
    """Return the job's priority as the extra's label has it."""
    label = next(filter(None, map(extra.metadata.labels.get, _PRIORITY_LABELS)), "")
    with suppress(ValueError):
        return int(label.removeprefix("p"))
    return extra.spec.priority or 0


def _as_label(priority: int) -> str:
    # A label cannot begin with a minus sign.
    return f"p{priority}"


@dataclass(frozen=True)
class Guarantee:
    workload: Workload
    start: StartRecord
    run: ElasticRun

    @classmethod
    def of(cls, workload: Workload | None) -> Self | None:
        """Return the Workload's guarantee, or None unless Usher has started an elastic run under it."""
        if workload is None or not workload.is_ushers:
            return None
        start = StartRecord.on(workload)
        return cls(workload, start, start.elastic) if start and start.elastic else None

    @property
    def takes_executors(self) -> bool:
        """Whether the run may get more executors: it is admitted, and its quota is not on the way back.

        A run that has only given back unusable slots still takes executors.
        """
        workload = self.workload
        ending = (
            workload.deleting
            or self.has_reclaimed_more
            or workload.if_true(ConditionType.EVICTED)
            or workload.annotation(names.RELEASING_ANNOTATION)
        )
        admitted = workload.has_quota and workload.admitted and workload.spec.active
        return admitted and not ending and self.start.is_for(workload)

    @cached_property
    def losses(self) -> Losses:
        return Losses.of(self.workload)

    # Slots.

    @property
    def granted(self) -> int:
        """The number of executors that the job was admitted with."""
        return self.workload.granted.get(self.run.pod_set, 0)

    @property
    def returned(self) -> int:
        """The number of granted executors whose quota Usher has decided to give back."""
        return min(self.granted, next(iter(self._numbers(names.RETURNED_SLOTS_ANNOTATION)), 0))

    @property
    def has_reclaimed_more(self) -> bool:
        """Whether the Workload has given back more quota than `returned`, as when its job has ended."""
        allowed = {self.run.pod_set: self.returned}
        return any(count > allowed.get(name, 0) for name, count in self.workload.reclaimed.items())

    @property
    def has_yet_to_return(self) -> bool:
        return self.returned > self.workload.reclaimed.get(self.run.pod_set, 0)

    @cached_property
    def slot_size(self) -> Amounts:
        """The most that an executor in a slot may request: the granted size, unless slots were enlarged."""
        return self.granted_size | self.workload.amounts(names.SLOT_SIZE_ANNOTATION)

    @cached_property
    def granted_size(self) -> Amounts:
        return self.workload.quota_per_pod(self.run.pod_set)

    @property
    def count(self) -> int:
        """The number of slots."""
        return self.count_of(self.slot_size)

    def count_of(self, size: Amounts) -> int:
        """Return how many executors of `size` fit into the quota that the Workload keeps."""
        ratio = self._ratio(size)
        # With topology, each slot's quota is on a node of its own.
        if not ratio or (ratio > 1 and self.assignment.topology_assignment is not None):
            return 0
        return math.floor((self.granted - self.returned) / ratio)

    @property
    def needs_more_quota(self) -> bool:
        """Whether the slots were enlarged so far that the Workload's quota covers none of them."""
        is_enlarged = bool(self.workload.annotation(names.SLOT_SIZE_ANNOTATION))
        return is_enlarged and not (self.count or self.returned)

    def granted_for(self, executors: int, size: Amounts) -> int:
        """Return how many granted executors' quota is needed for that many `executors` of `size`."""
        return math.ceil(executors * self._ratio(size))

    @cached_property
    def slots(self) -> Slots:
        return Slots.parse(self.workload.annotation(names.SLOTS_ANNOTATION))

    @property
    def free_slots(self) -> int:
        return max(0, self.count - len(self.slots))

    @property
    def assignment(self) -> Assignment:
        return self.workload.assignment(self.run.pod_set) or Assignment(name=self.run.pod_set)

    def owns(self, pod: Pod) -> bool:
        """Whether the pod has the job's label. The release of the quota waits only for such pods."""
        owner, label = self.workload.owner, self.run.pod_label
        return owner is not None and pod.labels.get(label) == pod_label_value(
            label, Ref(PODS, "", owner.name)
        )

    def fits(self, pod: Pod) -> bool:
        return self.owns(pod) and pod.fits(self.workload, self.run.pod_set, self.slot_size)

    # Extras.

    @cached_property
    def promoted(self) -> Slots:
        """The extras that have the job's own priority."""
        return Slots.parse(self.workload.annotation(names.PROMOTED_ANNOTATION))

    def free_promotions(self, *, fits_a_slot: bool) -> int:
        """Return how many more extras may be promoted: one for each guaranteed executor without a slot.

        Executors that fit no slot always get one promotion, so that other drivers cannot starve them.
        """
        least = 0 if fits_a_slot and self.count else 1
        return max(0, max(least, self.granted - self.count) - len(self.promoted))

    @property
    def job_priority(self) -> int:
        return self.workload.spec.priority or 0

    @property
    def extras_priorities(self) -> list[int]:
        """The job priority that the extras have settled at, followed by any that they are lowered to."""
        return self._numbers(names.EXTRAS_PRIORITY_ANNOTATION) or [self.job_priority]

    @property
    def expects_extras(self) -> bool:
        """Whether the run may have extras. A reserved one has none until an executor finds no slot."""
        return not self.start.is_reserved or bool(self.workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION))

    @property
    def is_settled(self) -> bool:
        recorded = self.workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION)
        return recorded == str(self.job_priority) or not self.expects_extras

    @property
    def extras_are_due(self) -> bool:
        """Whether the extras may have to take a slot or a new priority. The next claim of a slot ends it."""
        return bool(self.workload.annotation(names.EXTRAS_DUE_ANNOTATION)) or not self.is_settled

    def priority_for(self, *, has_quota: bool) -> int:
        """Return the job's priority as it applies to one extra. `extras_priority` says why it can differ."""
        return (max if has_quota else min)(self.job_priority, *self.extras_priorities)

    def queueing(self, pod_name: str, *, has_quota: bool) -> Queueing:
        workload = self.workload
        return Queueing(
            workload.name,
            workload.spec.queue_name,
            self.priority_for(has_quota=has_quota),
            workload.metadata.annotations,
            workload.job_uid,
            promoted=pod_name in self.promoted,
        )

    def has_spare(self, extra: Workload) -> bool:
        """Whether the extra's Workload shows a ready executor, in addition to those in the slots."""
        ending = extra.deleting or extra.finished or extra.if_true(ConditionType.EVICTED)
        is_ready = extra.if_true(ConditionType.PODS_READY) is not None
        return is_ready and not ending and extra.pod_name not in self.slots

    def could_replace(self, extra: Workload) -> bool:
        """Whether a slot covers all that the extra asks for, and on the same nodes if it has quota."""
        if uncovered(extra.quota_per_pod(EXECUTOR_POD_SET), self.slot_size):
            return False
        theirs, ours = extra.assignment(EXECUTOR_POD_SET), self.assignment
        if theirs is None:
            return True
        # With topology, quota is on particular nodes, and a running pod cannot change its node.
        by_topology = theirs.topology_assignment is not None or ours.topology_assignment is not None
        return not by_topology and theirs.flavors.items() <= ours.flavors.items()

    def _ratio(self, size: Amounts) -> Fraction:
        """Return `size` as a multiple of the granted size, or 0 if it needs a resource not granted."""
        beyond = uncovered(size, self.granted_size)
        if not all(self.granted_size.get(name) for name in beyond):
            return Fraction(0)
        return max((amount / self.granted_size[name] for name, amount in beyond.items()), default=Fraction(1))

    def _numbers(self, annotation: str) -> list[int]:
        with suppress(ValueError):
            return [int(word) for word in self.workload.annotation(annotation).split()[:2]]
        return []
