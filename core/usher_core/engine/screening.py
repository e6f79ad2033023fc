"""Whether an event's payload or a list, which may be old or forged, shows that a job needs no reconcile.

It runs `decide` on them, and believes only `Done`.
"""

from collections.abc import Sequence
from itertools import islice
from typing import assert_never

from usher_core.model import names
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import State
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, is_object_name
from usher_core.model.settings import Settings
from usher_core.model.workload import Workload, job_name_in
from usher_core.rules.decide import decide_with
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.snapshot import AnySnapshot, Snapshot
from usher_core.rules.steps import Absent, Answer, Clock, Done, Get, Read, Reader


def settled(snapshot: AnySnapshot, reader: Reader, clock: Clock) -> Done | None:
    """How a reconcile would end, if it needs none."""
    _, step = decide_with(snapshot, reader, clock)
    return step if isinstance(step, Done) and not step.look_again else None


def settled_as(job: Manifest, snapshot: Snapshot, others: Reader, clock: Clock) -> Done | None:
    """The same for a job that is at hand. `others` answers the reads of everything but the job."""
    finished = is_marked_finished(job)

    def reader(read: Read) -> Answer | None:
        if isinstance(read, Get) and read.ref == snapshot.ref:
            return job
        # That mark is written last. If it is forged, a sweep comes to the Workload at its end.
        return Absent.MISSING if finished and read.resource == WORKLOADS else others(read)

    return settled(snapshot, reader, clock)


def is_likely_settled(job: Manifest) -> bool:
    """In the other states, an event is most likely about the thing that the job waits for."""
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
    """Return the pods that hold a place or a promotion. Most Workloads are spared the parsing."""
    annotations = dig(workload, "metadata", "annotations") or {}
    if not (names.SLOTS_ANNOTATION in annotations or names.PROMOTED_ANNOTATION in annotations):
        return frozenset()
    guarantee = Guarantee.of(Workload.model_validate(workload))
    if not (guarantee and guarantee.takes_executors):
        return frozenset()
    return guarantee.slots.holders | guarantee.promoted.holders


def was_screened(workload: Manifest, *, marked_finished: bool | None) -> bool:
    """Whether its job's visit covers a Workload. `marked_finished` is None for a job that is not listed."""
    retired = names.FINISHED_LABEL in workload["metadata"]["labels"]
    return marked_finished is not None and (retired or not marked_finished)


def may_lack_finished_label(workload: Manifest) -> bool:
    """As an earlier release left every Workload that it was done with."""
    metadata = workload["metadata"]
    return names.FINISHED_LABEL not in metadata["labels"] and not metadata.get("finalizers")


def owner_of(workload: Manifest, kinds: Sequence[Kind], settings: Settings) -> Snapshot | None:
    """An empty snapshot of the job that a Workload of Usher's belongs to."""
    if dig(workload, "metadata", "labels", names.MANAGED_LABEL) != "true":
        return None
    namespace = str(dig(workload, "metadata", "namespace"))
    owners = dig(workload, "metadata", "ownerReferences")
    for owner in owners if isinstance(owners, list) else ():
        for kind in kinds:
            resource, name = kind.resource, str(dig(owner, "name"))
            matches = (dig(owner, "apiVersion"), dig(owner, "kind")) == (resource.api_version, resource.kind)
            if matches and is_object_name(name):
                return Snapshot(kind, Ref(resource, namespace, name), settings)
    return None


def jobs_of(pod: Pod, kinds: Sequence[Kind], settings: Settings) -> list[Snapshot]:
    """Empty snapshots of the jobs that would count it among their pods."""
    namespace = pod.metadata.namespace
    for kind in filter(is_pod_kind, kinds):
        # An operator's label on such a pod names an application that is not queued.
        if kind.job_filter.selects(pod.labels):
            return [Snapshot(kind, pod.ref, settings)]
        if kind.pod_label in pod.labels:
            owners = (o.name for o in pod.metadata.owner_references if o.kind == PODS.kind)
            return [Snapshot(kind, Ref(PODS, namespace, name), settings) for name in islice(owners, 1)]
    return [
        Snapshot(kind, Ref(kind.resource, namespace, name), settings)
        for kind in kinds
        if is_object_name(name := pod.labels.get(kind.pod_label, "")) and kind.pod_filter.selects(pod.labels)
    ]


def likely_owners(workload: Ref, kinds: Sequence[Kind], settings: Settings) -> list[Snapshot]:
    """For a Workload that is gone and left only its name."""
    return [
        Snapshot(kind, Ref(kind.resource, workload.namespace, name), settings)
        for kind in kinds
        if (name := job_name_in(workload.name, kind.resource))
    ]


def _state(job: Manifest) -> State | None:
    label = dig(job, "metadata", "labels", names.STATE_LABEL)
    return next((state for state in State if state == label), None)
