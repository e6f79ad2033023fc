"""One of Usher's pods was added, changed or deleted: a job's, or a driver that is itself a job."""

from usher_core.engine import executors
from usher_core.engine.events import pods_changed
from usher_core.engine.journal import Journal
from usher_core.engine.pod_events import PodEvent
from usher_core.engine.screening import jobs_of
from usher_core.kinds import DRIVER_POD
from usher_core.model.errors import NotFound
from usher_core.model.manifest import utc_now
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_functions import job
from usher_functions.events import Event, parsed
from usher_functions.replies import UNMANAGED, Reply
from usher_functions.runtime import Context


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    ref = event.ref(PODS)
    if not context.settings.manages(ref.namespace):
        return UNMANAGED
    try:
        pod = parsed(event.manifest, Pod) or Pod.model_validate(context.cluster.get(ref))
    except NotFound:
        gone = executors.of_deleted_pod(context.cluster, ref)
        if not gone and DRIVER_POD in context.kinds:
            return job.handle(context, event, journal)
        return Reply.worst_of(visit_executor(context, each, journal) for each in gone)
    changed, replies = PodEvent(pod, event.change, utc_now()), []
    is_job = DRIVER_POD in context.kinds and DRIVER_POD.job_filter.selects(pod.labels)
    if is_job and not changed.may_bear_on_job:
        return job.handle(context, event, journal)
    if changed.bears_on_executor:
        replies.append(visit_executor(context, executors.of_pod(pod), journal))
    if executors.bears_on_job(context.cluster, changed):
        workload = pod.guarantee_name or pod.workload_name
        for snapshot in jobs_of(pod, context.kinds, context.settings):
            with context.turns.unless_awaited(snapshot.ref, workload) as needed:
                if needed:
                    done = pods_changed(context.reconciler(journal), snapshot, workload)
                    replies.append(Reply.to_reconcile(done))
    return Reply.worst_of(replies)


def visit_executor(context: Context, snapshot: ExecutorSnapshot, journal: Journal) -> Reply:
    # The executors of one job take turns, since their claims on its Workload would conflict.
    with context.turns.at(Ref(WORKLOADS, snapshot.ref.namespace, snapshot.guarantee_name)):
        return Reply.to_reconcile(context.reconciler(journal).reconcile(snapshot))
