"""Makes the mutating policies of a kind, which suspend a new job and give it the default queue."""

import json
from collections.abc import Sequence

from usher_cli.commands.kind.policy import holdable, list_of, lookup_of, policy_for, resource_rule, shipped
from usher_cli.installation.deployed import ADMISSION_POLICIES
from usher_core.kinds import description_of
from usher_core.model.kind import Kind
from usher_core.model.manifest import FieldPath, Manifest
from usher_core.model.names import DEFAULT_QUEUE, QUEUE_LABEL

_LABEL = f"metadata: Object.metadata{{labels: {{'{QUEUE_LABEL}': '{DEFAULT_QUEUE}'}}}}"


def suspend_on_create(name: str, kinds: Sequence[Kind], version: str) -> list[Manifest]:
    """Return the policy that suspends a new job with a queue label, and its binding.

    The kinds must share their API version and suspend field. No policy is needed if a job without the field
    is suspended.
    """
    field = kinds[0].suspend_field
    if field.suspended is None:
        return []
    applies = f"object.metadata.?labels[?'{QUEUE_LABEL}'].orValue('') != ''"
    if description := description_of(kinds[0]):
        if description.hold.applies:
            applies += f" && {holdable(description)}"
        if description.cancelling_holds:
            applies += f" && !(dyn(object){lookup_of(field.path)} in {list_of(description.cancelling_holds)})"

    policy, binding = shipped("suspend.yaml")
    policy["metadata"]["name"] += f"-{name}"
    binding["metadata"]["name"] = binding["spec"]["policyName"] = policy["metadata"]["name"]
    # The policy matches only CREATE, since on an update it would stop a running job.
    rule = resource_rule([kind.resource for kind in kinds], "CREATE")
    policy["spec"]["matchConstraints"]["resourceRules"] = [rule]
    policy["spec"]["mutations"] = [_mutation(kinds[0], applies)]
    return in_version([policy, binding], version)


def reapply(kind: Kind, version: str) -> list[Manifest]:
    """Return the policy that keeps a job running when its manifest, which suspends it, is applied again."""
    if kind.suspend_field.suspended is None:
        return []
    policy, binding = policy_for("reapply.yaml", kind, ("held", "wasHeld", "finished"), ("UPDATE",))
    policy["spec"]["mutations"].insert(0, _keeping_released(kind))
    return in_version([policy, binding], version)


def default_queue(kind: Kind, version: str) -> list[Manifest]:
    """Return the policy that labels and suspends a new job, if its namespace has a LocalQueue `default`."""
    used = ("held", "wasHeld", "cancelled", "holdable", "isApplication", "driverNamesQueue")
    policy, binding = policy_for("default-queue.yaml", kind, used)
    policy["spec"]["mutations"] = [_mutation(kind, "variables.holds", "variables.labels")]
    return in_version([policy, binding], version)


def _mutation(kind: Kind, suspends: str, labels: str = "") -> Manifest:
    """Return a mutation that suspends a job and gives it the default queue.

    `suspends` and `labels` are the CEL conditions for the two. They are in one mutation, so that a job that
    cannot be suspended is not labelled either.
    """
    path, suspended = kind.suspend_field.path, kind.suspend_field.suspended
    if description_of(kind):
        # An apply configuration cannot reach into a field that a CRD calls atomic, as Argo's does its spec.
        patch = f"({suspends} ? {_setting(path, suspended)} : [])"
        if labels:
            patch += f" + ({labels} ? {_setting(('metadata', 'labels', QUEUE_LABEL), DEFAULT_QUEUE)} : [])"
        return {"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}
    # This fails on an operator's older CRD. A JSONPatch would pass validation and then be pruned.
    field = f"{path[0]}: {json.dumps({path[1]: suspended})}"
    change = f"{suspends} ? Object{{{field}}} : Object{{}}"
    if labels:
        change = f"{labels} ? ({suspends} ? Object{{{_LABEL}, {field}}} : Object{{{_LABEL}}}) : {change}"
    return {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": change}}


def _keeping_released(kind: Kind) -> Manifest:
    """Return the first mutation of reapply.yaml, which keeps a running job unsuspended.

    A start removes the suspend field's owner from managedFields, and a repeated apply keeps the field's
    stored value.
    """
    path = kind.suspend_field.path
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
