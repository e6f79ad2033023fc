"""Finds a job's Workload: the one that names the job's UID, whatever else has the expected name."""

from collections.abc import Iterator

from usher_core.model import names
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import ALL, USHERS_WORKLOADS
from usher_core.model.view import Object
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Find


def workload_of(snapshot: Snapshot, job: Job) -> Workload | None:
    return next(filter(job.owns, _at_its_names(snapshot, job)), None)


def foreign_workload(snapshot: Snapshot, job: Job) -> str | None:
    """Return the name of a Workload that another integration made for the job, or that takes its name."""
    for found in _at_its_names(snapshot, job):
        if found.name == job.workload_name or found.job_uid == job.metadata.uid:
            return found.name
    others = (each for each in _search(snapshot, job) if not USHERS_WORKLOADS.selects(each.metadata.labels))
    return next((found.name for found in others), None)


def _at_its_names(snapshot: Snapshot, job: Job) -> Iterator[Workload]:
    for name in job.workload_names:
        unlikely = name != job.workload_name and snapshot.can_skip_old_name_lookup(job)
        if unlikely and all(found.name != name for found in _search(snapshot, job)):
            continue
        if workload := snapshot.workload(name):
            yield workload


def _search(snapshot: Snapshot, job: Job) -> tuple[Object, ...]:
    selector = ALL.equals(names.JOB_UID_LABEL, job.metadata.uid).lacks(names.GUARANTEE_LABEL)
    search = Find(WORKLOADS, Object.model_validate, job.metadata.namespace, selector, cached=True)
    return snapshot.require_all(search)
