"""A job was added, changed or deleted."""

from usher_core.engine.events import job_changed, job_deleted
from usher_core.engine.journal import Journal
from usher_core.rules.snapshot import Snapshot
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
        return Reply.to_reconcile(react(context.reconciler(journal), snapshot, event.manifest))
