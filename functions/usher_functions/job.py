"""A job was added, changed or deleted."""

from contextlib import closing
from dataclasses import replace

from usher_core.engine.events import job_changed, job_deleted
from usher_core.engine.journal import Journal
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.text import clean
from usher_core.rules.actions import Action
from usher_core.rules.snapshot import Depth, Snapshot
from usher_core.rules.steps import Done
from usher_functions.events import Event
from usher_functions.replies import UNMANAGED, Reply
from usher_functions.runtime import Context


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    kinds = {kind.resource: kind for kind in context.kinds}
    ref = event.ref(*kinds)
    if not context.settings.manages(ref.namespace):
        return UNMANAGED
    snapshot = Snapshot(kinds[ref.resource], ref, context.settings)
    react = job_deleted if event.is_deletion else job_changed
    with context.turns.at(ref):
        done = react(context.reconciler(journal), snapshot, event.manifest)
        if Action.CREATE_WORKLOAD in journal.steps and not done.look_again:
            done = _await_kueue(context, event, snapshot, journal) or done
    return Reply.to_reconcile(done)


def _await_kueue(context: Context, event: Event, snapshot: Snapshot, journal: Journal) -> Done | None:
    """None if it did not wait, or Kueue did not answer in time."""
    queue = clean(str(dig(event.manifest, "metadata", "labels", names.QUEUE_LABEL)), 63)
    written = len(journal.steps)
    with closing(context.backlog.pauses(snapshot.ref.namespace, queue, event.delay)) as pauses:
        for _ in pauses:
            done = context.reconciler(journal).reconcile(replace(snapshot, depth=Depth.QUICK))
            if len(journal.steps) > written:
                return done
    return None
