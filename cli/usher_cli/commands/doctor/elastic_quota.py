"""Checks that the ClusterQueues and ResourceQuotas do not let extra executors keep new jobs waiting."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from usher_cli.commands.doctor.installation import CannotLook, Installation
from usher_cli.console.findings import Finding, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.inspection.user_client import LiveReads, UserClient
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod_set import PodSpec
from usher_core.model.quantity import Amounts, add_amounts, format_quantity
from usher_core.model.queues import Cohort, FlavorResource, LocalQueue, Quota, QuotaSpec
from usher_core.model.quota_tree import ancestors
from usher_core.model.resource_quota import ResourceQuota
from usher_core.model.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, RESOURCE_QUOTAS
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Absent
from usher_core.rules.workload import capacity

_Pool = tuple[str, FlavorResource]


def check_preemption(installation: Installation) -> Iterator[Finding]:
    """Check that Kueue would take quota back from extra executors, which use all the quota that is free."""
    if not installation.has_elastic_jobs:
        yield skipped("No enabled kind of job has extra executors.")
        return
    reachable = {
        dig(each, "spec", "clusterQueue")
        for each in installation.all_of(LOCAL_QUEUES)
        if installation.settings.manages(each["metadata"]["namespace"])
    }
    queues = {each["metadata"]["name"]: each.get("spec") or {} for each in installation.find(CLUSTER_QUEUES)}
    cohorts = {each.name: each for each in map(Cohort.model_validate, installation.find(COHORTS))}
    faults = list(findings(queues, reachable, cohorts))
    yield from faults or [ok("Kueue may preempt extra executors wherever that is needed.")]


def findings(
    queues: Mapping[str, Manifest], reachable: set[str], cohorts: Mapping[str, Cohort]
) -> Iterator[Finding]:
    """Yield a warning for each ClusterQueue setting by which extra executors can delay other jobs.

    `queues` has each ClusterQueue's spec, and `reachable` names the queues that Usher's jobs can use.
    """
    with_extras = {name: spec for name, spec in queues.items() if name in reachable}
    if names := [name for name, spec in with_extras.items() if _never(spec, "withinClusterQueue")]:
        yield warning(
            f"ClusterQueue {first_few(names)} never preempts extra executors, so a new job gets their "
            "quota only as they end, and a busy executor can last as long as its job.",
            "Set spec.preemption.withinClusterQueue to LowerPriority.",
        )
    borrowers: dict[_Pool, set[str]] = {}
    for name, spec in with_extras.items():
        for pool, quota in _pools(spec, cohorts):
            if quota.borrowing_limit != 0:
                borrowers.setdefault(pool, set()).add(name)
    if names := [
        name
        for name, spec in queues.items()
        if _never(spec, "reclaimWithinCohort")
        and any(borrowers.get(pool, set()) - {name} and _lends(q) for pool, q in _pools(spec, cohorts))
    ]:
        yield warning(
            f"ClusterQueue {first_few(names)} never takes back quota that extra executors borrow from it.",
            "Set spec.preemption.reclaimWithinCohort to Any.",
        )
    if names := [name for name, spec in with_extras.items() if spec.get("queueingStrategy") == "StrictFIFO"]:
        yield warning(
            f"In ClusterQueue {first_few(names)}, an extra executor that waits blocks every job of a lower "
            "priority, even one that would fit.",
            "Set spec.queueingStrategy to BestEffortFIFO.",
        )


def _never(spec: Manifest, policy: str) -> bool:
    """Return whether the preemption policy is off. `ClusterQueueSpec` would refuse a later Kueue's values."""
    return dig(spec, "preemption", policy) in (None, "Never")


def _pools(spec: Manifest, cohorts: Mapping[str, Cohort]) -> Iterator[tuple[_Pool, Quota]]:
    """Yield each quota of a ClusterQueue with the pool that shares it: root cohort, flavor and resource."""
    if cohort := spec.get("cohortName"):
        root = ancestors(cohort, cohorts)[-1]
        yield from (((root, key), quota) for key, quota in QuotaSpec.model_validate(spec).quotas.items())


def _lends(quota: Quota) -> bool:
    return quota.nominal_quota != 0 and quota.lending_limit != 0


_PODS = "pods"


def check_resource_quotas(installation: Installation) -> Iterator[Finding]:
    """Check that ResourceQuotas leave room for the pods that exist before Kueue has admitted them."""
    cluster_queues: dict[str, set[str]] = {}
    for local in map(LocalQueue.model_validate, installation.all_of(LOCAL_QUEUES)):
        if installation.settings.manages(local.metadata.namespace):
            cluster_queues.setdefault(local.metadata.namespace, set()).add(local.spec.cluster_queue)
    every = map(ResourceQuota.model_validate, installation.find(RESOURCE_QUOTAS))
    quotas = [quota for quota in every if quota.metadata.namespace in cluster_queues]
    if not (quotas and installation.has_elastic_jobs):
        yield skipped("No ResourceQuota applies to jobs with extra executors.")
        return
    client = UserClient(installation.cluster)
    reads = LiveReads(client=client)
    faults = []
    for quota in quotas:
        queues = cluster_queues[quota.metadata.namespace]
        if tight := [*without_room(quota, add_amounts(*(_admissible(reads, name) for name in queues)))]:
            message = (
                f"ResourceQuota {quota.metadata.namespace}/{quota.name} leaves no room above ClusterQueue "
                f"{first_few(queues)}: {first_few(tight)}. It counts gated executors, so those can keep a "
                "new job's driver from being created."
            )
            faults.append(warning(message, "Raise it to twice the queue's quota, or leave quota to Kueue."))
    if client.forbidden:
        raise CannotLook(f"You may not {first_few(client.forbidden)}. Run it as someone who may.")
    yield from faults or [ok("Each ResourceQuota leaves room for waiting executors and new drivers.")]


def without_room(quota: ResourceQuota, admissible: Amounts) -> Iterator[str]:
    """Yield the quota's limits that admitted pods alone can reach."""
    for resource, most in admissible.items():
        asked = {} if resource == _PODS else {resource: 1}
        pod = PodSpec.model_validate({"containers": [{"resources": {"requests": asked, "limits": asked}}]})
        for key in quota.charge_for(pod):
            if key.endswith(resource) and most and (hard := quota.spec.hard[key]) <= most:
                limit, reach = format_quantity(hard, resource), format_quantity(most, resource)
                yield f"{key} is {limit} where Kueue can admit {reach}"


def _admissible(reads: Reads, name: str) -> Amounts:
    """Return what a ClusterQueue can admit in all its flavors, with what it may borrow."""
    queue = capacity.cluster_queue(reads, name)
    if isinstance(queue, Absent):
        return {}
    node = capacity.quota_of(reads, queue)
    return add_amounts(*({key.resource: Fraction(node.most(key))} for key in queue.spec.quotas))
