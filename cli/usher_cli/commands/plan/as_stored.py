"""Changes a manifest in the ways that the API server would, before Usher saw it."""

import re
from collections.abc import Mapping
from typing import Any

from usher_cli.console.manifests import Document
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import CLUSTER_QUEUES
from usher_core.model.yaml_loader import Location

_MAP_OF_TEXT = re.compile(r"(?i)(conf|configuration|labels|annotations|nodeSelector|envVars)$")


def stored(document: Document) -> Manifest:
    """Return the manifest without null fields, and with the text as typed in fields that take only text."""
    manifest: Manifest = _rebuilt(document.manifest, (), needing_quotes(document))
    return manifest


def needing_quotes(document: Document) -> dict[Location, str]:
    """Return the unquoted values that YAML does not read as text, in fields that take only text."""
    return {at: text for at, text in document.unquoted.items() if _takes_only_text(at)}


def in_current_version(manifest: Manifest) -> Manifest:
    """Rename a v1beta1 ClusterQueue's `cohort` to `cohortName`. No other conversion bears on a plan."""
    cohort = dig(manifest, "spec", "cohort") if manifest.get("kind") == CLUSTER_QUEUES.kind else None
    return with_value(manifest, ("spec", "cohortName"), cohort) if cohort else manifest


def with_limit_defaults(limit_range: Manifest) -> Manifest:
    """Fill in a LimitRange's defaults for containers.

    The default limit falls back on the maximum. The default request falls back on the default limit, and then
    on the minimum.
    """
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
