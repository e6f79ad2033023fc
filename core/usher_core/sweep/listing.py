"""The order in which a sweep meets jobs. From a position it goes on without listing what it has passed."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from usher_core.client.cluster import Cluster
from usher_core.engine.owners import executor_for, jobs_of
from usher_core.model import errors
from usher_core.model.kind import Kind, jobs_among
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.resources import Ref
from usher_core.model.settings import Settings
from usher_core.model.slim import slim_pod
from usher_core.rules.snapshot import Snapshot
from usher_core.sweep.finished import FinishedJobs
from usher_core.sweep.index import ClusterDefaults, ExecutorIndex, JobIndex
from usher_core.sweep.paging import JobLists, Query, key_of, live_executors
from usher_core.sweep.scope import FINISHED_JOBS, Scope
from usher_core.sweep.unclaimed import UnclaimedWorkloads
from usher_core.sweep.visit import Position, Visit

log = logging.getLogger("usher")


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
        self._jobs = JobLists(cluster)
        self._workloads = UnclaimedWorkloads(cluster, self._jobs, kinds, settings)
        self.finished = FinishedJobs(lease, self._lists)
        self.unlisted = self._jobs.unlisted

    def visits(self, after: Position) -> Iterator[Visit]:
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
                self._jobs.note_fault(query.resource, fault)
            return
        index = JobIndex(self._cluster, self._defaults, kind, page.items)
        for job in page.items:
            if key_of(job) > after.key:
                yield self._job(kind, job, index, after.at(key_of(job), token))
        self.finished.advance(after.listing, token, page)

    def _live_jobs(self, kind: Kind, query: Query, after: Position) -> Iterator[Visit]:
        # The executors that have left a job's places follow it, under its key and their own names.
        job_key = after.key.partition(" ")[0]
        for page in self._jobs.pages(query, after.token):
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
        for page in live_executors(namespace).pages(self._cluster, after.token):
            slim = [slim_pod(pod, ()) for pod in page.items if key_of(pod) > after.key]
            pods = [Pod.model_validate(pod) for pod in slim]
            jobs = {job.ref for pod in pods for job in jobs_of(pod, self._kinds, self._settings)}
            index = ExecutorIndex(self._cluster, self._defaults, slim, jobs | {pod.ref for pod in pods})
            for manifest, pod in zip(slim, pods, strict=True):
                yield Visit(after.at(key_of(manifest), page.token), executor_for(pod), index.answer)
            if page.next_token and not pods:
                yield Visit(after.at(after.key, page.next_token))

    def _unclaimed(self, namespace: str, after: Position) -> Iterator[Visit]:
        # Among many, the finished Workload of a deleted job is left to the garbage collector.
        return self._workloads.visits(namespace, after, with_finished=self.finished.are_few)
