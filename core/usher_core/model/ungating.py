"""Places a pod that exists and has a gate. The API server lets its selector and tolerations grow."""

from collections.abc import Collection

from usher_core.model.kind import Placement
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.pod_set import Toleration

_GATES = ("spec", "schedulingGates")


def with_placement(pod: Manifest, placement: Placement) -> Manifest:
    maps = {
        ("metadata", "labels"): placement.labels,
        ("metadata", "annotations"): placement.annotations,
        ("spec", "nodeSelector"): {**placement.node_selector, **placement.domain},
    }
    for path, entries in maps.items():
        pod = with_value(pod, path, {**(dig(pod, *path) or {}), **entries}) if entries else pod
    present = dig(pod, "spec", "tolerations") or []
    known = list(map(Toleration.model_validate, present))
    new = [each for each in placement.tolerations if Toleration.model_validate(each) not in known]
    return with_value(pod, ("spec", "tolerations"), [*present, *new]) if new else pod


def with_gate(pod: Manifest, name: str) -> Manifest:
    gates = dig(pod, *_GATES) or []
    return pod if {"name": name} in gates else with_value(pod, _GATES, [*gates, {"name": name}])


def without_gates(pod: Manifest, names: Collection[str]) -> Manifest:
    return with_value(pod, _GATES, [gate for gate in dig(pod, *_GATES) or () if gate["name"] not in names])
