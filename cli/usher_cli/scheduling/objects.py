"""Where Kueue's objects come from: a cluster, as far as the user may read it, or files."""

from typing import Protocol

from usher_core.model.manifest import Manifest
from usher_core.model.resources import Ref, Resource
from usher_core.rules.steps import Absent


class Objects(Protocol):
    @property
    def is_live(self) -> bool:
        """Files may leave out what a cluster has."""

    def get(self, ref: Ref) -> Manifest | Absent: ...

    def all(self, resource: Resource, namespace: str = "") -> list[Manifest]:
        """Nothing, if they cannot be listed."""

    def may_list(self, resource: Resource, namespace: str = "") -> bool: ...

    def visible(self, resource: Resource, namespace: str) -> list[Manifest]:
        """From every namespace, or failing that from this one."""

    def names(self, resource: Resource, namespace: str = "") -> list[str]: ...

    def aside(self) -> "Objects":
        """For a read whose refusal is not worth telling."""
