"""Remembers a start that failed for a lasting cause, so that the job is not queued again until edited.

Kueue would only admit it the same way again. The Workload finishes as `FailedToStart`. Kueue may be told to
delete finished Workloads, so the job gets a mark that says the same. Kueue removes the finalizer first, which
tells its deletion from a user's.
"""

from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.manifest import digest, with_value, without_empties
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.text import clean, sentence
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.reporting import marks
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Write


def is_unedited(job: Job, workload: Workload) -> bool:
    return job.is_sized_as(workload) and workload.spec.queue_name == job.queue


def on_workload(job: Job, workload: Workload) -> Notice | None:
    """Return the failure that the Workload records, unless the job was edited or the Workload deleted."""
    ending = workload.if_true(ConditionType.FINISHED)
    if not ending or ending.reason != ConditionReason.FAILED_TO_START or workload.deleting:
        return None
    return _notice(job, workload.name, ending.message) if is_unedited(job, workload) else None


def on_job(job: Job) -> Notice | None:
    """Return the failure that the job's mark records, unless the job was edited."""
    basis, _, cause = job.metadata.annotations.get(names.FAILED_START_ANNOTATION, "").partition(" ")
    return _notice(job, job.workload_name, clean(cause)) if cause and basis == _basis(job) else None


def mark(job: Job, cause: str) -> dict[str, str]:
    return {names.FAILED_START_ANNOTATION: f"{_basis(job)} {sentence(cause)}"}


def unmark(snapshot: Snapshot, job: Job) -> Write | None:
    if names.FAILED_START_ANNOTATION not in job.metadata.annotations or Action.MARK in snapshot.refusals:
        return None
    unmarked = with_value(job.manifest, ("metadata", "annotations", names.FAILED_START_ANNOTATION), None)
    return Write(Action.MARK, marks.patch_to(job, unmarked), refusable=True)


def _basis(job: Job) -> str:
    annotations = [job.metadata.annotations.get(key) for key in names.USER_ANNOTATIONS]
    return digest([job.metadata.uid, job.queue, annotations, without_empties(job.original["spec"])])


def _notice(job: Job, workload_name: str, cause: str) -> Notice:
    change = "Name another queue in its label" if job.is_pod else "Edit it"
    remedy = (
        f"{change}, or delete Workload {workload_name}, to try again. If that is gone, remove the annotation "
        f"{names.FAILED_START_ANNOTATION}"
    )
    return Notice(Reason.SCHEDULING_FAILURE, f"It could not start: {cause}", remedy)
