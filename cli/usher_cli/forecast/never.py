"""Explains why Kueue would not admit a Workload even if nothing else ran."""

from collections.abc import Iterator

from usher_cli.console.output import first_few
from usher_cli.forecast import remedies
from usher_cli.forecast.forecast import NO_USE_WAITING, Forecast, Outlook, QueueReason
from usher_cli.forecast.pending_workload import PendingWorkload
from usher_cli.forecast.requests import Request
from usher_cli.forecast.trial import Trial
from usher_core.model.conditions import QuotaReason
from usher_core.model.queues import Usage
from usher_core.rules.reporting.pending import verdict

_SHOWN = 4


def in_a_cycle(pending: PendingWorkload) -> Forecast:
    cause = f"The cohorts above ClusterQueue {pending.queue.name!r} form a cycle, so it admits nothing."
    settings = f"Or have spec.parentName corrected, in Cohort {first_few(map(repr, pending.shared.cohorts))}."
    return Forecast(Outlook.NEVER, QueueReason.QUEUE_INACTIVE, cause, "Use another queue.", settings)


def uncovered(pending: PendingWorkload) -> Forecast | None:
    if not pending.uncovered:
        return None
    resources, queue = ", ".join(pending.uncovered), pending.queue.name
    doubt = "Kueue's configuration is out of sight, and can have it ignore a resource."
    return Forecast(
        Outlook.NEVER,
        QueueReason.RESOURCE_NOT_COVERED,
        f"It requests {resources}, for which ClusterQueue {queue!r} has no quota.",
        "Drop the request, or use another queue.",
        "Or have it added to the queue's coveredResources.",
        () if pending.config else (doubt,),
    )


def may_be_ignored(pending: PendingWorkload) -> bool:
    """Whether Kueue seems to ignore the uncovered resources, since it has gone on to count the others."""
    condition = verdict(pending.workload)
    counts = (QuotaReason.WAITING_FOR_QUOTA, QuotaReason.WAITING_FOR_PREEMPTED_WORKLOADS, QuotaReason.PENDING)
    return pending.config is None and condition is not None and condition.reason in counts


def too_large_or_mismatched(pending: PendingWorkload) -> Forecast:
    trial, name = pending.trial.emptied, pending.queue.name
    # A request that fits nowhere by itself is the plainer cause, if there is one.
    alone = next((each for each in trial.requests if not _fits_alone(trial, each)), None)
    request = alone or trial.assignment.unassigned
    assert request, "On an empty cluster, whatever has a flavor is admitted."
    causes = [*_by_flavor(trial, request, is_alone=alone is not None)]
    more = f" So it is with {len(causes) - _SHOWN} more flavors." if causes[_SHOWN:] else ""
    cause = " ".join(causes[:_SHOWN]) + more
    changes = [*remedies.placements(trial)][:2]
    if all(request.flavors.values()):
        return Forecast(
            Outlook.NEVER,
            QueueReason.NO_MATCHING_FLAVOR,
            f"No flavor of ClusterQueue {name!r} takes its {request.pods} pods. {cause}",
            " ".join(
                [NO_USE_WAITING, *(changes or ["Change what they select or tolerate, or use another queue."])]
            ),
        )
    limits = remedies.limits(trial)
    return Forecast(
        Outlook.NEVER,
        QueueReason.NEVER_FITS,
        f"It can never fit in ClusterQueue {name!r}. {cause}",
        " ".join([NO_USE_WAITING, "Ask for less, or use a larger queue.", *changes]),
        f"Or have {limits or f'the nominalQuota of ClusterQueue {name!r}'} raised.",
    )


def _fits_alone(trial: Trial, request: Request) -> bool:
    return any(not (faults or _excess(trial, request.on(name))) for name, faults in request.flavors.items())


def _by_flavor(trial: Trial, request: Request, *, is_alone: bool) -> Iterator[str]:
    for flavor, mismatches in request.flavors.items():
        own, together = request.on(flavor), trial.assignment.usage_with(request, flavor)
        if trial.assignment.unassigned is not request or (is_alone and len(request.flavors) > 1):
            together = own
        who = "it needs" if together != own else f"its {request.pods} pods need"
        causes = [f"{who} {excess}"] if (excess := _excess(trial, together)) else []
        # A taint does not matter where the flavor is too small anyway.
        if mismatches and (not causes or all(request.flavors.values())):
            causes = [f"its {request.pods} pods {', and '.join(each.cause for each in mismatches)}"]
        yield f"In flavor {flavor!r}, {causes[0]}."


def _excess(trial: Trial, usage: Usage) -> str:
    can_have = f"the queue can have{', with borrowing,' if trial.node.parent else ''} at most"
    return " and ".join(
        f"{key.describe(amount)} ({can_have} {key.quantity(trial.node.most(key))})"
        for key, amount in usage.items()
        if amount > trial.node.most(key)
    )
