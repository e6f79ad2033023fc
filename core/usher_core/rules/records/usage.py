"""Records the resource-seconds for which a job has held quota.

There are three levels. A block's record is counted into that of its job's Workload before the block goes,
and the Workload's into that of the job before the Workload goes. So the job's has all its attempts.

A Workload's record is a condition, so that the status write which gives quota back also brings the record up
to date. A job's is an annotation, which an admission policy keeps its owner from changing.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import Annotated, NamedTuple, Self

from pydantic import AwareDatetime, Field, StringConstraints, ValidationError

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.queues import usage_of
from usher_core.model.view import Metadata, View, empty
from usher_core.model.workload import Workload


class Part(StrEnum):
    GUARANTEED = "guaranteed"
    EXTRA = "extra"


class Key(NamedTuple):
    """What one amount of resource-seconds is of."""

    cluster_queue: str
    flavor: str
    resource: str
    part: str


_KeyText = Annotated[str, StringConstraints(pattern=r"^\S+ \S+ \S+ \S+$")]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Used(View):
    """The quota that was held, times the seconds for which it was."""

    amounts: dict[_KeyText, _Amount] = Field(default_factory=dict)
    """The resource-seconds, by the words of a `Key`. CPU counts in cores, and memory in bytes."""
    seconds: Annotated[int, Field(ge=0)] = 0
    """How long the job's own Workload had quota."""
    first: AwareDatetime | None = None
    last: AwareDatetime | None = None
    """When quota was first held, and last."""

    @classmethod
    def sum(cls, parts: Iterable["Used"]) -> "Used":
        return cls._combined([*parts], sum)

    def at_least(self, other: "Used") -> "Used":
        """Return the later of two counts of the same thing. Either may have a block that the other lacks."""
        return self._combined([self, other], max)

    def items(self) -> Iterator[tuple[Key, float]]:
        return ((Key(*text.split()), amount) for text, amount in self.amounts.items())

    @classmethod
    def _combined(cls, parts: list["Used"], combine: Callable[[list[float]], float]) -> "Used":
        if len(parts := [each for each in parts if each.amounts]) == 1:
            return parts[0]
        keys = sorted({key for each in parts for key in each.amounts})
        return Used(
            amounts={key: round(combine([each.amounts.get(key, 0) for each in parts]), 3) for key in keys},
            seconds=int(combine([0, *(each.seconds for each in parts)])),
            first=min(filter(None, (each.first for each in parts)), default=None),
            last=max(filter(None, (each.last for each in parts)), default=None),
        )


class Counted(View):
    """The last count of a Workload that may still exist. A later count replaces it."""

    name: str
    uid: str
    version: str
    used: Used


class UsageRecord(View):
    settled: Used = empty(Used)
    """The usage that is final: a Workload's own up to `until`, and that of the Workloads that are gone."""
    until: AwareDatetime | None = None
    counted: tuple[Counted, ...] = ()

    @classmethod
    def on_workload(cls, workload: Workload) -> Self:
        condition = workload.condition(ConditionType.USAGE)
        return cls._parse(condition.message if condition else "")

    @classmethod
    def on_job(cls, job: Metadata) -> Self:
        # The label has the job's UID, so that a copy of the job does not inherit the record.
        is_own = job.labels.get(names.USAGE_KEY) == job.uid
        return cls._parse(job.annotations.get(names.USAGE_KEY, "") if is_own else "")

    @classmethod
    def _parse(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(text) if text else cls()
        except ValidationError:
            return cls()

    @property
    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @property
    def total(self) -> Used:
        return Used.sum([self.settled, *(each.used for each in self.counted)])

    def count_of(self, workload: Workload) -> Counted | None:
        return next((each for each in self.counted if each.uid == workload.metadata.uid), None)

    def with_count(self, workload: Workload, used: Used) -> Self:
        metadata, last = workload.metadata, self.count_of(workload)
        used = used.at_least(last.used) if last else used
        count = Counted(name=metadata.name, uid=metadata.uid, version=metadata.resource_version, used=used)
        return self.model_copy(update={"counted": (*(c for c in self.counted if c is not last), count)})

    def settling(self, is_gone: Callable[[Counted], bool]) -> Self:
        """Return the record with the counts of the Workloads that are gone made final."""
        gone = [each for each in self.counted if is_gone(each)]
        settled = Used.sum([self.settled, *(each.used for each in gone)])
        return self.model_copy(
            update={"settled": settled, "counted": tuple(c for c in self.counted if c not in gone)}
        )

    def unrecorded(self, workload: Workload, now: datetime) -> Used:
        """Return what the Workload itself has held since this record of it was last brought up to date."""
        if not workload.reserved_at:
            return Used()
        finished = workload.if_true(ConditionType.FINISHED)
        # Kueue cuts its times off at the second. Doing the same to the end makes the errors cancel out.
        end = (finished and finished.last_transition_time) or now.replace(microsecond=0)
        start = max(workload.reserved_at, self.until or workload.reserved_at)
        seconds, part = int((end - start).total_seconds()), part_of(workload)
        amounts = {
            " ".join(Key(workload.cluster_queue, *key, part)): round(float(amount) * seconds, 3)
            for key, amount in usage_of(workload).items()
            if amount > 0 and seconds > 0
        }
        own_seconds = seconds if part is Part.GUARANTEED else 0
        return Used(amounts=amounts, seconds=own_seconds, first=start, last=end) if amounts else Used()

    def with_own(self, used: Used) -> Self:
        return self.model_copy(update={"settled": Used.sum([self.settled, used]), "until": used.last})


def part_of(workload: Workload) -> Part:
    return Part.EXTRA if workload.guarantee_name else Part.GUARANTEED


def belongs_to(block: Workload, workload: Workload) -> bool:
    """Return whether the block was made under this very Workload, and not an earlier one of its name."""
    return any(owner.uid == workload.metadata.uid for owner in block.metadata.owner_references)


def used_by(workload: Workload, blocks: Iterable[Workload], now: datetime) -> Used:
    """Return all that a Workload has held until now, with its past blocks and those of `blocks`."""
    record = UsageRecord.on_workload(workload)
    for block in blocks:
        if belongs_to(block, workload):
            record = record.with_count(block, used_by(block, (), now))
    return Used.sum([record.total, record.unrecorded(workload, now)])


def used_by_job(job: Metadata, workload: Workload | None, blocks: Iterable[Workload], now: datetime) -> Used:
    """Return all that a job has held until now, over all its attempts."""
    record = UsageRecord.on_job(job)
    return (record.with_count(workload, used_by(workload, blocks, now)) if workload else record).total
