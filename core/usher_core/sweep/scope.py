"""Says which jobs a sweep visits, and counts what the sweep did."""

from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import field_validator

from usher_core.engine import screening
from usher_core.model import names
from usher_core.model.manifest import Manifest
from usher_core.model.names import State
from usher_core.model.resources import PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES, Ref, is_label_value
from usher_core.model.selector import ALL, QUEUED_JOBS, Selector
from usher_core.model.view import View

MARKED_JOBS = ALL.has(names.STATE_LABEL)
MARKED_LIVE_JOBS = MARKED_JOBS.differs(names.STATE_LABEL, State.FINISHED)
FINISHED_JOBS = QUEUED_JOBS.equals(names.STATE_LABEL, State.FINISHED)
_LIVE_JOBS = QUEUED_JOBS.differs(names.STATE_LABEL, State.FINISHED)
_UNLABELLED_JOBS = MARKED_JOBS.lacks(names.QUEUE_LABEL)


class Scope(View):
    """The jobs that one sweep visits. It is also the data of the event that continues the sweep."""

    affected_by: Literal["", "WorkloadPriorityClass", "PriorityClass", "LimitRange", "RuntimeClass"] = ""
    """The kind of the object that changed, or empty for a sweep of everything."""
    name: str = ""
    namespace: str = ""
    bookmark: str = ""
    """The ID of the bookmark to go on from, if an earlier request began this sweep."""

    @field_validator("name", "namespace", "bookmark")
    @classmethod
    def _fits_a_selector(cls, text: str) -> str:
        if not is_label_value(text):
            raise ValueError("it is not a name")
        return text

    @classmethod
    def around(cls, changed: Ref) -> Self | None:
        """Return the scope of the jobs that may depend on the changed object, or None if none can."""
        name = changed.name if changed.resource == WORKLOAD_PRIORITY_CLASSES else ""
        if not is_label_value(name):
            return None
        fields = {"affected_by": changed.resource.kind, "name": name, "namespace": changed.namespace}
        return cls.model_validate(fields)

    @property
    def is_everything(self) -> bool:
        return not self.affected_by and not self.namespace

    @property
    def selectors(self) -> tuple[Selector, ...]:
        match self.affected_by:
            case "WorkloadPriorityClass":
                named = _LIVE_JOBS.equals(names.PRIORITY_CLASS_LABEL, self.name)
                # A running job that names no class may have this one, and its extras have to follow.
                unnamed = QUEUED_JOBS.equals(names.STATE_LABEL, State.RUNNING).lacks(
                    names.PRIORITY_CLASS_LABEL
                )
                return (named, unnamed) if self.name == names.DEFAULT_PRIORITY_CLASS else (named,)
            case "PriorityClass":
                # Pods name their class deep inside the spec, so Usher labels the jobs that lack one.
                return (ALL.equals(names.AWAITS_LABEL, PRIORITY_CLASSES.kind),)
            case "LimitRange" | "RuntimeClass":
                # A job that Kueue has yet to look at has no state.
                return (
                    _LIVE_JOBS.differs(names.STATE_LABEL, State.RUNNING).differs(
                        names.STATE_LABEL, State.STOPPING
                    ),
                )
            case "":
                # A job whose finished mark is wrong loses it, and so is met again among the live ones.
                return FINISHED_JOBS, _LIVE_JOBS, _UNLABELLED_JOBS

    def is_worth_screening(self, job: Manifest) -> bool:
        """Return whether to screen the job before reconciling it.

        Screening lists Workloads, which is wasted where a class's event reaches jobs that have none yet.
        """
        return self.is_everything or (
            screening.is_likely_settled(job) and not screening.is_marked_finished(job)
        )


@dataclass
class Tally:
    """What one request of a sweep did, for its reply and its log line."""

    seen: int = 0
    reconciled: int = 0
    failed: int = 0
    unlisted: list[str] = field(default_factory=list)
    """The faults that kept some jobs from being listed."""
    rest: Scope | None = None
    """The scope for the next request, if this one ran out of time."""
    detail: str = ""
    """The reason, if the request had nothing to do."""
