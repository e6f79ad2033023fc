"""Decides the next step for a job's waiting executors and its blocks. The rules are in order of precedence.

Replicas share no lock, so the order of the reads matters: the pods come before the Workloads. Whoever ungates
writes a pod at the version that it read first. So quota is taken from a gated pod only after a write to that
pod, and from an ungated one only when it has ended or has other quota.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.rules import pods
from usher_core.rules.executors import (
    blocks,
    claims,
    client_mode,
    counting,
    growth,
    ungating,
    unusable_slots,
    yielding,
)
from usher_core.rules.executors.run import Run
from usher_core.rules.records.block import Block
from usher_core.rules.snapshot import GroupSnapshot
from usher_core.rules.steps import Done, Step, Write
from usher_core.rules.workload import workload_writes

_TOWARDS_QUOTA = (
    Action.CLAIM_SLOT,
    Action.RETURN_SLOTS,
    Action.PROMOTE,
    Action.CREATE_WORKLOAD,
    Action.UNGATE,
)


def decide_for_group(snapshot: GroupSnapshot, now: datetime) -> Step:
    waiting = snapshot.waiting()
    if snapshot.arrivals and not (waiting or snapshot.skipped):
        return Done()
    workload, guarantee = snapshot.workload(snapshot.group.guarantee_name), snapshot.guarantee()
    if workload is None and not snapshot.group.in_client_mode:
        waiting = client_mode.survivors(snapshot, waiting)
    run = Run(workload, guarantee, waiting, snapshot.blocks(), now)
    steps = _for_arrivals(snapshot, run) if snapshot.arrivals else _for_all(snapshot, run)
    # A rule that has to wait returns `Done`, which keeps none of the later rules from writing.
    outcome = Done()
    for step in filter(None, steps):
        if isinstance(step, Write):
            return step
        outcome = replace(step, look_again=step.look_again or outcome.look_again)
    return replace(outcome, open_blocks=run.open_blocks)


def _for_arrivals(snapshot: GroupSnapshot, run: Run) -> Iterator[Write | Done | None]:
    """Give new executors the slots that are at hand, which takes no list."""
    yield from _free_skipped(snapshot, run)
    if run.takes_executors:
        yield from _fill_slots(snapshot, run)
    # If Kueue has no room for the block that waits, more executors behind that block change nothing.
    is_refused = {block.shape for block in run.blocks if growth.is_refused(block) or block.yields}
    has_room = run.guarantee is not None and run.guarantee.free_slots > 0
    if run.waiting and (has_room or not run.takes_executors or not is_refused.issuperset(run.by_shape)):
        yield Done(needs_group=True)


def _for_all(snapshot: GroupSnapshot, run: Run) -> Iterator[Write | Done | None]:
    yield from _free_skipped(snapshot, run)
    yield from _move_into_guarantee(snapshot, run)
    yield from (blocks.end(snapshot, block, run) for block in run.blocks if block.is_ending)
    is_queued_again = run.guarantee is not None and run.guarantee.needs_more_quota
    if run.takes_executors and not is_queued_again:
        yield from _fill_slots(snapshot, run)
    yield from (blocks.give_back(block, run.now) for block in run.blocks)
    if not run.takes_executors:
        yield from _withdraw(run)
        return
    if is_queued_again:
        yield Done(detail="Its job is about to be queued again, with larger places.")
        return
    if snapshot.has_more_waiting() and not run.waiting:
        yield Done(look_again=True, detail="More of its executors wait.")
        return
    for block in run.unwanted_blocks:
        if block.shape in run.by_shape or not snapshot.has_more_waiting():
            yield workload_writes.delete(block.workload)
    if run.workload is None and not (snapshot.group.in_client_mode or run.waiting):
        # The job is gone, and its last blocks must not be promoted as those of a session are.
        return
    yield _if_deserved(snapshot, run, unusable_slots.give_back(snapshot, run))
    yield from (_if_deserved(snapshot, run, step) for step in growth.steps(snapshot, run))
    yield from (yielding.wait_or_resume(snapshot, block, run.now) for block in run.blocks if block.yields)


def _free_skipped(snapshot: GroupSnapshot, run: Run) -> Iterator[Write | None]:
    for name in snapshot.skipped:
        yield from (claims.free_unused(snapshot, each, name, run.now) for each in run.reservations)


def _move_into_guarantee(snapshot: GroupSnapshot, run: Run) -> Iterator[Write | None]:
    """Move running extras before any waiting executor gets a slot, since they have work to lose."""
    guarantee = run.guarantee
    if guarantee is None or not guarantee.takes_executors:
        return
    for block in sorted(run.blocks, key=lambda block: (block.is_ending, block.age), reverse=True):
        has_room = guarantee.free_slots and guarantee.could_replace(block)
        if block.slots and (has_room or block.slots.holders & guarantee.slots.holders):
            running = [pod for pod in snapshot.pods_of(block) if pod.live]
            yield claims.move(snapshot, running, block, guarantee, run.now)


def _fill_slots(snapshot: GroupSnapshot, run: Run) -> Iterator[Write | Done | None]:
    for reservation in run.reservations:
        try:
            write = claims.take(snapshot, reservation, run)
        except ungating.Obstacle as obstacle:
            yield obstacle.warning(snapshot, run.now)
            continue
        if write and isinstance(reservation, Block) and not reservation.is_claimed:
            write = yielding.begin(snapshot, reservation, run.now) or write
        yield _if_deserved(snapshot, run, write)


def _if_deserved(snapshot: GroupSnapshot, run: Run, step: Write | Done | None) -> Write | Done | None:
    """Return the step, unless it would give quota to executors that could not use it."""
    if not (run.guarantee and isinstance(step, Write) and step.action in _TOWARDS_QUOTA):
        return step
    # A pod of an earlier attempt would take the new driver's quota, and never run.
    if orphans := [pod for pod in run.waiting if _has_lost_its_driver(snapshot, pod)]:
        return pods.delete(*orphans)
    return counting.pause_in_crash_loop(run.guarantee, run.now) or step


def _has_lost_its_driver(snapshot: GroupSnapshot, pod: Pod) -> bool:
    drivers = snapshot.drivers_of(pod)
    return drivers is not None and all(driver.ended for driver in drivers)


def _withdraw(run: Run) -> Iterator[Write | Done]:
    """Delete an ending run's gated pods that have quota. The others stay, or Spark would remake them."""
    unused = (block.workload for block in run.blocks if not block.slots)
    yield from (workload_writes.delete(each) for each in unused if not each.deleting)
    is_over = run.workload is not None and run.workload.is_ushers and not run.workload.has_quota
    if to_delete := [pod for pod in run.waiting if is_over or pod.name in run.claimed]:
        yield pods.delete(*to_delete)
    yield Done(detail="Its job takes no more executors.")
