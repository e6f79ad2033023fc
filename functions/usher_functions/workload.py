"""Kueue admitted, evicted or otherwise changed a Workload, or someone deleted it."""

from usher_core.engine import executors
from usher_core.engine.events import workload_changed
from usher_core.engine.reconcile import Journal
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules.pod_events import bears_on_executor
from usher_core.rules.screening import likely_owners, owner_of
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
    if workload and workload.guarantee:
        needed = bears_on_executor(workload, event.change)
        return visit_executor(context, executors.of_extra(workload), journal) if needed else Reply()
    owner = owner_of(manifest, context.kinds, context.settings)
    if owner is None:
        return Reply(detail="It is not one of Usher's.")
    replies = [_visit_job(context, owner, ref, None if event.is_deletion else manifest, journal)]
    if workload:
        replies.append(Reply.to_reconcile(executors.follow(context.cluster, workload, journal)))
    return Reply.worst_of(replies)


def _visit_job(
    context: Context, job: Snapshot, ref: Ref, payload: Manifest | None, journal: Journal
) -> Reply:
    with context.turns.at(job.ref):
        return Reply.to_reconcile(workload_changed(context.cluster, job, ref.name, payload, journal))
