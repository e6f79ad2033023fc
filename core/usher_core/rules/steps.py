"""What a decision can ask for. Each is a plain value; the reconciler carries it out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Any, Generic, TypeAlias, TypeVar

from usher_core.model.manifest import Manifest
from usher_core.model.names import Action
from usher_core.model.notice import Report
from usher_core.model.resources import Ref, Resource
from usher_core.model.selector import ALL, Selector

T = TypeVar("T")


@dataclass(frozen=True)
class Get(Generic[T]):
    ref: Ref
    parse: Callable[[Manifest], T] = field(compare=False)
    after: str = ""
    """Tells apart a second read of one object, made to be sure that it is newer than something else."""

    @property
    def resource(self) -> Resource:
        return self.ref.resource


@dataclass(frozen=True)
class Find(Generic[T]):
    resource: Resource
    parse: Callable[[Manifest], T] = field(compare=False)
    namespace: str = ""
    selector: Selector = ALL
    cached: bool = False
    """Metadata only, and possibly a moment old."""
    labels: tuple[str, ...] = ()
    """Of pods, the labels to keep however many others there are. The first names their job."""
    fields: Selector = ALL
    """Only narrows the request. An API server that cannot select by these fields returns more."""
    shared_from: int | None = None
    """If set, an answer with at least that many objects may serve a whole burst of executors."""


Read: TypeAlias = Get[Any] | Find[Any]


class Absent(Enum):
    MISSING = "missing"
    FORBIDDEN = "forbidden"


Answer: TypeAlias = Manifest | Iterable[Manifest] | Absent
Reader: TypeAlias = Callable[[Read], Answer | None]
"""Answers a read, or gives None if it cannot."""
Clock: TypeAlias = Callable[[], datetime]


@dataclass(frozen=True)
class Create:
    ref: Ref
    manifest: Manifest


@dataclass(frozen=True)
class Patch:
    ref: Ref
    version: str
    patch: Manifest
    subresource: str = ""


@dataclass(frozen=True)
class Delete:
    ref: Ref
    version: str
    grace_seconds: int | None = None


@dataclass(frozen=True)
class Announce:
    """Creates an Event. Its name follows from its cause, so a second one for the same cause is a no-op."""

    event: Manifest

    @property
    def name(self) -> str:
        return str(self.event["metadata"]["name"])


@dataclass(frozen=True)
class Awaited:
    """A few of the pods that a job waits for. While one of them keeps it waiting, no list is needed."""

    basis: str
    """The state of the job and its Workload in which that holds."""
    pod_names: tuple[str, ...]


@dataclass(frozen=True)
class Need:
    read: Read


@dataclass(frozen=True)
class Write:
    action: Action
    change: Create | Patch | Delete | Announce
    then: Announce | None = None
    """Tells of the change once it is made. Losing it loses nothing else."""
    refusable: bool = False
    """The decision can go on if the API server rejects the content."""
    report: Report | None = None
    admitted_at: datetime | None = None
    """Of the first start under an admission, when Kueue granted that."""
    also: tuple[Delete, ...] = ()
    """Further pods to delete on the same read. One that has changed since is left for the next."""
    awaited: Awaited | None = None


@dataclass(frozen=True)
class Done:
    look_again: bool = False
    """Something is expected to change shortly, and no event will tell."""
    detail: str = ""
    report: Report | None = None
    awaited: Awaited | None = None


Step: TypeAlias = Need | Write | Done
