"""Finds the counts that an earlier Usher lowered in a spec, when Kueue granted fewer pods than it asked for.

No start does that now. It matters for a run that was started so and whose Workload has no record.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from usher_core.model.manifest import FieldPath, Manifest, dig
from usher_core.model.workload import Workload

_FIELDS = (
    ("sparkConf", "spark.executor.instances"),
    *(("sparkConf", f"spark.dynamicAllocation.{n}Executors") for n in ("min", "initial", "max")),
    *(("sparkConf", f"spark.streaming.dynamicAllocation.{n}Executors") for n in ("min", "max")),
    ("executor", "instances"),
    *(("dynamicAllocation", f"{n}Executors") for n in ("min", "initial", "max")),
    *(("applicationTolerations", "instanceConfig", f"{n}Executors") for n in ("min", "init", "max")),
    *(("clusterTolerations", "instanceConfig", f"{n}Workers") for n in ("min", "init", "max")),
)


@dataclass(frozen=True)
class Cap:
    path: FieldPath
    granted: int | str
    asked: int | str
    """The Workload's count, which is the best guess at what the field had."""


def found_in(spec: Manifest, workload: Workload) -> Iterator[Cap]:
    for pod_set in workload.spec.pod_sets:
        granted = workload.granted.get(pod_set.name, pod_set.count)
        for path in _FIELDS if granted < pod_set.count else ():
            if (value := dig(spec, *path)) in (granted, str(granted)):
                yield Cap(path, value, str(pod_set.count) if isinstance(value, str) else pod_set.count)
