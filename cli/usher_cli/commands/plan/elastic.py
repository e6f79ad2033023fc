"""What an elastic job is guaranteed, and the most that it could take."""

import json
from dataclasses import dataclass, replace
from typing import Self

from usher_core.model import names
from usher_core.rules.job import Job
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.workload import charge


@dataclass(frozen=True)
class Extent:
    executors: int
    requests: dict[str, str]
    """Of the whole job, with that many executors."""


@dataclass(frozen=True)
class Range:
    guarantee: Extent
    most: Extent | None
    """None if the job sets no maximum."""

    @classmethod
    def of(cls, snapshot: Snapshot, job: Job, demand: Demand) -> Self | None:
        """The snapshot is one that has charged the job, and so knows its pods' defaults."""
        executors = demand.elastic
        if executors is None or executors.elastic is None:
            return None

        def extent(count: int) -> Extent:
            pod_sets = tuple(
                each.model_copy(update={"count": count}) if each.name == executors.name else each
                for each in demand.pod_sets
            )
            marks = charge.assess(snapshot, job, replace(demand, pod_sets=pod_sets), None).annotations
            return Extent(count, json.loads(marks[names.REQUESTS_ANNOTATION]))

        most = executors.elastic.most
        return cls(extent(executors.count), None if most is None else extent(most))
