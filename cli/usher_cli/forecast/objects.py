"""The source of Kueue's objects for a forecast: a cluster, as far as the user may read it, or files."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from usher_cli.inspection.user_client import Memo
from usher_core.model.manifest import Manifest
from usher_core.model.resources import Ref, Resource
from usher_core.model.view import Object
from usher_core.rules.steps import Absent

V = TypeVar("V", bound=Object)


class Objects(Protocol):
    @property
    def is_live(self) -> bool:
        """Whether the objects come from a cluster. Files may leave out what a cluster has."""

    @property
    def memo(self) -> Memo: ...

    def get(self, ref: Ref) -> Manifest | Absent: ...

    def all(self, resource: Resource, namespace: str = "") -> list[Manifest]:
        """Return the objects of this resource, or an empty list if the user may not list them."""

    def may_list(self, resource: Resource, namespace: str = "") -> bool: ...

    def visible(self, resource: Resource, namespace: str) -> list[Manifest]:
        """Return the objects of all namespaces, or of this one if the user may not list them all."""

    def names(self, resource: Resource, namespace: str = "") -> list[str]: ...

    def aside(self) -> "Objects":
        """Return a source for optional reads, whose refusals are not reported to the user."""


def parsed(objects: Objects, view: type[V], resource: Resource, namespace: str = "") -> Sequence[V]:
    """Return `objects.visible` as views. The result is cached, because a plan has many jobs."""
    scope = "" if objects.may_list(resource) else namespace
    return objects.memo.get(
        (view, resource, scope), lambda: [*map(view.model_validate, objects.visible(resource, scope))]
    )
