"""Objects cut down to what the rules read. A job can have thousands of pods, each of over a megabyte."""

from collections.abc import Iterable
from typing import Any

from usher_core.model import names
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod import spark_role

_MAX_LABELS = 256
_MAX_OWNERS = 16
_MAX_SPEC_ENTRIES = 1024
_IDENTITY = ("name", "namespace", "uid", "resourceVersion")
_MAX_EXITS = 8
_READ_LABELS = (
    *(names.OWNER_LABEL, names.MANAGED_LABEL, names.GUARANTEE_LABEL),
    *(names.FENCE_LABEL, names.UNGATED_FOR_LABEL, names.QUEUE_LABEL),
    *(names.SPARK_ROLE_LABEL, names.SPARK_APP_LABEL, names.SPARK_PROFILE_LABEL),
)
_ANNOTATIONS = (names.WORKLOAD_ANNOTATION, names.WORKLOAD_UID_ANNOTATION)
_GATE = {"name": names.QUOTA_GATE}


def slim_pod(pod: Manifest, labels: Iterable[str]) -> Manifest:
    """Return a pod with only the fields that the rules read, and never a container's environment.

    Of hundreds of labels, only `labels` and those that Usher reads are kept.
    """
    metadata = pod["metadata"]
    present = metadata.get("labels") or {}
    conditions = {each["type"]: each for each in dig(pod, "status", "conditions") or ()}
    gated = _GATE in (dig(pod, "spec", "schedulingGates") or ())
    return {
        "metadata": {
            **_only(
                metadata, *_IDENTITY, "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"
            ),
            "labels": present if len(present) <= _MAX_LABELS else _only(present, *labels, *_READ_LABELS),
            "annotations": _only(metadata.get("annotations"), *_ANNOTATIONS),
            "ownerReferences": owners(metadata),
        },
        "spec": _sizes(pod.get("spec"))
        | _only(pod.get("spec"), "activeDeadlineSeconds", "terminationGracePeriodSeconds")
        | ({"schedulingGates": [_GATE]} if gated else {}),
        "status": {
            **_only(pod.get("status"), "phase", "startTime"),
            **_exits(pod),
            "conditions": [
                _only(each, "type", "status") for each in _only(conditions, "PodScheduled", "Ready").values()
            ],
        },
    }


def owners(metadata: Manifest) -> list[Manifest]:
    references = sorted(metadata.get("ownerReferences", ()), key=lambda owner: not owner.get("controller"))
    return [
        _only(owner, "apiVersion", "kind", "name", "uid", "controller") for owner in references[:_MAX_OWNERS]
    ]


def _exits(pod: Manifest) -> Manifest:
    exits = [
        {"name": each.get("name", ""), "state": {"terminated": _only(exit_, "exitCode", "reason")}}
        for each in dig(pod, "status", "containerStatuses") or ()
        if (exit_ := dig(each, "state", "terminated"))
    ]
    return {"containerStatuses": exits[:_MAX_EXITS]} if exits else {}


def _sizes(spec: Any) -> Manifest:
    """Return the fields of a pod's spec that give its size.

    The result is empty for a pod with more containers and requests than any job could have been admitted
    with.
    """
    sizes = _only(spec, "overhead") | _resources(spec)
    entries = 0
    for field, containers in _only(spec, "containers", "initContainers").items():
        sizes[field] = [
            _only(each, "name", "restartPolicy") | _role(each) | _resources(each) for each in containers
        ]
        entries += sum(1 + sum(map(len, each["resources"].values())) for each in sizes[field])
        if entries > _MAX_SPEC_ENTRIES:
            return {}
    return sizes


def _role(container: Manifest) -> Manifest:
    """Return only the argument that marks Spark's container, since any other may be a secret."""
    return {"args": [role]} if (role := spark_role(container)) else {}


def _resources(holder: Any) -> Manifest:
    return {"resources": _only(dig(holder, "resources"), "requests", "limits")}


def _only(fields: Any, *keys: str) -> Manifest:
    return {key: fields[key] for key in keys if key in fields} if isinstance(fields, dict) else {}
