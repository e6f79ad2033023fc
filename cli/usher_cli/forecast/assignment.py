"""Which flavors Kueue would give a Workload.

It does not search all combinations. It settles on a flavor for each request in turn, and if the Workload
then does not fit, it tries again with each settled request moved on past the flavor that it had.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from usher_cli.forecast.cohort import Holder
from usher_cli.forecast.preemption import Preemptor
from usher_cli.forecast.requests import Request
from usher_core.model.queues import FlavorFungibility, FlavorResource, Usage

_GO_ON = "TryNextFlavor"


class _Fit(IntEnum):
    NO = 0
    NO_VICTIMS = 1
    PREEMPTING = 2
    RECLAIMING = 3
    YES = 4


class _Offer(NamedTuple):
    fit: _Fit
    distance: int = 0


class _Choice(NamedTuple):
    flavor: str
    short: list[FlavorResource]
    resume_at: int
    """Where the next try starts among the flavors."""


@dataclass
class Assignment:
    flavors: dict[Request, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=dict)
    short: set[FlavorResource] = field(default_factory=set)
    """What is not available without a preemption."""
    victims: Sequence[Holder] = ()
    unassigned: Request | None = None
    """The first that got no flavor."""
    resume_at: dict[Request, int] = field(default_factory=dict)

    @property
    def admits(self) -> bool:
        return self.unassigned is None and (not self.short or bool(self.victims))

    def with_(self, request: Request, flavor: str) -> Usage:
        """What it would use of that flavor, with the requests before it."""
        return {key: self.usage.get(key, 0) + amount for key, amount in request.on(flavor).items()}


@dataclass(frozen=True)
class Assigner:
    requests: Sequence[Request]
    preemptor: Preemptor
    fungibility: FlavorFungibility

    def assign(self) -> Assignment:
        """The try that admits it. Failing that the first, which alone has looked at every flavor."""
        first = latest = self._try({})
        starts: list[Mapping[Request, int]] = [{}]
        while not latest.admits and latest.resume_at not in starts:
            starts.append(latest.resume_at)
            latest = self._try(latest.resume_at)
        return latest if latest.admits else first

    def _try(self, starts: Mapping[Request, int]) -> Assignment:
        assignment = Assignment()
        for _, of_these_pods in groupby(self.requests, lambda request: request.pods):
            choices = {}
            for request in of_these_pods:
                if (choice := self._choose(request, assignment, starts.get(request, 0))) is None:
                    assignment.unassigned = request
                    return assignment
                choices[request] = choice
            for request, choice in choices.items():
                assignment.flavors[request] = choice.flavor
                assignment.usage |= assignment.with_(request, choice.flavor)
                assignment.short.update(choice.short)
                if choice.resume_at:
                    assignment.resume_at[request] = choice.resume_at
        if assignment.short:
            assignment.victims = self.preemptor.victims(assignment.usage, assignment.short)
        return assignment

    def _choose(self, request: Request, so_far: Assignment, start: int) -> _Choice | None:
        choices = []
        for number, (flavor, mismatches) in enumerate(request.flavors.items()):
            if number < start or mismatches:
                continue
            offers = {key: self._offer(key, amount) for key, amount in so_far.with_(request, flavor).items()}
            worst = min(offers.values(), key=self._merit)
            choice = _Choice(flavor, [key for key, each in offers.items() if each.fit is not _Fit.YES], 0)
            if self._ends_the_search(worst):
                return choice._replace(resume_at=(number + 1) % len(request.flavors))
            if worst.fit is not _Fit.NO:
                choices.append((worst, choice))
        return max(choices, key=lambda each: self._merit(each[0]))[1] if choices else None

    def _offer(self, key: FlavorResource, amount: Fraction) -> _Offer:
        preemptor, node = self.preemptor, self.preemptor.node
        if amount > node.most(key):
            return _Offer(_Fit.NO)
        if amount <= node.available(key):
            return _Offer(_Fit.YES, node.distance(key, amount))
        nearest = node.nearest_with_room({key: amount})
        if not (amount <= node.total(key) or (nearest and nearest.parent) or preemptor.may_borrow):
            return _Offer(_Fit.NO)
        victims = preemptor.victims({key: amount}, [key])
        preemptor.release(victims)
        distance = node.distance(key, amount)
        preemptor.release(victims, undo=True)
        if not victims:
            return _Offer(_Fit.NO_VICTIMS, distance)
        in_own_queue = any(victim.queue == preemptor.shared.own.name for victim in victims)
        return _Offer(_Fit.PREEMPTING if in_own_queue else _Fit.RECLAIMING, distance)

    def _merit(self, offer: _Offer) -> tuple[int, int, int]:
        usable = min(offer.fit, _Fit.PREEMPTING)
        if self.fungibility.preference == "PreemptionOverBorrowing":
            return usable, -offer.distance, offer.fit
        return usable, offer.fit, -offer.distance

    def _ends_the_search(self, offer: _Offer) -> bool:
        preempts_too_soon = offer.fit is not _Fit.YES and self.fungibility.when_can_preempt == _GO_ON
        borrows_too_soon = offer.distance > 0 and self.fungibility.when_can_borrow == _GO_ON
        return offer.fit >= _Fit.PREEMPTING and not (preempts_too_soon or borrows_too_soon)
