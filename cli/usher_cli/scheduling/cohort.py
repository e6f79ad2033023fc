"""A ClusterQueue, those that it shares quota with, and who holds that quota."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

from usher_cli.scheduling.objects import Objects
from usher_cli.scheduling.queues import ClusterQueue, Cohort, FlavorResource, Quota, Usage
from usher_cli.scheduling.quota_tree import Limit, Node
from usher_core.model.manifest import dig
from usher_core.model.quantity import CEILING
from usher_core.model.resources import CLUSTER_QUEUES, COHORTS, WORKLOADS
from usher_core.model.workload import Workload


@dataclass(frozen=True, eq=False)
class Holder:
    """A Workload that has quota."""

    workload: Workload
    queue: str
    usage: Usage

    @classmethod
    def of(cls, workload: Workload, queue: str) -> Self:
        usage: Usage = defaultdict(Fraction)
        for assignment in workload.assignments:
            granted, pod_set = workload.granted[assignment.name], workload.pod_set(assignment.name)
            left = (pod_set.count if pod_set else granted) - workload.reclaimed.get(assignment.name, 0)
            share = Fraction(left, granted) if 0 <= left < granted else 1
            for resource, flavor in assignment.flavors.items():
                usage[FlavorResource(flavor, resource)] += assignment.resource_usage.get(resource, 0) * share
        return cls(workload, queue, dict(usage))


@dataclass(frozen=True)
class SharedQuota:
    own: ClusterQueue
    queues: Mapping[str, ClusterQueue]
    """Those under the same root, its own included."""
    cohorts: Mapping[str, Cohort]
    holders: Sequence[Holder]
    is_whole: bool
    """Whether every queue and cohort under that root is in sight."""

    @classmethod
    def read(cls, objects: Objects, own: ClusterQueue, namespace: str) -> Self:
        queues, cohorts, is_whole = {own.name: own}, dict[str, Cohort](), True
        if cohort := own.spec.cohort_name:
            cohorts = {each.name: each for each in map(Cohort.model_validate, objects.all(COHORTS))}
            above = set(_ancestors(cohort, cohorts))
            queues = {
                each.name: each
                for each in map(ClusterQueue.model_validate, objects.all(CLUSTER_QUEUES))
                if above.intersection(_ancestors(each.spec.cohort_name, cohorts))
            } | queues
            cohorts = {name: each for name, each in cohorts.items() if above & {*_ancestors(name, cohorts)}}
            # One team's file has its own queue, and says nothing of its neighbours.
            alone = not objects.is_live and len(queues) == 1 and not cohorts
            is_whole = objects.may_list(COHORTS) and objects.may_list(CLUSTER_QUEUES) and not alone
        holders = [
            Holder.of(workload, queue)
            for found in objects.visible(WORKLOADS, namespace)
            if (queue := dig(found, "status", "admission", "clusterQueue")) in queues
            and (workload := Workload.model_validate(found)).has_quota
        ]
        return cls(own, queues, cohorts, holders, is_whole)

    @property
    def has_a_cycle(self) -> bool:
        root = self.cohorts.get(_ancestors(self.own.spec.cohort_name, self.cohorts)[-1])
        return root is not None and bool(root.spec.parent_name)

    @cached_property
    def usage(self) -> dict[str, Usage]:
        """By queue. Its status counts the Workloads that are out of sight, but lags behind an admission."""
        usage = {name: defaultdict(Fraction, held) for name, held in self.held.items()}
        for name, queue in self.queues.items():
            for key, amount in queue.status.reserved.items():
                usage[name][key] = max(usage[name][key], amount)
        return {name: dict(each) for name, each in usage.items()}

    @cached_property
    def held(self) -> dict[str, Usage]:
        """By queue, what the Workloads in sight hold."""
        held: dict[str, Usage] = {name: defaultdict(Fraction) for name in self.queues}
        for holder in self.holders:
            for key, amount in holder.usage.items():
                held[holder.queue][key] += amount
        return held

    def emptied(self) -> Self:
        idle = {name: ClusterQueue(metadata=q.metadata, spec=q.spec) for name, q in self.queues.items()}
        return replace(self, queues=idle, holders=())

    def tree(self, lifted: Set[Limit] = frozenset()) -> dict[str, Node]:
        """A new one, by the name of each ClusterQueue. What is out of sight is taken to lend without end."""
        cohorts: dict[str, Node] = {}

        def cohort_node(name: str) -> Node:
            if name not in cohorts:
                spec = self.cohorts[name].spec if name in self.cohorts else None
                cohorts[name] = Node(f"Cohort {name!r}", spec.quotas if spec else {}, lifted)
                if spec and spec.parent_name:
                    cohort_node(spec.parent_name).adopt(cohorts[name])
            return cohorts[name]

        for name in self.cohorts:
            cohort_node(name)
        leaves = {
            name: Node(f"ClusterQueue {name!r}", q.spec.quotas, lifted) for name, q in self.queues.items()
        }
        for name, leaf in leaves.items():
            if cohort := self.queues[name].spec.cohort_name:
                cohort_node(cohort).adopt(leaf)
        if not self.is_whole:
            endless = {key: Quota(name=key.resource, nominal_quota=CEILING) for key in self.own.spec.quotas}
            cohort_node(self.own.spec.cohort_name).adopt(Node("The rest", endless))
        for name, leaf in leaves.items():
            leaf.use(self.usage[name])
        return leaves


def _ancestors(cohort: str, cohorts: Mapping[str, Cohort]) -> list[str]:
    """Itself first. It stops short of going round a cycle."""
    path = [cohort]
    while path[-1] in cohorts and (parent := cohorts[path[-1]].spec.parent_name) and parent not in path:
        path.append(parent)
    return path
