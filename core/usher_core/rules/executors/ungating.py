"""The one patch that places an executor and lifts its gate, or the Event that says why it cannot."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import Manifest
from usher_core.model.names import Reason
from usher_core.model.pod import Pod
from usher_core.model.pod_set import Toleration
from usher_core.model.workload import Assignment, Workload
from usher_core.rules.actions import Action
from usher_core.rules.guarantee import EXTRA_POD_SET, Guarantee
from usher_core.rules.notice import Notice
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Done, Patch, Write
from usher_core.rules.workload import placement


class Obstacle(Exception):
    """What keeps a pod gated until someone acts."""

    def __init__(self, notice: Notice) -> None:
        self.notice = notice


class Conflict(Obstacle):
    """The pod's own values contradict its admission's."""


def into_place(snapshot: ExecutorSnapshot, pod: Pod, guarantee: Guarantee) -> Write:
    """With topology, Kueue's own gate stays: Kueue knows which of the assigned nodes has room."""
    added = _placement(snapshot, pod, guarantee.workload, guarantee.assignment)
    by_topology = guarantee.assignment.topology_assignment is not None
    return _ungate(snapshot, pod, added, kept=[names.TOPOLOGY_GATE] if by_topology else [])


def as_extra(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload) -> Write:
    """Kueue's gate cannot be added to a pod that exists, so Usher selects the assigned domain itself."""
    assignment = extra.assignment(EXTRA_POD_SET) or Assignment(name=EXTRA_POD_SET)
    added = _placement(snapshot, pod, extra, assignment)
    domain = _first_domain(assignment.topology_assignment) if assignment.topology_assignment else {}
    added = replace(
        added,
        node_selector={**added.node_selector, **domain},
        annotations={**added.annotations, names.WORKLOAD_UID_ANNOTATION: extra.metadata.uid},
    )
    return _ungate(snapshot, pod, added, kept=[])


def fence(pod: Pod, workload: Workload) -> Write | None:
    """Makes the write fail of any replica that read this quota, and is about to ungate the pod."""
    version = workload.metadata.resource_version
    if pod.labels.get(names.FENCE_LABEL) == version:
        return None
    patch = {"metadata": {"labels": {names.FENCE_LABEL: version}}}
    return Write(Action.FENCE_POD, Patch(pod.ref, pod.metadata.resource_version, patch))


def warn(snapshot: ExecutorSnapshot, pod: Pod, notice: Notice, now: datetime) -> Write | Done:
    event = events.announce(pod.ref, pod.metadata.uid, notice, now, type_="Warning")
    return Done(detail=notice.message) if event.name in snapshot.announced else Write(Action.WARN, event)


def _placement(snapshot: ExecutorSnapshot, pod: Pod, workload: Workload, assignment: Assignment) -> Placement:
    own = {
        "metadata": {"labels": pod.labels, "annotations": pod.metadata.annotations},
        "spec": {"nodeSelector": pod.spec.node_selector},
    }
    try:
        return placement.for_pod(snapshot, workload, assignment, own)
    except InvalidJob as conflict:
        raise Conflict(Notice.of(conflict)) from None
    except placement.MissingFlavor as flavor:
        raise Obstacle(flavor.notice) from None


def _ungate(snapshot: ExecutorSnapshot, pod: Pod, added: Placement, kept: Collection[str]) -> Write:
    if refusal := snapshot.refusals.get(Action.UNGATE):
        raise Obstacle(Notice(Reason.SCHEDULING_FAILURE, f"The API server refuses to ungate it: {refusal}"))
    lifted = {names.QUOTA_GATE, names.TOPOLOGY_GATE}.difference(kept)
    spec: Manifest = {"schedulingGates": [gate for gate in pod.gates if gate["name"] not in lifted]}
    if added.node_selector:
        spec["nodeSelector"] = dict(added.node_selector)
    if new := [
        each for each in added.tolerations if Toleration.model_validate(each) not in pod.spec.tolerations
    ]:
        # A merge patch replaces a list whole.
        present = (each.model_dump(by_alias=True, exclude_unset=True) for each in pod.spec.tolerations)
        spec["tolerations"] = [*present, *new]
    patch = {"metadata": {"labels": dict(added.labels), "annotations": dict(added.annotations)}, "spec": spec}
    return Write(Action.UNGATE, Patch(pod.ref, pod.metadata.resource_version, patch), refusable=True)


def _first_domain(assigned: Manifest) -> Mapping[str, str]:
    values = map(_first_value, assigned["slices"][0]["valuesPerLevel"])
    return dict(zip(assigned["levels"], values, strict=True))


def _first_value(level: Manifest) -> str:
    if "universal" in level:
        return str(level["universal"])
    individual = level["individual"]
    return f"{individual.get('prefix', '')}{individual['roots'][0]}{individual.get('suffix', '')}"
