"""Records which executors have the slots of a guarantee, in an annotation on the job's Workload.

Every executor reads it, so it must not grow with the job. Spark numbers its pods, and the record has their
names as ranges: `report-exec-[1-40,42]`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Self

from usher_core.model.pod import Pod

_NUMBERED = re.compile(r"(?P<prefix>.*?)(?P<number>[1-9][0-9]{0,8})")
_RANGES = re.compile(r"(?P<prefix>[^\[]*)\[(?P<ranges>[0-9]{1,9}(?:[-,][0-9]{1,9})*)\]")


@dataclass(frozen=True)
class Slots:
    last_claim: str = ""
    """The UID of the pod that claimed last."""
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

    def is_confirmed_for(self, pod: Pod) -> bool:
        """Whether this pod made the last claim. Its name alone may be an earlier pod's, soon to be freed."""
        return pod.name in self and self.last_claim == pod.metadata.uid

    def claimed_by(self, pod: Pod) -> Self:
        return self.of(self.holders | {pod.name}, pod.metadata.uid)

    def without(self, pod_name: str) -> Self:
        return self.of(self.holders - {pod_name}, self.last_claim)


def _ranges(word: str) -> tuple[str, list[range]]:
    match = _RANGES.fullmatch(word)
    if match is None:
        return word, []
    bounds = (each.split("-") for each in match["ranges"].split(","))
    return match["prefix"], [range(int(each[0]), int(each[-1]) + 1) for each in bounds]


def _names(word: str) -> list[str]:
    prefix, ranges = _ranges(word)
    return [f"{prefix}{number}" for numbers in ranges for number in numbers] or [word]


def _words(names: Iterable[str]) -> Iterator[str]:
    numbers: dict[str, list[int]] = defaultdict(list)
    for name in sorted(names):
        if match := _NUMBERED.fullmatch(name):
            numbers[match["prefix"]].append(int(match["number"]))
        else:
            yield name
    for prefix, taken in numbers.items():
        runs = groupby(enumerate(sorted(taken)), key=lambda pair: pair[1] - pair[0])
        yield f"{prefix}[{','.join(_range([number for _, number in run]) for _, run in runs)}]"


def _range(run: list[int]) -> str:
    return f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0])
