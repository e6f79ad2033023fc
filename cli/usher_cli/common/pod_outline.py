"""A pod without anything that its containers are given or have said.

Spark copies its whole configuration into its pods, and any webhook may add to them. So a field stays
only if it is named here.
"""

from typing import Any

from usher_core.model.manifest import Manifest

_CONTAINER = dict.fromkeys(("name", "image", "resources", "restartPolicy"))
_SIZE = ("resources", "overhead", "resourceClaims", "runtimeClassName")
_PLACEMENT = (
    *("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"),
    *("priorityClassName", "schedulerName", "schedulingGates", "nodeName"),
)
_KEPT = {
    **dict.fromkeys(("apiVersion", "kind", "metadata")),
    "spec": {
        **dict.fromkeys((*_SIZE, *_PLACEMENT, "restartPolicy", "terminationGracePeriodSeconds")),
        "containers": _CONTAINER,
        "initContainers": _CONTAINER,
    },
    "status": {
        **dict.fromkeys(("phase", "reason")),
        "conditions": dict.fromkeys(("type", "status", "reason", "lastTransitionTime")),
    },
}


def outline(pod: Manifest) -> Manifest:
    """Its metadata, its size, where it may run, and how far it has got."""
    kept: Manifest = _only(pod, _KEPT)
    return kept


def _only(value: Any, fields: Manifest | None) -> Any:
    if fields is None:
        return value
    if isinstance(value, list):
        return [_only(item, fields) for item in value]
    if isinstance(value, dict):
        return {key: _only(child, fields[key]) for key, child in value.items() if key in fields}
    return None
