"""Finds a job's pods, and tells which of them use its quota and which Usher may delete.

Anyone can give a pod the label by which they are found, so that label alone proves nothing.

- A pod that is `proven` to be the job's keeps the quota, and Usher may delete it.
- Any other pod with Usher's marks keeps the quota until the deadline in `remaining_pods`, and is not deleted.
- A pod with neither is ignored, unless the job's own pods have no label of Usher's either.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import canonical_json, dig, digest
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import MAX_GRACE_SECONDS, Pod
from usher_core.model.resources import PODS
from usher_core.model.workload import Workload, could_be_workload_name, pod_label_value
from usher_core.rules.job import Job
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.start import PlacementRecord, StartRecord
from usher_core.rules.sizing.demand import Demand, advice_to_remove
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Awaited, Delete, Write

_AWAITED_PODS = 6


def of_job(snapshot: Snapshot, job: Job) -> list[Pod]:
    """Return the pods that may be the job's. `proven` tells which of them surely are."""
    found = [pod for pod in snapshot.pods() if not _is_a_predecessors(pod, job)]
    never_started = job.recorded == "" and job.progress.suspended and not job.progress.started
    if job.is_pod or never_started or _labelled_its_pods(job.record):
        return _without_strays(found, job.metadata.uid, job.workload_names)
    return found


def using_quota(snapshot: Snapshot, job: Job, workload: Workload | None, now: datetime) -> list[Pod]:
    return [pod for pod in charged_to(workload, of_job(snapshot, job)) if pod.uses_quota(now)]


def left_by_deletion(
    snapshot: Snapshot, workload: Workload, successor: Job | None, now: datetime
) -> list[Pod]:
    """Return the pods that still use the quota of a Workload whose job is gone."""
    found: Sequence[Pod] = snapshot.pods()
    start = StartRecord.on(workload)
    never_started = start is None and workload.format_version > 2
    if never_started or (start and start.elastic) or _labelled_its_pods(start):
        found = _without_strays(found, workload.job_uid, [workload.name])
    return [
        pod
        for pod in charged_to(workload, found)
        if pod.uses_quota(now) and not (successor and _is_the_successors(pod, successor, workload))
    ]


def proven(pods: Sequence[Pod], job_uid: str, workload_names: Collection[str]) -> list[Pod]:
    """Return the pods that name the job's Workload, or that the job owns, itself or through such a pod."""

    def is_tied(pod: Pod, uids: Collection[str]) -> bool:
        owners = (owner.uid for owner in pod.metadata.owner_references)
        return _workload_of(pod) in workload_names or any(uid in uids for uid in (pod.metadata.uid, *owners))

    uids = {job_uid, *(pod.metadata.uid for pod in pods if is_tied(pod, [job_uid]))} - {""}
    return [pod for pod in pods if is_tied(pod, uids)]


def charged_to(workload: Workload | None, pods: Iterable[Pod]) -> list[Pod]:
    """Return the pods that use the Workload's quota, which leaves out extras and waiting executors.

    Such an executor cannot get a slot without a write on the Workload, which would make a release fail.
    """
    if workload is None or not workload.has_quota:
        return [pod for pod in pods if not (pod.gated or pod.ungated_as_extra)]
    guarantee = Guarantee.of(workload)
    return [pod for pod in pods if not (guarantee and _is_extra_or_waiting(guarantee, pod))]


def left_by_suspension(job: Job, pods: Sequence[Pod]) -> list[Pod]:
    """Return the pods of a suspended job that neither its operator nor the garbage collector will remove."""
    if job.kind.deletes_pending_pods:
        # A pending pod may never start, and if it started after the release it would run without quota.
        return [pod for pod in pods if pod.live and pod.status.phase == "Pending"]
    executors = _without_a_driver(pods) if job.operator_has_stopped else []
    return [pod for pod in executors if not pod.driver_reference]


def left_by_end(job: Job, pods: Sequence[Pod]) -> list[Pod]:
    """Return the pods of an ended job that are worth deleting, since no controller would make them again."""

    def stays_deleted(pod: Pod) -> bool:
        # An elastic executor may be made again, but only gated.
        if pod.guarantee_name or pod.metadata.uid == job.metadata.uid:
            return True
        return all(o.uid == job.metadata.uid or o.kind == PODS.kind for o in pod.metadata.owner_references)

    return [pod for pod in pods if not pod.terminating and stays_deleted(pod)]


def left_by_earlier_driver(job: Job, pods: Sequence[Pod]) -> list[Pod]:
    """Return a running job's executors whose driver is gone. Kubeflow's job owns them too, so they stay."""
    orphaned = proven(_without_a_driver(pods), job.metadata.uid, job.workload_names)
    return [pod for pod in orphaned if pod.names_its_driver]


def delete(first: Pod, *others: Pod) -> Write:
    """Return the write that deletes the pods. It cuts a grace period that would keep quota too long."""
    change, *also = (
        Delete(pod.ref, pod.metadata.resource_version, MAX_GRACE_SECONDS if pod.has_long_grace else None)
        for pod in (first, *others)
    )
    return Write(Action.DELETE_POD, change, also=tuple(also))


def to_await(basis: str, pods: Sequence[Pod]) -> Awaited | None:
    """Pick a few of the pods that a job waits for, spread out so that one is likely among the last."""
    if not pods or not all(pod.has_events for pod in pods):
        return None
    # The end of a driver changes what is to be done about its executors.
    ordered = [pod.name for pod in pods if pod.is_driver] or [pod.name for pod in pods]
    by_number = sorted(ordered, key=lambda name: (len(name), name))
    spread = by_number[:: math.ceil(len(by_number) / _AWAITED_PODS)]
    return Awaited(basis, tuple(dict.fromkeys([by_number[-1], ordered[-1], *reversed(spread)])))


def waiting_basis(job: Job | None, workload: Workload | None, purpose: str) -> str:
    """Return a digest of the state in which a pod list stays valid. The job's status may change."""
    of_job = job and (job.metadata.generation, job.progress.phase.name)
    of_workload = workload and (workload.metadata.uid, workload.annotation(names.PLACEMENT_ANNOTATION))
    is_evicted = workload is not None and workload.if_true(ConditionType.EVICTED) is not None
    return digest([purpose, of_job, of_workload, is_evicted])


def why_hidden(job: Job, demand: Demand) -> Notice | None:
    """Return a notice if the job overrides the label by which Usher finds its pods."""
    key = job.kind.pod_label
    for pod_set in demand.as_submitted:
        if dig(pod_set.template, "metadata", "labels", key) not in (None, pod_label_value(key, job.ref)):
            cause = f"The {pod_set.name} pods' label {key} is not its name, so they could not be found"
            return Notice(Reason.SCHEDULING_FAILURE, cause, advice_to_remove(pod_set, key))
    return None


def _without_a_driver(pods: Sequence[Pod]) -> list[Pod]:
    """Return the live executors among a job's pods whose driver is not among them."""
    drivers = [pod for pod in pods if pod.is_driver]
    return [
        pod
        for pod in pods
        if pod.live
        and pod.guarantee_name
        and not any(map(pod.is_executor_of, drivers) if pod.names_its_driver else drivers)
    ]


def _labelled_its_pods(record: PlacementRecord | None) -> bool:
    """Whether a start gave the pods Usher's label. Format 1 did not, and some kinds have no field for it."""
    return record is not None and names.MANAGED_LABEL in canonical_json(record.placed)


def _without_strays(pods: Sequence[Pod], job_uid: str, workload_names: Collection[str]) -> list[Pod]:
    """Leave out the pods that have none of Usher's marks, and no tie to the job."""
    own = {pod.name for pod in proven(pods, job_uid, workload_names)}
    return [pod for pod in pods if pod.name in own or pod.has_events or _workload_of(pod)]


def _is_extra_or_waiting(guarantee: Guarantee, pod: Pod) -> bool:
    # A gated executor may also be an earlier job's of this name, which can never get a slot here.
    is_waiting = pod.gated and bool(pod.guarantee_name)
    is_extra = pod.ungated_as_extra and pod.guarantee_name == guarantee.workload.name
    return (is_waiting or is_extra) and pod.name not in guarantee.slots


def _is_a_predecessors(pod: Pod, job: Job) -> bool:
    """Whether the pod was made for an earlier job of the same name, before this job existed."""
    named = _workload_of(pod)
    if not named or named in job.workload_names:
        return False
    born, job_born = pod.metadata.creation_timestamp, job.metadata.creation_timestamp
    if not (born and job_born):
        return False
    # Timestamps count whole seconds, and no operator makes a pod in the second of its job's creation.
    return born < job_born or (born == job_born and could_be_workload_name(named, job.ref))


def _is_the_successors(pod: Pod, successor: Job, workload: Workload) -> bool:
    named = _workload_of(pod)
    if named == workload.name or _is_a_predecessors(pod, successor):
        return False
    if named in successor.workload_names:
        return True
    born, successor_born = pod.metadata.creation_timestamp, successor.metadata.creation_timestamp
    owned = any(owner.uid == successor.metadata.uid for owner in pod.metadata.owner_references)
    return owned or bool(
        not successor.progress.suspended and born and successor_born and born > successor_born
    )


def _workload_of(pod: Pod) -> str:
    return pod.guarantee_name or pod.workload_name
