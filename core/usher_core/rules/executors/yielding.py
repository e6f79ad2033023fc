"""Keeps extras from taking quota that another Workload waits for, where Kueue itself would let them.

In a queue that does not preempt, Kueue admits whatever fits. So each CPU that frees would go to an extra, and
a larger job would never start. In one that preempts, a victim's next block could take the quota that was
just freed, and be preempted again. That happens under admission fair sharing, and while a block passes its
surplus on.

A block that is admitted past such a Workload is deactivated before any executor has used it, with a label
that names the queue. Once that Workload no longer waits, the block is deleted, and a new one takes its turn.
"""

from datetime import datetime

from usher_core.model import names
from usher_core.model.manifest import digest
from usher_core.model.names import Action
from usher_core.model.queues import ClusterQueue, Policy
from usher_core.model.workload import Workload
from usher_core.rules.executors import waiting_jobs
from usher_core.rules.records.block import Block
from usher_core.rules.reporting.pending import verdict
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Absent, Delete, Done, Write
from usher_core.rules.workload import capacity, workload_writes


def begin(reads: Reads, block: Block, now: datetime) -> Write | None:
    """Have an admitted block yield, if a job is waiting for its quota."""
    if not block.workload.spec.active:
        return None
    queue = capacity.cluster_queue(reads, block.workload.cluster_queue)
    flavors = sorted(set(block.assignment.flavors.values()))
    if isinstance(queue, Absent) or not _job_kept_out(reads, queue, block, flavors, now):
        return None
    marks = {
        "labels": {names.YIELDS_IN_LABEL: digest(queue.name)},
        "annotations": {names.YIELDED_FLAVORS_ANNOTATION: " ".join(flavors)},
    }
    return workload_writes.edit(Action.YIELD, block.workload, {"metadata": marks, "spec": {"active": False}})


def wait_or_resume(reads: Reads, block: Block, now: datetime) -> Write | Done:
    """Keep a block yielding until no job needs the quota."""
    workload = block.workload
    queue = capacity.cluster_queue_behind(reads, block.group.namespace, workload.spec.queue_name)
    flavors = workload.annotation(names.YIELDED_FLAVORS_ANNOTATION).split()
    waiting = None if isinstance(queue, Absent) else _job_kept_out(reads, queue, block, flavors, now)
    if waiting is None or workload.spec.active:
        return Write(Action.STOP_YIELDING, Delete(workload.ref, workload.metadata.resource_version))
    key = workload.metadata.labels[names.YIELDS_IN_LABEL]
    # Each event of a Workload with this annotation visits the blocks that yield in its queue.
    if waiting.is_ushers and waiting.annotation(names.EXTRAS_YIELD_ANNOTATION) != key:
        return workload_writes.annotate(Action.NOTE_YIELDING, waiting, {names.EXTRAS_YIELD_ANNOTATION: key})
    # Usher gets no events about another integration's Workload, nor about a block that Kueue ignores.
    is_silent = not waiting.is_ushers or bool(waiting.guarantee_name and verdict(waiting) is None)
    return Done(look_again=is_silent, detail="It yields to a job that waits.")


def _job_kept_out(
    reads: Reads, queue: ClusterQueue, block: Block, flavors: list[str], now: datetime
) -> Workload | None:
    namespace, spec = block.group.namespace, queue.spec
    if spec.preemption.within_cluster_queue is not Policy.NEVER:
        return waiting_jobs.first_preempting(reads, queue, namespace, block.workload.spec.priority or 0, now)
    if block.rank.is_promoted or spec.is_strict:
        return None
    return waiting_jobs.first_kept_out(reads, queue, namespace, block.rank.job_priority, flavors)
