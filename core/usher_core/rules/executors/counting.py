"""Counts the executors that a running job loses, in the record on its Workload."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from usher_core.model.conditions import ConditionType
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.rules.records.block import Block
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.losses import CrashRounds, How, Losses, LossGroup
from usher_core.rules.snapshot import ExecutorReads
from usher_core.rules.steps import Done, Write
from usher_core.rules.workload import evictions, workload_writes

_CRASH_LOOP_PAUSE = timedelta(seconds=10)


def note_preemption(
    snapshot: ExecutorReads, pods: Sequence[Pod], block: Block, now: datetime
) -> Write | None:
    """Count a block's executors before Usher deletes them for an eviction."""
    victim, guarantee = block.workload, snapshot.guarantee()
    if not (pods and guarantee and guarantee.takes_executors and evictions.was_preempted(victim)):
        return None
    losses, uid = guarantee.losses, evictions.preemptor_uid(victim)
    if losses.counts(victim.metadata.uid) or block.has_deleted_its_pods:
        return None
    known = next((group.cause for group in losses.groups if uid and group.preemptor_uid == uid), None)
    eviction = victim.if_true(ConditionType.EVICTED)
    at = (eviction and eviction.last_transition_time) or now
    loss = LossGroup(
        how=How.PREEMPTED,
        cause=known or evictions.look_up(snapshot, victim),
        preemptor_uid=uid,
        count=len(pods),
        first=at,
        last=at,
        last_pod=pods[-1].name,
    )
    return _record(guarantee, losses.with_loss(victim.metadata.uid, loss))


def note_crash(snapshot: ExecutorReads, pod: Pod, now: datetime) -> Write | None:
    """Count an executor that has crashed, before its quota is freed.

    Spark deletes such a pod within a second, so `pod` may come from an event. It counts only if Usher's own
    records show that a pod of that name had quota.
    """
    crash, block = pod.crash, snapshot.block(pod.block_name)
    in_block = block is not None and block.has(pod)
    if crash is None or (block and in_block and block.is_ending):
        return None
    guarantee = snapshot.guarantee()
    if guarantee is None or not guarantee.takes_executors or guarantee.losses.counts(pod.metadata.uid):
        return None
    if not (in_block or pod.name in guarantee.slots):
        return None
    # Executors exit with an error when their driver goes, which is no fault of theirs.
    drivers = snapshot.drivers_of(pod)
    if drivers is not None and not any(driver.live for driver in drivers):
        return None
    at = min(crash.at or now, now).replace(microsecond=0)
    loss = LossGroup(how=How.CRASHED, cause=crash.cause, first=at, last=at, last_pod=pod.name)
    losses = guarantee.losses.with_loss(pod.metadata.uid, loss)
    if drivers:
        started = pod.status.start_time or pod.metadata.creation_timestamp or at
        this = CrashRounds(
            driver_uid=drivers[0].metadata.uid, profile=pod.resource_profile, started=started, crashed=at
        )
        losses = losses.with_round(this, life=at - (crash.started_at or started))
    return _record(guarantee, losses)


def pause_in_crash_loop(guarantee: Guarantee, now: datetime) -> Done | None:
    """Keep a new executor gated for a moment, in a job that runs on although its executors keep crashing."""
    loop = guarantee.losses.crash_loop(now)
    if loop and now < loop.crashed + _CRASH_LOOP_PAUSE:
        return Done(look_again=True, detail="Its job's executors keep crashing, so it starts after a pause.")
    return None


def _record(guarantee: Guarantee, losses: Losses) -> Write:
    return workload_writes.annotate(Action.NOTE_LOSS, guarantee.workload, losses.annotation)
