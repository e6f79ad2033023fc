"""Works out what fits into a ClusterQueue. Kueue decides on admission; this only avoids asking in vain."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

from usher_core.model.flavors import ResourceFlavor, mismatches, topology_mismatch
from usher_core.model.pod_set import MAX_INT32, PodSpec, PodTemplate, WorkloadPodSet
from usher_core.model.quantity import Amounts
from usher_core.model.queues import ClusterQueue, Cohort, FlavorResource, LocalQueue, Usage
from usher_core.model.quota_tree import Node, ancestors, tree_of
from usher_core.model.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, Ref
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Absent, Find, Get
from usher_core.rules.workload.placement import flavor_read

Room: TypeAlias = Callable[[FlavorResource], Fraction]


def cluster_queue(reads: Reads, name: str) -> ClusterQueue | Absent:
    return reads.get(Get(Ref(CLUSTER_QUEUES, "", name), ClusterQueue.model_validate))


def cluster_queue_behind(reads: Reads, namespace: str, local_queue: str) -> ClusterQueue | Absent:
    local = reads.get(Get(Ref(LOCAL_QUEUES, namespace, local_queue), LocalQueue.model_validate))
    return local if isinstance(local, Absent) else cluster_queue(reads, local.spec.cluster_queue)


def quota_of(reads: Reads, queue: ClusterQueue, used: Usage | None = None, *, shared: bool = False) -> Node:
    """Return the queue's node in its tree of cohorts. `used` replaces the usage in its own status.

    With `shared`, the lists of the other queues and the cohorts may be cached.
    """
    queues, cohorts = {queue.name: queue}, dict[str, Cohort]()
    if queue.spec.cohort_name:
        shared_from = 0 if shared else None
        found = reads.find(Find(COHORTS, Cohort.model_validate, shared_from=shared_from))
        members = reads.find(Find(CLUSTER_QUEUES, ClusterQueue.model_validate, shared_from=shared_from))
        every = {each.name: each for each in (() if isinstance(found, Absent) else found)}
        # Kueue admits nothing under cohorts that form a cycle, and a tree cannot hold them.
        roots = {name: every.get(ancestors(name, every)[-1]) for name in every}
        cohorts = {name: every[name] for name, root in roots.items() if not (root and root.spec.parent_name)}
        queues = {each.name: each for each in (() if isinstance(members, Absent) else members)} | queues
    leaves = tree_of(queues.values(), cohorts)
    for name, leaf in leaves.items():
        leaf.use(used if name == queue.name and used is not None else queues[name].status.reserved)
    return leaves[queue.name]


def assignment(
    reads: Reads,
    queue: ClusterQueue,
    room: Room,
    pod_sets: Sequence[WorkloadPodSet],
    requests: Mapping[str, Amounts],
) -> dict[str, Usage] | None:
    """Give each pod set the first flavor that has room, as Kueue does. Return None if one finds none.

    `requests` has each pod set's total, and the result its usage, by its name.
    """
    taken: Usage = defaultdict(Fraction)
    assigned: dict[str, Usage] = {each.name: {} for each in pod_sets}
    for pod_set in pod_sets:
        asked = requests[pod_set.name] | {"pods": Fraction(pod_set.count)}
        for group in queue.spec.resource_groups:
            options = (
                {
                    FlavorResource(flavor.name, name): asked[name]
                    for name in group.covered_resources
                    if name in asked
                }
                for flavor in group.flavors
            )
            fitting = (
                each for each in options if all(taken[key] + n <= room(key) for key, n in each.items())
            )
            usable = (
                each for each in fitting if all(_may_use(reads, queue, pod_set, key.flavor) for key in each)
            )
            chosen = next(usable, None)
            if chosen is None:
                return None
            for key, amount in chosen.items():
                taken[key] += amount
            assigned[pod_set.name] |= chosen
    return assigned


def pods_within(queue: ClusterQueue, room: Room, requests: Amounts) -> int:
    """Return how many pods with these requests fit into the room, over all the queue's flavors."""
    counts = []
    for name, amount in (requests | {"pods": Fraction(1)}).items():
        if amount and (keys := [key for key in queue.spec.quotas if key.resource == name]):
            counts.append(sum(room(key) // amount for key in keys))
    return min(counts, default=MAX_INT32)


def most_pods(reads: Reads, queue: ClusterQueue, pod_set: WorkloadPodSet) -> int:
    """Return how many pods of that size the queue could run in all its flavors, with what it may borrow."""
    return pods_within(queue, quota_of(reads, queue).most, pod_set.pod.requests)


def usable_flavors(reads: Reads, queue: ClusterQueue, pod: PodSpec) -> set[str]:
    """Return the names of the queue's flavors that such a pod can run on."""
    pod_set = WorkloadPodSet(name="main", count=1, template=PodTemplate(spec=pod))
    return {each.name for each in queue.spec.flavors if _may_use(reads, queue, pod_set, each.name)}


def usable_slots(reads: Reads, queue: ClusterQueue, room: Room, pod: PodSpec, requests: Amounts) -> int:
    """Return how many such pods fit into the room, in the flavors that they can run on."""
    flavors = usable_flavors(reads, queue, pod)
    return pods_within(queue, lambda key: room(key) if key.flavor in flavors else Fraction(0), requests)


def has_topology(reads: Reads, flavors: Collection[str]) -> bool:
    """Return whether any of these flavors has a topology."""
    found = (_flavor(reads, name) for name in sorted(flavors))
    return any(flavor and flavor.spec.topology_name for flavor in found)


def largest_count(least: int, most: int, fits: Callable[[int], bool]) -> int:
    """Return the largest count in that range that fits, or one below the range if none does."""
    return least + bisect_left(range(least, most + 1), True, key=lambda count: not fits(count)) - 1


def _may_use(reads: Reads, queue: ClusterQueue, pod_set: WorkloadPodSet, flavor_name: str) -> bool:
    """Whether the pods can run on the flavor. A flavor that Usher cannot read takes any pod."""
    flavor = _flavor(reads, flavor_name)
    if flavor is None:
        return True
    every = (_flavor(reads, each.name) for each in queue.spec.flavors)
    all_have_topology = bool(flavor.spec.topology_name) and all(
        f is None or f.spec.topology_name for f in every
    )
    by_topology = topology_mismatch(pod_set, flavor, None, all_have_topology=all_have_topology)
    return not (by_topology or any(mismatches(pod_set, flavor)))


def _flavor(reads: Reads, name: str) -> ResourceFlavor | None:
    found = reads.get(flavor_read(name))
    return None if isinstance(found, Absent) else found
