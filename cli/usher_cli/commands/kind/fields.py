"""Looks a description's fields up in a CRD's schema."""

import json
import re
from collections.abc import Iterator

from pydantic.alias_generators import to_camel

from usher_cli.commands.kind.policy import code_of
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_core.kinds.described import Description
from usher_core.kinds.described.description import Cancel, Hold, PodSetDescription
from usher_core.model.manifest import FieldPath, Manifest
from usher_core.model.text import suggestion

_OPEN = "x-kubernetes-preserve-unknown-fields"
_TYPES = {bool: "boolean", int: "integer", str: "string"}
# A name before a bracket is a function, and no field.
_CHAIN = re.compile(r"(?<![\w.?])object((?:\s*\.\??\w+\b(?!\s*\())+)")
_TEXT = {"type": "string"}
_TEXTS = {"type": "object", "additionalProperties": _TEXT}
# The schema of an object's metadata, which a CRD does not describe.
_METADATA = {
    "type": "object",
    "properties": {
        **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion"), _TEXT),
        **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), _TEXT),
        **{name: {"type": "integer"} for name in ("generation", "deletionGracePeriodSeconds")},
        **dict.fromkeys(("labels", "annotations"), _TEXTS),
        **{name: {"type": "array"} for name in ("finalizers", "ownerReferences")},
    },
}
_PLACED = {
    "labels": ("metadata", "labels"),
    "annotations": ("metadata", "annotations"),
    "nodeSelector": ("spec", "nodeSelector"),
    "tolerations": ("spec", "tolerations"),
}


def check_fields(description: Description, schema: Manifest) -> Iterator[Finding]:
    yield from _hold(description.hold, schema)
    if description.cancel:
        yield from _cancel(description.cancel, schema)
    for position, setting in enumerate(description.on_start):
        yield _typed(f"onStart[{position}].path", setting.path, "object", schema)
    for position, pod_set in enumerate(description.pod_sets):
        yield from _pod_set(f"podSets[{position}]", pod_set, schema)
    for field, expression in description.expressions().items():
        chains = (tuple(re.findall(r"\w+", chain)) for chain in _CHAIN.findall(code_of(expression.source)))
        yield from (_typed(field, path, "", schema) for path in dict.fromkeys(chains))


def _hold(hold: Hold, root: Manifest) -> Iterator[Finding]:
    schema = _find("hold.path", hold.path, root)
    if isinstance(schema, Finding):
        yield schema
        return
    dotted = ".".join(hold.path)
    yield ok(f"hold.path: {dotted} exists.")
    for field, value in (("hold.held", hold.held), ("hold.released", hold.released)):
        yield _value(field, value, dotted, schema)
    required = not isinstance(parent := _find("", hold.path[:-1], root), Finding) and parent.get("required")
    if None in (hold.held, hold.released) and hold.path[-1] in (required or ()):
        yield failed(f"hold: {dotted} is required, so it cannot be absent.", "Give a value in place of null.")


def _cancel(cancel: Cancel, root: Manifest) -> Iterator[Finding]:
    schema = _find("cancel.path", cancel.path, root)
    if isinstance(schema, Finding):
        yield schema
    else:
        yield from (_value("cancel.values", value, ".".join(cancel.path), schema) for value in cancel.values)


def _value(field: str, value: bool | int | str | None, dotted: str, schema: Manifest) -> Finding:
    if value is None:
        if "default" not in schema:
            return ok(f"{field}: {dotted} has no default, so it can stay absent.")
        default = json.dumps(schema["default"])
        return failed(f"{field}: {dotted} is never absent: it defaults to {default}.", "Give a value.")
    shown, given, wanted = json.dumps(value), _TYPES[type(value)], schema.get("type")
    accepted = {"integer", "string"} if schema.get("x-kubernetes-int-or-string") else {wanted or given}
    if given not in accepted and (given, wanted) != ("integer", "number"):
        mismatch = (
            f"{field}: {shown} is of type {given}, and {dotted} of type {' or '.join(sorted(accepted))}."
        )
        return failed(mismatch, "Write a value of that type. Quotes make a string.")
    if value not in schema.get("enum", [value]):
        choices = [str(choice) for choice in schema["enum"]]
        return failed(f"{field}: {dotted} cannot be {shown}.", f"Use one of {first_few(choices, 20)}.")
    return ok(f"{field}: {dotted} can be {shown}.")


def _pod_set(field: str, pod_set: PodSetDescription, root: Manifest) -> Iterator[Finding]:
    if pod_set.template:
        yield from _template(f"{field}.template", pod_set.template, root, placed=not pod_set.placement)
    if pod_set.base:
        yield from _template(f"{field}.base.template", pod_set.base.template, root, placed=False)
    for name, path in pod_set.placement or ():
        where = f"{field}.placement.{to_camel(name)}"
        if path and name == "template":
            yield from _template(where, path, root, placed=True)
        elif path:
            yield _typed(where, path, "array" if name == "tolerations" else "object", root)


def _template(field: str, path: FieldPath, root: Manifest, *, placed: bool) -> Iterator[Finding]:
    dotted, schema = ".".join(path), _find(field, path, root)
    if isinstance(schema, Finding):
        yield schema
    elif _lacks(root, *path, "spec", "containers"):
        remedy = "Name a pod template, which has metadata and spec."
        yield failed(f"{field}: {dotted} has no spec.containers.", remedy)
    elif placed and (lost := [".".join(part) for part in _PLACED.values() if _lacks(root, *path, *part)]):
        remedy = "An admission that sets them will fail. Add them to the CRD, or give `placement`."
        yield warning(f"{field}: {dotted} cannot store {first_few(lost)}.", remedy)
    elif isinstance(inside := _find(field, (*path, "spec"), root), Finding):
        yield inside
    else:
        yield ok(f"{field}: {dotted} is a pod template.")


def _lacks(root: Manifest, *path: str) -> bool:
    found = _find("", path, root)
    return isinstance(found, Finding) and bool(found.remedy)


def _typed(field: str, path: FieldPath, wanted: str, root: Manifest) -> Finding:
    dotted, schema = ".".join(path), _find(field, path, root)
    if isinstance(schema, Finding):
        return schema
    if wanted and schema.get("type", wanted) != wanted:
        return failed(f"{field}: {dotted} is of type {schema['type']}.", f"Name a field of type {wanted}.")
    return ok(f"{field}: {dotted} exists.")


def _find(field: str, path: FieldPath, root: Manifest) -> Manifest | Finding:
    """Return the CRD's schema at a path, or a finding that says why there is none."""
    schema = root
    for depth, key in enumerate(path):
        parent, known = ".".join(path[:depth]) or "the job", schema.get("properties", {})
        if depth == 0 or schema.get("x-kubernetes-embedded-resource"):
            known = known | {"apiVersion": _TEXT, "kind": _TEXT, "metadata": _METADATA}
        others = schema.get("additionalProperties")
        if key in known or isinstance(others, dict):
            schema = known.get(key, others)
        elif schema.get(_OPEN) or others:
            return skipped(
                f"{field}: {'.'.join(path)} is not verified, as the CRD lets {parent} hold anything "
                f"({_OPEN}). {suggestion(key, known)}".rstrip()
            )
        else:
            remedy = suggestion(key, known) or (
                f"It has {first_few(known, 8)}." if known else "Correct the path."
            )
            return failed(f"{field}: {parent} has no field {key!r}.", remedy.rstrip())
    return schema
