"""Gives each elastic job of a capture the number of guaranteed executors that it had in the cluster.

The default number depends on the release and on the ClusterQueue, and a capture has no queues. With another
number, Kueue's recorded admission would not fit the Workload that Usher makes here.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from usher_cli.commands.replay.capture import Captured, is_a, owner_uids
from usher_cli.commands.replay.recorded_pods import SIZES
from usher_cli.inspection.spark_pods import is_a_job
from usher_core.model import names
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import WORKLOADS
from usher_core.rules.job import Job
from usher_core.rules.records.start import EXECUTOR_POD_SET
from usher_core.rules.sizing.demand import Demand

_MIN_EXECUTORS = ("metadata", "annotations", names.MIN_EXECUTORS_ANNOTATION)


def pinned(capture: Sequence[Captured], kinds: Iterable[Kind], sizes: Mapping[str, str]) -> list[Captured]:
    """Return the capture with `min-executors` on each job whose Workload had less than the default.

    `sizes` has each queued driver's record of its executors' sizes, by its UID.
    """
    counts, known = _first_counts(capture), list(kinds)

    def pin(captured: Captured) -> Captured:
        job = captured.manifest
        if job is None or (uid := job["metadata"]["uid"]) not in counts:
            return captured
        kind = next(
            (k for k in known if is_a(k.resource, job) and (not is_pod_kind(k) or is_a_job(job))), None
        )
        if kind is None or not _is_below_default(kind, with_value(job, SIZES, sizes.get(uid)), counts[uid]):
            return captured
        return replace(
            captured, event={**captured.event, "data": with_value(job, _MIN_EXECUTORS, str(counts[uid]))}
        )

    return [*map(pin, capture)]


def _first_counts(capture: Sequence[Captured]) -> dict[str, int]:
    """Return the number of executors in each owner's first Workload, by the owner's UID."""
    counts: dict[str, int] = {}
    for workload in (each.manifest for each in capture if each.manifest and is_a(WORKLOADS, each.manifest)):
        pod_sets = dig(workload, "spec", "podSets")
        for pod_set in pod_sets if isinstance(pod_sets, list) else ():
            if dig(pod_set, "name") == EXECUTOR_POD_SET and isinstance(count := pod_set.get("count"), int):
                counts |= {uid: count for uid in owner_uids(workload) if uid not in counts}
    return counts


def _is_below_default(kind: Kind, job: Manifest, count: int) -> bool:
    demand = Job(kind, job).demand
    allowed = demand.guarantee_range if isinstance(demand, Demand) else None
    return allowed is not None and allowed.stated <= count < allowed.preferred
