"""Counts the executors that a running job loses, in the record on its Workload."""

from datetime import datetime, timedelta

from usher_core.model.conditions import ConditionType
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.losses import CrashRounds, How, Losses, LossGroup
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Done, Write
from usher_core.rules.workload import evictions, workload_writes

_CRASH_LOOP_PAUSE = timedelta(seconds=10)


def note_preemption(
    snapshot: ExecutorSnapshot, pod: Pod, extra: Workload, guarantee: Guarantee, now: datetime
) -> Write | None:
    """Count an executor before Usher deletes it for an eviction."""
    losses, uid = guarantee.losses, evictions.preemptor_uid(extra)
    if not evictions.was_preempted(extra) or losses.counts(pod.metadata.uid) or not guarantee.takes_executors:
        return None
    known = next((group.cause for group in losses.groups if uid and group.preemptor_uid == uid), None)
    eviction = extra.if_true(ConditionType.EVICTED)
    at = (eviction and eviction.last_transition_time) or now
    cause = known or evictions.look_up(snapshot, extra)
    loss = LossGroup(how=How.PREEMPTED, cause=cause, preemptor_uid=uid, first=at, last=at, last_pod=pod.name)
    return _record(guarantee, losses.with_loss(pod.metadata.uid, loss))


def note_crash(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, now: datetime) -> Write | None:
    """Count an executor that has crashed, before its quota is freed.

    Spark deletes such a pod within a second, so `pod` may come from an event. It counts only if Usher's own
    records show that a pod of that name had quota.
    """
    crash = pod.crash
    if crash is None or (extra and extra.if_true(ConditionType.EVICTED)):
        return None
    guarantee = Guarantee.of(snapshot.workload(pod.guarantee_name))
    if guarantee is None or not guarantee.takes_executors or guarantee.losses.counts(pod.metadata.uid):
        return None
    if not ((extra and extra.admitted) or pod.name in guarantee.slots):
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
