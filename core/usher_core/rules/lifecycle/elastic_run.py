"""Decides what a running job's own reconcile does about its elastic executors."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from usher_core.model import names
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle.cause import Cause, Ending
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.losses import How, Losses
from usher_core.rules.reporting import marks
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Patch, Write
from usher_core.rules.workload import extras_priority, workload_writes

_MIN_EXECUTORS = ("metadata", "annotations", names.MIN_EXECUTORS_ANNOTATION)
# The exit code of a driver that has reached spark.executor.maxNumFailures.
_TOO_MANY_FAILED_EXECUTORS = 11
# A job that has had no crash for this long may have recovered. If not, its next crash decides.
_VERDICT_WITHIN = timedelta(minutes=1)


def follow(snapshot: Snapshot, job: Job, guarantee: Guarantee, now: datetime) -> Write | None:
    if guarantee.has_yet_to_return:
        return workload_writes.reclaim(guarantee.workload, {guarantee.run.pod_set: guarantee.returned})
    return (
        extras_priority.follow_job(snapshot, guarantee)
        or _fail_in_crash_loop(snapshot, job, guarantee, now)
        or _announce_losses(job, guarantee, now)
    )


def reason_to_resize(job: Job, guarantee: Guarantee | None) -> Cause | None:
    """Return the cause to queue a job again, if its slots have to be larger than its quota allows."""
    if guarantee is None or not guarantee.needs_more_quota:
        return None
    text = "its executors are larger than its spec says, so it is queued again at their real size"
    return Cause(Ending.REPLACED, text, job.mark_for_measured_size(guarantee.slot_size))


def manifest_for_readiness(job: Job, guarantee: Guarantee | None) -> Manifest:
    """Return the job with a minimum of no more executors than it has slots.

    With `blockAdmission`, Kueue admits no extra until the job is ready, so readiness cannot wait for one.
    """
    manifest = job.run_manifest
    if guarantee is None or guarantee.count == guarantee.granted:
        return manifest
    stated = str(dig(manifest, *_MIN_EXECUTORS)).strip()
    fewest = min(guarantee.count, int(stated)) if stated.isdecimal() else guarantee.count
    return with_value(manifest, _MIN_EXECUTORS, str(fewest))


def epilogue(losses: Losses, own: Sequence[Pod]) -> list[str]:
    """Return the sentences about lost executors that end a finished job's message."""
    gave_up = any(pod.is_driver and pod.exit_code == _TOO_MANY_FAILED_EXECUTORS for pod in own)
    verdict = (
        "Spark gave up, because too many executors failed or could not be created; the driver's log has why"
    )
    return [*([verdict] if gave_up else []), *([losses.summary] if losses.total else [])]


def _fail_in_crash_loop(snapshot: Snapshot, job: Job, guarantee: Guarantee, now: datetime) -> Write | None:
    """End the driver of a job in which no executor survives. Its operator's restart policy then applies.

    Spark's own limit is twice the job's maximum. A job that has few of those executors would take far longer
    to reach it than when reserved, and one with no maximum never would.
    """
    loop, demand = guarantee.losses.crash_loop(now), job.run_demand
    if loop is None or now - loop.crashed > _VERDICT_WITHIN:
        return None
    if isinstance(demand, Demand) and any(each.limits_failures for each in demand.as_submitted):
        return None
    live = [pod for pod in pods.of_job(snapshot, job) if pod.live]
    driver = next((pod for pod in live if pod.metadata.uid == loop.driver_uid), None)
    if (
        driver is None
        or driver.deadline == 1
        or any(loop.is_outlived_by(pod, now) for pod in live if pod.guarantee_name)
    ):
        return None
    last = guarantee.losses.last(How.CRASHED)
    notice = Notice(
        Reason.EXECUTORS_KEEP_CRASHING,
        f"Usher ends its driver, because its executors and their replacements crash, {loop.count} times "
        f"in a row{f' and last with {last.cause}' if last else ''}",
        f"Look for the cause in the log of pod {driver.name}",
    )
    event = marks.announce(job, notice, now, type_="Warning", occasion=loop.driver_uid)
    if Action.FAIL_DRIVER in snapshot.refusals:
        return replace(pods.delete(driver), then=event)
    # A deadline that has passed fails the pod and keeps its log, which a deletion would not.
    expire = Patch(driver.ref, driver.metadata.resource_version, {"spec": {"activeDeadlineSeconds": 1}})
    return Write(Action.FAIL_DRIVER, expire, event, refusable=True)


def _announce_losses(job: Job, guarantee: Guarantee, now: datetime) -> Write | None:
    """Send an Event with the totals, at most one a minute. A later loss or a sweep tells of the rest."""
    losses = guarantee.losses
    if not losses.needs_event(now):
        return None
    crashed = bool(losses.groups) and losses.groups[-1].how is How.CRASHED
    notice = Notice(Reason.EXECUTORS_CRASHED if crashed else Reason.EXECUTORS_PREEMPTED, losses.summary)
    event = marks.announce(job, notice, now, type_="Warning" if crashed else "Normal")
    announced = losses.model_copy(
        update={"announced": losses.total, "announced_at": now.replace(microsecond=0)}
    )
    write = workload_writes.annotate(Action.ANNOUNCE_LOSSES, guarantee.workload, announced.annotation)
    return replace(write, then=event)
