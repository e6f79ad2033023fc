"""A job was added, changed or deleted."""

from dataclasses import replace

from usher_core.engine.events import job_changed, job_deleted
from usher_core.engine.journal import Journal
from usher_core.engine.pod_events import Change
from usher_core.model import names
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import Action
from usher_core.model.text import clean
from usher_core.rules.snapshot import Depth, Snapshot
from usher_core.rules.steps import Done
from usher_functions import backlog
from usher_functions.events import Event
from usher_functions.replies import UNMANAGED, Reply
from usher_functions.runtime import Context


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    kinds = {kind.resource: kind for kind in context.kinds}
    ref = event.ref(*kinds)
    if not context.settings.manages(ref.namespace):
        return UNMANAGED
    snapshot = Snapshot(kinds[ref.resource], ref, context.settings)
    with context.turns.at(ref):
        if event.change is Change.ADD and event.delay > backlog.LATE:
            return Reply.to_reconcile(_added_late(context, snapshot, event.manifest, journal))
        react = job_deleted if event.is_deletion else job_changed
        return Reply.to_reconcile(react(context.reconciler(journal), snapshot, event.manifest))


def _added_late(context: Context, snapshot: Snapshot, payload: Manifest | None, journal: Journal) -> Done:
    reconciler, queue = context.reconciler(journal), dig(payload, "metadata", "labels", names.QUEUE_LABEL)
    if not context.backlog.is_first(snapshot.ref.namespace, clean(str(queue), 63)):
        return job_changed(replace(reconciler, last_action=Action.CREATE_WORKLOAD), snapshot, payload)
    done, written = job_changed(reconciler, snapshot, payload), len(journal.steps)

    def answered() -> bool:
        nonlocal done
        done = reconciler.reconcile(replace(snapshot, depth=Depth.QUICK))
        return len(journal.steps) > written

    if Action.CREATE_WORKLOAD in journal.steps:
        context.backlog.wait_for(answered)
    return done
