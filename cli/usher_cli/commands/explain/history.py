"""Reads a job's past from its Workload and its Events, and puts it in order as a list of transitions.

A Workload's conditions keep times only for its last run. Earlier runs come from Kueue's and Usher's Events,
which expire, by default after an hour.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import zip_longest
from typing import Self

from usher_cli.inspection.job import Inspection
from usher_cli.inspection.user_client import Event
from usher_core.model import names
from usher_core.model.conditions import ConditionReason, ConditionType
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import Reason, State
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import ALL
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent

# Most of a Workload's Events are Warnings, one for each time that it did not fit.
_NORMAL = ALL.equals("type", "Normal")
_EVICTED_DUE_TO = "EvictedDueTo"
_AT_ONCE = timedelta(seconds=1)


@dataclass(frozen=True)
class History:
    """What the API server still has about a job's past."""

    job: Job
    found_workload: Workload | Absent
    evictions: Mapping[str, int]
    """How often Kueue has evicted the current Workload, by the reason of the Evicted condition."""
    job_events: Sequence[Event] = ()
    workload_events: Sequence[Event] = ()
    """The Events of the job's current Workload and of its earlier ones."""
    events_forbidden: bool = False

    @classmethod
    def read(cls, inspection: Inspection) -> Self:
        client, workload = inspection.client, inspection.workload
        job = inspection.job.under(workload)
        evictions = eviction_counts(client.get(workload.ref)) if workload else {}
        # Select Usher's Events only, because the kubelet also reports a driver pod as `Started`.
        ushers = _NORMAL.equals("reportingComponent", names.FIELD_MANAGER)
        own = client.events(inspection.namespace, ushers.equals("involvedObject.uid", job.metadata.uid))
        if own is None:
            return cls(job, inspection.found_workload, evictions, events_forbidden=True)
        # Workload names hash the job's UID. They match a replaced Workload, but none of an earlier job.
        of_workloads = _NORMAL.equals("involvedObject.kind", WORKLOADS.kind)
        selectors = (of_workloads.equals("involvedObject.name", name) for name in job.workload_names)
        kueues = [event for each in selectors for event in client.events(inspection.namespace, each) or ()]
        return cls(job, inspection.found_workload, evictions, own, kueues)

    @property
    def workload(self) -> Workload | None:
        return None if isinstance(self.found_workload, Absent) else self.found_workload

    def preemptor_in(self, message: str) -> str:
        """Return the last preemptor that Usher recorded, if Kueue's message has its UID, or else ""."""
        record = self.workload.annotation(names.PREEMPTOR_ANNOTATION) if self.workload else ""
        uid, _, job = record.partition(" ")
        return job if uid and uid in message else ""


def eviction_counts(workload: Manifest | Absent) -> dict[str, int]:
    counts: dict[str, int] = {}
    for each in dig(workload, "status", "schedulingStats", "evictions") or ():
        reason, cause = each["reason"], each.get("underlyingCause")
        # Only a deactivation has its underlying cause in the reasons of the condition and the Event.
        if cause and reason == ConditionReason.DEACTIVATED:
            reason = f"{reason}DueTo{cause}"
        counts[reason] = counts.get(reason, 0) + each["count"]
    return counts


class Change(StrEnum):
    """The kinds of transition, in the order of one run. The next run begins again at the top."""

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
    """The text of the timeline's last column. For an eviction, this is Kueue's reason."""
    workload_uid: str = ""
    message: str = ""
    """Kueue's message, which for an eviction may name the preemptor."""

    @property
    def second(self) -> datetime:
        return self.time.replace(microsecond=0)


def transitions(history: History) -> list[Transition]:
    """Return the job's transitions, oldest first. Each appears once, however many objects record it."""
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
    """Whether `one` duplicates the transition before it. Kueue acts from a cache, so it may report twice."""
    if before is None or (one.change, one.workload_uid) != (before.change, before.workload_uid):
        return False
    return one.time - before.time < _AT_ONCE


def _queued(workload: Workload) -> Iterator[Transition]:
    if created := workload.metadata.creation_timestamp:
        yield Transition(created, Change.QUEUED, f"Workload {workload.name}", workload.metadata.uid)


def _conditions(workload: Workload) -> Iterator[Transition]:
    """Yield a transition for each true condition. A false one has lost the time at which it became true."""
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
    """Return the reported transitions without the one whose Event duplicates the stored transition.

    That is the first such Event at or after the stored time, since an Event follows its write by the same
    clock. Later Events came after the Workload was read.
    """
    since = [
        i for i, each in enumerate(reported) if each.change is stored.change and each.time >= stored.time
    ]
    same = min(since, key=lambda i: (reported[i].second, -i), default=None)
    return [each for i, each in enumerate(reported) if i != same]


def _is_admitted_at_once(one: Transition, after: Transition | None) -> bool:
    """Whether `one` is a reservation that was admitted at once. Only one that waited gets a row."""
    if after is None or (one.change, after.change) != (Change.QUOTA_RESERVED, Change.ADMITTED):
        return False
    return after.time - one.time < _AT_ONCE


def _next_change(history: History) -> Change:
    """Return the change that would come next if the job went on from its current state."""
    job, workload = history.job, history.workload
    evicted = workload is not None and workload.if_true(ConditionType.EVICTED) is not None
    if not job.progress.suspended or (job.progress.finished and not evicted):
        return Change.STOPPED
    may_start = workload is not None and workload.reserved and not evicted and job.state != State.STOPPING
    return Change.STARTED if may_start else Change.QUEUED


def _interleaved(sequences: Sequence[Sequence[Transition]], following: Change) -> list[Transition]:
    """Merge the sequences by time, keeping the order of each. Within a second, the order of a run decides.

    One second can contain a stop and the next start, or a start and its stop. The merge therefore works back
    from the present, which is known, and not from the first Event, which may have expired.
    """
    remaining, merged = [list(each) for each in sequences], []
    while remaining := [each for each in remaining if each]:
        latest = max(remaining, key=lambda each: (each[-1].second, -_steps(each[-1].change, following)))
        merged.append(latest.pop())
        following = merged[-1].change
    return merged[::-1]


def _steps(earlier: Change, later: Change) -> int:
    return (_CYCLE.index(later) - _CYCLE.index(earlier)) % len(_CYCLE) or len(_CYCLE)
