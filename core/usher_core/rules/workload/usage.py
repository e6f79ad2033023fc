"""What a job's live pods use, beside what its Workload reserves."""

import json
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from usher_core.model import names
from usher_core.model.names import Reason
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts, add_amounts, format_amounts, format_quantity, parse_amounts
from usher_core.model.workload import Workload, uncovered
from usher_core.rules.actions import Action
from usher_core.rules.job import Job
from usher_core.rules.notice import Notice
from usher_core.rules.steps import Write
from usher_core.rules.workload import workload_writes


def note_excess(workload: Workload, pods: Sequence[Pod]) -> Write | None:
    """Keeps the run's peak on the Workload, so that the warning lasts without another look at the pods."""
    # A terminating pod overlaps with its replacement.
    used = add_amounts(*(pod.requests for pod in pods if not pod.ended and not pod.terminating))
    peak = _peak(workload)
    beyond = {name: n for name, n in uncovered(used, _reserved(workload)).items() if n > peak.get(name, 0)}
    if not beyond:
        return None
    value = json.dumps(format_amounts(dict(sorted((peak | beyond).items())[:10])))
    return workload_writes.annotate(Action.NOTE_EXCESS, workload, {names.EXCESS_ANNOTATION: value})


def excess_warning(workload: Workload) -> tuple[Notice, ...]:
    reserved = add_amounts(_reserved(workload), dict.fromkeys(peak := _peak(workload), Fraction(0)))
    figures = " and ".join(
        f"{format_quantity(amount, name)} {name} where {format_quantity(reserved[name], name)} is reserved"
        for name, amount in peak.items()
    )
    remedy = "State the real executor count and size in its spec, and not in its program or a webhook"
    return (
        (Notice(Reason.PODS_EXCEED_RESERVATION, f"Its pods have requested {figures}", remedy),)
        if peak
        else ()
    )


def reclaim(job: Job, workload: Workload, live: Sequence[Pod]) -> Write | None:
    """For a job that has ended: gives back the quota of the pods that are gone."""
    counts = Counter(pod.labels.get(job.kind.role_label) for pod in live)
    asked = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
    if job.progress.pods_may_return or not counts.keys() <= asked.keys():
        return None
    # Kueue refuses a count that falls.
    before = workload.reclaimed
    after = {name: max(count - counts[name], before.get(name, 0)) for name, count in asked.items()}
    after = {name: count for name, count in after.items() if count}
    return workload_writes.reclaim(workload, after) if after != before else None


def _reserved(workload: Workload) -> Amounts:
    return add_amounts(
        *(
            {resource: amount * count for resource, amount in workload.quota_per_pod(name).items()}
            for name, count in workload.granted.items()
        )
    )


def _peak(workload: Workload) -> Amounts:
    try:
        return parse_amounts(json.loads(workload.annotation(names.EXCESS_ANNOTATION) or "{}"))
    except (ValueError, AttributeError):
        return {}
