"""Explains why a Workload that would fit an empty cluster has to wait for others."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice

from usher_cli.console.output import first_few
from usher_cli.forecast import remedies
from usher_cli.forecast.forecast import NO_USE_WAITING, Forecast, Outlook, QueueReason
from usher_cli.forecast.order import QueueOrder
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_core.model.conditions import QuotaReason
from usher_core.model.queues import FlavorResource, Policy
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block
from usher_core.rules.reporting.pending import verdict

_SHOWN = 3
_MOST_TRIED = 50
_ABOUT_TO_BE = (QuotaReason.WAITING_FOR_PREEMPTED_WORKLOADS, QuotaReason.WAITING_FOR_PODS_READY)


def in_strict_order(pending: PendingWorkload) -> Forecast | None:
    """Return the forecast for a Workload behind the head of a StrictFIFO queue, or else None.

    Neither free quota nor a smaller request helps such a Workload.
    """
    order = pending.order
    if not (pending.queue.spec.is_strict and order.ahead):
        return None
    room = "" if pending.trial.admits else f" It also lacks room: {_shortages(pending)}."
    overtake = _or_overtake(order)
    head, name = pending.other(order.ahead[0]), order.owners.of(order.ahead[0])
    cause = f"ClusterQueue {pending.queue.name!r} admits strictly in order. {order.position}{room}"
    remedy = (
        f"Wait for {name}, which is {'ahead' if pending.may_be_behind_the_unseen else 'first'}{overtake}."
    )
    if (head.uncovered and head.config) or not (head.trial.admits or head.trial.emptied.admits):
        cause += f" {name} is ahead and can never fit, so it blocks the queue."
        remedy = f"{NO_USE_WAITING} Have that job made smaller or deleted{overtake}."
    strategy = (
        "Or have the queue's spec.queueingStrategy set to BestEffortFIFO." if pending.trial.admits else ""
    )
    return Forecast(Outlook.WAITS, QueueReason.WAITING_FOR_TURN, cause, remedy, strategy)


def for_those_ahead(pending: PendingWorkload) -> Forecast | None:
    """Return the forecast if the free quota goes to those ahead that Kueue preempts for or has yet to try."""
    shared, served = pending.shared, []
    for workload in islice(filter(_may_be_admitted, pending.order.ahead), _MOST_TRIED):
        assignment = replace(pending.other(workload).trial, shared=shared).assignment
        if assignment.admits:
            shared = shared.after_admitting(assignment.usage, assignment.victims)
            served.append(workload)
    if not served or replace(pending.trial, shared=shared).admits:
        return None
    whom = first_few(pending.order.owners.of_each(served))
    return Forecast(
        Outlook.WAITS,
        QueueReason.WAITING_FOR_TURN,
        f"The room in ClusterQueue {pending.queue.name!r} goes first to {whom}, and too little is then left.",
        f"Wait for running jobs to end{_or_overtake(pending.order)}.",
    )


def _or_overtake(order: QueueOrder) -> str:
    return ", or give this one a higher priority" if order.may_overtake else ""


def _may_be_admitted(workload: Workload) -> bool:
    condition = verdict(workload)
    return condition is None or condition.reason in _ABOUT_TO_BE


def for_quota(pending: PendingWorkload) -> Forecast | None:
    trial, order, name = pending.trial, pending.order, pending.queue.name
    if trial.admits:
        return None
    doubts, limits = (*pending.doubts_that_it_waits(),), remedies.limits(trial)
    extras = _extras_in_the_way(pending)
    theirs = max((Block(each).rank.job_priority for each in extras), default=trial.priority)
    causes = [
        f"ClusterQueue {name!r} has no room: {_shortages(pending)}.",
        *_who_holds_it(pending),
        f"But for {limits}, it would fit." if limits and pending.shared.is_whole else "",
        "" if doubts else "Preemption cannot make the room.",
        _as_extras_end(pending, extras, theirs) if extras else "",
        order.position if order.ahead else "",
    ]
    overtakes = order.may_overtake and (not extras or _has_a_job_ahead(pending))
    priority = overtakes or theirs > trial.priority or remedies.a_higher_priority_helps(trial)
    awaited = "those executors" if extras and theirs <= trial.priority else "running jobs"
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
        " ".join([f"Wait for {awaited} to end, {otherwise}.", *islice(remedies.placements(trial), 1)]),
        f"Or have {', or '.join(settings)}." if settings else "",
        doubts,
    )


def _extras_in_the_way(pending: PendingWorkload) -> list[Workload]:
    """Return the blocks of a queue that does not preempt, if a job would fit there without them."""
    trial = pending.trial
    if trial.policy.within_cluster_queue is not Policy.NEVER or _is_ordinary_block(pending.workload):
        return []
    own = (each for each in pending.shared.holders if each.queue == pending.queue.name)
    extras = [each for each in own if _is_ordinary_block(each.workload)]
    fits = extras and replace(trial, shared=pending.shared.after_admitting({}, extras)).admits
    return [each.workload for each in extras] if fits else []


def _is_ordinary_block(workload: Workload) -> bool:
    return bool(workload.guarantee_name) and not Block(workload).rank.is_promoted


def _as_extras_end(pending: PendingWorkload, extras: list[Workload], their_jobs_priority: int) -> str:
    whose = first_few(pending.order.owners.of_each(extras))
    if their_jobs_priority <= pending.trial.priority:
        return f"It gets the quota of {whose} as they end, since new extras leave that to a waiting job."
    return (
        f"It would fit without {whose}, but new extras leave their quota only to a job of at least their "
        f"own job's priority, {their_jobs_priority}."
    )


def _has_a_job_ahead(pending: PendingWorkload) -> bool:
    """Whether a job that could ever be admitted is ahead, and so gets the freed quota first."""
    jobs = (each for each in pending.order.ahead if not _is_ordinary_block(each))
    return any(pending.other(each).trial.emptied.admits for each in islice(jobs, _MOST_TRIED))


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
        parts = [f"the queue's own jobs hold {key.quantity(own)}"] if own else []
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
