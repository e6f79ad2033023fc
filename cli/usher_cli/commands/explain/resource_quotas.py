"""Finds the ResourceQuota that keeps a started job's pods from being created. Kueue does not check those."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from usher_cli.commands.explain.explanation import Summary
from usher_cli.console.output import counted, first_few
from usher_cli.forecast.nearby import workloads_in
from usher_cli.forecast.owners import Owners
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.reasons import ExplainReason
from usher_core.model.pod import Pod
from usher_core.model.pod_set import WorkloadPodSet
from usher_core.model.quantity import format_quantity
from usher_core.model.resource_quota import ResourceQuota
from usher_core.model.resources import PODS, RESOURCE_QUOTAS

_REMEDY = (
    "Wait for pods in the namespace to end, or have the ResourceQuota raised. It counts gated pods too, "
    "so it needs room above the ClusterQueue's quota."
)


def for_missing_pods(inspection: Inspection) -> Summary | None:
    """Return why the first pod set that is short of pods cannot get another, if that is a ResourceQuota."""
    if inspection.workload is None or inspection.pods is None:
        return None
    roles = Counter(pod.labels.get(inspection.job.kind.role_label) for pod in inspection.pods if pod.live)
    short = (each for each in inspection.workload.spec.pod_sets if roles[each.name] < each.count)
    return _used_up(inspection, next(short, None))


def for_more_executors(inspection: Inspection) -> Summary | None:
    """Return why an elastic run cannot grow, if that is a ResourceQuota."""
    guarantee = inspection.executors.guarantee if inspection.executors else None
    if guarantee is None or not guarantee.takes_executors:
        return None
    return _used_up(inspection, guarantee.workload.pod_set(guarantee.run.pod_set))


def _used_up(inspection: Inspection, pod_set: WorkloadPodSet | None) -> Summary | None:
    if pod_set is None:
        return None
    found = inspection.client.aside().all(RESOURCE_QUOTAS, inspection.namespace)
    for quota in map(ResourceQuota.model_validate, found):
        for key, amount in quota.charge_for(pod_set.pod).items():
            used, hard = quota.status.used.get(key, Fraction(0)), quota.spec.hard[key]
            if used + amount > hard:
                cause = (
                    f"ResourceQuota {quota.name!r} has no room for a new {pod_set.name} pod, which needs "
                    f"{_figure(amount, key)} {key} where "
                    f"{_figure(used, key)} of {_figure(hard, key)} is used."
                )
                users = " and ".join(_users(inspection, quota, key))
                by_whom = f" Of that, {users}." if users else ""
                return Summary(ExplainReason.RESOURCE_QUOTA_USED_UP, cause + by_whom, _REMEDY)
    return None


def _users(inspection: Inspection, quota: ResourceQuota, key: str) -> Iterator[str]:
    pods = map(Pod.model_validate, inspection.client.aside().all(PODS, inspection.namespace))
    charged = [(pod, quota.charge_for(pod.spec).get(key, Fraction(0))) for pod in pods if not pod.ended]
    gated = [(pod, amount) for pod, amount in charged if amount and pod.gated and pod.guarantee_name]
    others = [(pod, amount) for pod, amount in charged if amount and not (pod.gated and pod.guarantee_name)]
    if gated:
        total = _figure(sum((amount for _, amount in gated), Fraction(0)), key)
        jobs = _jobs(inspection, {pod.guarantee_name for pod, _ in gated})
        yield f"{total} is for {counted(len(gated), 'gated executor')}{f' of {jobs}' if jobs else ''}"
    if others:
        total = _figure(sum((amount for _, amount in others), Fraction(0)), key)
        yield f"{total} is for {counted(len(others), 'other pod' if gated else 'pod')}"


def _jobs(inspection: Inspection, guarantee_names: set[str]) -> str:
    own = [
        w for w in workloads_in(inspection.client.aside(), inspection.namespace) if w.name in guarantee_names
    ]
    return first_few(Owners(own).of_each(own)) if own else ""


def _figure(amount: Fraction, key: str) -> str:
    return format_quantity(amount, key.removeprefix("requests.").removeprefix("limits."))
