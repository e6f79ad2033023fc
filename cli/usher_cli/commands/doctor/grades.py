"""Checks that each priority class has room below it for the grades by which its jobs share a queue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_core.model.classes import PriorityClass
from usher_core.model.resources import PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES
from usher_core.rules.executors.shares import MAX_GRADES, room_below

_ENOUGH = 9
"""The fewest grades that keep equal jobs within 1.6 to 1. Classes that are 10 apart leave so many."""

_REMEDY = (
    f"Set their values at least {_ENOUGH + 1} apart, and {MAX_GRADES + 1} apart for the finest shares. "
    "A PriorityClass has to be deleted and created again for that."
)


def check(installation: Installation) -> Iterator[Finding]:
    if not installation.has_elastic_jobs:
        yield skipped("No enabled kind of job has extra executors.")
        return
    found = (
        each for kind in (WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES) for each in installation.find(kind)
    )
    yield from [*findings(map(PriorityClass.model_validate, found))] or [
        ok("The priority classes are far enough apart for equal jobs to share a queue evenly.")
    ]


def findings(classes: Iterable[PriorityClass]) -> Iterator[Finding]:
    """Yield one warning for the classes that have no room for grades, and one for those with too little."""
    names: dict[int, list[str]] = defaultdict(list, {0: ["jobs with no class"]})
    for each in classes:
        names[each.value].append(each.name)
    values = sorted(names)
    no_room, little_room = list[str](), list[str]()
    for lower, value in pairwise(values):
        if (room := room_below(value, values)) < _ENOUGH:
            pair = " above ".join(f"{'/'.join(names[each])} ({each})" for each in (value, lower))
            # A single grade ranks all extras alike, just as none does.
            (little_room if room > 1 else no_room).append(pair)
    if no_room:
        yield warning(
            f"These classes leave no room for grades: {first_few(no_room)}. Among jobs of the higher class, "
            "the first to take a queue keeps it.",
            _REMEDY,
        )
    if little_room:
        yield warning(
            f"These classes leave room for few grades: {first_few(little_room)}. Jobs of the higher class "
            "share a queue only roughly.",
            _REMEDY,
        )
