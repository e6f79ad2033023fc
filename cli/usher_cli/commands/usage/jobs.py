"""Reads what each job has used, from the jobs' metadata and from their Workloads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from usher_cli.console.output import counted
from usher_cli.inspection.targets import is_served
from usher_cli.inspection.workloads import list_workloads
from usher_core.client.cluster import Cluster
from usher_core.kinds import queued_kinds
from usher_core.model import names
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.kind import is_pod_kind, jobs_among
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import ALL, USHERS_WORKLOADS
from usher_core.model.view import Metadata
from usher_core.model.workload import Workload
from usher_core.rules.records.usage import Used, used_by_job
from usher_core.sweep.scope import MARKED_JOBS

# A job that has left its queue has no marks, and keeps its record.
_SELECTORS = (MARKED_JOBS, ALL.has(names.USAGE_KEY).lacks(names.STATE_LABEL))
_ALWAYS_LEFT_OUT = (
    "Jobs that have been deleted are left out, and so are sessions in client mode, which have no job. "
    "The metric usher_usage_seconds_total has both."
)


@dataclass(frozen=True)
class JobUsage:
    kind: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    used: Used


@dataclass(frozen=True)
class Found:
    jobs: Sequence[JobUsage]
    notes: Sequence[str]
    """What the figures leave out, or count beyond what was asked."""


def read(cluster: Cluster, namespace: str, since: datetime | None, now: datetime) -> Found:
    refused: dict[str, Forbidden] = {}
    # The Workloads are read first. One that goes meanwhile is then in its job's record.
    workloads = _workloads(cluster, namespace, refused)
    jobs = {metadata.uid: (kind, metadata) for kind, metadata in _jobs(cluster, namespace, refused)}
    if WORKLOADS.qualified_name in refused and len(refused) > 1 and not jobs:
        raise refused[WORKLOADS.qualified_name]
    own, blocks = {}, defaultdict(list)
    for each in workloads:
        if each.guarantee_name:
            blocks[each.job_uid].append(each)
        elif owner := each.owner:
            own[owner.uid] = each
            unlisted = Metadata(namespace=each.metadata.namespace, name=owner.name, uid=owner.uid)
            jobs.setdefault(owner.uid, (owner.kind, unlisted))
    every = (
        JobUsage(kind, job.namespace, job.name, job.labels, used_by_job(job, own.get(uid), blocks[uid], now))
        for uid, (kind, job) in jobs.items()
    )
    chosen = [job for job in every if job.used.last and (since is None or job.used.last > since)]
    notes = [_ALWAYS_LEFT_OUT]
    if earlier := sum(bool(since and job.used.first and job.used.first < since) for job in chosen):
        notes.append(
            f"Jobs are counted whole, also the {counted(earlier, 'job')} that began before that time."
        )
    if refused:
        notes.append(f"Some usage or labels may be missing, because you may not list {', '.join(refused)}.")
    return Found(chosen, notes)


def _workloads(cluster: Cluster, namespace: str, refused: dict[str, Forbidden]) -> list[Workload]:
    try:
        return list_workloads(cluster, namespace, USHERS_WORKLOADS)
    except Forbidden as refusal:
        refused[WORKLOADS.qualified_name] = refusal
        return []


def _jobs(cluster: Cluster, namespace: str, refused: dict[str, Forbidden]) -> Iterator[tuple[str, Metadata]]:
    for kind in queued_kinds():
        try:
            for selector in [jobs_among(kind, ALL)] if is_pod_kind(kind) else _SELECTORS:
                found = cluster.search(kind.resource, namespace, selector)
                yield from ((kind.resource.kind, Metadata.model_validate(job["metadata"])) for job in found)
        except NotFound:
            continue
        except Forbidden as refusal:
            if is_served(cluster, kind.resource):
                refused[kind.resource.qualified_name] = refusal
