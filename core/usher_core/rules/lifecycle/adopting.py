"""Decides for a job that has a queue label and no Workload of Usher's: suspend it, queue it or leave it."""

from datetime import datetime

from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import queueing, stopping, validation
from usher_core.rules.reporting import marks
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Step, Write
from usher_core.rules.workload import ownership

_OUTSIDE_QUOTA = Notice(
    Reason.RUNNING_OUTSIDE_QUOTA,
    "It was already running when Usher first saw it, so it runs outside quota until it ends",
)
_NO_SUSPEND_FIELD = Notice(Reason.SCHEDULING_FAILURE, "It has no field that holds it")


def adopt(snapshot: Snapshot, job: Job, now: datetime) -> Step:
    if foreign := ownership.foreign_workload(snapshot, job):
        return _leave_to_other_integration(snapshot, job, foreign, now)
    if job.progress.suspended:
        has_run = job.state == State.STOPPING or job.placed
        return _stop_and_enqueue(snapshot, job, now) if has_run else queueing.enqueue(snapshot, job, now)
    if not job.has_suspend_field:
        validated = validation.validate(snapshot, job)
        report = validated if isinstance(validated, Report) else validation.failure(_NO_SUSPEND_FIELD)
        return marks.publish(snapshot, job, report, now)
    if not job.progress.started and not pods.using_quota(snapshot, job, None, now):
        return _suspend(snapshot, job, now)
    # Only a job that Usher never suspended or started has the state Running and no record, or no state.
    if job.record is None and job.state in ("", State.RUNNING):
        faults = validation.status_faults(job)
        return marks.publish(snapshot, job, Report.of(State.RUNNING, _OUTSIDE_QUOTA, *faults), now)
    return _stop_and_enqueue(snapshot, job, now)


def _stop_and_enqueue(snapshot: Snapshot, job: Job, now: datetime) -> Step:
    return (
        stopping.stop(snapshot, job, None, "it has no Workload", now)
        or stopping.restore(snapshot, job)
        or queueing.enqueue(snapshot, job, now)
    )


def _leave_to_other_integration(snapshot: Snapshot, job: Job, foreign: str, now: datetime) -> Step:
    problem = Notice(
        Reason.FOREIGN_WORKLOAD,
        f"Another integration made Workload {foreign} for it, so Usher leaves it alone",
        "Turn off one of them",
    )
    state = State.WAITING if job.progress.suspended else State.RUNNING
    return marks.publish(snapshot, job, Report.of(state, problem), now)


def _suspend(snapshot: Snapshot, job: Job, now: datetime) -> Step:
    if refusal := snapshot.refusals.get(Action.SUSPEND):
        cause = f"It cannot be suspended, so it cannot be queued: {refusal}"
        remedy = "Upgrade its operator and CRD"
        problem = Notice(Reason.SCHEDULING_FAILURE, cause, remedy, refused=Action.SUSPEND)
        return marks.publish(snapshot, job, validation.failure(problem), now)
    notice = Notice(Reason.SUSPENDED, "Suspended before it started, so that it can be queued")
    suspended = marks.with_marks(
        job.kind.with_suspend(job.manifest, True), Report(State.WAITING, notice.message)
    )
    return Write(
        Action.SUSPEND, marks.patch_to(job, suspended), marks.announce(job, notice, now), refusable=True
    )
