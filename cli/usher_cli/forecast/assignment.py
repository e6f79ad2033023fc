"""Works out which flavors Kueue would give a Workload.

Kueue does not search all combinations. It settles on a flavor for each request in turn, and if the Workload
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

_TRY_NEXT = "TryNextFlavor"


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
    """The index of the flavor at which the next attempt starts."""


@dataclass
class Assignment:
    flavors: dict[Request, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=dict)
    short: set[FlavorResource] = field(default_factory=set)
    """The resources that are not available without a preemption."""
    victims: Sequence[Holder] = ()
    unassigned: Request | None = None
    """The first request that got no flavor."""
    resume_at: dict[Request, int] = field(default_factory=dict)

    @property
    def admits(self) -> bool:
        return self.unassigned is None and (not self.short or bool(self.victims))

    def usage_with(self, request: Request, flavor: str) -> Usage:
        """Return what the request and those assigned before it would together use of that flavor."""
        return {key: self.usage.get(key, 0) + amount for key, amount in request.on(flavor).items()}


@dataclass(frozen=True)
class Assigner:
    requests: Sequence[Request]
    preemptor: Preemptor
    fungibility: FlavorFungibility

    def assign(self) -> Assignment:
        """Return the attempt that admits the Workload, or else the first, which alone saw every flavor."""
        first = latest = self._attempt({})
        starts: list[Mapping[Request, int]] = [{}]
        while not latest.admits and latest.resume_at not in starts:
            starts.append(latest.resume_at)
            latest = self._attempt(latest.resume_at)
        return latest if latest.admits else first

    def _attempt(self, starts: Mapping[Request, int]) -> Assignment:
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
                assignment.usage |= assignment.usage_with(request, choice.flavor)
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
            usage = so_far.usage_with(request, flavor)
            offers = {key: self._offer(key, amount) for key, amount in usage.items()}
            worst = min(offers.values(), key=self._rank)
            choice = _Choice(flavor, [key for key, each in offers.items() if each.fit is not _Fit.YES], 0)
            if self._ends_the_search(worst):
                return choice._replace(resume_at=(number + 1) % len(request.flavors))
            if worst.fit is not _Fit.NO:
                choices.append((worst, choice))
        return max(choices, key=lambda each: self._rank(each[0]))[1] if choices else None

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

    def _rank(self, offer: _Offer) -> tuple[int, int, int]:
        usable = min(offer.fit, _Fit.PREEMPTING)
        if self.fungibility.preference == "PreemptionOverBorrowing":
            return usable, -offer.distance, offer.fit
        return usable, offer.fit, -offer.distance

    def _ends_the_search(self, offer: _Offer) -> bool:
        preempts_too_soon = offer.fit is not _Fit.YES and self.fungibility.when_can_preempt == _TRY_NEXT
        borrows_too_soon = offer.distance > 0 and self.fungibility.when_can_borrow == _TRY_NEXT
        return offer.fit >= _Fit.PREEMPTING and not (preempts_too_soon or borrows_too_soon)
