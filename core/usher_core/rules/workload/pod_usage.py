"""Compares what a job's live pods request with what its Workload reserves."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

from usher_core.model import names
from usher_core.model.names import Action, Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts, add_amounts, format_quantity
from usher_core.model.workload import Workload, as_annotation, uncovered
from usher_core.rules.job import Job
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.steps import Write
from usher_core.rules.workload import workload_writes


def note_excess(workload: Workload, pods: Sequence[Pod]) -> Write | None:
    """Record on the Workload the run's peak above its quota, so that the warning lasts without a pod list."""
    # A terminating pod overlaps with its replacement.
    used = add_amounts(*(pod.requests for pod in pods if pod.live))
    peak = workload.amounts(names.EXCESS_ANNOTATION)
    beyond = {name: n for name, n in uncovered(used, _reserved(workload)).items() if n > peak.get(name, 0)}
    noted = {names.EXCESS_ANNOTATION: as_annotation(peak | beyond)}
    return workload_writes.annotate(Action.NOTE_EXCESS, workload, noted) if beyond else None


def warnings(workload: Workload) -> Iterator[Notice]:
    if peak := workload.amounts(names.EXCESS_ANNOTATION):
        remedy = "State the real executor count and size in its spec, and not in its program or a webhook"
        cause = f"Its pods have requested {_compared(peak, _reserved(workload))}"
        yield Notice(Reason.PODS_EXCEED_RESERVATION, cause, remedy)
    if (size := workload.amounts(names.OVERSIZE_ANNOTATION)) and (guarantee := Guarantee.of(workload)):
        yield Notice(
            Reason.SLOTS_TOO_SMALL,
            f"Its executors request {_compared(size, guarantee.granted_size)}, so they are charged at their "
            "real size, and some may have to wait for quota",
            _remedy_for_small_slots(guarantee),
        )


def _remedy_for_small_slots(guarantee: Guarantee) -> str:
    added = "what a webhook adds, such as a sidecar"
    if guarantee.run.pod_label == names.OWNER_LABEL:
        return (
            f"To have them admitted with the driver, give the next job an executor pod template with {added}"
        )
    return f"To have them admitted with the driver, state in its spec {added}"


def reclaim(job: Job, workload: Workload, live: Sequence[Pod]) -> Write | None:
    """Give back the quota of those pods of an ended job that are gone."""
    counts = Counter(pod.labels.get(job.kind.role_label) for pod in live)
    asked = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
    if job.progress.pods_may_return or not counts.keys() <= asked.keys():
        return None
    if guarantee := Guarantee.of(workload):
        counts[guarantee.run.pod_set] = guarantee.granted_for(
            counts[guarantee.run.pod_set], guarantee.slot_size
        )
    # Kueue refuses a count that falls.
    before = workload.reclaimed
    after = {name: max(count - counts[name], before.get(name, 0)) for name, count in asked.items()}
    after = {name: count for name, count in after.items() if count}
    return workload_writes.reclaim(workload, after) if after != before else None


def _reserved(workload: Workload) -> Amounts:
    return add_amounts(
        *(
            {
                resource: amount * (count - workload.reclaimed.get(name, 0))
                for resource, amount in workload.quota_per_pod(name).items()
            }
            for name, count in workload.granted.items()
        )
    )


def _compared(used: Amounts, reserved: Amounts) -> str:
    return " and ".join(
        f"{format_quantity(amount, name)} {name} where "
        f"{format_quantity(reserved.get(name, Fraction(0)), name)} is reserved"
        for name, amount in used.items()
    )
