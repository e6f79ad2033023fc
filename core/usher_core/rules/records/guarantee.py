"""Reads the guarantee of an elastic run from the job's Workload: its slots, and its extras' priority.

Executors are decided from this alone. They never read the job, whose status grows with their number.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from typing import Self

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts
from usher_core.model.resources import PODS, Ref
from usher_core.model.workload import Workload, pod_label_value, uncovered
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.losses import Losses
from usher_core.rules.records.slots import Reservation
from usher_core.rules.records.start import ElasticRun, StartRecord

EXTRAS_DUE = {names.EXTRAS_DUE_ANNOTATION: "true"}
"""The annotation on each write that a job's extras may have to act on. Only then are they searched for."""


@dataclass(frozen=True)
class Guarantee(Reservation):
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
    def pod_set(self) -> str:
        return self.run.pod_set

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

    @cached_property
    def count(self) -> int:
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

    @property
    def has_had_executors(self) -> bool:
        """Whether any executor of this run has had a slot, or has been promoted for lack of one."""
        return bool(self.slots.last_claim or self.workload.annotation(names.PROMOTED_ANNOTATION))

    def marks_of_claim(self, now: datetime) -> dict[str, str | None]:
        return dict.fromkeys(filter(self.workload.annotation, EXTRAS_DUE))

    def may_be_used_by(self, pod: Pod) -> bool:
        # Any ungated executor may, since an extra that moves into a slot keeps the marks of its block.
        return not pod.gated or Group(self.workload.ref.namespace, self.workload.name).has_waiting(pod)

    def owns(self, pod: Pod) -> bool:
        """Whether the pod has the job's label. The release of the quota waits only for such pods."""
        owner, label = self.workload.owner, self.run.pod_label
        return owner is not None and pod.labels.get(label) == pod_label_value(
            label, Ref(PODS, "", owner.name)
        )

    def fits(self, pod: Pod) -> bool:
        return self.owns(pod) and pod.fits(self.workload, self.run.pod_set, self.slot_size)

    # Extras.

    def promotions(self, size: Amounts) -> int:
        """Return how many extras have the job's own priority: one for each guaranteed executor with no slot.

        Executors of a `size` that fits no slot always get one, so that other drivers cannot starve them.
        """
        fits_a_slot = self.count and not uncovered(size, self.slot_size)
        return max(0 if fits_a_slot else 1, self.granted - self.count)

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
    def tracks_priority(self) -> bool:
        """Whether its extras' priority is recorded. A reserved or planned start leaves that to an extra."""
        is_recorded = bool(self.workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION))
        return is_recorded or not (self.start.is_reserved or self.start.planned)

    @property
    def is_settled(self) -> bool:
        recorded = self.workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION)
        return recorded == str(self.job_priority) or not self.tracks_priority

    @property
    def extras_are_due(self) -> bool:
        """Whether the extras may have to take a slot or a new priority. The next claim of a slot ends it."""
        return bool(self.workload.annotation(names.EXTRAS_DUE_ANNOTATION)) or not self.is_settled

    def priority_for(self, *, has_quota: bool) -> int:
        """Return the job's priority as it applies to one block. `extras_priority` says why it can differ."""
        return (max if has_quota else min)(self.job_priority, *self.extras_priorities)

    def could_replace(self, block: Block) -> bool:
        """Whether a slot covers all that one of the block's does, and on the same nodes if that has quota."""
        if uncovered(block.slot_size, self.slot_size):
            return False
        theirs, ours = block.workload.assignment(block.pod_set), self.assignment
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
