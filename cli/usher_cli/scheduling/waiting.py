"""Why a Workload that would fit an empty cluster has to wait for others."""

from collections.abc import Iterator
from itertools import groupby, islice

from usher_cli.common.output import first_few
from usher_cli.scheduling import remedies
from usher_cli.scheduling.forecast import Forecast, Outlook, QueueReason
from usher_cli.scheduling.pending_workload import PendingWorkload
from usher_cli.scheduling.queues import FlavorResource

_SHOWN = 3


def for_its_turn(pending: PendingWorkload) -> Forecast | None:
    """Behind the head of such a queue, neither free quota nor a smaller request helps."""
    order = pending.order
    if not (pending.queue.spec.is_strict and order.ahead):
        return None
    room = "" if pending.trial.admits else f" It also lacks room: {_shortages(pending)}."
    overtake = ", or give this one a higher priority" if order.may_overtake else ""
    return Forecast(
        Outlook.WAITS,
        QueueReason.WAITING_FOR_TURN,
        f"ClusterQueue {pending.queue.name!r} admits strictly in order. {order.position}{room}",
        f"Wait for {order.owners.of(order.ahead[0])}, which is first{overtake}.",
        "Or have the queue's spec.queueingStrategy set to BestEffortFIFO." if pending.trial.admits else "",
    )


def for_quota(pending: PendingWorkload) -> Forecast | None:
    trial, order, name = pending.trial, pending.order, pending.queue.name
    if trial.admits:
        return None
    doubts, limits = (*pending.doubts_that_it_waits(),), remedies.limits(trial)
    causes = [
        f"ClusterQueue {name!r} has no room: {_shortages(pending)}.",
        *_who_holds_it(pending),
        f"But for {limits}, it would fit." if limits and pending.shared.is_whole else "",
        "" if doubts else "Preemption cannot make the room.",
        order.position if order.ahead else "",
    ]
    priority = order.may_overtake or remedies.a_higher_priority_helps(trial)
    otherwise = "ask for less, or give it a higher priority" if priority else "or ask for less"
    policy = "" if pending.reclaims_by_fair_sharing else remedies.preemption(trial)
    settings = [
        *([f"{limits} raised"] if limits else ()),
        *([f"spec.preemption of ClusterQueue {name!r} set to {policy}"] if policy else ()),
    ]
    return Forecast(
        Outlook.WAITS,
        QueueReason.WAITING_FOR_QUOTA,
        " ".join(filter(None, causes)),
        " ".join([f"Wait for running jobs to end, {otherwise}.", *islice(remedies.placements(trial), 1)]),
        f"Or have {', or '.join(settings)}." if settings else "",
        doubts,
    )


def _shortages(pending: PendingWorkload) -> str:
    node, at_most = pending.trial.node, "" if pending.shared.is_whole else "at most "
    by_flavor = groupby(sorted(pending.trial.shortages.items()), lambda each: each[0].flavor)
    texts = [
        f"in flavor {flavor!r} it needs "
        + " and ".join(
            f"{key.describe(amount)} with {at_most}{key.quantity(node.available(key))} available"
            for key, amount in needs
        )
        for flavor, needs in by_flavor
    ]
    return "; ".join(texts[:_SHOWN]) or "no flavors that Kueue tries for its pod sets have room together"


def _who_holds_it(pending: PendingWorkload) -> Iterator[str]:
    trial = pending.trial
    for key in islice(trial.shortages, _SHOWN):
        flavor = f" of {key.flavor!r}" if len({each.flavor for each in trial.shortages}) > 1 else ""
        others = [
            node for node in trial.preemptor.tree.values() if node is not trial.node and node.borrowed(key)
        ]
        own = trial.node.used[key]
        parts = [f"its own jobs hold {key.quantity(own)}"] if own else []
        if others:
            borrowed = key.quantity(sum((node.borrowed(key) for node in others[1:]), others[0].borrowed(key)))
            verb = "borrows" if len(others) == 1 else "borrow"
            parts.append(f"{first_few((node.title for node in others), _SHOWN)} {verb} {borrowed}")
        elif not own and (users := _lenders_in_use(pending, key)):
            parts.append(f"{first_few(users, _SHOWN)} use{'s' if len(users) == 1 else ''} what could be lent")
        if parts:
            yield f"Of the {key.resource}{flavor}, {' and '.join(parts)}."


def _lenders_in_use(pending: PendingWorkload, key: FlavorResource) -> list[str]:
    return [node.title for node in pending.trial.preemptor.tree.values() if node.used[key] > node.kept(key)]
