"""Records which executors have the slots of a guarantee or a block, in an annotation on its Workload.

Every executor reads the record, so it must not grow with the job. Spark numbers its pods, and the record has
their names as ranges: `report-exec-[1-40,42]`.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Self

from usher_core.model import names
from usher_core.model.manifest import digest
from usher_core.model.pod import Pod
from usher_core.model.workload import Assignment, Workload

_NUMBERED = re.compile(r"(?P<prefix>.*?)(?P<number>[1-9][0-9]{0,8})")
_RANGES = re.compile(r"(?P<prefix>[^\[]*)\[(?P<ranges>[0-9]{1,9}(?:[-,][0-9]{1,9})*)\]")


@dataclass(frozen=True)
class Slots:
    last_claim: str = ""
    """A fingerprint of the UIDs of the pods that claimed last. It is empty until the first claim."""
    words: tuple[str, ...] = ()

    @classmethod
    def of(cls, holders: Iterable[str], last_claim: str) -> Self:
        return cls(last_claim, tuple(_words(holders)))

    @classmethod
    def parse(cls, text: str) -> Self:
        last_claim, *words = text.split(" ")
        return cls(last_claim, tuple(words))

    def __str__(self) -> str:
        return " ".join([self.last_claim, *self.words])

    def __len__(self) -> int:
        # The ranges are not expanded, since a forged event's payload may have a range of billions.
        return sum(sum(map(len, _ranges(word)[1])) or 1 for word in self.words)

    def __contains__(self, pod_name: str) -> bool:
        return pod_name in self.holders

    @cached_property
    def holders(self) -> frozenset[str]:
        return frozenset(name for word in self.words for name in _names(word))

    def is_confirmed_for(self, pods: Collection[Pod]) -> bool:
        """Whether these pods made the last claim. A name alone may be an earlier pod's, soon to be freed."""
        return all(pod.name in self for pod in pods) and self.last_claim == _fingerprint(pods)

    def claimed_by(self, pods: Collection[Pod]) -> Self:
        return self.of(self.holders | {pod.name for pod in pods}, _fingerprint(pods))

    def without(self, pod_names: Iterable[str]) -> Self:
        return self.of(self.holders.difference(pod_names), self.last_claim)


@dataclass(frozen=True)
class Reservation(ABC):
    """A Workload whose quota is divided into slots for executors: a job's guarantee, or a block of extras."""

    workload: Workload

    @property
    @abstractmethod
    def pod_set(self) -> str:
        """The name of the pod set that has the slots."""

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of slots."""

    @property
    @abstractmethod
    def takes_executors(self) -> bool:
        """Whether the Workload is admitted, and its quota is not on the way back."""

    @abstractmethod
    def fits(self, pod: Pod) -> bool:
        """Return whether a slot would cover the pod."""

    @abstractmethod
    def may_be_used_by(self, pod: Pod) -> bool:
        """Return whether the pod may be running on this Workload's quota, or be about to."""

    @abstractmethod
    def marks_of_claim(self, now: datetime) -> dict[str, str | None]:
        """Return the annotations that a claim writes beside the record of slots."""

    @cached_property
    def slots(self) -> Slots:
        return Slots.parse(self.workload.annotation(names.SLOTS_ANNOTATION))

    @property
    def free_slots(self) -> int:
        return max(0, self.count - len(self.slots))

    def open_slots(self, now: datetime) -> int:
        """Return how many slots a waiting executor may claim now."""
        return self.free_slots if self.takes_executors else 0

    @property
    def assignment(self) -> Assignment:
        return self.workload.assignment(self.pod_set) or Assignment(name=self.pod_set)


def _fingerprint(pods: Iterable[Pod]) -> str:
    return digest(sorted(pod.metadata.uid for pod in pods))


def _ranges(word: str) -> tuple[str, list[range]]:
    match = _RANGES.fullmatch(word)
    if match is None:
        return word, []
    bounds = (each.split("-") for each in match["ranges"].split(","))
    return match["prefix"], [range(int(each[0]), int(each[-1]) + 1) for each in bounds]


def _names(word: str) -> list[str]:
    prefix, ranges = _ranges(word)
    return [f"{prefix}{number}" for numbers in ranges for number in numbers] or [word]


def _words(pod_names: Iterable[str]) -> Iterator[str]:
    numbers: dict[str, list[int]] = defaultdict(list)
    for name in sorted(pod_names):
        if match := _NUMBERED.fullmatch(name):
            numbers[match["prefix"]].append(int(match["number"]))
        else:
            yield name
    for prefix, taken in numbers.items():
        runs = groupby(enumerate(sorted(taken)), key=lambda pair: pair[1] - pair[0])
        yield f"{prefix}[{','.join(_range([number for _, number in run]) for _, run in runs)}]"


def _range(run: list[int]) -> str:
    return f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0])
