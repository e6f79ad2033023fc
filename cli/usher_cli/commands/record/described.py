"""Redaction for a described kind: its description tells which further values size and hold a job."""

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from usher_cli.commands.record.redact import is_harmless_amount, redact
from usher_core.kinds import description_of, installed_kinds
from usher_core.model.manifest import Manifest, dig, with_value

if TYPE_CHECKING:
    from usher_core.kinds.described import Description

_FIELD_OR_KEY = re.compile(r"""'([^']*)'|"([^"]*)"|\.\??(\w+)""")


def redact_any(manifest: Manifest) -> Manifest:
    redacted, what = redact(manifest), (manifest.get("apiVersion"), manifest.get("kind"))
    for kind in installed_kinds():
        if (kind.resource.api_version, kind.resource.kind) == what and (description := description_of(kind)):
            return _restored(redacted, manifest, description)
    return redacted


def _restored(redacted: Manifest, job: Manifest, description: "Description") -> Manifest:
    sources = (expression.source for expression in description.expressions().values())
    # `value` is where every environment variable and parameter keeps its text.
    named = {"".join(parts) for source in sources for parts in _FIELD_OR_KEY.findall(source)} - {"value"}
    redacted = _with_amounts(redacted, job, named)
    hold = description.hold
    if (value := dig(job, *hold.path)) is not None and value in (hold.held, hold.released):
        redacted = with_value(redacted, hold.path, value)
    if (cancel := description.cancel) and (value := dig(job, *cancel.path)) in cancel.values:
        redacted = with_value(redacted, cancel.path, value)
    for path in (("metadata", "annotations", each.budget) for each in description.pod_sets if each.budget):
        if _is_budget(text := dig(job, *path)):
            redacted = with_value(redacted, path, text)
    return redacted


def _with_amounts(redacted: Any, original: Any, named: set[str], key: str = "") -> Any:
    if isinstance(redacted, dict):
        return {name: _with_amounts(child, original[name], named, name) for name, child in redacted.items()}
    if isinstance(redacted, list):
        return [_with_amounts(child, whole, named) for child, whole in zip(redacted, original, strict=True)]
    return original if key in named and is_harmless_amount(key, original) else redacted


def _is_budget(text: Any) -> bool:
    with suppress(TypeError, ValueError, AttributeError, RecursionError):
        return all(is_harmless_amount(name, amount) for name, amount in json.loads(text).items())
    return False
