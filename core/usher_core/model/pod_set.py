"""A pod set as a Workload has it: only what scheduling needs, so that no secret is ever copied."""

from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator

from usher_core.model.manifest import Manifest, digest, without_empties
from usher_core.model.quantity import Amounts, add_amounts, format_amounts, parse_amounts
from usher_core.model.view import View, empty

MAX_INT32 = 2**31 - 1


def _amounts(quantities: Any) -> Amounts:
    if not isinstance(quantities, dict):
        raise ValueError("it must map resource names to quantities")
    amounts = parse_amounts(quantities)
    if any(amount < 0 for amount in amounts.values()):
        raise ValueError("a quantity must not be negative")
    return amounts


ResourceList = Annotated[dict[str, Fraction], PlainValidator(_amounts), PlainSerializer(format_amounts)]


class Requirements(View):
    requests: ResourceList = {}
    limits: ResourceList = {}
    claims: tuple[Manifest, ...] = ()


class Container(View):
    name: str = ""
    image: str = ""
    resources: Requirements = empty(Requirements)
    restart_policy: str = ""

    @property
    def requests(self) -> Amounts:
        """The container's requests, with limits standing in for missing ones as on a real pod."""
        return self.resources.limits | self.resources.requests


class Toleration(View):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class PodSpec(View):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements = empty(Requirements)
    overhead: ResourceList = {}
    resource_claims: tuple[Manifest, ...] = ()
    runtime_class_name: str = ""
    priority_class_name: str = ""
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    affinity: Manifest = {}
    topology_spread_constraints: tuple[Manifest, ...] = ()

    @property
    def requests(self) -> Amounts:
        """What the scheduler sets aside for the pod, less the overhead."""
        return self._peak(lambda container: container.requests) | self.resources.requests

    @property
    def limits(self) -> Amounts:
        return self._peak(lambda container: container.resources.limits) | self.resources.limits

    def _peak(self, amounts_of: Callable[[Container], Amounts]) -> Amounts:
        """Return the most that the containers need at once. A sidecar runs beside all that start after it."""
        sidecars: Amounts = {}
        moments = []
        for container in self.init_containers:
            moments.append(add_amounts(sidecars, amounts_of(container)))
            if container.restart_policy == "Always":
                sidecars = moments[-1]
        moments.append(add_amounts(sidecars, *map(amounts_of, self.containers)))
        resources = {name for moment in moments for name in moment}
        return {name: max(moment[name] for moment in moments if name in moment) for name in resources}


class PodTemplate(View):
    spec: PodSpec = empty(PodSpec)


class WorkloadPodSet(View):
    name: str = "main"
    # The count has no default, so that a dump always states it.
    count: Annotated[int, Field(ge=0, le=MAX_INT32)]
    min_count: int | None = None
    """The fewest pods that Kueue may grant. Blocks have it, and jobs that an earlier release queued."""
    template: PodTemplate
    topology_request: Manifest = {}

    @property
    def pod(self) -> PodSpec:
        return self.template.spec

    @cached_property
    def manifest(self) -> Manifest:
        return {"name": self.name} | self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def with_count(self, count: int) -> Self:
        # `model_copy` would keep the fingerprints that were cached for the old count.
        return type(self)(
            **{name: getattr(self, name) for name in type(self).model_fields} | {"count": count}
        )

    def same_as(self, other: Self) -> bool:
        ours, theirs = self.manifest, other.manifest
        return ours == theirs or bool(without_empties(ours) == without_empties(theirs))

    @cached_property
    def size(self) -> str:
        """A fingerprint of what one pod requests."""
        pod = self.pod
        return digest(
            [
                sorted(digest([format_amounts(c.requests), c.resources.claims]) for c in pod.containers),
                [[format_amounts(c.requests), c.restart_policy] for c in pod.init_containers],
                format_amounts(pod.resources.limits | pod.resources.requests),
                format_amounts(pod.overhead),
                pod.resource_claims,
                pod.runtime_class_name,
            ]
        )

    @cached_property
    def shape(self) -> str:
        """A fingerprint of what an admission is granted for: count, requests and placement."""
        pod = self.pod
        tolerations = sorted(toleration.model_dump_json() for toleration in pod.tolerations)
        where = [pod.node_selector, tolerations, pod.affinity, pod.topology_spread_constraints]
        return digest([self.name, self.count, self.size, without_empties([*where, self.topology_request])])


def shape_of(pod_sets: tuple[WorkloadPodSet, ...]) -> str:
    return digest([pod_set.shape for pod_set in pod_sets])
