"""Decides for a job that has ended: wait for its pods, finish its Workload, and mark it `Finished`."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.kind import Phase
from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import elastic_run, remaining_pods
from usher_core.rules.lifecycle.remaining_pods import Remaining
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.losses import Losses
from usher_core.rules.reporting import marks, usage
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Done, Step, Write
from usher_core.rules.workload import pod_usage, workload_writes


def finish(snapshot: Snapshot, job: Job, workload: Workload | None, now: datetime) -> Step:
    outcome = _outcome(job, workload)
    message = f"The application {outcome.lower()}"
    if _could_rerun_unqueued(job) and Action.SUSPEND_FINISHED not in snapshot.refusals:
        suspended = job.kind.with_suspend(job.manifest, True)
        return Write(Action.SUSPEND_FINISHED, marks.patch_to(job, suspended), refusable=True)
    if workload is not None:
        if workload.has_quota and (step := _await_pods(snapshot, job, workload, message, now)):
            return step
        if not workload.finished:
            return workload_writes.finish(
                workload, outcome, _with_epilogue(snapshot, job, workload, message), now
            )
        if write := workload_writes.retire(workload):
            return write
    message = _as_recorded(job, workload, message)
    # This mark comes last, so that an event which shows it shows that nothing is left to do.
    notice = Notice(Reason.FINISHED, ". ".join([message.rstrip("."), *usage.sentences(job, workload, now)]))
    event = marks.announce(job, notice, now, occasion=str(job.metadata.generation))
    return marks.publish(snapshot, job, Report(State.FINISHED, message), now, then=event)


def _await_pods(snapshot: Snapshot, job: Job, workload: Workload, message: str, now: datetime) -> Step | None:
    def leftovers(found: list[Pod]) -> list[Pod]:
        # Kueue picks no other victim while this Workload has its quota, and no operator will act.
        return pods.left_by_end(job, found) if workload.if_true(ConditionType.EVICTED) else []

    listing = partial(pods.using_quota, snapshot, job, workload, now)
    remaining = remaining_pods.wait_for(snapshot, job, workload, now, listing=listing, leftovers=leftovers)
    if not isinstance(remaining, Remaining):
        return remaining
    if not remaining.pods:
        return remaining.with_awaited(Done(detail="It has ended, and some of its pods have not."))
    report = Report(
        State.STOPPING, f"{message}, and keeps quota until these are gone: {_listed(remaining.pods)}"
    )
    return (
        pod_usage.reclaim(job, workload, remaining.pods)
        or workload_writes.stop_blocking_admission(workload, now)
        or remaining.with_awaited(marks.publish(snapshot, job, report, now))
    )


def _outcome(job: Job, workload: Workload | None) -> ConditionReason:
    # The Workload's record comes first, since a later suspension can make an operator forget the outcome.
    recorded = workload.if_true(ConditionType.FINISHED) if workload else None
    if recorded and recorded.reason in (ConditionReason.SUCCEEDED, ConditionReason.FAILED):
        return ConditionReason(recorded.reason)
    return ConditionReason.SUCCEEDED if job.progress.phase is Phase.SUCCEEDED else ConditionReason.FAILED


def _with_epilogue(snapshot: Snapshot, job: Job, workload: Workload, message: str) -> str:
    has_failed_elastic = job.progress.phase is Phase.FAILED and Guarantee.of(workload)
    own = pods.of_job(snapshot, job) if has_failed_elastic else []
    return ". ".join([message, *elastic_run.epilogue(Losses.of(workload), own)])


def _as_recorded(job: Job, workload: Workload | None, message: str) -> str:
    """Return the message as it was recorded at the job's end, so that its epilogue outlasts the pods."""
    ending = workload.if_true(ConditionType.FINISHED) if workload else None
    recorded = (ending.message if ending else "", job.message if job.state == State.FINISHED else "")
    return next((text for text in recorded if text.startswith(f"{message}. ")), message)


def _could_rerun_unqueued(job: Job) -> bool:
    progress = job.progress
    return progress.reruns_on_edit and not progress.suspended and bool(job.queue) and job.has_suspend_field


def _listed(live: Sequence[Pod]) -> str:
    # Naming or counting the pods of a large job would rewrite the message as each one ends.
    return ", ".join(sorted(f"pod {pod.name}" for pod in live)) if len(live) <= 3 else "its pods"
