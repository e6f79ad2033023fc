"""Gives back or enlarges the slots of a guarantee that its real executors cannot use.

Otherwise the job would be charged twice. Slots that are merely idle are kept, since Kueue would never grant
them again. This only records the decision, which stops further claims. The job's reconcile then tells Kueue.
"""

from contextlib import suppress
from fractions import Fraction

from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts
from usher_core.model.workload import as_annotation, uncovered
from usher_core.rules.executors import ungating, waiting_jobs
from usher_core.rules.executors.run import Run
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import EXTRAS_DUE, Guarantee
from usher_core.rules.reporting.pending import verdict
from usher_core.rules.snapshot import ExecutorReads
from usher_core.rules.steps import Absent, Write
from usher_core.rules.workload import capacity, workload_writes


def give_back(snapshot: ExecutorReads, run: Run) -> Write | None:
    guarantee = run.guarantee
    if guarantee is None or not guarantee.free_slots:
        return None
    for shape, (pod, *_) in run.by_shape.items():
        with suppress(ungating.Obstacle):
            has_a_say = guarantee.owns(pod) and pod.spec.containers
            is_unusable = has_a_say and not ungating.patch_for(snapshot, pod, guarantee)
            if is_unusable and (write := _for_pod(snapshot, pod, run.waiting_block(shape), guarantee)):
                return write
    return None


def _for_pod(snapshot: ExecutorReads, pod: Pod, block: Block | None, guarantee: Guarantee) -> Write | None:
    if pod.has_own_resource_profile:
        # The default executors may still come, so their slots go only if they keep this one out.
        is_blocked = block is not None and _waits_for_own_slots(snapshot, pod, block, guarantee)
        return _keep_only(guarantee, len(guarantee.slots), {}) if is_blocked else None
    beyond = uncovered(pod.requests, guarantee.slot_size)
    oversize = {names.OVERSIZE_ANNOTATION: as_annotation(beyond)} if beyond else {}
    return _enlarge(snapshot, pod, guarantee, oversize) or _keep_only(
        guarantee, len(guarantee.slots), oversize
    )


def _enlarge(
    snapshot: ExecutorReads, pod: Pod, guarantee: Guarantee, annotations: dict[str, str]
) -> Write | None:
    """Divide the quota into fewer and larger slots, if a waiting job would take what is given back.

    Kueue would admit that job first, since it is older than the extras, until drivers filled the queue.
    If the quota covers no such slot, the job's own reconcile queues it again at that size.
    """
    workload, beyond = guarantee.workload, uncovered(pod.requests, guarantee.granted_size)
    count = guarantee.count_of(beyond)
    is_first = not guarantee.slots and not workload.annotation(names.SLOT_SIZE_ANNOTATION)
    # A job that is a driver pod cannot be restarted: stopping it deletes it.
    may_restart = guarantee.run.pod_label != names.OWNER_LABEL and not guarantee.has_had_executors
    if not (beyond and is_first and (count or may_restart)):
        return None
    queue = capacity.cluster_queue(snapshot, workload.cluster_queue)
    if isinstance(queue, Absent):
        return None
    if not any(waiting_jobs.waiting_in(snapshot, queue, snapshot.group.namespace, guarantee.job_priority)):
        return None
    returned = guarantee.granted - guarantee.granted_for(count, beyond) if count else 0
    return _record_return(
        guarantee, returned, {**annotations, names.SLOT_SIZE_ANNOTATION: as_annotation(beyond)}
    )


def _waits_for_own_slots(snapshot: ExecutorReads, pod: Pod, block: Block, guarantee: Guarantee) -> bool:
    """Whether a block is short of a resource that the job's own slots have reserved."""
    said = verdict(block.workload)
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
