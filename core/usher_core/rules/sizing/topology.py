"""Parses and checks the pod annotations that ask for topology-aware scheduling.

Kueue checks these in the webhooks of its own job kinds, and not on the Workload. Its scheduler retries a
request that they would refuse without end, so the same checks are made here.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import Manifest
from usher_core.model.pod_set import MAX_INT32, WorkloadPodSet
from usher_core.model.resources import is_qualified_name

ANNOTATION_PREFIX = "kueue.x-k8s.io/podset-"
_MODES = ("required", "preferred", "unconstrained")
_GROUP = "group-name"
_SLICE_LEVEL, _SLICE_SIZE = "slice-required-topology", "slice-size"
_LAYERS = "slice-required-topology-constraints"
_MAX_LAYERS = 3
# These are Go's spellings, since Kueue reads the annotations on the pods too.
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
_SIZE = re.compile(r"\+?[0-9]{1,10}")
_LABEL_KEY = "the key of a node label, such as 'topology.kubernetes.io/zone'"


def topology_request(role: str, annotations: object) -> Manifest:
    """Return the `topologyRequest` that a role's pod annotations ask for. May raise InvalidJob."""
    asked = _asked(role, annotations)
    request = _mode(role, asked)
    if _GROUP in asked:
        _check_group_name(role, asked, request)
        request["podSetGroupName"] = asked[_GROUP]
    return request | (_layers(role, asked) if _LAYERS in asked else _slices(role, asked))


def check_topology(pod_sets: Sequence[WorkloadPodSet]) -> None:
    """Raise InvalidJob for a request that the counts or the other pod sets rule out."""
    groups = defaultdict(list)
    for pod_set in pod_sets:
        _check_slice_fits(pod_set)
        if "podSetGroupName" in pod_set.topology_request:
            groups[pod_set.topology_request["podSetGroupName"]].append(pod_set)
    for members in groups.values():
        _check_group(members)


def names_a_mode(request: Manifest) -> bool:
    return any(mode in request for mode in _MODES)


def _asked(role: str, annotations: object) -> dict[str, str]:
    if not isinstance(annotations, Mapping):
        raise InvalidJob(f"The {role} pods' annotations are not an object.", "Write them as keys and values.")
    asked = {
        key.removeprefix(ANNOTATION_PREFIX): text
        for key, text in annotations.items()
        if key.startswith(ANNOTATION_PREFIX)
    }
    for name, text in asked.items():
        if not isinstance(text, str):
            raise _invalid(role, name, "a string, in quotes")
    return asked


def _mode(role: str, asked: Mapping[str, str]) -> Manifest:
    request: Manifest = {mode: asked[f"{mode}-topology"] for mode in _MODES if f"{mode}-topology" in asked}
    if len(request) > 1:
        raise InvalidJob(f"The {role} pods ask for {' and '.join(request)} topology at once.", "Keep one.")
    if "unconstrained" in request:
        if request["unconstrained"] not in _BOOLEANS:
            raise _invalid(role, "unconstrained-topology", "'true' or 'false'")
        return {"unconstrained": _BOOLEANS[request["unconstrained"]]}
    for mode, level in request.items():
        if not _is_label_key(level):
            raise _invalid(role, f"{mode}-topology", _LABEL_KEY)
    return request


def _check_group_name(role: str, asked: Mapping[str, str], request: Manifest) -> None:
    # Kueue numbers the pod sets that are in no group, and a name must not collide with those.
    if asked[_GROUP].isascii() and asked[_GROUP].isdigit():
        raise _invalid(role, _GROUP, "a name, and not a number")
    _check_not_beside(role, _GROUP, asked, _SLICE_LEVEL, _SLICE_SIZE, _LAYERS)
    if not request.keys() & {"required", "preferred"}:
        raise InvalidJob(
            f"The {role} pods' annotation {ANNOTATION_PREFIX}{_GROUP} needs a level for the group.",
            f"Add {ANNOTATION_PREFIX}required-topology or {ANNOTATION_PREFIX}preferred-topology.",
        )


def _slices(role: str, asked: Mapping[str, str]) -> Manifest:
    if _SLICE_LEVEL not in asked and _SLICE_SIZE not in asked:
        return {}
    level, size = asked.get(_SLICE_LEVEL, ""), asked.get(_SLICE_SIZE, "")
    if not _is_label_key(level):
        raise _invalid(role, _SLICE_LEVEL, _LABEL_KEY)
    if not (_SIZE.fullmatch(size) and _is_size(int(size))):
        raise _invalid(role, _SLICE_SIZE, "the number of pods in a slice, 1 or more")
    return {"podSetSliceRequiredTopology": level, "podSetSliceSize": int(size)}


def _layers(role: str, asked: Mapping[str, str]) -> Manifest:
    _check_not_beside(role, _LAYERS, asked, _SLICE_LEVEL, _SLICE_SIZE)
    try:
        written = json.loads(asked[_LAYERS])
    except (ValueError, RecursionError):
        written = None
    if not (isinstance(written, list) and 0 < len(written) <= _MAX_LAYERS and all(map(_is_layer, written))):
        example = '{"topology": "example.com/rack", "size": 4}'
        raise _invalid(role, _LAYERS, f"a JSON list of 1 to {_MAX_LAYERS} entries such as {example}")
    # The API server would prune any other key, and the Workload would then never match.
    layers = [{"topology": layer["topology"], "size": layer["size"]} for layer in written]
    if len({layer["topology"] for layer in layers}) < len(layers):
        raise _invalid(role, _LAYERS, "a list that names each topology once")
    if any(outer["size"] % inner["size"] for outer, inner in pairwise(layers)):
        raise _invalid(role, _LAYERS, "a list in which each size divides the one before it")
    return {"podsetSliceRequiredTopologyConstraints": layers}


def _check_slice_fits(pod_set: WorkloadPodSet) -> None:
    request = pod_set.topology_request
    layers = request.get("podsetSliceRequiredTopologyConstraints")
    size = layers[0]["size"] if layers else request.get("podSetSliceSize", 0)
    if size > pod_set.count:
        annotation = ANNOTATION_PREFIX + (_LAYERS if layers else _SLICE_SIZE)
        raise InvalidJob(
            f"The {pod_set.name} pods' annotation {annotation} asks for "
            f"slices of {size} pods, but there are {pod_set.count}.",
            "Lower the size, or raise the count.",
        )


def _check_group(members: Sequence[WorkloadPodSet]) -> None:
    group = f"The {ANNOTATION_PREFIX}{_GROUP} of the {' and '.join(member.name for member in members)} pods"
    if len(members) != 2:
        raise InvalidJob(f"{group} must be that of exactly two pod sets.", "Give it to two, or to none.")
    first, second = members
    if 1 not in (first.count, second.count):
        raise InvalidJob(f"{group} needs one of the two to be a single pod, its leader.", "Remove it.")
    if first.topology_request != second.topology_request:
        raise InvalidJob(f"{group} joins pods that ask for different topology.", "Give both the same level.")


def _check_not_beside(role: str, annotation: str, asked: Mapping[str, str], *others: str) -> None:
    if other := next((name for name in others if name in asked), None):
        raise InvalidJob(
            f"The {role} pods have both {ANNOTATION_PREFIX}{annotation} and {ANNOTATION_PREFIX}{other}.",
            "Keep one.",
        )


def _is_layer(layer: object) -> bool:
    return isinstance(layer, dict) and _is_label_key(layer.get("topology")) and _is_size(layer.get("size"))


def _is_size(size: object) -> bool:
    return type(size) is int and 0 < size <= MAX_INT32


def _is_label_key(text: object) -> bool:
    return isinstance(text, str) and is_qualified_name(text)


def _invalid(role: str, annotation: str, expected: str) -> InvalidJob:
    return InvalidJob(
        f"The {role} pods' annotation {ANNOTATION_PREFIX}{annotation} must be {expected}.", "Correct it."
    )
