"""Builds the one patch that gives an executor its placement and lifts its gate."""

from collections.abc import Collection
from dataclasses import replace

from usher_core.model import names
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import merge_patch
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.ungating import with_placement, without_gates
from usher_core.model.workload import Assignment, Workload
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Patch, Write
from usher_core.rules.workload import placement

NOT_YIELDING = {
    "labels": {names.YIELDS_IN_LABEL: None},
    "annotations": {names.YIELDED_FLAVORS_ANNOTATION: None},
}
"""The patch of a pod's metadata that removes the marks of `yielding`."""


class Obstacle(Exception):
    """Raised for a problem that keeps a pod gated until someone acts."""

    def __init__(self, notice: Notice) -> None:
        self.notice = notice


class PlacementConflict(Obstacle):
    """Raised when the pod's own values contradict those of its admission."""


def into_slot(snapshot: ExecutorSnapshot, pod: Pod, guarantee: Guarantee) -> Write:
    """Ungate a pod into a slot. Kueue's topology gate stays, since Kueue knows which node has room."""
    added = _placement(snapshot, pod, guarantee.workload, guarantee.assignment)
    by_topology = guarantee.assignment.topology_assignment is not None
    return _ungate(snapshot, pod, replace(added, domain={}), [names.TOPOLOGY_GATE] if by_topology else [])


def as_extra(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload) -> Write:
    """Ungate an admitted extra. Usher selects its topology domain, as no gate can be added to a pod."""
    assignment = extra.assignment(EXECUTOR_POD_SET) or Assignment(name=EXECUTOR_POD_SET)
    added = _placement(snapshot, pod, extra, assignment)
    annotations = {**added.annotations, names.WORKLOAD_UID_ANNOTATION: extra.metadata.uid}
    return _ungate(snapshot, pod, replace(added, annotations=annotations), kept=[])


def fence(pod: Pod, workload: Workload) -> Write | None:
    """Label the pod, so that a replica that has read this quota and is about to ungate it conflicts."""
    version = workload.metadata.resource_version
    if pod.labels.get(names.FENCE_LABEL) == version:
        return None
    patch = {"metadata": {"labels": {names.FENCE_LABEL: version}}}
    return Write(Action.FENCE_POD, Patch(pod.ref, pod.metadata.resource_version, patch))


def _placement(snapshot: ExecutorSnapshot, pod: Pod, workload: Workload, assignment: Assignment) -> Placement:
    own = {
        "metadata": {"labels": pod.labels, "annotations": pod.metadata.annotations},
        "spec": {"nodeSelector": pod.spec.node_selector},
    }
    try:
        return placement.for_pod(snapshot, workload, assignment, own)
    except InvalidJob as conflict:
        raise PlacementConflict(Notice.of(conflict)) from None
    except placement.MissingFlavor as flavor:
        raise Obstacle(flavor.notice) from None


def _ungate(snapshot: ExecutorSnapshot, pod: Pod, added: Placement, kept: Collection[str]) -> Write:
    if refusal := snapshot.refusals.get(Action.UNGATE):
        raise Obstacle(Notice(Reason.SCHEDULING_FAILURE, f"The API server refuses to ungate it: {refusal}"))
    tolerations = [each.model_dump(by_alias=True, exclude_unset=True) for each in pod.spec.tolerations]
    before = {"spec": {"tolerations": tolerations, "schedulingGates": list(pod.gates)}}
    lifted = {names.QUOTA_GATE, names.TOPOLOGY_GATE}.difference(kept)
    patch = merge_patch(before, without_gates(with_placement(before, added), lifted))
    for section, removed in NOT_YIELDING.items() if pod.yields else ():
        patch["metadata"][section] |= removed
    return Write(Action.UNGATE, Patch(pod.ref, pod.metadata.resource_version, patch), refusable=True)
