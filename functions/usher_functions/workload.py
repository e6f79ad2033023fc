"""Kueue admitted, evicted or otherwise changed a Workload, or someone deleted it."""

from usher_core.engine import executors
from usher_core.engine.events import workload_changed
from usher_core.engine.journal import Journal
from usher_core.engine.pod_events import Change, changes_rivals, extra_needs_its_pod, is_only_about_slots
from usher_core.engine.screening import likely_owners, owner_of
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, utc_now
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules.snapshot import Snapshot
from usher_functions.events import Event, parsed
from usher_functions.pod import visit_executor
from usher_functions.replies import UNMANAGED, Reply
from usher_functions.runtime import Context


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    ref = event.ref(WORKLOADS)
    if not context.settings.manages(ref.namespace):
        return UNMANAGED
    try:
        manifest = event.manifest or context.cluster.get(ref)
    except NotFound:
        owners = likely_owners(ref, context.kinds, context.settings)
        return Reply.worst_of(_visit_job(context, owner, ref, None, journal) for owner in owners)
    workload = parsed(manifest, Workload)
    if workload and changes_rivals(workload, event.change, utc_now()):
        context.memory.rivals.drop()
    replies = [_visit_owner(context, event, manifest, workload, journal)]
    if workload:
        replies.append(Reply.to_reconcile(executors.wake_yielding(context.reconciler(journal), workload)))
    return Reply.worst_of(replies)


def _visit_owner(
    context: Context, event: Event, manifest: Manifest, workload: Workload | None, journal: Journal
) -> Reply:
    if workload and workload.guarantee_name:
        return _visit_extra(context, workload, event.change, journal)
    ref = event.ref(WORKLOADS)
    owner = owner_of(manifest, context.kinds, context.settings)
    if owner is None:
        return Reply(detail="It is not one of Usher's.")
    replies = []
    if not (workload and is_only_about_slots(workload, event.change, utc_now())):
        replies.append(_visit_job(context, owner, ref, None if event.is_deletion else manifest, journal))
    if workload:
        with context.turns.at(ref):
            replies.append(Reply.to_reconcile(executors.follow(context.reconciler(journal), workload)))
    return Reply.worst_of(replies)


def _visit_extra(context: Context, extra: Workload, change: Change, journal: Journal) -> Reply:
    if not extra_needs_its_pod(extra, change):
        return Reply()
    replies = [visit_executor(context, executors.of_extra(extra), journal)]
    if change is Change.DELETE:
        with context.turns.at(Ref(WORKLOADS, extra.metadata.namespace, extra.guarantee_name)):
            replies.append(Reply.to_reconcile(executors.refill(context.reconciler(journal), extra)))
    return Reply.worst_of(replies)


def _visit_job(
    context: Context, job: Snapshot, ref: Ref, payload: Manifest | None, journal: Journal
) -> Reply:
    with context.turns.at(job.ref):
        return Reply.to_reconcile(workload_changed(context.reconciler(journal), job, ref.name, payload))
