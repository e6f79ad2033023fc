"""Whom Kueue would preempt for a Workload, by what its documentation calls classic preemption.

Within its own queue, the policy alone decides. In the cohort, only borrowers yield: to any job that stays
within the quota of a subtree that they are outside of, and otherwise only under `borrowWithinCohort`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, IntEnum

from usher_cli.forecast.cohort import Holder, SharedQuota
from usher_cli.forecast.order import queued_at
from usher_core.model.conditions import ConditionType
from usher_core.model.queues import FlavorResource, Policy, Preemption, Usage
from usher_core.model.quota_tree import Node


class Protection(Enum):
    """Why a Workload cannot be preempted for this one."""

    WITHIN_NEVER = "withinClusterQueue is Never"
    RECLAIM_NEVER = "reclaimWithinCohort is Never"
    PRIORITY = "its priority is not lower"
    NOT_BORROWING = "its queue borrows none from this one's"
    INACTIVE = "its queue is stopped or inactive"


class _Claim(IntEnum):
    """What the preemptor has over a Workload. Kueue tries them in this order."""

    NEARER_TO_THE_QUOTA = 0
    OTHER_QUEUE = 1
    SAME_QUEUE = 2


@dataclass(frozen=True)
class Preemptor:
    shared: SharedQuota
    tree: Mapping[str, Node]
    policy: Preemption
    priority: int
    since: datetime

    @property
    def node(self) -> Node:
        return self.tree[self.shared.own.name]

    @property
    def may_borrow(self) -> bool:
        """While it preempts in other queues."""
        return self.policy.borrow_within_cohort.policy is not Policy.NEVER

    def protection(self, holder: Holder, short: Collection[FlavorResource]) -> Protection | None:
        by_priority = None if self._outranks(holder) else Protection.PRIORITY
        return self._protection_of_queue(holder.queue, short) or by_priority

    def victims(self, usage: Usage, short: Collection[FlavorResource]) -> list[Holder]:
        """Empty if no preemption would make room for that usage."""
        nearest = self.node.nearest_with_room(usage)
        claims_on_queues = {
            name: self._claim(name, nearest)
            for name in self.shared.queues
            if not self._protection_of_queue(name, short)
        }
        claims = {
            holder: claims_on_queues[holder.queue]
            for holder in self.shared.holders
            if holder.queue in claims_on_queues and any(key in holder.usage for key in short)
            if self._outranks(holder)
        }
        candidates = sorted(claims, key=lambda holder: _turn(holder, claims[holder]))
        for borrowing in self._ways(set(claims.values()), short):
            allowed = [
                each for each in candidates if not borrowing or self._even_to_borrow(each, claims[each])
            ]
            if victims := self._fewest(allowed, usage, short, borrowing=borrowing):
                return victims
        return []

    def _ways(self, claims: set[_Claim], short: Collection[FlavorResource]) -> tuple[bool, ...]:
        """Whether the preemptor may end up borrowing, in the order that Kueue tries."""
        has_quota_left = all(self.node.used[key] < self.node.total(key) for key in short)
        if claims <= {_Claim.SAME_QUEUE} or not (self.may_borrow or has_quota_left):
            return (True,)
        return (True, False) if self.may_borrow or _Claim.NEARER_TO_THE_QUOTA in claims else (False, True)

    def _fewest(
        self,
        candidates: Sequence[Holder],
        usage: Usage,
        short: Collection[FlavorResource],
        *,
        borrowing: bool,
    ) -> list[Holder]:
        """Takes them in turn until there is room, then spares those that it can. The tree ends as it was."""

        def has_room() -> bool:
            within_quota = borrowing or self.node.nearest_with_room(usage) is self.node
            return within_quota and all(amount <= self.node.available(key) for key, amount in usage.items())

        taken, enough = [], False
        for holder in candidates:
            if self._is_own(holder.queue) or self._borrows(holder.queue, short):
                taken.append(holder)
                self.release([holder])
                if enough := has_room():
                    break
        if not enough:
            self.release(taken, undo=True)
            return []
        victims = [taken.pop()]
        for holder in reversed(taken):
            self.release([holder], undo=True)
            if not has_room():
                self.release([holder])
                victims.append(holder)
        self.release(victims, undo=True)
        return victims[::-1]

    def release(self, holders: Sequence[Holder], *, undo: bool = False) -> None:
        for holder in holders:
            self.tree[holder.queue].use(holder.usage, 1 if undo else -1)

    def _is_own(self, queue: str) -> bool:
        return queue == self.shared.own.name

    def _policy_for(self, queue: str) -> Policy:
        return self.policy.within_cluster_queue if self._is_own(queue) else self.policy.reclaim_within_cohort

    def _protection_of_queue(self, name: str, short: Collection[FlavorResource]) -> Protection | None:
        if not (self._is_own(name) or self._borrows(name, short)):
            return Protection.NOT_BORROWING
        if self._policy_for(name) is Policy.NEVER:
            return Protection.WITHIN_NEVER if self._is_own(name) else Protection.RECLAIM_NEVER
        queue = self.shared.queues[name]
        return Protection.INACTIVE if queue.spec.stopped or queue.status.inactive else None

    def _outranks(self, holder: Holder) -> bool:
        policy, theirs = self._policy_for(holder.queue), holder.workload.spec.priority or 0
        if policy is Policy.LOWER_OR_NEWER and theirs == self.priority:
            return self.since < queued_at(holder.workload)
        return theirs < self.priority or policy is Policy.ANY

    def _borrows(self, queue: str, short: Collection[FlavorResource]) -> bool:
        """That queue, and each cohort above it up to the one that it has in common with the preemptor's."""
        apart = (node for node in self.tree[queue].path if node not in self.node.path)
        return all(any(node.borrowed(key) for key in short) for node in apart)

    def _claim(self, queue: str, nearest: Node | None) -> _Claim:
        if self._is_own(queue):
            return _Claim.SAME_QUEUE
        is_outside = nearest is not None and nearest not in self.tree[queue].path
        return _Claim.NEARER_TO_THE_QUOTA if is_outside else _Claim.OTHER_QUEUE

    def _even_to_borrow(self, holder: Holder, claim: _Claim) -> bool:
        theirs, threshold = (
            holder.workload.spec.priority or 0,
            self.policy.borrow_within_cohort.max_priority_threshold,
        )
        is_low = theirs < self.priority and (threshold is None or theirs <= threshold)
        return claim is not _Claim.OTHER_QUEUE or (self.may_borrow and is_low)


def _turn(holder: Holder, claim: _Claim) -> tuple[bool, _Claim, int, float, str]:
    workload = holder.workload
    reserved = workload.reserved_at.timestamp() if workload.reserved_at else 0
    is_leaving = workload.if_true(ConditionType.EVICTED) is not None
    return not is_leaving, claim, workload.spec.priority or 0, -reserved, workload.metadata.uid
