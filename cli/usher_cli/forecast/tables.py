"""Presents the figures behind a forecast as rows of tables."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from usher_cli.console.output import Row
from usher_cli.forecast.cohort import Holder
from usher_cli.forecast.owners import job_key
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.forecast.preemption import Protection
from usher_core.model.queues import FlavorResource, Policy, Usage


def quota(pending: PendingWorkload) -> Iterator[Row]:
    """Yield a row for each flavor and resource. `request` is what all pod sets would take of that flavor."""
    node, wanted = pending.trial.node, defaultdict[FlavorResource, Fraction](Fraction)
    for request in pending.trial.requests:
        for flavor in request.flavors:
            for key, amount in request.on(flavor).items():
                wanted[key] += amount
    for key in (key for key in pending.queue.spec.quotas if wanted.get(key)):
        known = {"available": node.available(key), "most": node.most(key)}
        yield {
            "flavor": key.flavor,
            "resource": key.resource,
            "request": key.quantity(wanted[key]),
            **{
                column: key.quantity(each) if pending.shared.is_whole else "?"
                for column, each in known.items()
            },
            "reserved": key.quantity(node.used[key]),
            "nominal": key.quantity(node.total(key)),
        }


def flavors(pending: PendingWorkload) -> Iterator[Row]:
    """Yield a row for each request and flavor: whether those pods alone have room, and are allowed there."""
    node = pending.trial.node
    for request in pending.trial.requests:
        for flavor, mismatches in request.flavors.items():
            usage = request.on(flavor).items()
            too_much = {key: amount for key, amount in usage if amount > node.most(key)}
            short = {key: amount for key, amount in usage if amount > node.available(key)}
            if too_much:
                verdict = f"never: they need {_amounts(too_much)}"
            elif short:
                verdict = f"not now: they need {_amounts(short)}"
            else:
                verdict = "yes" if pending.shared.is_whole else "?"
            allowed = ", and ".join(each.cause for each in mismatches)
            if_allowed = "yes" if flavor in pending.flavors else "?"
            yield {
                "pods": request.pods,
                "flavor": flavor,
                "room": verdict,
                "allowed": f"no: they {allowed}" if allowed else if_allowed,
            }


def holders(pending: PendingWorkload) -> list[Row]:
    """Return a row for each job that uses the lacking quota, largest first.

    A job's blocks share a row, unless only some of them can be preempted.
    """
    trial, shared = pending.trial, pending.shared
    alike: dict[tuple[object, ...], list[Holder]] = defaultdict(list)
    for holder in shared.holders:
        # Skip quota that a lending limit keeps from this queue, which could not have it even if it were free.
        if any(holder.usage.get(key) and _could_lend(pending, holder.queue, key) for key in trial.shortages):
            workload, verdict = holder.workload, _preemptible(pending, holder)
            alike[job_key(workload), bool(workload.guarantee_name), verdict].append(holder)
    rows = []
    for group in alike.values():
        held = Usage.fromkeys(trial.shortages, Fraction(0))
        for holder, key in product(group, held):
            held[key] += holder.usage.get(key, 0)
        job = pending.order.owners.of(*(holder.workload for holder in group))
        rows.append(_row(pending, group[0].queue, held, job, group))
    for name, usage in shared.unseen.items():
        lent = (key for key in trial.shortages if _could_lend(pending, name, key))
        if any((unseen := {key: usage.get(key, Fraction(0)) for key in lent}).values()):
            rows.append(_row(pending, name, unseen, "Workloads out of sight", []))
    return [row for _, row in sorted(rows, key=lambda each: -each[0])]


def _could_lend(pending: PendingWorkload, queue: str, key: FlavorResource) -> bool:
    node = pending.trial.preemptor.tree[queue]
    return node is pending.trial.node or node.used[key] > node.kept(key)


def _row(
    pending: PendingWorkload, queue: str, held: Usage, job: str, group: list[Holder]
) -> tuple[Fraction, Row]:
    share = max(amount / pending.trial.shortages[key] for key, amount in held.items())
    return share, {
        "job": job,
        "clusterQueue": queue,
        "priority": _priorities(group) if group else "?",
        "holds": _amounts(held, with_flavors=len({key.flavor for key in pending.trial.shortages}) > 1),
        "preemptible": _preemptible(pending, group[0]) if group else _by_policy(pending, queue),
    }


def _priorities(group: list[Holder]) -> int | str:
    lowest, *higher = sorted({holder.workload.spec.priority or 0 for holder in group})
    return f"{lowest} to {higher[-1]}" if higher else lowest


def _preemptible(pending: PendingWorkload, holder: Holder) -> str:
    trial = pending.trial
    if holder in trial.assignment.victims:
        return "yes"
    protection = trial.preemptor.protection(holder, trial.shortages)
    if protection is Protection.RECLAIM_NEVER and pending.reclaims_by_fair_sharing:
        return "as fair sharing decides"
    if protection:
        return f"no: {protection.value}"
    return "yes, but not needed" if trial.admits else "yes, but that is not enough"


def _by_policy(pending: PendingWorkload, queue: str) -> str:
    policy = pending.queue.spec.preemption
    if queue == pending.queue.name:
        return f"no: {Protection.WITHIN_NEVER.value}" if policy.within_cluster_queue is Policy.NEVER else "?"
    return f"no: {Protection.RECLAIM_NEVER.value}" if policy.reclaim_within_cohort is Policy.NEVER else "?"


def _amounts(usage: Usage, *, with_flavors: bool = False) -> str:
    return ", ".join(
        f"{key.describe(amount)}{f' of {key.flavor}' if with_flavors else ''}"
        for key, amount in usage.items()
        if amount
    )
