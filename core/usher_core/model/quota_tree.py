"""How quota is shared within a tree of cohorts, whose leaves are ClusterQueues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

from usher_core.model.queues import ClusterQueue, Cohort, FlavorResource, Quota, Usage

_NONE = Fraction(0)


class Limit(NamedTuple):
    setting: Literal["borrowingLimit", "lendingLimit"]
    owner: str
    """The title of the queue or cohort that has the limit, such as `Cohort 'research'`."""


@dataclass(eq=False)
class Node:
    """A ClusterQueue or a cohort."""

    title: str
    quotas: Mapping[FlavorResource, Quota]
    lifted: Set[Limit] = frozenset()
    """Limits to ignore, to learn whether they are what keeps a job waiting."""
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    used: Usage = field(default_factory=lambda: defaultdict(Fraction))
    """The quota in use. A cohort counts only what its children use beyond the quota that they keep."""
    _totals: Usage = field(default_factory=dict)

    def adopt(self, child: "Node") -> None:
        child.parent = self
        self.children.append(child)

    @cached_property
    def path(self) -> list["Node"]:
        """The nodes from this one up to the root."""
        return [self, *(self.parent.path if self.parent else ())]

    @cached_property
    def height(self) -> int:
        return max((child.height + 1 for child in self.children), default=0)

    def subtree(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def total(self, key: FlavorResource) -> Fraction:
        """Return the node's nominal quota, plus all that its children lend."""
        if key not in self._totals:
            nominal = self.quotas[key].nominal_quota if key in self.quotas else _NONE
            self._totals[key] = nominal + sum(child.total(key) - child.kept(key) for child in self.children)
        return self._totals[key]

    def kept(self, key: FlavorResource) -> Fraction:
        """Return the quota that the node's lending limit keeps from the rest of the tree."""
        limit = self.lending_limit(key)
        return _NONE if limit is None else max(_NONE, self.total(key) - limit)

    def lending_limit(self, key: FlavorResource) -> Fraction | None:
        stands = key in self.quotas and Limit("lendingLimit", self.title) not in self.lifted
        return self.quotas[key].lending_limit if stands else None

    def borrowing_limit(self, key: FlavorResource) -> Fraction | None:
        stands = key in self.quotas and Limit("borrowingLimit", self.title) not in self.lifted
        return self.quotas[key].borrowing_limit if stands else None

    def borrowed(self, key: FlavorResource) -> Fraction:
        return max(_NONE, self.used[key] - self.total(key))

    def available(self, key: FlavorResource) -> Fraction:
        return max(_NONE, self._room(key, emptied=False))

    def most(self, key: FlavorResource) -> Fraction:
        """Return the quota that would be available to the node if nothing ran."""
        return self._room(key, emptied=True)

    def _room(self, key: FlavorResource, *, emptied: bool) -> Fraction:
        used = _NONE if emptied else self.used[key]
        if self.parent is None:
            return self.total(key) - used
        room = max(_NONE, self.kept(key) - used) + self.parent._room(key, emptied=emptied)
        limit = self.borrowing_limit(key)
        return room if limit is None else min(room, self.total(key) + limit - used)

    def use(self, usage: Usage, times: int = 1) -> None:
        """Add the usage to this node and its cohorts. With `times` -1, give it back."""
        for key, amount in usage.items():
            change = amount * times
            for node in self.path:
                before = max(node.used[key], node.kept(key))
                node.used[key] += change
                change = max(node.used[key], node.kept(key)) - before

    def nearest_with_room(self, usage: Usage) -> "Node | None":
        """Return the lowest node on the path to the root that could add this usage without borrowing."""
        for node in self.path:
            if all(node.used[key] + amount <= node.total(key) for key, amount in usage.items()):
                return node
            usage = {
                key: max(_NONE, amount - max(_NONE, node.kept(key) - node.used[key]))
                for key, amount in usage.items()
            }
        return None

    def distance(self, key: FlavorResource, amount: Fraction) -> int:
        """Return how far up the tree this amount would be borrowed from, as that node's height."""
        return (self.nearest_with_room({key: amount}) or self.path[-1]).height


def tree_of(
    queues: Iterable[ClusterQueue], cohorts: Mapping[str, Cohort], lifted: Set[Limit] = frozenset()
) -> dict[str, Node]:
    """Return each ClusterQueue's node by its name, linked to its cohorts, and with no quota in use."""
    nodes: dict[str, Node] = {}

    def cohort_node(name: str) -> Node:
        if name not in nodes:
            spec = cohorts[name].spec if name in cohorts else None
            nodes[name] = Node(f"Cohort {name!r}", spec.quotas if spec else {}, lifted)
            if spec and spec.parent_name:
                cohort_node(spec.parent_name).adopt(nodes[name])
        return nodes[name]

    for name in cohorts:
        cohort_node(name)
    leaves = {}
    for queue in queues:
        leaves[queue.name] = Node(f"ClusterQueue {queue.name!r}", queue.spec.quotas, lifted)
        if queue.spec.cohort_name:
            cohort_node(queue.spec.cohort_name).adopt(leaves[queue.name])
    return leaves


def ancestors(cohort: str, cohorts: Mapping[str, Cohort]) -> list[str]:
    """Return a cohort's name, then those of its ancestors. The list stops short of going round a cycle."""
    path = [cohort]
    while path[-1] in cohorts and (parent := cohorts[path[-1]].spec.parent_name) and parent not in path:
        path.append(parent)
    return path
