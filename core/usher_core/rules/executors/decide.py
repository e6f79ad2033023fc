"""Decides the next step for one executor. The branches are in order of precedence.

Replicas share no lock, so the order of the reads matters: the pod, its own Workload, the job's Workload.
Whoever ungates writes the pod at the version that it read first. So quota is taken from a gated pod only
after a write to that pod, and from an ungated one only when it has ended or has other quota.
"""

from datetime import datetime

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.executors import claims, counting, extras, ungating
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Done, Step, Write
from usher_core.rules.workload import workload_writes

_TOWARDS_QUOTA = (
    Action.CLAIM_SLOT,
    Action.RETURN_SLOTS,
    Action.PROMOTE,
    Action.CREATE_WORKLOAD,
    Action.UNGATE,
)


def decide_for_executor(snapshot: ExecutorSnapshot, now: datetime) -> Step:
    pod = snapshot.pod()
    if write := _note_crash(snapshot, pod, now) or extras.clean_up(snapshot, pod, now):
        return write
    name = (pod and pod.guarantee_name) or snapshot.guarantee_name
    if pod is None or not pod.uses_quota(now):
        return claims.free(snapshot, name, now) or Done()
    if pod.terminating:
        extra = extras.of(snapshot, pod.extra_name) if pod.has_long_grace else None
        return pods.delete(pod) if extra and extra.if_true(ConditionType.EVICTED) else Done()
    extra = extras.of(snapshot, pod.extra_name)
    workload = snapshot.workload(name)
    guarantee = Guarantee.of(workload)
    if workload is None and not pod.has_no_queued_driver:
        pod = extras.as_in_client_mode(snapshot, pod, extra) or pod
    if not pod.gated:
        return _ungated(snapshot, pod, extra, guarantee, now)
    if not (pod.has_no_queued_driver or (guarantee and guarantee.takes_executors)):
        return _withdraw(pod, extra, workload, guarantee)
    try:
        return _gated(snapshot, pod, extra, guarantee, now)
    except ungating.Obstacle as obstacle:
        return events.end_with_warning(snapshot, pod.ref, pod.metadata.uid, obstacle.notice, now)


def _note_crash(snapshot: ExecutorSnapshot, pod: Pod | None, now: datetime) -> Write | None:
    """Count an executor that has crashed. If its pod is gone, its last event says how it ended."""
    if pod and pod.uses_quota(now):
        return None
    ended = pod or snapshot.reported
    if not (ended and ended.crash):
        return None
    return counting.note_crash(snapshot, ended, extras.of(snapshot, ended.extra_name), now)


def _gated(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, guarantee: Guarantee | None, now: datetime
) -> Step:
    if guarantee and guarantee.needs_more_quota:
        return Done(detail="Its job is about to be queued again, with larger places.")
    claim = guarantee and claims.take(snapshot, pod, extra, guarantee)
    step = claim or extras.queue(snapshot, pod, extra, guarantee, now)
    if not (guarantee and isinstance(step, Write) and step.action in _TOWARDS_QUOTA):
        return step
    # A pod of an earlier attempt would take the new driver's quota, and never run.
    drivers = snapshot.drivers_of(pod)
    if drivers is not None and all(driver.ended for driver in drivers):
        return pods.delete(pod)
    return counting.pause_in_crash_loop(guarantee, now) or step


def _ungated(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, guarantee: Guarantee | None, now: datetime
) -> Step:
    if extra and pod.was_ungated_for_another(extra):
        # A create has no precondition, so a slow replica can make one for a pod that has moved to a slot.
        if not (guarantee and pod.name in guarantee.slots):
            return pods.delete(pod)
        return Done() if extra.deleting else workload_writes.delete(extra)
    if extra is None:
        if pod.has_no_queued_driver:
            return pods.delete(pod) if pod.ungated_as_extra else Done()
        if guarantee and guarantee.takes_executors:
            return pods.delete(pod) if pod.ungated_as_extra and pod.name not in guarantee.slots else Done()
        # The job is ending or being stopped, or Usher was uninstalled in this run.
        return pods.delete(pod) if _outlives_its_driver(snapshot, pod) else Done()
    moving = guarantee and claims.move(snapshot, pod, extra, guarantee)
    return moving or extras.keep(snapshot, pod, extra, guarantee, now)


def _outlives_its_driver(snapshot: ExecutorSnapshot, pod: Pod) -> bool:
    """Whether the executor's driver pod, which was itself the job, is gone.

    Kueue's pod integration drops a deleted driver's quota at once. The garbage collector takes only the
    executors that the driver owns, and a tenant can make others.
    """
    owner = pod.labels.get(names.OWNER_LABEL)
    if not owner:
        return False
    return not any(
        each.workload_name == pod.guarantee_name and not each.gated for each in snapshot.drivers(owner)
    )


def _withdraw(
    pod: Pod, extra: Workload | None, workload: Workload | None, guarantee: Guarantee | None
) -> Write | Done:
    """Take any quota from a gated pod whose run is ending. One without stays, or Spark would remake it."""
    if extra and not extra.has_quota:
        return workload_writes.delete(extra)
    has_quota = extra is not None or (guarantee is not None and pod.name in guarantee.slots)
    run_is_over = workload is not None and workload.is_ushers and not workload.has_quota
    return pods.delete(pod) if has_quota or run_is_over else Done(detail="Its job takes no more executors.")
