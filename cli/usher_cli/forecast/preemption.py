"""Works out which Workloads Kueue would preempt for another, by what it calls classic preemption.

Within the preemptor's queue, the policy alone decides. In the cohort, only borrowers are preempted: for any
job that stays within the quota of a subtree that they are outside of, and otherwise only under
`borrowWithinCohort`.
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
    """The reason why a Workload with quota cannot be preempted for the waiting one."""

    WITHIN_NEVER = "withinClusterQueue is Never"
    RECLAIM_NEVER = "reclaimWithinCohort is Never"
    PRIORITY = "its priority is not lower"
    NOT_BORROWING = "its queue borrows none from this one's"
    INACTIVE = "its queue is stopped or inactive"


class _Ground(IntEnum):
    """The grounds on which the preemptor may take a Workload's quota. Kueue tries them in this order."""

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
        """Whether the preemptor may borrow while it preempts in other queues."""
        return self.policy.borrow_within_cohort.policy is not Policy.NEVER

    def protection(self, holder: Holder, short: Collection[FlavorResource]) -> Protection | None:
        by_priority = None if self._outranks(holder) else Protection.PRIORITY
        return self._protection_of_queue(holder.queue, short) or by_priority

    def victims(self, usage: Usage, short: Collection[FlavorResource]) -> list[Holder]:
        """Return the Workloads to preempt to make room for that usage, or none if no preemption would do."""
        nearest = self.node.nearest_with_room(usage)
        grounds_by_queue = {
            name: self._ground(name, nearest)
            for name in self.shared.queues
            if not self._protection_of_queue(name, short)
        }
        grounds = {
            holder: grounds_by_queue[holder.queue]
            for holder in self.shared.holders
            if holder.queue in grounds_by_queue and any(key in holder.usage for key in short)
            if self._outranks(holder)
        }
        candidates = sorted(grounds, key=lambda holder: _eviction_order(holder, grounds[holder]))
        for borrowing in self._borrowing_modes(set(grounds.values()), short):
            allowed = [
                each for each in candidates if not borrowing or self._may_evict_to_borrow(each, grounds[each])
            ]
            if victims := self._fewest_victims(allowed, usage, short, borrowing=borrowing):
                return victims
        return []

    def _borrowing_modes(self, grounds: set[_Ground], short: Collection[FlavorResource]) -> tuple[bool, ...]:
        """Return the values of `borrowing` to look for victims with, in the order that Kueue tries them."""
        has_quota_left = all(self.node.used[key] < self.node.total(key) for key in short)
        if grounds <= {_Ground.SAME_QUEUE} or not (self.may_borrow or has_quota_left):
            return (True,)
        return (True, False) if self.may_borrow or _Ground.NEARER_TO_THE_QUOTA in grounds else (False, True)

    def _fewest_victims(
        self,
        candidates: Sequence[Holder],
        usage: Usage,
        short: Collection[FlavorResource],
        *,
        borrowing: bool,
    ) -> list[Holder]:
        """Return the victims: take candidates in turn until there is room, then spare those not needed.

        The tree's usage is restored before this returns.
        """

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
        """Whether the queue borrows, as does each cohort above it that the preemptor's queue is not in."""
        apart = (node for node in self.tree[queue].path if node not in self.node.path)
        return all(any(node.borrowed(key) for key in short) for node in apart)

    def _ground(self, queue: str, nearest: Node | None) -> _Ground:
        if self._is_own(queue):
            return _Ground.SAME_QUEUE
        is_outside = nearest is not None and nearest not in self.tree[queue].path
        return _Ground.NEARER_TO_THE_QUOTA if is_outside else _Ground.OTHER_QUEUE

    def _may_evict_to_borrow(self, holder: Holder, ground: _Ground) -> bool:
        theirs = holder.workload.spec.priority or 0
        threshold = self.policy.borrow_within_cohort.max_priority_threshold
        is_low = theirs < self.priority and (threshold is None or theirs <= threshold)
        return ground is not _Ground.OTHER_QUEUE or (self.may_borrow and is_low)


def _eviction_order(holder: Holder, ground: _Ground) -> tuple[bool, _Ground, int, float, str]:
    workload = holder.workload
    reserved = workload.reserved_at.timestamp() if workload.reserved_at else 0
    is_leaving = workload.if_true(ConditionType.EVICTED) is not None
    return not is_leaving, ground, workload.spec.priority or 0, -reserved, workload.metadata.uid
