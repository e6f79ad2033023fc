"""Puts resource-seconds into words, for the Event at a job's end and for `usher usage`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

from usher_core.model.quantity import counts_bytes
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.records.usage import Part, used_by_job

_MOST_RESOURCES = 4


def unit_of(resource: str) -> str:
    return "GiB-hours" if counts_bytes(resource) else "hours"


def in_units(resource: str, seconds: float) -> str:
    """Return resource-seconds as a number in the resource's `unit_of`."""
    hours = seconds / 3600 / (2**30 if counts_bytes(resource) else 1)
    return "<0.01" if 0 < hours < 0.01 else f"{hours:,.2f}"


def sentences(job: Job, workload: Workload | None, now: datetime) -> Iterator[str]:
    """Yield what a job has held, and what it would have held with its maximum of executors reserved."""
    used = used_by_job(job.metadata, workload, (), now)
    total, extra = defaultdict[str, float](float), defaultdict[str, float](float)
    for key, amount in used.items():
        total[key.resource] += amount
        extra[key.resource] += amount * (key.part == Part.EXTRA)
    if not total:
        return
    yield f"It held {_listed(total)}" + (
        f", of which its extras {_listed(extra)}" if any(extra.values()) else ""
    )
    if workload is None or job.start is None or job.start.is_reserved:
        return
    if (most := job.most_executors) is None:
        yield "It has no maximum of executors that could have been reserved"
        return
    counts = {each.name: each.count for each in workload.spec.pod_sets} | {EXECUTOR_POD_SET: most}
    sizes = [(count, workload.quota_per_pod(name)) for name, count in counts.items()]
    reserved = {name: used.seconds * float(sum(n * size.get(name, 0) for n, size in sizes)) for name in total}
    yield f"Reserving its maximum of {most} executors for as long would have held {_listed(reserved)}"


def _listed(amounts: Mapping[str, float]) -> str:
    shown = sorted(amounts, key=lambda name: (name not in ("cpu", "memory"), name))[:_MOST_RESOURCES]
    return " and ".join(f"{in_units(name, amounts[name])} {unit_of(name)} of {name}" for name in shown)
