"""What has to be watched for the functions, by ApiServerSources or by what stands in for them."""

from collections.abc import Iterable
from dataclasses import dataclass

from usher_core.kinds import installed_kinds
from usher_core.model.kind import Kind
from usher_core.model.resources import PODS, WORKLOADS, Resource
from usher_core.model.selector import ALL, QUEUED_JOBS, USHERS_PODS, USHERS_WORKLOADS, Selector
from usher_functions import fair_sharing, pod_defaults, priority_class


@dataclass(frozen=True)
class Subscription:
    resource: Resource
    selector: Selector = ALL


def subscriptions(
    kinds: Iterable[Kind] | None = None, *, with_fair_sharing: bool = False
) -> tuple[Subscription, ...]:
    """Fair sharing is opt-in: its events are about Kueue's installation, which a replay does not have."""
    return (
        *(
            Subscription(kind.resource, QUEUED_JOBS)
            for kind in (installed_kinds() if kinds is None else kinds)
        ),
        Subscription(WORKLOADS, USHERS_WORKLOADS),
        Subscription(PODS, USHERS_PODS),
        *map(Subscription, priority_class.RESOURCES),
        *map(Subscription, pod_defaults.RESOURCES),
        *map(Subscription, fair_sharing.RESOURCES if with_fair_sharing else ()),
    )
