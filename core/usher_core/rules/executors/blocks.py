"""Gives a block's quota back: an empty slot soon, and an evicted block's slots as its executors end."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.rules import pods
from usher_core.rules.executors import claims, client_mode, counting
from usher_core.rules.executors.run import Run
from usher_core.rules.records.block import Block
from usher_core.rules.snapshot import ExecutorReads, GroupSnapshot
from usher_core.rules.steps import Write
from usher_core.rules.workload import evictions, workload_writes


def give_back(block: Block, now: datetime) -> Write | None:
    """Give Kueue the slots that a block will not use. It never grants them again."""
    workload, is_open = block.workload, block.is_open(now)
    if workload.deleting or (block.waits and not block.is_of_version_2) or (is_open and not block.is_claimed):
        return None
    if not block.slots:
        return workload_writes.delete(workload)
    kept = max(len(block.slots), block.count if is_open else 0)
    # An ending block's pods go at about the same time, so their slots go back by halves and not one by one.
    is_enough = 2 * kept <= block.charged if block.is_ending else kept < block.charged
    if workload.has_quota and is_enough:
        return workload_writes.reclaim(workload, {block.pod_set: block.size - kept})
    return None


def end(snapshot: GroupSnapshot, block: Block, run: Run) -> Write | None:
    """Delete the executors of a block that is evicted or lost. Each keeps its slot until it is gone."""
    if block.has_deleted_its_pods or not block.slots:
        return None
    # A gated pod stays, and waits for another slot.
    if gated := next((pod for pod in run.waiting if pod.name in block.slots), None):
        return claims.take_back(gated, block)
    if to_delete := [p for p in snapshot.pods_of(block) if p.live or (p.terminating and p.has_long_grace)]:
        return delete_pods(snapshot, block, to_delete, run.now)
    return workload_writes.annotate(Action.BAR_START, block.workload, {names.RELEASING_ANNOTATION: "true"})


def delete_pods(snapshot: ExecutorReads, block: Block, own: Sequence[Pod], now: datetime) -> Write:
    """Delete running executors of a block that is ending, after counting them if they were preempted."""
    live = [pod for pod in own if pod.live]
    is_preempted = live and evictions.was_preempted(block.workload)
    preempted = (block.workload.cluster_queue, len(live)) if is_preempted else None
    if snapshot.group.in_client_mode:
        event = client_mode.preemption_event(snapshot, own[0], block, now)
        return replace(pods.delete(*own), then=event, preempted=preempted)
    noted = counting.note_preemption(snapshot, live, block, now)
    return replace(noted, preempted=preempted) if noted else pods.delete(*own)
