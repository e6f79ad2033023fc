"""Matches a resource to the kind by which an owner reference or an ApiServerSource names it."""

from usher_core.model.manifest import Manifest
from usher_core.model.resources import Resource


def refers_to(reference: Manifest, resource: Resource) -> bool:
    """Return whether a reference's apiVersion and kind name the resource, in any version."""
    group = str(reference.get("apiVersion")).rpartition("/")[0]
    return group == resource.group and reference.get("kind") in (resource.kind, watched_as(resource) or "")


def watched_as(resource: Resource) -> str | None:
    """Return the kind by which an ApiServerSource finds the resource, or None if there is none.

    Knative guesses the plural from the kind, and uses the kind for nothing else. So `analyses` are watched as
    `analyse`, and their events still say `Analysis`.
    """
    plural = resource.plural
    candidates = (resource.kind, plural[:-1], plural[:-2], f"{plural[:-3]}y")
    return next((kind for kind in candidates if kind and _guessed_plural(kind) == plural), None)


def _guessed_plural(kind: str) -> str:
    name = kind.lower()
    if name.endswith("endpoints"):
        return name
    if name.endswith("y"):
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith("s") else f"{name}s"
