"""What the API server would do to a manifest before Usher saw it."""

import re
from collections.abc import Mapping
from typing import Any

from usher_cli.console.manifests import Document
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import CLUSTER_QUEUES
from usher_core.model.yaml_loader import Location

_MAP_OF_TEXT = re.compile(r"(?i)(conf|configuration|labels|annotations|nodeSelector|envVars)$")


def stored(document: Document) -> Manifest:
    """Without null fields, and with the text as typed wherever only text can stand."""
    manifest: Manifest = _rebuilt(document.manifest, (), needing_quotes(document))
    return manifest


def needing_quotes(document: Document) -> dict[Location, str]:
    return {at: text for at, text in document.unquoted.items() if _takes_only_text(at)}


def in_current_version(manifest: Manifest) -> Manifest:
    """Of all that Kueue's webhook converts from v1beta1, only this bears on a plan."""
    cohort = dig(manifest, "spec", "cohort") if manifest.get("kind") == CLUSTER_QUEUES.kind else None
    return with_value(manifest, ("spec", "cohortName"), cohort) if cohort else manifest


def with_limit_defaults(limit_range: Manifest) -> Manifest:
    """A container's default limit falls back on the maximum, and its request on that, then the minimum."""
    limits = []
    for limit in dig(limit_range, "spec", "limits") or ():
        if limit["type"] == "Container":
            default = limit.get("max", {}) | limit.get("default", {})
            request = limit.get("min", {}) | default | limit.get("defaultRequest", {})
            limit = limit | {"default": default, "defaultRequest": request}
        limits.append(limit)
    return with_value(limit_range, ("spec", "limits"), limits)


def _takes_only_text(at: Location) -> bool:
    match at:
        case ("metadata", "name" | "generateName" | "namespace") | (
            *_,
            "env" | "tolerations",
            int(),
            "value",
        ):
            return True
        case (*_, str(parent), str()):
            return _MAP_OF_TEXT.search(parent) is not None
        case _:
            return False


def _rebuilt(value: Any, at: Location, typed: Mapping[Location, str]) -> Any:
    if isinstance(value, dict):
        return {key: _rebuilt(child, (*at, key), typed) for key, child in value.items() if child is not None}
    if isinstance(value, list):
        return [_rebuilt(child, (*at, index), typed) for index, child in enumerate(value)]
    return typed.get(at, value)
