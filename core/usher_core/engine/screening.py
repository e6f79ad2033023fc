"""Skips a reconcile where an event's payload or a sweep's list shows that a job needs none.

Payloads and lists may be old or forged. So screening runs `decide` on them, and believes only `Done`.
"""

from contextlib import suppress
from typing import assert_never

from usher_core.engine.reconcile import Reconciler, read_live
from usher_core.model import names
from usher_core.model.manifest import Manifest, dig, utc_now
from usher_core.model.names import State
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.workload import Workload
from usher_core.rules.decide import decide_with
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.snapshot import AnySnapshot, Snapshot
from usher_core.rules.steps import Absent, Answer, Clock, Done, Get, Read, Reader


def screen(reconciler: Reconciler, snapshot: Snapshot, subject: Ref, payload: Manifest) -> Done | Snapshot:
    """Return `Done` if an event shows that its job needs nothing, or else the snapshot to reconcile.

    `payload` is the job or its Workload, as the event carried it. The other of the two is read live.
    """
    if reconciler.cache.is_echo(subject, payload):
        return Done(detail="The reconcile that read or wrote this version left nothing to do.")
    is_job = subject == snapshot.ref
    if not is_job:
        # A reconcile reads the job before its Workload, so it can go on from this read.
        snapshot = snapshot.knowing(snapshot.job_read(), read_live(reconciler.cluster, snapshot.job_read()))

    def workload(read: Read) -> Answer | None:
        if not (isinstance(read, Get) and read.resource == WORKLOADS):
            return None
        return read_live(reconciler.cluster, read) if is_job else payload if read.ref == subject else None

    # No API server has validated a payload, and a malformed one shows nothing.
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        if is_job and is_likely_settled(payload) and settled_as(payload, snapshot, workload, utc_now):
            return Done()
        if not is_job and not _is_about_to_start(snapshot, payload) and settled(snapshot, workload, utc_now):
            return Done()
    return snapshot


def _is_about_to_start(snapshot: Snapshot, workload: Manifest) -> bool:
    """Return whether the Workload of a waiting job has just got quota, which always brings work."""
    job = snapshot.job()
    return job is not None and job.state in ("", State.PENDING) and bool(dig(workload, "status", "admission"))


def settled(snapshot: AnySnapshot, reader: Reader, clock: Clock) -> Done | None:
    """Return how a reconcile would end, if the reader's answers show that it would write nothing."""
    _, step = decide_with(snapshot, reader, clock)
    return step if isinstance(step, Done) and not step.look_again else None


def settled_as(job: Manifest, snapshot: Snapshot, others: Reader, clock: Clock) -> Done | None:
    """Return the `Done` of a job whose manifest is at hand, if it needs no write. `others` reads the rest."""
    finished = is_marked_finished(job)

    def reader(read: Read) -> Answer | None:
        if isinstance(read, Get) and read.ref == snapshot.ref:
            return job
        # The mark `Finished` is written last. If it is forged, the end of a sweep still finds the Workload.
        return Absent.MISSING if finished and read.resource == WORKLOADS else others(read)

    return settled(snapshot, reader, clock)


def is_likely_settled(job: Manifest) -> bool:
    """Return whether a job's state makes screening worthwhile. In the others, an event likely brings work."""
    match state := _state(job):
        case State.PENDING | State.RUNNING | State.FINISHED:
            return True
        case State.WAITING | State.SCHEDULING_FAILURE | State.STOPPING | None:
            return False
        case _:
            assert_never(state)


def is_marked_finished(job: Manifest) -> bool:
    return _state(job) is State.FINISHED


def slots_in_use(workload: Manifest) -> frozenset[str]:
    """Return the pods that have a slot in a guarantee. Most Workloads are spared the parsing."""
    if not dig(workload, "metadata", "annotations", names.SLOTS_ANNOTATION):
        return frozenset()
    guarantee = Guarantee.of(Workload.model_validate(workload))
    return guarantee.slots.holders if guarantee and guarantee.takes_executors else frozenset()


def was_screened(workload: Manifest, *, marked_finished: bool | None) -> bool:
    """Whether the sweep's visit to a job covered its Workload. `marked_finished` is None if it met no job."""
    retired = names.FINISHED_LABEL in workload["metadata"]["labels"]
    return marked_finished is not None and (retired or not marked_finished)


def may_lack_finished_label(workload: Manifest) -> bool:
    """Return whether the Workload may be one that an earlier release finished without labelling it."""
    metadata = workload["metadata"]
    return names.FINISHED_LABEL not in metadata["labels"] and not metadata.get("finalizers")


def _state(job: Manifest) -> State | None:
    label = dig(job, "metadata", "labels", names.STATE_LABEL)
    return next((state for state in State if state == label), None)
