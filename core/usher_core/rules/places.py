"""Which executors hold the places of a guarantee. The record is an annotation on the job's Workload.

Every executor reads it, so it must not grow with the job. Spark numbers its pods, and the record has
their names as ranges: `report-exec-[1-40,42]`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Self

from usher_core.model.pod import Pod

# An event's payload may be forged, and must not make a range of billions.
_MAX_PLACES = 200_000
_NUMBERED = re.compile(r"(?P<prefix>.*?)(?P<number>[1-9][0-9]{0,8})")
_RANGES = re.compile(r"(?P<prefix>[^\[]*)\[(?P<ranges>[0-9]{1,9}(?:[-,][0-9]{1,9})*)\]")


@dataclass(frozen=True)
class Places:
    holders: frozenset[str] = frozenset()
    last_claim: str = ""
    """The UID of the pod that claimed last."""

    @classmethod
    def parse(cls, text: str) -> Self:
        last_claim, *words = text.split(" ")
        return cls(
            frozenset(islice((name for word in words for name in _names(word)), _MAX_PLACES)), last_claim
        )

    def __str__(self) -> str:
        return " ".join([self.last_claim, *_words(self.holders)])

    def __contains__(self, pod_name: str) -> bool:
        return pod_name in self.holders

    def __len__(self) -> int:
        return len(self.holders)

    def is_confirmed_for(self, pod: Pod) -> bool:
        """A name alone may be that of an earlier pod, whose place another replica is about to free."""
        return pod.name in self and self.last_claim == pod.metadata.uid

    def claimed_by(self, pod: Pod) -> Self:
        return replace(self, holders=self.holders | {pod.name}, last_claim=pod.metadata.uid)

    def without(self, pod_name: str) -> Self:
        return replace(self, holders=self.holders - {pod_name})


def _names(word: str) -> Iterator[str]:
    match = _RANGES.fullmatch(word)
    if match is None:
        yield word
        return
    for each in match["ranges"].split(","):
        first, last = each.partition("-")[0], each.rpartition("-")[2]
        yield from (f"{match['prefix']}{number}" for number in range(int(first), int(last) + 1))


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
