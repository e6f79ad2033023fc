"""Keeps extras from taking the quota that a waiting job needs, in a queue that does not preempt.

Kueue admits whatever fits, so each CPU that frees would go to an extra, and a larger job would never start.
An extra that is admitted past such a job gives its Workload up, and is queued again once no job needs that
flavor. Its pod stays gated meanwhile, with a label that names the queue.
"""

from usher_core.model import names
from usher_core.model.manifest import Manifest, digest
from usher_core.model.names import Action
from usher_core.model.pod import Pod
from usher_core.model.queues import ClusterQueue, Policy
from usher_core.model.workload import Workload
from usher_core.rules.executors import ungating, waiting_jobs
from usher_core.rules.records.guarantee import Queueing
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Absent, Done, Patch, Step, Write
from usher_core.rules.workload import capacity, workload_writes


def begin(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload, queueing: Queueing) -> Write | None:
    """Mark the gated pod of an admitted extra as yielding, if a job is waiting for its quota."""
    if queueing.promoted:
        return None
    queue = capacity.cluster_queue(snapshot, extra.cluster_queue)
    flavors = sorted({flavor for each in extra.assignments for flavor in each.flavors.values()})
    if isinstance(queue, Absent) or not _job_kept_out(snapshot, queue, queueing, flavors):
        return None
    marks = {
        "labels": {
            names.YIELDS_IN_LABEL: digest(queue.name),
            names.FENCE_LABEL: extra.metadata.resource_version,
        },
        "annotations": {names.YIELDED_FLAVORS_ANNOTATION: " ".join(flavors)},
    }
    return _patch(Action.YIELD, pod, marks)


def wait_or_resume(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None, queueing: Queueing) -> Step:
    """Decide for a yielding pod: delete its Workload, then keep it waiting until no job needs the quota."""
    if extra:
        return ungating.fence(pod, extra) or workload_writes.delete(extra)
    queue = capacity.cluster_queue_behind(snapshot, snapshot.ref.namespace, queueing.queue)
    flavors = pod.metadata.annotations.get(names.YIELDED_FLAVORS_ANNOTATION, "").split()
    waiting = None
    if isinstance(queue, ClusterQueue) and not queueing.promoted:
        waiting = _job_kept_out(snapshot, queue, queueing, flavors)
    if waiting is None:
        return _patch(Action.STOP_YIELDING, pod, ungating.NOT_YIELDING)
    key = pod.labels[names.YIELDS_IN_LABEL]
    # Each event of a Workload with this annotation visits the pods that yield in its queue. The pod's own
    # job needs it too, since a slot may free for the pod.
    for workload in (waiting, snapshot.workload(queueing.guarantee_name)):
        if workload and workload.is_ushers and workload.annotation(names.EXTRAS_YIELD_ANNOTATION) != key:
            return workload_writes.annotate(
                Action.NOTE_YIELDING, workload, {names.EXTRAS_YIELD_ANNOTATION: key}
            )
    # Usher gets no events about another integration's Workload.
    return Done(look_again=not waiting.is_ushers, detail="It yields to a job that waits.")


def _job_kept_out(
    snapshot: ExecutorSnapshot, queue: ClusterQueue, queueing: Queueing, flavors: list[str]
) -> Workload | None:
    # In any other queue, Kueue itself preempts the extras or keeps them behind the job.
    if queue.spec.preemption.within_cluster_queue is not Policy.NEVER or queue.spec.is_strict:
        return None
    return waiting_jobs.first_kept_out(
        snapshot, queue, snapshot.ref.namespace, queueing.job_priority, flavors
    )


def _patch(action: Action, pod: Pod, metadata: Manifest) -> Write:
    return Write(action, Patch(pod.ref, pod.metadata.resource_version, {"metadata": metadata}))
