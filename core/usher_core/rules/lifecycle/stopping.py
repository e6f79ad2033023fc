"""Suspends a job, waits for its operator and its pods, and restores the spec that its user wrote."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial

from usher_core.model import names
from usher_core.model.kind import Phase, SuspendEffect
from usher_core.model.manifest import with_value
from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import remaining_pods
from usher_core.rules.lifecycle.remaining_pods import Remaining
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting import marks
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Step, Write


def stop(
    snapshot: Snapshot,
    job: Job,
    workload: Workload | None,
    why: str,
    now: datetime,
    *,
    fence: str = "",
    annotations: Mapping[str, str] | None = None,
) -> Step | None:
    """Return the next step towards a job that is suspended and has no pods, or None once it is.

    The `fence` is needed only if there is quota to give back.
    """
    report = replace(stopping_report(why, fence), annotations=annotations or {})
    if job.is_pod and not job.progress.suspended:
        return _empty_slots(snapshot, job, workload, why, now) or _delete(job, why, now)
    if not job.progress.suspended and (obstacle := _why_not_suspendable(job)):
        return marks.publish(snapshot, job, replace(report, summary=f"{obstacle}, although {why}"), now)
    fenced = not report.fence or job.metadata.labels.get(names.FENCE_LABEL) == report.fence
    if not (job.progress.suspended and fenced) and (write := _suspend(snapshot, job, report, why, now)):
        return write
    # If the API server refused the fence label on a suspended job, it would refuse a start too, which writes
    # the same labels and more. So it is safe to go on.
    if not job.progress.suspended:
        refusal = snapshot.refusals[Action.STOP_UNMARKED]
        problem = Notice(
            Reason.SCHEDULING_FAILURE,
            f"It must stop, but the API server refuses that: {refusal}",
            refused=Action.STOP,
        )
        return marks.publish(snapshot, job, replace(report, notices=(problem,)), now, look_again=True)
    listing = partial(pods.using_quota, snapshot, job, workload, now)
    remaining = remaining_pods.wait_for(
        snapshot, job, workload, now, listing=listing, leftovers=partial(pods.left_by_suspension, job)
    )
    if isinstance(remaining, Remaining):
        return remaining.with_awaited(marks.publish(snapshot, job, report, now))
    # The job is suspended, so an operator that is down will create nothing when it comes back.
    if remaining or job.operator_has_stopped or remaining_pods.overdue_since(snapshot, workload, now):
        return remaining
    return remaining_pods.note_long_wait(snapshot, workload, now) or marks.publish(snapshot, job, report, now)


def restore(snapshot: Snapshot, job: Job) -> Write | None:
    """Give a stopped job the spec that its user wrote, while the record of its start still exists.

    Its next start then changes the spec, which makes Kubeflow's operator count its retries afresh.
    """
    # The mark goes too, since it would be believed once the Workload is gone.
    needed = job.placed or (job.start and job.marked_record)
    if not needed or not job.progress.suspended or Action.RESTORE in snapshot.refusals:
        return None
    restored = with_value(job.original, ("metadata", "annotations", names.PLACEMENT_ANNOTATION), None)
    return Write(Action.RESTORE, marks.patch_to(job, restored), refusable=True)


def stopping_report(why: str, fence: str) -> Report:
    return Report(State.STOPPING, f"Stopping, because {why}", fence=fence)


def _why_not_suspendable(job: Job) -> str:
    if job.progress.phase is Phase.CONCLUDING:
        return "Its operator is left to record how the attempt ended"
    if not job.has_suspend_field:
        return "It has no field that holds it, so it runs on"
    if job.kind.suspend_effect is SuspendEffect.NOTHING and job.progress.started:
        return "This kind cannot be stopped once started, so it runs on"
    return ""


def _empty_slots(
    snapshot: Snapshot, job: Job, workload: Workload | None, why: str, now: datetime
) -> Step | None:
    """Delete the executors in the slots of a job that is a driver pod, before the driver itself.

    Kueue's pod integration takes the quota back as soon as the driver is gone. The executors that the driver
    makes meanwhile stay gated, since a run that is ending gives out no slot.
    """
    guarantee = Guarantee.of(workload)
    if guarantee is None or not guarantee.workload.has_quota:
        return None

    def in_slots() -> list[Pod]:
        return [pod for pod in pods.using_quota(snapshot, job, workload, now) if pod.name in guarantee.slots]

    remaining = remaining_pods.wait_for(
        snapshot, job, workload, now, listing=in_slots, leftovers=lambda found: [p for p in found if p.live]
    )
    if remaining is None:
        return None
    # The mark comes first. Its write fails if the cause came from an old version of the driver.
    step = marks.publish(snapshot, job, stopping_report(why, ""), now)
    if isinstance(remaining, Remaining):
        return remaining.with_awaited(step)
    return step if isinstance(step, Write) else remaining


def _delete(job: Job, why: str, now: datetime) -> Write:
    """Delete a job that is a pod, which cannot be gated again. Its quota goes back as for any deletion."""
    event = marks.announce(job, Notice(Reason.STOPPED, f"Deleted, because {why}"), now)
    return replace(pods.delete(Pod.model_validate(job.manifest)), then=event)


def _suspend(snapshot: Snapshot, job: Job, report: Report, why: str, now: datetime) -> Write | None:
    """Write only the suspend field and the marks, so that no changed spec or schema can fail the write."""
    suspended, event = job.manifest, None
    if not job.progress.suspended:
        suspended = job.kind.with_suspend(job.manifest, True)
        notice = Notice(Reason.STOPPED, f"Stopped, because {why}")
        event = marks.announce(job, notice, now, occasion=job.metadata.resource_version)
    # The user may have left no room for annotations, or for anything. The last form makes the job smaller.
    forms = {
        Action.STOP: marks.with_marks(suspended, report),
        Action.STOP_PLAINLY: marks.with_labels(suspended, report),
        Action.STOP_UNMARKED: marks.without_marks(suspended, keep_record=job.start is None),
    }
    for action, wanted in forms.items():
        if action not in snapshot.refusals and (change := marks.patch_to(job, wanted)).patch:
            return Write(action, change, event, refusable=True, report=report)
    return None
