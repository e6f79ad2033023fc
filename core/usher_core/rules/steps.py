"""The steps that a decision can return: a read, a write or `Done`. The reconciler carries them out."""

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
from usher_core.model.workload import Workload
from usher_core.rules.records.usage import Used

T = TypeVar("T")


@dataclass(frozen=True)
class Get(Generic[T]):
    ref: Ref
    parse: Callable[[Manifest], T] = field(compare=False)
    after: str = ""
    """A tag that forces a second read of the object, so that it is newer than some other read."""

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
    """Whether to list only metadata, from the API server's cache, which may be a moment old."""
    labels: tuple[str, ...] = ()
    """The labels to keep on each listed pod, however many others it has. The first names its job."""
    fields: Selector = ALL
    """A field selector that only narrows the request. An API server without it returns more."""
    shared_from: int | None = None
    """The fewest objects that an answer needs to be cached for a burst of executors. None is never."""
    first_page: bool = False
    """Whether to read only one page, and parse that as a whole. Its pods are not cut down."""


Read: TypeAlias = Get[Any] | Find[Any]


class Absent(Enum):
    MISSING = "missing"
    FORBIDDEN = "forbidden"


Answer: TypeAlias = Manifest | Iterable[Manifest] | Absent
Reader: TypeAlias = Callable[[Read], Answer | None]
"""A function that answers a read, or returns None if it cannot."""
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
    """A digest of the state of the job and its Workload. The names count only while it is unchanged."""
    pod_names: tuple[str, ...]


@dataclass(frozen=True)
class Need:
    read: Read


@dataclass(frozen=True)
class Write:
    action: Action
    change: Create | Patch | Delete | Announce
    then: Announce | None = None
    """An Event to create once the change is made. A failure to create it is ignored."""
    refusable: bool = False
    """Whether the decision can go on if the API server rejects the content."""
    is_optional: bool = False
    """Whether it can go on after any other failure too, except a conflict."""
    refused_as: str = ""
    """The key under which the snapshot shows such a refusal, if the action alone is not enough."""
    report: Report | None = None
    admitted_at: datetime | None = None
    """When Kueue admitted the job. It is set only on the first start under that admission."""
    also: tuple[Patch | Delete, ...] = ()
    """Further changes of the same kind. One whose object has changed since it was read is left for later."""
    awaited: Awaited | None = None
    uncharges: Workload | None = field(default=None, compare=False)
    """The Workload that has less quota after this write, or none."""
    is_last: bool = False
    """Whether that Workload may be gone after this write, so that its usage has to be counted first."""
    used: Used | None = None
    """The usage that this write makes final, for the metrics."""
    preempted: tuple[str, int] | None = None
    """The ClusterQueue and the number of the extras whose preemption this write records."""


@dataclass(frozen=True)
class Done:
    look_again: bool = False
    """Whether to reconcile again shortly, because a change is expected that will cause no event."""
    detail: str = ""
    report: Report | None = None
    awaited: Awaited | None = None
    needs_group: bool = False
    """Whether what is left to do takes a view of all the job's waiting executors and blocks."""
    open_blocks: tuple[str, ...] = ()
    """The blocks in which the job's next executors may find a slot, or for which they would wait."""


Step: TypeAlias = Need | Write | Done
