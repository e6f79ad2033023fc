"""Reads and writes the fields through which a described job places its pods."""

from usher_core.kinds.described.description import Description, PlacementPaths, PodSetDescription
from usher_core.kinds.described.evaluation import Evaluation
from usher_core.kinds.pod_template import objects_at, with_entries, with_items, with_placed_template
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import FieldPath, Manifest, dig, with_value
from usher_core.model.names import WORKLOAD_ANNOTATION


def own_placement(template: Manifest, job: Manifest, described: PodSetDescription) -> Manifest:
    """Return the template with the values that the job already has in its separate placement fields."""
    paths = described.placement or PlacementPaths()
    fields = {
        ("metadata", "labels"): paths.labels,
        ("metadata", "annotations"): paths.annotations,
        ("spec", "nodeSelector"): paths.node_selector,
        ("spec", "tolerations"): paths.tolerations,
    }
    for target, source in fields.items():
        if source and (value := dig(job, *source)):
            template = with_value(template, target, value)
    return template


def with_settings(job: Manifest, description: Description) -> Manifest:
    if not description.on_start:
        return job
    evaluate = Evaluation.of_spec(description, job)
    for setting in description.on_start:
        job = with_entries(job, setting.path, evaluate.entries(setting.entries))
    return job


def placed(job: Manifest, described: PodSetDescription, placement: Placement) -> Manifest:
    paths = described.placement or PlacementPaths.model_construct(template=described.template)
    if paths.template:
        if described.base:
            job = _with_room(job, described.base.template, paths.template, placement)
        return with_placed_template(job, paths.template, placement)
    # Kueue's own labels and annotation only inform. Anything else decides where the pods may run.
    unwritable = {
        "a node selector": placement.node_selector and not paths.node_selector,
        "tolerations": placement.tolerations and not paths.tolerations,
        "annotations": placement.annotations.keys() - {WORKLOAD_ANNOTATION} and not paths.annotations,
        "a topology gate": placement.scheduling_gates,
    }
    if needed := next((what for what, lacking in unwritable.items() if lacking), None):
        raise InvalidJob(
            f"Its admission needs {needed} on the {described.name} pods, which this kind has no field for.",
            "Use a queue whose flavors and checks need none.",
        )
    for path, entries in (
        (paths.labels, placement.labels),
        (paths.annotations, placement.annotations),
        (paths.node_selector, placement.node_selector),
    ):
        job = with_entries(job, path, entries) if path else job
    return with_items(job, paths.tolerations, placement.tolerations) if paths.tolerations else job


def _with_room(job: Manifest, base: FieldPath, own: FieldPath, placement: Placement) -> Manifest:
    """Return the job with its own template's lists padded with empty items to the length of the base's.

    Lists are merged by position, so an appended item would otherwise land on one of the base's.
    """
    for field, added in (
        ("tolerations", placement.tolerations),
        ("schedulingGates", placement.scheduling_gates),
    ):
        items = objects_at(job, *own, "spec", field)
        missing = len(objects_at(job, *base, "spec", field)) - len(items)
        if added and missing > 0:
            job = with_value(job, (*own, "spec", field), [*items, *({} for _ in range(missing))])
    return job
