"""Decides for an extra: an executor beyond the guarantee, which has a one-pod Workload of its own."""

from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import InvalidJob
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.executors import claims, client_mode, counting, ungating, yielding
from usher_core.rules.records.guarantee import Guarantee, Queueing
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Create, Done, Step, Write
from usher_core.rules.workload import extras_priority, workload_spec, workload_writes


def of(snapshot: ExecutorSnapshot, name: str) -> Workload | None:
    """Return the Workload called `name`, if Usher made it for a pod with this executor's name."""
    found = snapshot.workload(name)
    return found if found and found.guarantee_name and found.pod_name == snapshot.ref.name else None


def clean_up(snapshot: ExecutorSnapshot, pod: Pod | None, now: datetime) -> Write | None:
    """Delete the Workloads of earlier pods of this name, and this pod's own once it is gone or finished."""
    own = [pod.extra_name] if pod else []
    in_use = own if pod and pod.uses_quota(now) else []
    for name in dict.fromkeys([*snapshot.named_workloads, *own]):
        if name not in in_use and (extra := of(snapshot, name)) and not extra.deleting:
            return workload_writes.delete(extra)
    return None


def as_in_client_mode(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None) -> Pod | None:
    """Relabel an executor whose job has no Workload as a client-mode one. Return None if the run is over.

    A job that outlived an uninstall runs on without a Workload, and its driver goes on making gated
    executors. They are charged one by one, in the queue that the driver was started in.
    """
    if not pod.gated:
        if extra and extra.guarantee_name == names.NO_GUARANTEE:
            return _queued_by(pod, {names.QUEUE_LABEL: extra.spec.queue_name})
        return None
    driver = next((each for each in snapshot.drivers_of(pod) or () if each.live and not each.gated), None)
    if not (driver and (name := driver.labels.get(names.LOCAL_QUEUE_LABEL) or driver.queue)):
        return None
    priority_class = driver.labels.get(names.PRIORITY_CLASS_LABEL, "")
    return _queued_by(pod, {names.QUEUE_LABEL: name, names.PRIORITY_CLASS_LABEL: priority_class})


def _queued_by(pod: Pod, labels: dict[str, str]) -> Pod:
    labels = pod.labels | labels | {names.GUARANTEE_LABEL: names.NO_GUARANTEE}
    return pod.model_copy(update={"metadata": pod.metadata.model_copy(update={"labels": labels})})


def queue(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, guarantee: Guarantee | None, now: datetime
) -> Step:
    """Decide for a gated pod that has no slot. Without a guarantee, it is queued by its own labels."""
    queueing = _queueing(snapshot, pod, extra, guarantee)
    if pod.yields:
        return yielding.wait_or_resume(snapshot, pod, extra, queueing)
    if extra is None:
        # A driver that Usher started has the settings, even if its job has no Workload any more.
        is_unprepared = (snapshot.pod() or pod).has_no_queued_driver
        warning = client_mode.settings_warning(snapshot, pod, now) if is_unprepared else None
        return replace(_create(snapshot, pod, queueing), then=warning)
    moved = guarantee is None and pod.queue != extra.spec.queue_name
    outdated = moved or not pod.fits(extra, EXECUTOR_POD_SET)
    if extra.deleting or (outdated and extra.has_quota):
        return pods.delete(pod)
    if extra.finished or outdated:
        return workload_writes.delete(extra)
    if extra.has_quota and extra.if_true(ConditionType.EVICTED):
        # A new pod would lose the Workload's backoff, or undo its deactivation, and so loop.
        return ungating.fence(pod, extra) or workload_writes.release(extra, now, dequeued=False)
    if write := extras_priority.follow(extra, queueing):
        return write
    if extra.admitted and extra.spec.active:
        return yielding.begin(snapshot, pod, extra, queueing) or ungating.as_extra(snapshot, pod, extra)
    return Done(detail="It waits for Kueue to admit it.")


def keep(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload, guarantee: Guarantee | None, now: datetime
) -> Step:
    """Decide for an ungated pod that has no slot."""
    if extra.deleting or not (extra.has_quota and extra.admitted) or extra.if_true(ConditionType.EVICTED):
        if pod.has_no_queued_driver:
            return replace(pods.delete(pod), then=client_mode.preemption_event(snapshot, pod, extra, now))
        count_loss = guarantee and counting.note_preemption(snapshot, pod, extra, guarantee, now)
        return count_loss or pods.delete(pod)
    if guarantee and (write := claims.promote(pod, guarantee)):
        return write
    is_queued = guarantee or (pod.has_no_queued_driver and pod.queue)
    if is_queued and (write := extras_priority.follow(extra, _queueing(snapshot, pod, extra, guarantee))):
        return write
    # Readiness is reported only once. An executor that stops being ready has ended, and Spark deletes it.
    if pod.ready and not extra.if_true(ConditionType.PODS_READY):
        return workload_writes.report_readiness(extra, True, now)
    return Done()


def _queueing(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, guarantee: Guarantee | None
) -> Queueing:
    if guarantee is None:
        return client_mode.queueing(snapshot, pod, extra)
    return guarantee.queueing(pod.name, has_quota=extra is not None and extra.has_quota)


def _create(snapshot: ExecutorSnapshot, pod: Pod, queueing: Queueing) -> Write:
    if snapshot.workload(pod.extra_name):
        cause = f"Workload {pod.extra_name} is not the one that Usher would make for it"
        raise ungating.Obstacle(Notice(Reason.FOREIGN_WORKLOAD, cause, "Delete this pod"))
    if refusal := snapshot.refusals.get(Action.CREATE_WORKLOAD):
        cause = f"The API server refuses its Workload: {refusal}"
        raise ungating.Obstacle(Notice(Reason.SCHEDULING_FAILURE, cause))
    try:
        manifest = workload_spec.new_extra(pod, queueing)
    except InvalidJob as invalid:
        raise ungating.Obstacle(Notice.of(invalid)) from None
    ref = Ref(WORKLOADS, pod.metadata.namespace, pod.extra_name)
    return Write(Action.CREATE_WORKLOAD, Create(ref, manifest), refusable=True)
