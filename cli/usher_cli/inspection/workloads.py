"""Lists many Workloads quickly, and adds up the quota that they hold."""

from collections.abc import Iterable, Mapping

from usher_core.client.cluster import Cluster
from usher_core.model.manifest import Manifest, dig
from usher_core.model.quantity import Amounts, add_amounts, format_amounts
from usher_core.model.resources import WORKLOADS
from usher_core.model.selector import Selector
from usher_core.model.workload import Workload
from usher_core.rules.executors.shares import held_by


def list_workloads(
    cluster: Cluster, namespace: str, selector: Selector, *, sized: bool = False
) -> list[Workload]:
    """Return the Workloads without their pod templates, which are most of their size.

    With `sized`, a Workload keeps them if Kueue has not stated its size.
    """

    def slim(workload: Manifest) -> Manifest:
        if sized and not (
            dig(workload, "status", "admission") or dig(workload, "status", "resourceRequests")
        ):
            return workload
        pod_sets = [{**each, "template": {}} for each in workload["spec"].get("podSets") or ()]
        return {**workload, "spec": {**workload["spec"], "podSets": pod_sets}}

    return [
        Workload.model_validate(slim(each)) for each in cluster.list_to_show(WORKLOADS, namespace, selector)
    ]


def holds(workloads: Iterable[Workload]) -> Amounts:
    """Return the quota that Kueue counts for these Workloads now."""
    total = add_amounts(*(held_by(each) for each in workloads if each.has_quota))
    return {name: amount for name, amount in total.items() if amount}


def as_cell(amounts: Amounts) -> str:
    return quantities_as_cell(format_amounts(amounts))


def quantities_as_cell(quantities: Mapping[str, str]) -> str:
    return ",".join(f"{name}={quantity}" for name, quantity in quantities.items())
