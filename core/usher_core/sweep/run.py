"""Runs one request's share of a sweep, and hands the rest on if time runs out."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic
from uuid import uuid4

from usher_core.client.cluster import Cluster
from usher_core.engine import screening
from usher_core.engine.census import Census
from usher_core.engine.journal import SweepResult
from usher_core.engine.reconcile import Reconciler
from usher_core.model import errors
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, utc_now
from usher_core.model.names import State
from usher_core.model.notice import Report
from usher_core.model.settings import Settings
from usher_core.rules.snapshot import AnySnapshot, Snapshot
from usher_core.rules.steps import Done, Reader
from usher_core.sweep import lease
from usher_core.sweep.health import Health, why_failing
from usher_core.sweep.lease import Bookmark, Position
from usher_core.sweep.listing import Listing, Visit
from usher_core.sweep.scope import Scope, Tally

log = logging.getLogger("usher")


def sweep(reconciler: Reconciler, kinds: Sequence[Kind], settings: Settings, scope: Scope) -> Tally:
    """Visit the jobs in scope, from the scope's bookmark if it has one, and return what was done."""
    try:
        return _sweep(reconciler, kinds, settings, scope)
    except Exception:
        if scope.is_everything:
            reconciler.journal.sweep = SweepResult(failed=True)
        raise


def _sweep(reconciler: Reconciler, kinds: Sequence[Kind], settings: Settings, scope: Scope) -> Tally:
    cluster, annotations = reconciler.cluster, _lease_annotations(reconciler.cluster, settings, scope)
    if scope == Scope() and lease.is_sweep_under_way(annotations, utc_now()):
        # Sweeps that take longer than their period would pile up, until none of them ended.
        return Tally(detail="An earlier sweep is still under way.")
    beginning = Bookmark(census=Census() if scope.is_everything else None)
    start = lease.load_bookmark(annotations, scope.bookmark) if scope.bookmark else beginning
    if start is None:
        return Tally(detail="That sweep has ended.")
    listing = Listing(cluster, kinds, settings, scope, annotations)
    run = _Run(reconciler, settings, scope, listing, start.health, start.census)
    try:
        run.go_on(start)
    except errors.ClusterError as fault:
        if scope.is_everything:
            with suppress(errors.ClusterError):
                lease.report(cluster, settings, Health().after_fault("A list failed", fault).failure)
        raise
    listing.finished.save(cluster, settings)
    if not run.stopped:
        if scope.is_everything:
            failure = why_failing(cluster, kinds, settings, run.health)
            lease.report(cluster, settings, failure)
            census = run.census and run.census.plus(listing.finished.unseen, State.FINISHED.value)
            reconciler.journal.sweep = SweepResult(bool(failure), census)
        # A list that failed gets this event delivered again, which needs the bookmark.
        if scope.bookmark and not run.tally.unlisted:
            lease.remove_bookmark(cluster, settings, scope.bookmark)
    return run.tally


def _lease_annotations(cluster: Cluster, settings: Settings, scope: Scope) -> dict[str, str]:
    if scope.bookmark:
        return lease.read_annotations(cluster, settings)
    # Jobs matter more than a sweep's records, and the failure to renew the Lease is reported.
    with suppress(errors.Forbidden):
        return lease.read_annotations(cluster, settings) if scope.is_everything else {}
    return {}


@dataclass
class _Run:
    """The state of one request's share of a sweep."""

    reconciler: Reconciler
    settings: Settings
    scope: Scope
    listing: Listing
    health: Health
    census: Census | None
    tally: Tally = field(default_factory=Tally)
    stopped: bool = False
    """Whether this request stopped early, and left the rest to another."""

    def go_on(self, start: Bookmark) -> None:
        """Make each visit after the bookmark, until the lists end or the rest has been handed on."""
        seconds = self.settings.work_seconds
        deadline, done = monotonic() + seconds, None
        for visit in self.listing.visits(start.after):
            if done and monotonic() > deadline:
                self._hand_on(done, start if self.scope.bookmark else None)
                if self.stopped:
                    return
                deadline = math.inf
            if visit.snapshot:
                self._visit(visit.snapshot, visit)
            self._count_others(visit)
            if not done:
                # However long the first lists took, a share of the time goes into visits.
                deadline = max(deadline, monotonic() + seconds / 3)
            done = visit.position
        self._note_unlisted()

    def _hand_on(self, done: Position, previous: Bookmark | None) -> None:
        """Save a bookmark for the next request and stop, unless the Lease cannot be written."""
        self._note_unlisted()
        due = utc_now() + 2 * timedelta(seconds=self.settings.work_seconds)
        bookmark = Bookmark(
            after=done,
            health=self.health,
            census=self.census,
            next_due=due if self.scope.is_everything else None,
        )
        id_ = self.scope.bookmark or uuid4().hex
        try:
            saved = lease.save_bookmark(self.reconciler.cluster, self.settings, id_, bookmark, previous)
        except lease.LASTING_FAULTS as fault:
            log.warning("Cannot write the sweep's Lease, so the rest is done in this request: %s", fault)
            return
        self.stopped = True
        self.tally.rest = self.scope.model_copy(update={"bookmark": id_}) if saved else None

    def _note_unlisted(self) -> None:
        faults = sorted(self.listing.unlisted.items())
        self.tally.unlisted = [f"{resource.qualified_name}: {fault}" for resource, fault in faults]
        for resource, fault in faults:
            self.health = self.health.after_fault(f"Cannot list {resource.qualified_name}", fault)
            self.census = None

    def _visit(self, snapshot: AnySnapshot, visit: Visit) -> None:
        self.tally.seen += 1
        refusals = self.reconciler.journal.refusals
        refusals.clear()
        done = _screen(snapshot, visit) or self._reconcile(snapshot, visit.index)
        if visit.listed is not None:
            self._count(visit.listed, done.report if done else None)
        if isinstance(snapshot, Snapshot):
            self.health = self.health.after_visit(snapshot.ref, refusals)
        else:
            self.health = self.health.after_executor(snapshot.ref, refusals)

    def _count(self, job: Manifest, report: Report | None) -> None:
        wrongly_finished = screening.is_marked_finished(job) and report and report.state is not State.FINISHED
        # A job whose wrong `Finished` mark was just corrected is counted later, among the live jobs.
        if self.census is not None and not (wrongly_finished and not self.reconciler.journal.refusals):
            self.census = self.census.after(job, report)

    def _count_others(self, visit: Visit) -> None:
        """Count the visit's executor, and the stalls that its screening has come upon."""
        while self.listing.stalls:
            stall = self.listing.stalls.pop()
            self.census = self.census and self.census.after_stall(stall)
        if self.census and visit.executor:
            self.census = self.census.after_executor(*visit.executor)

    def _reconcile(self, snapshot: AnySnapshot, index: Reader | None) -> Done | None:
        try:
            done = self.reconciler.reconcile(snapshot, index)
        except Exception as fault:
            # One job's fault never keeps the others from being visited.
            self.tally.failed += 1
            if not isinstance(fault, errors.Refused):
                self.health = self.health.after_fault(snapshot.ref, fault)
            log.warning(
                "Cannot reconcile it.", exc_info=True, extra={"fields": {"object": str(snapshot.ref)}}
            )
            return None
        self.tally.reconciled += 1
        return done


def _screen(snapshot: AnySnapshot, visit: Visit) -> Done | None:
    """Return how the reconcile would end, if the lists show that it would write nothing."""
    if visit.index is None:
        return None
    try:
        if not isinstance(snapshot, Snapshot):
            return screening.settled(snapshot, visit.index, utc_now)
        return screening.settled_as(visit.listed, snapshot, visit.index, utc_now) if visit.listed else None
    except errors.Unavailable:
        # A list that every job needs has failed.
        raise
    except Exception:
        # The job's reconcile will fail in the same way, and log the fault.
        return None
