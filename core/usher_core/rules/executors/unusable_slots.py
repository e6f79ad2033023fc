"""Gives back the slots that a job's executors cannot use, so that the job is not charged twice.

This only records the decision on the job's Workload, which stops further claims. The job's own reconcile then
tells Kueue. Slots that are merely idle are kept, since Kueue would never grant them again.
"""

from fractions import Fraction

from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts
from usher_core.model.workload import Workload, as_annotation, uncovered
from usher_core.rules.executors import waiting_jobs
from usher_core.rules.records.guarantee import EXTRAS_DUE, Guarantee
from usher_core.rules.reporting.pending import verdict
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Absent, Write
from usher_core.rules.workload import capacity, workload_writes


def give_back(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, guarantee: Guarantee
) -> Write | None:
    """Give back or enlarge the free slots, because this gated pod cannot use them."""
    if not (guarantee.free_slots and guarantee.owns(pod) and pod.spec.containers):
        return None
    if pod.has_own_resource_profile:
        # The default executors may still come, so their slots go only if they keep this one out.
        is_blocked = extra is not None and _waits_for_own_slots(snapshot, pod, extra, guarantee)
        return _keep_only(guarantee, len(guarantee.slots), {}) if is_blocked else None
    beyond = uncovered(pod.requests, guarantee.slot_size)
    oversize = {names.OVERSIZE_ANNOTATION: as_annotation(beyond)} if beyond else {}
    return _enlarge(snapshot, pod, guarantee, oversize) or _keep_only(
        guarantee, len(guarantee.slots), oversize
    )


def _enlarge(
    snapshot: ExecutorSnapshot, pod: Pod, guarantee: Guarantee, annotations: dict[str, str]
) -> Write | None:
    """Divide the quota into fewer and larger slots, if a waiting job would take what is given back.

    Kueue would admit that job first, since it is older than the extras, until drivers filled the queue.
    If the quota covers no such slot, the job's own reconcile queues it again at that size.
    """
    workload, beyond = guarantee.workload, uncovered(pod.requests, guarantee.granted_size)
    count = guarantee.count_of(beyond)
    is_first = not guarantee.slots and not workload.annotation(names.SLOT_SIZE_ANNOTATION)
    has_run = guarantee.slots.last_claim or guarantee.promoted.last_claim
    # A job that is a driver pod cannot be restarted: stopping it deletes it.
    may_restart = guarantee.run.pod_label != names.OWNER_LABEL and not has_run
    if not (beyond and is_first and (count or may_restart)):
        return None
    queue = capacity.cluster_queue(snapshot, workload.cluster_queue)
    if isinstance(queue, Absent):
        return None
    if not any(waiting_jobs.waiting_in(snapshot, queue, snapshot.ref.namespace, guarantee.job_priority)):
        return None
    returned = guarantee.granted - guarantee.granted_for(count, beyond) if count else 0
    return _record(guarantee, returned, {**annotations, names.SLOT_SIZE_ANNOTATION: as_annotation(beyond)})


def _waits_for_own_slots(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload, guarantee: Guarantee) -> bool:
    """Whether an extra is short of a resource that the job's own slots have reserved."""
    said = verdict(extra)
    if not (said and said.reason in waiting_jobs.SHORT_OF_QUOTA):
        return False
    queue = capacity.cluster_queue(snapshot, guarantee.workload.cluster_queue)
    if isinstance(queue, Absent):
        return True
    quota, reserved = capacity.quota_of(snapshot, queue), guarantee.assignment.flavors
    room: Amounts = {}
    for key in queue.spec.quotas:
        if reserved.get(key.resource, key.flavor) == key.flavor:
            room[key.resource] = max(room.get(key.resource, Fraction(0)), quota.available(key))
    short = {name for name, amount in room.items() if pod.requests.get(name, 0) > amount}
    # A queue's status lags, and no event follows when it catches up. So the slots are kept only if the status
    # shows a shortage, and only of resources that they do not reserve.
    return not short or not short.isdisjoint(reserved)


def _keep_only(guarantee: Guarantee, slots: int, annotations: dict[str, str]) -> Write:
    return _record(
        guarantee, guarantee.granted - guarantee.granted_for(slots, guarantee.slot_size), annotations
    )


def _record(guarantee: Guarantee, returned: int, annotations: dict[str, str]) -> Write:
    annotations = {**annotations, **EXTRAS_DUE, names.RETURNED_SLOTS_ANNOTATION: str(returned)}
    return workload_writes.annotate(Action.RETURN_SLOTS, guarantee.workload, annotations)
