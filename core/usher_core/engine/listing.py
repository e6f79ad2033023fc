"""The order in which a sweep meets jobs. From a position it goes on without listing what it has passed."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from usher_core.cluster import Cluster
from usher_core.engine import executors
from usher_core.engine.bookmarks import Position
from usher_core.engine.finished import FinishedJobs
from usher_core.engine.index import ClusterDefaults, ExecutorIndex, JobIndex
from usher_core.engine.owners import Owners
from usher_core.engine.paging import Page, Query, key_of
from usher_core.model import errors, names
from usher_core.model.kind import Kind, jobs_among
from usher_core.model.manifest import Manifest
from usher_core.model.pod import ENDED_PHASES, Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, Resource
from usher_core.model.selector import ALL, USHERS_WORKLOADS
from usher_core.model.settings import Settings
from usher_core.model.slim import slim_pod
from usher_core.model.view import Object
from usher_core.rules import screening
from usher_core.rules.scope import FINISHED_JOBS, MARKED_JOBS, MARKED_LIVE_JOBS, Scope
from usher_core.rules.snapshot import AnySnapshot, Snapshot
from usher_core.rules.steps import Reader

MAX_RELABELLED = 500
"""For each sweep, of the finished Workloads that an earlier release left without their label."""

log = logging.getLogger("usher")

_UNKNOWN_OWNER = "Its owner's kind is not installed, so it keeps its quota. Restore that kind's description."
_NOT_ENDED = ALL.differs("status.phase", ENDED_PHASES[0]).differs("status.phase", ENDED_PHASES[1])


@dataclass(frozen=True)
class Visit:
    position: Position
    snapshot: AnySnapshot | None = None
    """None at the end of a page, so that a sweep can be handed on where it finds nothing to visit."""
    index: Reader | None = None
    """Answers its reads from lists."""
    listed: Manifest | None = None
    """The job as its list showed it, if that may show that it is settled."""


class Listing:
    """The jobs in scope, their executors, and then the owners of the Workloads that no job claims."""

    def __init__(
        self,
        cluster: Cluster,
        kinds: Sequence[Kind],
        settings: Settings,
        scope: Scope,
        lease: Mapping[str, str],
    ) -> None:
        self._cluster, self._kinds, self._settings, self._scope = cluster, kinds, settings, scope
        self._namespaces = [scope.namespace] if scope.namespace else [*settings.namespaces] or [""]
        self._defaults = ClusterDefaults(cluster, self._namespaces)
        self._lists = dict(sorted(self._named_lists(), key=lambda named: named[0]))
        self._faults: dict[Resource, errors.ClusterError] = {}
        self._relabelled = 0
        self.finished = FinishedJobs(lease, self._lists)
        self.unlisted: dict[Resource, errors.ClusterError] = {}
        """The kinds that should have been listed so far, and could not be."""

    def visits(self, after: Position) -> Iterator[Visit]:
        self._relabelled = after.relabelled
        for name, visits in self._lists.items():
            if name >= after.listing:
                yield from visits(after if name == after.listing else Position(listing=name))

    def _named_lists(self) -> Iterator[tuple[str, Callable[[Position], Iterator[Visit]]]]:
        for namespace in self._namespaces:
            for number, selector in enumerate(self._scope.selectors):
                jobs = self._finished_jobs if selector == FINISHED_JOBS else self._live_jobs
                for kind in self._kinds:
                    # A fan-out must find the job that was marked as waiting a moment before its class came.
                    cached = self._scope.is_everything
                    query = Query(kind.resource, namespace, jobs_among(kind, selector), cached=cached)
                    yield f"{number} {kind.resource.qualified_name} {namespace}/", partial(jobs, kind, query)
            if self._scope.is_everything:
                yield f"executors {namespace}/", partial(self._executors, namespace)
                yield f"unclaimed {namespace}/", partial(self._unclaimed, namespace)

    def _job_pages(self, query: Query, token: str, *, metadata_only: bool = False) -> Iterator[Page]:
        try:
            if query.resource not in self._faults:
                yield from query.pages(self._cluster, token, metadata_only=metadata_only)
        except errors.ClusterError as fault:
            self._note_fault(query.resource, fault)

    def _note_fault(self, resource: Resource, fault: errors.ClusterError) -> None:
        self._faults[resource] = fault
        # Each kind's RBAC comes with its own component, so a 403 may only mean that it is not enabled.
        if not isinstance(fault, errors.NotFound | errors.Forbidden):
            self.unlisted[resource] = fault

    def _finished_jobs(self, kind: Kind, query: Query, after: Position) -> Iterator[Visit]:
        token = after.token if after.key else self.finished.token(after.listing)
        try:
            page = next(query.pages(self._cluster, token))
        except errors.ClusterError as fault:
            if token:
                # The fault may be the token's, which must not keep the live jobs from their turn.
                log.warning("Cannot go on with the finished %s: %s", query.resource.qualified_name, fault)
                self.finished.note_failure(after.listing)
            else:
                self._note_fault(query.resource, fault)
            return
        index = JobIndex(self._cluster, self._defaults, kind, page.items)
        for job in page.items:
            if key_of(job) > after.key:
                yield self._job(kind, job, index, after.at(key_of(job), token))
        self.finished.advance(after.listing, token, page)

    def _live_jobs(self, kind: Kind, query: Query, after: Position) -> Iterator[Visit]:
        # The executors that have left a job's places follow it, under its key and their own names.
        job_key = after.key.partition(" ")[0]
        for page in self._job_pages(query, after.token):
            jobs = [job for job in page.items if key_of(job) >= job_key]
            index = JobIndex(self._cluster, self._defaults, kind, jobs)
            for job in jobs:
                if (key := key_of(job)) > after.key:
                    yield self._job(kind, job, index, after.at(key, page.token))
                for executor in index.departed_executors(job) if self._scope.is_everything else ():
                    if f"{key} {executor.ref.name}" > after.key:
                        yield Visit(after.at(f"{key} {executor.ref.name}", page.token), executor)
            if page.next_token and not jobs:
                yield Visit(after.at(after.key, page.next_token))

    def _job(self, kind: Kind, job: Manifest, index: JobIndex, position: Position) -> Visit:
        ref = Ref(kind.resource, job["metadata"]["namespace"], job["metadata"]["name"])
        listed = job if self._scope.is_worth_screening(job) else None
        return Visit(position, Snapshot(kind, ref, self._settings), index.answer, listed)

    def _executors(self, namespace: str, after: Position) -> Iterator[Visit]:
        for page in _live_executors(namespace).pages(self._cluster, after.token):
            slim = [slim_pod(pod, ()) for pod in page.items if key_of(pod) > after.key]
            pods = [Pod.model_validate(pod) for pod in slim]
            jobs = {job.ref for pod in pods for job in screening.jobs_of(pod, self._kinds, self._settings)}
            index = ExecutorIndex(self._cluster, self._defaults, slim, jobs | {pod.ref for pod in pods})
            for manifest, pod in zip(slim, pods, strict=True):
                yield Visit(after.at(key_of(manifest), page.token), executors.of_pod(pod), index.answer)
            if page.next_token and not pods:
                yield Visit(after.at(after.key, page.next_token))

    def _unclaimed(self, namespace: str, after: Position) -> Iterator[Visit]:
        # Among many, the finished Workload of a deleted job is left to the garbage collector.
        few = self.finished.are_few
        workloads = USHERS_WORKLOADS if few else USHERS_WORKLOADS.lacks(names.FINISHED_LABEL)
        owners = {"executors": self._owners(_live_executors(namespace), after, "executors")}
        for kind in self._kinds:
            query = Query(
                kind.resource, namespace, jobs_among(kind, MARKED_JOBS if few else MARKED_LIVE_JOBS)
            )
            owners[kind.resource.qualified_name] = self._owners(query, after, kind.resource.qualified_name)

        def position(key: str, token: str) -> Position:
            tokens = {name: each.token for name, each in owners.items() if each.token}
            return after.at(key, token).model_copy(
                update={"owner_tokens": tokens, "relabelled": self._relabelled}
            )

        key = after.key
        for page in Query(WORKLOADS, namespace, workloads).pages(
            self._cluster, after.token, metadata_only=True
        ):
            for workload in page.items:
                if key_of(workload) > key:
                    key = key_of(workload)
                    if snapshot := self._unless_claimed(workload, owners):
                        yield Visit(position(key, page.token), snapshot)
            if page.next_token:
                yield Visit(position(key, page.next_token))

    def _owners(self, query: Query, after: Position, name: str) -> Owners:
        token = after.owner_tokens.get(name, "")
        return Owners(query.resource, self._job_pages(query, token, metadata_only=True), token)

    def _unless_claimed(self, workload: Manifest, owners: dict[str, Owners]) -> AnySnapshot | None:
        key, metadata = key_of(workload), workload["metadata"]
        if names.GUARANTEE_LABEL in metadata["labels"]:
            executor = executors.of_extra(Object.model_validate(workload))
            return executor if owners["executors"].marked_finished(key, executor.ref) is None else None
        job = screening.owner_of(workload, self._kinds, self._settings)
        if job is None:
            if metadata.get("ownerReferences") and names.FINALIZER in metadata.get("finalizers", ()):
                log.warning(_UNKNOWN_OWNER, extra={"fields": {"object": f"Workload {key}"}})
            return None
        resource = job.ref.resource
        marked_finished = owners[resource.qualified_name].marked_finished(key, job.ref)
        if (fault := self._faults.get(resource)) and not isinstance(fault, errors.NotFound):
            self.unlisted[resource] = fault
            return None
        if screening.was_screened(workload, marked_finished=marked_finished):
            return None
        self._relabelled += screening.may_lack_finished_label(workload)
        if self._relabelled > MAX_RELABELLED and screening.may_lack_finished_label(workload):
            return None
        return replace(job, named_workloads=(metadata["name"],))


def _live_executors(namespace: str) -> Query:
    """Without those that have ended, which Spark may leave for good. To the rules they are as gone."""
    return Query(PODS, namespace, ALL.has(names.GUARANTEE_LABEL), _NOT_ENDED)
