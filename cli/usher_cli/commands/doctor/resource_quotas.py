"""Whether ResourceQuotas leave room for the pods that exist before Kueue has admitted them."""

from collections.abc import Iterator
from fractions import Fraction

from usher_cli.commands.doctor.installation import CannotLook, Installation
from usher_cli.console.findings import Finding, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.inspection.user_client import LiveReads, UserClient
from usher_core.model.pod_set import PodSpec
from usher_core.model.quantity import Amounts, add_amounts, format_quantity
from usher_core.model.queues import LocalQueue
from usher_core.model.resource_quota import ResourceQuota
from usher_core.model.resources import LOCAL_QUEUES, RESOURCE_QUOTAS
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Absent
from usher_core.rules.workload import capacity

_PODS = "pods"


def check(installation: Installation) -> Iterator[Finding]:
    fed: dict[str, set[str]] = {}
    for local in map(LocalQueue.model_validate, installation.all_of(LOCAL_QUEUES)):
        if installation.settings.manages(local.metadata.namespace):
            fed.setdefault(local.metadata.namespace, set()).add(local.spec.cluster_queue)
    every = map(ResourceQuota.model_validate, installation.find(RESOURCE_QUOTAS))
    quotas = [quota for quota in every if quota.metadata.namespace in fed]
    if not (quotas and installation.has_elastic_jobs):
        yield skipped("No ResourceQuota applies to jobs with extra executors.")
        return
    client = UserClient(installation.cluster)
    reads = LiveReads(client=client)
    faults = []
    for quota in quotas:
        queues = fed[quota.metadata.namespace]
        if tight := [*without_room(quota, add_amounts(*(_most(reads, name) for name in queues)))]:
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


def _most(reads: Reads, name: str) -> Amounts:
    """Return what a ClusterQueue can admit in all its flavors, with what it may borrow."""
    queue = capacity.cluster_queue(reads, name)
    if isinstance(queue, Absent):
        return {}
    node = capacity.quota_of(reads, queue)
    return add_amounts(*({key.resource: Fraction(node.most(key))} for key in queue.spec.quotas))
