"""Describes why a job's quota has to go back, and what then becomes of its Workload."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from usher_core.model import names
from usher_core.model.text import clean
from usher_core.model.workload import Workload
from usher_core.rules.workload import evictions


class Ending(StrEnum):
    EVICTED = "Evicted"
    """The same Workload is queued again."""
    DELETED = "Deleted"
    """Someone has deleted the Workload, and it goes once the pods have."""
    REPLACED = "Requeued"
    """Usher deletes the Workload, and queues the job with a new one."""
    FAILED_TO_START = "FailedToStart"
    """The Workload finishes, and the job gets no other until it is edited."""


@dataclass(frozen=True)
class Cause:
    ending: Ending
    text: str
    marks: Mapping[str, str] = field(default_factory=dict)
    """Annotations that the stop puts on the job."""

    @classmethod
    def from_kueue(cls, workload: Workload) -> Self | None:
        if workload.deleting:
            own = cls.recorded_on(workload)
            return cls(Ending.DELETED, own.text if own else "its Workload was deleted")
        if eviction := evictions.describe_eviction(workload):
            return cls(Ending.EVICTED, eviction)
        return None

    @property
    def annotation(self) -> str:
        """The cause as it is stored on the Workload, which `recorded_on` reads back."""
        return clean(f"{self.ending}: {self.text}")

    @classmethod
    def recorded_on(cls, workload: Workload) -> Self | None:
        ending, _, text = workload.annotation(names.RELEASING_ANNOTATION).partition(": ")
        if not ending:
            return None
        return cls(Ending.FAILED_TO_START if ending == Ending.FAILED_TO_START else Ending.REPLACED, text)
