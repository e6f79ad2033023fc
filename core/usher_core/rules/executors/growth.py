"""Asks Kueue for a job's next block, and keeps each of its blocks at the priority that its share gives it.

A job has at most one waiting block for each shape of executor, however many executors wait. No waiting block
may outrank a running one even for a moment, so waiting blocks fall first and rise last.

Kueue preempts for one Workload of a queue at a time, and each turn lasts until the victims have ended. So in
a full queue, a block asks for all that is due to its job. Once admitted it keeps only its usual size, since
the job could otherwise lose all of that at once. The next block asks for the rest, which is free by then.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, Self

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.kind import InvalidJob
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.rules.executors import client_mode, shares, yielding
from usher_core.rules.executors.run import Run
from usher_core.rules.executors.shares import Holding, Scale
from usher_core.rules.executors.ungating import Obstacle
from usher_core.rules.records.block import Block, Rank
from usher_core.rules.reporting.pending import is_preempting, verdict
from usher_core.rules.snapshot import GroupSnapshot
from usher_core.rules.steps import Create, Done, Patch, Write
from usher_core.rules.workload import capacity, extras_priority, workload_spec, workload_writes

PARTS = 8
"""A block is usually this part of what its job holds, so that losing one costs the job little."""

# Quota that Kueue has freed is divided among this many blocks at most, since they are admitted in turn.
_MOST_PIECES = 8
# If Kueue preempts for a small block and refuses a larger one, the two sizes would otherwise take turns.
_MAX_EDITS = 32


class Size(NamedTuple):
    asked: int
    usual: int
    surplus_of: str = ""
    """The block that has just given these slots back, if any."""

    @property
    def annotations(self) -> dict[str, str]:
        surplus = {names.SURPLUS_OF_ANNOTATION: self.surplus_of} if self.surplus_of else {}
        return {names.USUAL_SIZE_ANNOTATION: str(self.usual), **surplus}

    @classmethod
    def of(cls, slots: int) -> Self:
        return cls(slots, slots)


def steps(snapshot: GroupSnapshot, run: Run) -> Iterator[Write | Done | None]:
    scale_of = cache(partial(Scale.of, snapshot, snapshot.group.namespace))
    holding, regraded = _regrade(run, scale_of)
    later: list[Write | Done | None] = []
    for shape, (pod, *_) in run.by_shape.items():
        if not run.lacking(shape):
            continue
        block = run.waiting_block(shape)
        try:
            queue, known = _queue_and_rank(snapshot, run, pod, block)
            scale = scale_of(queue)
            size = _size(snapshot, run, scale, holding, known, pod)
            rank = holding.rank_of_next(scale, known, pod.requests, size.asked)
            step = (
                _edit(snapshot, run, block, rank, size)
                if block
                else _create(snapshot, run, pod, queue, rank, size)
            )
        except Obstacle as obstacle:
            later.append(obstacle.warning(snapshot, run.now))
            continue
        falls = block and rank.priority < block.rank.priority
        if falls or (not block and all(rank.priority <= each.rank.priority for each in run.blocks)):
            yield step
        later.append(step)
        holding = replace(holding, promoted=holding.promoted + size.asked * rank.is_promoted)
    if regraded:
        yield Write(Action.UPDATE_PRIORITY, regraded[0], also=tuple(regraded[1:]))
    yield from later


def _regrade(run: Run, scale_of: Callable[[str], Scale | None]) -> tuple[Holding, list[Patch]]:
    """Return what the job holds, and a patch for each block with quota whose rank is out of date."""
    holding, patches = Holding.of(run.guarantee), []
    for block in (each for each in run.blocks if each.is_held):
        if block.is_of_version_2 and block.group.in_client_mode:
            # Format version 2 did not record the session, so its group has those of the whole namespace.
            continue
        known, workload = _with_jobs_priority(run, block.rank, has_quota=True), block.workload
        rank = holding.rank_of_next(scale_of(workload.spec.queue_name), known, block.slot_size, block.charged)
        holding = holding.with_block(rank, block.slot_size, block.charged)
        if rank != block.rank:
            patches.append(workload_writes.patch_of(workload, extras_priority.to_rank(rank)))
    return holding, patches


def is_refused(block: Block) -> bool:
    """Return whether Kueue has looked at a waiting block, and found no way to make room for it."""
    return block.waits and verdict(block.workload) is not None and not is_preempting(block.workload)


def _with_jobs_priority(run: Run, rank: Rank, *, has_quota: bool) -> Rank:
    return (
        replace(rank, job_priority=run.guarantee.priority_for(has_quota=has_quota)) if run.guarantee else rank
    )


def _queue_and_rank(snapshot: GroupSnapshot, run: Run, pod: Pod, block: Block | None) -> tuple[str, Rank]:
    """Return the LocalQueue for the pod's block, and its job's priority with the grade that it has so far."""
    if block:
        return block.workload.spec.queue_name, _with_jobs_priority(run, block.rank, has_quota=False)
    if run.guarantee:
        return run.guarantee.workload.spec.queue_name, Rank(run.guarantee.priority_for(has_quota=False), 1)
    queue, priority = client_mode.queue_and_priority(snapshot, pod)
    return queue, Rank(priority, 1)


def _size(
    snapshot: GroupSnapshot, run: Run, scale: Scale | None, holding: Holding, known: Rank, pod: Pod
) -> Size:
    """Return the size of the block for the waiting executors that are like this pod."""
    lacking, block = run.lacking(pod.shape), run.waiting_block(pod.shape)

    def usual(more: int) -> int:
        return max(1, (holding.executors + more) // PARTS)

    if block and (block.workload.has_quota or not block.workload.spec.active):
        return Size(block.size, block.usual_size)
    flavors = capacity.usable_flavors(snapshot, scale.queue, pod.spec) if scale else set()
    if capacity.has_topology(snapshot, flavors):
        return Size.of(1)
    if promotions := holding.promotions_left(pod.requests):
        return Size.of(min(promotions, lacking))
    least = min(usual(0), lacking)
    # Kueue says nothing of a block that is just like one that it has refused.
    is_ignored = block and verdict(block.workload) is None and not block.is_new(run.now)
    if block and (is_refused(block) or is_ignored or block.workload.metadata.generation > _MAX_EDITS):
        return Size.of(min(least, block.size))
    if scale is None:
        return Size.of(least)
    newest = run.blocks[-1] if run.blocks else None
    if newest and newest.shape == pod.shape and (rest := min(newest.surplus(run.now), lacking)):
        return Size(rest, min(rest, newest.usual_size), surplus_of=newest.workload.name)
    free = capacity.usable_slots(snapshot, scale.queue, scale.quota.available, pod.spec, pod.requests)
    if free and not (block and is_preempting(block.workload)):
        # Free quota is taken ahead of Spark, which asks for a few executors at a time.
        return Size(block.size, block.usual_size) if block else Size.of(min(free, usual(min(free, lacking))))
    asked = max(least, min(block.size, lacking) if block else 0)
    job_priority, group = known.job_priority, snapshot.group
    if asked < lacking:
        due = shares.obtainable(snapshot, scale, group, holding, job_priority, pod, lacking)
        asked = max(asked, due)
    return Size(asked, min(asked, max(usual(asked), math.ceil(asked / _MOST_PIECES))))


def _edit(snapshot: GroupSnapshot, run: Run, block: Block, rank: Rank, size: Size) -> Write | None:
    workload = block.workload
    patch = extras_priority.to_rank(rank)
    if size.asked != block.size:
        patch["spec"]["podSets"] = workload_spec.block_pod_sets(workload.spec.pod_sets[0], size.asked)
        patch["metadata"]["annotations"] = size.annotations
        return workload_writes.edit(Action.UPDATE_WORKLOAD, workload, patch)
    if rank != block.rank:
        return workload_writes.edit(Action.UPDATE_PRIORITY, workload, patch)
    if not (workload.has_quota and workload.if_true(ConditionType.EVICTED)):
        return None
    # The same block is queued again. A new one would lose its backoff, or undo its deactivation, and so loop.
    return yielding.begin(snapshot, block, run.now) or workload_writes.release(
        workload, run.now, dequeued=False
    )


def _create(snapshot: GroupSnapshot, run: Run, pod: Pod, queue: str, rank: Rank, size: Size) -> Write | Done:
    """Create a block. Its name follows from the others', so that two replicas cannot each make one."""
    if guarantee := run.guarantee:
        if write := extras_priority.before_first_extra(guarantee):
            return write
        if guarantee.free_slots and not guarantee.has_had_executors:
            return workload_writes.annotate(
                Action.PROMOTE, guarantee.workload, {names.PROMOTED_ANNOTATION: pod.name}
            )
    name = f"{snapshot.group.name}-{max((block.number for block in run.blocks), default=0) + 1}"
    # Blocks of all shapes compete for one name, and the refusal of one must not stop the others.
    subject = f"{Action.CREATE_WORKLOAD} {pod.shape}"
    if refusal := snapshot.refusals.get(subject):
        cause = f"The API server refuses its Workload: {refusal}"
        raise Obstacle(pod, Notice(Reason.SCHEDULING_FAILURE, cause))
    if taken := snapshot.workload(name):
        if taken.guarantee_name == snapshot.group.guarantee_name:
            return Done(look_again=True, detail="Another replica has just made a block.")
        cause = f"Workload {name} is not the one that Usher would make for it"
        raise Obstacle(pod, Notice(Reason.FOREIGN_WORKLOAD, cause, "Delete that Workload"))
    try:
        manifest = workload_spec.new_block(name, pod, queue, rank, size.asked, run.workload)
    except InvalidJob as invalid:
        raise Obstacle(pod, Notice.of(invalid)) from None
    manifest["metadata"]["annotations"] |= size.annotations
    # A driver that Usher started has its settings, even if its job has no Workload any more.
    is_unprepared = snapshot.group.in_client_mode and not run.blocks
    warning = client_mode.settings_warning(pod, run.now) if is_unprepared else None
    create = Create(Ref(WORKLOADS, snapshot.group.namespace, name), manifest)
    return Write(Action.CREATE_WORKLOAD, create, warning, refusable=True, refused_as=subject)
