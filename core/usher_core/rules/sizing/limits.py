"""Refuses jobs that are too large. Each limit is far above real use, and bounds every later step's work."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from usher_core.model.decoding import MAX_DEPTH, Omitted, levels
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import canonical_json
from usher_core.model.names import PROVISIONING_PREFIX
from usher_core.model.pod_set import PodSpec, WorkloadPodSet
from usher_core.model.quantity import Amounts, add_amounts
from usher_core.model.text import clean

MAX_SPEC_VALUES = 50_000
MAX_CONTAINERS = 256
MAX_RESOURCES = 256
MAX_POD_SET_BYTES = 512 * 2**10
"""The most that pod sets may take: a third of etcd's limit, so that a Workload has room for its status."""

MAX_PROVISIONING_BYTES = 64 * 2**10
"""The most that the annotations which a Workload copies may take, so that Usher's records fit beside them."""

_MAX_INT64 = 2**63 - 1


def check_spec(spec: Any) -> None:
    values = 0
    # The job itself is the first level.
    for depth, level in enumerate(levels(spec), start=2):
        values += len(level)
        unreadable = (Omitted, dict, list) if depth > MAX_DEPTH else (Omitted,)
        if values > MAX_SPEC_VALUES or any(isinstance(value, unreadable) for value in level):
            raise InvalidJob(
                f"Its spec is nested over {MAX_DEPTH} levels deep, or has over {MAX_SPEC_VALUES:,} values.",
                "Move bulky data into a ConfigMap or a file.",
            )


def check_provisioning(annotations: Mapping[str, str]) -> None:
    if len(canonical_json(annotations)) > MAX_PROVISIONING_BYTES:
        raise InvalidJob(
            f"Its annotations under {PROVISIONING_PREFIX} take over {MAX_PROVISIONING_BYTES // 2**10} KiB.",
            "Shorten them.",
        )


def check_pods(name: str, pod: PodSpec) -> None:
    containers = (*pod.containers, *pod.init_containers)
    if len(containers) > MAX_CONTAINERS:
        raise InvalidJob(
            f"The {name} pods have {len(containers):,} containers.", f"Use at most {MAX_CONTAINERS}."
        )
    requirements = (pod.resources, *(container.resources for container in containers))
    amounts = [pod.overhead, *(part for each in requirements for part in (each.requests, each.limits))]
    if len({resource for part in amounts for resource in part}) > MAX_RESOURCES:
        raise InvalidJob(f"The {name} pods name too many resources.", f"Use at most {MAX_RESOURCES}.")
    for part in amounts:
        for resource, amount in part.items():
            _check_countable(f"The {name} pods ask", resource, amount)


def check_totals(pod_sets: Sequence[WorkloadPodSet]) -> None:
    # Kueue works out what one pod requests even where there are none.
    totals = (
        {resource: amount * max(each.count, 1) for resource, amount in _per_pod(each.pod).items()}
        for each in pod_sets
    )
    for resource, amount in add_amounts(*totals).items():
        _check_countable("Together, its pods ask", resource, amount)
    if len(canonical_json([each.manifest for each in pod_sets])) > MAX_POD_SET_BYTES:
        raise InvalidJob(
            "Its pods' containers, selectors, tolerations and affinities take over "
            f"{MAX_POD_SET_BYTES // 2**10} KiB, which is too much for a Workload.",
            "Use fewer.",
        )


def _per_pod(pod: PodSpec) -> Amounts:
    """Return what one pod requests, rounded up to whole units as Kueue does before it multiplies."""
    amounts = add_amounts(pod.requests, pod.overhead)
    return {name: math.ceil(amount / _unit(name)) * _unit(name) for name, amount in amounts.items()}


def _check_countable(who: str, resource: str, amount: Fraction) -> None:
    if amount > _MAX_INT64 * _unit(resource):
        raise InvalidJob(
            f"{who} for more {clean(resource, 80)} than Kueue can count in 64 bits.",
            "Check units and counts.",
        )


def _unit(resource: str) -> Fraction:
    """Return the unit that Kueue counts the resource in: thousandths for CPU, and otherwise ones."""
    return Fraction(1, 1000) if resource == "cpu" else Fraction(1)
