"""Records the executors that a job has lost, in an annotation on the job's Workload.

Every executor reads that Workload, so the record has totals and only the latest details.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self

from pydantic import ValidationError

from usher_core.model import names
from usher_core.model.pod import Pod
from usher_core.model.view import View
from usher_core.model.workload import Workload

EVENT_INTERVAL = timedelta(minutes=1)
CRASH_ROUNDS = 4
"""How many executors in a row, each replacing the last, make a crash loop. Spark alone allows about three."""

_MAX_ROUND = timedelta(minutes=10)
# An executor that lives longer than this has done some work, so its job is making progress.
_MAX_LIFE_IN_A_LOOP = timedelta(minutes=2)
_MARGIN = timedelta(seconds=10)
_MAX_GROUPS, _MAX_PODS, _UID_DIGITS = 8, 16, 8


class How(StrEnum):
    PREEMPTED = "preempted"
    CRASHED = "crashed"


class LossGroup(View):
    """Executors that were preempted for the same job, or that crashed in the same way."""

    how: How
    cause: str
    """The job that got the executors' quota, or how they exited."""
    preemptor_uid: str = ""
    count: int = 1
    first: datetime
    last: datetime
    last_pod: str


class CrashRounds(View):
    """Counts crashes of executors that started after the previous counted crash, under one driver."""

    driver_uid: str
    count: int = 1
    profile: str
    started: datetime
    crashed: datetime
    """The last counted executor's resource profile, when it started, and when it crashed."""

    def is_outlived_by(self, pod: Pod, now: datetime) -> bool:
        """Whether the pod has outlived the crashed executor, and so shows that such executors can work."""
        start = pod.status.start_time
        if start is None or pod.crash or pod.resource_profile != self.profile:
            return False
        return start <= self.started or (
            pod.ready and now - start > 2 * (self.crashed - self.started) + _MARGIN
        )


class Losses(View):
    preempted: int = 0
    crashed: int = 0
    groups: tuple[LossGroup, ...] = ()
    """The most recent groups of losses, with the latest last."""
    pods: tuple[str, ...] = ()
    """The beginnings of the latest lost pods' and blocks' UIDs, so that none is counted twice."""
    rounds: CrashRounds | None = None
    announced: int = 0
    announced_at: datetime | None = None
    """How many losses the last Event told of, and when."""

    @classmethod
    def of(cls, workload: Workload) -> Self:
        try:
            return cls.model_validate_json(workload.annotation(names.LOSSES_ANNOTATION) or "{}")
        except ValidationError:
            return cls()

    @property
    def annotation(self) -> dict[str, str]:
        return {names.LOSSES_ANNOTATION: self.model_dump_json(by_alias=True, exclude_defaults=True)}

    @property
    def total(self) -> int:
        return self.preempted + self.crashed

    def counts(self, uid: str) -> bool:
        return uid[:_UID_DIGITS] in self.pods

    def with_loss(self, uid: str, loss: LossGroup) -> Self:
        key, added = (loss.how, loss.cause, loss.preemptor_uid), loss.count
        same = next((g for g in self.groups if (g.how, g.cause, g.preemptor_uid) == key), None)
        if same:
            times = {"first": min(same.first, loss.first), "last": max(same.last, loss.last)}
            loss = loss.model_copy(update={"count": same.count + added, **times})
        update = {
            "preempted": self.preempted + added * (loss.how is How.PREEMPTED),
            "crashed": self.crashed + added * (loss.how is How.CRASHED),
            "groups": (*(group for group in self.groups if group is not same), loss)[-_MAX_GROUPS:],
            "pods": (*self.pods, uid[:_UID_DIGITS])[-_MAX_PODS:],
        }
        return self.model_copy(update=update)

    def with_round(self, this: CrashRounds, life: timedelta) -> Self:
        """Count a crash as a further round, unless its executor ran beside the one that was counted last."""
        last = self.rounds
        if life > _MAX_LIFE_IN_A_LOOP:
            return self.model_copy(update={"rounds": None})
        if last and last.driver_uid == this.driver_uid and this.crashed - last.crashed <= _MAX_ROUND:
            if this.started < last.crashed:
                return self
            this = this.model_copy(update={"count": last.count + 1})
        return self.model_copy(update={"rounds": this})

    def crash_loop(self, now: datetime) -> CrashRounds | None:
        rounds = self.rounds
        return (
            rounds if rounds and rounds.count >= CRASH_ROUNDS and now - rounds.crashed <= _MAX_ROUND else None
        )

    def needs_event(self, now: datetime) -> bool:
        is_time = self.announced_at is None or now >= self.announced_at + EVENT_INTERVAL
        return self.total > self.announced and is_time

    def last(self, how: How) -> LossGroup | None:
        return next((group for group in reversed(self.groups) if group.how is how), None)

    @property
    def summary(self) -> str:
        """The losses in words: `3 executors were preempted, the last at 12:00:05 UTC for Pod a/b`."""
        return ". ".join(self._sentences())

    def _sentences(self) -> Iterator[str]:
        for how, count in ((How.PREEMPTED, self.preempted), (How.CRASHED, self.crashed)):
            if not count:
                continue
            subject, was, which = (
                ("1 executor", "was ", "") if count == 1 else (f"{count} executors", "were ", ", the last")
            )
            text = f"{subject} {was if how is How.PREEMPTED else ''}{how}"
            if group := self.last(how):
                word = "for" if how is How.PREEMPTED else "with"
                text += f"{which} at {group.last:%Y-%m-%d %H:%M:%S} UTC {word} {group.cause}"
            yield text
