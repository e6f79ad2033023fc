"""The pod sets of a described job."""

import json
from itertools import zip_longest
from typing import Any

from usher_core.kinds.described.description import Description, PodSetDescription, SizedContainer
from usher_core.kinds.described.evaluation import Evaluation
from usher_core.kinds.described.placement import own_placement
from usher_core.kinds.pod_resources import check_resources
from usher_core.kinds.pod_template import object_at, objects_at, with_entries
from usher_core.model.kind import Declaration, InvalidJob, PodSet
from usher_core.model.manifest import Manifest, dig, with_value

_MAX_BUDGET_LENGTH = 4096


def pod_sets(description: Description, job: Manifest) -> tuple[PodSet, ...]:
    evaluate = Evaluation.of_spec(description, job)
    for refusal in description.refuse:
        if evaluate(refusal.when):
            raise InvalidJob(refusal.message, refusal.remedy)
    sized = tuple(
        _pod_set(described, count, job, evaluate)
        for described in description.pod_sets
        if (count := evaluate(described.count) if described.count else 1)
    )
    if not sized:
        raise InvalidJob("It would have no pods, so there is nothing to queue.", "Raise its counts.")
    return sized


def _pod_set(described: PodSetDescription, count: int, job: Manifest, evaluate: Evaluation) -> PodSet:
    where = f"The {described.name} pod"
    template = object_at(job, *described.template) if described.template else {}
    lines = [f"template {'.'.join(described.template)}"] if template and described.template else []
    if described.base and (base := object_at(job, *described.base.template)):
        by_name = described.base.lists_by_name
        template = _merged(base, template, by_name is not None and evaluate(by_name))
        lines.append(f"common template {'.'.join(described.base.template)}")
    if described.budget:
        budget = {"name": "budget", "resources": {"requests": _budget(job, described.budget)}}
        template = {"spec": {"containers": [budget]}}
        lines = [f"the budget in the annotation {described.budget}"]
    if described.container:
        template = _with_container(template, described.container, evaluate, where)
    if not objects_at(template, "spec", "containers", where=where):
        raise InvalidJob(
            f"{where} has no containers.", f"Give it some in {'.'.join(described.template or ())}."
        )
    template = own_placement(template, job, described)
    check_resources(template, where)
    declared = Declaration.all_in(template, f"the {described.name} pods'")
    return PodSet(described.name, count, template, arithmetic=tuple(lines), declarations=tuple(declared))


def _with_container(template: Manifest, sized: SizedContainer, evaluate: Evaluation, where: str) -> Manifest:
    containers = objects_at(template, "spec", "containers", where=where)
    container = next((found for found in containers if found.get("name") == sized.name), {"name": sized.name})
    others = [other for other in containers if other is not container]
    for side, expression in (("requests", sized.requests), ("limits", sized.limits)):
        amounts = evaluate.entries(expression) if expression else {}
        container = with_entries(container, ("resources", side), amounts, where)
    return with_value(template, ("spec", "containers"), [container, *others])


def _budget(job: Manifest, annotation: str) -> Manifest:
    text = dig(job, "metadata", "annotations", annotation)
    try:
        budget = json.loads(text[:_MAX_BUDGET_LENGTH]) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        budget = None
    if not budget or not isinstance(budget, dict):
        raise InvalidJob(
            f"The annotation {annotation} must state the most that its pods request at one time, as a JSON "
            "object.",
            """Set it, such as to '{"cpu": "8", "memory": "32Gi"}'.""",
        )
    return budget


def _merged(base: Any, own: Any, by_name: bool) -> Any:
    """Return a pod set's own template laid over a common one: maps by key, lists by name or position."""
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {key: _merged(base.get(key), value, by_name) for key, value in own.items()}
    if not (isinstance(base, list) and isinstance(own, list)):
        return base if own is None else own
    if by_name and all(isinstance(item, dict) and "name" in item for item in base + own):
        named = [{str(item["name"]): item for item in items} for items in (base, own)]
        return list(_merged(named[0], named[1], by_name).values())
    return [_merged(under, over, by_name) for under, over in zip_longest(base, own)]
