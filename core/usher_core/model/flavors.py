"""Kueue's ResourceFlavor, and whether its taints, node labels and topology let a pod set use it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import UNCONSTRAINED_ANNOTATION
from usher_core.model.pod_set import Toleration, WorkloadPodSet
from usher_core.model.view import Object, View, empty, or_default

_REQUIRED_TERMS = ("nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
_SLICES = ("podSetSliceSize", "podsetSliceRequiredTopologyConstraints")
_TOPOLOGY_MODES = ("required", "preferred", "unconstrained", *_SLICES)
_INTEGER = re.compile(r"-?[0-9]{1,18}")


class Taint(View):
    key: str
    value: str = ""
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class FlavorSpec(View):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Manifest, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Object):
    spec: FlavorSpec = empty(FlavorSpec)


class Expression(View):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Term(View):
    match_expressions: tuple[Expression, ...] = ()


class NodeSelector(View):
    # The API server refuses a pod with invalid terms, so they can only come from a file.
    node_selector_terms: Annotated[tuple[Term, ...], or_default] = ()


class Level(View):
    node_label: str


class TopologySpec(View):
    levels: tuple[Level, ...]


class Topology(Object):
    spec: TopologySpec


@dataclass(frozen=True)
class Mismatch:
    cause: str
    """What keeps the pods off the flavor, worded to follow "its pods"."""
    change: str
    """What would let the pods use the flavor, worded to follow "if you"."""


def mismatches(pod_set: WorkloadPodSet, flavor: ResourceFlavor) -> Iterator[Mismatch]:
    """Yield each node selector, affinity or taint that keeps a pod set off a flavor.

    Kueue compares only the labels that the flavor has, and leaves any others to the scheduler.
    """
    pod, labels = pod_set.pod, flavor.spec.node_labels
    for key, wanted in pod.node_selector.items():
        if labels.get(key, wanted) != wanted:
            cause = f"select {key}={wanted}, and it has {key}={labels[key]}"
            yield Mismatch(cause, f"drop {key} from their nodeSelector")
    terms = NodeSelector(node_selector_terms=dig(pod.affinity, *_REQUIRED_TERMS)).node_selector_terms
    if terms and not any(_term_allows(term, labels) for term in terms):
        shown = ", ".join(f"{key}={value}" for key, value in labels.items())
        yield Mismatch(f"have a node affinity against its labels ({shown})", "loosen their node affinity")
    tolerations = (*pod.tolerations, *map(Toleration.model_validate, flavor.spec.tolerations))
    for taint in flavor.spec.node_taints:
        if taint.effect != "PreferNoSchedule" and not any(_tolerates(each, taint) for each in tolerations):
            yield Mismatch(f"do not tolerate its taint {taint}", f"add a toleration of {taint}")


def topology_mismatch(
    pod_set: WorkloadPodSet, flavor: ResourceFlavor, levels: Sequence[str] | None, *, all_have_topology: bool
) -> Mismatch | None:
    """Return why a topology request does not fit a flavor, if so. `levels` is None if they are unknown."""
    request, topology = pod_set.topology_request, flavor.spec.topology_name
    if not asks_for_topology(pod_set):
        if topology and not all_have_topology:
            change = f"annotate them {UNCONSTRAINED_ANNOTATION}: 'true'"
            return Mismatch("ask for no topology, and it takes only pods that do", change)
        return None
    if not topology:
        return Mismatch("ask for a topology, and it has no topologyName", "drop their topology annotations")
    asked = [request.get(key) for key in ("required", "preferred", "podSetSliceRequiredTopology")]
    asked += [layer.get("topology") for layer in request.get("podsetSliceRequiredTopologyConstraints", ())]
    if levels is not None and (unknown := next((each for each in asked if each and each not in levels), "")):
        cause = f"ask for the level {unknown}, which its Topology {topology!r} lacks"
        return Mismatch(cause, f"ask for one of the levels {', '.join(levels)}")
    return None


def asks_for_topology(pod_set: WorkloadPodSet) -> bool:
    return any(key in pod_set.topology_request for key in _TOPOLOGY_MODES)


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("", "Equal"):
        return toleration.value == taint.value
    return toleration.operator == "Exists" or _compares(taint.value, toleration.operator, toleration.value)


def _term_allows(term: Term, labels: Mapping[str, str]) -> bool:
    return all(_is_met(each, labels[each.key]) for each in term.match_expressions if each.key in labels)


def _is_met(expression: Expression, value: str) -> bool:
    match expression.operator, expression.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case operator, [bound]:
            return _compares(value, operator, bound)
        case operator, _:
            return operator == "Exists"


def _compares(value: str, operator: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return {"Gt": int(value) > int(bound), "Lt": int(value) < int(bound)}.get(operator, False)
