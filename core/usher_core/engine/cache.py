"""Caches all that a process keeps from one event to the next. Losing any of it costs only requests.

Replicas share none of it. So a job that is queued or started within `ANSWER_SECONDS` of an edit to a class or
a pod default may get the old value. A replica may also let a burst of executors pass a job that has just
begun to wait.
"""

import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import NamedTuple, TypeVar

from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import STATE_LABEL, Action, State
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    LIMIT_RANGES,
    LOCAL_QUEUES,
    PRIORITY_CLASSES,
    RESOURCE_FLAVORS,
    RUNTIME_CLASSES,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
    Ref,
)
from usher_core.rules.records.block import Group
from usher_core.rules.steps import Absent, Answer, Awaited, Done, Find, Get, Read, Write
from usher_core.rules.workload.priority import DEFAULT_CLASS

K = TypeVar("K")
V = TypeVar("V")

ANSWER_SECONDS = 1.0
_LONE_AFTER_SECONDS = 3.0
MAX_VERSIONS = 10_000
"""How many versions are kept, which is enough for the events that a burst leaves waiting in the Broker."""

_SHARED_BY_JOBS = (
    *(WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES, RESOURCE_FLAVORS, RUNTIME_CLASSES),
    *(LOCAL_QUEUES, CLUSTER_QUEUES),
)
_TOWARDS_A_START = (
    Action.CREATE_WORKLOAD,
    Action.RECORD_START,
    Action.START,
    Action.CLAIM_SLOT,
    Action.UNGATE,
)


class Cached(NamedTuple):
    answer: Answer
    asked_after: str
    """A timestamp that the API server's clock had reached before the read."""

    def serves(self, read: Read, job: Manifest | None) -> bool:
        """Return whether a decision about this job may use the answer.

        One `kubectl apply` may create a default class, and a moment later the job that needs it. So the lack
        of a default counts only for a new job that was written before the read, as those in a backlog were.
        """
        if not _shows_no_default(read, self.answer):
            return True
        # A marked job is left out, since an edit that only removes its class's label leaves no timestamp.
        if dig(job, "metadata", "labels", STATE_LABEL):
            return False
        writes = [dig(each, "time") for each in dig(job, "metadata", "managedFields") or ()]
        return bool(writes) and all(at and at < self.asked_after for at in writes)


def may_cache(read: Read, answer: Answer) -> bool:
    if _shows_no_default(read, answer):
        return True
    if isinstance(answer, Absent):
        return False
    if isinstance(read, Get):
        return read.ref.resource in _SHARED_BY_JOBS
    if read.shared_from is not None:
        return isinstance(answer, list) and len(answer) >= read.shared_from
    return read.resource in (PRIORITY_CLASSES, LIMIT_RANGES)


def _shows_no_default(read: Read, answer: Answer) -> bool:
    if isinstance(read, Get):
        return read.ref == DEFAULT_CLASS and answer is Absent.MISSING
    if not isinstance(answer, list) or read.shared_from is not None:
        return False
    if read.resource == PRIORITY_CLASSES:
        return not any(each.get("globalDefault") for each in answer)
    return read.resource == LIMIT_RANGES and not answer


def may_use_cached_answers(step: Write | Done) -> bool:
    """Return whether a step may be taken on cached answers, or needs them read again.

    Nothing is refused, warned of or given back for a cause that someone may just have mended.
    """
    if isinstance(step, Write) and step.action is not Action.MARK:
        return step.action in _TOWARDS_A_START
    return step.report is None or step.report.state in (State.PENDING, State.RUNNING)


def can_ignore_own_events(job: Ref, written: Sequence[tuple[Action, Ref]], done: Done) -> bool:
    """Return whether the events about the versions that a reconcile read and wrote can be ignored.

    A write on a Workload may rest on an old read of the job, and the Workload's event would reveal that. A
    later write on the job has ruled it out already, by its precondition. After a creation alone, the event of
    Kueue's answer reveals it. A start alone is safe too, since whoever takes its quota first fences the job.
    """
    if done.look_again or not written:
        return False
    if [action for action, _ in written] in ([Action.CREATE_WORKLOAD], [Action.START]):
        return True
    return written[-1][1] == job and any(ref.resource == WORKLOADS for _, ref in written)


class Answers:
    """Cached answers that are dropped together, at a fixed age or when none was asked for in a while."""

    def __init__(self, lifetimes: int) -> None:
        self._lifetimes = lifetimes
        self._answers: dict[Read, Cached] = {}
        self._idle_at = self._old_at = 0.0
        self._lock = Lock()

    def current(self) -> dict[Read, Cached]:
        """Return the answers to look in and add to.

        Call this before a read, so that an answer which was under way when they were dropped is dropped too.
        """
        with self._lock:
            if (now := time.monotonic()) >= min(self._idle_at, self._old_at):
                self._answers, self._old_at = {}, now + self._lifetimes * ANSWER_SECONDS
            self._idle_at = now + ANSWER_SECONDS
            return self._answers

    def drop(self) -> None:
        with self._lock:
            self._old_at = 0.0


class Cache:
    def __init__(self) -> None:
        self.answers = Answers(lifetimes=1)
        """The cached classes, flavors, queues and pod defaults."""
        self.rivals = Answers(lifetimes=30)
        """The cached lists, such as of waiting jobs, that each executor of a burst would repeat."""
        self.server_time = ""
        """The creation timestamp of the last object that this process created."""
        self._versions: OrderedDict[tuple[Ref, str], None] = OrderedDict()
        self._awaited: OrderedDict[Ref, Awaited] = OrderedDict()
        self._open_blocks: OrderedDict[Group, tuple[str, ...]] = OrderedDict()
        self._lone_from = 0.0
        self._lock = Lock()

    def note_arrival(self) -> bool:
        """Note that a job was created, and return whether it is the first for a few seconds.

        This decides only whether the job is marked `Pending` before Kueue has answered.
        """
        with self._lock:
            is_lone = (now := time.monotonic()) >= self._lone_from
            self._lone_from = now + _LONE_AFTER_SECONDS
        return is_lone

    def answers_for(self, read: Read) -> dict[Read, Cached]:
        is_of_rivals = isinstance(read, Find) and read.resource in (WORKLOADS, LOCAL_QUEUES)
        return (self.rivals if is_of_rivals else self.answers).current()

    def open_blocks(self, group: Group) -> tuple[str, ...] | None:
        """Return a job's open blocks as of its last list, or None if some executors may be unattended."""
        return self._open_blocks.get(group)

    def note_open_blocks(self, group: Group, block_names: tuple[str, ...] | None) -> None:
        with self._lock:
            _replace(self._open_blocks, group, block_names)

    def awaited(self, job: Ref) -> Awaited | None:
        """Return the pods that the job last waited for. Each is read live, so they spare only the list."""
        return self._awaited.get(job)

    def await_pods(self, job: Ref, awaited: Awaited | None) -> None:
        with self._lock:
            _replace(self._awaited, job, awaited)

    def expect_echoes(self, versions: Iterable[tuple[Ref, str]]) -> None:
        with self._lock:
            self._versions.update(dict.fromkeys(versions))
            while len(self._versions) > MAX_VERSIONS:
                self._versions.popitem(last=False)

    def is_echo(self, ref: Ref, payload: Manifest | None) -> bool:
        """Return whether this process has just dealt with that version of a job or a Workload.

        It is true only once, so that an event which someone sends again is acted on.
        """
        key = ref, str(dig(payload, "metadata", "resourceVersion"))
        with self._lock:
            expected = key in self._versions
            self._versions.pop(key, None)
        return expected


def _replace(entries: OrderedDict[K, V], key: K, value: V | None) -> None:
    """Store the value as the newest entry, or remove the key if it is None."""
    entries.pop(key, None)
    if value is not None:
        entries[key] = value
    if len(entries) > MAX_VERSIONS:
        entries.popitem(last=False)
