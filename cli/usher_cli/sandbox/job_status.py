"""Reads a job's state, priority and quota from the API server."""

from dataclasses import dataclass
from typing import Self

from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.selector import USHERS_WORKLOADS

_LATEST_FIRST = (ConditionType.FINISHED, ConditionType.ADMITTED, ConditionType.QUOTA_RESERVED)


@dataclass(frozen=True)
class JobStatus:
    job: Manifest
    workload: Manifest | None

    @classmethod
    def read(cls, cluster: Cluster, ref: Ref) -> Self:
        job = cluster.get(ref)
        return cls(job, workload_of(cluster, job))

    @property
    def state(self) -> str:
        return dig(self.job, "metadata", "labels", names.STATE_LABEL) or "-"

    @property
    def message(self) -> str:
        return dig(self.job, "metadata", "annotations", names.MESSAGE_ANNOTATION) or ""

    @property
    def priority(self) -> str:
        value, name = (
            dig(self.workload, "spec", "priority"),
            dig(self.workload, "spec", "priorityClassRef", "name"),
        )
        if value is None:
            return "-"
        return f"{value} ({name})" if name else str(value)

    @property
    def quota(self) -> str:
        if self.workload is None:
            return "none"
        reached = (each for each in _LATEST_FIRST if is_true(self.workload, each))
        return next(reached, "Queued" if dig(self.workload, "spec", "active") is not False else "Inactive")


def workload_of(cluster: Cluster, job: Manifest) -> Manifest | None:
    metadata = job["metadata"]
    selector = USHERS_WORKLOADS.equals(names.JOB_UID_LABEL, metadata["uid"]).lacks(names.GUARANTEE_LABEL)
    return next(cluster.list(WORKLOADS, metadata["namespace"], selector), None)


def workload_ref(workload: Manifest) -> Ref:
    return Ref(WORKLOADS, workload["metadata"]["namespace"], workload["metadata"]["name"])


def condition(workload: Manifest | None, type: ConditionType) -> Manifest | None:
    return next((c for c in dig(workload, "status", "conditions") or () if c["type"] == type), None)


def is_true(workload: Manifest | None, type: ConditionType) -> bool:
    return bool(dig(condition(workload, type), "status") == "True")
