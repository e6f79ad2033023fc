"""Moves a job's blocks to a new priority, so that no waiting block ever outranks the job.

Otherwise Kueue would preempt the job for its own block. The job's Workload records the priority that its
blocks have settled at. Waiting blocks rank below the lower of that and the job's priority, and running ones
below the higher. So the waiting blocks fall first, and the job follows once the record has caught up.
"""

from dataclasses import replace

from usher_core.model import names
from usher_core.model.classes import PriorityClass
from usher_core.model.manifest import Manifest
from usher_core.model.names import Action
from usher_core.model.resources import WORKLOAD_PRIORITY_CLASSES, Ref
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block, Group, Rank
from usher_core.rules.records.guarantee import EXTRAS_DUE, Guarantee
from usher_core.rules.snapshot import Snapshot, blocks_read
from usher_core.rules.steps import Absent, Get, Write
from usher_core.rules.workload import workload_writes


def follow_job(snapshot: Snapshot, guarantee: Guarantee) -> Write | None:
    """Settle the extras at the job's priority, or at its class's value if that is lower.

    Kueue copies a class's new value to the job's Workload. The admission policy has it wait for this.
    """
    if not guarantee.tracks_priority:
        return None
    target, ref = guarantee.job_priority, guarantee.workload.spec.priority_class_ref
    may_differ = not snapshot.can_skip_class_read(guarantee)
    if may_differ and ref and ref.kind == WORKLOAD_PRIORITY_CLASSES.kind:
        found = snapshot.get(Get(Ref(WORKLOAD_PRIORITY_CLASSES, "", ref.name), PriorityClass.model_validate))
        target = target if isinstance(found, Absent) else min(target, found.value)
    return settle(snapshot, guarantee, target)


def before_first_extra(guarantee: Guarantee) -> Write | None:
    """Record the extras' priority, if the start has not. Until then the job's class is never reread."""
    return None if guarantee.tracks_priority else _record(guarantee.workload, str(guarantee.job_priority))


def settle(snapshot: Snapshot, guarantee: Guarantee, target: int) -> Write | None:
    """Return the next write towards extras that have settled at `target`, or None once they have."""
    workload, (settled, *_) = guarantee.workload, guarantee.extras_priorities
    if workload.annotation(names.EXTRAS_PRIORITY_ANNOTATION) == str(target):
        return None
    if target < guarantee.priority_for(has_quota=False):
        # The target is recorded first, so that no new extra is queued above it meanwhile.
        return _record(workload, f"{settled} {target}")
    group = Group(snapshot.ref.namespace, workload.name)
    for listed in snapshot.require_all(blocks_read(group)) if target < settled else ():
        # Each block is read singly, because a write does not refresh the list.
        block = Block.of(snapshot.workload(listed.workload.name)) if _outranks(listed, target) else None
        if block and _outranks(block, target):
            patch = to_rank(replace(block.rank, job_priority=target))
            return workload_writes.edit(Action.UPDATE_PRIORITY, block.workload, patch)
    return _record(workload, str(target))


def to_rank(rank: Rank) -> Manifest:
    """Return the patch that gives a block its priority."""
    return {"metadata": {"labels": rank.labels}, "spec": {"priority": rank.priority}}


def _outranks(block: Block, job_priority: int) -> bool:
    return block.waits and block.rank.job_priority > job_priority


def _record(workload: Workload, value: str) -> Write:
    return workload_writes.annotate(
        Action.SETTLE_PRIORITY, workload, {names.EXTRAS_PRIORITY_ANNOTATION: value, **EXTRAS_DUE}
    )
