"""Decides the next step for a job or its executors. The branches are in order of precedence."""

from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.workload import Workload
from usher_core.rules import migration
from usher_core.rules.executors.decide import decide_for_executor
from usher_core.rules.executors.group import decide_for_group
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import (
    adopting,
    coverage,
    elastic_run,
    failed_start,
    finishing,
    orphans,
    queueing,
    releasing,
    running,
    starting,
    stopping,
    validation,
)
from usher_core.rules.lifecycle.cause import Cause, Ending
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting import marks
from usher_core.rules.snapshot import AnySnapshot, ExecutorSnapshot, GroupSnapshot, Snapshot, Unread
from usher_core.rules.steps import Clock, Done, Need, Reader, Step, Write
from usher_core.rules.workload import accounting, evictions, ownership, workload_writes

MAX_READS = 200


def decide(snapshot: AnySnapshot, now: datetime) -> Step:
    """Return the next read, the next write, or `Done`. Raises Forbidden if an essential read is denied."""
    if newer := migration.skip_newer_workload(snapshot, now):
        return newer
    try:
        if isinstance(snapshot, ExecutorSnapshot):
            step = decide_for_executor(snapshot, now)
        elif isinstance(snapshot, GroupSnapshot):
            step = decide_for_group(snapshot, now)
        else:
            step = _decide(snapshot, now)
        return accounting.with_usage(snapshot, step, now) if isinstance(step, Write) else step
    except Unread as unread:
        return Need(unread.read)


def decide_with(
    snapshot: AnySnapshot, reader: Reader, clock: Clock
) -> tuple[AnySnapshot, Write | Done | None]:
    """Answer `decide`'s reads until it returns a write or `Done`. The step is None if `reader` gives up.

    The reconciler, the screening of events and lists, `usher explain` and `usher plan` all go through here.
    """
    for _ in range(MAX_READS):
        step = decide(snapshot, clock())
        if not isinstance(step, Need):
            return snapshot, step
        answer = reader(step.read)
        if answer is None:
            break
        snapshot = snapshot.knowing(step.read, answer)
    return snapshot, None


def _decide(snapshot: Snapshot, now: datetime) -> Step:
    # The job is read before its Workload. The fence in `releasing` depends on that order.
    job = snapshot.job()
    if job is None or job.deleting:
        search = not (any(snapshot.named_workloads) and snapshot.can_skip_predecessor_search())
        return orphans.clean_up(
            snapshot, [*snapshot.named_workloads, *orphans.of_this_name(snapshot, search=search)], now
        )
    workload = ownership.workload_of(snapshot, job)
    if workload is None and (newer := migration.skip_newer_job(snapshot, job, now)):
        return newer

    search = workload is None and not snapshot.can_skip_predecessor_search()
    predecessors = [*snapshot.named_workloads, *orphans.of_this_name(snapshot, search=search)]
    own = workload.name if workload else job.workload_name
    cleanup = orphans.clean_up(snapshot, (name for name in predecessors if name != own), now)
    if isinstance(cleanup, Write):
        return cleanup

    step = _lifecycle(snapshot, job.under(workload), workload, now)
    if not isinstance(step, Done):
        return step
    return replace(
        cleanup if cleanup.look_again else step, report=step.report, awaited=step.awaited or cleanup.awaited
    )


def _lifecycle(snapshot: Snapshot, job: Job, workload: Workload | None, now: datetime) -> Step:
    if job.progress.finished and (workload or job.queue):
        return finishing.finish(snapshot, job, workload, now)
    sizing = queueing.read_sizes(snapshot, job, now) if job.queue else None
    # A job that has a Workload and has lost its sizes goes on, so that its quota can still go back.
    if sizing and (workload is None or (isinstance(sizing, Write) and sizing.action is Action.NOTE_SIZES)):
        return sizing
    if workload is not None:
        # A job that was unlabelled and unsuspended before any admission is no longer Usher's to stop.
        left_the_queue = not (job.queue or job.progress.suspended or workload.admitted)
        rules = _with_quota if workload.has_quota and not left_the_queue else _without_quota
        return rules(snapshot, job, workload, now)
    if not job.queue:
        return queueing.let_go(job)
    return adopting.adopt(snapshot, job, now)


def _with_quota(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Step:
    if write := migration.record_start(snapshot, job, workload):
        return write
    if not job.progress.suspended and (write := evictions.note(snapshot, workload)):
        return write
    # A cause on the Workload is only a proposal until the job is suspended for it. Its writer may have read
    # an old version of the job, and that alone must never end a run.
    proposed = Cause.recorded_on(workload)
    suspended_for_it = job.progress.suspended and (job.was_started or job.state == State.STOPPING)
    confirmed = proposed if suspended_for_it else None
    outcome = Cause.from_kueue(workload) or confirmed or _use_quota(snapshot, job, workload, now)
    if isinstance(outcome, Cause):
        dequeued = outcome.ending is Ending.EVICTED and queueing.needs_edits(snapshot, job, workload)
        return releasing.give_back(snapshot, job, workload, outcome, now, dequeued=dequeued)
    if proposed:
        return workload_writes.annotate(Action.ALLOW_START, workload, {names.RELEASING_ANNOTATION: None})
    return outcome


def _use_quota(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Step | Cause:
    guarantee = Guarantee.of(workload)
    if guarantee.has_reclaimed_more if guarantee else workload.reclaimed:
        return Cause(Ending.REPLACED, "it is to run again, and has given back some of its quota")
    if job.progress.suspended:
        return starting.start(snapshot, job, workload, now)
    if not workload.admitted:
        released = "ungated" if job.is_pod else "unsuspended"
        return Cause(Ending.REPLACED, f"it was {released} before its admission")
    cause = coverage.reason_to_stop(job, workload, now) or elastic_run.reason_to_resize(job, guarantee)
    return cause or running.keep_running(snapshot, job, workload, now)


def _without_quota(snapshot: Snapshot, job: Job, workload: Workload, now: datetime) -> Step:
    must_stop = job.queue and (not job.progress.suspended or job.state == State.STOPPING or job.placed)
    if must_stop and (step := stopping.stop(snapshot, job, workload, "it has no admission", now)):
        return step
    if write := stopping.restore(snapshot, job):
        return write
    failure = failed_start.on_workload(job, workload) if job.queue else None
    is_over = not failure and (workload.deleting or workload.finished)
    if is_over and (
        write := failed_start.unmark(snapshot, job) or workload_writes.remove_finalizer(workload)
    ):
        return write
    if workload.deleting:
        return Done(detail="Another finalizer keeps its Workload.")
    # A deactivated Workload is kept even without the queue label, for as long as the job is suspended.
    waits = job.queue or (job.progress.suspended and not workload.spec.active)
    if not failure and (workload.finished or not waits):
        return queueing.discard(snapshot, job, workload)
    if step := queueing.forget_run(snapshot, job, workload):
        return step
    if failure:
        return marks.publish(snapshot, job, validation.failure(failure), now)
    return queueing.follow(snapshot, job, workload, now) if job.queue else queueing.let_go(job)
