"""What the API server still has about a job's past."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from usher_cli.inspection.events import Event
from usher_cli.inspection.job import Inspection
from usher_core.model import names
from usher_core.model.conditions import ConditionReason
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import ALL
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent

# Most of a Workload's Events are Warnings, one for each time that it did not fit.
_NORMAL = ALL.equals("type", "Normal")


@dataclass(frozen=True)
class History:
    job: Job
    found_workload: Workload | Absent
    evictions: Mapping[str, int]
    """Kueue's counts for that Workload, by the reason that its condition had."""
    job_events: Sequence[Event] = ()
    workload_events: Sequence[Event] = ()
    """Also of the Workloads that the job had before."""
    events_forbidden: bool = False

    @classmethod
    def read(cls, inspection: Inspection) -> Self:
        client, workload = inspection.client, inspection.workload
        job = inspection.job.under(workload)
        evictions = eviction_counts(client.get(workload.ref)) if workload else {}
        # The kubelet also reports a driver pod as `Started`.
        ushers = _NORMAL.equals("reportingComponent", names.FIELD_MANAGER)
        own = client.events(inspection.namespace, ushers.equals("involvedObject.uid", job.metadata.uid))
        if own is None:
            return cls(job, inspection.found_workload, evictions, events_forbidden=True)
        # These names hash the job's UID, so they find a replaced Workload, and none of an earlier job's.
        of_workloads = _NORMAL.equals("involvedObject.kind", WORKLOADS.kind)
        kueues = [
            Event.model_validate(event)
            for name in job.workload_names
            for event in client.events(inspection.namespace, of_workloads.equals("involvedObject.name", name))
            or ()
        ]
        return cls(job, inspection.found_workload, evictions, [*map(Event.model_validate, own)], kueues)

    @property
    def workload(self) -> Workload | None:
        return None if isinstance(self.found_workload, Absent) else self.found_workload

    def preemptor_in(self, message: str) -> str:
        """Return the job that this message of Kueue's names by UID, if it is the last that Usher recorded."""
        record = self.workload.annotation(names.PREEMPTOR_ANNOTATION) if self.workload else ""
        uid, _, job = record.partition(" ")
        return job if uid and uid in message else ""


def eviction_counts(workload: Manifest | Absent) -> dict[str, int]:
    counts: dict[str, int] = {}
    for each in dig(workload, "status", "schedulingStats", "evictions") or ():
        reason, cause = each["reason"], each.get("underlyingCause")
        # Only a deactivation has its underlying cause in the reasons of the condition and the Event.
        if cause and reason == ConditionReason.DEACTIVATED:
            reason = f"{reason}DueTo{cause}"
        counts[reason] = counts.get(reason, 0) + each["count"]
    return counts
