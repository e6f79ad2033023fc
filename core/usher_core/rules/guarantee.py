"""The Workload of an elastic run, as its executors see it. They never read the job, whose status grows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Ref
from usher_core.model.workload import Assignment, Workload, pod_label_value, uncovered
from usher_core.rules.placement_record import EXECUTOR_POD_SET, ElasticRun, StartRecord
from usher_core.rules.places import Places

_LOWEST_PRIORITY = -(2**31)


@dataclass(frozen=True)
class Queueing:
    """What an extra takes from its job, or from its own pod if its driver is not queued."""

    guarantee: str
    queue: str
    job_priority: int
    annotations: Mapping[str, str]

    @property
    def priority(self) -> int:
        """So Kueue preempts extras before any job of the same priority, and admits those jobs first."""
        return max(_LOWEST_PRIORITY, self.job_priority - 1)

    @property
    def priority_label(self) -> str:
        """Lets a selector find the extras that lag. A label cannot begin with a minus sign."""
        return f"p{self.job_priority}"


@dataclass(frozen=True)
class Guarantee:
    workload: Workload
    start: StartRecord
    run: ElasticRun

    @classmethod
    def of(cls, workload: Workload | None) -> Self | None:
        """None unless Usher has started an elastic run under it."""
        if workload is None or not workload.is_ushers:
            return None
        start = StartRecord.parse(workload.annotation(names.PLACEMENT_ANNOTATION))
        return cls(workload, start, start.elastic) if start and start.elastic else None

    @property
    def count(self) -> int:
        return self.workload.granted.get(self.run.pod_set, 0)

    @cached_property
    def places(self) -> Places:
        return Places.parse(self.workload.annotation(names.PLACES_ANNOTATION))

    @property
    def free_places(self) -> int:
        return max(0, self.count - len(self.places))

    @property
    def assignment(self) -> Assignment:
        return self.workload.assignment(self.run.pod_set) or Assignment(name=self.run.pod_set)

    @property
    def takes_executors(self) -> bool:
        """Not once its quota is on the way back, in whole or in part."""
        workload = self.workload
        ending = (
            workload.deleting
            or workload.reclaimed
            or workload.if_true(ConditionType.EVICTED)
            or workload.annotation(names.RELEASING_ANNOTATION)
        )
        admitted = workload.has_quota and workload.admitted and workload.spec.active
        return admitted and not ending and self.start.is_for(workload)

    @property
    def queueing(self) -> Queueing:
        workload = self.workload
        spec = workload.spec
        return Queueing(workload.name, spec.queue_name, spec.priority or 0, workload.metadata.annotations)

    def fits(self, pod: Pod) -> bool:
        """The release of the quota waits for the pods that have the job's label, so no other gets a place."""
        owner, label = self.workload.owner, self.run.pod_label
        is_the_jobs = owner and pod.labels.get(label) == pod_label_value(label, Ref(PODS, "", owner.name))
        return bool(is_the_jobs) and pod.fits(self.workload, self.run.pod_set)

    def has_spare(self, extra: Workload) -> bool:
        """Whether that Workload shows a ready executor beyond those in the places."""
        ending = extra.deleting or extra.finished or extra.if_true(ConditionType.EVICTED)
        is_ready = extra.if_true(ConditionType.PODS_READY) is not None
        return is_ready and not ending and extra.pod_name not in self.places

    def could_replace(self, extra: Workload) -> bool:
        """Whether a place has all that this Workload asks for, and on the same nodes if it has quota."""
        if uncovered(extra.quota_per_pod(EXECUTOR_POD_SET), self.workload.quota_per_pod(self.run.pod_set)):
            return False
        theirs, ours = extra.assignment(EXECUTOR_POD_SET), self.assignment
        if theirs is None:
            return True
        # With topology, quota is on particular nodes, and a running pod cannot change its node.
        by_topology = theirs.topology_assignment is not None or ours.topology_assignment is not None
        return not by_topology and theirs.flavors.items() <= ours.flavors.items()
