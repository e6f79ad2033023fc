"""Works out the placement: the labels, selectors and tolerations that an admission adds to pods."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from usher_core.model import names
from usher_core.model.flavors import ResourceFlavor
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import Reason
from usher_core.model.notice import Notice
from usher_core.model.resources import RESOURCE_FLAVORS, Ref, is_label_value
from usher_core.model.workload import Assignment, Workload
from usher_core.rules.records.start import ElasticRun
from usher_core.rules.sizing.topology import names_a_mode
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Get

# A template's values for these keys are left over from a copied manifest, and are not the user's wish.
_KUEUES_OWN = (
    names.POD_SET_LABEL,
    names.LOCAL_QUEUE_LABEL,
    names.CLUSTER_QUEUE_LABEL,
    names.WORKLOAD_ANNOTATION,
)


class MissingFlavor(Exception):
    def __init__(self, name: str) -> None:
        cause = f"It is admitted on ResourceFlavor {name!r}, which does not exist"
        self.notice = Notice(Reason.RESOURCE_FLAVOR_NOT_FOUND, cause, "Create that again")


def placements(
    snapshot: Reads,
    workload: Workload,
    templates: Mapping[str, Manifest],
    elastic: ElasticRun | None = None,
    *,
    most: int | None = None,
    labelled: bool = True,
) -> dict[str, Placement]:
    """Return the placement that a start gives each pod set. Raises as `for_pod` does.

    `most` is the job's maximum of elastic pods. `labelled` is False to repeat an earlier release's start,
    which did not add Usher's label.
    """
    found = {}
    for assignment in workload.assignments:
        template = templates.get(assignment.name, {})
        # This runs for elastic pods too, so that a conflict fails the start and not each of the pods.
        placement = for_pod(snapshot, workload, assignment, template)
        if elastic and elastic.pod_set == assignment.name:
            placement = _gated(workload, assignment, placement, most)
        elif labelled:
            placement = replace(placement, labels={**placement.labels, names.MANAGED_LABEL: "true"})
        found[assignment.name] = placement
    return found


def for_pod(snapshot: Reads, workload: Workload, assignment: Assignment, template: Manifest) -> Placement:
    """Return all that an admission adds to a pod of one pod set. `template` may be a real pod.

    Raises MissingFlavor, or InvalidJob where two sources, or one and the template, disagree about a key.
    """
    sources = list(_sources(snapshot, workload, assignment))
    return _combine(assignment.name, template, _identity(workload, assignment), sources)


def elastic_labels(workload: Workload) -> dict[str, str]:
    return {names.MANAGED_LABEL: "true", names.GUARANTEE_LABEL: workload.name}


def _gated(workload: Workload, assignment: Assignment, full: Placement, most: int | None) -> Placement:
    """Return the placement of gated pods. Each gets the rest as it is ungated, perhaps on another flavor.

    Where the guarantee covers the job's maximum, the template is placed too, since Spark 3.2 drops the gate.
    A topology, or what an admission check adds, ties a pod to this admission and so would not suit an extra.
    """
    granted, checks = workload.granted[assignment.name], workload.status.admission_checks
    has_updates = any(update.name == assignment.name for check in checks for update in check.pod_set_updates)
    if most != granted:
        base = Placement()
    elif has_updates or assignment.topology_assignment is not None:
        base = Placement(node_selector=full.node_selector, tolerations=full.tolerations)
    else:
        base = full
    return replace(
        base,
        labels={**base.labels, **elastic_labels(workload)},
        scheduling_gates=({"name": names.QUOTA_GATE}, *full.scheduling_gates),
        guaranteed_count=granted,
        most=most,
    )


def flavor_read(name: str) -> Get[ResourceFlavor]:
    return Get(Ref(RESOURCE_FLAVORS, "", name), ResourceFlavor.model_validate)


def _identity(workload: Workload, assignment: Assignment) -> Placement:
    """Return the labels, annotations and gate that tie the pods to their Workload."""
    labels = {
        names.POD_SET_LABEL: assignment.name,
        names.LOCAL_QUEUE_LABEL: workload.spec.queue_name,
        names.CLUSTER_QUEUE_LABEL: workload.cluster_queue,
    }
    annotations = {names.WORKLOAD_ANNOTATION: workload.name}
    request = next((p.topology_request for p in workload.spec.pod_sets if p.name == assignment.name), {})
    by_topology = assignment.topology_assignment is not None
    if by_topology and not names_a_mode(request):
        # Kueue ungates only pods that carry a topology annotation.
        annotations[names.UNCONSTRAINED_ANNOTATION] = "true"
    return Placement(
        labels={key: value for key, value in labels.items() if is_label_value(value)},
        annotations=annotations,
        scheduling_gates=({"name": names.TOPOLOGY_GATE},) if by_topology else (),
        domain=assignment.first_domain,
    )


def _sources(snapshot: Reads, workload: Workload, assignment: Assignment) -> Iterator[tuple[str, Placement]]:
    for name in sorted(set(assignment.flavors.values())):
        flavor = snapshot.require(flavor_read(name))
        if flavor is None:
            raise MissingFlavor(name)
        spec = flavor.spec
        yield (
            f"ResourceFlavor {name!r}",
            Placement(node_selector=spec.node_labels, tolerations=spec.tolerations),
        )
    for check in workload.status.admission_checks:
        for update in check.pod_set_updates:
            if update.name == assignment.name:
                added = Placement(update.labels, update.annotations, update.node_selector, update.tolerations)
                yield f"admission check {check.name!r}", added


def _combine(
    role: str, template: Manifest, base: Placement, sources: list[tuple[str, Placement]]
) -> Placement:
    def merged(field: str, what: str, *path: str) -> dict[str, str]:
        given = [(source, getattr(placement, field)) for source, placement in sources]
        return _merge(f"the {role} pods' {what}", dig(template, *path) or {}, given)

    tolerations: list[Manifest] = []
    for _, placement in sources:
        tolerations += [toleration for toleration in placement.tolerations if toleration not in tolerations]
    return replace(
        base,
        labels={**merged("labels", "label", "metadata", "labels"), **base.labels},
        annotations={**merged("annotations", "annotation", "metadata", "annotations"), **base.annotations},
        node_selector=merged("node_selector", "node selector", "spec", "nodeSelector"),
        tolerations=tuple(tolerations),
    )


def _merge(what: str, own: Mapping[str, str], given: list[tuple[str, Mapping[str, str]]]) -> dict[str, str]:
    settled = {key: ("the job", value) for key, value in own.items() if key not in _KUEUES_OWN}
    added: dict[str, str] = {}
    for source, values in given:
        for key, value in values.items():
            earlier, other = settled.setdefault(key, (source, value))
            if other != value:
                raise InvalidJob(
                    f"{source} sets {what} {key} to {value!r}, but {earlier} sets another value.",
                    "Remove one of the two, or use another queue.",
                )
            if earlier == source:
                added[key] = value
    return added
