"""Yields a sweep's visits in a fixed order, so that a later request can go on from a position in it.

Events get lost, and a source sends none for what changed while it was down. Each list repairs a part of that:

1. One page of each kind's finished jobs finds a lost edit of such a job.
2. The other jobs find whatever a job lacks, and the slots whose executor has gone.
3. The executors that have not ended find whatever an executor lacks.
4. The Workloads find quota whose job is gone or wrongly marked `Finished`, and blocks with an old grade.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from usher_core.client.cluster import Cluster
from usher_core.engine import screening
from usher_core.engine.census import ExecutorState, Stall, stall_of
from usher_core.engine.owners import executor_from_pod, jobs_of, owner_of
from usher_core.model import errors, names
from usher_core.model.kind import Kind, jobs_among
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.resources import WORKLOADS, Ref, Resource
from usher_core.model.selector import USHERS_WORKLOADS
from usher_core.model.settings import Settings
from usher_core.model.slim import slim_pod
from usher_core.model.view import Object
from usher_core.model.workload import owner_key, workload_names
from usher_core.rules.records.block import Group
from usher_core.rules.snapshot import AnySnapshot, GroupSnapshot, Snapshot
from usher_core.rules.steps import Reader
from usher_core.sweep.index import ClusterDefaults, ExecutorIndex, GroupIndex, JobIndex
from usher_core.sweep.lease import FinishedJobs, Position
from usher_core.sweep.paging import JobLists, Query, key_of, live_executors
from usher_core.sweep.scope import FINISHED_JOBS, MARKED_JOBS, MARKED_LIVE_JOBS, Scope

MAX_RELABELLED = 500
"""The most Workloads that one sweep labels as finished because an earlier release did not."""
MAX_OWNERS = 100_000
"""The most owners of one kind that are kept in memory. The Workloads of any others are read live."""

_UNKNOWN_OWNER = "Its owner's kind is not installed, so it keeps its quota. Restore that kind's description."

log = logging.getLogger("usher")


@dataclass(frozen=True)
class Visit:
    """A job or an executor for the sweep to check, or the end of a page."""

    position: Position
    snapshot: AnySnapshot | None = None
    """The job or executor. A visit with none marks a page's end, where the sweep can also be handed on."""
    index: Reader | None = None
    """Answers the snapshot's reads from lists."""
    listed: Manifest | None = None
    """The job as its list showed it, if it is worth screening."""
    executor: tuple[ExecutorState, str] | None = None
    """The state and ClusterQueue of an executor. Of a group's waiting ones, only the first has a snapshot."""


class _Owners:
    """The live jobs of one kind. They are listed when the first is asked for."""

    def __init__(self, lists: JobLists, query: Query) -> None:
        self._lists, self._query = lists, query

    def marked_finished(self, workload_name: str, owner: Ref) -> bool | None:
        """Return whether the Workload's owner is marked `Finished`, or None if that owner is not listed."""
        uid, finished = self._listed.get(f"{owner.namespace}/{owner.name}", ("", None))
        # A Workload's name has a hash of its owner's UID, so a new job does not claim its predecessor's.
        return finished if workload_name in workload_names(owner, uid) else None

    @cached_property
    def _listed(self) -> dict[str, tuple[str, bool]]:
        pages = self._lists.pages(self._query, "", metadata_only=True)
        return {
            key_of(owner): (owner["metadata"]["uid"], screening.is_marked_finished(owner))
            for owner in islice((item for page in pages for item in page.items), MAX_OWNERS)
            if "deletionTimestamp" not in owner["metadata"]
        }


class Listing:
    """Yields the jobs in scope, then their executors, and then the owners of unclaimed Workloads."""

    def __init__(
        self,
        cluster: Cluster,
        kinds: Sequence[Kind],
        settings: Settings,
        scope: Scope,
        annotations: Mapping[str, str],
    ) -> None:
        self._cluster, self._kinds, self._settings, self._scope = cluster, kinds, settings, scope
        self._namespaces = [scope.namespace] if scope.namespace else [*settings.namespaces] or [""]
        self._defaults = ClusterDefaults(cluster, self._namespaces)
        self._lists = dict(sorted(self._named_lists(), key=lambda named: named[0]))
        self._jobs = JobLists(cluster)
        self._relabelled = 0
        self.finished = FinishedJobs(annotations, self._lists)
        self.unlisted = self._jobs.unlisted
        self.stalls: list[Stall] = []
        """The stalls of the Workloads that an index has listed, until the sweep takes them for its census."""

    def visits(self, after: Position) -> Iterator[Visit]:
        for name, visits in self._lists.items():
            if name >= after.listing:
                yield from visits(after if name == after.listing else Position(listing=name))

    def _note(self, workload: Manifest) -> None:
        self.stalls += filter(None, [stall_of(workload)])

    def _named_lists(self) -> Iterator[tuple[str, Callable[[Position], Iterator[Visit]]]]:
        """Yield each list with its name, which sets its order and is stored in bookmarks."""
        for namespace in self._namespaces:
            for number, selector in enumerate(self._scope.selectors):
                jobs = self._finished_jobs if selector == FINISHED_JOBS else self._live_jobs
                for kind in self._kinds:
                    # A class's event lists live, to find a job that began to wait just before the class came.
                    cached = self._scope.is_everything
                    query = Query(kind.resource, namespace, jobs_among(kind, selector), cached=cached)
                    yield f"{number} {kind.resource.qualified_name} {namespace}/", partial(jobs, kind, query)
            if self._scope.is_everything:
                yield f"executors {namespace}/", partial(self._executors, namespace)
                yield f"unclaimed {namespace}/", partial(self._unclaimed, namespace)

    def _finished_jobs(self, kind: Kind, query: Query, after: Position) -> Iterator[Visit]:
        token = after.token if after.key else self.finished.token(after.listing)
        try:
            page = next(query.pages(self._cluster, token))
        except errors.ClusterError as fault:
            if token:
                # The stored token may be at fault, which must not keep the live jobs from being swept.
                log.warning("Cannot go on with the finished %s: %s", query.resource.qualified_name, fault)
                self.finished.note_failure(after.listing)
            else:
                self._jobs.note_fault(query.resource, fault)
            return
        index = JobIndex(self._cluster, self._defaults, kind, page.items, self._note)
        for job in page.items:
            if key_of(job) > after.key:
                yield self._job(kind, job, index, after.at(key_of(job), token))
        self.finished.advance(after.listing, token, page)

    def _live_jobs(self, kind: Kind, query: Query, after: Position) -> Iterator[Visit]:
        # A job's departed executors are visited right after it, under the key `<job's key> <pod's name>`.
        job_key = after.key.partition(" ")[0]
        for page in self._jobs.pages(query, after.token):
            jobs = [job for job in page.items if key_of(job) >= job_key]
            index = JobIndex(self._cluster, self._defaults, kind, jobs, self._note)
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
        for page in live_executors(namespace).pages(self._cluster, after.token):
            slim = [slim_pod(pod, ()) for pod in page.items if key_of(pod) > after.key]
            pods = [Pod.model_validate(pod) for pod in slim]
            index = ExecutorIndex(self._cluster, self._defaults, slim, self._owner_labels(pods))
            unvisited = {Group.of(pod) for pod in pods if pod.gated}
            groups = GroupIndex(self._cluster, self._defaults, unvisited, self._note)
            for manifest, pod in zip(slim, pods, strict=True):
                position = after.at(key_of(manifest), page.token)
                state = ExecutorState.WAITING if pod.gated else ExecutorState.RUNNING
                counted = (state, index.cluster_queue_of(pod)) if pod.live else None
                if not (pod.gated and pod.live):
                    yield Visit(position, executor_from_pod(pod), index.answer, executor=counted)
                elif (group := Group.of(pod)) in unvisited:
                    unvisited.remove(group)
                    yield Visit(position, GroupSnapshot(group), groups.answer, executor=counted)
                else:
                    yield Visit(position, executor=counted)
            if page.next_token and not pods:
                yield Visit(after.at(after.key, page.next_token))

    def _owner_labels(self, executors: Sequence[Pod]) -> set[tuple[str, str]]:
        """Return the namespace and owner label of the executors' Workloads: their jobs' and their blocks."""
        owners = {job.ref for pod in executors for job in jobs_of(pod, self._kinds, self._settings)}
        # In format version 2, an extra owned its Workload.
        owners |= {pod.ref for pod in executors if names.UNGATED_FOR_LABEL not in pod.labels}
        groups = {(group.namespace, group.key) for group in map(Group.of, executors)}
        return groups | {(owner.namespace, owner_key(owner)) for owner in owners}

    def _unclaimed(self, namespace: str, after: Position) -> Iterator[Visit]:
        """Yield each group that has blocks, and the owner of each other Workload that no visit covered."""
        # Beside many finished jobs, a deleted job's finished Workload is left to the garbage collector.
        with_finished = self.finished.are_few
        self._relabelled = max(self._relabelled, after.relabelled)
        marked = MARKED_JOBS if with_finished else MARKED_LIVE_JOBS
        jobs = {
            kind.resource: _Owners(self._jobs, Query(kind.resource, namespace, jobs_among(kind, marked)))
            for kind in self._kinds
        }

        def position(key: str, token: str) -> Position:
            return Position(listing=after.listing, key=key, token=token, relabelled=self._relabelled)

        selector = USHERS_WORKLOADS if with_finished else USHERS_WORKLOADS.lacks(names.FINISHED_LABEL)
        workloads, key = Query(WORKLOADS, namespace, selector), after.key
        for page in workloads.pages(self._cluster, after.token, metadata_only=True):
            unvisited = {Group.of(Object.model_validate(each)) for each in page.items if _is_block(each)}
            groups = GroupIndex(self._cluster, self._defaults, unvisited, self._note)
            for workload in page.items:
                if key_of(workload) <= key:
                    continue
                # A visit that is handed on in the middle of a group's executors begins that group again.
                before, key = position(key, page.token), key_of(workload)
                if not _is_block(workload):
                    if snapshot := self._owner_to_visit(workload, jobs):
                        yield Visit(position(key, page.token), snapshot)
                elif (group := Group.of(Object.model_validate(workload))) in unvisited:
                    unvisited.remove(group)
                    yield from (Visit(before, executor) for executor in groups.departed_executors(group))
                    yield Visit(position(key, page.token), GroupSnapshot(group), groups.answer)
            if page.next_token:
                yield Visit(position(key, page.next_token))

    def _owner_to_visit(self, workload: Manifest, jobs: Mapping[Resource, _Owners]) -> Snapshot | None:
        """Return the Workload's job, unless an earlier list of the sweep has covered it."""
        metadata = workload["metadata"]
        job = owner_of(workload, self._kinds, self._settings)
        if job is None:
            if metadata.get("ownerReferences") and names.FINALIZER in metadata.get("finalizers", ()):
                log.warning(_UNKNOWN_OWNER, extra={"fields": {"object": f"Workload {key_of(workload)}"}})
            return None
        resource = job.ref.resource
        marked_finished = jobs[resource].marked_finished(metadata["name"], job.ref)
        if (fault := self._jobs.faults.get(resource)) and not isinstance(fault, errors.NotFound):
            self._jobs.unlisted[resource] = fault
            return None
        if screening.was_screened(workload, marked_finished=marked_finished):
            return None
        if screening.may_lack_finished_label(workload):
            self._relabelled += 1
            if self._relabelled > MAX_RELABELLED:
                return None
        return replace(job, named_workloads=(metadata["name"],))


def _is_block(workload: Manifest) -> bool:
    return names.GUARANTEE_LABEL in workload["metadata"]["labels"]
