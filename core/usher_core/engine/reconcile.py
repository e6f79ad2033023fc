"""Carries out the reads and writes that `decide` asks for. It has no rules of its own."""

import logging
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from usher_core.client.cluster import Cluster
from usher_core.engine.cache import Cache, Cached, can_ignore_own_events, may_cache, may_use_cached_answers
from usher_core.engine.journal import Journal
from usher_core.engine.shortcuts import EventSnapshot
from usher_core.model import errors
from usher_core.model.manifest import Manifest, utc_now
from usher_core.model.names import Action
from usher_core.model.resources import EVENTS, PODS, WORKLOADS, Ref
from usher_core.model.slim import slim_pod
from usher_core.rules.decide import decide_with
from usher_core.rules.executors.claims import MAX_BATCH
from usher_core.rules.snapshot import AnySnapshot, GroupSnapshot, Snapshot
from usher_core.rules.steps import (
    Absent,
    Announce,
    Answer,
    Awaited,
    Create,
    Delete,
    Done,
    Find,
    Get,
    Patch,
    Read,
    Reader,
    Write,
)

MAX_WRITES = 200
MAX_RESTARTS = 5
# A reconcile ends well inside the Service's timeout. The redelivery takes up what is left.
MAX_SECONDS = 30

_PARALLEL_WRITES = 4

log = logging.getLogger("usher")


def read_live(cluster: Cluster, read: Read) -> Answer:
    try:
        if isinstance(read, Get):
            return cluster.get(read.ref)
        if read.first_page:
            return next(cluster.pages(read.resource, read.namespace, read.selector, read.fields, many=True))
        return [
            slim_pod(each, read.labels) if read.resource == PODS else each for each in _list(cluster, read)
        ]
    except errors.NotFound:
        return Absent.MISSING
    except errors.Forbidden:
        return Absent.FORBIDDEN


def _list(cluster: Cluster, read: Find[Any]) -> Iterable[Manifest]:
    if read.cached:
        return cluster.search(read.resource, read.namespace, read.selector)
    if read.fields:
        # An older CRD has no selectable fields, and the API server then refuses the request.
        with suppress(errors.Refused):
            return list(cluster.list(read.resource, read.namespace, read.selector, read.fields))
    return cluster.list(read.resource, read.namespace, read.selector)


@dataclass(frozen=True)
class Reconciler:
    """Reconciles the jobs and executors of one event."""

    cluster: Cluster
    journal: Journal = field(default_factory=Journal)
    cache: Cache = field(default_factory=Cache)

    def reconcile(self, snapshot: AnySnapshot, searcher: Reader | None = None) -> Done:
        """Reconcile one job, one executor or one group. Raises ClusterError for a fault that may pass.

        `searcher` answers the searches that may lag anyway, each of which costs the API server a scan.
        """
        began = time.monotonic()
        if isinstance(snapshot, EventSnapshot):
            snapshot = replace(snapshot, awaited=self.cache.awaited(snapshot.ref))
        try:
            for _ in range(MAX_RESTARTS):
                attempt = _Attempt(self, snapshot, searcher, began + MAX_SECONDS)
                with suppress(errors.Conflict):
                    return attempt.run()
                snapshot = replace(snapshot, answers={})
                if isinstance(snapshot, GroupSnapshot):
                    snapshot = replace(snapshot, skipped=(*attempt.skipped, *snapshot.skipped)[:MAX_BATCH])
        finally:
            self.journal.reconcile_times.append((snapshot.ref.resource, time.monotonic() - began))
        return Done(look_again=True, detail="Others keep changing it or its Workload.")


class _Attempt:
    """One attempt at a reconcile, which lasts until its end or its first conflict."""

    def __init__(
        self, reconciler: Reconciler, snapshot: AnySnapshot, searcher: Reader | None, deadline: float
    ) -> None:
        self._cluster, self._journal, self._cache = reconciler.cluster, reconciler.journal, reconciler.cache
        self._snapshot, self._searcher, self._deadline = snapshot, searcher, deadline
        self._may_use_cache = True
        self._from_cache: list[Read] = []
        self._job: Manifest | None = None
        self._written: list[tuple[Action, Ref]] = []
        self._versions: list[tuple[Ref, str]] = []
        self.skipped: list[str] = []
        """The pods that had changed when they were to be ungated."""

    def run(self) -> Done:
        for _ in range(MAX_WRITES):
            step = self._decide()
            if isinstance(step, Done):
                self._note_awaited(step)
                if can_ignore_own_events(self._snapshot.ref, self._written, step):
                    self._cache.expect_echoes(self._versions)
                return step
            if step is None or time.monotonic() > self._deadline:
                return Done(look_again=True, detail="It needs too many reads, or too much time.")
            self._carry_out(step)
        return Done(look_again=True, detail="Its writes do not settle. Does a webhook change them?")

    def _note_awaited(self, done: Done) -> None:
        """Cache the pods that the job now waits for, unless they came from the cache."""
        given = self._snapshot.awaited if isinstance(self._snapshot, EventSnapshot) else None
        if isinstance(self._snapshot, Snapshot) and done.awaited is not given:
            self._cache.await_pods(self._snapshot.ref, done.awaited)

    def _decide(self) -> Write | Done | None:
        self._snapshot, step = decide_with(self._snapshot, self._read, utc_now)
        if step and self._from_cache and not may_use_cached_answers(step):
            self._snapshot = self._snapshot.without(self._from_cache)
            self._may_use_cache, self._from_cache = False, []
            return self._decide()
        return step

    def _read(self, read: Read) -> Answer | None:
        if time.monotonic() > self._deadline:
            return None
        may_lag = isinstance(read, Find) and read.cached
        if self._searcher and may_lag and (found := self._searcher(read)) is not None:
            return found
        kept = self._cache.answers_for(read)
        if self._may_use_cache and (cached := kept.get(read)) and cached.serves(read, self._job):
            self._from_cache.append(read)
            return cached.answer
        asked_after, answer = self._cache.server_time, read_live(self._cluster, read)
        if may_cache(read, answer):
            kept[read] = Cached(answer, asked_after)
        elif isinstance(read, Get) and isinstance(answer, dict):
            self._note_version(read.ref, answer)
        return answer

    def _note_version(self, ref: Ref, stored: Manifest) -> None:
        if isinstance(self._snapshot, Snapshot) and (ref == self._snapshot.ref or ref.resource == WORKLOADS):
            self._versions.append((ref, stored["metadata"]["resourceVersion"]))
            if ref == self._snapshot.ref:
                self._job = stored

    def _carry_out(self, write: Write) -> None:
        try:
            self._snapshot = self._write(write)
        except errors.Refused as refusal:
            self._journal.refusals.append((write, refusal))
            if not write.refusable:
                raise
            self._snapshot = self._snapshot.after_refusal(write.refused_as or write.action, refusal)
            return
        except (errors.Unavailable, errors.Forbidden) as fault:
            if not write.is_optional:
                raise
            self._snapshot = self._snapshot.after_refusal(write.action, errors.Refused(str(fault)))
            return
        self._journal.steps.append(write.action)
        if not isinstance(write.change, Announce):
            self._written.append((write.action, write.change.ref))
        if write.used:
            self._journal.used.append((self._snapshot.ref.namespace, write.used))
        if write.preempted:
            self._journal.preempted.update(dict([write.preempted]))
        if write.admitted_at:
            # Kueue's clock may be ahead of this one.
            delay = max(0, (utc_now() - write.admitted_at).total_seconds())
            self._journal.start_delays.append((self._snapshot.ref.resource, delay))

    def _write(self, write: Write) -> AnySnapshot:
        change = write.change
        if isinstance(change, Announce):
            _announce(self._cluster, change)
            return self._snapshot.after_announcing(change.name)
        if isinstance(self._snapshot, GroupSnapshot) and not isinstance(change, Create):
            self._change_each(write.action, [change, *write.also])
        elif write.also and isinstance(change, Delete):
            self._delete_each([change, *write.also], write.awaited)
        else:
            self._note_result(change.ref, result := _change(self._cluster, change))
            if result and isinstance(change, Create):
                self._cache.server_time = result["metadata"]["creationTimestamp"]
        if write.then:
            with suppress(errors.ClusterError):
                _announce(self._cluster, write.then)
        return self._snapshot

    def _note_result(self, ref: Ref, result: Manifest | None) -> None:
        if result:
            self._note_version(ref, result)
        self._snapshot = self._snapshot.after_write(
            ref, Absent.MISSING if result and _is_gone(result) else result
        )

    def _change_each(self, action: Action, changes: Sequence[Patch | Delete]) -> None:
        """Make a group's changes, in parallel if they are many. A conflict or refusal stops no other."""

        def attempt(change: Patch | Delete) -> Manifest | errors.ClusterError | None:
            try:
                return _change(self._cluster, change)
            except (errors.Conflict, errors.Refused) as fault:
                return fault

        if len(changes) > 2 * _PARALLEL_WRITES:
            with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
                results = list(pool.map(attempt, changes))
        else:
            results = list(map(attempt, changes))
        faults = []
        for change, result in zip(changes, results, strict=True):
            if not isinstance(result, errors.ClusterError):
                self._note_result(change.ref, result)
                continue
            faults.append(result)
            if isinstance(result, errors.Refused):
                self._snapshot = self._snapshot.after_refusal(change.ref, result)
            elif action is Action.UNGATE:
                self.skipped.append(change.ref.name)
        if faults:
            raise max(faults, key=lambda fault: isinstance(fault, errors.Conflict))

    def _delete_each(self, deletions: Sequence[Patch | Delete], awaited: Awaited | None) -> None:
        """Delete a job's pods. One that has changed is skipped, and a refusal is raised only at the end."""
        refusals: list[errors.Refused] = []
        # Meanwhile the pods' events must not start the same deletions again.
        self._cache.await_pods(self._snapshot.ref, awaited)
        try:
            for deletion in takewhile(lambda _: time.monotonic() < self._deadline, deletions):
                try:
                    _change(self._cluster, deletion)
                except errors.Conflict:
                    # Another replica has most likely begun with the same list.
                    if deletion is deletions[0]:
                        raise
                except errors.Refused as refusal:
                    refusals.append(refusal)
        finally:
            self._cache.await_pods(self._snapshot.ref, None)
            self._snapshot = self._snapshot.after_write(deletions[0].ref, None)
            if isinstance(self._snapshot, EventSnapshot):
                self._snapshot = replace(self._snapshot, awaited=None)
        if refusals:
            raise refusals[0]


def _change(cluster: Cluster, change: Create | Patch | Delete) -> Manifest | None:
    if isinstance(change, Create):
        return cluster.create(change.ref.resource, change.manifest)
    try:
        if isinstance(change, Delete):
            cluster.delete(change.ref, change.version, change.grace_seconds)
            return None
        result = cluster.patch(change.ref, change.patch, change.version, change.subresource)
    except errors.NotFound as gone:
        raise errors.Conflict(str(gone)) from gone
    if result["metadata"]["resourceVersion"] == change.version and not _is_gone(result):
        raise errors.Refused("An admission policy or webhook undoes the change.")
    return result


def _is_gone(written: Manifest) -> bool:
    """Return whether a write removed the object's last finalizer, although the response still shows it."""
    metadata = written["metadata"]
    return "deletionTimestamp" in metadata and not metadata.get("finalizers")


def _announce(cluster: Cluster, announcement: Announce) -> None:
    event = announcement.event
    try:
        cluster.create(EVENTS, event)
    except errors.Conflict:
        return
    except (errors.Forbidden, errors.Refused) as refusal:
        # The job's message says the same, so work goes on without the Event.
        log.warning("Cannot create an Event: %s", refusal)
    if event["type"] == "Warning":
        subject = event["involvedObject"]
        about = f"{subject['kind']} {subject['namespace']}/{subject['name']}"
        log.warning(event["message"], extra={"fields": {"object": about, "reason": event["reason"]}})
