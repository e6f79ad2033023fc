"""Counts the jobs, executors and stalled Workloads that a sweep meets, for the metrics."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from operator import add
from typing import Literal, NamedTuple, Self, TypeVar

from pydantic import AwareDatetime, Field

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.notice import Report
from usher_core.model.view import View
from usher_core.model.workload import Workload

T = TypeVar("T")

UNKNOWN = "Unknown"
"""The state of a job whose reconcile failed, or ended between two states."""


class ExecutorState(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"


class Stall(NamedTuple):
    """A phase in which a Workload holds quota and gets no work done, which should be short."""

    cause: Literal["starting", "evicting"]
    """Either the pods that it needs are not ready, or it is evicted and its quota has yet to go back."""
    cluster_queue: str
    since: datetime


class Census(View):
    """The counts of one sweep.

    It counts what Usher decides about a job, and not the job's marks, which its owner can forge. Only the
    finished jobs that a sweep passes over are counted by their marks.
    """

    jobs: dict[str, dict[str, int]] = Field(default_factory=dict)
    """The number of jobs by state and then by reason, which may be empty. Each job counts once."""
    executors: dict[str, dict[str, int]] = Field(default_factory=dict)
    """The number of gated and ungated executors, by `ExecutorState` and then by ClusterQueue."""
    stalled: dict[str, dict[str, AwareDatetime]] = Field(default_factory=dict)
    """The time at which the oldest `Stall` began, by its cause and then by ClusterQueue."""

    def after(self, job: Manifest, report: Report | None) -> Self:
        """Return the census with this job counted, unless it has no queue or is being deleted."""
        if not dig(job, "metadata", "labels", names.QUEUE_LABEL) or "deletionTimestamp" in job["metadata"]:
            return self
        # Advisories come last, so the first notice is the one that explains the state, if any does.
        reason = report.notices[0].reason.value if report and report.notices else ""
        return self.plus(1, report.state.value if report else UNKNOWN, reason)

    def plus(self, count: int, state: str, reason: str = "") -> Self:
        return self._merged("jobs", state, reason, count, add) if count else self

    def after_executor(self, state: ExecutorState, queue: str) -> Self:
        return self._merged("executors", state.value, queue, 1, add)

    def after_stall(self, stall: Stall) -> Self:
        """Return the census with this stall, which it may have already."""
        return self._merged("stalled", stall.cause, stall.cluster_queue, stall.since, min)

    def _merged(self, field: str, outer: str, inner: str, value: T, merge: Callable[[T, T], T]) -> Self:
        """Return the census with a value merged into the one that a field has under these two keys."""
        table = getattr(self, field)
        old = dig(table, outer, inner)
        new = value if old is None else merge(old, value)
        return self.model_copy(update={field: with_value(table, (outer, inner), new)})


def stall_of(workload: Manifest) -> Stall | None:
    if not (queue := dig(workload, "status", "admission", "clusterQueue")):
        return None
    # The conditions are all that is parsed, since a sweep may meet tens of thousands of Workloads.
    status = {"conditions": workload["status"].get("conditions", ())}
    parsed = Workload.model_validate({"metadata": {}, "spec": {}, "status": status})
    if not (parsed.has_quota and parsed.reserved_at):
        return None
    if (eviction := parsed.if_true(ConditionType.EVICTED)) and eviction.last_transition_time:
        return Stall("evicting", queue, eviction.last_transition_time)
    readiness = parsed.condition(ConditionType.PODS_READY)
    if parsed.has_lost_pods and readiness and readiness.last_transition_time:
        return Stall("starting", queue, readiness.last_transition_time)
    return None if parsed.has_been_ready else Stall("starting", queue, parsed.reserved_at)
