"""A job's history as a sequence, with each transition once, however many places record it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import zip_longest

from usher_cli.commands.explain.history import History
from usher_cli.inspection.events import Event
from usher_core.model.conditions import ConditionType
from usher_core.model.names import Reason, State
from usher_core.model.workload import Workload

_EVICTED_DUE_TO = "EvictedDueTo"
_AT_ONCE = timedelta(seconds=1)


class Change(StrEnum):
    """In the order of one run. The next run begins again at the top."""

    CREATED = "Created"
    QUEUED = "Queued"
    QUOTA_RESERVED = "QuotaReserved"
    ADMITTED = "Admitted"
    STARTED = "Started"
    FINISHED = "Finished"
    EVICTED = "Evicted"
    STOPPED = "Stopped"


_CYCLE = list(Change)
_USHERS = {Reason.STARTED: Change.STARTED, Reason.STOPPED: Change.STOPPED, Reason.FINISHED: Change.FINISHED}


@dataclass(frozen=True)
class Transition:
    time: datetime
    change: Change
    detail: str = ""
    """Of an eviction, Kueue's reason."""
    workload_uid: str = ""
    message: str = ""
    """Of an eviction, Kueue's words."""

    @property
    def second(self) -> datetime:
        return self.time.replace(microsecond=0)


def transitions(history: History) -> list[Transition]:
    """Oldest first."""
    job, workload = history.job, history.workload
    created = job.metadata.creation_timestamp
    first = [Transition(created, Change.CREATED, job.kind.resource.kind)] if created else []
    end = _end(workload)
    of_job = {change: _announced(history, reason) for reason, change in _USHERS.items()}
    of_job[Change.STARTED] = _with_recorded_start(history, of_job[Change.STARTED])
    if end:
        of_job[Change.FINISHED] = [each for each in of_job[Change.FINISHED] if each.time < end[0].time]
    between = _interleaved([_of_workloads(history), *of_job.values()], _next_change(history))
    return sorted([*first, *between, *end], key=lambda each: each.second)


def _end(workload: Workload | None) -> list[Transition]:
    finished = workload.if_true(ConditionType.FINISHED) if workload else None
    if not (finished and finished.last_transition_time):
        return []
    return [Transition(finished.last_transition_time, Change.FINISHED, finished.reason)]


def _announced(history: History, reason: Reason) -> list[Transition]:
    found = (
        Transition(time, _USHERS[reason], event.message)
        for event in history.job_events
        if event.reason == reason
        for time in event.times
    )
    return sorted(found, key=lambda each: each.time)


def _with_recorded_start(history: History, announced: Sequence[Transition]) -> list[Transition]:
    job = history.job
    detail = "Ungated by Usher" if job.is_pod else "Unsuspended by Usher"
    starts = [replace(each, detail=detail) for each in announced]
    if job.started_at:
        recorded = Transition(job.started_at.astimezone(UTC), Change.STARTED, detail)
        return sorted([*_without_event_of(recorded, starts), recorded], key=lambda each: each.time)
    return starts


def _of_workloads(history: History) -> list[Transition]:
    workload = history.workload
    reported = sorted(_reported(history.workload_events), key=lambda each: each.time)
    found = [
        each for before, each in zip([None, *reported], reported, strict=False) if not _repeats(each, before)
    ]
    if workload:
        own = [each for each in found if each.workload_uid == workload.metadata.uid]
        latest = [*_conditions(workload)]
        for condition in latest:
            own = _without_event_of(condition, own)
        others = [each for each in found if each.workload_uid != workload.metadata.uid]
        found = sorted([*others, *_queued(workload), *own, *latest], key=lambda each: each.second)
    return [each for each, after in zip_longest(found, found[1:]) if not _is_admitted_at_once(each, after)]


def _reported(events: Sequence[Event]) -> Iterator[Transition]:
    for event in events:
        if event.reason in (Change.QUOTA_RESERVED, Change.ADMITTED):
            change, detail = Change(event.reason), event.message
        elif event.reason.startswith(_EVICTED_DUE_TO):
            change, detail = Change.EVICTED, event.reason.removeprefix(_EVICTED_DUE_TO)
        else:
            continue
        yield from (
            Transition(time, change, detail, event.involved_object.uid, event.message) for time in event.times
        )


def _repeats(one: Transition, before: Transition | None) -> bool:
    """Kueue acts from a cache, so it may make and report a change twice."""
    if before is None or (one.change, one.workload_uid) != (before.change, before.workload_uid):
        return False
    return one.time - before.time < _AT_ONCE


def _queued(workload: Workload) -> Iterator[Transition]:
    if created := workload.metadata.creation_timestamp:
        yield Transition(created, Change.QUEUED, f"Workload {workload.name}", workload.metadata.uid)


def _conditions(workload: Workload) -> Iterator[Transition]:
    """Those that are true. One that is false has lost the time at which it became true."""
    for change in (Change.QUOTA_RESERVED, Change.ADMITTED, Change.EVICTED):
        condition = workload.if_true(ConditionType(change.value))
        if condition and condition.last_transition_time:
            detail = condition.reason if change is Change.EVICTED else _admission(workload)
            yield Transition(
                condition.last_transition_time, change, detail, workload.metadata.uid, condition.message
            )


def _admission(workload: Workload) -> str:
    if workload.status.admission is None:
        return ""
    flavors = sorted({flavor for each in workload.assignments for flavor in each.flavors.values()})
    on = f", on {' and '.join(flavors)}" if flavors else ""
    return f"ClusterQueue {workload.status.admission.cluster_queue}{on}"


def _without_event_of(stored: Transition, reported: Sequence[Transition]) -> list[Transition]:
    """An Event follows its write, by the same clock. Later ones came after the Workload was read."""
    since = [
        i for i, each in enumerate(reported) if each.change is stored.change and each.time >= stored.time
    ]
    same = min(since, key=lambda i: (reported[i].second, -i), default=None)
    return [each for i, each in enumerate(reported) if i != same]


def _is_admitted_at_once(one: Transition, after: Transition | None) -> bool:
    """A reservation is worth a row only if something, such as an admission check, came between."""
    if after is None or (one.change, after.change) != (Change.QUOTA_RESERVED, Change.ADMITTED):
        return False
    return after.time - one.time < _AT_ONCE


def _next_change(history: History) -> Change:
    """What would follow the last transition, if the job went on from where it is."""
    job, workload = history.job, history.workload
    evicted = workload is not None and workload.if_true(ConditionType.EVICTED) is not None
    if not job.progress.suspended or (job.progress.finished and not evicted):
        return Change.STOPPED
    may_start = workload is not None and workload.reserved and not evicted and job.state != State.STOPPING
    return Change.STARTED if may_start else Change.QUEUED


def _interleaved(sequences: Sequence[Sequence[Transition]], following: Change) -> list[Transition]:
    """Keeps the order of each sequence. Within a second, the order of a run decides between them.

    One second can hold a stop and the next start, or a start and its stop. So this works back from the
    present, which is known, and not from the first Event, which may have expired.
    """
    remaining, merged = [list(each) for each in sequences], []
    while remaining := [each for each in remaining if each]:
        latest = max(remaining, key=lambda each: (each[-1].second, -_steps(each[-1].change, following)))
        merged.append(latest.pop())
        following = merged[-1].change
    return merged[::-1]


def _steps(earlier: Change, later: Change) -> int:
    return (_CYCLE.index(later) - _CYCLE.index(earlier)) % len(_CYCLE) or len(_CYCLE)
