"""Builds the one patch that gives an executor its placement and lifts its gate."""

from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import merge_patch
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.ungating import with_placement, without_gates
from usher_core.model.workload import Workload
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.slots import Reservation
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Done, Patch, Write
from usher_core.rules.workload import placement


class Obstacle(Exception):
    """Raised for a problem that keeps a pod gated until someone acts."""

    def __init__(self, pod: Pod, notice: Notice) -> None:
        self.pod, self.notice = pod, notice

    def warning(self, reads: Reads, now: datetime) -> Write | Done:
        return events.end_with_warning(reads, self.pod.ref, self.pod.metadata.uid, self.notice, now)


def patch_for(reads: Reads, pod: Pod, reservation: Reservation) -> Patch | None:
    """Return the patch that ungates a pod into a slot, or None if it cannot use one. May raise Obstacle."""
    if not (reservation.takes_executors and reservation.fits(pod)):
        return None
    workload, is_guaranteed = reservation.workload, isinstance(reservation, Guarantee)
    try:
        added = _placement(reads, pod, reservation)
    except InvalidJob as conflict:
        if is_guaranteed:
            # A webhook has tied the pod to other nodes, for which Kueue may have another flavor.
            return None
        raise Obstacle(pod, Notice.of(conflict)) from None
    if refusal := reads.refusals.get(pod.ref):
        cause = f"The API server refuses to ungate it: {refusal}"
        raise Obstacle(pod, Notice(Reason.SCHEDULING_FAILURE, cause))
    added = replace(added, labels={**added.labels, names.UNGATED_FOR_LABEL: workload.name})
    if not is_guaranteed:
        # Usher selects an extra's topology domain, since no gate can be added to a pod.
        proof = {names.WORKLOAD_UID_ANNOTATION: f"{workload.metadata.uid} {pod.metadata.uid}"}
        return _patch(pod, replace(added, annotations={**added.annotations, **proof}), by_kueue=False)
    # In a guarantee Kueue selects it, since Kueue knows which of the nodes has room.
    by_topology = reservation.assignment.topology_assignment is not None
    return _patch(pod, replace(added, domain={}), by_kueue=by_topology)


def fence(pod: Pod, workload: Workload) -> Write | None:
    """Label the pod, so that a replica that has read this quota and is about to ungate it conflicts."""
    version = workload.metadata.resource_version
    if pod.labels.get(names.FENCE_LABEL) == version:
        return None
    patch = {"metadata": {"labels": {names.FENCE_LABEL: version}}}
    return Write(Action.FENCE_POD, Patch(pod.ref, pod.metadata.resource_version, patch))


def _placement(reads: Reads, pod: Pod, reservation: Reservation) -> Placement:
    own = {
        "metadata": {"labels": pod.labels, "annotations": pod.metadata.annotations},
        "spec": {"nodeSelector": pod.spec.node_selector},
    }
    try:
        return placement.for_pod(reads, reservation.workload, reservation.assignment, own)
    except placement.MissingFlavor as flavor:
        raise Obstacle(pod, flavor.notice) from None


def _patch(pod: Pod, added: Placement, *, by_kueue: bool) -> Patch:
    """Return the patch. With `by_kueue`, the topology gate stays for Kueue to lift."""
    tolerations = [each.model_dump(by_alias=True, exclude_unset=True) for each in pod.spec.tolerations]
    before = {"spec": {"tolerations": tolerations, "schedulingGates": list(pod.gates)}}
    lifted = [names.QUOTA_GATE] if by_kueue else [names.QUOTA_GATE, names.TOPOLOGY_GATE]
    patch = merge_patch(before, without_gates(with_placement(before, added), lifted))
    return Patch(pod.ref, pod.metadata.resource_version, patch)
