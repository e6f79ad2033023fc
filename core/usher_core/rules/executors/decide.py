"""Decides the next step for one executor that runs or has ended. The branches are in order of precedence.

The reads are in this order: the pod, its block, the job's Workload. An extra that moves claims its slot in
the guarantee before it frees the one in its block, so this order finds it in at least one of them.
"""

from datetime import datetime

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.pod import Pod
from usher_core.rules import pods
from usher_core.rules.executors import blocks, claims, counting
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Done, Step, Write
from usher_core.rules.workload import workload_writes


def decide_for_executor(snapshot: ExecutorSnapshot, now: datetime) -> Step:
    name = snapshot.ref.name
    pod = snapshot.pod_named(name)
    if write := _note_crash(snapshot, pod, now) or _leave_blocks(snapshot, pod, now):
        return write
    if pod is None or not pod.uses_quota(now):
        # An ending run drops all its slots at once.
        guarantee = snapshot.guarantee()
        goes_on = guarantee and guarantee.takes_executors
        return (goes_on and guarantee and claims.free_unused(snapshot, guarantee, name, now)) or Done()
    if pod.gated:
        return Done(needs_group=not pod.terminating)
    block = snapshot.block(pod.block_name)
    block = block if block and block.has(pod) else None
    if pod.terminating:
        return pods.delete(pod) if pod.has_long_grace and block and block.is_ending else Done()
    guarantee = snapshot.guarantee()
    if block:
        return _in_block(snapshot, pod, block, guarantee, now)
    if snapshot.group.in_client_mode or (guarantee and guarantee.takes_executors):
        has_lost_its_block = pod.ungated_as_extra and not (guarantee and name in guarantee.slots)
        return pods.delete(pod) if has_lost_its_block else Done()
    # The job is ending or being stopped, or Usher was uninstalled in this run.
    return pods.delete(pod) if _outlives_its_driver(snapshot, pod) else Done()


def _note_crash(snapshot: ExecutorSnapshot, pod: Pod | None, now: datetime) -> Write | None:
    """Count an executor that has crashed. If its pod is gone, its last event says how it ended."""
    if pod and pod.uses_quota(now):
        return None
    ended = pod or snapshot.reported
    return counting.note_crash(snapshot, ended, now) if ended and ended.crash else None


def _leave_blocks(snapshot: ExecutorSnapshot, pod: Pod | None, now: datetime) -> Write | None:
    """Free the slots that this pod, or an earlier one of its name, no longer uses, and give them back."""
    named = dict.fromkeys([*snapshot.named_workloads, *([pod.block_name] if pod else [])])
    for block in filter(None, map(snapshot.block, named)):
        name = snapshot.ref.name
        has_claim = pod and block.group.has_waiting(pod) and pod.uses_quota(now) and name in block.slots
        if pod and has_claim and not block.fits(pod):
            return claims.take_back(pod, block)
        is_in_use = pod and pod.uses_quota(now) and block.has(pod)
        write = None if is_in_use else claims.free_unused(snapshot, block, name, now)
        if write := write or blocks.give_back(block, now):
            return write
    return None


def _in_block(
    snapshot: ExecutorSnapshot, pod: Pod, block: Block, guarantee: Guarantee | None, now: datetime
) -> Step:
    if guarantee and (write := claims.move(snapshot, [pod], block, guarantee, now)):
        return write
    if block.is_ending:
        # The group counts and deletes a block's pods together. It misses one that has lost its labels.
        is_left_over = block.is_of_version_2 or block.has_deleted_its_pods
        return blocks.delete_pods(snapshot, block, [pod], now) if is_left_over else Done(needs_group=True)
    # One ready executor makes its block ready. Otherwise one that finds no node would have the rest evicted.
    if pod.ready and not block.workload.if_true(ConditionType.PODS_READY):
        return workload_writes.report_readiness(block.workload, True, now)
    return Done()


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
