"""Visits many jobs: all of them, to repair what lost events left, or those that a class affects."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import uuid4

from usher_core.cluster import Cluster
from usher_core.engine import bookmarks, heartbeat
from usher_core.engine.bookmarks import Bookmark, Position
from usher_core.engine.census import Census
from usher_core.engine.health import why_failing
from usher_core.engine.index import Index
from usher_core.engine.listing import Listing, Visit
from usher_core.engine.reconcile import Journal, SweepResult, reconcile
from usher_core.model import errors
from usher_core.model.kind import Kind
from usher_core.model.manifest import utc_now
from usher_core.model.settings import Settings
from usher_core.rules import screening
from usher_core.rules.health import Health
from usher_core.rules.scope import Scope
from usher_core.rules.snapshot import ExecutorSnapshot, Snapshot
from usher_core.rules.steps import Done

log = logging.getLogger("usher")


@dataclass
class Tally:
    seen: int = 0
    reconciled: int = 0
    failed: int = 0
    unlisted: list[str] = field(default_factory=list)
    """Why some jobs could not even be listed."""
    rest: Scope | None = None
    """What is left for the next request."""


def sweep(
    cluster: Cluster, kinds: Sequence[Kind], settings: Settings, scope: Scope, journal: Journal
) -> Tally:
    try:
        return _sweep(cluster, kinds, settings, scope, journal)
    except Exception:
        if scope.is_everything:
            journal.sweep = SweepResult(failed=True)
        raise


def _sweep(
    cluster: Cluster, kinds: Sequence[Kind], settings: Settings, scope: Scope, journal: Journal
) -> Tally:
    beginning = Bookmark(census=Census() if scope.is_everything else None)
    start = bookmarks.load(cluster, settings, scope.bookmark) if scope.bookmark else beginning
    if start is None:
        return Tally()
    index = Index(cluster, [scope.namespace] if scope.namespace else settings.namespaces or [""])
    run = _Run(Listing(cluster, index, kinds, settings, scope), journal, start.health, start.census)
    try:
        run.go_on(start.after)
    except errors.ClusterError as fault:
        if scope.is_everything:
            with suppress(errors.ClusterError):
                heartbeat.report(cluster, settings, Health().after_fault("A list failed", fault).failure)
        raise
    if run.tally.rest is None:
        if scope.is_everything:
            failure = why_failing(cluster, kinds, settings, run.health)
            heartbeat.report(cluster, settings, failure)
            journal.sweep = SweepResult(bool(failure), run.census)
        # A list that failed gets this event delivered again, which needs the bookmark.
        if scope.bookmark and not run.tally.unlisted:
            bookmarks.remove(cluster, settings, scope.bookmark)
    return run.tally


@dataclass
class _Run:
    """One request's share of a sweep."""

    listing: Listing
    journal: Journal
    health: Health
    census: Census | None
    tally: Tally = field(default_factory=Tally)

    def go_on(self, after: Position) -> None:
        seconds = self.listing.settings.work_seconds
        deadline, done = time.monotonic() + seconds, None
        for visit in self.listing.visits(after):
            if done and time.monotonic() > deadline:
                if self._hand_on(done):
                    return
                deadline = math.inf
            self._visit(visit)
            if not done:
                # However long the lists took, a share of the time goes into visits.
                deadline = max(deadline, time.monotonic() + seconds / 3)
            done = visit.position
        self._note_unlisted()

    def _hand_on(self, done: Position) -> bool:
        self._note_unlisted()
        listing, bookmark = self.listing, Bookmark(after=done, health=self.health, census=self.census)
        id_ = listing.scope.bookmark or uuid4().hex
        try:
            bookmarks.save(listing.cluster, listing.settings, id_, bookmark)
        except heartbeat.LASTING_FAULTS as fault:
            log.warning("Cannot write the sweep's Lease, so the rest is done in this request: %s", fault)
            return False
        self.tally.rest = listing.scope.model_copy(update={"bookmark": id_})
        return True

    def _note_unlisted(self) -> None:
        faults = sorted(self.listing.unlisted.items())
        self.tally.unlisted = [f"{resource.qualified_name}: {fault}" for resource, fault in faults]
        for resource, fault in faults:
            self.health = self.health.after_fault(f"Cannot list {resource.qualified_name}", fault)
            self.census = None

    def _visit(self, visit: Visit) -> None:
        self.tally.seen += 1
        self.journal.refusals.clear()
        done = self._screen(visit) or self._reconcile(visit)
        if self.census is not None and visit.listed is not None:
            self.census = self.census.after(visit.listed, done.report if done else None)
        if isinstance(visit.snapshot, Snapshot):
            self.health = self.health.after_visit(visit.snapshot.ref, self.journal.refusals)
        else:
            self.health = self.health.after_executor(visit.snapshot.ref, self.journal.refusals)

    def _reconcile(self, visit: Visit) -> Done | None:
        try:
            done = reconcile(self.listing.cluster, visit.snapshot, self.journal, self.listing.index.answer)
        except Exception as fault:
            # One job's fault never keeps another from its turn.
            self.tally.failed += 1
            if not isinstance(fault, errors.Refused):
                self.health = self.health.after_fault(visit.snapshot.ref, fault)
            about = {"object": str(visit.snapshot.ref)}
            log.warning("Cannot reconcile it.", exc_info=True, extra={"fields": about})
            return None
        self.tally.reconciled += 1
        return done

    def _screen(self, visit: Visit) -> Done | None:
        snapshot, lists = visit.snapshot, self.listing.index.answer
        try:
            if isinstance(snapshot, ExecutorSnapshot):
                return screening.settled(snapshot, lists, utc_now)
            return screening.settled_as(visit.listed, snapshot, lists, utc_now) if visit.listed else None
        except errors.Unavailable:
            # A list that every job needs has failed.
            raise
        except Exception:
            # Its own reconcile will fail in the same way, and say so.
            return None
