"""The mutations that label a job and hold it."""

import json

from usher_cli.commands.kind.policy import lookup_of
from usher_cli.installation.deployed import ADMISSION_POLICIES
from usher_cli.installation.hold_field import description_of, hold_field
from usher_core.model.kind import Kind
from usher_core.model.manifest import FieldPath, Manifest
from usher_core.model.names import DEFAULT_QUEUE, QUEUE_LABEL

_LABEL = f"metadata: Object.metadata{{labels: {{'{QUEUE_LABEL}': '{DEFAULT_QUEUE}'}}}}"


def mutation(kind: Kind, holds: str, labels: str = "") -> Manifest:
    """Return a mutation that suspends a job and gives it the default queue.

    `suspends` and `labels` are the CEL conditions for the two. They are in one mutation, so that a job that
    cannot be suspended is not labelled either.
    """
    path, held = hold_field(kind)
    if description_of(kind):
        # An apply configuration cannot reach into a field that a CRD calls atomic, as Argo's does its spec.
        patch = f"({holds} ? {_setting(path, held)} : [])"
        if labels:
            patch += f" + ({labels} ? {_setting(('metadata', 'labels', QUEUE_LABEL), DEFAULT_QUEUE)} : [])"
        return {"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}
    # On an operator's older CRD, an apply configuration fails. A JSONPatch would pass validation and then be
    # pruned.
    hold = f"{path[0]}: {json.dumps({path[1]: held})}"
    change = f"{holds} ? Object{{{hold}}} : Object{{}}"
    if labels:
        change = f"{labels} ? ({holds} ? Object{{{_LABEL}, {hold}}} : Object{{{_LABEL}}}) : {change}"
    return {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": change}}


def keeping_released(kind: Kind) -> Manifest:
    """Return the first mutation of reapply.yaml, which keeps a running job unsuspended.

    A start removes the suspend field's owner from managedFields, and a repeated apply keeps the field's
    stored value.
    """
    path, _ = hold_field(kind)
    old, fields = f"dyn(oldObject){lookup_of(path)}", tuple(f"f:{key}" for key in path)
    restore = f"JSONPatch{{op: 'add', path: {_pointer(path)}, value: {old}}}"
    owner = f"variables.entries.map(entry, entry{lookup_of(('fieldsV1', *fields))} != null).indexOf(true)"
    owned = f"'/metadata/managedFields/' + string(index) + {_pointer(('fieldsV1', *fields))}"
    patch = (
        f"variables.starts ? [{owner}].map(index, index >= 0, JSONPatch{{op: 'remove', path: {owned}}})"
        " : !(variables.held && variables.reapplied) ? []"
        f" : {old} == null ? [{_operation('remove', path)}] : [{restore}]"
    )
    return {"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}


def in_version(manifests: list[Manifest], version: str) -> list[Manifest]:
    """Return the manifests, with each mutating policy and binding set to this API version."""
    served = {"apiVersion": f"{ADMISSION_POLICIES.group}/{version}"}
    return [
        each | served if each["kind"].startswith("MutatingAdmissionPolicy") else each for each in manifests
    ]


def _setting(path: FieldPath, value: object) -> str:
    """Return CEL for the JSON patches that set a field and make its parents. A value of None removes it."""
    if value is None:
        return f"(dyn(object){lookup_of(path)} == null ? [] : [{_operation('remove', path)}])"
    parents = (path[:depth] for depth in range(1, len(path)))
    making = [f"(dyn(object){lookup_of(p)} == null ? [{_operation('add', p, {})}] : [])" for p in parents]
    return " + ".join([*making, f"[{_operation('add', path, value)}]"])


def _operation(name: str, path: FieldPath, value: object = None) -> str:
    given = "" if value is None else f", value: {json.dumps(value, ensure_ascii=False)}"
    return f"JSONPatch{{op: '{name}', path: {_pointer(path)}{given}}}"


def _pointer(path: FieldPath) -> str:
    """Return the path's JSON pointer, as a CEL string."""
    pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
    return json.dumps(pointer, ensure_ascii=False)
