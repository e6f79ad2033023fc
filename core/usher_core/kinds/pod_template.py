"""Reads and places the pod templates that jobs of every kind embed."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import FieldPath, Manifest, with_value


def object_at(value: Any, *path: str, where: str = "") -> Manifest:
    """Return a copy of the object at `path`, or {} if absent. `where` names `value` in an InvalidJob."""
    for depth in range(len(path) + 1):
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise InvalidJob(
                f"{_field(where, path[:depth])} is not an object.", "Write it as keys and values."
            )
        if depth < len(path):
            value = value.get(path[depth])
    return dict(value)


def objects_at(value: Any, *path: str, where: str = "") -> list[Manifest]:
    """Return the list of objects at `path`, empty if it is absent."""
    found = object_at(value, *path[:-1], where=where).get(path[-1])
    if found is None:
        return []
    if not isinstance(found, list) or not all(isinstance(item, Mapping) for item in found):
        raise InvalidJob(f"{_field(where, path)} is not a list of objects.", "Write it as one.")
    return list(found)


def with_entries(
    manifest: Manifest, path: FieldPath, entries: Mapping[str, str], where: str = ""
) -> Manifest:
    """Return a copy whose map at `path` also has `entries`. Adding nothing creates nothing."""
    if not entries:
        return manifest
    return with_value(manifest, path, {**object_at(manifest, *path, where=where), **entries})


def with_placed_template(job: Manifest, path: FieldPath, placement: Placement) -> Manifest:
    """Return a copy of the job whose pod template at `path` carries the placement."""
    job = with_entries(job, (*path, "metadata", "labels"), placement.labels)
    job = with_entries(job, (*path, "metadata", "annotations"), placement.annotations)
    job = with_entries(job, (*path, "spec", "nodeSelector"), placement.node_selector)
    job = with_items(job, (*path, "spec", "tolerations"), placement.tolerations)
    return with_items(job, (*path, "spec", "schedulingGates"), placement.scheduling_gates)


def with_items(manifest: Manifest, path: FieldPath, items: Iterable[Manifest]) -> Manifest:
    """Return a copy whose list at `path` ends with the `items` it lacked. Adding nothing creates nothing."""
    wanted = {_identity(item): dict(item) for item in items}
    present = objects_at(manifest, *path) if wanted else []
    known = set(map(_identity, present))
    added = [item for identity, item in wanted.items() if identity not in known]
    return with_value(manifest, path, [*present, *added]) if added else manifest


def _identity(item: Manifest) -> Hashable:
    """Return a hashable form of a toleration or gate. Both are flat, so a nested item equals no other."""
    return frozenset(
        (key, value if isinstance(value, Hashable) else id(value)) for key, value in item.items()
    )


def _field(where: str, path: FieldPath) -> str:
    return ": ".join(filter(None, (where, ".".join(path))))
