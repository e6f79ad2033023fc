"""Every read that an event's reconcile leaves out, because the job already shows the answer.

A sweep leaves none out. So a mark that is old or forged can delay a change only until the next one.
"""

from collections.abc import Iterable

from usher_core.model import names
from usher_core.rules.job import Job
from usher_core.rules.notice import Notice
from usher_core.rules.snapshot import Depth, Snapshot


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
