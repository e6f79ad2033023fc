"""What a job's live pods use, beside what its Workload reserves."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

from usher_core.model import names
from usher_core.model.kind import Mode
from usher_core.model.names import Reason
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts, add_amounts, format_amounts, format_quantity, parse_amounts
from usher_core.model.workload import Workload, uncovered
from usher_core.rules.actions import Action
from usher_core.rules.guarantee import Guarantee
from usher_core.rules.job import Job
from usher_core.rules.notice import Notice
from usher_core.rules.steps import Write
from usher_core.rules.workload import workload_writes


def note_excess(workload: Workload, pods: Sequence[Pod]) -> Write | None:
    """Keeps the run's peak on the Workload, so that the warning lasts without another look at the pods."""
    # A terminating pod overlaps with its replacement.
    used = add_amounts(*(pod.requests for pod in pods if pod.live))
    peak = _noted(workload, names.EXCESS_ANNOTATION)
    beyond = {name: n for name, n in uncovered(used, _reserved(workload)).items() if n > peak.get(name, 0)}
    return _note(Action.NOTE_EXCESS, workload, names.EXCESS_ANNOTATION, peak | beyond) if beyond else None


def note_oversize(guarantee: Guarantee, pod: Pod) -> Write | None:
    """Once a run, if its first executors fit no place. Later ones may be of a stage's own profile."""
    workload = guarantee.workload
    if not guarantee.count or guarantee.places.last_claim or workload.annotation(names.OVERSIZE_ANNOTATION):
        return None
    beyond = uncovered(pod.requests, workload.quota_per_pod(guarantee.run.pod_set))
    return _note(Action.NOTE_OVERSIZE, workload, names.OVERSIZE_ANNOTATION, beyond) if beyond else None


def warnings(workload: Workload) -> Iterator[Notice]:
    if peak := _noted(workload, names.EXCESS_ANNOTATION):
        remedy = "State the real executor count and size in its spec, and not in its program or a webhook"
        cause = f"Its pods have requested {_beside(peak, _reserved(workload))}"
        yield Notice(Reason.PODS_EXCEED_RESERVATION, cause, remedy)
    if (size := _noted(workload, names.OVERSIZE_ANNOTATION)) and (guarantee := Guarantee.of(workload)):
        figures = _beside(size, workload.quota_per_pod(guarantee.run.pod_set))
        yield Notice(
            Reason.PLACES_TOO_SMALL,
            f"Each executor requests {figures}, so its places stay empty, and it has no guarantee",
            _remedy_for_small_places(guarantee),
        )


def _remedy_for_small_places(guarantee: Guarantee) -> str:
    """Reserving is no remedy where reserved executors take places too."""
    added = "what a webhook adds, such as a sidecar"
    if guarantee.run.pod_label == names.OWNER_LABEL:
        return f"Submit the job again, with an executor pod template that has {added}"
    if (guarantee.start.annotations or {}).get(names.EXECUTORS_ANNOTATION) == Mode.GATED:
        return f"State in its spec {added}"
    return f"State in its spec {added}, or annotate it {names.EXECUTORS_ANNOTATION}: reserved"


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


def _beside(used: Amounts, reserved: Amounts) -> str:
    return " and ".join(
        f"{format_quantity(amount, name)} {name} where "
        f"{format_quantity(reserved.get(name, Fraction(0)), name)} is reserved"
        for name, amount in used.items()
    )


def _note(action: Action, workload: Workload, key: str, amounts: Amounts) -> Write:
    value = json.dumps(format_amounts(dict(sorted(amounts.items())[:10])))
    return workload_writes.annotate(action, workload, {key: value})


def _noted(workload: Workload, key: str) -> Amounts:
    try:
        return parse_amounts(json.loads(workload.annotation(key) or "{}"))
    except (ValueError, AttributeError):
        return {}
