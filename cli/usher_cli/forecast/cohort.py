"""A ClusterQueue, the queues that it shares quota with, and the Workloads that use that quota."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from usher_cli.forecast.nearby import workloads_near
from usher_cli.forecast.objects import Objects, parsed
from usher_core.model.quantity import CEILING
from usher_core.model.queues import ClusterQueue, Cohort, Quota, Usage, usage_of
from usher_core.model.quota_tree import Limit, Node, ancestors, tree_of
from usher_core.model.resources import CLUSTER_QUEUES, COHORTS, WORKLOADS
from usher_core.model.workload import Workload


@dataclass(frozen=True, eq=False)
class Holder:
    """A Workload that has quota."""

    workload: Workload
    queue: str
    usage: Usage


@dataclass(frozen=True)
class SharedQuota:
    own: ClusterQueue
    queues: Mapping[str, ClusterQueue]
    """The ClusterQueues under the same root cohort, including `own`."""
    cohorts: Mapping[str, Cohort]
    holders: Sequence[Holder]
    usage: Mapping[str, Usage]
    """The usage of each queue, including that of Workloads which the user may not list."""
    unseen: Mapping[str, Usage]
    """The part of each queue's usage that belongs to Workloads which the user may not list."""
    is_whole: bool
    """Whether every queue and cohort under the root cohort is visible."""

    @classmethod
    def read(cls, objects: Objects, own: ClusterQueue, namespace: str) -> Self:
        queues, cohorts, is_whole = {own.name: own}, dict[str, Cohort](), True
        if cohort := own.spec.cohort_name:
            cohorts = {each.name: each for each in parsed(objects, Cohort, COHORTS)}
            above = ancestors(cohort, cohorts)
            related = {name for name in cohorts if set(above) & {*ancestors(name, cohorts)}} | {*above}
            every = parsed(objects, ClusterQueue, CLUSTER_QUEUES)
            queues = {each.name: each for each in every if each.spec.cohort_name in related} | queues
            cohorts = {name: each for name, each in cohorts.items() if name in related}
            is_whole = objects.may_list(COHORTS) and objects.may_list(CLUSTER_QUEUES)
            is_whole &= objects.is_live or _looks_whole(above[-1], queues, cohorts)
        nearby = objects.memo.get(
            (Holder, namespace, *queues), lambda: _holders(workloads_near(objects, queues, namespace), queues)
        )
        found = cls(own, queues, cohorts, (), {}, {}, is_whole)._with_holders(nearby)
        has_unseen = any(any(each.values()) for each in found.unseen.values())
        if not (has_unseen and objects.is_live and objects.may_list(WORKLOADS)):
            return found
        # A Workload keeps its quota when its LocalQueue is deleted, so the rest may be in any namespace.
        return found._with_holders(_holders(parsed(objects, Workload, WORKLOADS), queues))

    def _with_holders(self, holders: Sequence[Holder]) -> Self:
        usage = _held_by(holders, self.queues)
        unseen = {name: Usage() for name in self.queues}
        for name, queue in self.queues.items():
            # A queue's status counts every Workload, but lags behind an admission.
            for key, amount in queue.status.reserved.items():
                unseen[name][key] = max(amount - usage[name][key], Fraction(0))
                usage[name][key] += unseen[name][key]
        return replace(self, holders=holders, usage=usage, unseen=unseen)

    @property
    def has_a_cycle(self) -> bool:
        root = self.cohorts.get(ancestors(self.own.spec.cohort_name, self.cohorts)[-1])
        return root is not None and bool(root.spec.parent_name)

    def emptied(self) -> Self:
        return replace(self, holders=(), usage={name: {} for name in self.queues}, unseen={})

    def after_admitting(self, taken: Usage, victims: Collection[Holder]) -> Self:
        """Return the state after `own` has admitted a Workload that uses `taken` and preempts `victims`."""
        usage = {name: defaultdict(Fraction, each) for name, each in self.usage.items()}
        for queue, changed, sign in ((self.own.name, taken, 1), *((v.queue, v.usage, -1) for v in victims)):
            for key, amount in changed.items():
                usage[queue][key] += sign * amount
        return replace(self, holders=[each for each in self.holders if each not in victims], usage=usage)

    def tree(self, lifted: Set[Limit] = frozenset()) -> dict[str, Node]:
        """Return a new quota tree's nodes by ClusterQueue. Hidden queues are taken to lend without limit."""
        leaves = tree_of(self.queues.values(), self.cohorts, lifted)
        if not self.is_whole and (cohort := leaves[self.own.name].parent):
            endless = {key: Quota(name=key.resource, nominal_quota=CEILING) for key in self.own.spec.quotas}
            cohort.adopt(Node("The rest", endless))
        for name, leaf in leaves.items():
            leaf.use(self.usage[name])
        return leaves


def _holders(workloads: Sequence[Workload], queues: Collection[str]) -> list[Holder]:
    return [
        Holder(each, each.cluster_queue, usage_of(each))
        for each in workloads
        if each.has_quota and each.cluster_queue in queues
    ]


def _held_by(holders: Sequence[Holder], queues: Collection[str]) -> dict[str, Usage]:
    held: dict[str, Usage] = {name: defaultdict(Fraction) for name in queues}
    for holder in holders:
        for key, amount in holder.usage.items():
            held[holder.queue][key] += amount
    return held


def _looks_whole(root: str, queues: Mapping[str, ClusterQueue], cohorts: Mapping[str, Cohort]) -> bool:
    """Whether the files seem to have the whole cohort tree. One team's files omit its neighbours."""
    members = [
        *(each.spec.cohort_name for each in queues.values()),
        *(c.spec.parent_name for c in cohorts.values()),
    ]
    return len(queues) > 1 and (root in cohorts or members.count(root) > 1)
