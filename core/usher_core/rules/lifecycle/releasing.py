"""Gives a job's quota back, always in this order: stop it, wait for its operator and its pods, release.

Replicas share no lock. A replica that starts a job reads the job and then its Workload, and writes the job.
So the Workload is first made unstartable, and then the job gets a fence: a label value that it cannot have
had before. Whoever read the job earlier now fails to write it; whoever reads it later sees the Workload.

1. Make the Workload unstartable. An eviction or a deletion already has; otherwise Usher annotates it.
2. Suspend the job, and write the Workload's resource version into its fence label.
3. Wait until the operator has stopped, and a fresh list shows no pod that uses the quota.
4. Clear the admission after an eviction. Otherwise delete the Workload, or finish it if the start failed.
"""

from datetime import datetime, timedelta

from usher_core.model import names
from usher_core.model.conditions import ConditionReason
from usher_core.model.names import Action
from usher_core.model.notice import Report
from usher_core.model.text import sentence
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import failed_start, remaining_pods, stopping
from usher_core.rules.lifecycle.cause import Cause, Ending
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Done, Step, Write
from usher_core.rules.workload import workload_writes


def give_back(
    snapshot: Snapshot, job: Job, workload: Workload, cause: Cause, now: datetime, *, dequeued: bool
) -> Step:
    """Return the next step of a release. `dequeued` keeps an evicted Workload out of the queue for edits."""
    if write := _record_plan(job, workload):
        return write
    if not (Cause.from_kueue(workload) or Cause.recorded_on(workload)):
        return workload_writes.annotate(
            Action.BAR_START, workload, {names.RELEASING_ANNOTATION: cause.annotation}
        )
    fence = workload.metadata.resource_version
    has_failed = cause.ending is Ending.FAILED_TO_START and failed_start.is_unedited(job, workload)
    marks = {**cause.marks, **(failed_start.mark(job, cause.text) if has_failed else {})}
    if step := stopping.stop(snapshot, job, workload, cause.text, now, fence=fence, annotations=marks):
        return step
    if step := _await_answer(snapshot, job, workload, stopping.stopping_report(cause.text, fence), now):
        return step
    restoring = cause.ending is not Ending.EVICTED and stopping.restore(snapshot, job)
    return restoring or _end(workload, cause, now, dequeued=dequeued)


def _record_plan(job: Job, workload: Workload) -> Write | None:
    """Write down a plan that has served as the record, since it would not count without its admission.

    A plan does not know the job's status at the start. An operator that reports no run yet counts as silent.
    """
    if not (job.start and job.started_at) or workload.annotation(names.PLACEMENT_ANNOTATION):
        return None
    record = job.start.model_copy(update={"job_status": "" if job.progress.started else job.status_digest})
    annotations = {
        names.PLACEMENT_ANNOTATION: record.model_dump_json(by_alias=True),
        names.PLANNED_START_ANNOTATION: None,
    }
    return workload_writes.annotate(Action.RECORD_PLAN, workload, annotations)


def _end(workload: Workload, cause: Cause, now: datetime, *, dequeued: bool) -> Step:
    match cause.ending:
        case Ending.EVICTED:
            return workload_writes.release(workload, now, dequeued=dequeued)
        case Ending.DELETED:
            kept = Done(detail="Another finalizer keeps its Workload.")
            return workload_writes.remove_finalizer(workload) or kept
        case _ if not workload.spec.active:
            return Done(detail="Kueue is about to evict it, and a new Workload would not be deactivated.")
        case Ending.FAILED_TO_START:
            return workload_writes.finish(
                workload, ConditionReason.FAILED_TO_START, sentence(cause.text), now
            )
        case Ending.REPLACED:
            # Kueue forgets passed checks, provisioned capacity and failed nodes only when it evicts.
            return workload_writes.delete(workload)


def _await_answer(
    snapshot: Snapshot, job: Job, workload: Workload, report: Report, now: datetime
) -> Step | None:
    """Wait for an operator that has been silent since the start, as it may be creating the first pod."""
    if job.progress.suspension_confirmed or not (job.start and (job.was_started or job.start.resumed)):
        return None
    silent = job.status_digest == job.start.job_status and (job.start.resumed or not workload.has_been_ready)
    timeout = timedelta(seconds=snapshot.settings.hold_answer_seconds)
    if not (timeout and (silent or job.progress.starting)):
        return None
    if workload.suspended_at and now >= workload.suspended_at + timeout:
        return None
    if write := remaining_pods.note_suspension(workload, now):
        return write
    return Done(look_again=True, detail="Its operator has not yet answered the hold.", report=report)
