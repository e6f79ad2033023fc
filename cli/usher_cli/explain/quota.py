"""A waiting Workload's request, against its ClusterQueue's quota."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from usher_cli.common.inspection import Inspection
from usher_cli.explain.explanation import Row, Section
from usher_cli.explain.kueue_reasons import QuotaReason
from usher_cli.explain.queues import ClusterQueue, FlavorQuotas, ResourceGroup
from usher_cli.explain.summary import ExplainReason, Summary
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import dig
from usher_core.model.pod_defaults import LimitRange
from usher_core.model.quantity import Amounts, add_amounts, format_quantity, parse_amounts
from usher_core.model.resources import LIMIT_RANGES
from usher_core.model.workload import Workload
from usher_core.rules.reporting import pending
from usher_core.rules.workload import charge

_SHRINK = "Ask for less, use a larger queue, or have the quota raised. Waiting will not help."


def never_fits(inspection: Inspection, workload: Workload, queue: ClusterQueue) -> Summary | None:
    """Only what is certain. A request that passes may still be one that Kueue cannot place."""
    asked = _requests(inspection, workload, queue)
    uncovered = sorted(name for name, amount in add_amounts(*asked.values()).items() if amount)
    uncovered = [name for name in uncovered if name not in queue.covered]
    condition = pending.verdict(workload)
    # Kueue can be set to ignore such a resource, which shows when it goes on to count the others.
    may_be_ignored = condition and condition.reason in tuple(QuotaReason)
    if uncovered and not may_be_ignored:
        return Summary(
            ExplainReason.RESOURCE_NOT_COVERED,
            f"It requests {', '.join(uncovered)}, for which ClusterQueue {queue.name!r} has no quota.",
            "Drop the request, use another queue, or have it added to the queue's coveredResources.",
        )
    excesses = (excess for group in queue.spec.resource_groups for excess in _excesses(queue, group, asked))
    excess = next(excesses, "")
    if not excess and condition and condition.reason == QuotaReason.EXCEEDS_MAX_QUOTA:
        excess = condition.message
    if not excess:
        return None
    return Summary(
        ExplainReason.NEVER_FITS, f"It can never fit in ClusterQueue {queue.name!r}: {excess}.", _SHRINK
    )


def shortfall(inspection: Inspection, workload: Workload, queue: ClusterQueue) -> str:
    """What is short in all flavors together, if anything is."""
    short = []
    for name, amount in sorted(add_amounts(*_requests(inspection, workload, queue).values()).items()):
        free = [
            max(quota.nominal_quota - queue.status.reserved(flavor.name, name), Fraction(0))
            for group in queue.spec.resource_groups
            for flavor in group.flavors
            for quota in flavor.resources
            if quota.name == name
        ]
        if free and amount > (total := sum(free, Fraction(0))):
            short.append(f"{format_quantity(amount, name)} {name} with {format_quantity(total, name)} free")
    return " and ".join(short)


def section(inspection: Inspection, workload: Workload, queue: ClusterQueue) -> Section:
    wanted = add_amounts(*_requests(inspection, workload, queue).values())
    rows = [
        row
        for group in queue.spec.resource_groups
        for flavor in group.flavors
        for row in _rows(queue, flavor, wanted)
    ]
    cohort = f", which can borrow from cohort {queue.spec.cohort_name!r}" if queue.spec.cohort_name else ""
    return Section(
        "Quota", [f"LocalQueue {inspection.queue!r} feeds ClusterQueue {queue.name!r}{cohort}."], rows
    )


def _rows(queue: ClusterQueue, flavor: FlavorQuotas, wanted: Amounts) -> Iterator[Row]:
    for quota in (quota for quota in flavor.resources if quota.name in wanted):
        reserved = queue.status.reserved(flavor.name, quota.name)
        amounts = {
            "request": wanted[quota.name],
            "free": max(quota.nominal_quota - reserved, Fraction(0)),
            "reserved": reserved,
            "nominal": quota.nominal_quota,
        }
        row = {"flavor": flavor.name, "resource": quota.name}
        row |= {column: format_quantity(amount, quota.name) for column, amount in amounts.items()}
        if queue.spec.cohort_name:
            limit = quota.borrowing_limit
            row["borrowable"] = "no limit" if limit is None else format_quantity(limit, quota.name)
        yield row


def _requests(inspection: Inspection, workload: Workload, queue: ClusterQueue) -> dict[str, Amounts]:
    """By pod set. Kueue's own figures come first, since its configuration can drop or convert resources."""
    recorded = dig(inspection.client.get(workload.ref), "status", "resourceRequests") or ()
    counted = {entry["name"]: parse_amounts(entry.get("resources")) for entry in recorded}
    condition = workload.condition(ConditionType.QUOTA_RESERVED)
    if condition is None or condition.observed_generation < workload.metadata.generation:
        counted = {}
    requests = {}
    for pod_set in (pod_set for pod_set in workload.spec.pod_sets if pod_set.count):
        full = counted.get(pod_set.name) or charge.total([pod_set], _limit_ranges(inspection))
        if "pods" in queue.covered:
            full = {**full, "pods": Fraction(pod_set.count)}
        requests[pod_set.name] = full
    return requests


def _limit_ranges(inspection: Inspection) -> list[LimitRange]:
    return [
        LimitRange.model_validate(found)
        for found in inspection.client.all(LIMIT_RANGES, inspection.namespace)
    ]


def _excesses(queue: ClusterQueue, group: ResourceGroup, requests: Mapping[str, Amounts]) -> Iterator[str]:
    """Pod sets may be spread over a group's flavors, but each has to fit within one."""
    most = "at most, with borrowing," if queue.spec.cohort_name else "at most"
    total = add_amounts(*requests.values())
    for name in group.covered_resources:
        ceilings = [queue.ceiling(q) for flavor in group.flavors for q in flavor.resources if q.name == name]
        ceiling = sum(filter(None, ceilings), Fraction(0))
        if None not in ceilings and total.get(name, 0) > ceiling:
            needs, has = format_quantity(total[name], name), format_quantity(ceiling, name)
            yield f"it needs {needs} {name}, and the queue has {most} {has}"
    for pod_set, wanted in requests.items():
        if group.flavors and not any(_fits_in(queue, flavor, wanted) for flavor in group.flavors):
            yield f"its {pod_set} pods must share one flavor, and none is large enough for them"


def _fits_in(queue: ClusterQueue, flavor: FlavorQuotas, wanted: Amounts) -> bool:
    ceilings = {quota.name: queue.ceiling(quota) for quota in flavor.resources}
    return all(most is None or wanted.get(name, 0) <= most for name, most in ceilings.items())
