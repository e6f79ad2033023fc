"""Every read that an event's reconcile leaves out, because the job already shows the answer.

A sweep leaves none out. So a mark that is old or forged can delay a change only until the next one.
"""

import math
from collections.abc import Callable, Iterable, Sequence

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import digest
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.snapshot import Depth, Snapshot
from usher_core.rules.steps import Awaited

_AWAITED_PODS = 6


def predecessors_can_wait(snapshot: Snapshot) -> bool:
    """The deletion of an earlier job of this name has an event of its own, and so has its Workload's."""
    return snapshot.depth is Depth.QUICK


def is_new(snapshot: Snapshot, job: Job) -> bool:
    """So it is about to be searched for, and that search would show a Workload of an earlier release too."""
    return snapshot.depth is Depth.QUICK and not job.state


def charge_stands(snapshot: Snapshot, job: Job, *bases: str) -> bool:
    """A change to a LimitRange or a RuntimeClass has an event of its own."""
    shown = job.metadata.annotations.get(names.REQUESTS_BASIS_ANNOTATION)
    return snapshot.depth is Depth.QUICK and shown in bases


def standing_notice(snapshot: Snapshot, job: Job, possible: Iterable[Notice]) -> Notice | None:
    """So has the creation of a missing class."""
    shown = job.notices if snapshot.depth is Depth.QUICK else ()
    return next((notice for notice in possible if notice in shown), None)


def readiness_stands(snapshot: Snapshot, job: Job, *, ready: bool) -> bool:
    """The operator's status agrees with the Workload, so the pods need not be listed."""
    # In an elastic run some executors are always pending, which its operator reports as missing.
    elastic = job.start is not None and not job.start.is_reserved
    agrees = (elastic or not job.progress.degraded) if ready else not job.progress.started
    return snapshot.depth is Depth.QUICK and agrees and not snapshot.pods_changed


def slots_are_filling(snapshot: Snapshot, guarantee: Guarantee | None, needed: int) -> bool:
    """Whether a starting job still lacks executors in its places, so that it cannot be ready yet."""
    if guarantee is None or guarantee.workload.has_been_ready or snapshot.depth is Depth.FULL:
        return False
    # With none claimed, its executors may have lost their gate, and would never claim one.
    return 0 < len(guarantee.slots) < min(needed, guarantee.count)


def awaited_pod(snapshot: Snapshot, basis: str, is_awaited: Callable[[Pod], bool]) -> Pod | None:
    """Return a pod that the job still waits for, by its last list. That pod will have an event of its own."""
    last = snapshot.awaited
    known = last.pod_names if last and last.basis == basis and snapshot.depth is Depth.QUICK else ()
    return next((pod for pod in map(snapshot.pod, known) if pod and is_awaited(pod)), None)


def to_await(basis: str, pods: Sequence[Pod]) -> Awaited | None:
    """Pick a few of the pods that a job waits for, so that in any order of events one is among the last."""
    if not pods or not all(pod.has_events for pod in pods):
        return None
    # The end of a driver changes what is to be done about its executors.
    ordered = [pod.name for pod in pods if pod.is_driver] or [pod.name for pod in pods]
    by_number = sorted(ordered, key=lambda name: (len(name), name))
    spread = by_number[:: math.ceil(len(by_number) / _AWAITED_PODS)]
    return Awaited(basis, tuple(dict.fromkeys([by_number[-1], ordered[-1], *reversed(spread)])))


def basis(job: Job | None, workload: Workload | None, purpose: str) -> str:
    """Return what must stay the same for a list's conclusion to stand. An operator's status may change."""
    of_job = job and (job.metadata.generation, job.progress.phase.name)
    of_workload = workload and (workload.metadata.uid, workload.annotation(names.PLACEMENT_ANNOTATION))
    is_evicted = workload is not None and workload.if_true(ConditionType.EVICTED) is not None
    return digest([purpose, of_job, of_workload, is_evicted])
