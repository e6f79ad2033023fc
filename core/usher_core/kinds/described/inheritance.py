"""A pod template that an operator lays over a common one."""

from itertools import zip_longest
from typing import Any

from usher_core.kinds.pod_template import objects_at
from usher_core.model.kind import Placement
from usher_core.model.manifest import FieldPath, Manifest, with_value


def merged(base: Any, own: Any, by_name: bool) -> Any:
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {key: merged(base.get(key), value, by_name) for key, value in own.items()}
    if not (isinstance(base, list) and isinstance(own, list)):
        return base if own is None else own
    if by_name and all(isinstance(item, dict) and "name" in item for item in base + own):
        named = [{str(item["name"]): item for item in items} for items in (base, own)]
        return list(merged(named[0], named[1], by_name).values())
    return [merged(under, over, by_name) for under, over in zip_longest(base, own)]


def with_room(job: Manifest, base: FieldPath, own: FieldPath, placement: Placement) -> Manifest:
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
