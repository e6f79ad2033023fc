"""Decides for a suspended job whose Workload has quota: start it, or give the quota back."""

from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import with_value
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice, Report
from usher_core.model.pod_set import shape_of
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import queueing, running, start_plan, stopping, validation
from usher_core.rules.lifecycle.cause import Cause, Ending
from usher_core.rules.records.start import PlacementRecord, StartRecord
from usher_core.rules.reporting import marks
from usher_core.rules.reporting.pending import pending_report
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Done, Step, Write
from usher_core.rules.workload import placement, priority, workload_writes

_RUNS_ELSEWHERE = Cause(
    Ending.FAILED_TO_START,
    "MultiKueue admitted it on another cluster, where Usher cannot run it. Use a queue without that check",
)
_SUSPENDED_AGAIN = Cause(
    Ending.FAILED_TO_START,
    "something suspended it again soon after each of five starts. If that is a GitOps tool, have it ignore "
    "the fields that Usher manages",
)
_MAX_STARTS = 5


def start(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Step | Cause:
    """Return the next step towards a start, or the cause for which the quota has to go back."""
    if isinstance(job.run_demand, Demand) and _merely_paused(job, job.run_demand, workload):
        return _resume(snapshot, job, job.run_demand, workload, now)
    demand = validation.validate(snapshot, job)
    if isinstance(demand, Report):
        return Cause(Ending.REPLACED, "it can no longer be queued as written")
    if mismatch := _mismatch(job, demand, workload) or _stale_admission(demand, workload):
        return Cause(Ending.REPLACED, mismatch)
    review = validation.review(snapshot, job, demand, workload)
    if review.obstacle:
        return Cause(Ending.REPLACED, "it has to wait outside the queue")
    followed = priority.follow(snapshot, job, workload, now)
    if isinstance(followed, Write):
        return followed
    waiting = review.complete(pending_report(workload, followed))
    if not workload.admitted or not workload.spec.active:
        return marks.publish(snapshot, job, waiting, now)
    if workload.status.cluster_name:
        return _RUNS_ELSEWHERE
    if not job.operator_has_stopped:
        # An operator that never saw the suspension would keep the old pods under the new admission.
        message = "Admitted; it starts when its operator has stopped the last run"
        return marks.publish(snapshot, job, replace(waiting, summary=message), now)
    return (
        marks.warn(snapshot, job, waiting, now)
        or stopping.restore(snapshot, job)
        or queueing.reset_readiness(workload, now)
        or _place_and_unsuspend(snapshot, job, demand, workload, None, followed, waiting, now)
    )


def _mismatch(job: Job, demand: Demand, workload: Workload) -> str:
    if not job.queue:
        return "its queue label was removed"
    if job.queue != workload.spec.queue_name:
        return "its queue changed after quota was reserved"
    if demand.shape != shape_of(workload.spec.pod_sets):
        return "its counts, requests or placement changed after quota was reserved"
    return ""


def _stale_admission(demand: Demand, workload: Workload) -> str:
    if workload.reserved_for_earlier_spec or not _counts_agree(demand, workload):
        return "its quota was reserved for an earlier version of it"
    return ""


def _counts_agree(demand: Demand, workload: Workload) -> bool:
    return workload.granted == {pod_set.name: pod_set.count for pod_set in demand.pod_sets}


def _merely_paused(job: Job, demand: Demand, workload: Workload) -> bool:
    """Whether someone else suspended the job, as a re-applied manifest does, while its admission lasted."""
    if job.start is None or not job.start.is_for(workload):
        return False
    if not (job.placed or workload.has_been_ready) or job.progress.cancelled or pods.why_hidden(job, demand):
        return False
    # A run that an earlier Usher started on fewer pods than it asked for is queued again.
    fits = _counts_agree(demand, workload) and not _mismatch(job, demand, workload)
    return workload.admitted and workload.spec.active and fits


def _resume(snapshot: Snapshot, job: Job, demand: Demand, workload: Workload, now: datetime) -> Step | Cause:
    """Start a paused job again, unvalidated. Readiness stays, as Kueue times WaitForStart from admission."""
    submitting = job.kind.observe(job.kind.with_suspend(job.manifest, False)).submitting
    if submitting and not job.operator_has_stopped:
        # The suspension may have made the operator lose a status write, and only a full stop repairs that.
        return Done(detail="It resumes when its operator has answered the hold.")
    waiting = pending_report(workload, None)
    return _place_and_unsuspend(snapshot, job, demand, workload, job.start, None, waiting, now)


def _place_and_unsuspend(
    snapshot: Snapshot,
    job: Job,
    demand: Demand,
    workload: Workload,
    paused: StartRecord | None,
    warning: Notice | None,
    waiting: Report,
    now: datetime,
) -> Step | Cause:
    if refusal := snapshot.refusals.get(Action.START) or snapshot.refusals.get(Action.RECORD_START):
        return Cause(Ending.FAILED_TO_START, f"the API server refused to start it: {refusal}")
    try:
        placed, run = start_plan.placed_job(snapshot, job, demand, workload, paused)
    except InvalidJob as conflict:
        return Cause(Ending.FAILED_TO_START, str(conflict))
    except placement.MissingFlavor as flavor:
        delayed = replace(waiting, summary="", notices=(flavor.notice, *waiting.notices))
        return marks.publish(snapshot, job, delayed, now)
    if step := _record(snapshot, job, workload, run, now):
        return step
    report = running.report(workload, warning)
    event = marks.announce(
        job, Notice(Reason.STARTED, report.summary), now, occasion=job.metadata.resource_version
    )
    started = marks.with_marks(job.kind.with_suspend(placed, False), report)
    own_copy = run.model_dump_json(include=set(PlacementRecord.model_fields))
    started = with_value(started, ("metadata", "annotations", names.PLACEMENT_ANNOTATION), own_copy)
    admitted_at = None if job.start and job.start.resumed else workload.admitted_at
    change = marks.patch_to(job, started)
    return Write(Action.START, change, event, refusable=True, report=report, admitted_at=admitted_at)


def _record(
    snapshot: Snapshot, job: Job, workload: Workload, change: StartRecord, now: datetime
) -> Step | Cause | None:
    """Record the start on the Workload first, so that no placement is ever known to the job alone."""
    last = job.start
    if last and last.job_generation > job.metadata.generation:
        return Done(look_again=True, detail="The job changed meanwhile.")
    if (repeats := _repeats(job, workload, now)) >= _MAX_STARTS:
        return _SUSPENDED_AGAIN
    same_change = last is not None and last.same_change_as(change)
    if not same_change and (write := stopping.restore(snapshot, job)):
        return write
    resumed = last and last.is_for(workload) and (last.resumed or job.was_started)
    record = change.model_copy(
        update={
            "job_generation": job.metadata.generation,
            "job_status": job.status_digest,
            "reserved_at": workload.reserved_at,
            "started_at": now.replace(microsecond=0),
            "resumed": bool(resumed),
            "repeats": repeats,
        }
    )
    if last and last.stands_for(record):
        return running.accept_spec(job, workload)
    return workload_writes.record_start(
        workload, record, job.with_record(record.model_dump_json()).sized_from
    )


def _repeats(job: Job, workload: Workload, now: datetime) -> int:
    last = job.start
    if last is None or not (last.is_for(workload) and last.is_recent(now)):
        return 0
    # A start and the suspension that undid it are two changes of the spec.
    return last.repeats + (job.metadata.generation >= last.job_generation + 2)
