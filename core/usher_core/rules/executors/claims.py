"""Claims, frees and gives back the slots of a guarantee. Each is a guarded write on the job's Workload."""

from datetime import datetime
from fractions import Fraction

from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts
from usher_core.model.workload import Workload, as_annotation, uncovered
from usher_core.rules.executors import ungating, waiting_jobs
from usher_core.rules.records.guarantee import EXTRAS_DUE, Guarantee
from usher_core.rules.records.slots import Slots
from usher_core.rules.reporting.pending import verdict
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Absent, Write
from usher_core.rules.workload import capacity, extras_priority, workload_writes


def take(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, guarantee: Guarantee) -> Write | None:
    """Return the next write that gives a gated pod a slot or a promotion, or None to queue it as an extra."""
    is_usable = guarantee.fits(pod)
    if _has_room_for(pod, guarantee):
        try:
            # The patch is built first, so that a pod which cannot be ungated claims no slot.
            # It is returned only once the claim is stored.
            ungate = ungating.into_slot(snapshot, pod, guarantee)
            return _claim(pod, guarantee) or ungate
        except ungating.PlacementConflict:
            # A webhook has tied the pod to other nodes, for which Kueue may have another flavor.
            is_usable = False
    if write := _drop_stale_claim(pod, guarantee):
        return write
    is_unusable = not is_usable and pod.name not in guarantee.slots
    returning = _give_back_unusable(snapshot, pod, extra, guarantee) if is_unusable else None
    return returning or extras_priority.before_first_extra(guarantee) or promote(pod, guarantee)


def promote(pod: Pod, guarantee: Guarantee) -> Write | None:
    """Give an extra the job's own priority, if a guaranteed executor is left that has no slot."""
    if pod.name in guarantee.promoted or pod.name in guarantee.slots or not guarantee.owns(pod):
        return None
    if not (guarantee.takes_executors and guarantee.free_promotions(fits_a_slot=guarantee.fits(pod))):
        return None
    return _record(Action.PROMOTE, guarantee, guarantee.slots, guarantee.promoted.claimed_by(pod))


def move(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload, guarantee: Guarantee) -> Write | None:
    """Move a running extra into a slot that covers it, and then delete the extra's own Workload."""
    has_slot = pod.name in guarantee.slots
    if has_slot and not pod.ungated_as_extra:
        return workload_writes.delete(extra)
    if not (extra.admitted and guarantee.takes_executors):
        return None
    if guarantee.could_replace(extra) and _has_room_for(pod, guarantee):
        return _claim(pod, guarantee) or workload_writes.delete(extra)
    if not has_slot:
        return None
    # One replica claimed a slot while another ungated the pod on other nodes, or a new pod has its name.
    latest = snapshot.pod(after=guarantee.workload.name)
    return _free_slot(pod.name, guarantee) if latest and latest.metadata.uid == pod.metadata.uid else None


def free(snapshot: ExecutorSnapshot, workload_name: str, now: datetime) -> Write | None:
    """Free the slot or promotion of a pod that is gone or finished. An ending run drops all at once."""
    guarantee, name = Guarantee.of(snapshot.workload(workload_name)), snapshot.ref.name
    if guarantee is None or not guarantee.takes_executors:
        return None
    if name not in guarantee.slots and name not in guarantee.promoted:
        return None
    # The pod is read after the Workload, since the claim may be that of a new pod with the same name.
    pod = snapshot.pod(after=workload_name)
    if pod and pod.uses_quota(now):
        return None
    return _free_slot(name, guarantee)


def _drop_stale_claim(pod: Pod, guarantee: Guarantee) -> Write | None:
    """Free the slot that an earlier pod of this name left, if this gated pod cannot use it."""
    if pod.name not in guarantee.slots or guarantee.slots.is_confirmed_for(pod):
        return None
    # The fence write also fails if the name, and so perhaps the claim, is by now a later pod's.
    return ungating.fence(pod, guarantee.workload) or _free_slot(pod.name, guarantee)


def _free_slot(pod_name: str, guarantee: Guarantee) -> Write:
    return _record(
        Action.FREE_SLOT, guarantee, guarantee.slots.without(pod_name), guarantee.promoted.without(pod_name)
    )


def _has_room_for(pod: Pod, guarantee: Guarantee) -> bool:
    return (pod.name in guarantee.slots or guarantee.free_slots > 0) and guarantee.fits(pod)


def _claim(pod: Pod, guarantee: Guarantee) -> Write | None:
    if guarantee.slots.is_confirmed_for(pod):
        return None
    return _record(
        Action.CLAIM_SLOT, guarantee, guarantee.slots.claimed_by(pod), guarantee.promoted.without(pod.name)
    )


def _record(action: Action, guarantee: Guarantee, slots: Slots, promoted: Slots) -> Write:
    due = EXTRAS_DUE if action is Action.FREE_SLOT else dict.fromkeys(EXTRAS_DUE, "")
    records = {names.SLOTS_ANNOTATION: str(slots), names.PROMOTED_ANNOTATION: str(promoted), **due}
    changed = {
        key: text or None for key, text in records.items() if text != guarantee.workload.annotation(key)
    }
    return workload_writes.annotate(action, guarantee.workload, changed)


def _give_back_unusable(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, guarantee: Guarantee
) -> Write | None:
    """Give back or enlarge the free slots that this pod cannot use, so that its job is not charged twice.

    This only records the decision, which stops further claims. The job's own reconcile then tells Kueue.
    Slots that are merely idle are kept, since Kueue would never grant them again.
    """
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
    return _record_return(
        guarantee, returned, {**annotations, names.SLOT_SIZE_ANNOTATION: as_annotation(beyond)}
    )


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
    return _record_return(
        guarantee, guarantee.granted - guarantee.granted_for(slots, guarantee.slot_size), annotations
    )


def _record_return(guarantee: Guarantee, returned: int, annotations: dict[str, str]) -> Write:
    annotations = {**annotations, **EXTRAS_DUE, names.RETURNED_SLOTS_ANNOTATION: str(returned)}
    return workload_writes.annotate(Action.RETURN_SLOTS, guarantee.workload, annotations)
