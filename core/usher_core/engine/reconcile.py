"""Carries out what `decide` asks for. It has no rules."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from usher_core.cluster import Cluster
from usher_core.engine.census import Census
from usher_core.model import errors
from usher_core.model.manifest import Manifest, utc_now
from usher_core.model.resources import EVENTS, PODS, Resource
from usher_core.model.slim import slim_pod
from usher_core.rules.actions import Action
from usher_core.rules.decide import decide_with
from usher_core.rules.snapshot import AnySnapshot
from usher_core.rules.steps import (
    Absent,
    Announce,
    Answer,
    Create,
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
# Well inside the Service's timeout. What is left undone is taken up by the redelivery.
MAX_SECONDS = 30

log = logging.getLogger("usher")


@dataclass(frozen=True)
class SweepResult:
    failed: bool
    census: Census | None = None
    """None unless every job was counted."""


@dataclass
class Journal:
    """What was done for one event. It outlives an error, so that the log can tell how far things got."""

    steps: list[Action] = field(default_factory=list)
    refusals: list[tuple[Write, errors.Refused]] = field(default_factory=list)
    reconcile_times: list[tuple[Resource, float]] = field(default_factory=list)
    start_delays: list[tuple[Resource, float]] = field(default_factory=list)
    """From admission to start. Both are in seconds, with the kind of each job."""
    sweep: SweepResult | None = None
    """If a sweep of everything ended with this event."""


def read_live(cluster: Cluster, read: Read) -> Answer:
    try:
        if isinstance(read, Get):
            return cluster.get(read.ref)
        finder = cluster.search if read.cached else cluster.list
        found = finder(read.resource, read.namespace, read.selector)
        return [slim_pod(each, read.labels) if read.resource == PODS else each for each in found]
    except errors.NotFound:
        return Absent.MISSING
    except errors.Forbidden:
        return Absent.FORBIDDEN


def reconcile(
    cluster: Cluster, snapshot: AnySnapshot, journal: Journal, searcher: Reader | None = None
) -> Done:
    """Reconciles one job, or one executor, on live reads. Raises ClusterError for a fault that may pass.

    `searcher` answers the searches that may lag anyway, each of which costs the API server a scan.
    """

    began = time.monotonic()
    deadline = began + MAX_SECONDS

    def reader(read: Read) -> Answer | None:
        if time.monotonic() > deadline:
            return None
        return (
            searcher(read)
            if searcher and isinstance(read, Find) and read.cached
            else read_live(cluster, read)
        )

    try:
        for _ in range(MAX_RESTARTS):
            with suppress(errors.Conflict):
                return _attempt(cluster, reader, snapshot, journal, deadline)
            snapshot = replace(snapshot, answers={})
    finally:
        journal.reconcile_times.append((snapshot.ref.resource, time.monotonic() - began))
    return Done(look_again=True, detail="Others keep changing it or its Workload.")


def _attempt(
    cluster: Cluster, reader: Reader, snapshot: AnySnapshot, journal: Journal, deadline: float
) -> Done:
    for _ in range(MAX_WRITES):
        snapshot, step = decide_with(snapshot, reader, utc_now)
        if isinstance(step, Done):
            return step
        if step is None or time.monotonic() > deadline:
            return Done(look_again=True, detail="It needs too many reads, or too much time.")
        try:
            snapshot = _write(cluster, snapshot, step)
        except errors.Refused as refusal:
            journal.refusals.append((step, refusal))
            if not step.refusable:
                raise
            snapshot = snapshot.after_refusal(step.action, refusal)
        else:
            journal.steps.append(step.action)
            if step.admitted_at:
                # Kueue's clock may be ahead of this one.
                delay = max(0, (utc_now() - step.admitted_at).total_seconds())
                journal.start_delays.append((snapshot.ref.resource, delay))
    return Done(look_again=True, detail="Its writes do not settle. Does a webhook change them?")


def _write(cluster: Cluster, snapshot: AnySnapshot, write: Write) -> AnySnapshot:
    change = write.change
    if isinstance(change, Announce):
        _announce(cluster, change)
        return snapshot.after_announcing(change.name)
    result: Manifest | None = None
    if isinstance(change, Create):
        result = cluster.create(change.ref.resource, change.manifest)
    else:
        try:
            if isinstance(change, Patch):
                result = cluster.patch(change.ref, change.patch, change.version, change.subresource)
            else:
                cluster.delete(change.ref, change.version)
        except errors.NotFound as gone:
            raise errors.Conflict(str(gone)) from gone
        if result and result["metadata"]["resourceVersion"] == change.version and not _is_gone(result):
            raise errors.Refused("An admission policy or webhook undoes the change.")
    if write.then:
        with suppress(errors.ClusterError):
            _announce(cluster, write.then)
    return snapshot.after_write(change.ref, Absent.MISSING if result and _is_gone(result) else result)


def _is_gone(written: Manifest) -> bool:
    """The answer to the write that removes the last finalizer still shows the object."""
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
