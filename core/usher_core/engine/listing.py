"""The order in which a sweep meets jobs. From a position it goes on without listing what it has passed."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from usher_core.cluster import Cluster
from usher_core.engine.bookmarks import Position
from usher_core.engine.index import Index, Owned
from usher_core.model import errors
from usher_core.model.kind import Kind, jobs_among
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, Ref, Resource, is_object_name
from usher_core.model.selector import Selector
from usher_core.model.settings import Settings
from usher_core.rules import screening
from usher_core.rules.scope import UNLABELLED_JOBS, Scope
from usher_core.rules.snapshot import AnySnapshot, ExecutorSnapshot, Snapshot

log = logging.getLogger("usher")

_UNKNOWN_OWNER = "Its owner's kind is not installed, so it keeps its quota. Restore that kind's description."
# These sort after the name of every list of jobs.
_EXECUTORS, _UNCLAIMED = "executors", "unclaimed"


@dataclass(frozen=True)
class Visit:
    position: Position
    snapshot: AnySnapshot
    listed: Manifest | None = None
    """The job as its list showed it, if that may show that it is settled."""


@dataclass(frozen=True)
class _List:
    name: str
    kind: Kind
    namespace: str
    selector: Selector


@dataclass
class Listing:
    """The jobs in scope, their executors, and then the owners of the Workloads that no job claimed."""

    cluster: Cluster
    index: Index
    kinds: Sequence[Kind]
    settings: Settings
    scope: Scope
    unlisted: dict[Resource, errors.ClusterError] = field(default_factory=dict)
    """The kinds that should have been listed so far, and could not be."""
    _faults: dict[Resource, errors.ClusterError] = field(default_factory=dict)
    _marked_finished: dict[str, bool] = field(default_factory=dict)
    """For each job that has been listed, by its UID."""

    def visits(self, after: Position) -> Iterator[Visit]:
        for listing in self._listings():
            if listing.name >= after.listing:
                with self._noting_faults(listing.kind.resource):
                    yield from self._jobs(listing, after if listing.name == after.listing else Position())
        if self.scope.is_everything:
            yield from self._executors(after)
            yield from self._unclaimed(after)

    def _listings(self) -> Iterator[_List]:
        for number, selector in enumerate(self.scope.selectors):
            for kind in sorted(self.kinds, key=lambda kind: kind.resource.qualified_name):
                for namespace in self.index.namespaces:
                    name = f"{number} {kind.resource.qualified_name} {namespace}/"
                    if kind.resource not in self._faults:
                        yield _List(name, kind, namespace, selector)

    @contextmanager
    def _noting_faults(self, resource: Resource) -> Iterator[None]:
        try:
            yield
        except errors.ClusterError as fault:
            self._faults[resource] = fault
            # Each kind's RBAC comes with its own component, so a 403 may only mean that it is not enabled.
            if not isinstance(fault, errors.NotFound | errors.Forbidden):
                self.unlisted[resource] = fault

    def _jobs(self, listing: _List, after: Position) -> Iterator[Visit]:
        for token, job in self._listed(listing, after.token):
            metadata = job["metadata"]
            ref = Ref(listing.kind.resource, metadata["namespace"], metadata["name"])
            self._note(job)
            if (key := f"{ref.namespace}/{ref.name}") > after.key:
                position = Position(listing=listing.name, key=key, token=token)
                snapshot = Snapshot(listing.kind, ref, self.settings)
                yield Visit(position, snapshot, job if self.scope.is_worth_screening(job) else None)

    def _listed(
        self, listing: _List, token: str, *, metadata_only: bool = False
    ) -> Iterator[tuple[str, Manifest]]:
        """Each job, with the token of its page."""
        cached = listing.selector == UNLABELLED_JOBS
        arguments = (listing.kind.resource, listing.namespace, jobs_among(listing.kind, listing.selector))
        pages = partial(self.cluster.pages, *arguments, cached=cached, metadata_only=metadata_only)
        try:
            rest = pages(token=token)
            first = next(rest)
        except errors.Expired:
            # A token lasts some minutes.
            token, rest = "", pages()
            first = next(rest)
        for page in chain([first], rest):
            yield from ((token, job) for job in page.pop("items") or ())
            token = page["metadata"].get("continue") or ""

    def _note(self, job: Manifest) -> None:
        if self.scope.is_everything and "deletionTimestamp" not in job["metadata"]:
            self._marked_finished[job["metadata"]["uid"]] = screening.is_marked_finished(job)

    def _executors(self, after: Position) -> Iterator[Visit]:
        for key, executor in self.index.executors() if after.listing <= _EXECUTORS else ():
            if after.listing != _EXECUTORS or key > after.key:
                namespace, _, name = key.partition("/")
                snapshot = ExecutorSnapshot(Ref(PODS, namespace, name), executor.guarantee, executor.extras)
                yield Visit(Position(listing=_EXECUTORS, key=key), snapshot)

    def _unclaimed(self, after: Position) -> Iterator[Visit]:
        for listing in self._listings():
            if listing.name <= after.listing:
                # An earlier request passed these, and a bookmark has no room for their UIDs.
                with self._noting_faults(listing.kind.resource):
                    for _, job in self._listed(listing, "", metadata_only=True):
                        self._note(job)
        kinds = {(kind.resource.api_version, kind.resource.kind): kind for kind in self.kinds}
        for owned in self.index.owned_workloads():
            if after.listing == _UNCLAIMED and owned.key <= after.key:
                continue
            if kind := kinds.get((owned.api_version, owned.kind)):
                yield from self._owner(kind, owned)
            elif not owned.retired:
                log.warning(_UNKNOWN_OWNER, extra={"fields": {"object": f"Workload {owned.key}"}})

    def _owner(self, kind: Kind, owned: Owned) -> Iterator[Visit]:
        namespace, _, name = owned.key.partition("/")
        ref, fault = Ref(kind.resource, namespace, owned.name), self._faults.get(kind.resource)
        if fault and not isinstance(fault, errors.NotFound):
            self.unlisted[kind.resource] = fault
            return
        finished = self._marked_finished.get(owned.uid)
        screened = screening.was_screened(
            name, ref, owned.uid, retired=owned.retired, marked_finished=finished
        )
        if is_object_name(ref.name) and not screened:
            snapshot = Snapshot(kind, ref, self.settings, named_workloads=(name,))
            yield Visit(Position(listing=_UNCLAIMED, key=owned.key), snapshot)
