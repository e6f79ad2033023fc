"""Finds and removes Usher's Workloads and marks. It is safe to repeat any step, or to stop after it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from usher_cli.commands.uninstall import drivers, elastic_runs
from usher_cli.commands.uninstall.elastic_runs import Run
from usher_cli.installation.detaching import detach_holders
from usher_cli.installation.newer_state import is_newer
from usher_cli.installation.references import refers_to
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.kind import Kind, jobs_among
from usher_core.model.manifest import Manifest, merge_patch, with_value
from usher_core.model.resources import WORKLOADS, Ref, Resource
from usher_core.model.selector import ALL, USHERS_WORKLOADS, Selector
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.block import Block
from usher_core.rules.reporting.marks import without_marks

_TRIES = 5


class Effect(StrEnum):
    """What uninstalling does to a job."""

    RUNS_ON = "runs on, outside quota"
    FINISHED = "is finished"
    FINISHED_ELASTIC = f"is finished. To run it again, first take the gate {names.QUOTA_GATE} out of its spec"
    SUSPENDED = "stays suspended"
    STARTS = "starts now, outside quota"
    NEWER = "keeps its marks, which a later release of Usher wrote"
    GATED = "keeps its Workload, without which Kueue would never ungate its new pods"


@dataclass(frozen=True)
class Inventory:
    """The jobs and Workloads to clean up."""

    jobs: list[Job]
    workloads: list[Ref]
    """The blocks come first. A job's Workload owns them, and would take them along with no pod detached."""
    runs: list[Run]
    """The runs whose executors are gated."""
    unknown_kinds: set[str]
    """The kinds that own a Workload but have no description here. Their jobs are missing from `jobs`."""

    @property
    def namespaces(self) -> set[str]:
        return {ref.namespace for ref in (*self.workloads, *(job.ref for job in self.jobs))}


def find(cluster: Cluster, kinds: Sequence[Kind], namespace: str) -> Inventory:
    # Every job is listed, since one that has lost its labels may still carry annotations.
    listed = (
        Job(kind, job)
        for kind in kinds
        for job in _list(cluster, kind.resource, namespace, jobs_among(kind, ALL))
    )
    workloads = list(_list(cluster, WORKLOADS, namespace, USHERS_WORKLOADS))
    blocks = [each for each in workloads if names.GUARANTEE_LABEL in each["metadata"]["labels"]]
    of_jobs = [each for each in workloads if names.GUARANTEE_LABEL not in each["metadata"]["labels"]]
    owners = [owner for each in of_jobs for owner in each["metadata"].get("ownerReferences", ())]
    own = {workload.job_uid: workload for workload in map(Workload.model_validate, of_jobs)}
    judged = (job.under(own.get(job.metadata.uid)) for job in listed)
    jobs = [job for job in judged if job.queue or _restoring_patch(job)]
    return Inventory(
        jobs,
        [
            Ref(WORKLOADS, each["metadata"]["namespace"], each["metadata"]["name"])
            for each in (*blocks, *of_jobs)
        ],
        [
            elastic_runs.run_of(cluster, job, own.get(job.metadata.uid))
            for job in jobs
            if elastic_runs.is_running(job) and _is_elastic(job)
        ],
        {
            o["kind"]
            for o in owners
            if o.get("controller") and not any(refers_to(o, k.resource) for k in kinds)
        },
    )


def effect_on(job: Job) -> Effect:
    if is_newer(job.manifest):
        return Effect.NEWER
    if job.progress.finished:
        return Effect.FINISHED_ELASTIC if _has_gate(job) and not job.is_pod else Effect.FINISHED
    if job.is_pod:
        return Effect.STARTS if drivers.waits(job) else Effect.RUNS_ON
    if job.progress.suspended:
        return Effect.SUSPENDED
    gated = job.record and _mentions(job.record.placed, {"name": names.TOPOLOGY_GATE})
    return Effect.GATED if gated else Effect.RUNS_ON


def ungate(cluster: Cluster, pod: Ref, runs: Sequence[Run]) -> None:
    def write(latest: Manifest) -> None:
        if latest["spec"].get("schedulingGates"):
            cluster.patch(
                pod, elastic_runs.ungating_patch(latest, runs), latest["metadata"]["resourceVersion"]
            )

    _with_latest(cluster, pod, write)


def restore(cluster: Cluster, job: Job) -> None:
    """Remove Usher's marks from the job. A suspended job gets its spec back, and a waiting driver starts."""

    def write(manifest: Manifest) -> None:
        latest = Job(job.kind, manifest, job.recorded)
        if patch := _restoring_patch(latest):
            if latest.progress.submitting:
                raise Conflict("Its operator is submitting it, and a write now would make that hang.")
            cluster.patch(job.ref, patch, manifest["metadata"]["resourceVersion"])

    _with_latest(cluster, job.ref, write)


def remove_workload(cluster: Cluster, ref: Ref) -> None:
    """Delete the Workload. Its finalizer goes first, so that an interruption cannot leave it terminating."""

    def write(workload: Manifest) -> None:
        if block := Block.of(Workload.model_validate(workload)):
            detach_holders(cluster, block)
        finalizers = workload["metadata"].get("finalizers", [])
        if names.FINALIZER in finalizers:
            patch = {"metadata": {"finalizers": [each for each in finalizers if each != names.FINALIZER]}}
            workload = cluster.patch(ref, patch, workload["metadata"]["resourceVersion"])
        cluster.delete(ref, workload["metadata"]["resourceVersion"])

    _with_latest(cluster, ref, write)


def _is_elastic(job: Job) -> bool:
    """Return whether the job's start record or its spec shows gated executors.

    Both are read, since an edit can take the gate out of the spec, and the record can be removed.
    """
    return bool(job.start and job.start.elastic) or _has_gate(job)


def _has_gate(job: Job) -> bool:
    return _mentions(job.spec, {"name": names.QUOTA_GATE})


def _restoring_patch(job: Job) -> Manifest:
    # Some operators run a job again when its spec changes, so only a suspended job's is restored.
    wanted = job.original if effect_on(job) is Effect.SUSPENDED else job.manifest
    if job.is_pod:
        wanted = drivers.started(wanted, job.workload_name) if drivers.waits(job) else wanted
        wanted = with_value(wanted, ("metadata", "annotations", names.EXECUTOR_SIZES_ANNOTATION), None)
    for section in ("labels", "annotations"):
        wanted = with_value(wanted, ("metadata", section, names.USAGE_KEY), None)
    return merge_patch(job.manifest, without_marks(wanted))


def _with_latest(cluster: Cluster, ref: Ref, write: Callable[[Manifest], None]) -> None:
    for tries_left in reversed(range(_TRIES)):
        try:
            with suppress(NotFound):
                write(cluster.get(ref))
            return
        except Conflict:
            if not tries_left:
                raise


def _list(
    cluster: Cluster, resource: Resource, namespace: str, selector: Selector = ALL
) -> Iterator[Manifest]:
    # An operator, or Kueue, that is not installed has left nothing.
    with suppress(NotFound):
        yield from cluster.list(resource, namespace, selector)


def _mentions(value: object, item: Manifest) -> bool:
    if isinstance(value, dict):
        return value == item or _mentions(list(value.values()), item)
    return isinstance(value, list) and any(_mentions(each, item) for each in value)
