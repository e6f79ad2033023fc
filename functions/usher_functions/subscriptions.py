"""What has to be watched for the functions, by ApiServerSources or by what stands in for them."""

from collections.abc import Iterable
from dataclasses import dataclass

from usher_core.fair_sharing.names import POLICIES
from usher_core.kinds import installed_kinds
from usher_core.model.kind import Kind
from usher_core.model.resources import (
    LIMIT_RANGES,
    PODS,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
    Resource,
)
from usher_core.model.selector import ALL, QUEUED_JOBS, USHERS_PODS, USHERS_WORKLOADS, Selector

CLASSES = (WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES)
POD_DEFAULTS = (LIMIT_RANGES, RUNTIME_CLASSES)


@dataclass(frozen=True)
class Subscription:
    resource: Resource
    selector: Selector = ALL


def subscriptions(
    kinds: Iterable[Kind] | None = None, *, with_fair_sharing: bool = False
) -> tuple[Subscription, ...]:
    """Return what to watch. Fair sharing is left out by default, since a replay has no Kueue to configure."""
    return (
        *(
            Subscription(kind.resource, QUEUED_JOBS)
            for kind in (installed_kinds() if kinds is None else kinds)
        ),
        Subscription(WORKLOADS, USHERS_WORKLOADS),
        Subscription(PODS, USHERS_PODS),
        *map(Subscription, (*CLASSES, *POD_DEFAULTS, *([POLICIES] if with_fair_sharing else []))),
    )


def resources_for(kinds: Iterable[Kind]) -> list[Resource]:
    """Return every resource that an event can be about."""
    return list(dict.fromkeys(each.resource for each in subscriptions(kinds, with_fair_sharing=True)))
