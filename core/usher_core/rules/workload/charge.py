"""Works out a job's charge: what it costs in quota, once the cluster's defaults apply to its pods.

The Workload's templates stay without those defaults. Kueue applies the same ones, so a change to a LimitRange
or a RuntimeClass moves only the figure that Usher shows.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from usher_core.model import names
from usher_core.model.classes import LimitRange, RuntimeClass
from usher_core.model.manifest import digest
from usher_core.model.names import Reason
from usher_core.model.notice import Notice
from usher_core.model.pod_set import WorkloadPodSet
from usher_core.model.quantity import Amounts, add_amounts, format_amounts
from usher_core.model.resources import LIMIT_RANGES, RUNTIME_CLASSES, Ref
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.sizing import limit_ranges
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Absent, Find, Get

NO_CHARGE = {names.REQUESTS_ANNOTATION: "", names.REQUESTS_BASIS_ANNOTATION: ""}

_RESERVED = "/reserved"
_UNREADABLE = Notice(
    Reason.POD_DEFAULTS_UNREADABLE,
    "Usher cannot show its charge",
    "Let it get and list limitranges and runtimeclasses.node.k8s.io",
)


@dataclass(frozen=True)
class Charge:
    annotations: Mapping[str, str]
    """The annotations to change on the job."""
    obstacle: Notice | None = None
    """Why the API server would reject the pods."""
    warnings: tuple[Notice, ...] = ()


def assess(snapshot: Snapshot, job: Job, demand: Demand, workload: Workload | None) -> Charge:
    reserved = workload is not None and workload.reserved
    # The digest includes the UID, so that marks which were copied along with a manifest are not believed.
    basis = digest([job.metadata.uid, *(pod_set.manifest for pod_set in demand.pod_sets)])
    bases = (basis, basis + _RESERVED) if reserved else (basis,)
    is_assessed = snapshot.can_keep_charge(job, *bases) or (reserved and snapshot.can_expect_admission(job))
    if is_assessed and not _uncharged(demand, ()):
        charge = Charge({}, warnings=(_UNREADABLE,) if _UNREADABLE in job.notices else ())
    else:
        charge = _from_defaults(snapshot, demand, basis)
    if workload is None or not reserved or charge.obstacle:
        return charge
    return Charge({**of_admission(workload), names.REQUESTS_BASIS_ANNOTATION: basis + _RESERVED})


def of_admission(workload: Workload) -> dict[str, str]:
    """Return the marks for what Kueue recorded when it reserved the quota, less what was given back since."""
    usage = add_amounts(*(workload.charged(assignment) for assignment in workload.assignments))
    return {names.REQUESTS_BASIS_ANNOTATION: ""} | (
        {names.REQUESTS_ANNOTATION: _as_json(usage)} if usage else {}
    )


def total(
    pod_sets: Iterable[WorkloadPodSet],
    ranges: Sequence[LimitRange] = (),
    overheads: Mapping[str, Amounts] | None = None,
) -> Amounts:
    """Return the pod sets' total requests. `overheads` maps a RuntimeClass's name to its overhead."""
    charges = []
    for pod_set in pod_sets:
        pod = limit_ranges.with_defaults(pod_set.pod, ranges)
        each = add_amounts(pod.requests, pod.overhead or (overheads or {}).get(pod.runtime_class_name, {}))
        charges.append({name: amount * pod_set.count for name, amount in each.items()})
    return add_amounts(*charges)


def by_pod_set(snapshot: Snapshot, pod_sets: Sequence[WorkloadPodSet]) -> dict[str, Amounts]:
    """Return each pod set's total, with those of the cluster's defaults that Usher can read."""
    ranges, overheads = _limit_ranges(snapshot), _overheads(_runtime_classes(snapshot, pod_sets))
    return {
        each.name: total([each], () if isinstance(ranges, Absent) else ranges, overheads) for each in pod_sets
    }


def _runtime_classes(
    snapshot: Snapshot, pod_sets: Sequence[WorkloadPodSet]
) -> dict[str, RuntimeClass | Absent]:
    named = sorted({pod_set.pod.runtime_class_name for pod_set in pod_sets} - {""})
    return {
        name: snapshot.get(Get(Ref(RUNTIME_CLASSES, "", name), RuntimeClass.model_validate)) for name in named
    }


def _overheads(classes: Mapping[str, RuntimeClass | Absent]) -> dict[str, Amounts]:
    return {
        name: found.overhead.pod_fixed for name, found in classes.items() if not isinstance(found, Absent)
    }


def _limit_ranges(snapshot: Snapshot) -> tuple[LimitRange, ...] | Absent:
    return snapshot.find(Find(LIMIT_RANGES, LimitRange.model_validate, snapshot.ref.namespace))


def _from_defaults(snapshot: Snapshot, demand: Demand, basis: str) -> Charge:
    classes = _runtime_classes(snapshot, demand.pod_sets)
    if missing := [name for name, found in classes.items() if found is Absent.MISSING]:
        remedy = "Create it, or correct the pods' runtimeClassName"
        problem = Notice(
            Reason.RUNTIME_CLASS_NOT_FOUND, f"RuntimeClass {missing[0]!r} does not exist", remedy
        )
        return Charge(NO_CHARGE, problem)
    ranges, overheads = _limit_ranges(snapshot), _overheads(classes)
    if isinstance(ranges, Absent) or len(overheads) < len(classes):
        if _uncharged(demand, ()):
            return Charge(NO_CHARGE, _UNREADABLE)
        # Kueue charges the right amount all the same, so this is no reason to keep the job waiting.
        return Charge({**NO_CHARGE, names.REQUESTS_BASIS_ANNOTATION: basis}, warnings=(_UNREADABLE,))
    obstacle = _rejection(demand, ranges) or _uncharged(demand, ranges)
    figure = _as_json(total(demand.pod_sets, ranges, overheads))
    return Charge(
        {names.REQUESTS_ANNOTATION: figure, names.REQUESTS_BASIS_ANNOTATION: "" if obstacle else basis},
        obstacle,
    )


def _rejection(demand: Demand, ranges: Sequence[LimitRange]) -> Notice | None:
    for pod_set in demand.pod_sets:
        for name, fault in limit_ranges.violations(limit_ranges.with_defaults(pod_set.pod, ranges), ranges):
            cause = f"LimitRange {name!r} would reject its {pod_set.name} pods: {fault}"
            return Notice(Reason.LIMIT_RANGE_VIOLATED, cause, "Change one or the other")
    return None


def _uncharged(demand: Demand, ranges: Sequence[LimitRange]) -> Notice | None:
    """Return a notice if a pod set requests nothing. A driver need not, as long as its executors do."""
    for pod_set in demand.pod_sets[1:] or demand.pod_sets:
        if not any(limit_ranges.with_defaults(pod_set.pod, ranges).requests.values()):
            return Notice(
                Reason.SCHEDULING_FAILURE,
                f"Its {pod_set.name} pods request nothing, so no quota could limit them",
                "Give them cpu and memory requests, or give the namespace a LimitRange with defaults",
            )
    return None


def _as_json(amounts: Amounts) -> str:
    return json.dumps(format_amounts(amounts), separators=(",", ":"))
