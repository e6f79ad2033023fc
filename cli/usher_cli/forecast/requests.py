"""Splits what a Workload asks of its ClusterQueue into requests that each get one flavor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial

from usher_cli.forecast.kueue_config import Resources
from usher_cli.forecast.objects import Objects
from usher_core.model.classes import LimitRange
from usher_core.model.conditions import ConditionType
from usher_core.model.flavors import (
    Mismatch,
    ResourceFlavor,
    Topology,
    asks_for_topology,
    mismatches,
    topology_mismatch,
)
from usher_core.model.manifest import dig
from usher_core.model.pod_set import WorkloadPodSet
from usher_core.model.quantity import Amounts, add_amounts, parse_amounts
from usher_core.model.queues import ClusterQueue, FlavorResource, Usage
from usher_core.model.resources import LIMIT_RANGES, RUNTIME_CLASSES, TOPOLOGIES, Ref
from usher_core.model.workload import Workload
from usher_core.rules.steps import Absent
from usher_core.rules.workload import charge


@dataclass(frozen=True, eq=False)
class Request:
    """The resources of one resource group, for a pod set or for those that share a topology group."""

    pods: str
    amounts: Amounts
    flavors: Mapping[str, Sequence[Mismatch]]
    """The flavors in the queue's order, each with what keeps the pods from using it."""

    def on(self, flavor: str) -> Usage:
        return {FlavorResource(flavor, name): amount for name, amount in sorted(self.amounts.items())}


def counted(objects: Objects, workload: Workload, settings: Resources) -> dict[str, Amounts]:
    """Return the charge by pod set. Kueue's own figures come first, as its configuration may be hidden.

    Where Kueue may grant fewer pods, as to a block, it is the charge for the fewest.
    """
    recorded, charges = recorded_requests(objects, workload), {}
    for pod_set in workload.spec.pod_sets:
        whole = recorded.get(pod_set.name) or _computed(objects, workload, pod_set, settings)
        part = Fraction(pod_set.min_count, pod_set.count) if pod_set.min_count and pod_set.count else 1
        charges[pod_set.name] = {name: amount * part for name, amount in whole.items()}
    return charges


def recorded_requests(objects: Objects, workload: Workload) -> dict[str, Amounts]:
    condition = workload.condition(ConditionType.QUOTA_RESERVED)
    if condition is None or condition.observed_generation < workload.metadata.generation:
        return {}
    recorded = dig(objects.get(workload.ref), "status", "resourceRequests") or ()
    return {entry["name"]: parse_amounts(entry.get("resources")) for entry in recorded}


def _computed(objects: Objects, workload: Workload, pod_set: WorkloadPodSet, settings: Resources) -> Amounts:
    ranges = [*map(LimitRange.model_validate, objects.all(LIMIT_RANGES, workload.metadata.namespace))]
    runtime = pod_set.pod.runtime_class_name
    overhead = (
        dig(objects.get(Ref(RUNTIME_CLASSES, "", runtime)), "overhead", "podFixed") if runtime else None
    )
    one = charge.total([pod_set.model_copy(update={"count": 1})], ranges, {runtime: parse_amounts(overhead)})
    return {name: amount * pod_set.count for name, amount in settings.counted(one).items()}


def requests_of(
    objects: Objects,
    workload: Workload,
    amounts: Mapping[str, Amounts],
    queue: ClusterQueue,
    flavors: Mapping[str, ResourceFlavor],
) -> Iterator[Request]:
    """Yield the requests in the order that Kueue assigns them. A hidden flavor is taken to allow any pod."""
    groups: dict[object, list[WorkloadPodSet]] = {}
    for number, pod_set in enumerate(workload.spec.pod_sets):
        groups.setdefault(pod_set.topology_request.get("podSetGroupName", number), []).append(pod_set)
    every = [flavors.get(each.name) for each in queue.spec.flavors]
    all_have_topology = all(flavor is None or flavor.spec.topology_name for flavor in every)
    levels = cache(partial(_levels, objects))

    def against(pod_sets: Sequence[WorkloadPodSet], flavor: ResourceFlavor | None) -> Iterator[Mismatch]:
        if flavor is None:
            return
        for pod_set in pod_sets:
            known = levels(flavor.spec.topology_name) if asks_for_topology(pod_set) else None
            if found := topology_mismatch(pod_set, flavor, known, all_have_topology=all_have_topology):
                yield found
            yield from mismatches(pod_set, flavor)

    for pod_sets in groups.values():
        total = add_amounts(
            *(amounts[each.name] | {"pods": Fraction(each.min_count or each.count)} for each in pod_sets)
        )
        for group in queue.spec.resource_groups:
            if covered := {name: total[name] for name in group.covered_resources if name in total}:
                yield Request(
                    " and ".join(each.name for each in pod_sets),
                    covered,
                    {f.name: [*dict.fromkeys(against(pod_sets, flavors.get(f.name)))] for f in group.flavors},
                )


def _levels(objects: Objects, topology: str) -> list[str] | None:
    found = objects.get(Ref(TOPOLOGIES, "", topology)) if topology else Absent.MISSING
    if isinstance(found, Absent):
        return None
    return [level.node_label for level in Topology.model_validate(found).spec.levels]
