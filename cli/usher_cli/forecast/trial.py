"""Simulates one Workload's admission in one state of its cohort. Replace a field to ask "what if"."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

from usher_cli.forecast.assignment import Assigner, Assignment
from usher_cli.forecast.cohort import SharedQuota
from usher_cli.forecast.preemption import Preemptor
from usher_cli.forecast.requests import Request
from usher_core.model.queues import Preemption, Usage
from usher_core.model.quota_tree import Limit, Node


@dataclass(frozen=True)
class Trial:
    shared: SharedQuota
    requests: Sequence[Request]
    policy: Preemption
    priority: int
    since: datetime
    lifted: Set[Limit] = frozenset()

    @cached_property
    def preemptor(self) -> Preemptor:
        return Preemptor(self.shared, self.shared.tree(self.lifted), self.policy, self.priority, self.since)

    @property
    def node(self) -> Node:
        return self.preemptor.node

    @cached_property
    def assignment(self) -> Assignment:
        return Assigner(self.requests, self.preemptor, self.shared.own.spec.flavor_fungibility).assign()

    @property
    def admits(self) -> bool:
        return self.assignment.admits

    @cached_property
    def emptied(self) -> Self:
        return replace(self, shared=self.shared.emptied())

    @cached_property
    def shortages(self) -> Usage:
        """The amounts that the Workload needs and cannot get now, in each flavor that could ever take it."""
        node, needs = self.node, Usage()
        for request in self.requests:
            for flavor, mismatches in request.flavors.items():
                alone = request.on(flavor)
                if not mismatches and all(amount <= node.most(key) for key, amount in alone.items()):
                    needs |= {key: max(amount, needs.get(key, amount)) for key, amount in alone.items()}
        for together in (self.emptied.assignment, self.assignment):
            needs |= {key: max(amount, needs.get(key, amount)) for key, amount in together.usage.items()}
        return {key: amount for key, amount in needs.items() if amount > node.available(key)}
