"""Claims and frees the slots of a guarantee or a block. Each is a guarded write on that Workload.

A claim comes before the ungating, so two replicas cannot both give out the last slot. A claim also conflicts
with a release of the quota and with a return of slots, since those are writes on the same Workload.
"""

from collections.abc import Collection, Sequence
from datetime import datetime

from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.rules.executors import ungating
from usher_core.rules.executors.run import Run
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import EXTRAS_DUE, Guarantee
from usher_core.rules.records.slots import Reservation
from usher_core.rules.snapshot import ExecutorReads
from usher_core.rules.steps import Patch, Write
from usher_core.rules.workload import workload_writes

MAX_BATCH = 100
"""The most executors that claim their slots with one write."""


def take(snapshot: ExecutorReads, reservation: Reservation, run: Run) -> Write | None:
    """Return the next write that lets waiting executors run in these slots: their claim, then their patches.

    The patches are built first, so that a pod which cannot be ungated claims no slot. Its Obstacle is raised
    once the other pods need nothing more.
    """
    holders = [pod for pod in run.waiting if pod.name in reservation.slots]
    others = [pod for pod in run.waiting if pod.name not in run.claimed]
    batch: list[tuple[Pod, Patch]] = []
    obstacles, open_slots = list[ungating.Obstacle](), reservation.open_slots(run.now)
    for pod in holders + others:
        has_claim = pod.name in reservation.slots
        if len(batch) == MAX_BATCH or not (has_claim or open_slots):
            break
        try:
            patch = ungating.patch_for(snapshot, pod, reservation)
        except ungating.Obstacle as obstacle:
            obstacles.append(obstacle)
            continue
        if patch:
            batch.append((pod, patch))
            open_slots -= not has_claim
        elif has_claim:
            # The claim may be that of an earlier pod of this name, or the quota may be on its way back.
            return take_back(pod, reservation)
    if obstacles and not batch:
        raise obstacles[0]
    if not batch:
        return None
    first, *rest = (patch for _, patch in batch)
    ungate = Write(Action.UNGATE, first, refusable=True, also=tuple(rest))
    return _claim(reservation, [pod for pod, _ in batch], run.now) or ungate


def take_back(gated: Pod, reservation: Reservation) -> Write:
    """Free the slot of a gated pod that cannot use it. The fence keeps a slower replica from ungating it."""
    return ungating.fence(gated, reservation.workload) or _free(reservation, [gated.name])


def move(
    snapshot: ExecutorReads, extras: Sequence[Pod], block: Block, guarantee: Guarantee, now: datetime
) -> Write | None:
    """Move running extras into the guarantee's slots, and then free their slots in the block."""
    if not guarantee.takes_executors:
        return None
    can_move = block.workload.admitted and guarantee.could_replace(block)
    movable = [pod for pod in extras if can_move and guarantee.fits(pod)]
    half_moved = [pod for pod in movable if pod.name in guarantee.slots]
    others = [pod for pod in movable if pod.name not in guarantee.slots]
    if batch := half_moved + others[: guarantee.free_slots]:
        return _claim(guarantee, batch, now) or _free(block, [pod.name for pod in batch])
    for pod in (pod for pod in extras if pod.name in guarantee.slots):
        # One replica claimed a slot while another ungated the pod on other nodes, or a new pod has its name.
        latest = snapshot.pod_named(pod.name, after=guarantee.workload.name)
        if latest and latest.metadata.uid == pod.metadata.uid:
            return _free(guarantee, [pod.name])
    return None


def free_unused(snapshot: ExecutorReads, reservation: Reservation, name: str, now: datetime) -> Write | None:
    """Free the slot of a pod that is gone, has finished, or was ungated for another Workload."""
    if name not in reservation.slots:
        return None
    # The pod is read after the Workload, since the claim may be that of a new pod with the same name.
    pod = snapshot.pod_named(name, after=reservation.workload.name)
    if pod and pod.uses_quota(now) and reservation.may_be_used_by(pod):
        return None
    is_last = isinstance(reservation, Block) and len(reservation.slots) == 1
    if is_last and not reservation.workload.deleting:
        return workload_writes.delete(reservation.workload)
    return _free(reservation, [name])


def _claim(reservation: Reservation, pods: Collection[Pod], now: datetime) -> Write | None:
    if reservation.slots.is_confirmed_for(pods):
        return None
    record = {names.SLOTS_ANNOTATION: str(reservation.slots.claimed_by(pods))}
    marks = reservation.marks_of_claim(now)
    return workload_writes.annotate(Action.CLAIM_SLOT, reservation.workload, {**record, **marks})


def _free(reservation: Reservation, pod_names: Collection[str]) -> Write:
    record = {names.SLOTS_ANNOTATION: str(reservation.slots.without(pod_names))}
    due = EXTRAS_DUE if isinstance(reservation, Guarantee) else {}
    return workload_writes.annotate(Action.FREE_SLOT, reservation.workload, record | due)
