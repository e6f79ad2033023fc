"""Says in words what an installation would create, update and delete, for `usher install --dry-run`."""

import json
from collections.abc import Iterator
from typing import Any

from usher_cli.installation.installed import Installed, in_writing_order
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import NAMESPACES
from usher_core.model.text import clean

_WIDTH = 60
# The values below these fields may be credentials.
_HIDDEN = (".env[", ".data.", ".ceOverrides.")


def describe(live: Installed, wanted: Installed, stored: Installed) -> Iterator[str]:
    """Yield a line for each object that would change, and one for each of its fields.

    `stored` has the wanted objects as a dry run returned them.
    """
    for ref in in_writing_order(wanted):
        if ref not in live:
            # The namespace is not listed as installed, and the functions cannot be without it.
            if ref.resource != NAMESPACES or not any(each.namespace == ref.name for each in live):
                yield f"{ref} would be created."
        elif fields := list(_changed_fields(live[ref], stored.get(ref, wanted[ref]))):
            yield f"{ref} would be updated:"
            yield from fields
    for ref in in_writing_order(live.keys() - wanted.keys()):
        yield f"{ref} would be deleted."


def _changed_fields(before: Manifest, after: Manifest) -> Iterator[str]:
    old, new = (dict(_leaves("", _as_written(each))) for each in (before, after))
    for path in old | new:
        if old.get(path) != new.get(path):
            change = f"{_shown(old, path)} -> {_shown(new, path)}"
            yield f"  {clean(path[1:])}: {change}"


def content(manifest: Manifest) -> Manifest:
    return {key: value for key, value in manifest.items() if key not in ("metadata", "status")}


def _as_written(manifest: Manifest) -> Manifest:
    return {"metadata": {"labels": manifest["metadata"].get("labels", {})}, **content(manifest)}


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, child in value.items():
            yield from _leaves(f"{path}.{key}", child)
    elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
        for number, child in enumerate(value):
            yield from _leaves(f"{path}[{dig(child, 'name') or number}]", child)
    else:
        yield path, value


def _shown(leaves: dict[str, Any], path: str) -> str:
    if path not in leaves:
        return "unset"
    return "(not shown)" if any(each in path for each in _HIDDEN) else clean(json.dumps(leaves[path]), _WIDTH)
