"""The last part of a sweep: the Workloads that the visit of no job or executor has covered."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from usher_core.client.cluster import Cluster
from usher_core.engine import screening
from usher_core.engine.owners import executor_of, owner_of
from usher_core.model import errors, names
from usher_core.model.kind import Kind, jobs_among
from usher_core.model.manifest import Manifest
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import USHERS_WORKLOADS
from usher_core.model.settings import Settings
from usher_core.model.view import Object
from usher_core.rules.snapshot import AnySnapshot
from usher_core.sweep.owners import Owners
from usher_core.sweep.paging import JobLists, Query, key_of, live_executors
from usher_core.sweep.scope import MARKED_JOBS, MARKED_LIVE_JOBS
from usher_core.sweep.visit import Position, Visit

MAX_RELABELLED = 500
"""For each sweep, of the finished Workloads that an earlier release left without their label."""

log = logging.getLogger("usher")

_UNKNOWN_OWNER = "Its owner's kind is not installed, so it keeps its quota. Restore that kind's description."
_EXECUTORS = "executors"


@dataclass
class UnclaimedWorkloads:
    cluster: Cluster
    lists: JobLists
    kinds: Sequence[Kind]
    settings: Settings
    relabelled: int = 0

    def visits(self, namespace: str, after: Position, *, with_finished: bool) -> Iterator[Visit]:
        self.relabelled = max(self.relabelled, after.relabelled)
        owners = self._owners(namespace, after, with_finished)

        def position(key: str, token: str) -> Position:
            tokens = {name: each.token for name, each in owners.items() if each.token}
            return Position(
                listing=after.listing, key=key, token=token, owner_tokens=tokens, relabelled=self.relabelled
            )

        selector = USHERS_WORKLOADS if with_finished else USHERS_WORKLOADS.lacks(names.FINISHED_LABEL)
        workloads, key = Query(WORKLOADS, namespace, selector), after.key
        for page in workloads.pages(self.cluster, after.token, metadata_only=True):
            for workload in page.items:
                if key_of(workload) > key:
                    key = key_of(workload)
                    if snapshot := self._unless_claimed(workload, owners):
                        yield Visit(position(key, page.token), snapshot)
            if page.next_token:
                yield Visit(position(key, page.next_token))

    def _owners(self, namespace: str, after: Position, with_finished: bool) -> dict[str, Owners]:
        """Each list is made only if a Workload has such an owner."""
        marked = MARKED_JOBS if with_finished else MARKED_LIVE_JOBS
        queries = {_EXECUTORS: live_executors(namespace)}
        for kind in self.kinds:
            queries[kind.resource.qualified_name] = Query(kind.resource, namespace, jobs_among(kind, marked))
        owners = {}
        for name, query in queries.items():
            token = after.owner_tokens.get(name, "")
            owners[name] = Owners(query.resource, self.lists.pages(query, token, metadata_only=True), token)
        return owners

    def _unless_claimed(self, workload: Manifest, owners: dict[str, Owners]) -> AnySnapshot | None:
        key, metadata = key_of(workload), workload["metadata"]
        if names.GUARANTEE_LABEL in metadata["labels"]:
            executor = executor_of(Object.model_validate(workload))
            return executor if owners[_EXECUTORS].marked_finished(key, executor.ref) is None else None
        job = owner_of(workload, self.kinds, self.settings)
        if job is None:
            if metadata.get("ownerReferences") and names.FINALIZER in metadata.get("finalizers", ()):
                log.warning(_UNKNOWN_OWNER, extra={"fields": {"object": f"Workload {key}"}})
            return None
        resource = job.ref.resource
        marked_finished = owners[resource.qualified_name].marked_finished(key, job.ref)
        if (fault := self.lists.faults.get(resource)) and not isinstance(fault, errors.NotFound):
            self.lists.unlisted[resource] = fault
            return None
        if screening.was_screened(workload, marked_finished=marked_finished):
            return None
        if screening.may_lack_finished_label(workload):
            self.relabelled += 1
            if self.relabelled > MAX_RELABELLED:
                return None
        return replace(job, named_workloads=(metadata["name"],))
