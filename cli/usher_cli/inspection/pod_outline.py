"""Strips a pod of its containers' inputs and messages, which may contain secrets.

Spark copies its whole configuration into its pods, and any webhook may add to them. A field therefore stays
only if it is named here.
"""

from typing import Any

from usher_cli.inspection import spark_pods
from usher_core.kinds import spark
from usher_core.model.manifest import Manifest, dig, with_value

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
_SPARKS_VOLUMES = ("spark-conf-volume-driver", "pod-template-volume")
_VOLUME = {"name": None, "configMap": {"name": None}}
_EXIT = {"name": None, "state": {"terminated": {"exitCode": None}}}


def outline(pod: Manifest) -> Manifest:
    """Return a copy of the pod with only its metadata, size, placement and progress."""
    kept: Manifest = _only(pod, _KEPT)
    return with_driver_parts(kept, pod)


def with_driver_parts(outlined: Manifest, pod: Manifest) -> Manifest:
    """Add to a queued driver's outline which container is Spark's, its exit, and its ConfigMaps' names."""
    if not spark_pods.is_a_job(pod):
        return outlined
    for kept, whole in zip(
        _items(outlined, "spec", "containers"), _items(pod, "spec", "containers"), strict=True
    ):
        if _items(whole, "args")[:1] == [spark.DRIVER]:
            kept["args"] = [spark.DRIVER]
    volumes = [each for each in _items(pod, "spec", "volumes") if dig(each, "name") in _SPARKS_VOLUMES]
    exits = [each for each in _items(pod, "status", "containerStatuses") if dig(each, "state", "terminated")]
    outlined = with_value(outlined, ("spec", "volumes"), _only(volumes, _VOLUME) or None)
    return with_value(outlined, ("status", "containerStatuses"), _only(exits, _EXIT) or None)


def _items(holder: Any, *path: str) -> list[Any]:
    found = dig(holder, *path)
    return found if isinstance(found, list) else []


def _only(value: Any, fields: Manifest | None) -> Any:
    if fields is None:
        return value
    if isinstance(value, list):
        return [_only(item, fields) for item in value]
    if isinstance(value, dict):
        return {key: _only(child, fields[key]) for key, child in value.items() if key in fields}
    return None
