"""Builds the Timeline section: what has happened to a job, and which parts of its past are unknown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from usher_cli.commands.explain.explanation import Section
from usher_cli.commands.explain.history import Change, History, Transition, transitions
from usher_cli.console.output import Row, counted, first_few
from usher_cli.inspection.job import Inspection
from usher_core.model.manifest import timestamp, utc_now
from usher_core.model.text import clean
from usher_core.rules.steps import Absent

FIRST_ROWS, LAST_ROWS = 6, 24
_DETAIL_WIDTH = 100
# This is the default of the API server's --event-ttl. No client can read the actual value.
_EVENT_TTL = timedelta(hours=1)


def section(inspection: Inspection) -> Section:
    return section_of(History.read(inspection), utc_now())


def section_of(history: History, now: datetime) -> Section:
    found = transitions(history)
    left_out = found[FIRST_ROWS:-LAST_ROWS]
    shown = [*found[:FIRST_ROWS], *found[-LAST_ROWS:]] if left_out else found
    notes = [*_unseen(history, now), *_without_a_time(history, found), *_left_out(left_out)]
    return Section("Timeline", notes, [_row(history, each) for each in shown])


def _row(history: History, transition: Transition) -> Row:
    preemptor = history.preemptor_in(transition.message) if transition.change is Change.EVICTED else ""
    detail = clean(transition.detail + (f" for {preemptor}" if preemptor else ""), _DETAIL_WIDTH)
    return {"time": timestamp(transition.time), "event": transition.change.value, "detail": detail}


def _unseen(history: History, now: datetime) -> Iterator[str]:
    created = history.job.metadata.creation_timestamp
    if history.found_workload is Absent.FORBIDDEN:
        yield "You may not read its Workload, so when it was queued and how often it was evicted are unknown."
    if history.events_forbidden:
        yield "You may not list Events, so admissions, starts and stops may be missing."
    elif created and now - created > _EVENT_TTL:
        yield "Events expire, by default after an hour, so older admissions, starts and stops may be missing."


def _without_a_time(history: History, found: Sequence[Transition]) -> Iterator[str]:
    workload = history.workload
    hidden = history.events_forbidden or history.found_workload is Absent.FORBIDDEN
    no_time = "no time that you may read" if hidden else "no stored time"
    if workload:
        uid = workload.metadata.uid
        if any(each.workload_uid not in ("", uid) for each in found):
            yield "Its Workload was replaced. Of earlier ones, only Events remain."
        timed = _evictions(each for each in found if each.workload_uid == uid)
        if untimed := Counter(history.evictions) - timed:
            have = "has" if untimed.total() == 1 else "have"
            yield f"{counted(untimed.total(), 'earlier eviction')} ({_reasons(untimed)}) {have} {no_time}."
    ends = (each.change is Change.FINISHED for each in found)
    if history.job.progress.finished and not any(ends):
        yield f"It has ended, but its end has {no_time}."


def _left_out(between: Sequence[Transition]) -> Iterator[str]:
    if between:
        evictions = _evictions(between)
        among = (
            f", with {counted(evictions.total(), 'eviction')} ({_reasons(evictions)})" if evictions else ""
        )
        span = f"from {timestamp(between[0].time)} to {timestamp(between[-1].time)}"
        yield f"Left out: {counted(len(between), 'row')} {span}{among}."


def _evictions(found: Iterable[Transition]) -> Counter[str]:
    return Counter(each.detail for each in found if each.change is Change.EVICTED)


def _reasons(counts: Counter[str]) -> str:
    return first_few(counts if len(counts) == 1 else (f"{reason}: {n}" for reason, n in counts.items()))
