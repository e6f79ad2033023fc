"""Kubernetes objects as plain JSON values, and ways to read and change them without mutation."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

Manifest: TypeAlias = dict[str, Any]
FieldPath: TypeAlias = Sequence[str]

canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def dig(value: Any, *path: str) -> Any:
    """Return the value at `path`, or None where the path ends early."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def is_among(value: object, choices: Sequence[object]) -> bool:
    """Return whether a value equals one of the choices in type too, since in Python True equals 1."""
    return any(value == choice and type(value) is type(choice) for choice in choices)


def with_value(manifest: Mapping[str, Any], path: FieldPath, value: Any) -> Manifest:
    """Return a copy with `value` at `path`. None removes the field. Untouched branches are shared."""
    key, *rest = path
    if rest:
        child = manifest.get(key)
        if value is None and not isinstance(child, dict):
            return dict(manifest)
        return {**manifest, key: with_value(child if isinstance(child, Mapping) else {}, rest, value)}
    if value is None:
        return {name: kept for name, kept in manifest.items() if name != key}
    return {**manifest, key: value}


def merge_patch(old: Mapping[str, Any], new: Mapping[str, Any]) -> Manifest:
    """Return the JSON merge patch that turns `old` into `new`."""
    patch: Manifest = {key: None for key in old if key not in new}
    for key, value in new.items():
        before = old.get(key)
        if before != value:
            both_maps = isinstance(before, dict) and isinstance(value, dict)
            patch[key] = merge_patch(old[key], value) if both_maps else value
    return patch


def without_empties(value: Any) -> Any:
    """Drop the fields that Go's `omitempty` drops, so that a round trip through Kueue changes nothing."""
    if isinstance(value, dict):
        pruned = {key: without_empties(child) for key, child in value.items()}
        return {key: child for key, child in pruned.items() if child not in (None, {}, [])}
    if isinstance(value, list | tuple):
        return [without_empties(item) for item in value]
    return value


def digest(value: Any) -> str:
    """Return a short fingerprint of a JSON value, fit for a label."""
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()[:20]


def timestamp(utc: datetime) -> str:
    return f"{utc:%Y-%m-%dT%H:%M:%SZ}"


def utc_now() -> datetime:
    return datetime.now(UTC)
